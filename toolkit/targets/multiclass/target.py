"""The target itself."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.metrics.category_table import CategoryScore, CategoryTable, as_category_score, tally
from toolkit.metrics.losses import CrossEntropy
from toolkit.metrics.objective import Objective
from toolkit.model_selection.resampling import Draws, units_in_time
from toolkit.models.decision import Decision
from toolkit.models.model import Model
from toolkit.models.parametric import ModelProblem, ParametricModel
from toolkit.models.task import Task
from toolkit.targets.base import Target
from toolkit.targets.multiclass.by_events import ByEvents
from toolkit.targets.multiclass.deciding import (
    Cost,
    Gains,
    best_cuts,
    best_gains,
    gains_from_slopes,
)
from toolkit.targets.multiclass.direct import Direct, class_problem

MOST_CLASSES = 50
_MOST_NUMBERS = 6
_DRAWS, _MOST_UNITS = 1_000, 500
_ONE_SIDED_LEVEL = 0.8
_MARGINS = (0, 0.5, 1, 1.3, 1.6, 2, 2.5, 3, 4)  # in standard errors


@dataclass(frozen=True)
class Categories(Target):
    """A task's `y` holds each row's place among the labels."""

    kind = "categories"
    default_fitness = "hss"
    loss = CrossEntropy()

    labels: tuple[Any, ...]
    ordered: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))
        if self.count > MOST_CLASSES:
            raise ToolkitError(
                f"The target has {self.count:,} classes, and the limit is {MOST_CLASSES}. "
                "A number needs an error score, or cuts."
            )

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(f"rows of class {label!r}" for label in self.labels)

    def classes(self, y: Array) -> Array:
        return y.astype(np.int8)

    def as_numbers(self, y: Array) -> Array:
        """Whether each row is above each cut, or else is in each of the commonest classes."""
        if self.ordered:
            return (
                1.0
                * np.greater.outer(y, range(self.count - 1))[:, :: self.count // _MOST_NUMBERS + 1]
            )
        return 1.0 * np.equal.outer(y, np.argsort(-self.census(y), kind="stable")[:_MOST_NUMBERS])

    def score(self, fitness: Any) -> CategoryScore:
        found = as_category_score(fitness)
        found.refuse_unless(self.ordered, self.labels)
        return replace(found, classes=self)

    def table(self, counts: Array) -> CategoryTable:
        return CategoryTable(counts, self.labels, self.ordered)

    def summary(self, y: Array, forecast: Array, weights: Array | None = None) -> CategoryTable:
        return self.table(tally(y, forecast, weights, self.count))

    def resampled(self, draws: Any, observed: Array, forecast: Array) -> CategoryTable:
        cells = forecast.astype(np.intp) * self.count + observed.astype(np.intp)
        # An unseen case of a class that never occurs would give Gerrity's score another cut.
        occurs = np.bincount(self.classes(observed), draws.weights, self.count) > 0
        return self.table(draws.counts(cells, (self.count, self.count)) * occurs)

    def adapted(self, model: Model) -> Model:
        if isinstance(model, ParametricModel):
            return Direct(model)
        return ByEvents(model) if "members" in model.offers else model

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        return class_problem(model, task)

    def cost_of_counts(self, task: Task) -> Cost:
        return lambda counts: np.asarray(task.objective.cost(self.table(counts)))

    def outcomes(self, task: Task) -> Array:
        """Each row's weight, in the column of its class."""
        weights = 1.0 if task.weights is None else task.weights[:, np.newaxis]
        return np.asarray(np.eye(self.count)[self.classes(task.y)] * weights)

    def expected_best(self, task: Task, probabilities: Array) -> Gains:
        """With each row counted by its probabilities, as the best observed score is partly luck."""
        free = replace(task, objective=replace(task.objective, constraints=()))
        expected = probabilities * self.outcomes(task).sum(axis=1, keepdims=True)
        cost = self.cost_of_counts(free)
        start = gains_from_slopes(cost, probabilities, expected)
        return best_gains(self.cost_of_counts(task), probabilities, expected, start)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        if offered is not None:
            table = task.summary(offered.forecast(values))
            if not (task.objective.violation(table) or np.isnan(task.objective.fitness(table))):
                return offered
        cost, outcomes = self.cost_of_counts(task), self.outcomes(task)
        if values.ndim == 1:
            return best_cuts(cost, values, outcomes)
        return best_gains(cost, values, outcomes, self.expected_best(task, values))

    def promise(self, task: Task, values: Array) -> tuple[Decision, float]:
        """The limits are drawn in, a little at a time, until the rule is sure enough."""
        objective, tried = task.objective, []
        first = self.decide(task, values, None)
        errors = [np.nanstd(each) for each in self._plausible(task, first.forecast(values))]
        for margin in _MARGINS:
            stricter = replace(task, objective=_drawn_in(objective, margin * np.array(errors)))
            offered = self.expected_best(stricter, values) if values.ndim > 1 else None
            decision = self.decide(stricter, values, offered)
            tried.append((decision, self.chance(task, decision.forecast(values))))
            if tried[-1][1] >= (objective.confidence or 0):
                break
        return max(tried, key=lambda each: each[1])

    def chance(self, task: Task, forecast: Array) -> float:
        pairs = zip(task.objective.constraints, self._plausible(task, forecast), strict=True)
        holds = [(each.low <= scores) & (scores <= each.high) for each, scores in pairs]
        return float(np.all(holds, axis=0).mean())

    def _plausible(self, task: Task, forecast: Array) -> list[Array]:
        """For each requirement, what its score might be on new rows."""
        units = units_in_time(task.groups, task.cv)
        units = np.arange(len(task.y)) if units is None else units
        draws = Draws(units, task.weights, task.rng(), _DRAWS, _MOST_UNITS)
        tables = self.resampled(draws, task.y, forecast)
        return [
            draws.split(each.score(tables), each.score.range).plausible(_ONE_SIDED_LEVEL)
            for each in task.objective.constraints
        ]


def _drawn_in(objective: Objective, margins: Array) -> Objective:
    stricter = []
    for each, wanted in zip(objective.constraints, np.nan_to_num(margins), strict=True):
        margin = min(wanted, 0.45 * (each.high - each.low))
        stricter.append(replace(each, low=each.low + margin, high=each.high - margin))
    return replace(objective, constraints=tuple(stricter))
