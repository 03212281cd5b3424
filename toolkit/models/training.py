"""One whole fit: train the model, then choose the decision."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import scipy

from toolkit.arrays import Array, State
from toolkit.errors import PluginError
from toolkit.model_selection.curves import Curve
from toolkit.model_selection.folds import DEFAULT_FOLDS
from toolkit.model_selection.grouping import independent_units
from toolkit.models import fronts
from toolkit.models.decision import Decision, Threshold
from toolkit.models.model import Fit, Model
from toolkit.models.task import Refit, Task
from toolkit.search.driver import Result
from toolkit.search.optimizer import Optimizer
from toolkit.search.pareto import compromise


@dataclass(frozen=True, eq=False)
class Point:
    """All that differs between the models on a front."""

    state: State
    decision: Decision
    value: float
    chance: float | None
    """That new rows meet the requirements, where these have a confidence."""
    about: dict[str, float | str]
    weights: dict[str, float] = field(default_factory=dict)
    """Each member's, where the model is a blend."""
    curve: Curve | None = None
    """What other thresholds would give, where the decision is one."""


@dataclass(frozen=True, eq=False)
class Trained:
    chosen: Point
    front: list[Point]
    result: Result
    best_summary: object
    """Of the best decision for the training rows: what they allow, whatever the confidence."""


def train(model: Model, optimizer: Optimizer, task: Task) -> Trained:
    if task.objective.others:
        return _train_front(model, optimizer, task)
    must_refit = task.objective.confidence is not None and not model.cross_fits
    fit = model.train(task.with_share_of_time(1 + DEFAULT_FOLDS if must_refit else 1), optimizer)
    unknown = np.isnan(fit.values)  # as it is, out of fold, for a row that no fold held out
    if unknown.all() or (unknown.any() and not model.cross_fits):
        raise PluginError(
            f"The model {model.name!r} predicted NaN for {unknown.mean():.0%} of rows."
        )

    def held_out(each: Fit) -> Array | None:
        if model.cross_fits:
            return each.values
        return _held_out(model, optimizer, task, fit) if each is fit else None

    chosen, best_summary = _decided(model, task, fit, held_out)
    front = [_decided(model, task, each, held_out)[0] for each in fit.front]
    return Trained(chosen, front, fit.result, best_summary)


def _decided(
    model: Model, task: Task, fit: Fit, held_out: Callable[[Fit], Array | None]
) -> tuple[Point, object]:
    objective, target = task.objective, task.target
    scored, values = task.where_known(fit.values)
    decision, chance = target.decide(scored, values, fit.decision), None
    best_summary = scored.summary(decision.forecast(values))
    needs_confidence = objective.confidence is not None and not objective.violation(best_summary)
    held = held_out(fit) if needs_confidence or (model.cross_fits and target.has_decision) else None
    if held is not None:
        task = replace(task, groups=task.units())
    if needs_confidence and held is not None:
        unseen, unseen_values = task.where_known(held)
        confident, chance = target.decide_with_confidence(unseen, unseen_values)
        if objective.violation(scored.summary(confident.forecast(values))):
            chance = target.chance(unseen, decision.forecast(unseen_values))
        else:
            decision = confident
    value = objective.fitness(scored.summary(decision.forecast(values)))
    curve = _curve(task, fit.values if held is None else held, decision, held is not None)
    point = Point(fit.state, decision, value, chance, fit.about, fit.result.weights, curve)
    return point, best_summary


def _curve(task: Task, values: Array, decision: Decision, held_out: bool) -> Curve | None:
    if not isinstance(decision, Threshold):
        return None
    known, values = task.where_known(values)
    units = None if known.groups is None else independent_units(known.y, known.groups, known.cv)
    return Curve.of(known.y, values, known.weights, units, decision.value, held_out)


def _train_front(model: Model, optimizer: Optimizer, task: Task) -> Trained:
    """With a confidence, it keeps the points that are sure enough, or failing that the surest."""
    objective, confidence = task.objective, task.objective.confidence
    fits = 1 if confidence is None else 1 + DEFAULT_FOLDS
    result, front = fronts.search_front(model, optimizer, task.with_share_of_time(fits))
    summary = task.summary(front[0].decision.forecast(model.values(front[0].state, task.X)))
    chances: list[float | None] = [None] * len(front)
    if confidence is not None and not objective.violation(summary):
        # Never warning meets many a requirement, and would be the only point left.
        front = [each for each in front if each.varies] or front
        refits = [
            (each, fronts.search_front(model, optimizer, each.task)[1]) for each in _refits(task)
        ]
        found = fronts.chances(model, front, task, refits)
        sure = np.flatnonzero(found >= min(confidence, found.max()))
        front, chances = [front[row] for row in sure], found[sure].tolist()

    points = []
    for each, chance in zip(front, chances, strict=True):
        specs = [score.spec for score in objective.scores]
        about: dict[str, float | str] = dict(zip(specs, each.scores, strict=True))
        if chance is not None:
            about["chance"] = chance
        curve = _curve(task, model.values(each.state, task.X), each.decision, held_out=False)
        value = each.scores[0]
        points.append(Point(each.state, each.decision, value, chance, about, each.weights, curve))
    return Trained(points[compromise(fronts.costs_of(front))], points, result, summary)


def _held_out(model: Model, optimizer: Optimizer, task: Task, fit: Fit) -> Array:
    """Values such as `fit` would give rows that it had not seen.

    Refits need not agree on a scale, so a row takes the value of its rank under the fold's model.
    """
    held_out, own = np.full(fit.values.shape, np.nan), np.sort(fit.values, axis=0)
    for part, test_rows, unseen in _refits(task):
        X = task.X.copy(order="F")
        X[test_rows] = unseen
        values = model.values(model.train(part, optimizer).state, X)
        ranks = scipy.stats.rankdata(values, axis=0).astype(int) - 1  # tied rows share a rank
        held_out[test_rows] = np.take_along_axis(own, ranks[test_rows], axis=0)
    return held_out


def _refits(task: Task) -> Iterator[Refit]:
    """Each fold's training task has its share of the time then left."""
    folds = task.folds()
    for number, (train_rows, test_rows) in enumerate(folds):
        part = task.split(train_rows, test_rows).with_share_of_time(len(folds) - number)
        checkpoint = task.checkpoint and task.checkpoint.part(number)
        yield Refit(
            replace(part, validation=None, checkpoint=checkpoint),
            test_rows,
            cast(Task, part.validation).X,
        )
