"""Each row's time, from one column or several, and lengths of time such as 3h."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless, listed, words
from toolkit.data.files.cells import FIRST_TWO_DIGIT_YEAR, TIME_OF_DAY
from toolkit.data.files.table import Table
from toolkit.data.identity import LEAD, NAMES, START, VALID, complete, first_lead
from toolkit.data.schema import OWN_OFFSETS, Column, Schema
from toolkit.data.selection import find_all

DAY = 86_400
_UNITS = {
    "s": (r"s|secs?|seconds?", 1),
    "min": (r"mins?|minutes?", 60),
    "h": (r"h|hrs?|hours?", 3_600),
    "d": (r"d|days?", DAY),
    "w": (r"w|weeks?", 7 * DAY),
    "mo": (r"mo|months?", 31 * DAY),
    "y": (r"y|yrs?|years?", 366 * DAY),
}
_MONTHS_IN = {"mo": 1, "y": 12}
_LONGEST = 100 * _UNITS["y"][1]
# As Python and pandas print a timedelta.
_TIMEDELTA = re.compile(r"(\d+ days?,? )?\d+:\d\d:\d\d")


@dataclass(frozen=True)
class Span:
    """A length of time, such as 3h or 1mo."""

    count: float
    unit: str

    @classmethod
    def parse(cls, given: object, option: str) -> Self:
        text, span = str(given).strip().lower(), None
        if _TIMEDELTA.fullmatch(text):
            span = cls.of_seconds(pd.Timedelta(text).total_seconds())
        for unit, (spellings, _) in _UNITS.items():
            if match := re.fullmatch(rf"(\d*\.?\d+) ?(?:{spellings})", text):
                span = cls(float(match[1]), unit)
        if span is None or not 1 <= span.seconds <= _LONGEST or span.months % 1:
            raise ToolkitError(
                f"{option} takes a length of time such as 30min, 3h, 2d, 1w, 1mo or 1y, "
                f"not {str(given)!r}."
            )
        return span

    @classmethod
    def of_seconds(cls, seconds: float) -> Self:
        unit = next((unit for unit in ("d", "h", "min") if not seconds % _UNITS[unit][1]), "s")
        return cls(seconds / _UNITS[unit][1], unit)

    def __str__(self) -> str:
        return f"{self.count:.10g}{self.unit}"

    @property
    def seconds(self) -> int:
        """At most, as months and years vary."""
        return round(self.count * _UNITS[self.unit][1])

    @property
    def months(self) -> float:
        """Zero for a span of fixed length."""
        return self.count * _MONTHS_IN.get(self.unit, 0)

    def added_to(self, times: Array, sign: int, is_monthly: bool) -> Array:
        """In a series that `is_monthly`, a month after 28 February is 31 March."""
        if not self.months:
            return np.asarray(times + np.timedelta64(sign * self.seconds, "s"))
        start = pd.DatetimeIndex(times)
        moved = start + pd.DateOffset(months=sign * int(self.months))
        if is_monthly:
            moved = moved.where(~start.is_month_end, moved + pd.offsets.MonthEnd(0))
        return moved.to_numpy("datetime64[us]")


def parse_lags(lists: Iterable[str]) -> list[str]:
    """Read what `--lags` was given, shortest first."""
    # A timedelta such as "1 day, 0:00:00" has a comma of its own.
    texts = [part for text in lists for part in ([text] if ":" in text else text.split(","))]
    spans = [Span.parse(text, "--lags") for text in texts if text.strip()]
    return [text for _, text in sorted({span.seconds: str(span) for span in spans}.items())]


_NAMES = {
    "day of year": r"doy|yday|jday|day ?of ?year|julian ?day",
    "year": r"year|yr|yy|yyyy|jahr|ann[ée]e|a[ñn]o|jaar",
    "month": r"month|mon|mo|mth|mnth|mm|monat|mois|mes|maand",
    "day": r"day|dy|dd|da|tag|jour|d[ií]a|dag",
    "hour": r"hour|hr|hh|stunde|heure|hora|uur",
}
_CLOCK_NAMES = {"time", "hhmm", "hrmn", *_NAMES["hour"].split("|")}
_SMALLER = {"minute": {"minute", "min", "mn", "mi", "mm"}, "second": {"second", "sec", "ss"}}
LIMITS = {
    "year": (1600, 2400),
    "month": (1, 12),
    "day": (1, 31),
    "day of year": (1, 366),
    "hour": (0, 24),
    "hhmm": (0, 2400),
    "minute": (0, 59),
    "second": (0, 60),
}
SECONDS_IN = {"hour": 3_600, "minute": 60, "second": 1}
MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if number}
_NEARLY_ALL = 0.9
_FEWEST_TIMES = 10  # with fewer, a column of dates is more like a station's date of opening


def find_time(table: Table, named: str | None = None, ask: bool = True) -> Column | None:
    """Find the rows' own time, in the columns that are `named` or else wherever it is.

    With `ask`, two columns of dates that order the rows differently are refused.
    """
    names = find_all(table, [named] if named else [])
    if len(names) > 1:
        return _from_listed(table, names)
    dates = [name for name in names or table.distinct_columns if table.is_date(name)]
    labels = {name: pd.Series(table.labels(name)) for name in dates} if len(dates) > 1 else {}
    ranked = sorted(
        labels, key=lambda date: (labels[date].hasnans, labels[date].nunique() < _FEWEST_TIMES)
    )
    for name in ranked or dates:
        column = with_time_of_day(table, date_column(table, name))
        times = read_times(table, column)
        if named or times.nunique() > 1:
            if ask and ranked:
                _refuse_rivals(table, name, [date for date in ranked if not labels[date].hasnans])
            return column
    spelled = from_parts(table)
    return spelled if spelled and set(names) <= set(spelled.parts.values()) else None


def date_column(table: Table, name: str) -> Column:
    """Describe one column of dates, with its zone and the order of its day and month."""
    zone = table.declared_zone(name)
    if not zone:
        offsets = pd.Series(table.utc_offsets(name)).dropna().unique()
        zone = OWN_OFFSETS if len(offsets) > 1 else next(map(_zone_name, offsets), None)
    return Column(name, "time", zone=zone, date_order=table.date_order(name))


def from_parts(table: Table) -> Column | None:
    """Find a time in columns such as year, month and day, whose names are otherwise the same."""
    families: dict[str, dict[str, str]] = {}
    for name in table.distinct_columns:
        suggested = date_part(name)
        if suggested and _holds(table, name, suggested[0]):
            part, family = suggested
            families.setdefault(family, {}).setdefault(part, name)
    for parts in families.values():
        if "year" in parts and parts.keys() & {"month", "day of year"}:
            parts.pop("hour", None)
            column = _with_parts(Column("", "time"), parts)
            if parts.keys() & {"day", "day of year"}:
                column = with_time_of_day(table, column)
            if read_times(table, column).nunique() > 1:
                return column
    return None


def date_part(name: str) -> tuple[str, str] | None:
    """Give the part of a date that a name such as `obs_month` suggests, and the rest of it."""
    spaced = " ".join([*words(name), *re.findall(r"\d+", name)])
    for part, pattern in _NAMES.items():
        if match := re.search(rf"\b(?:{pattern})\b", spaced):
            return part, (spaced[: match.start()] + spaced[match.end() :]).strip()
    return None


def read_times(table: Table, column: Column) -> pd.DatetimeIndex:
    """Read a time as its column says. One with a zone comes in UTC."""
    parts = column.parts if not table.has(column.name) else {}
    if not parts or "date" in parts:
        times = _in_zone(table, parts.get("date", column.name), column)
    else:
        numbers = {part: _part(table, name, part) for part, name in parts.items() if part in LIMITS}
        times = pd.DatetimeIndex(_dates(numbers))
    for part, name in parts.items():
        if part in ("clock", "hhmm", *SECONDS_IN):
            times += pd.to_timedelta(_seconds(_part(table, name, part), part), "s").as_unit("us")
        elif part in (LEAD, LEAD_BEFORE):
            leads, unit = read_leads(table, name, column.stated_unit)
            leads = leads - first_lead(name)
            keys = {START: times.tz_localize(None), LEAD: leads if part == LEAD else -leads}
            moved = complete(pd.DataFrame(keys), unit)[VALID]
            times = pd.DatetimeIndex(moved).as_unit("us").tz_localize(times.tz)
    return times


def naive_times(table: Table, column: Column) -> Array:
    """Read a time without its zone. One that has a zone comes in UTC."""
    return np.asarray(read_times(table, column).tz_localize(None).to_numpy("datetime64[us]"))


LEAD_BEFORE = "lead before"
"""The part of a time that is a lead to count back. `LEAD` is one to count on."""
_LEAD_WORDS = {"lead", "leadtime", "horizon", "step", "fhr", "fhour", "fxx", "tau"}
_VAGUE_LEADS = {"ftime", "fh", "projection"}  # FH is also KNMI's hourly wind speed
_MOST_CROSSINGS = 0.6
_FORECAST_WORDS = {"forecast", "fcst", "fc", "f", "ahead", "out", "range"}
_UNIT_NAMES = {"s": "seconds", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_UNIT_NAMES |= {"mo": "months", "y": "years"}
_IN_HOURS = r"^(?:[Ff](\d{2,3})|(\d+):00(?::00)?)$"  # as NCEP and spreadsheets write them
_LENGTH = r"(?i)^(?:t?\+|pt?)?(\d*\.?\d+) ?([a-z]+)$"


def lead_column(table: Table) -> str | None:
    """Find a column that is named as one of leads, such as `lead`, `step` or `forecast_hour`."""
    for name in table.distinct_columns:
        is_named = names_lead(name) or (caseless(name) in _VAGUE_LEADS and _crosses(table, name))
        if is_named and table.kind(name) in ("number", "duration", "identifier", "category"):
            with suppress(ToolkitError):
                if not (read_leads(table, name)[0] < 0).any():
                    return name
    return None


def _crosses(table: Table, name: str) -> bool:
    """Tell whether each date comes about as often with every value of a column."""
    for date in filter(table.is_date, table.distinct_columns):
        counts = pd.DataFrame({0: table.labels(date), 1: table.labels(name)}).value_counts()
        dates, values = (counts.index.get_level_values(k).nunique() for k in (0, 1))
        is_telling = values > 1 or dates > 24  # a measurement may hold still, but not for long
        if is_telling and (2 * counts > counts.max()).sum() > _MOST_CROSSINGS * dates * values:
            return True
    return False


def names_lead(name: str) -> bool:
    spelled = set(words(name))
    units = {word for word in spelled if _unit_named(word)}
    is_named = bool(spelled & _LEAD_WORDS or (units and spelled & _FORECAST_WORDS))
    has_no_other = spelled <= _LEAD_WORDS | _FORECAST_WORDS | units | {"time", "in"}
    has_digit = re.search(r"\d", name)  # as fc_24h holds forecasts
    return (is_named and has_no_other and not has_digit) or caseless(name) in NAMES[LEAD]


def _unit_named(word: str) -> str | None:
    for unit, (spellings, _) in _UNITS.items():
        if re.fullmatch(spellings, word.strip().lower()):
            return _UNIT_NAMES[unit]
    return "hours" if word in ("fh", "fhr", "fhour", "fxx") else None


def lead_unit(table: Table, name: str) -> str | None:
    """Give the unit of a column of leads, if the user, its cells or its name state one."""
    return read_leads(table, name)[1] or next(filter(None, map(_unit_named, words(name))), None)


def counted_in(table: Table, name: str) -> str | None:
    """Give the unit that the user, the file or its name states for a column of plain leads."""
    stated = table.options.stated_units()
    given = [unit for key, unit in stated.items() if caseless(key) == caseless(name)]
    return next(
        filter(None, map(_unit_named, [*given, table.unit(name) or "", *words(name)])), None
    )


def leads_in(table: Table, name: str, unit: str | None) -> Array:
    """Read leads in a model's unit. Where either side states none, they are as written."""
    if table.kind(name) in ("duration", "category"):
        leads, own = read_leads(table, name)
    else:
        leads, own = table.numbers(name), counted_in(table, name)
    if not (own and (unit := _unit_named(unit or ""))):
        return leads
    theirs, ours = (Span.parse(f"1{word}", "A lead") for word in (own, unit))
    if bool(theirs.months) != bool(ours.months):
        raise ToolkitError(f"{table.name} counts {name!r} in {own}, and training did in {unit}.")
    return leads * (theirs.months or theirs.seconds) / (ours.months or ours.seconds)


