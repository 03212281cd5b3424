"""A kind of target: everything that differs between events, numbers and the rest.

The kinds are in `toolkit.targets`. They are built on tasks, models and scores, which in turn ask
their target, so those are untyped here.
"""

from typing import Any, ClassVar

import numpy as np

from toolkit.arrays import Array, finite_column
from toolkit.files.tagged import Tagged
from toolkit.metrics.losses import Loss
from toolkit.models.decision import Decision


class Target(Tagged):
    kinds: ClassVar[dict[str, type]] = {}
    default_fitness: ClassVar[str]
    loss: ClassVar[Loss]
    """What a model trains on when it does not train on the score."""
    forecast_axes: ClassVar[int] = 0
    """Of one case's forecast: none for a number or a class, and one for a row of quantiles."""
    has_decision: ClassVar[bool] = True
    """False if a model's values are already the forecast."""

    @property
    def name(self) -> str:
        return self.kind

    @property
    def class_names(self) -> tuple[str, ...]:
        """What messages call the rows of each class. Folds and samples keep the classes' shares."""
        return ("rows (samples)",)

    def classes(self, y: Array) -> Array:
        """Each row's place in `class_names`."""
        return np.zeros(len(y), np.int8)

    def census(self, y: Array) -> Array:
        return np.bincount(self.classes(y), minlength=len(self.class_names))

    def is_learnable(self, y: Array) -> bool:
        """Whether rows with these targets hold anything to learn."""
        return bool(np.count_nonzero(self.census(y)) >= min(len(self.class_names), 2))

    def as_numbers(self, y: Array) -> Array:
        """Rows by a few numbers whose means describe the target."""
        return y[:, np.newaxis]

    def scale(self, y: Array, weights: Array | None) -> tuple[float, float]:
        """The centre and spread that standardise the target."""
        return 0.0, 1.0

    def score(self, fitness: Any) -> Any:
        """A spec, an object or a plain function, as a score of this kind of target."""
        raise NotImplementedError

    def summary(self, y: Array, forecast: Array, weights: Array | None = None) -> Any:
        """What this kind's scores read."""
        raise NotImplementedError

    def summary_of_labels(
        self, observed: Array, forecast: Array, weights: Array | None, pos_label: Any
    ) -> Any:
        """The same, from observations and forecasts as a user writes them."""
        return self.summary(finite_column(observed, "The target"), forecast, weights)

    def adapted(self, model: Any) -> Any:
        """The model as it is trained for this target: itself, or something built around it."""
        return model

    def problem(self, model: Any, task: Any) -> Any:
        """The search for a parametric model's parameters."""
        raise NotImplementedError

    def decide(self, task: Any, values: Array, offered: Decision | None) -> Decision:
        """The best decision for the task's rows. A model may offer one that it found itself."""
        raise NotImplementedError

    def promise(self, task: Any, values: Array) -> tuple[Decision, float]:
        """From held-out values, the best decision that is sure enough, and how sure it is."""
        raise NotImplementedError

    def chance(self, task: Any, forecast: Array) -> float:
        """That new rows meet the requirements, judging by these held-out forecasts."""
        raise NotImplementedError
