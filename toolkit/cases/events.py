"""Reading a column as outcomes, and deciding which of them are the event."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.codes import (
    find_codes,
    is_always_a_code,
    read_measurements,
    without_codes,
    written,
)
from toolkit.cases.selection import counted, listed
from toolkit.errors import ToolkitError
from toolkit.metrics.labels import is_plain, means_yes
from toolkit.tables import Table
from toolkit.tables.contents import as_number
from toolkit.targets.events import EVENT
from toolkit.text import caseless

_RULE = re.compile(r"(>=|<=|>|<|==?)?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.IGNORECASE)
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def label_key(label: Any) -> str:
    """The form in which outcomes are compared: without case, spacing, quotes or a full stop."""
    text = caseless(str(label))
    return text.rstrip(". ").strip("'") or text


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A column as numbers, or else as indices into `words`. NaN is missing."""

    name: str
    values: Array
    words: list[str] | None = None
    codes: Mapping[float, int] = field(default_factory=dict)
    """The numbers that were read as missing, and how often."""

    @classmethod
    def read(cls, table: Table, name: str) -> "Outcomes":
        name, kind = table.find(name), table.kind(name)
        if kind == "number":
            values, codes = read_measurements(table, name)
            outcomes = cls(name, values, codes=codes)
        else:
            outcomes = cls.from_labels(table, name)
        if np.isnan(outcomes.values).all():
            held = " or ".join(map(written, outcomes.codes))
            problem = f"holds only {held}, which means missing" if held else "is empty"
            raise ToolkitError(f"{table.name}: column {name!r} {problem}.")
        return outcomes

    @classmethod
    def from_labels(cls, table: Table, name: str) -> "Outcomes":
        labels = table.labels(name)
        places, spellings = pd.factorize(labels)
        numbers = np.asarray(pd.to_numeric(spellings, errors="coerce"), np.float64)
        values = np.append(numbers, np.nan)[places]
        if np.isfinite(numbers).all():
            values, codes = without_codes(table, name, values, find_codes(values))
            return cls(name, values, codes=codes)
        _, codes = without_codes(table, name, values, list(filter(is_always_a_code, numbers)))
        if codes:
            labels[np.isin(values, list(codes))] = None
            places, spellings = pd.factorize(labels)
        # Spellings of one label are written the commonest way, and without a stop if any is.
        counts = np.bincount(places[places >= 0])
        stopless = np.array([not spelling.endswith(".") for spelling in spellings])
        words = {label_key(spellings[i]): spellings[i] for i in np.lexsort((counts, stopless))}
        order = {key: number for number, key in enumerate(sorted(words))}
        values = np.array([*(order[label_key(spelling)] for spelling in spellings), np.nan])[places]
        return cls(name, values, [words[key] for key in order], codes)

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
            keys, key = list(map(label_key, self.words)), label_key(label)
            label = keys.index(key) if key in keys else -1
        return self.marked(self.values == label)

    def marked(self, mask: Array) -> Array:
        return np.where(np.isnan(self.values), np.nan, mask)


@dataclass(frozen=True, eq=False)
class Event:
    target = EVENT

    description: str
    happened: Array
    """1, 0, or NaN where the outcome is missing."""
    no: Any
    yes: Any
    others: tuple[Any, ...] = ()
    """The labels that `no` stands for, where there are several."""
    members: tuple[Any, ...] = ()
    """The labels that `yes` stands for, where there are several."""
    comparison: tuple[str, float] | None = None
    """The sign and the number, such as ("<", 0.0), where the event is one such rule."""
    given: tuple[str, ...] = ()
    """The labels or rules that named it."""

    def y(self, rows: Array) -> Array:
        return np.asarray(self.happened[rows], np.int8)

    def notes(self, y: Array, source: str) -> list[str]:
        share = f"{y.sum():,} of {counted(len(y), 'row')} ({y.mean():.1%})"
        return [f"The event is: {self.description}. It occurs in {share} of {source}."]

    def refuse_too_few(self, y: Array, fewest: int) -> None:
        for what, count in {"events": y.sum(), "non-events": len(y) - y.sum()}.items():
            if not count:
                raise ToolkitError(f"One class only: no {what}, where {self.description}.")
            if count < fewest:
                raise ToolkitError(f"Too few {what} to fit: {count}, and {fewest} is the least.")


