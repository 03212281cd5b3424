"""Parameter spaces: a user's named parameters, and the real genes that stand for them."""

import ast
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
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

    @cached_property
    def _place(self) -> Integer:
        return Integer(0, self.levels - 1)


@dataclass(frozen=True)
class Permutation:
    """A parameter that is an order of some items, such as the stops of a route.

    Parameters
    ----------
    items : sequence
        Any objects, no two of them equal. The function gets a list of them all.

    Examples
    --------
    >>> import toolkit
    >>> space = {"order": toolkit.Permutation(["a", "b", "c"])}
    >>> toolkit.optimize(lambda p: p["order"].index("c") - p["order"].index("a"), space).params
    {'order': ['c', 'b', 'a']}
    """

    items: Sequence[object]

    def __post_init__(self) -> None:
        given: Any = self.items
        is_ordered = isinstance(given, list | tuple | range) or np.ndim(given) > 0
        if not is_ordered or not self.levels:
            raise ToolkitError(f"Permutation takes a list of items, not {self.items!r}.")
        items = given.tolist() if hasattr(given, "tolist") else list(given)
        object.__setattr__(self, "items", items)
        places: dict[object, int] = {}
        for place, item in enumerate(items):
            if places.setdefault(_identity(item), place) != place:
                raise ToolkitError(
                    f"Permutation has {item!r} twice. Number the items to tell them apart."
                )

    @property
    def levels(self) -> int:
        return len(self.items)

    @property
    def gene_bounds(self) -> Array:
        """Those of each gene. There is one for each place, which holds its item's index."""
        return Integer(0, self.levels - 1).gene_bounds

    def gene(self, value: object) -> list[int]:
        order: Any = value
        try:
            if isinstance(value, str):  # as a file of trials holds it
                order = ast.literal_eval(value)
            places = {_identity(item): place for place, item in enumerate(self.items)}
            order = order.tolist() if isinstance(order, np.ndarray) else order
            keys = zip(map(_identity, order), order, strict=True)
            genes = [places[key] if key in places else self.items.index(item) for key, item in keys]
        except (ValueError, TypeError, SyntaxError):
            genes = []
        if isinstance(order, Set | Mapping) or sorted(genes) != list(range(self.levels)):
            raise ToolkitError(f"{value!r} is not a list with each of {self.items} once.")
        return genes

    def decode(self, genes: Array) -> Array:
        """Give a list of the items for each row."""
        orders = np.fromiter(self.items, dtype=object)[self.snap(genes)]
        return np.fromiter(orders.tolist(), dtype=object)

    def rows(self, genes: Array) -> Array:
        """Give the orders as one array, which has the items' own type if they share one."""
        is_plain = len(set(map(type, self.items))) == 1 and np.isscalar(self.items[0])
        items = np.array(self.items) if is_plain else np.fromiter(self.items, dtype=object)
        return np.asarray(items[self.snap(genes)])

    def snap(self, genes: Array) -> Array:
        """Rank each row's genes, so that any numbers stand for an order."""
        return genes.argsort(axis=1, kind="stable").argsort(axis=1)


def _identity(item: object) -> object:
    """Give a key that equal items share, or for one without a hash, a key of its own."""
    try:
        hash(item)
    except TypeError:
        return object, id(item)
    return item


Parameter = Real | Choice | Permutation
Bounds = Mapping[str, object] | Sequence[Sequence[float] | Real] | Array
"""A space as users write it."""


