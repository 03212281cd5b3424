"""Permutation importance: the score that a model loses when a predictor is shuffled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.estimators.fitted.base import FittedModel
from toolkit.inspection.predictors import predictors, values_with
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.objective import Objective
from toolkit.metrics.quantiles import LEVELS
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.intervals import Bootstrap, Estimate, Resampled
from toolkit.models.task import Task
from toolkit.targets.base import Target

_ENOUGH_ROWS, _MOST_ROWS, _FEWEST_ROWS = 2_000, 20_000, 500
_MOST_REPEATS = 5
_MOST_FORECASTS, _MOST_NUMBERS = 400_000, 8_000_000


class Permuted(TypedDict):
    """A model's forecasts for some of a permutation's rows: as they are, and with each shuffle."""

    places: Array
    names: list[str]
    forecasts: Array


@dataclass(frozen=True, eq=False)
class Permutation:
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
        self, model: FittedModel, data: Dataset, among: Array | None = None
    ) -> Permuted | None:
        """Forecast those of its rows that are `among` some. The schema has read `data.X`."""
        own = np.arange(len(self.rows))
        if among is not None:
            own = own[np.isin(self.rows, among)]
        if not len(own):
            return None
        frame = pd.DataFrame(data.X, copy=False)
        features = model.features_of(frame.iloc[self.rows[own]])
        lent = [model.features_of(frame.iloc[each[own]]) for each in self.donors]
        found = predictors(model)
        changes = [(each.span, other[:, each.span]) for each in found for other in lent]
        values = values_with(model, features, [(slice(0), features[:, :0]), *changes])
        forecasts = np.array([model.decision_.forecast(each) for each in values])
        return {"places": own, "names": [each.name for each in found], "forecasts": forecasts}

    def importance(
        self, found: Sequence[Permuted | None], data: Dataset, fitness: Fitness, seed: int
    ) -> dict[str, Estimate]:
        """By predictor, greatest first, from the `forecasts` of one model or of each fold's."""
        if not (parts := [each for each in found if each]):
            return {}
        places = np.concatenate([each["places"] for each in parts])
        intact, *shuffled = np.concatenate([each["forecasts"] for each in parts], axis=1)
        scored = data.take(self.rows[places])
        if self.weights is not None:
            scored = replace(scored, weights=self.weights[places])
        bootstrap, names = Bootstrap(scored, seed), parts[0]["names"]

        def merit(repeats: Array) -> Resampled:
            return _merit(fitness, bootstrap.score(fitness, repeats))

        whole, by_name = merit(intact[np.newaxis]), np.split(np.array(shuffled), len(names))
        losses = {
            name: Estimate(0.0, 0.0, 0.0)
            if (each == intact).all()
            else (whole - merit(each)).estimate()
            for name, each in zip(names, by_name, strict=True)
        }
        return dict(sorted(losses.items(), key=lambda item: -np.nan_to_num(item[1].value)))


def _merit(fitness: Fitness, score: Resampled) -> Resampled:
    value, draws, left_out = map(fitness.merit, (score.value, score.draws, score.left_out))
    return Resampled(value, draws, left_out, score.effective_units)
