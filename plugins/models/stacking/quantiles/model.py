"""The stacked ensemble for quantiles: distributions around a forecast mean, weighted out of fold.

In its state, "views" holds the model of the mean on each scale, "members" the distributions, and
"lump" the point mass at the lowest target, if there is one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from toolkit import (
    LEVELS,
    Array,
    ErrorScore,
    Fit,
    Model,
    Optimizer,
    Pinball,
    State,
    Task,
    WeightedMean,
    configure,
    spans,
    thread_map,
)

from ...calibration import logistic_fit
from .distributions import DISTRIBUTIONS, ON_NORMAL_SCORES, ON_OWN_SCALE
from .points import best_constant, best_point, points
from .transforms import back_transformed, transformed, transforms_for

_MOST_ROWS = 30_000
_MOST_ROWS_TO_WEIGHT = 6_000
_ROWS_AT_ONCE = 4_096
_WEIGHTED_LEVELS = slice(5, -5, 10)  # 0.05, 0.15 ... 0.95
_LEAST_POINT_MASS = 0.02


@dataclass(frozen=True)
class QuantileEnsemble(Model):
    centre: Model
    """The model of the mean."""

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        scales, centres = self._fit_centres(task)
        rows = np.flatnonzero(~np.isnan(centres[0]))
        rows = np.sort(task.rng(1).permutation(rows)[:_MOST_ROWS])
        known, centres = task.take(rows), [each[rows] for each in centres]
        members, held_out = _fit_members(known, scales, centres)
        state: State = {
            "target": "range",
            "views": scales,
            "members": members,
            "bounds": np.array(task.target.bounds),
            "masses": [_fit_point_mass(known, scales, centres, end) for end in (0, 1)],
            "point": None,
        }
        held_out = [_bounded(state, each, centres) for each in held_out]
        names = [member["name"] for member in members]
        scored = replace(known.outcomes(np.arange(len(rows))), checkpoint=task.checkpoint)
        if task.objective.fitness.forecast_axes:
            blend = _weight_quantiles(scored, held_out, names, optimizer)
            own = _mixed(blend.state, held_out)
        else:
            state["point"] = best_point(scored, np.mean(held_out, axis=0))
            state["constant"] = best_constant(scored)
            columns = _columns(state, centres[0], held_out)
            blend = WeightedMean().train(
                replace(scored, X=columns, names=("mean", "constant", *names)), optimizer
            )
            own = blend.values
        values = np.full((len(task.y), *own.shape[1:]), np.nan)
        values[rows] = own
        return Fit(state | {"blend": blend.state}, blend.result, values)

    def _fit_centres(self, task: Task) -> tuple[list[State], list[Array]]:
        """Fit the mean on each scale, and predict it out of fold."""
        transforms, shrunk = transforms_for(task.y), configure("optimizer", "shrunk")
        by_squares = replace(task.scored_by("se"), checkpoint=None)
        scales, centres = [], []
        for number, knots in enumerate(transforms):
            part = replace(by_squares, y=transformed(knots, task.y))
            fit = self.centre.train(part.with_share_of_time(len(transforms) - number), shrunk)
            scales.append({"knots": knots, "centre": fit.state, "units": part.target_scale()})
            centres.append(fit.values)
        return scales, centres

    def values(self, state: State, X: Array) -> Array:
        if state["point"]:
            return WeightedMean().values(state["blend"], self.member_values(state, X))
        return np.concatenate([_mixed(state["blend"], each) for _, each in self._members(state, X)])

    def member_values(self, state: State, X: Array) -> Array:
        """Give each distribution's point forecast, or for quantiles its median."""
        return np.concatenate([_columns(state, *each) for each in self._members(state, X)])

    def _members(self, state: State, X: Array) -> Iterator[tuple[Array, list[Array]]]:
        """Yield the forecast mean and each distribution's quantiles, a few rows at a time."""
        scales = state["views"]
        centres = [self.centre.values(scale["centre"], X) for scale in scales]
        for span in spans(len(X), _ROWS_AT_ONCE):
            own = [each[span] for each in centres]

            def predict(member: State, span: slice = span, own: list[Array] = own) -> Array:
                scale, centre = scales[member["view"]], own[member["view"]]
                return _bounded(state, _quantiles(member, scale, X[span], centre), own)

            yield own[0], thread_map(predict, state["members"])

    def relies_on(self, state: State) -> list[str]:
        return self.centre.relies_on(state["views"][0]["centre"])


