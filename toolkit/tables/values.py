"""Numbers as people write them. Columns are Arrow text, with null for missing."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.tables.matching import matches
from toolkit.text import MINUS_SIGNS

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


def widened(stored: pa.Array, as_written: bool) -> np.ndarray:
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
