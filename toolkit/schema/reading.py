"""One column of a table, read as a schema says. Nothing here looks at more than the cell."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.schema.codes import is_customary, possible_limits
from toolkit.schema.columns import Column
from toolkit.schema.times import read_times
from toolkit.tables import ReadOptions, Table
from toolkit.tables.values import MISSING_WORDS, equal_to
from toolkit.text import as_number

Cells: TypeAlias = Array | pd.Categorical | pd.DatetimeIndex
Codes = dict[float, int]
"""The numbers that were read as missing, and how often."""


def read_column(table: Table, column: Column) -> tuple[Cells, Codes]:
    """Read a column as its type, with NaN for whatever is missing."""
    if column.type == "time":
        return read_times(table, column), {}
    if column.type == "category":
        kept = [label for label in column.categories if label.lower() in MISSING_WORDS]
        return pd.Categorical(table.labels(column.name, kept)), {}
    return without_codes(table, column, read_numbers(table, column))


def read_numbers(table: Table, column: Column) -> Array:
    """Read a number or a duration, with its codes still in it."""
    if column.type == "duration":
        return table.hours(column.name)
    return table.numbers(column.name, as_written=False)


def without_codes(table: Table, column: Column, values: Array) -> tuple[Array, Codes]:
    """Put NaN in the place of a column's missing codes, but for those that the user keeps."""
    low, high = column.range
    outside = values if np.isinf(low) else values[(values < low) | (values > high)]
    found = np.unique(outside) if column.missing or np.isfinite(low) else np.empty(0)
    is_code = is_customary(found) & _beyond(found, *column.plausible)
    is_code |= _beyond(found, *possible_limits(low, high))
    for code in column.missing:
        is_code |= equal_to(found, code)
    codes = [code for code in found[is_code].tolist() if not is_kept(table, column.name, code)]
    if not codes:
        return values, {}
    counts = {code: int(np.count_nonzero(values == code)) for code in codes}
    return np.where(np.isin(values, codes), np.nan, values), counts


def is_kept(table: Table, name: str, value: float) -> bool:
    """Tell whether the user has said that a value of this column is a real number."""
    told = table.options
    if any(table.has(text) and table.find(text) == table.find(name) for text in told.not_missing):
        return True
    kept = [*map(as_number, told.not_missing), *told.replacements().values()]
    # A fill value is printed, and so typed, with fewer digits than it has.
    return bool(np.isclose(kept, value, rtol=1e-3 if abs(value) >= 1e15 else 1e-7, atol=0).any())


def check_not_missing(table: Table) -> None:
    """Refuse a `--not-missing` that is neither a number, a word for missing, nor a column."""
    for text in table.options.not_missing:
        if np.isnan(as_number(text)) and text.strip().lower() not in MISSING_WORDS:
            table.find(text)


def words_in_force(earlier: ReadOptions, given: ReadOptions) -> ReadOptions:
    """Join the options given now with those words and codes from training that still hold."""

    def unless_among(texts: tuple[str, ...], others: list[str]) -> list[str]:
        taken = {_key(each) for each in others}
        return [text for text in texts if _key(text.rpartition("=")[0] or text) not in taken]

    said = [*given.missing, *given.not_missing, *given.replacements()]
    return replace(
        given,
        missing=(*unless_among(earlier.missing, said), *given.missing),
        not_missing=(*unless_among(earlier.not_missing, said), *given.not_missing),
        read_as=(*unless_among(earlier.read_as, said), *given.read_as),
    )


def _key(text: str) -> float | str:
    return text.strip().lower() if np.isnan(as_number(text)) else as_number(text)


def _beyond(values: Array, low: float, high: float) -> Array:
    return np.asarray((values < low) | (values > high))
