"""The cells or stations of a variable, and those that several variables share."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import counted, listed
from toolkit.data.grids.conventions import NAMES, File, units_of
from toolkit.data.identity import ABSENT, PLACE, TIMES, place_labels, refuse_misplaced
from toolkit.data.stations import MOST_MOVED, nearest_cells

DEGREES = ("latitude", "longitude")
_AXES = (*DEGREES, "y", "x")
_SAME_PLACE = 0.02  # of the step between cells


@dataclass(frozen=True, eq=False)
class Geometry:
    """The cells of a variable's fields, in one order whichever way its file runs."""

    source: str
    dims: tuple[Hashable, ...]
    """Those of y and x. A list of stations has one, and a single place none."""
    order: tuple[Array, ...]
    """Along each, the file's positions in rising order."""
    stored: xr.Dataset
    """The coordinates, as the file has them."""
    names: dict[str, str]
    """Of the coordinates that have a role."""
    mapping: dict[Hashable, object]
    """The attributes of the projection."""
    stated_areas: Array | None = None
    alias: str | None = None
    """The coordinate of the stations' names, where their own only counts them."""
    marks: pd.DataFrame | None = None
    """Their other numbers in that case, such as a code or an easting, by that count."""

    @classmethod
    def of(cls, file: File, array: xr.DataArray, dims: tuple[Hashable, ...]) -> Self:
        stored, names = xr.Dataset(), dict[str, str]()
        for name, coordinate in array.coords.variables.items():
            role, others = file.roles[name], set(coordinate.dims) - set(dims)
            if dims and not set(dims) <= set(array.dims) and role in (PLACE, *DEGREES):
                coordinate = coordinate.set_dims(dims)  # the scalars of a file of one station
            if set(coordinate.dims) & set(dims) and (role in _AXES or not others):
                stored.coords[name] = _fixed(file, name, coordinate, others)
        for name in sorted(stored.coords, key=lambda name: _rank(name, stored[name])):
            if (role := file.roles[name]) and role in (*_AXES, PLACE):
                names.setdefault(role, str(name))
        if len(dims) == 1 and not names and (ids := _identifiers(file, array, dims)) is not None:
            stored.coords[ids.name], names[PLACE] = ids.variable, str(ids.name)
        if len(dims) == 1 and dims[0] in stored.coords and not file.roles[dims[0]]:
            names.setdefault(PLACE, str(dims[0]))
        axes = {role: _comparable(stored[name].variable, role) for role, name in names.items()}
        if len(dims) == 2 and "latitude" in axes and axes["latitude"].ndim == 2:
            dims = tuple(sorted(dims, key=lambda dim: -abs(_rise(axes["latitude"], dim))))
        order = tuple(_order(dim, array.sizes.get(dim, 1), stored, axes, dims) for dim in dims)
        mappings = file.linked(array.name, "grid_mapping")
        space = cls(file.name, dims, order, stored, names, mappings[0].attrs if mappings else {})
        if len(dims) == 1 and _is_counted(space):
            ids = _identifiers(file, array, dims)
            if ids is not None and (file.roles.get(ids.name) or ids.dtype.kind in "SUO"):
                stored.coords[ids.name] = ids.variable
                space = replace(space, alias=str(ids.name))
            along = {n: v for n, v in file.dataset.variables.items() if v.dims == dims}
            marks = {n: v.values for n, v in along.items() if n != array.name}
            counts = place_labels(stored[names[PLACE]].values)
            space = replace(space, marks=pd.DataFrame(marks, counts).select_dtypes("number"))
        return replace(space, stated_areas=_stated_areas(file, array, space))

    @property
    def aliases(self) -> Array | None:
        return self.coordinates[self.alias] if self.alias else None

    @property
    def counters(self) -> list[str]:
        """Name what only counts the stations of a file that has other ways to tell them apart."""
        if len(self.dims) != 1 or (_is_counted(self) and not (self.alias or self.degrees)):
            return []
        own = [self.names[PLACE]] if _is_counted(self) else []
        along = self.coordinates.get(dim := str(self.dims[0]))
        is_count = along is not None and _are_counts(pd.Index(place_labels(along)))
        return own + [dim] * (is_count and dim != self.names.get(PLACE))

    @property
    def is_known_by_place(self) -> bool:
        """Whether these are stations that only their latitudes and longitudes identify."""
        is_nameless = PLACE not in self.names or _is_counted(self)
        return len(self.dims) == 1 and bool(self.degrees) and is_nameless

    def in_order(self, variable: xr.Variable) -> Array:
        """Give a coordinate's values in the cells' order, with an axis for each of `dims`."""
        ordered = variable.isel(
            dict(zip(self.dims, self.order, strict=True)), missing_dims="ignore"
        )
        return ordered.set_dims(self.dims).transpose(*self.dims).values

    @cached_property
    def coordinates(self) -> dict[str, Array]:
        """In the cells' order. Longitudes run from -180 to 180."""
        roles = {name: role for role, name in self.names.items()}
        return {
            str(name): self.in_order(_comparable(variable, roles.get(str(name))))
            for name, variable in self.stored.variables.items()
        }

    @property
    def shape(self) -> tuple[int, int]:
        *_, rows, columns = 1, 1, *map(len, self.order)
        return rows, columns

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axis(self, role: str) -> Array | None:
        return self.coordinates[self.names[role]] if role in self.names else None

    @property
    def is_bare(self) -> bool:
        """Whether its coordinates, if it has any, only count its cells."""
        return all(np.array_equal(c, np.arange(c.size)) for c in self.stored.coords.values())

    @property
    def axes(self) -> list[str]:
        """Name what places a grid's rows, and what its columns."""
        return [
            self.names.get(degrees) or self.names.get(axis) or str(dim)
            for degrees, axis, dim in zip(DEGREES, "yx", self.dims, strict=True)
        ]

    @property
    def degrees(self) -> list[Array]:
        """The latitudes and the longitudes, if it has both."""
        has_both = self.names.keys() >= set(DEGREES)
        return [self.coordinates[self.names[role]] for role in DEGREES] if has_both else []

    @property
    def is_latitude_longitude(self) -> bool:
        """Whether rows are parallels and columns are meridians."""
        if len(self.dims) < 2 or not self.degrees:
            return False
        return not (np.ptp(self.degrees[0], axis=1).any() or np.ptp(self.degrees[1], axis=0).any())

    @cached_property
    def wraps(self) -> bool:
        if not self.is_latitude_longitude:
            return False
        steps = np.diff(self.degrees[1][0], append=self.degrees[1][0, 0]) % 360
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
        """Give each cell's area, with a mean of one, where it is stated or follows from degrees."""
        areas = self.stated_areas
        if areas is None and self.is_latitude_longitude:
            areas = np.outer(*self.sides)
        if areas is None:
            return None
        areas = np.broadcast_to(np.nan_to_num(areas.astype(float)), self.shape).ravel()
        return np.asarray(areas / areas.mean())

    @property
    def sides(self) -> list[Array]:
        """The relative areas of the rows and of the columns, by their spacing in degrees."""
        lat, lon = self.degrees[0][:, 0].astype(float), self.degrees[1][0].astype(float)
        return [np.cos(np.radians(lat)) * _widths(lat), _widths(lon)]

    def arranged(self, fields: Array) -> Array:
        """Turn fields whose last axes are the file's `dims` into fields by cells."""
        for axis, order in enumerate(self.order, 1):
            fields = fields if (np.diff(order) == 1).all() else fields.take(order, axis)
        return fields.reshape(len(fields), -1)

    def as_in_file(self, field: Array) -> Array:
        """Undo `arranged`, for one field."""
        return field.reshape([*map(len, self.order)])[np.ix_(*map(np.argsort, self.order))]

    def difference(self, other: "Geometry") -> str | None:
        """Say how another variable's cells differ from these, if they do."""
        if self.shape != other.shape:
            return "they have {} by {} and {} by {} cells".format(*self.shape, *other.shape)
        aliases = [space.aliases for space in (self, other) if space.aliases is not None]
        if aliases and _differ(aliases[0], aliases[-1], False).any():
            return "their stations have other names"
        pairs = {name: other.names.get(role) for role, name in self.names.items()}
        pairs |= {str(dim): str(dim) for dim in self.dims if dim not in pairs}
        if self.degrees and other.degrees and len(self.dims) == 2:  # which outrank any projection
            pairs = {self.names[role]: other.names[role] for role in DEGREES}
        else:
            for key in sorted(map(str, self.mapping.keys() & other.mapping.keys())):
                ours, theirs = np.asarray(self.mapping[key]), np.asarray(other.mapping[key])
                is_telling = ours.dtype.kind in "iuf" or key == "grid_mapping_name"
                if (
                    is_telling
                    and _differ(ours, theirs, "longitude" in key or "meridian" in key).any()
                ):
                    return f"their projections' {key!r} is {ours} in one, and {theirs} in the other"
        if len(self.dims) == len(other.dims) == 2 and not any(
            name in self.coordinates and pairs[name] in other.coordinates for name in pairs
        ):  # as a raster's y and x may be degrees
            pairs = dict(zip(self.axes, other.axes, strict=True))
        for name, counterpart in pairs.items():
            if name in self.coordinates and counterpart in other.coordinates:
                axes = self.coordinates[name], other.coordinates[counterpart]
                steps = (
                    [np.abs(np.diff(axes[0], axis=k)) for k in (0, 1)]
                    if len(self.dims) == 2 and axes[0].dtype.kind == "f"
                    else []
                )
                step = max((np.nanmedian(along) for along in steps if along.size), default=0)
                ours, theirs = (axis.ravel() for axis in np.broadcast_arrays(*axes))
                differs = _differ(ours, theirs, name == self.names.get("longitude"), step)
                if differs.any():
                    first = differs.argmax()
                    return f"{name!r} is {ours[first]!s} in one, and {theirs[first]!s} in the other"
        return None


