"""One file or data set, read by the CF conventions: its coordinates' roles, dates and values."""

import re
import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

import cf_xarray  # noqa: F401
import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import NetCDF4DataStore

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.data import identity
from toolkit.data.grids.grib import open_grib
from toolkit.data.grids.grid import MAX_CELLS, OTHER_FORMATS, refuse_beyond
from toolkit.data.identity import LEAD, PLACE, START, VALID
from toolkit.data.leads import names_start
from toolkit.data.schema import Column
from toolkit.data.units import conversion, convert

QUANTILE = "quantile"
NAMES = identity.NAMES | {
    "y": ["projection_y_coordinate", "y", "rlat", "south_north"],
    "x": ["projection_x_coordinate", "x", "rlon", "west_east"],
    QUANTILE: ["quantile", "percentile", "quantiles", "percentiles"],
}
LIMITS = ("valid_range", "valid_min", "valid_max")
_ROLES = {name: role for role, names in NAMES.items() for name in names}
_DATES_AS_NUMBERS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H"}


@dataclass(frozen=True, eq=False)
class File:
    """A data set whose coordinates are decoded, and whose values are read on demand."""

    name: str
    dataset: xr.Dataset
    store: NetCDF4DataStore | None = None

    @cached_property
    def roles(self) -> dict[Hashable, str | None]:
        """What each coordinate and dimension is: by its attributes, or else by its name."""
        cf = self.dataset.cf
        axes = {name: axis.lower() for axis, names in cf.axes.items() for name in names}
        kinds = cf.coordinates | {PLACE: cf.cf_roles.get("timeseries_id", [])}
        declared = {name: role for role in NAMES for name in kinds.get(role, [])}
        roles: dict[Hashable, str | None] = {}
        for name in [*self.dataset.coords, *self.dataset.sizes]:
            variable = self.dataset.variables.get(name, xr.Variable((), 0))
            role = declared.get(name) or _role_by_name(name, variable)
            if holds_dates(variable):
                # xarray's sum of a start and a lead inherits the start's attributes.
                role = START if role == START and name != "valid_time" else VALID
            elif variable.dtype.kind == "m" or (not role and hours_in(variable)):
                role = LEAD
            roles[name] = role or {"t": VALID}.get(axes.get(name, ""), axes.get(name))
        return roles

    def linked(self, name: Hashable, link: str) -> list[xr.DataArray]:
        """Give a variable's "bounds", "cell_measures" or "grid_mapping", as far as it has them."""
        if name not in self.dataset.variables:
            return []
        with warnings.catch_warnings(action="ignore"):  # of links to what the file lacks
            names = self.dataset.cf.get_associated_variable_names(name, error=False)[link]
        return [self.dataset[key] for key in names if key in self.dataset.variables]

    def read(self, name: Hashable, index: Mapping[Hashable, Array]) -> xr.Variable:
        """Read part of a variable as floats, unpacked, with NaN where it is missing."""
        variable = self.dataset.variables[name]
        limits = _unpacked_limits(variable)
        try:
            # netCDF4 would hold packed values to limits that are stated for the unpacked.
            if self.store and not (
                _is_packed(variable) and _stated_limits(variable).dtype.kind == "f"
            ):
                stored, limits = self.store.ds[name], None
                stored.set_auto_maskandscale(True)
                with warnings.catch_warnings(action="ignore"):  # of attributes of the wrong type
                    values = stored[tuple(index.get(dim, slice(None)) for dim in variable.dims)]
            else:
                values = variable.isel(index).values
        except (OSError, RuntimeError) as error:
            raise ToolkitError(f"{self.name} is damaged or incomplete: {error}.") from error
        values = np.ma.filled(values if values.dtype.kind == "f" else values.astype(float), np.nan)
        if limits:
            values = np.where((values < limits[0]) | (values > limits[1]), np.nan, values)
        if _is_packed(variable):  # ten hundredths are 0.1, and not the 0.099999994 of float32
            packing = [variable.encoding.get(key, 0) for key in ("scale_factor", "add_offset")]
            decimals = max(len(np.format_float_positional(n).partition(".")[2]) for n in packing)
            meant = values.astype(float).round(decimals)
            values = np.where(np.abs(meant - values) < abs(packing[0]) / 100, meant, values)
        return xr.Variable(variable.dims, values)


