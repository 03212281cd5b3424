"""What each predictor does: its importance, the response to it, and its part in each forecast."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self, TypedDict

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness
from toolkit.core.models.model import Inputs
from toolkit.core.models.task import Task
from toolkit.core.threads import spans
from toolkit.data.datasets import Dataset
from toolkit.data.distributions import LEVELS
from toolkit.data.frames import Rows
from toolkit.data.times import days_since_1970
from toolkit.forecasting.encoders import (
    AsIssued,
    Calendar,
    Category,
    Encoder,
    Ensemble,
    Raw,
    feature_names,
    feature_spans,
)
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.model_file import ModelSource, as_forecaster
from toolkit.forecasting.provenance import typical
from toolkit.targets.target import Target
from toolkit.verification.bootstrap import Bootstrap, Resampled

Span = slice | Array
_CELLS_PER_BATCH, _ROWS_PER_BATCH = 4_000_000, 100_000


@dataclass(frozen=True)
class Predictor:
    """One of the user's columns, all the members of an ensemble, or all of a baseline."""

    name: str
    encoder: Encoder
    span: Span
    """Among the features."""


def predictors(forecaster: Forecaster) -> list[Predictor]:
    """List what a user would call the predictors. A baseline comes first, as one."""
    spans = zip(forecaster.encoding, feature_spans(forecaster.encoding), strict=True)
    columns = [Predictor(encoder.name, encoder, span) for encoder, span in spans]
    last = columns[-1].encoder
    if not isinstance(last, AsIssued):
        return columns
    of_baseline = [column for column in columns if set(column.encoder.columns) & set(last.columns)]
    places = np.concatenate([np.r_[column.span] for column in of_baseline])
    name = of_baseline[0].name if len(of_baseline) == 2 else last.name
    others = [column for column in columns if not any(column is other for other in of_baseline)]
    return [Predictor(name, of_baseline[0].encoder, places), *others]


