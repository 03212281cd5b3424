"""Several tables read as one, and an ensemble's rows set side by side.

Tables with the same columns, such as a file for each day, are stacked into one source. Sources are
then joined by the identity of their rows. Cells stay in their files until a column is asked for.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import permutations
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, counted, listed, matching, split_rule, words
from toolkit.data.columns import describe, read_column, suggests_station
from toolkit.data.files.cells import as_text, names_member, names_rows
from toolkit.data.files.contents import Contents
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
    Identity,
    InUse,
    complete,
    first_lead,
    join,
    place_labels,
    spread,
    within,
)
from toolkit.data.leads import (
    ask_about_date,
    ask_for_unit,
    dated_columns,
    declared_time,
    names_start,
    names_valid,
    period_of,
)
from toolkit.data.schema import Column
from toolkit.data.times import (
    clock_times,
    lead_column,
    lead_unit,
    naive_times,
    names_lead,
    read_leads,
)
from toolkit.data.units import SHARES, are_same, conversion, convert

_COORDINATES = {*NAMES["latitude"], *NAMES["longitude"]}
_LEVELS = {"level", "lev", "plev", "pressure_level", "isobaricinhpa"}
_UTC_WORDS = {"utc", "gmt", "z"}
_CLOCK_PARTS = {"hour", "hhmm", "clock"}
_MONTH = r"\d{4}\D?\w{1,3}|\w+\W\d{4}"
_CALENDAR_UNITS = {
    "day": (
        "D",
        "23h",
        "If they are for midnight, write 00:00 after each date, or add a column 'hour'.",
    ),
    "month": ("M", "28D", "If they are for its first day, write that date."),
}
_MOST_SHARING_A_DAY = 0.25  # of a station's times, if it has one a day
_DECIMALS = 4  # of a degree, to which float32 and text agree
_MOST_NOTES, _MOST_TRACED = 10, 10_000
_FEWEST_MEMBERS = 1.5  # in the average case
_MOST_CLASHING = 0.5  # of the cases: where more hold several observations, the rows are no members
_MOST_REPEATED = 0.1  # of the rows: more are no slip, and some column must tell them apart


def as_one(tables: Sequence[Table], in_use: InUse) -> Table:
    """Stack and join tables. If there is one, only its names, units and form may change."""
    tables = [_with_source_names(table, in_use) for table in tables]
    if len(tables) == 1:
        return _alone(_in_units(tables[0], _common_units(tables, in_use), in_use), in_use)
    units = _common_units(tables, in_use)
    groups = _continuations([_in_units(table, units, in_use) for table in tables], in_use)
    stacks = [_stack(group) for group in groups]
    for table in stacks:
        if not (len(table) or _named(table, in_use.optional)):
            raise ToolkitError(f"{table.name} has column names but no rows of data.")
    filled = [table for table in stacks if len(table)] or stacks[:1]
    for name in filter(suggests_station, filled[0].columns):
        if not in_use.station and all(table.has(name) for table in filled):
            in_use = replace(in_use, station=name)
    sources = list(_with_other_keys([_Source.read(table, in_use) for table in filled]))
    if len(sources) > 1:
        # Before repeats are sought, which depend on how that date is read.
        for source, other in permutations([source for source in sources if source.times], 2):
            _refuse_open_date(source, other)
        return _join([source.without_repeats().with_members_beside() for source in sources], in_use)
    if sources[0].repeats_within_a_file():  # such as each day's storms
        return _alone(sources[0].table, in_use)
    return _alone(sources[0].without_repeats().table, in_use)


def note_pooled_models(table: Table, in_use: InUse) -> list[str]:
    """The scores of several models' rows together are those of none."""
    if table.grid or in_use.takes_rest or not (in_use.forecasts and table.has("model")):
        return []
    name, asked = (
        table.find("model"),
        _named(table, [in_use.station, *in_use.forecasts, *in_use.others]),
    )
    is_label = name not in asked and table.kind(name) == "category"
    count = pd.Series(table.labels(name)).nunique() if is_label else 0
    return [note for note in _note_pooled(name, count) if note not in table.notes]


def _note_pooled(name: str, count: int) -> list[str]:
    note = f"The {count} values of {name!r} are pooled. --by {name!r} scores each."
    return [note] if count > 1 else []


