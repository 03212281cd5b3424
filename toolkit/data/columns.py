"""A table's columns: described from their cells, given roles, and read as a schema says."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.labels import plain_text
from toolkit.core.text import ID_NAME, as_number, caseless, listed, words
from toolkit.data.clocks import unit_to_wait_for
from toolkit.data.files.cells import MISSING_WORDS, equal_to, names_rows
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.table import Table
from toolkit.data.identity import LEAD, note_observed_too
from toolkit.data.leads import dated_columns, find_forecast_times, hours_of_period
from toolkit.data.schema import (
    Column,
    ColumnType,
    Schema,
    find_isolated,
    is_customary,
    plausible_limits,
    possible_limits,
    written,
)
from toolkit.data.selection import Selection, ensemble_members, find_all
from toolkit.data.times import (
    Span,
    counted_in,
    date_column,
    find_time,
    lead_column,
    lead_labels,
    lead_unit,
    leads_in,
    naive_times,
    names_lead,
    read_times,
)

Cells: TypeAlias = Array | pd.Categorical | pd.DatetimeIndex
Codes = dict[float, int]
"""The numbers that were read as missing, and how often."""


_UNUSABLE = {"identifier": "identifiers", "empty": "empty", "other": "neither numbers nor text"}
_STATION_WORDS = {"station", "stn", "stid", "site", "airport", "icao", "wmo", "wban"}
_NAMING_WORDS = {"id", "code", "name", "no", "number"}


def read_column(table: Table, column: Column) -> tuple[Cells, Codes]:
    """Read a column as its type, with NaN for whatever is missing."""
    if column.type == "time":
        return read_times(table, column), {}
    if column.type == "category":
        kept = [label for label in column.categories if label.lower() in MISSING_WORDS]
        return pd.Categorical(table.labels(column.name, kept)), {}
    return without_codes(table, column, read_numbers(table, column))


def read_numbers(table: Table, column: Column) -> Array:
    """Read a number or a duration, with its codes still in it."""
    name, is_duration = column.name, column.type == "duration"
    if names_lead(name) and (column.unit or table.kind(name) == "duration"):
        return leads_in(table, name, column.unit or counted_in(table, name))
    return table.hours(name) if is_duration else table.numbers(name, as_written=False)


def without_codes(table: Table, column: Column, values: Array) -> tuple[Array, Codes]:
    """Put NaN in the place of a column's missing codes, but for those that the user keeps."""
    codes = [code for code in find_codes(column, values) if not is_kept(table, column.name, code)]
    if not codes:
        return values, {}
    counts = {code: int(np.count_nonzero(values == code)) for code in codes}
    return np.where(np.isin(values, codes), np.nan, values), counts


def find_codes(column: Column, values: Array) -> list[float]:
    """List those of a column's values that its description makes missing codes."""
    low, high = column.range
    outside = values if np.isinf(low) else values[(values < low) | (values > high)]
    distinct = np.unique(outside) if column.missing or np.isfinite(low) else np.empty(0)
    is_code = is_customary(distinct) & _beyond(distinct, *column.plausible)
    is_code |= _beyond(distinct, *possible_limits(low, high))
    for code in column.missing:
        is_code |= equal_to(distinct, code)
    return list(distinct[is_code].tolist())


def is_kept(table: Table, name: str, value: float) -> bool:
    """Tell whether the user has said that a value of this column is a real number."""
    options = table.options
    if any(
        table.has(text) and table.find(text) == table.find(name) for text in options.not_missing
    ):
        return True
    kept = [*map(as_number, options.not_missing), *options.replacements().values()]
    # A fill value is printed, and so typed, with fewer digits than it has.
    return bool(np.isclose(kept, value, rtol=1e-3 if abs(value) >= 1e15 else 1e-7, atol=0).any())


def check_not_missing(table: Table) -> None:
    """Refuse a `--not-missing` that is neither a number, a word for missing, nor a column."""
    for text in table.options.not_missing:
        if np.isnan(as_number(text)) and text.strip().lower() not in MISSING_WORDS:
            table.find(text)


