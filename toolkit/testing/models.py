"""Checks on models."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import approx_fprime

from toolkit.arrays import Array
from toolkit.estimators.kinds import estimator_for
from toolkit.estimators.saving import FORMAT
from toolkit.models.model import Model
from toolkit.models.parametric import ModelProblem, ParametricModel
from toolkit.models.task import Task
from toolkit.targets.binary.problems import plain_counter
from toolkit.targets.binary.target import Event
from toolkit.targets.continuous import Number
from toolkit.targets.multiclass.target import Categories
from toolkit.testing.expecting import expect, task_of


def _task_for(model: Model, kind: str, weighted: bool = False) -> Task:
    """Make the kit's task. A model that names its columns gets just those, with positive values."""
    task, names = task_of(kind, weighted), model.named_columns
    if not names:
        return task
    X = np.exp(task.X / 2).take(range(len(names)), axis=1, mode="wrap")
    return replace(task, X=np.asfortranarray(X), names=names)


def _fitted(model: Model, kind: str) -> tuple[Any, Array]:
    task = _task_for(model, kind)
    optimizer = "ga:population=12,generations=5" if isinstance(model, ParametricModel) else "auto"
    estimator = estimator_for(
        task.target,
        [task.objective.fitness],
        model=model,
        optimizer=optimizer,
        cv=2,
        random_state=0,
    )
    return estimator.fit(task.X, task.y), task.X


def _values(estimator: Any, X: Array) -> Array:
    return np.asarray(getattr(estimator, "event_values", estimator.predict)(X))


def _population(model: ParametricModel) -> Array:
    lower, upper = model.bounds(_task_for(model, Number.name).X.shape[1])
    return np.random.default_rng(0).uniform(lower, upper, (8, len(lower)))


def repeats_from_a_seed(model: Model) -> None:
    for kind in sorted(model.targets):
        first, second = (_values(*_fitted(model, kind)) for _ in range(2))
        expect(np.array_equal(first, second), "two fits from one seed differ")


def predicts_each_row_alone(model: Model) -> None:
    for kind in sorted(model.targets):
        estimator, X = _fitted(model, kind)
        alone = [_values(estimator, X[row : row + 1])[0] for row in range(5)]
        expect(np.allclose(_values(estimator, X)[:5], alone), "a prediction depends on other rows")


def gives_each_class_a_probability(model: Model) -> None:
    if Categories.name not in model.targets:
        return
    estimator, X = _fitted(model, Categories.name)
    expect(np.isin(estimator.predict(X), estimator.classes_).all(), "a forecast is no class")
    if hasattr(estimator, "predict_proba"):
        chances = estimator.predict_proba(X)
        expect(chances.shape == (len(X), 3), f"three classes got the shape {chances.shape}")
        expect(np.allclose(chances.sum(axis=1), 1), "a row's probabilities do not add up to 1")


def survives_saving(model: Model) -> None:
    if not model.storable:
        return
    for kind in sorted(model.targets):
        estimator, X = _fitted(model, kind)
        before = _values(estimator, X)
        with tempfile.TemporaryDirectory() as folder:
            content = {"options": model.options(), "state": estimator.state_}
            FORMAT.write(Path(folder, "model"), content)
            stored = FORMAT.read(Path(folder, "model"))
        estimator.model_, estimator.state_ = model.configured(**stored["options"]), stored["state"]
        expect(np.array_equal(before, _values(estimator, X)), "it predicts differently once loaded")


def gradient_matches_differences(model: Model) -> None:
    if isinstance(model, ParametricModel) and "gradient" in model.offers:
        X = _task_for(model, Number.name).X
        slopes, point = np.random.default_rng(1).normal(size=len(X)), _population(model)[0] / 2
        numeric = approx_fprime(point, lambda p: slopes @ model.predict(p, X), 1e-7)
        matches = np.allclose(model.pullback(point, X, slopes), numeric, rtol=1e-3, atol=1e-3)
        expect(matches, "pullback is not the gradient of predict")


def _counts_events_alike(model: ParametricModel, task: Task) -> None:
    population, plain = _population(model), partial(plain_counter, model)
    cuts = np.array([model.predict(each, task.X).mean() for each in population])
    fast, slow = (
        list(vars(counter(task)(population, cuts)).values())
        for counter in (model.counter or plain, plain)
    )
    expect(np.allclose(fast, slow, atol=2), "counter disagrees with predict")  # by over a row
    if model.cross_entropy:
        problem = model.problem(task)
        fused, usual = problem.loss(population[0]), ModelProblem.loss(problem, population[0])
        matches = np.allclose(np.hstack(fused), np.hstack(usual))
        expect(matches, "cross_entropy disagrees with predict and pullback")


def _counts_classes_alike(model: ParametricModel, task: Task) -> None:
    for each in filter(None, (model, model.with_outputs(3))):
        if not each.class_counter:
            continue
        population = _population(each)
        outputs = np.array([each.predict(parameters, task.X) for parameters in population])
        if each is model:
            cuts = np.quantile(outputs, [0.304, 0.704], axis=1).T
            forecasts = (outputs[:, :, np.newaxis] >= cuts[:, np.newaxis]).sum(axis=2)
        else:
            cuts = -outputs.mean(axis=1)
            forecasts = (outputs + cuts[:, np.newaxis]).argmax(axis=2)
        fast = each.class_counter(task)(population, np.ascontiguousarray(cuts))
        slow = [task.summary(forecast).counts for forecast in forecasts]
        expect(np.allclose(fast, slow, atol=2), "class_counter disagrees with predict")


def _sums_errors_alike(model: ParametricModel, task: Task) -> None:
    own, usual = (
        errors(task)(_population(model)).mean_square
        for errors in (model.errors, partial(ParametricModel.errors, model))
    )
    expect(np.allclose(own, usual, rtol=1e-4), "errors disagrees with predict")


_KERNEL_CHECKS = {
    Event.name: _counts_events_alike,
    Categories.name: _counts_classes_alike,
    Number.name: _sums_errors_alike,
}


def batch_equals_one_at_a_time(model: Model) -> None:
    if isinstance(model, ParametricModel):
        for kind in sorted(model.targets & _KERNEL_CHECKS.keys()):
            for weighted in (False, True):
                _KERNEL_CHECKS[kind](model, _task_for(model, kind, weighted))


CHECKS = (
    repeats_from_a_seed,
    predicts_each_row_alone,
    gives_each_class_a_probability,
    survives_saving,
    gradient_matches_differences,
    batch_equals_one_at_a_time,
)
