"""A yes/no event, judged by a contingency table and forecast by a threshold."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from toolkit.arrays import Array, State, case_weights, finite_column
from toolkit.errors import ToolkitError
from toolkit.metrics.contingency import Contingency
from toolkit.metrics.fitness import Fitness, as_fitness
from toolkit.metrics.labels import event_mask
from toolkit.metrics.losses import CrossEntropy
from toolkit.metrics.objective import Objective
from toolkit.metrics.threshold import Rule, best_rule
from toolkit.model_selection.confidence import chance_of, promised_rule
from toolkit.model_selection.resampling import units_in_time
from toolkit.models.decision import Decision, Threshold
from toolkit.models.model import Scale
from toolkit.models.parametric import ModelProblem, ParametricModel
from toolkit.models.task import Task
from toolkit.registry.plugin import blame, format_options
from toolkit.search.optimizer import Aim
from toolkit.targets.base import Target

_THRESHOLD_GENE_LIMIT = 4.0  # in log-odds: outputs from 0.018 to 0.982
_KERNEL_CELLS_PER_BATCH = 10_000_000_000  # under a second of work, so that limits stay sharp


@dataclass(frozen=True)
class Event(Target):
    kind = "event"
    default_fitness = "csi"
    loss = CrossEntropy()

    @property
    def class_names(self) -> tuple[str, ...]:
        return "non-events", "events"

    def classes(self, y: Array) -> Array:
        return y.astype(np.int8)

    def score(self, fitness: Any) -> Fitness:
        found = as_fitness(fitness, TableScore).for_two_classes()
        if getattr(found, "of_class", None) is not None:
            raise ToolkitError(f"{found.spec} names a class, and there are only two. Leave it out.")
        if found.target != self:
            raise ToolkitError(
                f"{found.name} scores {found.subject}. Events need a table score, such as csi."
            )
        return found

    def summary(self, y: Array, forecast: Array, weights: Array | None = None) -> Contingency:
        return Contingency.count(y, forecast, weights)

    def summary_of_labels(
        self, observed: Array, forecast: Array, weights: Array | None, pos_label: Any
    ) -> Contingency:
        # Read together, since a fold or a forecast may hold one label only.
        events = event_mask(np.concatenate([observed, forecast]), pos_label)
        return self.summary(events[: len(observed)], events[len(observed) :], weights)

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        if model.scale() is not Scale.ANY:
            return _CountedProblem(model, task)
        return (_SharedProblem if task.objective.others else _SweptProblem)(model, task)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        if not self.is_learnable(task.weighted_y):
            raise ToolkitError("The rows that cv holds out have one class only: no threshold fits.")
        if offered is not None:
            # Checked in `predict`'s own arithmetic, as a kernel's may differ on a borderline row.
            table = task.summary(offered.forecast(values))
            if not (task.objective.violation(table) or np.isnan(task.objective.fitness(table))):
                return offered
        return Threshold(best_rule(task.objective, task.y, values, task.weights).threshold)

    def promise(self, task: Task, values: Array) -> tuple[Decision, float]:
        objective, units = task.objective, units_in_time(task.groups, task.cv)
        rule, chance = promised_rule(
            objective, task.y, values, task.weights, units, objective.confidence or 0, task.rng()
        )
        return Threshold(rule.threshold), chance

    def chance(self, task: Task, forecast: Array) -> float:
        units = units_in_time(task.groups, task.cv)
        return chance_of(task.objective, task.y, forecast, task.weights, units, task.rng())


EVENT = Event()


@dataclass(frozen=True)
class TableScore(Fitness):
    """A score of yes/no forecasts: `formula` gets a `Contingency` whose cells are arrays."""

    target = EVENT
    reads = Contingency
    subject = "yes/no forecasts"

    _: KW_ONLY
    for_categories: Callable[..., Any] | None = None
    """Its formula for a `CategoryTable`. Without one, it is averaged over the classes."""
    of_class: Any = None
    """Among several classes, the one that it scores against the rest: the option `class`."""

    def __call__(self, summary: Contingency) -> Any:
        return super().__call__(summary.as_floats())

    def configured(self, **options: Any) -> Self:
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


def best_threshold(
    observed: ArrayLike,
    values: ArrayLike,
    fitness: Any = EVENT.default_fitness,
    sample_weight: ArrayLike | None = None,
    require: Any = None,
    *,
    pos_label: Any = None,
) -> Rule:
    """The threshold on `values` with the best score on these rows, among those that meet `require`.

    The value is a fit: expect a little less on other rows.
    """
    objective = Objective.of(EVENT.score(fitness), require)
    events = event_mask(observed, pos_label)
    column = finite_column(values, "values", len(events))
    weights = case_weights(sample_weight, len(events))
    rule = best_rule(objective, events, column, weights)
    if not (rule.table.events and rule.table.non_events):
        raise ToolkitError("The observations hold one class only, so no threshold can be chosen.")
    objective.refuse_if_unmet(rule.table)
    return rule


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
    def _count(self) -> Any:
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
