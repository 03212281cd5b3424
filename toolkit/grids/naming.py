"""Variables as named columns: one for each member or level, joined across files that follow on."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

import xarray as xr

from toolkit.errors import ToolkitError
from toolkit.grids.conventions import role_of, units_of
from toolkit.grids.matching import keys_of
from toolkit.grids.units import are_same
from toolkit.grids.variables import Piece

_ALWAYS_SPLIT = {"quantile", "percentile"}


@dataclass(frozen=True)
class _Layer:
    """A piece at one place along the dimensions that become columns."""

    name: str
    labels: tuple[str, ...]
    is_member: bool
    piece: Piece


@dataclass
class Columns:
    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    families: dict[str, list[str]] = field(default_factory=dict)
    """The columns of each variable that was split."""
    ensembles: list[str] = field(default_factory=list)
    """The families that are members."""
    notes: list[str] = field(default_factory=list)


def name_columns(pieces: Sequence[Piece], wanted: Collection[str]) -> Columns:
    """Name the columns of whole variables. `wanted` has those that a model was fitted to."""
    gridded = [set(each.dims) for each in pieces if 0 < len(each.dims) < each.array.ndim]
    by_name, found = defaultdict[Hashable, list[_Layer]](list), Columns()
    for piece in pieces:
        by_name[piece.array.name] += _layers(piece, gridded, wanted)
    for layers in by_name.values():
        for variable in _distinct(layers, found.notes):
            _add(variable, found)
    return found


def _layers(
    piece: Piece, gridded: Sequence[set[Hashable]], wanted: Collection[str]
) -> Iterator[_Layer]:
    """Members become columns, and so do the levels of a dimension that some variables lack."""
    array, name = piece.array, str(piece.array.name)
    members = [key for key in [*piece.dims, *array.coords] if role_of(array[key]) == "member"][:1]

    def is_split(dim: Hashable) -> bool:
        own = [f"{name}_{label}_" for label in _labels(array[dim])] if wanted else []
        was_split = any(f"{each}{'' if members else '_'}".startswith((*own,)) for each in wanted)
        return was_split or dim in _ALWAYS_SPLIT or any(dim not in each for each in gridded)

    keys = [*filter(is_split, (dim for dim in piece.other_dims if dim not in members)), *members]
    for places in product(*(enumerate(_labels(array[key])) for key in keys)):
        pairs = zip(keys, places, strict=True)
        layer = array[{array[key].dims[0]: at for key, (at, _) in pairs if array[key].ndim}]
        labels = tuple(label for _, label in places)
        yield _Layer(name, labels, bool(members), replace(piece, array=layer))


def _labels(coordinate: xr.DataArray) -> list[str]:
    values = coordinate.values.ravel()
    return [f"{each:g}" if values.dtype.kind == "f" else str(each) for each in values]


def _distinct(layers: list[_Layer], notes: list[str]) -> Iterator[list[_Layer]]:
    """Tell apart the variables of one name, such as a forecast's rain and the observed.

    Each but the first takes its file's name too. A repeat of a constant field is dropped.
    """
    kinds = defaultdict(list)
    for each in layers:
        kinds[*each.piece.times, *each.piece.other_dims, each.is_member].append(each)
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
            yield [replace(each, name=new) for each in group]


def _without_overlap(alike: list[_Layer]) -> list[list[_Layer]]:
    by_file = defaultdict(list)
    for each in alike:
        by_file[each.piece.file].append(each)
    keys = keys_of([each.piece for each in alike if each.labels == alike[0].labels])
    if len(by_file) == 1 or not (len(keys) > 1 if keys.empty else keys.duplicated().any()):
        return [alike]
    if len(by_file) > 2 and not keys.empty:
        raise ToolkitError(
            f"Several files have {alike[0].name!r} at the same times. Leave out those that overlap "
            "or, if they hold different things, rename the variable in some."
        )
    return list(by_file.values())


def _add(layers: list[_Layer], found: Columns) -> None:
    first, by_labels = layers[0], defaultdict(list)
    for each in layers:
        by_labels[each.labels].append(each.piece)
        ours, theirs = units_of(first.piece.array), units_of(each.piece.array)
        if not are_same(ours, theirs):
            raise ToolkitError(
                f"{first.name!r} is in {ours!r} in {first.piece.file}, and in {theirs!r} in "
                f"{each.piece.file}. Convert one of them."
            )
    if len(by_labels) == 1 and _ALWAYS_SPLIT.isdisjoint(first.piece.array.coords):
        found.pieces[first.name] = by_labels[first.labels]
        return
    for labels, pieces in by_labels.items():
        column = "_".join([first.name, *labels])
        family = column.removesuffix(f"_{labels[-1]}") if first.is_member else first.name
        found.pieces[column] = pieces
        found.families.setdefault(family, []).append(column)
        if first.is_member and len(found.families[family]) == 2:
            found.ensembles.append(family)
