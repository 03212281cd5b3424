"""Arrays and data frames, as scikit-learn passes them, turned into typed rows."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, Matrix, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, matching
from toolkit.data.columns import (
    describe,
    describe_numbers,
    find_codes,
    refuse_doubtful,
    suggests_station,
    with_members,
)
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, read_table
from toolkit.data.files.table import CellTypeError
from toolkit.data.options import several
from toolkit.data.predictors import Predictors, read_predictors
from toolkit.data.schema import Column, Schema

Rows: TypeAlias = ArrayLike | Source | Predictors
"""Whatever a model can predict for."""
MemberColumns: TypeAlias = str | Sequence[str | int] | None
"""An ensemble's members: names, patterns such as "P*", or an array's column numbers."""

_LEAST_DATE = 1e7  # as in 20240131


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


def are_plain_numbers(X: object) -> TypeGuard[Array]:
    """Tell whether `X` is an array that needs no reader: numbers, too small to spell a date."""
    if type(X) is not np.ndarray or X.dtype.kind not in "iuf" or X.ndim != 2 or not X.size:
        return False
    low, high = np.fmin.reduce(X, axis=None), np.fmax.reduce(X, axis=None)
    return bool(low > -_LEAST_DATE and high < _LEAST_DATE)


def type_numbers(schema: Schema, X: Array) -> pd.DataFrame:
    """Give an array's columns the predictors' names, with NaN for their missing codes."""
    columns = {}
    for column, numbers in zip(schema.predictors, X.T, strict=True):
        values = np.asarray(numbers, np.float64)
        if codes := find_codes(column, values):
            values = np.where(np.isin(values, codes), np.nan, values)
        columns[column.name] = values
    return pd.DataFrame(columns, index=np.arange(1, len(X) + 1), copy=False)


def takes_plain_numbers(schema: Schema) -> bool:
    """Tell whether `type_numbers` is all that a schema asks for."""
    are_given = all(
        column.is_numeric and column.made_from == [column.name] for column in schema.predictors
    )
    return are_given and schema.options == ReadOptions()


def infer_predictors(
    X: Matrix, ensemble: MemberColumns, *, at_face_value: bool
) -> tuple[Schema, pd.DataFrame]:
    """Describe and type an array or a data frame, of which every column is a predictor.

    If the numbers will be taken `at_face_value`, one that may be a missing code is refused.
    """
    frame = as_frame(X)
    if are_plain_numbers(X):
        columns = [
            describe_numbers(Column(name), frame[name].to_numpy(np.float64)) for name in frame
        ]
        if not (at_face_value and any(column.doubtful for column in columns)):
            schema = _schema_of(columns, ensemble)
            return schema, type_numbers(schema, X)
    table = read_table(frame.reset_index(drop=True))
    for name in table.columns:
        if table.kind(name) == "other":
            table.labels(name)  # which raises, and says what the column holds
    schema = _schema_of([describe(table, name) for name in table.columns], ensemble)
    if at_face_value:
        for column in schema:
            refuse_doubtful(table, column)
    return schema, read_predictors(schema, table).frame


def _schema_of(columns: list[Column], ensemble: MemberColumns) -> Schema:
    members = _member_names(ensemble, [column.name for column in columns])
    schema = Schema(tuple(with_members(columns, members)))
    for column in schema:
        if column.type == "category" and suggests_station(column.name):
            return schema.including(replace(column, roles=("station",)))
    return schema


def _member_names(ensemble: MemberColumns, columns: list[str]) -> list[str]:
    spellings, names = {caseless(column): column for column in columns}, []
    for wanted in ensemble.split(",") if isinstance(ensemble, str) else several(ensemble):
        if wanted in columns:
            names.append(wanted)
        elif caseless(wanted) in spellings:
            names.append(spellings[caseless(wanted)])
        elif wanted.isdigit() and int(wanted) < len(columns):
            names.append(columns[int(wanted)])
        elif matches := matching(wanted, columns):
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
