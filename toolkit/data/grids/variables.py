"""Variables that are still in their files: the identity of each field, and its values."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from toolkit.core.arrays import Array
from toolkit.data.grids.conventions import (
    File,
    as_times,
    hectopascals_in,
    holds_dates,
    hours_in,
    is_depth,
    units_of,
)
from toolkit.data.grids.geometry import DEGREES, Geometry
from toolkit.data.grids.grib import HOURS, MONTHLY, STATISTICS
from toolkit.data.identity import (
    ABSENT,
    BEGIN,
    END,
    LEAD,
    LEVELS,
    MEMBER,
    PLACE,
    START,
    TIMES,
    VALID,
    complete,
    first_lead,
    months_in,
    place_labels,
)
from toolkit.data.units import convert, names_anomaly

_VALUES_A_READ = 4_000_000
_LEADS_FROM_TIME = ("step", "prediction_timedelta")  # as cfgrib and WeatherBench name them


@dataclass(frozen=True, eq=False)
class FileArray:
    """One variable of one file."""

    file: File
    array: xr.DataArray
    space: Geometry

    @cached_property
    def sizes(self) -> dict[Hashable, int]:
        """Of the dimensions along which its fields lie."""
        return {dim: size for dim, size in self.array.sizes.items() if dim not in self.space.dims}

    @cached_property
    def coordinates(self) -> dict[str, xr.DataArray]:
        """What tells its fields apart: by role, or else by the name of the dimension."""
        every = [self.array[name] for name in dict.fromkeys([*self.sizes, *self.array.coords])]
        known: dict[str, xr.DataArray] = {}
        for coordinate in sorted(every, key=self._precedence):
            role = self.file.roles[coordinate.name]
            if not set(coordinate.dims) <= set(self.sizes):
                continue
            if (
                role == VALID
                and coordinate.name == "valid_time"
                and holds_dates(known.get(VALID, xr.DataArray()))
            ):
                known |= {START: known.get(START, known[VALID]), VALID: coordinate}
            elif role and (role in (*TIMES, MEMBER) or (role == PLACE and coordinate.ndim)):
                known.setdefault(role, coordinate)
        if self._may_be_start(known) and (known[LEAD].ndim or known[LEAD].name in _LEADS_FROM_TIME):
            known[START] = known.pop(VALID)
        if self._is_period_of_analyses(known):
            known[VALID] = known.pop(START)
        covered = {dim for coordinate in known.values() for dim in coordinate.dims}
        return {str(dim): self.array[dim] for dim in self.sizes if dim not in covered} | known

    def _precedence(self, coordinate: xr.DataArray) -> tuple[bool, bool, bool]:
        """Dates come first, then text such as WRF's `Times`, and a bare count of records last."""
        is_bare = coordinate.name not in self.array.coords
        return not holds_dates(coordinate), coordinate.dtype.kind != "U", is_bare

    def _may_be_start(self, known: dict[str, xr.DataArray]) -> bool:
        """Beside leads, a plain `time` may be when each forecast starts."""
        if known.keys() & {*TIMES} != {LEAD, VALID}:
            return False
        time, lead = known[VALID], known[LEAD]
        is_declared = time.attrs.get("standard_name") == "time" or time.name == "valid_time"
        is_apart = set(lead.dims).isdisjoint(time.dims)
        return is_apart and not is_declared and bool(lead.ndim or lead.values.astype(bool))

    def _is_period_of_analyses(self, known: dict[str, xr.DataArray]) -> bool:
        """cfgrib calls an analysis's time a start, and a mean over time keeps that label."""
        if not self._bounds(known.get(START)) or self._bounds(known.get(VALID)):
            return False
        has_lead = LEAD in known and (known[LEAD].ndim or known[LEAD].values.astype(bool))
        return not has_lead and known.get(VALID, known[START]).variable.equals(
            known[START].variable
        )

    @property
    def is_time_unclear(self) -> bool:
        return self._may_be_start(self.coordinates)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The identity of each field."""
        stored = {key: self.by_field(coordinate) for key, coordinate in self.coordinates.items()}
        keys = stored | {role: as_times(stored[role]) for role in (START, VALID) if role in stored}
        if PLACE in keys:
            keys[PLACE] = place_labels(keys[PLACE])
        lead = self.coordinates.get(LEAD, xr.DataArray())
        unit, width, hours = units_of(lead), lead.attrs.get("pointwidth", 0), hours_in(lead)
        if LEAD in keys and not months_in(unit):
            unit, width = None, width * (hours or 0)
            if hours or lead.dtype.kind == "m":
                keys[LEAD], unit = _as_spans(keys[LEAD], hours), "hours"
        is_dated = START in stored and holds_dates(self.coordinates[START])
        if unit == "hours" and is_dated:
            keys.setdefault(VALID, _later(stored[START], keys[LEAD]))
            if ends := self._bounds(self.coordinates.get(LEAD)):
                keys[BEGIN], keys[END] = (
                    _later(stored[START], _as_spans(end, hours)) for end in ends
                )
        if (ends := self._bounds(self.coordinates.get(VALID))) and ends[0].dtype.kind in "MO":
            keys[BEGIN], keys[END] = map(as_times, ends)
        if VALID in keys and len(lengths := self.array.attrs.get(HOURS, ())) == 1 and lengths[0]:
            keys[BEGIN], keys[END] = keys[VALID] - _as_spans(np.array(lengths), 1), keys[VALID]
        if VALID in keys and (months := self._grib_months(keys[VALID])) is not None:
            keys[BEGIN], keys[END] = ((months + k).astype(keys[VALID].dtype) for k in (0, 1))
            keys[VALID] = keys[BEGIN]
        frame = pd.DataFrame(keys, index=range(math.prod(self.sizes.values())))
        if BEGIN in frame:  # some files end a day at 23:59:59
            frame[END] = frame[END].mask(frame[END].dt.second == 59, frame[END].dt.ceil("min"))
        return complete(frame, unit, width, first_lead(lead.name))

    def _grib_months(self, times: Array) -> Array | None:
        """A reanalysis stamps a month on its first days, and a seasonal forecast at its end."""
        attrs = self.array.attrs
        if (
            "GRIB_stepType" not in attrs
            or "step" not in self.array.coords
            or times.dtype.kind != "M"
        ):
            return None
        months, day = times.astype("datetime64[M]"), np.timedelta64(1, "D")
        is_summary = attrs.get("GRIB_dataType") in ("fcmean", "fcmax", "fcmin")
        if attrs.get(MONTHLY, is_summary and (times == months).all()):
            return (times - day).astype("datetime64[M]")
        is_one_a_month = len(np.unique(months)) == len(np.unique(times))
        is_mean = re.fullmatch(r"avg..", attrs["GRIB_stepType"]) and (times <= months + day).all()
        return months if is_mean and is_one_a_month else None

    @cached_property
    def level(self) -> str | None:
        """The one pressure level or depth of all its fields, if it states one."""
        for name, level in self.array.coords.items():
            if level.size != 1 or level.dtype.kind not in "iuf":
                continue
            if scale := hectopascals_in(level):
                return f"{level.item() * scale:g} hPa"
            if is_depth(level) or str(name).lower() in LEVELS:
                return f"{level.item():g} {units_of(level) or ''}".strip()
        return None

    @property
    def height(self) -> str | None:
        """Its one height. Unlike a level, that may be a station's own, and differ between files."""
        heights = [
            f"{c.item():g} {units_of(c) or ''}".strip()
            for name, c in self.array.coords.items()
            if c.size == 1 and c.dtype.kind in "iuf"
            if str(name).startswith("height") or c.attrs.get("standard_name") == "height"
        ]
        return heights[0] if len(heights) == 1 else None

    @property
    def descriptions(self) -> dict[str, str]:
        """What else it says of all its values: their quantity, their sign, a basin or a region."""
        said = {key: self.array.attrs.get(key, "unknown") for key in ("standard_name", "positive")}
        for name, label in self.array.coords.items():
            is_read = self.file.roles[name] or "grid_mapping_name" in label.attrs
            is_level = units_of(label) or str(name).lower() in (*LEVELS, "depth", "height")
            if not (label.ndim or is_read or is_level):
                said[str(name)] = place_labels(label.values[None])[0]
        return {key: str(value) for key, value in said.items() if value != "unknown"}

    @property
    def has_lost_bounds(self) -> bool:
        """Whether it shows signs of periods that cannot be read, as xarray often leaves a file."""
        return BEGIN not in self.keys and any(
            not self.file.linked(time.name, "bounds")
            and (
                "bounds" in time.encoding
                or {f"{time.name}_bnds", f"{time.name}_bounds"} & {*self.file.dataset.variables}
            )
            for role, time in self.coordinates.items()
            if role in (VALID, LEAD)
        )

    @property
    def statistic(self) -> str | None:
        """What its values are of their periods, such as the mean, if it states that."""
        methods = str(self.array.attrs.get("cell_methods", ""))
        found = re.search(r"time: (?:\w+: )*(\w+)", methods)
        return found[1] if found else STATISTICS.get(self.array.attrs.get("GRIB_stepType", ""))

    @property
    def is_change(self) -> bool:
        """Whether it says that it is a difference, which is as large in K as in degC."""
        attrs = self.array.attrs
        names = f"{self.array.name} {attrs.get('standard_name')} {attrs.get('long_name')}"
        return "difference" in attrs.get("units_metadata", "") or names_anomaly(names)

    @property
    def point(self) -> list[float]:
        """Its latitude and longitude, if it has one of each."""
        coordinates = self.array.coords.items()
        single = {self.file.roles[name]: c for name, c in coordinates if c.size == 1}
        has_both = single.keys() >= {*DEGREES}
        return [single[role].values.item() for role in DEGREES] if has_both else []

    def _bounds(self, time: xr.DataArray | None) -> list[Array]:
        """Give where each field's period begins and ends, unless the values are of instants."""
        methods = self.array.attrs.get("cell_methods", "")
        bounds = [] if time is None else self.file.linked(time.name, "bounds")
        if (
            time is None
            or not bounds
            or any(f"{name}: point" in methods for name in (time.name, "time"))
        ):
            return []
        ends = bounds[0].variable.transpose(..., *time.dims)
        first, last = self.by_field(ends[0]), self.by_field(ends[-1])
        return (
            [np.minimum(first, last), np.maximum(first, last)]
            if (first < last).any() or (first > last).any()
            else []
        )

    def by_field(self, coordinate: xr.DataArray | xr.Variable) -> Array:
        variable = xr.Variable(coordinate.dims, coordinate.values)
        return variable.set_dims(self.sizes).transpose(*self.sizes).values.ravel()

    def index(self, positions: Array) -> dict[Hashable, Array]:
        """Give some fields' place along each dimension."""
        places = np.unravel_index(positions, [*self.sizes.values()]) if self.sizes else ()
        return dict(zip(self.sizes, places, strict=True))

    def read(self, positions: Array) -> Array:
        """Read some of its fields, as fields by cells."""
        index = self.index(positions)
        distinct = {dim: np.unique(places) for dim, places in index.items()}
        space = dict(zip(self.space.dims, map(len, self.space.order), strict=True))
        sizes = {dim: len(places) for dim, places in distinct.items()} | space
        box = self.file.read(self.array.name, distinct).set_dims(sizes).transpose(*sizes).values
        fields = box[tuple(np.searchsorted(distinct[dim], index[dim]) for dim in index) or None]
        return np.broadcast_to(self.space.arranged(fields), (len(positions), self.space.size))


