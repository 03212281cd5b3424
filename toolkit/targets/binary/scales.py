"""What a column of numbers is to an event: a probability, the observed quantity, or an index.

Only the column's own name and values decide that, and never how well it matches the observations.
"""

from enum import Enum

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.targets.binary.definition import Definition
from toolkit.text import words

_PROBABILITY_WORDS = {"prob", "proba", "probability", "chance", "likelihood", "pop"}
_AMOUNT_WORDS = {"qpf", "amount", "mm", "cm", "inch", "inches"}
_CLEAR_Z = 2.5


class Scale(Enum):
    YES_NO = "yes or no"
    CLASSES = "the observations' own classes"
    PROBABILITY = "a probability"
    PERCENT = "a probability in percent"
    QUANTITY = "the observed quantity"
    INDEX = "an index"
    UNCLEAR = "either a probability or an amount"


def probability_scale(values: Array) -> Scale | None:
    """Give the sort of probability that the values' range allows."""
    if values.min() < 0 or values.max() > 100:
        return None
    return Scale.PROBABILITY if values.max() <= 1 else Scale.PERCENT


def as_fractions(values: Array) -> Array:
    return values if values.max() <= 1 else values / 100


def may_be_quantity(values: Array, event: Definition) -> bool:
    """Tell whether the event's own rule parts the values."""
    return event.is_ruled and bool(np.ptp(event.marks(values)))


def scale_of(name: str, values: Array, event: Definition) -> Scale:
    chance, said = probability_scale(values), set(words(name))
    otherwise = Scale.QUANTITY if may_be_quantity(values, event) else Scale.INDEX
    if chance and (said & _PROBABILITY_WORDS or (chance is Scale.PROBABILITY and "p" in said)):
        return chance
    if chance is None or said & _AMOUNT_WORDS:
        return otherwise
    fractions = as_fractions(values)
    spans_the_scale = fractions.min() <= 0.2 and fractions.max() >= 0.8
    # Forecasters issue probabilities in steps of 5%.
    is_issued = np.allclose(20 * fractions, np.round(20 * fractions), rtol=0, atol=1e-5)
    if chance is Scale.PERCENT:  # humidity, wind and temperature lie between 0 and 100 too
        fills_it = otherwise is Scale.INDEX and fractions.min() <= 0.02 and fractions.max() >= 0.9
        return chance if fills_it or (is_issued and spans_the_scale) else otherwise
    # Rain in inches lies between 0 and 1 too.
    return chance if is_issued or (spans_the_scale and otherwise is Scale.INDEX) else Scale.UNCLEAR


def runs_with(values: Array, events: Array) -> int:
    """Give 1 if high values clearly go with the event, -1 if low ones do, and otherwise 0."""
    z = _correlation(pd.Series(values).rank().to_numpy(), events) * np.sqrt(len(values) - 1)
    return int(z > _CLEAR_Z) - int(z < -_CLEAR_Z)


def share_a_scale(first: Array, second: Array) -> bool:
    """Tell whether one threshold would mean the same to both. Only a close match excuses a bias."""
    narrow, wide = sorted([first.std(), second.std()])
    offset = abs(first.mean() - second.mean())
    if wide <= 1.5 * narrow and _correlation(first, second) > 0.8:
        return bool(offset <= 1.5 * wide)
    return bool(wide <= 2 * narrow and offset <= 0.5 * wide)


def _correlation(first: Array, second: Array) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
