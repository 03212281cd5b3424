"""The identity of a table's rows, by which repeats are merged and members set side by side."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, counted, listed, words
from toolkit.data.columns import suggests_station
from toolkit.data.files.cells import names_member, names_rows
from toolkit.data.files.stacks import (
    ColumnRows,
    assemble,
    columns_in_use,
    columns_named,
    measurements,
)
from toolkit.data.files.table import Table
from toolkit.data.identity import (
    ABSENT,
    BEGIN,
    END,
    LEAD,
    MEMBER,
    NAMES,
    PLACE,
    START,
    VALID,
    InUse,
    complete,
    first_lead,
    place_labels,
    spread,
)
from toolkit.data.leads import (
    dated_columns,
    declared_time,
    may_be_start,
    names_start,
    names_valid,
    period_of,
)
from toolkit.data.schema import Column
from toolkit.data.times import (
    lead_column,
    lead_unit,
    naive_times,
    read_leads,
)

COORDINATES = {*NAMES["latitude"], *NAMES["longitude"]}
_DECIMALS = 4  # of a degree, to which float32 and text agree
_MOST_TRACED = 10_000
_FEWEST_MEMBERS = 1.5  # in the average case
_MOST_CLASHING = 0.5  # of the cases: where more hold several observations, the rows are no members


def shared_name(name: str) -> str:
    """Spell a column's name as another table's may be compared with it: `lat` is `latitude`."""
    name = caseless(name)
    return next((role for role in ("latitude", "longitude") if name in NAMES[role]), name)


def comparable(table: Table, name: str) -> pd.Series:
    """A column's values, such that two spellings of one are equal."""
    if table.kind(name) == "date":
        return pd.Series(table.times(name))
    if caseless(name) in COORDINATES and table.kind(name) == "number":
        return pd.Series((table.numbers(name) % 360).round(_DECIMALS))
    if table.kind(name) in ("number", "duration"):
        labels = pd.Series(table.labels(name), dtype="str")
        is_measured = table.kind(name) == "duration" or table.decimal == ","
        numbers = table.hours(name) if is_measured else pd.to_numeric(labels, errors="coerce")
        if not (labels.notna() & pd.isna(numbers)).any():
            return pd.Series(numbers, dtype=float)
    return pd.Series(place_labels(table.labels(name)), dtype=object)


def member_column(table: Table, in_use: InUse) -> str | None:
    """A column of members that the user puts to another use stays as it is."""
    uses = [in_use.observed, in_use.station, *in_use.forecasts, *in_use.others]
    taken = columns_named(table, [*uses, *table.options.categorical])
    names = [name for name in table.distinct_columns if names_member(name) and name not in taken]
    discrete = [name for name in names if _is_discrete(table, name)]
    return max(discrete, key=lambda name: comparable(table, name).nunique(), default=None)


def _is_discrete(table: Table, name: str) -> bool:
    if table.kind(name) != "number":
        return table.kind(name) not in ("empty", "other")
    values = comparable(table, name).dropna()
    return caseless(name) in COORDINATES or values.dtype == object or not (values % 1).any()


def degree_columns(table: Table) -> dict[str, str]:
    """Give the columns of latitude and longitude their roles, also as in `station_lat`."""
    roles: dict[str, str] = {}
    for role in ("latitude", "longitude"):
        whole = [table.find(name) for name in NAMES[role] if table.has(name)]
        in_part = [name for name in table.distinct_columns if set(words(name)) & set(NAMES[role])]
        numbers = [name for name in in_part if table.kind(name) == "number"]
        roles |= dict.fromkeys([*whole, *numbers][:1], role)
    return roles if len(roles) == 2 else {}


def declares_time(table: Table, in_use: InUse) -> bool:
    return bool(in_use.time and all(map(table.has, in_use.time.split(","))))


def _valid_and_start(table: Table, in_use: InUse) -> dict[str, Column]:
    declared, is_start = declared_time(table, in_use.time if declares_time(table, in_use) else None)
    if declared and is_start:
        return {START: declared}
    dates = dated_columns(table, declared)
    if not dates:
        for name in filter(table.is_date, table.distinct_columns):
            table.times(name)  # which raises, and names the cell that cannot be read
    starts = [date for date in dates if names_start(date)]
    others = [date for date in dates if date not in starts]
    named = [date for date in others if date == declared or names_valid(date)]
    if len(others) > 1 and not named:
        # Beside a later date, `date` may as well be the start.
        latest = max(others, key=lambda date: pd.Series(naive_times(table, date)).mean())
        plausible = others if columns_named(table, [in_use.observed]) else [latest]
        named = [date for date in plausible if caseless(date.made_from[0]) in NAMES[VALID]]
        if not named:
            raise ToolkitError(
                f"{table.name} has the dates {listed(date.name for date in others)}. Say at which "
                f"its rows are valid, as in --time {latest.name!r}."
            )
    named.sort(key=lambda date: not names_valid(date))
    is_observed = columns_named(table, [in_use.observed]) and not columns_named(
        table, in_use.forecasts
    )
    if named and names_valid(named[0]) and not (starts or is_observed):
        starts = [date for date in others if may_be_start(table, date, named[0])]
    roles = {VALID: (named or others)[:1], START: starts[:1]}
    return {role: chosen[0] for role, chosen in roles.items() if chosen}


