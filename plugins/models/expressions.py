"""Formulas as data, and the grammar of factors that they are made from.

A node is a list: an operation's name, then its arguments, which are nodes, numbers or text.

    ["sum", -2.1, ["product", 3.4, ["ramp", ["column", 0, "cape"], 500.0, 3000.0, 0.6]]]

Another language needs only another table of operations.
"""

import keyword
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from toolkit import Array, Node, ToolkitError

Value = TypeVar("Value")
Functions = Mapping[str, Callable[[Array], Array]]
"""The primitives that a user has added, by name."""
RESERVED = ("ramp", "fill", "missing", "log", "max", "logistic")
_NAMED_AS_IN_C = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs"),
    *("floor", "ceil", "trunc"),
)
_ANGLES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

PRIMITIVES = ("ramp", "linear", "log", "category", "missing", "product")
_RAMP_ENDS = ((0.02, 0.98), (0.02, 0.5), (0.5, 0.98), (0.25, 0.75))
_MOST_LEVELS_IN_A_SET = 8
_LEAST_ROWS = 10
_SKEW_FOR_A_LOG = 2.0
_LEVEL = re.compile(r"(.*?[^<>!=])=", re.DOTALL)  # the = of a name such as size>=2 starts no level


def _walk(node: Node, operations: Mapping[str, Callable[..., Value]]) -> Value:
    """Apply the operations from the leaves upward. Numbers and text are passed as they are."""
    arguments = (
        _walk(argument, operations) if isinstance(argument, list) else argument
        for argument in node[1:]
    )
    return operations[node[0]](*arguments)


def evaluate(node: Node, X: Array, functions: Functions) -> Array:
    """Compute one value for each row of `X`."""
    operations: dict[str, Callable[..., Array]] = {
        "column": lambda place, name: X[:, place],
        "level": lambda place, level: np.floor(X[:, place]),  # a new level comes as a mix of all
        "among": lambda name, *levels: reduce(np.add, levels),
        "missing": lambda x: np.isnan(x).astype(float),
        "ramp": lambda x, low, high, gap: _fill(np.clip((x - low) / (high - low), 0, 1), gap),
        "minus": np.subtract,
        "log": lambda x, floor: np.log(np.maximum(x, floor)),
        "call": lambda name, x: functions[name](x),
        "fill": _fill,
        "product": lambda *factors: reduce(np.multiply, factors),
        "sum": lambda *terms: reduce(np.add, terms, np.zeros(len(X))),
        "logistic": expit,
    }
    with np.errstate(all="ignore"):
        return np.asarray(_walk(node, operations))


def _fill(values: Array, gap: float) -> Array:
    return np.where(np.isfinite(values), values, gap)


def places(node: Any) -> set[int]:
    """Give the places of the features that a formula reads."""
    if not isinstance(node, list):
        return set()
    return {node[1]} if node[0] in ("column", "level") else set().union(*map(places, node[1:]))


def as_text(node: Node) -> str:
    """Write a formula for a reader."""
    return _walk(node, _TEXT)


def _format_number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _format_name(name: str) -> str:
    """A column's name, in backticks unless it could be nothing else."""
    if name.isidentifier() and not keyword.iskeyword(name) and name not in RESERVED:
        return name
    escaped = (
        letter if letter.isprintable() and letter != "\\" else repr(letter)[1:-1] for letter in name
    )
    return "`" + "".join(escaped).replace("`", "\\`") + "`"


def _join_term(text: str, term: str) -> str:
    return f"{text} - {term[1:]}" if term.startswith("-") else f"{text} + {term}"


_TEXT: dict[str, Callable[..., str]] = {
    "column": lambda place, name: _format_name(name),
    "level": lambda place, level: repr(level),
    "among": lambda name, *levels: f"({_format_name(name)} in [{', '.join(levels)}])",
    "missing": lambda x: f"missing({x})",
    "ramp": lambda x, low, high, gap: (
        f"ramp({x}, {_format_number(low)}, {_format_number(high)}, gap={_format_number(gap)})"
    ),
    "minus": lambda x, origin: _join_term(x, _format_number(-origin)),
    "log": lambda x, floor: f"log(max({x}, {_format_number(floor)}))",
    "call": lambda name, x: f"{name}({x})",
    "fill": lambda x, gap: f"fill({x}, {_format_number(gap)})",
    "product": lambda weight, *factors: " * ".join([_format_number(weight), *factors]),
    "sum": lambda intercept, *terms: reduce(_join_term, terms, _format_number(intercept)),
    "logistic": lambda x: f"logistic({x})",
}


