"""A table's usable rows with their observations, and the strata into which those split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.labels import is_plain
from toolkit.core.fitness.objective import Objective, Requirements, parse_constraints
from toolkit.core.fitness.scores import Fitness, FitnessSpec, as_fitness
from toolkit.core.models.folds import Fold, TimeBlocks
from toolkit.core.registry.catalogue import configure
from toolkit.core.text import caseless, counted, listed
from toolkit.data.clocks import note_unfinished
from toolkit.data.columns import (
    describe,
    find_roles,
    read_column,
    refuse_doubtful,
    with_codes,
    with_dataset_roles,
    without_codes,
)
from toolkit.data.datasets import Dataset
from toolkit.data.dependence import declared_groups
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.joins import JOINED
from toolkit.data.files.keyed import degree_columns
from toolkit.data.files.sources import Source, read_table, sampled
from toolkit.data.files.stacks import columns_in_use
from toolkit.data.files.table import Table
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import (
    NO_FORECASTS,
    BaselineOptions,
    Forecast,
    Observed,
    Requested,
    at_valid_time,
    read_forecast_columns,
    stacked,
    usual_score,
)
from toolkit.data.grids import cases as grids
from toolkit.data.grids.grid import Grid
from toolkit.data.identity import LEAD, START, VALID
from toolkit.data.lags import History, at_rows, station_codes
from toolkit.data.mismatches import (
    check_running_totals,
    check_unstated_units,
    note_other_times,
    note_other_units,
    some_series,
)
from toolkit.data.options import Texts, several
from toolkit.data.outcomes import Label, Outcomes, split_labels
from toolkit.data.repeats import note_pooled, refuse_unknown_leads
from toolkit.data.schema import Column, Schema, note_codes
from toolkit.data.selection import Selection
from toolkit.data.target import TargetReading
from toolkit.data.times import clock_times, lead_labels, naive_times, parse_lags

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
    members: Mapping[str, Outcomes] = field(default_factory=dict)
    """Each column of the forecasts that are lists."""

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

    @property
    def grid(self) -> Grid | None:
        """The grid whose cells the rows are, if they are."""
        return self.table.grid

    def whereabouts(self) -> dict[str, Array]:
        """Give each case's row in the file, and on a grid its coordinates."""
        coordinates = self.grid.whereabouts(self.rows) if self.grid else {}
        return {"row": self.table.row_numbers[self.rows], **coordinates}

    def refuse_doubtful(self, columns: Sequence[Column]) -> None:
        """Refuse columns that hold a number which may be a code for a missing value."""
        for column in columns:
            refuse_doubtful(self.table, column)

    def read_forecasts(self, requested: Requested, folds: Sequence[Fold] = ()) -> list[Forecast]:
        """Read the forecasts that were asked for, and under a lead add persistence."""
        forecasts = []
        if requested.columns:
            forecasts = self.target.read_forecasts(self._observed(), requested, folds)
        self.windowed.refuse_fitted_thresholds(forecasts)
        if not self.schema.lead:
            return forecasts
        is_taken = any(forecast.name == "persistence" for forecast in forecasts)
        name = "the present value" if is_taken else "persistence"
        present = self.target.encode(self.column)[self.rows]
        return [*forecasts, self.target.certain(name, present)]

    def _observed(self) -> Observed:
        outcome_rows = self.history.later[self.rows] if self.history else self.rows
        columns = {**self.members, **self.forecasts}
        return Observed(
            self.table.row_numbers[self.rows],
            self.column.take(outcome_rows),
            self.data.y,
            self.data.weights,
            {name: column.take(self.rows) for name, column in columns.items()},
            self.objective,
        )

    def facts(self) -> dict[str, object]:
        """Describe the data, for `--json`."""
        return {"name": self.data.name, "rows": len(self.rows), **self.target.facts(self.data.y)}


