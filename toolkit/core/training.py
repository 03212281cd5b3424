"""One whole fit: train the model, then choose the decision."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolkit.core.arrays import Array, State
from toolkit.core.decision import Decision
from toolkit.core.folds import DEFAULT_FOLDS
from toolkit.core.model import Fit, Model
from toolkit.core.optimizer import Optimizer
from toolkit.core.search import Result
from toolkit.core.task import Task
from toolkit.errors import PluginError


@dataclass(frozen=True, eq=False)
class Point:
    """All that differs between the models on a front."""

    state: State
    decision: Decision
    value: float
    chance: float | None
    """That new rows meet the requirements, where these are a promise."""
    about: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Trained:
    chosen: Point
    front: list[Point]
    result: Result
    best_summary: Any
    """Of the best decision for the training rows: what they allow, if not what is promised."""


def train(model: Model, optimizer: Optimizer, task: Task) -> Trained:
    must_refit = task.objective.confidence is not None and not model.cross_fits
    fit = model.train(_with_share_of_time(task, 1 + DEFAULT_FOLDS if must_refit else 1), optimizer)
    if np.isnan(fit.values).all():
        raise PluginError(f"The model {model.name!r} predicted only NaN.")

    def held_out(each: Fit) -> Array | None:
        if model.cross_fits:
            return each.values
        return _held_out(model, optimizer, task, fit) if each is fit else None

    chosen, best_summary = _decided(task, fit, held_out)
    front = [_decided(task, each, held_out)[0] for each in fit.front]
    return Trained(chosen, front, fit.result, best_summary)


def _decided(task: Task, fit: Fit, held_out: Callable[[Fit], Array | None]) -> tuple[Point, Any]:
    objective, target = task.objective, task.target
    scored, values = task.where_known(fit.values)
    decision, chance = target.decide(scored, values, fit.decision), None
    best_summary = scored.summary(decision.forecast(values))
    can_promise = objective.confidence is not None and not objective.violation(best_summary)
    if can_promise and (unseen_values := held_out(fit)) is not None:
        unseen, unseen_values = replace(task, groups=task.units()).where_known(unseen_values)
        promised, chance = target.promise(unseen, unseen_values)
        if objective.violation(scored.summary(promised.forecast(values))):
            chance = target.chance(unseen, decision.forecast(unseen_values))
        else:
            decision = promised
    value = objective.fitness(scored.summary(decision.forecast(values)))
    return Point(fit.state, decision, value, chance, fit.about), best_summary


def _held_out(model: Model, optimizer: Optimizer, task: Task, fit: Fit) -> Array:
    """Values such as `fit` would give rows that it had not seen.

    Refits need not agree on a scale, so a row takes the value of its rank under the fold's model.
    """
    held_out, own = np.full(fit.values.shape, np.nan), np.sort(fit.values, axis=0)
    folds = task.folds()
    for number, (train_rows, test_rows) in enumerate(folds):
        part = _with_share_of_time(task.take(train_rows), len(folds) - number)
        part = replace(part, checkpoint=task.checkpoint and task.checkpoint.part(number))
        values = model.values(model.train(part, optimizer).state, task.X)
        ranks = values.argsort(axis=0, kind="stable").argsort(axis=0)
        held_out[test_rows] = np.take_along_axis(own, ranks[test_rows], axis=0)
    return held_out


def _with_share_of_time(task: Task, fits: int) -> Task:
    now = time.monotonic()
    return replace(task, deadline=now + (task.deadline - now) / fits)