def words_in_force(earlier: ReadOptions, given: ReadOptions) -> ReadOptions:
    """Join the options given now with those words and codes from training that still hold."""

    def unless_among(texts: tuple[str, ...], others: list[str]) -> list[str]:
        taken = {_key(text) for text in others}
        return [text for text in texts if _key(text.rpartition("=")[0] or text) not in taken]

    declared = [*given.missing, *given.not_missing, *given.replacements()]
    return replace(
        given,
        missing=(*unless_among(earlier.missing, declared), *given.missing),
        not_missing=(*unless_among(earlier.not_missing, declared), *given.not_missing),
        read_as=(*unless_among(earlier.read_as, declared), *given.read_as),
    )


def _key(text: str) -> float | str:
    return text.strip().lower() if np.isnan(as_number(text)) else as_number(text)


def _beyond(values: Array, low: float, high: float) -> Array:
    return np.asarray((values < low) | (values > high))


def describe(table: Table, name: str, type: ColumnType | None = None) -> Column:
    """Decide how a column is read. Without a `type`, its cells decide that too."""
    type = type or _type_of(table, name)
    if type == "time":
        return date_column(table, name)
    if type == "category":
        labels = sorted(pd.Series(table.labels(name)).dropna().unique())
        categories = tuple(table.declared_categories(name) or labels)
        return Column(name, type, categories=categories, ordered=table.is_ordered(name))
    unit = counted_in(table, name) if type == "number" and names_lead(name) else None
    column = Column(name, type, stated_unit=unit or table.units.get(name))
    return with_codes(table, column, read_numbers(table, column))


def with_codes(table: Table, column: Column, values: Array) -> Column:
    """Add what a column's numbers show, but take none that the user keeps for a code."""
    is_real = partial(is_kept, table, column.name)
    return describe_numbers(column, values, is_real, partial(_count_cases, table, column.name))


def _count_cases(table: Table, name: str, is_marked: Array) -> int:
    """Count some rows, but only once those that hold one observation at several leads."""
    selection = Selection(target=name)
    schema = Schema((*find_forecast_times(table, selection, suggested_station(table, selection)),))
    if not (time := schema.with_role("time")):
        return int(is_marked.sum())
    rows = pd.DataFrame({"valid": naive_times(table, time), "lead": lead_labels(table, schema)})
    counts = rows[is_marked].value_counts(dropna=False)
    return int(counts.groupby(level="valid", dropna=False).max().sum())


