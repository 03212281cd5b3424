"""`Grid`: matched variables as columns, with a row for each cell of each field."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless
from toolkit.data.grids.windows import Places

if TYPE_CHECKING:
    from xarray.backends import NetCDF4DataStore

    from toolkit.data.grids.geometry import Geometry
    from toolkit.data.grids.variables import Variable


MAX_CELLS = 25_000_000
MAX_FIELDS = 1_000_000
MAX_VALUES = 10_000_000_000
MAX_VALUES_AT_ONCE = 200_000_000
MAX_ROWS_AT_ONCE = 30_000_000
MOST_NAMED_CELLS = 50_000
OTHER_FORMATS = dict.fromkeys([".grib", ".grib2", ".grb", ".grb2"], "cfgrib") | {".zarr": "zarr"}
"""The package that reads each."""
CELL, FIELD = "cell", "field"
_ROWS_A_PART, _ROWS_A_SAMPLE = 250_000, 500_000
_MOST_CODES = 5
_NO_TIME = pd.Timedelta(0)
_MEMBERS_A_ROW = 10  # a row of a larger ensemble counts as several


@dataclass(frozen=True, eq=False)
class Grid:
    """Variables that are still in their files. It may stand for some of their fields or cells."""

    name: str
    fields: pd.DataFrame
    """The start, lead, valid time and other keys of each, indexed by its number."""
    variables: Mapping[str, "Variable"]
    leader: "Variable"
    """The variable whose dimensions the fields follow."""
    space: "Geometry"
    families: Mapping[str, list[str]]
    """The columns of each variable that was split by member, quantile or level."""
    ensembles: Sequence[str]
    """The families that are members."""
    unused: Collection[str]
    """The variables of the files that have no column."""
    notes: Sequence[str]
    files: Sequence["NetCDF4DataStore"] = ()
    """To close after each pass. xarray opens them again when it must."""
    sampled: Array | None = None
    """The cells that have rows, if not all do."""
    time_to_end: pd.Timedelta = _NO_TIME
    """From a field's valid time to the end of its period."""

    @cached_property
    def cells(self) -> Array:
        return np.arange(self.space.size) if self.sampled is None else self.sampled

    def __len__(self) -> int:
        return len(self.fields) * len(self.cells)

    @cached_property
    def places(self) -> Places:
        starts = self.fields.index.to_numpy() * self.space.size
        return Places(np.add.outer(starts, self.cells).ravel(), self.space.shape, self.space.wraps)

    @cached_property
    def names(self) -> dict[str, str]:
        """What the user's files call each key of `fields`."""
        in_file = {key: str(axis.name) for key, axis in self.leader.pieces[0].coordinates.items()}
        return {
            key: in_file.get(key, "valid_time" if key == "valid" else key) for key in self.fields
        }

    @property
    def aliases(self) -> dict[str, str]:
        """The column of each coordinate by its customary names, and by what any file calls it."""
        from toolkit.data.grids.conventions import NAMES

        roles = {name: role for role, names in NAMES.items() for name in names}
        for piece in (variable.pieces[0] for variable in self.variables.values()):
            roles |= {str(axis.name): key for key, axis in piece.coordinates.items()}
            roles |= {name: role for role, name in piece.space.names.items()}
        columns = self.space.names | self.names
        return {caseless(name): columns[role] for name, role in roles.items() if role in columns}

    @cached_property
    def time(self) -> str | None:
        """The column that orders the fields. Runs stay whole, unless they share valid times."""
        keys = [key for key in ("start", "valid") if key in self.fields]
        if len(keys) == 2:
            pairs = self.fields[keys].drop_duplicates()
            if pairs["start"].nunique() in (1, len(pairs)) or not pairs["valid"].is_unique:
                return self.names["valid"]
        return self.names[keys[0]] if keys else None

    @property
    def coordinates(self) -> dict[str, Callable[[], Array | pd.Categorical]]:
        """How to make each column that says when or where a row is.

        Cached, these would refer back to the grid, and keep every finished part in memory.
        """
        numbered = self.fields.rename(columns=self.names).assign(**{FIELD: self.fields.index + 1})
        makers: dict[str, Callable[[], Array | pd.Categorical]] = {
            str(name): partial(np.repeat, keys.to_numpy(), len(self.cells))
            for name, keys in numbered.items()
        }
        space = self.space
        counted = np.indices([*map(len, space.order)], sparse=True)
        axes = dict(zip(map(str, space.dims), counted, strict=True)) | space.coordinates
        makers |= {name: partial(self._by_cell, values) for name, values in axes.items()}
        if len(space.dims) == 2 and space.size <= MOST_NAMED_CELLS:
            pair = [space.names.get(role) for role in ("latitude", "longitude")]
            named = [axes[name or str(dim)] for name, dim in zip(pair, space.dims, strict=True)]
            makers[CELL] = partial(self._cell_names, *named)
        elif len(space.dims) == 1 and space.degrees:
            named = [axes[space.names[role]] for role in ("latitude", "longitude")]
            makers[CELL] = partial(self._cell_names, *named)
        return {name: make for name, make in makers.items() if name not in self.variables}

    @cached_property
    def means(self) -> dict[str, list[str]]:
        """The column of each ensemble's mean, and its members."""
        return {f"mean_{name}": self.families[name] for name in self.ensembles}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.variables, *self.means, *self.coordinates]))

    def column(self, name: str) -> Array | pd.Categorical:
        refuse_beyond(self.name, len(self), MAX_ROWS_AT_ONCE, "rows to hold at once")
        refuse_beyond(
            self.name, len(self) * len(self.variables), MAX_VALUES_AT_ONCE, "values to hold at once"
        )
        if name in self.variables:
            taken = slice(None) if self.sampled is None else self.sampled
            return np.concatenate([part._read(name)[:, taken] for part in self.parts()], None)
        if name in self.means:
            return np.asarray(pd.DataFrame(map(self.column, self.means[name])).mean())
        return self.coordinates[name]()

    def whereabouts(self, rows: Array) -> dict[str, Array | pd.Categorical]:
        """Give some rows' place along each dimension."""
        names = [*self.names.values(), *map(str, self.space.dims)]
        return {name: self.column(name)[rows] for name in names}

    def variable(self, name: str) -> "Variable | None":
        """Give that of a column, or for an ensemble's mean a member."""
        return self.variables.get(name) or self.variables.get(self.means.get(name, [""])[0])

    def units(self, name: str) -> str | None:
        return variable.units if (variable := self.variable(name)) else None

    def varies_in_time(self, name: str) -> bool:
        """Tell whether a column is weather, unlike a coordinate or a constant such as height."""
        piece = self.variables[name].pieces[0] if name in self.variables else None
        return name in self.means or bool(piece and piece.coordinates)

    def parts(self) -> Iterator[Self]:
        """Yield the whole fields in order: one at a time, or several if they are small."""
        count = max(self._rows_allowed(_ROWS_A_PART) // self.space.size, 1)
        try:
            for first in range(0, len(self.fields), count):
                fields = self.fields.iloc[first : first + count]
                yield replace(self, fields=fields, notes=(), files=(), sampled=None)
        finally:
            for file in self.files:
                file.close()

    def sample(self) -> Self:
        """Keep every field of as many cells as fit in a fixed number of rows, spread evenly."""
        count = max(self._rows_allowed(_ROWS_A_SAMPLE) // len(self.fields), 1)
        if count >= len(self.cells):
            return self
        edges = np.linspace(0, len(self.cells), count + 1).astype(int)
        sampled = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        sampled = np.union1d(sampled, self._cells_of_codes(sampled)).astype(int)
        note = (
            f"{self.name} has {len(self):,} rows, one for each cell of each field. What follows "
            f"was read from a sample: every field of {len(sampled):,} cells."
        )
        return replace(self, sampled=sampled, notes=[*self.notes, note])

    def _cells_of_codes(self, sampled: Array) -> list[int]:
        """Find cells with a repeated whole number beyond a sample's, which may mean missing."""
        counts = Counter[tuple[str, float, int]]()
        for name, part in ((name, part) for part in self.parts() for name in self.variables):
            values = part._read(name)
            seen = np.unique(values[:, sampled][np.isfinite(values[:, sampled])])
            low, high = (seen[1], seen[-2]) if len(seen) > 2 else (0, 0)  # the ends may be codes
            is_beyond = (values < low) | (values > high)
            for end in (*seen[:1], *seen[-1:]):
                is_beyond &= values != end
            is_beyond[is_beyond] = values[is_beyond] % 1 == 0
            codes, firsts, repeats = np.unique(values[is_beyond], True, return_counts=True)
            cells = np.nonzero(is_beyond)[1][firsts]
            for code, cell, count in zip(codes, cells, repeats, strict=True):
                counts[name, code, cell] += count
        return [cell for (*_, cell), count in counts.most_common(_MOST_CODES) if count > 1]

    def label(self, field: int) -> str:
        """Say when a field is."""
        keys = self.fields.loc[[field]].rename(columns=self.names).astype(str).iloc[0]
        return ", ".join(f"{name} {value}" for name, value in keys.items())

    def _read(self, name: str) -> Array:
        return self.variables[name].read(self.fields.index.to_numpy(), self.space.size)

    def _rows_allowed(self, rows: int) -> int:
        return rows * _MEMBERS_A_ROW // max(_MEMBERS_A_ROW, 0, *map(len, self.families.values()))

    def _by_cell(self, values: Array) -> Array:
        everywhere = np.broadcast_to(values, [*map(len, self.space.order)]).ravel()
        return np.tile(everywhere[self.cells], len(self.fields))

    def _cell_names(self, *axes: Array) -> pd.Categorical:
        """By their coordinates, so that a later file of a part of the grid has the same names."""
        ys, xs = (np.round(axis.ravel() + 0.0, 3) for axis in np.broadcast_arrays(*axes))
        codes, names = pd.factorize(
            pd.Series([f"{y:zg} {x:zg}" for y, x in zip(ys, xs, strict=True)])
        )
        return pd.Categorical.from_codes(np.tile(codes[self.cells], len(self.fields)), names)


def refuse_beyond(name: str, size: int, limit: int, what: str) -> None:
    if size > limit:
        raise ToolkitError(f"{name} has {size:,} {what}, and the limit is {limit:,}. Use a part.")