def for_export(node: Node, features: Sequence[Node], user_functions: Functions) -> Node:
    """Translate into the operations that `toolkit.export` writes."""

    def call(name: str, x: Node) -> Node:
        if name in user_functions or name not in _EXPORTED_CALLS:
            raise ToolkitError(f"The formula calls {name}, which cannot be exported.")
        return _EXPORTED_CALLS[name](x)

    def unchanged(name: str) -> Callable[..., Node]:
        return lambda *arguments: [name, *arguments]

    operations: dict[str, Callable[..., Node]] = {
        **{name: unchanged(name) for name in _TEXT},
        "column": lambda place, name: features[place],
        "level": lambda place, level: ["floor", features[place]],
        "among": lambda name, *levels: ["sum", *levels],
        "minus": lambda x, origin: ["sum", x, -origin],
        "log": lambda x, floor: ["log", ["at_least", x, floor]],
        "call": call,
        "logistic": lambda x: ["logistic", ["named", "index", x]],
    }
    return _walk(node, operations)


def _calling(function: str) -> Callable[[Node], Node]:
    return lambda x: [function, x]


_EXPORTED_CALLS: dict[str, Callable[[Node], Node]] = {
    **{name: _calling(name) for name in (*_NAMED_AS_IN_C, *_ANGLES)},
    **{f"{inverse}{name}": _calling(f"a{name}") for name in _ANGLES for inverse in ("a", "arc")},
    **dict.fromkeys(("abs", "absolute"), _calling("fabs")),
    "square": lambda x: ["product", x, x],
    "negative": lambda x: ["product", -1.0, x],
    "reciprocal": lambda x: ["ratio", 1.0, x],
}


def check(node: Node, names: Sequence[str], functions: Functions) -> None:
    """Raise a `ValueError` unless `node` is a formula on features with these names."""

    def check_column(place: int, name: str) -> None:
        if not (0 <= place < len(names) and names[place] == name):
            raise ValueError(f"its formula reads a column {name!r} that it was not fitted on")

    def check_levels(name: str, *levels: tuple[int, str]) -> None:
        for place, level in levels:
            check_column(place, f"{name}={level}")

    def check_finite(*arguments: float | None) -> None:
        if not all(math.isfinite(number) for number in arguments if number is not None):
            raise ValueError("its formula has a constant that is not finite")

    operations: dict[str, Callable[..., object]] = dict.fromkeys(_TEXT, check_finite) | {
        "column": check_column,
        "level": lambda place, level: (place, level),
        "among": check_levels,
        "call": lambda name, x: None,
    }
    try:
        _walk(node, operations)
        as_text(node)
        shape = evaluate(node, np.zeros((1, len(names))), functions).shape
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"its formula is malformed ({error})") from error
    if shape != (1,):
        raise ValueError("its formula does not give one value a row")


def size(node: Node) -> int:
    """Count how many times predictors appear."""
    if node[0] in ("column", "among"):
        return 1
    return sum(size(argument) for argument in node[1:] if isinstance(argument, list))


# The leaves of a formula's tree, and the first ones that some training rows suggest.


class FactorSource(NamedTuple):
    """What a factor reads: a primitive, applied to one of the user's columns."""

    primitive: str
    name: str
    places: tuple[int, ...]
    """In the task's features: a number's one place, or those of some levels of a text."""
    constant: float = 0.0
    """The origin of a linear term, or the floor of a logarithm."""


