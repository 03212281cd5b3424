"""A table's predictor columns, as a data frame for an estimator."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.classes import read_outcomes
from toolkit.cases.codes import note_codes, read_measurements, uncoded_columns
from toolkit.cases.history import History
from toolkit.cases.members import ensemble_members, in_brief
from toolkit.cases.selection import Selection, counted, find_all, listed
from toolkit.cases.times import Timeline, timeline_from_parts
from toolkit.errors import ToolkitError
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import NEVER_WILD
from toolkit.tables import Table
from toolkit.tables.contents import as_number
from toolkit.tables.kinds import names_rows

_UNUSABLE = {"identifier": "identifiers", "empty": "empty", "other": "neither numbers nor text"}


@dataclass(frozen=True, eq=False)
class Predictors:
    frame: pd.DataFrame
    codes: Mapping[str, Mapping[float, int]]
    """For each column, the numbers that were read as missing, and how often."""
    notes: list[str]
    spelled: dict[str, dict[str, str]] = field(default_factory=dict)
    """For a date that several columns spell, the column of each part."""
    history: History | None = None


def choose_predictors(
    table: Table,
    selection: Selection,
    reserved: Collection[str],
    rows: Array,
    history: History | None = None,
) -> Predictors:
    """The predictors of some rows. The columns that are `reserved` have other roles."""
    kinds, notes = _usable_kinds(table, selection, reserved, with_target=history is not None)
    columns: dict[str, Any] = {}
    codes, spelled = {}, {}
    timeline = None if selection.predictors else timeline_from_parts(table)
    for name, kind in kinds.items():
        if timeline and name in timeline.naming_columns:
            continue
        if kind == "date":
            try:
                columns[name] = table.times(name)
            except ToolkitError as error:
                if selection.predictors:
                    raise
                notes.append(f"Left out {name!r}, whose dates cannot be read. {error}")
        elif _is_text(table, name, kind):
            columns[name] = pd.Categorical(table.labels(name))
        else:
            columns[name], codes[name] = read_measurements(table, name)
    if timeline and _has_every_part(table, selection, timeline, kinds):
        columns[timeline.name], spelled[timeline.name] = timeline.times, timeline.columns
    elif timeline and (naming := [name for name in timeline.naming_columns if name in kinds]):
        notes.append(f"Left out as parts of a date: {listed(naming)}.")
    meant, lagged = _wholly_meant(table, {name: columns[name] for name in codes}), {}
    members = ensemble_members(table, selection)
    if history:
        history = history.recalling({n: each for n, each in columns.items() if n not in members})
        lagged = history.lagged_columns(columns)
        meant += [name for name in lagged if history.ahead.source(name) in meant]
        if not history.ahead.lead:
            columns.pop(history.ahead.target, None)
    if not (columns or lagged):
        raise ToolkitError(" ".join([f"{table.name} has no column to predict from.", *notes]))
    frame = as_frame(table, columns | lagged, rows)
    if meant:
        frame.attrs[NEVER_WILD] = meant
    own = frame[list(columns)]
    notes += _note_columns(own) + _note_lags(history)
    if members:
        notes.append(f"One ensemble of {len(members)} members: {in_brief(members)}.")
    notes += note_codes(codes) + note_gaps(own, members)
    return Predictors(frame, codes, notes, spelled, history)


def dates_and_identifiers(table: Table) -> list[str]:
    """The columns that say when and where a row is, rather than what was measured."""
    timeline = timeline_from_parts(table)
    parts = timeline.naming_columns if timeline else []
    return [n for n in table.columns if n in parts or table.kind(n) in ("date", "identifier")]


def repeats(table: Table, name: str) -> bool:
    """Whether an identifier names something with many rows, as a station's does."""
    labels = pd.Series(table.labels(name))
    return not names_rows(name) and bool(2 * labels.nunique() <= labels.count())


