"""Users' text: how names and rules such as `>=2` are read, compared and made safe to show."""

import math
import operator
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError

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
    """Write "1 row" or "2,000 rows"."""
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


_SIGNS = {
    ">=": (operator.ge, "at or above"),
    ">": (operator.gt, "above"),
    "<=": (operator.le, "at or below"),
    "<": (operator.lt, "below"),
    "==": (operator.eq, "at"),
}
_SPELLINGS = {"≥": ">=", "≤": "<=", "=": "=="}
_MIRRORED = str.maketrans("<>", "><")
_SIGN = r"[<>=]=|[<>=≥≤]"


@dataclass(frozen=True)
class Comparison:
    """A test of values against `limit`."""

    sign: str | None
    """None for a bare number, whose direction is still to be decided."""
    limit: float

    @classmethod
    def find(cls, text: str) -> Self | None:
        """Read text such as `<3` or `3`. Anything else gives None."""
        sign, number = re.findall(rf"(?s)\s*({_SIGN})?(.*)", text)[0]
        limit = as_number(number)
        return cls(_SPELLINGS.get(sign, sign) or None, limit) if math.isfinite(limit) else None

    @classmethod
    def parse(cls, given: str | float, option: str) -> Self:
        """Read the value of `option`, which must be a comparison."""
        if comparison := cls.find(str(given)):
            return comparison
        raise ToolkitError(
            f"{option} must be a finite number or a rule such as '<3', not {given!r}."
        )

    def __call__(self, values: Array) -> Array:
        """Give 1 where the values pass, and 0 elsewhere."""
        return np.asarray(_SIGNS[self.sign or ">="][0](values, self.limit), np.float64)

    def __str__(self) -> str:
        return f"{self.sign or ''}{self.limit:.15g}"

    @property
    def in_words(self) -> str:
        return f"{_SIGNS[self.sign or '>='][1]} {self.limit:.6g}"

    @property
    def direction(self) -> int:
        """-1 if it is low values that pass, and otherwise 1."""
        return -1 if self.sign in ("<", "<=") else 1


def split_rule(text: str) -> tuple[str, list[Comparison]]:
    """Split `0.9<=bias<=1.1` into its subject and the comparisons, if any, on either side of it.

    A lone = compares nothing after a colon, where it sets an option, as in `value:cost_loss=0.2`.
    """
    subject, comparisons = text.strip(), []
    sign = _SIGN if ":" not in text else r"[<>=]=|[<>≥≤]"
    before = re.fullmatch(rf"(.+?)({sign})(.+)", subject)
    left = Comparison.find(before[2] + before[1]) if before else None
    if before and left and left.sign:
        comparisons.append(Comparison(left.sign.translate(_MIRRORED), left.limit))
        subject = before[3]
    after = re.fullmatch(rf"(.*?\S)\s*((?:{sign})[^<>=≥≤]+)", subject)
    right = Comparison.find(after[2]) if after else None
    if after and right:
        comparisons.append(right)
        subject = after[1]
    return subject.strip(), comparisons
