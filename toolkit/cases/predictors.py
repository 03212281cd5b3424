"""A table's predictor columns, as a data frame for an estimator."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from toolkit.cases.codes import note_codes, read_measurements
from toolkit.cases.selection import Selection, counted, find_all, listed
from toolkit.cases.times import timeline_from_parts
from toolkit.core.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.estimators.encoding import MOST_LEVELS
from toolkit.tables import Table

_UNUSABLE = {
    "identifier": "identifiers",
    "date": "dates",
    "empty": "empty",
    "other": "neither numbers nor text",
}


@dataclass(frozen=True, eq=False)
class Predictors:
    frame: pd.DataFrame
    codes: Mapping[str, Mapping[float, int]]
    """For each column, the numbers that were read as missing, and how often."""
    notes: list[str]


def choose_predictors(
    table: Table, selection: Selection, reserved: Collection[str], rows: Array
) -> Predictors:
    """The predictors of some rows. The columns that are `reserved` have other roles."""
    kinds, notes = _usable_kinds(table, selection, reserved)
    columns, codes = {}, {}
    for name, kind in kinds.items():
        if _is_text(table, name, kind):
            columns[name] = pd.Categorical(table.labels(name))
        else:
            columns[name], codes[name] = read_measurements(table, name)
    frame = as_frame(table, columns, rows)
    notes.append(f"Predictors: {listed(frame.columns, 20)}.")
    if categories := list(frame.select_dtypes("category")):
        notes.append(f"Read as categories: {listed(categories, 20)}.")
    if crowded := [name for name in categories if frame[name].nunique() > MOST_LEVELS]:
        notes.append(f"Only the {MOST_LEVELS} commonest categories count in {listed(crowded)}.")
    return Predictors(frame, codes, notes + note_codes(codes) + note_gaps(frame))


def _usable_kinds(
    table: Table, selection: Selection, reserved: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    asked, dropped = find_all(table, selection.predictors), find_all(table, selection.drop)
    if (target := table.find(selection.target or "")) in asked:
        raise ToolkitError(f"The target {target!r} cannot also be a predictor.")
    candidates = asked or [name for name in table.columns if name not in reserved]
    kinds: dict[str, str] = {name: table.kind(name) for name in candidates if name not in dropped}
    if not asked and (timeline := timeline_from_parts(table)):
        # The season and the hour come round again. The year and the day only name the rows.
        naming = [timeline.columns.get(part) for part in ("year", "day")]
        kinds |= {name: "date" for name in kinds if name in naming}
    notes = []
    for kind, plural in _UNUSABLE.items():
        names = [name for name in kinds if kinds[name] == kind]
        if names and asked and kind != "identifier":
            raise ToolkitError(f"{listed(names)} cannot be among the predictors: {plural}.")
        if names and not asked:
            notes.append(f"Left out as {plural}: {listed(names)}.")
            kinds = {name: each for name, each in kinds.items() if each != kind}
    if not kinds:
        raise ToolkitError(" ".join([f"{table.name} has no column to predict from.", *notes]))
    return kinds, notes


def _is_text(table: Table, name: str, kind: str) -> bool:
    if kind != "identifier":
        return kind == "category"
    return bool(pd.to_numeric(pd.Series(table.labels(name)).dropna(), errors="coerce").isna().any())


def as_frame(table: Table, columns: dict[str, Array], rows: Array) -> pd.DataFrame:
    """Indexed by the file's own row numbers, which the estimators' errors then name."""
    if len(rows) < len(table):
        for name in columns:
            columns[name] = columns[name][rows]
    return pd.DataFrame(columns, index=table.row_numbers[rows], copy=False)


def note_gaps(frame: pd.DataFrame) -> list[str]:
    gaps = {name: count for name, column in frame.items() if (count := int(column.isna().sum()))}
    if not gaps:
        return []
    return [f"Filled in {counted(sum(gaps.values()), 'missing value')}, in {listed(gaps)}."]
