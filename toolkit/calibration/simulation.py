"""The user's simulation, and the scores that its series is judged by."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.calibration.periods import Timeline
from toolkit.core.arrays import Array, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import (
    Constraint,
    Requirements,
    Scores,
    listed_scores,
    parse_constraints,
)
from toolkit.core.fitness.scores import Fitness, FitnessSpec, Summary, as_fitness
from toolkit.core.fitness.thresholds import best_rule
from toolkit.core.registry.catalogue import catalogue, configure
from toolkit.core.runs.executor import Aborted, Executor
from toolkit.core.text import listed
from toolkit.data.cases import Cases, read_observations
from toolkit.data.columns import describe, read_column
from toolkit.data.files.contents import Piece
from toolkit.data.files.sources import ArrowFrame, Source, read_table
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Forecast
from toolkit.data.outcomes import Outcomes
from toolkit.data.schema import Column, note_codes
from toolkit.data.selection import Selection
from toolkit.optimization.programs import Program
from toolkit.optimization.space import Params
from toolkit.optimization.trials import Function, trial_number
from toolkit.targets.event import Event
from toolkit.targets.target import Number, Target
from toolkit.verification.scoreboard import Scoreboard

Simulate = Callable[[Params, pd.DataFrame], ArrayLike] | Program[Array]
DEFAULT_FITNESS = "kge"
_DISCRETE = "discrete"
_UNDEFINED = 1e6  # the violation of a requirement whose score is undefined


class NoValueError(ToolkitError):
    """The simulation has no value for a row that is scored."""


def as_frame(source: Source, table: Table, observed: Outcomes) -> tuple[pd.DataFrame, list[str]]:
    """Give the user's own data frame, or a file's columns in their types. Also give notes."""
    if isinstance(source, pd.DataFrame | ArrowFrame):
        return source, []
    columns: dict[str, object] = {}
    codes, notes = {}, []
    for name in table.distinct_columns:
        try:
            if name == observed.name:
                columns[name] = observed.values
            else:
                columns[name], codes[name] = read_column(table, describe(table, name))
        except ToolkitError as error:  # the simulation may not need this column
            columns[name] = table.labels(name)
            notes.append(f"The simulation gets {name!r} as text. {error}")
    return pd.DataFrame(columns), notes + note_codes(codes)


def read_series(column: str | None, path: Path) -> Array:
    """Read a column of the table that a program wrote. Its only column needs no name."""
    table = read_table(Piece(path.name, path.read_bytes()))
    if column is None and len(table.columns) > 1:
        raise ToolkitError(f"{path.name} has {listed(table.columns)}. Name one with `simulated`.")
    return table.numbers(column or table.columns[0])


@dataclass(frozen=True, eq=False)
class Simulation:
    """From parameters to one number for each row of the whole record."""

    simulate: Simulate
    frame: pd.DataFrame
    timeline: Timeline
    scored: Array
    """The rows that must have a value."""

    def __call__(self, params: Params) -> Array:
        returned: ArrayLike
        if isinstance(self.simulate, Program):
            returned = self.simulate(params)
        else:  # a shallow copy, so that one run's edits do not reach the next
            frame = self.frame.copy(deep=False) if hasattr(self.frame, "copy") else self.frame
            returned = self.simulate(params, frame)
        values = self._one_for_each_row(returned)
        is_finite = np.isfinite(values[self.scored])
        if not is_finite.all():
            row = self.scored[is_finite.argmin()]
            raise NoValueError(
                f"The simulation gave {values[row]} at {self.timeline.text(row)}. Look for a "
                "missing input, or for parameters that make it unstable."
            )
        return values

    def _one_for_each_row(self, returned: ArrayLike) -> Array:
        rows = len(self.timeline.times)
        try:
            values = np.array(unmasked(returned), np.float64)
            if values.shape in ((rows,), (rows, 1)):
                return values.ravel()
            given = f"{len(values):,} values" if values.ndim == 1 else f"the shape {values.shape}"
        except (TypeError, ValueError):
            given = f"a {type(returned).__name__} that is not all numbers"
        raise ToolkitError(
            f"The simulation must return one value for each of the table's {rows:,} rows, the "
            f"warm-up included, and gave {'None' if returned is None else given}."
        )

    def for_stage(self, stage: str) -> Self:
        """Give an outside program's trials their own folder, as each stage counts them from 0."""
        if not isinstance(self.simulate, Program):
            return self
        folder = self.simulate.trials.with_name(f"{self.simulate.trials.name}-{stage}")
        return replace(self, simulate=replace(self.simulate, trials=folder))

    def run_once(self, params: Params, executor: Executor) -> Array:
        """Simulate one point, for its whole series, where the search's trials would be made."""
        with closing(replace(executor, n_jobs=1).start(self._as_only_trial)) as pool:
            pool.submit(params)
            _, outcome = pool.next_finished()
        if isinstance(outcome, Aborted):
            raise NoValueError(outcome.reason)
        return outcome

    def _as_only_trial(self, params: Params) -> Array:
        trial_number.set(0)
        return self(params)


