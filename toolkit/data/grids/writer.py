"""Fields written one at a time on a grid's own coordinates: to a data set, or to CF NetCDF."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from toolkit.core.arrays import Array
from toolkit.data.grids.conventions import LIMITS, NAMES, QUANTILE, holds_dates
from toolkit.data.grids.grid import Grid
from toolkit.data.grids.variables import FileArray
from toolkit.data.identity import BEGIN, END, LEAD, MEMBER, PLACE, START, TIMES, VALID

_DEGREE_UNITS = {"latitude": "degrees_north", "longitude": "degrees_east"}
_OF_NUMBERS = ("units", "dtype", "pointwidth")
_OF_THE_INPUT = ("bounds", "actual_range", *LIMITS, "coordinates")
_OF_LEVELS = {"long_name": "quantile level", "units": "1"}


class Output(NamedTuple):
    """One variable in some fields."""

    values: Array
    """One for each row, or a row of them for each quantile. NaN is missing."""
    attrs: Mapping[str, object]
    levels: Sequence[float] = ()
    """Of the quantiles."""


class DatasetWriter:
    """It keeps the dimensions of the grid's leading variable, and their order and direction."""

    def __init__(self, grid: Grid, title: str) -> None:
        first, self._space = grid.leader.pieces[0], grid.space
        self.dataset, self._places = _own_times(grid) or _joined_times(grid)
        _add_periods(self.dataset, self._places, grid)
        mappings = first.file.linked(first.array.name, "grid_mapping")
        self._mapping = {"grid_mapping": str(mappings[0].name)} if mappings else {}
        cells = dict(zip(grid.space.dims, map(len, grid.space.order), strict=True))
        self._sizes = {
            dim: self.dataset.sizes.get(dim) or first.sizes[dim] for dim in self._places
        } | cells
        if first.space in grid.leader.cells and len(cells) == 1:  # stations, which CF puts first
            self.dataset = self.dataset.drop_dims(first.space.dims, errors="ignore")
            self.dataset, self._mapping = self.dataset.drop_vars(self._mapping.values()), {}
            self._dims = [*cells, *self._places]
        else:
            kept = [dim for dim in first.array.dims if dim in self._sizes]
            self._dims = [*(dim for dim in self._sizes if dim not in kept), *kept]
        self.dataset = self.dataset.assign_coords(grid.space.stored.coords).copy()
        roles = {name: role for role, name in (grid.names | grid.space.names).items()}
        _describe(self.dataset, roles)
        self.dataset.attrs = {"Conventions": "CF-1.8", "title": title, "history": "toolkit predict"}
        self._arrays: dict[str, Array | netCDF4.Variable] = {}

    def write(self, part: Grid, outputs: Mapping[str, Output]) -> None:
        places = self._places.loc[part.fields.index].to_dict("records") or [{}]
        turned = [self._space.dims.index(dim) for dim in self._dims if dim in self._space.dims]
        for name, (values, attrs, levels) in outputs.items():
            dims = [QUANTILE, *self._dims] if levels else self._dims
            if levels and QUANTILE not in self._sizes:
                self._sizes[QUANTILE] = len(levels)
                self._add_levels(levels)
            if name not in self._arrays:
                self._arrays[name] = self._create(name, dims, attrs)
            for level, fields in enumerate(values.reshape(-1, len(places), len(part.cells))):
                for place, field in zip(places, fields, strict=True):
                    index = tuple((place | {QUANTILE: level}).get(dim, slice(None)) for dim in dims)
                    self._arrays[name][index] = self._space.as_in_file(field).transpose(turned)

    def _add_levels(self, levels: Sequence[float]) -> None:
        self.dataset.coords[QUANTILE] = (QUANTILE, list(levels), _OF_LEVELS)

    def _create(
        self, name: str, dims: Sequence[Hashable], attrs: Mapping[str, object]
    ) -> Array | netCDF4.Variable:
        values = np.full([self._sizes[dim] for dim in dims], np.nan, np.float32)
        self.dataset[name] = xr.Variable(dims, values, attrs, dict(self._mapping))
        return values