def find_event(outcomes: Outcomes, given: str | Sequence[str] | None) -> Event:
    """The event that `--event` names, or that plain labels imply. Several make one event."""
    if given is None:
        return _labelled(outcomes, [_plain_event(outcomes.name, outcomes.labels())])
    texts = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    return replace(_named_event(outcomes, texts), given=tuple(texts))


def _named_event(outcomes: Outcomes, texts: Sequence[str]) -> Event:
    rules = [_ruled(outcomes, text) for text in texts]
    if not any(rules):
        return _labelled(outcomes, [_named_label(outcomes, text) for text in texts])
    parts = [rule or find_event(outcomes, text) for rule, text in zip(rules, texts, strict=True)]
    if len(parts) == 1:
        return parts[0]
    description = " or ".join(part.description.partition(", against")[0] for part in parts)
    happened = np.max([part.happened for part in parts], axis=0)
    if not (happened == 0).any():
        raise ToolkitError(f"Any one --event makes the event, so every row is one: {description}.")
    return Event(description, happened, 0, 1)


def _as_rule(text: str) -> re.Match[str] | None:
    return _RULE.fullmatch(text.strip().replace("≥", ">=").replace("≤", "<="))


def _ruled(outcomes: Outcomes, text: str) -> Event | None:
    rule = _as_rule(text)
    if outcomes.words is not None or rule is None or rule[1] not in _COMPARISONS:
        return None
    sign, number = rule[1], float(rule[2])
    happened = outcomes.marked(_COMPARISONS[sign](outcomes.values, number))
    return Event(f"{outcomes.name} {sign} {rule[2]}", happened, 0, 1, comparison=(sign, number))


def _named_label(outcomes: Outcomes, text: str) -> Any:
    labels = outcomes.labels()
    if outcomes.words is not None:
        matching = [word for word in labels if label_key(word) == label_key(text)]
    else:
        rule = _as_rule(text)
        matching = [label for label in labels if rule and label == float(rule[2])]
    if not matching and as_number(text) in outcomes.codes:
        raise ToolkitError(
            f"{text} was read as missing in {outcomes.name!r}. Give --not-missing {text} too."
        )
    if not matching:
        raise ToolkitError(
            f"--event {text!r} is not in {outcomes.name!r}, which holds {listed(labels)}."
        )
    return matching[0]


def _plain_event(name: str, labels: list[Any]) -> Any:
    if len(labels) == 1:
        raise ToolkitError(f"Column {name!r} holds one class only: {labels[0]!r}.")
    keys = list(map(label_key, labels))
    if not is_plain(keys):
        raise ToolkitError(
            f"Column {name!r} holds {listed(labels)}. Say which is the event with --event LABEL, "
            "or with a rule such as --event '>=2'. For several classes, give --classes."
        )
    return next(label for label in labels if means_yes(label_key(label)))


def _labelled(outcomes: Outcomes, named: list[Any]) -> Event:
    members = tuple(dict.fromkeys(named))
    others = tuple(label for label in outcomes.labels() if label not in members)
    happened = np.max([outcomes.equal_to(label) for label in members], axis=0)
    description = f"{outcomes.name} is {' or '.join(map(repr, members))}"
    if len(members) == len(others) == 1:
        return Event(description, happened, others[0], members[0])
    if others:
        description += f", against {listed(others)}"
    yes = " or ".join(map(str, members))
    if len(members) == 1:
        return Event(description, happened, f"not {yes}", yes, others)
    no = str(others[0]) if len(others) == 1 else f"not {yes}"
    return Event(description, happened, no, yes, others, members)
