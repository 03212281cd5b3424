"""Each encoder's counterpart: from a row's cells to the nodes of its features."""

import math
from collections.abc import Callable, Sequence
from functools import singledispatch

from toolkit.errors import ToolkitError
from toolkit.exporting.cells import Row, level_keys
from toolkit.models.model import Node
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder, Filled, Number, Raw
from toolkit.preprocessing.ensembles import Ensemble
from toolkit.preprocessing.levels import Levels

_DAYS_A_YEAR = 365.2425
_QUARTILES = (0.0, 0.25, 0.5, 0.75, 1.0)


@singledispatch
def features(encoder: Encoder, row: Row) -> list[Node]:
    """A node for each of the encoder's features."""
    raise ToolkitError(f"The column {encoder.name!r} is read in a way that cannot be exported.")


def _value(encoder: Raw, row: Row) -> Node:
    node = row.cell(encoder.name)
    return ["unless_among", node, ["numbers", *encoder.as_missing]] if encoder.as_missing else node


def _standardised(node: Node, centre: float, scale: float) -> Node:
    return ["standardised", node, centre, scale] if scale else 0.0


def _named(encoder: Encoder, nodes: Sequence[Node]) -> list[Node]:
    return [["named", f"f {n}", node] for n, node in zip(encoder.features, nodes, strict=True)]


@features.register
def _(encoder: Raw, row: Row) -> list[Node]:
    return _named(encoder, [_value(encoder, row)])


@features.register
def _(encoder: Filled, row: Row) -> list[Node]:
    return _named(encoder, [["fill", _value(encoder, row), encoder.median]])


@features.register
def _(encoder: Number, row: Row) -> list[Node]:
    value = _value(encoder, row)
    inside = ["clip", value, *encoder.limits] if encoder.flag_outliers else value
    nodes = [_standardised(inside, encoder.centre, encoder.scale)]
    nodes += [["missing", value]] if encoder.flag_missing else []
    nodes += [["outside", value, *encoder.limits]] if encoder.flag_outliers else []
    return _named(encoder, nodes)


@features.register
def _(encoder: Category, row: Row) -> list[Node]:
    nodes: list[Node] = [["same", row.cell(encoder.name), key] for key in level_keys(encoder)]
    if not any(encoder.shares):
        return nodes
    is_known = ["named", f"is known {encoder.name}", ["sum", *nodes]]
    return [["choose", is_known, *pair] for pair in zip(nodes, encoder.shares, strict=True)]


@features.register
def _(encoder: Levels, row: Row) -> list[Node]:
    levels = ["table", f"levels of {encoder.name}", ["texts", *level_keys(encoder)]]
    found = ["named", f"place of {encoder.name}", ["place_of", row.cell(encoder.name), levels]]
    columns = zip(encoder.features, encoder.table.T.tolist(), strict=True)
    tables = [["table", f"table of {name}", ["numbers", *column]] for name, column in columns]
    return _named(encoder, [["item", table, found] for table in tables])


def _years(days: Node) -> Node:
    return ["ratio", days, _DAYS_A_YEAR]


CALENDAR_PARTS: dict[str, Callable[[Node], Node]] = {
    "season sine": lambda days: ["sin", ["product", math.tau, _years(days)]],
    "season cosine": lambda days: ["cos", ["product", math.tau, _years(days)]],
    "hour sine": lambda days: ["sin", ["product", math.tau, ["modulo", days, 1.0]]],
    "hour cosine": lambda days: ["cos", ["product", math.tau, ["modulo", days, 1.0]]],
    "hour": lambda days: ["product", 24.0, ["modulo", days, 1.0]],
    "weekday": lambda days: ["modulo", ["sum", ["floor", days], 3.0], 7.0],
    "trend": lambda days: ["sum", _years(days), 1970.0],
}


@features.register
def _(encoder: Calendar, row: Row) -> list[Node]:
    parts = [CALENDAR_PARTS[part](row.cell(encoder.name)) for part in encoder.parts]
    return _named(encoder, list(map(_standardised, parts, encoder.centres, encoder.scales)))


@features.register
def _(encoder: Ensemble, row: Row) -> list[Node]:
    members = ["named", "members", ["numbers", *map(row.cell, encoder.members)]]
    statistics: list[Node] = [["mean", members], ["spread", members]]
    statistics += [["quantile", members, level] for level in _QUARTILES]
    if encoder.keeps_missing:
        return _named(encoder, statistics)
    return _named(encoder, list(map(_standardised, statistics, encoder.centres, encoder.scales)))
