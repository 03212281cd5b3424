"""Which label is the event. It is never guessed from alphabetical order or from rarity."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, unmasked
from toolkit.errors import ToolkitError

_PLAIN_PAIRS = [
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
]


def plain_text(label: Any) -> str:
    """A label as it is compared: 1, 1.0 and " 1" are alike, and so are True and "TRUE"."""
    if isinstance(label, float | np.floating) and label.is_integer():
        label = int(label)
    return str(label).strip().casefold()


def is_plain(labels: Sequence[Any]) -> bool:
    """Whether the labels come from one of 0/1, -1/1, true/false and yes/no."""
    texts = set(map(plain_text, labels))
    return len(texts) == len(labels) and any(texts <= set(pair) for pair in _PLAIN_PAIRS)


def means_yes(label: Any) -> bool:
    return any(plain_text(label) == yes for _, yes in _PLAIN_PAIRS)


def event_label(labels: Sequence[Any], pos_label: Any = None) -> Any:
    """The event among one or two distinct labels, or None where the only label is not it."""
    listed = ", ".join(map(repr, labels[:5]))
    if len(labels) > 2:
        raise ToolkitError(
            f"Only binary classification is supported. The target has {len(labels)} labels, "
            f"such as {listed}."
        )
    if pos_label is not None:
        if pos_label not in labels and len(labels) == 2:
            raise ToolkitError(f"pos_label={pos_label!r} is not one of the labels: {listed}.")
        return next((label for label in labels if label == pos_label), None)
    if is_plain(labels):
        return next(filter(means_yes, labels), None)
    if len(labels) == 2 and all(isinstance(label, Real) for label in labels):
        return max(labels)
    raise ToolkitError(f"Which of {listed} is the event? Name it with pos_label.")


def distinct_labels(y: Array) -> list[Any]:
    try:
        labels: list[Any] = np.unique(y).tolist()
    except TypeError as error:
        raise ToolkitError("The labels have missing values, or mix text and numbers.") from error
    if any(label != label for label in labels):
        raise ToolkitError("The labels have missing values (NaN).")
    return labels


def as_yes_no(column: ArrayLike) -> Array:
    """Plain labels as true and false. Anything else is refused, rather than taken as true."""
    values = np.asarray(unmasked(column))
    if values.dtype == bool:
        return values
    if values.dtype.kind in "iuf" and ((values == 0) | (values == 1)).all():
        return np.asarray(values == 1)
    if not is_plain(labels := distinct_labels(values)):
        raise ToolkitError(
            f"Expected 0/1, -1/1, true/false or yes/no, and found {labels[:3]}. Compare the "
            "values with the event's label, or with a threshold, first."
        )
    return event_mask(values)


def event_mask(observed: ArrayLike, pos_label: Any = None) -> Array:
    """True where the label is the event."""
    y = np.asarray(unmasked(observed))
    if y.ndim != 1 or not len(y):
        raise ToolkitError(f"The labels must be one column with rows, not of shape {y.shape}.")
    return np.asarray(y == event_label(distinct_labels(y), pos_label))
