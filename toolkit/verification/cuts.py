"""Thresholds as rules, such as `<3`."""

import math
import operator
import re
from dataclasses import dataclass

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError

_COMPARISONS = {
    ">=": (operator.ge, "at or above"),
    ">": (operator.gt, "above"),
    "<=": (operator.le, "at or below"),
    "<": (operator.lt, "below"),
    "==": (operator.eq, "at"),
}
_SPELLINGS = {"≥": ">=", "≤": "<=", "=": "=="}
SIGN = r"[<>=]=|[<>=≥≤]"
_RULE = re.compile(rf"\s*({SIGN})?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Cut:
    """Forecast the event where a value stands in the relation `sign` to `limit`."""

    sign: str | None
    """None for a bare number, whose direction is still to be decided."""
    limit: float

    @classmethod
    def parse(cls, given: str | float, option: str) -> "Cut":
        sign, number = _RULE.findall(str(given))[0]
        try:
            limit = float(number)
        except ValueError:
            limit = math.nan
        if not math.isfinite(limit):
            raise ToolkitError(
                f"{option} must be a finite number or a rule such as '<3', not {given!r}."
            )
        return cls(_SPELLINGS.get(sign, sign) or None, limit)

    def __call__(self, values: Array) -> Array:
        """1 where the event is forecast, and 0 elsewhere."""
        return np.asarray(_COMPARISONS[self.sign or ">="][0](values, self.limit), np.float64)

    def __str__(self) -> str:
        return f"{self.sign or ''}{self.limit:.10g}"

    @property
    def in_words(self) -> str:
        return f"{_COMPARISONS[self.sign or '>='][1]} {self.limit:.6g}"

    @property
    def direction(self) -> int:
        """-1 if it is low values that forecast the event, and otherwise 1."""
        return -1 if self.sign in ("<", "<=") else 1
