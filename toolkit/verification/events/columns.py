"""What a user's column says about the event: yes or no, classes, or a scale to be cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.assembly import Cases
from toolkit.cases.events import Event, Outcomes, label_key
from toolkit.cases.selection import listed
from toolkit.errors import ToolkitError
from toolkit.metrics.labels import is_plain, means_yes
from toolkit.metrics.objective import Objective
from toolkit.metrics.threshold import best_rule
from toolkit.verification.cuts import Cut
from toolkit.verification.events import scales
from toolkit.verification.events.scales import Scale
from toolkit.verification.forecasts import Request

_MOST_CLASSES = 12
PROBABILITIES = (Scale.PROBABILITY, Scale.PERCENT)
LIKE_OBSERVED = (Scale.QUANTITY, Scale.CLASSES)


@dataclass(frozen=True, eq=False)
class Observed:
    """The event, and the column that it was found in."""

    cases: Cases
    event: Event
    column: Outcomes
    given: Sequence[str]
    """Each `--event`."""

    @property
    def is_ruled(self) -> bool:
        return any(rule.sign not in (None, "==") for rule in self._rules)

    def marks(self, values: Array) -> Array:
        """1 where numbers in the observations' units are the event."""
        rules = [replace(rule, sign=rule.sign or "==") for rule in self._rules or [Cut("==", 1)]]
        return np.asarray(np.max([rule(values) for rule in rules], axis=0))

    @cached_property
    def classes(self) -> list[Any]:
        """The observations' codes, if they are codes rather than measurements."""
        labels = self.column.labels()
        are_codes = len(labels) <= _MOST_CLASSES and all(isinstance(each, int) for each in labels)
        return labels if self.column.words is None and (are_codes or not self.is_ruled) else []

    @cached_property
    def _rules(self) -> list[Cut]:
        return [] if self.column.words else [Cut.parse(text, "--event") for text in self.given]


@dataclass(frozen=True, eq=False)
class Column:
    """A column whose scale is known. With neither `cut` nor `answers`, a cut must be fitted."""

    request: Request
    observed: Observed
    values: Array
    scale: Scale
    cut: Cut | None = None
    answers: Array | None = None
    """1 or 0, for a column that says by itself whether the event is forecast."""
    notes: tuple[str, ...] = ()

    @property
    def needs_fitting(self) -> bool:
        return self.cut is None and self.answers is None

    @property
    def probabilities(self) -> Array | None:
        return scales.as_fractions(self.values) if self.scale in PROBABILITIES else None

    def noting(self, note: str, **changes: Any) -> "Column":
        return replace(self, notes=(*self.notes, note), **changes)

    def best_cut(self, objective: Objective, rows: Array | slice = slice(None)) -> Cut:
        """The cut with the best score on some rows, in whichever direction that is."""
        data = self.observed.cases.data
        events, values = data.y[rows], self.values[rows]
        weights = None if data.weights is None else data.weights[rows]
        usual = self._usual_direction
        directions = [usual, -usual]
        if self.scale is not Scale.INDEX and scales.runs_with(values, events) != -usual:
            directions = [usual]  # or a forecast with no skill would be turned round by luck
        rules = {each: best_rule(objective, events, each * values, weights) for each in directions}
        best = min(rules, key=lambda direction: objective.cost(rules[direction].table))
        return Cut(">=" if best > 0 else "<=", best * rules[best].threshold + 0.0)

    @property
    def _usual_direction(self) -> int:
        comparison = self.observed.event.comparison
        return Cut(*comparison).direction if comparison and self.scale in LIKE_OBSERVED else 1


