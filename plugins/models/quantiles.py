"""The stacked ensemble for quantiles: distributions around a forecast mean, weighted out of fold.

In its state, "views" holds the model of the mean on each scale, "members" the distributions, and
"masses" the point masses on the lower and the upper bound, or None. "leads" scales the widths.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import sparse
from scipy.special import expit, logit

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
    level_widths,
    spans,
    thread_map,
)

from ..kernels import trees
from .networks import normal_scores
from .thresholds import logistic_fit
from .trees import Forest

_MOST_ROWS = 30_000
_MOST_ROWS_TO_WEIGHT = 6_000
_ROWS_AT_ONCE = 4_096
_WEIGHTED_LEVELS = slice(5, -5, 10)  # 0.05, 0.15 ... 0.95
_LEAST_POINT_MASS = 0.02
_LEAD = "forecast lead"

_BINS = 128
_TREES, _FEWEST_TREES_A_FOLD = 40, 8
_PENALTY = 50.0  # on the weights of standardised features, in independent cases' worth of evidence
ON_OWN_SCALE = ("logistic", "analogues", "analogue errors", "widening errors")
ON_NORMAL_SCORES = ("widening errors",)

_WIDTHS = level_widths(LEVELS)
_POWERS = (0, 0.5, 1, 2)
_MOST_ROWS_FOR_A_POINT = 5_000

_KNOTS = 201
_NEARLY_NORMAL = 0.985  # the correlation of a target with its normal scores


@dataclass(frozen=True)
class QuantileEnsemble(Model):
    """A weighted mean of distributions' quantiles, or a point forecast made from them."""

    centre: Model
    """The model of the mean."""

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        scales, centres = self._fit_centres(task)
        rows = np.flatnonzero(~np.isnan(centres[0]))
        rows = np.sort(task.rng(1).permutation(rows)[:_MOST_ROWS])
        known, centres = task.take(rows), [centre[rows] for centre in centres]
        members, held_out = _fit_members(known, scales, centres)
        state: State = {
            "target": "range",
            "views": scales,
            "members": members,
            "bounds": np.array(task.target.bounds),
            "masses": [_fit_point_mass(known, scales, centres, end) for end in (0, 1)],
            "point": None,
        }
        held_out = [_apply_bounds(state, quantiles, centres) for quantiles in held_out]
        names = [member["name"] for member in members]
        scored = replace(known.outcomes(np.arange(len(rows))), checkpoint=task.checkpoint)
        if task.objective.fitness.forecast_axes:
            blend = _weight_quantiles(scored, held_out, names, optimizer)
            out_of_fold = _average_quantiles(blend.state, held_out)
            # Scaling would move a point mass, and on normal scores could turn a quantile back.
            is_fixed = any(state["masses"]) or (task.directions and len(scales) > 1)
            state["leads"] = None if is_fixed else _fit_widths(known, out_of_fold)
            out_of_fold = _with_widths(state, known.X, out_of_fold)
        else:
            state["point"] = _best_point(scored, np.mean(held_out, axis=0))
            state["constant"] = _best_constant(scored)
            columns = _point_columns(state, centres[0], held_out)
            blend = WeightedMean().train(
                replace(scored, X=columns, names=("mean", "constant", *names)), optimizer
            )
            out_of_fold = blend.values
        values = np.full((len(task.y), *out_of_fold.shape[1:]), np.nan)
        values[rows] = out_of_fold
        return Fit(state | {"blend": blend.state}, blend.result, values)

    def _fit_centres(self, task: Task) -> tuple[list[State], list[Array]]:
        """Fit the mean on each scale, and predict it out of fold."""
        transforms, shrunk = _transforms_for(task.y), configure("optimizer", "shrunk")
        by_squares = replace(task.scored_by("se"), checkpoint=None)
        scales, centres = [], []
        for number, knots in enumerate(transforms):
            part = replace(by_squares, y=_transform(knots, task.y))
            fit = self.centre.train(part.with_share_of_time(len(transforms) - number), shrunk)
            scales.append({"knots": knots, "centre": fit.state, "units": part.target_scale()})
            centres.append(fit.values)
        return scales, centres

    def values(self, state: State, X: Array) -> Array:
        if state["point"]:
            return WeightedMean().values(state["blend"], self.member_values(state, X))
        chunks = [_average_quantiles(state["blend"], each) for _, each in self._members(state, X)]
        return _with_widths(state, X, np.concatenate(chunks))

    def member_values(self, state: State, X: Array) -> Array:
        """Give each distribution's point forecast, or for quantiles its median."""
        return np.concatenate([_point_columns(state, *chunk) for chunk in self._members(state, X)])

    def _members(self, state: State, X: Array) -> Iterator[tuple[Array, list[Array]]]:
        """Yield the forecast mean and each distribution's quantiles, a few rows at a time."""
        scales = state["views"]
        centres = [self.centre.values(scale["centre"], X) for scale in scales]
        for span in spans(len(X), _ROWS_AT_ONCE):
            chunk_centres = [centre[span] for centre in centres]

            def predict(
                member: State, span: slice = span, chunk_centres: list[Array] = chunk_centres
            ) -> Array:
                scale, centre = scales[member["view"]], chunk_centres[member["view"]]
                return _apply_bounds(
                    state, _member_quantiles(member, scale, X[span], centre), chunk_centres
                )

            yield chunk_centres[0], thread_map(predict, state["members"])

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
            task, X=_features(scale, task.X, centre), y=_transform(scale["knots"], task.y)
        )
        if task.directions:  # a width that followed them could turn a quantile back
            whole.X[:, np.append(task.signs != 0, True)] = 0
        name = DISTRIBUTIONS[key].name + (" on normal scores" if number else "")
        tested = [] if task.out_of_time else folds
        *of_folds, of_all = DISTRIBUTIONS[key].cross_fit(
            whole, centre, [rows for rows, _ in tested]
        )
        member: State = {"name": name, "view": number, "spread": key, "fit": of_all}
        held_out = np.full((len(centre), len(LEVELS)), np.nan)
        for (_, test), state in zip(tested, of_folds, strict=True):
            of_fold = member | {"fit": state}
            held_out[test] = _member_quantiles(of_fold, scale, task.X[test], centre[test])
        # A time limit or a user's own splitter can leave rows untested, and these keep their fit.
        if (rest := np.isnan(held_out[:, 0])).any():
            held_out[rest] = _member_quantiles(member, scale, task.X[rest], centre[rest])
        return member, held_out

    by_scale = (ON_OWN_SCALE, ON_NORMAL_SCORES)[: len(scales)]
    jobs = [(number, key) for number, keys in enumerate(by_scale) for key in keys]
    fitted = thread_map(fit, jobs)
    return [member for member, _ in fitted], [held_out for _, held_out in fitted]


