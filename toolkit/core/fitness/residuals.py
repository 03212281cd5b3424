"""Numeric predictions against observations, and the scores that read them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from toolkit.core.arrays import Array, Value, unmasked
from toolkit.core.errors import PluginError, ToolkitError
from toolkit.core.fitness.scores import Fitness, Loss, Pinball, Squared, Totals
from toolkit.core.registry.plugin import format_options

_LOSSES = {"squared": Squared(), "absolute": Pinball(), "relative": Pinball(relative=True)}
TRANSFORMS: dict[str, Callable[[Array, float], Array]] = {
    "sqrt": lambda values, mean: np.sqrt(values),
    "log": lambda values, mean: np.log(values + mean / 100),  # a river may run dry
}
_ROUNDING = 1e-13  # of a mean square, which is all the variance that a constant has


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

    @cached_property
    def observed_mean(self) -> Value:
        return self.mean(self.observed)

    @cached_property
    def predicted_mean(self) -> Value:
        return self.mean(self.predicted)

    @cached_property
    def observed_variance(self) -> Value:
        return self._central(self.observed**2, self.observed_mean**2)

    @cached_property
    def predicted_variance(self) -> Value:
        return self._central(self.predicted**2, self.predicted_mean**2)

    @cached_property
    def covariance(self) -> Value:
        products = self.observed * self.predicted
        return self._central(products, self.observed_mean * self.predicted_mean)

    def _central(self, products: Array, of_means: Value) -> Value:
        """Take a moment about the means from plain sums, which a bootstrap can draw at once."""
        moment = self.mean(products) - of_means
        return np.where(np.abs(moment) <= _ROUNDING * np.abs(of_means), 0.0, moment)

    def mean(self, values: Array, where: Array | None = None) -> Value:
        """The weighted mean over the cases, or over those that `where` marks."""
        weights = np.ones(len(self.observed)) if self.weights is None else self.weights
        if where is not None:
            values, weights = np.where(where, values, 0), weights * where
        return self.total(values * weights) / self.total(weights)

    def total(self, values: Array) -> Value:
        return values.sum(axis=-1)

    def with_values(self, observed: Array, predicted: Array) -> "Errors":
        """Put other values in the same cases."""
        return Errors(observed, predicted, self.weights)


class _ResampledErrors(Errors):
    def __init__(self, totals: Totals, observed: Array, predicted: Array) -> None:
        super().__init__(observed, predicted, totals.weights)
        self._totals = totals

    def total(self, values: Array) -> Value:
        return self._totals.unweighted_total(values)

    def with_values(self, observed: Array, predicted: Array) -> Errors:
        return _ResampledErrors(self._totals, observed, predicted)


@dataclass(frozen=True)
class ErrorScore(Fitness):
    """A score of numeric predictions. By default, smaller is better.

    Parameters
    ----------
    name, formula
        As for `Fitness`. The formula gets `Errors`. If it is written for one series, as with
        `np.corrcoef`, it gets one candidate at a time.
    squared : bool
        Whether the formula reads only `mean_square`, which a blend gives without reading rows.
    loss : str or Loss, optional
        The loss whose mean ranks forecasts as the formula does: "squared", "absolute", "relative",
        or "quantile" at the level of the formula's option `q`.
    transform : {"sqrt", "log"}, optional
        Score square roots or logarithms, which gives low values more weight.
    observed_mean : float, optional
        Of all the rows, if it gets them in batches. A logarithm adds a hundredth of it.

    Examples
    --------
    >>> import numpy as np
    >>> from toolkit import Errors, ErrorScore
    >>> cubed = ErrorScore("cubed", lambda errors: errors.mean(abs(errors.residuals) ** 3))
    >>> float(cubed(Errors(observed=np.array([1.0, 2.0]), predicted=np.array([1.0, 4.0]))))
    4.0
    """

    reads = Errors
    subject = "numeric predictions"

    _: KW_ONLY
    target: str = field(default="number", repr=False)
    greater_is_better: bool = False
    squared: bool = False
    loss: str | Loss | None = None
    transform: str | None = None
    observed_mean: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        names = (*_LOSSES, "quantile")
        if isinstance(self.loss, str) and self.loss not in names:
            raise PluginError(f"The loss of {self.name} must be one of: {', '.join(names)}.")
        if self.loss == "quantile" and not 0 < (level := self.options().get("q", 0)) < 1:
            raise ToolkitError(f"{self.name}: q must be above 0 and below 1, not {level}.")
        if self.transform not in (None, *TRANSFORMS):
            raise ToolkitError(f"{self.name}: transform is sqrt or log, not {self.transform!r}.")

    def __call__(self, summary: object) -> Value:
        errors, score = cast(Errors, summary), super().__call__
        if self.transform:
            apply, seen = TRANSFORMS[self.transform], errors.observed
            mean = seen.mean() if self.observed_mean is None else self.observed_mean
            with np.errstate(all="ignore"):
                errors = errors.with_values(apply(seen, mean), apply(errors.predicted, mean))
        if self._takes_batches:
            return score(errors)
        candidates = np.atleast_2d(errors.predicted)
        values = [score(Errors(errors.observed, row, errors.weights)) for row in candidates]
        return np.array(values) if errors.predicted.ndim > 1 else values[0]

    @cached_property
    def _takes_batches(self) -> bool:
        """False for a formula that is written for one series, as with `np.corrcoef` or `np.std`."""
        batch, score = self.trial_batch(), super().__call__
        with suppress(PluginError):
            together = score(batch)
            apart = [score(Errors(batch.observed, row)) for row in batch.predicted]
            is_alike = np.shape(together) == np.shape(apart)
            return is_alike and np.allclose(together, apart, equal_nan=True)
        return False

    def configured(self, **options: Any) -> Self:
        if "transform" not in options or "transform" in self.options():
            return super().configured(**options)
        transform, score = options.pop("transform"), super().configured(**options)
        parts = tuple(part.configured(transform=transform) for part in self.parts)
        loss = "squared" if score.squared else score.loss
        return replace(score, transform=transform, squared=False, loss=loss, parts=parts)

    @property
    def spec(self) -> str:
        if self.transform is None:
            return super().spec
        return f"{self.name}:{format_options({**self.arguments, 'transform': self.transform})}"

    @property
    def implied_loss(self) -> Loss | None:
        if self.transform or self.squared:  # a transformed error is no loss of the values as given
            return None if self.transform else Squared()
        if self.loss == "quantile":
            return Pinball(self.options()["q"])
        return _LOSSES[self.loss] if isinstance(self.loss, str) else self.loss

    def trial_batch(self) -> Errors:
        observed = np.arange(1.0, 6.0)
        noise = np.array([[0.3, 0, 0.9, 0, 0.1], [0, 0.8, 0, 0.2, 0], [1.5, 0, 0, 0.7, 0]])
        return Errors(observed, observed * np.array([[0.5], [1.1], [2.0]]) + noise)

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
