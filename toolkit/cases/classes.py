"""Reading a column as classes: its own labels, or a number with cuts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.events import Outcomes, label_key
from toolkit.cases.selection import counted, listed
from toolkit.errors import ToolkitError
from toolkit.metrics.labels import is_plain
from toolkit.tables import Table
from toolkit.tables.contents import as_number
from toolkit.targets.multiclass import Categories
from toolkit.targets.multiclass.target import MOST_CLASSES

FEW_CODES = 12
"""More whole numbers than this are a count or a measurement."""
RARE = 5


@dataclass(frozen=True, eq=False)
class Classes:
    column: Outcomes
    target: Categories
    cuts: tuple[float, ...] = ()
    """Where a number is cut. Its classes are then numbered from 0."""

    @property
    def names(self) -> list[str]:
        """What tables and figures call each class."""
        if not self.cuts:
            return list(map(str, self.target.labels))
        first, *_, last = ends = [f"{cut:.10g}" for cut in (self.cuts[0], *self.cuts)]
        between = [f"{low} to under {high}" for low, high in pairwise(ends[1:])]
        spans = [f"under {first}", *between, f"{last} or more"]
        return [f"{number} ({span})" for number, span in enumerate(spans)]

    def cut(self, values: Array) -> Array:
        """A value at a cut belongs to the class above."""
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.cuts, values, side="right"))

    def places(self, column: Outcomes) -> Array:
        """Each row's place among the labels, which must include the column's own."""
        known, labels = [_key(label) for label in self.target.labels], column.labels()
        codes = np.unique(column.values[~np.isnan(column.values)])
        if column.words is not None:
            labels = [labels[int(code)] for code in codes]
        if strays := [label for label in labels if _key(label) not in known]:
            advice = "List every class with --classes"
            if column.words is None:
                advice += ", or give it cuts for a number"
            raise ToolkitError(
                f"Column {column.name!r} holds {listed(strays, 4)}, and the classes are "
                f"{listed(self.target.labels)}. {advice}."
            )
        places = np.array([*(known.index(_key(label)) for label in labels), np.nan])
        return np.asarray(places[np.searchsorted(codes, column.values)])

    def y(self, rows: Array) -> Array:
        places = self.cut(self.column.values) if self.cuts else self.places(self.column)
        return np.asarray(places[rows], np.int8)

    def notes(self, y: Array, source: str) -> list[str]:
        census = self.target.census(y)
        names = self.names if self.cuts else list(map(repr, self.target.labels))
        each = [f"{name} in {counted(n, 'row')}" for name, n in zip(names, census, strict=True)]
        order = "in order" if self.target.ordered else "in no order"
        said = [f"{self.column.name!r} has {len(each)} classes, {order}: {', '.join(each)}."]
        if rare := [name for name, count in zip(names, census, strict=True) if count < RARE]:
            said.append(f"Under {RARE} rows say little about a class: {', '.join(rare)}.")
        return said

    def refuse_too_few(self, y: Array, fewest: int) -> None:
        """Two classes must be common enough. The rest may be as rare as they are."""
        census = self.target.census(y)
        second = np.argsort(-census, kind="stable")[1]
        if census[second] < fewest:
            raise ToolkitError(
                f"Too few rows of class {self.names[second]} to fit: {census[second]}. Two classes "
                f"must have at least {fewest}."
            )


def looks_like_classes(column: Outcomes) -> bool:
    """Three or more words, or a few whole numbers. Yes and no with a slip or two are neither."""
    labels = column.labels()
    if column.words is None:
        return 2 < len(labels) <= FEW_CODES and all(isinstance(each, int) for each in labels)
    counts = np.bincount(column.values[~np.isnan(column.values)].astype(int))
    common = [label_key(word) for word, n in zip(labels, counts, strict=True) if n >= RARE]
    is_yes_no = len(common) == 2 and is_plain(common)
    are_numbers = 2 * sum(isinstance(_key(word), float) for word in labels) > len(labels)
    is_measured = are_numbers and len(labels) > FEW_CODES
    return 2 < len(labels) <= MOST_CLASSES and not is_yes_no and not is_measured


def own_classes(column: Outcomes, forecasts: Sequence[Outcomes]) -> Classes:
    """The column's labels, and any that a forecast in the same terms adds. Words have no order."""
    labels = {_key(label): label for label in column.labels()}
    for forecast in forecasts:
        if (forecast.words is None) != (column.words is None):
            continue
        theirs = {_key(label): label for label in forecast.labels()}
        is_whole = not any(isinstance(label, float) for label in theirs.values())
        if is_whole and 2 * len(theirs.keys() & labels.keys()) > len(theirs):
            labels = theirs | labels
    return Classes(column, Categories(tuple(sorted(labels.values())), column.words is None))


def given_classes(column: Outcomes, given: str | Sequence[Any]) -> Classes:
    """What `--classes` says. Numbers are cuts, unless they are all that the column holds."""
    parts = _parts(given)
    keys: list[Any] = list(map(_key, parts))
    if not parts or "" in parts or len(set(keys)) < len(keys):
        raise ToolkitError(f"--classes must list each cut or label once, not {given!r}.")
    own = {_key(label): label for label in column.labels()}
    if column.words is None and not all(isinstance(key, float) for key in keys):
        raise ToolkitError(
            f"Column {column.name!r} holds numbers, so --classes must be numbers too, as in '1,2'."
        )
    if column.words is None and not (len(keys) > 1 and own.keys() <= set(keys)):
        if keys != sorted(keys):
            raise ToolkitError(f"The cuts in --classes must rise, and {given!r} does not.")
        return Classes(column, Categories(tuple(range(len(keys) + 1)), True), tuple(keys))
    unseen = parts if column.words else [int(key) if key.is_integer() else key for key in keys]
    labels = [own.get(key, label) for key, label in zip(keys, unseen, strict=True)]
    classes = Classes(column, Categories(tuple(labels), True))
    classes.places(column)
    return classes


def read_outcomes(table: Table, name: str, given: str | Sequence[Any] | None) -> Outcomes:
    """A label that `--classes` lists is a label, even if it looks like a number, as 2+ does."""
    words = {key for key in map(_key, _parts(given or ())) if isinstance(key, str)}
    if words and table.kind(name) == "number":
        column = Outcomes.from_labels(table, table.find(name))
        if words & set(map(_key, column.words or ())):
            return column
    return Outcomes.read(table, name)


def _parts(given: str | Sequence[Any]) -> list[str]:
    return [str(each).strip() for each in (given.split(",") if isinstance(given, str) else given)]


def _key(label: Any) -> float | str:
    """The form in which labels are compared: 2, 2.0 and "2" are alike."""
    number = as_number(str(label))
    return float(number) if np.isfinite(number) else label_key(label)
