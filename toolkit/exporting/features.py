"""Each encoder's counterpart: from a row's cells to the nodes of its features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatch

from toolkit.cases.codes import CODE_SHAPES, Extent
from toolkit.cases.recall import Reading
from toolkit.core.model import Node
from toolkit.errors import ToolkitError
from toolkit.estimators.calendars import Calendar
from toolkit.estimators.columns import as_code
from toolkit.estimators.encoding import Category, Encoder, Filled, Number, Raw
from toolkit.estimators.ensembles import Ensemble, Member
from toolkit.estimators.levels import Levels
from toolkit.tables.contents import as_number

_ABSURD_GAP = 1e4  # in training ranges, as in `Raw.values`
_DAYS_A_YEAR = 365.2425
_QUARTILES = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Row:
    """The nodes that read a row's cells."""

    encoding: Sequence[Encoder]
    reading: Reading | None
    """How a command read the training table. A model fitted to a data frame has none."""

    def cell(self, place: int) -> Node:
        """A number, the days since 1970 or a label. A gap is NaN, or the empty label."""
        encoder = self.encoding[place]
        node: Node
        if isinstance(encoder, Category):
            kept = [key for key in _keys(encoder) if key != as_code(key)]
            node = ["label", ["cell", place, "text"], ["texts", *kept]]
        elif isinstance(encoder, Raw):
            node = self._without_codes(["cell", place, "number"], encoder)
        else:
            node = ["cell", place, "date"]
        return ["named", f"x {encoder.name}", node]

    def is_gap(self, place: int) -> Node:
        if isinstance(self.encoding[place], Category):
            return ["same", self.cell(place), ""]
        return ["missing", self.cell(place)]

    def _without_codes(self, node: Node, encoder: Raw) -> Node:
        if not (reading := self.reading):
            return node
        for word, number in reading.read_as.items():
            if math.isfinite(as_number(word)):
                node = ["swap", node, as_number(word), number]
        codes = [each for each in map(as_number, reading.missing) if math.isfinite(each)]
        if encoder.name not in reading.never_coded:
            codes += reading.codes.get(encoder.name, [])
            real = [*reading.numbers.get(encoder.name, []), *reading.read_as.values()]
            extent = Extent(encoder.low, encoder.high)
            apart = {each for each in CODE_SHAPES.tolist() if extent.sets_apart(each, 1)} - {*real}
            believed = [encoder.low, encoder.high, *({*CODE_SHAPES.tolist()} - apart)]
            low, high = min(believed), max(believed)
            codes += [each for each in apart if low <= each <= high]
            node = ["unless_code", node, low, high]
        return ["unless_among", node, ["numbers", *sorted({*codes})]] if codes else node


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


def _keys(encoder: Category) -> list[str]:
    """What `label` gives for each level: its code, unless another level has taken that."""
    owners = {as_code(level): level for level in encoder.levels}
    owners |= {level: level for level in encoder.levels}
    return [as_code(each) if owners[as_code(each)] == each else each for each in encoder.levels]


@features.register
def _(encoder: Category, row: Row, place: int) -> list[Node]:
    return [["same", row.cell(place), key] for key in _keys(encoder)]


@features.register
def _(encoder: Levels, row: Row, place: int) -> list[Node]:
    levels = ["table", f"levels of {encoder.name}", ["texts", *_keys(encoder)]]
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
    return _named(encoder, list(map(_standardised, statistics, encoder.centres, encoder.scales)))
