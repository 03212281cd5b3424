"""Variables that are still in their files, and the fields that several of them share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import counted, listed
from toolkit.data.grids import conventions
from toolkit.data.grids.conventions import Geometry, Role, role_of, units_of

TIMES: tuple[Role, ...] = ("start", "lead", "valid")
PERIOD = ["period start", "period end"]
"""The keys of what a lead in months covers."""


@dataclass(frozen=True, eq=False)
class FileArray:
    """One variable of one file, or one member or level of it."""

    file: str
    array: xr.DataArray
    space: Geometry

    @cached_property
    def dims(self) -> list[Hashable]:
        """Those along which its fields lie."""
        return [dim for dim in self.array.dims if dim not in self.space.dims]

    @cached_property
    def times(self) -> dict[Role, xr.DataArray]:
        """Its start, lead and valid time, as far as it has them."""
        names = dict.fromkeys([*self.dims, *self.array.coords])
        coordinates = [
            self.array[name] for name in names if set(self.array[name].dims) <= set(self.dims)
        ]
        times: dict[Role, xr.DataArray] = {}
        for coordinate in sorted(
            coordinates, key=lambda coordinate: not conventions.holds_dates(coordinate)
        ):
            role = role_of(coordinate)
            if role == "valid" and role in times and coordinate.name == "valid_time":
                times |= {"start": times["valid"], "valid": coordinate}
            elif role is not None and role in TIMES:
                times.setdefault(role, coordinate)
        if times.keys() == {"lead", "valid"} and _is_start(times["valid"], times["lead"]):
            times["start"] = times.pop("valid")
        return times

    @cached_property
    def other_dims(self) -> list[Hashable]:
        """Those that are neither space nor time."""
        return [
            dim for dim in self.dims if not any(dim in time.dims for time in self.times.values())
        ]

    def keys(self) -> pd.DataFrame:
        """Tabulate its fields: their start, lead and valid time, and any other dimension."""
        others = {str(dim): self.array[dim] for dim in self.other_dims}
        keys = {
            name: self.by_field(coordinate) for name, coordinate in (others | self.times).items()
        }
        dated = [
            role for role, coordinate in self.times.items() if conventions.holds_dates(coordinate)
        ]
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
        distinct = [np.unique(along_dim) for along_dim in index]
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

    pieces: list[FileArray]
    where: Array
    """For each of the grid's fields, its position among the pieces' fields, end to end."""

    @property
    def units(self) -> str | None:
        return units_of(self.pieces[0].array)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(np.prod(piece.shape, dtype=int) for piece in self.pieces)])

    def locate(self, fields: Array) -> tuple[Array, Array]:
        """Give the piece that holds each of some fields, and its position there."""
        numbers = np.searchsorted(self._starts, self.where[fields], side="right") - 1
        return numbers, self.where[fields] - self._starts[numbers]

    def read(self, fields: Array) -> Array:
        numbers, positions = self.locate(fields)
        parts = [
            self.pieces[number].read(positions[numbers == number]) for number in np.unique(numbers)
        ]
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
    ends = (conventions.months_later(months, offset) for offset in (first, first + (width or 1)))
    return {
        "valid": conventions.months_later(starts, leads),
        **dict(zip(PERIOD, ends, strict=True)),
    }


_WORDS = {"start": "start times", "lead": "leads", "valid": "valid times"}


def keys_of(pieces: list[FileArray]) -> pd.DataFrame:
    return pd.concat([piece.keys() for piece in pieces], ignore_index=True)


def match(variables: Mapping[str, list[FileArray]]) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Join the variables' fields. Give their keys, each variable's positions, and notes.

    The variable with the most leads comes first, as its fields are the forecasts.
    """
    keys = {name: keys_of(pieces) for name, pieces in variables.items()}
    first, *others = sorted(keys, key=lambda name: _richness(keys[name]), reverse=True)
    for name, frame in keys.items():
        if len(frame.columns) and frame.duplicated().any():
            twice = frame[frame.duplicated()].iloc[0].drop(PERIOD, errors="ignore")
            raise ToolkitError(
                f"{variables[name][0].file}: {name!r} has two fields at {listed(map(str, twice))}."
            )
    fields, positions = keys[first], pd.DataFrame({first: keys[first].index})
    for name in others:
        files = (f"{side!r} in {variables[side][0].file}" for side in (first, name))
        if "valid" in keys[name] and "valid" not in fields:
            _refuse_lead_without_units(variables[first][0])
        pairs = _pairs(fields, keys[name], *files)
        gained = keys[name].drop(columns=fields.columns, errors="ignore")
        fields = fields.iloc[pairs["ours"]].reset_index(drop=True)
        fields = fields.join(gained.iloc[pairs["theirs"]].reset_index(drop=True))
        positions = positions.iloc[pairs["ours"]].reset_index(drop=True)
        positions = pd.concat([positions, pairs["theirs"].rename(name)], axis=1)
    notes = []
    if unmatched := len(keys[first]) - positions[first].nunique():
        notes.append(f"Left out {counted(unmatched, 'field')} of {first!r} with no match in time.")
    if "lead" in fields and any(
        "valid" in frame and "lead" not in frame for frame in keys.values()
    ):
        start = variables[first][0].times.get("start")
        source = "" if start is None else f", which is {start.name!r} plus the lead"
        notes.append(f"Forecasts meet the other variables at their valid time{source}.")
    fields = fields.drop(columns=PERIOD, errors="ignore")
    rising = sorted(fields.columns, key=lambda key: key not in _WORDS)
    order = fields.sort_values(rising).index if rising else fields.index
    return fields.loc[order].reset_index(drop=True), positions.loc[order], notes


