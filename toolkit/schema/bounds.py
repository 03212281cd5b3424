"""The least and the most that a number can be."""

import math
from collections.abc import Sequence

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.text import as_number

Bounds = tuple[float, float]
GivenBounds = str | Sequence[float | None] | None
"""Text such as "0,10", "0," or "none", or a pair with None for an open end."""
UNBOUNDED = (-math.inf, math.inf)

_NATURAL_FLOORS, _NATURAL_CEILINGS = (0.0,), (1.0, 100.0)
_LEAST_SHARE, _FEWEST_ROWS = 0.02, 5
_CROWDED = 0.25  # of the interquartile range


def find_bounds(values: Array, given: GivenBounds = None) -> Bounds:
    """Take the bounds that are given, or else the ends that values pile up at or crowd against."""
    if given is None:
        ceilings = [-each for each in _NATURAL_CEILINGS]
        return _floor(values, _NATURAL_FLOORS) + 0.0, -_floor(-values, ceilings) + 0.0
    low, high = _parsed(given)
    if values.min() < low or values.max() > high:
        raise ToolkitError(
            f"The target runs from {values.min():g} to {values.max():g}, which is outside the "
            f"bounds {given!r}."
        )
    return low, high


def in_words(bounds: Bounds) -> str:
    """Say what the bounds are, as in "at least 0". There may be nothing to say."""
    ends = zip(("at least", "at most"), bounds, strict=True)
    return " and ".join(f"{words} {end:.10g}" for words, end in ends if math.isfinite(end))


def _floor(values: Array, natural: Sequence[float]) -> float:
    lowest = float(values.min())
    above = values[values > lowest]
    if not len(above):
        return -math.inf
    at_lowest, at_next = len(values) - len(above), int(np.sum(above == above.min()))
    if at_lowest >= max(_LEAST_SHARE * len(values), _FEWEST_ROWS, 2 * at_next):
        return lowest
    near, lower, upper = np.quantile(values, [_LEAST_SHARE, 0.25, 0.75])
    crowded = [end for end in natural if end <= lowest and near - end <= _CROWDED * (upper - lower)]
    return max(crowded, default=-math.inf)


def _parsed(given: str | Sequence[float | None]) -> Bounds:
    ends = given.split(",") if isinstance(given, str) else [*np.ravel(np.array(given, object))]
    texts = [str(end).strip().lower() for end in ends]
    if texts == ["none"]:
        return UNBOUNDED
    if len(texts) == 2:
        low, high = (
            open_end if text in ("", "none") else as_number(text)
            for text, open_end in zip(texts, UNBOUNDED, strict=True)
        )
        if low < high:
            return low, high
    raise ToolkitError(f"--bounds takes LOW,HIGH, as in '0,100' or '0,', or none: not {given!r}.")
