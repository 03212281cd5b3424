"""The leaves of a formula's tree, and the first ones that some training rows suggest."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from toolkit import Array

from .expression import Functions, Node, evaluate

PRIMITIVES = ("ramp", "linear", "log", "category", "missing", "product")
_RAMP_ENDS = ((0.02, 0.98), (0.02, 0.5), (0.5, 0.98), (0.25, 0.75))
_MOST_LEVELS_IN_A_SET = 8
_LEAST_ROWS = 10
_SKEW_FOR_A_LOG = 2.0
_LEVEL = re.compile(r"(.*?[^<>!=])=", re.DOTALL)  # the = of a name such as size>=2 starts no level


class Source(NamedTuple):
    """What a factor reads: a primitive, applied to one of the user's columns."""

    primitive: str
    name: str
    places: tuple[int, ...]
    """In the task's features: a number's one place, or those of some levels of a text."""
    constant: float = 0.0
    """The origin of a linear term, or the floor of a logarithm."""


class Factor(NamedTuple):
    """`(source - low) / (high - low)`, or `gap`. A ramp is clipped; the rest are only scaled."""

    source: Source
    low: float
    high: float
    gap: float

    def __str__(self) -> str:
        return self.source.primitive  # DEAP names every terminal, and floats are slow to write

    @property
    def is_share(self) -> bool:
        """Whether it lies between 0 and 1 for any input."""
        return self.source.primitive in ("ramp", "category", "missing")


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Grammar:
    """What formulas may be made of."""

    names: Sequence[str]
    primitives: frozenset[str]
    functions: Functions
    directions: Mapping[str, int]
    """1 for a column with which a formula may only rise, and -1 where it may only fall."""

    def node(self, source: Source) -> Node:
        """Write the source as an expression, which is not finite where its input is missing."""
        primitive, name, places, constant = source
        column = ["column", places[0], name]
        match primitive:
            case "category":
                levels = [["level", each, self.names[each][len(name) + 1 :]] for each in places]
                return ["among", name, *levels]
            case "ramp" | "linear":
                return ["minus", column, constant] if constant else column
            case "log":
                return ["log", column, constant]
            case "missing":
                return ["missing", column]
        return ["call", primitive, column]

    def read(self, source: Source, X: Array) -> Array:
        return evaluate(self.node(source), X, self.functions)

    def limits(self, term: Term) -> tuple[float, float]:
        """The range of the term's weight within which every direction holds, for any input."""
        low, high = -math.inf, math.inf
        for place, factor in enumerate(term):
            direction = self.directions.get(factor.source.name)
            if not direction or factor.source.primitive == "missing":
                continue
            if not all(other.is_share for other in term[:place] + term[place + 1 :]):
                return 0.0, 0.0  # the rest of the term could change sign
            if direction * (factor.high - factor.low) > 0:
                low = 0.0
            else:
                high = 0.0
        return low, high

    def first_factors(self, X: Array, y: Array, weights: Array) -> list[list[Factor]]:
        """For each column that has any, the factors that evolution starts from."""
        found = []
        for name, places in columns(self.names, X).items():
            if self.names[places[0]] == name:
                factors = self._of_number(name, places[0], X, y, weights)
            else:
                factors = _of_text(name, places, X, y, weights)
            allowed = self.primitives | set(self.functions)
            found.append([each for each in factors if each.source.primitive in allowed])
        return [factors for factors in found if factors]

    def _of_number(
        self, name: str, place: int, X: Array, y: Array, weights: Array
    ) -> Iterator[Factor]:
        known = ~np.isnan(X[:, place])
        if _LEAST_ROWS <= known.sum() <= len(known) - _LEAST_ROWS:
            yield Factor(Source("missing", name, (place,)), 0.0, 1.0, 0.0)
        x = X[known, place]
        if not len(x) or np.ptp(x) <= 1e-9 * np.abs(x).max():
            return
        least, most, median = float(x.min()), float(x.max()), float(np.median(x))

        # Rows that are far from the usual outcome count for more, so that a rare class counts.
        surprise = weights[known] * (np.abs(y[known] - np.average(y, weights=weights)) + 1e-9)
        ends = np.quantile(x, _RAMP_ENDS, weights=surprise, method="inverted_cdf").tolist()
        for pair in sorted({(low, high) for low, high in ends if low < high}) or [(least, most)]:
            for low, high in (pair, pair[::-1]):
                gap = min(max((median - low) / (high - low), 0.0), 1.0)
                yield Factor(Source("ramp", name, (place,)), low, high, gap)

        is_far_from_zero = min(abs(least), abs(most)) > 3 * (most - least)
        origin = rounded(least, most - least) if is_far_from_zero else 0.0
        sources = [Source("linear", name, (place,), origin)]
        is_skewed = most - median > _SKEW_FOR_A_LOG * (median - least)
        if least >= 0 and (is_skewed or "linear" not in self.primitives):
            floor = float(f"{x[x > 0].min() / 2:.1g}")
            sources.append(Source("log", name, (place,), floor))
        if name not in self.directions:  # nothing says which way a user's function goes
            sources += [Source(function, name, (place,)) for function in self.functions]
        for source in sources:
            values = self.read(source, X)[known]
            if np.isfinite(values).all() and 0 < (scale := 4 * float(values.std())) < math.inf:
                yield Factor(source, 0.0, scale, float(np.median(values)) / scale)


def columns(names: Sequence[str], X: Array) -> dict[str, list[int]]:
    """Each column's places among the features. Text is a run of 0/1 features, `name=level`."""
    found = {}
    for name, run in groupby(range(len(names)), lambda place: _before_level(names[place])):
        places = list(run)
        block = X[:, places[0] : places[-1] + 1]
        if name and len(places) > 1 and are_flags(block).all() and block.sum(axis=1).max() <= 1:
            found[name] = places
        else:
            found |= {names[place]: [place] for place in places}
    return found


def _before_level(feature: str) -> str:
    found = _LEVEL.match(feature)
    return found[1] if found else ""


def are_flags(X: Array) -> Array:
    """Whether each column holds only 0 and 1."""
    return np.asarray(((X == 0) | (X == 1)).all(axis=0))


def _of_text(name: str, places: list[int], X: Array, y: Array, weights: Array) -> Iterator[Factor]:
    """Single levels, and sets of the levels with the highest and with the lowest outcomes."""
    block = X[:, places[0] : places[-1] + 1]
    counts = weights @ block
    excess = (weights * (y - np.average(y, weights=weights))) @ block / (counts + 3 * _LEAST_ROWS)
    common = block.sum(axis=0) >= min(_LEAST_ROWS, len(y) / 20)
    ranked = [places[each] for each in np.argsort(excess, kind="stable") if common[each]]
    sets: set[tuple[int, ...]] = set()
    for end in (ranked, ranked[::-1]):
        sets |= {(place,) for place in end[:3]}
        for count in range(2, min(len(ranked) - 1, _MOST_LEVELS_IN_A_SET) + 1):
            sets.add(tuple(sorted(end[:count])))
    for levels in sorted(sets):
        yield Factor(Source("category", name, levels), 0.0, 1.0, 0.0)


def rounded(value: float, within: float) -> float:
    """`value`, to the nearest power of ten that is no larger than `within`."""
    return round(float(value), -math.floor(math.log10(within))) + 0.0
