"""From files and data sets to one `Grid` of named columns. Nothing but coordinates is read."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path

import xarray as xr
from xarray.backends import NetCDF4DataStore

from toolkit.core.errors import ToolkitError
from toolkit.data.grids import conventions
from toolkit.data.grids.conventions import Geometry, role_of, space_dims, units_of
from toolkit.data.grids.grid import (
    MAX_CELLS,
    MAX_FIELDS,
    MAX_VALUES,
    OTHER_FORMATS,
    Grid,
    are_same,
    refuse_beyond,
)
from toolkit.data.grids.variables import TIMES, FileArray, Variable, keys_of, match
from toolkit.data.identity import InUse

_ALWAYS_SPLIT = {"quantile", "percentile"}


@dataclass(frozen=True)
class _Layer:
    """A piece at one place along the dimensions that become columns."""

    name: str
    labels: tuple[str, ...]
    is_member: bool
    piece: FileArray


@dataclass
class _Columns:
    pieces: dict[str, list[FileArray]] = field(default_factory=dict)
    families: dict[str, list[str]] = field(default_factory=dict)
    """The columns of each variable that was split."""
    ensembles: list[str] = field(default_factory=list)
    """The families that are members."""
    notes: list[str] = field(default_factory=list)


def _name_columns(pieces: Sequence[FileArray], wanted: Collection[str]) -> _Columns:
    """Name the columns of whole variables. `wanted` has those that a model was fitted to."""
    gridded = [set(piece.dims) for piece in pieces if 0 < len(piece.dims) < piece.array.ndim]
    by_name, columns = defaultdict[Hashable, list[_Layer]](list), _Columns()
    for piece in pieces:
        by_name[piece.array.name] += _layers(piece, gridded, wanted)
    for layers in by_name.values():
        for variable in _distinct(layers, columns.notes):
            _add(variable, columns)
    return columns


def _layers(
    piece: FileArray, gridded: Sequence[set[Hashable]], wanted: Collection[str]
) -> Iterator[_Layer]:
    """Members become columns, and so do the levels of a dimension that some variables lack."""
    array, name = piece.array, str(piece.array.name)
    members = [key for key in [*piece.dims, *array.coords] if role_of(array[key]) == "member"][:1]

    def is_split(dim: Hashable) -> bool:
        ending = "" if members else "_"
        prefixes = [f"{name}_{label}_" for label in _labels(array[dim])] if wanted else []
        was_split = any(f"{column}{ending}".startswith(tuple(prefixes)) for column in wanted)
        return was_split or dim in _ALWAYS_SPLIT or any(dim not in dims for dims in gridded)

    keys = [*filter(is_split, (dim for dim in piece.other_dims if dim not in members)), *members]
    for places in product(*(enumerate(_labels(array[key])) for key in keys)):
        pairs = zip(keys, places, strict=True)
        layer = array[{array[key].dims[0]: at for key, (at, _) in pairs if array[key].ndim}]
        labels = tuple(label for _, label in places)
        yield _Layer(name, labels, bool(members), replace(piece, array=layer))


def _labels(coordinate: xr.DataArray) -> list[str]:
    values = coordinate.values.ravel()
    return [f"{value:g}" if values.dtype.kind == "f" else str(value) for value in values]


def _distinct(layers: list[_Layer], notes: list[str]) -> Iterator[list[_Layer]]:
    """Tell apart the variables of one name, such as a forecast's rain and the observed.

    Each but the first takes its file's name too. A repeat of a constant field is dropped.
    """
    kinds = defaultdict(list)
    for layer in layers:
        kinds[*layer.piece.times, *layer.piece.other_dims, layer.is_member].append(layer)
    first, *others = (group for alike in kinds.values() for group in _without_overlap(alike))
    yield first
    for group in others:
        old, piece = group[0].name, group[0].piece
        if (
            piece.dims
            or piece.times
            or not piece.array.variable.equals(first[0].piece.array.variable)
        ):
            new = f"{Path(piece.file).stem.replace('data set ', 'set')}.{old}"
            notes.append(f"{old!r} in {piece.file} is called {new!r}.")
            yield [replace(layer, name=new) for layer in group]


def _without_overlap(alike: list[_Layer]) -> list[list[_Layer]]:
    by_file = defaultdict(list)
    for layer in alike:
        by_file[layer.piece.file].append(layer)
    keys = keys_of([layer.piece for layer in alike if layer.labels == alike[0].labels])
    if len(by_file) == 1 or not (len(keys) > 1 if keys.empty else keys.duplicated().any()):
        return [alike]
    if len(by_file) > 2 and not keys.empty:
        raise ToolkitError(
            f"Several files have {alike[0].name!r} at the same times. Leave out those that overlap "
            "or, if they hold different things, rename the variable in some."
        )
    return list(by_file.values())


def _add(layers: list[_Layer], columns: _Columns) -> None:
    first, by_labels = layers[0], defaultdict(list)
    for layer in layers:
        by_labels[layer.labels].append(layer.piece)
        ours, theirs = units_of(first.piece.array), units_of(layer.piece.array)
        if not are_same(ours, theirs):
            raise ToolkitError(
                f"{first.name!r} is in {ours!r} in {first.piece.file}, and in {theirs!r} in "
                f"{layer.piece.file}. Convert one of them."
            )
    if len(by_labels) == 1 and _ALWAYS_SPLIT.isdisjoint(first.piece.array.coords):
        columns.pieces[first.name] = by_labels[first.labels]
        return
    for labels, pieces in by_labels.items():
        column = "_".join([first.name, *labels])
        family = column.removesuffix(f"_{labels[-1]}") if first.is_member else first.name
        columns.pieces[column] = pieces
        columns.families.setdefault(family, []).append(column)
        if first.is_member and len(columns.families[family]) == 2:
            columns.ensembles.append(family)


def read_grid(sources: Sequence[object], units: Mapping[str, str], in_use: InUse) -> Grid:
    """Match the variables of some sources. With `wanted` columns, other variables are ignored."""
    stores: list[NetCDF4DataStore] = []
    wanted = () if in_use.takes_rest or in_use.observed else in_use.others
    try:
        datasets = dict(
            _open(source, number, len(sources), stores) for number, source in enumerate(sources, 1)
        )
        return replace(_match_variables(datasets, units, wanted), files=stores)
    finally:
        for store in stores:
            store.close()


def _match_variables(
    opened: Mapping[str, xr.Dataset], units: Mapping[str, str], wanted: Collection[str]
) -> Grid:
    files = {name: _decode(name, dataset, units) for name, dataset in opened.items()}
    first, *others = files
    name = " and ".join(files) if len(others) < 2 else f"{first} and {len(others)} more"
    if stray := set(units).difference(*(dataset.variables for dataset in files.values())):
        raise ToolkitError(f"--units names {min(stray)!r}, which is not in {name}.")
    pieces = [piece for file, dataset in files.items() for piece in _pieces(file, dataset)]
    pieces = [piece for piece in pieces if _is_wanted(str(piece.array.name), wanted)] or pieces
    if not pieces:
        raise ToolkitError(f"{name} has no variable of numbers.")
    _refuse_other_grids(pieces)
    _refuse_unclear_time(pieces)
    columns = _name_columns(pieces, wanted)
    fields, positions, notes = match(columns.pieces)
    rows = len(fields) * pieces[0].space.size
    refuse_beyond(name, rows * len(columns.pieces), MAX_VALUES, "values")
    variables = {
        column: Variable(parts, positions[column].to_numpy())
        for column, parts in columns.pieces.items()
    }
    return Grid(
        name=name,
        fields=fields,
        variables=variables,
        leader=variables[positions.columns[0]],
        families=columns.families,
        ensembles=columns.ensembles,
        notes=[*columns.notes, *notes],
    )


def _open(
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


def _decode(name: str, dataset: xr.Dataset, units: Mapping[str, str]) -> xr.Dataset:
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


def _pieces(file: str, dataset: xr.Dataset) -> list[FileArray]:
    space, arrays = Geometry.of(dataset), dataset.data_vars.values()
    return [
        FileArray(file, a, space) for a in arrays if a.ndim and a.size and a.dtype.kind in "biuf"
    ]


def _is_wanted(variable: str, columns: Collection[str]) -> bool:
    """A column's name may have a file or a mean before the variable's, and a member after it."""
    return any(re.search(rf"(^|[._]){re.escape(variable)}($|_)", name) for name in columns)


def _refuse_other_grids(pieces: list[FileArray]) -> None:
    for piece in {piece.file: piece for piece in pieces}.values():
        if difference := pieces[0].space.difference(piece.space):
            raise ToolkitError(
                f"{pieces[0].file} and {piece.file} are on different grids: {difference}. Regrid "
                "or crop one of them first."
            )


def _refuse_unclear_time(pieces: list[FileArray]) -> None:
    """One dimension cannot be the start of the forecasts and the time of the observations."""
    roles = defaultdict(set)
    for piece, role in product(pieces, TIMES):
        if role in piece.times:
            roles[piece.file, piece.times[role].name].add(role)
    for (file, name), meanings in roles.items():
        if len(meanings) > 1:
            raise ToolkitError(
                f"{file}: {name!r} may be when each forecast starts, or when it is valid. Rename "
                "it to 'valid_time' for the second. For the first, give the forecasts a "
                "dimension of their own, 'init'."
            )
