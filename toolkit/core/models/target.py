"""How a kind of target is scored and trained for. The defaults are those of a number."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from toolkit.core.arrays import UNBOUNDED, Array, Bounds
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.losses import Loss, Squared
from toolkit.core.fitness.objective import Objective, Requirements, Scores
from toolkit.core.fitness.residuals import Errors, ErrorScore
from toolkit.core.fitness.scores import Fitness, FitnessSpec, Summary, as_fitness
from toolkit.core.models.decision import DECISIONS, Clip, Decision
from toolkit.core.models.folds import Classes
from toolkit.core.models.model import Model
from toolkit.core.models.parametric import ErrorProblem, ModelProblem, ParametricModel
from toolkit.core.models.task import Task
from toolkit.core.registry.plugin import Plugin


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
