"""A user's table as a `Dataset`, with a note for everything that was decided on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.cases.codes import note_codes
from toolkit.cases.dependence import dependence, row_times, with_neighbours_together
from toolkit.cases.events import Event, Outcomes, find_event
from toolkit.cases.predictors import choose_predictors
from toolkit.cases.recall import record_reading
from toolkit.cases.selection import Selection, counted
from toolkit.core.arrays import Array
from toolkit.core.dataset import Dataset, load_dataset
from toolkit.errors import ToolkitError
from toolkit.registry.catalogue import catalogue
from toolkit.tables import ReadOptions, Table, read_table

FEWEST_TO_FIT = 5


@dataclass(frozen=True, eq=False)
class Cases:
    data: Dataset
    event: Event | None
    """None for a numeric target."""
    forecasts: list[Outcomes]
    """The columns of existing forecasts that were asked for, on the rows of `data`."""
    rows: Array
    """The rows of the table that `data` holds."""
    notes: list[str]
    times: Array | None = None
    """Each row's datetime64, where the table has dates."""
    reading: dict[str, Any] = field(default_factory=dict)
    """How the predictors were read, as JSON, for a model to read new tables alike."""


def read_observations(
    table: Table, selection: Selection, events: bool | None, forecasts: Sequence[str] = ()
) -> Cases:
    """Cases without predictors. With `events` None, the target's values decide what it is."""
    if selection.target is None:
        raise ToolkitError(f"Name the column of {table.name} to predict, with --target.")
    target = Outcomes.read(table, selection.target)
    try:
        event = _event_or_none(target, selection.event, events)
    except ToolkitError as error:
        raise ToolkitError(f"{error}{table.encoding_advice(target.words or ())}") from error
    others = [Outcomes.read(table, name) for name in forecasts]
    notes = table.notes + note_codes({column.name: column.codes for column in (target, *others)})
    usable = np.ones(len(table), bool)
    for column in (target, *others):
        if lacking := int((usable & np.isnan(column.values)).sum()):
            notes.append(f"Left out {counted(lacking, 'row')} with no {column.name!r}.")
            usable &= ~np.isnan(column.values)
    rows = np.flatnonzero(usable)
    if not len(rows):
        raise ToolkitError(f"{table.name} has no row with both an observation and a forecast.")

    y = event.happened[rows].astype(np.int8) if event else target.values[rows]
    name = Path(table.name).name
    if event:
        share = f"{y.sum():,} of {counted(len(y), 'row')} ({y.mean():.1%})"
        notes.append(f"The event is: {event.description}. It occurs in {share} of {name}.")
    else:
        notes.append(f"The target is {target.name!r}, a number, in {counted(len(y), 'row')}.")
    groups, cv, said = dependence(table, selection, rows)
    weights = _weights(table, selection.weights, rows) if selection.weights else None
    if selection.weights:
        notes.append(f"Rows are weighted by {table.find(selection.weights)!r}.")
    data = Dataset(np.empty((len(y), 0)), y, groups=groups, cv=cv, weights=weights, name=name)
    others = [replace(column, values=column.values[rows]) for column in others]
    return Cases(data, event, others, rows, notes + said, row_times(table, selection, rows))


def read_cases(
    table: Table, selection: Selection, events: bool | None, forecasts: Sequence[str] = ()
) -> Cases:
    """Cases to train on."""
    cases = read_observations(table, selection, events, forecasts)
    _refuse_too_few(cases)
    roles = [selection.target, selection.weights, selection.groups, selection.time, *forecasts]
    reserved = {table.find(name) for name in roles if name}
    predictors = choose_predictors(table, selection, reserved, cases.rows)
    data = replace(cases.data, X=predictors.frame, feature_names=tuple(predictors.frame.columns))
    data, said = with_neighbours_together(data, selection, cases.event is not None)
    notes = cases.notes + predictors.notes + said
    return replace(cases, data=data, notes=notes, reading=record_reading(table, predictors))


def open_data(
    source: str, selection: Selection, reading: ReadOptions, *, events: bool, seed: int
) -> tuple[Dataset, list[str]]:
    """A registered data set or, given a target, a file; and what to tell the user about it."""
    looks_like_a_file = selection.target or Path(source).suffix or Path(source).is_file()
    if source not in catalogue.entries("dataset") and looks_like_a_file:
        cases = read_cases(read_table(source, reading), selection, events)
        return cases.data, cases.notes
    data = load_dataset(source, seed)
    if selection != Selection() and not selection.target:
        raise ToolkitError(f"Options that choose columns are for files, and {source} is built in.")
    if data.is_event != events:
        needed, held = ("events", "numbers") if events else ("numbers", "events")
        raise ToolkitError(f"This needs a target of {needed}, and {source} has {held}.")
    rate = f", {data.y.sum():,.0f} events ({data.y.mean():.1%})" if events else ""
    label = " (simulated)" if data.simulated else ""
    summary = " ".join(data.description.split())
    return data, [f"{data.name}{label}: {len(data.y):,} rows{rate}. {summary}"]


def _event_or_none(
    target: Outcomes, given: str | Sequence[str] | None, events: bool | None
) -> Event | None:
    if events is None:
        events = given is not None or target.words is not None or len(target.labels()) <= 2
    if events:
        return find_event(target, given)
    if given is not None:
        raise ToolkitError("--event needs a table score such as csi, not an error score.")
    if target.words is not None:
        raise ToolkitError(f"An error score needs numbers, and column {target.name!r} holds text.")
    return None


def _weights(table: Table, name: str, rows: Array) -> Array:
    weights = table.numbers(name)[rows]
    if (bad := ~(weights >= 0)).any():
        raise ToolkitError(
            f"{table.name}, row {table.row_number(rows[bad.argmax()])}, column "
            f"{table.find(name)!r}: a weight must be a number of zero or more."
        )
    if not weights.any():
        raise ToolkitError(f"{table.name}: every weight in {table.find(name)!r} is zero.")
    return weights


def _refuse_too_few(cases: Cases) -> None:
    data = cases.data
    y = data.y if data.weights is None else data.y[data.weights > 0]
    counts = (
        {"events": y.sum(), "non-events": len(y) - y.sum()} if cases.event else {"rows": len(y)}
    )
    for what, count in counts.items():
        if cases.event and not count:
            raise ToolkitError(f"One class only: no {what}, where {cases.event.description}.")
        if count < FEWEST_TO_FIT:
            raise ToolkitError(f"Too few {what} to fit: {count}, and {FEWEST_TO_FIT} is the least.")