def _as_spans(leads: Array, hours: float | None) -> Array:
    spans = pd.to_timedelta(
        leads if leads.dtype.kind == "m" else leads.astype(float) * (hours or 1), "h"
    )
    return np.asarray(spans.round("s").as_unit("us"))


def _later(dates: Array, spans: Array) -> Array:
    """Add lengths of time in the dates' own calendar."""
    return as_times(dates + (spans.astype(object) if dates.dtype == object else spans))


@dataclass(frozen=True, eq=False)
class Variable:
    """One column of a grid. Its pieces are files of other times, members or stations."""

    pieces: list[FileArray]
    where: Array
    """Three rows: a field of the grid, in rising order, a piece that has it, and its position."""
    cells: dict[Geometry, Array]
    """For a piece with other places than the grid's, where those lie among its own."""
    units: str | None
    conversions: list[tuple[float, float]]
    """Each piece's factor and offset into `units`."""

    @cached_property
    def level(self) -> str | None:
        """The level of all its fields, or their height unless that may be a station's."""
        levels = {p.level or (p.height if p.space.size > 1 else None) for p in self.pieces}
        return levels.pop() if len(levels) == 1 else None

    @cached_property
    def hours(self) -> float:
        """The usual length of its periods, or 0 if it states none."""
        keys = self.pieces[0].keys
        return (keys[END] - keys[BEGIN]).median() / pd.Timedelta(hours=1) if BEGIN in keys else 0.0

    def locate(self, fields: Array) -> Array:
        """Give the part of `where` for a run of consecutive fields."""
        return self.where[:, slice(*np.searchsorted(self.where[0], [fields[0], fields[-1] + 1]))]

    def read(self, fields: Array, size: int) -> Array:
        """Read consecutive fields, each of `size` cells. What no piece has is missing."""
        rows, numbers, positions = self.locate(fields)
        values = np.full((len(fields), size), np.nan, np.float32)
        for number in np.unique(numbers):
            piece, held = self.pieces[number], np.flatnonzero(numbers == number)
            cells, count = self.cells.get(piece.space), _VALUES_A_READ // piece.space.size + 1
            for batch in np.split(held, range(count, len(held), count)):
                read, at = piece.read(positions[batch]), rows[batch] - fields[0]
                read = convert(read if cells is None else read[:, cells], *self.conversions[number])
                values = values.astype(np.result_type(values, read), copy=False)
                values[at] = read if cells is None else np.where(cells == ABSENT, values[at], read)
        return values
