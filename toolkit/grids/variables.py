"""A variable that is still in its files, with a table of the fields that it has."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.grids import conventions
from toolkit.grids.conventions import Role, role_of, units_of
from toolkit.grids.space import Space

TIMES: tuple[Role, ...] = ("start", "lead", "valid")
PERIOD = ["period start", "period end"]
"""The keys of what a lead in months covers."""


@dataclass(frozen=True, eq=False)
class Piece:
    """One variable of one file, or one member or level of it."""

    file: str
    array: xr.DataArray
    space: Space

    @cached_property
    def dims(self) -> list[Hashable]:
        """Those along which its fields lie."""
        return [dim for dim in self.array.dims if dim not in self.space.dims]

    @cached_property
    def times(self) -> dict[Role, xr.DataArray]:
        """Its start, lead and valid time, as far as it has them."""
        names = dict.fromkeys([*self.dims, *self.array.coords])
        own = [self.array[name] for name in names if set(self.array[name].dims) <= set(self.dims)]
        found: dict[Role, xr.DataArray] = {}
        for each in sorted(own, key=lambda each: not conventions.holds_dates(each)):
            role = role_of(each)
            if role == "valid" and role in found and each.name == "valid_time":
                found |= {"start": found["valid"], "valid": each}
            elif role is not None and role in TIMES:
                found.setdefault(role, each)
        if found.keys() == {"lead", "valid"} and _is_start(found["valid"], found["lead"]):
            found["start"] = found.pop("valid")
        return found

    @cached_property
    def other_dims(self) -> list[Hashable]:
        """Those that are neither space nor time."""
        return [dim for dim in self.dims if not any(dim in e.dims for e in self.times.values())]

    def keys(self) -> pd.DataFrame:
        """Tabulate its fields: their start, lead and valid time, and any other dimension."""
        others = {str(dim): self.array[dim] for dim in self.other_dims}
        keys = {name: self.by_field(each) for name, each in (others | self.times).items()}
        dated = [role for role, each in self.times.items() if conventions.holds_dates(each)]
        lead, start = self.times.get("lead"), keys.get("start")
        keys |= {role: conventions.as_times(keys[role]) for role in dated}
        hours = None if lead is None else conventions.lead_hours(lead)
        if hours is not None:
            keys["lead"] = pd.to_timedelta(self.by_field(hours), "h").round("s").as_unit("us")
        if lead is not None and start is not None and dated == ["start"]:
            if hours is not None:
                keys["valid"] = conventions.hours_later(start, self.by_field(hours))
            elif units_of(lead) in ("month", "months"):
                keys |= _in_months(keys["start"], keys["lead"], lead.attrs.get("pointwidth"))
        return pd.DataFrame(keys, index=range(int(np.prod(self.shape))))

    @property
    def shape(self) -> list[int]:
        return [self.array.sizes[dim] for dim in self.dims]

    def by_field(self, coordinate: xr.DataArray) -> Array:
        sizes = dict(zip(self.dims, self.shape, strict=True))
        return coordinate.variable.set_dims(sizes).transpose(*self.dims).values.ravel()

    def read(self, positions: Array) -> Array:
        """Read some of its fields, as fields by cells."""
        index = np.unravel_index(positions, self.shape) if self.dims else ()
        distinct = [np.unique(each) for each in index]
        try:
            box = self.array.variable.isel(dict(zip(self.dims, distinct, strict=True))).compute()
        except (OSError, RuntimeError) as error:
            raise ToolkitError(f"{self.file} is damaged or incomplete: {error}.") from error
        space = dict(zip(self.space.dims, map(len, self.space.order), strict=True))
        sizes = dict(zip(self.dims, map(len, distinct), strict=True)) | space
        values = box.set_dims(sizes).transpose(*sizes).values
        fields = values[tuple(map(np.searchsorted, distinct, index))] if index else values[None]
        fields = self.space.arranged(fields if fields.dtype.kind == "f" else fields.astype(float))
        low, high = conventions.valid_range(self.array)
        if np.isfinite([low, high]).any():
            fields = np.where((fields < low) | (fields > high), np.nan, fields)
        return np.broadcast_to(fields, (len(positions), fields.shape[1]))


@dataclass(frozen=True, eq=False)
class Variable:
    """One column of a grid. Its pieces are files that follow each other."""

    pieces: list[Piece]
    where: Array
    """For each of the grid's fields, its position among the pieces' fields, end to end."""

    @property
    def units(self) -> str | None:
        return units_of(self.pieces[0].array)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(np.prod(each.shape, dtype=int) for each in self.pieces)])

    def locate(self, fields: Array) -> tuple[Array, Array]:
        """Give the piece that holds each of some fields, and its position there."""
        numbers = np.searchsorted(self._starts, self.where[fields], side="right") - 1
        return numbers, self.where[fields] - self._starts[numbers]

    def read(self, fields: Array) -> Array:
        numbers, positions = self.locate(fields)
        parts = [self.pieces[each].read(positions[numbers == each]) for each in np.unique(numbers)]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.argsort(numbers, kind="stable"))]


def _is_start(time: xr.DataArray, lead: xr.DataArray) -> bool:
    """Beside a dimension of leads, a plain `time` is when each forecast starts."""
    is_declared = time.attrs.get("standard_name") == "time" or time.name == "valid_time"
    return bool(lead.dims) and set(lead.dims).isdisjoint(time.dims) and not is_declared


def _in_months(starts: Array, leads: Array, width: float | None) -> dict[str, Array]:
    """A lead covers its calendar month, or as many months around it as its `pointwidth` says."""
    first = np.floor(leads) if not width else leads - width / 2
    months = starts.astype("datetime64[M]").astype(starts.dtype)
    ends = (conventions.months_later(months, each) for each in (first, first + (width or 1)))
    return {
        "valid": conventions.months_later(starts, leads),
        **dict(zip(PERIOD, ends, strict=True)),
    }
