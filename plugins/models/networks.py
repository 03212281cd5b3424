"""Marzban and Haupt's network, and the same without its hidden layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from toolkit import Array, Contingency, Node, ParametricModel, State, Task

from ..kernels import entropy, network
from ..kernels.counting import Counter


@dataclass(frozen=True, kw_only=True)
class _Network(ParametricModel):
    """The vector holds each hidden unit's bias and weights, then each output's."""

    targets = ParametricModel.targets | {"categories"}
    exportable = True

    limit: float = 2.0
    """The bound on every weight, for optimizers that keep bounds."""
    width: int = field(default=1, repr=False)
    """How many outputs there are."""

    def __post_init__(self) -> None:
        self.check_range("limit", 1e-3, 1e6)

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

    def _places(self, features: int) -> list[Array]:
        """Each output is a network of its own. These are its parameters' places in the vector."""
        layer, output = self._split(np.arange(len(self.bounds(features)[0])), features)
        if not len(output):
            return list(layer)
        return [np.append(layer, own) for own in np.split(output, self.width)]

    def bounds(self, features: int) -> tuple[Array, Array]:
        units, outputs = self._shape()
        upper = np.full(units * (features + 1) + outputs, float(self.limit))
        return -upper, upper

    def start(self, features: int, rng: np.random.Generator) -> Array:
        return rng.normal(0, 1 / np.sqrt(features + 1), len(self.bounds(features)[0]))

    def predict(self, parameters: Array, X: Array) -> Array:
        if self.width == 1:
            return network.outputs(*self._split(parameters, X.shape[1]), X)
        single = self.with_outputs(1)
        return np.array([single.predict(parameters[own], X) for own in self._places(X.shape[1])]).T

    def pullback(self, parameters: Array, X: Array, slopes: Array) -> Array:
        if self.width == 1:
            return network.pullback(*self._split(parameters, X.shape[1]), X, slopes)
        single, gradient = self.with_outputs(1), np.zeros(len(parameters))
        for own, own_slopes in zip(self._places(X.shape[1]), slopes.T, strict=True):
            gradient[own] += single.pullback(parameters[own], X, own_slopes)
        return gradient

    def expression(self, state: State, features: Sequence[Node]) -> list[Node]:
        layer, output = self._split(state["parameters"], len(features))
        sums = [_weighted(unit, features) for unit in layer]
        if not len(output):
            return sums
        units = [["named", f"unit {number}", each] for number, each in enumerate(sums, 1)]
        hidden = [["tanh", each] for each in units]
        return [_weighted(own, hidden) for own in np.split(output, self.width)]

    def counter(self, task: Task) -> Callable[[Array, Array], Contingency]:
        counter, features = Counter(task), task.X.shape[1]
        totals = counter.totals[::-1].tolist()

        def count(population: Array, thresholds: Array) -> Contingency:
            reached = counter.reaching(*self._split(population, features), thresholds[:, None])
            return Contingency.of_forecast_events(reached[:, 0, 1], reached[:, 0, 0], *totals)

        return count

    def class_counter(self, task: Task) -> Callable[[Array, Array], Array]:
        counter, features = Counter(task), task.X.shape[1]

        def by_cuts(population: Array, cuts: Array) -> Array:
            reached = counter.reaching(*self._split(population, features), np.sort(cuts))
            everything = np.broadcast_to(counter.totals, reached[:, :1].shape)
            return np.maximum(-np.diff(reached, axis=1, prepend=everything, append=0), 0)

        def by_outputs(population: Array, offsets: Array) -> Array:
            return np.maximum(counter.highest(*self._split(population, features), offsets), 0)

        return by_cuts if self.width == 1 else by_outputs


def _weighted(unit: Array, inputs: Sequence[Node]) -> Node:
    bias, *weights = unit.tolist()
    return ["sum", bias, *(["product", *pair] for pair in zip(weights, inputs, strict=True))]


@dataclass(frozen=True, kw_only=True)
class Mlp(_Network):
    """A network with one layer of tanh units and a logistic output."""

    name = "mlp"

    hidden: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("hidden", 1, 1024)

    def _shape(self) -> tuple[int, int]:
        return self.hidden, (self.hidden + 1) * self.width

    def cross_entropy(self, task: Task, shares: Array) -> Callable[[Array], tuple[float, Array]]:
        return entropy.cross_entropy(task.X, task.y, shares, self.hidden)


@dataclass(frozen=True, kw_only=True)
class Linear(_Network):
    """A weighted sum of the predictors, with a logistic output for events."""

    name = "linear"

    def _shape(self) -> tuple[int, int]:
        return self.width, 0
