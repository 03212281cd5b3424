"""Numbers and dates as people write them, and what kind of thing a column holds."""

import re
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.core.text import ID_NAME, MINUS_SIGNS, caseless
from toolkit.data.identity import MEMBER, NAMES


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match the pattern from end to end."""
    is_match = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return is_match.fill_null(False).to_numpy(zero_copy_only=False)


MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?")
_SIGN = f"[-+{MINUS_SIGNS}]?"
_GROUP_GAPS = " '\u00a0\u202f"


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_GROUP_GAPS}]\d{{3}})+(?:[{decimal}]\d*)?"
    plain = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e{_SIGN}\d+)?"
    return f"{_SIGN}(?:{grouped}|{plain})"


# By decimal mark. None is a file whose real numbers say nothing about those stored as text.
NUMBER = {
    ".": _number_pattern(".", ","),
    ",": _number_pattern(",", "."),
    None: _number_pattern(".", ""),
}
# Wider than what is read, so that "12%" or "(3.5)" is reported and does not become a category.
NUMBER_LIKE = rf"[-(<>~$€£ ]*(?:{NUMBER['.']}|{NUMBER[',']}|[-+]?inf(?:inity)?) ?(?:[-)%€]|°[cf]?)?"

QUOTED = r"^'([^']*)'$"


def as_text(stored: pa.Array) -> pa.Array:
    """Cells of any plain type as trimmed text, without single quotes around them."""
    if pa.types.is_duration(stored.type):
        cells = stored.to_pandas().map(str, na_action="ignore")
        return pa.array(cells.to_numpy(object, na_value=None), pa.large_string())
    if pa.types.is_floating(stored.type):
        # Arrow would write a long whole number, such as 202401310600, with an exponent.
        with suppress(pa.ArrowException):
            stored = stored.cast(pa.int64())
    text = pc.utf8_trim_whitespace(stored.cast(pa.large_string()))
    if pc.any(pc.starts_with(text, "'")).as_py():
        text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, QUOTED, r"\1"))
    return text


def as_floats(stored: pa.Array, as_written: bool) -> np.ndarray:
    """Stored numbers as float64. `as_written` takes the shortest decimal that each stands for."""
    if as_written and stored.type == pa.float16():
        return stored.to_numpy(zero_copy_only=False).astype(str).astype(np.float64)
    if pa.types.is_decimal(stored.type) or (as_written and stored.type == pa.float32()):
        stored = stored.cast(pa.large_string())
    return stored.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def equal_to(numbers: np.ndarray, code: float) -> np.ndarray:
    """Mark the numbers that are `code`, which float32 may have rounded."""
    with np.errstate(over="ignore"):
        return np.asarray((numbers == code) | (numbers == float(np.float32(code))))


def decimal_marks(text: pa.Array) -> list[str]:
    """The decimal marks that some cell proves, commonest first. "1,234" proves neither."""
    point, comma = matches(text, NUMBER["."]), matches(text, NUMBER[","])
    proofs = {".": np.sum(point & ~comma), ",": np.sum(comma & ~point)}
    return sorted((mark for mark in proofs if proofs[mark]), key=lambda mark: -proofs[mark])


def reads_both_ways(text: pa.Array) -> np.ndarray:
    """Mark the cells, such as "1,234", that are a different number under each decimal mark."""
    return matches(text, ".*[.,].*") & matches(text, NUMBER["."]) & matches(text, NUMBER[","])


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
    text = pc.replace_substring_regex(text, f"[{MINUS_SIGNS}]", "-")
    text = pc.replace_substring_regex(text, rf"[^-+\deE{decimal or '.'}]", "")
    return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)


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
        times = _parse_standard(_standardise(written, order))
    return times.to_numpy("datetime64[us]")[encoded.indices.to_numpy()]


def utc_offsets(text: pa.Array) -> np.ndarray:
    """How many minutes each cell's clock is ahead of UTC, or NaN where it does not say."""
    encoded = text.dictionary_encode(null_encoding="encode")
    offsets = pc.extract_regex(encoded.dictionary, rf"{_OFFSET}{_UTC}?$")
    sign, hours, minutes = (part.to_pandas() for part in offsets.flatten())
    hours, minutes = (pd.to_numeric(part).to_numpy(float) for part in (hours, minutes))
    ahead = np.where(sign == "-", -1, 1) * (60 * hours + np.nan_to_num(minutes))
    ahead[np.isnan(ahead) & matches(encoded.dictionary, f".*{_UTC}")] = 0
    return np.asarray(ahead[encoded.indices.to_numpy()])