def _alone(table: Table, in_use: InUse) -> Table:
    is_scored = in_use.observed and in_use.observed not in in_use.optional
    is_as_learned = not is_scored and all(map(table.has, in_use.others))
    if is_as_learned or not (member := _member_column(table, in_use)):
        return table
    try:
        source = _Source.read(table, in_use).told_apart(table.distinct_columns, by_one=True)
        if source.is_repeat.mean() > _MOST_REPEATED or not source.is_ensemble():
            return table
    except ToolkitError:
        if caseless(member) == "number":  # which as often counts each day's storms
            return table
        raise
    return source.without_repeats().with_members_beside().table


# Tables that are made of other tables' cells


class _Cells(NamedTuple):
    """Some rows of a table's column, with a missing value where the row is `ABSENT`."""

    table: Table
    name: str
    rows: Array

    def load(self) -> pa.Array:
        return _portable(self.table, self.name).take(pa.array(self.rows, mask=self.rows == ABSENT))


def _portable(table: Table, name: str) -> pa.Array:
    """A column's cells, in a form that does not depend on its file's decimal mark."""
    if table.decimal == "," and table.kind(name) == "number":
        return pa.array(table.numbers(name), from_pandas=True)
    return table.stored(name)


def _assemble(
    like: Table,
    rows: Array,
    columns: Mapping[str, _Cells | Array],
    name: str,
    **facts: object,
) -> Table:
    """Make a table whose rows are numbered as some `rows` of another."""
    parts = list(columns.values())

    def load_column(position: int) -> pa.Array | Array:
        part = parts[position]
        return part.load() if isinstance(part, _Cells) else pa.array(part, from_pandas=True)

    def origin(position: int, row: int) -> tuple[str, int]:
        part = parts[position]
        if isinstance(part, _Cells):
            return part.table.origin(part.name, int(part.rows[row]))
        return name, like.row_number(int(rows[row]))

    units = {
        column: part.table.units[part.name]
        for column, part in columns.items()
        if isinstance(part, _Cells) and part.name in part.table.units
    }
    lines = like.row_numbers[rows]
    contents = Contents(list(columns), load_column, lines, [], origin=origin, units=units)
    return like.derived(name, replace(contents, **facts))  # type: ignore[arg-type]


def _with_source_names(table: Table, in_use: InUse) -> Table:
    """Call `rain` `gfs.rain` where that is asked for, and the file's name or folder says gfs."""
    renamed: dict[str, str] = {}
    for text in filter(None, [in_use.observed, *in_use.forecasts, *in_use.others]):
        for term in split_rule(text)[0].split(","):
            asked = term.strip().removeprefix("mean_")
            source, name = asked.rpartition(".")[0], within(table.name, asked)
            if name != asked and not table.has(term):
                # A model that learned an ensemble asks for each member.
                meant = _named(table, [name]) or _named(table, [name.rpartition("_")[0]])
                renamed |= {column: f"{source}.{column}" for column in meant}
    if not renamed:
        return table
    rows = np.arange(len(table))
    columns = {renamed.get(n, n): _Cells(table, n, rows) for n in table.distinct_columns}
    return _assemble(table, rows, columns, table.name, notes=table.notes)


def _common_units(tables: Sequence[Table], in_use: InUse) -> dict[str, str]:
    """Give each column the unit of the model, of the observations, or of its first table."""
    units = {caseless(n): unit for table in reversed(tables) for n, unit in table.units.items()}
    learned = {caseless(name): unit for name, unit in in_use.units.items()}
    observed = (units | learned).get(caseless(in_use.observed or ""))
    for name in (caseless(n) for table in tables for n in _named(table, in_use.forecasts)):
        if observed and name in units.keys() - learned.keys() and units[name] not in SHARES:
            units[name] = observed if conversion(units[name], observed) else units[name]
    return units | learned