def _point_columns(state: State, mean: Array, members: list[Array]) -> Array:
    """Make the point forecasts to blend. With a constant among them, none loses to a constant."""
    if not state["point"]:
        return np.column_stack([_point_forecasts(quantiles, 0.5, 0) for quantiles in members])
    forecasts = [_point_forecasts(quantiles, *state["point"]) for quantiles in members]
    return np.array([mean, np.full(len(mean), state["constant"]), *forecasts]).T


def _features(scale: State, X: Array, centre: Array) -> Array:
    middle, unit = scale["units"]
    return np.asfortranarray(np.column_stack([X, (centre - middle) / unit]))


def _member_quantiles(member: State, scale: State, X: Array, centre: Array) -> Array:
    distribution, features = DISTRIBUTIONS[member["spread"]], _features(scale, X, centre)
    return _inverse_transform(scale["knots"], distribution.predict(member["fit"], features, centre))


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


def _apply_bounds(state: State, quantiles: Array, centres: list[Array]) -> Array:
    """Give every distribution the same point masses: a mean of quantiles keeps only the least."""
    ends = zip(state["masses"], state["bounds"], strict=True)
    bounded = np.clip(quantiles, *(mass["next"] if mass else bound for mass, bound in ends))
    for mass, tail in zip(state["masses"], (LEVELS, 1 - LEVELS), strict=True):
        if mass:
            (offset, slope), centre = mass["line"], centres[_most_normal(state["views"])]
            chance = 1 - expit(offset + slope * centre)[:, np.newaxis]
            bounded = np.where(chance >= tail, mass["value"], bounded)
    return np.asarray(bounded)


def _average_quantiles(blend: State, members: list[Array]) -> Array:
    """Average the quantiles at each level, exactly where all agree, and without crossing."""
    first, pairs = members[0], zip(blend["parameters"], members, strict=True)
    mean = first + sum(weight * (member - first) for weight, member in pairs)
    return np.maximum.accumulate(mean, axis=1)


