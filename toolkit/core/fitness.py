"""Scores: vectorised formulas on contingency tables or on errors."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.contingency import Contingency
from toolkit.errors import PluginError, ToolkitError
from toolkit.registry.catalogue import configure
from toolkit.registry.plugin import Plugin, blame, first_line, format_options, name_of


class Errors:
    """Predictions against observations. `predicted` is one row of values, or one a candidate."""

    def __init__(self, observed: Array, predicted: Array, weights: Array | None = None) -> None:
        self.observed = observed
        self.weights = weights
        self._predicted = predicted

    @property
    def predicted(self) -> Array:
        return self._predicted

    @cached_property
    def residuals(self) -> Array:
        return np.asarray(self.predicted - self.observed)

    @property
    def mean_square(self) -> Any:
        return self.mean(self.residuals**2)

    def mean(self, values: Array, where: Array | None = None) -> Any:
        """The weighted mean over the cases, or over those that `where` marks."""
        weights = np.ones(len(self.observed)) if self.weights is None else self.weights
        if where is not None:
            values, weights = np.where(where, values, 0), weights * where
        return self.total(values * weights) / self.total(weights)

    def total(self, values: Array) -> Any:
        return values.sum(axis=-1)


@dataclass(frozen=True)
class Fitness(Plugin):
    """A named formula. Its keyword parameters are its options; its docstring describes it."""

    kind = "fitness"

    name: str
    formula: Callable[..., Any]
    _: KW_ONLY
    greater_is_better: bool = True
    range: tuple[float, float] = (-math.inf, math.inf)
    ideal: float | None = None
    """Set for a score such as bias, which is best at one value and worse on both sides."""
    arguments: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __call__(self, summary: Any) -> Any:
        """The score, which is NaN wherever the formula is undefined."""
        with blame(self.kind, self.name), np.errstate(all="ignore"):
            returned = self.formula(summary, **self.arguments)
            if returned is None:
                raise TypeError("it returned None")
            values = np.asarray(returned, dtype=np.float64)
        values = np.where(np.isfinite(values), values, np.nan)
        return values if values.ndim else float(values)

    def merit(self, value: Any) -> Any:
        """The value, turned so that larger is better."""
        if self.ideal is not None:
            return -abs(value - self.ideal)
        return value if self.greater_is_better else -value

    @property
    def summary(self) -> str:
        return first_line(self.formula.__doc__)

    @property
    def spec(self) -> str:
        return f"{self.name}:{format_options(self.arguments)}" if self.arguments else self.name

    def options(self) -> dict[str, Any]:
        parameters = list(inspect.signature(self.formula).parameters.values())[1:]
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return defaults | dict(self.arguments)

    def configured(self, **options: Any) -> Self:
        self.check_keys(options)
        for key, default in self.options().items():
            if key in options and type(default) in (int, float):
                self.check_type(key, options[key], float)
        return dataclasses.replace(self, arguments={**self.arguments, **options})

    def try_once(self) -> None:
        """Run the formula on a batch, so that a mistake in it shows before any search."""
        try:
            shape = np.shape(self(self.trial_batch()))
        except PluginError as error:
            hint = "A score gets arrays: use np.where and np.log rather than if and math.log."
            if isinstance(error.__cause__, TypeError | ValueError) and "array" in str(error):
                raise PluginError(f"{error} ({hint})") from error.__cause__
            raise
        if shape != (3,):
            raise PluginError(
                f"The fitness {self.name!r} must give one value for each candidate: "
                f"for 3 candidates it gave the shape {shape}."
            )

    def trial_batch(self) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class TableScore(Fitness):
    """A score of yes/no forecasts: `formula` gets a `Contingency` whose cells are arrays."""

    def __call__(self, summary: Contingency) -> Any:
        return super().__call__(summary.as_floats())

    def trial_batch(self) -> Contingency:
        return Contingency(*np.array([[28, 40, 5], [72, 9, 30], [23, 11, 46], [277, 340, 319]]))


@dataclass(frozen=True)
class ErrorScore(Fitness):
    """A score of numeric predictions: `formula` gets `Errors`. Smaller is better by default."""

    _: KW_ONLY
    greater_is_better: bool = False
    squared: bool = False
    """True if the formula reads only `mean_square`, which a blend gives without reading rows."""

    def trial_batch(self) -> Errors:
        observed = np.arange(1.0, 6.0)
        return Errors(observed, observed * np.array([[0.5], [1.1], [2.0]]))


def as_fitness(fitness: Any, function_as: type[Fitness] = TableScore) -> Fitness:
    """A spec, a fitness object or a plain function, as a fitness object."""
    if callable(fitness) and not isinstance(fitness, Plugin | type):
        return function_as(name_of(fitness), fitness)
    found: Fitness = configure("fitness", fitness)
    return found


def as_table_score(fitness: Any) -> TableScore:
    found = as_fitness(fitness)
    if not isinstance(found, TableScore):
        raise ToolkitError(
            f"{found.name} scores numeric predictions. Events need a table score, such as csi."
        )
    return found


def as_error_score(fitness: Any) -> ErrorScore:
    found = as_fitness(fitness, ErrorScore)
    if not isinstance(found, ErrorScore):
        raise ToolkitError(
            f"{found.name} scores yes/no forecasts. Regression needs an error score, such as se."
        )
    return found
