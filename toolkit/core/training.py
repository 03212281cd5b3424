"""One whole fit: train the model, then choose the decision."""

import time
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
class Trained:
    state: State
    decision: Decision
    result: Result
    best_summary: Any
    """Of the best decision for the training rows: what they allow, if not what is promised."""
    chance: float | None = None
    """That new rows meet the requirements, where these are a promise."""


def train(model: Model, optimizer: Optimizer, task: Task) -> Trained:
    is_promise = task.objective.confidence is not None
    refits = DEFAULT_FOLDS if is_promise and not model.cross_fits else 0
    fit = model.train(_with_share_of_time(task, 1 + refits), optimizer)
    if np.isnan(fit.values).all():
        raise PluginError(f"The model {model.name!r} predicted only NaN.")
    scored, values = task.where_known(fit.values)
    decision, chance = task.target.decide(scored, values, fit.decision), None
    best_summary = scored.summary(decision.forecast(values))
    if is_promise and not task.objective.violation(best_summary):
        held_out = fit.values if model.cross_fits else _held_out(model, optimizer, task, fit)
        unseen, held_out = replace(task, groups=task.units()).where_known(held_out)
        promised, chance = task.target.promise(unseen, held_out)
        if task.objective.violation(scored.summary(promised.forecast(values))):
            chance = task.target.chance(unseen, decision.forecast(held_out))
        else:
            decision = promised
    value = task.objective.fitness(scored.summary(decision.forecast(values)))
    return Trained(fit.state, decision, replace(fit.result, value=value), best_summary, chance)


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
