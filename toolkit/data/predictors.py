"""The one way from a table to a model's predictors, in training and ever after."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import Comparison, caseless, counted, listed
from toolkit.data.columns import Cells, Codes, read_column, words_in_force
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, read_new_rows
from toolkit.data.files.table import Table
from toolkit.data.grids.grid import CELL
from toolkit.data.identity import EVERYTHING, LIKE_PERIODS, InUse, levels_differ
from toolkit.data.lags import History
from toolkit.data.leads import hours_of_period
from toolkit.data.options import several
from toolkit.data.schema import Column, Schema, note_codes
from toolkit.data.times import lead_labels
from toolkit.data.units import are_same

if TYPE_CHECKING:
    from toolkit.data.grids.variables import Variable

_SAME_SPACING = 0.2  # parts of one projected grid differ a little in degrees


def window_columns(
    source: Column, windows: Sequence[int], event: Comparison | None
) -> Iterator[Column]:
    """Describe the mean and the maximum in each window, and the share that passes `event`."""
    statistics = {"mean": "mean", "max": "max"}
    if event:
        statistics[f"share {event}"] = str(event)
    for window in (size for size in windows if size > 1):
        for words, statistic in statistics.items():
            plain = Column(f"{source.name} {words} in {window}", source=source.name)
            yield replace(plain, window=window, statistic=statistic)


def in_window(table: Table, schema: Schema, column: Column, source: Cells) -> Array:
    """Make a predictor from its source's values around each cell."""
    grid = table.grid
    if not grid or len(grid.space.dims) < 2:
        raise ToolkitError(f"The model reads neighbourhoods, and {table.name} is no grid.")
    theirs, ours = grid.space.spacing, schema.spacing
    if theirs and ours and not math.isclose(theirs, ours, rel_tol=_SAME_SPACING):
        raise ToolkitError(
            f"The cells of {table.name} are {theirs:.3g} apart, and those that the model's windows "
            f"count were {ours:.3g} apart. Regrid it first."
        )
    return grid.places.statistic(np.asarray(source), column.window, column.statistic or "")


def note_windows(schema: Schema) -> list[str]:
    windowed = [column for column in schema.predictors if column.window]
    if not windowed:
        return []
    sources, windows, statistics = (
        dict.fromkeys(getattr(column, key) for column in windowed)
        for key in ("source", "window", "statistic")
    )
    kinds = ", ".join(name if name.isalpha() else f"share {name}" for name in statistics)
    return [f"Also the {kinds} of {listed(sources, 20)} in windows of {listed(windows)} cells."]


def refuse_other_grid(table: Table, schema: Schema, needed: Collection[str]) -> None:
    """Hold a later grid to the cells, units, levels and periods of training."""
    if not table.grid:
        return
    if schema.lead or schema.lags:
        raise ToolkitError(f"The model follows rows in time, and {table.name} is a grid.")
    if CELL in needed and not table.has(CELL):
        raise ToolkitError(
            f"The model learned each cell of its training grid, and {table.name} is another grid. "
            f"Crop it to those cells, or fit with --drop {CELL}."
        )
    station, space = schema.with_role("station"), table.grid.space
    if station and station.name != CELL and (station.name in needed or schema.delay):
        is_named = table.has(station.name) and table.find(station.name) in space.coordinates
        if space.degrees and not (is_named or station.name in table.grid.variables):
            raise ToolkitError(
                f"The model knows its stations by {station.name!r}, which {table.name} lacks. Give "
                "a list of them, with that column and their latitudes and longitudes."
            )
    sources = {schema[name].source or name for name in needed}
    for column in schema:
        if (column.name in sources or "target" in column.roles) and table.has(column.name):
            name = table.find(column.name)
            if variable := table.grid.variable(name):
                _refuse_other_values(f"{table.name}: {name!r}", variable, column)