def _richness(keys: pd.DataFrame) -> tuple[int, int]:
    return keys["lead"].nunique() if "lead" in keys else 0, len(keys.columns)


def _pairs(ours: pd.DataFrame, theirs: pd.DataFrame, first: str, second: str) -> pd.DataFrame:
    """Pair the rows. A variable with one field for each valid time is matched by that alone."""
    shared = [key for key in ours if key in theirs and key not in PERIOD]
    timeless = [key for key in shared if key not in ("start", "lead")]
    if "valid" in shared and not theirs.duplicated(timeless).any():
        shared = timeless
    if "valid" in shared and PERIOD[0] in ours and PERIOD[0] not in theirs:
        ours = ours.assign(valid=_within_periods(ours, theirs["valid"], first, second))
    if not shared and len(theirs) > 1 and len(ours) > 1:
        raise ToolkitError(
            f"{first} and {second} share no time or other dimension by which to match their fields."
        )
    for key in shared:
        if (ours[key].dtype.kind in "iuf") != (theirs[key].dtype.kind in "iuf"):
            raise ToolkitError(
                f"Only one of {first} and {second} states the units of its "
                f"{_WORDS.get(key, key)}. Give the other's, as in --units lead=hours."
            )
    left, right = ours[shared].assign(ours=ours.index), theirs[shared].assign(theirs=theirs.index)
    pairs = left.merge(right, on=shared) if shared else left.merge(right, how="cross")
    if pairs.empty:
        key = next((key for key in shared if not ours[key].isin(theirs[key]).any()), shared[0])
        spans = (f"from {side[key].min()} to {side[key].max()}" for side in (ours, theirs))
        raise ToolkitError(
            f"{first} and {second} have no field in common: their {_WORDS.get(key, key)} run "
            f"{', and '.join(spans)}."
        )
    return pairs


def _within_periods(ours: pd.DataFrame, times: pd.Series, first: str, second: str) -> pd.Series:
    """Files stamp a month or a season on its first day, in its middle or later."""
    stamps = np.unique(times)
    begin, end = (np.searchsorted(stamps, ours[key]) for key in PERIOD)
    if (end - begin > 1).any():
        raise ToolkitError(
            f"A lead of {first} covers {(end - begin).max()} times of {second}. Average those over "
            "the same months first."
        )
    return ours["valid"].mask(end > begin, stamps[np.minimum(begin, len(stamps) - 1)])


def _refuse_lead_without_units(piece: FileArray) -> None:
    if piece.times.keys() >= {"start", "lead"}:
        lead = piece.times["lead"].name
        raise ToolkitError(
            f"{piece.file}: {lead!r} states no length of time, so the valid times are unknown. "
            f"Give --units {lead}=hours, or days or months."
        )
