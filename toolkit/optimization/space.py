"""Parameter spaces: a user's named parameters, and the real genes that stand for them."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError

Params = Any
"""What a user's function takes: a dict for a space of names, and otherwise an array."""


@dataclass(frozen=True)
class Real:
    """A real parameter.

    Parameters
    ----------
    low, high : float
        Its least and greatest value.
    log : bool, default=False
        Search its logarithm, so that each factor of ten gets the same attention.
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        is_numeric = all(isinstance(end, numbers.Real) for end in (self.low, self.high))
        if not (is_numeric and math.isfinite(self.high - self.low) and self.low <= self.high):
            raise ToolkitError(f"{self}: each bound must be finite, with low at or below high.")
        if self.log and self.low <= 0:
            raise ToolkitError(f"{self}: a log scale needs a low bound above zero.")

    @property
    def levels(self) -> int:
        """How many values it can take, or 0 if they cannot be counted."""
        return 0

    @property
    def gene_bounds(self) -> Array:
        return self._scaled([self.low, self.high])

    def gene(self, value: object) -> float:
        if not (isinstance(value, numbers.Real) and self.low <= float(value) <= self.high):
            raise ToolkitError(f"{value!r} is not between {self.low} and {self.high}.")
        return float(self._scaled(float(value)))

    def decode(self, genes: Array) -> Array:
        if self.log:  # rounded, so that a start of 0.3 does not return as 0.30000000000000004
            genes = np.array([float(f"{value:.14g}") for value in 10**genes])
        return np.asarray(genes.clip(self.low, self.high))

    def snap(self, genes: Array) -> Array:
        """Make the genes that stand for one value equal."""
        return genes

    def _scaled(self, values: ArrayLike) -> Array:
        return np.log10(values) if self.log else np.asarray(values, dtype=np.float64)


@dataclass(frozen=True)
class Integer(Real):
    """A parameter that is a whole number.

    Parameters
    ----------
    low, high : int
        Its least and greatest value. Both can be chosen.
    log : bool, default=False
        Search its logarithm.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise ToolkitError(f"{self}: each bound must be a whole number.")

    @property
    def levels(self) -> int:
        return int(self.high - self.low) + 1

    @property
    def gene_bounds(self) -> Array:
        margin = 0.5 if self.low < self.high else 0  # so that the ends are as likely as the rest
        return self._scaled([self.low - margin, self.high + margin])

    def gene(self, value: object) -> float:
        if isinstance(value, float) and value % 1:
            raise ToolkitError(f"{value!r} is not a whole number.")
        return super().gene(value)

    def decode(self, genes: Array) -> Array:
        return np.asarray(super().decode(genes).round(), dtype=np.int64)

    def snap(self, genes: Array) -> Array:
        return self._scaled(self.decode(genes))


@dataclass(frozen=True)
class Choice:
    """A parameter that is one of several options, which have no order.

    Parameters
    ----------
    options : sequence
        Any objects. The function gets one of them as it is.
    """

    options: Sequence[object]

    def __post_init__(self) -> None:
        # A set's order differs between processes, and so would the search.
        if not isinstance(self.options, list | tuple | range | np.ndarray) or not self.levels:
            raise ToolkitError(f"Choice takes a list of options, not {self.options!r}.")

    @property
    def levels(self) -> int:
        return len(self.options)

    @property
    def gene_bounds(self) -> Array:
        return self._place.gene_bounds

    def gene(self, value: object) -> float:
        if value not in list(self.options):
            raise ToolkitError(f"{value!r} is not one of {list(self.options)}.")
        return list(self.options).index(value)

    def decode(self, genes: Array) -> Array:
        return np.fromiter(self.options, dtype=object)[self._place.decode(genes)]

    def snap(self, genes: Array) -> Array:
        return self._place.snap(genes)

    @property
    def _place(self) -> Integer:
        return Integer(0, self.levels - 1)


Parameter = Real | Choice
Bounds = Mapping[str, object] | Sequence[Sequence[float] | Real] | Array
"""A space as users write it."""


