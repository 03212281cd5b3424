"""Tables made of other tables' cells: renamed, converted to one unit, or stacked.

Cells stay in their files until a column is asked for.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, matching, split_rule
from toolkit.data.columns import describe, read_column, suggests_station
from toolkit.data.files.cells import as_text, names_member
from toolkit.data.files.contents import Contents
from toolkit.data.files.table import Table
from toolkit.data.identity import (
    ABSENT,
    NAMES,
    VALID,
    InUse,
    names_within,
)
from toolkit.data.leads import (
    names_start,
    names_valid,
)
from toolkit.data.schema import Column
from toolkit.data.times import (
    names_lead,
)
from toolkit.data.units import SHARES, are_same, conversion, convert, names_anomaly, note_bare_units

_MOST_NOTES = 10


def columns_named(table: Table, texts: Sequence[str | None]) -> list[str]:
    """List those columns that some names, lists, patterns or rules mean, and this table has."""
    names = []
    for text in filter(None, texts):
        for part in [text] if table.has(text) else split_rule(text)[0].split(","):
            name = part if table.has(part) else part.partition("@")[0].strip()
            if table.has(name):
                names.append(table.find(name))
            else:
                names += table.families.get(name) or matching(name, table.distinct_columns)
    return names


class ColumnRows(NamedTuple):
    """Some rows of a table's column, with a missing value where the row is `ABSENT`."""

    table: Table
    name: str
    rows: Array

    def load(self) -> pa.Array:
        return _portable(self.table, self.name).take(pa.array(self.rows, mask=self.rows == ABSENT))


def _portable(table: Table, name: str) -> pa.Array:
    """A column's cells, in a form that does not depend on its file's decimal mark."""
    if table.decimal == "," and table.kind(name) == "number":
        return pa.array(table.numbers(name), from_pandas=True)
    return table.stored(name)


def assemble(
    like: Table,
    rows: Array,
    columns: Mapping[str, ColumnRows | Array],
    name: str,
    **facts: object,
) -> Table:
    """Make a table whose rows are numbered as some `rows` of another."""
    parts = list(columns.values())

    def load_column(position: int) -> pa.Array | Array:
        part = parts[position]
        return part.load() if isinstance(part, ColumnRows) else pa.array(part, from_pandas=True)

    def origin(position: int, row: int) -> tuple[str, int]:
        part = parts[position]
        if isinstance(part, ColumnRows):
            return part.table.origin(part.name, int(part.rows[row]))
        return name, like.row_number(int(rows[row]))

    units = {
        column: part.table.units[part.name]
        for column, part in columns.items()
        if isinstance(part, ColumnRows) and part.name in part.table.units
    }
    lines = like.row_numbers[rows]
    contents = Contents(list(columns), load_column, lines, [], origin=origin, units=units)
    return like.derived(name, replace(contents, **facts))  # type: ignore[arg-type]


def with_source_names(table: Table, in_use: InUse) -> Table:
    """Call `rain` `gfs.rain` where that is asked for, and the file's name or folder says gfs."""
    renamed: dict[str, str] = {}
    asked = [term.removeprefix("mean_") for term in in_use.terms if not table.has(term)]
    for name, column in names_within(table.name, asked).items():
        # A model that learned an ensemble asks for each member.
        meant = columns_named(table, [column]) or columns_named(table, [column.rpartition("_")[0]])
        renamed |= {old: f"{name.rpartition('.')[0]}.{old}" for old in meant}
    if not renamed:
        return table
    rows = np.arange(len(table))
    columns = {renamed.get(n, n): ColumnRows(table, n, rows) for n in table.distinct_columns}
    return assemble(table, rows, columns, table.name, notes=table.notes)


def common_units(tables: Sequence[Table], in_use: InUse) -> dict[str, str]:
    """Give each column the unit of the model, of the observations, or of its first table."""
    units = {caseless(n): unit for table in reversed(tables) for n, unit in table.units.items()}
    learned = {caseless(name): unit for name, unit in in_use.units.items()}
    observed = (learned if in_use.is_learned else units).get(caseless(in_use.observed or ""))
    for name in (caseless(n) for table in tables for n in columns_named(table, in_use.forecasts)):
        if observed and name in units.keys() - learned.keys() and units[name] not in SHARES:
            units[name] = observed if conversion(units[name], observed) else units[name]
    return units | learned


