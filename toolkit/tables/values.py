"""Numbers and dates as people write them. Columns are Arrow text, with null for missing."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?")
_GROUP_GAPS = " '\u00a0\u202f"


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_GROUP_GAPS}]\d{{3}})+(?:[{decimal}]\d*)?"
    plain = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?"
    return f"[-+−]?(?:{grouped}|{plain})"


# By decimal mark. None is a file whose real numbers say nothing about those stored as text.
NUMBER = {
    ".": _number_pattern(".", ","),
    ",": _number_pattern(",", "."),
    None: _number_pattern(".", ""),
}
# Wider than what is read, so that "12%" or "(3.5)" is reported and does not become a category.
NUMBER_LIKE = rf"[-(<>~$€£ ]*(?:{NUMBER['.']}|{NUMBER[',']}|[-+]?inf(?:inity)?) ?(?:[-)%€]|°[cf]?)?"

_CLOCK = r"(?:[t ]+\d{1,2}(?::\d\d){1,2}(?:\.\d+)? ?(?:[ap]m)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = r"(?:\d{1,2}[-/]\d{1,2}[-/]\d\d|\d\d\.\d\d\.\d\d|\d{1,2}[-/.]\d{1,2}[-/.]\d{4})"
DATE = (
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|\d{{4}}-(?:0[1-9]|1[0-2])|{_YEAR_LAST}"
    rf"|\d{{1,2}}[- ]?{_MONTH}[- ]?(?:\d\d){{1,2}}|{_MONTH} \d{{1,2}},? \d{{4}}){_CLOCK}"
)
COMPACT_DATE = r"[12]\d{3}(?:0[1-9]|1[0-2])[0-3]\d(?:\d\d){0,3}"
SERIAL_DATE = r"[2-5]\d{4}(?:\.\d+)?"

_VALUE = re.compile(f"{NUMBER_LIKE}|{DATE}", re.IGNORECASE)


def is_value(cell: str) -> bool:
    """Whether one cell looks like a number or a date."""
    return _VALUE.fullmatch(cell) is not None


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match the pattern from end to end."""
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def decimal_marks(text: pa.Array) -> list[str]:
    """The decimal marks that some cell proves, commonest first. "1,234" proves neither."""
    point, comma = matches(text, NUMBER["."]), matches(text, NUMBER[","])
    proofs = {".": np.sum(point & ~comma), ",": np.sum(comma & ~point)}
    return sorted((mark for mark in proofs if proofs[mark]), key=lambda mark: -proofs[mark])


def plain_numbers(text: pa.Array) -> np.ndarray | None:
    """The column's numbers if all are written as a program writes them, which is the fast case."""
    with suppress(pa.ArrowInvalid):
        # Arrow is slow to fail on a long column of words.
        text[:100].cast(pa.float64())
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None


def parse_numbers(text: pa.Array, decimal: str | None) -> np.ndarray:
    """Each cell's number, or NaN where it has none."""
    text = pc.if_else(matches(text, NUMBER[decimal]), text, None)
    text = pc.replace_substring(text, "−", "-")
    text = pc.replace_substring_regex(text, rf"[^-+\deE{decimal or '.'}]", "")
    return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)


def parse_dates(text: pa.Array, order: str) -> np.ndarray:
    """Each cell's time in UTC, or NaT. `order` is "dmy" or "mdy", for dates with the year last."""
    encoded = text.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary
    if matches(distinct.drop_null(), SERIAL_DATE).all():
        days = distinct.cast(pa.float64()).to_numpy(zero_copy_only=False)
        times = pd.Series(pd.to_datetime(days, unit="D", origin="1899-12-30").round("s"))
    else:
        written = pc.if_else(matches(distinct, f"{DATE}|{COMPACT_DATE}"), distinct, None)
        iso = _year_first(written, order).to_pandas()
        times = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
        # Only month names and AM/PM get the lenient parser, which would swap a month 13 quietly.
        worded = matches(written, rf".*(?:{_MONTH}|[ap]m).*")
        lenient = pd.to_datetime(iso[worded], format="mixed", errors="coerce", utc=True)
        times[worded] = lenient.dt.as_unit("us")
        times = times.dt.tz_localize(None)
    return times.to_numpy("datetime64[us]")[encoded.indices.to_numpy()]


def _year_first(text: pa.Array, order: str) -> pa.Array:
    day_and_month = r"^(\d{1,2})[-/.](\d{1,2})[-/.]"
    month_day = r"\2-\1" if order == "dmy" else r"\1-\2"
    for century, year in (("", r"(\d{4})"), ("19", r"([5-9]\d)"), ("20", r"(\d\d)")):
        text = pc.replace_substring_regex(text, day_and_month + year, rf"{century}\3-{month_day}")
    return pc.replace_substring_regex(text, r"^(\d{8})(\d+)$", r"\1T\2")


def has_year_last(text: pa.Array) -> bool:
    """Whether the order of day and month matters to any cell."""
    return bool(matches(text.unique(), _YEAR_LAST + _CLOCK).any())