def _refuse_other_values(subject: str, variable: "Variable", column: Column) -> None:
    if not are_same(variable.units, column.stated_unit):
        raise ToolkitError(
            f"{subject} is in {variable.units!r}, and in training it was in "
            f"{column.stated_unit!r}. Convert it or, if they are one unit, give --units "
            f"'{column.name}={column.stated_unit}'."
        )
    if variable.level and column.level and levels_differ([variable.level, column.level]):
        raise ToolkitError(
            f"{subject} is at {variable.level}, and in training it was at {column.level}."
        )
    statistic = variable.pieces[0].statistic
    if statistic and column.statistic not in (None, statistic):
        raise ToolkitError(
            f"{subject} is a {statistic}, and in training it was a {column.statistic}."
        )
    _refuse_other_periods(subject, variable.hours, column)


def _refuse_unlearned_units(table: Table, schema: Schema) -> None:
    """If training stated no units, nothing says which of two is the model's."""
    target, baseline = schema.with_role("target"), schema.baseline
    if target and not target.stated_unit and baseline and baseline.form == "quantity":
        units = [
            table.unit(name) if table.has(name) else None for name in (target.name, baseline.first)
        ]
        if not are_same(*units):
            raise ToolkitError(
                f"{table.name} has {target.name!r} in {units[0]!r} and {baseline.first!r} in "
                f"{units[1]!r}, and training stated no units. Convert both to the one that it had."
            )


def _refuse_other_periods(subject: str, hours: float, column: Column) -> None:
    if max(hours, column.hours) > LIKE_PERIODS * min(hours, column.hours) > 0:
        raise ToolkitError(
            f"{subject} has periods of {hours:g} h, and in training they had {column.hours:g} h."
        )


@dataclass(frozen=True, eq=False)
class Predictors:
    """Rows that have been read by a schema. A model takes them as they are."""

    frame: pd.DataFrame
    """Indexed by the file's own row numbers, which errors then name."""
    notes: list[str] = field(default_factory=list)
    history: History | None = None
    """Where lags were made."""
    stray_observations: str | None = None
    """What shows that the observations that they were made from are in other units."""

    def take(self, rows: Array) -> Self:
        return replace(self, frame=self.frame.iloc[rows], history=None)


def open_table(
    schema: Schema,
    source: Source,
    options: ReadOptions | None,
    needed: Collection[str],
    named: InUse = EVERYTHING,
) -> Table:
    """Open a later table, empty rows and all, as the training table was opened."""
    options = words_in_force(schema.options, options or ReadOptions())
    members = [name for name in schema.members if name in needed]

    def check(table: Table) -> None:
        refuse_other_grid(table, schema, needed)
        _refuse_unlearned_units(table, schema)
        if (time := schema.with_role("time")) and time.hours:
            _refuse_other_periods(table.name, hours_of_period(table, time), time)
        for name in needed:
            if name not in members and not table.has(name):
                for source_name in schema[name].made_from:
                    table.find(source_name)
        if members and not any(map(table.has, members)):
            table.find(members[0])

    in_use = read_by_model(schema, needed, named)
    forecasts = [*named.forecasts, *(schema.baseline.columns if schema.baseline else ())]
    in_use = replace(in_use, forecasts=forecasts, optional=several(in_use.observed))
    return read_new_rows(source, options, schema.options, check, in_use)


def read_by_model(schema: Schema, needed: Collection[str], named: InUse) -> InUse:
    """Add a model's columns to those that options name. A row to forecast needs no observation."""
    target, time, station = (schema.with_role(role) for role in ("target", "time", "station"))
    observed = named.observed or (target.name if target else None)
    units = {column.name: column.stated_unit for column in schema if column.stated_unit}
    if target and observed and target.stated_unit:
        units[observed] = target.stated_unit
    return replace(
        named,
        observed=observed,
        others=[*named.others, *(source for name in needed for source in schema[name].made_from)],
        takes_rest=False,
        units=units,
        is_learned=True,
        time=named.time or (",".join(time.made_from) if time else None),
        station=named.station or (station.name if station else None),
    )