@dataclass(frozen=True, eq=False)
class Criteria:
    """The scores and requirements, each with the kind of target whose `cases` it reads."""

    cases: Mapping[str, Cases]
    """The observations, read once for each kind. The first score's kind is first."""
    scores: Sequence[tuple[str, Fitness]]
    requirements: Sequence[tuple[str, Constraint]]

    @classmethod
    def read(
        cls, table: Table, selection: Selection, fitness: Scores, require: Requirements
    ) -> Self:
        is_cut = selection.event is not None or selection.classes is not None
        specs = [(_kind(spec, is_cut), spec) for spec in listed_scores(fitness)]
        rules = [
            (_kind(rule.score, is_cut), rule) for rule in parse_constraints(require, as_fitness)
        ]
        asked = dict.fromkeys(kind for kind, _ in [*specs, *rules])
        as_numbers = replace(selection, event=None, classes=None)
        cases, scores = {}, {}
        for kind in asked | dict.fromkeys([_DISCRETE, Number.name] if is_cut else []):
            kind_specs = [spec for spec_kind, spec in specs if spec_kind == kind]
            kind_rules = [rule for rule_kind, rule in rules if rule_kind == kind]
            texts = [rule.text for rule in kind_rules]
            spare = None if kind == _DISCRETE else DEFAULT_FITNESS
            leading = [*kind_specs, *(rule.score for rule in kind_rules), spare][0]
            chosen = selection if kind == _DISCRETE else as_numbers
            observations = read_observations(table, chosen, leading, texts)
            if kind_specs and len(asked) == 1:  # this refuses a score that needs no skill to win
                observations.target.objective(kind_specs, texts)
            scores[kind] = [observations.target.score(spec) for spec in kind_specs]
            cases[kind] = replace(observations, traded=tuple(scores[kind][1:]))
        in_order = [(kind, scores[kind].pop(0)) for kind, _ in specs]
        required = [(kind, rule) for kind in cases for rule in cases[kind].objective.constraints]
        return cls(cases, in_order, required)

    @property
    def leading(self) -> Cases:
        return self.cases[self.scores[0][0]]

    @property
    def asked(self) -> set[str]:
        """The kinds that a score or a requirement names."""
        return {kind for kind, _ in [*self.scores, *self.requirements]}

    @property
    def goals(self) -> dict[str, bool]:
        """Name each value that the search gets, and tell whether it is maximised."""
        goals = {}
        for _, score in self.scores:
            if score.ideal is None:
                goals[score.spec] = score.greater_is_better
            else:
                goals[f"|{score.spec} − {score.ideal:g}|"] = False
        return goals

    def refuse_unscorable(self, rows: Array, period: str) -> None:
        for kind in self.asked:
            cases = on_rows(self.cases[kind], rows)
            try:
                cases.target.refuse_too_few(cases.data.y, 2)
            except ToolkitError as error:
                raise ToolkitError(f"In {period}: {error}") from None
        for kind, score in self.scores:
            cases = on_rows(self.cases[kind], rows)
            seen = cases.column.values[rows]
            perfect = _summary(cases.target, cases.data.y, cases.data.weights, seen)
            if np.isnan(score(perfect)):
                raise ToolkitError(
                    f"In {period}, {score.spec} is undefined even for a perfect simulation. The "
                    "observations may be constant, or below zero under a transform."
                )


