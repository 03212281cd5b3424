"""Columns of existing forecasts: as they are asked for, and as they are scored."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.quantiles import checked_levels
from toolkit.core.models.decision import Decision
from toolkit.core.text import Comparison, split_rule
from toolkit.data.columns import category_codes
from toolkit.data.files.table import Table
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.layouts import Layout
from toolkit.data.outcomes import Outcomes
from toolkit.data.schema import note_codes
from toolkit.data.selection import Selection, Texts, find_matching, several, with_roles
from toolkit.data.times import Span, find_time, read_times

Outputs = Mapping[str, Array]
"""What a model gives for each row, by name. "prediction" is always among them."""

_COLUMN_AND_LEVEL = re.compile(r"(.+)@\s*(\d*\.?\d+)\s*")


@dataclass(frozen=True)
class Request:
    """A column of forecasts, with what the user has said about it."""

    name: str
    """As it is shown, which for a rule is the whole rule."""
    column: str
    cut: Comparison | None = None
    is_probability: bool | None = None
    """None leaves it to the column's values."""
    is_baseline: bool = False
    spare_cut: Comparison | None = None
    """`--baseline-threshold`, for whichever baseline turns out to need one."""
    more_columns: tuple[str, ...] = ()
    """The rest, for a forecast that is a list of columns."""
    levels: tuple[float, ...] = ()
    """For quantiles that were written as 'low@0.1,high@0.9'."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, *self.more_columns

    @property
    def key(self) -> str:
        """What its column is called once any members have been reduced to one."""
        return self.name if self.more_columns else self.column

    def written_with(self, rule: str) -> str:
        """The option that would cut this column by `rule`."""
        if self.is_baseline:
            return f"--baseline {self.column + rule!r}"
        return f"--threshold {rule!r}"

    def refuse_event_options(self, reason: str) -> None:
        if self.cut or self.spare_cut or self.is_probability:
            raise ToolkitError(
                f"Thresholds and probabilities are for events, and {reason}. Name the event, as in "
                "--event '>=2'."
            )


def requests(
    table: Table,
    selection: Selection,
    forecast: str | None,
    threshold: str | float | None,
    baselines: Texts,
    baseline_threshold: str | float | None,
    probability: Texts,
    quantity: Texts,
) -> list[Request]:
    """The forecast, if there is one, and then the baselines. The parameters are the options."""
    taken = with_roles(table, selection)
    asked = [] if forecast is None else [_request(table, forecast, "--forecast", taken)]
    if threshold is not None:
        if asked[0].cut:
            raise ToolkitError(f"{forecast!r} is already a rule: leave out --threshold.")
        asked = [replace(asked[0], cut=Comparison.parse(threshold, "--threshold"))]
    spare = None
    if baseline_threshold is not None:
        spare = Comparison.parse(baseline_threshold, "--baseline-threshold")
    rivals = [_request(table, text, "--baseline", taken) for text in several(baselines)]
    if spare and all(each.cut for each in rivals):
        raise ToolkitError("--baseline-threshold needs a --baseline that has no rule of its own.")
    asked += [replace(each, is_baseline=True, spare_cut=spare) for each in dict.fromkeys(rivals)]

    declared = {table.find(name): False for name in several(quantity)}
    for name in map(table.find, several(probability)):
        if not declared.setdefault(name, True):
            raise ToolkitError(f"{name!r} cannot be both a --probability and a --quantity.")
    if stray := set(declared) - {name for each in asked for name in each.columns}:
        raise ToolkitError(f"{min(stray)!r} is neither the forecast nor a baseline.")
    return [replace(each, is_probability=declared.get(each.column)) for each in asked]


def _request(table: Table, text: str, option: str, taken: Sequence[str]) -> Request:
    if table.has(text):
        return Request(table.find(text), table.find(text))
    column, comparisons = split_rule(text)
    if len(comparisons) == 1:
        return Request(text, table.find(column), comparisons[0])
    if set(text) & set("<>≥≤"):
        raise ToolkitError(f"A rule in {option} is a column and a number, unlike {text!r}.")
    parts = text.split(",")
    stated = [match for match in map(_COLUMN_AND_LEVEL.fullmatch, parts) if match]
    if len(stated) == len(parts):
        first, *rest = (table.find(match[1]) for match in stated)
        levels = checked_levels([float(match[2]) for match in stated])
        return Request(text, first, more_columns=tuple(rest), levels=tuple(levels.tolist()))
    first, *rest = find_matching(table, [text], taken) or [table.find(text)]
    name = ",".join([first, *rest]) if len(rest) < len(parts) else text
    return Request(name, first, more_columns=tuple(rest))


@dataclass(frozen=True, eq=False)
class Forecast:
    """One forecast of every case. Its arrays have the cases along their first axis.

    Parameters
    ----------
    name : str
    scored : array
        What the fitness reads: 1 or 0 for an event, a class's place, or the numbers themselves.
    values : array, optional
        The scale that was cut to give `scored`.
    probabilities : array, optional
    """

    name: str
    scored: Array
    values: Array | None = None
    probabilities: Array | None = None
    direction: int = 1
    """-1 if it is low `values` that forecast the event."""
    is_fitted: bool = False
    """True if something about it was chosen on the rows that now score it."""
    notes: Sequence[str] = ()
    results: dict[str, object] = field(default_factory=dict)
    """How it was cut, for `--json`."""
    layout: Layout | None = None
    """For a distribution, what the columns of `scored` are."""
    reading: ForecastColumn | None = None
    """For a user's forecast, how its columns were read."""
    reread: Callable[[Sequence[Outcomes]], "Forecast"] | None = None
    """Reads other rows of the same columns just as these were read, and infers nothing."""

    def take(self, rows: Array) -> "Forecast":
        by_row = ("scored", "values", "probabilities")
        present = {key: getattr(self, key) for key in by_row if getattr(self, key) is not None}
        return replace(self, **{key: array[rows] for key, array in present.items()})