@dataclass(frozen=True, eq=False)
class KeyedTable:
    """One table, or a stack of like ones, with the identity of each row."""

    table: Table
    in_use: InUse
    keys: pd.DataFrame
    spelled_by: Mapping[str, list[str]] = field(default_factory=dict)
    """The columns that give each key."""
    times: Mapping[str, Column] = field(default_factory=dict)
    """The start and the valid time, as far as the table has dates for them."""

    @classmethod
    def read(cls, table: Table, in_use: InUse) -> Self:
        times = _valid_and_start(table, in_use)
        keys = {role: naive_times(table, column) for role, column in times.items()}
        spelled_by = {role: column.made_from for role, column in times.items()}
        if VALID in times and (period := period_of(table, times[VALID].name)):
            keys[BEGIN], keys[END] = period
        unit, lead = None, lead_column(table)
        if lead and lead not in columns_named(table, [in_use.observed, *in_use.forecasts]):
            spelled_by[LEAD] = [lead]
            if len(times) < 2:
                keys[LEAD], unit = read_leads(table, lead, lead_unit(table, lead))
        places = [name for name in table.distinct_columns if suggests_station(name)]
        places.sort(key=lambda name: "name" in caseless(name))  # which may be spelled many ways
        places = [*columns_named(table, [in_use.station]), *places]
        for role, name in {
            PLACE: next(iter(places), None),
            MEMBER: member_column(table, in_use),
        }.items():
            if name:
                keys[role], spelled_by[role] = place_labels(table.labels(name)), [name]
        frame = pd.DataFrame(keys, index=range(len(table)))
        source = cls(
            table, in_use, complete(frame, unit, first=first_lead(lead)), spelled_by, times
        )
        declared = columns_named(table, [*in_use.others, *table.options.categorical])
        for name in filter(source.groups_members, declared):
            source = source.with_key(name)
        return source

    @cached_property
    def observed(self) -> str | None:
        return next(iter(columns_named(self.table, [self.in_use.observed])), None)

    @cached_property
    def forecasts(self) -> list[str]:
        named = columns_named(self.table, self.in_use.forecasts)
        return [name for name in named if name != self.observed]

    @property
    def is_observed(self) -> bool:
        return bool(self.observed and not self.forecasts)

    @cached_property
    def value_columns(self) -> list[str]:
        spelling = {name for names in self.spelled_by.values() for name in names}
        return [name for name in self.table.distinct_columns if name not in spelling]

    @cached_property
    def station_degrees(self) -> pd.DataFrame | None:
        """Each station's latitude and longitude, if the table has them."""
        names = [name for name in degree_columns(self.table) if self.table.kind(name) == "number"]
        if PLACE not in self.keys or len(names) < 2:
            return None
        degrees = pd.DataFrame({name: self.table.numbers(name) for name in names})
        return degrees.groupby(self.keys[PLACE]).first()

    @cached_property
    def is_repeat(self) -> Array:
        if self.keys.columns.empty:
            return np.zeros(len(self.table), bool)
        return np.asarray(self.keys.duplicated() & self.keys.notna().all(axis=1))

    @cached_property
    def has_open_date(self) -> bool:
        """Whether its one date stands beside leads, and may as well be their start."""
        if set(self.times) != {VALID} or LEAD not in self.keys:
            return False
        is_stated = declares_time(self.table, self.in_use) or names_valid(self.times[VALID])
        is_analysis = self.is_observed or not self.keys[LEAD].astype(bool).any()
        return not (is_stated or is_analysis)

    def repeats_within_a_file(self) -> bool:
        """Tell whether the keys are too few to tell even one file's rows apart."""
        if not self.is_repeat.any():
            return False
        twins = self.keys[self.keys.duplicated(keep=False)].head(_MOST_TRACED)
        files = [self.table.origin(self.table.columns[0], row)[0] for row in twins.index]
        return bool(twins.assign(file=files).duplicated().any())

    def can_be_key(self, name: str) -> bool:
        is_scored = name in (self.observed, *self.forecasts)
        is_free = name in self.value_columns and not is_scored
        return is_free and _is_discrete(self.table, name)

    def groups_members(self, name: str) -> bool:
        """Tell whether a label, as a model's does, sorts the members into several ensembles."""
        if (
            MEMBER not in self.keys
            or not self.can_be_key(name)
            or self.table.kind(name) != "category"
        ):
            return False
        members = self.keys[MEMBER].groupby(comparable(self.table, name))
        sizes = members.nunique()
        return bool((sizes > 1).sum() > 1 and sizes.sum() == self.keys[MEMBER].nunique())

    def with_key(self, name: str) -> Self:
        key, table = f"{shared_name(name)} value", self.table
        values = comparable(table, name)
        if table.kind(name) != "date":  # one file's 7 is another's "007"
            values = pd.Series(place_labels(values), dtype=object)
        keys = self.keys.assign(**{key: values})
        return replace(self, keys=keys, spelled_by={**self.spelled_by, key: [name]})

    def told_apart(self, candidates: Sequence[str], by_one: bool = False) -> Self:
        """Take as keys those of some columns that tell apart the rows which repeat.

        With `by_one`, that is the one column that does it with the fewest values.
        """
        if not self.is_repeat.any():
            return self
        names = [name for name in candidates if self.can_be_key(name) and not names_rows(name)]
        names.sort(key=lambda name: comparable(self.table, name).nunique())
        source = self
        for name in names:
            finer = (self if by_one else source).with_key(name)
            if finer.is_repeat.sum() < source.is_repeat.sum():
                source = finer
            if not source.is_repeat.any():
                break
        else:
            source = self if by_one else source
        # What a later key implies, as a gauge does its unit, would only keep rows from meeting.
        for key in [key for key in source.keys if key not in self.keys][:-1]:
            spelled_by = {k: columns for k, columns in source.spelled_by.items() if k != key}
            fewer = replace(source, keys=source.keys.drop(columns=key), spelled_by=spelled_by)
            source = fewer if fewer.is_repeat.sum() <= source.is_repeat.sum() else source
        return source

    def without_repeats(self) -> Self:
        """Make one row of those with one identity. They must agree wherever both have a value."""
        if not self.is_repeat.any():
            return self
        table, cases = self.table, spread(self.keys, [])[1]
        for name in columns_in_use(table, self.in_use):
            pair = _first_clash(comparable(table, name), cases, self.keys)
            if pair and name in self.value_columns:
                advice = (
                    "Keep one of them, or if they are of two cases, tell them apart in a column "
                    "such as 'valid_time', 'lead_hours', 'station' or 'member'. Quantiles need a "
                    "column each."
                )
                raise self._clash_error(name, pair, advice)
        firsts = np.unique(cases, return_index=True)[1]
        columns = {name: _filled(table, name, cases) for name in table.distinct_columns}
        note = f"Left out {counted(len(table) - len(firsts), 'row')} as a repeat of another."
        merged = assemble(table, firsts, columns, table.name, notes=[*table.notes, note])
        return replace(self, table=merged, keys=self.keys.iloc[firsts].reset_index(drop=True))

    def _clash_error(self, name: str, rows: Sequence[int], advice: str) -> ToolkitError:
        (file, line), (other_file, other_line) = (self.table.origin(name, row) for row in rows)
        where = f"{file}, rows {line} and {other_line}"
        if file != other_file:
            where = f"{file}, row {line}, and {other_file}, row {other_line}"
            word = _source_word(other_file, file)
            advice += (
                " If the files are of different sources, put a word of the file's name before the "
                f"column's, as in '{word}.{name.rpartition('.')[2]}'."
            )
        keys = self.keys.iloc[rows[0]].drop([LEAD] if START in self.keys else [], errors="ignore")
        return ToolkitError(
            f"{where} are duplicates: both are for {listed(map(str, keys))}, and they differ in "
            f"{name!r}. {advice}"
        )

    def _learned_families(self) -> list[str]:
        """List the columns whose members a model reads. One day may have one, or all alike."""
        labels, asked = self.keys[MEMBER].unique(), {*self.in_use.others, *self.in_use.forecasts}
        return [name for name in self.value_columns if any(f"{name}_{k}" in asked for k in labels)]

    def is_ensemble(self) -> bool:
        """Tell whether several members share each case, and so its observation."""
        shared, cases = spread(self.keys, [MEMBER])
        are_few = len(cases) < _FEWEST_MEMBERS * len(shared) and not self._learned_families()
        if shared.columns.empty or are_few:
            return False
        (member,), observed = self.spelled_by[MEMBER], self.observed
        if not (observed and (pair := _first_clash(comparable(self.table, observed), cases))):
            return True
        counts = comparable(self.table, observed).groupby(cases).agg(["nunique", "count"])
        if (counts["nunique"] > 1)[counts["count"] > 1].mean() > _MOST_CLASHING:
            return False
        advice = (
            "The members of one forecast share its observation. If these are no ensemble, give "
            f"--categorical {member!r}."
        )
        raise replace(self, keys=self.keys.drop(columns=MEMBER))._clash_error(
            observed, pair, advice
        )

    def with_members_beside(self) -> Self:
        """Make a row of each case, with a column for each member of whatever varies among them."""
        if MEMBER not in self.keys:
            return self
        table, members = self.table, self.keys[MEMBER]
        keys, cases = spread(self.keys, [MEMBER])
        spelled_by = {key: names for key, names in self.spelled_by.items() if key != MEMBER}
        learned = self._learned_families()
        if len(keys) == len(table) and not learned:  # as for an analysis, which is member 0
            return replace(self, keys=keys, spelled_by=spelled_by)
        if not self.is_ensemble():
            return self
        labels = sorted(members.dropna().unique(), key=lambda label: (len(label), label))
        rows = np.full((len(labels), len(keys)), ABSENT)
        known = np.flatnonzero(members.notna())
        rows[pd.Index(labels).get_indexer(members[known]), cases[known]] = known
        columns: dict[str, ColumnRows | Array] = {}
        families = {}
        for name in table.distinct_columns:
            family = [f"{name}_{label}" for label in labels]
            if name in self.spelled_by[MEMBER] or table.kind(name) == "other":
                continue
            if not (name in learned or _first_clash(comparable(table, name), cases)):
                columns[name] = _filled(table, name, cases)
            elif self.groups_members(name):
                raise ToolkitError(
                    f"{table.name}: each {name!r} has members of its own. Give --categorical "
                    f"{name!r} to keep their ensembles apart, or remove that column to make one."
                )
            elif table.kind(name) == "number":
                families[name] = family
                columns |= {
                    member: ColumnRows(table, name, rows[k]) for k, member in enumerate(family)
                }
                means = pd.Series(measurements(table, name)).groupby(cases).mean()
                columns[f"mean_{name}"] = means.to_numpy()
        (member,) = self.spelled_by[MEMBER]
        if not families:
            raise ToolkitError(f"{table.name}: no column of numbers varies with {member!r}.")
        for name in families:
            if (is_unnamed := members.isna() & comparable(table, name).notna()).any():
                problem = f"names no member, though the row has {name!r}. Give it a label"
                raise table.cell_error(member, is_unnamed.to_numpy(), problem)
        notes = [
            f"The rows of each {member!r} are one ensemble of {len(labels)} in {listed(families)}."
        ]
        ordered = sorted(families, key=lambda name: name not in self.forecasts)
        wide = assemble(
            table,
            np.unique(cases, return_index=True)[1],
            columns,
            table.name,
            notes=[*table.notes, *notes],
            families={name: families[name] for name in ordered},
        )
        return replace(self, table=wide, keys=keys, spelled_by=spelled_by)


def _source_word(file: str, other_file: str) -> str:
    path = Path(file)
    names = [*re.findall(r"[^\W\d_]+", path.stem), path.parent.name]
    return next((name for name in names if name not in other_file), path.stem)


def _first_clash(values: pd.Series, cases: Array, keys: pd.DataFrame | None = None) -> list[int]:
    """Give two rows of one case that hold different values, if any do."""
    known = pd.DataFrame({"case": cases, "value": values}).dropna()
    if keys is not None:  # rows without an identity are no one case
        known = known[keys.notna().all(axis=1)[known.index]]
    distinct = known.drop_duplicates()
    clashing = distinct["case"][distinct["case"].duplicated()]
    return list(distinct.index[distinct["case"] == clashing.iloc[0]][:2]) if len(clashing) else []


def _filled(table: Table, name: str, cases: Array) -> ColumnRows:
    """Take for each case its first row that has a value."""
    is_blank = np.zeros(len(table)) if table.kind(name) == "other" else pd.isna(table.labels(name))
    order = np.lexsort((is_blank, cases))
    return ColumnRows(table, name, order[np.unique(cases[order], return_index=True)[1]])
