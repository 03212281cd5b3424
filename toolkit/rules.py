"""The one parser of rules, such as `>=2`, `SHIP>=1` and `0.9<=bias<=1.1`. Nothing is evaluated."""

import math
import operator
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.text import as_number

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
        if found := cls.find(str(given)):
            return found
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
    if before and (found := Comparison.find(before[2] + before[1])) and found.sign:
        comparisons.append(Comparison(found.sign.translate(_MIRRORED), found.limit))
        subject = before[3]
    after = re.fullmatch(rf"(.*?\S)\s*((?:{sign})[^<>=≥≤]+)", subject)
    if after and (found := Comparison.find(after[2])):
        comparisons.append(found)
        subject = after[1]
    return subject.strip(), comparisons
