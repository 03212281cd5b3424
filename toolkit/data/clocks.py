"""Times that are written alike but mean different things: other zones, or days beside hours."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import words
from toolkit.data.files.table import Table
from toolkit.data.identity import (
    BEGIN,
    END,
    LEAD,
    START,
    VALID,
    months_in,
)
from toolkit.data.leads import hour_of_run, period_of
from toolkit.data.schema import Column, Schema
from toolkit.data.times import (
    DAY,
    Span,
    clock_times,
    naive_times,
)

UTC = "utc"
BEGINS, ENDS = {"start", "starting", "begin", "beginning"}, {"end", "ending"}
_UTC = re.compile(r"(etc/)?(utc|gmt|z)? ?[-+]?[0:.]*")
_ZONE = re.compile(
    r"utc|gmt|z|local|l[sd]t|[ecmp][sdp]t|(ak|a[ecw]|nz)[sd]t|[ce]es?t|mes?z|([bhijk]|sa)st"
)
_OFFSET = re.compile(r"(?i)(?:utc|gmt) ?[-+]\d[\d:]*")
_COLUMN_OF_ZONES = re.compile(r"(tz|time ?zone)( (cd|code|name|id))?|(utc|gmt|tz) offset( \w+)?")
_CLOCK_PARTS = {"hour", "hhmm", "clock"}
_CLOCK = r":|\d{10}|\d[T_]\d|\d ?[Zz]$"
_MONTH = r"\d{4}\D?\w{1,3}|\w+\W\d{4}"
_CALENDAR_UNITS = {
    "day": (
        "D",
        "23h",
        "If they are for midnight, write 00:00 after each date, or add a column 'hour'.",
    ),
    "month": ("M", "28D", "If they are for its first day, write that date."),
}
_AS_MANY = 0.9  # of the times, as one hour comes twice when the clocks go back
_MOST_SHARING_A_DAY = 0.25  # of a station's times, if it has one a day


def zones_in(text: str) -> set[str]:
    """Give the zones that a header such as `time (CST)` or `Date, GMT-05:00` names."""
    return _spelled_alike(_OFFSET.findall(text) or filter(_ZONE.fullmatch, words(text)))


def names_zones(name: str) -> bool:
    return bool(_COLUMN_OF_ZONES.fullmatch(" ".join(words(name))))


def stated_zones(table: Table, time: Column) -> set[str]:
    """Give the zones of times without offsets, by their header or else by a column of zones.

    These only tell clocks apart. They move no time, as CST is in Chicago and in China.
    """
    zones = zones_in(" ".join(time.made_from))
    for name in () if zones else table.distinct_columns:
        is_of_waves = words(name) == ["tz"] and table.kind(name) == "number"
        if names_zones(name) and not is_of_waves:
            zones |= _spelled_alike(pd.Series(table.labels(name)).dropna().unique())
    return set() if time.zone or (zones - {UTC} and calendar_unit(table, time)) else zones


def _spelled_alike(zones: Iterable[str]) -> set[str]:
    return {UTC if _UTC.fullmatch(zone) else zone for zone in map(str.lower, zones)}


def ask_for_zone(local: str, other: str) -> ToolkitError:
    return ToolkitError(
        f"{local} does not state its zone as an offset, and may not be on the clock of {other}. "
        "Write the offsets, as in 06:00+01:00 for local time or 06:00Z for UTC."
    )


def refuse_second_clock(table: Table, time: Column, others: Iterable[Column]) -> None:
    """Another time for each of these, such as UTC beside local time, would meet other rows."""
    ours = pd.Series(naive_times(table, time))
    for other in () if period_of(table, time.name) else others:
        theirs = pd.Series(naive_times(table, other))
        is_rival = theirs.nunique() >= _AS_MANY * ours.nunique() > 1
        if is_rival and (theirs - ours).abs().max() > pd.Timedelta(0):
            first, second = (",".join(column.made_from) for column in (time, other))
            raise ToolkitError(
                f"{table.name} has two times for each row. Say by which to match it, with "
                f"--time {first!r} or --time {second!r}."
            )


def calendar_unit(table: Table, time: Column) -> str | None:
    """Give "day" or "month" for times that are written no more finely than that."""
    days = pd.DatetimeIndex(clock_times(table, time)).dropna()
    cells = pd.Series(table.labels(time.made_from[0]), dtype="str").dropna()
    has_clock = time.parts.keys() & _CLOCK_PARTS or cells.str.contains(_CLOCK).any()
    if has_clock or (days != days.normalize()).any():
        return None
    has_no_day = time.parts.keys() == {"year", "month"} or cells.str.fullmatch(_MONTH).all()
    return "month" if has_no_day and (days.day == 1).all() else "day"


def known_until(table: Table, schema: Schema) -> Array:
    """Give the time of the newest observation that each row may use.

    That is when its forecast was issued, or the delay before its own time if that is earlier.
    """
    time, start = schema.with_role("time"), schema.with_role("start")
    assert time
    until = naive_times(table, time)
    if schema.delay:
        delay = Span.parse(schema.delay, "--delay")
        until = delay.added_to(until, -1, is_monthly=schema.step >= 28 * DAY)
    return np.minimum(until, _newest_complete(table, time, start)) if start else until


def _newest_complete(table: Table, time: Column, start: Column) -> Array:
    """An observation of a period is known once that has ended, wherever its stamp lies."""
    starts = naive_times(table, start)
    if table.grid and _has_periods(table):
        return starts - table.grid.time_to_end.to_timedelta64()
    if period := period_of(table, time.name):
        return starts - np.nanmax(period[1] - naive_times(table, time))
    months = months_in(time.unit or start.unit)
    is_finer = _finest_unit(table, time) and not _finest_unit(table, start)
    if not (unit := "month" if months else time.covers or (is_finer and "day")):
        return starts
    if unit not in _CALENDAR_UNITS:
        return Span.parse(unit, "A period").added_to(starts, -1, is_monthly=False)
    whole = starts.astype(f"datetime64[{_CALENDAR_UNITS[unit][0]}]")
    return np.asarray(whole - (months or 1) + 1, starts.dtype) - np.timedelta64(1, "s")


def _has_periods(table: Table) -> bool:
    grid = table.grid
    return bool(grid and (grid.time_to_end or any(v.hours for v in grid.variables.values())))


def unit_to_wait_for(table: Table, time: Column, start: Column) -> str | None:
    """Give the "day", "month" or span that an observation covers from its time on, if any.

    A start that is written no more finely may be at its end, and so need not wait.
    """
    if table.grid:
        return None
    times = pd.DatetimeIndex(clock_times(table, time)).dropna().unique()
    if len(times) > 2 and times.is_normalized and times.is_month_start.all():
        return None if whole_unit(table, start) == "month" else "month"
    if BEGINS & {*words(time.name)} and len(times) > 1:
        step = times.sort_values().diff().median()
        return str(
            Span.of_seconds(max(step.total_seconds(), 7 * DAY * ("week" in words(time.name))))
        )
    unit = table.observed_by or whole_unit(table, time)
    return unit if hour_of_run(table) or whole_unit(table, start) != unit else None


def whole_unit(table: Table, time: Column) -> str | None:
    """Give the "day" or "month" that times may stand for. pandas stores a date as a midnight."""
    is_stored = pa.types.is_timestamp(table.stored(time.made_from[0]).type) and not time.zone
    return _finest_unit(table, time) if is_stored else calendar_unit(table, time)


def note_unfinished(table: Table, schema: Schema) -> list[str]:
    """Dates leave it open whether a run knows the observation of its own day or week."""
    time, start = schema.with_role("time"), schema.with_role("start")
    if not (time and start and (schema.delay or schema.lags) and _finest_unit(table, time)):
        return []
    days = np.unique(naive_times(table, time))
    step = pd.Series(days).diff().min()
    waits = naive_times(table, start) - known_until(table, schema)
    if (
        time.hours
        or _has_periods(table)
        or time.covers not in (None, "day")
        or ENDS & {*words(time.name)}
    ):
        return []
    if step > pd.Timedelta(days=1):
        return [
            "An observation counts as known from its date. If it is of a period that begins then, "
            "date it at that period's end."
        ]
    return [
        "A forecast uses the observation that is dated at its start. If that is of a day which is "
        "not yet over, write the starts with a time after midnight, as in 00:01."
    ] * bool((waits == np.timedelta64(0)).any())


def _finest_unit(table: Table, time: Column) -> str | None:
    """Midnights may be days, as in a data frame. Taking them so can only hold a value back."""
    times = pd.DatetimeIndex(clock_times(table, time)).dropna()
    return calendar_unit(table, time) or ("day" if times.is_normalized else None)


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