class NetcdfWriter(DatasetWriter):
    """xarray writes the coordinates. Each field goes straight to the file, in CF's order."""

    def __init__(self, grid: Grid, title: str, path: Path) -> None:
        super().__init__(grid, title)
        roles = grid.leader.pieces[0].file.roles
        in_cf_order: list[Hashable] = [grid.names.get(START), grid.names.get(VALID)]
        in_cf_order += [dim for dim in self._dims if roles.get(dim) == "z"]
        in_cf_order += grid.space.dims if len(grid.space.dims) == 2 else []
        last = [dim for dim in in_cf_order if dim in self._dims]
        self._dims = [*(dim for dim in self._dims if dim not in last), *last]
        for dim in [dim for dim in self.dataset.indexes if self.dataset[dim].dtype.kind in "OU"]:
            if not holds_dates(labels := self.dataset[dim].variable):  # CF keeps text apart
                self.dataset = self.dataset.drop_vars(dim)
                self.dataset.coords[f"{dim}_id"] = dim, labels.values.astype(str), labels.attrs
        self.dataset.to_netcdf(path, engine="netcdf4")
        self.file = netCDF4.Dataset(path, "a")
        if "coordinates" in self.file.ncattrs():  # which CF has on each variable
            self.file.delncattr("coordinates")

    def close(self) -> None:
        self.file.close()

    def _add_levels(self, levels: Sequence[float]) -> None:
        self.file.createDimension(QUANTILE, len(levels))
        variable = self.file.createVariable(QUANTILE, "f8", [QUANTILE])
        variable.setncatts(_OF_LEVELS)
        variable[:] = levels

    def _create(
        self, name: str, dims: Sequence[Hashable], attrs: Mapping[str, object]
    ) -> netCDF4.Variable:
        for dim in dims:
            if dim not in self.file.dimensions:
                self.file.createDimension(str(dim), self._sizes[dim])
        chunks = [self._sizes[dim] if dim in self._space.dims else 1 for dim in dims]
        name = re.sub(r"\W", "_", name.replace(".", "p").replace("_-", "_minus_"))  # for CF
        variable = self.file.createVariable(
            name, "f4", [*map(str, dims)], "zlib", complevel=1, chunksizes=chunks, fill_value=np.nan
        )
        variable.set_var_chunk_cache(size=1)  # or finished fields would stay in memory
        others = [
            str(key)
            for key, coordinate in self.dataset.coords.items()
            if key not in (*dims, *self._mapping.values())
            and set(coordinate.dims) <= set(dims)
            and "long_name" in coordinate.attrs
        ]
        located = {"coordinates": " ".join(others)} if others else {}
        variable.setncatts({**attrs, **located, **self._mapping})
        return variable


def _own_coordinates(piece: FileArray) -> xr.Dataset:
    """A file's coordinates, but for those of what became columns."""
    spent = [name for name in piece.array.coords if piece.file.roles[name] in (MEMBER, QUANTILE)]
    dataset = piece.array.coords.to_dataset().drop_vars(spent)
    for name in list(dataset.coords):
        if piece.file.roles[name] not in TIMES or BEGIN in piece.keys:
            dataset.coords.update({b.name: b.variable for b in piece.file.linked(name, "bounds")})
    return dataset.compute()


def _own_times(grid: Grid) -> tuple[xr.Dataset, pd.DataFrame] | None:
    """Give the coordinates of one file that has every field, and each field's place along them."""
    first, (fields, pieces, positions) = grid.leader.pieces[0], grid.leader.where
    if pieces.any() or not len(set(positions)) == len(fields) == len(grid.fields):
        return None
    split = [axis for key, axis in first.coordinates.items() if key not in grid.fields]
    spent = [dim for axis in split for dim in axis.dims]
    places = pd.DataFrame(first.index(positions), fields).drop(columns=spent)
    return _own_coordinates(first).drop_dims(spent, errors="ignore"), places


