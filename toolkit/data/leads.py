"""Which of a table's columns say when each forecast was issued, and when it is valid.

A name suggests a role. Where names leave it open, the observations settle it: under the right
reading, the rows of one station and valid time all hold the same one.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, words
from toolkit.data.files.table import Table
from toolkit.data.identity import LEAD, NAMES, START, VALID, months_in, place_labels
from toolkit.data.schema import FORECAST_LEAD, Column
from toolkit.data.selection import Selection, find_all
from toolkit.data.times import (
    LEAD_BEFORE,
    Span,
    clock_form,
    date_column,
    find_time,
    from_parts,
    lead_column,
    lead_unit,
    naive_times,
    names_lead,
    read_leads,
    with_time_of_day,
)

_START_WORDS = {"issue", "issued", "issuance", "init", "initial", "initialization", "reftime"}
_START_WORDS |= {"initialisation", "basetime", "run", "cycle", "made", "reference", "runtime"}
_RUN = re.compile(r"((model|forecast|fcst) )?(run|cycle|cyc|init|issue)( (hour|hr|utc|z))*")
_UNREAD_START = re.compile(
    r"((model|forecast|fcst) )?((init\w*|issu\w+|run|reference|base) ?(date ?time|time|date)|"
    r"init|issued( at| on)?|reftime)( (utc|z|epoch|unix))?"
)
_LAST_HOUR = 23
_VALID_WORDS = {"valid", "validity", "verifying", "verification", "target"}
_PERIOD_WORDS = {"start": "end", "begin": "end", "from": "to"}
_PERIOD_BEGIN = re.compile(r"(period|accum\w*|interval)[ _]?(start|begin)")
_USUAL_UNITS = ("hours", "days", "minutes")
_MOST_DATES = 6
_LONGEST_USUAL_LEAD = pd.Timedelta(days=366)
_MOST_OFFSET = pd.Timedelta(hours=14)  # of a zone from UTC
_MOST_BEFORE_START = 0.25  # of the rows, as a day's date comes before a run of that morning
_MOST_STARTS = 0.55  # for each valid time, where a run gives two forecasts or more
_FEWEST_SHARING = 0.1  # of the rows
_ENOUGH_SHARING = 50  # rows beside a column of leads, as runs may overlap only at their ends
_MOST_DIFFERING = 0.01  # of those, as an observation may have been corrected between two runs


@dataclass(frozen=True)
class ForecastTimes:
    """One reading of a table's times. Either may be spelled by the other and a column of leads."""

    valid: Column
    start: Column | None
    """None if the leads have no known unit."""
    lead: str | None = None
    """The column of leads, if there is one."""
    is_named: bool = True
    """Whether the columns' names say so, or their spans leave no doubt."""

    def columns(self) -> list[Column]:
        """Describe them for a schema."""
        columns = [replace(self.valid, roles=("time",))]
        parts = {LEAD: self.lead} if self.lead else {}
        if self.start:
            columns.append(replace(self.start, roles=("start",)))
            parts = parts or {VALID: self.valid.made_from[0], START: self.start.made_from[0]}
        return [*columns, _lead_category(parts)]


def _lead_category(parts: dict[str, str]) -> Column:
    return Column(FORECAST_LEAD, "category", ("lead",), parts=parts)


def names_start(column: Column) -> bool:
    name = column.made_from[0]
    return caseless(name) in NAMES[START] or bool(_START_WORDS & set(words(name)))


def names_valid(column: Column) -> bool:
    return bool(_VALID_WORDS & set(words(column.made_from[0])))


def declared_time(table: Table, time: str | None) -> tuple[Column | None, bool]:
    """Read `--time`, and tell whether it is the start. It is if its list ends with the lead."""
    names = find_all(table, [time] if time else [])
    if len(names) > 1 and names[-1] == lead_column(table):
        start = find_time(table, ",".join(names[:-1]))
        return start and _with_hour_of_run(table, start), bool(start)
    return find_time(table, time) if time else None, False


