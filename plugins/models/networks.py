"""Linear models and networks: those that an optimizer trains, and penalised ones that fit alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Self

import numpy as np
import scipy
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from toolkit import (
    Array,
    Contingency,
    Learner,
    Node,
    ParametricModel,
    State,
    Task,
    Within,
    unlinked,
)

from ..kernels import network
from ..kernels.counts import PopulationCounter
from ..kernels.network import warp

_KNOTS = 33
_MOST_ROWS = 500_000
_ROWS_FOR_KNOTS = 50_000

_MOST_WORK = 1e10  # rows × parameters × iterations: a couple of seconds, so Ctrl-C is prompt
_LEAST_ROWS = 2_000

_PAUSES = [round(2 ** (step / 2)) for step in range(2, 30)]  # 2, 3, 4, 6, 8, 11 ... iterations
_PATIENCE = 6  # pauses without a gain, which is eight times the iterations
_MOST_VALIDATION_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class _Network(ParametricModel):
    """The vector holds each hidden unit's bias and weights, then each output's."""

    targets = ParametricModel.targets | {"categories"}
    exportable = True

    limit: Annotated[float, Within(1e-3, 1e6)] = 2.0
    """The bound on every weight, for optimizers that keep bounds."""
    width: int = field(default=1, repr=False)
    """How many outputs there are."""

    def with_outputs(self, count: int) -> Self:
        return replace(self, width=count)

    def _shape(self) -> tuple[int, int]:
        """How many units read the inputs, and how many parameters the outputs have."""
        raise NotImplementedError

    def _split(self, parameters: Array, features: int) -> tuple[Array, Array]:
        units, _ = self._shape()
        layer = parameters[..., : units * (features + 1)]
        output = parameters[..., layer.shape[-1] :]
        return layer.reshape(*parameters.shape[:-1], units, features + 1), output

    def bounds(self, features: int) -> tuple[Array, Array]:
        units, outputs = self._shape()
        upper = np.full(units * (features + 1) + outputs, float(self.limit))
        return -upper, upper

    def start(self, features: int, rng: np.random.Generator) -> Array:
        return rng.normal(0, 1 / np.sqrt(features + 1), len(self.bounds(features)[0]))

    def _layers(self, parameters: Array, X: Array) -> tuple[Array, Array]:
        layer, output = self._split(parameters, X.shape[1])
        return layer, output if self.width == 1 else output.reshape(self.width, -1)

    def predict(self, parameters: Array, X: Array) -> Array:
        return network.outputs(*self._layers(parameters, X), X)

    def pullback(self, parameters: Array, X: Array, slopes: Array) -> Array:
        return network.pullback(*self._layers(parameters, X), X, slopes)

    def expression(self, state: State, features: Sequence[Node]) -> list[Node]:
        layer, output = self._split(state["parameters"], len(features))
        sums = [_weighted_sum(unit, features) for unit in layer]
        if not len(output):
            return sums
        units = [["named", f"unit {number}", total] for number, total in enumerate(sums, 1)]
        hidden = [["tanh", unit] for unit in units]
        return [_weighted_sum(head, hidden) for head in np.split(output, self.width)]

    def counter(self, task: Task) -> Callable[[Array, Array], Contingency]:
        counter, features = PopulationCounter(task), task.X.shape[1]
        totals = counter.totals[::-1].tolist()

        def count(population: Array, thresholds: Array) -> Contingency:
            reached = counter.reaching(*self._split(population, features), thresholds[:, None])
            return Contingency.of_forecast_events(reached[:, 0, 1], reached[:, 0, 0], *totals)

        return count

    def class_counter(self, task: Task) -> Callable[[Array, Array], Array]:
        counter, features = PopulationCounter(task), task.X.shape[1]

        def by_cuts(population: Array, cuts: Array) -> Array:
            reached = counter.reaching(*self._split(population, features), np.sort(cuts))
            everything = np.broadcast_to(counter.totals, reached[:, :1].shape)
            return np.maximum(-np.diff(reached, axis=1, prepend=everything, append=0), 0)

        def by_outputs(population: Array, offsets: Array) -> Array:
            return np.maximum(counter.highest(*self._split(population, features), offsets), 0)

        return by_cuts if self.width == 1 else by_outputs


def _weighted_sum(unit: Array, inputs: Sequence[Node]) -> Node:
    bias, *weights = unit.tolist()
    return ["sum", bias, *(["product", *pair] for pair in zip(weights, inputs, strict=True))]


@dataclass(frozen=True, kw_only=True)
class Mlp(_Network):
    """A network with one layer of tanh units and a logistic output."""

    name = "mlp"

    hidden: Annotated[int, Within(1, 1024)] = 4

    def _shape(self) -> tuple[int, int]:
        return self.hidden, (self.hidden + 1) * self.width

    def cross_entropy(self, task: Task, shares: Array) -> Callable[[Array], tuple[float, Array]]:
        return network.cross_entropy(task.X, task.y, shares, self.hidden)


@dataclass(frozen=True, kw_only=True)
class Linear(_Network):
    """A weighted sum of the predictors, with a logistic output for events."""

    name = "linear"

    def _shape(self) -> tuple[int, int]:
        return self.width, 0


# Penalised linear regression, and an average of small penalised networks.


@dataclass(frozen=True, kw_only=True)
class Networks(Learner):
    """The mean of a few small penalised networks, on inputs with their long tails drawn in."""

    name = "networks"
    targets = Learner.targets | {"categories"}
    predicts_probability = True

    count: Annotated[int, Within(1, 10_000)] = 3
    hidden: Annotated[int, Within(0, 1024)] = 12
    penalty: Annotated[float, Within(0)] = 3.0
    iterations: Annotated[int, Within(1)] = 100
    ranks: Annotated[float, Within(0, 1)] = 1.0
    """How far each input is moved toward its normal score, from 0 to 1."""
    stops_early: bool = False
    """In a fold, keep the step that does best on the held-out rows, as boosting does."""

    @property
    def is_monotone(self) -> bool:
        return True

    def fit(self, task: Task) -> State:
        task = task.sample(_MOST_ROWS, task.rng())
        sample = task.X[:: -(-len(task.y) // _ROWS_FOR_KNOTS)]
        knots = [_knots(column, self.ranks) for column in sample.T] if self.ranks else []
        warped = replace(task, X=_warp(knots, task.X))
        unseen = task.validation if self.stops_early else None
        if unseen:
            unseen = unseen.sample(_MOST_VALIDATION_ROWS, task.rng())
            unseen = replace(unseen, X=_warp(knots, unseen.X))
        settings = self.hidden, self.penalty, self.iterations
        fit = partial(fit_small_network, warped, *settings, unseen=unseen)
        return {"knots": knots, "networks": task.repeat(fit, self.count)}

    def predict(self, state: State, X: Array) -> Array:
        warped = _warp(state["knots"], X)
        total = sum(predict_small_network(member, warped) for member in state["networks"])
        return np.asarray(total / len(state["networks"]))


@dataclass(frozen=True, kw_only=True)
class Ridge(Networks):
    """Penalised linear or logistic regression."""

    name = "ridge"

    count: int = field(default=1, repr=False)
    hidden: int = field(default=0, repr=False)
    penalty: float = 1.0
    ranks: float = 0.0


def normal_scores(column: Array, count: int, reach: float) -> Array:
    """Tabulate a column's normal scores, at about `count` knots within ±`reach` and at its ends.

    The first row has the column's values, and the second their scores.
    """
    ordered = np.sort(column)
    places = ndtr(np.linspace(-reach, reach, count)) * len(ordered)
    values = np.unique(np.concatenate([ordered[[0, -1]], ordered[places.astype(int)]]))
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
    return np.array([values, ndtri(ranks / len(ordered))])


def _knots(column: Array, share: float) -> Array:
    """Move a column's values by `share` toward their normal scores. A 0/1 column stays as it is."""
    values, scores = normal_scores(column, _KNOTS, reach=3)
    if len(values) <= 2:
        return np.array([values, values])
    return np.array([values, share * scores + (1 - share) * values])


