"""The one way from a table to a model's predictors, in training and ever after."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.preprocessing.lags import History
from toolkit.preprocessing.neighbourhoods import in_window, refuse_other_grid
from toolkit.schema.codes import note_codes
from toolkit.schema.columns import Column, Schema
from toolkit.schema.reading import Cells, Codes, read_column, words_in_force
from toolkit.tables import ReadOptions, Source, Table, read_new_rows
from toolkit.text import counted, listed


@dataclass(frozen=True, eq=False)
class Predictors:
    """Rows that have been read by a schema. A model takes them as they are."""

    frame: pd.DataFrame
    """Indexed by the file's own row numbers, which errors then name."""
    notes: list[str] = field(default_factory=list)
    history: History | None = None
    """Where lags were made."""

    def take(self, rows: Array) -> Self:
        return replace(self, frame=self.frame.iloc[rows], history=None)


def open_table(
    schema: Schema, source: Source, options: ReadOptions | None, needed: Collection[str]
) -> Table:
    """Open a later table, empty rows and all, as the training table was opened."""
    options = words_in_force(schema.options, options or ReadOptions())
    members = [name for name in schema.members if name in needed]

    def check(table: Table) -> None:
        refuse_other_grid(table, schema, needed)
        for name in needed:
            if name not in members and not table.has(name):
                for each in schema[name].made_from:
                    table.find(each)
        if members and not any(map(table.has, members)):
            table.find(members[0])

    return read_new_rows(source, options, schema.options, check)


def read_predictors(
    schema: Schema,
    table: Table,
    needed: Collection[str] | None = None,
    history: History | None = None,
) -> Predictors:
    """Read the predictors that are `needed`, by default all. The others are left missing.

    A lag is made from earlier rows, unless the table already has a column of its name. Recent
    errors need the target too, and `cases/baselines.py` fills them in.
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
        if not column.source or table.has(column.name):
            return in_table(column)
        if column.window:
            return in_window(table, schema, column, in_table(schema[column.source]))
        history = history or History.read(table, schema)
        return history.lagged(column, in_table(schema[column.source]))

    def is_read(column: Column) -> bool:
        is_absent = {"member", "recent"} & {*column.roles} and not table.has(column.name)
        return not is_absent and (needed is None or column.name in needed)

    nothing = np.broadcast_to(np.nan, len(table))
    columns = {each.name: cells(each) if is_read(each) else nothing for each in schema.predictors}
    frame = pd.DataFrame(columns, index=table.row_numbers, copy=False)
    own = [
        n for n in frame if n in codes or (n in schema.members and (needed is None or n in needed))
    ]
    return Predictors(frame, note_codes(codes) + _note_missing(frame, own, schema.members), history)


def _note_missing(frame: pd.DataFrame, names: list[str], members: Collection[str]) -> list[str]:
    counts = {name: count for name in names if (count := int(frame[name].isna().sum()))}
    notes = []
    if short := [name for name in members if counts.pop(name, 0)]:
        notes.append(f"Where a member is missing, as in {listed(short)}, the others count.")
    if total := sum(counts.values()):
        notes.append(f"Filled in {counted(total, 'missing value')}, in {listed(counts)}.")
    return notes
