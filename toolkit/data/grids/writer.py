"""Fields written one at a time on a grid's own coordinates: to a data set, or to CF NetCDF."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
import xarray as xr

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.data.grids.conventions import role_of
from toolkit.data.grids.grid import Grid
from toolkit.data.grids.variables import FileArray

QUANTILE = "quantile"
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

    def __init__(self, grid: Grid) -> None:
        self._leader, self._first = grid.leader, grid.leader.pieces[0]
        self._space = self._first.space
        self.dataset = _coordinates(grid.leader.pieces).assign_attrs(Conventions="CF-1.8")
        array = self._first.array
        self._dims = [*(dim for dim in self.dataset.dims if dim not in array.dims), *array.dims]
        self._sizes = {**array.sizes, **self.dataset.sizes}
        self._mapping = {k: v for k, v in array.encoding.items() if k == "grid_mapping"}
        self._arrays: dict[str, Array | netCDF4.Variable] = {}

    def write(self, part: Grid, outputs: Mapping[str, Output]) -> None:
        located = self._leader.locate(part.fields.index.to_numpy())
        places = [self._place(self._leader.pieces[n], at) for n, at in zip(*located, strict=True)]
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

    def _place(self, piece: FileArray, position: int) -> dict[Hashable, int]:
        index = np.unravel_index(position, piece.shape) if piece.dims else ()
        place: dict[Hashable, int] = dict(zip(piece.dims, map(int, index), strict=True))
        if len(self._leader.pieces) == 1:
            return place
        field, indexes = piece.array[place], self.dataset.indexes
        dims = [dim for dim in self._dims if dim not in self._space.dims]
        return {dim: int(indexes[dim].get_indexer(field[dim].values.ravel())[0]) for dim in dims}

    def _add_levels(self, levels: Sequence[float]) -> None:
        self.dataset.coords[QUANTILE] = (QUANTILE, list(levels), _OF_LEVELS)

    def _create(
        self, name: str, dims: Sequence[Hashable], attrs: Mapping[str, object]
    ) -> Array | netCDF4.Variable:
        values = np.full([self._sizes[dim] for dim in dims], np.nan, np.float32)
        self.dataset[name] = xr.Variable(dims, values, attrs, dict(self._mapping))
        return values


class NetcdfWriter(DatasetWriter):
    """xarray writes the coordinates, and each field then goes straight to the file."""

    def __init__(self, grid: Grid, path: Path) -> None:
        super().__init__(grid)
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
        variable = self.file.createVariable(
            name, "f4", [*map(str, dims)], "zlib", complevel=1, chunksizes=chunks, fill_value=np.nan
        )
        variable.set_var_chunk_cache(size=1)  # or finished fields would stay in memory
        others = [str(key) for key in self.dataset.coords if key not in self._sizes]
        located = {"coordinates": " ".join(others)} if others else {}
        variable.setncatts({**attrs, **located, **self._mapping})
        return variable


def _coordinates(pieces: Sequence[FileArray]) -> xr.Dataset:
    """The first file's coordinates, with the times of all."""
    first = pieces[0]
    dataset = first.array.coords.to_dataset().compute()
    spent = [n for n in dataset.coords if n == QUANTILE or role_of(dataset[n]) == "member"]
    if len(pieces) > 1:
        times = _joined_times(pieces)
        spent += [time.name for time in first.times.values() if time.name not in times.coords]
        dataset = dataset.drop_dims(first.dims).drop_vars(times.coords, errors="ignore")
        dataset = dataset.assign_coords(times.coords)
    dataset = dataset.drop_vars(spent, errors="ignore")
    for variable in dataset.variables.values():
        is_monthly = str(variable.encoding.get("units")).startswith("months")  # unwritable
        dated = {k: v for k, v in variable.encoding.items() if k in ("units", "calendar")}
        variable.encoding = {"_FillValue": None} | ({} if is_monthly else dated)
    return dataset


def _joined_times(pieces: Sequence[FileArray]) -> xr.Dataset:
    """A time that each file has as one value becomes a dimension."""
    first, joined = pieces[0], xr.Dataset()
    times = [time for role, time in first.times.items() if role != "valid" or len(first.times) < 3]
    for name in [*(time.name for time in times if not time.ndim), *first.dims]:
        if name not in first.array.coords:
            raise ToolkitError(f"{first.file}: {name!r} has no values by which to join the files.")
        values = np.unique(np.hstack([piece.array[name].values for piece in pieces]))
        joined.coords[name] = (name, values, first.array[name].attrs)
    return joined
