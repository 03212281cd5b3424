"""Which outcomes of a column are the event: some of its labels, or those that pass a rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.metrics.labels import is_plain, means_yes
from toolkit.rules import Comparison
from toolkit.schema.outcomes import Label, Outcomes, label_key
from toolkit.text import as_number, listed


@dataclass(frozen=True)
class Definition:
    """What `--event` said, or what plain labels such as yes and no imply."""

    rules: tuple[str, ...] = ("1",)
    """Labels or comparisons, any one of which makes the event."""
    description: str = ""
    labels: tuple[Label, ...] = (0, 1)
    """What a model predicts for no and for yes."""
    others: tuple[Label, ...] = ()
    """The labels that were seen and are not the event."""

    @classmethod
    def find(cls, column: Outcomes, given: str | Sequence[str] | None) -> Self:
        if given is None:
            return cls._of_labels(column, [_plain_event(column)])
        texts = [given] if isinstance(given, str) else list(dict.fromkeys(given))
        rules = [_inequality(column, text) for text in texts]
        if not any(rules):
            return cls._of_labels(column, [_named_label(column, text) for text in texts])
        parts = [
            f"{rule.sign} {rule.limit:.15g}" if rule else f"is {_named_label(column, text)!r}"
            for rule, text in zip(rules, texts, strict=True)
        ]
        found = cls(tuple(texts), " or ".join(f"{column.name} {part}" for part in parts))
        if len(texts) > 1 and not (found.marks(column.values) == 0).any():
            raise ToolkitError(
                f"Any one --event makes the event, so every row is one: {found.description}."
            )
        return found

    @classmethod
    def _of_labels(cls, column: Outcomes, named: list[Label]) -> Self:
        members = list(dict.fromkeys(named))
        others = tuple(label for label in column.labels() if label not in members)
        rules = tuple(map(str, members))
        description = f"{column.name} is {' or '.join(map(repr, members))}"
        if len(members) == len(others) == 1:
            return cls(rules, description, (others[0], members[0]), others)
        yes = " or ".join(rules)
        no = str(others[0]) if len(others) == 1 else f"not {yes}"
        against = f", against {listed(others)}" if others else ""
        return cls(rules, description + against, (no, yes), others)

    @property
    def comparisons(self) -> list[Comparison]:
        """The rules, as tests of numbers."""
        texts = [{"true": "1", "false": "0"}.get(rule.lower(), rule) for rule in self.rules]
        found = filter(None, map(Comparison.find, texts))
        return [Comparison(each.sign or "==", each.limit) for each in found]

    @property
    def is_ruled(self) -> bool:
        """Whether it is an inequality on a measurement."""
        return not self.others and any(each.sign != "==" for each in self.comparisons)

    @property
    def comparison(self) -> Comparison | None:
        """The inequality, where the event is just one."""
        return self.comparisons[0] if self.is_ruled and len(self.rules) == 1 else None

    def marks(self, values: Array) -> Array:
        """Give 1 where numbers in the observations' units are the event, and NaN for NaN."""
        passes = np.max([each(values) for each in self.comparisons or [Comparison("==", 1)]], 0)
        return np.where(np.isnan(values), np.nan, passes)

    def happened(self, column: Outcomes) -> Array:
        """Give 1, 0, or NaN where the outcome is missing."""
        labels = [] if self.is_ruled and column.words is None else column.labels()
        known = {label_key(each) for each in (*self.rules, *self.others, *self.labels)}
        if not labels or known & set(map(label_key, labels)):
            if column.words is None:
                return self.marks(column.values)
            return np.asarray(np.max([column.equal_to(rule) for rule in self.rules], axis=0))
        if is_plain(labels) and is_plain(self.labels) and not self.is_ruled:
            is_yes = column.equal_to(next(filter(means_yes, labels), "yes"))
            return is_yes if means_yes(self.labels[1]) else 1 - is_yes
        raise ToolkitError(
            f"Column {column.name!r} holds {listed(labels)}, and the event is {listed(self.rules)}."
        )


def _inequality(column: Outcomes, text: str) -> Comparison | None:
    rule = Comparison.find(text)
    return rule if column.words is None and rule and rule.sign not in (None, "==") else None


def _named_label(column: Outcomes, text: str) -> Label:
    rule = None if column.words else Comparison.find(text)
    wanted = rule.limit if rule else label_key(text)
    for label in column.labels():
        if label_key(label) == wanted:
            return label
    if as_number(text) in column.codes:
        raise ToolkitError(
            f"{text} was read as missing in {column.name!r}. Give --not-missing {text} too."
        )
    raise ToolkitError(
        f"--event {text!r} is not in {column.name!r}, which holds {listed(column.labels())}."
    )


def _plain_event(column: Outcomes) -> Label:
    labels = column.labels()
    if len(labels) == 1:
        raise ToolkitError(f"Column {column.name!r} holds one class only: {labels[0]!r}.")
    if not is_plain(list(map(label_key, labels))):
        raise ToolkitError(
            f"Column {column.name!r} holds {listed(labels)}. Say which is the event with --event "
            "LABEL, or with a rule such as --event '>=2'. For several classes, give --classes."
        )
    return next(label for label in labels if means_yes(label_key(label)))
