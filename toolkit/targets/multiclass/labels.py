"""Which classes a column has: its own labels, or the spans between some cuts of a number."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.metrics.labels import is_plain
from toolkit.schema.outcomes import Label, Outcomes, label_key, split_labels
from toolkit.text import as_number, listed

MOST_CLASSES = 50
FEW_CODES = 12
"""More whole numbers than this are a count or a measurement."""
RARE = 5


@dataclass(frozen=True)
class Labels:
    labels: tuple[Label, ...] = (0, 1, 2)
    ordered: bool = True
    cuts: tuple[float, ...] = ()
    """Where a number is cut. Its classes are then numbered from 0."""

    def __post_init__(self) -> None:
        if len(self.labels) > MOST_CLASSES:
            raise ToolkitError(
                f"The target has {len(self.labels):,} classes, and the limit is {MOST_CLASSES}. "
                "A number needs an error score, or cuts."
            )

    @classmethod
    def of(cls, column: Outcomes, forecasts: Sequence[Outcomes]) -> Self:
        """Take the column's labels, and any that a forecast in the same terms adds."""
        labels = {label_key(label): label for label in column.labels()}
        for forecast in forecasts:
            if (forecast.words is None) != (column.words is None):
                continue
            theirs = {label_key(label): label for label in forecast.labels()}
            is_whole = not any(isinstance(label, float) for label in theirs.values())
            if is_whole and 2 * len(theirs.keys() & labels.keys()) > len(theirs):
                labels = theirs | labels
        return cls(tuple(sorted(labels.values())), column.column.is_numeric)

    @classmethod
    def given(cls, column: Outcomes, given: str | Sequence[object]) -> Self:
        """Read what `--classes` says. Numbers are cuts, unless the column holds nothing else."""
        parts = split_labels(given)
        keys, numbers = list(map(label_key, parts)), list(map(as_number, parts))
        if not parts or "" in parts or len(set(keys)) < len(keys):
            raise ToolkitError(f"--classes must list each cut or label once, not {given!r}.")
        own = {label_key(label): label for label in column.labels()}
        if column.words is None and not np.isfinite(numbers).all():
            raise ToolkitError(
                f"Column {column.name!r} holds numbers, so --classes must be numbers too, as in "
                "'1,2'."
            )
        if column.words is None and not (len(keys) > 1 and own.keys() <= set(keys)):
            if numbers != sorted(numbers):
                raise ToolkitError(f"The cuts in --classes must rise, and {given!r} does not.")
            return cls(tuple(range(len(keys) + 1)), True, tuple(numbers))
        unseen = parts if column.words else [int(n) if n.is_integer() else n for n in numbers]
        found = cls(tuple(own.get(key, label) for key, label in zip(keys, unseen, strict=True)))
        found.places(column)
        return found

    @property
    def names(self) -> list[str]:
        """What tables and figures call each class."""
        if not self.cuts:
            return list(map(str, self.labels))
        first, *_, last = ends = [f"{cut:.10g}" for cut in (self.cuts[0], *self.cuts)]
        between = [f"{low} to under {high}" for low, high in pairwise(ends[1:])]
        spans = [f"under {first}", *between, f"{last} or more"]
        return [f"{number} ({span})" for number, span in enumerate(spans)]

    def cut(self, values: Array) -> Array:
        """Give each number's class. A value at a cut belongs to the class above."""
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.cuts, values, side="right"))

    def places(self, column: Outcomes) -> Array:
        """Give each row's place among the labels, which must include the column's own."""
        known, labels = list(map(label_key, self.labels)), column.labels()
        codes = np.unique(column.values[~np.isnan(column.values)])
        if column.words is not None:
            labels = [labels[int(code)] for code in codes]
        if strays := [label for label in labels if label_key(label) not in known]:
            advice = "List every class with --classes"
            if column.words is None:
                advice += ", or give it cuts for a number"
            raise ToolkitError(
                f"Column {column.name!r} holds {listed(strays, 4)}, and the classes are "
                f"{listed(self.labels)}. {advice}."
            )
        places = np.array([*(known.index(label_key(label)) for label in labels), np.nan])
        return np.asarray(places[np.searchsorted(codes, column.values)])


def looks_like_classes(column: Outcomes) -> bool:
    """Three or more words, or a few whole numbers. Yes and no with a slip or two are neither."""
    labels = column.labels()
    if column.words is None:
        are_codes = len(labels) <= FEW_CODES and all(isinstance(each, int) for each in labels)
        return len(labels) > 2 and (are_codes or not column.column.is_numeric)
    counts = np.bincount(column.values[~np.isnan(column.values)].astype(int))
    common = [label_key(word) for word, n in zip(labels, counts, strict=True) if n >= RARE]
    is_yes_no = len(common) == 2 and is_plain(common)
    are_numbers = 2 * sum(isinstance(label_key(word), float) for word in labels) > len(labels)
    is_measured = are_numbers and len(labels) > FEW_CODES
    return 2 < len(labels) <= MOST_CLASSES and not is_yes_no and not is_measured