class Space:
    """Parameters by name. Those of a list are called x0, x1 and so on.

    Each has one gene, but for a permutation, which has one for each item.
    """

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
        self._listed = list(self.parameters.values())
        self._places: list[int | slice] = []
        """Where each parameter's genes are."""
        owners: list[Parameter] = []
        for parameter in self._listed:
            if isinstance(parameter, Permutation):
                self._places.append(slice(len(owners), len(owners) + parameter.levels))
                owners += [parameter] * parameter.levels
            else:
                self._places.append(len(owners))
                owners.append(parameter)
        self.lower, self.upper = np.array([owner.gene_bounds for owner in owners]).T
        self.levels = np.array([owner.levels for owner in owners])
        self.unordered = np.array([not isinstance(owner, Real) for owner in owners])
        self.permutations = [place for place in self._places if isinstance(place, slice)]

        # Genes on a linear scale are converted all at once, since there may be thousands.
        is_linear = np.array(list(map(_is_linear, self._listed)))
        self._linear_columns = np.flatnonzero(is_linear)
        self._other_columns = np.flatnonzero(~is_linear).tolist()
        self._linear_genes = np.flatnonzero(list(map(_is_linear, owners)))
        self._is_whole = self.levels[self._linear_genes] > 0
        margins = (self.levels > 1) / 2
        self._low = (self.lower + margins)[self._linear_genes]
        self._high = (self.upper - margins)[self._linear_genes]
        self._options = {
            column: np.fromiter(parameter.options, dtype=object)
            for column, parameter in enumerate(self._listed)
            if isinstance(parameter, Choice)
        }

    @cached_property
    def size(self) -> float:
        """How many points it has, which is infinite if a parameter is real."""
        counts = np.where(self.levels, self.levels, math.inf)
        for places in self.permutations:
            counts[places] -= np.arange(len(counts[places]))
        return math.prod(counts.tolist())

    def genes(self, params: Params) -> Array:
        """Encode a user's point. What a dict leaves out is in mid-range, or in the listed order."""
        if not self.is_named and np.shape(params) == self.lower.shape:
            params = dict(zip(self.parameters, params, strict=True))
        if not isinstance(params, Mapping):
            form = "a dict" if self.is_named else f"a list of {len(self.lower)} numbers"
            raise ToolkitError(f"A point in this space is {form}, not {params!r}.")
        if unknown := [name for name in params if name not in self.declared]:
            raise ToolkitError(f"No parameter is called {unknown[0]!r}: {list(self.declared)}.")
        genes = (self.lower + self.upper) / 2
        for place, (name, parameter) in zip(self._places, self.parameters.items(), strict=True):
            try:
                genes[place] = parameter.gene(params[name]) if name in params else genes[place]
            except ToolkitError as error:
                raise ToolkitError(f"For the parameter {name!r}, {error}") from None
        return np.asarray(self.snap(genes[np.newaxis])[0])

    def snap(self, population: Array) -> Array:
        """Copy a population, with the members that stand for one point made equal."""
        snapped = population.copy()
        if self._is_whole.any():
            snapped[:, self._linear_genes] = self._snap_linear(population)
        for column in self._other_columns:
            place = self._places[column]
            snapped[:, place] = self._listed[column].snap(population[:, place])
        return snapped

    def decode(self, population: Array) -> Array:
        """Give a column for each parameter: of floats, unless there are choices or permutations."""
        return self._values(population, object if self.unordered.any() else np.float64)

    def _values(self, population: Array, dtype: type) -> Array:
        values: Array = np.empty((len(population), len(self._listed)), dtype)
        linear, is_whole = self._snap_linear(population), self._is_whole
        values[:, self._linear_columns] = linear
        values[:, self._linear_columns[is_whole]] = linear[:, is_whole].astype(np.int64)
        for column, options in self._options.items():
            values[:, column] = options[values[:, column].astype(int)]
        for column in self._other_columns:
            values[:, column] = self._listed[column].decode(population[:, self._places[column]])
        return values

    def _snap_linear(self, population: Array) -> Array:
        values = population[:, self._linear_genes].clip(self._low, self._high)
        return np.where(self._is_whole, values.round() + 0.0, values)  # -0.0 has other bytes

    def columns(self, population: Array) -> dict[str, Array]:
        """Give each parameter's values, in their own type. Those of a permutation are lists."""
        pairs = zip(self.parameters.items(), self._places, strict=True)
        return {name: parameter.decode(population[:, place]) for (name, parameter), place in pairs}

    def params(self, population: Array) -> list[Params]:
        """Give the function's argument for each member."""
        if not self.is_named:
            return list(self.decode(population))
        rows = self._values(population, object).tolist()
        return [self.declared | dict(zip(self.parameters, row, strict=True)) for row in rows]

    def point(self, genes: Array) -> Params:
        return self.params(genes[np.newaxis])[0]

    def vectorized_params(self, population: Array) -> Params:
        """Give a vectorized function's argument, in which each array has a row for each member."""
        if not self.is_named:
            return self.decode(population)
        params = self.declared | self.columns(population)
        for (name, parameter), place in zip(self.parameters.items(), self._places, strict=True):
            if isinstance(parameter, Permutation):
                params[name] = parameter.rows(population[:, place])
        return params


def _is_linear(parameter: Parameter) -> bool:
    return isinstance(parameter, Choice) or (isinstance(parameter, Real) and not parameter.log)


def _read_parameter(name: str, declared: object) -> object:
    """Read a pair as a `Real`. Anything but a collection is a parameter already, or is fixed."""
    if isinstance(declared, Mapping):
        _refuse_nested_ranges(name, declared)
    if not isinstance(declared, tuple | list | set | range | np.ndarray):
        return declared
    is_pair = isinstance(declared, tuple) and len(declared) == 2
    if not (is_pair and all(isinstance(end, numbers.Real) for end in declared)):
        raise ToolkitError(
            f"The parameter {name!r} is {declared!r}. Write (low, high) for a range, "
            "Integer(low, high) for whole numbers, Choice([...]) for options, or "
            "Permutation([...]) for an order."
        )
    try:
        return Real(*declared)
    except ToolkitError as error:
        raise ToolkitError(f"The parameter {name!r} is {error}") from None


def _refuse_nested_ranges(name: str, fixed: object) -> None:
    """A dict is passed on as it is, so a range within it would silently go unsearched."""
    is_pair = isinstance(fixed, tuple) and [isinstance(end, numbers.Real) for end in fixed] == [
        True,
        True,
    ]
    if is_pair or isinstance(fixed, Parameter):
        raise ToolkitError(
            f"{name!r} is {fixed!r} within a dict, where it would not be searched. Make it a "
            "parameter of its own, or for a fixed pair write a list."
        )
    if isinstance(fixed, Mapping | list | tuple):
        for key, part in fixed.items() if isinstance(fixed, Mapping) else enumerate(fixed):
            _refuse_nested_ranges(f"{name}.{key}", part)


def _read_pairs(bounds: Iterable[Any]) -> list[Real]:
    try:
        bounds = list(bounds)
        pairs = [bounds] if all(isinstance(entry, numbers.Real) for entry in bounds) else bounds
        return [pair if isinstance(pair, Real) else Real(*_pair(pair)) for pair in pairs]
    except ToolkitError:
        raise
    except (TypeError, ValueError) as error:
        raise ToolkitError(
            "bounds must be one (low, high) pair for each variable, or a dict of parameters. "
            "A Choice or a Permutation needs a dict."
        ) from error


def _pair(ends: Iterable[float]) -> tuple[float, float]:
    low, high = map(float, ends)
    return low, high