def read_leads(table: Table, name: str, unit: str | None = None) -> tuple[Array, str | None]:
    """Read leads as numbers, with their unit: that in the cells, that of `--units`, or `unit`."""
    if table.kind(name) == "duration":
        return table.hours(name), "hours"
    if table.kind(name) == "category":
        places, labels = pd.factorize(table.labels(name))
        texts = pd.Series(labels, dtype="str").str.replace(_IN_HOURS, r"\1\2h", regex=True)
        counts, units = texts.str.extract(_LENGTH).to_numpy().T
        if pd.notna(counts).all() and all(map(_unit_named, units)):
            spans = [Span.parse(f"1{word}", "A lead") for word in units]
            are_months = all(span.months for span in spans)
            sizes = [span.months if are_months else span.seconds / 3_600 for span in spans]
            leads = np.append(counts.astype(float) * sizes, np.nan)[places]
            return leads, "months" if are_months else "hours"
    unit = _unit_named(table.unit(name) or "") or unit
    for column, stated in table.options.stated_units().items():
        if caseless(column) == caseless(name) and not (unit := _unit_named(stated)):
            raise ToolkitError(f"A lead counts in a unit such as hours or days, not {stated!r}.")
    leads = table.numbers(name)
    return (7 * leads, "days") if unit == "weeks" else (leads, unit)