class Space:
    """Parameters by name, each with one gene. Those of a list are called x0, x1 and so on."""

    def __init__(self, bounds: Bounds) -> None:
        self.is_named = isinstance(bounds, Mapping)
        if isinstance(bounds, Mapping):
            self.declared = {name: _read_parameter(name, entry) for name, entry in bounds.items()}
        else:
            self.declared = {f"x{place}": entry for place, entry in enumerate(_read_pairs(bounds))}
        self.parameters = {k: v for k, v in self.declared.items() if isinstance(v, Parameter)}
        """Those that are not fixed."""
        if not self.parameters:
            raise ToolkitError("There is nothing to search: give at least one parameter bounds.")
        listed = list(self.parameters.values())
        self.lower, self.upper = np.array([parameter.gene_bounds for parameter in listed]).T
        self.levels = np.array([parameter.levels for parameter in listed])
        self.unordered = np.array([isinstance(parameter, Choice) for parameter in listed])
        self._coded = {
            place: parameter
            for place, parameter in enumerate(listed)
            if isinstance(parameter, Choice | Integer) or parameter.log
        }

    @cached_property
    def size(self) -> float:
        """How many points it has, which is infinite if a parameter is real."""
        return math.prod(float(levels or math.inf) for levels in self.levels)

    def genes(self, params: Params) -> Array:
        """Encode a user's point. A parameter that a dict leaves out is in mid-range."""
        if not self.is_named and np.shape(params) == self.lower.shape:
            params = dict(zip(self.parameters, params, strict=True))
        if not isinstance(params, Mapping):
            form = "a dict" if self.is_named else f"a list of {len(self.lower)} numbers"
            raise ToolkitError(f"A point in this space is {form}, not {params!r}.")
        if unknown := [name for name in params if name not in self.declared]:
            raise ToolkitError(f"No parameter is called {unknown[0]!r}: {list(self.declared)}.")
        genes = (self.lower + self.upper) / 2
        for place, (name, parameter) in enumerate(self.parameters.items()):
            try:
                genes[place] = parameter.gene(params[name]) if name in params else genes[place]
            except ToolkitError as error:
                raise ToolkitError(f"For the parameter {name!r}, {error}") from None
        return np.asarray(self.snap(genes[np.newaxis])[0])

    def snap(self, population: Array) -> Array:
        """Copy a population, with the members that stand for one point made equal."""
        snapped = population.copy()
        for place, parameter in self._coded.items():
            snapped[:, place] = parameter.snap(population[:, place])
        return snapped

    def decode(self, population: Array) -> Array:
        """Give the values of a population, as floats unless there are choices."""
        values = population.astype(object if self.unordered.any() else np.float64)
        for place, parameter in self._coded.items():
            values[:, place] = parameter.decode(population[:, place])
        return values

    def columns(self, population: Array) -> dict[str, Array]:
        """Give each parameter's values, in their own type."""
        pairs = zip(self.parameters.items(), population.T, strict=True)
        return {name: parameter.decode(genes) for (name, parameter), genes in pairs}

    def params(self, population: Array) -> list[Params]:
        """Give the function's argument for each member."""
        if not self.is_named:
            return list(self.decode(population))
        rows = zip(*(column.tolist() for column in self.columns(population).values()), strict=True)
        return [self.declared | dict(zip(self.parameters, row, strict=True)) for row in rows]


def _read_parameter(name: str, declared: object) -> object:
    """Read a pair as a `Real`. Anything but a collection is a parameter already, or is fixed."""
    if not isinstance(declared, tuple | list | set | range | np.ndarray):
        return declared
    is_pair = isinstance(declared, tuple) and len(declared) == 2
    if not (is_pair and all(isinstance(end, numbers.Real) for end in declared)):
        raise ToolkitError(
            f"The parameter {name!r} is {declared!r}. Write (low, high) for a range, "
            "Integer(low, high) for whole numbers, or Choice([...]) for options."
        )
    try:
        return Real(*declared)
    except ToolkitError as error:
        raise ToolkitError(f"The parameter {name!r} is {error}") from None


def _read_pairs(bounds: Iterable[Any]) -> list[Real]:
    try:
        bounds = list(bounds)
        pairs = [bounds] if all(isinstance(entry, numbers.Real) for entry in bounds) else bounds
        return [pair if isinstance(pair, Real) else Real(*_pair(pair)) for pair in pairs]
    except ToolkitError:
        raise
    except (TypeError, ValueError) as error:
        raise ToolkitError(
            "bounds must be one (low, high) pair for each variable, or a dict of parameters."
        ) from error


def _pair(ends: Iterable[float]) -> tuple[float, float]:
    low, high = map(float, ends)
    return low, high
