"""`verify` on a grid that is too large to hold, of which the cases are a sample of the cells.

The sample settles how each column is read. Every field is then read in turn, and each score that
is a function of sums is added up over all the cells. The others stay those of the sample.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array, Value
from toolkit.core.errors import PluginError
from toolkit.core.fitness.scores import Fitness
from toolkit.core.text import counted, listed
from toolkit.data.cases import Cases, read_weights
from toolkit.data.columns import with_codes, without_codes
from toolkit.data.datasets import Dataset
from toolkit.data.files.sources import read_table
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Forecast, Request
from toolkit.data.grids.cases import located
from toolkit.data.grids.grid import Grid
from toolkit.data.grids.windows import Places, summariser
from toolkit.data.outcomes import Label, Outcomes
from toolkit.data.schema import Column
from toolkit.data.selection import Texts
from toolkit.data.strata import read_strata
from toolkit.forecasting import monitoring
from toolkit.forecasting.monitoring import LaterTable
from toolkit.verification.bootstrap import Bootstrap, Recorder, Replay, Resampled, Tally
from toolkit.verification.maps import Maps
from toolkit.verification.sample import Sample
from toolkit.verification.scoreboard import Scoreboard, always_warning

_COUNTS = {"rows", "events", "counts"}  # among the facts


class Sums:
    """What is added up over all the cells, for the whole grid or for one stratum."""

    def __init__(self, board: Scoreboard, forecasts: Sequence[Forecast]) -> None:
        self._board, self._forecasts = board, forecasts
        data, target = board.data, board.cases.target
        self.rows, self.tallies = 0, defaultdict[str, Tally](dict)
        self.table = np.zeros(
            (len(target.class_names),) * 2, int if data.weights is None else float
        )
        """The first forecast's classes by the observed ones."""
        self._weights = np.ones(len(data.y)) if data.weights is None else data.weights
        self._scores = {n: e for n, e in board.registered.items() if self._is_of_sums(e)}
        # A field that the sample missed joins its neighbour's unit.
        counted = self._weights > 0
        units = pd.Series(np.unique(board.bootstrap.units[counted], return_inverse=True)[1])
        by_field = units.groupby(cast(Places, data.places).fields[counted]).first()
        every = cast(Grid, board.cases.table.grid).fields.index
        self._units = by_field.reindex(every, method="nearest").to_numpy()

    def _is_of_sums(self, score: Fitness) -> bool:
        """A formula that does more with the rows, such as a median, gives no value a draw."""
        if score in self._board.cases.windowed.scores or self._board.cases.target.has_decision:
            return True
        own, data = self._forecasts[0].take(np.arange(1)), self._board.data
        draws = self._board.bootstrap.draws_of(np.arange(3), None)
        rows = np.zeros(3, int)
        with suppress(PluginError):
            summary = (own.layout or score.reads).resampled(draws, data.y[rows], own.scored[rows])
            return np.shape(score(summary)) == (len(draws),)
        return False

    def add(self, data: Dataset, forecasts: Sequence[Forecast]) -> None:
        places, weights = cast(Places, data.places), data.weights
        self.rows += len(data.y)
        if self._board.cases.target.has_decision:
            pairs = (forecasts[0].scored * len(self.table) + data.y).astype(int)
            self.table += np.bincount(pairs, weights, self.table.size).reshape(self.table.shape)
        units, count = self._units[places.fields], self._units.max() + 1
        weights = np.ones(len(units)) if weights is None else weights
        for named, forecast in zip(self._forecasts, forecasts, strict=True):
            recorder = Recorder(self.tallies[named.name], units, count, weights)
            self._evaluated(recorder, data.y, forecast, places)

    def resampled(self, forecast: Forecast) -> dict[str, Resampled]:
        board = self._board
        replay = Replay(self.tallies[forecast.name], board.bootstrap, self._weights)
        # The rows' windows go unused, so they lie in one line, and not in fields of full size.
        line = Places(np.arange(len(self._weights)), (1, len(self._weights)), False)
        found = self._evaluated(replay, board.data.y, forecast, line)
        return {
            name: board.bootstrap.resampled(
                replay.draws, np.where(np.isfinite(drawn), drawn, np.nan), ends
            )
            for name, (drawn, ends) in found.items()
        }

    def _evaluated(
        self, totals: Recorder | Replay, y: Array, forecast: Forecast, places: Places
    ) -> dict[str, tuple[Value, tuple[float, float]]]:
        """Give each score and its range. It asks `totals` for the same sums whatever the rows."""
        found, summaries, scored = {}, {}, np.asarray(forecast.scored, np.float64)
        for name, score in self._scores.items():
            if (reads := forecast.layout or summariser(score, places)) not in summaries:
                summaries[reads] = reads.resampled(totals, y, scored)
            found[name] = score(summaries[reads]), score.range
        statistics = self._board.cases.target.statistics(y, forecast, self._board.data.y.mean())
        with np.errstate(all="ignore"):
            more = {name: (each(totals.total), ends) for name, (each, ends) in statistics.items()}
        return more | found


