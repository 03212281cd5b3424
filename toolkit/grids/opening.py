"""From files and data sets to one `Grid`. Nothing but coordinates is read."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import xarray as xr
from xarray.backends import NetCDF4DataStore

from toolkit.errors import ToolkitError
from toolkit.grids import conventions
from toolkit.grids.grid import MAX_CELLS, MAX_FIELDS, MAX_VALUES, OTHER_FORMATS, Grid, refuse_beyond
from toolkit.grids.matching import match
from toolkit.grids.naming import name_columns
from toolkit.grids.space import Space, space_dims
from toolkit.grids.variables import TIMES, Piece, Variable


def read_grid(
    sources: Sequence[object], units: Mapping[str, str], wanted: Collection[str] = ()
) -> Grid:
    """Match the variables of some sources. With `wanted` columns, other variables are ignored."""
    stores: list[NetCDF4DataStore] = []
    try:
        opened = dict(_opened(each, k, len(sources), stores) for k, each in enumerate(sources, 1))
        return replace(_matched(opened, units, wanted), files=stores)
    finally:
        for each in stores:
            each.close()


def _matched(
    opened: Mapping[str, xr.Dataset], units: Mapping[str, str], wanted: Collection[str]
) -> Grid:
    files = {name: _decoded(name, dataset, units) for name, dataset in opened.items()}
    first, *others = files
    name = " and ".join(files) if len(others) < 2 else f"{first} and {len(others)} more"
    if stray := set(units).difference(*(each.variables for each in files.values())):
        raise ToolkitError(f"--units names {min(stray)!r}, which is not in {name}.")
    pieces = [each for file, dataset in files.items() for each in _pieces(file, dataset)]
    pieces = [each for each in pieces if _is_wanted(str(each.array.name), wanted)] or pieces
    if not pieces:
        raise ToolkitError(f"{name} has no variable of numbers.")
    _refuse_other_grids(pieces)
    _refuse_unclear_time(pieces)
    columns = name_columns(pieces, wanted)
    fields, positions, notes = match(columns.pieces)
    rows = len(fields) * pieces[0].space.size
    refuse_beyond(name, rows * len(columns.pieces), MAX_VALUES, "values")
    variables = {k: Variable(each, positions[k].to_numpy()) for k, each in columns.pieces.items()}
    return Grid(
        name=name,
        fields=fields,
        variables=variables,
        leader=variables[positions.columns[0]],
        families=columns.families,
        ensembles=columns.ensembles,
        notes=[*columns.notes, *notes],
    )


def _opened(
    source: object, number: int, count: int, stores: list[NetCDF4DataStore]
) -> tuple[str, xr.Dataset]:
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or f"variable_{number}")
    if isinstance(source, xr.Dataset):
        return "the data set" if count == 1 else f"data set {number}", source
    path = Path(str(source)).absolute()
    lazily = partial(xr.open_dataset, decode_cf=False, cache=False, create_default_indexes=False)
    try:
        if path.suffix in OTHER_FORMATS:
            return str(source), lazily(path)
        stores.append(NetCDF4DataStore.open(path))
        dataset = lazily(stores[-1])
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).splitlines()[0].rstrip(".")
        raise ToolkitError(f"{source} cannot be read as a grid: {cause}.") from error
    if stores[-1].format.startswith("NETCDF3") and path.stat().st_size < dataset.nbytes:
        raise ToolkitError(f"{source} is incomplete. Copy it again.")  # the rest would read as 0
    return str(source), dataset


def _decoded(name: str, dataset: xr.Dataset, units: Mapping[str, str]) -> xr.Dataset:
    for dim, size in dataset.sizes.items():  # as decoding loads each dimension's coordinate
        refuse_beyond(name, size, MAX_CELLS, f"values of {dim!r}")
    try:
        dataset = conventions.decoded(dataset, units)
    except (ValueError, OverflowError) as error:
        cause = str(error).partition(". ")[0]
        raise ToolkitError(f"{name}: {cause}. --units NAME=UNIT sets other units.") from error
    cells = math.prod(dataset.sizes[dim] for dim in space_dims(dataset))
    refuse_beyond(name, cells, MAX_CELLS, "cells in a field")
    for variable in dataset.data_vars.values():
        refuse_beyond(name, variable.size // max(cells, 1), MAX_FIELDS, "fields")
    return dataset


def _pieces(file: str, dataset: xr.Dataset) -> list[Piece]:
    space, arrays = Space.of(dataset), dataset.data_vars.values()
    return [Piece(file, a, space) for a in arrays if a.ndim and a.size and a.dtype.kind in "biuf"]


def _is_wanted(variable: str, columns: Collection[str]) -> bool:
    """A column's name may have a file or a mean before the variable's, and a member after it."""
    return any(re.search(rf"(^|[._]){re.escape(variable)}($|_)", name) for name in columns)


def _refuse_other_grids(pieces: list[Piece]) -> None:
    for piece in {each.file: each for each in pieces}.values():
        if difference := pieces[0].space.difference(piece.space):
            raise ToolkitError(
                f"{pieces[0].file} and {piece.file} are on different grids: {difference}. Regrid "
                "or crop one of them first."
            )


def _refuse_unclear_time(pieces: list[Piece]) -> None:
    """One dimension cannot be the start of the forecasts and the time of the observations."""
    roles = defaultdict(set)
    for piece, role in product(pieces, TIMES):
        if role in piece.times:
            roles[piece.file, piece.times[role].name].add(role)
    for (file, name), found in roles.items():
        if len(found) > 1:
            raise ToolkitError(
                f"{file}: {name!r} may be when each forecast starts, or when it is valid. Rename "
                "it to 'valid_time' for the second. For the first, give the forecasts a "
                "dimension of their own, 'init'."
            )