def lead_labels(table: Table, schema: Schema) -> Array:
    """Name each row's lead, or give None: by its number in the column of leads, or in hours."""
    lead, valid, start = (schema.with_role(role) for role in ("lead", "time", "start"))
    if not lead:
        return np.full(len(table), "", object)
    if start and valid and LEAD not in lead.parts:
        leads = (naive_times(table, valid) - naive_times(table, start)) / np.timedelta64(1, "h")
    else:
        leads = leads_in(table, lead.parts[LEAD], lead.stated_unit)
    places, distinct = pd.factorize(leads)
    return np.array([*(f"{length:g}" for length in distinct), None], object)[places]


def clock_times(table: Table, column: Column) -> Array:
    """Read a time as the table's own clocks show it, which is what makes a month or a day."""
    times = read_times(table, column).tz_localize(None)
    if column.zone:
        ahead = table.utc_offsets(column.parts.get("date", column.name))
        if column.zone != OWN_OFFSETS:
            return np.asarray(times.tz_localize("UTC").tz_convert(column.zone).tz_localize(None))
        times += pd.to_timedelta(ahead, "min")
    return np.asarray(times.as_unit("us"))


def _in_zone(table: Table, name: str, column: Column) -> pd.DatetimeIndex:
    times = pd.DatetimeIndex(table.times(name, column.date_order))
    if not column.zone:  # which is UTC, should a later time state an offset
        return times
    is_plain = np.isnan(table.utc_offsets(name)) & times.notna()
    times = times.tz_localize("UTC")
    if not is_plain.any():
        return times
    localized = pd.DatetimeIndex([pd.NaT] * len(times), tz="UTC")
    if column.zone != OWN_OFFSETS:
        localized = times.tz_localize(None).tz_localize(column.zone, "NaT", "NaT").tz_convert("UTC")
    is_unclear = is_plain & localized.isna()
    if is_unclear.any():
        raise table.cell_error(name, is_unclear, "needs its offset from UTC, as in 06:00+01:00")
    return times.where(~is_plain, localized)


