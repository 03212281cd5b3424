"""A table's observations as `Cases`, with a note for everything that was decided on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective, Requirements, parse_constraints
from toolkit.core.fitness.scores import Fitness, FitnessSpec, as_fitness
from toolkit.core.models.folds import Fold
from toolkit.core.registry.catalogue import configure
from toolkit.core.text import counted
from toolkit.data.columns import find_roles, with_dataset_roles
from toolkit.data.datasets import Dataset
from toolkit.data.dependence import declared_groups
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Forecast, Observed, Request
from toolkit.data.grids import cases as grids
from toolkit.data.lags import History, at_rows, station_codes
from toolkit.data.outcomes import Outcomes, split_labels
from toolkit.data.schema import Column, Schema, note_codes
from toolkit.data.selection import Selection
from toolkit.data.target import TargetReading
from toolkit.data.times import clock_times, parse_lags

Kind = TypeVar("Kind", bound=TargetReading, covariant=True)


@dataclass(frozen=True, eq=False)
class Cases(Generic[Kind]):
    """The rows of a table that can be scored, and all that is known about them."""

    table: Table
    selection: Selection
    schema: Schema
    target: Kind
    objective: Objective
    data: Dataset
    rows: Array
    """Those of the table that `data` holds."""
    column: Outcomes
    """The observations in every row of the table."""
    forecasts: Mapping[str, Outcomes]
    """The columns of existing forecasts that were asked for, likewise."""
    notes: list[str]
    history: History | None = None
    """With a lead or lags, how the rows follow each other."""
    traded: tuple[Fitness, ...] = ()
    """Further scores, which a fit trades against the objective's along a front."""
    windowed: grids.Windowed = grids.NOT_WINDOWED

    @property
    def fitness(self) -> Fitness:
        """The score that leads a report."""
        return self.windowed.leading or self.objective.fitness

    @property
    def times(self) -> Array | None:
        """Each case's time by the table's own clocks, where it has dates."""
        time = self.schema.with_role("time")
        return clock_times(self.table, time)[self.rows] if time and time.type == "time" else None

    @property
    def stations(self) -> Array | None:
        station = self.schema.with_role("station")
        return station_codes(self.table, station)[self.rows] if station else None

    def read_forecasts(
        self, requests: Sequence[Request], folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        """Read the forecasts that were asked for, and under a lead add persistence."""
        outcome_rows = self.history.later[self.rows] if self.history else self.rows
        observed = Observed(
            self.table,
            self.rows,
            self.column.take(outcome_rows),
            self.data.y,
            self.data.weights,
            {name: column.take(self.rows) for name, column in self.forecasts.items()},
            self.objective,
        )
        found = self.target.read_forecasts(observed, requests, folds) if requests else []
        self.windowed.refuse_fitted_thresholds(found)
        if not self.schema.lead:
            return found
        is_taken = any(each.name == "persistence" for each in found)
        present = self.target.encode(self.column)[self.rows]
        return [
            *found,
            self.target.certain("the present value" if is_taken else "persistence", present),
        ]

    def facts(self) -> dict[str, object]:
        """Describe the data, for `--json`."""
        return {"name": self.data.name, "rows": len(self.rows), **self.target.facts(self.data.y)}


def read_observations(
    table: Table,
    selection: Selection,
    fitness: FitnessSpec | None = None,
    require: Requirements = None,
    requests: Sequence[Request] = (),
    known: tuple[TargetReading, Column | None] | None = None,
) -> Cases:
    """Read cases without predictors. Without a `fitness`, the column decides its kind of target.

    `known` is a model's target and its column, by which later observations are read.
    """
    selection = with_dataset_roles(table, selection)
    selection, fitness, windowed = grids.settled(table, selection, fitness, require)
    if selection.target is None:
        raise ToolkitError(f"Name the column of {table.name} to predict, with --target.")
    labels = [*split_labels(selection.classes), *(known[0].class_labels if known else ())]
    column = Outcomes.read(table, selection.target, labels, known and known[1])
    target = known[0] if known else _kind_of(column, selection, fitness)
    if not known:
        target = _for_column(target, table, column, selection, requests)
    forecasts = [each for request in requests for each in target.needed(table, request, selection)]
    # Not `Objective.of`: a score that cannot be optimised alone can still be verified.
    score = target.score(fitness or target.default_fitness)
    objective = Objective(score, parse_constraints(require, target.score))
    schema = find_roles(table, selection, replace(column.column, bounds=target.bounds))
    history = History.read(table, schema) if schema.lead or selection.lags else None
    outcomes = target.encode(column)
    rows, left_out = _usable_rows([column, *forecasts], history)
    y: Array = outcomes[history.later[rows] if history else rows].astype(target.dtype, copy=False)
    notes = table.notes + note_codes({each.name: each.codes for each in (column, *forecasts)})
    if history:
        schema = replace(schema, step=history.step)
        notes += _note_lead(schema) + history.describe(parse_lags(selection.lags))
    if not len(rows):
        raise ToolkitError(f"{table.name} has no row with both an observation and a forecast.")
    notes += left_out + target.describe(column.name, y)
    weights = read_weights(table, selection.weights, rows) if selection.weights else None
    if selection.weights:
        notes.append(f"Rows are weighted by {table.find(selection.weights)!r}.")
    groups, cv, said = declared_groups(table, selection, schema, rows, history)
    name = Path(table.name).name
    data = Dataset(np.empty((len(y), 0)), y, groups=groups, cv=cv, weights=weights, name=name)
    data, on_grid = grids.placed(table, selection, data, rows)
    notes += on_grid
    grids.refuse_other_units(table, column.name, requests, target)
    by_name = {each.name: each for each in forecasts}
    return Cases(
        table,
        selection,
        schema,
        target,
        objective,
        data,
        rows,
        column,
        by_name,
        notes + said,
        history,
        windowed=windowed.for_target(target),
    )


def _kind_of(column: Outcomes, selection: Selection, fitness: FitnessSpec | None) -> TargetReading:
    """A score of events serves for classes too, so the column has the last word between those."""
    if isinstance(fitness, str | Fitness):
        name = as_fitness(fitness).target
    else:
        is_declared = selection.event is not None or selection.classes is not None
        is_discrete = is_declared or not column.column.is_numeric or len(column.labels()) <= 2
        name = "categories" if is_discrete else "number"
    kind: TargetReading = configure("target", "categories" if name == "event" else name)
    return kind


def _for_column(
    kind: TargetReading,
    table: Table,
    column: Outcomes,
    selection: Selection,
    requests: Sequence[Request],
) -> TargetReading:
    kind.refuse_bounds(selection)
    singles = [request for request in requests if not request.more_columns]
    forecasts = [each for request in singles for each in kind.needed(table, request, selection)]
    try:
        return kind.for_column(column, selection, forecasts)
    except ToolkitError as error:
        raise ToolkitError(
            f"{error}{table.encoding_advice(map(str, column.words or ()))}"
        ) from error


def _usable_rows(columns: Sequence[Outcomes], history: History | None) -> tuple[Array, list[str]]:
    needs = {repr(column.name): ~np.isnan(column.values) for column in columns}
    usable, notes = np.ones(len(columns[0].values), bool), []
    if history:
        usable &= ~history.is_repeat
        wanted = f"{columns[0].name!r} {history.lead} later" if history.lead else "time"
        needs[wanted] = pd.notna(at_rows(columns[0].values, history.later)) & ~np.isnat(
            history.times
        )
    for wanted, is_known in needs.items():
        if lacking := int((usable & ~is_known).sum()):
            notes.append(f"Left out {counted(lacking, 'row')} with no {wanted}.")
            usable &= is_known
    return np.flatnonzero(usable), notes


def _note_lead(schema: Schema) -> list[str]:
    target, station = schema.with_role("target"), schema.with_role("station")
    if not (schema.lead and target):
        return []
    where = f", at the same {station.name!r}" if station else ""
    return [f"The forecast is of {target.name!r} {schema.lead} later{where}."]


def read_weights(table: Table, name: str, rows: Array) -> Array:
    weights = table.numbers(name)[rows]
    if (bad := ~(weights >= 0)).any():
        raise ToolkitError(
            f"{table.name}, row {table.row_number(rows[bad.argmax()])}, column "
            f"{table.find(name)!r}: a weight must be a number of zero or more."
        )
    if not weights.any():
        raise ToolkitError(f"{table.name}: every weight in {table.find(name)!r} is zero.")
    return weights
