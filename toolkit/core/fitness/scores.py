"""Scores, which are formulas on a summary of forecasts, and the losses that train for them."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np
from scipy.special import expit, logit

from toolkit.core.arrays import Array, Value
from toolkit.core.errors import PluginError, ToolkitError
from toolkit.core.registry.catalogue import configure
from toolkit.core.registry.plugin import Plugin, blame, first_line, format_options, name_of


class Loss:
    """A function of each row's output and target, whose mean a model can minimise."""

    logistic: ClassVar[bool] = False
    """Whether outputs are log-odds. Compiled code and stored states know the link by this."""

    def link(self, mean: Value) -> Value:
        """The output that stands for a mean of the target."""
        return mean

    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss, and its slope in the output."""
        raise NotImplementedError

    def shares(self, y: Array) -> Array:
        """How much each row counts, before its case weight."""
        return np.ones(len(y))


@dataclass(frozen=True)
class CrossEntropy(Loss):
    logistic = True

    def link(self, mean: Value) -> Value:
        return logit(mean)

    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        small = np.exp(-np.abs(outputs))
        losses = np.log(1 + small) + np.maximum(outputs, 0) - y * outputs
        return losses, np.where(outputs > 0, 1, small) / (1 + small) - y


@dataclass(frozen=True)
class Squared(Loss):
    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        residuals = outputs - y
        return residuals**2 / 2, residuals


@dataclass(frozen=True)
class Pinball(Loss):
    """The quantile loss. At the median it is half the absolute error.

    Parameters
    ----------
    level : float or array
        One level, or one for each value.
    relative : bool
        Whether an error counts as a fraction of the target. A target of zero is then ignored.
    """

    level: Value = 0.5
    relative: bool = False

    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        slopes = (outputs > y) - self.level
        return slopes * (outputs - y), slopes

    def shares(self, y: Array) -> Array:
        if not self.relative:
            return super().shares(y)
        return np.asarray(1 / np.where(y != 0, np.abs(y), np.inf))


def unlinked(outputs: Array, logistic: bool) -> Array:
    """Turn a model's outputs into the means that they stand for.

    Parameters
    ----------
    outputs : array
    logistic : bool
        Whether they are log-odds.

    Returns
    -------
    array
    """
    return np.asarray(expit(outputs) if logistic else outputs)


Summary: TypeAlias = Any
"""What a score's formula gets, such as a `Contingency`. Each kind of target has its own."""


class Totals(Protocol):
    """Sums over the rows, which may have a leading axis of draws."""

    @property
    def weights(self) -> Array: ...

    def unweighted_total(self, values: Array) -> Value: ...

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array: ...


@dataclass(frozen=True)
class PlainTotals:
    """The rows as they are."""

    weights: Array

    def unweighted_total(self, values: Array) -> Value:
        return values.sum(axis=-1)

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array:
        return np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)


class Summariser(Protocol):
    """Whatever makes the summary that a score's formula gets."""

    def resampled(self, totals: Totals, observed: Array, forecast: Array) -> object: ...


