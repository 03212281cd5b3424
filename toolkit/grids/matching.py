"""The fields that several variables share, matched by their coordinates' values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.grids.variables import PERIOD, Piece
from toolkit.text import counted, listed

_WORDS = {"start": "start times", "lead": "leads", "valid": "valid times"}


def keys_of(pieces: list[Piece]) -> pd.DataFrame:
    return pd.concat([each.keys() for each in pieces], ignore_index=True)


def match(variables: Mapping[str, list[Piece]]) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Join the variables' fields. Give their keys, each variable's positions, and notes.

    The variable with the most leads comes first, as its fields are the forecasts.
    """
    keys = {name: keys_of(pieces) for name, pieces in variables.items()}
    first, *others = sorted(keys, key=lambda name: _richness(keys[name]), reverse=True)
    for name, own in keys.items():
        if len(own.columns) and own.duplicated().any():
            twice = own[own.duplicated()].iloc[0].drop(PERIOD, errors="ignore")
            raise ToolkitError(
                f"{variables[name][0].file}: {name!r} has two fields at {listed(map(str, twice))}."
            )
    fields, positions = keys[first], pd.DataFrame({first: keys[first].index})
    for name in others:
        files = (f"{each!r} in {variables[each][0].file}" for each in (first, name))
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
    if "lead" in fields and any("valid" in each and "lead" not in each for each in keys.values()):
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
        spans = (f"from {each[key].min()} to {each[key].max()}" for each in (ours, theirs))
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


def _refuse_lead_without_units(piece: Piece) -> None:
    if piece.times.keys() >= {"start", "lead"}:
        lead = piece.times["lead"].name
        raise ToolkitError(
            f"{piece.file}: {lead!r} states no length of time, so the valid times are unknown. "
            f"Give --units {lead}=hours, or days or months."
        )
