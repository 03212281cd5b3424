"""The forecast in use as a predictor, with each station's recent errors."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import as_code, caseless, counted, listed
from toolkit.data.cases import Cases
from toolkit.data.clocks import known_until
from toolkit.data.columns import category_codes, describe, read_column
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Requested, forecast_numbers
from toolkit.data.identity import LEAD
from toolkit.data.outcomes import Outcomes
from toolkit.data.predictors import Predictors
from toolkit.data.schema import Column, PastErrors, Role, Schema
from toolkit.data.target import TargetReading
from toolkit.data.times import DAY, days_since_1970, lead_labels, naive_times

_WINDOW = 100  # errors, beyond which none counts
# The weight of the newest error, and how many errors the average's prior is worth.
_SPEEDS = {"slow": (0.02, 3.0), "medium": (0.1, 3.0), "fast": (0.5, 1.0)}
_FEWEST_FOR_A_SPREAD = 2.0
_MOST_LEADS = 100
_MISSED_STEPS = 3  # after which a feed counts as stopped
_MOST_NAMED = 5
ERROR_COLUMNS = (*(f"recent error ({speed})" for speed in _SPEEDS), "recent error spread")
ANOMALY_COLUMNS = ("baseline anomaly (fast)", "baseline anomaly (medium)")
"""The baseline less its own recent average, as guidance tends to overdo a change."""
_FIELDS = ("stations", "seconds", "errors", "forecasts")


def with_errors(past: PastErrors, rows: pd.DataFrame) -> PastErrors:
    """Add the errors of some rows, which replace any of the same station and time."""
    keys, earlier = ["stations", "seconds"], pd.DataFrame({k: getattr(past, k) for k in _FIELDS})
    given = rows[list(_FIELDS)].dropna().groupby(keys, as_index=False).mean()
    given["errors"] = given["errors"].clip(-past.largest, past.largest)
    return _with_table(past, pd.concat([given, earlier]).drop_duplicates(keys).sort_values(keys))


def trim_errors(past: PastErrors, delay: int) -> PastErrors:
    """Keep just the errors that a row after the last one can depend on."""
    table = pd.DataFrame({key: getattr(past, key) for key in _FIELDS})
    is_old = table["seconds"] <= table["seconds"].max() - delay
    kept = pd.concat([table[is_old].groupby("stations").tail(_WINDOW), table[~is_old]]).sort_index()
    return _with_table(replace(past, largest=float(np.abs(past.errors).max())), kept)


def _with_table(past: PastErrors, table: pd.DataFrame) -> PastErrors:
    arrays = {key: table[key].to_numpy(str if key == "stations" else float) for key in _FIELDS}
    return replace(past, **arrays)


def recent_averages(past: PastErrors, rows: pd.DataFrame, step: float) -> dict[str, Array]:
    """Average, for each row, its station's errors up to the time in its column `known_until`.

    The slow average counts errors and not days, as a station's own bias outlasts a gap, and the
    faster ones fade toward it. `step` is the usual seconds from one error to the next.
    """
    until, newest = rows["known_until"].to_numpy(), _newest_known(past, rows)
    oldest = np.searchsorted(past.stations, rows["stations"].to_numpy(str))
    terms = np.array([np.ones(len(past.errors)), past.errors, past.forecasts, past.errors**2])
    sums = {speed: np.zeros((len(terms), len(rows))) for speed in _SPEEDS}
    for back in range(_WINDOW):
        reached = np.flatnonzero(newest - back >= oldest)
        places = newest[reached] - back
        steps, added = (until[reached] - past.seconds[places]) / step, terms[:, places]
        for speed, (weight, _) in _SPEEDS.items():
            sums[speed][:, reached] += added * (1 - weight) ** (back if speed == "slow" else steps)

    columns: dict[str, Array] = {}
    now = rows["forecasts"].to_numpy()
    for speed, (count, errors, forecasts, _) in sums.items():
        prior, worth = columns.get("recent error (slow)", 0.0), _SPEEDS[speed][1]
        columns[f"recent error ({speed})"] = (errors + worth * prior) / (count + worth)
        columns[f"baseline anomaly ({speed})"] = (count * now - forecasts) / (count + worth)
    is_enough = sums["medium"][0] > _FEWEST_FOR_A_SPREAD
    count, errors, _, squares = np.where(is_enough, sums["medium"], np.nan)
    spread = np.sqrt(np.maximum(squares - errors**2 / count, 0) / (count - 1))
    return columns | {"recent error spread": spread}


def _newest_known(past: PastErrors, rows: pd.DataFrame) -> Array:
    """Each row's place among the errors, or -1."""
    newest = np.full(len(rows), -1)
    for station, at_station in rows[["stations"]].groupby("stations").indices.items():
        first, end = (np.searchsorted(past.stations, station, side) for side in ("left", "right"))
        until = np.nan_to_num(rows["known_until"].to_numpy()[at_station], nan=-np.inf)
        newest[at_station] = first + np.searchsorted(past.seconds[first:end], until, "right") - 1
    return newest