def read_observations(
    table: Table,
    selection: Selection,
    fitness: FitnessSpec | None = None,
    require: Requirements = None,
    requested: Requested = NO_FORECASTS,
    known: tuple[TargetReading, Column | None] | None = None,
) -> Cases:
    """Read cases without predictors. Without a `fitness`, the column decides its kind of target.

    `known` is a model's target and its column, by which later observations are read.
    """
    selection = with_dataset_roles(table, selection)
    selection, fitness, windowed = grids.split_windowed(table, selection, fitness, require)
    if selection.target is None:
        raise ToolkitError(f"Name the column of {table.name} to predict, with --target.")
    labels = split_labels(selection.classes)
    if known:
        target, known_column = known
        known_labels = [*labels, *target.class_labels]
        column = Outcomes.read(table, selection.target, known_labels, known_column)
    else:
        column = Outcomes.read(table, selection.target, labels)
        target = _kind_of(column, selection, fitness)
    read = [(spec, read_forecast_columns(table, spec, labels)) for spec in requested.columns]
    if not known:
        singles = [cells[0] for spec, cells in read if not spec.is_list]
        target = _for_column(target, table, column, selection, singles)
    forecasts = [needed for spec, cells in read for needed in target.needed(spec, cells)]
    members = [member for spec, cells in read if spec.is_list for member in cells]

    # Not `Objective.of`: a score that cannot be optimised alone can still be verified.
    score = target.score(fitness or target.default_fitness)
    objective = Objective(score, parse_constraints(require, target.score))
    schema = find_roles(table, selection, replace(column.column, bounds=target.bounds))
    refuse_unknown_leads(table, schema, selection)
    history = History.read(table, schema) if schema.lead or selection.lags else None
    outcomes = target.encode(column)
    rows, left_out = _usable_rows(table, [column, *forecasts], history)
    y: Array = outcomes[history.later[rows] if history else rows].astype(target.dtype, copy=False)

    codes = {outcomes.name: outcomes.codes for outcomes in (column, *forecasts)}
    notes = table.notes + note_codes(codes)
    if history:
        schema = replace(schema, step=history.step)
        notes += _note_lead(schema) + history.describe(parse_lags(selection.lags))
    notes += _note_starts(schema) + note_unfinished(table, schema)
    if (station := schema.with_role("station")) and not table.grid:
        blank = int(pd.isna(table.labels(station.name)[rows]).sum())
        notes += [f"{station.name!r} is blank in {counted(blank, 'row')}."] if blank else []
    if not len(rows):
        raise ToolkitError(f"{table.name} has no row with both an observation and a forecast.")
    notes += left_out + target.describe(column.name, y)
    weights = None
    if selection.weights:
        weights = read_weights(table, selection.weights, rows)
        notes.append(f"Rows are weighted by {table.find(selection.weights)!r}.")

    groups, cv, group_notes = declared_groups(table, selection, schema, rows, history)
    name = Path(table.name).name
    data = Dataset(np.empty((len(y), 0)), y, groups=groups, cv=cv, weights=weights, name=name)
    data, grid_notes = grids.as_cells(table, selection, data, rows)
    grids.refuse_other_units(table, column.name, requested.columns, target)
    cases = Cases(
        table,
        selection,
        schema,
        target,
        objective,
        data,
        rows,
        column,
        forecasts={forecast.name: forecast for forecast in forecasts},
        notes=notes + grid_notes + group_notes,
        history=history,
        windowed=windowed.for_target(target),
        members={member.name: member for member in members},
    )
    return replace(cases, notes=cases.notes + _note_mismatches(cases, forecasts))


def read_verified(
    source: Source,
    reading: ReadOptions,
    selection: Selection,
    baselines: BaselineOptions,
    forecast: str | None,
    threshold: str | float | None,
    fitness: FitnessSpec | None,
    require: Requirements,
) -> tuple[Cases, Requested]:
    """Read existing forecasts with their observations. Of a large grid, that is a sample."""
    in_use = baselines.in_use(selection, forecast)
    table = read_table(sampled(source, reading, in_use), reading, in_use)
    selection = with_dataset_roles(table, selection)
    requested = baselines.requested(table, selection, forecast, threshold)
    selection, notes = at_valid_time(table, selection, requested)
    verified = requested.columns[0]
    if fitness is None:
        fitness = usual_score(table, selection, verified)
    cases = read_observations(table, selection, fitness, require, requested)
    cases.windowed.refuse_unscored()
    is_number = fitness is None and cases.target.name == "number"
    if is_number and is_plain(cases.forecasts[verified.key].labels()[:3]):
        raise ToolkitError(
            f"{verified.name!r} is yes or no, and {cases.column.name!r} is not. Name the event, "
            "as in --event '>=2'."
        )
    notes += note_pooled(table, cases.schema, columns_in_use(table, in_use))
    return replace(cases, notes=cases.notes + notes), requested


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
    forecasts: Sequence[Outcomes],
) -> TargetReading:
    if kind.has_decision and selection.bounds is not None:
        raise ToolkitError("--bounds is for a target that is a number.")
    try:
        return kind.for_column(column, selection, forecasts)
    except ToolkitError as error:
        advice = table.encoding_advice(map(str, column.words or ()))
        raise ToolkitError(f"{error}{advice}") from error


