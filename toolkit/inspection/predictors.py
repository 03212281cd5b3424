"""A model's features, grouped as the user's columns, and its values when some are replaced."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from toolkit.arrays import Array
from toolkit.estimators.fitted.base import FittedModel
from toolkit.preprocessing.baselines import AsIssued
from toolkit.preprocessing.encoding import Encoder, feature_spans

Span = slice | Array
_CELLS_PER_BATCH, _ROWS_PER_BATCH = 4_000_000, 100_000


@dataclass(frozen=True)
class Predictor:
    """One of the user's columns, all the members of an ensemble, or all of a baseline."""

    name: str
    encoder: Encoder
    span: Span
    """Among the features."""


def predictors(model: FittedModel) -> list[Predictor]:
    spans = zip(model.encoding_, feature_spans(model.encoding_), strict=True)
    found = [Predictor(encoder.name, encoder, span) for encoder, span in spans]
    last = found[-1].encoder
    if not isinstance(last, AsIssued):
        return found
    own = [each for each in found if set(each.encoder.columns) & set(last.columns)]
    places = np.concatenate([np.r_[each.span] for each in own])
    name = own[0].name if len(own) == 2 else last.name
    others = [each for each in found if not any(each is other for other in own)]
    return [Predictor(name, own[0].encoder, places), *others]


def values_with(
    model: FittedModel, features: Array, changes: Iterable[tuple[Span, Array]]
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