def _fixed(file: File, name: Hashable, axis: xr.Variable, others: set[Hashable]) -> xr.Variable:
    """WRF repeats its coordinates at each time. Those of a moving nest or a ship change."""
    ends = {dim: np.unique(np.linspace(0, axis.sizes[dim] - 1, 9).astype(int)) for dim in others}
    some = axis.isel(ends).compute()
    if others and ((some.max(others) - some.min(others)) > MOST_MOVED).any():
        raise ToolkitError(
            f"{file.name}: {name!r} changes with {listed(others)}, and places that move are not "
            "read. Take the other file's values along the track first, into one table."
        )
    return some.max(others, keep_attrs=True) if others else some


def _differ(ours: Array, theirs: Array, is_longitude: bool, step: float = 0) -> Array:
    if not {ours.dtype.kind, theirs.dtype.kind} <= set("iuf"):
        return np.asarray(ours.astype(str) != theirs.astype(str))
    gaps = np.abs(ours.astype(float) - theirs)
    gaps = np.minimum(gaps, np.abs(360 - gaps)) if is_longitude else gaps
    return np.asarray(
        gaps > (_SAME_PLACE * step or 1e-4 + 1e-7 * np.abs(ours) * (ours.dtype.kind == "f"))
    )


def space_dims(file: File, array: xr.DataArray) -> tuple[Hashable, ...]:
    """Find the dimensions of y and x. Failing any sign, they are the last that have no role."""
    names, roles = list(dict.fromkeys([*array.coords, *array.dims])), file.roles
    timed = [array[name].dims for name in names if roles[name] in TIMES]
    free = [dim for dim in array.dims if (dim,) not in timed]
    for wanted in (DEGREES, ("y", "x"), (PLACE,)):
        axes = [array[name] for role in wanted for name in names if roles[name] == role]
        if dims := [dim for axis in axes for dim in axis.dims if dim in free]:
            return tuple(dict.fromkeys(dims))[-2:]
    if any(roles[name] == PLACE and not array[name].ndim for name in names):
        return (PLACE,)
    return tuple(dim for dim in free if roles[dim] is None)[-2:]


