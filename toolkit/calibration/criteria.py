"""The observed series, and the scores by which simulated ones are judged against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import (
    Constraint,
    Requirements,
    Scores,
    listed_scores,
    parse_constraints,
)
from toolkit.core.fitness.residuals import Errors
from toolkit.core.fitness.scores import Fitness, FitnessSpec, Summary, as_fitness
from toolkit.core.fitness.thresholds import best_rule
from toolkit.core.registry.catalogue import catalogue, configure
from toolkit.data.cases import Cases
from toolkit.data.forecasts import Forecast
from toolkit.data.outcomes import Outcomes
from toolkit.data.record import Record
from toolkit.data.schema import Column
from toolkit.data.selection import Selection
from toolkit.data.timeline import Timeline
from toolkit.targets.event import Event
from toolkit.targets.target import Number, Target
from toolkit.verification.bootstrap import Resampled
from toolkit.verification.scoreboard import Scoreboard

DEFAULT_FITNESS = "kge"
DEFAULT_FOR_LEVELS = "nse"  # KGE divides by the mean, so it needs a true zero
_LEAST_VARIATION = 0.1  # of the mean. Heads above sea level vary by far less, and rivers by more.
_CATEGORICAL = "categorical"
UNDEFINED_EXCESS = 1e6  # of a requirement or a constraint that cannot be worked out


@dataclass(frozen=True, eq=False)
class Criteria:
    """One observed series' scores and requirements, each with the kind of target that it reads."""

    cases: Mapping[str, Cases]
    """The observations, read once for each kind. The first score's kind is first."""
    scores: Sequence[tuple[str, Fitness]]
    requirements: Sequence[tuple[str, Constraint]]
    weight: float
    """How much it counts among several series."""

    @classmethod
    def read(
        cls,
        record: Record,
        selection: Selection,
        fitness: Scores,
        require: Requirements,
        weight: float,
    ) -> Self:
        is_cut = selection.event is not None or selection.classes is not None
        specs = [(_kind(spec, is_cut), spec) for spec in listed_scores(fitness)]
        rules = [
            (_kind(rule.score, is_cut), rule) for rule in parse_constraints(require, as_fitness)
        ]
        asked = dict.fromkeys(kind for kind, _ in [*specs, *rules])
        as_numbers = replace(selection, event=None, classes=None)
        cases, scores = {}, {}
        for kind in asked | dict.fromkeys([_CATEGORICAL, Number.name] if is_cut else []):
            kind_specs = [spec for spec_kind, spec in specs if spec_kind == kind]
            kind_rules = [rule for rule_kind, rule in rules if rule_kind == kind]
            texts = [rule.text for rule in kind_rules]
            spare = None if kind == _CATEGORICAL else DEFAULT_FITNESS
            leading = [*kind_specs, *(rule.score for rule in kind_rules), spare][0]
            chosen = selection if kind == _CATEGORICAL else as_numbers
            observations = record.observations(chosen, leading, texts)
            if kind_specs and len(asked) == 1:  # this refuses a score that needs no skill to win
                observations.target.objective(kind_specs, texts)
            scores[kind] = [observations.target.score(spec) for spec in kind_specs]
            cases[kind] = replace(observations, traded=tuple(scores[kind][1:]))
        in_order = [(kind, scores[kind].pop(0)) for kind, _ in specs]
        required = [(kind, rule) for kind in cases for rule in cases[kind].objective.constraints]
        return cls(cases, in_order, required, weight)

    @property
    def leading(self) -> Cases:
        return self.cases[self.scores[0][0]]

    @property
    def name(self) -> str:
        return self.leading.column.name

    @property
    def observed(self) -> Array:
        """In every row of the table."""
        return self.leading.column.values

    def among(self, rows: Array) -> Array:
        """Keep the rows in which this series was observed, but for those of weight 0."""
        observed, weights = self.leading.rows, self.leading.data.weights
        return np.intersect1d(rows, observed if weights is None else observed[weights > 0])

    @property
    def has_cuts(self) -> bool:
        """Whether an event or classes are scored, which a small change leaves as they are."""
        return _CATEGORICAL in self.asked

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

    def suits_kge(self, rows: Array) -> bool:
        """KGE divides the bias by the mean, so ignores it if that is large, and all else near 0."""
        values = self.observed[self.among(rows)]
        return bool(
            np.abs(values).mean() / 2 < abs(values.mean()) < values.std() / _LEAST_VARIATION
        )

    def refuse_unscorable(self, rows: Array, period: str) -> None:
        if not len(rows):
            raise ToolkitError(f"In {period}, there are no observations. Give another test_from.")
        for kind in self.asked:
            cases = on_rows(self.cases[kind], rows)
            try:
                cases.target.refuse_too_few(cases.data.y, 2)
            except ToolkitError as error:
                raise ToolkitError(f"In {period}: {error}") from None
        for kind, score in self.scores:
            cases = on_rows(self.cases[kind], rows)
            perfect = _summary(cases.target, cases.data.y, cases.data.weights, self.observed[rows])
            if np.isnan(score(perfect)):
                raise ToolkitError(
                    f"In {period}, {score.spec} is undefined even for a perfect simulation. The "
                    "observations may be constant, or below zero under a transform."
                )


