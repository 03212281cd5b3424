"""What a user's columns say about an event: which outcomes are one, and where a forecast is cut."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import Contingency
from toolkit.core.fitness.labels import is_plain, means_yes
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.thresholds import best_rule
from toolkit.core.models.folds import Fold
from toolkit.core.models.model import Threshold
from toolkit.core.text import Comparison, as_number, listed, words
from toolkit.data.forecast_column import ForecastColumn, Form
from toolkit.data.forecasts import Forecast, Observed, Requested
from toolkit.data.outcomes import Label, Outcomes, label_key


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
        definition = cls(tuple(texts), " or ".join(f"{column.name} {part}" for part in parts))
        if len(texts) > 1 and not (definition.marks(column.values) == 0).any():
            raise ToolkitError(
                f"Any one --event makes the event, so every row is one: {definition.description}."
            )
        return definition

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
        tests = filter(None, map(Comparison.find, texts))
        return [Comparison(test.sign or "==", test.limit) for test in tests]

    @property
    def is_ruled(self) -> bool:
        """Whether it is an inequality on a measurement."""
        return not self.others and any(test.sign != "==" for test in self.comparisons)

    @property
    def comparison(self) -> Comparison | None:
        """The inequality, where the event is just one."""
        return self.comparisons[0] if self.is_ruled and len(self.rules) == 1 else None

    def marks(self, values: Array) -> Array:
        """Give 1 where numbers in the observations' units are the event, and NaN for NaN."""
        passes = np.max([test(values) for test in self.comparisons or [Comparison("==", 1)]], 0)
        return np.where(np.isnan(values), np.nan, passes)

    def happened(self, column: Outcomes) -> Array:
        """Give 1, 0, or NaN where the outcome is missing."""
        labels = [] if self.is_ruled and column.words is None else column.labels()
        known = {label_key(label) for label in (*self.rules, *self.others, *self.labels)}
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


_PROBABILITY_WORDS = {"prob", "proba", "probability", "chance", "likelihood", "pop"}
_AMOUNT_WORDS = {"qpf", "amount", "mm", "cm", "inch", "inches"}
_CLEAR_Z = 2.5


class ColumnScale(Enum):
    """What a column is to an event.

    Only its own name and values decide that, and never how well it matches the observations.
    """

    YES_NO = "yes or no"
    CLASSES = "the observations' own classes"
    PROBABILITY = "a probability"
    PERCENT = "a probability in percent"
    QUANTITY = "the observed quantity"
    INDEX = "an index"
    UNCLEAR = "either a probability or an amount"


def probability_scale(values: Array) -> ColumnScale | None:
    """Give the sort of probability that the values' range allows."""
    if values.min() < 0 or values.max() > 100:
        return None
    return ColumnScale.PROBABILITY if values.max() <= 1 else ColumnScale.PERCENT


def as_fractions(values: Array) -> Array:
    return values if values.max() <= 1 else values / 100


def may_be_quantity(values: Array, event: Definition) -> bool:
    """Tell whether the event's own rule parts the values."""
    return event.is_ruled and bool(np.ptp(event.marks(values)))


def scale_of(name: str, values: Array, event: Definition) -> ColumnScale:
    chance, name_words = probability_scale(values), set(words(name))
    otherwise = ColumnScale.QUANTITY if may_be_quantity(values, event) else ColumnScale.INDEX
    if chance and (
        name_words & _PROBABILITY_WORDS or (chance is ColumnScale.PROBABILITY and "p" in name_words)
    ):
        return chance
    if chance is None or name_words & _AMOUNT_WORDS:
        return otherwise
    fractions = as_fractions(values)
    spans_the_scale = fractions.min() <= 0.2 and fractions.max() >= 0.8
    # Forecasters issue probabilities in steps of 5%.
    is_issued = np.allclose(20 * fractions, np.round(20 * fractions), rtol=0, atol=1e-5)
    if chance is ColumnScale.PERCENT:  # humidity, wind and temperature lie between 0 and 100 too
        fills_it = (
            otherwise is ColumnScale.INDEX and fractions.min() <= 0.02 and fractions.max() >= 0.9
        )
        return chance if fills_it or (is_issued and spans_the_scale) else otherwise
    # Rain in inches lies between 0 and 1 too.
    return (
        chance
        if is_issued or (spans_the_scale and otherwise is ColumnScale.INDEX)
        else ColumnScale.UNCLEAR
    )