def _fit_widths(task: Task, quantiles: Array) -> State:
    """Widen the 80% interval until it holds out of fold, and then scale it for each lead.

    A distribution that is fitted to few independent cases is too narrow, and forests pool leads.
    """
    places = [place for place, name in enumerate(task.names) if name.startswith(_LEAD)]
    low, middle, high = quantiles[:, np.searchsorted(LEVELS, [0.0999, 0.4999, 0.8999])].T
    reach = np.where(task.y < middle, middle - low, high - middle)
    ratios = np.divide(np.abs(task.y - middle), reach, out=np.ones(len(reach)), where=reach > 0)
    leads, numbers, counts = np.unique(
        task.X[:, places], axis=0, return_inverse=True, return_counts=True
    )
    factors = np.array([np.quantile(ratios[numbers.ravel() == k], 0.8) for k in range(len(leads))])
    pooled = np.quantile(ratios, 0.8, weights=task.relative_weights, method="inverted_cdf")
    trust = counts / (counts + _PENALTY) if places else 0
    logs = trust * np.log(factors.clip(0.25, 4)) + (1 - trust) * np.log(np.clip(pooled, 1, 4))
    return {"places": places, "line": np.linalg.lstsq(np.c_[np.ones(len(leads)), leads], logs)[0]}


def _with_widths(state: State, X: Array, quantiles: Array) -> Array:
    if not (leads := state.get("leads")):
        return quantiles
    factors = np.exp(leads["line"][0] + X[:, leads["places"]] @ leads["line"][1:])
    middle = quantiles[:, [len(LEVELS) // 2]]
    scaled = quantiles + (factors[:, np.newaxis] - 1) * (quantiles - middle)
    return np.asarray(np.clip(scaled, *state["bounds"]))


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
        X=np.array([quantiles[rows, _WEIGHTED_LEVELS].ravel() for quantiles in members]).T,
        names=tuple(names),
        checkpoint=task.checkpoint,
    )
    return WeightedMean().train(cases, optimizer)


# Predictive distributions around a forecast mean, which is called their centre.
#
# A task's last feature is the centre, standardised, and its target is on the centre's scale.


class DistributionFamily:
    """A family of distributions. `predict` gives a quantile for each row and each of `LEVELS`.

    A subclass defines `fit`, or `cross_fit` if its fits can share work.
    """

    name: str

    def fit(self, task: Task, centre: Array) -> State:
        raise NotImplementedError

    def cross_fit(self, task: Task, centre: Array, folds: list[Array]) -> list[State]:
        """Fit to each fold's training rows, and last to all the rows."""
        of_folds = [self.fit(task.take(rows), centre[rows]) for rows in folds]
        return [*of_folds, self.fit(task, centre)]

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        raise NotImplementedError


class ScaledErrors(DistributionFamily):
    """The errors' empirical distribution, with a scale that is log-linear in the features."""

    name = "scaled errors"

    def fit(self, task: Task, centre: Array) -> State:
        errors, weights, design = task.y - centre, task.relative_weights, _with_constant(task.X)
        unit = float(np.average(np.abs(errors), weights=weights)) or 1.0
        sizes = np.abs(errors) / unit + 1e-3
        penalties = _penalties(task, sizes)

        def laplace(coefficients: Array) -> tuple[float, Array]:
            logs = design @ coefficients
            ratios = sizes * np.exp(-np.clip(logs, -30, 30))
            loss = weights @ (logs + ratios) + penalties @ coefficients**2 / 2
            gradient = (weights * (1 - ratios)) @ design + penalties * coefficients
            return loss / len(sizes), gradient / len(sizes)

        coefficients = _minimum(laplace, np.zeros(design.shape[1]))
        logs = design @ coefficients
        shape = _weighted_quantiles(errors / np.exp(logs), weights)
        return {"line": coefficients, "limits": np.array([logs.min(), logs.max()]), "shape": shape}

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        logs = np.clip(_with_constant(X) @ state["line"], *state["limits"])
        return np.asarray(centre[:, np.newaxis] + np.outer(np.exp(logs), state["shape"]))


class CensoredLogistic(DistributionFamily):
    """Censored logistic regression, with linear models for location and log scale.

    It is censored at the lowest target, if that is a point mass, as zero is for rain.
    """

    name = "logistic"

    def fit(self, task: Task, centre: Array) -> State:
        (middle, unit), floor = task.target_scale(), task.y.min()
        censored = (task.y == floor) & (np.mean(task.y == floor) > 0.01)
        y, weights, design = (task.y - middle) / unit, task.relative_weights, _with_constant(task.X)
        errors = task.y - centre
        typical = np.std(errors) / unit or 1.0
        penalties = np.append(_penalties(task, errors) / typical**2, _penalties(task, abs(errors)))
        shifted = (centre - middle) / unit

        def likelihood(coefficients: Array) -> tuple[float, Array]:
            shift, logs = coefficients.reshape(2, -1) @ design.T
            logs = np.clip(logs, -20, 20) + np.log(typical / 2)
            widths = np.exp(logs)
            z = (y - shifted - shift) / widths
            # NumPy vectorises these, and neither `logaddexp` nor SciPy's `expit`.
            tail, tilt = np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0), np.tanh(z / 2)
            losses = np.where(censored, tail, logs + z + 2 * tail)
            toward_z = np.where(censored, (tilt - 1) / 2, tilt)
            slopes = weights * [-toward_z / widths, ~censored - toward_z * z]
            gradient = (slopes @ design).ravel() + penalties * coefficients
            loss = weights @ losses + penalties @ coefficients**2 / 2
            return loss / len(y), gradient / len(y)

        shift, width = _minimum(likelihood, np.zeros(len(penalties))).reshape(2, -1)
        width[0] += np.log(unit * typical / 2)
        logs = design @ width
        limits = np.array([logs.min(), logs.max()])
        lowest = float(floor) if censored.any() else -np.inf
        return {"shift": unit * shift, "width": width, "limits": limits, "floor": lowest}

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        design = _with_constant(X)
        widths = np.exp(np.clip(design @ state["width"], *state["limits"]))
        middles = centre + design @ state["shift"]
        return np.maximum(middles[:, np.newaxis] + np.outer(widths, logit(LEVELS)), state["floor"])


