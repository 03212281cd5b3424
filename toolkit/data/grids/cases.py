"""What a grid adds to its cases: whole fields as groups, areas, windows and default predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Requirements
from toolkit.core.fitness.scores import Fitness, FitnessSpec, as_fitness
from toolkit.core.models.folds import DEFAULT_FOLDS
from toolkit.core.models.target import EventTraining
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.text import counted
from toolkit.data.columns import describe
from toolkit.data.datasets import Dataset
from toolkit.data.files.table import Table
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import Forecast
from toolkit.data.grids.grid import CELL, FIELD, Grid
from toolkit.data.grids.windows import NeighbourhoodScore, checked_window
from toolkit.data.identity import PLACE, VALID
from toolkit.data.predictors import window_columns
from toolkit.data.schema import Column, Schema
from toolkit.data.selection import Selection, find_all, find_matching
from toolkit.data.target import TargetReading
from toolkit.data.units import are_same

_FEWEST_TIMES_TO_PREDICT = 100  # with fewer, a model would learn each date's weather by heart


@dataclass(frozen=True)
class Windowed:
    """The scores of neighbourhoods that were asked for."""

    scores: tuple[NeighbourhoodScore, ...] = ()
    leading: NeighbourhoodScore | None = None
    """The fitness, if it is one of them. Models then train on the usual score of an event."""
    is_event: bool = True

    def for_target(self, target: TargetReading) -> Self:
        if target.name == EventTraining.name or not self.scores:
            return self
        if self.leading:
            raise ToolkitError(
                f"{self.leading.name} scores an event. Name one, as in --event '>=1'."
            )
        return replace(self, scores=(), is_event=False)

    def refuse_unscored(self) -> None:
        if not self.is_event:
            raise ToolkitError("--window scores an event. Name one, as in --event '>=1'.")

    def refuse_fitted_thresholds(self, forecasts: Sequence[Forecast]) -> None:
        """A threshold that was fitted for another score would make a weak rival."""
        for forecast in forecasts:
            column = forecast.column
            has_threshold = column and (column.rule or column.form == "classes")
            if self.leading and not has_threshold:
                raise ToolkitError(
                    f"Under {self.leading.spec}, a forecast needs its threshold. Make it a rule, "
                    f"as in {forecast.name + '>=1'!r}."
                )

    def refuse_fronts(self, is_asked: bool) -> None:
        if self.leading and is_asked:
            raise ToolkitError(f"{self.leading.spec} chooses one threshold, and gives no front.")


NOT_WINDOWED = Windowed()


def windows_of(selection: Selection) -> list[int]:
    return sorted(
        {checked_window(window) for text in selection.window for window in text.split(",")}
    )


def split_windowed(
    table: Table, selection: Selection, fitness: FitnessSpec | None, require: Requirements
) -> tuple[Selection, FitnessSpec | None, Windowed]:
    """Keep a grid's fields whole, and set its scores of neighbourhoods apart from the fitness."""
    grid, windows = table.grid, windows_of(selection)
    score = as_fitness(fitness) if isinstance(fitness, str | Fitness) else None
    leading = score if isinstance(score, NeighbourhoodScore) else None
    if (windows or leading) and not (grid and len(grid.space.dims) == 2):
        asked = leading.name if leading else "--window"
        raise ToolkitError(
            f"{asked} needs a grid with two dimensions in space, unlike {table.name}."
        )
    if not grid:
        return selection, fitness, NOT_WINDOWED
    dropped = [name for text in selection.drop for name in text.split(",")]
    selection = replace(selection, drop=tuple(n for n in dropped if n.strip() not in grid.unused))
    if selection.lead or selection.lags:
        raise ToolkitError("--lead and --lags are for tables. On a grid, leads are a dimension.")
    if "," in (selection.time or "") and VALID in grid.names:  # a table's columns have spelled it
        selection = replace(selection, time=grid.names[VALID])
    if selection.delay:
        if len(grid.space.dims) == 2:
            raise ToolkitError("--delay is for stations, and not for a grid.")
        selection = replace(selection, time=selection.time or grid.names.get(VALID))
    if selection.delay or grid.space.counters:
        known_by = (
            CELL
            if grid.space.is_known_by_place
            else grid.space.alias or grid.space.names.get(PLACE)
        )
        selection = replace(selection, station=selection.station or known_by)
    if leading and require:
        raise ToolkitError(f"--require cannot be joined with {leading.name}. Leave one out.")
    if leading and not leading.window:
        if len(windows) != 1:
            raise ToolkitError(f"Give {leading.name} its window, as in {leading.name}:window=25.")
        leading = leading.configured(window=windows[0])
    if selection.shuffle:
        selection = replace(selection, groups=selection.groups or grid.time or FIELD)
    elif not selection.time:
        selection = replace(selection, time=grid.time or _running_dimension(grid))
    known = [entry.plugin for entry in catalogue.entries("fitness").values()]
    if leading:
        windows = sorted({*windows, leading.window or 1})
    scores = tuple(
        plugin.configured(window=window)
        for plugin in known
        if isinstance(plugin, NeighbourhoodScore)
        for window in windows
    )
    return (
        selection,
        EventTraining.default_fitness if leading else fitness,
        Windowed(scores, leading),
    )


def _running_dimension(grid: Grid) -> str:
    """Fields without dates still follow each other: along their longest count, or as stored."""
    counts = grid.fields.drop(columns="lead", errors="ignore").select_dtypes("number").nunique()
    return grid.names[counts.idxmax()] if counts.max() >= DEFAULT_FOLDS else FIELD


