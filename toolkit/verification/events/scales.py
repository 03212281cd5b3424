"""What a column of numbers is to an event: a probability, the observed quantity, or an index."""

import re
from enum import Enum

import numpy as np
import pandas as pd

from toolkit.arrays import Array

_PROBABILITY_NAME = re.compile(r"(?<![a-z])(prob|chance|likelihood|pop(?![a-z]))", re.IGNORECASE)
_AMOUNT_NAME = re.compile(r"(?<![a-z])(qpf|amount|mm|cm|inch|inches)(?![a-z])", re.IGNORECASE)
_CLEARLY_BETTER = 0.5  # in misfit, which is about a logarithm: a factor of 1.6
_CLEAR_Z = 2.5
_RARE = 0.1  # of the rows


class Scale(Enum):
    YES_NO = "yes or no"
    CLASSES = "the observations' own classes"
    PROBABILITY = "a probability"
    PERCENT = "a probability in percent"
    QUANTITY = "the observed quantity"
    INDEX = "an index"
    UNCLEAR = "either a probability or the observed quantity"


def probability_scale(values: Array) -> Scale | None:
    """The sort of probability that the values' range allows."""
    if values.min() < 0 or values.max() > 100:
        return None
    return Scale.PROBABILITY if values.max() <= 1 else Scale.PERCENT


def as_fractions(values: Array) -> Array:
    return values if values.max() <= 1 else values / 100


def scale_of(name: str, values: Array, events: Array, measured: Array | None) -> Scale:
    """`measured` is what was observed, where the event is a rule on it."""
    is_like_measured = measured is not None and _could_be(values, measured)
    otherwise = Scale.QUANTITY if is_like_measured else Scale.INDEX
    chance = probability_scale(values)
    if chance and _PROBABILITY_NAME.search(name):
        return chance
    if chance is None or _AMOUNT_NAME.search(name):
        return otherwise
    looks_right = _looks_like_percent if chance is Scale.PERCENT else _looks_like_fraction
    if not looks_right(values, events):
        return otherwise
    if measured is None or not is_like_measured:
        return chance
    lead = _misfit(values, measured) - _misfit(as_fractions(values), events, spread_matters=False)
    if abs(lead) >= _CLEARLY_BETTER:
        return chance if lead > 0 else Scale.QUANTITY
    is_issued = _is_in_steps(as_fractions(values)) and not _is_in_steps(as_fractions(measured))
    return chance if is_issued else Scale.UNCLEAR


def runs_with(values: Array, events: Array) -> int:
    """1 if high values clearly go with the event, -1 if low ones do, and otherwise 0."""
    z = _correlation(pd.Series(values).rank().to_numpy(), events) * np.sqrt(len(values) - 1)
    return int(z > _CLEAR_Z) - int(z < -_CLEAR_Z)


def share_a_scale(first: Array, second: Array) -> bool:
    """Whether one threshold would mean the same to both. Only a close match excuses a bias."""
    narrow, wide = sorted([first.std(), second.std()])
    offset = abs(first.mean() - second.mean())
    if wide <= 1.5 * narrow and _correlation(first, second) > 0.8:
        return bool(offset <= 1.5 * wide)
    return bool(wide <= 2 * narrow and offset <= 0.5 * wide)


def _could_be(values: Array, measured: Array) -> bool:
    """A forecast may be biased, and much smoother than what it forecasts, but not much wilder."""
    spread = measured.std()
    return bool(values.std() <= 3 * spread and abs(values.mean() - measured.mean()) <= 2 * spread)


def _looks_like_percent(values: Array, events: Array) -> bool:
    """Humidity, wind and temperature lie between 0 and 100 too, so the range is not enough."""
    if runs_with(values, events) < 0:
        return False
    fractions, rate = values / 100, events.mean()
    spans_the_scale = values.min() <= 20 and values.max() >= 80
    if _is_in_steps(fractions) and spans_the_scale:
        return True
    if not rate / 2.5 <= fractions.mean() <= rate * 2.5:
        return False
    return bool(spans_the_scale or _is_reliable(fractions, events))


def _looks_like_fraction(values: Array, events: Array) -> bool:
    """Rain in inches lies between 0 and 1 too, far below the chance of all but a rare event."""
    if _is_in_steps(values):
        return True
    if values.mean() < events.mean() / 4:
        return False
    return bool(events.mean() >= _RARE or _is_reliable(values, events))


def _is_in_steps(fractions: Array) -> bool:
    """Of 5%, as forecasters issue probabilities."""
    return bool(np.allclose(20 * fractions, np.round(20 * fractions), rtol=0, atol=1e-5))


def _is_reliable(fractions: Array, events: Array) -> bool:
    """Whether the event followed about as often as stated, from low forecasts to high ones."""
    levels, level = np.unique(fractions, return_inverse=True)
    expected = np.cumsum(levels * np.bincount(level))
    fifths = np.minimum(5 * expected / expected[-1], 4).astype(int)[level]  # of the events expected
    stated, followed = np.bincount(fifths, fractions), np.bincount(fifths, events)
    allowed = 2.5 * np.sqrt(np.bincount(fifths, fractions * (1 - fractions))) + 0.25 * stated
    reaches_low = fractions.min() <= fractions.mean() / 2
    return bool(reaches_low and (np.abs(followed - stated) <= allowed).all())


def _misfit(forecast: Array, observed: Array, spread_matters: bool = True) -> float:
    """How badly one stands for the other: in size, in spread, and row by row."""
    size = 2 * abs(forecast.mean() - observed.mean())
    with np.errstate(all="ignore"):
        size /= np.abs(forecast).mean() + np.abs(observed).mean()
        spread = abs(np.log(forecast.std() / observed.std())) / 2 if spread_matters else 0
        error = np.log(np.mean((forecast - observed) ** 2) / observed.var())
    return float(np.nan_to_num(max(size, spread) + error, posinf=1e9, neginf=-1e9))


def _correlation(first: Array, second: Array) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
