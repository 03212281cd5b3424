"""Sums that are gathered a batch of rows at a time, and resampled as if all had been there.

A formula is run on each batch with a `Recorder`, which adds up whatever sums it asks for, unit by
unit. It is then run once with a `Replay`, which answers the same requests, in the same order, with
the draws of the whole.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse

from toolkit.core.arrays import Array, Value
from toolkit.core.errors import PluginError
from toolkit.core.fitness.residuals import ErrorScore
from toolkit.core.fitness.scores import Fitness
from toolkit.data.cases import Cases
from toolkit.data.datasets import Dataset
from toolkit.data.forecasts import Forecast
from toolkit.data.grids.grid import Grid
from toolkit.data.grids.windows import Places, summariser
from toolkit.verification.bootstrap import Bootstrap, Resampled
from toolkit.verification.target import TargetVerification

Tally = dict[int, Array]
"""Each request's sums, with a row for each unit. The first is of the weights."""


@dataclass(eq=False)
class Recorder:
    tally: Tally
    units: Array
    """Each row's, numbered from 0."""
    unit_count: int
    weights: Array
    _requests: Iterator[int] = field(default_factory=count)

    def __post_init__(self) -> None:
        self._keep(np.bincount(self.units, self.weights, self.unit_count))

    def total(self, values: Array | sparse.csr_array) -> Array:
        return self.unweighted_total(values * self.weights)

    def unweighted_total(self, values: Array) -> Array:
        return self._keep(np.bincount(self.units, values, self.unit_count))

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array:
        size = math.prod(shape)
        pairs = self.units * size + cells
        tables, _ = (
            self._keep(np.bincount(pairs, self.weights**power, self.unit_count * size))
            for power in (1, 2)
        )
        return tables.reshape(-1, *shape)

    def _keep(self, sums: Array) -> Array:
        request = next(self._requests)
        self.tally[request] = self.tally.get(request, 0) + sums
        return sums


class Replay:
    """Its draws are those of `bootstrap`, which holds some rows of each of the same units."""

    def __init__(self, tally: Tally, bootstrap: Bootstrap, weights: Array) -> None:
        self.weights = weights
        self._sums, self._bootstrap = iter(tally.values()), bootstrap
        self._units = np.arange(len(tally[0]))
        self.draws = bootstrap.draws_of(self._units, next(self._sums))

    def total(self, values: Array | sparse.csr_array) -> Array:
        return self.unweighted_total(values)

    def unweighted_total(self, values: Array) -> Array:
        return self.draws.unweighted_total(next(self._sums))

    def counts(self, cells: Array, shape: tuple[int, int]) -> Array:
        size, tables, squares = math.prod(shape), next(self._sums), next(self._sums)
        draws = self._bootstrap.draws_of(np.repeat(self._units, size), tables)
        return draws.counts(np.tile(np.arange(size), len(self._units)), shape, squares)


def _is_of_logarithms(score: Fitness) -> bool:
    return isinstance(score, ErrorScore) and score.transform == "log"


class Sums:
    """What is added up over all the cells of a grid, or of one stratum.

    `sample` holds some cells of each field, and `bootstrap` is its own.
    """

    def __init__(
        self,
        cases: Cases[TargetVerification],
        sample: Dataset,
        bootstrap: Bootstrap,
        scores: Mapping[str, Fitness],
        first: Forecast,
    ) -> None:
        self._target, self._sample, self._bootstrap = cases.target, sample, bootstrap
        self._weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights
        self._tallies: dict[str, Tally] = defaultdict(dict)
        self._scores = {
            name: score
            for name, score in scores.items()
            if score in cases.windowed.scores or self._is_of_sums(score, first)
        }
        self.rows = self._surveyed_rows = 0
        self._surveyed_total = 0.0
        size = self._target.table_size
        self.table = np.zeros((size, size), int if sample.weights is None else float)
        """The first forecast's classes by the observed ones."""

        # A field that the sample missed joins its neighbour's unit.
        counted = self._weights > 0
        units = pd.Series(np.unique(bootstrap.units[counted], return_inverse=True)[1])
        by_field = units.groupby(cast(Places, sample.places).fields[counted]).first()
        fields = cast(Grid, cases.grid).fields.index
        self._units = by_field.reindex(fields, method="nearest").to_numpy()

    def _is_of_sums(self, score: Fitness, forecast: Forecast) -> bool:
        """A formula that does more with the rows, such as a median, gives no value a draw."""
        if self._target.table_size:
            return True
        draws, rows = self._bootstrap.draws_of(np.arange(3), None), np.zeros(3, int)
        reads = forecast.layout or score.reads
        with suppress(PluginError):
            summary = reads.resampled(draws, self._sample.y[rows], forecast.scored[rows])
            return np.shape(score(summary)) == (len(draws),)
        return False

    @property
    def needs_survey(self) -> bool:
        """Whether a score needs the mean of all the observations before it can add up any."""
        return any(map(_is_of_logarithms, self._scores.values()))

    def survey(self, batch: Dataset) -> None:
        self._surveyed_rows += len(batch.y)
        self._surveyed_total += float(batch.y.sum())
        mean = self._surveyed_total / self._surveyed_rows
        for name, score in self._scores.items():
            if _is_of_logarithms(score):
                self._scores[name] = replace(cast(ErrorScore, score), observed_mean=mean)

    def add(self, batch: Dataset, forecasts: Sequence[Forecast]) -> None:
        places, weights = cast(Places, batch.places), batch.weights
        self.rows += len(batch.y)
        if self.table.size:
            pairs = (forecasts[0].scored * len(self.table) + batch.y).astype(int)
            self.table += np.bincount(pairs, weights, self.table.size).reshape(self.table.shape)
        units, unit_count = self._units[places.fields], self._units.max() + 1
        if weights is None:
            weights = np.ones(len(units))
        for forecast in forecasts:
            recorder = Recorder(self._tallies[forecast.name], units, unit_count, weights)
            self._evaluate(recorder, batch.y, forecast, places)

    def resampled(self, forecast: Forecast) -> dict[str, Resampled]:
        """Give the scores of all the cells, for one of the sample's forecasts."""
        replay = Replay(self._tallies[forecast.name], self._bootstrap, self._weights)
        # The rows' windows go unused, so they lie in one line, and not in fields of full size.
        line = Places(np.arange(len(self._weights)), (1, len(self._weights)), False)
        scores = {}
        for name, (drawn, ends) in self._evaluate(replay, self._sample.y, forecast, line).items():
            defined = np.where(np.isfinite(drawn), drawn, np.nan)
            scores[name] = self._bootstrap.resampled(replay.draws, defined, ends)
        return scores

    def _evaluate(
        self, totals: Recorder | Replay, y: Array, forecast: Forecast, places: Places
    ) -> dict[str, tuple[Value, tuple[float, float]]]:
        """Give each score and its range. It asks `totals` for the same sums whatever the rows."""
        scores, summaries, scored = {}, {}, np.asarray(forecast.scored, np.float64)
        for name, score in self._scores.items():
            reads = forecast.layout or summariser(score, places)
            if reads not in summaries:
                summaries[reads] = reads.resampled(totals, y, scored)
            scores[name] = score(summaries[reads]), score.range
        statistics = self._target.statistics(y, forecast, self._sample.y.mean())
        with np.errstate(all="ignore"):
            more = {
                name: (formula(totals.total), ends) for name, (formula, ends) in statistics.items()
            }
        return more | scores
