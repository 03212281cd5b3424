"""What a user's column says about the event: yes or no, classes, or a scale to be cut."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.metrics.labels import is_plain, means_yes
from toolkit.metrics.objective import Objective
from toolkit.metrics.threshold import best_rule
from toolkit.rules import Comparison
from toolkit.schema.outcomes import Label, Outcomes, label_key
from toolkit.targets.binary import scales
from toolkit.targets.binary.definition import Definition
from toolkit.targets.binary.scales import Scale
from toolkit.targets.forecasts import Forecast, Request
from toolkit.targets.members import ensemble_mean
from toolkit.targets.sample import Observed
from toolkit.text import listed

_MOST_CLASSES = 12
PROBABILITIES = (Scale.PROBABILITY, Scale.PERCENT)
LIKE_OBSERVED = (Scale.QUANTITY, Scale.CLASSES)


@dataclass(frozen=True, eq=False)
class ForecastColumn:
    """A column whose scale is known. With neither `cut` nor `answers`, a cut must be fitted."""

    request: Request
    observed: Observed
    event: Definition
    values: Array
    scale: Scale
    cut: Comparison | None = None
    answers: Array | None = None
    """1 or 0, for a column that says by itself whether the event is forecast."""
    notes: tuple[str, ...] = ()

    @property
    def needs_fitting(self) -> bool:
        return self.cut is None and self.answers is None

    @property
    def probabilities(self) -> Array | None:
        """Of the event. A probability that warns where it is low is that of the opposite."""
        if self.scale not in PROBABILITIES:
            return None
        fractions = self.values / 100 if self.scale is Scale.PERCENT else self.values
        return 1 - fractions if self.cut and self.cut.direction < 0 else fractions

    @property
    def class_codes(self) -> list[Label]:
        """The observations' codes, if they are codes rather than measurements."""
        column = self.observed.column
        labels = column.labels()
        are_codes = len(labels) <= _MOST_CLASSES and all(isinstance(each, int) for each in labels)
        return labels if column.words is None and (are_codes or not self.event.is_ruled) else []

    def reader(self, cut: Comparison | None) -> Callable[[Sequence[Outcomes]], Forecast]:
        """Make what reads other rows of this column, under a cut or else as its `answers` were."""
        says_yes = cut is None and np.array_equal(self.values == 1, np.asarray(self.answers))
        rule = cut or (says_yes and self.request.cut) or self.event.marks

        def read(columns: Sequence[Outcomes]) -> Forecast:
            values = columns[0].values
            if self.request.more_columns:
                members = np.column_stack([each.values for each in columns])
                values = ensemble_mean(self.event.marks(members))
            other = replace(self, values=values)
            answers = rule(other.values)
            if says_yes:  # though a rare amount may only have passed for yes or no
                answers = np.where(np.isin(other.values, (-1, 0, 1)), other.values == 1, answers)
            return Forecast(self.request.name, answers, probabilities=other.probabilities)

        return read

    def noting(self, note: str, **changes: Any) -> "ForecastColumn":
        return replace(self, notes=(*self.notes, note), **changes)

    def best_cut(self, objective: Objective, rows: Array | slice = slice(None)) -> Comparison:
        """Find the cut with the best score on some rows, in whichever direction that is."""
        events, values = self.observed.y[rows], self.values[rows]
        weights = None if self.observed.weights is None else self.observed.weights[rows]
        own = self.event.comparison
        usual = own.direction if own and self.scale in LIKE_OBSERVED else 1
        # A forecast with no skill must not be turned round by luck.
        may_turn = self.scale is Scale.INDEX or (
            self.scale not in PROBABILITIES and scales.runs_with(values, events) == -usual
        )
        directions = [usual, -usual] if may_turn else [usual]
        rules = {each: best_rule(objective, events, each * values, weights) for each in directions}
        best = min(rules, key=lambda direction: objective.cost(rules[direction].table))
        return Comparison(">=" if best > 0 else "<=", best * rules[best].threshold + 0.0)


