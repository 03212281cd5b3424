"""Array types, and the checks on arrays that users pass."""

import math
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toolkit.core.errors import ToolkitError

if TYPE_CHECKING:
    from pandas import DataFrame


Array = NDArray[Any]
Matrix: TypeAlias = Union[Array, "DataFrame"]
"""Rows by columns."""
Value: TypeAlias = Any
"""One number, or an array of many at once. NumPy's arithmetic takes either, and no type says so."""
State = dict[str, Any]
"""Arrays, numbers, text, and lists and dicts of these: what can be stored without pickle."""
Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)

# Until it has freed a block this large, glibc returns temporaries' pages to the system at once.
np.empty(31 * 2**20, np.uint8)


class _LazyPandas:
    """Stands for pandas, which is slow to import, until one of its names is used."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pandas"), name)


pd = _LazyPandas()


def unmasked(values: Any) -> Any:
    """Anything but a masked array as it is. NumPy would drop a mask, and read what it hides."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    cells = values.data if values.dtype.kind in "biuf" else values.data.astype(object)
    return np.where(values.mask, np.nan, cells)


def finite_column(values: ArrayLike, name: str, rows: int | None = None) -> Array:
    """`values` as one float64 column, or an error that says what is wrong with it."""
    try:
        column = np.asarray(unmasked(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ToolkitError(f"{name} must be numbers: {error}") from error
    if column.ndim != 1 or (rows is not None and len(column) != rows):
        wanted = "one column" if rows is None else f"one column of {rows} values"
        raise ToolkitError(f"{name} must be {wanted}, and has the shape {column.shape}.")
    if not np.isfinite(column).all():
        position = int(np.argmin(np.isfinite(column)))
        raise ToolkitError(f"{name} has a missing (NaN) or infinite value at position {position}.")
    return column


def case_weights(sample_weight: ArrayLike | None, rows: int) -> Array | None:
    """Check that weights are finite, not negative and not all zero."""
    if sample_weight is None:
        return None
    weights = finite_column(sample_weight, "sample_weight", rows)
    if (weights < 0).any():
        raise ToolkitError(f"sample_weight is negative at position {np.argmax(weights < 0)}.")
    if not weights.any():
        raise ToolkitError("Every sample weight is zero.")
    return weights
