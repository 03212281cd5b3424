"""Which label is the event, and how classes are ordered. Neither is ever guessed from text."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, pd, unmasked
from toolkit.core.errors import ToolkitError

_PLAIN_PAIRS = [("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes")]


def plain_text(label: object) -> str:
    """A label as it is compared: 1, 1.0 and " 1" are alike, and so are True and "TRUE"."""
    if isinstance(label, float | np.floating) and label.is_integer():
        label = int(label)
    return str(label).strip().casefold()


def is_plain(labels: Sequence[object]) -> bool:
    """Whether the labels come from one of 0/1, -1/1, true/false and yes/no."""
    texts = set(map(plain_text, labels))
    return len(texts) == len(labels) and any(texts <= set(pair) for pair in _PLAIN_PAIRS)


def means_yes(label: object) -> bool:
    return any(plain_text(label) == yes for _, yes in _PLAIN_PAIRS)


def event_label(labels: Sequence[object], pos_label: object = None) -> object:
    """The event among one or two distinct labels, or None where the only label is not it."""
    listed = ", ".join(map(repr, labels[:5]))
    if len(labels) > 2:
        raise ToolkitError(
            f"An event has two labels, and there are {len(labels)}, such as {listed}."
        )
    if pos_label is not None:
        if pos_label not in labels and len(labels) == 2:
            raise ToolkitError(f"pos_label={pos_label!r} is not one of the labels: {listed}.")
        return next((label for label in labels if label == pos_label), None)
    if is_plain(labels):
        return next(filter(means_yes, labels), None)
    numbers = [label for label in labels if isinstance(label, Real)]
    if len(labels) == len(numbers) == 2:
        return max(numbers)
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


def event_mask(observed: ArrayLike, pos_label: object = None) -> Array:
    """True where the label is the event."""
    y = np.asarray(unmasked(observed))
    if y.ndim != 1 or not len(y):
        raise ToolkitError(f"The labels must be one column with rows, not of shape {y.shape}.")
    return np.asarray(y == event_label(distinct_labels(y), pos_label))


def ranked(y: Any, present: list[Any], order: Any) -> list[Any] | None:
    """The labels from least to most, or None if nothing says so."""
    if order is not None:
        listed = [] if isinstance(order, str) else np.asarray(order, dtype=object).tolist()
        if len(listed) < 2 or len(set(listed)) < len(listed):
            raise ToolkitError(f"order must be a list of each class once, not {order!r}.")
        if unlisted := [label for label in present if label not in listed]:
            raise ToolkitError(f"The label {unlisted[0]!r} is not in order={listed}.")
        return [label.item() if isinstance(label, np.generic) else label for label in listed]
    if getattr(getattr(y, "dtype", None), "ordered", False):  # pandas' ordered categories
        return [label for label in y.dtype.categories.tolist() if label in present]
    return present if all(isinstance(label, Real) for label in present) else None


def class_numbers(y: Array, labels: Sequence[object]) -> Array:
    """Each row's place among the labels."""
    codes, distinct = pd.factorize(y)
    if (codes < 0).any():
        raise ToolkitError("The labels have missing values (NaN).")
    places = {label: place for place, label in enumerate(labels)}
    if unknown := [label for label in distinct.tolist() if label not in places]:
        raise ToolkitError(f"The label {unknown[0]!r} is not among the classes {list(labels)}.")
    return np.array([places[label] for label in distinct.tolist()], np.intp)[codes]


def place_of(name: object, labels: Sequence[object]) -> int:
    """Find the class that a user names, in any letter case.

    Parameters
    ----------
    name : label
    labels : sequence
        The classes.

    Returns
    -------
    int
        Its index in `labels`.
    """
    texts = list(map(plain_text, labels))
    if plain_text(name) not in texts:
        raise ToolkitError(f"No class is called {name!r}. The classes are {list(labels)}.")
    return texts.index(plain_text(name))