class QuantileForest(DistributionFamily):
    """A quantile forest: what was observed in the cases that share a leaf with this one."""

    name = "quantile forest"

    def cross_fit(self, task: Task, centre: Array, folds: list[Array]) -> list[State]:
        return _quantile_forests(task, task.y, folds, leaf=len(task.y) ** 0.5 / 3, features=0.7)

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        return _leaf_quantiles(state, X)


class ErrorForest(DistributionFamily):
    """A quantile forest of the centre's errors, whose splits separate large errors from small."""

    name = "error forest"

    def cross_fit(self, task: Task, centre: Array, folds: list[Array]) -> list[State]:
        errors = task.y - centre
        sizes = replace(task, y=np.abs(errors) ** 0.5)
        return _quantile_forests(sizes, errors, folds, leaf=len(errors) ** 0.5 / 2, features=0.4)

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        return np.asarray(centre[:, np.newaxis] + _leaf_quantiles(state, X))


DISTRIBUTIONS = {
    "widening errors": ScaledErrors(),
    "logistic": CensoredLogistic(),
    "analogues": QuantileForest(),
    "analogue errors": ErrorForest(),
}
"""By the keys under which saved models store them."""


def _quantile_forests(
    task: Task, kept: Array, folds: list[Array], leaf: float, features: float
) -> list[State]:
    """Give each fold a forest of its own, and then join their trees as the forest of all the rows.

    The trees split on the task's target, and each leaf holds a histogram of `kept`.
    """
    parts = [task.take(rows) for rows in folds]
    sources = parts or [task]
    count = max(math.ceil(_TREES / len(sources)), _FEWEST_TREES_A_FOLD)
    forest = Forest(count=count, features=features, leaf=max(leaf, 2.0), bins=64)

    def grow(number: int, part: Task) -> State:
        on_half = replace(forest, rows=min(len(task.y) / 2 / len(part.y), 1))
        return on_half.fit(replace(part, seed=task.seed + number, deadline=np.inf))

    grown = [grow(number, part) for number, part in enumerate(sources)]
    of_folds = map(_with_histograms, grown, parts, (kept[rows] for rows in folds))
    joined = trees.join(grown[-math.ceil(_TREES / count) :])
    return [*of_folds, _with_histograms(joined, task, kept)]


def _with_histograms(forest: State, task: Task, kept: Array) -> State:
    nodes, order = len(forest["value"]), np.argsort(kept)  # which saves SciPy a sort in each leaf
    forest = forest | {"value": np.arange(nodes, dtype=np.float64)}
    levels = np.append(expit(np.linspace(-7, 7, _BINS)), np.linspace(0, 1, _BINS))
    points = np.unique(kept[order[np.around(levels * (len(kept) - 1)).astype(int)]])
    bins = np.searchsorted((points[1:] + points[:-1]) / 2, kept[order])
    leaves, count = _leaves(forest, task.X)[order].ravel(), len(forest["roots"])
    weights = np.repeat(task.relative_weights[order], count)
    weights /= np.maximum(np.bincount(leaves, weights), 1e-300)[leaves]
    shares = sparse.csr_array((weights, (leaves, np.repeat(bins, count))), (nodes, len(points)))
    histograms = [shares.data.astype(np.float32), shares.indices.astype(np.uint8), shares.indptr]
    return {"forest": forest, "points": points, "histograms": histograms}


