"""Checks on models."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import approx_fprime

from toolkit.core.arrays import Array
from toolkit.core.model import Model
from toolkit.core.parametric import ParametricModel
from toolkit.estimators.classifier import SkillClassifier
from toolkit.estimators.regressor import EnsembleRegressor
from toolkit.estimators.saving import FORMAT
from toolkit.targets.events import plain_counter
from toolkit.testing.expecting import expect, small_task


def _fitted(model: Model, events: bool) -> tuple[Any, Array]:
    task = small_task(events)
    optimizer = "ga:population=12,generations=5" if isinstance(model, ParametricModel) else "auto"
    estimator = (SkillClassifier if events else EnsembleRegressor)(
        model=model, optimizer=optimizer, cv=2, random_state=0
    )
    return estimator.fit(task.X, task.y), task.X


def _values(estimator: Any, X: Array) -> Array:
    return np.asarray(getattr(estimator, "event_values", estimator.predict)(X))


def _population(model: ParametricModel) -> Array:
    lower, upper = model.bounds(3)
    return np.random.default_rng(0).uniform(lower, upper, (8, len(lower)))


def repeats_from_a_seed(model: Model) -> None:
    for events in (True, False):
        first, second = (_values(*_fitted(model, events)) for _ in range(2))
        expect(np.array_equal(first, second), "two fits from one seed differ")


def predicts_each_row_alone(model: Model) -> None:
    estimator, X = _fitted(model, events=False)
    alone = [_values(estimator, X[row : row + 1])[0] for row in range(5)]
    expect(np.allclose(_values(estimator, X)[:5], alone), "a prediction depends on other rows")


def survives_saving(model: Model) -> None:
    if not model.storable:
        return
    for events in (True, False):
        estimator, X = _fitted(model, events)
        before = _values(estimator, X)
        with tempfile.TemporaryDirectory() as folder:
            content = {"options": model.options(), "state": estimator.state_}
            FORMAT.write(Path(folder, "model"), content)
            stored = FORMAT.read(Path(folder, "model"))
        estimator.model_, estimator.state_ = model.configured(**stored["options"]), stored["state"]
        expect(np.array_equal(before, _values(estimator, X)), "it predicts differently once loaded")


def gradient_matches_differences(model: Model) -> None:
    if isinstance(model, ParametricModel) and "gradient" in model.offers:
        X = small_task(events=False).X
        slopes, point = np.random.default_rng(1).normal(size=len(X)), _population(model)[0] / 2
        numeric = approx_fprime(point, lambda p: slopes @ model.predict(p, X), 1e-7)
        matches = np.allclose(model.pullback(point, X, slopes), numeric, rtol=1e-3, atol=1e-3)
        expect(matches, "pullback is not the gradient of predict")


def batch_equals_one_at_a_time(model: Model) -> None:
    if not isinstance(model, ParametricModel):
        return
    population, plain = _population(model), partial(plain_counter, model)
    for weighted in (False, True):
        task = small_task(events=True, weighted=weighted)
        cuts = np.array([model.predict(each, task.X).mean() for each in population])
        fast, slow = (
            list(vars(counter(task)(population, cuts)).values())
            for counter in (model.counter or plain, plain)
        )
        expect(np.allclose(fast, slow, atol=2), "counter disagrees with predict")  # by over a row
        task = small_task(events=False, weighted=weighted)
        own, usual = (
            errors(task)(population).mean_square
            for errors in (model.errors, partial(ParametricModel.errors, model))
        )
        expect(np.allclose(own, usual, rtol=1e-4), "errors disagrees with predict")


CHECKS = (
    repeats_from_a_seed,
    predicts_each_row_alone,
    survives_saving,
    gradient_matches_differences,
    batch_equals_one_at_a_time,
)
