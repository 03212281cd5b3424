"""A user's columns as a forecast range: quantiles, an ensemble's members, or a single number."""

import re
from collections.abc import Sequence

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.codes import note_codes, read_measurements
from toolkit.cases.events import Outcomes
from toolkit.cases.members import in_brief
from toolkit.cases.selection import Selection, counted, listed
from toolkit.errors import ToolkitError
from toolkit.metrics.layouts import AtLevels, Members
from toolkit.tables import Table
from toolkit.targets.ranges import RANGE, quantile_name
from toolkit.verification.forecasts import Forecast, Request

_FRACTION = re.compile(r"(?:.*[^\d.])?(0\.\d+)(?:_\d+)?")
_PERCENT = re.compile(r"(?:.*[\W_])?(?:q|quantile|pct|percentile)[ _]?(\d\d?(?:\.\d+)?)", re.I)
_PERCENT_SIGN = re.compile(r"(?:.*[^\d.])?(\d\d?(?:\.\d+)?) ?%")
_P_NUMBER = re.compile(r"(?:.*[\W_])?p_?(\d\d?(?:\.\d+)?)", re.I)
_MOST_REVERSED = 0.25  # of the rows: beyond it, the levels are wrong or the columns are members
_HOW_TO_SAY = "Give each column's level, as in 'low@0.1,high@0.9'."


def levels_of(request: Request) -> tuple[float, ...] | None:
    """Each column's level, as given or as its name says. Members have none."""
    if request.levels or not request.more_columns:
        return request.levels or None
    names = request.columns
    found = {name: level for name in names if (level := _level_in(name))}
    # P10, P50 and P90 are percentiles, and P1 to P50 are members, as are q1, q2 and q3.
    numbers = [float(match[1]) for match in map(_P_NUMBER.fullmatch, names) if match]
    if len(numbers) == len(names) and sorted(numbers) == sorted(100 - each for each in numbers):
        found = {name: round(each / 100, 9) for name, each in zip(names, numbers, strict=True)}
    percents = sorted(round(100 * level, 6) for level in found.values())
    are_numbered = 1 < len(found) < 99 and percents == list(range(1, len(found) + 1))
    if not found or (are_numbered and not any(map(_FRACTION.fullmatch, found))):
        return None
    if "prediction" in names:
        found["prediction"] = 0.5  # what `predict` writes beside the quantiles
    if unknown := [name for name in names if name not in found]:
        raise ToolkitError(
            f"{request.name!r} mixes quantiles with {listed(unknown)}. {_HOW_TO_SAY}"
        )
    return tuple(found[name] for name in names)


def _level_in(name: str) -> float | None:
    if match := _PERCENT_SIGN.fullmatch(name):
        return round(float(match[1]) / 100, 9)
    if match := _FRACTION.fullmatch(name):
        return float(match[1])
    match = _PERCENT.fullmatch(name)
    return round(float(match[1]) / 100, 9) if match else None


def usual_score(table: Table, selection: Selection, request: Request) -> str | None:
    """For a forecast that is a range or one quantile. Any other has none."""
    target = selection.target or ""
    if selection.event or selection.classes is not None or table.kind(target) != "number":
        return None
    if request.more_columns:
        is_range = request.levels or not _are_chances(table, request, table.numbers(target))
        return RANGE.default_fitness if is_range else None
    if request.levels:
        return RANGE.fitness_at(request.levels[0])
    level = _level_in(request.column)
    return RANGE.fitness_at(level) if level and request.column == quantile_name(level) else None


def _are_chances(table: Table, request: Request, observed: Array) -> bool:
    columns = _read(table, request)[0]
    columns = columns[~np.isnan(columns).all(axis=1)]
    totals = np.nansum(columns, axis=1)
    add_up = any(np.isclose(totals, whole, rtol=0.03).sum() > len(totals) / 2 for whole in (1, 100))
    are_shares = not ((columns < 0) | (columns > 1)).any()
    is_whole = not np.nan_to_num(observed % 1).any()
    return add_up or (are_shares and is_whole and levels_of(request) is None)


def needed(table: Table, request: Request) -> Sequence[str | Outcomes]:
    """What a row must have: every quantile, but only one of an ensemble's members."""
    if levels_of(request) or not request.more_columns:
        return request.columns
    return [Outcomes(request.name, np.fmax.reduce(_read(table, request)[0], axis=1))]


def read_range(table: Table, request: Request, rows: Array) -> Forecast:
    if request.cut or request.spare_cut or request.is_probability:
        raise ToolkitError(
            "Thresholds and probabilities are for events, and this is a score of ranges. Name the "
            "event, as in --event '>=2'."
        )
    (columns, code_notes), name = _read(table, request), request.name
    columns = columns[rows]
    if levels := levels_of(request):
        return _quantiles(name, columns, levels)
    notes = [f"{name!r} is a single number, whose CRPS is its absolute error."]
    if request.more_columns:
        count = len(request.columns)
        notes = [f"{name!r} is read as {count} members: {in_brief(request.columns)}."]
        notes += code_notes
    if short := int(np.isnan(columns).any(axis=1).sum()):
        notes.append(f"In {counted(short, 'row')} it lacks a member, and the others count.")
    return Forecast(name, np.sort(columns), layout=Members(), notes=notes)


def _read(table: Table, request: Request) -> tuple[Array, list[str]]:
    read = {name: read_measurements(table, name) for name in request.columns}
    notes = note_codes({name: codes for name, (_, codes) in read.items()})
    return np.column_stack([values for values, _ in read.values()]), notes


def _quantiles(name: str, columns: Array, levels: Sequence[float]) -> Forecast:
    distinct, first, places = np.unique(levels, return_index=True, return_inverse=True)
    if (columns != columns[:, first[places]]).any():
        raise ToolkitError(f"{name!r} has different columns for one level. Name one forecast's.")
    columns, layout = columns[:, first], AtLevels(tuple(distinct.tolist()))
    notes = [f"{name!r} is read as quantiles at {listed(layout.levels, 25)}."]
    if (columns[:, 0] > columns[:, -1]).mean() > _MOST_REVERSED:
        raise ToolkitError(
            f"The quantiles of {name!r} often fall as the level rises. {_HOW_TO_SAY}"
        )
    if crossed := int((np.diff(columns) < 0).any(axis=1).sum()):
        notes.append(f"Its quantiles cross in {counted(crossed, 'row')}, and were put in order.")
    return Forecast(name, np.sort(columns), layout=layout, notes=notes)
