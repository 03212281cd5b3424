"""From a statistic's draws to the values that are plausible for it, even on few units."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from toolkit.arrays import Array, Value
from toolkit.schema.bounds import UNBOUNDED

_ROUNDING = 1e-9
# Units' scores are lopsided, which Student's t does not expect and a few units do not reveal. So it
# gets fewer degrees of freedom: 3 for 5 units, 6 for 10, and all but 4 beyond. Set by simulation.
_SHARE_WITHHELD, _MOST_WITHHELD = 0.4, 4


@dataclass(frozen=True, eq=False)
class Spread:
    """A statistic on the data, in each draw, and without each unit. It may be a row of many."""

    value: Value
    draws: Array
    left_out: Array
    effective_units: float
    """Kish's count, which is lower where a few units hold most of the weight."""
    range: tuple[float, float] = UNBOUNDED

    def stretch(self, level: float) -> Value:
        """How many times too narrow the draws are, at this two-sided level.

        They know nothing of units unlike those seen. The jackknife with Student's t does, on the
        degrees of freedom that the units' uneven influence leaves (Satterthwaite's).
        """
        count = len(self.left_out)
        withheld = min(_SHARE_WITHHELD * self.effective_units, _MOST_WITHHELD)
        with np.errstate(all="ignore"):
            squares = (self.left_out - self.value) ** 2
            shares = squares / squares.sum(axis=0)
            freedom = 2 / np.abs((shares**2).sum(axis=0) - 1 / count)
            freedom = np.minimum(freedom, max(self.effective_units - withheld, 2))
            influential = (shares > _ROUNDING).sum(axis=0)  # events may lie in a few of many units
            freedom = np.minimum(freedom, np.maximum(influential - 1, 1))
            tail = (1 + level) / 2
            margin = special.stdtrit(freedom, tail) * np.sqrt(squares.mean(axis=0) * (count - 1))
            deviation = np.where(np.isnan(self.draws), self.value, self.draws).std(axis=0)
            ratio = margin / (special.ndtri(tail) * deviation)
        return np.where(np.isfinite(ratio), np.maximum(ratio, 1), 1.0)

    def plausible(self, level: float) -> Array:
        """The draws, stretched so that their central `level` covers the truth that often."""
        least, most = self.range
        if np.any((self.value < least - _ROUNDING) | (self.value > most + _ROUNDING)):
            least, most = UNBOUNDED  # the declared range is wrong
        draws, stretch = np.clip(self.draws, least, most), self.stretch(level)
        with np.errstate(all="ignore"):
            free = _unbounded(draws, least, most)
            filled = np.where(np.isnan(free), _unbounded(self.value, least, most), free)
            centre = np.median(filled, axis=0)
            stretched = _bounded(centre + stretch * (free - centre), least, most)
        usable = (stretch > 1) & np.isfinite(stretched)
        return np.where(usable, np.clip(stretched, least, most), draws)


def _unbounded(values: Array, least: float, most: float) -> Value:
    """On a scale with no ends: the logit of a range with two, the logarithm of one with one."""
    if math.isinf(least):
        return values if math.isinf(most) else -np.log(most - values)
    if math.isinf(most):
        return np.log(values - least)
    return special.logit((values - least) / (most - least))


def _bounded(free: Array, least: float, most: float) -> Value:
    if math.isinf(least):
        return free if math.isinf(most) else most - np.exp(-free)
    if math.isinf(most):
        return least + np.exp(free)
    return least + (most - least) * special.expit(free)
