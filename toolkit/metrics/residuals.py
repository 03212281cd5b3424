"""Numeric predictions against observations, and the scores that read them."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np

from toolkit.arrays import Array, Value, unmasked
from toolkit.errors import PluginError, ToolkitError
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.losses import Loss, Pinball, Squared
from toolkit.metrics.totals import Totals

_LOSSES = {"squared": Squared(), "absolute": Pinball(), "relative": Pinball(relative=True)}


class Errors:
    """Numeric predictions beside their observations, as an `ErrorScore` gets them.

    Parameters
    ----------
    observed : array
    predicted : array
        One row of values, or a row for each candidate.
    weights : array, optional
    """

    def __init__(self, observed: Array, predicted: Array, weights: Array | None = None) -> None:
        self.observed = unmasked(observed)
        self.weights = unmasked(weights)
        self._predicted: Array = unmasked(predicted)

    @classmethod
    def resampled(cls, totals: Totals, observed: Array, forecast: Array) -> "Errors":
        """Errors whose means have one value a draw."""
        return _ResampledErrors(totals, observed, forecast)

    @property
    def predicted(self) -> Array:
        return self._predicted

    @cached_property
    def residuals(self) -> Array:
        return np.asarray(self.predicted - self.observed)

    @property
    def mean_square(self) -> Value:
        return self.mean(self.residuals**2)

    def mean(self, values: Array, where: Array | None = None) -> Value:
        """The weighted mean over the cases, or over those that `where` marks."""
        weights = np.ones(len(self.observed)) if self.weights is None else self.weights
        if where is not None:
            values, weights = np.where(where, values, 0), weights * where
        return self.total(values * weights) / self.total(weights)

    def total(self, values: Array) -> Value:
        return values.sum(axis=-1)


class _ResampledErrors(Errors):
    def __init__(self, totals: Totals, observed: Array, predicted: Array) -> None:
        super().__init__(observed, predicted, totals.weights)
        self._totals = totals

    def total(self, values: Array) -> Value:
        return self._totals.unweighted_total(values)


@dataclass(frozen=True)
class ErrorScore(Fitness):
    """A score of numeric predictions. By default, smaller is better.

    Parameters
    ----------
    name, formula
        As for `Fitness`. The formula gets `Errors`.
    squared : bool
        Whether the formula reads only `mean_square`, which a blend gives without reading rows.
    loss : str or Loss, optional
        The loss whose mean ranks forecasts as this score does: "squared", "absolute", "relative",
        or "quantile" at the level of the formula's option `q`.
    """

    reads = Errors
    subject = "numeric predictions"

    _: KW_ONLY
    target: str = field(default="number", repr=False)
    greater_is_better: bool = False
    squared: bool = False
    loss: str | Loss | None = None

    def __post_init__(self) -> None:
        names = (*_LOSSES, "quantile")
        if isinstance(self.loss, str) and self.loss not in names:
            raise PluginError(f"The loss of {self.name} must be one of: {', '.join(names)}.")
        if self.loss == "quantile" and not 0 < (level := self.options().get("q", 0)) < 1:
            raise ToolkitError(f"{self.name}: q must be above 0 and below 1, not {level}.")

    @property
    def implied_loss(self) -> Loss | None:
        if self.squared:
            return Squared()
        if self.loss == "quantile":
            return Pinball(self.options()["q"])
        return _LOSSES[self.loss] if isinstance(self.loss, str) else self.loss

    def trial_batch(self) -> Errors:
        observed = np.arange(1.0, 6.0)
        return Errors(observed, observed * np.array([[0.5], [1.1], [2.0]]))

    def without_skill(self) -> tuple[Errors, dict[str, Errors]]:
        observed, poor = np.array([1, 2, 3, 4e4, 5]), np.array([6.5, 0.5, 7e4, 1.5, 2.5])
        # Not quite perfect, or the logarithm of an error would be undefined.
        return Errors(observed, observed * (1 + 1e-9)), {"a poor forecast": Errors(observed, poor)}


@dataclass(frozen=True)
class ProbabilityScore(ErrorScore):
    """A score of an event's probability. By default, smaller is better.

    Parameters
    ----------
    name, formula
        As for `Fitness`. The formula gets `Errors`, whose observations are 0 or 1.
    """

    subject = "probabilities"

    _: KW_ONLY
    target: str = field(default="probability", repr=False)

    def trial_batch(self) -> Errors:
        observed = np.array([0.0, 1, 0, 1, 1])
        return Errors(observed, np.abs(observed - np.array([[0.1], [0.3], [0.6]])))

    def without_skill(self) -> tuple[Errors, dict[str, Errors]]:
        observed = np.array([0.0, 1, 0, 1, 1])
        constant = {"always forecasting the base rate": Errors(observed, np.full(5, 0.6))}
        return Errors(observed, np.abs(observed - 1e-9)), constant
