"""Several tables read as one.

Tables with the same columns, such as a file for each day, are stacked into one source. Sources are
then joined by the identity of their rows.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, counted, listed, words
from toolkit.data.clocks import (
    BEGINS,
    ENDS,
    UTC,
    ask_for_zone,
    calendar_unit,
    refuse_finer_times,
    refuse_second_clock,
    stated_zones,
    whole_unit,
)
from toolkit.data.columns import suggests_station
from toolkit.data.files.descriptions import (
    note_descriptions,
    refuse_mixed_units,
    unit_column,
    without_unit_column,
)
from toolkit.data.files.keyed import (
    COORDINATES,
    KeyedTable,
    comparable,
    declares_time,
    member_column,
    shared_name,
)
from toolkit.data.files.stacks import (
    ColumnRows,
    assemble,
    columns_in_use,
    columns_named,
    common_units,
    continuations,
    in_units,
    stack,
    with_source_names,
)
from toolkit.data.files.table import Table
from toolkit.data.identity import (
    ABSENT,
    BEGIN,
    END,
    LEAD,
    LEVELS,
    NAMES,
    PLACE,
    START,
    TIMES,
    VALID,
    Identity,
    InUse,
    Joined,
    join,
    note_idle,
    refuse_misplaced,
    spread,
)
from toolkit.data.leads import (
    ask_about_date,
    ask_for_unit,
    dated_columns,
    names_start,
    names_valid,
    refuse_unread_times,
)
from toolkit.data.schema import Column
from toolkit.data.times import Span, lead_unit, naive_times

JOINED = "(joined)"
"""Ends the name of a table that was joined from several."""
_MOST_REPEATED = 0.1  # of the rows: more are no slip, and some column must tell them apart


def as_one(tables: Sequence[Table], in_use: InUse) -> Table:
    """Stack and join tables. If there is one, only its names, units and form may change."""
    tables = [with_source_names(without_unit_column(table, in_use), in_use) for table in tables]
    if len(tables) == 1:
        return _alone(in_units(tables[0], common_units(tables, in_use), in_use), in_use)
    units = common_units(tables, in_use)
    groups = continuations([in_units(table, units, in_use) for table in tables], in_use)
    stacks = [stack(group) for group in groups]
    for table in stacks:
        if not (len(table) or columns_named(table, in_use.optional)):
            raise ToolkitError(f"{table.name} has column names but no rows of data.")
    filled = [table for table in stacks if len(table)] or stacks[:1]
    for name in filter(suggests_station, filled[0].columns):
        if not in_use.station and all(table.has(name) for table in filled):
            in_use = replace(in_use, station=name)
    sources = list(_with_other_keys([KeyedTable.read(table, in_use) for table in filled]))
    parts = dict(zip(stacks, groups, strict=True))
    sources = [_beside_forecasts(source, parts[source.table]) for source in sources]
    if len(sources) > 1:
        # Before repeats are sought, which depend on how the dates are read.
        for source in sources:
            if not source.times and any(other.times for other in sources):
                _refuse_unread_time(source.table)
        for source, other in permutations([source for source in sources if source.times], 2):
            _refuse_open_date(source, other)
            _refuse_second_clock(source, other)
        return _join([source.without_repeats().with_members_beside() for source in sources], in_use)
    if sources[0].repeats_within_a_file():  # such as each day's storms
        return _alone(sources[0].table, in_use)
    return _alone(sources[0].without_repeats().table, in_use)


def _beside_forecasts(source: KeyedTable, parts: Sequence[Table]) -> KeyedTable:
    """An archive of observations fills in the blanks of a log, and adds no cases to it."""
    table, keys = source.table, source.keys
    if len(parts) == 1 or not source.observed or keys.columns.empty:
        return source
    inputs = source.forecasts or [
        name
        for name in columns_in_use(table, source.in_use)
        if name in source.value_columns and table.kind(name) == "number"
        if name != source.observed and caseless(name) not in COORDINATES
    ]
    has_inputs = np.repeat([any(map(part.has, inputs)) for part in parts], [*map(len, parts)])
    if has_inputs.all() or not has_inputs.any():
        return source
    cases = spread(keys, [])[1]
    rows = np.flatnonzero(np.isin(cases, cases[has_inputs]))
    notes = [*table.notes]
    if unused := len(table) - len(rows):
        notes.append(f"Left out {counted(unused, 'observation')} with no row of {listed(inputs)}.")
    columns = {name: ColumnRows(table, name, rows) for name in table.distinct_columns}
    kept = assemble(table, rows, columns, table.name, notes=notes)
    return replace(source, table=kept, keys=keys.iloc[rows].reset_index(drop=True))


def _alone(table: Table, in_use: InUse) -> Table:
    is_scored = in_use.observed and in_use.observed not in in_use.optional
    is_as_learned = not is_scored and all(map(table.has, in_use.others))
    if is_as_learned or not (member := member_column(table, in_use)):
        return table
    try:
        source = KeyedTable.read(table, in_use).told_apart(table.distinct_columns, by_one=True)
        if not source.is_ensemble():
            return table
        if source.is_repeat.mean() > _MOST_REPEATED:
            source = source.without_repeats()
    except ToolkitError:
        if caseless(member) == "number":  # which as often counts each day's storms
            return table
        raise
    return source.without_repeats().with_members_beside().table


def _with_other_keys(sources: Sequence[KeyedTable]) -> Iterator[KeyedTable]:
    """Add the keys that no name gives away, such as a town, a level or a model."""
    counts = Counter(shared_name(name) for source in sources for name in source.value_columns)
    is_dated = all(VALID in source.keys or START in source.keys for source in sources)
    unplaced = {shared_name(n) for s in sources if PLACE not in s.keys for n in s.value_columns}
    wanted = set()
    for source in sources:
        table = source.table
        shared = [name for name in source.value_columns if counts[shared_name(name)] > 1]
        sizes = {
            name: comparable(table, name).nunique()
            for name in filter(source.can_be_key, shared)
            if table.kind(name) in ("category", "identifier")
            and name != unit_column(table)
            and comparable(table, name).duplicated().any()
        }
        # Beside a label that varies, a constant one describes its table.
        places = [name for name, size in sizes.items() if size > 1] or [*sizes]
        for name in filter(source.can_be_key, shared):
            may_be_place = name in places or caseless(name) in COORDINATES
            is_level = shared_name(name) in LEVELS and comparable(table, name).nunique() > 1
            if is_level or (shared_name(name) in unplaced and (may_be_place or not is_dated)):
                wanted.add(shared_name(name))
                source = source.with_key(name)
        # Two observations of one case are never two cases, whatever else they differ in.
        labels = [n for n in source.value_columns if table.kind(n) in ("category", "date")]
        labels += columns_named(table, [*source.in_use.others, *table.options.categorical])
        is_joined = source.is_observed and len(sources) > 1
        told_apart = source.told_apart(shared)
        if not is_joined and told_apart.is_repeat.mean() > _MOST_REPEATED:
            told_apart = told_apart.told_apart(labels)
        wanted |= set(map(shared_name, set(source.value_columns) - set(told_apart.value_columns)))
    for source in sources:
        for name in source.value_columns:
            if shared_name(name) in wanted and source.can_be_key(name):
                source = source.with_key(name)
        yield source


def _join(sources: Sequence[KeyedTable], in_use: InUse) -> Table:
    _refuse_ambiguous(sources)
    for source, other in permutations([source for source in sources if source.times], 2):
        _refuse_unlike_clocks(source, other)
    for source, other in combinations(sources, 2):
        _refuse_misnamed(source, other)
        if (ours := source.station_degrees) is not None and other.station_degrees is not None:
            both = f"{source.table.name} and {other.table.name}"
            refuse_misplaced(ours, other.station_degrees, both)
    identities = [_identity(source, sources) for source in sources]
    joined = join(identities)
    leader, leading_rows = sources[joined.leader], joined.positions[joined.leader]
    notes = [note for source in sources for note in source.table.notes]
    tables = " with ".join(source.table.name for source in sources)
    notes += [f"Joined {tables} by {_in_words(sources)}.", *joined.notes]
    held = _held_columns(sources, joined)
    columns: dict[str, ColumnRows | Array] = {cells.name: cells for _, cells in held}
    # Beside forecasts with leads, what has only a valid time may not be known until then.
    have_leads = any(LEAD in source.keys and not source.is_observed for source in sources)
    late = [
        source
        for source in sources
        if source.is_observed
        or (have_leads and {*TIMES} & {*source.keys} == {VALID} and not source.forecasts)
    ]
    observed_too = [
        cells.name
        for source, cells in held
        if source in late and cells.name in source.value_columns and cells.name != source.observed
    ]
    aliases = {}
    for source in (source for source in sources if source is not leader):
        for key, names in source.spelled_by.items():
            theirs = leader.spelled_by.get(key, [])
            # A model keeps the leader's name, which must not mean another column here.
            if len(names) == len(theirs) == 1 and theirs[0] not in source.value_columns:
                aliases[caseless(names[0])] = theirs[0]
            elif key == VALID and columns_named(source.table, [in_use.time]) == names[:1] == names:
                columns.setdefault(names[0], joined.keys[VALID].to_numpy())
    paired = list(zip(sources, joined.positions, strict=True))
    for (source, rows), (other, other_rows) in permutations(paired, 2):
        if source.observed and other.forecasts:
            notes += _note_shared_observations(source, other)
            both = (rows != ABSENT) & (other_rows != ABSENT)
            refuse_mixed_units(
                ColumnRows(source.table, source.observed, rows[both]),
                ColumnRows(other.table, other.forecasts[0], other_rows[both]),
            )
    keys = [name for source in sources for names in source.spelled_by.values() for name in names]
    timed = [source.table for source in sources if source.times or not leader.times]
    notes += note_descriptions(timed, in_use, keys)
    notes += note_idle([t.name for t in timed if not {*columns_in_use(t, in_use)} - {*keys}])
    for source, identity, rows in zip(sources, identities, joined.positions, strict=True):
        if identity.is_observed and identity.is_optional:
            notes += _note_unused_observations(source, rows)
    by_use = sorted(sources, key=lambda source: not source.forecasts)
    return assemble(
        leader.table,
        leading_rows,
        columns,
        f"{leader.table.name} {JOINED}",
        notes=notes,
        aliases=aliases,
        families={name: family for s in by_use for name, family in s.table.families.items()},
        observed_too=tuple(observed_too),
        observed_by=_observed_by(sources, joined),
    )


def _observed_by(sources: Sequence[KeyedTable], joined: Joined) -> str | None:
    """Give the day, month or span that each observation covers from its case's valid time on."""
    for source, rows in zip(sources, joined.positions, strict=True):
        if not (source.observed and VALID in source.times):
            continue
        if END not in source.keys:
            return whole_unit(source.table, source.times[VALID])
        rest = (source.keys[END].reindex(rows).to_numpy() - joined.keys[VALID]).max()
        return str(Span.of_seconds(rest.total_seconds())) if rest > pd.Timedelta(0) else None
    return None