def _with_hour_of_run(table: Table, start: Column) -> Column:
    """Leads in hours count from the hour that a column such as `cycle` gives the start's day."""
    lead = lead_column(table)
    if start.parts or not lead or lead_unit(table, lead) not in ("hours", "minutes"):
        return start
    times = pd.DatetimeIndex(naive_times(table, start)).dropna()
    if not (times.is_normalized and (hour := hour_of_run(table))):
        return start
    name = f"{start.name}-{next(iter(hour.values()))}"
    return replace(start, name=name, parts={"date": start.name, **hour})


def hour_of_run(table: Table) -> dict[str, str]:
    """Find a column such as `cycle`, and give it under the part of a time that it holds."""
    forms = ((_hour_of_run_form(table, name), name) for name in table.distinct_columns)
    return next(({form: name} for form, name in forms if form), {})


def _hour_of_run_form(table: Table, name: str) -> str | None:
    """Runs 1, 2 and 3 are only numbered, and so are runs 101, 102 and 103."""
    if not _RUN.fullmatch(" ".join(words(name))) or not (form := clock_form(table, name)):
        return None
    numbers = set(pd.to_numeric(pd.Series(table.labels(name)), "coerce").dropna()) - {0}
    is_count = 0 < len(numbers) < _LAST_HOUR and max(numbers) == len(numbers)
    return None if is_count or (form == "hhmm" and any(n % 100 for n in numbers)) else form


def _may_be_day_of_run(table: Table, date: Column) -> bool:
    return not names_valid(date) and _with_hour_of_run(table, date) != date


def dated_columns(table: Table, declared: Column | None = None) -> list[Column]:
    """List the times in a table that can be read, with any that was `declared` first."""
    dates = [declared] if declared else []
    for name in table.distinct_columns:
        if table.is_date(name) and not (declared and name in declared.made_from):
            with suppress(ToolkitError):  # whatever needs the column reports it
                column = with_time_of_day(table, date_column(table, name))
                naive_times(table, column)
                dates.append(_with_hour_of_run(table, column) if names_start(column) else column)
    if (spelled := from_parts(table)) and all(
        names_start(d) != names_start(spelled) for d in dates
    ):
        months = [naive_times(table, date).astype("datetime64[M]") for date in (spelled, *dates)]
        if not any(np.array_equal(months[0], other) for other in months[1:]):  # or it repeats one
            dates.append(spelled)
    start, lead = next(filter(names_start, dates), None), lead_column(table) if dates[1:] else None
    if not (start and lead):
        return dates
    return [date for date in dates if date == declared or _bears_on(table, date, start, lead)]


def _bears_on(table: Table, date: Column, start: Column, lead: str) -> bool:
    """Tell a date that follows from the start and the lead, unlike a row's time of loading."""
    is_of_period = {*words(date.name)} & {*_PERIOD_WORDS, *_PERIOD_WORDS.values()}
    if names_start(date) or names_valid(date) or is_of_period:
        return True
    times = pd.Series(naive_times(table, date))
    spans = (times - naive_times(table, start)) / pd.Timedelta(hours=1)
    leads, unit = read_leads(table, lead, lead_unit(table, lead))
    # A day's date is a little off, and day 1 may be the start's own.
    is_day = pd.DatetimeIndex(times.dropna()).is_normalized
    slack = 24 if caseless(date.made_from[0]) in NAMES[VALID] else 23 if is_day else 1
    if not unit or months_in(unit):
        by_lead = spans.groupby(leads)
        is_regular = not (by_lead.std() > (31 * 24 if unit else slack)).any()
        return is_regular and not (by_lead.median().diff() <= 0).any()
    errors = spans - leads * pd.Timedelta(f"1{unit}").total_seconds() / 3_600
    is_near = errors.abs().max() <= max(slack, _MOST_OFFSET.total_seconds() / 3_600)
    follows = is_near if len(np.unique(leads)) == 1 else spans.groupby(leads).median().nunique() > 1
    return bool(follows and errors.max() - errors.min() <= slack)


