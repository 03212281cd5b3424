"""From a table, and what the user has said of it, to the `Column` of each predictor."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.schema.codes import find_isolated, plausible_limits, written
from toolkit.schema.columns import Column, ColumnType, Schema
from toolkit.schema.reading import is_kept, read_numbers
from toolkit.schema.selection import Selection, ensemble_members, find_all
from toolkit.schema.times import date_column
from toolkit.tables import Table
from toolkit.tables.kinds import names_rows
from toolkit.text import ID_NAME, listed, words

_UNUSABLE = {"identifier": "identifiers", "empty": "empty", "other": "neither numbers nor text"}
_STATION_WORDS = {"station", "stn", "site", "airport", "icao", "wmo", "wban"}
_NAMING_WORDS = {"id", "code", "name", "no", "number"}


def describe(table: Table, name: str, type: ColumnType | None = None) -> Column:
    """Decide how a column is read. Without a `type`, its cells decide that too."""
    type = type or _type_of(table, name)
    if type == "time":
        return date_column(table, name)
    if type == "category":
        found = sorted(pd.Series(table.labels(name)).dropna().unique())
        categories = tuple(table.declared_categories(name) or found)
        return Column(name, type, categories=categories, ordered=table.is_ordered(name))
    column = Column(name, type)
    return with_codes(table, column, read_numbers(table, column))


def with_codes(table: Table, column: Column, values: Array) -> Column:
    """Add what a column's numbers show: its missing codes, its outliers and its range."""
    isolated = find_isolated(values)
    codes, doubtful, outliers = (
        tuple(each for each in found if not is_kept(table, column.name, each))
        for found in (isolated.codes, isolated.doubtful, isolated.outliers)
    )
    real = values[~np.isin(values, codes)] if codes else values
    low, high = (float(end.reduce(real, initial=np.nan)) for end in (np.fmin, np.fmax))
    column = replace(column, missing=codes, doubtful=doubtful, outliers=outliers)
    if np.isnan(low):
        return column
    return replace(column, range=(low, high), plausible=plausible_limits(low, high))


def refuse_doubtful(table: Table, column: Column) -> None:
    """Ask about a value that may be a missing code, where the answer would change a score."""
    if column.doubtful:
        value = written(column.doubtful[-1])
        raise ToolkitError(
            f"{table.name}: {value} lies far from the other values of {column.name!r}, and may be "
            f"a code for missing. Give --missing {value} if it is, or --not-missing {value} if it "
            "is a real value."
        )


def choose_predictors(
    table: Table,
    selection: Selection,
    reserved: Collection[str],
    schema: Schema,
) -> tuple[list[Column], list[str]]:
    """Describe the predictors, and note what was left out. Those `reserved` have other roles.

    A time that several columns spell takes their place, unless the user lists the predictors.
    """
    target, time, place = (schema.with_role(role) for role in ("target", "time", "station"))
    assert target
    station = place and place.name
    asked, dropped = find_all(table, selection.predictors), find_all(table, selection.drop)
    members = ensemble_members(table, selection)
    candidates = [*(asked or [name for name in table.columns if name not in reserved]), *members]
    names = [name for name in dict.fromkeys(candidates) if name not in dropped]
    spelled, notes = [], []
    if time and time.parts and not asked:
        # The month and the hour come round again. The other parts only name the rows.
        naming = [
            n for part, n in time.parts.items() if part not in ("month", "hour", "day of year")
        ]
        if set(time.parts.values()).isdisjoint(dropped):
            spelled = [replace(time, roles=("predictor",))]
        elif left_out := [name for name in naming if name in names]:
            notes.append(f"Left out as parts of a date: {listed(left_out)}.")
        names = [name for name in names if name not in naming]
    if target.name in asked and target.name in reserved:
        raise ToolkitError(f"The target {target.name!r} cannot also be a predictor.")
    kinds: dict[str, str] = {
        n: "category" if n in (station, target.name) else table.kind(n) for n in names
    }
    kinds, said = _usable(table, kinds, is_asked=bool(asked))
    columns, notes = [], notes + said
    for name, kind in kinds.items():
        if name == target.name:
            columns.append(replace(target, roles=("predictor",)))
            continue
        try:
            column = describe(table, name, "category" if name == station else None)
            if kind == "date":
                table.times(name)
        except ToolkitError as error:
            if asked or kind != "date":
                raise
            notes.append(f"Left out {name!r}, whose dates cannot be read. {error}")
        else:
            columns.append(column)
    return with_members([*columns, *spelled], members), notes


def with_members(columns: list[Column], members: Collection[str]) -> list[Column]:
    return [replace(c, roles=(*c.roles, "member")) if c.name in members else c for c in columns]


def suggests_station(name: str) -> bool:
    """Tell whether a name is one such as `station`, `site_id` or `ICAO code`."""
    return bool(set(words(name)) & _STATION_WORDS) and set(words(name)) <= (
        _STATION_WORDS | _NAMING_WORDS
    )


def repeats(table: Table, name: str) -> bool:
    """Tell whether an identifier names something with many rows, as a station's does."""
    labels = pd.Series(table.labels(name))
    return not names_rows(name) and bool(2 * labels.nunique() <= labels.count())


def _type_of(table: Table, name: str) -> ColumnType:
    kind = table.kind(name)
    if kind in ("date", "duration"):
        return "time" if kind == "date" else "duration"
    if kind not in ("category", "identifier"):
        return "number"
    labels = pd.Series(table.labels(name), dtype="str").dropna()
    if kind == "category":
        is_declared = table.declared_categories(name) or name in find_all(
            table, table.options.categorical
        )
        are_truths = labels.str.lower().isin(["true", "false"]).all()
        return "number" if are_truths and not is_declared else "category"
    has_words = pd.to_numeric(labels, errors="coerce").isna().any()
    is_code = ID_NAME.search(name) and labels.duplicated().any()
    return "category" if has_words or is_code else "number"


def _usable(
    table: Table, kinds: Mapping[str, str], is_asked: bool
) -> tuple[dict[str, str], list[str]]:
    usable, notes = dict(kinds), []
    if repeating := [n for n in kinds if kinds[n] == "identifier" and repeats(table, n)]:
        usable |= dict.fromkeys(repeating, "category")
    for kind, plural in _UNUSABLE.items():
        names = [name for name in usable if usable[name] == kind]
        if names and is_asked and kind != "identifier":
            raise ToolkitError(f"{listed(names)} cannot be among the predictors: {plural}.")
        if names and not is_asked:
            notes.append(f"Left out as {plural}: {listed(names)}.")
            usable = {name: each for name, each in usable.items() if each != kind}
    return usable, notes
