"""The CF conventions: coordinates, dates and leads, and the order of a file's cells."""

import math
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from toolkit.core.arrays import Array

Role = Literal["member", "start", "lead", "valid", "latitude", "longitude", "y", "x"]
NAMES: dict[Role, list[str]] = {
    "member": ["realization", "member", "members", "ensemble_member", "ensemble", "ens", "number"],
    "start": ["forecast_reference_time", "init", "init_time", "start", "start_time", "reftime"],
    "lead": ["forecast_period", "lead", "lead_time", "leadtime", "step", "prediction_timedelta"],
    "valid": ["time", "valid_time", "date"],
    "latitude": ["latitude", "lat", "xlat", "nav_lat"],
    "longitude": ["longitude", "lon", "xlong", "nav_lon"],
    "y": ["projection_y_coordinate", "y", "rlat", "south_north"],
    "x": ["projection_x_coordinate", "x", "rlon", "west_east"],
}
"""Each role's standard name, and then the names that are customary for it."""
_HOURS_IN = {"second": 1 / 3_600, "minute": 1 / 60, "hour": 1, "h": 1, "day": 24, "week": 168}
_DAYS_A_MONTH = 30


def decoded(dataset: xr.Dataset, units: Mapping[str, str]) -> xr.Dataset:
    """Unpack a data set, lazily. `units` replaces those that its variables state."""
    dataset = dataset.copy()
    for name, variable in dataset.variables.items():
        if name in units:
            variable.attrs["units"] = units[str(name)]
        # Months have a length only in this calendar, which the IRI's files call "360".
        is_monthly = str(variable.attrs.get("units")).startswith("months since")
        if is_monthly or str(variable.attrs.get("calendar")) == "360":
            variable.attrs["calendar"] = "360_day"
    with warnings.catch_warnings(action="ignore"):  # of two fill values, or of dates as cftime's
        dataset = xr.decode_cf(dataset, decode_coords="all", decode_timedelta=False)
    named = [*NAMES["latitude"], *NAMES["longitude"], *NAMES["valid"]]
    return dataset.set_coords([name for name in dataset.data_vars if str(name).lower() in named])


def role_of(coordinate: xr.DataArray) -> Role | None:
    """Tell what a coordinate is: by its attributes, or else by its name."""
    name, units = str(coordinate.name).lower(), units_of(coordinate) or ""
    spellings = (coordinate.attrs.get("standard_name"), name)
    known = next(
        (role for spelling in spellings for role in NAMES if spelling in NAMES[role]), None
    )
    if holds_dates(coordinate):
        return "start" if known == "start" else "valid"
    if units.startswith("degree") and units.lower().endswith(("north", "_n", "east", "_e")):
        return "latitude" if units.lower().endswith(("north", "_n")) else "longitude"
    if known is None and coordinate.attrs.get("axis") in ("X", "Y"):
        return "x" if coordinate.attrs["axis"] == "X" else "y"
    return known or ("lead" if lead_hours(coordinate) is not None else None)


def units_of(variable: xr.DataArray) -> str | None:
    return str(variable.attrs.get("units", "")).strip() or None


def valid_range(variable: xr.DataArray) -> tuple[float, float]:
    """Give the limits beyond which a value is missing. xarray does not apply them."""
    attrs, packing = variable.attrs, variable.encoding
    ends = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
    limits = np.asarray(attrs.get("valid_range", ends))
    stated = [attrs[key] for key in ("valid_range", "valid_min", "valid_max") if key in attrs]
    if "scale_factor" in packing and all(np.asarray(limit).dtype.kind in "iu" for limit in stated):
        limits = limits + np.array([-0.5, 0.5])  # so that rounding loses no value at a limit
        limits = limits * packing["scale_factor"] + packing.get("add_offset", 0)
    low, high = sorted(map(float, limits))
    return low, high


def holds_dates(coordinate: xr.DataArray) -> bool:
    is_object = coordinate.dtype == object and coordinate.size
    return coordinate.dtype.kind == "M" or bool(is_object and hasattr(coordinate.item(0), "month"))


def lead_hours(lead: xr.DataArray) -> xr.DataArray | None:
    """Give a length of time in hours, or None if it is in months or states no unit."""
    if lead.dtype.kind == "m":
        return lead / np.timedelta64(1, "h")
    unit = (units_of(lead) or "").lower().removesuffix("s")
    return lead.astype(float) * _HOURS_IN[unit] if unit in _HOURS_IN else None


