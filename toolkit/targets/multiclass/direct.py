"""A parametric model for classes: one output with ordered cuts, or an output for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy.special import expit, log_softmax, logit, softmax

from toolkit.arrays import Array, State
from toolkit.errors import ToolkitError
from toolkit.metrics.category_table import tally
from toolkit.models.decision import Cuts, Decision, Gains
from toolkit.models.parametric import ModelProblem, ParametricModel
from toolkit.models.task import Task
from toolkit.registry.plugin import blame
from toolkit.search.optimizer import Aim
from toolkit.targets.multiclass.deciding import best_cuts, best_gains, cost_of_counts, outcomes_of

_TINY = 1e-300


@dataclass(frozen=True)
class Direct(ParametricModel):
    model: ParametricModel

    def problem(self, task: Task) -> ModelProblem:
        return class_problem(self.model, task)

    def values(self, state: State, X: Array) -> Array:
        if "offsets" in state:
            wide = self.model.with_outputs(len(state["offsets"])) or self.model
            outputs = wide.predict(state["parameters"], X)
            return np.asarray(softmax(outputs + state["offsets"], axis=1))
        outputs = np.asarray(self.model.predict(state["parameters"], X), dtype=np.float64)
        return outputs if state["cuts"] is None else _between(outputs, state["cuts"])

    def relies_on(self, state: State) -> list[str]:
        return [self.model.name]


def class_problem(model: ParametricModel, task: Task) -> ModelProblem:
    wide = model.with_outputs(len(task.target.class_names))
    # One output can only rank the classes, which is for a score that asks for their order.
    if wide is not None and not getattr(task.objective.fitness, "ordered", False):
        return _ManyOutputs(wide, task)
    if not getattr(task.target, "ordered", False):
        raise ToolkitError(f"The model {model.name} has one output, so its classes need an order.")
    return _OrderedCuts(model, task)


class _ClassProblem(ModelProblem):
    """The last genes are the decision's, and a whole population is counted at once."""

    _limit: float

    def __init__(self, model: ParametricModel, task: Task) -> None:
        super().__init__(model, task)
        self.cuts = cuts = self.width or len(task.target.class_names) - 1
        self._size, self._y = len(task.target.class_names), task.y.astype(np.intp)
        self._cost = cost_of_counts(task)
        self.lower = np.append(self.lower, np.full(cuts, -self._limit))
        self.upper = np.append(self.upper, np.full(cuts, self._limit))
        self._genes = len(self.lower) - cuts
        always = np.eye(self._size)[:, :, np.newaxis] * self._outcomes.sum(axis=0)
        self.plateau = float(np.min(self._cost(always)))
        if model.class_counter:
            self.batch *= 50

    def on(self, task: Task) -> ModelProblem:
        return type(self)(self.model, task)

    @cached_property
    def _outcomes(self) -> Array:
        return outcomes_of(self.task)

    @cached_property
    def _count(self) -> Callable[[Array, Array], Array]:
        return self.model.class_counter(self.task) if self.model.class_counter else self._plainly

    def _plainly(self, population: Array, cuts: Array) -> Array:
        forecasts = map(self._forecast, map(self.outputs, population), cuts)
        return np.array([tally(self._y, each, self.task.weights, self._size) for each in forecasts])

    def _forecast(self, outputs: Array, cuts: Array) -> Array:
        raise NotImplementedError

    def evaluate(self, population: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            counts = self._count(self.parameters(population), population[:, self._genes :])
        return np.asarray(self._cost(counts))

    def _with_cost(self, parameters: Array, cuts: Array) -> tuple[Array, float]:
        cost = self._cost(self._plainly(parameters[np.newaxis], cuts[np.newaxis]))[0]
        return np.append(parameters, cuts), float(cost)


class _OrderedCuts(_ClassProblem):
    _limit = 4.0

    def _forecast(self, outputs: Array, cuts: Array) -> Array:
        return Cuts(np.sort(cuts)).forecast(outputs)

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        own = parameters[: self._genes]
        return self._with_cost(own, best_cuts(self._cost, self.outputs(own), self._outcomes).cuts)

    def start(self, rng: np.random.Generator) -> Array:
        """The loss has cuts of its own, after the parameters."""
        return np.append(super().start(rng), self._usual_steps())

    def _usual_steps(self) -> Array:
        counts = self._outcomes.sum(axis=0) / self._outcomes.sum() + 1e-6
        cuts = logit(counts.cumsum()[:-1] / counts.sum())
        return np.append(cuts[0], np.log(np.diff(cuts)))

    def loss(self, parameters: Array) -> tuple[float, Array]:
        own = parameters[: self._genes]
        loss, slopes, toward_steps = self._likelihood(self.outputs(own), parameters[self._genes :])
        return loss, np.append(self.pullback(own, slopes), toward_steps)

    def _likelihood(self, outputs: Array, steps: Array) -> tuple[float, Array, Array]:
        """Of proportional odds, with its slopes. Steps keep the cuts rising."""
        edges = np.concatenate([[-np.inf], _rising(steps), [np.inf]])
        below, up_to = expit(edges[self._y] - outputs), expit(edges[self._y + 1] - outputs)
        chances = np.maximum(up_to - below, _TINY)
        lower, upper = (self._shares * each * (1 - each) / chances for each in (below, up_to))
        toward_cuts = np.bincount(self._y, lower, self._size)[1:]
        toward_cuts -= np.bincount(self._y, upper, self._size)[:-1]
        toward_steps = toward_cuts[::-1].cumsum()[::-1] * np.append(1, np.exp(steps[1:]))
        return float(-self._shares @ np.log(chances)), upper - lower, toward_steps

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        state: State = {"parameters": self.parameters(genes), "cuts": None}
        if aim is Aim.LOSS:
            outputs = self.outputs(state["parameters"])
            start = self._usual_steps() + np.eye(self.cuts)[0] * outputs.mean()
            found = scipy.optimize.minimize(
                lambda steps: self._likelihood(outputs, steps)[::2], start, jac=True
            )
            return state | {"cuts": _rising(found.x)}, None
        return state, Cuts(np.sort(genes[self._genes :]))


class _ManyOutputs(_ClassProblem):
    """The class with the highest output wins, once each has been given an offset."""

    _limit = 0.1  # a wider one would start a search with some classes never forecast

    def __init__(self, model: ParametricModel, task: Task) -> None:
        self.width = len(task.target.class_names)
        super().__init__(model, task)

    def _forecast(self, outputs: Array, cuts: Array) -> Array:
        return np.asarray((outputs + cuts).argmax(axis=1))

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        probabilities, start = softmax(self.outputs(parameters), axis=1), Gains(np.eye(self._size))
        found = best_gains(self._cost, probabilities, self._outcomes, start, only_weights=True)
        return self._with_cost(parameters, np.log(np.maximum(found.matrix.diagonal(), 1e-12)))

    def loss(self, parameters: Array) -> tuple[float, Array]:
        logs = log_softmax(self.outputs(parameters), axis=1)
        outcomes = self._outcomes / self._outcomes.sum()
        slopes = np.exp(logs) * self._shares[:, np.newaxis] - outcomes
        return float(-(outcomes * logs).sum()), self.pullback(parameters, slopes)

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        state = {"parameters": self.parameters(genes), "offsets": genes[self._genes :]}
        if aim is Aim.LOSS:
            return state | {"offsets": np.zeros(self._size)}, None
        return state, Gains(np.eye(self._size))


def _rising(steps: Array) -> Array:
    return np.append(steps[0], np.exp(steps[1:])).cumsum()


def _between(outputs: Array, cuts: Array) -> Array:
    return np.diff(expit(cuts - outputs[:, np.newaxis]), axis=1, prepend=0, append=1)