def runs_with(values: Array, events: Array) -> int:
    """Give 1 if high values clearly go with the event, -1 if low ones do, and otherwise 0."""
    z = _correlation(pd.Series(values).rank().to_numpy(), events) * np.sqrt(len(values) - 1)
    return int(z > _CLEAR_Z) - int(z < -_CLEAR_Z)


def share_a_scale(first: Array, second: Array) -> bool:
    """Tell whether one threshold would mean the same to both. Only a close match excuses a bias."""
    narrow, wide = sorted([first.std(), second.std()])
    offset = abs(first.mean() - second.mean())
    if wide <= 1.5 * narrow and _correlation(first, second) > 0.8:
        return bool(offset <= 1.5 * wide)
    return bool(wide <= 2 * narrow and offset <= 0.5 * wide)


def _correlation(first: Array, second: Array) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])


_MOST_CLASSES = 12
_RULES_OF_THE_EVENT = "those of the event"
PROBABILITIES = (ColumnScale.PROBABILITY, ColumnScale.PERCENT)
LIKE_OBSERVED = (ColumnScale.QUANTITY, ColumnScale.CLASSES)


@dataclass(frozen=True, eq=False)
class Interpretation:
    """A forecast's column while its meaning is worked out. `specification` is the outcome.

    With neither `cut` nor `answers`, a cut must be fitted.
    """

    declared: ForecastColumn
    is_baseline: bool
    spare_cut: Comparison | None
    """`--baseline-threshold`, if it is a baseline."""
    observed: Observed
    event: Definition
    values: Array
    scale: ColumnScale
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
        fractions = self.values / 100 if self.scale is ColumnScale.PERCENT else self.values
        return 1 - fractions if self.cut and self.cut.direction < 0 else fractions

    @property
    def class_codes(self) -> list[Label]:
        """The observations' codes, if they are codes rather than measurements."""
        column = self.observed.column
        labels = column.labels()
        are_codes = len(labels) <= _MOST_CLASSES and all(isinstance(label, int) for label in labels)
        return labels if column.words is None and (are_codes or not self.event.is_ruled) else []

    def written_with(self, rule: str) -> str:
        """Give the option that would cut this column by `rule`."""
        if self.is_baseline:
            return f"--baseline {self.declared.first + rule!r}"
        return f"--threshold {rule!r}"

    @property
    def _form(self) -> Form:
        if self.declared.is_list or self.scale is ColumnScale.QUANTITY:
            return "quantity"
        if self.answers is not None:
            return "classes"
        return "probability" if self.scale in PROBABILITIES else "index"

    def specification(self, direction: int) -> ForecastColumn:
        """Record how the column is read. A cut that was fitted to these rows is left out."""
        declared, form = self.declared, self._form
        whole = 100.0 if self.scale is ColumnScale.PERCENT and form == "probability" else 1.0
        column = ForecastColumn(declared.name, declared.columns, form, (), None, direction, whole)
        if self.answers is None:
            return column.with_cut(self.cut) if self.cut else column
        if form == "quantity":
            return replace(column, rule=_RULES_OF_THE_EVENT)
        if np.array_equal(self.values == 1, self.answers):
            # A rare amount may only have passed for yes or no, so other rows need its rule.
            return replace(column, rule=declared.rule, classes={"-1": 0.0, "0": 0.0, "1": 1.0})
        return column

    def with_note(self, note: str, **changes: Any) -> "Interpretation":
        return replace(self, notes=(*self.notes, note), **changes)

    def best_cut(self, objective: Objective, rows: Array | slice = slice(None)) -> Comparison:
        """Find the cut with the best score on some rows, in whichever direction that is."""
        events, values = self.observed.y[rows], self.values[rows]
        weights = None if self.observed.weights is None else self.observed.weights[rows]
        event_rule = self.event.comparison
        usual = event_rule.direction if event_rule and self.scale in LIKE_OBSERVED else 1
        # A forecast with no skill must not be turned round by luck.
        may_turn = self.scale is ColumnScale.INDEX or (
            self.scale not in PROBABILITIES and runs_with(values, events) == -usual
        )
        directions = [usual, -usual] if may_turn else [usual]
        rules = {
            direction: best_rule(objective, events, direction * values, weights)
            for direction in directions
        }
        best = min(rules, key=lambda direction: objective.cost(rules[direction].table))
        return Comparison(">=" if best > 0 else "<=", best * rules[best].threshold + 0.0)


