"""Marzban and Haupt's network, and the same without its hidden layer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from toolkit import Array, Contingency, ParametricModel, Task

from .kernels import network
from .kernels.counting import Counter


@dataclass(frozen=True, kw_only=True)
class _Network(ParametricModel):
    """The vector holds each hidden unit's bias and weights, then the output's."""

    limit: float = 2.0
    """The bound on every weight, for optimizers that keep bounds."""

    def __post_init__(self) -> None:
        self.check_range("limit", 1e-3, 1e6)

    def _shape(self) -> tuple[int, int]:
        """How many units read the inputs, and how many parameters the output has."""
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

    def predict(self, parameters: Array, X: Array) -> Array:
        return network.outputs(*self._split(parameters, X.shape[1]), X)

    def pullback(self, parameters: Array, X: Array, slopes: Array) -> Array:
        return network.pullback(*self._split(parameters, X.shape[1]), X, slopes)

    def counter(self, task: Task) -> Callable[[Array, Array], Contingency]:
        count, features = Counter(task), task.X.shape[1]
        return lambda population, thresholds: count(*self._split(population, features), thresholds)


@dataclass(frozen=True, kw_only=True)
class Mlp(_Network):
    """A network with one layer of tanh units and a logistic output."""

    name = "mlp"

    hidden: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("hidden", 1, 1024)

    def _shape(self) -> tuple[int, int]:
        return self.hidden, self.hidden + 1


@dataclass(frozen=True, kw_only=True)
class Linear(_Network):
    """A weighted sum of the predictors, with a logistic output for events."""

    name = "linear"

    def _shape(self) -> tuple[int, int]:
        return 1, 0
