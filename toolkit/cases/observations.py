"""What a column of observations is taken to be: an event, classes or a number."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.classes import given_classes, looks_like_classes, own_classes
from toolkit.cases.events import Outcomes, find_event
from toolkit.cases.selection import Selection, counted
from toolkit.errors import ToolkitError
from toolkit.targets.events import EVENT
from toolkit.targets.multiclass import Categories
from toolkit.targets.numbers import NUMBER

Kinds = Collection[str] | None
"""The kinds of target that a caller can use. None leaves it to the column."""


class Observations(Protocol):
    @property
    def target(self) -> Any: ...

    def y(self, rows: Array) -> Array: ...

    def notes(self, y: Array, source: str) -> list[str]: ...

    def refuse_too_few(self, y: Array, fewest: int) -> None: ...


@dataclass(frozen=True, eq=False)
class Amounts:
    target = NUMBER

    column: Outcomes

    def y(self, rows: Array) -> Array:
        return np.asarray(self.column.values[rows])

    def notes(self, y: Array, source: str) -> list[str]:
        return [f"The target is {self.column.name!r}, a number, in {counted(len(y), 'row')}."]

    def refuse_too_few(self, y: Array, fewest: int) -> None:
        if len(y) < fewest:
            raise ToolkitError(f"Too few rows to fit: {len(y)}, and {fewest} is the least.")


def interpret(
    column: Outcomes, selection: Selection, kinds: Kinds, forecasts: Sequence[Outcomes]
) -> Observations:
    if kinds is None:
        is_named = selection.event is not None or selection.classes is not None
        is_discrete = is_named or column.words is not None or len(column.labels()) <= 2
        kinds = (EVENT.name, Categories.kind) if is_discrete else (NUMBER.name,)
    may_be_classes = Categories.kind in kinds and selection.classes is not None
    if NUMBER.name in kinds and not may_be_classes:
        return _amounts(column, selection)
    if selection.classes is not None:
        classes = given_classes(column, selection.classes)
        if classes.target.count <= 2:
            upper = f">={classes.cuts[0]!r}" if classes.cuts else str(classes.target.labels[-1])
            return find_event(column, upper)
        if Categories.kind not in kinds:
            raise ToolkitError("This is for a yes/no event: give --event rather than --classes.")
        return classes
    if Categories.kind in kinds and selection.event is None and looks_like_classes(column):
        return own_classes(column, forecasts)
    return find_event(column, selection.event)


def _amounts(column: Outcomes, selection: Selection) -> Amounts:
    if selection.event is not None:
        raise ToolkitError("--event needs a table score such as csi, not an error score.")
    if selection.classes is not None:
        raise ToolkitError("--classes needs a score of classes such as hss, not an error score.")
    if column.words is not None:
        raise ToolkitError(f"An error score needs numbers, and column {column.name!r} holds text.")
    return Amounts(column)
