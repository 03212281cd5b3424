"""The 2 × 2 table of forecasts against observations, and the scores that read it."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self, cast

import numpy as np

from toolkit.core.arrays import Array, Value, case_weights, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.labels import as_yes_no
from toolkit.core.fitness.scores import Fitness, FitnessSpec, Totals, as_fitness
from toolkit.core.registry.plugin import format_options, name_of


@dataclass(frozen=True)
class Contingency:
    """A 2 × 2 contingency table, or many at once.

    Parameters
    ----------
    hits, false_alarms, misses, correct_negatives : float or array
        Counts, or sums of weights.

    Examples
    --------
    >>> from toolkit import Contingency
    >>> table = Contingency.count(observed=[1, 1, 0, 0], forecast=[1, 0, 1, 0])
    >>> round(float(table.score("csi")), 3)
    0.333
    """

    hits: Value
    false_alarms: Value
    misses: Value
    correct_negatives: Value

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
        are_counts = weights is not None and np.asarray(weights).dtype.kind == "i"
        return cls(*(cells.astype(int) if are_counts else cells).tolist())

    @classmethod
    def resampled(cls, totals: Totals, observed: Array, forecast: Array) -> "Contingency":
        """One table a draw."""
        tables = totals.counts(cell_index(observed, forecast), (2, 2))
        return cls(*tables.reshape(*tables.shape[:-2], 4).T)

    @classmethod
    def of_forecast_events(
        cls, hits: Value, false_alarms: Value, events: Value, non_events: Value
    ) -> "Contingency":
        misses = np.maximum(events - hits, 0)
        return cls(hits, false_alarms, misses, np.maximum(non_events - false_alarms, 0))

    @property
    def events(self) -> Value:
        return self.hits + self.misses

    @property
    def non_events(self) -> Value:
        return self.false_alarms + self.correct_negatives

    @property
    def total(self) -> Value:
        return self.events + self.non_events

    def score(self, fitness: FitnessSpec) -> Value:
        """The value of a table score, given by spec, object or function. Undefined is NaN."""
        if callable(fitness) and not isinstance(fitness, Fitness):
            return TableScore(name_of(fitness), fitness)(self)
        return as_table_score(fitness)(self)

    def as_floats(self) -> "Contingency":
        cells = vars(self).values()
        return Contingency(*[np.asarray(unmasked(cell), np.float64) for cell in cells])

    def at(self, index: int | slice | Array | np.integer) -> "Contingency":
        """One table, or a slice, out of many."""
        return Contingency(*(cell[index] for cell in vars(self).values()))


def cell_index(observed: Array, forecast: Array) -> Array:
    """Each row's cell, numbered in the order of `Contingency`'s fields."""
    return 2 * np.logical_not(forecast).astype(np.int8) + np.logical_not(observed)


@dataclass(frozen=True)
class TableScore(Fitness):
    """A score of yes/no forecasts.

    Parameters
    ----------
    name, formula
        As for `Fitness`. The formula gets a `Contingency` whose cells are arrays.
    for_categories : callable, optional
        Its formula for a `CategoryTable`. Without one, it is averaged over the classes.
    of_class : label, optional
        Among several classes, the one that it scores against the rest: the option `class`.

    Examples
    --------
    >>> from toolkit import Contingency, TableScore
    >>> recall = TableScore("recall", lambda table: table.hits / table.events)
    >>> float(recall(Contingency(30, 20, 10, 940)))
    0.75
    """

    reads = Contingency
    subject = "yes/no forecasts"

    _: KW_ONLY
    target: str = field(default="event", repr=False)
    for_categories: Callable[..., Value] | None = None
    of_class: object = None

    def __call__(self, summary: object) -> Value:
        return super().__call__(cast(Contingency, summary).as_floats())

    def configured(self, **options: object) -> Self:
        named = options.pop("class", self.of_class)
        return replace(super().configured(**options), of_class=named)

    @property
    def spec(self) -> str:
        if self.of_class is None:
            return super().spec
        return f"{self.name}:{format_options({**self.arguments, 'class': self.of_class})}"

    def trial_batch(self) -> Contingency:
        return Contingency(*np.array([[28, 40, 5], [72, 9, 30], [23, 11, 46], [277, 340, 319]]))

    def without_skill(self) -> tuple[Contingency, dict[str, Contingency]]:
        return Contingency(200, 0, 0, 800), {
            "always forecasting the event": Contingency(200, 800, 0, 0),
            "never forecasting the event": Contingency(0, 0, 200, 800),
            "forecasting only the one surest case": Contingency(1, 0, 199, 800),
            "forecasting at random": Contingency(40, 160, 160, 640),
        }


def as_table_score(fitness: FitnessSpec) -> Fitness:
    """Make a spec, an object or a plain function a score of yes/no forecasts."""
    score = as_fitness(fitness, TableScore).for_two_classes()
    if not isinstance(score, TableScore):
        raise ToolkitError(
            f"{score.name} scores {score.subject}. Events need a table score, such as csi."
        )
    if score.of_class is not None:
        raise ToolkitError(f"{score.spec} names a class, and there are only two. Leave it out.")
    return score
