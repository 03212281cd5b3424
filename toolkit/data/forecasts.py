"""Columns of existing forecasts: as they are asked for, and as they are scored."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective
from toolkit.core.models.model import Decision
from toolkit.core.models.target import EventTraining
from toolkit.core.registry.catalogue import configure
from toolkit.core.text import Comparison, split_rule
from toolkit.data.columns import category_codes
from toolkit.data.distributions import Layout, checked_levels, quantile_name
from toolkit.data.files.table import Table
from toolkit.data.forecast_column import ForecastColumn, Form, level_in, levels_of
from toolkit.data.identity import InUse
from toolkit.data.options import Options, Texts, option, several
from toolkit.data.outcomes import Outcomes
from toolkit.data.schema import Column
from toolkit.data.selection import Selection, find_matching, with_roles
from toolkit.data.times import Span, find_time, read_times

Outputs = Mapping[str, Array]
"""What a model gives for each row, by name. "prediction" is always among them."""

_COLUMN_AND_LEVEL = re.compile(r"(.+)@\s*(\d*\.?\d+)\s*")


@dataclass(frozen=True)
class Requested:
    """The existing forecasts that a command was given."""

    forecast: ForecastColumn | None = None
    baselines: tuple[ForecastColumn, ...] = ()
    baseline_threshold: Comparison | None = None
    """For whichever baseline turns out to need one."""
    climatology: ForecastColumn | None = None

    @property
    def columns(self) -> tuple[ForecastColumn, ...]:
        return tuple(filter(None, (self.forecast, *self.baselines, self.climatology)))

    def set_apart(self, forecasts: list["Forecast"]) -> tuple[list["Forecast"], "Forecast | None"]:
        """Part the climatology from the other forecasts that were read for `columns`."""
        if not self.climatology:
            return forecasts, None
        place = len(self.columns) - 1
        return [*forecasts[:place], *forecasts[place + 1 :]], forecasts[place]

    def refuse_event_options(self, reason: str) -> None:
        is_of_event = any(column.rule or column.form == "probability" for column in self.columns)
        if is_of_event or self.baseline_threshold:
            raise ToolkitError(
                f"Thresholds and probabilities are for events, and {reason}. Name the event, as in "
                "--event '>=2'."
            )


NO_FORECASTS = Requested()


@dataclass(frozen=True, kw_only=True)
class BaselineOptions(Options):
    """The forecasts in use, and what their columns hold."""

    baseline: Texts = option(
        None,
        "A forecast in use today: a column, a rule such as 'SHIP>=1', or an ensemble. Give one "
        "or several.",
        "COLUMN",
        repeats=True,
    )
    baseline_threshold: str | float | None = option(
        None, "Where a baseline without a rule says yes. By default it is fitted.", "RULE"
    )
    climatology: str | None = option(
        None,
        "The reference without skill, given as a baseline is. By default it is estimated.",
        "COLUMN",
    )
    probability: Texts = option(
        None,
        "This forecast or baseline is a probability, as a fraction or in percent.",
        "COLUMN",
        repeats=True,
    )
    quantity: Texts = option(
        None,
        "This forecast or baseline is no probability, but in the observations' units.",
        "COLUMN",
        repeats=True,
    )

    def in_use(self, selection: Selection, forecast: str | None = None) -> InUse:
        """List the columns that options name. Without a `forecast`, the rest may predict."""
        roles = (selection.weights, selection.groups, selection.time, selection.station)
        strata = several(getattr(self, "by", None))
        return InUse(
            observed=selection.target,
            forecasts=(*several(forecast), *several(self.baseline), *several(self.climatology)),
            others=(*selection.predictors, *selection.ensemble, *strata, *filter(None, roles)),
            takes_rest=forecast is None and not selection.predictors,
            dropped=selection.drop,
            time=selection.time,
            station=selection.station,
            delay=selection.delay,
        )

    def requested(
        self,
        table: Table,
        selection: Selection,
        forecast: str | None = None,
        threshold: str | float | None = None,
    ) -> Requested:
        """Find the columns of the baselines, and of any forecast that is given."""
        taken = with_roles(table, selection)
        forms: dict[str, Form] = {table.find(name): "quantity" for name in several(self.quantity)}
        for name in map(table.find, several(self.probability)):
            if forms.setdefault(name, "probability") != "probability":
                raise ToolkitError(f"{name!r} cannot be both a --probability and a --quantity.")

        def declare(text: str, option: str) -> ForecastColumn:
            column = _parse_column(table, text, option, taken)
            return replace(column, form=forms.get(column.first, "undeclared"))

        verified = None if forecast is None else declare(forecast, "--forecast")
        if verified and threshold is not None:
            if verified.rule:
                raise ToolkitError(f"{forecast!r} is already a rule: leave out --threshold.")
            verified = verified.with_cut(Comparison.parse(threshold, "--threshold"))
        spare_cut = None
        if self.baseline_threshold is not None:
            spare_cut = Comparison.parse(self.baseline_threshold, "--baseline-threshold")
        rivals = [declare(text, "--baseline") for text in several(self.baseline)]
        if spare_cut and all(rival.rule for rival in rivals):
            raise ToolkitError(
                "--baseline-threshold needs a --baseline that has no rule of its own."
            )

        distinct = {rival.name: rival for rival in rivals}
        usual = None if self.climatology is None else declare(self.climatology, "--climatology")
        requested = Requested(verified, tuple(distinct.values()), spare_cut, usual)
        if stray := set(forms) - {name for column in requested.columns for name in column.columns}:
            raise ToolkitError(f"{min(stray)!r} is neither the forecast nor a baseline.")
        return requested


def _parse_column(table: Table, text: str, option: str, taken: Sequence[str]) -> ForecastColumn:
    """Read a name, a rule, a list with levels such as 'low@0.1,high@0.9', or a list or pattern."""
    if table.has(text):
        return ForecastColumn(table.find(text), (table.find(text),))
    name, comparisons = split_rule(text)
    if len(comparisons) == 1:
        return ForecastColumn(text, (table.find(name),)).with_cut(comparisons[0])
    if set(text) & set("<>≥≤"):
        raise ToolkitError(f"A rule in {option} is a column and a number, unlike {text!r}.")
    parts = text.split(",")
    with_levels = [match for match in map(_COLUMN_AND_LEVEL.fullmatch, parts) if match]
    if len(with_levels) == len(parts):
        names = [table.find(match[1]) for match in with_levels]
        levels = checked_levels([float(match[2]) for match in with_levels])
        return ForecastColumn(text, tuple(names), levels=tuple(levels.tolist()))
    names = find_matching(table, [text], taken) or [table.find(text)]
    return ForecastColumn(",".join(names) if len(names) <= len(parts) else text, tuple(names))


def read_forecast_columns(
    table: Table, column: ForecastColumn, labels: Sequence[str] = ()
) -> list[Outcomes]:
    """Read a forecast's columns. Those of a list hold numbers, and some may be empty."""
    if not column.is_list:
        return [Outcomes.read(table, column.first, labels)]
    filled = [name for name in column.columns if table.kind(name) != "empty"] or column.columns
    read = {name: Outcomes.read(table, name) for name in filled}
    for name, outcomes in read.items():
        if outcomes.words is not None:
            table.numbers(name)  # which raises, and names the first word
    nothing = np.full(len(table), np.nan)
    return [read.get(name) or Outcomes(Column(name), nothing) for name in column.columns]