def _usable_rows(
    table: Table, columns: Sequence[Outcomes], history: History | None
) -> tuple[Array, list[str]]:
    for column in columns:
        if np.isnan(column.values).all():
            hint = ", or wholly beyond its valid_range" if table.grid else ""
            raise ToolkitError(f"{table.name}: column {column.name!r} is empty{hint}.")
    needs = {repr(column.name): ~np.isnan(column.values) for column in columns}
    usable, notes = np.ones(len(columns[0].values), bool), []
    if history:
        usable &= ~history.is_repeat
        wanted = f"{columns[0].name!r} {history.lead} later" if history.lead else "time"
        has_outcome = pd.notna(at_rows(columns[0].values, history.later))
        needs[wanted] = has_outcome & ~np.isnat(history.times)
    for wanted, is_known in needs.items():
        if lacking := int((usable & ~is_known).sum()):
            notes.append(f"Left out {counted(lacking, 'row')} with no {wanted}.")
            usable &= is_known
    return np.flatnonzero(usable), notes


def _note_mismatches(cases: Cases, forecasts: Sequence[Outcomes]) -> list[str]:
    observed, rows = cases.column, cases.rows
    notes = [] if cases.target.has_decision else note_other_units(observed, forecasts, rows)
    # Within one table, the user has paired the values.
    is_joined = cases.grid or cases.table.name.endswith(JOINED)
    if is_joined and (cases.grid or not cases.target.has_decision):
        names = [forecast.name for forecast in forecasts if cases.table.has(forecast.name)]
        notes += (
            check_unstated_units(cases.table, observed.name, names)
            if len(observed.labels()) > 2
            else []
        )
    if not (is_joined and forecasts) or cases.schema.lead or (times := cases.times) is None:
        return notes
    places, starts = cases.stations, np.zeros(len(rows))
    if start := cases.schema.with_role("start"):
        starts = naive_times(cases.table, start)[rows]
    if grid := cases.grid:
        fields, places = np.divmod(rows, len(grid.cells))
        dates = grid.fields.select_dtypes("datetime")
        times = dates[VALID].to_numpy()[fields] if VALID in dates else times
        starts = dates[START].to_numpy()[fields] if START in dates else starts
    series = some_series(rows, times, np.zeros(len(rows)) if places is None else places, starts)
    if observed.column.is_numeric:
        notes += check_running_totals(observed, forecasts, series)
    return notes + note_other_times(observed, forecasts[0], series)


def _note_lead(schema: Schema) -> list[str]:
    target, station = schema.with_role("target"), schema.with_role("station")
    if not (schema.lead and target):
        return []
    where = f", at the same {station.name!r}" if station else ""
    return [f"The forecast is of {target.name!r} {schema.lead} later{where}."]


def _note_starts(schema: Schema) -> list[str]:
    start, valid = schema.with_role("start"), schema.with_role("time")
    if not (start and valid):
        return []
    unit = start.stated_unit or valid.stated_unit
    note = f"Each forecast was issued at {start.name!r}, and is valid at {valid.name!r}"
    return [f"{note}, with leads in {unit}." if unit else f"{note}."]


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


@dataclass(frozen=True, eq=False)
class Batch:
    """The usable rows of a few whole fields."""

    cases: Cases
    cells: list[list[Outcomes]]
    """For each forecast, its columns."""
    grid: Grid
    reading: ReadOptions


