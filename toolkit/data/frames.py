"""Arrays and data frames, as scikit-learn passes them, turned into typed rows."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, matching
from toolkit.data.columns import describe, refuse_doubtful, suggests_station, with_members
from toolkit.data.files.sources import Source, read_table
from toolkit.data.files.table import CellTypeError, Table
from toolkit.data.predictors import Predictors, read_predictors
from toolkit.data.schema import Schema
from toolkit.data.selection import several

Rows: TypeAlias = ArrayLike | Source | Predictors
"""Whatever a model can predict for."""
Members: TypeAlias = str | Sequence[str | int] | None
"""An ensemble's members: names, patterns such as "P*", or an array's column numbers."""


def has_names(X: object) -> bool:
    return isinstance(X, str | os.PathLike) or hasattr(X, "columns")


def as_frame(X: object, least_rows: int = 1) -> pd.DataFrame:
    """Give a data frame as it is, and an array as a frame that shares its memory."""
    from sklearn.utils import check_array  # here, as reading a table has no other use for it

    if hasattr(X, "columns"):
        frame = X if isinstance(X, pd.DataFrame) else read_table(X).cells()
        check_array(np.broadcast_to(0, frame.shape), ensure_min_samples=least_rows)
        return frame
    array = check_array(
        unmasked(X), dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows
    )
    if array.dtype == object and any(isinstance(cell, dict | list) for cell in array.flat):
        raise CellTypeError("Each cell of the argument must be a string, a number or a date.")
    return pd.DataFrame(array, columns=[f"x{k}" for k in range(array.shape[1])], copy=False)


def only_named(X: object, names: Sequence[str]) -> pd.DataFrame:
    """Take the columns that a model asks for by name. An array must hold just those, in order."""
    frame = as_frame(X, least_rows=2)
    if not names:
        return frame
    if not hasattr(X, "columns"):
        if frame.shape[1] != len(names):
            raise ToolkitError(f"The model reads {list(names)}: give a data frame, or just those.")
        return frame
    return frame[find_named(names, frame.columns)]


def find_named(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Spell each of the names as `columns` do."""
    spellings = {caseless(str(column)): column for column in columns}
    if lacking := [name for name in names if caseless(name) not in spellings]:
        raise ToolkitError(f"The model reads the column {lacking[0]!r}, which is not a predictor.")
    return [spellings[caseless(name)] for name in names]


def infer_predictors(
    frame: pd.DataFrame, ensemble: Members, *, at_face_value: bool
) -> tuple[Schema, pd.DataFrame]:
    """Describe and type a frame of which every column is a predictor.

    If the numbers will be taken `at_face_value`, one that may be a missing code is refused.
    """
    table = read_table(frame.reset_index(drop=True))
    for name in table.columns:
        if table.kind(name) == "other":
            table.labels(name)  # which raises, and says what the column holds
    columns = [describe(table, name) for name in table.columns]
    schema = Schema(tuple(with_members(columns, _member_names(ensemble, table))))
    for column in schema:
        if column.type == "category" and suggests_station(column.name):
            schema = schema.including(replace(column, roles=("station",)))
            break
    if at_face_value:
        for column in schema:
            refuse_doubtful(table, column)
    return schema, read_predictors(schema, table).frame


def _member_names(ensemble: Members, table: Table) -> list[str]:
    names = []
    for wanted in ensemble.split(",") if isinstance(ensemble, str) else several(ensemble):
        if table.has(wanted):
            names.append(table.find(wanted))
        elif wanted.isdigit() and int(wanted) < len(table.columns):
            names.append(table.columns[int(wanted)])
        elif matches := matching(wanted, table.columns):
            names += matches
        else:
            raise ToolkitError(f"The ensemble's member {wanted!r} is not among the predictors.")
    if ensemble is not None and len(set(names)) < 2:
        raise ToolkitError(f"An ensemble needs two members or more, and {ensemble!r} gives fewer.")
    return names


def as_column(y: ArrayLike, rows: int) -> Array:
    """Give the observations of so many rows as one flat array."""
    column = np.asarray(unmasked(y))
    if column.shape not in ((rows,), (rows, 1)):
        raise ToolkitError(f"y must be one column of {rows} values, not of shape {column.shape}.")
    return column.ravel()


def group_codes(groups: ArrayLike | None, rows: int) -> Array | None:
    """Keep numbers and times as they are, for a gap between folds. Rank any other groups."""
    if groups is None:
        return None
    groups = unmasked(groups)
    codes: Array = pd.factorize(pd.Series(groups), sort=True)[0]
    if len(codes) != rows:
        raise ToolkitError(f"groups has {len(codes)} values for {rows} rows.")
    if (codes < 0).any():
        raise ToolkitError(f"groups has a missing value at position {np.argmin(codes)}.")
    is_measured = np.asarray(groups).dtype.kind in "iufM"
    return np.asarray(groups) if is_measured else codes