def has_year_last(text: pa.Array) -> bool:
    """Whether the order of day and month matters to any cell."""
    return bool(matches(text.unique(), _YEAR_LAST + _CLOCK).any())


def parse_year_first(text: pa.Array) -> np.ndarray | None:
    """Each cell's time if 24-01-31 is in 2024. None if no cell is written like that."""
    pairs = r"^(\d\d)([-/.]\d\d[-/.])(\d\d)($|\D)"
    if not matches(text.unique(), f"{pairs}.*").any():
        return None
    return parse_dates(pc.replace_substring_regex(text, pairs, r"\3\2\1\4"), "dmy")


def _standardise(text: pa.Array, order: str) -> pa.Array:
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


def _parse_standard(text: pa.Array) -> pd.Series:
    ends_the_day = matches(text, r".*[t ]24:00(?::00)?")
    cells = pc.replace_substring_regex(text, r"(?i)[t ]24:00(:00)?$", "").to_pandas()
    times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    # Only dates with words get the lenient parser, which would swap a month 13 quietly.
    worded = matches(text, rf".*(?:{_MONTH}|[ap]m).*")
    lenient = pd.to_datetime(cells[worded], format="mixed", errors="coerce", utc=True)
    times[worded] = lenient.dt.as_unit("us")
    return times.dt.tz_localize(None) + pd.to_timedelta(ends_the_day.astype(int), unit="D")


Kind = Literal["number", "category", "date", "duration", "identifier", "empty", "other"]

# In fewer rows than this, real categories and measurements are often all different.
MIN_ROWS_TO_INFER_IDENTIFIER = 30
_ROW_NAME = re.compile(r"index|row[ _]?(names?|number)?|no\.?|#|unnamed: 0|__index_level_\d+__")
_MEMBER_NAME = re.compile(
    r"(ens(emble)?[ _.]?)?(mem(ber)?|mbr|reali[sz]ation|perturbation|ens(emble)?)"
    r"[ _.]?(id|no|num(ber)?)?"
)
_DATE_NAME = re.compile(r"(^|[\W_])date(time)?([\W_]|$)")
_DURATION = r"-?\d+ days?(?:,? \+?\d+:\d\d:\d\d(?:\.\d+)?)"  # as pandas writes one
_NEARLY_ALL = 0.9  # A mistyped date is then reported, and does not turn the rest into numbers.
_SAMPLE_CELLS = 2000


def is_numbered_date(name: str, sample: pa.Array) -> bool:
    """Whether some cells of a column are dates that could pass for numbers, such as 20240131."""
    if not len(sample):
        return False
    if matches(sample, COMPACT).mean() >= _NEARLY_ALL:
        return True
    named = _DATE_NAME.search(caseless(name))
    return bool(named and matches(sample, f"{NUMBERED}|{SERIAL}").all())


def names_rows(name: str) -> bool:
    """Whether a column's name is one that programs give to row numbers."""
    return bool(_ROW_NAME.fullmatch(caseless(name)))


def names_member(name: str) -> bool:
    """Whether a column's name is one for the members of an ensemble in long form."""
    return caseless(name) in NAMES[MEMBER] or bool(_MEMBER_NAME.fullmatch(caseless(name)))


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
    if 2 * counts[matches(distinct, DATE)].sum() > len(text):
        return "date"
    if matches(distinct, _DURATION).all():
        return "duration"
    named = ID_NAME.search(name) or names_rows(name)
    if named and len(distinct) == len(text):
        return "identifier"
    numeric = matches(distinct, NUMBER_LIKE)
    # Rainfall that is "trace" on most days still has more distinct numbers than words.
    if 2 * counts[numeric].sum() >= len(text) or numeric.mean() > 0.5:
        return "number"
    unique = len(text) >= MIN_ROWS_TO_INFER_IDENTIFIER and len(distinct) >= 0.95 * len(text)
    return "identifier" if unique else "category"