def _in_units(table: Table, units: Mapping[str, str], in_use: InUse) -> Table:
    """Convert the columns in use for which the table's row of units states another."""
    if any(map(names_member, table.columns)):  # a model learned `fc` as `fc_1` and so on
        families = {name.rpartition("_")[0]: unit for name, unit in in_use.units.items()}
        families = {name: unit for name, unit in families.items() if name not in in_use.units}
        units, in_use = {**units, **families}, replace(in_use, others=[*in_use.others, *families])
    units = {caseless(name): unit for name, unit in units.items()}
    converted, stated, notes = {}, dict(table.units), list(table.notes)
    for name in _columns_in_use(table, in_use) if stated else ():
        old, new = stated.get(name), units.get(caseless(name))
        if not (old and new) or are_same(old, new):
            continue
        if not (scale := conversion(old, new)):
            raise ToolkitError(
                f"{name!r} is in {old!r} in {table.name}, and elsewhere in {new!r}. Convert it or, "
                "if they are one unit, write them alike."
            )
        converted[name], stated[name] = convert(_measurements(table, name), *scale), new
        notes.append(f"Converted {name!r} from {old!r} to {new!r}.")
    if not converted:
        return table
    rows = np.arange(len(table))
    columns = {name: _Cells(table, name, rows) for name in table.distinct_columns}
    return _assemble(table, rows, columns | converted, table.name, notes=notes, units=stated)


def _measurements(table: Table, name: str) -> Array:
    return np.asarray(read_column(table, describe(table, name, "number"))[0])


def _columns_in_use(table: Table, in_use: InUse) -> list[str]:
    names = _named(table, [in_use.observed, *in_use.forecasts, *in_use.others])
    if in_use.takes_rest:
        dropped = _named(table, in_use.dropped)
        rest = (name for name in table.distinct_columns if name not in dropped)
        names += [name for name in rest if table.kind(name) == "number"]
    return names


def _continuations(tables: Sequence[Table], in_use: InUse) -> list[list[Table]]:
    """Group the tables that hold more of the same.

    Those have the same keys. They also share a column that is scored, or one has all the columns
    of the other, as the past has those of today.
    """
    paths = Counter(table.name for table in tables)
    if twice := [path for path, count in paths.items() if count > 1]:
        raise ToolkitError(f"{twice[0]} is given twice.")
    layouts = [frozenset(map(caseless, table.columns)) for table in tables]
    scored = {
        layout: set(map(caseless, _named(table, [in_use.observed, *in_use.forecasts])))
        for layout, table in dict(zip(layouts, tables, strict=True)).items()
    }

    def are_alike(first: frozenset[str], second: frozenset[str]) -> bool:
        is_related = first <= second or second <= first or bool(scored[first] & scored[second])
        return is_related and not any(map(_names_key, first ^ second))

    links = np.array([[are_alike(first, second) for second in scored] for first in scored])
    numbers = dict(zip(scored, scipy.sparse.csgraph.connected_components(links)[1], strict=True))
    groups = defaultdict(list)
    for layout, table in zip(layouts, tables, strict=True):
        groups[numbers[layout]].append(table)
    return list(groups.values())


def _names_key(name: str) -> bool:
    is_time = name in NAMES[VALID] or names_start(Column(name)) or names_valid(Column(name))
    return is_time or suggests_station(name) or names_member(name) or names_lead(name)


