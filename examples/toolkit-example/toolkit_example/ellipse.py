"""A model that defines only its bounds, and its prediction for one parameter vector."""

from dataclasses import dataclass

import numpy as np

from toolkit import Array, ParametricModel


@dataclass(frozen=True)
class Ellipse(ParametricModel):
    """Events are likeliest near one point: the output falls with the distance from it."""

    name = "ellipse"

    reach: float = 4.0
    """How many standard deviations from the mean the point may lie."""

    def bounds(self, features: int) -> tuple[Array, Array]:
        return np.repeat([-self.reach, 0], features), np.repeat([self.reach, 1], features)

    def predict(self, parameters: Array, X: Array) -> Array:
        centre, importance = parameters.reshape(2, -1)
        return -((X - centre) ** 2) @ importance