def _identifiers(
    file: File, array: xr.DataArray, dims: tuple[Hashable, ...]
) -> xr.DataArray | None:
    """Find the distinct words or whole numbers that name some stations, and do not count them."""
    names = sorted(file.dataset.variables, key=lambda name: file.roles.get(name) != PLACE)
    for name in [*dims, *names] if array.ndim > 1 else ():
        ids = file.dataset[name]
        if ids.dims == dims and ids.dtype.kind in "iuSUO" and units_of(ids) in (None, "1"):
            labels = pd.Index(place_labels(ids.values))
            if labels.is_unique and not _are_counts(labels):
                return ids.compute()
    return None


def _are_counts(labels: pd.Index) -> bool:
    return {*labels} <= {*map(str, range(len(labels) + 1))}


def _rank(name: Hashable, coordinate: xr.DataArray) -> tuple[bool, int]:
    """A declared identifier comes first, and a station's number before its name."""
    return "cf_role" not in coordinate.attrs, [*NAMES[PLACE], name].index(name)


def _comparable(coordinate: xr.Variable, role: str | None) -> xr.Variable:
    if role != "longitude":
        return coordinate.to_base_variable()
    degrees = coordinate.values  # 180 is -180, even if rounding has left it a little short
    return xr.Variable(coordinate.dims, np.where(degrees > 179.9999, degrees - 360, degrees))


