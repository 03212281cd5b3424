"""A user's columns, in any of pandas' types, as plain numbers or labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from toolkit import dates
from toolkit.arrays import Array, unmasked
from toolkit.errors import ToolkitError
from toolkit.matching import matches
from toolkit.metrics.labels import plain_text
from toolkit.text import ID_NAME, caseless

LARGEST_VALUE = 1e150  # squares stay finite
_MOSTLY = 0.5
_SAMPLE_CELLS = 500
_WHOLE_CODE = re.compile(r"0*(\d+?)(?:\.0*)?")


class CellTypeError(ToolkitError, TypeError):
    """A column holds things that are neither numbers nor text."""


def as_frame(X: Any, least_rows: int = 1) -> pd.DataFrame:
    """A data frame as it is, and anything else as a frame that shares its memory."""
    from sklearn.utils import check_array  # here, as reading a table has no other use for it

    if isinstance(X, pd.DataFrame):
        check_array(np.broadcast_to(0, X.shape), ensure_min_samples=least_rows)
        return X
    array = check_array(
        unmasked(X), dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows
    )
    names = getattr(X, "columns", [f"x{number}" for number in range(array.shape[1])])
    return pd.DataFrame(array, columns=list(names), copy=False)


def only_named(X: Any, names: Sequence[str]) -> Any:
    """The columns that a model asks for by name. An array must hold just those, in that order."""
    if not names:
        return X
    if not isinstance(X, pd.DataFrame):
        if np.shape(X)[1:] != (len(names),):
            raise ToolkitError(f"The model reads {list(names)}: give a data frame, or just those.")
        return X
    given = {caseless(str(column)): column for column in X.columns}
    if lacking := [name for name in names if caseless(name) not in given]:
        raise ToolkitError(f"The model reads the column {lacking[0]!r}, which is not a predictor.")
    return X[[given[caseless(name)] for name in names]]


def is_category(name: str, column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column):
        return _is_repeating_id(name, column)
    _refuse_other_types(name, column)
    present = column.dropna().astype(object)
    if ID_NAME.search(name):
        return True
    return bool(len(present)) and pd.to_numeric(present, errors="coerce").notna().mean() <= _MOSTLY


def _is_repeating_id(name: str, column: pd.Series) -> bool:
    if not ID_NAME.search(name) or types.is_bool_dtype(column):
        return False
    present = column.dropna()
    return bool((present % 1 == 0).all() and present.duplicated().any())


def is_time(name: str, column: pd.Series) -> bool:
    """By its type, or else if most of its cells are written as dates."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if types.is_numeric_dtype(column):
        return False
    sample = column.iloc[:: len(column) // _SAMPLE_CELLS + 1].dropna()
    return len(sample) > 0 and matches(_as_text(sample), dates.DATE).mean() > _MOSTLY


def days_since_1970(name: str, column: pd.Series) -> Array:
    """NaN is missing. Times with a zone are in UTC."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M":
        times = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    else:
        times = _parsed(name, column)
    return np.asarray((times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def _parsed(name: str, column: pd.Series) -> Array:
    text = _as_text(column)
    day_first = month_first = dates.parse_dates(text, "dmy")
    if dates.has_year_last(text):
        month_first = dates.parse_dates(text, "mdy")
    known = text.is_valid().to_numpy(zero_copy_only=False)
    readings = [each for each in (day_first, month_first) if not np.isnat(each[known]).any()]
    if readings and np.array_equal(readings[0], readings[-1], equal_nan=True):
        return readings[0]
    if readings:
        problem = "may have the day or the month first"
    else:
        problem = f"holds {column.iloc[(np.isnat(day_first) & known).argmax()]!r}"
    raise ToolkitError(f"Column {name!r} is of dates, and {problem}. Give it a datetime dtype.")


def _as_text(column: pd.Series) -> pa.Array:
    text = column.astype(object).astype("str").str.strip().replace("", None)
    return pa.array(text.to_numpy(object, na_value=None), pa.large_string())


def _refuse_other_types(name: str, column: pd.Series) -> None:
    if types.is_string_dtype(column.dtype) and column.dtype != object:
        return
    for cell in column.dropna():
        try:
            isinstance(cell, str) or float(cell)
        except TypeError as error:
            raise CellTypeError(
                f"Column {name!r} holds a {type(cell).__name__}. Drop it, or derive numbers or "
                f"text from it ({error})."
            ) from error


def category_codes(column: pd.Series) -> tuple[Array, Array]:
    """Each row's index into the column's distinct labels. A missing value is the label ""."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    labels = ["" if pd.isna(label) else caseless(plain_text(label)) for label in distinct]
    return codes, np.array(labels, dtype=object)


def as_code(label: str) -> str:
    """01001, 1001 and 1001.0 are one code, as spreadsheets and pandas rewrite them at will."""
    whole = _WHOLE_CODE.fullmatch(label)
    return whole[1] if whole else label


def numbers(name: str, column: pd.Series) -> Array:
    if (kind := column.dtype.kind) == "c":
        raise ToolkitError(f"Complex data not supported, as in column {name!r}.")
    if kind != "f" and not types.is_numeric_dtype(column):
        _refuse_other_types(name, column.astype(object))
        cells, column = column, pd.to_numeric(column.astype(object), errors="coerce")
        if (stray := (column.isna() & cells.notna()).to_numpy()).any():
            raise ToolkitError(
                f"Column {name!r} is numeric, but row {cells.index[stray.argmax()]} holds "
                f"{cells.iloc[stray.argmax()]!r}. Fix it, or give the column the category dtype."
            )
    values = np.ascontiguousarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    if (huge := np.abs(values) > LARGEST_VALUE).any():
        raise ToolkitError(
            f"Column {name!r} has an infinite or absurdly large value in row "
            f"{column.index[huge.argmax()]}: {values[huge.argmax()]}."
        )
    return values
