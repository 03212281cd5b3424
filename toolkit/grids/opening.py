"""From files and data sets to one `Grid`. Nothing but coordinates is read."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from toolkit.errors import ToolkitError
from toolkit.grids import conventions
from toolkit.grids.conventions import role_of, units_of
from toolkit.grids.grid import MAX_CELLS, MAX_FIELDS, MAX_VALUES, Grid, refuse_beyond
from toolkit.grids.matching import keys_of, match
from toolkit.grids.space import Space, space_dims
from toolkit.grids.units import are_same
from toolkit.grids.variables import TIMES, Piece, Variable
from toolkit.text import counted

_ALWAYS_COLUMNS = ("quantile", "percentile")


class _Slice(NamedTuple):
    """A piece, and its place along the dimensions that become columns."""

    variable: str
    labels: tuple[str, ...]
    is_member: bool
    piece: Piece


def read_grid(
    sources: Sequence[object], units: Mapping[str, str], wanted: Collection[str] = ()
) -> Grid:
    """Match the variables of some sources. With `wanted` columns, other variables are ignored."""
    opened = [_opened(source, number, len(sources)) for number, source in enumerate(sources, 1)]
    files = {name: _decoded(name, dataset, units) for name, dataset in opened}
    name = " and ".join(files) if len(files) < 3 else f"{[*files][0]} and {len(files) - 1} more"
    if stray := set(units).difference(*(each.variables for each in files.values())):
        raise ToolkitError(f"--units names {min(stray)!r}, which is not in {name}.")
    slices = [*_slices(files, wanted)]
    slices = [each for each in slices if _is_wanted(each.variable, wanted)] or slices
    if not slices:
        raise ToolkitError(f"{name} has no variable of numbers.")
    first = slices[0].piece
    for piece in {each.piece.file: each.piece for each in slices}.values():
        if difference := first.space.difference(piece.space):
            raise ToolkitError(
                f"{first.file} and {piece.file} are on different grids: {difference}. Regrid or "
                "crop one of them first."
            )
    columns, families, ensembles, notes = _columns(slices)
    _refuse_unclear_time([pieces[0] for pieces in columns.values()])
    fields, positions, said = match(columns)
    cells = math.prod(first.space.shape)
    refuse_beyond(name, len(fields) * cells * len(columns), MAX_VALUES, "values")
    variables = {key: Variable(columns[key], positions[key].to_numpy()) for key in columns}
    leader = variables[positions.columns[0]]
    own = [each for (_, each), source in zip(opened, sources, strict=True) if each is not source]
    return Grid(name, fields, variables, leader, families, ensembles, notes + said, own)


def _opened(source: object, number: int, count: int) -> tuple[str, xr.Dataset]:
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or f"variable_{number}")
    if isinstance(source, xr.Dataset):
        return "the data set" if count == 1 else f"data set {number}", source
    try:
        return str(source), xr.open_dataset(
            Path(str(source)), decode_cf=False, cache=False, create_default_indexes=False
        )
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).splitlines()[0].rstrip(".")
        raise ToolkitError(f"{source} cannot be read as a grid: {cause}.") from error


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
        refuse_beyond(name, variable.size, MAX_VALUES, "values")
        refuse_beyond(name, variable.size // max(cells, 1), MAX_FIELDS, "fields")
    return dataset


def _is_wanted(variable: str, wanted: Collection[str]) -> bool:
    return any(
        f"_{variable}_" in f"_{name.replace('.', '_')}_".replace(".", "_") for name in wanted
    )


def _slices(files: Mapping[str, xr.Dataset], wanted: Collection[str]) -> Iterator[_Slice]:
    """Members become columns, and so do the levels of a dimension that some variables lack."""
    pieces = [
        Piece(name, array, space)
        for name, dataset in files.items()
        for space in [Space.of(dataset)]
        for array in dataset.data_vars.values()
        if array.ndim and array.size and array.dtype.kind in "biuf"
    ]
    shared = [
        set(each.dims) for each in pieces if each.dims and set(each.array.dims) > {*each.dims}
    ]
    for piece in pieces:
        array, name = piece.array, str(piece.array.name)
        timed = {dim for each in piece.times.values() for dim in each.dims}
        members = [key for key in {*piece.dims, *array.coords} if role_of(array[key]) == "member"]
        is_split = bool(wanted) and name not in wanted
        split = [
            dim
            for dim in piece.dims
            if dim not in timed
            and dim not in members
            and (dim in _ALWAYS_COLUMNS or is_split or any(dim not in each for each in shared))
        ]
        split += members[:1]
        for place in product(*(range(array[key].size) for key in split)):
            index = {
                array[k].dims[0]: at for k, at in zip(split, place, strict=True) if array[k].ndim
            }
            labels = tuple(_label(array, key, at) for key, at in zip(split, place, strict=True))
            yield _Slice(name, labels, bool(members), Piece(piece.file, array[index], piece.space))


def _label(array: xr.DataArray, key: Hashable, place: int) -> str:
    value = array[key].values.flat[place]
    return f"{value:g}" if array[key].dtype.kind == "f" else str(value)


def _columns(
    slices: list[_Slice],
) -> tuple[dict[str, list[Piece]], dict[str, list[str]], list[str], list[str]]:
    """Name the columns. Also give those of each split variable, the ensembles, and notes."""
    renamed = _renamed(slices)
    by_label: dict[str, dict[tuple[str, ...], list[_Slice]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for each in slices:
        if (name := renamed.get((each.variable, each.piece.file), each.variable)) is not None:
            by_label[name][each.labels].append(each)
    columns, families, ensembles = {}, defaultdict(list), []
    for name, labelled in by_label.items():
        for labels, (first, *others) in labelled.items():
            is_alone = len(labelled) == 1 and not set(_ALWAYS_COLUMNS) & {*first.piece.array.coords}
            column = name if is_alone else "_".join([name, *labels])
            columns[column] = _in_one_unit([each.piece for each in (first, *others)])
            # Each level of an ensemble is an ensemble of its own.
            family = "_".join([name, *labels[:-1]]) if first.is_member else name
            if not is_alone:
                families[family].append(column)
                ensembles += [family] if first.is_member and family not in ensembles else []
    notes = [f"{old!r} in {file} is called {new!r}." for (old, file), new in renamed.items() if new]
    ensembles = [name for name in ensembles if len(families[name]) > 1]
    return columns, dict(families), ensembles, notes[:1] + _and_more(notes[1:])


def _and_more(notes: list[str]) -> list[str]:
    return notes if len(notes) < 3 else [f"{counted(len(notes), 'more name')} changed likewise."]


def _renamed(slices: list[_Slice]) -> dict[tuple[str, str], str | None]:
    """Files that follow each other make one variable. Those that overlap keep theirs apart.

    The later one then takes its file's name, or None if it only repeats a constant field.
    """
    by_name: dict[str, dict[str, _Slice]] = defaultdict(dict)
    for each in slices:
        by_name[each.variable].setdefault(each.piece.file, each)
    renamed: dict[tuple[str, str], str | None] = {}
    for name, by_file in by_name.items():
        kinds = defaultdict(list)
        for each in by_file.values():
            kinds[*each.piece.keys(), each.is_member].append(each)
        groups = [group for alike in kinds.values() for group in _apart(name, alike)]
        for group in groups[1:]:
            piece, first = group[0].piece, groups[0][0].piece
            is_repeat = not (piece.dims or piece.times) and piece.array.equals(first.array)
            stem = Path(piece.file).stem.replace("data set ", "set")
            new = None if is_repeat else f"{stem}.{name}"
            renamed |= {(name, each.piece.file): new for each in group}
    return renamed


def _apart(name: str, alike: list[_Slice]) -> list[list[_Slice]]:
    by_label = defaultdict(list)
    for each in alike:
        by_label[each.labels].append(each.piece)
    keys = [keys_of(pieces) for pieces in by_label.values() if len(pieces) > 1]
    if not any(each.empty or each.duplicated().any() for each in keys):
        return [alike]
    if len(alike) > 2 and not keys[0].empty:
        raise ToolkitError(
            f"Several files have {name!r} at the same times. Leave out those that overlap or, if "
            "they hold different things, rename the variable in some."
        )
    return [[each] for each in alike]


def _in_one_unit(pieces: list[Piece]) -> list[Piece]:
    first = pieces[0]
    for each in pieces:
        if not are_same(units_of(first.array), units_of(each.array)):
            raise ToolkitError(
                f"{first.array.name!r} is in {units_of(first.array)!r} in {first.file}, and in "
                f"{units_of(each.array)!r} in {each.file}. Convert one of them."
            )
    return pieces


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
