"""Each encoder's counterpart: from a row's cells to the nodes of its features."""

import math
from collections.abc import Callable, Sequence
from functools import singledispatch

from toolkit.errors import ToolkitError
from toolkit.exporting.cells import Row, level_keys
from toolkit.models.model import Node
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder, Filled, Number, Raw
from toolkit.preprocessing.ensembles import Ensemble, Member
from toolkit.preprocessing.levels import Levels

_ABSURD_GAP = 1e4  # in training ranges, as in `Raw.values`
_DAYS_A_YEAR = 365.2425
_QUARTILES = (0.0, 0.25, 0.5, 0.75, 1.0)


@singledispatch
def features(encoder: Encoder, row: Row, place: int) -> list[Node]:
    """A node for each of the encoder's features."""
    raise ToolkitError(f"The column {encoder.name!r} is read in a way that cannot be exported.")


def _tamed(encoder: Raw, node: Node) -> Node:
    if encoder.wild:
        node = ["unless_among", node, ["numbers", *encoder.wild]]
    reach = _ABSURD_GAP * (encoder.high - encoder.low)
    if not 0 < reach < math.inf:
        return node
    return ["unless_outside", node, encoder.low - reach, encoder.high + reach]


def _standardised(node: Node, centre: float, scale: float) -> Node:
    return ["standardised", node, centre, scale] if scale else 0.0


def _named(encoder: Encoder, nodes: Sequence[Node]) -> list[Node]:
    return [["named", f"f {n}", node] for n, node in zip(encoder.features, nodes, strict=True)]


@features.register
def _(encoder: Raw, row: Row, place: int) -> list[Node]:
    return _named(encoder, [_tamed(encoder, row.cell(place))])


@features.register
def _(encoder: Filled, row: Row, place: int) -> list[Node]:
    return _named(encoder, [["fill", _tamed(encoder, row.cell(place)), encoder.median]])


@features.register
def _(encoder: Number, row: Row, place: int) -> list[Node]:
    value = _tamed(encoder, row.cell(place))
    nodes = [_standardised(value, encoder.centre, encoder.scale), ["missing", value]]
    return _named(encoder, nodes[: len(encoder.features)])


@features.register
def _(encoder: Category, row: Row, place: int) -> list[Node]:
    return [["same", row.cell(place), key] for key in level_keys(encoder)]


@features.register
def _(encoder: Levels, row: Row, place: int) -> list[Node]:
    levels = ["table", f"levels of {encoder.name}", ["texts", *level_keys(encoder)]]
    found = ["named", f"place of {encoder.name}", ["place_of", row.cell(place), levels]]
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
def _(encoder: Calendar, row: Row, place: int) -> list[Node]:
    parts = [CALENDAR_PARTS[part](row.cell(place)) for part in encoder.parts]
    return _named(encoder, list(map(_standardised, parts, encoder.centres, encoder.scales)))


@features.register
def _(encoder: Member, row: Row, place: int) -> list[Node]:
    return []


@features.register
def _(encoder: Ensemble, row: Row, place: int) -> list[Node]:
    cells = [_tamed(encoder, row.cell(each)) for each in encoder.places]
    members = ["named", "members", ["numbers", *cells]]
    statistics: list[Node] = [["mean", members], ["spread", members]]
    statistics += [["quantile", members, level] for level in _QUARTILES]
    if encoder.keeps_gaps:
        return _named(encoder, statistics)
    return _named(encoder, list(map(_standardised, statistics, encoder.centres, encoder.scales)))