def read_batches(sample: Cases, forecasts: Sequence[ForecastColumn]) -> Iterator[Batch]:
    """Read the whole grid of which some cases are a sample, just as those were read."""
    assert sample.grid
    reading = sample.table.options
    columns = {
        name: with_codes(sample.table, Column(name), sample.table.hours(name))
        for forecast in forecasts
        for name in forecast.columns
    }
    for part in sample.grid.parts():
        table = read_table(part, reading)
        observed = _read_numbers(table, sample.column.column)
        read = {name: _read_numbers(table, column) for name, column in columns.items()}
        usable = ~np.isnan(observed.values)
        for forecast in forecasts:
            usable &= ~forecast.is_lacking(stacked([read[name] for name in forecast.columns]))
        rows = np.flatnonzero(usable)
        if not len(rows):
            continue
        y = sample.target.encode(observed.take(rows)).astype(sample.data.y.dtype)
        weighted_by = sample.selection.weights
        weights = read_weights(table, weighted_by, rows) if weighted_by else None
        data = Dataset(np.empty((len(y), 0)), y, weights=weights, name=sample.data.name)
        cases = replace(sample, table=table, rows=rows, data=grids.with_places(part, data, rows))
        cells = [[read[name].take(rows) for name in forecast.columns] for forecast in forecasts]
        yield Batch(cases, cells, part, reading)


def _read_numbers(table: Table, column: Column) -> Outcomes:
    return Outcomes(column, without_codes(table, column, table.hours(column.name))[0])