def _rise(coordinate: xr.Variable, dim: Hashable) -> float:
    """The usual step along a dimension, which the date line does not disturb."""
    steps = np.diff(coordinate.values, axis=coordinate.dims.index(dim))
    return float(np.nanmedian(steps)) if steps.size else 0.0


def _widths(degrees: Array) -> Array:
    steps = np.gradient(np.unwrap(degrees, period=360)) if len(degrees) > 1 else np.ones(1)
    usual = np.median(steps)  # from which single precision strays a little
    return np.where(np.abs(steps - usual) < 1e-4, 1, steps / usual)


def _order(
    dim: Hashable,
    size: int,
    stored: xr.Dataset,
    axes: dict[str, xr.Variable],
    dims: Sequence[Hashable],
) -> Array:
    guide = axes.get(DEGREES[dims.index(dim)] if len(dims) == 2 else PLACE)
    if guide is None or dim not in guide.dims:
        return np.argsort(stored[dim].values, kind="stable") if dim in stored else np.arange(size)
    if guide.ndim == 2:
        return np.arange(size)[:: -1 if _rise(guide, dim) < 0 else 1]
    order = np.argsort(guide.values, kind="stable")
    if dim != dims[0]:  # a region may straddle the date line, so it starts after its widest gap
        gaps = np.diff(guide.values[order], prepend=guide.values.max() - 360)
        order = np.roll(order, -gaps.argmax() if gaps.max() > 1.5 * gaps[0] else 0)
    return order


def _stated_areas(file: File, array: xr.DataArray, space: Geometry) -> Array | None:
    for measure in file.linked(array.name, "cell_measures"):
        if set(measure.dims) == set(space.dims):
            return space.in_order(measure.variable)
    bounds = [file.linked(space.names.get(role), "bounds") for role in DEGREES]
    if {axis[0].ndim for axis in bounds if axis} != {2} or not space.is_latitude_longitude:
        return None
    sides = space.sides
    for k in (k for k in (0, 1) if bounds[k]):
        ends = bounds[k][0].transpose(space.dims[k], ...).values.astype(float)[space.order[k]]
        ends = np.unwrap(ends, period=360) if k else np.sin(np.radians(ends.clip(-90, 90)))
        sides[k] = np.ptp(ends, axis=1)
    return np.outer(*sides)