def _zone_name(minutes: float) -> str:
    hours, rest = divmod(abs(int(minutes)), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{rest:02}" if minutes else "UTC"


def _refuse_rivals(table: Table, name: str, dates: list[str]) -> None:
    chosen = pd.Series(table.times(name))
    for other in dates:
        times = pd.Series(table.times(other))
        if times.nunique() >= _FEWEST_TIMES and chosen.rank().corr(times.rank()) < _NEARLY_ALL:
            raise ToolkitError(
                f"{name!r} and {other!r} put the rows in different orders. Say which is the time "
                f"of each row, with --time {name!r} or --time {other!r}."
            )


def _from_listed(table: Table, names: list[str]) -> Column:
    """The columns are listed from the date or the year down."""
    has_date = table.kind(names[0]) == "date"
    larger = ["date"] if has_date else ["year", "month", "day"]
    if not has_date and not _holds(table, names[1], "month"):
        larger = ["year", "day of year"]
    parts = dict(zip(larger, names, strict=False))
    for name, smaller in zip(names[len(larger) :], [None, *_SMALLER], strict=False):
        parts[smaller or clock_form(table, name) or "hour"] = name
    if len(parts) < len(names) or not all(_holds(table, n, p) for p, n in parts.items()):
        raise ToolkitError(
            f"{listed(names)} do not spell a time. List a date and then a time of day, or the "
            "year, month, day, hour and minute."
        )
    return _with_parts(date_column(table, names[0]) if has_date else Column("", "time"), parts)


def with_time_of_day(table: Table, day: Column) -> Column:
    """Join a date to the hour or the clock time that another column has for it."""
    times = pd.DatetimeIndex(clock_times(table, day)).dropna()
    if (times != times.normalize()).any():
        return day
    names, parts = table.distinct_columns, day.parts or {"date": day.name}
    after, lead = max(map(names.index, parts.values())) + 1, lead_column(table)
    date_words = {word for name in parts.values() for word in words(name)}
    for place, name in enumerate(names):
        is_named = bool(set(words(name)) & _CLOCK_NAMES) and (
            place == after or set(words(name)) <= _CLOCK_NAMES | date_words
        )
        form = clock_form(table, name) if is_named else None
        if not is_named and place == after and _holds(table, name, "clock"):
            form = "clock"
        if name not in (*parts.values(), lead) and form:
            parts = parts | {form: name}
            for part, later in zip(_SMALLER, names[place + 1 :], strict=False):
                if form != "hour" or not set(words(later)) & _SMALLER[part]:
                    break
                if _holds(table, later, part):
                    parts[part] = later
            return _with_parts(day, parts)
    return day


def _with_parts(column: Column, parts: dict[str, str]) -> Column:
    return replace(column, name="-".join(parts.values()), parts=parts)


def clock_form(table: Table, name: str) -> str | None:
    return next((form for form in ("hour", "hhmm", "clock") if _holds(table, name, form)), None)


def _holds(table: Table, name: str, part: str) -> bool:
    """Whether nearly every cell is what that part of a time can be."""
    if part == "date" or table.kind(name) in ("other", "empty", "date"):
        return part == "date"
    if part == "clock" and table.kind(name) == "number":  # which is slow to spell out
        return False
    numbers, is_filled = _numbers(table, name, part)
    return bool((~np.isnan(numbers[is_filled])).mean() >= _NEARLY_ALL)


def _part(table: Table, name: str, part: str) -> Array:
    numbers, is_filled = _numbers(table, name, part)
    bad = is_filled & np.isnan(numbers)
    if bad.any():
        wanted = "time of day" if part in ("clock", "hhmm") else part
        raise table.cell_error(name, bad, f"is no {wanted}. Correct it, or name it with --missing")
    return numbers


def _numbers(table: Table, name: str, part: str) -> tuple[Array, Array]:
    """Each cell's number, or its seconds for a clock, or NaN; and whether it has any text."""
    places, labels = pd.factorize(table.labels(name))
    text = pd.Series(labels, dtype="str").str.lower().str.removeprefix("0 days ")
    if part in ("hour", "hhmm", "clock"):
        text = text.str.replace(r"^t| ?(?:z|utc)$", "", regex=True)
    if part == "clock":
        fields = text.where(text.str.fullmatch(TIME_OF_DAY)).str.extract(r"(\d+).(\d+)\D?(\d*)")
        hours, minutes, seconds = fields.apply(pd.to_numeric).to_numpy(float).T
        hours = np.where(text.str.endswith("m"), hours % 12 + 12 * text.str.endswith("pm"), hours)
        numbers = 3_600 * hours + 60 * minutes + np.nan_to_num(seconds)
        is_valid = (hours <= 24) & (minutes < 60)
    else:
        numbers = np.array(pd.to_numeric(text, errors="coerce"), np.float64)
        if part == "month":
            numbers = np.fmax(numbers, text.str[:3].map(MONTHS).to_numpy(float))
        if part == "year":
            century = (numbers - FIRST_TWO_DIGIT_YEAR) % 100 + FIRST_TWO_DIGIT_YEAR
            numbers = np.where((numbers >= 0) & (numbers < 100), century, numbers)
        low, high = LIMITS[part]
        is_valid = (numbers >= low) & (numbers <= high) & (numbers == np.round(numbers))
        is_valid &= (numbers % 100 < 60) | (part != "hhmm")
    return np.append(np.where(is_valid, numbers, np.nan), np.nan)[places], places >= 0


def _seconds(numbers: Array, part: str) -> Array:
    if part == "hhmm":
        return 3_600 * (numbers // 100) + 60 * (numbers % 100)
    return numbers * SECONDS_IN.get(part, 1)


def _dates(parts: dict[str, Array]) -> Array:
    """Days are counted on from the month's start, so a model's 30 February keeps its place."""
    ones = np.ones(len(parts["year"]))
    if "day of year" in parts and not parts.keys() >= {"month", "day"}:
        month, day = ones, parts["day of year"]
    else:
        month, day = parts["month"], parts.get("day", ones)
    starts = ((parts["year"] - 1970) * 12 + month - 1).astype("timedelta64[M]")
    starts = (starts + np.datetime64("1970-01")).astype("datetime64[us]")
    return np.asarray(starts + (day - 1).astype("timedelta64[D]"))


def days_since_1970(column: pd.Series) -> Array:
    """Count days, in UTC for times with a zone. NaN is missing."""
    times = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.asarray((times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))