def as_times(dates: Array) -> Array:
    """Turn dates of any calendar into datetime64, by their year, month and day.

    30 February becomes the month's last day, and a microsecond for each day more keeps it apart.
    """
    if dates.dtype.kind == "M":
        return np.asarray(pd.DatetimeIndex(dates).as_unit("us").round("s"))
    parts = [(12 * (d.year - 1970) + d.month - 1, d.day, d.hour, d.minute, d.second) for d in dates]
    months, days, *clock = np.array(parts).T
    first, following = (np.asarray(months + k, "datetime64[M]").astype("M8[D]") for k in (0, 1))
    excess = np.maximum(days - (following - first).astype(int), 0)
    seconds = np.dot([86_400, 3_600, 60, 1], [days - 1 - excess, *clock])
    return np.asarray(first + (1_000_000 * seconds + excess).astype("timedelta64[us]"))


def hours_later(dates: Array, hours: Array) -> Array:
    """Add hours in the dates' own calendar."""
    spans = pd.to_timedelta(hours, "h").round("s")
    return as_times(dates + (spans.to_pytimedelta() if dates.dtype == object else spans.to_numpy()))


def months_later(times: Array, months: Array) -> Array:
    starts = times.astype("datetime64[M]")
    shifted = starts + np.floor(months).astype("timedelta64[M]")
    days = np.round(months % 1 * _DAYS_A_MONTH).astype("timedelta64[D]")
    return np.asarray(shifted + (times - starts) + days)


_AXES: tuple[Role, ...] = ("latitude", "longitude", "y", "x")
_SAME_PLACE = 0.02  # of the step between cells


@dataclass(frozen=True, eq=False)
class Geometry:
    """The cells of a file's fields, in one order whichever way the file runs."""

    dims: tuple[Hashable, ...]
    """Those of y and x. A list of stations has one, and a single place none."""
    order: tuple[Array, ...]
    """Along each, the file's positions in rising order."""
    coordinates: dict[str, Array]
    """In that order, with an axis for each of `dims`. Longitudes run from -180 to 180."""
    names: dict[Role, str]
    """Of the coordinates that have a role."""

    @classmethod
    def of(cls, dataset: xr.Dataset) -> Self:
        dims = space_dims(dataset)
        variables: dict[str, xr.Variable] = {}
        names: dict[Role, str] = {}
        for name, coordinate in dataset.coords.items():
            role, others = role_of(coordinate), set(coordinate.dims) - set(dims)
            if set(coordinate.dims) & set(dims) and (role in _AXES or not others):
                variable = coordinate.variable.isel(dict.fromkeys(others, 0)).compute()
                variables[str(name)] = (
                    _signed_longitude(variable) if role == "longitude" else variable
                )
                if role in _AXES:
                    names[role] = str(name)
        located = {role: variables[name] for role, name in names.items()}
        if len(dims) == 2 and "latitude" in located and located["latitude"].ndim == 2:
            dims = tuple(sorted(dims, key=lambda dim: -abs(_rise(located["latitude"], dim))))
        order = {dim: _order(dim, dataset.sizes[dim], variables, located, dims) for dim in dims}
        coordinates = {
            name: variable.isel(order, missing_dims="ignore").set_dims(dims).transpose(*dims).values
            for name, variable in variables.items()
        }
        return cls(dims, tuple(order.values()), coordinates, names)

    @property
    def shape(self) -> tuple[int, int]:
        *_, rows, columns = 1, 1, *map(len, self.order)
        return rows, columns

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axis(self, role: Role) -> Array | None:
        return self.coordinates[self.names[role]] if role in self.names else None

    @property
    def is_latitude_longitude(self) -> bool:
        """Whether rows are parallels and columns are meridians."""
        lat, lon = self.axis("latitude"), self.axis("longitude")
        if len(self.dims) < 2 or lat is None or lon is None:
            return False
        return not (np.ptp(lat, axis=1).any() or np.ptp(lon, axis=0).any())

    @cached_property
    def wraps(self) -> bool:
        lon = self.axis("longitude")
        if lon is None or not self.is_latitude_longitude:
            return False
        steps = np.diff(lon[0], append=lon[0, 0]) % 360
        return len(steps) > 2 and bool(steps.max() < 1.5 * steps.min())

    @cached_property
    def spacing(self) -> float:
        """The usual step from one row to the next, or 0 where no coordinate gives it."""
        north = self.axis("latitude") if "latitude" in self.names else self.axis("y")
        if north is None or len(self.dims) < 2 or len(north) < 2:
            return 0.0
        return float(np.nanmedian(np.abs(np.diff(north, axis=0))))

    @cached_property
    def areas(self) -> Array | None:
        """Give each cell's area, with a mean of one, on a latitude-longitude grid."""
        lat = self.axis("latitude")
        if lat is None or not (self.is_latitude_longitude and self.spacing):
            return None
        parallels = lat[:, 0].astype(np.float64)
        areas = np.cos(np.radians(parallels)) * np.round(np.gradient(parallels) / self.spacing, 2)
        return np.repeat(areas / areas.mean(), self.shape[1])

    def arranged(self, fields: Array) -> Array:
        """Turn fields whose last axes are the file's `dims` into fields by cells."""
        for axis, order in enumerate(self.order, 1):
            fields = fields if (np.diff(order) == 1).all() else fields.take(order, axis)
        return fields.reshape(len(fields), -1)

    def as_in_file(self, field: Array) -> Array:
        """Undo `arranged`, for one field."""
        return field.reshape([*map(len, self.order)])[np.ix_(*map(np.argsort, self.order))]

    def difference(self, other: "Geometry") -> str | None:
        """Say how another file's cells differ from these, if they do."""
        if self.shape != other.shape:
            return "they have {} by {} and {} by {} cells".format(*self.shape, *other.shape)
        pairs = {name: other.names.get(role) for role, name in self.names.items()}
        pairs |= {str(dim): str(dim) for dim in self.dims if dim not in pairs}
        for name, counterpart in pairs.items():
            if name in self.coordinates and counterpart in other.coordinates:
                ours, theirs = self.coordinates[name], other.coordinates[counterpart]
                ours, theirs = (axis.ravel() for axis in np.broadcast_arrays(ours, theirs))
                differs = ours != theirs
                if ours.dtype.kind == "f" or theirs.dtype.kind == "f":
                    gaps = np.abs(ours - theirs)
                    if name == self.names.get("longitude"):
                        gaps = np.minimum(gaps, 360 - gaps)
                    differs = gaps > (_SAME_PLACE * self.spacing or 1e-4)
                if differs.any():
                    first = differs.argmax()
                    return f"{name!r} is {ours[first]!s} in one, and {theirs[first]!s} in the other"
        return None


