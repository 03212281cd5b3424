"""The one path by which forecasts are scored.

A table is one batch of rows, which is held and resampled as it is. A large grid is many batches.
The rows that are held are then a sample of its cells, which settles how each column is read. Each
score that is a function of sums is added up over all the batches, and the others stay the sample's.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Self, TypedDict, cast

import numpy as np

from toolkit.core.arrays import Array, Value
from toolkit.core.fitness.contingency import TableScore
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, Summary
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.text import counted, listed
from toolkit.data.cases import Batch, Cases, Strata, read_batches, read_strata
from toolkit.data.datasets import Dataset
from toolkit.data.distributions import Layout
from toolkit.data.forecasts import Forecast
from toolkit.data.options import Texts
from toolkit.data.outcomes import Label
from toolkit.verification.bootstrap import Bootstrap, Resampled
from toolkit.verification.maps import Maps
from toolkit.verification.sums import Sums
from toolkit.verification.target import ReferenceForecast, Sample, TargetVerification, Whereabouts

Scores = dict[str, Estimate]
_COUNTS = {"rows", "events", "counts"}  # the facts that add up over batches

# At its best threshold, noise passes 3.1 standard errors about as rarely as it passes 1.96 at one.
_SEARCH_STRETCH = 1.6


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


@dataclass(eq=False)
class Batches:
    """What a scoreboard keeps of the batches that it has been through."""

    sums: Sums
    strata: dict[Label, Sums]
    maps: Maps
    facts: dict[str, Value]
    unsampled: set[Label] = field(default_factory=set)
    """The strata of which the sample has no cell."""

    def survey(self, batch: Cases, by: Texts) -> None:
        for sums, _, data in self._parts(batch, by):
            sums.survey(data)

    def add(self, batch: Cases, forecasts: Sequence[Forecast], by: Texts) -> None:
        self.maps.add(batch.data, forecasts[0])
        for key, value in batch.facts().items():
            if key in _COUNTS:
                self.facts[key] = np.add(self.facts[key], cast(Array, value)).tolist()
        for sums, rows, data in self._parts(batch, by):
            sums.add(data, forecasts if rows is None else [whole.take(rows) for whole in forecasts])

    def _parts(self, batch: Cases, by: Texts) -> Iterator[tuple[Sums, Array | None, Dataset]]:
        """Give the whole batch and then each stratum's rows, with the sums that they belong to."""
        yield self.sums, None, batch.data
        strata = read_strata(batch, by)
        if strata is None:
            return
        for name, (rows, data) in strata.split(batch.data).items():
            if name in self.strata:
                yield self.strata[name], rows, data
            else:
                self.unsampled.add(name)


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """Scores on one set of rows. All share the same draws, so that differences are paired."""

    cases: Cases[TargetVerification]
    data: Dataset
    """The cases that are scored, with the groups to resample."""
    seed: int
    strata: Strata | None
    whereabouts: Whereabouts
    usual: Forecast | None = None
    """The user's own climatology."""
    is_cross_validated: bool = False
    batches: Batches | None = None
    """What has been added up, if `data` is only a sample."""
    _scored: dict[Forecast, dict[str, Resampled]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, cases: Cases, data: Dataset, seed: int, by: Texts, by_season: bool = False) -> Self:
        """Make a board. With `by_season`, climatology follows the time of year and of day."""
        return cls(cases, data, seed, read_strata(cases, by), Whereabouts.of(cases, by_season))

    def take(self, rows: Array) -> Self:
        return replace(
            self,
            data=self.data.take(rows),
            strata=self.strata and self.strata.take(rows),
            whereabouts=self.whereabouts.take(rows),
            usual=self.usual and self.usual.take(rows),
        )

    def by_stratum(self) -> Iterator[tuple[Label, Array, Self]]:
        """Give each stratum's rows and scoreboard in turn, since a board holds on to its draws."""
        if self.strata is None:
            return
        for name, (rows, data) in self.strata.split(self.data).items():
            board = replace(self.take(rows), data=data, strata=None)
            if self.batches:
                sums = self.batches.strata[name]
                board = replace(board, batches=replace(self.batches, sums=sums))
            yield name, rows, board

    def with_all_batches(
        self,
        forecasts: Sequence[Forecast],
        by: Texts,
        predict: Callable[[Batch], Forecast] | None = None,
    ) -> tuple[Self, list[str]]:
        """Extend the scores to any rows that are not held, and give notes on that.

        `predict` makes the first forecast, if that is a model's. The rest are columns.
        """
        cases, grid = self.cases, self.cases.grid
        if grid is None or grid.sampled is None:
            return self, []
        given = forecasts[1:] if predict else forecasts
        columns = [forecast.column for forecast in given if forecast.column]
        if len(columns) < len(given):
            return self, [
                f"The scores are the sample's too: a {cases.target.name} is read only whole."
            ]

        first = forecasts[0]
        batches = Batches(
            self._empty_sums(first),
            {name: board._empty_sums(first) for name, _, board in self.by_stratum()},
            Maps(grid, cases.target),
            {key: 0 if key in _COUNTS else value for key, value in cases.facts().items()},
        )
        if batches.sums.needs_survey:
            for batch in read_batches(cases, columns):
                batches.survey(batch.cases, by)
        for batch in read_batches(cases, columns):
            of_batch = [replace(predict(batch), name=first.name)] if predict else []
            for forecast, column, cells in zip(given, columns, batch.cells, strict=True):
                of_batch.append(cases.target.apply(column, cells, forecast.decision))
            if cases.windowed.leading:
                of_batch.append(always_warning(len(batch.cases.rows)))
            batches.add(batch.cases, of_batch, by)

        board = replace(self, batches=batches)
        summed = batches.sums.resampled(first)
        sampled = [name for name in board.resampled(first) if name not in summed]
        others = f"{listed(sampled, 20)}, " if sampled else ""
        notes = [
            f"The scores and maps count all {counted(board.rows(), 'usable row')}, read field by "
            f"field. Only {others}the forecasts without skill and the diagrams are the sample's."
        ]
        if batches.unsampled:
            names = listed(sorted(map(str, batches.unsampled)))
            notes.append(f"The sample has no cell of {names}, in {by!r}.")
        return board, notes

    def _empty_sums(self, first: Forecast) -> Sums:
        return Sums(self.cases, self.data, self.bootstrap, self.registered, first)

    @property
    def fitness(self) -> Fitness:
        return self.cases.fitness

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.data, self.seed, self.is_cross_validated)

    @cached_property
    def sample(self) -> Sample:
        data, objective = self.data, self.cases.objective
        pooled = Sample(data.y, data.weights, objective, self.bootstrap, np.zeros(len(data.y), int))
        pooled = replace(pooled, are_cells=bool(data.places), usual=self.usual)
        divided = self.whereabouts.divide(pooled, self.strata)
        return replace(divided, doubt=pooled.doubt) if self.usual else divided

    def facts(self) -> dict[str, object]:
        return self.batches.facts if self.batches else self.cases.facts()

    def rows(self) -> int:
        """Count the cases that the scores stand on."""
        return self.batches.sums.rows if self.batches else len(self.data.y)

    def tabulated(self, forecast: Forecast) -> tuple[Sample, Forecast]:
        """Give the rows from which a target's table of forecasts by observations is counted."""
        if not (self.batches and self.batches.sums.table.size):
            return self.sample, forecast
        # One weighted row stands for each pair of a forecast class and an observed one.
        table = self.batches.sums.table
        scored, y = np.indices(table.shape).reshape(2, -1)
        pairs = Dataset(np.empty((len(y), 0)), y, weights=table.ravel())
        sample = replace(self.sample, y=y, weights=pairs.weights, bootstrap=Bootstrap(pairs))
        return sample, replace(forecast.take(np.zeros_like(y)), scored=1.0 * scored)

    def maps(self, forecast: Forecast) -> Maps | None:
        if self.batches:
            return self.batches.maps
        if not (self.cases.grid and self.data.places):
            return None
        maps = Maps(self.cases.grid, self.cases.target)
        maps.add(self.data, forecast)
        return maps

    @property
    def _asked_for(self) -> list[Fitness]:
        required = [constraint.score for constraint in self.cases.objective.constraints]
        leading = [self.fitness, *self.fitness.parts]
        return [*leading, *self.cases.traded, *required, *self.cases.windowed.scores]

    @cached_property
    def registered(self) -> dict[str, Fitness]:
        """The fitness, then every other score of the same target, by spec."""
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        scores: dict[str, Fitness] = {}
        for score in [*self._asked_for, *self.cases.target.scores_among(known)]:
            scores.setdefault(score.spec, score)
        return scores

    def headline(self, among: Collection[str]) -> list[str]:
        """Choose the few scores that matter most."""
        asked = self._asked_for
        leading = [
            score.spec for score in self.registered.values() if score in asked or score.headline
        ]
        return [
            name for name in dict.fromkeys([*leading, *self.cases.target.headline]) if name in among
        ]

    def label(self, name: str) -> str:
        return self.registered[name].label if name in self.registered else name

    def resampled(self, forecast: Forecast) -> dict[str, Resampled]:
        if forecast not in self._scored:
            summed = self.batches.sums.resampled(forecast) if self.batches else {}
            scores = {
                name: summed.get(name)
                or self.bootstrap.score(score, forecast.scored, forecast.layout)
                for name, score in self.registered.items()
            }
            if self.is_cross_validated and self.cases.objective.constraints:
                # A requirement's threshold rests on as many rows as its score, and varies as much.
                scores = {name: replace(score, luck=2**0.5) for name, score in scores.items()}
            for name, score in self.cases.target.more_scores(self.sample, forecast).items():
                scores.setdefault(name, score)
            self._scored[forecast] = scores | summed
        return self._scored[forecast]

    def scores(self, forecast: Forecast) -> Scores:
        return {name: score.estimate() for name, score in self.resampled(forecast).items()}

    def difference(self, forecast: Forecast, other: Forecast) -> Estimate:
        first, second = self._paired(forecast, other)
        return (first[self.fitness.spec] - second[self.fitness.spec]).estimate()

    def _paired(self, forecast: Forecast, other: Forecast) -> list[dict[str, Resampled]]:
        pair = self.cases.target.comparable(forecast, other)
        board = self if pair == (forecast, other) else replace(self, batches=None)
        return list(map(board.resampled, pair))

    def gaps(self, forecast: Forecast, other: Forecast) -> dict[str, Resampled]:
        first, second = self._paired(forecast, other)
        return {name: first[name] - second[name] for name in first if name in second}

    def differences(self, forecast: Forecast, other: Forecast) -> Scores:
        return {name: gap.estimate() for name, gap in self.gaps(forecast, other).items()}

    def requirements(self, forecast: Forecast) -> list[CheckedRequirement]:
        checked = []
        for constraint in self.cases.objective.constraints:
            score = self.resampled(forecast)[constraint.score.spec].estimate()
            held = constraint.low <= score.value <= constraint.high
            checked.append(
                CheckedRequirement(
                    text=constraint.text,
                    held=held,
                    value=score.value,
                    low=score.low,
                    high=score.high,
                )
            )
        return checked

    def without_skill(self, forecast: Forecast) -> list[Reference]:
        if self.cases.windowed.leading:
            return [self._always_warning(forecast)]
        references = self.cases.target.references(self.sample, forecast)
        scored = [self._score_reference(reference, forecast) for reference in references]
        if self.usual:
            scored[0] = self._score_usual(self.usual, forecast)
        if forecast.is_fitted and isinstance(self.fitness, TableScore):
            return [replace(one, difference=self._searched(one.difference)) for one in scored]
        return scored

    def _searched(self, gain: Estimate) -> Estimate:
        """Move the worse end of a gain's interval, as the best of all thresholds flatters noise."""
        if self.fitness.greater_is_better:
            return replace(gain, low=gain.value + _SEARCH_STRETCH * (gain.low - gain.value))
        return replace(gain, high=gain.value + _SEARCH_STRETCH * (gain.high - gain.value))

    def climatology(self, forecast: Forecast) -> float:
        """Give the fitness of the first forecast without skill, and spare its other scores."""
        if self.cases.windowed.leading or self.usual:
            return self.without_skill(forecast)[0].scores[self.fitness.spec]
        reference = self.cases.target.references(self.sample, forecast)[0]
        return self._values(reference, [self.fitness.spec])[self.fitness.spec]

    def _values(self, reference: ReferenceForecast, names: Collection[str]) -> dict[str, float]:
        summaries = [self.summary(form, reference.layout) for form in reference.forms]
        return {
            name: float(np.mean(list(map(reference.adapt(self.registered[name]), summaries))))
            for name in names
            if self.registered[name] not in self.cases.windowed.scores
        }

    def _score_usual(self, usual: Forecast, forecast: Forecast) -> Reference:
        held = replace(self, batches=None)
        scores = {name: score.value for name, score in held.resampled(usual).items()}
        named = ReferenceForecast("climatology", f"the climatology {usual.name!r}", usual.scored)
        is_met = all(check["held"] for check in held.requirements(usual))
        return Reference(named, scores, held.difference(forecast, usual), is_met)

    def _score_reference(self, reference: ReferenceForecast, forecast: Forecast) -> Reference:
        resampled = self.resampled(forecast)
        scores = self._values(reference, self.registered)
        for name, value in reference.more_scores.items():
            if name in resampled:
                scores.setdefault(name, value)
        fitness, forms = reference.adapt(self.fitness), reference.forms
        unskilled = [self.bootstrap.score(fitness, form, reference.layout) for form in forms]
        room = fitness.range[fitness.greater_is_better] - float(unskilled[0].value)
        room = room if reference.name == "climatology" and np.isfinite(room) else 0.0
        least, most = self.sample.doubt
        own, slack = resampled[self.fitness.spec], (least * room, most * room)
        gaps = [replace(own - score, slack=slack).estimate() for score in unskilled]
        values, lows, highs = np.transpose([astuple(gap) for gap in gaps])
        difference = Estimate(float(values.mean()), float(lows.min()), float(highs.max()))
        constraints = self.cases.objective.constraints
        is_met = all(limit.low <= scores[limit.score.spec] <= limit.high for limit in constraints)
        return Reference(reference, scores, difference, is_met)

    def _always_warning(self, forecast: Forecast) -> Reference:
        """The reference for a score of neighbourhoods, which must be known in every cell."""
        always = always_warning(len(self.data.y))
        scores = {name: score.value for name, score in self.resampled(always).items()}
        named = ReferenceForecast("climatology", always.name, always.scored)
        return Reference(named, scores, self.difference(forecast, always), True)

    def summary(self, scored: Array, layout: Layout | None = None) -> Summary:
        summarise = layout.summary if layout else self.cases.target.summarise
        return summarise(self.data.y, scored, self.data.weights)
