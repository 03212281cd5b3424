"""Stations beside a grid: a table of them as a data set, and the cell that is nearest to each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import words
from toolkit.data.clocks import UTC, ask_for_zone, calendar_unit, refuse_second_clock, stated_zones
from toolkit.data.columns import suggests_station
from toolkit.data.files.descriptions import unit_column, unit_in_header, units_in_cells
from toolkit.data.files.keyed import declares_time, degree_columns, member_column
from toolkit.data.files.table import Table
from toolkit.data.grids.grid import MAX_VALUES_AT_ONCE, refuse_beyond
from toolkit.data.identity import (
    ABSENT,
    EARTH_KM,
    LEAD,
    MEMBER,
    NAMES,
    PLACE,
    START,
    VALID,
    Identity,
    InUse,
    on_sphere,
    place_labels,
    refuse_repeats,
    terms_of,
)
from toolkit.data.leads import (
    ask_about_date,
    dated_columns,
    find_forecast_times,
    names_start,
    names_valid,
    period_of,
    refuse_unnamed_start,
)
from toolkit.data.selection import Selection
from toolkit.data.times import (
    find_time,
    lead_column,
    lead_unit,
    naive_times,
    read_leads,
)

if TYPE_CHECKING:
    import xarray

DAYS = "toolkit_days"
"""The attribute that names a table's column of whole days or months, and says which."""
MOST_MOVED = 0.1
"""The degrees by which a station's place may be corrected, and still be the same."""
_DIRECTIONS = {"latitude": ("north", "south"), "longitude": ("east", "west")}
_SAME_KM = 0.06  # more than single precision moves a longitude


def table_as_dataset(table: Table, in_use: InUse) -> "xarray.Dataset":
    """Lay a table's numbers out by time, lead and station. With no times, it lists stations."""
    import xarray as xr

    located = degree_columns(table)
    station = next(map(table.find, filter(table.has, [*NAMES[PLACE], "stid", "id"])), None)
    station = station or next(filter(suggests_station, table.distinct_columns), None)
    if in_use.station and table.has(in_use.station):
        station = table.find(in_use.station)
    if not station and len(located) < 2:
        raise ToolkitError(
            f"To be read with a grid, {table.name} needs columns of latitude and longitude, or "
            "one of stations, which --station names."
        )
    degrees = {name: _degrees(table, name, role) for name, role in located.items()}
    places = pd.DataFrame(degrees, range(len(table)))
    labels = table.labels(station) if station else places.astype(str).dropna().agg(" ".join, axis=1)
    times, spelled_by = _times(table, in_use, station)
    keys = pd.DataFrame({role: time.to_numpy() for role, time in times.items()}, places.index)
    dims = [*(str(time.name) for time in times.values()), station or "station"]
    keys[PLACE] = labels
    if member := member_column(table, in_use):
        keys[MEMBER], dims = place_labels(table.labels(member)), [*dims, MEMBER]
    in_cells = {name: " and ".join(found) for name, found in units_in_cells(table).items()}
    spent = [station, member, *located, *spelled_by, unit_column(table) if in_cells else None]
    columns = [name for name in table.distinct_columns if name not in spent]
    numbers = [name for name in columns if table.kind(name) == "number"]
    values = pd.DataFrame({name: table.numbers(name) for name in numbers}, keys.index)
    keys = keys[~pd.concat([keys, values], axis=1).duplicated()]  # as where two downloads overlap
    refuse_repeats(Identity([*numbers, PLACE][0], table.name, keys))
    refuse_beyond(table.name, keys.nunique().prod(), MAX_VALUES_AT_ONCE, "times by stations")

    dim = station or "station"
    index = keys.set_axis(dims, axis=1).dropna()
    dataset = xr.Dataset.from_dataframe(index.join(values).set_index(dims))
    for name in numbers if member else ():
        if (shared := dataset[name].max(MEMBER)).equals(dataset[name].min(MEMBER)):
            dataset[name] = shared  # as the observation is
    texts = {name: table.labels(name) for name in columns if table.kind(name) == "category"}
    by_station = places.assign(**texts).groupby(pd.Series(labels))
    spans = by_station[list(located)].max() - by_station[list(located)].min()
    if (has_moved := spans.max(axis=1) > MOST_MOVED).any():
        raise ToolkitError(
            f"{table.name}: station {has_moved.idxmax()!r} is at several places. Give each place "
            "a name of its own."
        )
    constant = [name for name in texts if by_station[name].nunique().max() == 1]
    for name, facts in by_station[[*located, *constant]].first().loc[dataset[dim].values].items():
        attrs = {"standard_name": located[name]} if name in located else {}
        dataset.coords[name] = (dim, facts.to_numpy(), attrs)
    units = {name: unit for name in numbers if (unit := unit_in_header(name))}
    units |= {**in_cells, **table.units}
    for name in units.keys() & numbers:
        dataset[name].attrs["units"] = units[name]
    dataset[dim].attrs["cf_role"] = "timeseries_id"
    for role, time in times.items():
        dataset[time.name].attrs["standard_name"] = NAMES[role][0]
        dataset.attrs |= time.attrs
        if role == LEAD and time.dtype.kind != "m" and (unit := lead_unit(table, str(time.name))):
            dataset[time.name].attrs["units"] = unit
    if list(times) == [VALID] and (period := period_of(table, stamp := str(times[VALID].name))):
        ends = pd.DataFrame(np.column_stack(period)).groupby(times[VALID]).first()
        dataset.coords["time_bounds"] = (stamp, "bounds"), ends.loc[dataset[stamp].values]
        dataset[stamp].attrs["bounds"] = "time_bounds"
    return dataset if station else dataset.drop_vars(dim)


