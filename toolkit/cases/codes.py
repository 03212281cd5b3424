"""Numbers that stand for a missing value, such as -9999. What marks one is the gap around it.

A code has a telltale shape, and lies apart from its column: 999 is a code among rain amounts and
a real pressure in hPa.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.selection import counted
from toolkit.tables import Table
from toolkit.tables.contents import as_number

_NINES = [
    float("9" * nines + ending)
    for nines in range(2, 11)
    for ending in ("", ".9", ".99", ".999", ".9999", "0", "00", "000")
    if nines > 2 or not ending.startswith("0")
]
_REASONS_FOR_A_GAP = [7777, 8888, 7777.7, 8888.8, 77777, 88888, 9997, 9998, 99997, 99998]
_ENDS_OF_A_TYPE = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 1e9, 1e10, 1e12]
_OF_EITHER_SIGN = np.array([*_NINES, *_REASONS_FOR_A_GAP, *_ENDS_OF_A_TYPE])
_ONLY_NEGATIVE = np.array([9, 9.9, 9.99, 9.999, 777, 888, 990, *range(994, 999), 5555, 6666, 9900])
CODE_SHAPES = np.concatenate([_OF_EITHER_SIGN, -_OF_EITHER_SIGN, -_ONLY_NEGATIVE])
_HUGE = 1e15  # From here on any number may be a fill value, such as netCDF's 9.97e36.
_MOST_FILL_VALUES = 3
_ENOUGH_FOR_A_TAIL = 20
_REPEATED = 3


@dataclass(frozen=True)
class Extent:
    """Where a column's real values lie."""

    low: float
    high: float
    tails: tuple[float, float] | None = None
    """How far the lowest and the highest tenth of the distinct values reach, where known."""

    @classmethod
    def of(cls, distinct: Array) -> "Extent":
        low, high = float(distinct.min()), float(distinct.max())
        if len(distinct) < _ENOUGH_FOR_A_TAIL:
            return cls(low, high)
        inner_low, inner_high = np.quantile(distinct, [0.1, 0.9])
        return cls(low, high, (inner_low - low, high - inner_high))

    def sets_apart(self, code: float, count: int) -> bool:
        """Whether a value of a code's shape, seen `count` times, is no part of the column."""
        if self.low <= code <= self.high:
            return False
        edge = self.low if code < self.low else self.high
        gap, span = abs(code - edge), self.high - self.low
        if abs(code) >= _HUGE:
            return abs(code) > 1e4 * max(abs(self.low), abs(self.high))
        if -10 < code < 0:  # -9.9 is a real frost, but not in a column that stops at zero.
            return self.low == 0
        if code < 0 and code <= 3 * self.low:
            return True
        if gap < max(abs(code), abs(edge)) / 3:
            return False
        if 0 < code < max(100, self.low):  # 99 is often a real percentage, or a real record.
            if self.tails is None:
                return gap > 10 * span > 0
            return gap > (span if count >= _REPEATED else 3 * span)
        if self.tails is None:
            return gap > span
        return gap > 2 * (self.tails[0] if code < self.low else self.tails[1])


def code_shaped(values: Array) -> dict[float, int]:
    """The values that look like codes, and how often each occurs."""
    return _code_shaped(*np.unique(values[~np.isnan(values)], return_counts=True))


def _code_shaped(distinct: Array, counts: Array) -> dict[float, int]:
    is_shaped, is_huge = np.isin(distinct, CODE_SHAPES), np.abs(distinct) >= _HUGE
    if is_huge.sum() <= _MOST_FILL_VALUES:
        is_shaped |= is_huge
    return dict(zip(distinct[is_shaped].tolist(), counts[is_shaped].tolist(), strict=True))


def find_codes(values: Array) -> list[float]:
    """The codes in a column, judged by its other values."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    suspects = _code_shaped(distinct, counts)
    if len(suspects) == len(distinct):
        suspects = {code: count for code, count in suspects.items() if is_always_a_code(code)}
    while 0 < len(suspects) < len(distinct):
        extent = Extent.of(distinct[~np.isin(distinct, list(suspects))])
        apart = {code: count for code, count in suspects.items() if extent.sets_apart(code, count)}
        if apart == suspects:
            break
        suspects = apart  # The others are real, and widen the extent.
    return list(suspects)


def find_new_codes(values: Array, known: Extent) -> list[float]:
    """The codes in new rows of a column, judged by where its values lay before."""
    suspects = code_shaped(values)
    others = values[~np.isin(values, list(suspects))]
    return [
        code
        for code, count in suspects.items()
        if known.sets_apart(code, count) and not (np.abs(others - code) < abs(code) / 10).any()
    ]


def is_always_a_code(number: float) -> bool:
    """Whether a number is a code even with nothing to compare it with."""
    return abs(number) >= _HUGE or (number <= -999 and number in CODE_SHAPES)


def without_codes(
    table: Table, name: str, values: Array, codes: Collection[float]
) -> tuple[Array, dict[float, int]]:
    """The values with NaN for the codes that `--not-missing` allows, and how often each occurs."""
    told = table.options
    kept = [*map(as_number, told.not_missing), *told.replacements().values()]
    if table.find(name) in uncoded_columns(table):
        return values, {}
    # A fill value is printed, and so typed, with fewer digits than it has.
    codes = [code for code in codes if not any(_is_same(code, number) for number in kept)]
    counts = {code: count for code in codes if (count := int((values == code).sum()))}
    return np.where(np.isin(values, codes), np.nan, values) if counts else values, counts


def uncoded_columns(table: Table) -> list[str]:
    """The columns that `--not-missing` names."""
    return [table.find(text) for text in table.options.not_missing if np.isnan(as_number(text))]


def _is_same(code: float, typed: float) -> bool:
    return code == typed or (abs(code) >= _HUGE and abs(typed / code - 1) < 1e-3)


def read_measurements(table: Table, name: str) -> tuple[Array, dict[float, int]]:
    """A column's numbers with NaN for its codes, and how often each code occurs."""
    values = table.numbers(name)
    return without_codes(table, name, values, find_codes(values))


def note_codes(codes: Mapping[str, Mapping[float, int]]) -> list[str]:
    """One line for each code, given each column's."""
    places: dict[float, list[str]] = {}
    for name, counts in codes.items():
        for code, count in counts.items():
            places.setdefault(code, []).append(f"{name!r} ({counted(count, 'cell')})")
    notes = []
    for code, where in places.items():
        shown = ", ".join(where[:8]) + (f" and {len(where) - 8:,} more" if where[8:] else "")
        notes.append(
            f"{written(code)} stands far apart, and was read as missing in {shown}. "
            f"--not-missing {written(code)} keeps it as a number."
        )
    return notes


def written(number: float) -> str:
    return f"{number:.3g}" if abs(number) >= _HUGE else f"{number:.15g}"
