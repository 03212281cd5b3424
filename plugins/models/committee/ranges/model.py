"""Forecast the centre, put unlike distributions around it, and weight them out of fold."""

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

from ..averaged import Averaged
from ..calibration import logistic_fit
from .points import best_constant, best_point, points
from .spreads import SPREADS
from .views import seen, unseen, views_of

_MOST_ROWS = 30_000
_MOST_ROWS_TO_WEIGHT = 6_000
_ROWS_AT_ONCE = 4_096
_WEIGHTED_LEVELS = slice(5, -5, 10)  # 0.05, 0.15 ... 0.95
_LEAST_MASS = 0.02
_FOR_MASS = -2  # the view before the line's: that of ranks, if there is one
_LINE = Averaged({"linear": "ridge"}, {}, direct=False)


@dataclass(frozen=True)
class Distributed(Model):
    centre: Model

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        views, centres = self._fit_centres(task)
        rows = np.flatnonzero(~np.isnan(centres[0]))
        rows = np.sort(task.rng(1).permutation(rows)[:_MOST_ROWS])
        known, centres = task.take(rows), [each[rows] for each in centres]
        members, held_out = _fit_members(known, views, centres)
        state: State = {
            "target": "range",
            "views": views,
            "members": members,
            "bounds": np.array(task.target.bounds),
            "masses": [
                _fit_mass(known, views[_FOR_MASS], centres[_FOR_MASS], end) for end in (0, 1)
            ],
            "point": None,
        }
        held_out = [_bounded(state, each, centres[_FOR_MASS]) for each in held_out]
        names = [member["name"] for member in members]
        scored = replace(known.outcomes(np.arange(len(rows))), checkpoint=task.checkpoint)
        if task.target.name == "range":
            blend = _weight_ranges(scored, held_out, names, optimizer)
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
        """The mean in each view, with its out-of-fold predictions.

        One is a line's, which holds up where the rows are less independent than they seem.
        """
        scales, shrunk = views_of(task.y), configure("optimizer", "shrunk")
        plans: list[State] = [{"knots": knots, "is_line": False} for knots in scales]
        plans.append({"knots": scales[0], "is_line": True})
        by_squares = replace(task.scored_by("se"), checkpoint=None)
        views, centres = [], []
        for number, view in enumerate(plans):
            part = replace(by_squares, y=seen(view["knots"], task.y))
            fit = self._centre(view).train(part.with_share_of_time(len(plans) - number), shrunk)
            views.append(view | {"centre": fit.state, "units": part.target_scale()})
            centres.append(fit.values)
        return views, centres

    def _centre(self, view: State) -> Model:
        return _LINE if view["is_line"] else self.centre

    def values(self, state: State, X: Array) -> Array:
        if state["point"]:
            return WeightedMean().values(state["blend"], self.member_values(state, X))
        return np.concatenate([_mixed(state["blend"], each) for _, each in self._members(state, X)])

    def member_values(self, state: State, X: Array) -> Array:
        """For a range, each member's median."""
        return np.concatenate([_columns(state, *each) for each in self._members(state, X)])

    def _members(self, state: State, X: Array) -> Iterator[tuple[Array, list[Array]]]:
        """For a few rows at a time: the forecast mean, and each member's quantiles."""
        views = state["views"]
        centres = [self._centre(view).values(view["centre"], X) for view in views]
        for span in spans(len(X), _ROWS_AT_ONCE):
            own = [each[span] for each in centres]

            def predict(member: State, span: slice = span, own: list[Array] = own) -> Array:
                view, centre = views[member["view"]], own[member["view"]]
                return _bounded(state, _quantiles(member, view, X[span], centre), own[_FOR_MASS])

            yield own[0], thread_map(predict, state["members"])

    def relies_on(self, state: State) -> list[str]:
        return self.centre.relies_on(state["views"][0]["centre"])