def open_file(name: str, path: Path, stores: list[NetCDF4DataStore]) -> list[File]:
    """Open a file without decoding it. GRIB gives a data set for each kind of level or step."""
    lazily = partial(xr.open_dataset, decode_cf=False, cache=False, create_default_indexes=False)
    reader = OTHER_FORMATS.get(path.suffix)
    if reader and not find_spec(reader):
        raise ToolkitError(f"Reading {name} needs {reader}. Run: pip install {reader}")
    try:
        if reader == "cfgrib":
            return [File(name, part) for part in open_grib(path)]
        if reader:
            return [File(name, lazily(path, engine=reader))]
        stores.append(NetCDF4DataStore.open(path))
        dataset = lazily(stores[-1])
    except Exception as error:  # ecCodes has errors of its own
        cause = str(getattr(error, "strerror", None) or error).splitlines()[0].rstrip(".")
        raise ToolkitError(f"{name} cannot be read as a grid: {cause}.") from error
    if stores[-1].format.startswith("NETCDF3") and path.stat().st_size < dataset.nbytes:
        raise ToolkitError(f"{name} is incomplete. Copy it again.")  # the rest would read as 0
    return [File(name, dataset, stores[-1])]


def decode(file: File, units: Mapping[str, str]) -> File:
    """Decode a file's coordinates. `units` replaces those that its variables state."""
    dataset = file.dataset.copy()
    for dim, size in dataset.sizes.items():  # as decoding loads each dimension's coordinate
        refuse_beyond(file.name, size, MAX_CELLS, f"values of {dim!r}")
    for name, variable in dataset.variables.items():
        if variable.attrs.keys() & {"sample_dimension", "instance_dimension"}:
            raise ToolkitError(
                f"{file.name} holds its stations as a ragged array, which is not read. Give a "
                "table with a row for each station and time, or a dimension for each."
            )
        if identity.first_lead(name) and variable.dtype.kind != "m":
            variable.attrs["units"] = "months"
        if name in units:
            variable.attrs["units"] = units[str(name)]
        stated, unit = _stated_limits(variable).dtype, units_of(variable) or ""
        is_computed = variable.dtype.kind == "f" and not variable.encoding
        if is_computed and stated.kind in "iu" and stated.itemsize < 8:  # of a forgotten packing
            variable.attrs = {k: v for k, v in variable.attrs.items() if k not in LIMITS}
        # Months have a length only in this calendar, which the IRI's files call "360".
        if unit.startswith("months since") or str(variable.attrs.get("calendar")) == "360":
            variable.attrs["calendar"] = "360_day"
        elif " since " in unit and not any(map(str.isdigit, unit)):  # as "since simulation start"
            variable.attrs["units"] = ""
        if "bounds" in variable.attrs:  # decoding forgets a link to what the file lacks
            variable.encoding["bounds"] = variable.attrs["bounds"]
    try:
        with warnings.catch_warnings(action="ignore"):  # of two fill values, or of cftime's dates
            dataset = xr.decode_cf(dataset, decode_coords="all", decode_timedelta=False)
    except (ValueError, OverflowError) as error:
        cause = str(error).partition(". ")[0]
        raise ToolkitError(f"{file.name}: {cause}. --units NAME=UNIT sets other units.") from error
    for name, variable in dict(dataset.variables).items():
        role = PLACE if "cf_role" in variable.attrs else _role_by_name(name, variable)
        is_coarse = variable.encoding.get("dtype") == np.float32 and variable.dtype.kind == "M"
        if is_coarse and variable.encoding["units"].startswith("days"):  # 07:00 reads as 06:59:59
            dataset[name] = variable.copy(data=xr.DataArray(variable).dt.round("min").values)
        if re.fullmatch(r"deg(rees?)?([_ ](?i:w|west|s|south)|[WS])", units_of(variable) or ""):
            raise ToolkitError(f"{file.name}: give {name!r} in degrees east or north, as CF does.")
        is_short = variable.ndim < 2 or variable.dtype.kind in "mM"  # unlike a measurement of lead
        is_label = role in (PLACE, VALID) or (role in (START, LEAD) and is_short)
        if is_label and variable.dtype.kind in "SO" and not holds_dates(variable):
            texts = np.strings.strip(
                np.frompyfunc(_as_text, 1, 1)(variable.values[None]).astype(str)
            )
            dataset.coords[name] = (variable.dims, texts[0], variable.attrs)
        elif is_label or role in ("latitude", "longitude"):
            dataset = dataset.set_coords(name)
        is_start = role == START and variable.dims == (name,) and variable.size == 1
        if is_start and not any(name in array.dims for array in dataset.values()):
            dataset = dataset.squeeze([name])  # Delft-FEWS gives a run's start an unused dimension
    return File(file.name, dataset, file.store)


