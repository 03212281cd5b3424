"""How an event is scored and trained for, and the searches for its model and threshold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from toolkit.core.arrays import Array, State
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import Contingency, as_table_score
from toolkit.core.fitness.losses import CrossEntropy
from toolkit.core.fitness.scores import Fitness, FitnessSpec, Summary
from toolkit.core.fitness.thresholds import best_rule, chance_of, confident_rule
from toolkit.core.models.decision import Decision, Threshold
from toolkit.core.models.folds import independent_units
from toolkit.core.models.model import Scale
from toolkit.core.models.parametric import ModelProblem, ParametricModel
from toolkit.core.models.target import TargetTraining
from toolkit.core.models.task import Task
from toolkit.core.registry.plugin import blame
from toolkit.core.search.optimizer import Aim

_THRESHOLD_GENE_LIMIT = 4.0  # in log-odds: outputs from 0.018 to 0.982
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
        if abs(cut) > _THRESHOLD_GENE_LIMIT and aim is not Aim.LOSS:
            state["centre"] = -cut  # far from 0 the logistic saturates, and ties rows at the cut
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
