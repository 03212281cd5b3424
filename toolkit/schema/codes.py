"""Numbers that stand for a missing value, such as -9999, as against outliers that were measured.

A value is suspect if a wide gap parts it from the rest of its column, and it looks chosen: it
repeats, or it is a customary code. It is a missing code if no measurement could be there. Otherwise
it is in doubt, as 9999 is among visibilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from toolkit.arrays import Array
from toolkit.schema.bounds import Bounds
from toolkit.text import counted

_NINES = [
    float("9" * nines + ending)
    for nines in range(2, 11)
    for ending in ("", ".9", ".99", ".999", ".9999", "0", "00", "000")
    if nines > 2 or not ending.startswith("0")
]
_OTHER_RUNS = [7777, 8888, 7777.7, 8888.8, 77777, 88888, 9997, 9998, 99997, 99998]
_ENDS_OF_A_TYPE = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 1e9, 1e10, 1e12]
_OF_EITHER_SIGN = np.array([*_NINES, *_OTHER_RUNS, *_ENDS_OF_A_TYPE])
_ONLY_NEGATIVE = np.array([9, 9.9, 9.99, 9.999, 777, 888, 990, *range(994, 999), 5555, 6666, 9900])
CUSTOMARY = np.unique(np.concatenate([_OF_EITHER_SIGN, -_OF_EITHER_SIGN, -_ONLY_NEGATIVE]))

_MOST_AT_AN_END, _NEAREST = 4, 10
_WIDE_GAP = 30  # times the usual step between the nearest values
_REPEATED, _FEWEST_OTHERS = 3, 8
# How far a value lies beyond the others, in units of their range.
_IN_DOUBT, _OUTLYING, _IMPOSSIBLE, _ABSURD = 0.75, 5, 10, 1e4
_SMALLEST_CODE = -10  # -9 may be a real frost


@dataclass(frozen=True)
class Isolated:
    """The values that lie apart from the rest of a column."""

    codes: tuple[float, ...] = ()
    doubtful: tuple[float, ...] = ()
    """They may be codes, or the top of a scale."""
    outliers: tuple[float, ...] = ()
    """Every one that is no code, the doubtful included."""


def find_isolated(values: Array) -> Isolated:
    """Judge the values at each end of a column by the others."""
    distinct, counts = _ends(values)
    if len(distinct) < 3:  # there is nothing to judge by
        return Isolated(tuple(distinct[is_customary(distinct) & (distinct <= -999)].tolist()))
    first = _count_apart(distinct)
    last = len(distinct) - _count_apart(-distinct[first:][::-1])
    low, high = distinct[first], distinct[last - 1]
    codes, doubtful, outliers = [], [], []
    for place in [*range(first), *range(last, len(distinct))]:
        value, count = float(distinct[place]), counts[place]
        beyond = max(low - value, value - high) / (high - low)
        is_usual = is_customary(value) and (value > 0 or value < _SMALLEST_CODE or low == 0)
        repeats = count >= _REPEATED and last - first >= _FEWEST_OTHERS and value != 0
        looks_chosen = is_usual or repeats
        if value < 0:
            is_impossible = is_usual or low >= 0 or beyond > 1
        else:
            is_impossible = beyond > _IMPOSSIBLE and 2 * count < len(values)
        if (looks_chosen and is_impossible) or beyond > _ABSURD:
            codes.append(value)
        elif (looks_chosen and beyond > _IN_DOUBT) or beyond > _IMPOSSIBLE**2:
            doubtful.append(value)
        elif beyond > _OUTLYING and last - first >= _FEWEST_OTHERS and value != 0:
            outliers.append(value)
    return Isolated(tuple(codes), tuple(doubtful), tuple(sorted(doubtful + outliers)))


def _ends(values: Array) -> tuple[Array, Array]:
    """The distinct values with their counts, less the middle ones if they are many."""
    sample, enough = np.unique(values[:: len(values) // 2_000 + 1]), _MOST_AT_AN_END + _NEAREST
    sample = sample[~np.isnan(sample)]
    if len(sample) > 2 * enough:
        return np.unique(
            values[(values <= sample[enough]) | (values >= sample[-enough])], return_counts=True
        )
    return np.unique(values[~np.isnan(values)], return_counts=True)


def _count_apart(rising: Array) -> int:
    """How many of the lowest values a wide gap parts from the rest."""
    steps = np.diff(rising)
    for count in range(min(_MOST_AT_AN_END, len(rising) - 2), 0, -1):
        usual = np.quantile(steps[count : count + _NEAREST], 0.5, method="lower")
        # Less of a gap will do below a column that stops at zero.
        if steps[count - 1] > (5 if rising[count] == 0 else _WIDE_GAP) * usual:
            return count
    return 0


def is_customary(values: Array | float) -> Array:
    """Mark the numbers that files commonly use as codes, as float32 may have rounded them."""
    return np.isin(values, CUSTOMARY) | np.isin(values, CUSTOMARY.astype(np.float32))


def plausible_limits(low: float, high: float) -> Bounds:
    """Give the limits beyond which a customary code is one, in a column with this range."""
    width = high - low or max(abs(high), 1.0)
    least = _SMALLEST_CODE if low >= 0 else min(low - width, _SMALLEST_CODE)
    return float(least), high + _IMPOSSIBLE * width


def possible_limits(low: float, high: float) -> Bounds:
    """Give the limits beyond which any number is a fill value, such as 1e20."""
    reach = _ABSURD * (high - low) or np.inf
    return low - reach, high + reach


def note_codes(codes: Mapping[str, Mapping[float, int]]) -> list[str]:
    """Write a line for each code, given how often it occurs in each column."""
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
    if abs(number) >= 1e15:
        return f"{number:.3g}"
    return np.format_float_positional(
        np.float32(number) if number % 1 and number == np.float32(number) else number, trim="-"
    )