def _held_columns(
    sources: Sequence[KeyedTable], joined: Joined
) -> list[tuple[KeyedTable, ColumnRows]]:
    """Take each column from one source. What is forecast comes before what was observed."""
    leader, held = sources[joined.leader], dict[str, tuple[KeyedTable, ColumnRows]]()
    paired = zip(sources, joined.positions, strict=True)
    for source, rows in sorted(
        paired, key=lambda pair: (pair[0].is_observed, pair[0] is not leader)
    ):
        gained = [
            name
            for key, names in source.spelled_by.items()
            if key in joined.keys and key not in leader.keys
            for name in names
        ]
        for name in (
            source.table.distinct_columns if source is leader else [*gained, *source.value_columns]
        ):
            cells = ColumnRows(source.table, name, rows)
            holder, first = held.setdefault(caseless(name), (source, cells))
            if holder is not source and _is_ambiguous(source, first, cells):
                raise ToolkitError(
                    f"{holder.table.name} and {source.table.name} both have {name!r}, so it is "
                    "ambiguous which is meant. Put a word of its file's name before it, as in "
                    f"'{Path(source.table.name).stem}.{name}', or leave it out."
                )
    return list(held.values())


def _is_ambiguous(source: KeyedTable, first: ColumnRows, second: ColumnRows) -> bool:
    """Tell whether it matters which of two columns of one name is taken."""
    table, name, in_use = source.table, second.name, source.in_use
    is_rest = in_use.takes_rest and name not in columns_named(table, in_use.dropped)
    if source.is_observed or not (is_rest or name in columns_named(table, in_use.others)):
        return False
    ours, theirs = (
        comparable(cells.table, cells.name).reindex(cells.rows).reset_index(drop=True)
        for cells in (first, second)
    )
    are_unlike = ((ours != theirs) & ours.notna() & theirs.notna()).any()
    return bool(are_unlike and max(ours.nunique(), theirs.nunique()) > 1)