@dataclass(frozen=True)
class Fitness(Plugin):
    """A score: a vectorised formula on a summary of forecasts and observations.

    Use a subclass, such as `TableScore`. Call the score on a summary to get its value.

    Parameters
    ----------
    name : str
    formula : callable
        Its keyword parameters are the score's options, and its docstring describes the score.
    greater_is_better : bool
    range : (float, float)
        The least and the greatest possible value.
    ideal : float, optional
        For a score such as bias, which is best at one value and worse on both sides.
    headline : bool
        Whether it is one of the few scores that lead a report.
    title : str
        Its name in full, such as "critical success index".
    needs_input : bool
        Whether a report shows it only when asked to, as when it needs the user's own options.
    parts : tuple of Fitness
        The scores that it is made of, which a report shows beside it when it leads.
    target : str
        The kind of target that it scores, and so selects.
    """

    kind = "fitness"
    subject: ClassVar[str]
    """What it scores, for messages."""
    forecast_axes: ClassVar[int] = 0
    """Of one case's forecast: none for a number or a class, and one for a row of quantiles."""

    name: str
    formula: Callable[..., Value]
    _: KW_ONLY
    greater_is_better: bool = True
    range: tuple[float, float] = (-math.inf, math.inf)
    ideal: float | None = None
    headline: bool = False
    title: str = ""
    needs_input: bool = False
    parts: tuple["Fitness", ...] = field(default=(), repr=False)
    target: str = field(default="", repr=False)
    arguments: Mapping[str, object] = field(default_factory=dict, hash=False)

    def __call__(self, summary: object) -> Value:
        """The score, which is NaN wherever the formula is undefined."""
        with blame(self.kind, self.name), np.errstate(all="ignore"):
            returned = self.formula(summary, **self.arguments)
            if returned is None:
                raise TypeError("it returned None")
            values = np.asarray(returned, dtype=np.float64)
        values = np.where(np.isfinite(values), values, np.nan)
        return values if values.ndim else float(values)

    @property
    def reads(self) -> Summariser:
        """What makes the summary that the formula gets."""
        raise NotImplementedError

    def for_two_classes(self) -> "Fitness":
        """The same score of a yes/no table, if it has such a form."""
        return self

    def merit(self, value: Value) -> Value:
        """The value, turned so that larger is better."""
        if self.ideal is not None:
            return -abs(value - self.ideal)
        return value if self.greater_is_better else -value

    @property
    def implied_loss(self) -> Loss | None:
        """The loss whose mean ranks forecasts as this score does, if there is one."""
        return None

    @property
    def summary(self) -> str:
        return first_line(self.formula.__doc__)

    @property
    def spec(self) -> str:
        return f"{self.name}:{format_options(self.arguments)}" if self.arguments else self.name

    @property
    def label(self) -> str:
        """The name with every option, since a default such as a cost/loss ratio matters too."""
        defaults = {
            k: v for k, v in self.options().items() if k not in self.arguments and v is not None
        }
        separator = "," if ":" in self.spec else ":"
        return f"{self.spec}{separator}{format_options(defaults)}" if defaults else self.spec

    @property
    def spelled_out(self) -> str:
        """The label with the name in full, for where a score is first mentioned."""
        return f"{self.label} ({self.title})" if self.title else self.label

    def options(self) -> dict[str, Any]:
        parameters = list(inspect.signature(self.formula).parameters.values())[1:]
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return defaults | dict(self.arguments)

    def configured(self, **options: object) -> Self:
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
            hint = "A score gets one summary of arrays, as in lambda e: e.mean(abs(e.residuals)). "
            hint += "For those, use np.where and np.log rather than if and math.log."
            if "array" in str(error) or "required positional" in str(error):
                raise PluginError(f"{error} ({hint})") from error.__cause__
            raise
        if shape != (3,):
            raise PluginError(
                f"The fitness {self.name!r} must give one value for each candidate: "
                f"for 3 candidates it gave the shape {shape}."
            )

    def trial_batch(self) -> object:
        """A summary of three candidates."""
        raise NotImplementedError

    def without_skill(self) -> tuple[object, Mapping[str, object]]:
        """Give the summary of a perfect forecast, and those of some that need no skill."""
        raise NotImplementedError

    def directed(self) -> Self:
        """Find which way is better from the score of a perfect forecast."""
        self.try_once()
        perfect, others = self.without_skill()
        gains = np.array([self(perfect) - self(summary) for summary in others.values()])
        if (gains > 0).any() == (gains < 0).any():
            raise ToolkitError(
                f"A perfect forecast does not show whether higher or lower {self.name} is better. "
                f"Say so, as in toolkit.{type(self).__name__}({self.name!r}, {self.name}, "
                "greater_is_better=True)."
            )
        return dataclasses.replace(self, greater_is_better=bool((gains > 0).any()))

    def refuse_if_won_without_skill(self) -> None:
        perfect, habits = self.without_skill()
        for habit, summary in habits.items():
            gain = self.merit(self(perfect)) - self.merit(self(summary))
            if gain < 0:
                raise ToolkitError(
                    f"{self.name} rates {habit} above a perfect forecast. Give it "
                    f"greater_is_better={not self.greater_is_better}."
                )
        for habit, summary in habits.items():
            if self.merit(self(summary)) == self.merit(self(perfect)):
                raise ToolkitError(
                    f"{self.name} alone cannot be optimised: {habit} scores as well as a perfect "
                    "forecast. Add a requirement, as in pod with far<=0.3, or choose a score such "
                    "as csi."
                )


FitnessSpec: TypeAlias = str | Fitness | Callable[..., Value]
"""A name with any options, a fitness object, or a plain function."""


def as_fitness(fitness: FitnessSpec, function_as: type[Fitness] | None = None) -> Fitness:
    """A spec or a fitness object as a fitness object, and a plain function as `function_as`."""
    if function_as and callable(fitness) and not isinstance(fitness, Plugin | type):
        return function_as(name_of(fitness), fitness).directed()
    score: Fitness = configure("fitness", fitness)
    return score
