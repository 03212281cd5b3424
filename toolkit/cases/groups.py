"""Which of a table's rows stay together in folds and resamples: as declared, or as found."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.dependence import find_dependence, share_their_days
from toolkit.model_selection.folds import DEFAULT_FOLDS, TimeBlocks
from toolkit.model_selection.grouping import blocks_of_time, independent_units
from toolkit.preprocessing.lags import History
from toolkit.schema.columns import Schema
from toolkit.schema.inference import describe
from toolkit.schema.reading import read_column
from toolkit.schema.selection import Selection
from toolkit.schema.spans import Span
from toolkit.schema.times import read_times
from toolkit.tables import Table
from toolkit.text import listed

_OVERRIDE = "--shuffle overrides this."
_NEARLY_ALL = 0.9


def declared_groups(
    table: Table, selection: Selection, schema: Schema, rows: Array, history: History | None
) -> tuple[Array | None, TimeBlocks | None, list[str]]:
    """Group some rows by `--groups` and by their time. Also give the splitter, and notes."""
    groups, notes, time = None, [], schema.with_role("time")
    if selection.groups:
        name = table.find(selection.groups)
        if table.kind(name) == "date":
            values = table.times(name)
        else:  # names may mix numbers and words, and may be too long for a float
            values = pd.Series(table.labels(name), dtype="str").str.casefold().to_numpy(object)
        groups = _ranks(table, [name], values, rows, "group")
        notes.append(f"Rows are kept together in {groups.max() + 1:,} groups by {name!r}.")
    is_by_time = bool(selection.time and not history) or not (selection.groups or selection.shuffle)
    if not (time and is_by_time):
        return groups, None, notes
    if schema.delay:
        moments = read_times(table, time).tz_localize(None).to_numpy("datetime64[s]")
        _ranks(table, time.made_from, moments, rows, "time")
        gap = Span.parse(schema.delay, "--delay").seconds - 1  # as a row that old is known
        return moments[rows].astype(np.int64), TimeBlocks(gap=gap), notes
    if history:
        blocks, cv = _in_seconds(history, rows)
    else:
        moments = read_column(table, time)[0]
        times = _ranks(table, time.made_from, moments, rows, "time (--shuffle ignores time)")
        blocks, cv = (
            blocks_of_time(times if groups is None else _episodes(times, groups)),
            TimeBlocks(),
        )
    count = len(np.unique(independent_units(rows, blocks, cv)))
    note = f"Neighbours in time are kept together, in {count} blocks of time by "
    note += f"{listed(time.made_from)}." + ("" if selection.time or history else f" {_OVERRIDE}")
    return blocks, cv, [*notes, note]


def with_shared_days(
    data: Dataset, times: Array, history: History | None, rows: Array
) -> tuple[Dataset, list[str]]:
    """Hold days out too, where the declared groups share them and their outcomes with them."""
    assert data.groups is not None
    if np.isnat(times).any() or not share_their_days(times, data.y, data.groups):
        return data, []
    blocks, cv = blocks_of_time(times.astype("datetime64[D]")), TimeBlocks()
    note = "Rows of one day go together across the groups, so blocks of time are held out as well."
    firsts = _firsts(blocks, data.groups)
    if (firsts == blocks).mean() > _NEARLY_ALL and not history:  # as for storms
        return replace(data, groups=firsts, cv=cv), [f"{note} {_OVERRIDE}"]
    if history:
        blocks, cv = _in_seconds(history, rows)
    crossed = replace(data, groups=blocks, cv=cv, crossed=data.groups)
    return crossed, [note if history else f"{note} {_OVERRIDE}"]


def with_found_groups(
    data: Dataset, columns: pd.DataFrame, stations: Array | None
) -> tuple[Dataset, tuple[str, ...], list[str]]:
    """Group rows that have no time as the data shows. Also give the columns followed, and notes."""
    recurring = [each for each in (stations, data.groups) if each is not None]
    found = find_dependence(columns, data.y, recurring)
    if not found:
        return data, (), []
    count, names = found.groups.max() + 1, listed(found.columns)
    what = f"Rows that are alike in {names}" if names else "Neighbouring rows"
    note = f"{what} have like outcomes, so they are kept together, in {count:,} groups."
    if len(found.columns) == 1:
        note += f" If its values return in new rows, as stations do, give --station {names}."
    if data.groups is None:
        return replace(data, groups=found.groups), found.columns, [f"{note} {_OVERRIDE}"]
    pairs = (found.groups, data.groups), (data.groups, found.groups)
    if any((_firsts(a, b) == a).mean() > _NEARLY_ALL / 2 for a, b in pairs):
        return data, (), []  # one grouping lies within the other
    crossed = replace(data, groups=found.groups, crossed=data.groups)
    return crossed, found.columns, [f"{note} {_OVERRIDE}"]


def other_columns(table: Table, taken: Collection[str], rows: Array) -> dict[str, object]:
    """Read the columns that are not used. A storm's name still tells which rows are one storm."""
    found: dict[str, object] = {}
    for name in table.distinct_columns:
        with suppress(ToolkitError):
            if name not in taken and table.kind(name) in ("number", "category", "identifier"):
                found[name] = read_column(table, describe(table, name))[0][rows]
    return found


def _firsts(values: Array, groups: Array) -> Array:
    return np.asarray(pd.Series(values).groupby(groups).transform("min"))


def _in_seconds(history: History, rows: Array) -> tuple[Array, TimeBlocks]:
    """Times from which a gap as long as the lead can be measured."""
    return history.times[rows].astype("datetime64[s]").astype(np.int64), TimeBlocks(gap=history.gap)


def _ranks(table: Table, names: list[str], values: Array, rows: Array, role: str) -> Array:
    """From 0, for rows that must all have a value."""
    ranks: Array = pd.factorize(values[rows], sort=True)[0]
    if (ranks < 0).any():
        row = table.row_number(rows[ranks.argmin()])
        raise ToolkitError(
            f"{table.name}, row {row}, column {listed(names)}: the row has no {role}."
        )
    return ranks


def _episodes(times: Array, groups: Array) -> Array:
    """Ranks of the stretches of time that no group straddles."""
    extent = pd.Series(times).groupby(groups).agg(["min", "max"]).sort_values("min")
    begins = extent["min"] > extent["max"].cummax().shift(fill_value=-1)
    if begins.sum() < DEFAULT_FOLDS:
        raise ToolkitError(
            "The groups overlap in time, so no folds can keep both groups and blocks of time "
            "whole. Give --groups or --time, not both."
        )
    return np.asarray((begins.cumsum() - 1).sort_index().to_numpy()[groups])