def read_column(observed: Observed, event: Definition, request: Request) -> ForecastColumn:
    outcomes = observed.forecasts[request.key]
    name, values, labels = request.column, outcomes.values, outcomes.labels()
    column = ForecastColumn(request, observed, event, values, Scale.YES_NO)
    if request.more_columns:
        note = f"{request.name!r} is read as the share of its {len(request.columns)} members that"
        return column.noting(f"{note} forecast the event.", scale=Scale.PROBABILITY)
    if outcomes.words is not None:
        if request.is_probability is not None or (request.cut and request.cut.sign):
            raise ToolkitError(f"Column {name!r} holds text, and so has no scale to cut.")
        return replace(column, answers=_answers_in_words(outcomes, event))
    if request.is_probability:
        if (scale := scales.probability_scale(values)) is None:
            raise ToolkitError(f"{name!r} runs from {extent(values)}, so it is no probability.")
        return replace(column, scale=scale)
    if request.is_probability is False:
        return replace(column, scale=Scale.QUANTITY if event.is_ruled else Scale.INDEX)
    codes = column.class_codes
    if is_plain(labels[:3]) and (event.is_ruled or not set(labels) <= set(codes)):
        return _yes_or_no(column, codes)
    if _are_classes(labels, codes):
        scale = Scale.CLASSES if len(codes) > 2 or event.is_ruled else Scale.YES_NO
        column = replace(column, scale=scale, answers=event.marks(values))
        if scale is Scale.YES_NO:
            return column
        return column.noting(f"{name!r} is read as {scale.value}.")
    return _continuous(column)


def _answers_in_words(outcomes: Outcomes, event: Definition) -> Array:
    labels, yes = outcomes.labels(), set(map(label_key, (*event.rules, event.labels[1])))
    known = yes | set(map(label_key, (event.labels[0], *event.others)))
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


def _yes_or_no(column: ForecastColumn, codes: list[Label]) -> ForecastColumn:
    event, request = column.event, column.request
    column = replace(column, answers=1.0 * (column.values == 1))
    cut = request.cut or request.spare_cut
    could_be_classes = set(np.unique(column.values)) <= set(codes)
    if not could_be_classes or (cut and cut.sign):
        return column
    if np.array_equal(event.marks(column.values), column.values == 1):
        return column
    as_classes = request.written_with(event.rules[0])
    if len(codes) == 2:
        raise ToolkitError(
            f"1 in {request.column!r} may mean yes, or an observed 1, which is no event. Give "
            f"{request.written_with('>=1')} for the first, or {as_classes}."
        )
    return column.noting(f"1 in {request.column!r} means yes. If it is a class, give {as_classes}.")


def _are_classes(labels: list[Label], codes: list[Label]) -> bool:
    shared = len(set(labels) & set(codes))
    if shared == len(labels):
        return True
    # A class may be forecast and never observed. Against yes and no, though, 0 to 3 is a scale.
    is_whole = all(isinstance(label, int) for label in labels)
    return is_whole and 2 * shared > len(labels) and not is_plain(codes)


def _continuous(column: ForecastColumn) -> ForecastColumn:
    name, event = column.request.column, column.event
    scale = scales.scale_of(name, column.values, event)
    column = replace(column, scale=scale)
    if scale is Scale.QUANTITY and event.comparison is None:  # no one cut fits two rules
        note = f"{name!r} is read as {scale.value}, under the event's own rules."
        return column.noting(note, answers=event.marks(column.values))
    if scale is Scale.UNCLEAR:
        return column.noting(f"{name!r} is {scale.value}: say which with {scale_options(name)}.")
    if scale in PROBABILITIES:
        return column.noting(f"{name!r} is read as {scale.value}.")
    if column.request.is_baseline or not scales.probability_scale(column.values):
        return column
    return column.noting(
        f"{name!r} is not read as a probability. If it is one, give --probability {name!r}."
    )


def scale_options(name: str) -> str:
    return f"--probability {name!r} or --quantity {name!r}"


def extent(values: Array) -> str:
    return f"{values.min():g} to {values.max():g}"
