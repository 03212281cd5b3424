"""Cases to train on: a table's observations with their predictors, or a registered data set."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from toolkit.core.errors import ToolkitError
from toolkit.core.text import listed
from toolkit.data.cases import Cases, read_observations
from toolkit.data.columns import choose_predictors, read_column, refuse_doubtful, with_directions
from toolkit.data.datasets import Dataset, load_dataset
from toolkit.data.dependence import other_columns, with_found_groups, with_shared_days
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import names_dataset, read_table
from toolkit.data.files.table import Table
from toolkit.data.grids import cases as grids
from toolkit.data.lags import lag_columns
from toolkit.data.predictors import note_windows, read_predictors
from toolkit.data.recent_errors import learn_recent_errors, with_baseline_columns
from toolkit.data.schema import Column, Schema, written
from toolkit.data.selection import Selection, in_brief
from toolkit.data.times import Span, from_parts, parse_lags
from toolkit.forecasting.cautions import is_cyclic
from toolkit.forecasting.encoders import Calendar
from toolkit.targets.class_columns import Labels
from toolkit.targets.classes import Categories
from toolkit.targets.event import Event
from toolkit.targets.target import Number, Target

FEWEST_TO_FIT = 5
_MOST_DAYS_SPLIT = 0.25  # weeks or storms as groups split only the few days on their edges


def with_predictors(cases: Cases) -> Cases:
    """Choose and read the predictors, and complete the schema and the groups."""
    table, y, weights = cases.table, cases.data.y, cases.data.weights
    cases.target.refuse_too_few(y if weights is None else y[weights > 0], FEWEST_TO_FIT)
    selection = grids.for_predictors(table, cases.selection)
    columns, notes = choose_predictors(table, selection, _reserved(cases), cases.schema)
    columns = with_directions(table, cases.selection, with_baseline_columns(cases, columns))
    for column in (each for each in columns if "member" in each.roles):
        refuse_doubtful(table, column)
    names = _with_lags(cases, columns)
    schema = cases.schema.including(*names.values()).predicting_from(
        [name for name, each in names.items() if "predictor" in each.roles]
    )
    schema = grids.with_neighbourhoods(table, schema, selection, cases.target)
    read = read_predictors(schema, table, history=cases.history)
    schema, read = learn_recent_errors(schema, cases.target, table, read)
    frame = read.frame if len(cases.rows) == len(table) else read.frame.iloc[cases.rows]
    cases = replace(cases, schema=schema, data=replace(cases.data, X=frame))
    cases, left_out = _grouped(cases, frame, notes)
    if left_out:
        frame = frame.drop(columns=left_out)
        schema = schema.predicting_from(list(frame))
    if not len(frame.columns):
        raise ToolkitError(" ".join([f"{table.name} has no column to predict from.", *notes]))
    # The frame has been read, so a fold's model must not apply the file's words to it again.
    as_read = replace(schema, options=ReadOptions())
    data = replace(cases.data, X=frame, feature_names=tuple(frame.columns), schema=as_read)
    notes = [*cases.notes, *notes, *_describe(schema, frame), *read.notes]
    return replace(cases, schema=schema, data=data, notes=list(dict.fromkeys(notes)))


def _reserved(cases: Cases) -> list[str]:
    """Under a lead or lags the target's own values are known. Dates and stations predict too."""
    roles = {"weights", "groups", *(() if cases.history else ["target"])}
    names = [
        each.name
        for each in cases.schema
        if roles & {*each.roles} or ("time" in each.roles and each.type != "time")
    ]
    return [*names, *cases.forecasts]