def _fit_members(
    task: Task, scales: list[State], centres: list[Array]
) -> tuple[list[State], list[Array]]:
    """Fit each distribution to all rows, and predict its quantiles out of fold."""
    folds = replace(task, cv=task.cv if hasattr(task.cv, "split") else 3).folds()

    def fit(job: tuple[int, str]) -> tuple[State, Array]:
        number, key = job
        scale, centre = scales[number], centres[number]
        whole = replace(
            task, X=_features(scale, task.X, centre), y=transformed(scale["knots"], task.y)
        )
        if task.directions:  # a width that followed them could turn a quantile back
            whole.X[:, np.append(task.signs != 0, True)] = 0
        name = DISTRIBUTIONS[key].name + (" on normal scores" if number else "")
        member: State = {"name": name, "view": number, "spread": key}
        member["fit"] = DISTRIBUTIONS[key].fit(whole, centre)
        # Only a user's own splitter can leave rows untested, and these keep their fit.
        held_out = _quantiles(member, scale, task.X, centre)
        for train, test in [] if task.out_of_time else folds:
            own = member | {"fit": DISTRIBUTIONS[key].fit(whole.take(train), centre[train])}
            held_out[test] = _quantiles(own, scale, task.X[test], centre[test])
        return member, held_out

    by_scale = (ON_OWN_SCALE, ON_NORMAL_SCORES)[: len(scales)]
    jobs = [(number, key) for number, keys in enumerate(by_scale) for key in keys]
    fitted = thread_map(fit, jobs)
    return [member for member, _ in fitted], [held_out for _, held_out in fitted]


def _columns(state: State, mean: Array, members: list[Array]) -> Array:
    """Make the point forecasts to blend. With a constant among them, none loses to a constant."""
    if not state["point"]:
        return np.column_stack([points(each, 0.5, 0) for each in members])
    own = [points(each, *state["point"]) for each in members]
    return np.array([mean, np.full(len(mean), state["constant"]), *own]).T


def _features(scale: State, X: Array, centre: Array) -> Array:
    middle, unit = scale["units"]
    return np.asfortranarray(np.column_stack([X, (centre - middle) / unit]))


def _quantiles(member: State, scale: State, X: Array, centre: Array) -> Array:
    distribution, features = DISTRIBUTIONS[member["spread"]], _features(scale, X, centre)
    return back_transformed(scale["knots"], distribution.predict(member["fit"], features, centre))


def _most_normal(scales: list[State]) -> int:
    """Find the scale on which the point mass is modelled: normal scores, if they are in use."""
    return int(np.argmax([scale["knots"].size for scale in scales]))


def _fit_point_mass(
    task: Task, scales: list[State], centres: list[Array], end: int
) -> State | None:
    """Where many targets lie on a bound, as dry days do, fit the log-odds of lying off it."""
    place, bound = _most_normal(scales), task.target.bounds[end]
    centre, (middle, unit) = centres[place], scales[place]["units"]
    is_off = task.y != bound
    if not _LEAST_POINT_MASS * len(is_off) + 2 <= np.sum(~is_off) < len(is_off):
        return None
    offset, slope = logistic_fit((centre - middle) / unit, is_off, task.relative_weights)
    coefficients = np.array([offset - slope * middle / unit, slope / unit])
    nearest = task.y[is_off].max() if end else task.y[is_off].min()
    return {"value": float(bound), "next": float(nearest), "line": coefficients}


def _bounded(state: State, quantiles: Array, centres: list[Array]) -> Array:
    """Give every distribution the same point masses: a mean of quantiles keeps only the least."""
    ends = zip(state["masses"], state["bounds"], strict=True)
    bounded = np.clip(quantiles, *(mass["next"] if mass else bound for mass, bound in ends))
    for mass, tail in zip(state["masses"], (LEVELS, 1 - LEVELS), strict=True):
        if mass:
            (offset, slope), centre = mass["line"], centres[_most_normal(state["views"])]
            chance = 1 - expit(offset + slope * centre)[:, np.newaxis]
            bounded = np.where(chance >= tail, mass["value"], bounded)
    return np.asarray(bounded)


def _mixed(blend: State, members: list[Array]) -> Array:
    """Average the quantiles at each level, exactly where all agree, and without crossing."""
    first, pairs = members[0], zip(blend["parameters"], members, strict=True)
    mean = first + sum(weight * (member - first) for weight, member in pairs)
    return np.maximum.accumulate(mean, axis=1)


def _weight_quantiles(
    task: Task, members: list[Array], names: list[str], optimizer: Optimizer
) -> Fit:
    """Weight for CRPS. It is a mean pinball loss, so each level of each row is one case."""
    rows = np.arange(0, len(task.y), len(task.y) // _MOST_ROWS_TO_WEIGHT + 1)
    levels = LEVELS[_WEIGHTED_LEVELS]
    loss = Pinball(np.tile(levels, len(rows)))
    crps = ErrorScore(
        "crps", lambda e: 2 * e.mean(loss.rows(e.predicted, e.observed)[0]), loss=loss
    )
    cases = replace(
        task.outcomes(np.repeat(rows, len(levels))).scored_by(crps),
        X=np.array([each[rows, _WEIGHTED_LEVELS].ravel() for each in members]).T,
        names=tuple(names),
        checkpoint=task.checkpoint,
    )
    return WeightedMean().train(cases, optimizer)