def _joined_times(grid: Grid) -> tuple[xr.Dataset, pd.DataFrame]:
    """Make dimensions of the keys of several files. Give each field's place along those too."""
    first, fields, names = grid.leader.pieces[0], grid.fields, grid.names
    derived = [VALID] if START in first.coordinates and LEAD in fields else [START]
    dims = [
        key for key in fields if key not in derived or len(fields.columns.intersection(TIMES)) < 3
    ]
    keys = pd.concat([piece.keys for piece in grid.leader.pieces], ignore_index=True)
    dataset, places = _own_coordinates(first), pd.DataFrame(index=fields.index)
    timed = [first.array[name] for name in first.array.coords if first.file.roles[name] in TIMES]
    for axis in (*first.coordinates.values(), *timed):
        spent = [axis.name, *(bounds.name for bounds in first.file.linked(axis.name, "bounds"))]
        dataset = dataset.drop_vars(spent, errors="ignore").drop_dims(axis.dims, errors="ignore")
    for key in dims:
        places[names[key]], values = pd.factorize(fields[key], sort=True)
        stored = first.coordinates.get(key, xr.DataArray())
        if stored.dtype == object and key in TIMES:  # dates, which keep their calendar
            dates = np.hstack(
                [piece.by_field(piece.coordinates[key]) for piece in grid.leader.pieces]
            )
            values = pd.Series(dates).groupby(keys[key]).first()[values]
        is_converted = values.dtype.kind in "mM"
        attrs = {k: v for k, v in stored.attrs.items() if not (is_converted and k in _OF_NUMBERS)}
        dataset.coords[names[key]] = (names[key], values.to_numpy(), attrs)
    return dataset, places


def _add_periods(dataset: xr.Dataset, places: pd.DataFrame, grid: Grid) -> None:
    """Give bounds to the times or leads of periods, unless the input's own have been kept."""
    pieces, names = grid.leader.pieces, grid.names
    links = (v.encoding.get("bounds") for v in dataset.variables.values() if v.dtype.kind in "mMO")
    if BEGIN not in pieces[0].keys or any(link in dataset.variables for link in links):
        return
    fields, numbers, positions = grid.leader.where
    keys = pd.concat([piece.keys for piece in pieces], keys=range(len(pieces)))
    keys = keys.loc[list(zip(numbers, positions, strict=True))]
    name, times = names[VALID], keys[[VALID, BEGIN, END]]
    if name not in places and names.get(LEAD) in places and keys[LEAD].dtype.kind == "m":
        spans = times.sub(keys[START], axis=0)
        if (spans[VALID] == keys[LEAD]).all() and spans.groupby(VALID).nunique().max(
            axis=None
        ) == 1:
            name, times = names[LEAD], spans
    dims = [name] if name in places else [d for d in places if d in map(names.get, TIMES)]
    values = np.full([*(dataset.sizes[dim] for dim in dims), 3], "NaT", times.to_numpy().dtype)
    values[(*(places[dim][fields] for dim in dims), ...)] = (
        times.to_numpy() if dims else times.iloc[0]
    )
    if name not in places:
        dataset.coords[name] = dims, values[..., 0]
    dataset.coords[f"{name}_bounds"] = (*dims, "end"), values[..., 1:]
    dataset[name].encoding["bounds"] = f"{name}_bounds"


def _describe(dataset: xr.Dataset, roles: Mapping[str, str]) -> None:
    """Give coordinates the attributes and the types that CF 1.8 asks for."""
    bounded = {
        v.encoding.get("bounds", v.attrs.get("bounds")): n for n, v in dataset.variables.items()
    }
    for name, variable in dataset.variables.items():
        parent = dataset.variables[bounded.get(name, name)]
        links = parent.attrs | parent.encoding
        variable.attrs = {k: v for k, v in variable.attrs.items() if k not in _OF_THE_INPUT}
        encoding: dict[str, object] = {"_FillValue": None}
        if name not in bounded and links.get("bounds") in dataset.variables:
            encoding["bounds"] = links["bounds"]
        if holds_dates(variable) or variable.dtype.kind == "m":
            since = " since 1970-01-01" if holds_dates(variable) else ""
            encoding |= {"units": f"hours{since}", "dtype": "f8"}
        elif variable.dtype.kind in "iu":
            encoding["dtype"] = "i4" if np.abs(variable.values).max() < 2**31 else "f8"
        variable.encoding = encoding
        if name in bounded:
            variable.attrs = {}
            continue
        role, is_dated = roles.get(str(name)), "units" in encoding or "units" in variable.attrs
        if role in _DEGREE_UNITS:
            variable.attrs |= {"standard_name": role, "units": _DEGREE_UNITS[role]}
        elif role in ("y", "x") and variable.dims == (name,) and "standard_name" in variable.attrs:
            variable.attrs["axis"] = str(role).upper()
        elif role == PLACE and variable.dtype.kind in "OU":
            variable.attrs["cf_role"] = "timeseries_id"
        elif role in TIMES and is_dated:
            variable.attrs["standard_name"] = NAMES[role][0]
        if "grid_mapping_name" not in variable.attrs:
            variable.attrs.setdefault("long_name", str(name))
