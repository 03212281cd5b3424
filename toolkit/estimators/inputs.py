"""An estimator's `X`, which may be an array or a data frame of any make, as a table."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.arrays import unmasked
from toolkit.errors import ToolkitError
from toolkit.preprocessing.predictors import Predictors
from toolkit.schema.columns import Schema
from toolkit.schema.inference import describe, suggests_station, with_members
from toolkit.schema.selection import several
from toolkit.tables import Source, Table, read_table
from toolkit.tables.table import CellTypeError
from toolkit.text import caseless, matching

Rows: TypeAlias = ArrayLike | Source | Predictors
"""Whatever a model can predict for."""
Members: TypeAlias = str | Sequence[str | int] | None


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
    given = {caseless(str(column)): column for column in columns}
    if lacking := [name for name in names if caseless(name) not in given]:
        raise ToolkitError(f"The model reads the column {lacking[0]!r}, which is not a predictor.")
    return [given[caseless(name)] for name in names]


def infer_schema(frame: pd.DataFrame, ensemble: Members) -> tuple[Schema, Table]:
    """Describe a frame of which every column is a predictor."""
    table = read_table(frame.reset_index(drop=True))
    for name in table.columns:
        if table.kind(name) == "other":
            table.labels(name)  # which says what it holds
    schema = Schema(
        tuple(with_members([describe(table, n) for n in table.columns], _members(ensemble, table)))
    )
    named = [each for each in schema if each.type == "category" and suggests_station(each.name)]
    return schema.including(*(replace(each, roles=("station",)) for each in named[:1])), table


def _members(ensemble: Members, table: Table) -> list[str]:
    """`ensemble` has names, patterns such as "P*", or an array's column numbers."""
    found = []
    for wanted in ensemble.split(",") if isinstance(ensemble, str) else several(ensemble):
        if table.has(wanted):
            found.append(table.find(wanted))
        elif wanted.isdigit() and int(wanted) < len(table.columns):
            found.append(table.columns[int(wanted)])
        elif matches := matching(wanted, table.columns):
            found += matches
        else:
            raise ToolkitError(f"The ensemble's member {wanted!r} is not among the predictors.")
    if ensemble is not None and len(set(found)) < 2:
        raise ToolkitError(f"An ensemble needs two members or more, and {ensemble!r} gives fewer.")
    return found