def as_cells(
    table: Table, selection: Selection, data: Dataset, rows: Array
) -> tuple[Dataset, list[str]]:
    """Give a grid's rows their places and, unless they have weights, their areas. Add a note."""
    if not (grid := table.grid):
        return data, []
    data = with_places(grid, data, rows)
    assert data.places
    if pd.Series(data.groups).groupby(data.places.fields).nunique().max() > 1:
        raise ToolkitError(
            f"{selection.groups or selection.time!r} varies within a field, whose cells are not "
            "independent. Give --groups or --time something that is the same all over each field."
        )
    note = "The grid has {} of {:,} by {:,} cells".format(
        counted(len(grid.fields), "field"), *grid.space.shape
    )
    if not selection.weights:
        note += ", of equal weight" if data.weights is None else ", which are weighted by area"
    return data, [f"{note}. Each field stays whole in folds and intervals."]


def with_places(grid: Grid, data: Dataset, rows: Array) -> Dataset:
    places, areas = grid.places.take(rows), grid.space.areas
    if data.weights is None and areas is not None:
        data = replace(data, weights=areas[places.cells])
    return replace(data, places=places)


def refuse_other_units(
    table: Table, observed: str, forecasts: Sequence[ForecastColumn], target: TargetReading
) -> None:
    grid = table.grid
    if not grid and target.has_decision:  # where a table's forecast is often an index
        return
    for forecast in forecasts:
        if grid and forecast.first == observed:
            raise ToolkitError(" ".join([f"{observed!r} cannot forecast itself.", *grid.notes]))
        target.refuse_other_units(
            forecast, table.unit(forecast.first), observed, table.unit(observed)
        )


def for_predictors(table: Table, selection: Selection) -> Selection:
    """Choose a grid's ensemble, and unless the user lists them, the columns that do not predict.

    A model takes one ensemble. Any other enters as its mean.
    """
    if not (grid := table.grid):
        return selection
    asked, dropped = find_all(table, selection.predictors), find_all(table, selection.drop)
    target, ensemble = table.find(selection.target or ""), selection.ensemble
    offered = [
        name
        for name in grid.ensembles
        if set(grid.families[name]).intersection(asked or grid.variables).difference(dropped)
    ]
    alike = [name for name in offered if are_same(grid.units(f"mean_{name}"), grid.units(target))]
    ensemble = ensemble or tuple((alike or offered)[:1])
    if asked:
        return replace(selection, ensemble=ensemble)
    members = find_matching(table, ensemble)
    unused = [name for family in grid.means.values() for name in family if name not in members]
    unused += [name for name, family in grid.means.items() if {*family} & {*members, *dropped}]
    telling = _telling_coordinates(grid, selection.station)
    unused += [name for name in grid.coordinates if name not in telling]
    return replace(selection, ensemble=ensemble, drop=(*selection.drop, *unused))


def _telling_coordinates(grid: Grid, station: str | None) -> list[str]:
    """Those that say something of a new field: its place and lead, and perhaps its date."""
    axes = grid.space.names
    placed = [name for role, name in axes.items() if role != PLACE]
    across = [axes[role] for role in ("latitude", "longitude") if role in axes] or placed
    others = [name for name in grid.space.coordinates if name not in placed]
    others = [name for name in others if name == station or name not in grid.space.counters]
    if grid.space.is_known_by_place or len(grid.space.dims) == 2:
        others.append(CELL)
    keys = ["lead"] if "lead" in grid.fields and grid.fields["lead"].nunique() > 1 else []
    dates = grid.fields.filter(["valid", "start"]).select_dtypes("datetime")
    keys += [key for key in dates.columns[:1] if dates[key].nunique() >= _FEWEST_TIMES_TO_PREDICT]
    return [*across, *others, *(grid.names[key] for key in keys)]


def with_neighbourhoods(
    table: Table, schema: Schema, selection: Selection, target: TargetReading
) -> Schema:
    """Mark a grid's coordinates, keep its units, and add each window's statistics."""
    if not (grid := table.grid):
        return schema

    def marked(column: Column) -> Column:
        is_fixed = "predictor" in column.roles and not grid.varies_in_time(column.name)
        roles = (*column.roles, "coordinate") if is_fixed else column.roles
        if held := grid.variable(column.name):
            column = replace(column, stated_unit=held.units, level=held.level, hours=held.hours)
            column = replace(column, statistic=held.pieces[0].statistic)
        return replace(column, roles=roles)

    schema = replace(schema, columns=tuple(map(marked, schema)))
    if not (windows := windows_of(selection)):
        return schema
    measured = [
        column
        for column in schema.predictors
        if column.is_numeric and {*column.roles} - {"baseline"} == {"predictor"}
    ]
    means = [
        name
        for name, family in grid.means.items()
        if name not in schema and set(family) & set(schema.members)
    ]
    hidden = [marked(replace(describe(table, name, "number"), roles=())) for name in means]
    event = target.comparison
    unit, made = grid.units(table.find(selection.target or "")), list(hidden)
    for source in (*measured, *hidden):
        is_cut = event and are_same(source.unit, unit) and np.ptp(event(np.array(source.range)))
        made += window_columns(source, windows, event if is_cut else None)
    return replace(schema.including(*made), spacing=grid.space.spacing)
