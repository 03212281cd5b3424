"""The K × K table of forecasts against observations, and the scores that read it."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, Value, case_weights, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import Contingency, TableScore
from toolkit.core.fitness.labels import class_numbers, distinct_labels, place_of
from toolkit.core.fitness.scores import Fitness, FitnessSpec, Totals, as_fitness
from toolkit.core.registry.plugin import name_of


class CategoryTable:
    """A contingency table of several classes.

    Parameters
    ----------
    counts : array
        Rows are forecasts and columns observations. Leading axes hold many tables at once.
    labels : sequence, optional
        The classes.
    ordered : bool
        Whether they run from least to most.
    """

    def __init__(
        self, counts: ArrayLike, labels: Sequence[object] | None = None, ordered: bool = True
    ) -> None:
        try:
            self.counts = np.asarray(unmasked(counts), dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ToolkitError(f"A table must be a square of counts: {error}") from error
        shape = self.counts.shape
        if len(shape) < 2 or not 2 <= shape[-1] == shape[-2]:
            raise ToolkitError(f"A table must be square, with 2 classes or more, not {shape}.")
        if len(shape) == 2 and not ((self.counts >= 0) & (self.counts < np.inf)).all():
            raise ToolkitError("Every cell of a table must be a count of zero or more.")
        self.labels = tuple(range(shape[-1]) if labels is None else labels)
        if len(self.labels) != shape[-1]:
            raise ToolkitError(f"There are {len(self.labels)} labels for {shape[-1]} classes.")
        self.ordered = ordered

    @classmethod
    def count(
        cls,
        observed: ArrayLike,
        forecast: ArrayLike,
        weights: ArrayLike | None = None,
        order: Sequence[object] | None = None,
    ) -> Self:
        """Count rows of labels. Text has no order unless `order` gives it one."""
        observations, forecasts = np.asarray(unmasked(observed)), np.asarray(unmasked(forecast))
        if observations.ndim != 1 or observations.shape != forecasts.shape:
            raise ToolkitError(
                f"There are {observations.size} observations and {forecasts.size} forecasts."
            )
        both = np.concatenate([observations.astype(object), forecasts.astype(object)])
        labels = distinct_labels(both) if order is None else list(order)
        observations, forecasts = class_numbers(both, labels).reshape(2, -1)
        counts = tally(
            observations, forecasts, case_weights(weights, len(observations)), len(labels)
        )
        return cls(counts, labels, order is not None or not isinstance(labels[0], str))

    def __repr__(self) -> str:
        return f"CategoryTable({self.counts.tolist()}, labels={list(self.labels)})"

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def hits(self) -> Array:
        """The diagonal: one count for each class, along the last axis."""
        return np.diagonal(self.counts, axis1=-2, axis2=-1)

    @cached_property
    def observed(self) -> Array:
        return np.asarray(self.counts.sum(axis=-2))

    @cached_property
    def forecast(self) -> Array:
        return np.asarray(self.counts.sum(axis=-1))

    @cached_property
    def total(self) -> Value:
        return self.observed.sum(axis=-1)

    def mean(self, matrix: ArrayLike) -> Value:
        """The mean, over the cases, of a matrix with an entry for each cell."""
        return (
            np.einsum("...ij,...ij", self.counts, np.broadcast_to(matrix, self.counts.shape))
            / self.total
        )

    def by_class(self, places: slice = slice(None)) -> Contingency:
        """Each class against the rest, along the last axis."""
        return self._yes_no(
            *(counts[..., places] for counts in (self.hits, self.forecast, self.observed))
        )

    def by_cut(self) -> Contingency:
        """For each of the K - 1 cuts, along the last axis: those above it against the rest."""
        above = self.counts[..., ::-1, ::-1].cumsum(axis=-1).cumsum(axis=-2)[..., ::-1, ::-1]
        hits = np.diagonal(above, axis1=-2, axis2=-1)[..., 1:]
        return self._yes_no(hits, above[..., 1:, 0], above[..., 0, 1:])

    def _yes_no(self, hits: Array, forecast: Array, observed: Array) -> Contingency:
        others = np.maximum(np.expand_dims(self.total, -1) - observed, 0)
        return Contingency.of_forecast_events(
            hits, np.maximum(forecast - hits, 0), observed, others
        )

    def score(self, fitness: FitnessSpec) -> Value:
        """The value of a score, given by spec, object or function. Undefined is NaN."""
        if callable(fitness) and not isinstance(fitness, Fitness):
            return CategoryScore(name_of(fitness), fitness)(self)
        return as_category_score(fitness)(self)


def tally(observed: Array, forecast: Array, weights: Array | None, size: int) -> Array:
    """From class numbers."""
    cells = forecast.astype(np.intp) * size + observed.astype(np.intp)
    return np.bincount(cells, weights, size * size).reshape(size, size)


@dataclass(frozen=True)
class Tables:
    """Makes the tables of one set of classes, from class numbers."""

    labels: tuple[object, ...]
    ordered: bool

    def of(self, counts: Array) -> CategoryTable:
        return CategoryTable(counts, self.labels, self.ordered)

    def resampled(self, totals: Totals, observed: Array, forecast: Array) -> CategoryTable:
        size, seen = len(self.labels), observed.astype(np.intp)
        # An unseen case of a class that never occurs would give Gerrity's score another cut.
        occurs = np.bincount(seen, totals.weights, size) > 0
        counts = totals.counts(forecast.astype(np.intp) * size + seen, (size, size))
        counts[..., ~occurs] = 0
        return self.of(counts)


@dataclass(frozen=True)
class CategoryScore(Fitness):
    """A score of forecasts of classes.

    Parameters
    ----------
    name, formula
        As for `Fitness`. The formula gets a `CategoryTable` that holds many tables.
    ordered : bool
        Whether its value depends on the order of the classes.
    """

    subject = "classes"

    _: KW_ONLY
    ordered: bool = False
    target: str = field(default="categories", repr=False)
    tables: "Tables | None" = field(default=None, repr=False)
    """Of the classes that it has been given. Until then, any three will do."""

    @property
    def reads(self) -> "Tables":
        return self.tables or Tables((0, 1, 2), ordered=True)

    def __call__(self, summary: object) -> Value:
        table = cast(CategoryTable, summary)
        self.refuse_unless(table.ordered, table.labels)
        return super().__call__(table)

    def refuse_unless(self, ordered: bool, labels: Sequence[object]) -> None:
        if self.ordered and not ordered:
            raise ToolkitError(
                f"{self.name} depends on the order of the classes {list(labels)}. List them in "
                "order with --classes, or for an estimator or a scorer with order=."
            )

    def for_two_classes(self) -> Fitness:
        shared = {key: getattr(self, key) for key in _SHARED}
        return TableScore(self.name, _OfTwoClasses(self.formula), **shared)

    def trial_batch(self) -> CategoryTable:
        size = len(self.reads.labels)
        return self._table(np.random.default_rng(0).integers(1, 50, (3, size, size)))

    def without_skill(self) -> tuple[CategoryTable, dict[str, CategoryTable]]:
        size = len(self.reads.labels)
        observed, habits = 100.0 * np.arange(size, 0, -1), {}
        for row, name in zip(np.eye(size), self.reads.labels, strict=True):
            habits[f"always forecasting class {name!r}"] = np.outer(row, observed)
        habits["forecasting at random"] = np.outer(observed, observed) / observed.sum()
        return self._table(np.diag(observed)), {k: self._table(v) for k, v in habits.items()}

    def _table(self, counts: Array) -> CategoryTable:
        return CategoryTable(counts, self.reads.labels)


_SHARED = ("greater_is_better", "range", "ideal", "headline", "title", "needs_input", "arguments")


@dataclass(frozen=True)
class _OfTwoClasses:
    __wrapped__: Callable[..., Value]  # through which `inspect` finds the options

    def __call__(self, t: Contingency, **options: object) -> Value:
        cells = np.broadcast_arrays(t.correct_negatives, t.misses, t.false_alarms, t.hits)
        counts = np.stack(cells, axis=-1).reshape(*cells[0].shape, 2, 2)
        return self.__wrapped__(CategoryTable(counts), **options)


@dataclass(frozen=True)
class _ClassByClass:
    """A yes/no score of one class against the rest, or its mean over the classes that occur."""

    score: TableScore

    def __call__(self, t: CategoryTable) -> Value:
        if self.score.of_class is not None:
            place = place_of(self.score.of_class, t.labels)
            return self.score(t.by_class(slice(place, place + 1)))[..., 0]
        values, occurs = self.score(t.by_class()), t.observed + t.forecast > 0
        return np.where(occurs, values, 0).sum(axis=-1) / occurs.sum(axis=-1)


@dataclass(frozen=True)
class _Widened(CategoryScore):
    """A yes/no score on more classes. It keeps its name and its options."""

    _: KW_ONLY
    original: TableScore

    @property
    def spec(self) -> str:
        return self.original.spec

    @property
    def summary(self) -> str:
        return self.original.summary


def as_category_score(fitness: FitnessSpec, tables: Tables | None = None) -> CategoryScore:
    """Make a spec, an object or a plain function a score of some classes."""
    if callable(fitness) and not isinstance(fitness, Fitness | type):
        return CategoryScore(name_of(fitness), fitness, tables=tables).directed()
    score = as_fitness(fitness)
    if isinstance(score, CategoryScore):
        return dataclasses.replace(score, tables=tables or score.tables)
    if not isinstance(score, TableScore):
        raise ToolkitError(
            f"{score.name} scores {score.subject}. Classes need a score such as hss."
        )
    shared: dict[str, Any] = {key: getattr(score, key) for key in _SHARED}
    shared |= {"original": score, "tables": tables}
    if score.for_categories and score.of_class is None:
        return _Widened(score.name, score.for_categories, **shared)
    shared["arguments"] = {}
    return _Widened(score.name, _ClassByClass(score), **shared)
