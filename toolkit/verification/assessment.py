"""A forecast held against its baselines and against no skill, in numbers.

`fit`, `compare`, `verify` and `calibrate` all end here, whoever made the forecasts. `report` puts
an assessment into words and charts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness
from toolkit.core.threads import using_threads
from toolkit.data.forecasts import Forecast
from toolkit.data.outcomes import Label
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.reports.results import Findings, estimates_frame
from toolkit.verification.bootstrap import Resampled, estimates
from toolkit.verification.ranking import MANY, Ranking, skill
from toolkit.verification.scoreboard import CheckedRequirement, Reference, Scoreboard, Scores
from toolkit.verification.target import Sample, TargetVerification

_WINDOW_SCORE = "fss"  # the one whose level of useful skill is known
_STRATA_AT_ONCE = 64  # each holds its draws until its intervals are known


@dataclass(frozen=True, eq=False)
class ScoredForecast:
    forecast: Forecast
    scores: Scores
    requirements: list[CheckedRequirement]
    differences: dict[str, Scores]
    """It less each baseline. A baseline has none."""
    from_first: Estimate
    """Its fitness, less that of the first forecast."""

    @property
    def name(self) -> str:
        return self.forecast.name

    @property
    def missed(self) -> list[str]:
        """The requirements that did not hold."""
        return [check["text"] for check in self.requirements if not check["held"]]


@dataclass(frozen=True, eq=False)
class Stratum:
    rows: int
    scores: dict[str, Scores]
    """By forecast, baselines included."""
    differences: dict[str, Scores]
    """The first forecast's, by baseline."""
    climatology: float


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The scores in each stratum of `by`."""

    name: str
    strata: dict[Label, Stratum]
    ranking: Ranking | None
    """Of many stations, which `strata` then follows."""
    places: Mapping[Label, Array]


@dataclass(frozen=True, eq=False)
class SpatialSkill:
    """What a grid adds."""

    maps: list[Chart]
    curves: dict[str, dict[int, Estimate]]
    """Each forecast's fractions skill score by window, if that was scored."""
    useful: float
    """The level of that score at which skill is useful."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """Of the table, it keeps only the observations and the forecasts, for the diagrams."""

    target: TargetVerification
    observed_name: str
    lead: str | None
    facts: dict[str, object]
    rows: int
    sample: Sample

    fitness: Fitness
    traded: Sequence[Fitness]
    """The other scores of a front."""
    registered: dict[str, Fitness]
    headline: list[str]
    """The few scores that matter most."""

    contenders: list[ScoredForecast]
    """The first is the one that is reported on."""
    baselines: list[ScoredForecast]
    references: list[Reference]
    pooled_over: Mapping[str, str]
    breakdown: Breakdown | None
    spatial: SpatialSkill | None

    target_section: Section
    """What the target words itself, from rows that are not kept."""

    @property
    def first(self) -> ScoredForecast:
        return self.contenders[0]

    @property
    def spec(self) -> str:
        return self.fitness.spec

    @property
    def strata(self) -> dict[Label, Stratum]:
        return self.breakdown.strata if self.breakdown else {}

    def label(self, score: str) -> str:
        return self.registered[score].label if score in self.registered else score

    @property
    def hardest_reference(self) -> Reference:
        """The best of the forecasts without skill that meet the requirements."""

        def strength(reference: Reference) -> tuple[bool, float]:
            merit = self.fitness.merit(reference.scores[self.spec])
            return not math.isnan(merit), merit

        allowed = [reference for reference in self.references if reference.meets_requirements]
        return max(allowed or self.references[-1:], key=strength)

    def diagrams(self) -> list[Sheet | Chart]:
        forecasts = [scored.forecast for scored in (*self.contenders, *self.baselines)]
        return self.target.diagrams(_without_draws(self.sample), forecasts)


def assess(
    board: Scoreboard, contenders: Sequence[Forecast], baselines: Sequence[Forecast]
) -> Assessment:
    """Score forecasts of the board's rows. The contenders should beat the baselines."""
    cases, first = board.cases, contenders[0]

    def score(forecast: Forecast, rivals: Sequence[Forecast]) -> ScoredForecast:
        return ScoredForecast(
            forecast,
            board.scores(forecast),
            board.requirements(forecast),
            {rival.name: board.differences(forecast, rival) for rival in rivals},
            board.difference(forecast, first),
        )

    scored = [score(forecast, baselines) for forecast in contenders]
    return Assessment(
        target=cases.target,
        observed_name=cases.column.name,
        lead=cases.schema.lead,
        facts=board.facts(),
        rows=board.rows(),
        sample=_without_draws(board.sample),
        fitness=board.fitness,
        traded=cases.traded,
        registered=board.registered,
        headline=board.headline(scored[0].scores),
        contenders=scored,
        baselines=[score(baseline, ()) for baseline in baselines],
        references=board.without_skill(first),
        pooled_over=board.whereabouts.pooled_over(board.sample),
        breakdown=_break_down(board, contenders, baselines),
        spatial=_spatial_skill(board, [*contenders, *baselines]),
        target_section=cases.target.section(*board.tabulated(first), scored[0].scores),
    )