def period_of(table: Table, time: str) -> tuple[Array, Array] | None:
    """Read the period that a time begins or ends, in columns such as `start_time`, `end_time`."""
    has_begin = any(map(_PERIOD_BEGIN.fullmatch, map(caseless, table.distinct_columns)))
    if not (has_begin or {*words(time)} & {*_PERIOD_WORDS, *_PERIOD_WORDS.values()}):
        return None
    for first, last in permutations(dated_columns(table), 2):
        is_closed = [_PERIOD_WORDS.get(word, word) for word in words(first.name)] == words(
            last.name
        )
        is_closed |= bool(_PERIOD_BEGIN.fullmatch(caseless(first.name))) and names_valid(last)
        if time in (first.name, last.name) and is_closed:
            begin, end = naive_times(table, first), naive_times(table, last)
            # Several starts for one end are those of runs.
            if not (begin >= end).any() and pd.Series(begin).groupby(end).nunique().max() == 1:
                return begin, end
    return None


def hours_of_period(table: Table, time: Column) -> float:
    """Give the usual length of the rows' periods, or 0 if they state none."""
    period = None if table.grid or not table.has(time.name) else period_of(table, time.name)
    return pd.Series(period[1] - period[0]).median() / pd.Timedelta(hours=1) if period else 0.0


def moved_by_lead(date: Column, lead: str, unit: str, part: str) -> Column:
    """Describe the time that lies a lead after a date or, for the part `LEAD_BEFORE`, before it."""
    parts = (date.parts or {"date": date.name}) | {part: lead}
    sign = "-" if part == LEAD_BEFORE else "+"
    return replace(date, name=f"{date.name} {sign} {lead}", parts=parts, stated_unit=unit)


def ask_for_unit(table: Table, lead: str) -> ToolkitError:
    return ToolkitError(
        f"{table.name} does not say in what unit {lead!r} counts. Give it, as in "
        f"--units '{lead}=hours' or --units '{lead}=days'."
    )


def refuse_unread_times(table: Table, declared: Collection[str] = ()) -> None:
    """Refuse a column that is named as the lead or the start, and cannot be read as one."""
    is_read = lead_column(table), *declared
    for name in (name for name in table.distinct_columns if name not in is_read):
        is_start = bool(_UNREAD_START.fullmatch(" ".join(words(name)))) and not table.is_date(name)
        if (is_start or names_lead(name)) and table.kind(name) != "empty":
            role, form = ("start", "2024-01-31 06:00") if is_start else ("lead", "72h or 3d")
            raise ToolkitError(
                f"{table.name}: {name!r} cannot be read as each forecast's {role}. Write it as in "
                f"{form} or, if it is something else, give --categorical {name!r} or rename it."
            )


def refuse_unnamed_start(
    table: Table, time: Column, delay: str, dropped: Collection[str], is_declared: bool
) -> None:
    """Two dates that lie further apart than the delay may be a start and a valid time."""
    wait = pd.Timedelta(seconds=Span.parse(delay, "--delay").seconds)
    others = [date for date in dated_columns(table, time)[1:] if date.name not in dropped]
    pairs = [(date, time) for date in others] + [(time, date) for date in others if not is_declared]
    for start, valid in () if period_of(table, time.name) else pairs:
        spans = pd.Series(naive_times(table, valid) - naive_times(table, start)).dropna()
        if len(spans) and _could_be_leads(spans) and spans.max() > wait:
            raise ToolkitError(
                f"In {table.name}, {start.name!r} may be when each forecast was issued. If so, "
                f"call it 'issued', and {valid.name!r} 'valid_time', so that no later observation "
                "counts. If not, use --drop on the one that is not the observation's time."
            )


