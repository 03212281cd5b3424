"""`Method`: how a forecaster is to be trained, whatever the rows."""

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective, Requirements, Scores, listed_scores
from toolkit.core.fitness.residuals import ProbabilityScore
from toolkit.core.fitness.scores import Fitness, as_fitness
from toolkit.core.fitness.thresholds import DEFAULT_CONFIDENCE
from toolkit.core.models.folds import CrossValidation
from toolkit.core.models.learner import Bagged
from toolkit.core.models.model import Inputs, Model, Scale
from toolkit.core.models.training import paired
from toolkit.core.registry.catalogue import Packed, catalogue, configure
from toolkit.core.registry.plugin import Plugin
from toolkit.core.search.driver import Progress
from toolkit.core.search.optimizer import Optimizer
from toolkit.data.frames import MemberColumns
from toolkit.data.outcomes import Label
from toolkit.data.schema import GivenBounds
from toolkit.targets.target import Target


class _Tags(Protocol):
    estimator_type: str | None


@runtime_checkable
class ScikitEstimator(Protocol):
    """Any scikit-learn estimator, which is recognised without importing that library."""

    def __sklearn_tags__(self) -> _Tags: ...


ModelSpec: TypeAlias = str | Model | type[Model] | ScikitEstimator
OptimizerSpec: TypeAlias = str | Optimizer | type[Optimizer]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

_SHARED = ("fitness", "model", "optimizer", "cv", "n_jobs", "random_state", "time_limit")
CLASSIFIER_PARAMETERS = (*_SHARED, "ensemble", "require", "confidence", "pos_label", "order")
REGRESSOR_PARAMETERS = (*_SHARED, "ensemble", "bounds")
UNSAVED_PARAMETERS = ("stop_at", "callback")
_WORD = re.compile(r"[^\s:,;=+<>≤≥\[\]]+")


@dataclass(frozen=True, eq=False)
class Method:
    """The parameters of `SkillClassifier` and `EnsembleRegressor`, which describe each."""

    fitness: Scores
    model: ModelSpec = "auto"
    optimizer: OptimizerSpec = "auto"
    require: Requirements = None
    confidence: float | None = DEFAULT_CONFIDENCE
    cv: CrossValidation = None
    n_jobs: int | None = None
    random_state: Seed = None
    time_limit: float | None = None
    ensemble: MemberColumns = None
    bounds: GivenBounds = None
    pos_label: Label | None = None
    order: Sequence[Label] | None = None
    stop_at: float | None = None
    callback: Callable[[Progress], object] | None = None
    plugins: Packed = field(default_factory=dict, repr=False)
    """Those that came with it in a pickle. They serve it alone, and never enter the registry."""

    def using_plugins(self) -> AbstractContextManager[None]:
        return catalogue.including(self.plugins)

    def plugins_named(self, *more_specs: object) -> Packed:
        """Pack the plugins that another process would need to read its specs."""
        words = _words([*vars(self).values(), *more_specs])
        brought = {key: entry for key, entry in self.plugins.items() if key[1] in words}
        return catalogue.pack(words) | brought

    def objective(self, target: Target) -> Objective:
        with self.using_plugins():
            return target.objective(self.fitness, self.require, self.confidence)

    def configured_model(self) -> Model:
        """Find the model that it names. A scikit-learn regressor is bagged."""
        if _is_regressor(self.model):
            return Bagged(self.model)
        with self.using_plugins():
            model: Model = configure("model", self.model)
        return model

    def resolve(self, target: Target) -> tuple[Objective, Model, Optimizer]:
        """Find the plugins that it names. A wrong name, option or pairing is refused."""
        objective, model = self.objective(target), self.configured_model()
        with self.using_plugins():
            optimizer = paired(model, self.optimizer, objective, target.trained_as)
        if self.stop_at is not None:
            optimizer = optimizer.configured(stop_at=self.stop_at)
        return objective, model, optimizer.watched(self.callback)

    def first_score(self) -> Fitness | None:
        """Find the leading score. A plain function is none until a target makes it one."""
        score = listed_scores(self.fitness)[0]
        if not isinstance(score, str | Fitness):
            return None
        with self.using_plugins():
            return as_fitness(score)

    def gives_probabilities(self) -> bool:
        """Tell whether a forecaster of classes would give the probability of each."""
        if isinstance(self.first_score(), ProbabilityScore):
            return True
        model = self.configured_model()
        with self.using_plugins():
            return model.scale(model.chosen_optimizer(self.optimizer)) is Scale.PROBABILITY

    def reads_at_face_value(self) -> bool:
        """Tell whether a missing code that is left in a column would go into the forecast."""
        return self.configured_model().inputs in (Inputs.PREDICTIONS, Inputs.NAMED)

    def deadline(self) -> float:
        """Give the time by which a fit that starts now must end."""
        limit = self.time_limit
        if limit is None:
            return math.inf
        if not isinstance(limit, Real) or not limit > 0:
            raise ToolkitError(f"time_limit must be a number of seconds above 0, not {limit!r}.")
        return time.monotonic() + float(limit)

    def draw_seed(self) -> int:
        """Give the seed, or draw one from the generator that stands in for it."""
        source = self.random_state
        if isinstance(source, np.random.RandomState):
            return int(source.randint(2**31))
        if not isinstance(source, Integral):
            return int(np.random.default_rng(source).integers(2**32))
        if int(source) < 0:
            raise ToolkitError(f"random_state must not be negative, and is {source}.")
        return int(source)


def _is_regressor(model: ModelSpec) -> bool:
    if isinstance(model, type) or not isinstance(model, ScikitEstimator):
        return False
    return model.__sklearn_tags__().estimator_type == "regressor"


def _words(values: Iterable[object]) -> set[str]:
    """Split specs and requirements into words, among which are the names of their plugins."""
    words = set()
    for value in values:
        for part in value if isinstance(value, list | tuple) else [value]:
            text = part.spec if isinstance(part, Plugin) else part
            if isinstance(text, str):
                words.update(_WORD.findall(f"{text} {text.lower()}"))
    return words