def stacked(columns: Sequence[Outcomes]) -> Array:
    """Give rows by columns."""
    return np.column_stack([column.values for column in columns])


def usual_score(table: Table, selection: Selection, column: ForecastColumn) -> str | None:
    """Give the score that a forecast's declaration implies. None leaves it to the observations."""
    if column.rule:
        return EventTraining.default_fitness
    observed = selection.target or ""
    is_number = (
        not selection.event and selection.classes is None and table.kind(observed) == "number"
    )
    if column.is_list:
        is_distribution = is_number and not _are_class_probabilities(table, column, observed)
        kind = configure("target", "range" if is_distribution else "categories")
        return str(kind.default_fitness)
    level = column.levels[0] if column.levels else level_in(column.first)
    if is_number and level and (column.levels or column.first == quantile_name(level)):
        return f"pinball:q={level:g}"
    return None


def _are_class_probabilities(table: Table, column: ForecastColumn, observed: str) -> bool:
    if column.levels:
        return False
    values = stacked(read_forecast_columns(table, column))
    values = values[~np.isnan(values).all(axis=1)]
    totals = np.nansum(values, axis=1)
    add_up = any(np.isclose(totals, whole, rtol=0.03).sum() > len(totals) / 2 for whole in (1, 100))
    are_shares = not ((values < 0) | (values > 1)).any()
    observed_is_whole = not np.nan_to_num(table.numbers(observed) % 1).any()
    return add_up or (are_shares and observed_is_whole and not levels_of(column))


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
    column: ForecastColumn | None = None
    """For a user's forecast, how its columns are read."""
    decision: Decision | None = None
    """What was fitted to these rows, where `column` does not say how to cut it."""

    def take(self, rows: Array) -> "Forecast":
        by_row = ("scored", "values", "probabilities")
        present = {key: getattr(self, key) for key in by_row if getattr(self, key) is not None}
        return replace(self, **{key: array[rows] for key, array in present.items()})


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

    row_numbers: Array
    """As messages give them."""
    column: Outcomes
    """The observations as they were read."""
    y: Array
    """The same, as the target encodes them."""
    weights: Array | None
    forecasts: Mapping[str, Outcomes]
    """By the names of their columns, and for an ensemble by its key too."""
    objective: Objective


PREDICTION, VALID_TIME, OBSERVED = "prediction", "valid_time", "observed"


def at_valid_time(
    table: Table, selection: Selection, requested: Requested
) -> tuple[Selection, list[str]]:
    """Set the lead so that such forecasts meet the observations of their valid time. Add notes."""
    names = list(table.columns)
    if PREDICTION not in names or VALID_TIME not in names[names.index(PREDICTION) :]:
        return selection, []
    target, added = table.find(selection.target or ""), names[names.index(PREDICTION) :]
    has_observed = added[added.index(VALID_TIME) + 1 :][:1] == [OBSERVED]
    if has_observed and target == OBSERVED:
        notes = [f"{OBSERVED!r} is at {VALID_TIME!r} already, so no lead is added."]
        return replace(selection, lead=None), notes if selection.lead else []
    is_predicted = any(column.first in added for column in requested.columns)
    is_declared = selection.lead is not None or selection.time == VALID_TIME
    if is_declared or target in added or not is_predicted:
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
    notes = [f"Each forecast is scored against {target!r} at its {VALID_TIME!r}."]
    return replace(selection, lead=str(Span.of_seconds(leads[0]))), notes


class Issued(NamedTuple):
    """What a model that starts from a baseline gets of it, for some rows."""

    features: dict[str, Array]
    """What a regression reads of it. For a number, the first is its best estimate."""
    values: Array | None
    """What a decision reads. None if it is no such forecast, as one number is no distribution."""
    decision: Decision | None = None
    """Its own, if it came with one."""
    probabilities: Array | None = None
    """Of the event or of each class, if it gives them."""
