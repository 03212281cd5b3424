"""How a kind of target is scored and trained for: a number, which is the default, or an event."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit

from toolkit.core.arrays import UNBOUNDED, Array, Bounds, State
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import Contingency, as_table_score
from toolkit.core.fitness.objective import Objective, Requirements, Scores
from toolkit.core.fitness.residuals import Errors, ErrorScore
from toolkit.core.fitness.scores import (
    CrossEntropy,
    Fitness,
    FitnessSpec,
    Loss,
    Squared,
    Summary,
    as_fitness,
)
from toolkit.core.fitness.thresholds import best_rule, chance_of, confident_rule
from toolkit.core.models.folds import Classes, independent_units
from toolkit.core.models.model import DECISIONS, Clip, Decision, Model, Scale, Threshold
from toolkit.core.models.parametric import ErrorProblem, ModelProblem, ParametricModel
from toolkit.core.models.task import Task
from toolkit.core.registry.plugin import Plugin, blame
from toolkit.core.search.optimizer import Aim


@dataclass(frozen=True)
class TargetTraining(Plugin):
    """The part of `toolkit.Target` that needs only arrays."""

    kind = "target"
    default_fitness: ClassVar[str]
    trained_as: ClassVar[str] = "number"
    """What a model must list among its `targets` to be `adapted` for this one."""
    loss: ClassVar[Loss] = Squared()
    """What a model trains on when it does not train on the score."""
    has_decision: ClassVar[bool] = False
    """True if classes are forecast, so that a model's values are not yet the forecast."""
    decisions: ClassVar[tuple[type[Decision], ...]] = DECISIONS
    """Whatever `decide` may give, so that a saved one can be read again."""
    score_class: ClassVar[type[Fitness]] = ErrorScore
    """What a plain function becomes."""

    @property
    def bounds(self) -> Bounds:
        """The least and the most that can be forecast."""
        return UNBOUNDED

    @property
    def class_names(self) -> tuple[str, ...]:
        """What messages call the rows of each class. Folds and samples keep the classes' shares."""
        return ("rows (samples)",)

    @property
    def dtype(self) -> type:
        """What `y` is kept as."""
        return np.int8 if self.has_decision else np.float64

    def classes(self, y: Array) -> Array:
        """Give each row's place in `class_names`."""
        return y.astype(np.int8) if self.has_decision else np.zeros(len(y), np.int8)

    def census(self, y: Array) -> Array:
        return np.bincount(self.classes(y), minlength=len(self.class_names))

    def strata(self, y: Array) -> Classes:
        return Classes(y, self.census(y), self.class_names)

    # Scoring

    def score(self, fitness: FitnessSpec) -> Fitness:
        """Make a spec, an object or a plain function a score of this kind of target."""
        score = as_fitness(fitness, self.score_class)
        if score.target != self.name and isinstance(fitness, str | Fitness):
            raise ToolkitError(
                f"{score.name} scores a target of the kind {score.target!r}. A {self.name} needs "
                f"a score such as {self.default_fitness}."
            )
        return score

    def objective(
        self, fitness: Scores, require: Requirements = None, confidence: float | None = None
    ) -> Objective:
        return Objective.of(fitness, require, confidence, self.score)

    def summarise(self, y: Array, forecast: Array, weights: Array | None = None) -> Summary:
        """Make what this kind's scores read."""
        return Errors(y, forecast, weights)

    def point(self, forecast: Array) -> Array:
        """Reduce forecasts to one number a row."""
        return forecast

    def difference(self, forecast: Array, other: Array) -> Array:
        """Subtract one point forecast from another."""
        return np.asarray(forecast - other)

    # Training

    def is_learnable(self, y: Array) -> bool:
        """Tell whether rows with these targets hold anything to learn."""
        return bool(np.count_nonzero(self.census(y)) >= min(len(self.class_names), 2))

    def as_numbers(self, y: Array) -> Array:
        """Give rows by a few numbers whose means describe the target, for target encoding."""
        return np.clip(y, *np.quantile(y, [0.002, 0.998]))[:, np.newaxis]

    def scale(self, y: Array, weights: Array | None) -> tuple[float, float]:
        """Give the centre and the spread that standardise the target."""
        if self.has_decision:
            return 0.0, 1.0
        centre = float(np.average(y, weights=weights))
        spread = math.sqrt(np.average((y - centre) ** 2, weights=weights))
        return centre, spread if np.ptp(y) and spread else 1.0

    def adapted(self, model: Model) -> Model:
        """Give the model as it is trained for this target: itself, or something around it."""
        return model

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        """Set up the search for a parametric model's parameters."""
        return ErrorProblem(model, task)

    def needs_shift(self, fitness: Fitness) -> bool:
        """Tell whether models of the mean must be shifted to suit a score, as for a quantile."""
        if self.has_decision:  # which makes any shift for itself
            return False
        loss = fitness.implied_loss
        return loss is None or bool(np.any(getattr(loss, "level", 0.5) != 0.5))

    def needs_held_out_values(self, fitness: Fitness) -> bool:
        """A decision or a shift that was chosen on fitted rows would be far too bold."""
        return self.has_decision or self.needs_shift(fitness)

    # Deciding

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        """Find the best decision for the task's rows. A model may offer one that it found."""
        return offered or Clip(*self.bounds)

    def expected_decision(self, task: Task, probabilities: Array) -> Decision | None:
        """Find the best decision if the probabilities are right, whatever the rows' outcomes."""
        return None

    def decide_with_confidence(self, task: Task, values: Array) -> tuple[Decision, float]:
        """From held-out values, find the best decision that is sure enough, and how sure it is."""
        raise ToolkitError(f"A {self.name} takes no requirements.")

    def chance(self, task: Task, forecast: Array) -> float:
        """Give the chance that new rows meet the requirements, judging by held-out forecasts."""
        raise ToolkitError(f"A {self.name} takes no requirements.")


