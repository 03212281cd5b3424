"""The forecast in use as the start of a model: its columns, and under a delay its recent errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.reading import Cases
from toolkit.errors import ToolkitError
from toolkit.preprocessing import recent
from toolkit.preprocessing.baselines import baseline_numbers
from toolkit.preprocessing.calendars import days_since_1970
from toolkit.preprocessing.encoding import category_codes
from toolkit.preprocessing.predictors import Predictors
from toolkit.schema.baseline import PastErrors
from toolkit.schema.columns import Column, Role, Schema
from toolkit.schema.inference import describe
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.reading import read_column
from toolkit.schema.spans import DAY, Span
from toolkit.schema.times import read_times
from toolkit.tables import Table
from toolkit.targets.base import Target
from toolkit.targets.forecasts import Request
from toolkit.text import as_code, caseless, counted, listed


def starting_from(cases: Cases, requests: Sequence[Request]) -> Cases:
    """Make the first of the forecasts that were asked for the schema's baseline."""
    if not requests:
        return cases
    request, table, forecast = requests[0], cases.table, cases.read_forecasts(requests[:1])[0]
    if cases.column.name in request.columns and not cases.schema.lead:
        raise ToolkitError(f"The target {cases.column.name!r} cannot also be the baseline.")
    assert forecast.reading
    filled = tuple(name for name in forecast.reading.columns if table.kind(name) != "empty")
    baseline = replace(forecast.reading, columns=filled)
    if baseline.form == "classes":
        codes, labels = category_codes(pd.Series(read_column(table, describe(table, filled[0]))[0]))
        own = {caseless(str(label)): float(k) for k, label in enumerate(cases.target.class_labels)}
        seen = dict(zip(labels[codes[cases.rows]], forecast.scored.tolist(), strict=True))
        baseline = replace(baseline, classes=own | seen)
    return replace(cases, schema=replace(cases.schema, baseline=baseline))


def with_baseline_columns(cases: Cases, columns: Sequence[Column]) -> list[Column]:
    """Add the baseline to the predictors, and under a delay the averages of its errors."""
    schema, found = cases.schema, {each.name: each for each in columns}
    if baseline := schema.baseline:
        roles: tuple[Role, ...] = ("predictor", "baseline")
        if baseline.is_ensemble and not cases.selection.ensemble:
            roles += ("member",)
        for name in baseline.columns:
            is_target = name == cases.column.name  # whose present value is persistence
            column = found.get(name) or (schema[name] if is_target else describe(cases.table, name))
            found[name] = replace(column, roles=tuple(dict.fromkeys([*column.roles, *roles])))
    if schema.delay:
        made = [*recent.ERROR_COLUMNS, *(recent.ANOMALY_COLUMNS if _is_comparable(schema) else ())]
        if taken := sorted(filter(cases.table.has, made)):
            raise ToolkitError(f"--delay would make {listed(taken)}, which the table has.")
        found |= {name: Column(name, roles=("predictor", "recent")) for name in made}
    return list(found.values())


def learn_recent_errors(
    schema: Schema, target: Target, table: Table, predictors: Predictors
) -> tuple[Schema, Predictors]:
    """Fill in the training rows' recent errors, and keep the last errors for later tables."""
    if not schema.delay:
        return schema, predictors
    nothing = np.empty(0)
    past = PastErrors(nothing.astype(str), nothing, nothing, nothing, np.inf, 0.0)
    rows = _errors(schema, target, table, predictors.frame, past)
    # From the earlier half alone, which no backtest scores.
    known = rows.dropna()
    early = known["errors"][known["seconds"] <= known["seconds"].median()]
    past = replace(past, constant=0.0 if _is_comparable(schema) else float(early.mean()))
    schema = replace(schema, past_errors=past, step=schema.step or _usual_step(schema, table, rows))
    filled, past = _filled(schema, target, table, predictors)
    return replace(schema, past_errors=recent.latest(past, _delay(schema).seconds)), filled