def _with_lags(cases: Cases, columns: list[Column]) -> dict[str, Column]:
    """With lags of the target, and of each measurement that changes at a station."""
    found, history, target = {each.name: each for each in columns}, cases.history, cases.column.name
    if not history:
        return found
    time = cases.schema.with_role("time")
    varying = {
        name
        for name, each in found.items()
        if each.is_numeric
        and each.made_from
        and not ("member" in each.roles or is_cyclic(each) or (time and name in time.made_from))
        and history.varies(np.asarray(read_column(cases.table, each)[0]))
    }
    sources = {name: each for name, each in found.items() if name in (*varying, target)}
    if not history.lead and target in found:  # its present value is the answer
        found[target], varying = replace(found[target], roles=()), varying - {target}
    made = {e.name: e for e in lag_columns(sources, parse_lags(cases.selection.lags), varying)}
    if delay := cases.schema.delay:  # before which the target is not known
        least = Span.parse(delay, "--delay").seconds
        made = {
            name: each
            for name, each in made.items()
            if each.source != target or Span.parse(each.lag, "--lags").seconds >= least
        }
    if taken := sorted(filter(cases.table.has, made)):
        raise ToolkitError(f"--lags would make {listed(taken)}, which the table has.")
    return found | made


def _grouped(cases: Cases, frame: pd.DataFrame, notes: list[str]) -> tuple[Cases, list[str]]:
    """Add the groups that the data shows, to `notes` too. Also list the predictors to leave out."""
    data, times, selection = cases.data, cases.times, cases.selection
    left_out: list[str] = []
    if data.cv is None and not selection.shuffle:
        if times is not None:
            data, said = with_shared_days(data, times, cases.history, cases.rows)
        else:
            taken = [each.name for each in cases.schema]
            columns = frame.assign(**other_columns(cases.table, taken, cases.rows))
            data, followed, said = with_found_groups(data, columns, cases.stations)
            left_out = [n for n in followed if n in frame and cases.schema[n].type == "category"]
            left_out = left_out if len(left_out) < len(frame.columns) else []
        notes += said
    if data.cv is None and not (selection.predictors or cases.history):
        units = pd.Series(np.arange(len(data.y)) if data.groups is None else data.groups)
        for name, column in frame.select_dtypes(["datetime", "datetimetz"]).items():
            days = column.dt.floor("D").to_numpy()
            if (units.groupby(days).nunique() > 1).mean() > _MOST_DAYS_SPLIT:
                left_out.append(name)
                notes.append(
                    f"Left out {name!r}: these folds split its days, so a model would be credited "
                    "with remembering each day. To use it anyway, list it in --predictors."
                )
    return replace(cases, data=data), left_out


def _describe(schema: Schema, frame: pd.DataFrame) -> list[str]:
    own = [each for each in schema.predictors if each.made_from and not each.source]
    notes = [f"Predictors: {listed((each.name for each in own), 20)}."] if own else []
    if categories := [each.name for each in own if each.type == "category"]:
        notes.append(f"Read as categories: {listed(categories, 20)}.")
    for each in own:
        if each.type == "time":
            cycles = ", ".join(Calendar.learn(each.name, frame[each.name]).cycles)
            found = f"the model gets {cycles}" if cycles else "no seasonal or daily cycle was found"
            notes.append(f"{each.name!r}: {found}. A trend is used if it improves later forecasts.")
        if each.outliers:
            values = ", ".join(map(written, each.outliers))
            notes.append(
                f"{each.name!r} has outliers, which are kept: {values}. If one means missing, give "
                "it to --missing."
            )
    if sources := list(dict.fromkeys(each.source for each in schema.predictors if each.lag)):
        changes = ", and the changes since" if any(each.is_change for each in schema) else ""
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
    kinds = [usual.name, *([Categories.name] if classes else [])]
    looks_like_a_file = selection.target or Path(source).suffix or Path(source).is_file()
    if looks_like_a_file and not names_dataset(source):
        table = read_table(source, reading)
        selection, notes = _measurements_only(table, selection)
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


def _measurements_only(table: Table, selection: Selection) -> tuple[Selection, list[str]]:
    """A recipe follows its paper, which learns from no date or identifier unless told to."""
    if selection.predictors or selection.lead is not None or selection.lags:
        return selection, []
    names = [n for n in table.distinct_columns if table.kind(n) in ("date", "identifier")]
    if time := from_parts(table):
        names.append(time.parts["year"])  # which takes the whole date out
    notes = [f"Left out as dates or identifiers: {listed(names)}."] if names else []
    return replace(selection, drop=(*selection.drop, *names)), notes