def _with_scale(column: Interpretation) -> Interpretation:
    declared, event = column.declared, column.event
    outcomes = column.observed.forecasts[declared.key]
    name, values, labels = declared.first, outcomes.values, outcomes.labels()
    if declared.is_list:
        note = f"{declared.name!r} is read as the share of its {len(declared.columns)} members that"
        return column.with_note(f"{note} forecast the event.", scale=ColumnScale.PROBABILITY)
    if outcomes.words is not None:
        if declared.form != "undeclared" or (declared.cut and declared.cut.sign):
            raise ToolkitError(f"Column {name!r} holds text, and so has no scale to cut.")
        return replace(column, answers=_answers_in_words(outcomes, event))
    if declared.form == "probability":
        if (scale := probability_scale(values)) is None:
            raise ToolkitError(f"{name!r} runs from {extent(values)}, so it is no probability.")
        return replace(column, scale=scale)
    if declared.form == "quantity":
        return replace(column, scale=ColumnScale.QUANTITY if event.is_ruled else ColumnScale.INDEX)
    codes = column.class_codes
    if is_plain(labels[:3]) and (event.is_ruled or not set(labels) <= set(codes)):
        return _as_yes_or_no(column, codes)
    if _are_classes(labels, codes):
        scale = ColumnScale.CLASSES if len(codes) > 2 or event.is_ruled else ColumnScale.YES_NO
        column = replace(column, scale=scale, answers=event.marks(values))
        if scale is ColumnScale.YES_NO:
            return column
        return column.with_note(f"{name!r} is read as {scale.value}.")
    return _as_continuous(column)


def _answers_in_words(outcomes: Outcomes, event: Definition) -> Array:
    labels, yes = outcomes.labels(), set(map(label_key, (*event.rules, event.labels[1])))
    known = yes | set(map(label_key, (event.labels[0], *event.others)))
    if all(label_key(label) in known for label in labels):
        is_yes = [label_key(label) in yes for label in labels]
    elif is_plain(labels[:3]):
        is_yes = list(map(means_yes, labels))
    else:
        raise ToolkitError(
            f"Column {outcomes.name!r} holds {listed(labels)}. A forecast must be numbers, "
            "yes/no, or the observations' own labels."
        )
    return np.array(is_yes, dtype=np.float64)[outcomes.values.astype(int)]


def _as_yes_or_no(column: Interpretation, codes: list[Label]) -> Interpretation:
    event, declared = column.event, column.declared
    column = replace(column, answers=1.0 * (column.values == 1))
    cut = declared.cut or column.spare_cut
    could_be_classes = set(np.unique(column.values)) <= set(codes)
    if not could_be_classes or (cut and cut.sign):
        return column
    if np.array_equal(event.marks(column.values), column.values == 1):
        return column
    as_classes = column.written_with(event.rules[0])
    if len(codes) == 2:
        raise ToolkitError(
            f"1 in {declared.first!r} may mean yes, or an observed 1, which is no event. Give "
            f"{column.written_with('>=1')} for the first, or {as_classes}."
        )
    return column.with_note(
        f"1 in {declared.first!r} means yes. If it is a class, give {as_classes}."
    )


def _are_classes(labels: list[Label], codes: list[Label]) -> bool:
    shared = len(set(labels) & set(codes))
    if shared == len(labels):
        return True
    # A class may be forecast and never observed. Against yes and no, though, 0 to 3 is a scale.
    is_whole = all(isinstance(label, int) for label in labels)
    return is_whole and 2 * shared > len(labels) and not is_plain(codes)


def _as_continuous(column: Interpretation) -> Interpretation:
    name, event = column.declared.first, column.event
    scale = scale_of(name, column.values, event)
    column = replace(column, scale=scale)
    if scale is ColumnScale.QUANTITY and event.comparison is None:  # no one cut fits two rules
        note = f"{name!r} is read as {scale.value}, under the event's own rules."
        return column.with_note(note, answers=event.marks(column.values))
    if scale is ColumnScale.UNCLEAR:
        return column.with_note(f"{name!r} is {scale.value}: say which with {scale_options(name)}.")
    if scale in PROBABILITIES:
        return column.with_note(f"{name!r} is read as {scale.value}.")
    if column.is_baseline or not probability_scale(column.values):
        return column
    return column.with_note(
        f"{name!r} is not read as a probability. If it is one, give --probability {name!r}."
    )