MISSING = "(missing)"
_MOST_STRATA = 1_000
_FEWEST_BLOCKS = 10
_SEASONS = ["DJF", "MAM", "JJA", "SON"]
_PARTS_OF_TIME: dict[str, tuple[Callable[[pd.DatetimeIndex], Array], Callable[[int], Label]]] = {
    "month": (lambda times: times.month, int),
    "season": (lambda times: times.month % 12 // 3, _SEASONS.__getitem__),
    "year": (lambda times: times.year, int),
}

_MOST_REPEATS = 0.01  # of the rows, at one place and time
_MOST_DRIFT = 0.1  # of the network's extent: a ship may move, and a month has no one place


@dataclass(frozen=True, eq=False)
class Strata:
    name: str
    labels: list[Label]
    codes: Array
    """Each case's place in `labels`."""
    times: Array | None
    """Each case's time, if a stratum may be cut into blocks of its own."""
    are_stations: bool = False
    places: Mapping[Label, Array] = field(default_factory=dict)
    """Each stratum's longitude and latitude, where they have them."""

    def take(self, rows: Array) -> "Strata":
        times = None if self.times is None else self.times[rows]
        return replace(self, codes=self.codes[rows], times=times)

    def split(self, data: Dataset) -> dict[Label, tuple[Array, Dataset]]:
        """Each stratum's rows, and their data with the groups or blocks of time to resample."""
        strata = {}
        for code, rows in sorted(pd.Series(self.codes).groupby(self.codes).indices.items()):
            part = data.take(rows)
            if part.weights is not None and not part.weights.any():
                continue
            # A month may lie within one or two of the whole table's blocks.
            if self.times is not None and len(np.unique(np.asarray(part.groups))) < _FEWEST_BLOCKS:
                part = replace(part, groups=np.unique(self.times[rows], return_inverse=True)[1])
            strata[self.labels[code]] = rows, part
        return strata


def read_strata(cases: Cases, by: Texts) -> Strata | None:
    """Split the cases by one column or by two, of which either may be a part of the time."""
    given = []
    for text in several(by):
        given += [text] if cases.table.has(text) else text.split(",")
    if not given:
        return None
    if len(given) > 2:
        raise ToolkitError(f"--by takes one or two columns, or month, season or year, not {by!r}.")
    divisions = [_division(cases, text.strip()) for text in given]
    names, division_labels, division_codes = zip(*divisions, strict=True)
    pairs, codes = np.unique(division_codes, axis=1, return_inverse=True)
    labels: list[Label] = [division_labels[0][code] for code in pairs[0]]
    if len(names) == 2:
        seconds = [division_labels[1][code] for code in pairs[1]]
        labels = [f"{first}, {second}" for first, second in zip(labels, seconds, strict=True)]
    if len(labels) > _MOST_STRATA:
        raise ToolkitError(
            f"--by {listed(names)} has {len(labels):,} values, and {_MOST_STRATA:,} is the most. "
            "Give a column of stations or classes, or month, season or year."
        )
    is_blocked = isinstance(cases.data.cv, TimeBlocks) and not cases.selection.groups
    station, places = cases.schema.with_role("station"), station_places(cases, labels, codes)
    are_stations = bool(places) or bool(station and station.name in names)
    times = cases.times if is_blocked else None
    return Strata(" and ".join(names), labels, codes, times, are_stations, places)


def find_places(cases: Cases) -> Array | None:
    """Number each case's station, or else whatever tells one time's rows apart and returns."""
    table, times = cases.table, cases.times
    if cases.schema.with_role("station") or times is None:
        return cases.stations
    rows = pd.DataFrame({"time": times, "lead": lead_labels(table, cases.schema)[cases.rows]})
    if rows.duplicated().mean() < 1 / 3:
        return None
    taken = (cases.column.name, *cases.forecasts, *cases.members)
    kinds = {name: table.kind(name) for name in table.distinct_columns if name not in taken}
    named = (name for name, kind in kinds.items() if kind in ("category", "identifier"))
    keys = [pd.DataFrame(table.labels(name)[cases.rows]) for name in named]
    # A measurement's values also return, but are many more than the rows of one time.
    most, numbered = 2 * rows.value_counts(dropna=False).max(), []
    for name in (name for name, kind in kinds.items() if kind == "number"):
        with suppress(ToolkitError):
            if len(pd.unique(numbers := table.numbers(name)[cases.rows])) <= most:
                numbered.append(pd.DataFrame(numbers))
    for key in (*keys, _coordinates(cases), *numbered):
        if key is not None:
            codes = np.asarray(key.groupby(list(key), dropna=False).ngroup())
            visits = rows["time"].groupby(codes)
            stays = visits.transform("max") - visits.transform("min")
            # A storm also has one row at a time, but it passes.
            returns = stays.median() > (rows["time"].max() - rows["time"].min()) / 2
            if returns and rows.assign(place=codes).duplicated().mean() < _MOST_REPEATS:
                return codes
    return None


def _coordinates(cases: Cases) -> pd.DataFrame | None:
    table = cases.table
    names = [name for name in reversed(degree_columns(table)) if table.kind(name) == "number"]
    if len(names) < 2:
        return None
    columns = [read_column(table, describe(table, name))[0][cases.rows] for name in names]
    return pd.DataFrame(np.column_stack(columns))


def station_places(cases: Cases, labels: Sequence[Label], codes: Array) -> dict[Label, Array]:
    """Give each stratum's longitude and latitude, if the table has them and strata are places."""
    if (coordinates := _coordinates(cases)) is None:
        return {}
    by_stratum = coordinates.groupby(codes)
    if not by_stratum.std(ddof=0).median().sum() < _MOST_DRIFT * coordinates.std().sum():
        return {}
    return {labels[code]: row.to_numpy() for code, row in by_stratum.median().dropna().iterrows()}


def _division(cases: Cases, by: str) -> tuple[str, list[Label], Array]:
    """Give its name, its labels and each case's. A column comes before a part of the time."""
    table = cases.table
    if caseless(by) in _PARTS_OF_TIME and caseless(by) not in map(caseless, table.columns):
        if cases.times is None:
            raise ToolkitError(
                f"--by {by} needs dates, and {table.name} has no column of them. Name one with "
                "--time, or give --by a column."
            )
        name = caseless(by)
        number, label = _PARTS_OF_TIME[name]
        codes, distinct = pd.factorize(number(pd.DatetimeIndex(cases.times)), sort=True)
        labels = [label(int(part)) for part in distinct]
    elif caseless(by) == LEAD and cases.schema.with_role("lead") and not table.has(by):
        name = LEAD
        labels, codes = _sort_labels(lead_labels(table, cases.schema)[cases.rows])
    else:
        name = table.find(by)
        labels, codes = _of_column(table, name, cases.rows)
    return name, [*labels, MISSING], np.where(codes < 0, len(labels), codes)


def _of_column(table: Table, name: str, rows: Array) -> tuple[list[Label], Array]:
    if table.kind(name) == "duration":
        codes, hours = pd.factorize(table.hours(name)[rows], sort=True)
        return [f"{length:g}h" for length in hours], codes
    return _sort_labels(table.labels(name)[rows])


def _sort_labels(texts: Array) -> tuple[list[Label], Array]:
    """Numbers in their order, unless they are codes such as 01001. Text by its first spelling."""
    codes, spellings = pd.factorize(texts)
    spelled = pd.Series(spellings, dtype="str")
    numbers = pd.to_numeric(spelled, errors="coerce")
    if numbers.notna().all() and not spelled.str.match(r"0\d").any():
        labels = keys = numbers.convert_dtypes()
    else:
        labels, keys = spelled, spelled.map(caseless)
    places = pd.factorize(keys, sort=True)[0]
    return labels.groupby(places).first().tolist(), np.append(places, -1)[codes]