@dataclass(frozen=True)
class NumberTraining(TargetTraining):
    """A number, as the core alone knows it."""

    name = "number"
    default_fitness = "se"


_THRESHOLD_GENE_LIMIT, _FAR = 4.0, 20.0  # in log-odds; far from 0 the logistic ties rows at 0 or 1
_KERNEL_CELLS_PER_BATCH = 10_000_000_000  # under a second of work, so that limits stay sharp


@dataclass(frozen=True)
class EventTraining(TargetTraining):
    """A yes/no event, as the core alone knows it. `y` is 1 or 0."""

    name = trained_as = "event"
    default_fitness = "csi"
    loss = CrossEntropy()
    has_decision = True

    @property
    def class_names(self) -> tuple[str, ...]:
        return "non-events", "events"

    def score(self, fitness: FitnessSpec) -> Fitness:
        return as_table_score(fitness)

    def summarise(self, y: Array, forecast: Array, weights: Array | None = None) -> Summary:
        return Contingency.count(y, forecast, weights)

    def as_numbers(self, y: Array) -> Array:
        return y[:, np.newaxis]

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        if model.scale() is not Scale.ANY:
            return _CountedProblem(model, task)
        if task.objective.others:
            return _SharedProblem(model, task)
        return _SweptProblem(model, task)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        if not self.is_learnable(task.weighted_y):
            raise ToolkitError("The rows that cv holds out have one class only: no threshold fits.")
        if offered is not None:
            # Checked in `predict`'s own arithmetic, as a kernel's may differ on a borderline row.
            table = task.summary(offered.forecast(values))
            if not (task.objective.violation(table) or np.isnan(task.objective.fitness(table))):
                return offered
        return Threshold(best_rule(task.objective, task.y, values, task.weights).threshold)

    def expected_decision(self, task: Task, probabilities: Array) -> Decision | None:
        if task.objective.constraints:  # which must hold for the observed events
            return None
        chances = np.clip(probabilities, 0, 1)
        weights = np.ravel([chances, 1 - chances] * task.relative_weights)
        outcomes, values = np.repeat([1, 0], len(chances)), np.tile(probabilities, 2)
        return Threshold(best_rule(task.objective, outcomes, values, weights).threshold)

    def decide_with_confidence(self, task: Task, values: Array) -> tuple[Decision, float]:
        objective, units = task.objective, independent_units(task.y, task.groups, task.cv)
        rule, chance = confident_rule(
            objective, task.y, values, task.weights, units, objective.confidence or 0, task.rng()
        )
        return Threshold(rule.threshold), chance

    def chance(self, task: Task, forecast: Array) -> float:
        units = independent_units(task.y, task.groups, task.cv)
        return chance_of(task.objective, task.y, forecast, task.weights, units, task.rng())


