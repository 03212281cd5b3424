"""Grids as tables: telling an xarray object or a NetCDF file, and its columns."""

import sys
from collections.abc import Collection, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar, Union

import numpy as np
import pandas as pd
import pyarrow as pa

from toolkit.errors import ToolkitError
from toolkit.grids.grid import OTHER_FORMATS, Grid
from toolkit.tables.contents import Contents, ReadOptions

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

_Part: TypeAlias = Union[str, PathLike[str], "Dataset", "DataArray"]
Gridded: TypeAlias = _Part | Sequence[_Part] | Grid
Given = TypeVar("Given")
_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def open_grid(source: object, options: ReadOptions, wanted: Collection[str] = ()) -> Grid | None:
    """Open one gridded source, or a list of them. Any other source gives None."""
    if isinstance(source, Grid):
        return source
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not any(map(is_gridded, sources)):
        if len(sources) > 1 and all(isinstance(each, str | PathLike) for each in sources):
            raise ToolkitError(f"Only NetCDF files can be read together, and {sources[0]} is none.")
        if options.units:
            raise ToolkitError("--units is for NetCDF files and xarray data sets.")
        return None
    if strays := [each for each in sources if not is_gridded(each)]:
        raise ToolkitError(f"{strays[0]!s:.200} is no NetCDF file, or does not exist.")
    try:
        import netCDF4  # noqa: F401

        from toolkit.grids.opening import read_grid
    except ImportError as error:
        raise ToolkitError(
            "Grids need xarray and netCDF4. In the toolkit's folder, run: pip install '.[grids]'"
        ) from error
    return read_grid(sources, options.stated_units(), wanted)


def sampled(source: Given, options: ReadOptions) -> Given | Grid:
    """Of a large grid take a sample of the cells. Any other source stays as it is."""
    grid = open_grid(source, options)
    return grid.sample() if grid else source


def grid_contents(grid: Grid) -> Contents:
    """A grid's columns. Each is read when it is first asked for."""
    from toolkit.grids.conventions import NAMES

    names = grid.columns

    @cache
    def load_column(position: int) -> pa.Array | np.ndarray:
        values = grid.column(names[position])
        is_plain = not isinstance(values, pd.Categorical) and values.dtype.kind in "iuf"
        return values if is_plain else pa.array(values)

    roles: dict[str, str] = {**grid.space.names, **grid.names}  # type: ignore[dict-item]
    aliases = {alias: roles[role] for role in NAMES if role in roles for alias in NAMES[role]}
    start = int(grid.fields.index[0]) * len(grid.cells) + 1
    rows = range(start, start + len(grid))
    return Contents(
        names, load_column, rows, list(grid.notes), is_typed=True, grid=grid, aliases=aliases
    )


def is_gridded(source: object) -> bool:
    if not isinstance(source, str | PathLike):
        xarray = sys.modules.get("xarray")
        return xarray is not None and isinstance(source, xarray.Dataset | xarray.DataArray)
    path = Path(source)
    try:
        if path.suffix in OTHER_FORMATS or not path.is_file():  # a pipe can be read only once
            return path.suffix in OTHER_FORMATS and path.exists()
        with path.open("rb") as file:
            return file.read(4) in _NETCDF
    except OSError:  # which the reader of tables reports
        return False