def shared_space(
    needed: Sequence[Sequence[Geometry]], optional: Sequence[Geometry], notes: list[str]
) -> tuple[Geometry, dict[Geometry, Array]]:
    """Find the places that all the `needed` variables have, each in any of its files.

    Give too where those lie among the cells of each geometry that has others.
    """
    spaces = list(dict.fromkeys([*(space for files in needed for space in files), *optional]))
    first, lists = spaces[0], [space for space in spaces if len(space.dims) == 1]
    unlike = [space for space in spaces if first.difference(space)]
    if not lists or not all(space.dims for space in spaces):
        if unlike:
            raise ToolkitError(
                f"{first.source} and {unlike[0].source} are on different grids: "
                f"{first.difference(unlike[0])}. Crop one, or regrid it onto the other with CDO "
                "(cdo remapcon) or xESMF."
            )
        stated = [space.stated_areas for space in spaces if space.stated_areas is not None]
        placed = [space for space in spaces if not space.is_bare]
        bare = [space for space in spaces if not space.coordinates]
        if placed and bare:
            raise ToolkitError(
                f"The cells of {bare[0].source} have no coordinates, so rows may run either way. "
                f"Give it coordinates or, to pair by position, drop those of {placed[0].source}."
            )
        return replace(first, stated_areas=stated[0]) if stated else first, {}
    if not unlike and len(lists) == len(spaces) and len({frozenset(s.names) for s in spaces}) == 1:
        if not first.names and len({space.source for space in spaces}) > 1:
            notes.append("The files name no stations, so their values meet by position.")
        _refuse_misnumbered(lists)
        return first, {}
    labels = dict(zip(lists, _station_labels(lists), strict=True))
    _refuse_misnumbered([space for space in lists if _are_counts(labels[space])])
    tables = {space: _station_table(space, labels[space]) for space in lists}
    located = {space.source: tables[space][list(DEGREES)] for space in lists if space.degrees}
    for ours, theirs in pairwise(located):
        refuse_misplaced(located[ours], located[theirs], f"{ours} and {theirs}")
    table = pd.concat(tables.values()).groupby(level=0, sort=False).first()
    is_shared = np.ones(len(table), bool)
    for files in (files for files in needed if files[0] in labels):
        is_shared &= table.index.isin(np.concatenate([labels[space] for space in files]))
    if not is_shared.any():
        examples = " and ".join(f"{labels[s][0]!r} in {s.source}" for s in (lists[0], lists[-1]))
        raise ToolkitError(
            f"The files have no station in common: they start with {examples}. If one is an "
            "unstructured or reduced grid, regrid it first (cdo remapnn)."
        )
    if not is_shared.all():
        notes.append(_left_out(table[~is_shared], "that some variables lack"))
    table = table[is_shared]
    grids = [space for space in spaces if space not in labels]
    if grids:
        for files in (*needed, optional):
            if record := [tables[space] for space in files if space in tables and space.degrees]:
                _refuse_moved(record)
        table = _within(table, grids, lists[0].source, notes)
    shared = _as_geometry(table, lists)
    table = table.iloc[shared.order[0]]
    cells = {space: labels[space].get_indexer(table.index) for space in lists}
    return shared, cells | {space: table[space].to_numpy() for space in grids}


def _refuse_moved(tables: Sequence[pd.DataFrame]) -> None:
    """Each station meets one cell, whatever a later file says of its place."""
    places = pd.concat(tables)[list(DEGREES)].astype(float)
    spans = np.abs((places - places.groupby(level=0).transform("first") + 180) % 360 - 180)
    if (has_moved := spans.max(axis=1) > MOST_MOVED).any():
        raise ToolkitError(
            f"Station {has_moved.idxmax()!r} is at several places. Give each a name of its own."
        )


def _station_labels(lists: Sequence[Geometry]) -> list[pd.Index]:
    """Name stations by their identifiers or, if those only count them, by place or alias."""
    given = [space.axis(PLACE) for space in lists]
    labels = [pd.Index(place_labels(ids)) for ids in given if ids is not None]
    are_located = all(space.degrees for space in lists)
    others = [ids if s.aliases is None else s.aliases for s, ids in zip(lists, given, strict=True)]
    named = [pd.Index(place_labels(ids)) for ids in others if ids is not None]
    if are_located and (len(labels) < len(lists) or all(map(_is_counted, lists))):
        places = (np.column_stack(space.degrees).astype(float) for space in lists)
        labels = [pd.Index([f"{lat:z.3f} {lon:z.3f}" for lat, lon in rows]) for rows in places]
    elif not any(map(_are_counts, named)) and all(ids.isin(named[0]).any() for ids in named):
        labels = named
    if len(labels) < len(lists):
        nameless = next(space for space in lists if PLACE not in space.names)
        raise ToolkitError(
            f"The stations of {nameless.source} have no identifiers by which to match them. Give "
            "them a coordinate with cf_role='timeseries_id'."
        )
    for space, ids in zip(lists, labels, strict=True):
        if ids.has_duplicates:
            raise ToolkitError(f"{space.source} has station {ids[ids.duplicated()][0]!r} twice.")
    return labels