def values_with(
    forecaster: Forecaster, features: Array, changes: Iterable[tuple[Span, Array]]
) -> Iterator[Array]:
    """For each change, the model's values once that span of `features` is replaced.

    Many changes share one call of the model, which matters where rows are few.
    """
    rows, changes = len(features), iter(changes)
    at_once = max(min(_CELLS_PER_BATCH // features.size, _ROWS_PER_BATCH // rows), 1)
    while batch := list(islice(changes, at_once)):
        stacked = np.tile(features.T, len(batch)).T
        for number, (span, replacement) in enumerate(batch):
            stacked[number * rows : (number + 1) * rows, span] = replacement
        yield from np.split(forecaster.values_of(stacked), len(batch))


_ENOUGH_ROWS, _MOST_ROWS, _FEWEST_ROWS = 2_000, 20_000, 500
_MOST_REPEATS = 5
_MOST_FORECASTS, _MOST_NUMBERS = 400_000, 8_000_000


class Permuted(TypedDict):
    """A model's forecasts for some of a permutation's rows: as they are, and with each shuffle."""

    places: Array
    names: list[str]
    forecasts: Array


@dataclass(frozen=True, eq=False)
class Shuffle:
    """The rows to score, and for each repeat the rows that lend them their values."""

    rows: Array
    weights: Array | None
    """With which `rows` stand for all."""
    donors: Array

    @classmethod
    def of(cls, data: Dataset, target: Target, objective: Objective, seed: int) -> Self:
        """Of a large or wide table it takes a sample, in which a rare class is kept whole."""
        rng, (count, columns) = np.random.default_rng([seed, 3]), data.X.shape
        numbers_a_forecast = len(LEVELS) ** objective.fitness.forecast_axes
        affordable = min(_MOST_FORECASTS, _MOST_NUMBERS // numbers_a_forecast) // columns
        most = min(max(count // 5, 2 * _ENOUGH_ROWS), _MOST_ROWS, max(affordable, _FEWEST_ROWS))
        numbered = Task(
            np.arange(count)[:, np.newaxis], data.y, objective, data.weights, target=target
        )
        sample = numbered.sample(most, rng)
        rows = sample.X[:, 0]
        repeats = min(math.ceil(min(_ENOUGH_ROWS, most) / len(rows)), _MOST_REPEATS)
        shares = None if data.weights is None else data.weights / data.weights.sum()
        return cls(rows, sample.weights, rng.choice(count, (repeats, len(rows)), p=shares))

    def forecasts(
        self, forecaster: Forecaster, data: Dataset, among: Array | None = None
    ) -> Permuted | None:
        """Forecast those of its rows that are `among` some. The schema has read `data.X`."""
        places = np.arange(len(self.rows))
        if among is not None:
            places = places[np.isin(self.rows, among)]
        if not len(places):
            return None
        frame = pd.DataFrame(data.X, copy=False)
        features = forecaster.features_of(frame.iloc[self.rows[places]])
        lent = [forecaster.features_of(frame.iloc[donor[places]]) for donor in self.donors]
        columns = predictors(forecaster)
        changes = [(column.span, other[:, column.span]) for column in columns for other in lent]
        values = values_with(forecaster, features, [(slice(0), features[:, :0]), *changes])
        forecasts = np.array([forecaster.decision.forecast(batch) for batch in values])
        return {
            "places": places,
            "names": [column.name for column in columns],
            "forecasts": forecasts,
        }

    def importance(
        self, permuted: Sequence[Permuted | None], data: Dataset, fitness: Fitness, seed: int
    ) -> dict[str, Estimate]:
        """By predictor, greatest first, from the `forecasts` of one model or of each fold's."""
        parts = [part for part in permuted if part]
        if not parts:
            return {}
        places = np.concatenate([part["places"] for part in parts])
        intact, *shuffled = np.concatenate([part["forecasts"] for part in parts], axis=1)
        scored = data.take(self.rows[places])
        if self.weights is not None:
            scored = replace(scored, weights=self.weights[places])
        bootstrap, names = Bootstrap(scored, seed), parts[0]["names"]

        def merit(repeats: Array) -> Resampled:
            return _merit(fitness, bootstrap.score(fitness, repeats))

        whole, by_name = merit(intact[np.newaxis]), np.split(np.array(shuffled), len(names))
        losses = dict.fromkeys(names, Estimate(0.0, 0.0, 0.0))
        for name, repeats in zip(names, by_name, strict=True):
            if not (repeats == intact).all():
                losses[name] = (whole - merit(repeats)).estimate()
        return dict(sorted(losses.items(), key=lambda item: -np.nan_to_num(item[1].value)))


def _merit(fitness: Fitness, score: Resampled) -> Resampled:
    value, draws, left_out = map(fitness.merit, (score.value, score.draws, score.left_out))
    return Resampled(value, draws, left_out, score.effective_units, is_in_time=score.is_in_time)


_RESPONSE_ROWS, _MOST_RESPONSE_ROWS = 200, 5_000
_QUANTILES = (0.02, 0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94, 0.98)
_MOST_LEVELS = 10
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
MISSING = "(missing)"


def responses(
    forecaster: Forecaster,
    frame: pd.DataFrame,
    weights: Array | None,
    names: Sequence[str],
    seed: int,
) -> pd.DataFrame:
    """For the named predictors: the columns predictor, at, output and value."""
    rng = np.random.default_rng([seed, 4])
    if weights is not None or len(frame) > _MOST_RESPONSE_ROWS:
        shares = None if weights is None else weights / weights.sum()
        frame = frame.iloc[rng.choice(len(frame), _MOST_RESPONSE_ROWS, p=shares)]
    features, known = forecaster.features_of(frame), {p.name: p for p in predictors(forecaster)}
    background = features[rng.permutation(len(frame))[:_RESPONSE_ROWS]]
    points = [
        (known[name], at, rows)
        for name in names
        for at, rows in _settings(known[name], frame).items()
        if len(rows)
    ]
    changes = (
        (predictor.span, features[rng.choice(rows, len(background))][:, predictor.span])
        for predictor, _, rows in points
    )
    values = values_with(forecaster, background, changes)
    readings = [
        (predictor.name, at, *reading)
        for (predictor, at, _), batch in zip(points, values, strict=True)
        for reading in _mean_readings(forecaster, batch).items()
    ]
    return pd.DataFrame(readings, columns=["predictor", "at", "output", "value"])


def _mean_readings(forecaster: Forecaster, values: Array) -> dict[str, float]:
    """As differences from a central reading, so that a target may wrap round."""
    centres = forecaster.readings(values.mean(axis=0, keepdims=True))
    return {
        name: float(centres[name][0] + forecaster.target.difference(series, centres[name]).mean())
        for name, series in forecaster.readings(values).items()
    }


def _settings(predictor: Predictor, frame: pd.DataFrame) -> dict[float | str, Array]:
    """Values of the predictor, each with the rows that have it."""
    encoder = predictor.encoder
    if isinstance(encoder, Ensemble):
        return _by_mean(encoder.statistics(frame)[:, 0])
    if isinstance(encoder, Raw):
        values = encoder.values(frame)
        return {at: np.flatnonzero(values == at) for at in _grid(values)}
    if isinstance(encoder, Category):
        places = encoder.places(frame)
        commonest = np.argsort(-np.bincount(places[places >= 0]), kind="stable")[:_MOST_LEVELS]
        return {
            encoder.levels[k] or MISSING: np.flatnonzero(places == k) for k in sorted(commonest)
        }
    if isinstance(encoder, Calendar) and encoder.parts:
        times = pd.to_datetime(days_since_1970(frame[encoder.name]), unit="D").round("s")
        if "hour" in encoder.parts and "season sine" not in encoder.parts:
            return {float(hour): np.flatnonzero(times.hour == hour) for hour in range(24)}
        return {name: np.flatnonzero(times.month == k) for k, name in enumerate(_MONTHS, 1)}
    return {}


def _grid(values: Array) -> list[float]:
    known = values[~np.isnan(values)]
    if not len(known):
        return []
    return list(np.unique(np.quantile(known, _QUANTILES, method="nearest")).tolist())


def _by_mean(means: Array) -> dict[float | str, Array]:
    """An ensemble is set to that of a row whose mean is near, so that its spread stays real."""
    grid, rows = np.array(_grid(means)), np.flatnonzero(~np.isnan(means))
    nearest = np.searchsorted(grid[1:] / 2 + grid[:-1] / 2, means[rows])
    groups = [rows[nearest == place] for place in range(len(grid))]
    return {float(means[group].mean()): group for group in groups}


_ROWS_AT_ONCE = 20_000
_ROUNDING = 1e-12


def drivers(model: ModelSource, X: Rows) -> pd.DataFrame:
    """Find what each predictor did to each row's forecast.

    Parameters
    ----------
    model : fitted model or path
    X : data frame, array or path

    Returns
    -------
    DataFrame
        Rows by predictors: the model's output, less what it would be were that predictor typical.
        Typical is the training median, or a category's training mix. Among several classes, the
        output is the probability of the class that is forecast.
    """
    forecaster = as_forecaster(model)
    frame, columns = forecaster.predictors(X).frame, predictors(forecaster)
    usual, parts = _typical(forecaster, frame), []
    for span in spans(len(frame), _ROWS_AT_ONCE):
        features = forecaster.features_of(frame.iloc[span])
        values = forecaster.values_of(features)
        forecast = forecaster.decision.forecast(values)
        changed = values_with(
            forecaster, features, [(column.span, usual[column.span]) for column in columns]
        )
        others = np.column_stack([_output(forecaster, variant, forecast) for variant in changed])
        actual = _output(forecaster, values, forecast)[:, np.newaxis]
        parts.append(
            np.where(
                np.isclose(actual, others, _ROUNDING, 0),
                0.0,
                forecaster.target.difference(actual, others),
            )
        )
    return pd.DataFrame(
        np.vstack(parts),
        X.index if isinstance(X, pd.DataFrame) else None,
        [column.name for column in columns],
    )


def leading_drivers(forecaster: Forecaster, X: Rows, count: int) -> dict[str, Array]:
    """Columns for a table: the names and the effects of each row's strongest few."""
    effects = drivers(forecaster, X)
    names, sizes = effects.columns.to_numpy(object), effects.to_numpy()
    columns = {}
    for number, places in enumerate(np.argsort(-np.abs(sizes), kind="stable").T[:count], 1):
        effect = sizes[np.arange(len(sizes)), places]
        columns[f"driver_{number}"] = np.where(effect == 0, np.array(None), names[places])
        columns[f"effect_{number}"] = effect
    return columns


def _typical(forecaster: Forecaster, frame: pd.DataFrame) -> Array:
    """Where the medians were not kept, the means that it standardised by serve, or these rows."""
    if "typical" in forecaster.provenance:
        return np.array(forecaster.provenance["typical"], np.float64)
    if forecaster.model.inputs is Inputs.STANDARDISED:
        return np.zeros(len(feature_names(forecaster.encoding)))
    return typical(forecaster.features_of(frame))


def _output(forecaster: Forecaster, values: Array, forecast: Array) -> Array:
    readings = np.array(list(forecaster.readings(values).values()))
    if len(readings) == 1:
        return np.asarray(readings[0])
    return np.asarray(readings[forecast, np.arange(len(values))])