def _note_shared_observations(source: KeyedTable, other: KeyedTable) -> list[str]:
    """A label that only the forecasts have may name models, but as well rivers or levels."""
    own = [key for key in other.spelled_by if key not in (*TIMES, *source.keys)]
    return [
        f"Every {listed(other.spelled_by[key])} in {other.table.name} meets the same observations. "
        f"If those are of only one, add that column to {source.table.name}."
        for key in own
        if other.keys[key].nunique() > 1
    ]


def _note_unused_observations(source: KeyedTable, rows: Array) -> list[str]:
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


def _identity(source: KeyedTable, sources: Sequence[KeyedTable]) -> Identity:
    """A case needs its observation and its forecasts. Other sources add what they have."""
    keys, in_use = source.keys, source.in_use
    if all(other.keys.columns.empty for other in sources):
        keys = pd.DataFrame({"row": range(len(source.table))})
    if is_observed := source.is_observed:
        has_others = any(VALID in other.keys for other in sources if other is not source)
        is_optional = in_use.observed in in_use.optional and has_others
    elif any(other.forecasts for other in sources):
        is_optional = not source.forecasts
    else:
        is_optional = VALID not in keys and any(VALID in other.keys for other in sources)
    variables = source.forecasts or [source.observed or next(iter(source.value_columns), "")]
    time = source.times.get(VALID) or source.times.get(START)
    has_days = time and calendar_unit(source.table, time) and not _counts_hours(source)
    return Identity(variables[0], source.table.name, keys, is_observed, is_optional, bool(has_days))


