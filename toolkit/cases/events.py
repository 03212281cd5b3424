"""Reading a column as outcomes, and deciding which of them are the event."""

import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from toolkit.cases.selection import listed
from toolkit.core.arrays import Array
from toolkit.core.labels import is_plain, means_yes
from toolkit.errors import ToolkitError
from toolkit.tables import Table, fold

_RULE = re.compile(r"(>=|<=|>|<|==?)?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.IGNORECASE)
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A column as numbers, or else as indices into `words`. NaN is missing."""

    name: str
    values: Array
    words: list[str] | None = None

    @classmethod
    def read(cls, table: Table, name: str) -> "Outcomes":
        name, kind = table.find(name), table.kind(name)
        if kind == "empty":
            raise ToolkitError(f"{table.name}: column {name!r} is empty.")
        if kind == "number":
            return cls(name, table.numbers(name))
        codes, spellings = pd.factorize(table.labels(name))
        numbers = pd.to_numeric(spellings, errors="coerce")
        if np.isfinite(numbers).all():
            return cls(name, np.append(numbers, np.nan)[codes])
        # Spellings that differ only in case or spacing are one label, written the commonest way.
        counts = np.bincount(codes[codes >= 0])
        commonest = {fold(spellings[i]): spellings[i] for i in np.argsort(counts, kind="stable")}
        place = {key: number for number, key in enumerate(sorted(commonest))}
        places = np.array([*(place[fold(spelling)] for spelling in spellings), np.nan])
        return cls(name, places[codes], [commonest[key] for key in place])

    def labels(self) -> list[Any]:
        """The distinct outcomes, as the user would write them."""
        if self.words is not None:
            return self.words
        distinct = np.unique(self.values[~np.isnan(self.values)])
        is_whole = (distinct == distinct.round()).all() and np.abs(distinct).max() < 2**53
        labels: list[Any] = (distinct.astype(int) if is_whole else distinct).tolist()
        return labels

    def equal_to(self, label: Any) -> Array:
        """1, 0, or NaN where the outcome is missing."""
        if self.words is not None:
            folded = list(map(fold, self.words))
            label = folded.index(fold(str(label))) if fold(str(label)) in folded else -1
        return self.marked(self.values == label)

    def marked(self, mask: Array) -> Array:
        return np.where(np.isnan(self.values), np.nan, mask)


@dataclass(frozen=True, eq=False)
class Event:
    description: str
    happened: Array
    """1, 0, or NaN where the outcome is missing."""
    no: Any
    yes: Any
    others: tuple[Any, ...] = ()
    """The labels that `no` stands for, where there are several."""


def find_event(outcomes: Outcomes, given: str | None) -> Event:
    """The event that `--event` names, or that plain labels imply."""
    name, labels = outcomes.name, outcomes.labels()
    if given is None:
        return _labelled(outcomes, labels, _plain_event(name, labels))
    if outcomes.words is not None:
        matching = [word for word in outcomes.words if fold(word) == fold(given)]
    elif rule := _RULE.fullmatch(given.strip().replace("≥", ">=").replace("≤", "<=")):
        sign, number = rule[1], float(rule[2])
        if sign in _COMPARISONS:
            happened = outcomes.marked(_COMPARISONS[sign](outcomes.values, number))
            return Event(f"{name} {sign} {rule[2]}", happened, 0, 1)
        matching = [label for label in labels if label == number]
    else:
        matching = []
    if not matching:
        raise ToolkitError(f"--event {given!r} is not in {name!r}, which holds {listed(labels)}.")
    return _labelled(outcomes, labels, matching[0])


def _plain_event(name: str, labels: list[Any]) -> Any:
    if len(labels) == 1:
        raise ToolkitError(f"Column {name!r} holds one class only: {labels[0]!r}.")
    if not is_plain(labels):
        raise ToolkitError(
            f"Column {name!r} holds {listed(labels)}. Say which is the event with --event LABEL, "
            "or with a rule such as --event '>=2'."
        )
    return next(filter(means_yes, labels))


def _labelled(outcomes: Outcomes, labels: list[Any], yes: Any) -> Event:
    others, description = [each for each in labels if each != yes], f"{outcomes.name} is {yes!r}"
    if len(others) == 1:
        return Event(description, outcomes.equal_to(yes), others[0], yes)
    description += f", against {listed(others)}" if others else ""
    return Event(description, outcomes.equal_to(yes), f"not {yes}", str(yes), tuple(others))


def as_forecast(outcomes: Outcomes, event: Event, cut: float | None) -> tuple[Array, bool]:
    """A column of forecasts as numbers, and whether they are yes/no rather than continuous."""
    labels, yes = outcomes.labels(), fold(str(event.yes))
    if cut is not None and outcomes.words is None and len(labels) > 2:
        return outcomes.values, False
    observable = {fold(str(label)) for label in (event.yes, event.no, *event.others)}
    if all(fold(str(label)) in observable for label in labels):
        own = next((label for label in labels if fold(str(label)) == yes), np.nan)
        return outcomes.equal_to(own), True
    if is_plain(labels[:3]):
        return outcomes.equal_to(next(filter(means_yes, labels), np.nan)), True
    if outcomes.words is not None:
        raise ToolkitError(
            f"Column {outcomes.name!r} holds {listed(labels)}. A forecast must be numbers, "
            "yes/no, or the observations' own labels."
        )
    return outcomes.values, False
