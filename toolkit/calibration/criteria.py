"""What a simulation is judged by. Its series is scored as numbers, and perhaps as events too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from toolkit.arrays import Array
from toolkit.calibration.periods import Timeline
from toolkit.calibration.simulation import Simulation
from toolkit.cases.reading import Cases, read_observations
from toolkit.errors import ToolkitError
from toolkit.metrics.fitness import Fitness, FitnessSpec, as_fitness
from toolkit.metrics.objective import Scores, listed_scores
from toolkit.metrics.requirements import Constraint, Requirements, parse_constraints
from toolkit.metrics.threshold import best_rule
from toolkit.metrics.totals import Summary
from toolkit.registry.catalogue import catalogue, configure
from toolkit.schema.columns import Column
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.selection import Selection
from toolkit.search.space import Params
from toolkit.search.trials import Function
from toolkit.tables import Table
from toolkit.targets.base import Target
from toolkit.targets.binary.target import Event
from toolkit.targets.continuous import Number
from toolkit.targets.forecasts import Forecast
from toolkit.verification.scoring import Scoreboard

DEFAULT_FITNESS = "kge"
_DISCRETE = "discrete"
_UNDEFINED = 1e6  # the violation of a requirement whose score is undefined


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
        specs = [(_kind(each, is_cut), each) for each in listed_scores(fitness)]
        rules = [
            (_kind(each.score, is_cut), each) for each in parse_constraints(require, as_fitness)
        ]
        asked = dict.fromkeys(kind for kind, _ in [*specs, *rules])
        as_numbers = replace(selection, event=None, classes=None)
        cases, scores = {}, {}
        for kind in asked | dict.fromkeys([_DISCRETE, Number.name] if is_cut else []):
            own = [spec for each, spec in specs if each == kind]
            texts = [rule.text for each, rule in rules if each == kind]
            spare = None if kind == _DISCRETE else DEFAULT_FITNESS
            leading = [*own, *(rule.score for each, rule in rules if each == kind), spare][0]
            chosen = selection if kind == _DISCRETE else as_numbers
            found = read_observations(table, chosen, leading, texts)
            if own and len(asked) == 1:  # which refuses a score that can be won without skill
                found.target.objective(own, texts)
            scores[kind] = [found.target.score(each) for each in own]
            cases[kind] = replace(found, traded=tuple(scores[kind][1:]))
        in_order = [(kind, scores[kind].pop(0)) for kind, _ in specs]
        required = [(k, each) for k, found in cases.items() for each in found.objective.constraints]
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
        return {
            each.spec if each.ideal is None else f"|{each.spec} − {each.ideal:g}|": (
                each.ideal is None and each.greater_is_better
            )
            for _, each in self.scores
        }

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
    if not configure("target", score.target).has_decision:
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
        self._wording = (*criteria.goals, *(each.text for _, each in criteria.requirements))
        """For a trial log's fingerprint, by which a resumed search notices a change."""

    @property
    def constraints(self) -> list[Function]:
        return [self._violations] if self._requirements else []

    def __call__(self, params: Params) -> list[float]:
        summaries = self._waiting.pop(id(params), None) or self._summaries(self._simulation(params))
        values = [(each, float(each(summaries[kind]))) for kind, each in self._scores]
        return [value if each.ideal is None else abs(value - each.ideal) for each, value in values]

    def scores(self, series: Array) -> dict[str, float]:
        """Score a series that has already been simulated."""
        summaries = self._summaries(series)
        return {each.spec: float(each(summaries[kind])) for kind, each in self._scores}

    def _violations(self, params: Params) -> list[float]:
        summaries = self._waiting[id(params)] = self._summaries(self._simulation(params))
        values = [(each, each.score(summaries[kind])) for kind, each in self._requirements]
        outside = [np.maximum(each.low - value, value - each.high) for each, value in values]
        return list(np.nan_to_num(outside, nan=_UNDEFINED))

    def _summaries(self, series: Array) -> dict[str, Summary]:
        values = series[self._rows]
        return {k: _summary(target, y, weights, values) for k, target, y, weights in self._observed}
