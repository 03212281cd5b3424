"""Predictive distributions around a forecast mean, which is called their centre.

A task's last feature is the centre, standardised, and its target is on the centre's scale.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy
from scipy import sparse
from scipy.special import expit, logit

from toolkit import LEVELS, Array, State, Task

from ....kernels import trees
from ...forest import Forest

_BINS = 128
_TREES = 40
_PENALTY = 50.0  # on the weights of standardised features, in rows' worth of evidence


class Distribution:
    """`predict` gives a quantile for each row and each of `LEVELS`."""

    name: str

    def fit(self, task: Task, centre: Array) -> State:
        raise NotImplementedError

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        raise NotImplementedError


class ScaledErrors(Distribution):
    """The errors' empirical distribution, with a scale that is log-linear in the features."""

    name = "scaled errors"

    def fit(self, task: Task, centre: Array) -> State:
        errors, weights, design = task.y - centre, task.relative_weights, _with_constant(task.X)
        unit = float(np.average(np.abs(errors), weights=weights)) or 1.0
        sizes, penalties = np.abs(errors) / unit + 1e-3, _penalties(design)

        def laplace(coefficients: Array) -> tuple[float, Array]:
            logs = design @ coefficients
            ratios = sizes * np.exp(-np.clip(logs, -30, 30))
            loss = weights @ (logs + ratios) + penalties @ coefficients**2 / 2
            gradient = (weights * (1 - ratios)) @ design + penalties * coefficients
            return loss / len(sizes), gradient / len(sizes)

        coefficients = _minimum(laplace, np.zeros(design.shape[1]))
        logs = design @ coefficients
        shape = _quantiles(errors / np.exp(logs), weights)
        return {"line": coefficients, "limits": np.array([logs.min(), logs.max()]), "shape": shape}

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        logs = np.clip(_with_constant(X) @ state["line"], *state["limits"])
        return np.asarray(centre[:, np.newaxis] + np.outer(np.exp(logs), state["shape"]))


class CensoredLogistic(Distribution):
    """Censored logistic regression, with linear models for location and log scale.

    It is censored at the lowest target, if that is a point mass, as zero is for rain.
    """

    name = "logistic"

    def fit(self, task: Task, centre: Array) -> State:
        (middle, unit), floor = task.target_scale(), task.y.min()
        censored = (task.y == floor) & (np.mean(task.y == floor) > 0.01)
        y, weights, design = (task.y - middle) / unit, task.relative_weights, _with_constant(task.X)
        typical = np.std(task.y - centre) / unit or 1.0
        penalties = np.concatenate([_penalties(design) / typical**2, _penalties(design)])
        shifted = (centre - middle) / unit

        def likelihood(coefficients: Array) -> tuple[float, Array]:
            shift, logs = coefficients.reshape(2, -1) @ design.T
            logs = np.clip(logs, -20, 20) + np.log(typical / 2)
            z = (y - shifted - shift) / np.exp(logs)
            tail = np.logaddexp(0, -z)
            losses = np.where(censored, tail, logs + z + 2 * tail)
            toward_z = np.where(censored, expit(z) - 1, 2 * expit(z) - 1)
            slopes = weights * [-toward_z / np.exp(logs), ~censored - toward_z * z]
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


class QuantileForest(Distribution):
    """A quantile forest: what was observed in the cases that share a leaf with this one."""

    name = "quantile forest"

    def fit(self, task: Task, centre: Array) -> State:
        return _grow(task, task.y, task.y, leaf=len(task.y) ** 0.5 / 3, features=0.7)

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        return _leaf_quantiles(state, X)


class ErrorForest(Distribution):
    """A quantile forest of the centre's errors, whose splits separate large errors from small."""

    name = "error forest"

    def fit(self, task: Task, centre: Array) -> State:
        errors = task.y - centre
        return _grow(task, np.abs(errors) ** 0.5, errors, leaf=len(errors) ** 0.5 / 2, features=0.4)

    def predict(self, state: State, X: Array, centre: Array) -> Array:
        return np.asarray(centre[:, np.newaxis] + _leaf_quantiles(state, X))


DISTRIBUTIONS = {
    "widening errors": ScaledErrors(),
    "logistic": CensoredLogistic(),
    "analogues": QuantileForest(),
    "analogue errors": ErrorForest(),
}
"""By the keys under which saved models store them."""
ON_OWN_SCALE = ("logistic", "analogues", "analogue errors")
ON_NORMAL_SCORES = ("widening errors",)


def _grow(task: Task, split_on: Array, kept: Array, leaf: float, features: float) -> State:
    """Grow a forest whose leaves each hold a histogram of `kept`."""
    forest = Forest(count=_TREES, features=features, rows=0.5, leaf=max(leaf, 2.0), bins=64)
    grown = forest.fit(replace(task, y=split_on, deadline=np.inf))
    nodes, weights = len(grown["value"]), task.relative_weights
    grown["value"] = np.arange(nodes, dtype=np.float64)
    points = np.unique(np.quantile(kept, expit(np.linspace(-7, 7, _BINS)), method="nearest"))
    points = np.union1d(points, np.quantile(kept, np.linspace(0, 1, _BINS), method="nearest"))
    bins = np.searchsorted((points[1:] + points[:-1]) / 2, kept)
    cells = (_leaves(grown, task.X).ravel(), np.repeat(bins, _TREES))
    counts = sparse.csr_array((np.repeat(weights, _TREES), cells), shape=(nodes, len(points)))
    shares = sparse.csr_array(counts / np.maximum(counts.sum(axis=1), 1e-300)[:, np.newaxis])
    histograms = [shares.data.astype(np.float32), shares.indices.astype(np.uint8), shares.indptr]
    return {"forest": grown, "points": points, "histograms": histograms}


def _leaves(forest: State, X: Array) -> Array:
    return trees.predict(forest, X, separately=True).astype(np.intp)


def _leaf_quantiles(state: State, X: Array) -> Array:
    leaves, points = _leaves(state["forest"], X), state["points"]
    shape = len(state["forest"]["value"]), len(points)
    histograms = sparse.csr_array(tuple(state["histograms"]), shape=shape)
    histograms.check_format()  # compiled code checks no index, and these may come from a file
    starts = np.arange(len(X) + 1) * leaves.shape[1]
    visits = sparse.csr_array((np.ones(leaves.size), leaves.ravel(), starts), (len(X), shape[0]))
    at_most = (visits @ histograms).toarray().cumsum(axis=1)
    # Each point counts toward the first level that it falls short of, and all later ones.
    first = np.searchsorted(LEVELS, at_most / at_most[:, -1:], side="right")
    cells = np.arange(len(X))[:, np.newaxis] * (len(LEVELS) + 1) + first
    short = np.bincount(cells.ravel(), minlength=len(X) * (len(LEVELS) + 1)).reshape(len(X), -1)
    return np.asarray(points[short.cumsum(axis=1)[:, :-1]])


def _quantiles(values: Array, weights: Array) -> Array:
    return np.quantile(values, LEVELS, weights=weights, method="inverted_cdf")


def _with_constant(X: Array) -> Array:
    return np.column_stack([np.ones(len(X)), np.clip(X, -4, 4)])


def _penalties(design: Array) -> Array:
    """Put no penalty on the constant, and little on the last feature, which is the centre."""
    return np.concatenate([[0], np.full(design.shape[1] - 2, _PENALTY), [_PENALTY / 20]])


def _minimum(loss: Callable[[Array], tuple[float, Array]], start: Array) -> Array:
    found = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}
    )
    return np.asarray(found.x)