def space_dims(dataset: xr.Dataset) -> tuple[Hashable, ...]:
    """Find the dimensions of y and x. Failing any sign, they are the last that have no role."""
    roles = {name: role_of(dataset[name]) for name in [*dataset.coords, *dataset.sizes]}
    widest = max((array.dims for array in dataset.data_vars.values()), key=len, default=())
    for pair in (("latitude", "longitude"), ("y", "x")):
        axes = [dataset[name] for role in pair for name in roles if roles[name] == role]
        dims = [dim for axis in axes for dim in axis.dims[-2:] if dim in widest]
        if dims:
            return tuple(dict.fromkeys(dims))[:2]
    return tuple(dim for dim in widest if roles[dim] is None)[-2:]


def _signed_longitude(longitude: xr.Variable) -> xr.Variable:
    degrees = longitude.values
    return longitude.copy(data=np.where(degrees >= 180, degrees - 360, degrees))


def _rise(coordinate: xr.Variable, dim: Hashable) -> float:
    """The usual step along a dimension, which the date line does not disturb."""
    steps = np.diff(coordinate.values, axis=coordinate.dims.index(dim))
    return float(np.nanmedian(steps)) if steps.size else 0.0


def _order(
    dim: Hashable,
    size: int,
    variables: dict[str, xr.Variable],
    located: dict[Role, xr.Variable],
    dims: tuple[Hashable, ...],
) -> Array:
    guide = located.get("latitude" if dim == dims[0] else "longitude") if len(dims) == 2 else None
    if guide is None or dim not in guide.dims:
        return (
            np.argsort(variables[str(dim)].values, kind="stable")
            if dim in variables
            else np.arange(size)
        )
    if guide.ndim == 2:
        return np.arange(size)[:: -1 if _rise(guide, dim) < 0 else 1]
    order = np.argsort(guide.values, kind="stable")
    if dim == dims[1]:  # a region may straddle the date line, so it starts after its widest gap
        gaps = np.diff(guide.values[order], prepend=guide.values.max() - 360)
        order = np.roll(order, -gaps.argmax() if gaps.max() > 1.5 * gaps[0] else 0)
    return order