def starting_from(cases: Cases, requested: Requested) -> Cases:
    """Make the first of the baselines that were asked for the schema's."""
    if not requested.baselines:
        return cases
    table = cases.table
    forecast = cases.read_forecasts(replace(requested, baselines=requested.baselines[:1]))[0]
    assert forecast.column
    if cases.column.name in forecast.column.columns and not cases.schema.lead:
        raise ToolkitError(f"The target {cases.column.name!r} cannot also be the baseline.")
    filled = tuple(name for name in forecast.column.columns if table.kind(name) != "empty")
    baseline = replace(forecast.column, columns=filled)
    if baseline.form == "classes":
        codes, labels = category_codes(pd.Series(read_column(table, describe(table, filled[0]))[0]))
        class_labels = enumerate(cases.target.class_labels)
        of_target = {caseless(str(label)): float(place) for place, label in class_labels}
        seen = dict(zip(labels[codes[cases.rows]], forecast.scored.tolist(), strict=True))
        baseline = replace(baseline, rule=None, classes=of_target | seen)
    return replace(cases, schema=replace(cases.schema, baseline=baseline))


def with_forecast_columns(cases: Cases, columns: Sequence[Column]) -> list[Column]:
    """Add the baseline to the predictors, and under a delay the averages of its errors.

    Errors grow with the lead, so that is added too.
    """
    schema, by_name = cases.schema, {column.name: column for column in columns}
    if (lead := schema.with_role("lead")) and _needs_lead(cases, lead, by_name):
        by_name[lead.name] = replace(lead, roles=("predictor", "lead"))
    if baseline := schema.baseline:
        roles: tuple[Role, ...] = ("predictor", "baseline")
        if baseline.is_ensemble and not cases.selection.ensemble:
            roles += ("member",)
        for name in baseline.columns:
            is_target = name == cases.column.name  # whose present value is persistence
            column = by_name.get(name) or (
                schema[name] if is_target else describe(cases.table, name)
            )
            by_name[name] = replace(column, roles=tuple(dict.fromkeys([*column.roles, *roles])))
    if schema.delay:
        made = [*ERROR_COLUMNS, *(ANOMALY_COLUMNS if _is_comparable(schema) else ())]
        if taken := sorted(filter(cases.table.has, made)):
            raise ToolkitError(f"--delay would make {listed(taken)}, which the table has.")
        by_name |= {name: Column(name, roles=("predictor", "recent")) for name in made}
    return list(by_name.values())


def _needs_lead(cases: Cases, lead: Column, predictors: Collection[str]) -> bool:
    """A column of leads serves as it is, except that a distribution needs a width for each."""
    count = pd.Series(lead_labels(cases.table, cases.schema)).nunique()
    is_offered = cases.schema.delay or set(lead.made_from) & set(predictors)
    is_served = LEAD in lead.parts and cases.target.name != "range"
    return bool(1 < count <= _MOST_LEADS and is_offered and not is_served)


