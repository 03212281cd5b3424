"""Ensemble model output statistics: a distribution with linear models for location and scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import logit, ndtri

from toolkit import (
    LEVELS,
    Array,
    Fit,
    Inputs,
    Model,
    Node,
    Optimizer,
    Result,
    State,
    Task,
    ToolkitError,
)

_QUANTILES = {"normal": ndtri, "logistic": logit}
_FITTED_LEVELS = np.arange(1, 50, 2) / 50
_FOLDS, _MOST_OPTIMISM = 10, 2.0
_MOST_ROWS = 30_000
_PENALTY = 1.0  # on the weights of standardised features, in rows' worth of evidence
_ENSEMBLE_SPREAD, _RECENT_SPREAD = "ensemble spread", "recent error spread"
_LEAD = "forecast lead"
_UNUSED = tuple(
    f"ensemble {name}"
    for name in ("lowest", "lower quartile", "median", "upper quartile", "highest")
)
_OUTPUTS = ("location", "log scale")


@dataclass(frozen=True, kw_only=True)
class Emos(Model):
    """A normal or a censored logistic distribution around an ensemble, fitted by its CRPS.

    The location is linear in the ensemble's mean and the other predictors. The log of the scale is
    linear in the log of the ensemble's spread, and in the spread of any recent errors. Each of
    several leads has its own intercept in both.
    """

    name = "emos"
    targets = frozenset({"range"})
    exportable = True
    takes_effects = True

    distribution: str | None = None
    """normal or logistic. None is logistic for a target with a bound, where either is censored."""
    spread: str = _ENSEMBLE_SPREAD
    """The column of the ensemble's standard deviation, for a table that lacks the members."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distribution not in (None, *_QUANTILES):
            raise ToolkitError(
                f"emos: distribution must be normal or logistic, not {self.distribution!r}."
            )

    @property
    def inputs(self) -> Inputs:
        return Inputs.RAW

    @property
    def is_monotone(self) -> bool:
        return True

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        if not optimizer.gives_way:
            raise ToolkitError(f"The model emos fits itself, and cannot use {optimizer.name}.")
        if self.spread not in (_ENSEMBLE_SPREAD, *task.names):
            raise ToolkitError(f"emos: {self.spread!r} is not among the predictors.")
        if self.spread in task.directions:
            raise ToolkitError(f"emos: the spread {self.spread!r} cannot have a direction.")
        is_censored = bool(np.isfinite(task.target.bounds).any())
        distribution = self.distribution or ("logistic" if is_censored else "normal")
        described = (self._term(task, place) for place in range(len(task.names)))
        terms = [term for term in described if term]
        terms += [term | {"output": 1} for term in terms if term["name"].startswith(_LEAD)]
        sample = task.sample(_MOST_ROWS, task.rng())
        intercepts, weights, evaluations = _fit(sample, terms, distribution)
        state: State = {
            "distribution": distribution,
            "intercepts": intercepts,
            "terms": [
                term | {"weight": weight} for term, weight in zip(terms, weights, strict=True)
            ],
        }
        result = Result(np.array(weights), np.nan, evaluations, "converged", np.empty((0, 2)))
        return Fit(state, result, self.values(state, task.X))

    def _term(self, task: Task, place: int) -> State | None:
        """Describe how a feature enters, if it does. A missing value counts as the mean."""
        name, values = task.names[place], task.X[:, place]
        values = values[~np.isnan(values)]
        if name in _UNUSED or not (len(values) and np.ptp(values)):
            return None
        is_logged = name == self.spread and values.max() > 0
        return {
            "place": place,
            "name": f"log({name})" if is_logged else name,
            "output": int(is_logged or name.startswith(_RECENT_SPREAD)),
            "floor": float(np.quantile(values[values > 0], 0.01)) if is_logged else None,
            "mean": float(values.mean()),
        }

    def values(self, state: State, X: Array) -> Array:
        outputs = np.outer(state["intercepts"], np.ones(len(X)))
        for term in state["terms"]:
            outputs[term["output"]] += term["weight"] * _column(term, X)
        standard = _QUANTILES[state["distribution"]](LEVELS)
        return np.asarray(outputs[0, :, np.newaxis] + np.outer(np.exp(outputs[1]), standard))

    def member_values(self, state: State, X: Array) -> Array:
        return self.values(state, X)[:, [len(LEVELS) // 2]]

    def coefficients(self, state: State) -> dict[str, dict[str, float]]:
        by_output = [{"(intercept)": intercept} for intercept in state["intercepts"]]
        for term in state["terms"]:
            by_output[term["output"]][term["name"]] = term["weight"]
        return dict(zip(_OUTPUTS, by_output, strict=True))

    def formula(self, state: State) -> str:
        location, log_scale = map(_format_sum, self.coefficients(state).values())
        return f"{state['distribution']}(location = {location}, scale = exp({log_scale}))"

    def expression(self, state: State, features: Sequence[Node]) -> list[Node]:
        sums: list[Node] = [["sum", intercept] for intercept in state["intercepts"]]
        for term in state["terms"]:
            node = ["fill", features[term["place"]], term["mean"]]
            if term["floor"]:
                node = ["log", ["at_least", node, term["floor"]]]
            sums[term["output"]].append(["product", term["weight"], node])
        location, scale = ["named", "location", sums[0]], ["named", "scale", ["exp", sums[1]]]
        standard = _QUANTILES[state["distribution"]](LEVELS).tolist()
        return [["sum", location, ["product", quantile, scale]] for quantile in standard]

    def features_read(self, state: State) -> set[int]:
        return {term["place"] for term in state["terms"]}

    def check_state(self, state: State, names: Sequence[str]) -> None:
        if not self.features_read(state) <= set(range(len(names))):
            raise ValueError("it reads a column that it was not fitted on")


def _column(term: State, X: Array) -> Array:
    values = np.nan_to_num(X[:, term["place"]], nan=term["mean"])
    return np.log(np.maximum(values, term["floor"])) if term["floor"] else values


def _fit(task: Task, terms: list[State], distribution: str) -> tuple[list[float], list[float], int]:
    """Minimise the CRPS as a mean pinball loss, which serves any distribution and any bounds."""
    columns = np.array([np.ones(len(task.y))] * 2 + [_column(term, task.X) for term in terms])
    centres, scales = columns[2:].mean(axis=1), columns[2:].std(axis=1) + 1e-300
    columns[2:] = ((columns[2:].T - centres) / scales).T
    outputs = np.array([0, 1, *(term["output"] for term in terms)])
    is_location, penalties = outputs == 0, _PENALTY * (np.arange(len(outputs)) > 1)

    # From least squares, in units of whose errors the search is well scaled.
    design, start = columns[is_location], np.zeros(len(outputs))
    line = np.linalg.solve(design @ design.T + 1e-6 * np.eye(len(design)), design @ task.y)
    unit = float(np.std(task.y - line @ design)) or 1.0
    start[is_location] = line / unit
    y, bounds = task.y[:, np.newaxis] / unit, np.divide(task.target.bounds, unit)
    standard, weights = _QUANTILES[distribution](_FITTED_LEVELS), task.relative_weights
    penalties = np.where(is_location, penalties / (np.var(y) or 1.0), penalties)

    def crps(point: Array) -> tuple[float, Array]:
        location, log_scale = np.array([point * is_location, point * ~is_location]) @ columns
        scale = np.exp(np.clip(log_scale, -30, 30))
        free = location[:, np.newaxis] + np.outer(scale, standard)
        quantiles = np.clip(free, *bounds)
        slopes = 2 * ((quantiles > y) - _FITTED_LEVELS) / len(standard)
        loss = weights @ (slopes * (quantiles - y)).sum(axis=1) + penalties @ point**2 / 2
        slopes *= free == quantiles
        toward = weights * np.array([slopes.sum(axis=1), scale * (slopes @ standard)])
        gradient = (columns * toward[outputs]).sum(axis=1) + penalties * point
        return loss / len(y), gradient / len(y)

    signs = np.append([0, 0], task.signs[[term["place"] for term in terms]])
    limits = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    solution = scipy.optimize.minimize(crps, start, jac=True, bounds=limits, tol=1e-8)
    point = np.where(is_location, unit * solution.x, solution.x)
    slopes = point[2:] / scales
    intercepts = point[:2] - np.bincount(outputs[2:], slopes * centres, 2)
    intercepts[1] += np.log(unit * _optimism(design, task))
    return intercepts.tolist(), slopes.tolist(), solution.nfev


def _optimism(design: Array, task: Task) -> float:
    """Find how many times larger a line's errors are on groups that it was not fitted to."""
    folds = np.arange(len(task.y)) % _FOLDS
    if task.groups is not None:
        ranks = np.unique(task.groups, return_inverse=True)[1]
        folds = ranks * _FOLDS // (ranks.max() + 1) if ranks.any() else folds
    weighted, y = design * task.relative_weights, task.y - task.y.mean()
    products, moments = weighted @ design.T + 1e-3 * np.eye(len(design)), weighted @ y
    seen, unseen = y - np.linalg.solve(products, moments) @ design, np.empty(len(y))
    for fold in np.unique(folds):
        rows = folds == fold
        held, scored = weighted[:, rows], design[:, rows]
        line = np.linalg.solve(products - held @ scored.T, moments - held @ y[rows])
        unseen[rows] = y[rows] - line @ scored
    fitted, held_out = np.abs([seen, unseen]) @ task.relative_weights
    return float(np.clip(held_out / fitted, 1, _MOST_OPTIMISM)) if fitted else 1.0


def _format_sum(terms: dict[str, float]) -> str:
    (_, intercept), *rest = terms.items()
    signed = (f"{'-' if weight < 0 else '+'} {abs(weight):.6g} * {name}" for name, weight in rest)
    return " ".join([f"{intercept:.6g}", *signed])
