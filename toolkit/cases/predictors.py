"""Cases to train on: the observations with their predictors, grouped as the data requires."""

from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.cases import grids
from toolkit.cases.baselines import learn_recent_errors, with_baseline_columns
from toolkit.cases.groups import other_columns, with_found_groups, with_shared_days
from toolkit.cases.reading import Cases
from toolkit.errors import ToolkitError
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.cautions import is_cyclic
from toolkit.preprocessing.lags import lag_columns
from toolkit.preprocessing.neighbourhoods import note_windows
from toolkit.preprocessing.predictors import read_predictors
from toolkit.schema.codes import written
from toolkit.schema.columns import Column, Schema
from toolkit.schema.directions import with_directions
from toolkit.schema.inference import choose_predictors, refuse_doubtful
from toolkit.schema.reading import read_column
from toolkit.schema.selection import in_brief
from toolkit.schema.spans import Span, parse_lags
from toolkit.tables import ReadOptions
from toolkit.text import listed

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