def _kind(spec: FitnessSpec, is_cut: bool) -> str:
    if not isinstance(spec, str | Fitness):
        return _CATEGORICAL if is_cut else Number.name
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
    return _CATEGORICAL


def on_rows(cases: Cases, rows: Array) -> Cases:
    """Keep the cases at some of the table's rows."""
    return replace(cases, rows=rows, data=cases.data.take(cases.rows.searchsorted(rows)))


@dataclass(frozen=True, eq=False)
class SeriesBoard(Scoreboard):
    """Its intervals include a simulation's noise, and it calls RMSE by that name."""

    jackknives: Mapping[str, Sequence[Forecast]] = field(default_factory=dict)
    """For a mean of runs, by its name: the means that each leave a part of the runs out."""

    def take(self, rows: Array) -> Self:
        parts = {name: [f.take(rows) for f in means] for name, means in self.jackknives.items()}
        return replace(super().take(rows), jackknives=parts)

    def resampled(self, forecast: Forecast) -> dict[str, Resampled]:
        scores = dict(super().resampled(forecast))
        if others := list(map(super().resampled, self.jackknives.get(forecast.name, ()))):
            for name, score in scores.items():
                rng = np.random.default_rng([self.seed, *forecast.name.encode()])
                error = np.std([other[name].value for other in others]) * (len(others) - 1) ** 0.5
                noise = error * rng.standard_t(len(others) - 1, len(score.draws))
                scores[name] = replace(score, draws=score.draws + noise)
        return scores


def scoreboard(
    cases: Cases, rows: Array, timeline: Timeline, seed: int, by: str | None = None
) -> SeriesBoard:
    """Prepare to score some of the table's rows, with intervals from blocks of time."""
    part = on_rows(cases, rows)
    return SeriesBoard.of(part, replace(part.data, groups=timeline.blocks(rows)), seed, by)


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


class _SeriesScorer:
    """Scores one series in some rows. It holds no cases, whose table would travel to workers."""

    def __init__(self, criteria: Criteria, rows: Array) -> None:
        self.name, self.rows = criteria.name, criteria.among(rows)
        self.observed = criteria.observed[self.rows]
        self._scores, self._requirements = criteria.scores, criteria.requirements
        kinds = {kind: on_rows(criteria.cases[kind], self.rows) for kind in criteria.asked}
        self._kinds = {
            kind: (cases.target, cases.data.y, cases.data.weights) for kind, cases in kinds.items()
        }
        weights = on_rows(criteria.leading, self.rows).data.weights
        self.case_weights = np.ones(len(self.rows)) if weights is None else weights / weights.mean()

    def scores(self, candidates: Array) -> Array:
        """Give a row for each candidate's values, with a column for each score."""
        return np.column_stack([self._score(*entry, candidates) for entry in self._scores])

    def excesses(self, candidates: Array) -> list[Array]:
        """Tell how far each candidate lies beyond each limit of each requirement."""
        excesses = []
        for kind, rule in self._requirements:
            values = self._score(kind, rule.score, candidates)
            if np.isfinite(rule.low):
                excesses.append(rule.low - values)
            if np.isfinite(rule.high):
                excesses.append(values - rule.high)
        return [np.nan_to_num(excess, nan=UNDEFINED_EXCESS) for excess in excesses]

    def _score(self, kind: str, score: Fitness, candidates: Array) -> Array:
        target, y, weights = self._kinds[kind]
        if kind == Number.name:
            return np.asarray(score(Errors(y, candidates, weights)))
        return np.array([score(_summary(target, y, weights, values)) for values in candidates])

    def units(self) -> Array:
        """Give each score's unit, in which the observations have a standard deviation of 1.

        It is 1 for a score without units, such as NSE, and the variance for a mean square.
        """
        spread = self.observed.std() or 1.0
        imperfect = (self.observed + np.roll(self.observed, 1)) / 2 + spread / 2
        units = np.ones(len(self._scores))
        for place, (kind, score) in enumerate(self._scores):
            if kind != _CATEGORICAL:
                target, y, weights = self._kinds[kind]
                as_given = score(_summary(target, y, weights, imperfect))
                standardised = score(_summary(target, y / spread, weights, imperfect / spread))
                if as_given * standardised > 0:
                    units[place] = as_given / standardised
        return units


