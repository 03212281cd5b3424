"""A user's columns as a distribution: quantiles, an ensemble's members, or a single number."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.metrics.layouts import AtLevels, Layout, Members
from toolkit.metrics.quantiles import LEVELS
from toolkit.models.from_baseline import Issued
from toolkit.schema.baseline import Baseline
from toolkit.schema.columns import Column
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.selection import in_brief
from toolkit.tables import Table
from toolkit.targets.forecasts import Forecast, Request
from toolkit.targets.members import ensemble_mean, read_members
from toolkit.text import counted, listed

_FRACTION = re.compile(r"(?:.*[^\d.])?(0\.\d+)(?:_\d+)?")
_PERCENT = re.compile(
    r"(?:.*[\W_])?(?:q|quantile|pct|percentile)[ _]?(\d{1,3}|\d\d?[._p]5|\d\d?\.\d+)", re.I
)
_PERCENT_SIGN = re.compile(r"(?:.*[^\d.])?(\d\d?(?:\.\d+)?) ?%")
_P_NUMBER = re.compile(r"(?:.*[\W_])?p_?(\d\d?(?:\.\d+)?)", re.I)
_FEWEST_TO_TELL = 30
_MOST_REVERSED = 0.25  # of the rows: beyond it, the levels are wrong or the columns are members
_HOW_TO_SAY = "Give each column's level, as in 'low@0.1,high@0.9'."


def levels_of(request: Request) -> tuple[float, ...] | None:
    """Each column's level, as given or as its name says. Members have none."""
    if request.levels or not request.more_columns:
        return request.levels or None
    names = request.columns
    found = {name: level for name in names if (level := level_in(name))} | _per_mille(names)
    # P10, P50 and P90 are percentiles, and P1 to P50 are members, as are q1, q2 and q3.
    numbers = [float(match[1]) for match in map(_P_NUMBER.fullmatch, names) if match]
    if len(numbers) == len(names) and sorted(numbers) == sorted(100 - each for each in numbers):
        found = {name: round(each / 100, 9) for name, each in zip(names, numbers, strict=True)}
    percents = sorted(round(100 * level, 6) for level in found.values())
    are_numbered = len(found) not in (1, 99) and percents == list(range(1, len(found) + 1))
    if not found or (are_numbered and not any(map(_FRACTION.fullmatch, found))):
        return None
    if "prediction" in names:
        found["prediction"] = 0.5  # what `predict` writes beside the quantiles
    if unknown := [name for name in names if name not in found]:
        raise ToolkitError(
            f"{request.name!r} mixes quantiles with {listed(unknown)}. {_HOW_TO_SAY}"
        )
    return tuple(found[name] for name in names)


def level_in(name: str) -> float | None:
    if match := _PERCENT_SIGN.fullmatch(name):
        return round(float(match[1]) / 100, 9)
    if match := _FRACTION.fullmatch(name):
        return float(match[1])
    match = _PERCENT.fullmatch(name)
    return round(_percent(match[1]) / 100, 9) if match else None


def _percent(digits: str) -> float:
    return float(digits.replace("_", ".").replace("p", "."))


def _per_mille(names: Sequence[str]) -> dict[str, float]:
    """Beside q975, q025 is 2.5% and no 25%."""
    found = {n: match[1] for n in names if (match := _PERCENT.fullmatch(n)) and len(match[1]) == 3}
    digits = {name: int(text) for name, text in found.items() if text.isdigit()}
    are_numbered = set(np.diff(sorted(digits.values()))) == {1}
    if are_numbered or max(digits.values(), default=0) <= 100:
        return {}
    return {name: number / 1000 for name, number in digits.items()}


def are_chances(table: Table, request: Request, observed: Array) -> bool:
    """Tell whether a list of columns is each class's probability."""
    columns = read_members(table, request)[0]
    columns = columns[~np.isnan(columns).all(axis=1)]
    totals = np.nansum(columns, axis=1)
    add_up = any(np.isclose(totals, whole, rtol=0.03).sum() > len(totals) / 2 for whole in (1, 100))
    are_shares = not ((columns < 0) | (columns > 1)).any()
    is_whole = not np.nan_to_num(observed % 1).any()
    return add_up or (are_shares and is_whole and levels_of(request) is None)


def needed(table: Table, request: Request) -> list[Outcomes]:
    """Read what a row must have: every quantile, but only one of an ensemble's members."""
    if levels_of(request) or not request.more_columns:
        return [Outcomes.read(table, name) for name in request.columns]
    return [Outcomes(Column(request.name), np.fmax.reduce(read_members(table, request)[0], axis=1))]


def read_distribution(table: Table, request: Request, rows: Array) -> Forecast:
    request.refuse_event_options("this is a score of distributions")
    (columns, code_notes), name = read_members(table, request), request.name
    columns = columns[rows]
    reading = Baseline(name, request.columns, levels=levels_of(request) or ())
    if reading.levels:
        return replace(_quantiles(name, columns, reading.levels), reading=reading)
    notes = [f"{name!r} is a single number, whose CRPS is its absolute error."]
    if request.more_columns:
        _refuse_unnamed_quantiles(request, columns)
        count = len(request.columns)
        notes = [f"{name!r} is read as {count} members: {in_brief(request.columns)}."]
        notes += code_notes
    if short := int(np.isnan(columns).any(axis=1).sum()):
        notes.append(f"In {counted(short, 'row')} it lacks a member, and the others count.")
    return replace(_laid_out(name, columns, Members(), notes, slice(None)), reading=reading)


def _laid_out(
    name: str, columns: Array, layout: Layout, notes: list[str], used: Array | slice
) -> Forecast:
    def reread(others: Sequence[Outcomes]) -> Forecast:
        values = np.column_stack([each.values for each in others])
        return Forecast(name, np.sort(values[:, used]), layout=layout)

    return Forecast(name, np.sort(columns), layout=layout, notes=notes, reread=reread)


def issued(baseline: Baseline, numbers: Array) -> Issued:
    features = {"ensemble mean": ensemble_mean(numbers)}
    if len(baseline.columns) == 1:
        return Issued(features, None)
    features["ensemble spread"] = np.ma.masked_invalid(numbers).std(axis=1, ddof=1).filled(np.nan)
    if not baseline.levels:
        return Issued(features, Members().at(np.sort(numbers), LEVELS))
    levels, first = np.unique(baseline.levels, return_index=True)
    return Issued(features, AtLevels(tuple(levels)).at(np.sort(numbers[:, first]), LEVELS))


def _refuse_unnamed_quantiles(request: Request, columns: Array) -> None:
    """Members change places from row to row. Those that were sorted are at least numbered."""
    numbers = sorted(int(n) for name in request.columns for n in re.findall(r"\d+", name)[-1:])
    are_numbered = len(numbers) == columns.shape[1] and set(np.diff(numbers)) == {1}
    steps = np.diff(columns[:, np.argsort(columns.sum(axis=0))])
    if len(columns) >= _FEWEST_TO_TELL and not are_numbered and (steps >= 0).all() and steps.any():
        raise ToolkitError(
            f"The columns of {request.name!r} are in one order in every row, as quantiles are. "
            f"{_HOW_TO_SAY} If they are members, number them, as in m1,m2,m3."
        )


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
    return _laid_out(name, columns, layout, notes, first)