def _fit_members(
    task: Task, views: list[State], centres: list[Array]
) -> tuple[list[State], list[Array]]:
    """Each spread in each view, fitted to all rows, and its quantiles for rows held out."""
    folds = replace(task, cv=task.cv if hasattr(task.cv, "split") else 3).folds()

    def fit(job: tuple[int, str]) -> tuple[State, Array]:
        number, spread = job
        view, centre = views[number], centres[number]
        whole = replace(task, X=_features(view, task.X, centre), y=seen(view["knots"], task.y))
        name = spread
        if number:
            name += " on a line" if view["is_line"] else " on ranks"
        member = {"name": name, "view": number, "spread": spread}
        member["fit"] = SPREADS[spread].fit(whole, centre)
        # Only a user's own splitter can leave rows untested, and these keep their fit.
        held_out = _quantiles(member, view, task.X, centre)
        for train, test in [] if task.out_of_time else folds:
            own = member | {"fit": SPREADS[spread].fit(whole.take(train), centre[train])}
            held_out[test] = _quantiles(own, view, task.X[test], centre[test])
        return member, held_out

    jobs = [
        (number, name)
        for number, view in enumerate(views)
        for name, spread in SPREADS.items()
        if spread.is_smooth or not view["is_line"]
    ]
    fitted = thread_map(fit, jobs)
    return [member for member, _ in fitted], [held_out for _, held_out in fitted]


def _columns(state: State, mean: Array, members: list[Array]) -> Array:
    """What is blended for a number. The constant keeps a harsh score from losing to one."""
    if not state["point"]:
        return np.column_stack([points(each, 0.5, 0) for each in members])
    own = [points(each, *state["point"]) for each in members]
    return np.array([mean, np.full(len(mean), state["constant"]), *own]).T


def _features(view: State, X: Array, centre: Array) -> Array:
    middle, unit = view["units"]
    return np.asfortranarray(np.column_stack([X, (centre - middle) / unit]))


def _quantiles(member: State, view: State, X: Array, centre: Array) -> Array:
    own = SPREADS[member["spread"]].predict(member["fit"], _features(view, X, centre), centre)
    return unseen(view["knots"], own)


def _fit_mass(task: Task, view: State, centre: Array, end: int) -> State | None:
    """For a point mass at a bound, such as no rain: the log-odds of missing it, by the centre."""
    bound, (middle, unit) = task.target.bounds[end], view["units"]
    is_off = task.y != bound
    if not _LEAST_MASS * len(is_off) + 2 <= np.sum(~is_off) < len(is_off):
        return None
    offset, slope = logistic_fit((centre - middle) / unit, is_off, task.relative_weights)
    line = np.array([offset - slope * middle / unit, slope / unit])
    nearest = task.y[is_off].max() if end else task.y[is_off].min()
    return {"value": float(bound), "next": float(nearest), "line": line}


def _bounded(state: State, quantiles: Array, centre: Array) -> Array:
    """All members share the point masses, as a mean of quantiles would keep only the smallest."""
    ends = zip(state["masses"], state["bounds"], strict=True)
    bounded = np.clip(quantiles, *(mass["next"] if mass else bound for mass, bound in ends))
    for mass, tail in zip(state["masses"], (LEVELS, 1 - LEVELS), strict=True):
        if mass:
            chance = 1 - expit(mass["line"][0] + mass["line"][1] * centre)[:, np.newaxis]
            bounded = np.where(chance >= tail, mass["value"], bounded)
    return np.asarray(bounded)


def _mixed(blend: State, members: list[Array]) -> Array:
    """The weighted mean at each level. It rises as its members do, and keeps what they share."""
    first, pairs = members[0], zip(blend["parameters"], members, strict=True)
    mean = first + sum(weight * (member - first) for weight, member in pairs)
    return np.maximum.accumulate(mean, axis=1)


def _weight_ranges(task: Task, members: list[Array], names: list[str], optimizer: Optimizer) -> Fit:
    """CRPS is the mean pinball loss over levels, so each level of each row is one case to blend."""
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
