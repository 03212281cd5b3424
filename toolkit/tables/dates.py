"""Dates and times as people write them. Columns are Arrow text, with null for missing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.tables.matching import matches

FIRST_TWO_DIGIT_YEAR = 1950

_UTC = r"(?: ?(?:z|utc|gmt))"
_MINUTES = r"\d{1,2}(?::\d\d){1,2}(?:\.\d+)? ?(?:[ap]m)? ?(?:[-+]\d\d:?(?:\d\d)?)?"
_CLOCK = rf"(?:[t_ ]+{_MINUTES}|[t_]\d\d|[t_ ]+\d\d(?:\d\d)?{_UTC})?{_UTC}?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = r"(?:\d{1,2}[-/]\d{1,2}[-/]\d\d|\d\d\.\d\d\.\d\d|\d{1,2}[-/.]\d{1,2}[-/.]\d{4})"
_BEFORE_YEAR = rf"(?:\d{{1,2}}[-/ ]?{_MONTH}[-/ ]?|{_MONTH}[- ]\d{{1,2}}(?:, ?|[- ]))"
_DAY = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
_PERIOD = rf"\d{{4}}-(?:0[1-9]|1[0-2])|\d{{4}}-?q[1-4]|{_DAY}/{_DAY}|{_MONTH}[- ]\d{{4}}"
DATE = rf"(?:{_DAY}|{_PERIOD}|{_YEAR_LAST}|{_BEFORE_YEAR}(?:\d\d){{1,2}}){_CLOCK}"

TIME_OF_DAY = r"\d{1,2}(?::\d\d(?::\d\d(?:\.\d+)?)?|\.\d\d\.\d\d) ?(?:[ap]m)?"
_OFFSET = r"(?i):\d\d(?:\.\d+)? ?(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?"

_MONTH_AND_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_COMPACT_CLOCK = rf"(?:[t_ ]?(?:[01]\d|2[0-4])(?::?[0-5]\d){{0,2}})?(?:\.0+)?{_UTC}?"
COMPACT = rf"(?:1[89]|2[01])\d\d{_MONTH_AND_DAY}{_COMPACT_CLOCK}"
# Other numbers look like these, so they are dates only in a column that is named as one.
NUMBERED = rf"[12]\d{{3}}{_MONTH_AND_DAY}{_COMPACT_CLOCK}"
SERIAL = r"[2-5]\d{4}(?:\.\d+)?"


def parse_dates(text: pa.Array, order: str) -> np.ndarray:
    """Each cell's time in UTC, or NaT. `order` is "dmy" or "mdy", for dates with the year last."""
    encoded = text.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary
    if matches(distinct.drop_null(), SERIAL).all():
        days = distinct.cast(pa.float64()).to_numpy(zero_copy_only=False)
        times = pd.Series(pd.to_datetime(days, unit="D", origin="1899-12-30").round("s"))
    else:
        written = pc.if_else(matches(distinct, f"{DATE}|{NUMBERED}"), distinct, None)
        times = _parse(_standardised(written, order))
    return times.to_numpy("datetime64[us]")[encoded.indices.to_numpy()]


def utc_offsets(text: pa.Array) -> np.ndarray:
    """How many minutes each cell's clock is ahead of UTC, or NaN where it does not say."""
    encoded = text.dictionary_encode(null_encoding="encode")
    found = pc.extract_regex(encoded.dictionary, rf"{_OFFSET}{_UTC}?$")
    sign, hours, minutes = (each.to_pandas() for each in found.flatten())
    hours, minutes = (pd.to_numeric(each).to_numpy(float) for each in (hours, minutes))
    ahead = np.where(sign == "-", -1, 1) * (60 * hours + np.nan_to_num(minutes))
    ahead[np.isnan(ahead) & matches(encoded.dictionary, f".*{_UTC}")] = 0
    return np.asarray(ahead[encoded.indices.to_numpy()])


def has_year_last(text: pa.Array) -> bool:
    """Whether the order of day and month matters to any cell."""
    return bool(matches(text.unique(), _YEAR_LAST + _CLOCK).any())


def _standardised(text: pa.Array, order: str) -> pa.Array:
    """With four-digit years, and in ISO 8601 unless the month is a word."""
    day_and_month = r"^(\d{1,2})[-/.](\d{1,2})[-/.]"
    month_day = r"\2-\1" if order == "dmy" else r"\1-\2"
    rewritings = [
        (rf"^({_DAY})/.*", r"\1"),
        (rf"^({_DAY})[_t]", r"\1T"),
        *((rf"^(\d{{4}})-?q{quarter}", rf"\1-{3 * quarter - 2:02}") for quarter in (1, 2, 3, 4)),
        (r"^(\d{8,})\.0+$", r"\1"),
        (r"^(\d{4})(\d\d)(\d\d)[t_ ]?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5"),
        (r"^(\d{4})(\d\d)(\d\d)[t_ ]?(\d\d)", r"\1-\2-\3 \4:00"),
        (rf"(\d)[t ]+(\d\d)(\d\d){_UTC}({_UTC})?$", r"\1 \2:\3"),
        (rf"([-/.]\d+|[a-z] ?\d+)[t ]+(\d\d){_UTC}$", r"\1 \2:00"),
        (r"(:\d\d)(\d\d)(\D*)$", r"\1:\2\3"),
        (rf"{_UTC}$", ""),
        (day_and_month + r"(\d{4})", rf"\3-{month_day}"),
        (day_and_month + r"([5-9]\d)", rf"19\3-{month_day}"),
        (day_and_month + r"(\d\d)", rf"20\3-{month_day}"),
        (rf"^({_BEFORE_YEAR})([5-9]\d)($|[t ])", r"\119\2\3"),
        (rf"^({_BEFORE_YEAR})(\d\d)($|[t ])", r"\120\2\3"),
    ]
    for pattern, replacement in rewritings:
        text = pc.replace_substring_regex(text, f"(?i){pattern}", replacement)
    return text


def _parse(text: pa.Array) -> pd.Series:
    ends_the_day = matches(text, r".*[t ]24:00(?::00)?")
    cells = pc.replace_substring_regex(text, r"(?i)[t ]24:00(:00)?$", "").to_pandas()
    times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    # Only dates with words get the lenient parser, which would swap a month 13 quietly.
    worded = matches(text, rf".*(?:{_MONTH}|[ap]m).*")
    lenient = pd.to_datetime(cells[worded], format="mixed", errors="coerce", utc=True)
    times[worded] = lenient.dt.as_unit("us")
    return times.dt.tz_localize(None) + pd.to_timedelta(ends_the_day.astype(int), unit="D")
