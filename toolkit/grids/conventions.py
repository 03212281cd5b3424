"""The CF conventions: what a coordinate is, and how values, dates and leads are stored."""

import warnings
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from toolkit.arrays import Array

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
    said = (coordinate.attrs.get("standard_name"), name)
    known = next((role for each in said for role in NAMES if each in NAMES[role]), None)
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
    if "scale_factor" in packing and all(np.asarray(each).dtype.kind in "iu" for each in stated):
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
