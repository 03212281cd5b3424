"""The one path by which `verify`, `compare` and `fit` score forecasts."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypedDict

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, Summary
from toolkit.core.registry.catalogue import catalogue
from toolkit.data.cases import Cases
from toolkit.data.datasets import Dataset
from toolkit.data.forecasts import Forecast
from toolkit.data.layouts import Layout
from toolkit.data.outcomes import Label
from toolkit.data.selection import Texts
from toolkit.data.strata import Strata, climates, read_strata
from toolkit.verification.bootstrap import Bootstrap, Resampled
from toolkit.verification.maps import Maps
from toolkit.verification.sample import ReferenceForecast, Sample
from toolkit.verification.target import TargetVerification

Scores = dict[str, Estimate]


def advantage(fitness: Fitness, difference: Estimate) -> int:
    """Judge a paired difference.

    Parameters
    ----------
    fitness : Fitness
    difference : Estimate

    Returns
    -------
    int
        1 if it is clearly for the better, -1 if for the worse, and otherwise 0.
    """
    if fitness.ideal is not None:
        return 0
    return int(fitness.merit(difference.sign))


def always_warning(rows: int) -> Forecast:
    return Forecast("always warning", np.ones(rows))


@dataclass(frozen=True, eq=False)
class Reference:
    """A forecast without skill, scored."""

    forecast: ReferenceForecast
    scores: dict[str, float]
    difference: Estimate
    """The real forecast's fitness, less this one's."""
    meets_requirements: bool


class CheckedRequirement(TypedDict):
    text: str
    held: bool
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """Scores on one set of rows. All share the same draws, so that differences are paired."""

    cases: Cases[TargetVerification]
    data: Dataset
    """The cases that are scored, with the groups to resample."""
    seed: int
    strata: Strata | None
    climates: Array
    _scored: dict[Forecast, dict[str, Resampled]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, cases: Cases, data: Dataset, seed: int, by: Texts) -> Self:
        strata = read_strata(cases, by)
        return cls(cases, data, seed, strata, climates(cases, strata))

    def take(self, rows: Array) -> Self:
        strata = self.strata and self.strata.take(rows)
        return replace(self, data=self.data.take(rows), strata=strata, climates=self.climates[rows])

    def by_stratum(self) -> dict[Label, tuple[Array, Self]]:
        """Give each stratum's rows, and a scoreboard for them."""
        return {
            name: (rows, replace(self, data=data, strata=None, climates=self.climates[rows]))
            for name, (rows, data) in (self.strata.split(self.data) if self.strata else {}).items()
        }

    @property
    def fitness(self) -> Fitness:
        return self.cases.fitness

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.data, self.seed)

    @cached_property
    def sample(self) -> Sample:
        data, (_, numbered, counts) = self.data, np.unique_all(self.climates)[1:]
        if data.places:  # cells with one field each can only share a climatology
            shared = np.where(counts[numbered] > 1, numbered, -1)
            numbered = np.unique_inverse(shared).inverse_indices
        are_cells = bool(data.places and numbered.any())
        return Sample(
            data.y, data.weights, self.cases.objective, self.bootstrap, numbered, are_cells
        )

    def facts(self) -> dict[str, object]:
        return self.cases.facts()

    def rows(self) -> int:
        """Count the cases that the scores stand on."""
        return len(self.data.y)

    def tabulated(self, forecast: Forecast) -> tuple[Sample, Forecast]:
        """Give the rows from which a target's table of forecasts by observations is counted."""
        return self.sample, forecast

    def maps(self, forecast: Forecast) -> Maps | None:
        grid, data = self.cases.table.grid, self.data
        if not (grid and data.places):
            return None
        return Maps(grid, self.cases.target).adding(data, forecast)

    @property
    def _asked_for(self) -> list[Fitness]:
        required = [each.score for each in self.cases.objective.constraints]
        leading = [self.fitness, *self.fitness.parts]
        return [*leading, *self.cases.traded, *required, *self.cases.windowed.scores]

    @cached_property
    def registered(self) -> dict[str, Fitness]:
        """The fitness, then every other score of the same target, by spec."""
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        scores: dict[str, Fitness] = {}
        for each in [*self._asked_for, *self.cases.target.scores_among(known)]:
            scores.setdefault(each.spec, each)
        return scores

    def headline(self, among: Collection[str]) -> list[str]:
        """Choose the few scores that matter most."""
        asked = self._asked_for
        leading = [each.spec for each in self.registered.values() if each in asked or each.headline]
        return [n for n in dict.fromkeys([*leading, *self.cases.target.headline]) if n in among]

    def label(self, name: str) -> str:
        return self.registered[name].label if name in self.registered else name

    def resampled(self, forecast: Forecast) -> dict[str, Resampled]:
        if forecast not in self._scored:
            summed = self.summed(forecast)
            own = {
                name: summed.get(name)
                or self.bootstrap.score(score, forecast.scored, forecast.layout)
                for name, score in self.registered.items()
            }
            more = self.cases.target.more_scores(self.sample, forecast)
            more = {name: each for name, each in more.items() if name not in own}
            self._scored[forecast] = own | more | summed
        return self._scored[forecast]

    def summed(self, forecast: Forecast) -> dict[str, Resampled]:
        """Give the scores that were added up over more rows than these, as on a large grid."""
        return {}

    def scores(self, forecast: Forecast) -> Scores:
        return {name: each.estimate() for name, each in self.resampled(forecast).items()}

    def estimate(self, forecast: Forecast) -> Estimate:
        """Give the fitness alone."""
        return self.resampled(forecast)[self.fitness.spec].estimate()

    def difference(self, forecast: Forecast, other: Forecast) -> Estimate:
        spec = self.fitness.spec
        return (self.resampled(forecast)[spec] - self.resampled(other)[spec]).estimate()

    def differences(self, forecast: Forecast, other: Forecast) -> Scores:
        first, second = self.resampled(forecast), self.resampled(other)
        return {name: (first[name] - second[name]).estimate() for name in first if name in second}

    def requirements(self, forecast: Forecast) -> list[CheckedRequirement]:
        checked = []
        for each in self.cases.objective.constraints:
            score = self.resampled(forecast)[each.score.spec].estimate()
            held = each.low <= score.value <= each.high
            checked.append(
                CheckedRequirement(
                    text=each.text, held=held, value=score.value, low=score.low, high=score.high
                )
            )
        return checked

    def without_skill(self, forecast: Forecast) -> list[Reference]:
        own, found = self.resampled(forecast), []
        if self.cases.windowed.leading:
            return [self._always_warning(forecast)]
        plain = {n: e for n, e in self.registered.items() if e not in self.cases.windowed.scores}
        for each in self.cases.target.references(self.sample, forecast):
            summary = self.summary(each.scored, each.layout)
            scores = {name: each.adapt(score)(summary) for name, score in plain.items()}
            scores |= {n: v for n, v in each.more_scores.items() if n in own and n not in scores}
            theirs = self.bootstrap.score(each.adapt(self.fitness), each.scored, each.layout)
            constraints = self.cases.objective.constraints
            met = all(limit.low <= scores[limit.score.spec] <= limit.high for limit in constraints)
            found.append(Reference(each, scores, (own[self.fitness.spec] - theirs).estimate(), met))
        return found

    def _always_warning(self, forecast: Forecast) -> Reference:
        """The reference for a score of neighbourhoods, which must be known in every cell."""
        always = always_warning(len(self.data.y))
        scores = {name: each.value for name, each in self.resampled(always).items()}
        named = ReferenceForecast("climatology", always.name, always.scored)
        return Reference(named, scores, self.difference(forecast, always), True)

    def summary(self, scored: Array, layout: Layout | None = None) -> Summary:
        summarise = layout.summary if layout else self.cases.target.summarise
        return summarise(self.data.y, scored, self.data.weights)
