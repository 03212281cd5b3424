"""The counterpart of reading a table by a schema: the nodes that give each column's value."""

import calendar
import math
from dataclasses import dataclass, field
from functools import cached_property

from toolkit.models.model import Node
from toolkit.preprocessing.encoding import Category
from toolkit.schema.codes import possible_limits
from toolkit.schema.columns import Column, Schema
from toolkit.schema.spans import DAY
from toolkit.schema.times import MONTHS, SECONDS_IN
from toolkit.tables.values import MISSING_WORDS
from toolkit.text import as_code, as_number, caseless

_MONTHS = MONTHS | {name.lower(): number for number, name in enumerate(calendar.month_name) if name}


def level_keys(encoder: Category) -> list[str]:
    """What `label` gives for each level: its code, unless another level has taken that."""
    owners = {as_code(level): level for level in encoder.levels}
    owners |= {level: level for level in encoder.levels}
    return [as_code(each) if owners[as_code(each)] == each else each for each in encoder.levels]


@dataclass(frozen=True)
class Row:
    schema: Schema
    categories: dict[str, Category]
    columns: dict[str, str] = field(default_factory=dict)
    """Those that have been asked for, and what each holds: a number, text, a date or a clock."""
    dates: dict[str, Column] = field(default_factory=dict)
    """For each that holds a date, the time that it belongs to."""

    def cell(self, name: str) -> Node:
        """Give a number, the days since 1970 or a label. Missing is NaN, or the empty label."""
        column = self.schema[name]
        if column.type == "category":
            keys = level_keys(self.categories[name]) if name in self.categories else []
            as_written = [key for key in keys if key != as_code(key) or key in MISSING_WORDS]
            node: Node = ["label", self._read(name, "text"), ["texts", *filter(None, as_written)]]
        else:
            node = self._time(column) if column.type == "time" else self._number(column)
        return ["named", f"x {name}", node]

    def is_missing(self, name: str) -> Node:
        if self.schema[name].type == "category":
            return ["same", self.cell(name), ""]
        return ["missing", self.cell(name)]

    @cached_property
    def kept_numbers(self) -> set[float]:
        """Those that the user has said are no missing codes."""
        options = self.schema.options
        return {*map(as_number, options.not_missing), *options.replacements().values()}

    def _read(self, name: str, holds: str) -> Node:
        return ["cell", name, self.columns.setdefault(name, holds)]

    def _number(self, column: Column) -> Node:
        if column.is_change:
            alike = (e for e in self.schema if (e.source, e.lag) == (column.source, column.lag))
            earlier = next(each.name for each in alike if not each.is_change)
            return ["sum", self.cell(column.made_from[0]), ["product", -1.0, self.cell(earlier)]]
        node, options = self._read(column.name, "number"), self.schema.options
        for word, number in options.replacements().items():
            if math.isfinite(as_number(word)):
                node = ["swap", node, as_number(word), number]
        codes = {each for each in map(as_number, options.missing) if math.isfinite(each)}
        if caseless(column.source or column.name) not in map(caseless, options.not_missing):
            codes |= set(column.missing) - self.kept_numbers
            if any(map(math.isfinite, column.plausible)):
                node = ["unless_code", node, *column.plausible]
            if all(map(math.isfinite, limits := possible_limits(*column.range))):
                node = ["unless_outside", node, *limits]
        return ["unless_among", node, ["numbers", *sorted(codes)]] if codes else node

    def _time(self, column: Column) -> Node:
        names = column.parts or {"date": column.name}
        parts = {part: self._part(part, name) for part, name in names.items()}
        if "date" in parts:
            self.dates[names["date"]], day = column, parts["date"]
        elif "day of year" in parts and not parts.keys() >= {"month", "day"}:
            day = ["days_of", parts["year"], 1.0, parts["day of year"]]
        else:
            day = ["days_of", parts["year"], parts["month"], parts.get("day", 1.0)]
        seconds = [["product", float(n), parts[p]] for p, n in SECONDS_IN.items() if p in parts]
        if "hhmm" in parts:  # 1430 is 14 times 100 minutes and 30, which is 14 times 40 too many
            hours = ["floor", ["ratio", parts["hhmm"], 100.0]]
            seconds.append(["product", 60.0, ["sum", parts["hhmm"], ["product", -40.0, hours]]])
        seconds += [parts["clock"]] if "clock" in parts else []
        return ["sum", day, ["ratio", ["sum", *seconds], float(DAY)]] if seconds else day

    def _part(self, part: str, name: str) -> Node:
        if name not in self.categories or part == "date":
            return self._read(name, part if part in ("date", "clock") else "number")
        own = {
            key: _MONTHS.get(key[:3], as_number(key)) for key in level_keys(self.categories[name])
        }
        known = {str(number): number for number in range(32)} | _MONTHS | own
        words = ["table", f"words of {name}", ["texts", *known]]
        numbers = ["table", f"numbers of {name}", ["numbers", *known.values(), math.nan]]
        return ["item", numbers, ["place_of", self.cell(name), words]]