def scale_options(name: str) -> str:
    return f"--probability {name!r} or --quantity {name!r}"


def extent(values: Array) -> str:
    return f"{values.min():g} to {values.max():g}"


def interpret(observed: Observed, event: Definition, requested: Requested) -> list[Interpretation]:
    """Read the columns in order. A baseline takes the forecast's cut only on the same scale."""
    drafts = []
    for declared in requested.columns:
        is_baseline = declared is not requested.forecast
        spare_cut = requested.baseline_threshold if is_baseline else None
        values = observed.forecasts[declared.key].values
        draft = Interpretation(
            declared, is_baseline, spare_cut, observed, event, values, ColumnScale.YES_NO
        )
        drafts.append(_with_scale(draft))
    takers = [
        draft.declared.name
        for draft in drafts
        if draft.spare_cut and not draft.declared.cut and draft.scale is not ColumnScale.YES_NO
    ]
    if len(takers) > 1:
        raise ToolkitError(
            f"--baseline-threshold is one threshold, for {listed(takers)}. Give each its own rule, "
            f"as in --baseline {takers[0] + '>=1'!r}."
        )
    drafts = [_with_cut(draft, draft.declared.cut or draft.spare_cut) for draft in drafts]
    if requested.forecast is None:
        return drafts
    forecast, *baselines = drafts
    return [forecast, *(_with_cut_of_forecast(baseline, forecast) for baseline in baselines)]


def _with_cut(column: Interpretation, cut: Comparison | None) -> Interpretation:
    name = column.declared.key
    if cut is None:
        if column.scale in PROBABILITIES and _points_away(column, 1):
            half = 50 if column.scale is ColumnScale.PERCENT else 0.5
            raise _which_side_error(
                column, half, f"a high {name!r}, which may be that of the opposite"
            )
        return column
    is_spare = column.declared.cut is None
    if column.scale is ColumnScale.YES_NO and (cut.sign is None or is_spare):
        return column.with_note(f"{name!r} is already yes or no, so it needs no threshold.")
    cut = cut if cut.sign else _directed_cut(column, cut.limit)
    return column.with_note(f"{name!r} forecasts the event {cut.in_words}.", cut=cut, answers=None)


def _directed_cut(column: Interpretation, limit: float) -> Comparison:
    """A bare threshold follows the event's own comparison if the forecast is the same quantity."""
    event, declared, values = column.event, column.declared, column.values
    upward, name = Comparison(">=", limit), declared.first
    if declared.is_list:  # the share of its members
        return upward
    like_event = Comparison(event.comparison.sign, limit) if event.comparison else upward
    is_guess = (
        column.scale in (*PROBABILITIES, ColumnScale.UNCLEAR) and declared.form != "probability"
    )
    differs = like_event.direction < 0 or (
        column.scale is ColumnScale.UNCLEAR
        and not np.array_equal(like_event(values), upward(values))
    )
    if is_guess and differs and may_be_quantity(values, event):
        raise ToolkitError(
            f"{name!r} may be a probability, cut {upward.in_words}, or the observed quantity, cut "
            f"{like_event.in_words}. Say which with {scale_options(name)}."
        )
    cut = like_event if column.scale in LIKE_OBSERVED else upward
    if column.scale is ColumnScale.CLASSES and not event.is_ruled:
        is_in_doubt = bool((np.diff(event.marks(np.array(column.class_codes))) < 0).any())
    else:
        is_certain = declared.form == "probability" or (
            column.scale in LIKE_OBSERVED and cut.direction > 0
        )
        is_in_doubt = not is_certain and _points_away(column, cut.direction)
    if is_in_doubt:
        raise _which_side_error(column, limit, f"values of {name!r} {cut.in_words}")
    return cut


def _points_away(column: Interpretation, direction: int) -> bool:
    return runs_with(column.values, column.observed.y) == -direction


def _which_side_error(column: Interpretation, limit: float, what: str) -> ToolkitError:
    below, above = (column.written_with(str(Comparison(sign, limit))) for sign in ("<", ">="))
    return ToolkitError(
        f"The event does not go with {what}. Say which side of the threshold forecasts it, as in "
        f"{below} or {above}."
    )


