"""A table's predictor columns, as a data frame for an estimator."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from toolkit.cases.selection import Selection, counted, find_all, listed
from toolkit.core.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.estimators.encoding import MOST_LEVELS, Category, Encoder
from toolkit.tables import Table

_USUAL_MISSING_CODES = (-999, -9999)
_UNUSABLE = {"identifier": "identifiers", "date": "dates", "empty": "empty"}


def choose_predictors(
    table: Table, selection: Selection, reserved: Collection[str], rows: Array
) -> tuple[pd.DataFrame, list[str]]:
    """The predictors of some rows, and what to tell the user. `reserved` have other roles."""
    asked, dropped = find_all(table, selection.predictors), find_all(table, selection.drop)
    if (target := table.find(selection.target or "")) in asked:
        raise ToolkitError(f"The target {target!r} cannot also be a predictor.")
    candidates = asked or [name for name in table.columns if name not in reserved]
    kinds = {name: table.kind(name) for name in candidates if name not in dropped}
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

    columns = {name: _column(table, name, _is_text(table, name, kinds[name])) for name in kinds}
    frame = _frame(table, columns, rows)
    notes.append(f"Predictors: {listed(frame.columns, 20)}.")
    if categories := list(frame.select_dtypes("category")):
        notes.append(f"Read as categories: {listed(categories, 20)}.")
    if crowded := [name for name in categories if frame[name].nunique() > MOST_LEVELS]:
        notes.append(f"Only the {MOST_LEVELS} commonest categories count in {listed(crowded)}.")
    return frame, notes + _note_gaps(frame) + note_missing_codes(frame.select_dtypes("number"))


def match_predictors(table: Table, encoding: Sequence[Encoder]) -> tuple[pd.DataFrame, list[str]]:
    """The columns that a fitted model reads, found by name, and what to tell the user."""
    columns = {each.name: _as_learned(table, each) for each in encoding}
    frame = _frame(table, columns, np.arange(len(table)))
    notes = _note_gaps(frame) + note_missing_codes(frame.select_dtypes("number"))
    for learned in encoding:
        if isinstance(learned, Category) and (unseen := learned.unseen(frame[learned.name])):
            notes.append(f"The model has not learned {listed(unseen)} in {learned.name!r}.")
    return frame, notes


def _is_text(table: Table, name: str, kind: str) -> bool:
    if kind != "identifier":
        return kind == "category"
    return bool(pd.to_numeric(pd.Series(table.labels(name)).dropna(), errors="coerce").isna().any())


def _column(table: Table, name: str, is_text: bool) -> Array | pd.Categorical:
    return pd.Categorical(table.labels(name)) if is_text else table.numbers(name)


def _as_learned(table: Table, learned: Encoder) -> Array | pd.Categorical:
    name = learned.name
    if learned.kind != "category" and table.kind(name) == "category":
        words = pd.Series(table.labels(name), dtype="str").str.lower()
        if words.dropna().isin(["true", "false"]).all():  # a data frame's booleans are numbers
            return np.asarray(words.map({"true": 1.0, "false": 0.0}), dtype=np.float64)
    return _column(table, name, learned.kind == "category")


def _frame(table: Table, columns: dict[str, Array], rows: Array) -> pd.DataFrame:
    """Indexed by the file's own row numbers, which the estimators' errors then name."""
    if len(rows) < len(table):
        for name in columns:
            columns[name] = columns[name][rows]
    return pd.DataFrame(columns, index=table.row_numbers[rows], copy=False)


def note_missing_codes(columns: Mapping[str, Array]) -> list[str]:
    return [
        f"{name!r} holds {code}, read as a number. If it means missing, give --missing {code}."
        for name, values in columns.items()
        for code in _USUAL_MISSING_CODES
        if (values == code).any() and not ((values > code) & (values < code / 2)).any()
    ]


def _note_gaps(frame: pd.DataFrame) -> list[str]:
    gaps = {name: count for name, column in frame.items() if (count := int(column.isna().sum()))}
    if not gaps:
        return []
    return [f"Filled in {counted(sum(gaps.values()), 'missing value')}, in {listed(gaps)}."]
