"""A formula as data, and the one walk that turns it into values, text or code.

A node is a list: an operation's name, then its arguments, which are nodes, numbers or text.

    ["sum", -2.1, ["product", 3.4, ["ramp", ["column", 0, "cape"], 500.0, 3000.0, 0.6]]]

Another language needs only another table of operations.
"""

import keyword
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from scipy.special import expit

from toolkit import Array, ToolkitError

Node = list[Any]
Value = TypeVar("Value")
Functions = Mapping[str, Callable[[Array], Array]]
"""The primitives that a user has added, by name."""
RESERVED = ("ramp", "fill", "missing", "log", "max", "logistic")


def walk(node: Node, operations: Mapping[str, Callable[..., Value]]) -> Value:
    """Apply the operations from the leaves upward. Numbers and text are passed as they are."""
    arguments = (walk(each, operations) if isinstance(each, list) else each for each in node[1:])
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
        return np.asarray(walk(node, operations))


def _fill(values: Array, gap: float) -> Array:
    return np.where(np.isfinite(values), values, gap)


def places(node: Any) -> set[int]:
    """Those of the features that it reads."""
    if not isinstance(node, list):
        return set()
    return {node[1]} if node[0] in ("column", "level") else set().union(*map(places, node[1:]))


def as_text(node: Node) -> str:
    return walk(node, _TEXT)


def _number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _name(name: str) -> str:
    """A column's name, in backticks unless it could be nothing else."""
    if name.isidentifier() and not keyword.iskeyword(name) and name not in RESERVED:
        return name
    escaped = (each if each.isprintable() and each != "\\" else repr(each)[1:-1] for each in name)
    return "`" + "".join(escaped).replace("`", "\\`") + "`"


def _added(text: str, term: str) -> str:
    return f"{text} - {term[1:]}" if term.startswith("-") else f"{text} + {term}"


_TEXT: dict[str, Callable[..., str]] = {
    "column": lambda place, name: _name(name),
    "level": lambda place, level: repr(level),
    "among": lambda name, *levels: f"({_name(name)} in [{', '.join(levels)}])",
    "missing": lambda x: f"missing({x})",
    "ramp": lambda x, low, high, gap: (
        f"ramp({x}, {_number(low)}, {_number(high)}, gap={_number(gap)})"
    ),
    "minus": lambda x, origin: _added(x, _number(-origin)),
    "log": lambda x, floor: f"log(max({x}, {_number(floor)}))",
    "call": lambda name, x: f"{name}({x})",
    "fill": lambda x, gap: f"fill({x}, {_number(gap)})",
    "product": lambda weight, *factors: " * ".join([_number(weight), *factors]),
    "sum": lambda intercept, *terms: reduce(_added, terms, _number(intercept)),
    "logistic": lambda x: f"logistic({x})",
}


def exported(node: Node, features: Sequence[Node], own_functions: Functions) -> Node:
    """Translate into the operations that `toolkit.export` writes."""

    def call(name: str, x: Node) -> Node:
        if name in own_functions or name not in _EXPORTED_CALLS:
            raise ToolkitError(f"The formula calls {name}, which cannot be exported.")
        return _EXPORTED_CALLS[name](x)

    def kept(name: str) -> Callable[..., Node]:
        return lambda *arguments: [name, *arguments]

    operations: dict[str, Callable[..., Node]] = {
        **{name: kept(name) for name in _TEXT},
        "column": lambda place, name: features[place],
        "level": lambda place, level: ["floor", features[place]],
        "among": lambda name, *levels: ["sum", *levels],
        "minus": lambda x, origin: ["sum", x, -origin],
        "log": lambda x, floor: ["log", ["at_least", x, floor]],
        "call": call,
        "logistic": lambda x: ["logistic", ["named", "index", x]],
    }
    return walk(node, operations)


def _calling(function: str) -> Callable[[Node], Node]:
    return lambda x: [function, x]


_NAMED_AS_IN_C = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs"),
    *("floor", "ceil", "trunc"),
)
_ANGLES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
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

    def named(place: int, name: str) -> None:
        if not (0 <= place < len(names) and names[place] == name):
            raise ValueError(f"its formula reads a column {name!r} that it was not fitted on")

    def among(name: str, *levels: tuple[int, str]) -> None:
        for place, level in levels:
            named(place, f"{name}={level}")

    def finite(*arguments: float | None) -> None:
        if not all(math.isfinite(each) for each in arguments if each is not None):
            raise ValueError("its formula has a constant that is not finite")

    operations: dict[str, Callable[..., object]] = dict.fromkeys(_TEXT, finite) | {
        "column": named,
        "level": lambda place, level: (place, level),
        "among": among,
        "call": lambda name, x: None,
    }
    try:
        walk(node, operations)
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
    return sum(size(each) for each in node[1:] if isinstance(each, list))