def _without_draws(sample: Sample) -> Sample:
    return replace(sample, bootstrap=sample.bootstrap.undrawn())


@using_threads(None)  # once, and not for every sum of every stratum
def _break_down(
    board: Scoreboard, contenders: Sequence[Forecast], baselines: Sequence[Forecast]
) -> Breakdown | None:
    if not board.strata:
        return None
    strata: dict[Label, Stratum] = {}
    parts = board.by_stratum()
    while some := list(islice(parts, _STRATA_AT_ONCE)):
        strata |= _score_strata(some, contenders, baselines)
    ranking = None
    if board.strata.are_stations and len(strata) > MANY:
        rival_name = baselines[0].name if baselines else None
        ranking = _rank_stations(board.fitness, strata, contenders[0].name, rival_name)
        strata = {name: strata[name] for name in ranking.skills}
    return Breakdown(board.strata.name, strata, ranking, board.strata.places)


def _score_strata(
    parts: Sequence[tuple[Label, Array, Scoreboard]],
    contenders: Sequence[Forecast],
    baselines: Sequence[Forecast],
) -> dict[Label, Stratum]:
    """Work out the intervals of all these strata together."""
    strata: dict[Label, Stratum] = {}
    waiting: list[tuple[Scores, dict[str, Resampled]]] = []

    def to_fill(resampled: dict[str, Resampled]) -> Scores:
        waiting.append(({}, resampled))
        return waiting[-1][0]

    for name, rows, part in parts:
        forecasts = [forecast.take(rows) for forecast in (*contenders, *baselines)]
        first, rivals = forecasts[0], forecasts[len(contenders) :]
        strata[name] = Stratum(
            part.rows(),
            {forecast.name: to_fill(part.resampled(forecast)) for forecast in forecasts},
            {rival.name: to_fill(part.gaps(first, rival)) for rival in rivals},
            part.climatology(first),
        )
    estimated = estimates(score for _, resampled in waiting for score in resampled.values())
    for scores, resampled in waiting:
        scores.update({name: estimated[score] for name, score in resampled.items()})
    return strata


def _rank_stations(
    fitness: Fitness, strata: Mapping[Label, Stratum], forecast: str, rival: str | None
) -> Ranking:
    """Rank them by their skill against a baseline, or else climatology."""
    skills = {}
    for name, stratum in strata.items():
        reference = stratum.scores[rival][fitness.spec].value if rival else stratum.climatology
        skills[name] = skill(fitness, stratum.scores[forecast][fitness.spec].value, reference)
    rows = {name: stratum.rows for name, stratum in strata.items()}
    return Ranking.of(repr(rival) if rival else "climatology", skills, rows)


def _spatial_skill(board: Scoreboard, forecasts: Sequence[Forecast]) -> SpatialSkill | None:
    """The first forecast is the one that is mapped."""
    maps = board.maps(forecasts[0])
    if maps is None:
        return None
    curves: dict[str, dict[int, Estimate]] = {}
    for score in board.cases.windowed.scores:
        if score.name == _WINDOW_SCORE:
            for forecast in forecasts:
                curve = curves.setdefault(forecast.name, {})
                curve[score.window or 1] = board.resampled(forecast)[score.spec].estimate()
    charts = maps.charts(forecasts[0], board.cases.column.name)
    return SpatialSkill(charts, curves, 0.5 + maps.mean_observed / 2)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoredFindings(Findings):
    """A result that gives its scores as the data frames that `Verification` describes."""

    assessments: Sequence[Assessment]
    """One for each kind of target. Their scores have different names, and share each frame."""

    @cached_property
    def scores(self) -> pd.DataFrame:
        return _stack([kind.first.scores for kind in self.assessments], "score")

    @cached_property
    def by(self) -> pd.DataFrame:
        by_kind = [
            {name: stratum.scores[kind.first.name] for name, stratum in kind.strata.items()}
            for kind in self.assessments
        ]
        return _stack(by_kind, "stratum", "score")

    @cached_property
    def baselines(self) -> pd.DataFrame:
        by_kind = [
            {baseline.name: baseline.scores for baseline in kind.baselines}
            for kind in self.assessments
        ]
        return _stack(by_kind, "baseline", "score")

    @cached_property
    def differences(self) -> pd.DataFrame:
        return _stack([kind.first.differences for kind in self.assessments], "baseline", "score")

    @cached_property
    def no_skill(self) -> pd.DataFrame:
        by_kind = [
            {reference.forecast.name: reference.scores for reference in kind.references}
            for kind in self.assessments
        ]
        return pd.concat(map(pd.DataFrame, by_kind)).rename_axis("score")


def _stack(by_kind: Sequence[object], *levels: str) -> pd.DataFrame:
    return pd.concat([estimates_frame(estimates, *levels) for estimates in by_kind])