def with_like_levels(files: list[File], notes: list[str]) -> list[File]:
    """Where files count their pressure levels in different units, give them one axis in hPa."""
    levels = {
        (file, dim): scale
        for file in files
        for dim in file.dataset.dims
        if (scale := hectopascals_in(file.dataset[dim]))
    }
    if len(set(levels.values())) < 2:
        return files
    datasets, (_, name) = (
        {file: file.dataset for file in files},
        min(levels, key=lambda k: levels[k] != 1),
    )
    for (file, dim), scale in levels.items():
        values = convert(file.dataset[dim].values, scale, 0).astype(float)
        dataset = datasets[file].assign_coords(
            {dim: (dim, values, {"units": "hPa", "positive": "down"})}
        )
        datasets[file] = dataset if name in dataset.variables else dataset.rename({dim: name})
    notes.append("Converted the pressure levels to hPa.")
    return [File(file.name, dataset, file.store) for file, dataset in datasets.items()]


def _as_text(label: object) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def _role_by_name(name: Hashable, variable: xr.Variable) -> str | None:
    role = _ROLES.get(str(variable.attrs.get("standard_name"))) or _ROLES.get(str(name).lower())
    return role or (START if names_start(Column(str(name))) and holds_dates(variable) else None)


def units_of(variable: xr.DataArray | xr.Variable) -> str | None:
    stated = (variable.attrs.get(key) for key in ("units", "Units", "UNITS", "unit", "Unit"))
    return str(next((unit for unit in stated if unit is not None), "")).strip() or None


def hours_in(lead: xr.DataArray | xr.Variable) -> float | None:
    """Give the hours in a variable's unit, if that is a length of time."""
    unit = units_of(lead)
    scale = conversion(unit.lower(), "hours") if unit else None
    return scale[0] if scale else None


def is_depth(level: xr.DataArray) -> bool:
    return "depth" in (level.name, level.attrs.get("standard_name"))


def hectopascals_in(level: xr.DataArray) -> float | None:
    """Give the hectopascals in a coordinate's unit, if that is a pressure."""
    unit = units_of(level)
    scale = conversion(unit, "hPa") if unit else None
    return scale[0] if scale else None


def _is_packed(variable: xr.Variable) -> bool:
    return "scale_factor" in variable.encoding


def _stated_limits(variable: xr.Variable) -> Array:
    keys = [key for key in LIMITS if key in variable.attrs]
    return np.hstack([np.empty(0, np.int8), *(variable.attrs[key] for key in keys)])


def _unpacked_limits(variable: xr.Variable) -> list[float] | None:
    """Give the valid range of values that xarray unpacks, as it does not apply one."""
    attrs, packing, stated = variable.attrs, variable.encoding, _stated_limits(variable).dtype
    ends = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
    limits = np.asarray(attrs.get("valid_range", ends), float)
    if stated.kind == "i" and packing.get("_Unsigned") == "true":
        limits[np.isfinite(limits)] %= 256**stated.itemsize
    if stated.kind in "iu" and _is_packed(variable):
        limits = (limits + np.array([-0.5, 0.5])) * packing["scale_factor"]
        limits += packing.get("add_offset", 0)
    return sorted(limits) if np.isfinite(limits).any() else None


def holds_dates(variable: xr.DataArray | xr.Variable) -> bool:
    is_object = variable.dtype == object and variable.size
    first = variable[(0,) * variable.ndim].values.item() if is_object else None
    return variable.dtype.kind == "M" or hasattr(first, "month")


def as_times(dates: Array) -> Array:
    """Turn dates of any calendar into datetime64, by their year, month and day.

    So too text, and numbers such as 1990 or 19900131. Other numbers stay as they are.
    30 February becomes the month's last day, and a microsecond for each day more keeps it apart.
    """
    if dates.dtype.kind in "iufU":
        texts = pd.Series(dates).astype(str).str.removesuffix(".0").str.replace("_", " ")
        form = (
            "ISO8601" if dates.dtype.kind == "U" else _DATES_AS_NUMBERS.get(texts.str.len().max())
        )
        with suppress(ValueError):
            times = pd.to_datetime(texts, format=form or "none", utc=True).dt.tz_localize(None)
            if times.dt.year.between(1600, 2400).all():
                return as_times(times.to_numpy())
        return dates
    if dates.dtype.kind == "M":
        return np.asarray(pd.DatetimeIndex(dates).as_unit("us").round("s"))
    rounded = dates + timedelta(seconds=0.5)
    parts = [
        (12 * (d.year - 1970) + d.month - 1, d.day, d.hour, d.minute, d.second) for d in rounded
    ]
    months, days, *clock = np.array(parts).T
    first, following = (np.asarray(months + k, "datetime64[M]").astype("M8[D]") for k in (0, 1))
    excess = np.maximum(days - (following - first).astype(int), 0)
    seconds = np.dot([86_400, 3_600, 60, 1], [days - 1 - excess, *clock])
    return np.asarray(first + (1_000_000 * seconds + excess).astype("timedelta64[us]"))
