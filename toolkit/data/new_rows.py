"""Rows that a fitted model is given: how they are read, and the forecasts set beside them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Requirements
from toolkit.core.fitness.scores import FitnessSpec
from toolkit.core.text import caseless
from toolkit.data.cases import Cases, read_observations
from toolkit.data.columns import read_column
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source
from toolkit.data.files.table import Table
from toolkit.data.forecasts import OBSERVED, VALID_TIME, BaselineOptions, Requested, at_valid_time
from toolkit.data.identity import LEAD, InUse
from toolkit.data.lags import History, at_rows
from toolkit.data.predictors import Predictors, open_table, read_predictors
from toolkit.data.recent_errors import find_stray_observations, read_recent_errors
from toolkit.data.schema import Column, Role, Schema
from toolkit.data.selection import Selection
from toolkit.data.target import TargetReading


class NewRows(NamedTuple):
    """A later table, and the predictors that a schema reads in it."""

    table: Table
    predictors: Predictors

    @classmethod
    def read(
        cls,
        schema: Schema,
        target: TargetReading,
        source: Source,
        options: ReadOptions | None,
        needed: Collection[str],
        *,
        unused_too: bool,
        named: InUse,
    ) -> Self:
        """Read the `needed` predictors in every row, and with `unused_too` the rest if it can."""
        table = open_table(schema, source, options, needed, named)
        predictors = None
        if unused_too:
            with suppress(ToolkitError):  # no forecast depends on those, so they may be faulty
                predictors = read_predictors(schema, table)
        predictors = predictors or read_predictors(schema, table, set(needed))
        predictors = read_recent_errors(schema, target, table, predictors)
        stray = find_stray_observations(schema, target, table, predictors.frame, needed)
        notes = [*table.notes, *predictors.notes]
        return cls(table, replace(predictors, notes=notes, stray_observations=stray))

    @property
    def name(self) -> str:
        """What a message calls their source."""
        return self.table.name

    def row_number(self, position: int) -> int:
        """Give a row's number in the user's file."""
        return self.table.row_number(position)

    def with_notes(self, notes: list[str]) -> Self:
        predictors = replace(self.predictors, notes=[*self.predictors.notes, *notes])
        return self._replace(predictors=predictors)

    @property
    def is_grid(self) -> bool:
        return self.table.grid is not None

    def as_in_training(self, schema: Schema, given: Selection) -> Selection:
        """Give each role that the user has left open to the column that had it in training."""

        def column(role: Role) -> str | None:
            match = schema.with_role(role)
            if match and LEAD in match.parts:  # from which the valid time is found again
                return column("start")
            is_here = match and all(map(self.table.has, match.made_from))
            return ",".join(match.made_from) if match and is_here else None

        groups, time, shuffle = given.groups, given.time, given.shuffle
        if schema.lead or schema.lags:
            time, shuffle = column("time"), False
        elif not (groups or time or shuffle):
            groups, shuffle = column("groups"), schema.shuffled
            time = None if groups or shuffle else column("time")
        return replace(
            given,
            weights=given.weights or column("weights"),
            groups=groups,
            time=time,
            shuffle=shuffle,
            station=given.station or column("station"),
            lead=schema.lead or given.lead,
        )

    def requested(
        self,
        baselines: BaselineOptions,
        selection: Selection,
        forecast: str | None,
        threshold: str | float | None,
    ) -> Requested:
        """Find the columns of the baselines, and of any forecast that is given."""
        return baselines.requested(self.table, selection, forecast, threshold)

    def cases(
        self,
        selection: Selection,
        fitness: FitnessSpec,
        require: Requirements,
        requested: Requested,
        known: tuple[TargetReading, Column | None] | None,
    ) -> Cases:
        """Keep the rows that have an observation, with their predictors."""
        selection, time_notes = at_valid_time(self.table, selection, requested)
        cases = read_observations(self.table, selection, fitness, require, requested, known)
        data = replace(cases.data, X=self.predictors.frame.iloc[cases.rows])
        notes = list(dict.fromkeys([*cases.notes, *time_notes, *self.predictors.notes]))
        return replace(cases, data=data, notes=notes)

    def valid_time_columns(self, schema: Schema) -> dict[str, Array]:
        """Give when each forecast is for, and what happened then if a later row says."""
        history = self.predictors.history or History.read(self.table, schema)
        columns, target = {VALID_TIME: history.valid_times()}, schema.with_role("target")
        if target and self.table.has(target.name):
            cells, _ = read_column(self.table, target)
            observed = np.asarray(at_rows(cells, history.later), object)
            columns[OBSERVED] = spread_over(observed[pd.notna(observed)], pd.notna(observed))
        return columns


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The forecasts for one table, or for one piece of a large file."""

    new_rows: NewRows
    columns: dict[str, Array]
    """`prediction` and any others, with a value or None for each row of the table."""
    notes: list[str]

    @property
    def punctuation(self) -> tuple[str, str]:
        """The separator and the decimal mark with which the table was written."""
        return self.new_rows.table.sep, self.new_rows.table.decimal

    def names(self) -> dict[str, str]:
        """Say what each new column is called beside the table's own."""
        taken, names = set(map(caseless, self.new_rows.table.columns)), {}
        for wanted in self.columns:
            numbered = (f"{wanted}_{number}" for number in count(2))
            free = (name for name in chain([wanted], numbered) if caseless(name) not in taken)
            names[wanted] = next(free)
            taken.add(caseless(names[wanted]))
        return names

    def rows(self) -> pd.DataFrame:
        """Give the table's cells as the user wrote them, and then the new columns."""
        cells = self.new_rows.table.cells()
        for wanted, name in self.names().items():
            values = self.columns[wanted]
            cells[name] = pd.array(values.tolist()) if values.dtype == object else values
        return cells


def spread_over(values: Array, is_given: Array) -> Array:
    """Spread values over the rows that are marked, with None in the others."""
    if is_given.all():
        return np.asarray(values)
    spread = np.full(len(is_given), None, object)
    spread[is_given] = values
    return spread
