"""Cases to train on: a table's observations with their predictors, or a registered data set."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from toolkit.core.errors import ToolkitError
from toolkit.core.text import listed
from toolkit.data.cases import Cases, read_observations
from toolkit.data.datasets import Dataset, load_dataset
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import names_dataset, read_table
from toolkit.data.predictors import note_windows
from toolkit.data.schema import Schema, written
from toolkit.data.selection import Selection, in_brief
from toolkit.data.training_data import measurements_only, read_training_data
from toolkit.forecasting.encoders import Calendar
from toolkit.targets.class_columns import Labels
from toolkit.targets.classes import Categories
from toolkit.targets.event import Event
from toolkit.targets.target import Number, Target


def with_predictors(cases: Cases) -> Cases:
    """Read the predictors, and say what a model will get of them."""
    cases, reading_notes = read_training_data(cases)
    notes = [*cases.notes, *_describe(cases.schema, cases.data.X), *reading_notes]
    return replace(cases, notes=list(dict.fromkeys(notes)))


def _describe(schema: Schema, frame: pd.DataFrame) -> list[str]:
    in_table = [column for column in schema.predictors if column.made_from and not column.source]
    notes = [f"Predictors: {listed((column.name for column in in_table), 20)}."] if in_table else []
    if categories := [column.name for column in in_table if column.type == "category"]:
        notes.append(f"Read as categories: {listed(categories, 20)}.")
    for column in in_table:
        if column.type == "time":
            cycles = ", ".join(Calendar.learn(column.name, frame[column.name]).cycles)
            outcome = (
                f"the model gets {cycles}" if cycles else "no seasonal or daily cycle was found"
            )
            notes.append(
                f"{column.name!r}: {outcome}. A trend is used if it improves later forecasts."
            )
        if column.outliers:
            values = ", ".join(map(written, column.outliers))
            notes.append(
                f"{column.name!r} has outliers, which are kept: {values}. If one means missing, "
                "give it to --missing."
            )
    if sources := list(dict.fromkeys(column.source for column in schema.predictors if column.lag)):
        changes = ", and the changes since" if any(column.is_change for column in schema) else ""
        notes.append(f"Also {listed(sources, 20)} as of {', '.join(schema.lags)} ago{changes}.")
    if schema.delay:
        station = schema.with_role("station")
        where = f" at each {station.name!r}" if station else ""
        what = f"errors of {schema.baseline.name!r}" if schema.baseline else "outcomes"
        notes.append(f"Also the recent {what}{where}, from rows at least {schema.delay} older.")
    notes += note_windows(schema)
    if members := schema.members:
        notes.append(f"One ensemble of {len(members)} members: {in_brief(members)}.")
    return notes


_PLURALS = {Event.name: "events", Categories.name: "classes", Number.name: "numbers"}


def open_data(
    source: str,
    selection: Selection,
    reading: ReadOptions,
    *,
    events: bool,
    seed: int,
    classes: bool = False,
) -> tuple[Dataset, list[str]]:
    """Open a registered data set or, given a target, a file.

    Parameters
    ----------
    source : str
        A data set's name or a file's path.
    selection, reading : Selection, ReadOptions
        As `table_options` passes them.
    events : bool
        Whether the target must be an event, and not a number.
    seed : int
        For a simulated data set.
    classes : bool
        Whether three or more classes will do too.

    Returns
    -------
    data : Dataset
    notes : list of str
        What to tell the user about it.
    """
    usual = Event() if events else Number()
    kinds = [usual.name, Categories.name] if classes else [usual.name]
    looks_like_a_file = selection.target or Path(source).suffix or Path(source).is_file()
    if looks_like_a_file and not names_dataset(source):
        table = read_table(source, reading)
        selection, notes = measurements_only(table, selection)
        kind = Categories() if classes and selection.classes is not None else usual
        cases = with_predictors(read_observations(table, selection, kind.default_fitness))
        data, target, notes = cases.data, cases.target, cases.notes + notes
        if isinstance(target, Categories):
            data = replace(data, classes=target.class_labels, ordered=target.ordered)
    else:
        data = load_dataset(source, seed)
        if selection != Selection() and not selection.target:
            raise ToolkitError(
                f"Options that choose columns are for files, and {source} is built in."
            )
        target, notes = target_of(data), [_summary(data)]
    if target.name not in kinds:
        needed = " or ".join(_PLURALS[kind] for kind in kinds)
        advice = " Name the event with --event." if events and data.classes else ""
        raise ToolkitError(
            f"This needs a target of {needed}, and {source} has {_PLURALS[target.name]}.{advice}"
        )
    return data, notes


def target_of(data: Dataset) -> Target:
    """Give a data set's kind of target, whose `score` binds a score to any classes.

    Parameters
    ----------
    data : Dataset

    Returns
    -------
    Target
    """
    if data.classes:
        return Categories(Labels(tuple(data.classes), data.ordered))
    return Event() if data.is_event else Number()


def _summary(data: Dataset) -> str:
    rate = f", {data.y.sum():,.0f} events ({data.y.mean():.1%})" if data.is_event else ""
    label = " (simulated)" if data.simulated else ""
    return f"{data.name}{label}: {len(data.y):,} rows{rate}. {' '.join(data.description.split())}"