def _with_cut_of_forecast(baseline: Interpretation, forecast: Interpretation) -> Interpretation:
    name, cut = baseline.declared.key, forecast.cut
    if cut is None or baseline.cut or baseline.scale is ColumnScale.YES_NO:
        return baseline
    if _on_one_scale(baseline, forecast):
        return baseline.with_note(
            f"{name!r} is cut like the forecast, {cut.in_words}.", cut=cut, answers=None
        )
    if baseline.answers is not None:
        return baseline
    return baseline.with_note(
        f"{name!r} is on another scale than the forecast, so it does not take its threshold. To "
        f"set one, make it a rule, as in {baseline.written_with('>=NUMBER')}."
    )


def _on_one_scale(baseline: Interpretation, forecast: Interpretation) -> bool:
    pair = {baseline.scale, forecast.scale}
    if ColumnScale.UNCLEAR not in pair and pair & {*PROBABILITIES, ColumnScale.YES_NO}:
        return len(pair) == 1
    if pair <= set(LIKE_OBSERVED) and baseline.declared.form == "quantity":
        return True
    if ColumnScale.CLASSES in pair and not pair <= set(LIKE_OBSERVED):
        return False
    return share_a_scale(baseline.values, forecast.values)


def cut_out_of_fold(column: Interpretation, folds: Sequence[Fold]) -> Forecast:
    """Cut each fold's held-out rows where its training rows say."""
    answers, name = np.full(len(column.values), np.nan), column.declared.name
    for train, test in folds:
        cut = column.best_cut(column.observed.objective, train)
        answers[test] = cut(column.values[test])
    note = f"{name!r} is cut on each fold's training rows: in the last, {cut.in_words}."
    return Forecast(
        name,
        answers,
        column.values,
        column.probabilities,
        cut.direction,
        notes=[*column.notes, note],
        column=column.specification(cut.direction),
    )


def cut_whole(column: Interpretation) -> Forecast:
    """Cut all the rows alike: where the user said, or else where is best on these rows."""
    objective = column.observed.objective
    name, values, y = column.declared.name, column.values, column.observed.y
    if column.answers is not None:
        return Forecast(name, column.answers, notes=column.notes, column=column.specification(1))
    notes, best = list(column.notes), None
    if column.cut is None:
        best = _best_on_all_rows(column, objective)
    elif column.scale is not ColumnScale.YES_NO and not column.is_baseline:
        with suppress(ToolkitError):  # then there is just no best cut to mention
            best = _best_on_all_rows(column, objective)
    cut = column.cut or best
    assert cut
    results: dict[str, object] = {"threshold": cut.limit, "comparison": cut.sign}
    results |= {"threshold_is_fitted": column.needs_fitting, "scale": column.scale.name.lower()}
    if best:
        fitness, weights = objective.fitness, column.observed.weights
        value = fitness(Contingency.count(y, best(values), weights))
        results["best_threshold"] = {"threshold": best.limit, "comparison": best.sign, "fit": value}
        others = ", as are its scores below" if column.needs_fitting else ""
        notes.append(
            f"The best rule for {column.declared.key!r} is {best.in_words}, with {fitness.spec} "
            f"{value:.3f}. It was fitted to these rows, so that score is optimistic{others}."
        )
    if not np.ptp(cut(values)):
        notes.append(f"It runs from {extent(values)}, so every row gets the same forecast.")
    swept = None if cut.sign == "==" or column.scale is ColumnScale.YES_NO else values
    specification = column.specification(cut.direction)
    fitted = Threshold(cut.direction * cut.limit / specification.whole)
    return Forecast(
        name,
        cut(values),
        swept,
        column.probabilities,
        cut.direction,
        is_fitted=column.needs_fitting,
        notes=notes,
        results=results,
        column=specification,
        decision=fitted if column.needs_fitting else None,
    )


def _best_on_all_rows(column: Interpretation, objective: Objective) -> Comparison:
    if not np.ptp(column.observed.y):
        raise ToolkitError("The observations hold one class only, so no threshold can be chosen.")
    require = [constraint.text for constraint in objective.constraints]
    return column.best_cut(Objective.of(objective.fitness, require))