def read_members(table: Table, request: Request) -> tuple[Array, list[str]]:
    """Give rows by columns, and notes on any missing codes. A column may be empty."""
    filled = [name for name in request.columns if table.kind(name) != "empty"] or request.columns
    read = {name: Outcomes.read(table, name) for name in filled}
    for name in (name for name, column in read.items() if column.words is not None):
        table.numbers(name)  # which names the first word
    nothing = np.full(len(table), np.nan)
    values = [read[name].values if name in read else nothing for name in request.columns]
    return np.column_stack(values), note_codes({n: each.codes for n, each in read.items()})


def ensemble_mean(members: Array) -> Array:
    """Average the members that each row has. With none, it is NaN."""
    return np.asarray(np.ma.masked_invalid(members).mean(axis=1).filled(np.nan))


def forecast_numbers(column: ForecastColumn, frame: pd.DataFrame) -> Array:
    """Give rows by the forecast's columns, with a label as its class's number."""
    if column.form != "classes":
        return np.asarray(frame[list(column.columns)].to_numpy(np.float64) / column.whole)
    codes, labels = category_codes(frame[column.columns[0]])
    return np.array([column.classes.get(label, np.nan) for label in labels])[codes, np.newaxis]


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows of a user's table that have an observation and every forecast."""

    table: Table
    rows: Array
    column: Outcomes
    """The observations as they were read."""
    y: Array
    """The same, as the target encodes them."""
    weights: Array | None
    forecasts: Mapping[str, Outcomes]
    """By the names of their columns."""
    objective: Objective


PREDICTION, VALID_TIME, OBSERVED = "prediction", "valid_time", "observed"


def at_valid_time(
    table: Table, selection: Selection, requests: Sequence[Request]
) -> tuple[Selection, list[str]]:
    """Set the lead so that such forecasts meet the observations of their valid time. Add notes."""
    names = list(table.columns)
    if PREDICTION not in names or VALID_TIME not in names[names.index(PREDICTION) :]:
        return selection, []
    target, added = table.find(selection.target or ""), names[names.index(PREDICTION) :]
    has_observed = added[added.index(VALID_TIME) + 1 :][:1] == [OBSERVED]
    if has_observed and target == OBSERVED:
        said = [f"{OBSERVED!r} is at {VALID_TIME!r} already, so no lead is added."]
        return replace(selection, lead=None), said if selection.lead else []
    is_settled = selection.lead is not None or selection.time == VALID_TIME
    if is_settled or target in added or not any(each.column in added for each in requests):
        return selection, []
    time = find_time(table, selection.time)
    if not time or VALID_TIME in time.made_from:
        return selection, []
    issued = read_times(table, time).tz_localize(None)
    leads = (table.times(VALID_TIME) - issued).total_seconds().dropna().unique()
    if not (has_observed and len(leads) == 1):
        raise ToolkitError(
            f"Each forecast in {table.name} is for its {VALID_TIME!r}. Give --lead if {target!r} "
            f"was observed at the row's own time, or --time {VALID_TIME} if it was observed then."
        )
    said = [f"Each forecast is scored against {target!r} at its {VALID_TIME!r}."]
    return replace(selection, lead=str(Span.of_seconds(leads[0]))), said


class Issued(NamedTuple):
    """A baseline's forecasts for some rows, in the terms of their target."""

    features: dict[str, Array]
    """What a regression reads of it. For a number, the first is its best estimate."""
    values: Array | None
    """What a decision reads. None if it is no such forecast, as one number is no distribution."""
    decision: Decision | None = None
    """Its own, if it came with one."""
    is_probability: bool = False
