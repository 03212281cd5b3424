"""Which rows are not independent, and so must stay together in folds and in resamples."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.history import History
from toolkit.cases.neighbours import neighbour_blocks
from toolkit.cases.selection import Selection, listed
from toolkit.cases.times import find_timeline
from toolkit.errors import ToolkitError
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import DEFAULT_FOLDS, TimeBlocks, time_blocks
from toolkit.model_selection.resampling import units_in_time
from toolkit.tables import Table
from toolkit.targets.base import Target

_FEWEST_BLOCKS, _MOST_BLOCKS = 10, 100
_OVERRIDE = "--shuffle overrides this."
Dependence = tuple[Array | None, TimeBlocks | None, list[str]]


def dependence(table: Table, selection: Selection, rows: Array) -> Dependence:
    """The groups of the given rows, the splitter if time orders them, and what to tell the user."""
    groups, notes = None, []
    if selection.groups:
        name = table.find(selection.groups)
        values = _in_order(table, name) if table.kind(name) == "date" else _codes(table, name)
        groups = _complete(table, [name], values, rows, "group")
        notes.append(f"Rows are kept together in {groups.max() + 1:,} groups by {name!r}.")
    if selection.time:
        names = [table.find(selection.time)]
        moments = _in_order(table, names[0])
    elif not (selection.groups or selection.shuffle) and (timeline := find_timeline(table)):
        names, moments = list(timeline.columns.values()), timeline.times
    else:
        return groups, None, notes

    times = _complete(table, names, moments, rows, "time (--shuffle ignores time)")
    if groups is not None:
        times = _episodes(times, groups)
    count = min(max(math.isqrt(times.max() + 1), _FEWEST_BLOCKS), _MOST_BLOCKS)
    blocks = time_blocks(times, count - count % DEFAULT_FOLDS)
    note = f"Neighbours in time are kept together, in {blocks.max() + 1} blocks of time by "
    note += f"{listed(names)}." if selection.time else f"{listed(names)}. {_OVERRIDE}"
    return blocks, TimeBlocks(), [*notes, note]


def dependence_ahead(history: History, rows: Array) -> Dependence:
    """As `dependence`. The groups are the times in seconds, from which a gap can be measured."""
    seconds = history.times[rows].astype("datetime64[s]").astype(np.int64)
    cv = TimeBlocks(gap=history.gap)
    blocks = len(np.unique(np.asarray(units_in_time(seconds, cv))))
    names = listed(history.ahead.time.values())
    note = f"Neighbours in time are kept together, in {blocks} blocks of time by {names}."
    return seconds, cv, [note]


def with_neighbours_together(
    data: Dataset, selection: Selection, target: Target
) -> tuple[Dataset, list[str]]:
    """Rows with neither groups nor times get groups, if neighbours are near copies."""
    if data.groups is not None or selection.shuffle:
        return data, []
    blocks = neighbour_blocks(data.X, data.y, target)
    if blocks is None:
        return data, []
    note = (
        "No time was found, but neighbouring rows are near copies, so they are kept together in "
        f"{blocks.max() + 1} blocks. {_OVERRIDE}"
    )
    return replace(data, groups=blocks), [note]


def row_times(table: Table, selection: Selection, rows: Array) -> Array | None:
    """The rows' dates, whether or not they order the folds."""
    if selection.time and table.kind(selection.time) == "date":
        return np.asarray(table.times(selection.time)[rows])
    # Dates that the folds need have been read already, and any fault in them reported.
    with suppress(ToolkitError):
        if timeline := find_timeline(table):
            return np.asarray(timeline.times[rows])
    return None


def _codes(table: Table, name: str) -> Array:
    """Group names may mix numbers and words, and may be too long for a float."""
    labels = pd.Series(table.labels(name), dtype="str").str.casefold()
    return np.asarray(labels.where(labels.notna()), dtype=object)


def _in_order(table: Table, name: str) -> Array:
    if table.kind(name) in ("number", "identifier"):
        return table.numbers(name)
    return table.times(name)


def _complete(table: Table, names: list[str], values: Array, rows: Array, role: str) -> Array:
    """Ranks from 0, for rows that must all have a value."""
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
