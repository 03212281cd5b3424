"""A model's features, grouped as the user's columns, and its values when some are replaced."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.preprocessing.encoding import Encoder
from toolkit.preprocessing.ensembles import Ensemble, Member

_CELLS_PER_BATCH, _ROWS_PER_BATCH = 4_000_000, 100_000


@dataclass(frozen=True)
class Predictor:
    """One of the user's columns, or all the members of an ensemble."""

    name: str
    encoder: Encoder
    place: int
    """Among the columns."""
    span: slice
    """Among the features."""


def predictors(encoding: Sequence[Encoder]) -> list[Predictor]:
    found, start = [], 0
    for place, encoder in enumerate(encoding):
        name, span = encoder.name, slice(start, start + len(encoder.features))
        if isinstance(encoder, Ensemble):
            name = f"ensemble ({name} to {encoding[encoder.places[-1]].name})"
        elif isinstance(encoder, Member):
            continue
        found.append(Predictor(name, encoder, place, span))
        start = span.stop
    return found


def values_with(
    model: Any, features: Array, changes: Iterable[tuple[slice, Array]]
) -> Iterator[Array]:
    """For each change, the model's values once that span of `features` is replaced.

    Many changes share one call of the model, which matters where rows are few.
    """
    rows, changes = len(features), iter(changes)
    at_once = max(min(_CELLS_PER_BATCH // features.size, _ROWS_PER_BATCH // rows), 1)
    while batch := list(islice(changes, at_once)):
        stacked = np.tile(features.T, len(batch)).T
        for number, (span, replacement) in enumerate(batch):
            stacked[number * rows : (number + 1) * rows, span] = replacement
        yield from np.split(model.values_of(stacked), len(batch))
