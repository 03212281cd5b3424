"""Users' text: how it is compared, and how it is made safe to show."""

import math
import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase

ID_NAME = re.compile(r"(?i:^id([\W_]|$)|[\W_]id$)|[a-z]I[dD]$")
"""Finds the name of an identifier, such as `id`, `station_id` or `stationId`."""
MINUS_SIGNS = "−–"
"""What word processors and web pages write for a minus."""


def caseless(text: str) -> str:
    """The form in which names and labels are compared."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def printable(text: str) -> str:
    """Control characters spelled out, so that a user's text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    reorders_text = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return reorders_text or unicodedata.category(character) in ("Cc", "Cs")


def matching(pattern: str, names: list[str]) -> list[str]:
    """The names like 'P*'. Case counts if any name has it, so that P1 does not bring `pressure`."""
    exact = [name for name in names if fnmatchcase(name, pattern.strip())]
    return exact or [name for name in names if fnmatchcase(caseless(name), caseless(pattern))]


def words(name: str) -> list[str]:
    """Split a name such as `obsMonth` or `p24_rain` into its words, in lower case."""
    return re.findall(r"[^\W\d_]+", caseless(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message, and count the rest."""
    quoted = [repr(name) for name in names]
    shown = ", ".join(quoted[:most])
    return f"{shown} and {len(quoted) - most:,} more" if len(quoted) > most else shown


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def as_number(text: str) -> float:
    """Read a number that was typed in an option. A word gives NaN."""
    try:
        return float(re.sub(f"[{MINUS_SIGNS}]", "-", text))
    except ValueError:
        return math.nan


def as_code(label: str) -> str:
    """Make 01001, 1001 and 1001.0 one code, as spreadsheets and pandas rewrite them at will."""
    whole = re.fullmatch(r"0*(\d+?)(?:\.0*)?", label)
    return whole[1] if whole else label