def _usable_kinds(
    table: Table, selection: Selection, reserved: Collection[str], with_target: bool
) -> tuple[dict[str, str], list[str]]:
    asked, dropped = find_all(table, selection.predictors), find_all(table, selection.drop)
    target = table.find(selection.target or "")
    if with_target:
        reserved = set(reserved) - {target}
    elif target in asked:
        raise ToolkitError(f"The target {target!r} cannot also be a predictor.")
    candidates = asked or [name for name in table.columns if name not in reserved]
    candidates = [*candidates, *ensemble_members(table, selection)]
    kinds: dict[str, str] = {name: table.kind(name) for name in candidates if name not in dropped}
    if target in kinds:
        has_words = read_outcomes(table, target, selection.classes).words is not None
        kinds[target] = "category" if has_words else "number"
    if selection.station and (station := table.find(selection.station)) in kinds:
        kinds[station] = "category"
    notes = []
    if repeating := [n for n in kinds if kinds[n] == "identifier" and repeats(table, n)]:
        kinds |= dict.fromkeys(repeating, "category")
        notes.append(
            f"An identifier that repeats is a category: {listed(repeating)}. If new rows will "
            "have new ones, as new storms do, give it to --groups."
        )
    for kind, plural in _UNUSABLE.items():
        names = [name for name in kinds if kinds[name] == kind]
        if names and asked and kind != "identifier":
            raise ToolkitError(f"{listed(names)} cannot be among the predictors: {plural}.")
        if names and not asked:
            notes.append(f"Left out as {plural}: {listed(names)}.")
            kinds = {name: each for name, each in kinds.items() if each != kind}
    return kinds, notes


def _has_every_part(
    table: Table, selection: Selection, timeline: Timeline, usable: Collection[str]
) -> bool:
    allowed = {*usable, *find_all(table, [selection.time or ""])}
    return allowed - set(find_all(table, selection.drop)) >= set(timeline.columns.values())


def _is_text(table: Table, name: str, kind: str) -> bool:
    if kind != "identifier":
        return kind == "category"
    return bool(pd.to_numeric(pd.Series(table.labels(name)).dropna(), errors="coerce").isna().any())


def _wholly_meant(table: Table, numeric: Mapping[str, Array]) -> list[str]:
    """The columns that `--not-missing` names, or that hold a number which it names."""
    named = uncoded_columns(table)
    kept = [number for number in map(as_number, table.options.not_missing) if np.isfinite(number)]
    # A fill value is printed, and so typed, with fewer digits than it has.
    return [
        name
        for name, values in numeric.items()
        if name in named or any(np.isclose(values, each, rtol=1e-3).any() for each in kept)
    ]


def as_frame(table: Table, columns: dict[str, Array], rows: Array) -> pd.DataFrame:
    """Indexed by the file's own row numbers, which the estimators' errors then name."""
    if len(rows) < len(table):
        for name in columns:
            columns[name] = columns[name][rows]
    return pd.DataFrame(columns, index=table.row_numbers[rows], copy=False)


def _note_columns(frame: pd.DataFrame) -> list[str]:
    notes = [f"Predictors: {listed(frame.columns, 20)}."] if len(frame.columns) else []
    if categories := list(frame.select_dtypes("category")):
        notes.append(f"Read as categories: {listed(categories, 20)}.")
    for name, column in frame.select_dtypes("datetime").items():
        taken = Calendar.learn(str(name), column).cycles
        said = ", ".join(taken) or "nothing that comes round again"
        notes.append(f"Taken from {name!r}: {said}, and a trend if one helps to predict forward.")
    return notes


def _note_lags(history: History | None) -> list[str]:
    if not history or not history.ahead.recalled:
        return []
    ahead = history.ahead
    changes = ", and the changes since" if ahead.changing else ""
    return [f"Also {listed(ahead.recalled, 20)} as of {', '.join(ahead.lags)} ago{changes}."]


def note_gaps(frame: pd.DataFrame, members: Collection[str] = ()) -> list[str]:
    gaps = {name: count for name, column in frame.items() if (count := int(column.isna().sum()))}
    notes = []
    if short := [name for name in members if gaps.pop(name, 0)]:
        notes.append(f"Where a member is missing, as in {listed(short)}, the others count.")
    if total := sum(gaps.values()):
        notes.append(f"Filled in {counted(total, 'missing value')}, in {listed(gaps)}.")
    return notes