def learn_recent_errors(
    schema: Schema, target: TargetReading, table: Table, predictors: Predictors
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
    filled, past, rows = _fill_in(schema, target, table, predictors)
    longest_wait = int((rows["seconds"] - rows["known_until"]).max())
    return replace(schema, past_errors=trim_errors(past, longest_wait)), filled


def read_recent_errors(
    schema: Schema, target: TargetReading, table: Table, predictors: Predictors
) -> Predictors:
    """Fill in the recent errors from the table's own observations, and from those of training."""
    if not schema.recent or all(map(table.has, schema.recent)):  # as in rows that have been read
        return predictors
    filled, past, rows = _fill_in(schema, target, table, predictors)
    note = f"Recent errors come from observations at least {schema.delay} old"
    if schema.with_role("start"):
        note += ", and none from after a forecast was issued"
    note += f". The newest that is known is of {_in_words(past.seconds.max())}."
    notes = [*filled.notes, note, *_note_feeds(schema, past, rows)]
    if table.grid and (station := schema.with_role("station")):  # whose list may be the feed's
        present = set(map(as_code, rows["name"].unique()))
        if absent := [name for name in station.categories if as_code(name) not in present]:
            notes.append(f"{_subject(absent)[0]} no place in these files, and so no forecast.")
    return replace(filled, notes=notes)


def _note_feeds(schema: Schema, past: PastErrors, rows: pd.DataFrame) -> Iterator[str]:
    """Name the stations whose newest forecasts have no sound recent observation to go on."""
    rows = rows.dropna(subset="known_until")
    newest_errors = rows.sort_values("seconds").groupby("name")["errors"].last().abs()
    if past.largest and len(far := newest_errors.index[newest_errors > _ALONE * past.largest]):
        yield (
            f"{_subject(far)[0]} a newest error far beyond any in training, which counts as the "
            "largest of those. Check the observations and their units."
        )
    places = _newest_known(past, rows)
    is_known = places >= np.searchsorted(past.stations, rows["stations"].to_numpy(str))
    rows = rows.assign(since=np.where(is_known, past.seconds[places], -np.inf))
    newest = rows.groupby("name")[["known_until", "since"]].max()
    stopped = newest[newest["known_until"] - newest["since"] >= _MISSED_STEPS * schema.step]
    # An error may also be unknown because its forecast is, or because the table lacks the row.
    later = rows[["name", "seconds", "observed"]].join(stopped, on="name", how="inner")
    later = later.query("since < seconds <= known_until").groupby("name")
    is_blank = (later["observed"].count() == 0) & (later["seconds"].nunique() >= _MISSED_STEPS)
    stopped = stopped.assign(is_blank=is_blank.reindex(stopped.index, fill_value=False))
    for (since, is_feed), stations in stopped.groupby(["since", "is_blank"]):
        subject, its = _subject(stations.index)
        lacking = "observation" if is_feed else "row with both a forecast and an observation"
        if np.isfinite(since):
            day = _in_words(since)
            yield f"{subject} had no {lacking} since {day}, so {its} long-run bias is used."
        else:
            yield f"{subject} had no {lacking} yet, so no recent errors are used."


def _subject(stations: Sequence[str]) -> tuple[str, str]:
    if len(stations) == 1:
        return f"Station {stations[0]} has" if stations[0] else "The station has", "its"
    shown = ", ".join(stations[:_MOST_NAMED])
    if more := len(stations[_MOST_NAMED:]):
        shown += f" and {more:,} more"
    return f"Stations {shown} have", "their"


def _in_words(seconds: float) -> str:
    time = pd.Timestamp(seconds, unit="s")
    return f"{time.day} {time.month_name()} {time:%Y %H:%M}".removesuffix(" 00:00")


# A record is broken now and then, but seldom by much, at many stations at once, or day after day.
_ALONE, _AT_ONE_STATION, _ACROSS_STATIONS = 3.0, 2.0, 1.0
_SEVERAL = 3
_LASTING_TIMES, _LASTING_SPREADS = 7, 3.0
_LEAST_FACTOR, _CHANCE_OF_FACTOR = 10.0, 1e-6


def find_stray_observations(
    schema: Schema,
    target: TargetReading,
    table: Table,
    frame: pd.DataFrame,
    needed: Collection[str],
) -> str | None:
    """Describe observations that a forecast is made from, if they seem to be in other units."""
    column, time = schema.with_role("target"), schema.with_role("time")
    if not (schema.follows_rows and column and time and column.is_numeric):
        return None
    is_read = any(
        name in schema.recent or schema[name].made_from == [column.name] for name in needed
    )
    if not (is_read and all(map(table.has, [column.name, *time.made_from]))):
        return None
    observed, past = np.asarray(read_column(table, column)[0]), schema.past_errors
    low, high = column.range
    # In widths of the training range, or against a baseline in its largest errors of training.
    excess = np.maximum(low - observed, observed - high) / (high - low or np.inf)
    lasting_limit, standard = np.inf, f"outside the training range of {low:g} to {high:g}"
    rows = pd.DataFrame({"name": _station_names(schema, table), "time": naive_times(table, time)})
    rows, rescaled = rows.assign(observed=observed), None
    if past and past.largest and schema.baseline and schema.baseline.form == "quantity":
        errors = _errors(schema, target, table, frame, past)
        excess = np.abs(errors["errors"]) / past.largest
        lasting_limit = _LASTING_SPREADS * np.sqrt(np.mean(past.errors**2)) / past.largest
        standard = f"from the baseline, whose largest error in training was {past.largest:.3g},"
        if low == 0:  # an amount, such as rain
            rescaled = _rescaled_rows(rows.assign(forecast=errors["forecasts"]), past)
    rows = rows.assign(excess=excess).dropna()
    stray = _stray_rows(rows.groupby(["time", "name"], as_index=False).min(), lasting_limit)
    if stray.empty and rescaled is not None:
        factor = np.exp(rescaled["ratio"].median())
        stray, standard = rescaled, f"from the baseline, at {factor:.2g} times its amounts,"
    if stray.empty:
        return None
    where = f" at {listed(stray['name'].unique(), _MOST_NAMED)}" if stray["name"].any() else ""
    return (
        f"column {column.name!r} lies far {standard} in {counted(len(stray), 'observation')}"
        f"{where} from {_in_words(stray['time'].min().timestamp())} on "
        f"({stray['observed'].min():g} to {stray['observed'].max():g})"
    )


def _stray_rows(rows: pd.DataFrame, lasting_limit: float) -> pd.DataFrame:
    """Pick the observations that are too far off for the weather. They come in order of time."""
    excess, by_time = rows["excess"], rows.groupby("time")["excess"]
    least_of_run = excess.groupby(rows["name"]).rolling(_SEVERAL).min().droplevel(0)
    stations = rows["name"][least_of_run.reindex(rows.index) > _AT_ONE_STATION]
    is_stray = rows["name"].isin(stations) & (excess > _AT_ONE_STATION)
    medians = by_time.median()
    limits = np.where(by_time.size() >= _SEVERAL, _ACROSS_STATIONS, _ALONE)
    newest = medians.index[(medians > limits)[::-1].cummin()[::-1].to_numpy(bool)]
    if (medians.tail(_LASTING_TIMES) > lasting_limit).sum() == _LASTING_TIMES:
        newest = newest.union(medians.index[-_LASTING_TIMES:])
    lately = excess[rows["time"].isin(medians.index[-2 * _LASTING_TIMES :])]
    records = lately.index[lately > _ACROSS_STATIONS]
    is_lasting = np.isfinite(lasting_limit) and rows["time"][records].nunique() >= _LASTING_TIMES
    if is_lasting and _SEVERAL * len(records) >= len(lately):  # as where knots replace m/s
        is_stray |= rows.index.isin(records)
    return rows[is_stray | rows["time"].isin(newest)]


def _rescaled_rows(rows: pd.DataFrame, past: PastErrors) -> pd.DataFrame | None:
    """Pick the newest amounts, of all stations or of one, if they are off by a large factor.

    Rain in inches makes ordinary errors, but its ratios to the forecast rank at one end of those
    of training. Fisher's method adds up the evidence, with each time counted once.
    """

    def log_ratios(observed: Array, forecasts: Array) -> Array:
        is_wet = np.minimum(observed, forecasts) > 1e-9 * past.largest
        return np.asarray(
            np.log(np.where(is_wet, observed, np.nan) / np.where(is_wet, forecasts, 1))
        )

    usual = np.sort(log_ratios(past.forecasts + past.errors, past.forecasts))
    usual = usual[np.isfinite(usual)]
    rows = rows.assign(ratio=log_ratios(rows["observed"], rows["forecast"])).dropna()
    ranks = (np.searchsorted(usual, rows["ratio"]) + 1) / (len(usual) + 2)
    rows = rows.assign(small=-np.log(ranks), large=-np.log1p(-ranks))
    for part in [rows, *(station for _, station in rows.groupby("name"))] if len(usual) else []:
        by_time = part.groupby("time")[["small", "large"]].mean()[::-1].head(_WINDOW)
        evidence = by_time.cumsum().max(axis=1)
        chances = scipy.special.gammaincc(np.arange(len(by_time)) + 1, evidence)
        if chances.min() < _CHANCE_OF_FACTOR:
            newest = part[part["time"] >= chances.idxmin()]
            if abs(newest["ratio"].median() - np.median(usual)) > np.log(_LEAST_FACTOR):
                return newest
    return None


def _fill_in(
    schema: Schema, target: TargetReading, table: Table, predictors: Predictors
) -> tuple[Predictors, PastErrors, pd.DataFrame]:
    assert schema.past_errors
    rows = _errors(schema, target, table, predictors.frame, schema.past_errors)
    past = with_errors(schema.past_errors, rows)
    averages = recent_averages(past, rows, schema.step)
    frame = predictors.frame.assign(**{name: averages[name] for name in schema.recent})
    return replace(predictors, frame=frame), past, rows


def _errors(
    schema: Schema, target: TargetReading, table: Table, frame: pd.DataFrame, past: PastErrors
) -> pd.DataFrame:
    """Each row's station, times, forecast and error, with NaN for what it lacks."""
    time, station = schema.with_role("time"), schema.with_role("station")
    assert time
    times, until = naive_times(table, time), known_until(table, schema)
    names = _station_names(schema, table)
    codes, labels = category_codes(pd.Series(names))
    stations = np.array(list(map(as_code, labels)), object)[codes]
    is_unplaced = (stations == "") & bool(station)
    if schema.with_role("lead"):  # each has errors of its own
        stations += "\t" + pd.Series(lead_labels(table, schema)).fillna("").to_numpy(object)
    forecasts = np.full(len(table), past.constant)
    if schema.baseline and _is_comparable(schema):
        forecasts = pd.DataFrame(forecast_numbers(schema.baseline, frame)).mean(axis=1).to_numpy()
    observed = _observed(schema, target, table)
    errors = np.where(is_unplaced, np.nan, target.difference(observed, forecasts))
    columns = {"seconds": _seconds(times), "known_until": _seconds(until), "forecasts": forecasts}
    columns |= {"observed": observed, "errors": errors}
    return pd.DataFrame({"stations": stations, "name": names, **columns})


def _station_names(schema: Schema, table: Table) -> Array:
    """Each row's station as the user wrote it, or no text."""
    if not (station := schema.with_role("station")):
        return np.full(len(table), "", object)
    return np.asarray(pd.Series(read_column(table, station)[0], dtype=object).fillna(""), object)


def _observed(schema: Schema, target: TargetReading, table: Table) -> Array:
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


def _seconds(times: Array) -> Array:
    return np.round(DAY * days_since_1970(pd.Series(times)))