def _kind(spec: FitnessSpec, is_cut: bool) -> str:
    if not isinstance(spec, str | Fitness):
        return _DISCRETE if is_cut else Number.name
    score = as_fitness(spec)
    if score.target not in catalogue.entries("target"):
        raise ToolkitError(f"{score.name} scores {score.subject}, and not a series in time.")
    if not configure("target", score.target).class_labels:
        return score.target
    if not is_cut:
        raise ToolkitError(
            f"{score.name} scores {score.subject}. Say where the series is cut, as in "
            "event='>=10' or classes='2,10'."
        )
    return _DISCRETE


def on_rows(cases: Cases, rows: Array) -> Cases:
    """Keep the cases at some of the table's rows."""
    return replace(cases, rows=rows, data=cases.data.take(cases.rows.searchsorted(rows)))


def scoreboard(
    cases: Cases, rows: Array, timeline: Timeline, seed: int, by: str | None = None
) -> Scoreboard:
    """Prepare to score some of the table's rows, with intervals from blocks of time."""
    part = on_rows(cases, rows)
    return Scoreboard.of(part, replace(part.data, groups=timeline.blocks(rows)), seed, by)


def as_forecast(target: Target, name: str, values: Array) -> Forecast:
    """Read simulated values as the observations were read: an event is cut at the same level."""
    return target.certain(name, target.encode(Outcomes(Column(name), values)))


def _summary(target: Target, y: Array, weights: Array | None, values: Array) -> Summary:
    forecast = as_forecast(target, "simulated", values)
    summarise = forecast.layout.summary if forecast.layout else target.summarise
    return summarise(y, forecast.scored, weights)


def seasonal_climatology(cases: Cases, fitted: Array, timeline: Timeline) -> Array:
    """Forecast every row from the `fitted` rows at its time of year, encoded as the target's."""
    known = on_rows(cases, fitted).data
    if isinstance(cases.target, Event):  # a mean would never reach a flood
        rates = timeline.seasonal_mean(fitted, known.y)
        objective = replace(cases.objective, constraints=())
        return 1.0 * (
            rates >= best_rule(objective, known.y, rates[fitted], known.weights).threshold
        )
    means = timeline.seasonal_mean(fitted, cases.column.values[fitted])
    return cases.target.encode(Outcomes(cases.column.column, means))


class Scorer:
    """The function and the constraints that the search gets. They share one run of a point."""

    def __init__(self, simulation: Simulation, criteria: Criteria, rows: Array) -> None:
        self._simulation, self._rows = simulation, rows
        self._scores, self._requirements = criteria.scores, criteria.requirements
        # Not the cases themselves, whose table would travel to every worker.
        data = {kind: on_rows(criteria.cases[kind], rows) for kind in sorted(criteria.asked)}
        self._observed = tuple((k, c.target, c.data.y, c.data.weights) for k, c in data.items())
        self._waiting: dict[int, dict[str, Summary]] = {}
        self._wording = (*criteria.goals, *(rule.text for _, rule in criteria.requirements))
        """For a trial log's fingerprint, by which a resumed search notices a change."""

    @property
    def constraints(self) -> list[Function]:
        return [self._violations] if self._requirements else []

    def __call__(self, params: Params) -> list[float]:
        summaries = self._waiting.pop(id(params), None) or self._summaries(self._simulation(params))
        values = [(score, float(score(summaries[kind]))) for kind, score in self._scores]
        return [
            value if score.ideal is None else abs(value - score.ideal) for score, value in values
        ]

    def scores(self, series: Array) -> dict[str, float]:
        """Score a series that has already been simulated."""
        summaries = self._summaries(series)
        return {score.spec: float(score(summaries[kind])) for kind, score in self._scores}

    def _violations(self, params: Params) -> list[float]:
        summaries = self._waiting[id(params)] = self._summaries(self._simulation(params))
        values = [(rule, rule.score(summaries[kind])) for kind, rule in self._requirements]
        outside = [np.maximum(rule.low - value, value - rule.high) for rule, value in values]
        return list(np.nan_to_num(outside, nan=_UNDEFINED))

    def _summaries(self, series: Array) -> dict[str, Summary]:
        values = series[self._rows]
        return {k: _summary(target, y, weights, values) for k, target, y, weights in self._observed}