class Scorer:
    """Scores all the observed series in some rows together.

    A candidate is a row that holds each series' scored values in turn, as `flatten` gives them.
    """

    def __init__(self, observed: Sequence[Criteria], rows: Array) -> None:
        self._parts = [_SeriesScorer(criteria, rows) for criteria in observed]
        self._ends = np.cumsum([len(part.rows) for part in self._parts])
        self._scores = [score for _, score in observed[0].scores]
        self.signs = np.where(list(observed[0].goals.values()), -1, 1)
        """What turns each goal into a cost."""
        weights = np.array([[criteria.weight] for criteria in observed])
        self.shares = weights / weights.sum() * np.ones(len(self._scores))
        """By series and score, what a value is multiplied by in the sum over the series."""
        if len(observed) > 1:
            self.shares /= [part.units() for part in self._parts]

    @property
    def observed(self) -> list[Array]:
        return [part.observed for part in self._parts]

    @property
    def case_weights(self) -> Array:
        """For each place of a candidate. Their mean is 1 in each series."""
        return np.concatenate([part.case_weights for part in self._parts])

    def flatten(self, values: Array) -> Array:
        """Make a candidate of a simulation's values, which have a row for each series."""
        pairs = zip(self._parts, values, strict=True)
        return np.concatenate([series[part.rows] for part, series in pairs])

    def goals(self, candidates: Array) -> Array:
        """Give each candidate a row of the values that the search gets."""
        scores = self._by_series(candidates)
        for place, score in enumerate(self._scores):
            if score.ideal is not None:
                scores[..., place] = np.abs(scores[..., place] - score.ideal)
        return np.asarray((scores * self.shares[:, np.newaxis]).sum(axis=0))

    def costs(self, candidates: Array) -> Array:
        return np.asarray(self.signs * self.goals(candidates))

    def excesses(self, candidates: Array) -> Array:
        """Give each candidate a row of the requirements, as constraints met at or below zero."""
        columns = [
            excess for part, values in self._split(candidates) for excess in part.excesses(values)
        ]
        return np.reshape(columns, (len(columns), len(candidates))).T

    def scores(self, values: Array) -> dict[str, float]:
        """Score a simulation's values by name. Several series are scored apart as well."""
        scores = self._by_series(self.flatten(values)[np.newaxis])[:, 0]
        specs = [score.spec for score in self._scores]
        named = dict(zip(specs, (scores * self.shares).sum(axis=0).tolist(), strict=True))
        if len(self._parts) > 1:
            for part, row in zip(self._parts, scores.tolist(), strict=True):
                named |= {f"{spec} of {part.name}": v for spec, v in zip(specs, row, strict=True)}
        return named

    def _by_series(self, candidates: Array) -> Array:
        return np.array([part.scores(values) for part, values in self._split(candidates)])

    def _split(self, candidates: Array) -> list[tuple[_SeriesScorer, Array]]:
        return [
            (part, candidates[:, end - len(part.rows) : end])
            for part, end in zip(self._parts, self._ends, strict=True)
        ]