def in_units(table: Table, units: Mapping[str, str], in_use: InUse) -> Table:
    """Convert the columns in use for which the table's row of units states another."""
    if any(map(names_member, table.columns)):  # a model learned `fc` as `fc_1` and so on
        families = {name.rpartition("_")[0]: unit for name, unit in in_use.units.items()}
        families = {name: unit for name, unit in families.items() if name not in in_use.units}
        units, in_use = {**units, **families}, replace(in_use, others=[*in_use.others, *families])
    units = {caseless(name): unit for name, unit in units.items()}
    converted, stated, notes = {}, dict(table.units), list(table.notes)
    for name in columns_in_use(table, in_use) if stated else ():
        old, new = stated.get(name), units.get(caseless(name))
        if not (old and new) or are_same(old, new):
            continue
        if not (scale := conversion(old, new)):
            raise ToolkitError(
                f"{name!r} is in {old!r} in {table.name}, and elsewhere in {new!r}. Convert it or, "
                "if they are one unit, write them alike."
            )
        offset = 0 if names_anomaly(name) else scale[1]
        converted[name], stated[name] = convert(measurements(table, name), scale[0], offset), new
        notes.append(f"Converted {name!r} from {old!r} to {new!r}.")
    if not converted:
        return table
    rows = np.arange(len(table))
    columns = {name: ColumnRows(table, name, rows) for name in table.distinct_columns}
    return assemble(table, rows, columns | converted, table.name, notes=notes, units=stated)


def measurements(table: Table, name: str) -> Array:
    return np.asarray(read_column(table, describe(table, name, "number"))[0])


def columns_in_use(table: Table, in_use: InUse) -> list[str]:
    names = columns_named(table, [in_use.observed, *in_use.forecasts, *in_use.others])
    if in_use.takes_rest:
        dropped = columns_named(table, in_use.dropped)
        rest = (name for name in table.distinct_columns if name not in dropped)
        names += [name for name in rest if table.kind(name) == "number"]
    return names


def continuations(tables: Sequence[Table], in_use: InUse) -> list[list[Table]]:
    """Group the tables that hold more of the same.

    Those have the same keys. They also share a column that is scored, or one has all the columns
    of the other, as the past has those of today.
    """
    paths = Counter(table.name for table in tables)
    if twice := [path for path, count in paths.items() if count > 1]:
        raise ToolkitError(f"{twice[0]} is given twice.")
    layouts = [frozenset(map(caseless, table.columns)) for table in tables]
    scored = {
        layout: set(map(caseless, columns_named(table, [in_use.observed, *in_use.forecasts])))
        for layout, table in dict(zip(layouts, tables, strict=True)).items()
    }

    def are_alike(first: frozenset[str], second: frozenset[str]) -> bool:
        is_related = first <= second or second <= first or bool(scored[first] & scored[second])
        return is_related and not any(map(_names_key, first ^ second))

    links = np.array([[are_alike(first, second) for second in scored] for first in scored])
    numbers = dict(zip(scored, scipy.sparse.csgraph.connected_components(links)[1], strict=True))
    groups = defaultdict(list)
    for layout, table in zip(layouts, tables, strict=True):
        groups[numbers[layout]].append(table)
    return list(groups.values())


def _names_key(name: str) -> bool:
    is_time = name in NAMES[VALID] or names_start(Column(name)) or names_valid(Column(name))
    return is_time or suggests_station(name) or names_member(name) or names_lead(name)


def stack(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    spellings = [{caseless(name): name for name in table.distinct_columns} for table in tables]
    names: dict[str, str] = {}
    for spelling in spellings:
        names = names | spelling | names
    keys, firsts = list(names), np.cumsum([0, *map(len, tables)])

    @cache
    def load_column(position: int) -> pa.Array:
        parts = [
            _portable(table, spelling[keys[position]])
            if keys[position] in spelling
            else pa.nulls(len(table))
            for table, spelling in zip(tables, spellings, strict=True)
        ]
        return _concatenate(parts)

    def origin(position: int, row: int) -> tuple[str, int]:
        number = int(np.searchsorted(firsts, row, "right")) - 1
        return tables[number].name, tables[number].row_number(row - firsts[number])

    notes = list(dict.fromkeys(note for table in tables for note in table.notes))[:_MOST_NOTES]
    rows = range(1, firsts[-1] + 1)
    units = {names[caseless(name)]: unit for table in tables for name, unit in table.units.items()}
    for name, unit in units.items():
        stating = [t for t in tables if not t.has(name) or t.find(name) in t.units]
        if bare := [table.name for table in tables if table not in stating]:
            notes.append(note_bare_units(name, bare, unit))
    contents = Contents(list(names.values()), load_column, rows, notes, origin=origin, units=units)
    return tables[0].derived(f"{tables[0].name} (and {len(tables) - 1:,} more)", contents)


def _concatenate(parts: Sequence[pa.Array]) -> pa.Array:
    """Files may store one column as different types, which text can all hold."""
    types = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
    if len(types) > 1:
        parts, types = [as_text(part) for part in parts], {pa.large_string()}
    (shared,) = types
    return pa.concat_arrays(
        [part if part.type == shared else pa.nulls(len(part), shared) for part in parts]
    )