def _leaves(forest: State, X: Array) -> Array:
    return trees.predict(forest, X, separately=True).astype(np.intp)


def _leaf_quantiles(state: State, X: Array) -> Array:
    shares, bins, starts = state["histograms"]
    places = trees.quantile_bins(_leaves(state["forest"], X), shares, bins, starts, LEVELS)
    return np.asarray(state["points"][places])


def _weighted_quantiles(values: Array, weights: Array) -> Array:
    return np.quantile(values, LEVELS, weights=weights, method="inverted_cdf")


def _with_constant(X: Array) -> Array:
    return np.column_stack([np.ones(len(X)), np.clip(X, -4, 4)])


def _penalties(task: Task, errors: Array) -> Array:
    """Put no penalty on the constant, and little on the last feature, which is the centre."""
    shares = np.concatenate([[0], np.ones(task.X.shape[1] - 1), [0.05]])
    return _PENALTY * design_effect(task, errors) * shares


def design_effect(task: Task, values: Array) -> float:
    """Count the rows that are worth one independent case: the stations of one day err together."""
    if task.groups is None:
        return 1.0
    terms = task.relative_weights * (values - np.average(values, weights=task.weights))
    totals = np.bincount(np.unique(task.groups, return_inverse=True)[1], terms)
    return max(float(totals @ totals / (terms @ terms or 1.0)), 1.0)


def _minimum(loss: Callable[[Array], tuple[float, Array]], start: Array) -> Array:
    solution = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}
    )
    return np.asarray(solution.x)


# Point forecasts from a predictive distribution, for scores that judge a single number.


def _point_forecasts(quantiles: Array, level: float, power: float) -> Array:
    """Take the quantile at `level`, after weighting each value by |value| ** -power."""
    masses = np.broadcast_to(_WIDTHS, quantiles.shape)
    if power:
        sizes = np.abs(quantiles)
        masses = masses * np.where(sizes > 0, sizes, np.inf) ** -power
    reached = masses.cumsum(axis=1) - masses / 2
    wanted, rows = level * masses.sum(axis=1), np.arange(len(quantiles))
    above = np.clip((reached < wanted[:, np.newaxis]).sum(axis=1), 1, len(LEVELS) - 1)
    low, high = reached[rows, above - 1], reached[rows, above]
    share = np.divide(wanted - low, high - low, out=np.zeros(len(rows)), where=high > low)
    share = np.where(masses[rows, above - 1] > 0, np.clip(share, 0, 1), 1)
    return np.asarray((1 - share) * quantiles[rows, above - 1] + share * quantiles[rows, above])


def _best_point(task: Task, quantiles: Array) -> tuple[float, float]:
    """Choose the level and power: those of the score's loss, or the best on these held-out rows."""
    loss = task.objective.fitness.implied_loss
    if isinstance(loss, Pinball):
        return float(loss.level), float(loss.relative)
    rows = np.arange(0, len(task.y), len(task.y) // _MOST_ROWS_FOR_A_POINT + 1)
    part = task.outcomes(rows)
    choices = [(level, power) for power in _POWERS for level in LEVELS[1:-1:2]]
    costs = [
        task.objective.cost(part.summary(_point_forecasts(quantiles[rows], *choice)))
        for choice in choices
    ]
    level, power = choices[np.argmin(costs)]
    return float(level), float(power)


def _best_constant(task: Task) -> float:
    choices = np.quantile(task.y, np.append(0, LEVELS))
    costs = [
        task.objective.cost(task.summary(np.full(len(task.y), constant))) for constant in choices
    ]
    return float(choices[np.argmin(costs)])


# The scales on which the mean is forecast: the target's own, and its normal scores.
#
# A transform is two rows of knots: targets, and what they become. Without knots it is the identity.


def _transforms_for(y: Array) -> list[Array]:
    """List the identity and, for a skewed or long-tailed target, its normal scores."""
    identity, normal = np.empty((2, 0)), normal_scores(y, _KNOTS, reach=3.3)
    if normal.shape[1] < 3 or np.corrcoef(y, _transform(normal, y))[0, 1] > _NEARLY_NORMAL:
        return [identity]
    return [identity, normal]


def _transform(knots: Array, y: Array) -> Array:
    return np.asarray(np.interp(y, *knots)) if knots.size else y


def _inverse_transform(knots: Array, values: Array) -> Array:
    return np.asarray(np.interp(values, *knots[::-1])) if knots.size else values