def _warp(knots: list[Array], X: Array) -> Array:
    return warp(knots, X) if knots else X


# One small penalised network, as `bagged-mlp`, `networks` and `ridge` use it.


def fit_small_network(
    task: Task,
    hidden: int,
    penalty: float,
    iterations: int,
    rng: Generator,
    unseen: Task | None = None,
) -> State:
    """Fit tanh units beside a direct linear path, with a penalty on the weights.

    It stops early if it is given `unseen` rows.
    """
    inputs = task.X.shape[1] + 1
    centre, spread = task.target_scale()
    work_per_row = (hidden + 1) * (inputs + 8) * iterations
    task = task.sample(max(int(_MOST_WORK / work_per_row), _LEAST_ROWS), rng)
    y, weights = (task.y - centre) / spread, task.relative_weights

    layer = rng.normal(0, 1 / np.sqrt(inputs), hidden * inputs)
    strengths = rng.normal(0, 0.3 / np.sqrt(hidden or 1), hidden)
    direct = np.zeros(inputs)
    loss = task.target.loss
    if loss.logistic:  # a standardised number starts at its mean already
        direct[0] = loss.link((weights @ y + 0.5) / (len(y) + 1))
    start = np.concatenate([layer, strengths, direct])

    def state_of(parameters: Array) -> State:
        units, strengths, direct = np.split(parameters, [len(layer), len(layer) + hidden])
        direct = spread * direct
        direct[0] += centre
        return {
            "layer": units.reshape(hidden, inputs),
            "output": np.append(0.0, spread * strengths),
            "direct": direct[np.newaxis],
            "logistic": loss.logistic,
        }

    if task.directions:
        return state_of(_train_monotone_network(task, y, start, hidden, penalty, iterations))
    pauses = [*(count for count in _PAUSES if unseen and count < iterations), iterations]
    path = network.train(task.X, y, weights, start, hidden, loss.logistic, penalty, pauses)
    states = map(state_of, path)
    return _best_on(unseen, states) if unseen else next(states)


