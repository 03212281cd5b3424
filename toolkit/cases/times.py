"""Finding each row's time: in a column of dates, or in columns of year, month, day and hour."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.dates import FIRST_TWO_DIGIT_YEAR
from toolkit.errors import ToolkitError
from toolkit.tables import Table
from toolkit.text import caseless

_NAMES = {
    "year": r"year|yr|yy|yyyy|jahr|ann[ée]e|a[ñn]o|jaar",
    "month": r"month|mon|mo|mth|mm|monat|mois|mes|maand",
    "day": r"day|dy|dd|da|tag|jour|d[ií]a|dag",
    "day of year": r"doy|yday|jday|day ?of ?year|julian ?day",
    "hour": r"hour|hr|hh|stunde|heure|hora|uur",
}
_LIMITS = {"month": (1, 12), "day": (1, 31), "day of year": (1, 366), "hour": (0, 24)}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Timeline:
    columns: dict[str, str]
    """The name of the column that holds each part, or the whole "date"."""
    times: Array
    """Each row's datetime64, or NaT."""

    @property
    def name(self) -> str:
        return "-".join(self.columns.values())

    @property
    def naming_columns(self) -> list[str]:
        """The season and the hour come round again. The year and the day only name the rows."""
        return [self.columns[part] for part in ("year", "day") if part in self.columns]


def find_timeline(table: Table) -> Timeline | None:
    """The first column of dates that vary, or else the columns that spell such dates."""
    for name in table.columns:
        if table.kind(name) == "date" and pd.Series(table.labels(name)).nunique() > 1:
            return Timeline({"date": name}, table.times(name))
    return timeline_from_parts(table)


def read_timeline(table: Table, columns: dict[str, str], usual_order: str | None) -> Timeline:
    """The times of new rows, however few, from the columns that held them before."""
    if "date" in columns:
        return Timeline(columns, table.times(columns["date"], usual_order))
    parts = {}
    for part, name in columns.items():
        values = _read_part(table, name, part)
        if values is None and table.kind(name) != "empty":
            raise ToolkitError(f"{table.name}: column {name!r} must hold each row's {part}.")
        parts[part] = np.full(len(table), np.nan) if values is None else values
    return Timeline(columns, _assemble(parts))


def date_part(name: str) -> tuple[str, str] | None:
    """The part of a date that a name such as `obs_month` stands for, and the rest of the name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name)
    words = caseless(spaced)
    for part in ("day of year", "year", "month", "day", "hour"):
        if found := re.search(rf"\b(?:{_NAMES[part]})\b", words):
            return part, (words[: found.start()] + words[found.end() :]).strip()
    return None


def is_cyclic_part(name: str) -> bool:
    """Whether the name is just that of a month, a day or an hour. "mm" may be an amount."""
    found = date_part(name)
    return found is not None and found[0] != "year" and not found[1] and caseless(name) != "mm"


def timeline_from_parts(table: Table) -> Timeline | None:
    """Parts belong together if their names are otherwise the same."""
    families: dict[str, dict[str, str]] = {}
    for name in table.columns:
        if found := date_part(name):
            families.setdefault(found[1], {}).setdefault(found[0], name)
    for columns in families.values():
        parts = {part: _read_part(table, name, part) for part, name in columns.items()}
        valid = {part: values for part, values in parts.items() if values is not None}
        if "year" in valid and valid.keys() & {"month", "day of year"}:
            times = _assemble(valid)
            if pd.Series(times).nunique() > 1:
                return Timeline({part: columns[part] for part in valid}, times)
    return None


def _read_part(table: Table, name: str, part: str) -> Array | None:
    """The column's whole numbers, or None if it holds something else than its name suggests."""
    if table.kind(name) in ("other", "empty", "date"):
        return None
    places, labels = pd.factorize(table.labels(name))
    numbers = np.array(pd.to_numeric(labels, errors="coerce"), np.float64)
    if part == "month":
        for i, label in enumerate(labels):
            if label[:3].lower() in _MONTHS:
                numbers[i] = _MONTHS.index(label[:3].lower()) + 1
    if part == "year" and ((numbers >= 0) & (numbers < 100)).all():
        numbers = (numbers - FIRST_TWO_DIGIT_YEAR) % 100 + FIRST_TWO_DIGIT_YEAR
    low, high = _LIMITS.get(part, (1600, 2400))
    is_valid = (numbers >= low) & (numbers <= high) & (numbers == np.round(numbers))
    if is_valid[places[places >= 0]].mean() < _NEARLY_ALL:
        return None
    return np.append(np.where(is_valid, numbers, np.nan), np.nan)[places]


def _assemble(parts: dict[str, Array]) -> Array:
    """Days are counted on from the month's start, so a model's 30 February keeps its place."""
    ones = np.ones(len(parts["year"]))
    if "day of year" in parts and not parts.keys() >= {"month", "day"}:
        month, day = ones, parts["day of year"]
    else:
        month, day = parts["month"], parts.get("day", ones)
    months, hours = (parts["year"] - 1970) * 12 + month - 1, (day - 1) * 24
    if "hour" in parts and parts.keys() & {"day", "day of year"}:
        hours += parts["hour"]
    starts = months.astype("timedelta64[M]") + np.datetime64("1970-01")
    times: Array = starts.astype("datetime64[us]") + hours.astype("timedelta64[h]")
    return times