def describe_numbers(
    column: Column,
    values: Array,
    is_real: Callable[[float], bool] = lambda _: False,
    count_cases: Callable[[Array], int] = np.sum,
) -> Column:
    """Add what a column's numbers show: its missing codes, its outliers and its range."""
    isolated = find_isolated(values, count_cases)
    codes, doubtful, outliers = (
        tuple(value for value in group if not is_real(value))
        for group in (isolated.codes, isolated.doubtful, isolated.outliers)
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
    if time and LEAD in time.parts:  # which the start and the lead stand for
        time = schema.with_role("start")
    station = place and place.name
    asked, dropped = find_all(table, selection.predictors), find_all(table, selection.drop)
    members = ensemble_members(table, selection)
    # A model takes one ensemble. Any other enters as its mean.
    unused = [*reserved, *table.observed_too]
    for variable, family in table.families.items():
        unused += family
        if set(family) & {*members, *dropped}:
            unused.append(f"mean_{variable}")
    candidates = [*(asked or [name for name in table.columns if name not in unused]), *members]
    names = [name for name in dict.fromkeys(candidates) if name not in dropped]
    spelled, notes = [], []
    if table.observed_too and not asked:
        notes.append(note_observed_too(table.observed_too))
    if time and time.parts and not asked:
        # The month and the hour come round again. The other parts only name the rows.
        naming = [
            name
            for part, name in time.parts.items()
            if part not in ("month", "hour", "day of year")
        ]
        if set(time.parts.values()).isdisjoint(dropped):
            spelled = [replace(time, roles=("predictor",))]
        elif left_out := [name for name in naming if name in names]:
            notes.append(f"Left out as parts of a date: {listed(left_out)}.")
        names = [name for name in names if name not in naming]
    if target.name in asked and target.name in reserved:
        raise ToolkitError(f"The target {target.name!r} cannot also be a predictor.")
    kinds: dict[str, str] = {
        name: "category" if name in (station, target.name) else table.kind(name) for name in names
    }
    kinds, unusable_notes = _usable(table, kinds, is_asked=bool(asked))
    columns, notes = [], notes + unusable_notes
    for name, kind in kinds.items():
        if name == target.name:
            columns.append(replace(target, roles=("predictor",)))
            continue
        try:
            column = describe(table, name, "category" if name == station else None)
            if kind == "date":
                table.times(name)
                column = replace(schema[name], roles=column.roles) if name in schema else column
        except ToolkitError as error:
            if asked or kind != "date":
                raise
            notes.append(f"Left out {name!r}, whose dates cannot be read. {error}")
        else:
            columns.append(column)
    return with_members([*columns, *spelled], members), notes


def with_members(columns: list[Column], members: Collection[str]) -> list[Column]:
    return [
        replace(column, roles=(*column.roles, "member")) if column.name in members else column
        for column in columns
    ]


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
    if repeating := [
        name for name in kinds if kinds[name] == "identifier" and repeats(table, name)
    ]:
        usable |= dict.fromkeys(repeating, "category")
    for kind, plural in _UNUSABLE.items():
        names = [name for name in usable if usable[name] == kind]
        if names and is_asked and kind != "identifier":
            raise ToolkitError(f"{listed(names)} cannot be among the predictors: {plural}.")
        if names and not is_asked:
            notes.append(f"Left out as {plural}: {listed(names)}.")
            usable = {name: other for name, other in usable.items() if other != kind}
    return usable, notes


def with_dataset_roles(table: Table, selection: Selection) -> Selection:
    """Fill in a data set's target, groups and weights, where the user has declared none."""
    if table.dataset is None:
        return selection
    roles = table.dataset.roles
    groups = selection.groups or (None if orders_rows(selection) else roles.get("groups"))
    weights = selection.weights or roles.get("weights")
    target = selection.target or roles["target"]
    # The data set's groups and weights are no predictors, even where others take their place.
    kept = find_all(table, [target, *selection.predictors])
    unused = [name for role, name in roles.items() if role != "target" and name not in kept]
    drop = tuple(dict.fromkeys([*selection.drop, *unused]))
    return replace(selection, target=target, groups=groups, weights=weights, drop=drop)


def orders_rows(selection: Selection) -> bool:
    """Tell whether the user has said that the rows follow each other in time, or that none do."""
    is_series = selection.lead is not None or selection.delay is not None or selection.lags
    return bool(is_series or selection.time or selection.shuffle)


def find_roles(table: Table, selection: Selection, target: Column) -> Schema:
    """Start a table's schema, with every column but the predictors."""
    check_not_missing(table)
    is_series = selection.lead is not None or bool(selection.lags)
    columns = [replace(target, roles=("target",))]
    station = _station(table, selection, is_series)
    if _may_have_leads(table, selection):
        columns += find_forecast_times(table, selection, station)
    is_dated = any("time" in column.roles for column in columns)
    if not is_dated and (time := _time(table, selection, is_series or selection.delay is not None)):
        columns.append(replace(time, roles=("time",)))
    start = next((column for column in columns if "start" in column.roles), None)
    for place, column in enumerate(columns):
        if "time" in column.roles:
            covers = unit_to_wait_for(table, column, start) if start else None
            columns[place] = replace(column, hours=hours_of_period(table, column), covers=covers)
        elif "lead" in column.roles and LEAD in column.parts:
            name = column.parts[LEAD]
            in_cells = table.kind(name) in ("duration", "category")
            unit = lead_unit(table, name) if in_cells else counted_in(table, name)
            columns[place] = replace(column, stated_unit=unit)
    if station:
        columns.append(replace(describe(table, station, "category"), roles=("station",)))
    if selection.groups:
        name = table.find(selection.groups)
        same = next((column for column in columns if column.name == name), Column(name, "category"))
        columns.append(replace(same, roles=("groups",)))
    if selection.weights:
        columns.append(Column(table.find(selection.weights), roles=("weights",)))
    sep, decimal = table.dialect
    options = replace(table.options, sep=sep, decimal=decimal, categorical=(), date_order=None)
    lead = None if selection.lead is None else str(Span.parse(selection.lead, "--lead"))
    delay = None if selection.delay is None else str(Span.parse(selection.delay, "--delay"))
    return Schema((), options, lead, shuffled=selection.shuffle, delay=delay).including(*columns)


def _may_have_leads(table: Table, selection: Selection) -> bool:
    """Under `--lead` a row stands at its start, and a grid keeps its own fields together."""
    if selection.lead is not None or (table.grid and selection.delay is None):
        return False
    if lead_column(table) or sum(map(table.is_date, table.distinct_columns)) > 1:
        return True
    return selection.delay is not None and len(dated_columns(table)) > 1


def _time(table: Table, selection: Selection, is_series: bool) -> Column | None:
    if not (selection.time or is_series) and (selection.groups or selection.shuffle):
        with suppress(ToolkitError):  # the folds do not need these dates
            return find_time(table, ask=False)
        return None
    time = find_time(table, selection.time)
    if is_series and not time:
        problem = f"{selection.time!r} holds none" if selection.time else f"{table.name} has none"
        needing = "--lead and --lags need" if selection.delay is None else "--delay needs"
        raise ToolkitError(
            f"{needing} dates, and {problem}. Give --time a column of times such as "
            "2024-01-31 06:00, or name the columns year, month, day and hour. A spreadsheet's "
            "serial numbers need the word date in their column's name."
        )
    if time or not selection.time:
        return time
    name = table.find(selection.time)
    if table.kind(name) in ("number", "identifier", "duration"):  # which only orders the rows
        return Column(name, "duration" if table.kind(name) == "duration" else "number")
    return describe(table, name, "time")


def _station(table: Table, selection: Selection, is_series: bool) -> str | None:
    station = selection.station and table.find(selection.station)
    if is_series and selection.groups and table.find(selection.groups) != station:
        raise ToolkitError(
            "With --lead or --lags, --groups can name only the column that --station does."
        )
    if station:
        return station
    named = suggested_station(table, selection)
    if named and is_series:  # stations that report at different minutes would pass for one series
        raise ToolkitError(
            f"{table.name} has several values of {named!r}. Give --station {named!r} to follow "
            "each in time, or --drop it if the rows are one series."
        )
    return named


def suggested_station(table: Table, selection: Selection) -> str | None:
    """Find a column that is named as one of stations, and has several."""
    taken = find_all(table, [*selection.drop, selection.target or ""])
    for name in table.distinct_columns:
        if suggests_station(name) and name not in taken and table.kind(name) != "other":
            labels = pd.Series(table.labels(name))
            if 1 < labels.nunique() < labels.count():
                return name
    return None


def with_directions(table: Table, selection: Selection, columns: Sequence[Column]) -> list[Column]:
    """Give the predictors the directions that the user has stated."""
    rising, falling = find_all(table, selection.increasing), find_all(table, selection.decreasing)
    if both := [name for name in rising if name in falling]:
        raise ToolkitError(f"{both[0]!r} cannot be both --increasing and --decreasing.")
    by_name = {column.name: column for column in columns}
    for name in [*rising, *falling]:
        column = by_name.get(name)
        if not (column and column.is_numeric and column.roles == ("predictor",)):
            raise ToolkitError(
                f"{name!r} cannot have a direction, which is for a predictor that holds numbers "
                "and is neither the baseline nor an ensemble's member."
            )
        refuse_doubtful(table, column)
        # Without a flag for its outliers, which could turn the forecast back.
        by_name[name] = replace(column, direction=1 if name in rising else -1, outliers=())
    return list(by_name.values())


def category_codes(column: pd.Series) -> tuple[Array, Array]:
    """Give each row's index into the distinct labels, and those. Missing is the label ""."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    labels = ["" if pd.isna(label) else caseless(plain_text(label)) for label in distinct]
    return codes, np.array(labels, dtype=object)