def _degrees(table: Table, name: str, role: str) -> Array:
    """Count north and east, also where the header or the unit says south or west."""
    degrees, said = table.numbers(name), set(words(f"{name} {table.units.get(name, '')}"))
    usual, opposite = ({side, side[0]} & said for side in _DIRECTIONS[role])
    if usual or not opposite:
        return degrees
    if (degrees < 0).any() and (degrees > 0).any():
        raise ToolkitError(
            f"{table.name}: {name!r} counts {_DIRECTIONS[role][1]} and has both signs, which may "
            f"be meant either way. Give it in degrees {_DIRECTIONS[role][0]}, as {role!r}."
        )
    return -np.abs(degrees)


def _times(
    table: Table, in_use: InUse, station: str | None
) -> tuple[dict[str, pd.Series], list[str]]:
    """Give the rows' time and any lead, by role, and the columns that spell them."""
    declared = in_use.time if declares_time(table, in_use) else None
    if declared and not ("," in declared or table.is_date(declared)):  # it names the grid's time
        declared = None
    target = in_use.observed
    if not table.has(target or ""):  # forecasts differ from run to run, and so settle nothing
        target = max(table.distinct_columns, key=lambda name: len(set(table.labels(name))))
    described = find_forecast_times(table, Selection(target=target, time=declared), station)
    columns = {column.roles[0]: column for column in described}
    time = columns.get("time") or find_time(table, declared)
    time = time or find_time(table, next(filter(table.is_date, table.distinct_columns), None))
    if not time:
        return {}, []
    if not (declared or columns.keys() & {"start", "lead"}):
        refuse_second_clock(table, time, dated_columns(table))
    if in_use.delay and not columns.keys() & {"start", "lead"}:
        refuse_unnamed_start(table, time, in_use.delay, terms_of(in_use.dropped), bool(declared))
    if stated_zones(table, time) - {UTC}:
        raise ask_for_zone(f"{time.name!r} in {table.name}", "the grid")
    dates = pd.Series(naive_times(table, time), name=time.name)
    lead = lead_column(table) if "lead" in columns else None
    spelled_by = [*time.made_from, *([lead] if lead else [])]
    if start := columns.get("start"):
        name = "init" if lead in start.made_from else start.name
        starts = pd.Series(naive_times(table, start), name=name)
        leads = (dates - starts).rename(lead or LEAD)
        return {START: starts, LEAD: leads}, [*spelled_by, *start.made_from]
    # Observations alone are of their own date, whatever lead they came with.
    is_analysis = table.has(in_use.observed or "") and not any(map(table.has, in_use.forecasts))
    if lead:
        leads = pd.Series(read_leads(table, lead)[0], name=lead)
        if leads.any() and not (declared or is_analysis or names_start(time) or names_valid(time)):
            raise ask_about_date(table, time, lead)
        return {START if names_start(time) else VALID: dates, LEAD: leads}, spelled_by
    if names_start(time) and not (declared or is_analysis or period_of(table, time.name)):
        return {START: dates}, spelled_by
    if unit := calendar_unit(table, time):
        dates.attrs[DAYS] = time.name, unit
    return {VALID: dates}, spelled_by


def nearest_cells(grid: Sequence[Array], stations: Sequence[Array]) -> tuple[Array, Array]:
    """Give each station's cell, or `ABSENT` beyond the grid, and how many km it is away.

    Both are latitudes and then longitudes. A station is beyond the grid if it would be nearer to
    a cell of one more ring around it.
    """
    cells = np.array(np.broadcast_arrays(*grid), float)
    padded = np.pad(cells, ((0, 0), (1, 1), (1, 1)), "reflect", reflect_type="odd")
    is_ring = np.pad(np.zeros(cells.shape[1:], bool), 1, constant_values=True)
    places = np.array(stations, float)
    distances, nearest = _nearest(cells.reshape(2, -1), places)
    to_ring = _nearest(padded[:, is_ring], places)[0]
    is_inside = np.isfinite(distances) & (distances < to_ring + _SAME_KM)
    return np.where(is_inside, nearest, ABSENT), distances


def _nearest(cells: Array, places: Array) -> tuple[Array, Array]:
    def valid(degrees: Array) -> tuple[Array, Array]:
        known = np.flatnonzero((np.abs(degrees[0]) <= 90) & (np.abs(degrees[1]) <= 720))
        return on_sphere(degrees[:, known]), known

    (points, numbers), (wanted, known) = valid(cells), valid(places)
    distances, nearest = np.full(places.shape[1], np.inf), np.full(places.shape[1], ABSENT)
    if len(points):
        chords, closest = scipy.spatial.KDTree(points, balanced_tree=False).query(wanted)
        distances[known] = 2 * EARTH_KM * np.arcsin(np.minimum(chords / 2, 1))
        nearest[known] = numbers[closest]
    return distances, nearest