def plain_counter(model: ParametricModel, task: Task) -> Callable[[Array, Array], Contingency]:
    """What a model's `counter` must agree with."""

    def count(population: Array, thresholds: Array) -> Contingency:
        tables = [
            task.summary(model.predict(member, task.X) >= cut)
            for member, cut in zip(population, thresholds, strict=True)
        ]
        return Contingency(*np.array([list(vars(table).values()) for table in tables]).T)

    return count


class _SweptProblem(ModelProblem):
    """Judges each candidate at its own best threshold, so its outputs may have any scale."""

    def __init__(self, model: ParametricModel, task: Task) -> None:
        super().__init__(model, task)
        always = task.summary(np.ones(len(task.y), bool))
        never = Contingency(0, 0, always.hits, always.false_alarms)
        self.plateau = float(np.min([task.objective.cost(always), task.objective.cost(never)]))
        self.batch = max(1, self.batch // 4)

    def evaluate(self, population: Array) -> Array:
        return np.array([self._best_cut(member)[1] for member in population])

    def _best_cut(self, parameters: Array) -> tuple[float, float]:
        task, outputs = self.task, self.outputs(parameters)
        if not np.isfinite(outputs).all():
            return 0.0, np.inf
        rule = best_rule(task.objective, task.y, outputs, task.weights)
        return rule.threshold, float(task.objective.cost(rule.table))


class _CountedProblem(_SweptProblem):
    """For log-odds: the threshold is the last gene, and a population is counted without sorting."""

    cuts = 1

    def __init__(self, model: ParametricModel, task: Task) -> None:
        super().__init__(model, task)
        self.batch = max(2, _KERNEL_CELLS_PER_BATCH // (len(task.y) * (len(self.lower) + 20)))
        self.offers |= {"threshold"}
        self.lower = np.append(self.lower, -_THRESHOLD_GENE_LIMIT)
        self.upper = np.append(self.upper, _THRESHOLD_GENE_LIMIT)

    @cached_property
    def _count(self) -> Callable[[Array, Array], Contingency]:
        model, task = self.model, self.task
        return model.counter(task) if model.counter else plain_counter(model, task)

    def evaluate(self, population: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            tables = self._count(population[:, :-1], population[:, -1])
        return np.asarray(self.task.objective.cost(tables))

    @cached_property
    def _cross_entropy(self) -> Callable[[Array], tuple[float, Array]]:
        fused = self.model.cross_entropy
        return fused(self.task, self._shares) if fused else super().loss

    def loss(self, parameters: Array) -> tuple[float, Array]:
        with blame(self.model.kind, self.model.name):
            return self._cross_entropy(parameters)

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        threshold, cost = self._best_cut(parameters)
        return np.append(parameters, threshold), cost

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        state, cut = super().fitted(genes, aim)[0] | {"logistic": True}, float(genes[-1])
        scale = _FAR / max(_FAR, float(np.quantile(abs(self.outputs(genes[:-1]) - cut), 0.99)))
        if aim is not Aim.LOSS and (scale < 1 or abs(cut) > _THRESHOLD_GENE_LIMIT):
            state["spread"], state["centre"], cut = scale, -cut * scale, cut * scale
        return state, Threshold(float(expit(state["centre"] + cut))) if aim is Aim.RULE else None


class _SharedProblem(ModelProblem):
    """Several scores have no one best threshold, so the last gene is the share of warnings."""

    cuts = 1

    def __init__(self, model: ParametricModel, task: Task) -> None:
        super().__init__(model, task)
        self.lower, self.upper = np.append(self.lower, 0.0), np.append(self.upper, 1.0)

    def evaluate(self, population: Array) -> Array:
        return np.array([self._cost(genes) for genes in population])

    def _cost(self, genes: Array) -> Array:
        outputs = self.outputs(genes[:-1])
        if not np.isfinite(outputs).all():
            return np.full(self.goals, np.inf)
        table = self.task.summary(outputs >= _threshold_for_share(outputs, genes[-1]))
        return np.asarray(self.task.objective.cost(table))

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        threshold = _threshold_for_share(self.outputs(genes[:-1]), genes[-1])
        return super().fitted(genes, aim)[0], Threshold(threshold)


def _threshold_for_share(outputs: Array, share: float) -> float:
    level = np.quantile(outputs, 1 - np.clip(share, 0, 1), method="higher")
    below = outputs[outputs < level]
    return float(level / 2 + below.max() / 2 if len(below) else level)