def _counts_hours(source: KeyedTable) -> bool:
    """Tell whether its valid times come from leads that are no whole days by their unit."""
    lead = source.spelled_by.get(LEAD, [""])[0]
    return VALID not in source.times and not (
        lead and lead_unit(source.table, lead) in ("days", "weeks")
    )


def _refuse_ambiguous(sources: Sequence[KeyedTable]) -> None:
    keyless = [source for source in sources if source.keys.columns.empty]
    are_unlike = len({len(source.table) for source in sources}) > 1
    if keyless and (len(keyless) < len(sources) or are_unlike or _count_differently(sources)):
        raise ToolkitError(
            f"{keyless[0].table.name} has no date, station or identifier that says which rows of "
            "the other tables its own belong to. Give each such a column, under one name."
        )
    for source in sources:
        is_timed_elsewhere = any(VALID in other.keys for other in sources)
        if is_timed_elsewhere and VALID not in source.keys and {START, LEAD} & {*source.keys}:
            if {START, LEAD} <= {*source.keys}:
                raise ask_for_unit(source.table, source.spelled_by[LEAD][0])
            refuse_unread_times(source.table, source.table.options.categorical)
    for source, other in permutations(sources, 2):
        if both := [name for name in source.forecasts if name in other.table.families]:
            raise ToolkitError(
                f"{both[0]!r} is an ensemble in {other.table.name}, and one forecast in "
                f"{source.table.name}. If that is a member, give its table the column of members. "
                "If not, rename it."
            )
        if both := [n for n in (source.observed, *source.forecasts) if n and other.table.has(n)]:
            raise ToolkitError(
                f"{source.table.name} and {other.table.name} both have {both[0]!r}, so it is "
                "ambiguous which is meant. If they are one record, call their times and stations "
                "alike. If not, put a word of the file's name before it, as in "
                f"'{Path(other.table.name).stem}.{both[0]}'."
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


def _count_differently(sources: Sequence[KeyedTable]) -> bool:
    """Tell whether tables order their rows by whole numbers, such as years, that do not agree."""
    counts = []
    for source in sources:
        columns = (
            comparable(source.table, n) for n in filter(source.can_be_key, source.value_columns)
        )
        if own := {tuple(c) for c in columns if c.is_unique and c.is_monotonic_increasing}:
            counts.append(own)
    return len(counts) > 1 and not set.intersection(*counts)


def _refuse_misnamed(source: KeyedTable, other: KeyedTable) -> None:
    """Refuse identifiers that a second label contradicts, as when each table numbers its own."""
    sides = source, other
    for name in filter(source.can_be_key, source.value_columns):
        if not all(PLACE in side.keys and side.table.has(name) for side in sides):
            continue
        if source.table.kind(name) not in ("category", "identifier"):
            continue
        ours, theirs = (
            side.keys[[PLACE]].assign(label=comparable(side.table, name)).dropna().drop_duplicates()
            for side in sides
        )
        if all(pairs[key].is_unique for pairs in (ours, theirs) for key in pairs):
            met = ours.merge(theirs, on="label", suffixes=("", " there"))
            moved = met[PLACE][met[PLACE] != met[f"{PLACE} there"]]
            if moved.isin(theirs[PLACE]).sum() > 1:  # one alone is a slip
                raise ToolkitError(
                    f"The stations {listed(moved)} of {source.table.name} have the {name!r} of "
                    f"others in {other.table.name}. If the identifiers are wrong, remove them, and "
                    f"stations meet by {name!r}. If they are right, remove {name!r} from one table."
                )


def _refuse_unread_time(table: Table) -> None:
    for name in table.distinct_columns:
        if caseless(name) in (*NAMES[VALID], "datetime", "timestamp"):
            problem = "is no time that can be read. Write it as 2024-01-31 06:00, with any offset"
            raise table.cell_error(name, np.arange(len(table)) == 0, problem)


def _refuse_open_date(source: KeyedTable, other: KeyedTable) -> None:
    """Two tables that both have such a date, and the same leads, meet alike in either reading."""
    if not source.has_open_date:
        return
    is_alike = LEAD in other.keys and source.spelled_by[VALID] == other.spelled_by.get(VALID)
    if is_alike and START not in other.times and {*source.keys[LEAD]} == {*other.keys[LEAD]}:
        return
    raise ask_about_date(source.table, source.times[VALID], source.spelled_by[LEAD][0])


def _refuse_second_clock(source: KeyedTable, other: KeyedTable) -> None:
    """Ask about another of a table's times that would meet the other table's as well."""
    table, time = source.table, source.times.get(VALID)
    if not time or VALID not in other.keys or declares_time(table, source.in_use):
        return

    def is_rival(date: Column) -> bool:
        is_start = names_start(date) or (
            source.forecasts and names_valid(time) and not names_valid(date)
        )
        is_in_both = other.times.get(VALID) == time and all(map(other.table.has, date.made_from))
        if date == time or is_in_both or is_start:
            return False
        return bool(other.keys[VALID].isin(naive_times(table, date)).any())

    refuse_second_clock(table, time, filter(is_rival, dated_columns(table)))


def _refuse_unlike_clocks(source: KeyedTable, other: KeyedTable) -> None:
    """Refuse times that would meet only because they are written alike."""
    ours, theirs = (side.times.get(VALID) or side.times[START] for side in (source, other))
    names = f"{ours.name!r} in {source.table.name}", f"{theirs.name!r} in {other.table.name}"
    zones = stated_zones(source.table, ours)
    is_local = zones - {UTC} and zones.isdisjoint(stated_zones(other.table, theirs) - {UTC})
    if is_local or not (ours.zone or zones or theirs.zone in (None, "UTC")):
        raise ask_for_zone(*names)
    are_opposite = BEGINS & {*words(ours.name)} and ENDS & {*words(theirs.name)}
    if are_opposite and VALID in source.times and BEGIN not in {*source.keys, *other.keys}:
        raise ToolkitError(
            f"{names[0]} begins its periods, and {names[1]} ends them. Stamp both at one end, or "
            "give each table both, as in 'period_start' and 'period_end'."
        )
    if set(source.times) == {VALID} and (unit := calendar_unit(source.table, ours)):
        refuse_finer_times(other.keys, unit, *names)


def _in_words(sources: Sequence[KeyedTable]) -> str:
    """Name the keys that two sources or more share."""
    counts = Counter(key for source in sources for key in source.keys)
    names = {VALID: "valid time", PLACE: "station"}
    shared = [names.get(key, key.removesuffix(" value")) for key in counts if counts[key] > 1]
    return ", ".join(shared) or "position, as none has a date or an identifier"
