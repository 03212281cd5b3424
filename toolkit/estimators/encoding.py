"""From a user's columns to the numbers a model sees, learned from the training rows alone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_array

from toolkit.core.arrays import Array, State
from toolkit.core.labels import plain_text
from toolkit.errors import ToolkitError
from toolkit.text import caseless

MOST_LEVELS = 64
MOST_FEATURES = 20_000
LARGEST_VALUE = 1e150  # squares stay finite
_MOSTLY = 0.5


class CellTypeError(ToolkitError, TypeError):
    """A column holds things that are neither numbers nor text."""


def as_frame(X: Any, least_rows: int = 1) -> pd.DataFrame:
    """A data frame as it is, and anything else as a frame that shares its memory."""
    if isinstance(X, pd.DataFrame):
        check_array(np.broadcast_to(0, X.shape), ensure_min_samples=least_rows)
        return X
    array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows)
    names = getattr(X, "columns", [f"x{number}" for number in range(array.shape[1])])
    return pd.DataFrame(array, columns=list(names), copy=False)


def learn_encoding(frame: pd.DataFrame, weights: Array | None, raw: bool) -> list[State]:
    """For each column, its name with either its levels or its centre and scale."""
    encoding = [_learn_column(name, column, weights, raw) for name, column in _columns(frame)]
    if (width := len(feature_names(encoding))) > MOST_FEATURES:
        raise ToolkitError(f"The columns make {width:,} features; the limit is {MOST_FEATURES:,}.")
    return encoding


def _columns(frame: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    return ((str(name), column) for name, column in frame.items())


def _learn_column(name: str, column: pd.Series, weights: Array | None, raw: bool) -> State:
    if raw:
        return {"name": name, "raw": True}
    if _is_category(name, column):
        codes, labels = category_codes(column)
        counts = pd.Series(np.bincount(codes, weights, len(labels)), labels).groupby(level=0).sum()
        return {"name": name, "levels": sorted(counts[counts > 0].nlargest(MOST_LEVELS).index)}
    values = _numbers(name, column)
    known = ~np.isnan(values)
    has_gaps = not known.all()
    if has_gaps or weights is not None:
        known &= True if weights is None else weights > 0
        values, weights = values[known], None if weights is None else weights[known]
    if not len(values) or not np.ptp(values):
        return {"name": name, "centre": 0.0, "scale": 0.0, "flag_missing": has_gaps}
    centre = float(np.average(values, weights=weights))
    scale = float(np.sqrt(np.average((values - centre) ** 2, weights=weights)))
    return {"name": name, "centre": centre, "scale": scale, "flag_missing": has_gaps}


def feature_names(encoding: Sequence[State]) -> list[str]:
    names = []
    for column in encoding:
        if "levels" in column:
            names += [f"{column['name']}={level}" for level in column["levels"]]
        else:
            names += [column["name"]] + [f"{column['name']} missing"] * _is_flagged(column)
    return names


def _is_flagged(column: State) -> bool:
    return bool(column.get("flag_missing"))


def encode(encoding: Sequence[State], frame: pd.DataFrame) -> Array:
    """Finite float64 features in column-major order."""
    features = np.zeros((len(frame), len(feature_names(encoding))), order="F")
    outputs = iter(features.T)
    for learned, (name, column) in zip(encoding, _columns(frame), strict=True):
        if "levels" in learned:
            codes, labels = category_codes(column)
            for level in learned["levels"]:
                next(outputs)[:] = (labels == level)[codes]
        elif "raw" in learned:
            next(outputs)[:] = _numbers(name, column)
        else:
            values, output = _numbers(name, column), next(outputs)
            missing = np.isnan(values)
            if learned["scale"]:  # a column that never varied in training says nothing
                np.divide(values - learned["centre"], learned["scale"], out=output, where=~missing)
            if _is_flagged(learned):
                next(outputs)[:] = missing
    if "raw" in encoding[0]:
        _fill_from_other_members(features, frame.index)
    return features


def _fill_from_other_members(predictions: Array, index: pd.Index) -> None:
    gaps = np.isnan(predictions)
    rows = np.flatnonzero(gaps.any(axis=1))
    if (empty := gaps[rows].all(axis=1)).any():
        raise ToolkitError(f"Row {index[rows[empty.argmax()]]} has no prediction to blend.")
    means = np.nanmean(predictions[rows], axis=1, keepdims=True)
    predictions[rows] = np.where(gaps[rows], means, predictions[rows])


def _is_category(name: str, column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column):
        return False
    _refuse_other_types(name, column)
    present = column.dropna()
    return bool(len(present)) and pd.to_numeric(present, errors="coerce").notna().mean() <= _MOSTLY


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


def _numbers(name: str, column: pd.Series) -> Array:
    if types.is_complex_dtype(column):
        raise ToolkitError(f"Complex data not supported, as in column {name!r}.")
    if not types.is_numeric_dtype(column):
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