def ask_about_date(table: Table, time: Column, lead: str) -> ToolkitError:
    date = ",".join(time.made_from)
    return ToolkitError(
        f"{table.name} has {date!r} beside {lead!r}, so it may be when each forecast is valid or "
        f"when it was issued. Give --time {date!r} if it is valid then, or --time '{date},{lead}' "
        "if it is valid that much later. A name such as 'valid_time' or 'issued' says so too."
    )


def find_forecast_times(table: Table, selection: Selection, station: str | None) -> list[Column]:
    """Describe the valid time, the start and the lead, as far as the rows have them."""
    follows_rows = selection.delay is not None or bool(selection.lags)
    declared, is_start = declared_time(table, selection.time)
    dropped = find_all(table, selection.drop)
    dates = [
        date
        for date in dated_columns(table, declared)
        if date == declared or date.name not in dropped or names_start(date) or names_valid(date)
    ][:_MOST_DATES]
    lead = lead_column(table)
    if declared and is_start and lead:
        if not (unit := lead_unit(table, lead)):
            raise ask_for_unit(table, lead)
        return ForecastTimes(moved_by_lead(declared, lead, unit, LEAD), declared, lead).columns()
    if lead and not _holds_leads(table, selection, lead, dates, station):
        lead = None
    if selection.time and not declared:  # which only orders the rows
        dates = []
    readings = list(_pairs_of_dates(table, dates, declared, lead, follows_rows))
    if readings and readings[0].is_named:
        return readings[0].columns()
    if lead:
        readings += _dates_with_lead(table, dates[:1] if declared else dates, lead, follows_rows)
    differing = [_share_differing(table, reading, selection, station) for reading in readings]
    chosen = next((reading for reading in readings if reading.is_named), None)
    if readings and min(differing) <= _MOST_DIFFERING:
        chosen = readings[int(np.argmin(differing))]
    elif lead and chosen and not declared and _may_be_day_of_run(table, chosen.valid):
        raise ask_about_date(table, chosen.valid, lead)
    if follows_rows and readings and lead and not (chosen and chosen.start):
        raise ask_for_unit(table, lead)
    if chosen:
        return chosen.columns()
    if (
        follows_rows
        and readings
        and (start := readings[0].start)
        and names_valid(readings[0].valid)
    ):
        raise ToolkitError(
            f"In {table.name}, {start.name!r} may be when each forecast was issued, after which no "
            f"observation counts. If so, rename it to 'issued'. If not, give --drop {start.name!r}."
        )
    return [_lead_category({LEAD: lead})] if lead else []


def _holds_leads(
    table: Table, selection: Selection, lead: str, dates: list[Column], station: str | None
) -> bool:
    """A column of that name may also count the rows' times, or measure a metal."""
    if selection.target and lead == table.find(selection.target):
        return False
    if lead_unit(table, lead):
        return True
    leads = pd.Series(table.labels(lead))
    times = max((len(np.unique(naive_times(table, date))) for date in dates), default=len(table))
    if lead in find_all(table, selection.drop) or 2 * leads.nunique() > times:
        return False
    if len(dates) != 1 or leads.nunique() == 1 or names_start(dates[0]) or names_valid(dates[0]):
        return True
    # Several leads share a date, or else follow each other from one start.
    valid = pd.Series(naive_times(table, dates[0]))
    if (
        pd.DataFrame({"at": valid, "of": table.labels(station) if station else ""})
        .duplicated()
        .any()
    ):
        return True
    lengths = read_leads(table, lead)[0]
    starts = (valid - pd.to_timedelta(lengths, unit) for unit in _USUAL_UNITS)
    return any(start.nunique() <= _MOST_STARTS * times for start in starts)