def _best_on(unseen: Task, states: Iterator[State]) -> State:
    """Keep the network with the least error, and ask for no more once they have stopped gaining."""
    tried, errors = [], []
    for state in states:
        tried.append(state)
        misses = predict_small_network(state, unseen.X) - unseen.y
        errors.append(unseen.relative_weights @ misses**2)
        if len(errors) - np.argmin(errors) > _PATIENCE:
            break
    return tried[np.argmin(errors)]


def predict_small_network(state: State, X: Array) -> Array:
    """Give the mean, or for an event its probability."""
    outputs = network.outputs(state["direct"], np.empty(0), X)
    if len(state["layer"]):
        outputs += network.outputs(state["layer"], state["output"], X)
    return unlinked(outputs, state["logistic"])


# A network that only rises, or only falls, with the features that have a direction.


def _train_monotone_network(
    task: Task, y: Array, start: Array, hidden: int, penalty: float, iterations: int
) -> Array:
    """Fit a network whose output weights are positive, and whose inputs' have their direction.

    The vector holds the tanh units' (bias, weights), their output weights, and a linear path.
    """
    X, shares = np.column_stack([np.ones(len(y)), task.X]), task.relative_weights / len(y)
    unit_signs, free = np.append(0, task.signs), np.append(0.0, np.ones(task.X.shape[1]))
    signs = np.concatenate([np.tile(unit_signs, hidden), np.ones(hidden), unit_signs])
    direct = free * (network.DIRECT_PENALTY if hidden else 1)
    decay = np.concatenate([np.tile(free, hidden), np.ones(hidden), direct]) * penalty / len(y)

    def loss(point: Array) -> tuple[float, Array]:
        layer, strengths, line = np.split(point, [hidden * len(free), hidden * (len(free) + 1)])
        units = np.tanh(X @ layer.reshape(hidden, len(free)).T)
        losses, slopes = task.target.loss.rows(units @ strengths + X @ line, y)
        slopes = shares * slopes
        toward_layer = (np.outer(slopes, strengths) * (1 - units**2)).T @ X
        gradient = np.concatenate([toward_layer.ravel(), slopes @ units, slopes @ X])
        return shares @ losses + decay @ point**2 / 2, gradient + decay * point

    solution = scipy.optimize.minimize(
        loss,
        np.where(signs, signs * np.abs(start), start),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs],
        options={"maxiter": iterations},
    )
    return np.asarray(solution.x)