def _stack(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    spellings = [{caseless(name): name for name in table.distinct_columns} for table in tables]
    names: dict[str, str] = {}
    for spelling in spellings:
        names = names | spelling | names
    keys, firsts = list(names), np.cumsum([0, *map(len, tables)])

    @cache
    def load_column(position: int) -> pa.Array:
        parts = [
            _portable(table, spelling[keys[position]])
            if keys[position] in spelling
            else pa.nulls(len(table))
            for table, spelling in zip(tables, spellings, strict=True)
        ]
        return _concatenate(parts)

    def origin(position: int, row: int) -> tuple[str, int]:
        number = int(np.searchsorted(firsts, row, "right")) - 1
        return tables[number].name, tables[number].row_number(row - firsts[number])

    notes = list(dict.fromkeys(note for table in tables for note in table.notes))[:_MOST_NOTES]
    rows = range(1, firsts[-1] + 1)
    units = {names[caseless(name)]: unit for table in tables for name, unit in table.units.items()}
    contents = Contents(list(names.values()), load_column, rows, notes, origin=origin, units=units)
    return tables[0].derived(f"{tables[0].name} (and {len(tables) - 1:,} more)", contents)


def _concatenate(parts: Sequence[pa.Array]) -> pa.Array:
    """Files may store one column as different types, which text can all hold."""
    types = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
    if len(types) > 1:
        parts, types = [as_text(part) for part in parts], {pa.large_string()}
    (shared,) = types
    return pa.concat_arrays(
        [part if part.type == shared else pa.nulls(len(part), shared) for part in parts]
    )


def _comparable(table: Table, name: str) -> pd.Series:
    """A column's values, such that two spellings of one are equal."""
    if table.kind(name) == "date":
        return pd.Series(table.times(name))
    if caseless(name) in _COORDINATES and table.kind(name) == "number":
        return pd.Series((table.numbers(name) % 360).round(_DECIMALS))
    if table.kind(name) in ("number", "duration"):
        labels = pd.Series(table.labels(name), dtype="str")
        is_measured = table.kind(name) == "duration" or table.decimal == ","
        numbers = table.hours(name) if is_measured else pd.to_numeric(labels, errors="coerce")
        if not (labels.notna() & pd.isna(numbers)).any():
            return pd.Series(numbers, dtype=float)
    return pd.Series(place_labels(table.labels(name)), dtype=object)


# What the rows of one source are


def _named(table: Table, texts: Sequence[str | None]) -> list[str]:
    """List those columns that some names, lists, patterns or rules mean, and this table has."""
    names = []
    for text in filter(None, texts):
        for part in [text] if table.has(text) else split_rule(text)[0].split(","):
            name = part if table.has(part) else part.partition("@")[0].strip()
            if table.has(name):
                names.append(table.find(name))
            else:
                names += table.families.get(name) or matching(name, table.distinct_columns)
    return names


def _member_column(table: Table, in_use: InUse) -> str | None:
    """A column of members that the user puts to another use stays as it is."""
    uses = [in_use.observed, in_use.station, *in_use.forecasts, *in_use.others]
    taken = _named(table, [*uses, *table.options.categorical])
    names = [name for name in table.distinct_columns if names_member(name) and name not in taken]
    discrete = [name for name in names if _is_discrete(table, name)]
    return max(discrete, key=lambda name: _comparable(table, name).nunique(), default=None)


def _is_discrete(table: Table, name: str) -> bool:
    if table.kind(name) != "number":
        return table.kind(name) not in ("empty", "other")
    values = _comparable(table, name).dropna()
    return caseless(name) in _COORDINATES or values.dtype == object or not (values % 1).any()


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
        plausible = others if _named(table, [in_use.observed]) else [latest]
        named = [date for date in plausible if caseless(date.made_from[0]) in NAMES[VALID]]
        if not named:
            raise ToolkitError(
                f"{table.name} has the dates {listed(date.name for date in others)}. Say at which "
                f"its rows are valid, as in --time {latest.name!r}."
            )
    named.sort(key=lambda date: not names_valid(date))
    roles = {VALID: (named or others)[:1], START: starts[:1]}
    return {role: chosen[0] for role, chosen in roles.items() if chosen}


@dataclass(frozen=True, eq=False)
class _Source:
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
        if lead and lead not in _named(table, [in_use.observed, *in_use.forecasts]):
            spelled_by[LEAD] = [lead]
            if len(times) < 2:
                keys[LEAD], unit = read_leads(table, lead, lead_unit(table, lead))
        places = [name for name in table.distinct_columns if suggests_station(name)]
        places.sort(key=lambda name: "name" in caseless(name))  # which may be spelled many ways
        places = [*_named(table, [in_use.station]), *places]
        for role, name in {
            PLACE: next(iter(places), None),
            MEMBER: _member_column(table, in_use),
        }.items():
            if name:
                keys[role], spelled_by[role] = place_labels(table.labels(name)), [name]
        frame = pd.DataFrame(keys, index=range(len(table)))
        return cls(table, in_use, complete(frame, unit, first=first_lead(lead)), spelled_by, times)

    @cached_property
    def observed(self) -> str | None:
        return next(iter(_named(self.table, [self.in_use.observed])), None)

    @cached_property
    def forecasts(self) -> list[str]:
        named = _named(self.table, self.in_use.forecasts)
        return [name for name in named if name != self.observed]

    @cached_property
    def value_columns(self) -> list[str]:
        spelling = {name for names in self.spelled_by.values() for name in names}
        return [name for name in self.table.distinct_columns if name not in spelling]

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
        is_analysis = (self.observed and not self.forecasts) or not self.keys[LEAD].astype(
            bool
        ).any()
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

    def with_key(self, name: str) -> Self:
        key, table = f"{caseless(name)} value", self.table
        values = _comparable(table, name)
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
        names.sort(key=lambda name: _comparable(self.table, name).nunique())
        source = self
        for name in names:
            finer = (self if by_one else source).with_key(name)
            if not finer.is_repeat.any():
                return finer
            if finer.is_repeat.sum() < source.is_repeat.sum():
                source = finer
        return self if by_one else source

    def without_repeats(self) -> Self:
        """Make one row of those with one identity. They must agree wherever both have a value."""
        if not self.is_repeat.any():
            return self
        table, cases = self.table, spread(self.keys, [])[1]
        for name in _columns_in_use(table, self.in_use):
            pair = _first_clash(_comparable(table, name), cases, self.keys)
            if pair and name in self.value_columns:
                advice = (
                    "Keep one of them, or if they are of two cases, tell them apart in a column "
                    "such as 'valid_time', 'lead_hours', 'station' or 'member'."
                )
                raise self._clash_error(name, pair, advice)
        firsts = np.unique(cases, return_index=True)[1]
        columns = {name: _filled(table, name, cases) for name in table.distinct_columns}
        note = f"Left out {counted(len(table) - len(firsts), 'row')} as a repeat of another."
        merged = _assemble(table, firsts, columns, table.name, notes=[*table.notes, note])
        return replace(self, table=merged, keys=self.keys.iloc[firsts].reset_index(drop=True))

    def _clash_error(self, name: str, rows: Sequence[int], advice: str) -> ToolkitError:
        (file, line), (other_file, other_line) = (self.table.origin(name, row) for row in rows)
        where = f"{file}, rows {line} and {other_line}"
        if file != other_file:
            where = f"{file}, row {line}, and {other_file}, row {other_line}"
            advice += (
                " If the files are of different sources, put a word of the file's name before the "
                f"column's, as in '{_source_word(other_file, file)}.{name}'."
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
        if not (observed and (pair := _first_clash(_comparable(self.table, observed), cases))):
            return True
        counts = _comparable(self.table, observed).groupby(cases).agg(["nunique", "count"])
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
        columns: dict[str, _Cells | Array] = {}
        families = {}
        for name in table.distinct_columns:
            family = [f"{name}_{label}" for label in labels]
            if name in self.spelled_by[MEMBER] or table.kind(name) == "other":
                continue
            if not (name in learned or _first_clash(_comparable(table, name), cases)):
                columns[name] = _filled(table, name, cases)
            elif table.kind(name) == "number":
                families[name] = family
                columns |= {member: _Cells(table, name, rows[k]) for k, member in enumerate(family)}
                means = pd.Series(_measurements(table, name)).groupby(cases).mean()
                columns[f"mean_{name}"] = means.to_numpy()
        (member,) = self.spelled_by[MEMBER]
        if not families:
            raise ToolkitError(f"{table.name}: no column of numbers varies with {member!r}.")
        for name in families:
            if (is_unnamed := members.isna() & _comparable(table, name).notna()).any():
                problem = f"names no member, though the row has {name!r}. Give it a label"
                raise table.cell_error(member, is_unnamed.to_numpy(), problem)
        notes = [
            f"The rows of each {member!r} are one ensemble of {len(labels)} in {listed(families)}."
        ]
        ordered = sorted(families, key=lambda name: name not in self.forecasts)
        wide = _assemble(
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
    telling = [word for word in re.findall(r"[^\W\d_]+", path.stem) if word not in other_file]
    return telling[0] if telling else path.parent.name or path.stem


def _first_clash(values: pd.Series, cases: Array, keys: pd.DataFrame | None = None) -> list[int]:
    """Give two rows of one case that hold different values, if any do."""
    known = pd.DataFrame({"case": cases, "value": values}).dropna()
    if keys is not None:  # rows without an identity are no one case
        known = known[keys.notna().all(axis=1)[known.index]]
    distinct = known.drop_duplicates()
    clashing = distinct["case"][distinct["case"].duplicated()]
    return list(distinct.index[distinct["case"] == clashing.iloc[0]][:2]) if len(clashing) else []


def _filled(table: Table, name: str, cases: Array) -> _Cells:
    """Take for each case its first row that has a value."""
    is_blank = np.zeros(len(table)) if table.kind(name) == "other" else pd.isna(table.labels(name))
    order = np.lexsort((is_blank, cases))
    return _Cells(table, name, order[np.unique(cases[order], return_index=True)[1]])


# Joining sources


def _with_other_keys(sources: Sequence[_Source]) -> Iterator[_Source]:
    """Add the keys that no name gives away, such as a town, a level or a model."""
    counts = Counter(caseless(name) for source in sources for name in source.value_columns)
    is_dated = all(VALID in source.keys or START in source.keys for source in sources)
    unplaced = {caseless(n) for s in sources if PLACE not in s.keys for n in s.value_columns}
    wanted = set()
    for source in sources:
        table = source.table
        shared = [name for name in source.value_columns if counts[caseless(name)] > 1]
        for name in filter(source.can_be_key, shared):
            is_label = table.kind(name) in ("category", "identifier")
            is_label &= bool(_comparable(table, name).duplicated().any())
            may_be_place = is_label or caseless(name) in _COORDINATES
            is_level = caseless(name) in _LEVELS and _comparable(table, name).nunique() > 1
            if is_level or (caseless(name) in unplaced and (may_be_place or not is_dated)):
                wanted.add(caseless(name))
                source = source.with_key(name)
        # Two observations of one case are never two cases, whatever else they differ in.
        labels = [n for n in source.value_columns if table.kind(n) in ("category", "date")]
        is_joined = source.observed and not source.forecasts and len(sources) > 1
        told_apart = source.told_apart(shared)
        if not is_joined and told_apart.is_repeat.mean() > _MOST_REPEATED:
            told_apart = told_apart.told_apart(labels)
        wanted |= set(map(caseless, set(source.value_columns) - set(told_apart.value_columns)))
    for source in sources:
        for name in source.value_columns:
            if caseless(name) in wanted and source.can_be_key(name):
                source = source.with_key(name)
        yield source


def _join(sources: Sequence[_Source], in_use: InUse) -> Table:
    _refuse_ambiguous(sources)
    for source, other in permutations([source for source in sources if source.times], 2):
        _refuse_unlike_clocks(source, other)
    identities = [_identity(source, sources) for source in sources]
    joined = join(identities)
    leader, leading_rows = sources[joined.leader], joined.positions[joined.leader]
    columns: dict[str, _Cells | Array] = {
        name: _Cells(leader.table, name, leading_rows) for name in leader.table.distinct_columns
    }
    holders = dict.fromkeys(map(caseless, columns), leader)
    aliases, observed_too = {}, []
    notes = [note for source in sources for note in source.table.notes]
    tables = " with ".join(source.table.name for source in sources)
    notes += [f"Joined {tables} by {_in_words(sources)}.", *joined.notes]
    for source, rows in zip(sources, joined.positions, strict=True):
        if source is leader:
            continue
        for key, names in source.spelled_by.items():
            if len(names) == len(leader.spelled_by.get(key, ())) == 1:
                aliases[caseless(names[0])] = leader.spelled_by[key][0]
            elif key == VALID and _named(source.table, [in_use.time]) == names[:1] == names:
                columns.setdefault(names[0], joined.keys[VALID].to_numpy())
        gained = [
            name
            for key, names in source.spelled_by.items()
            if key in joined.keys and key not in leader.keys
            for name in names
        ]
        for name in [*gained, *source.value_columns]:
            cells = _Cells(source.table, name, rows)
            if holders.setdefault(caseless(name), source) is source:
                columns[name] = cells
                if source.observed and not source.forecasts and name != source.observed:
                    observed_too.append(name)
            elif name in (source.observed, *source.forecasts):
                raise ToolkitError(
                    f"{holders[caseless(name)].table.name} and {source.table.name} both have "
                    f"{name!r}, so it is ambiguous which is meant. Rename one."
                )
            else:
                notes += _note_unlike(name, holders[caseless(name)].table, source.table)
    for key, names in leader.spelled_by.items() if leader.forecasts else ():
        is_own = key.endswith(" value") and sum(key in source.keys for source in sources) == 1
        if is_own and not (in_use.takes_rest or names[0] in _named(leader.table, in_use.others)):
            notes += _note_pooled(names[0], joined.keys[key].nunique())
    for source, identity, rows in zip(sources, identities, joined.positions, strict=True):
        if identity.is_observed and identity.is_optional:
            notes += _note_unused_observations(source, rows)
    by_use = sorted(sources, key=lambda source: not source.forecasts)
    return _assemble(
        leader.table,
        leading_rows,
        columns,
        f"{leader.table.name} (joined)",
        notes=notes,
        aliases=aliases,
        families={name: family for s in by_use for name, family in s.table.families.items()},
        observed_too=tuple(observed_too),
    )


def _note_unlike(name: str, first: Table, second: Table) -> list[str]:
    """A constant column describes its table, as a depth or a unit does."""
    sides = [(table, table.find(name)) for table in (first, second)]
    if any(table.kind(column) in ("empty", "other") for table, column in sides):
        return []
    ours, theirs = ({*_comparable(*side).dropna()} for side in sides)
    if min(len(ours), len(theirs)) != 1 or ours == theirs:
        return []
    values = (
        f"{listed(map(str, pd.Series(table.labels(column)).dropna().unique()))} in {table.name}"
        for table, column in sides
    )
    return [f"{name!r} is {', and '.join(values)}. The rows are paired whatever it says."]


def _note_unused_observations(source: _Source, rows: Array) -> list[str]:
    """Without their forecasts, the newest observations would pass for a feed that has stopped."""
    if VALID not in source.keys:
        return []
    times = source.keys[VALID]
    is_newer = ~(times <= times.iloc[rows[rows != ABSENT]].max())
    if not is_newer.any():
        return []
    return [
        f"Left out the newest {counted(int(is_newer.sum()), 'row')} of {source.table.name}, as an "
        "observation counts only beside its forecast. For recent errors or lags, give the "
        "forecasts of those times too."
    ]


def _identity(source: _Source, sources: Sequence[_Source]) -> Identity:
    """A case needs its observation and its forecasts. Other sources add what they have."""
    keys, in_use = source.keys, source.in_use
    if all(other.keys.columns.empty for other in sources):
        keys = pd.DataFrame({"row": range(len(source.table))})
    is_observed = bool(source.observed) and not source.forecasts
    if is_observed:
        has_others = any(VALID in other.keys for other in sources if other is not source)
        is_optional = in_use.observed in in_use.optional and has_others
    elif any(other.forecasts for other in sources):
        is_optional = not source.forecasts
    else:
        is_optional = VALID not in keys and any(VALID in other.keys for other in sources)
    variables = source.forecasts or [source.observed or next(iter(source.value_columns), "")]
    return Identity(variables[0], source.table.name, keys, is_observed, is_optional)


def _refuse_ambiguous(sources: Sequence[_Source]) -> None:
    keyless = [source for source in sources if source.keys.columns.empty]
    if keyless and (len(keyless) < len(sources) or len({len(s.table) for s in sources}) > 1):
        raise ToolkitError(
            f"{keyless[0].table.name} has no date, station or identifier that says which rows of "
            "the other tables its own belong to. Give each such a column, under one name."
        )
    for source in sources:
        is_timed_elsewhere = any(VALID in other.keys for other in sources)
        if is_timed_elsewhere and {START, LEAD} <= {*source.keys} and VALID not in source.keys:
            raise ask_for_unit(source.table, source.spelled_by[LEAD][0])
    for source, other in permutations(sources, 2):
        if both := [name for name in source.forecasts if name in other.table.families]:
            raise ToolkitError(
                f"{both[0]!r} is an ensemble in {other.table.name}, and one forecast in "
                f"{source.table.name}. If that is a member, give its table the column of members. "
                "If not, rename it."
            )
        if not (source.observed and other.forecasts) or source.forecasts:
            continue
        for key in source.spelled_by.keys() - {START, LEAD, *other.keys}:
            if source.keys[key].nunique() > 1:
                raise ToolkitError(
                    f"The observations in {source.table.name} differ by "
                    f"{listed(source.spelled_by[key])}, which {other.table.name} lacks, so it is "
                    "ambiguous which one each forecast is of. Add that column."
                )
        for key in other.spelled_by.keys() & {VALID, PLACE} - {*source.keys}:
            if other.keys[key].nunique() > 1:
                raise ToolkitError(
                    f"The forecasts in {other.table.name} differ by "
                    f"{listed(other.spelled_by[key])}, which {source.table.name} lacks, so it is "
                    "ambiguous which of them were observed. Add that column."
                )


def _refuse_open_date(source: _Source, other: _Source) -> None:
    """Two tables that both have such a date, and the same leads, meet alike in either reading."""
    if not source.has_open_date:
        return
    is_alike = LEAD in other.keys and source.spelled_by[VALID] == other.spelled_by.get(VALID)
    if is_alike and START not in other.times and {*source.keys[LEAD]} == {*other.keys[LEAD]}:
        return
    raise ask_about_date(source.table, source.times[VALID], source.spelled_by[LEAD][0])


def _refuse_unlike_clocks(source: _Source, other: _Source) -> None:
    """Refuse times that would meet only because they are written alike."""
    ours, theirs = (side.times.get(VALID) or side.times[START] for side in (source, other))
    names = f"{ours.name!r} in {source.table.name}", f"{theirs.name!r} in {other.table.name}"
    our_words, their_words = (set(words(column.name)) for column in (ours, theirs))
    is_local = "local" in our_words and (theirs.zone or their_words & _UTC_WORDS)
    is_open = theirs.zone not in (None, "UTC") and not our_words & _UTC_WORDS
    if not ours.zone and (is_local or is_open):
        raise ask_for_zone(*names)
    if set(source.times) == {VALID} and (unit := calendar_unit(source.table, ours)):
        refuse_finer_times(other.keys, unit, *names)


def ask_for_zone(local: str, other: str) -> ToolkitError:
    return ToolkitError(
        f"{local} does not state its zone, which may not be that of {other}. Write its "
        "offset, as in 06:00+01:00 for local time or 06:00Z for UTC."
    )


def calendar_unit(table: Table, time: Column) -> str | None:
    """Give "day" or "month" for times that are written no more finely than that."""
    days = pd.DatetimeIndex(clock_times(table, time)).dropna()
    cells = pd.Series(table.labels(time.made_from[0]), dtype="str").dropna()
    has_clock = time.parts.keys() & _CLOCK_PARTS or cells.str.contains(":").any()
    if has_clock or (days != days.normalize()).any():
        return None
    has_no_day = time.parts.keys() == {"year", "month"} or cells.str.fullmatch(_MONTH).all()
    return "month" if has_no_day and (days.day == 1).all() else "day"


def refuse_finer_times(keys: pd.DataFrame, unit: str, coarse: str, other: str) -> None:
    """Days or months would meet only the first moments of the `other`, whose `keys` these are."""
    if VALID not in keys or keys[VALID].dtype.kind != "M":
        return
    code, shortest, advice = _CALENDAR_UNITS[unit]
    if BEGIN in keys and (keys[END] - keys[BEGIN]).max() >= pd.Timedelta(shortest):
        return
    times = keys.drop(columns=[START, LEAD, BEGIN, END], errors="ignore").drop_duplicates()
    whole = times.assign(**{VALID: times[VALID].to_numpy().astype(f"datetime64[{code}]")})
    if whole.duplicated().mean() > _MOST_SHARING_A_DAY:
        raise ToolkitError(
            f"{coarse} has {unit}s, and {other} has several times a {unit}. If the {unit}s' values "
            f"are for the whole {unit}, sum or average the others by {unit} first. {advice}"
        )


def _in_words(sources: Sequence[_Source]) -> str:
    """Name the keys that two sources or more share."""
    counts = Counter(key for source in sources for key in source.keys)
    names = {VALID: "valid time", PLACE: "station"}
    shared = [names.get(key, key.removesuffix(" value")) for key in counts if counts[key] > 1]
    return ", ".join(shared) or "position, as none has a date or an identifier"