def _refuse_misnumbered(lists: Sequence[Geometry]) -> None:
    """Where each file counts its own stations, their other numbers may show another order."""
    marked = [(space.source, space.marks) for space in lists if space.marks is not None]
    for (first, ours), (second, theirs) in pairwise(marked):
        for name in ours.columns.intersection(theirs.columns) if first != second else ():
            sides = [side[name].dropna().drop_duplicates(keep=False) for side in (ours, theirs)]
            met = pd.merge(*(side.rename("mark").reset_index() for side in sides), on="mark")
            # A few may be equal by chance, as one station's height is to another's cell's.
            are_shared = len(met) > min(len(ours), len(theirs)) / 2
            if are_shared and (met["index_x"] != met["index_y"]).sum() > 1:
                raise ToolkitError(
                    f"{first} and {second} number their stations differently, as {name!r} shows. "
                    "Give the variable that identifies them cf_role='timeseries_id'."
                )


def _is_counted(space: Geometry) -> bool:
    ids = space.axis(PLACE)
    if ids is None or "cf_role" in space.stored[space.names[PLACE]].attrs:
        return False
    return _are_counts(pd.Index(place_labels(ids)))


def _station_table(space: Geometry, labels: pd.Index) -> pd.DataFrame:
    """Tabulate the stations' coordinates in the file's order, by their roles if they have any."""
    roles = {name: role for role, name in space.names.items()}
    columns = {
        roles.get(str(name), name): space.stored[name].values for name in space.stored.coords
    }
    return pd.DataFrame(columns, labels[np.argsort(space.order[0])], dtype=object)


def _left_out(table: pd.DataFrame, reason: str) -> str:
    names = listed(map(str, table.get(PLACE, table.index)))
    return f"Left out {counted(len(table), 'station')} {reason}: {names}."


def _within(
    table: pd.DataFrame, grids: Sequence[Geometry], source: str, notes: list[str]
) -> pd.DataFrame:
    """Keep the stations within every grid, with a column of their cells in each."""
    lacking = [grid.source for grid in grids if not grid.degrees]
    if lacking or not set(DEGREES) <= set(table):
        raise ToolkitError(
            f"Stations meet a grid by latitude and longitude, which {[*lacking, source][0]} lacks."
        )
    cells: dict[Geometry, tuple[Array, Array]] = {}
    for grid in grids:
        alike = next((cells[other] for other in cells if not other.difference(grid)), None)
        cells[grid] = alike or nearest_cells(grid.degrees, [table[role] for role in DEGREES])
    numbers, distances = (np.column_stack(parts) for parts in zip(*cells.values(), strict=True))
    is_inside, distances = (numbers != ABSENT).all(axis=1), distances.max(axis=1)
    if not is_inside.any():
        raise ToolkitError(f"Every station of {source} is beyond the grid of {grids[0].source}.")
    if not is_inside.all():
        is_placed = table[list(DEGREES)].notna().all(axis=1).to_numpy()
        for rows, reason in (is_placed, "beyond the grid"), (~is_placed, "without coordinates"):
            notes += [_left_out(table[rows & ~is_inside], reason)] * int((rows & ~is_inside).any())
    furthest = np.where(is_inside, distances, -1).argmax()
    name = np.asarray(table.get(PLACE, table.index))[furthest]
    notes.append(
        f"Each station meets its nearest cell. The furthest, {str(name)!r}, is "
        f"{distances[furthest]:,.1f} km from the centre."
    )
    return table.join(pd.DataFrame(numbers, table.index, grids))[is_inside]


def _as_geometry(table: pd.DataFrame, lists: Sequence[Geometry]) -> Geometry:
    names = {role: name for space in reversed(lists) for role, name in space.names.items()}
    attrs = {
        key: space.stored[key].attrs for space in reversed(lists) for key in space.stored.coords
    }
    dim, stored = lists[0].dims[0], xr.Dataset()
    for key, values in table.infer_objects().items():
        if (name := names.get(key, key)) in attrs and (name not in stored or key in names):
            stored.coords[name] = (dim, values.to_numpy(), attrs[name])
    order = np.argsort(table.index.to_numpy(), kind="stable")
    alias = next((space.alias for space in lists if space.alias in stored), None)
    return Geometry(lists[0].source, (dim,), (order,), stored, names, {}, alias=alias)
