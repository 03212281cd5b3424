"""The counterpart of reading a table: the nodes that give each of a model's columns."""

import calendar
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from toolkit.cases.ahead import Ahead, Lagged
from toolkit.cases.codes import CODE_SHAPES, Extent
from toolkit.cases.recall import Reading
from toolkit.estimators.columns import as_code
from toolkit.models.model import Node
from toolkit.preprocessing.encoding import Category, Encoder, Raw
from toolkit.tables.contents import as_number

_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
    if number
}


def level_keys(encoder: Category) -> list[str]:
    """What `label` gives for each level: its code, unless another level has taken that."""
    owners = {as_code(level): level for level in encoder.levels}
    owners |= {level: level for level in encoder.levels}
    return [as_code(each) if owners[as_code(each)] == each else each for each in encoder.levels]


@dataclass(frozen=True)
class Row:
    encoding: Sequence[Encoder]
    reading: Reading | None
    """How a command read the training table. A model fitted to a data frame has none."""
    columns: dict[str, str] = field(default_factory=dict)
    """Those that have been asked for, and what each holds: a number, text or a date."""

    @cached_property
    def lagged(self) -> dict[str, Lagged]:
        return Ahead(**self.reading.ahead).lagged if self.reading and self.reading.ahead else {}

    @cached_property
    def _encoders(self) -> dict[str, Encoder]:
        return {each.name: each for each in self.encoding}

    def cell(self, place: int) -> Node:
        """A number, the days since 1970 or a label. A gap is NaN, or the empty label."""
        return self._value(self.encoding[place])

    def is_gap(self, place: int) -> Node:
        if isinstance(self.encoding[place], Category):
            return ["same", self.cell(place), ""]
        return ["missing", self.cell(place)]

    def _value(self, encoder: Encoder) -> Node:
        name, reading = encoder.name, self.reading or Reading()
        node: Node
        if isinstance(encoder, Category):
            kept = [key for key in level_keys(encoder) if key != as_code(key)]
            node = ["label", self._read(name, "text"), ["texts", *kept]]
        elif isinstance(encoder, Raw):
            node = self._number(encoder)
        elif name in reading.spelled:
            node = self._spelled(reading.spelled[name])
        else:
            node = self._read(name, "date")
        return ["named", f"x {name}", node]

    def _read(self, name: str, holds: str) -> Node:
        return ["cell", name, self.columns.setdefault(name, holds)]

    def _number(self, encoder: Raw) -> Node:
        """An earlier value has the codes of its column, and a change is worked out."""
        lag = self.lagged.get(encoder.name)
        source = self._encoders.get(lag.column, encoder) if lag else encoder
        assert isinstance(source, Raw)
        if lag and lag.is_change:
            earlier = next(n for n, v in self.lagged.items() if v == lag._replace(is_change=False))
            before = self._value(self._encoders[earlier])
            return ["sum", self._value(source), ["product", -1.0, before]]
        name = lag.column if lag else encoder.name
        return self._without_codes(self._read(encoder.name, "number"), name, source)

    def _spelled(self, columns: dict[str, str]) -> Node:
        parts = {part: self._part(name) for part, name in columns.items()}
        month, day = parts.get("month"), parts.get("day", 1.0)
        if "day of year" in parts and not parts.keys() >= {"month", "day"}:
            month, day = 1.0, parts["day of year"]
        hour = parts.get("hour", 0.0) if parts.keys() & {"day", "day of year"} else 0.0
        return ["days_of", parts["year"], month, day, hour]

    def _part(self, name: str) -> Node:
        encoder = self._encoders.get(name)
        if not isinstance(encoder, Category):
            return self._read(name, "number")
        own = {key: _MONTHS.get(key[:3], as_number(key)) for key in level_keys(encoder)}
        known = {str(number): number for number in range(32)} | _MONTHS | own
        words = ["table", f"words of {name}", ["texts", *known]]
        numbers = ["table", f"numbers of {name}", ["numbers", *known.values(), math.nan]]
        return ["item", numbers, ["place_of", self._value(encoder), words]]

    def _without_codes(self, node: Node, name: str, encoder: Raw) -> Node:
        if not (reading := self.reading):
            return node
        for word, number in reading.read_as.items():
            if math.isfinite(as_number(word)):
                node = ["swap", node, as_number(word), number]
        codes = [each for each in map(as_number, reading.missing) if math.isfinite(each)]
        if name not in reading.never_coded:
            codes += reading.codes.get(name, [])
            real = [*reading.numbers.get(name, []), *reading.read_as.values()]
            extent = Extent(encoder.low, encoder.high)
            apart = {each for each in CODE_SHAPES.tolist() if extent.sets_apart(each, 1)} - {*real}
            believed = [encoder.low, encoder.high, *({*CODE_SHAPES.tolist()} - apart)]
            low, high = min(believed), max(believed)
            codes += [each for each in apart if low <= each <= high]
            node = ["unless_code", node, low, high]
        return ["unless_among", node, ["numbers", *sorted({*codes})]] if codes else node
