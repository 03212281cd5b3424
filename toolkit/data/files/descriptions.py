"""Columns that describe a table's values, as a unit, a depth or a statistic does."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, listed, words
from toolkit.data.columns import suggests_station
from toolkit.data.files.cells import names_member
from toolkit.data.files.keyed import comparable, degree_columns
from toolkit.data.files.stacks import ColumnRows, assemble, columns_named
from toolkit.data.files.table import Table
from toolkit.data.identity import LEVELS, InUse
from toolkit.data.leads import dated_columns
from toolkit.data.times import lead_column
from toolkit.data.units import are_same, conversion, is_unit

_COLUMN_OF_UNITS = re.compile(r"(measurement )?units?( (name|code|of measure))?|uom")
_IN_BRACKETS = re.compile(r"[(\[]((?:0\.0*1 ?)?[^\d()[\]][^()[\]]*)[)\]]$")
_MOST_VALUES = {"category": 3, "number": 1, "duration": 1}
_MOST_NAMED = 8


def unit_column(table: Table) -> str | None:
    names = (
        name for name in table.distinct_columns if _COLUMN_OF_UNITS.fullmatch(" ".join(words(name)))
    )
    return next((name for name in names if table.kind(name) == "category"), None)


def units_in_cells(table: Table) -> dict[str, list[str]]:
    """Give what a column such as `unit` says of `value`, or of the table's only measurement."""
    if not (unit := unit_column(table)):
        return {}
    names = [name for name in table.distinct_columns if caseless(name).split(".")[-1] == "value"]
    measured = [name for name in names or _other_columns(table) if table.kind(name) == "number"]
    return {measured[0]: sorted(_labels(table, unit))} if len(measured) == 1 else {}


def without_unit_column(table: Table, in_use: InUse) -> Table:
    """One that has given a column its unit is spent, as a row of units is."""
    unit = unit_column(table)
    is_spent = any(n in table.units and len(u) == 1 for n, u in units_in_cells(table).items())
    if not is_spent or unit in columns_named(table, [*in_use.others, *table.options.categorical]):
        return table
    rows = np.arange(len(table))
    columns = {n: ColumnRows(table, n, rows) for n in table.distinct_columns if n != unit}
    return assemble(table, rows, columns, table.name, notes=table.notes)


def unit_in_header(name: str) -> str | None:
    match = _IN_BRACKETS.search(name)
    return match[1].strip() if match and is_unit(match[1].strip()) else None


def units_in_headers(tables: Sequence[Table], in_use: InUse) -> dict[str, str]:
    """Read headers such as `obs (degC)`, where they put the scored columns in different units.

    Brackets hold other things too, so only units that convert into each other count, and those
    of columns that a model learned in some unit.
    """
    scored = [in_use.observed, *in_use.forecasts]
    names = [name for table in tables for name in columns_named(table, scored)]
    unstated = [name for name in names if not any(name in table.units for table in tables)]
    found = {name: unit for name in unstated if (unit := unit_in_header(name))}
    stated = [table.units[name] for table in tables for name in names if name in table.units]
    units = {*found.values(), *stated} if found else ()
    scales = {conversion(*pair) for pair in permutations(units, 2)}
    learned = {name: unit for name in in_use.units if (unit := unit_in_header(name))}
    return learned | (found if None not in scales and scales - {(1, 0)} else {})


def refuse_mixed_units(observed: ColumnRows, forecast: ColumnRows) -> None:
    """Where the unit changes from row to row, each pair of values must have one."""
    sides, units = (observed, forecast), []
    mixed = [side for side in sides if _has_mixed_units(side)]
    if not mixed:
        return
    for table, name, rows in sides:
        column = None if name in table.units else unit_column(table)
        units.append(table.labels(column)[rows] if column else [table.units.get(name)] * len(rows))
    pairs = set(zip(*units, strict=True))
    if not all(first and second and are_same(first, second) for first, second in pairs):
        table, name, _ = mixed[0]
        raise ToolkitError(
            f"{table.name} has {name!r} in {listed(units_in_cells(table)[name])}, and not every "
            "forecast states the unit of its observation. Convert each table to one unit."
        )


def _has_mixed_units(values: ColumnRows) -> bool:
    found = units_in_cells(values.table).get(values.name, [])
    return values.name not in values.table.units and not all(are_same(found[0], u) for u in found)


def note_descriptions(
    tables: Sequence[Table], in_use: InUse, keys: Collection[str] = ()
) -> list[str]:
    """Show what joined tables say of their values in columns that nothing reads.

    No list of names could hold them all, so they are known by being constant, or nearly so, in
    some table. Another table's column of that name is then shown however much it varies.
    """
    found = defaultdict[str, list[tuple[Table, str]]](list)
    for table in tables:
        taken = columns_named(table, [in_use.observed, *in_use.forecasts, *in_use.others])
        if (unit := unit_column(table)) and (table.units or units_in_cells(table)):
            taken.append(unit)
        for name in _other_columns(table):
            if table.kind(name) in _MOST_VALUES and name not in taken and name not in keys:
                found[caseless(name)].append((table, name))
    said = [
        f"{name!r} is {listed(_labels(table, name))} in {table.name}"
        for alike in found.values()
        if any(_describes(*column) for column in alike)
        if len(alike) == 1 or len({frozenset(comparable(*column).dropna()) for column in alike}) > 1
        for table, name in alike
    ]
    return (
        [f"Values are paired whatever these say: {'; '.join(said[:_MOST_NAMED])}."] if said else []
    )


def _describes(table: Table, name: str) -> bool:
    if caseless(name) in {*LEVELS, "depth"}:
        return True
    most = _MOST_VALUES[table.kind(name)]
    # The first rows spare a long column of measurements from being read as labels.
    may_be_few = len(table.stored(name)[:100].drop_null().unique()) <= 2 * most < len(table)
    return may_be_few and 0 < comparable(table, name).nunique() <= most


def _other_columns(table: Table) -> list[str]:
    """List those that say neither when nor where."""
    times = [name for date in dated_columns(table) for name in date.made_from]
    keys = {*times, lead_column(table), *degree_columns(table)}
    names = (name for name in table.distinct_columns if name not in keys)
    return [name for name in names if not (suggests_station(name) or names_member(name))]


def _labels(table: Table, name: str) -> list[str]:
    return list(pd.Series(table.labels(name)).dropna().unique())
