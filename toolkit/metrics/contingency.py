"""The 2 × 2 table of forecasts against observations."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.arrays import Array, case_weights, unmasked
from toolkit.errors import ToolkitError
from toolkit.metrics.fitness import Fitness, as_fitness
from toolkit.metrics.labels import as_yes_no
from toolkit.model_selection.resampling import Draws, Undrawn


@dataclass(frozen=True)
class Contingency:
    """One table, or many at once when the four cells are arrays. Cells may be sums of weights."""

    hits: Any
    false_alarms: Any
    misses: Any
    correct_negatives: Any

    def __post_init__(self) -> None:
        for name, cell in vars(self).items():
            if isinstance(cell, (int, float)) and not 0 <= cell < math.inf:
                raise ToolkitError(f"{name} must be a count of zero or more, not {cell}.")

    @classmethod
    def count(cls, observed: Array, forecast: Array, weights: Array | None = None) -> "Contingency":
        """Count rows whose labels are 0/1, -1/1, true/false or yes/no."""
        observed, forecast = as_yes_no(observed), as_yes_no(forecast)
        if observed.shape != forecast.shape:
            raise ToolkitError(
                f"There are {observed.size} observations and {forecast.size} forecasts."
            )
        if np.ma.is_masked(weights):
            weights = case_weights(weights, observed.size)
        cells = np.bincount(cell_index(observed, forecast), weights, minlength=4)
        return cls(*cells.tolist())

    @classmethod
    def resampled(cls, draws: Draws | Undrawn, observed: Array, forecast: Array) -> "Contingency":
        """One table a draw."""
        tables = draws.counts(cell_index(observed, forecast), (2, 2))
        return cls(*tables.reshape(*tables.shape[:-2], 4).T)

    @classmethod
    def of_forecast_events(
        cls, hits: Any, false_alarms: Any, events: Any, non_events: Any
    ) -> "Contingency":
        misses = np.maximum(events - hits, 0)
        return cls(hits, false_alarms, misses, np.maximum(non_events - false_alarms, 0))

    @property
    def events(self) -> Any:
        return self.hits + self.misses

    @property
    def non_events(self) -> Any:
        return self.false_alarms + self.correct_negatives

    @property
    def total(self) -> Any:
        return self.events + self.non_events

    def score(self, fitness: Any) -> Any:
        """The value of a table score, given by spec, object or function. Undefined is NaN."""
        found = as_fitness(fitness, Fitness).for_two_classes()
        if found.reads not in (None, Contingency):
            raise ToolkitError(f"{found.name} scores {found.subject}, and not a yes/no table.")
        return found(self.as_floats())

    def as_floats(self) -> "Contingency":
        cells = vars(self).values()
        return Contingency(*[np.asarray(unmasked(cell), np.float64) for cell in cells])

    def at(self, index: Any) -> "Contingency":
        """One table, or a slice, out of many."""
        return Contingency(*(cell[index] for cell in vars(self).values()))


def cell_index(observed: Array, forecast: Array) -> Array:
    """Each row's cell, numbered in the order of `Contingency`'s fields."""
    return 2 * np.logical_not(forecast).astype(np.int8) + np.logical_not(observed)
