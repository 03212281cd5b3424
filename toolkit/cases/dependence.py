"""Which rows are not independent, and so must stay together in folds and in resamples."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd

from toolkit.cases.selection import Selection
from toolkit.core.arrays import Array
from toolkit.core.folds import DEFAULT_FOLDS, TimeBlocks, time_blocks
from toolkit.errors import ToolkitError
from toolkit.tables import Table

_FEWEST_BLOCKS, _MOST_BLOCKS = 10, 100


def dependence(
    table: Table, selection: Selection, rows: Array
) -> tuple[Array | None, TimeBlocks | None, list[str]]:
    """The groups of the given rows, the splitter if time orders them, and what to tell the user."""
    groups, notes = None, []
    if selection.groups:
        name = table.find(selection.groups)
        values = _in_order(table, name) if table.kind(name) == "date" else _codes(table, name)
        groups = _complete(table, name, values, rows, "group")
        notes.append(f"Rows are kept together in {groups.max() + 1:,} groups by {name!r}.")
    time = table.find(selection.time) if selection.time else None
    if not (time or selection.groups or selection.shuffle):
        time = next((name for name in table.columns if _is_varying_date(table, name)), None)
    if time is None:
        return groups, None, notes

    times = _complete(table, time, _in_order(table, time), rows, "time (--shuffle ignores time)")
    if groups is not None:
        times = _episodes(times, groups)
    count = min(max(math.isqrt(times.max() + 1), _FEWEST_BLOCKS), _MOST_BLOCKS)
    blocks = time_blocks(times, count - count % DEFAULT_FOLDS)
    notes.append(
        f"Neighbours in time are kept together, in {blocks.max() + 1} blocks of time by {time!r}."
        + " --shuffle overrides this." * (not selection.time)
    )
    return blocks, TimeBlocks(), notes


def row_times(table: Table, selection: Selection, rows: Array) -> Array | None:
    """The rows' dates, whether or not they order the folds."""
    names = [selection.time] if selection.time else table.columns
    for name in names:
        with suppress(ToolkitError):
            if _is_varying_date(table, name):
                return table.times(name)[rows]
    return None


def _is_varying_date(table: Table, name: str) -> bool:
    return table.kind(name) == "date" and pd.Series(table.labels(name)).nunique() > 1


def _codes(table: Table, name: str) -> Array:
    """Group names may mix numbers and words, and may be too long for a float."""
    labels = pd.Series(table.labels(name), dtype="str").str.casefold()
    return np.asarray(labels.where(labels.notna()), dtype=object)


def _in_order(table: Table, name: str) -> Array:
    if table.kind(name) in ("number", "identifier"):
        return table.numbers(name)
    return table.times(name)


def _complete(table: Table, name: str, values: Array, rows: Array, role: str) -> Array:
    """Ranks from 0, for rows that must all have a value."""
    ranks: Array = pd.factorize(values[rows], sort=True)[0]
    if (ranks < 0).any():
        row = table.row_number(rows[ranks.argmin()])
        raise ToolkitError(f"{table.name}, row {row}, column {name!r}: the row has no {role}.")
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