class Factor(NamedTuple):
    """`(source - low) / (high - low)`, or `gap`. A ramp is clipped; the rest are only scaled."""

    source: FactorSource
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

    def node(self, source: FactorSource) -> Node:
        """Write the source as an expression, which is not finite where its input is missing."""
        primitive, name, places, constant = source
        column = ["column", places[0], name]
        match primitive:
            case "category":
                levels = [["level", place, self.names[place][len(name) + 1 :]] for place in places]
                return ["among", name, *levels]
            case "ramp" | "linear":
                return ["minus", column, constant] if constant else column
            case "log":
                return ["log", column, constant]
            case "missing":
                return ["missing", column]
        return ["call", primitive, column]

    def read(self, source: FactorSource, X: Array) -> Array:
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
        by_column = []
        for name, places in columns(self.names, X).items():
            if self.names[places[0]] == name:
                factors = self._of_number(name, places[0], X, y, weights)
            else:
                factors = _text_factors(name, places, X, y, weights)
            allowed = self.primitives | set(self.functions)
            by_column.append([factor for factor in factors if factor.source.primitive in allowed])
        return [factors for factors in by_column if factors]

    def _of_number(
        self, name: str, place: int, X: Array, y: Array, weights: Array
    ) -> Iterator[Factor]:
        known = ~np.isnan(X[:, place])
        if _LEAST_ROWS <= known.sum() <= len(known) - _LEAST_ROWS:
            yield Factor(FactorSource("missing", name, (place,)), 0.0, 1.0, 0.0)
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
                yield Factor(FactorSource("ramp", name, (place,)), low, high, gap)

        is_far_from_zero = min(abs(least), abs(most)) > 3 * (most - least)
        origin = round_within(least, most - least) if is_far_from_zero else 0.0
        sources = [FactorSource("linear", name, (place,), origin)]
        is_skewed = most - median > _SKEW_FOR_A_LOG * (median - least)
        if least >= 0 and (is_skewed or "linear" not in self.primitives):
            floor = float(f"{x[x > 0].min() / 2:.1g}")
            sources.append(FactorSource("log", name, (place,), floor))
        if name not in self.directions:  # nothing says which way a user's function goes
            sources += [FactorSource(function, name, (place,)) for function in self.functions]
        for source in sources:
            values = self.read(source, X)[known]
            if not np.isfinite(values).all():
                continue
            scale = 4 * float(values.std())
            if 0 < scale < math.inf:
                yield Factor(source, 0.0, scale, float(np.median(values)) / scale)


def columns(names: Sequence[str], X: Array) -> dict[str, list[int]]:
    """Each column's places among the features. Text is a run of 0/1 features, `name=level`."""
    by_name = {}
    for name, run in groupby(range(len(names)), lambda place: _before_level(names[place])):
        places = list(run)
        block = X[:, places[0] : places[-1] + 1]
        if name and len(places) > 1 and are_flags(block).all() and block.sum(axis=1).max() <= 1:
            by_name[name] = places
        else:
            by_name |= {names[place]: [place] for place in places}
    return by_name


def _before_level(feature: str) -> str:
    level = _LEVEL.match(feature)
    return level[1] if level else ""


def are_flags(X: Array) -> Array:
    """Whether each column holds only 0 and 1."""
    return np.asarray(((X == 0) | (X == 1)).all(axis=0))


def _text_factors(
    name: str, places: list[int], X: Array, y: Array, weights: Array
) -> Iterator[Factor]:
    """Single levels, and sets of the levels with the highest and with the lowest outcomes."""
    block = X[:, places[0] : places[-1] + 1]
    counts = weights @ block
    excess = (weights * (y - np.average(y, weights=weights))) @ block / (counts + 3 * _LEAST_ROWS)
    common = block.sum(axis=0) >= min(_LEAST_ROWS, len(y) / 20)
    ranked = [places[rank] for rank in np.argsort(excess, kind="stable") if common[rank]]
    sets: set[tuple[int, ...]] = set()
    for end in (ranked, ranked[::-1]):
        sets |= {(place,) for place in end[:3]}
        for count in range(2, min(len(ranked) - 1, _MOST_LEVELS_IN_A_SET) + 1):
            sets.add(tuple(sorted(end[:count])))
    for levels in sorted(sets):
        yield Factor(FactorSource("category", name, levels), 0.0, 1.0, 0.0)


def round_within(value: float, within: float) -> float:
    """`value`, to the nearest power of ten that is no larger than `within`."""
    return round(float(value), -math.floor(math.log10(within))) + 0.0