def read_column(observed: Observed, request: Request, outcomes: Outcomes) -> Column:
    name, values, labels = request.column, outcomes.values, outcomes.labels()
    column = Column(request, observed, values, Scale.YES_NO)
    if outcomes.words is not None:
        if request.is_probability is not None or (request.cut and request.cut.sign):
            raise ToolkitError(f"Column {name!r} holds text, and so has no scale to cut.")
        return replace(column, answers=_answers_in_words(outcomes, observed.event))
    if request.is_probability:
        if (scale := scales.probability_scale(values)) is None:
            raise ToolkitError(f"{name!r} runs from {extent(values)}, so it is no probability.")
        return replace(column, scale=scale)
    if request.is_probability is False:
        return replace(column, scale=Scale.QUANTITY if observed.is_ruled else Scale.INDEX)
    if is_plain(labels[:3]) and (observed.is_ruled or not set(labels) <= set(observed.classes)):
        return _yes_or_no(column)
    if _are_classes(labels, observed):
        scale = Scale.CLASSES if len(observed.classes) > 2 or observed.is_ruled else Scale.YES_NO
        column = replace(column, scale=scale, answers=observed.marks(values))
        if scale is Scale.YES_NO:
            return column
        return column.noting(f"{name!r} is read as {scale.value}.")
    return _continuous(column)


def _answers_in_words(outcomes: Outcomes, event: Event) -> Array:
    labels, yes = outcomes.labels(), {label_key(each) for each in (event.yes, *event.members)}
    known = yes | {label_key(each) for each in (event.no, *event.others)}
    if all(label_key(each) in known for each in labels):
        is_yes = [label_key(each) in yes for each in labels]
    elif is_plain(labels[:3]):
        is_yes = list(map(means_yes, labels))
    else:
        raise ToolkitError(
            f"Column {outcomes.name!r} holds {listed(labels)}. A forecast must be numbers, "
            "yes/no, or the observations' own labels."
        )
    return np.array(is_yes, dtype=np.float64)[outcomes.values.astype(int)]


def _yes_or_no(column: Column) -> Column:
    observed, request = column.observed, column.request
    column = replace(column, answers=1.0 * (column.values == 1))
    cut = request.cut or request.spare_cut
    could_be_classes = set(np.unique(column.values)) <= set(observed.classes)
    if not could_be_classes or (cut and cut.sign):
        return column
    if np.array_equal(observed.marks(column.values), column.values == 1):
        return column
    as_classes = request.written_with(observed.given[0])
    if len(observed.classes) == 2:
        raise ToolkitError(
            f"1 in {request.column!r} may mean yes, or an observed 1, which is no event. Give "
            f"{request.written_with('>=1')} for the first, or {as_classes}."
        )
    return column.noting(f"1 in {request.column!r} means yes. If it is a class, give {as_classes}.")


def _are_classes(labels: list[Any], observed: Observed) -> bool:
    shared = len(set(labels) & set(observed.classes))
    if shared == len(labels):
        return True
    # A class may be forecast and never observed. Against yes and no, though, 0 to 3 is a scale.
    is_whole = all(isinstance(label, int) for label in labels)
    return is_whole and 2 * shared > len(labels) and not is_plain(observed.classes)


def _continuous(column: Column) -> Column:
    observed, events = column.observed, column.observed.cases.data.y
    measured = observed.column.values if observed.is_ruled else None
    scale = scales.scale_of(column.request.column, column.values, events, measured)
    column = replace(column, scale=scale)
    if scale is Scale.QUANTITY and observed.event.comparison is None:  # no one cut fits two rules
        note = f"{column.request.column!r} is read as {scale.value}, under the event's own rules."
        return column.noting(note, answers=observed.marks(column.values))
    note = _on_being_a_probability(column)
    return column.noting(note) if note else column


def _on_being_a_probability(column: Column) -> str:
    """Empty for a column that nobody would take for one."""
    name, scale = column.request.column, column.scale
    runs_against = scales.runs_with(column.values, column.observed.cases.data.y) < 0
    if scale is Scale.UNCLEAR:
        return f"{name!r} is {scale.value}: say which with {scale_options(name)}."
    if scale in PROBABILITIES and runs_against:
        return f"{name!r} is read as {scale.value}, but falls as the event grows likelier."
    if scale in PROBABILITIES:
        return f"{name!r} is read as {scale.value}."
    if runs_against or column.request.is_baseline or not scales.probability_scale(column.values):
        return ""
    return f"{name!r} is not read as a probability. If it is one, give --probability {name!r}."


def scale_options(name: str) -> str:
    return f"--probability {name!r} or --quantity {name!r}"


def extent(values: Array) -> str:
    return f"{values.min():g} to {values.max():g}"