@dataclass(frozen=True, eq=False)
class LargeScoreboard(Scoreboard):
    """The sample's scoreboard, in which the sums over all cells replace what they can."""

    sums: Sums = field(kw_only=True)
    sums_by_stratum: dict[Label, Sums] = field(kw_only=True)
    all_facts: dict[str, object] = field(kw_only=True)
    all_maps: Maps = field(kw_only=True)

    def by_stratum(self) -> dict[Label, tuple[Array, Self]]:
        return {
            name: (rows, replace(board, sums=self.sums_by_stratum[name]))
            for name, (rows, board) in super().by_stratum().items()
        }

    def summed(self, forecast: Forecast) -> dict[str, Resampled]:
        return self.sums.resampled(forecast)

    def facts(self) -> dict[str, object]:
        return self.all_facts

    def rows(self) -> int:
        return self.sums.rows

    def maps(self, forecast: Forecast) -> Maps:
        return self.all_maps

    def tabulated(self, forecast: Forecast) -> tuple[Sample, Forecast]:
        """One weighted row stands for each pair of a forecast class and an observed one."""
        if not self.cases.target.has_decision:
            return self.sample, forecast
        said, seen = np.indices(self.sums.table.shape).reshape(2, -1)
        pairs = Dataset(np.empty((len(seen), 0)), seen, weights=self.sums.table.ravel())
        sample = replace(self.sample, y=seen, weights=pairs.weights, bootstrap=Bootstrap(pairs))
        return sample, replace(forecast.take(np.zeros_like(said)), scored=1.0 * said)


def on_every_cell(
    board: Scoreboard,
    forecasts: Sequence[Forecast],
    requests: Sequence[Request],
    by: Texts,
    later: LaterTable | None,
) -> tuple[Scoreboard, list[str]]:
    """Extend a sample's scores to its whole grid, with notes. `later` made the first forecast."""
    cases, grid = board.cases, board.cases.table.grid
    if grid is None or grid.sampled is None:
        return board, []
    if not all(each.reread for each in forecasts[bool(later) :]):
        return board, [
            f"The scores are the sample's too: a {cases.target.name} is read only whole."
        ]
    extra = [always_warning(0)] if cases.windowed.leading else []
    whole, maps = Sums(board, [*forecasts, *extra]), Maps(grid, cases.target)
    facts: dict[str, Value] = cases.facts() | dict.fromkeys(cases.facts().keys() & _COUNTS, 0)
    strata = {n: Sums(each, [*forecasts, *extra]) for n, (_, each) in board.by_stratum().items()}
    unsampled: set[Label] = set()
    for part, found in _parts(cases, grid, forecasts, requests, later):
        found += [always_warning(len(part.rows)) for _ in extra]
        whole.add(part.data, found)
        maps.adding(part.data, found[0])
        own: dict[str, Value] = part.facts()
        facts |= {key: np.add(facts[key], own[key]).tolist() for key in _COUNTS & own.keys()}
        divided = read_strata(part, by)
        for name, (rows, data) in divided.split(part.data).items() if divided else ():
            if name in strata:
                strata[name].add(data, [each.take(rows) for each in found])
            else:
                unsampled.add(name)
    given = (board.cases, board.data, board.seed, board.strata, board.climates)
    large = LargeScoreboard(
        *given, sums=whole, sums_by_stratum=strata, all_facts=facts, all_maps=maps
    )
    exact = whole.resampled(forecasts[0])
    others = [name for name in large.resampled(forecasts[0]) if name not in exact]
    notes = [
        f"The scores and maps count all {counted(whole.rows, 'usable row')}, read field by field. "
        f"Only {listed(others, 20) + ', ' if others else ''}the forecasts without skill and the "
        "diagrams are the sample's."
    ]
    if unsampled:
        notes.append(f"The sample has no cell of {listed(sorted(map(str, unsampled)))}, in {by!r}.")
    return large, notes


def _parts(
    cases: Cases,
    grid: Grid,
    forecasts: Sequence[Forecast],
    requests: Sequence[Request],
    later: LaterTable | None,
) -> Iterator[tuple[Cases, list[Forecast]]]:
    """Yield the usable rows of a few fields at a time, and their forecasts."""
    sample, rereads = cases.table, forecasts[bool(later) :]
    columns = [
        [with_codes(sample, Column(name), sample.hours(name)) for name in each.columns]
        for each in requests
    ]
    for part in grid.parts():
        table = read_table(part, sample.options)
        observed = _read(table, cases.column.column)
        given = [[_read(table, column) for column in each] for each in columns]
        usable = ~np.isnan(observed.values)
        for forecast, own in zip(rereads, given, strict=True):
            known = ~np.isnan([each.values for each in own])
            is_ensemble = forecast.reading and forecast.reading.is_ensemble
            usable &= known.any(axis=0) if is_ensemble else known.all(axis=0)
        if not len(rows := np.flatnonzero(usable)):
            continue
        y = cases.target.encode(observed.take(rows)).astype(cases.data.y.dtype)
        name = cases.selection.weights
        weights = read_weights(table, name, rows) if name else None
        data = Dataset(np.empty((len(y), 0)), y, weights=weights, name=cases.data.name)
        found = [
            forecast.reread([each.take(rows) for each in own])
            for forecast, own in zip(rereads, given, strict=True)
            if forecast.reread
        ]
        few = replace(cases, table=table, rows=rows, data=located(part, data, rows))
        if later:
            frame = later.model.read(part, sample.options)[1].frame.iloc[rows]
            predicted = replace(few, data=replace(data, X=frame))
            found.insert(0, monitoring.own_forecast(later.model, predicted))
        yield few, found


def _read(table: Table, column: Column) -> Outcomes:
    return Outcomes(column, without_codes(table, column, table.hours(column.name))[0])