def _pairs_of_dates(
    table: Table, dates: list[Column], declared: Column | None, lead: str | None, follows_rows: bool
) -> Iterator[ForecastTimes]:
    """Yield each two dates of which one lies a few usual lengths after the other, named first."""
    readings = []
    for valid, start in permutations(dates, 2):
        if (declared and declared not in (valid, start)) or names_start(valid):
            continue
        leads = pd.Series(naive_times(table, valid) - naive_times(table, start)).dropna()
        if not (names_start(start) or _could_be_leads(leads)):
            continue
        # Alone, "start" may as well be that of a storm.
        is_plain = bool(_START_WORDS & set(words(start.name))) or follows_rows or bool(lead)
        # Any other date must lie one span before the valid time, for each lead.
        stated = table.labels(lead)[leads.index] if lead else np.zeros(len(leads))
        is_regular = leads.groupby(stated).nunique().max() == 1
        is_likely = names_start(start) or is_regular or caseless(start.name) in NAMES[VALID]
        if lead and not is_likely:
            continue
        is_named = (names_valid(valid) and is_likely) or (names_start(start) and is_plain)
        are_few = 2 * leads.nunique() <= len(leads) or (names_valid(valid) and names_start(start))
        if are_few and leads.median() > pd.Timedelta(0):
            readings.append(ForecastTimes(valid, start, lead, is_named))
    yield from sorted(readings, key=lambda pair: (not pair.is_named, not names_valid(pair.valid)))


def may_be_start(table: Table, date: Column, valid: Column) -> bool:
    """Tell whether a date lies a few usual leads before the valid time, unlike a second clock."""
    spans = pd.Series(naive_times(table, valid) - naive_times(table, date)).dropna()
    are_few = 2 * spans.nunique() <= len(spans) and spans.max() > _MOST_OFFSET
    is_known = (lead := lead_column(table)) and lead_unit(table, lead)
    is_other = is_known or names_valid(date) or period_of(table, valid.name)
    return are_few and _could_be_leads(spans) and not is_other


def _could_be_leads(spans: pd.Series) -> bool:
    """Unrelated dates come in either order, and the day that a station opened is long past."""
    are_ahead = (spans < pd.Timedelta(0)).mean() <= _MOST_BEFORE_START
    return bool(are_ahead and spans.median() <= _LONGEST_USUAL_LEAD)


def _dates_with_lead(
    table: Table, dates: list[Column], lead: str, follows_rows: bool
) -> Iterator[ForecastTimes]:
    """A row stands at the time that it forecasts, unless its date is named as the start."""
    unit = lead_unit(table, lead)
    for date in dates:
        if not names_start(date):
            start = moved_by_lead(date, lead, unit, LEAD_BEFORE) if unit else None
            yield ForecastTimes(date, start, lead, is_named=bool(unit) and follows_rows)
        if not names_valid(date):
            run = _with_hour_of_run(table, date)
            for tried in [unit] if unit else _USUAL_UNITS:
                valid = moved_by_lead(run, lead, tried, LEAD)
                yield ForecastTimes(valid, run, lead, is_named=bool(unit) and names_start(date))


def _share_differing(
    table: Table, reading: ForecastTimes, selection: Selection, station: str | None
) -> float:
    """Of the rows that would share an observation, give the share that holds another."""
    rows = pd.DataFrame(
        {
            "valid": naive_times(table, reading.valid),
            "station": place_labels(table.labels(station)) if station else "",
            "observed": table.labels(selection.target or ""),
        }
    )
    if reading.start:
        rows["run"] = naive_times(table, reading.start)
    else:
        rows["run"] = table.labels(reading.lead or "")
    rows = rows.dropna()
    by_case = rows.groupby(["valid", "station"])
    is_shared = by_case["run"].transform("nunique") > 1
    is_enough = reading.lead and is_shared.sum() >= _ENOUGH_SHARING
    if is_shared.sum() <= _FEWEST_SHARING * len(rows) and not is_enough:
        return 1.0
    return float((by_case["observed"].transform("nunique") > 1)[is_shared].mean())
