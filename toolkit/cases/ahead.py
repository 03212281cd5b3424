"""What is forecast how far ahead, and from which of the recent past."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import pandas as pd

from toolkit.cases.selection import Selection, find_all
from toolkit.cases.spans import Span
from toolkit.cases.times import find_timeline
from toolkit.errors import ToolkitError
from toolkit.tables import Table
from toolkit.text import caseless

_STATION_NAME = re.compile(r"(station|stn|site|airport|icao|wmo|wban)[ _]?(id|code|name|no)?")


class Lagged(NamedTuple):
    """A predictor that is a column's earlier value, or its change since then."""

    column: str
    lag: str
    is_change: bool


@dataclass(frozen=True)
class Ahead:
    """A model keeps this, as JSON, to make the same predictors from new rows."""

    target: str
    time: dict[str, str]
    """The column that holds each part, or the whole "date"."""
    station: str | None
    lead: str | None
    lags: list[str]
    date_order: str | None = None
    step: float = 0
    """The usual seconds from one of a station's rows to the next."""
    recalled: list[str] = field(default_factory=list)
    """The columns whose earlier values are predictors."""
    changing: list[str] = field(default_factory=list)
    """Those whose changes are too."""

    @classmethod
    def asked_for(cls, table: Table, selection: Selection) -> Self | None:
        if selection.lead is None and not selection.lags:
            return None
        texts = [text for listed in selection.lags for text in _split(listed)]
        lags = {(span := Span.parse(text, "--lags")).seconds: str(span) for text in texts}
        lead = None if selection.lead is None else str(Span.parse(selection.lead, "--lead"))
        time = _time_columns(table, selection)
        return cls(
            table.find(selection.target or ""),
            time,
            _station(table, selection),
            lead,
            [lags[seconds] for seconds in sorted(lags)],
            table.date_order(time["date"]) if "date" in time else None,
        )

    @property
    def keys(self) -> list[str]:
        """The columns that say when and where a row is."""
        return [*self.time.values(), *filter(None, [self.station])]

    @property
    def lagged(self) -> dict[str, Lagged]:
        """The predictors that are made from earlier rows, by name."""
        made = {}
        for name in self.recalled:
            for lag in self.lags:
                made[f"{name} {lag} ago"] = Lagged(name, lag, is_change=False)
                if name in self.changing:
                    made[f"{name} change in {lag}"] = Lagged(name, lag, is_change=True)
        return made

    def selecting(self, selection: Selection) -> Selection:
        """For new rows, whose outcomes lie as far ahead as in training."""
        time = self.time.get("date") or self.time["year"]
        return replace(selection, time=time, station=self.station, lead=self.lead)

    def source(self, predictor: str) -> str:
        """The column that a predictor is, or is made from."""
        lagged = self.lagged.get(predictor)
        return lagged.column if lagged else predictor


def _split(text: str) -> list[str]:
    """At commas, but for the one in a timedelta such as "1 day, 0:00:00"."""
    return [text] if ":" in text else [part for part in text.split(",") if part.strip()]


def _time_columns(table: Table, selection: Selection) -> dict[str, str]:
    named = selection.time and table.find(selection.time)
    if named and table.kind(named) == "date":
        return {"date": named}
    timeline = find_timeline(table)
    if timeline and (not named or named in timeline.columns.values()):
        return timeline.columns
    problem = f"{named!r} holds none" if named else f"{table.name} has none"
    raise ToolkitError(
        f"--lead and --lags need dates, and {problem}. Give --time a column of times such as "
        "2024-01-31 06:00, or name the columns year, month, day and hour. A spreadsheet's serial "
        "numbers need the word date in their column's name."
    )


def _station(table: Table, selection: Selection) -> str | None:
    station = selection.station and table.find(selection.station)
    if selection.groups and table.find(selection.groups) != station:
        raise ToolkitError(
            "With --lead or --lags, --groups can name only the column that --station does."
        )
    if station:
        return station
    # Stations that report at different minutes would pass for one series.
    for name in sorted(set(table.columns) - set(find_all(table, selection.drop))):
        if _STATION_NAME.fullmatch(caseless(name)) and pd.Series(table.labels(name)).nunique() > 1:
            raise ToolkitError(
                f"{table.name} has several values of {name!r}. Give --station {name!r} to follow "
                "each in time, or --drop it if the rows are one series."
            )
    return None