def read_recent_errors(
    schema: Schema, target: Target, table: Table, predictors: Predictors
) -> Predictors:
    """Fill in the recent errors from the table's own observations, and from those of training."""
    if not schema.recent or all(map(table.has, schema.recent)):  # as in rows that have been read
        return predictors
    filled, past = _filled(schema, target, table, predictors)
    newest = pd.Timestamp(past.seconds.max(), unit="s").isoformat(" ").removesuffix(" 00:00:00")
    note = f"Recent errors come from observations at least {schema.delay} old."
    notes = [*filled.notes, f"{note} The newest that is known is of {newest}."]
    if new := int(filled.frame[recent.ERROR_COLUMNS[-1]].isna().sum()):
        notes.append(f"The station has few or no recent errors in {counted(new, 'row')}.")
    return replace(filled, notes=notes)


def _filled(
    schema: Schema, target: Target, table: Table, predictors: Predictors
) -> tuple[Predictors, PastErrors]:
    assert schema.past_errors
    rows = _errors(schema, target, table, predictors.frame, schema.past_errors)
    past = recent.with_errors(schema.past_errors, rows)
    averages = recent.recent_averages(past, rows, schema.step)
    frame = predictors.frame.assign(**{name: averages[name] for name in schema.recent})
    return replace(predictors, frame=frame), past


def _errors(
    schema: Schema, target: Target, table: Table, frame: pd.DataFrame, past: PastErrors
) -> pd.DataFrame:
    """Each row's station, times, forecast and error, with NaN for what it lacks."""
    time, station = schema.with_role("time"), schema.with_role("station")
    assert time
    times = read_times(table, time).tz_localize(None).to_numpy("datetime64[us]")
    until = _delay(schema).added_to(times, -1, is_monthly=schema.step >= 28 * DAY)
    stations = np.full(len(table), "", object)
    if station:
        codes, labels = category_codes(pd.Series(read_column(table, station)[0]))
        stations = np.array(list(map(as_code, labels)), object)[codes]
    forecasts = np.full(len(table), past.constant)
    if schema.baseline and _is_comparable(schema):
        forecasts = pd.DataFrame(baseline_numbers(schema.baseline, frame)).mean(axis=1).to_numpy()
    errors = target.difference(_observed(schema, target, table), forecasts)
    columns = {"seconds": _seconds(times), "known_until": _seconds(until), "forecasts": forecasts}
    errors = np.where((stations == "") & bool(station), np.nan, errors)
    return pd.DataFrame({"stations": stations, "errors": errors, **columns})


def _observed(schema: Schema, target: Target, table: Table) -> Array:
    """The observations in the baseline's terms: as measured, or else as the target encodes them."""
    column = schema.with_role("target")
    assert column
    if not table.has(column.name) or table.kind(column.name) == "empty":
        return np.full(len(table), np.nan)
    if not column.is_numeric:
        return target.encode(Outcomes.read(table, column.name, target.class_labels, column))
    values = np.asarray(read_column(table, column)[0])
    is_measured = not schema.baseline or schema.baseline.form == "quantity"
    if is_measured or np.isnan(values).all():
        return values
    return target.encode(Outcomes(column, values))


def _is_comparable(schema: Schema) -> bool:
    """Whether the baseline is one number that can be subtracted from an observation."""
    baseline = schema.baseline
    if not baseline or baseline.form == "index":
        return False
    return baseline.form == "quantity" or (len(baseline.columns) == 1 and baseline.direction > 0)


def _usual_step(schema: Schema, table: Table, rows: pd.DataFrame) -> float:
    distinct = rows.drop_duplicates(["stations", "seconds"]).sort_values("seconds")
    if not schema.with_role("station") and 2 * len(distinct) <= len(rows):
        raise ToolkitError(
            f"{table.name} has several rows for each time. Name the column that tells them apart "
            "with --station, as each has recent errors of its own."
        )
    steps = distinct.groupby("stations")["seconds"].diff().dropna()
    if steps.empty:
        raise ToolkitError(f"--delay needs a station with rows at two times, unlike {table.name}.")
    return float(steps.quantile(0.5, "lower"))


def _delay(schema: Schema) -> Span:
    return Span.parse(schema.delay, "--delay")


def _seconds(times: Array) -> Array:
    return np.round(DAY * days_since_1970(pd.Series(times)))