def read_predictors(
    schema: Schema,
    table: Table,
    needed: Collection[str] | None = None,
    history: History | None = None,
) -> Predictors:
    """Read the predictors that are `needed`, by default all. The others are left missing.

    A lag is made from earlier rows, unless the table already has a column of its name. Recent
    errors need the target too, and `recent_errors.py` fills them in.
    """
    read: dict[str, Cells] = {}
    codes: dict[str, Codes] = {}

    # Neither calls itself: that cycle would keep every piece of a large file in memory.
    def in_table(column: Column) -> Cells:
        if column.name not in read:
            read[column.name], codes[column.name] = read_column(table, column)
        return read[column.name]

    def cells(column: Column) -> Cells:
        nonlocal history
        if "lead" in column.roles and not table.has(column.name):
            return pd.Categorical(lead_labels(table, schema))
        if not column.source or table.has(column.name):
            return in_table(column)
        if column.window:
            return in_window(table, schema, column, in_table(schema[column.source]))
        history = history or History.read(table, schema)
        source = schema[column.source]
        return history.lagged(column, in_table(source), is_observed="target" in source.roles)

    def is_read(column: Column) -> bool:
        is_absent = {"member", "recent"} & {*column.roles} and not table.has(column.name)
        return not is_absent and (needed is None or column.name in needed)

    nothing = np.broadcast_to(np.nan, len(table))
    columns = {
        column.name: cells(column) if is_read(column) else nothing for column in schema.predictors
    }
    frame = pd.DataFrame(columns, index=table.row_numbers, copy=False)
    members = [name for name in schema.members if needed is None or name in needed]
    notes = []
    if members == schema.members and (others := _other_members(table, members)):
        values = np.column_stack([in_table(replace(schema[members[0]], name=n)) for n in others])
        frame[members] = _with_other_members(frame[members].to_numpy(float), values)
        notes.append(
            f"The model learned {counted(len(members), 'member')}, and not {listed(others)}. "
            "All count: a larger ensemble enters as that many of its quantiles."
        )
    elif unread := _named_like(table, schema):
        notes.append(
            f"The model learned {counted(len(schema.members), 'member')}, and does not read "
            f"{listed(unread)}. If those are members too, fit again with them."
        )
    given = [name for name in frame if name in codes or name in members]
    notes += note_codes(codes) + _note_missing(frame, given, schema.members)
    return Predictors(frame, notes, history)


def _other_members(table: Table, members: list[str]) -> list[str]:
    """List the members that a model's ensemble has here, and lacked in training."""
    for name, family in (table.grid.families if table.grid else table.families).items():
        if members and all(member.rpartition("_")[0] == name for member in members):
            return [member for member in family if member not in members]
    return []


def _named_like(table: Table, schema: Schema) -> list[str]:
    """List the unread columns that are numbered like members. Training may have left them out."""
    forms = {re.sub(r"\d+$", "#", caseless(name)) for name in schema.members}
    known = {caseless(column.name) for column in schema}
    unread = [name for name in table.distinct_columns if caseless(name) not in known]
    return [name for name in unread if re.sub(r"\d+$", "#", caseless(name)) in forms]


def _with_other_members(learned: Array, others: Array) -> Array:
    """Members are exchangeable, so evenly spaced quantiles of all can stand for the learned."""
    size, ranked = learned.shape[1], np.sort(np.hstack([learned, others]))
    present = np.maximum((~np.isnan(ranked)).sum(axis=1, keepdims=True), size)
    places = (np.arange(size) + 0.5) * present / size - 0.5
    low, high = (
        np.take_along_axis(ranked, to(places).astype(int), 1) for to in (np.floor, np.ceil)
    )
    has_others = ~np.isnan(others).all(axis=1, keepdims=True)
    return np.where(has_others, low + places % 1 * (high - low), learned)


def _note_missing(frame: pd.DataFrame, names: list[str], members: Collection[str]) -> list[str]:
    counts = {name: count for name in names if (count := int(frame[name].isna().sum()))}
    notes = []
    if short := [name for name in members if counts.pop(name, 0)]:
        notes.append(f"Where a member is missing, as in {listed(short)}, the others count.")
    if total := sum(counts.values()):
        notes.append(f"Filled in {counted(total, 'missing value')}, in {listed(counts)}.")
    return notes
