"""Telling what a column holds, from its name and its cells."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

from toolkit.tables import dates, values
from toolkit.text import ID_NAME, caseless

Kind = Literal["number", "category", "date", "duration", "identifier", "empty", "other"]

# In fewer rows than this, real categories and measurements are often all different.
MIN_ROWS_TO_INFER_IDENTIFIER = 30
_ROW_NAME = re.compile(r"index|row[ _]?(names?|number)?|no\.?|#|unnamed: 0|__index_level_\d+__")
_DATE_NAME = re.compile(r"(^|[\W_])date(time)?([\W_]|$)")
_DURATION = r"-?\d+ days?(?:,? \+?\d+:\d\d:\d\d(?:\.\d+)?)"  # as pandas writes one
_NEARLY_ALL = 0.9  # A mistyped date is then reported, and does not turn the rest into numbers.
_SAMPLE_CELLS = 2000


def is_numbered_date(name: str, sample: pa.Array) -> bool:
    """Whether some cells of a column are dates that could pass for numbers, such as 20240131."""
    if not len(sample):
        return False
    if values.matches(sample, dates.COMPACT).mean() >= _NEARLY_ALL:
        return True
    named = _DATE_NAME.search(caseless(name))
    return bool(named and values.matches(sample, f"{dates.NUMBERED}|{dates.SERIAL}").all())


def names_rows(name: str) -> bool:
    """Whether a column's name is one that programs give to row numbers."""
    return bool(_ROW_NAME.fullmatch(caseless(name)))


def spread_sample(cells: pa.Array | np.ndarray) -> pa.Array:
    """Some of the cells that are not null, from all over the column."""
    if isinstance(cells, np.ndarray):
        return pa.array(cells[:: len(cells) // _SAMPLE_CELLS + 1], from_pandas=True).drop_null()
    cells = cells.drop_null()
    return cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE_CELLS + 1))


def kind_of_numbers(name: str, numbers: np.ndarray, is_first: bool) -> Kind:
    if np.isnan(numbers[:_SAMPLE_CELLS]).all() and np.isnan(numbers).all():
        return "empty"
    if not (is_first or names_rows(name) or ID_NAME.search(name)):
        return "number"
    numbers = numbers[~np.isnan(numbers)]
    if np.isinf(numbers).any() or (numbers != np.round(numbers)).any():
        return "number"
    counts_rows = (
        is_first
        and len(numbers) >= MIN_ROWS_TO_INFER_IDENTIFIER
        and numbers[0] in (0, 1)
        and (np.diff(numbers) == 1).all()
    )
    is_index = names_rows(name) and len(np.unique(numbers)) == len(numbers)
    return "identifier" if counts_rows or is_index or ID_NAME.search(name) else "number"


def kind_of_text(name: str, text: pa.Array) -> Kind:
    distinct, counts = text.value_counts().flatten()
    counts = counts.to_numpy()
    if 2 * counts[values.matches(distinct, dates.DATE)].sum() > len(text):
        return "date"
    if values.matches(distinct, _DURATION).all():
        return "duration"
    named = ID_NAME.search(name) or names_rows(name)
    if named and len(distinct) == len(text):
        return "identifier"
    numeric = values.matches(distinct, values.NUMBER_LIKE)
    # Rainfall that is "trace" on most days still has more distinct numbers than words.
    if 2 * counts[numeric].sum() >= len(text) or numeric.mean() > 0.5:
        return "number"
    unique = len(text) >= MIN_ROWS_TO_INFER_IDENTIFIER and len(distinct) >= 0.95 * len(text)
    return "identifier" if unique else "category"
