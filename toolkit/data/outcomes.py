"""A column of observations or forecasts, as numbers or as labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import as_number, caseless
from toolkit.data.columns import is_kept, refuse_doubtful, with_codes, without_codes
from toolkit.data.files.table import Table
from toolkit.data.schema import Column, ColumnType, is_customary, written

Label = str | int | float | bool


def label_key(label: object) -> float | str:
    """Give the form in which labels are compared: without case, spacing, quotes or a full stop.

    2, 2.0 and "2" are alike too.
    """
    if np.isfinite(number := as_number(str(label))):
        return number
    text = caseless(str(label))
    return text.rstrip(". ").strip("'") or text


def split_labels(given: str | Sequence[object] | None) -> list[str]:
    """Split what `--classes` was given."""
    parts = given.split(",") if isinstance(given, str) else given or ()
    return [str(part).strip() for part in parts]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One column of a table, as observations or forecasts.

    Parameters
    ----------
    column : Column
        Its entry in the schema.
    values : array
        Numbers, or indices into `words`. NaN is missing.
    words : sequence, optional
        Its labels, if it holds text.
    """

    column: Column
    values: Array
    words: Sequence[str | bool] | None = None
    codes: Mapping[float, int] = field(default_factory=dict)
    """The numbers that were read as missing, and how often."""

    @property
    def name(self) -> str:
        return self.column.name

    @classmethod
    def read(
        cls, table: Table, name: str, labels: Sequence[object] = (), known: Column | None = None
    ) -> Self:
        """Read a column. Any of `labels` is a label, even if it looks like a number, as 2+ does.

        `known` is the column as it was in training, which settles what its values mean.
        """
        name, kind = table.find(name), table.kind(name)
        if kind in ("number", "duration") and not _has_any(table, name, labels):
            type: ColumnType = "duration" if kind == "duration" else "number"
            column = Column(name, type, stated_unit=table.units.get(name))
            outcomes = cls._of_numbers(table, column, table.hours(name), known)
        else:
            outcomes = cls._of_labels(table, name, labels, known)
        if np.isnan(outcomes.values).all():
            held = " or ".join(map(written, outcomes.codes))
            problem = f"holds only {held}, which means missing" if held else "is empty"
            raise ToolkitError(f"{table.name}: column {name!r} {problem}.")
        return outcomes

    @classmethod
    def _of_numbers(cls, table: Table, column: Column, values: Array, known: Column | None) -> Self:
        column = with_codes(table, column, values)
        if known and np.isfinite(known.range).all():
            low, high = known.range
            column = replace(
                known,
                name=column.name,
                missing=(*known.missing, *column.missing),
                doubtful=tuple(
                    code
                    for code in column.doubtful
                    if not low <= code <= high and code not in known.missing
                ),
            )
        refuse_doubtful(table, column)
        values, codes = without_codes(table, column, values)
        return cls(column, values, codes=codes)

    @classmethod
    def _of_labels(
        cls, table: Table, name: str, listed: Sequence[object], known: Column | None
    ) -> Self:
        declared = table.declared_categories(name)
        kept = [*map(str, listed), *(known.categories if known else ()), *declared]
        labels = table.labels(name, kept or None)
        column = Column(
            name, "category", categories=tuple(declared), ordered=table.is_ordered(name)
        )
        places, spellings = pd.factorize(labels)
        numbers = np.array(list(map(as_number, spellings)), np.float64)
        if np.isfinite(numbers).all():
            values = np.append(numbers, np.nan)[places]
            if declared:
                return cls(column, values)
            return cls._of_numbers(table, Column(name), values, known)
        _refuse_unclear_na(table, name, labels, spellings)
        codes = {
            float(numbers[place]): int(np.count_nonzero(places == place))
            for place in np.flatnonzero(is_customary(numbers) & (numbers <= -999))
            if not is_kept(table, name, numbers[place])
        }
        if codes:
            labels[np.isin(np.append(numbers, np.nan)[places], list(codes))] = None
            places, spellings = pd.factorize(labels)
        # Spellings of one label are written the commonest way, and without a stop if any is.
        counts = np.bincount(places[places >= 0])
        stopless = np.array([not spelling.endswith(".") for spelling in spellings])
        keys = [str(label_key(spelling)) for spelling in spellings]
        words = dict(
            sorted({keys[i]: spellings[i] for i in np.lexsort((counts, stopless))}.items())
        )
        order = {key: number for number, key in enumerate(words)}
        values = np.array([*(order[key] for key in keys), np.nan])[places]
        column = replace(column, categories=column.categories or tuple(words.values()))
        shown = [word == "true" if table.is_boolean(name) else word for word in words.values()]
        return cls(column, values, shown, codes)

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    def labels(self) -> list[Label]:
        """List the distinct outcomes, as the user would write them."""
        if self.words is not None:
            return list(self.words)
        distinct = np.unique(self.values[~np.isnan(self.values)])
        is_whole = (distinct == distinct.round()).all() and np.abs(distinct).max() < 2**53
        return list((distinct.astype(int) if is_whole else distinct).tolist())

    def equal_to(self, label: object) -> Array:
        """Give 1, 0, or NaN where the outcome is missing."""
        key = label_key(label)
        if self.words is None:
            return self.marked(self.values == {"true": 1, "false": 0}.get(str(key), key))
        places = [place for place, word in enumerate(self.words) if label_key(word) == key]
        return self.marked(np.isin(self.values, places))

    def marked(self, mask: Array) -> Array:
        return np.where(np.isnan(self.values), np.nan, mask)


def _has_any(table: Table, name: str, labels: Sequence[object]) -> bool:
    words = {key for key in map(label_key, labels) if isinstance(key, str)}
    return bool(words and words & set(map(label_key, pd.unique(table.labels(name)))))


def _refuse_unclear_na(table: Table, name: str, labels: Array, spellings: Array) -> None:
    """Among codes such as EP and WP, NA may be the North Atlantic."""
    if not all(re.fullmatch("[A-Z]{2}", spelling) for spelling in spellings):
        return
    if (is_na := pd.isna(labels) & (table.labels(name, ["NA"]) == "NA")).any():
        advice = "may be a label or mean missing. Give --not-missing NA or --missing NA"
        raise table.cell_error(name, is_na, advice)
