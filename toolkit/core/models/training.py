"""One whole fit: train the model, or each on a front, and then choose the decision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import scipy

from toolkit.core.arrays import Array, State
from toolkit.core.errors import PluginError, ToolkitError
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.thresholds import Curve
from toolkit.core.models.folds import DEFAULT_FOLDS, independent_units
from toolkit.core.models.model import Decision, Fit, Model, Threshold
from toolkit.core.models.parametric import ParametricModel
from toolkit.core.models.task import Refit, Task
from toolkit.core.registry.catalogue import catalogue, configure
from toolkit.core.search.driver import Result, compromise, counterparts, undominated
from toolkit.core.search.optimizer import Given, Optimizer, front_finders


@dataclass(frozen=True, eq=False)
class Candidate:
    state: State
    decision: Decision
    weights: dict[str, float]
    scores: list[float]
    """On the rows that it was fitted to, as are the costs."""
    costs: Array
    varies: bool
    """False if it gives every row the same forecast."""


def paired(model: Model, optimizer: object, objective: Objective, target: str) -> Optimizer:
    """As `model.paired_with`. For several scores, an open choice goes to one that finds fronts."""
    if not objective.others:
        return model.paired_with(optimizer, objective, target)
    refuse_unless_parametric(model, "A front of several scores")
    if configure("optimizer", optimizer).gives_way:
        optimizer = next(iter(front_finders()), optimizer)
    chosen = model.paired_with(optimizer, objective, target)
    chosen.check_goals(len(objective.scores))
    return chosen


def refuse_unless_parametric(model: Model, purpose: str) -> None:
    if not isinstance(model, ParametricModel):
        entries = catalogue.entries("model").values()
        fitting = [entry.name for entry in entries if isinstance(entry.plugin, ParametricModel)]
        raise ToolkitError(
            f"{purpose} needs a model whose parameters are searched for, and {model.name} fits "
            f"itself. Choose from: {', '.join(fitting)}."
        )


def search_front(model: Model, optimizer: Optimizer, task: Task) -> tuple[Result, list[Candidate]]:
    """Where no candidate meets the requirements, the front holds the closest alone."""
    result = model.train(task, optimizer).result
    candidates = [_candidate(model, genes, task) for genes in [*result.front.x, result.x]]
    # Again, because `predict`'s arithmetic may differ from a kernel's on a borderline row.
    return result, [candidates[row] for row in undominated(costs_of(candidates))]


def _candidate(model: Model, genes: Array, task: Task) -> Candidate:
    objective = task.objective
    fit = model.train(replace(task, checkpoint=None), Given(genes=genes))
    if np.isnan(fit.values).all():
        raise PluginError(f"The model {model.name!r} predicted only NaN.")
    decision = task.target.decide(_for_first_score(task), fit.values, fit.decision)
    forecast = decision.forecast(fit.values)
    summary, varies = task.summary(forecast), bool((forecast != forecast[0]).any())
    scores = [score(summary) for score in objective.scores]
    return Candidate(
        fit.state, decision, fit.result.weights, scores, objective.cost(summary), varies
    )


def _for_first_score(task: Task) -> Task:
    return replace(task, objective=replace(task.objective, others=()))


def costs_of(front: Sequence[Candidate]) -> Array:
    return np.array([candidate.costs for candidate in front])


def chances_on_front(
    model: Model, front: list[Candidate], task: Task, refits: list[tuple[Refit, list[Candidate]]]
) -> Array:
    """For each point, that new rows meet the requirements.

    `refits` has each fold, and the front found without its rows. The point there with
    the nearest fitted scores stands in for this one.
    """
    costs, rows = costs_of(front), np.concatenate([fold.rows for fold, _ in refits])
    unseen = _for_first_score(replace(task, groups=task.units())).outcomes(rows)
    folds = [
        (fold.features, others, counterparts(costs, costs_of(others), np.ptp(costs, axis=0)))
        for fold, others in refits
    ]

    def forecast(point: int) -> Array:
        stand_ins = [(others[nearest[point]], X) for X, others, nearest in folds]
        return np.concatenate(
            [
                candidate.decision.forecast(model.values(candidate.state, X))
                for candidate, X in stand_ins
            ]
        )

    return np.array([task.target.chance(unseen, forecast(point)) for point in range(len(front))])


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

    def held_out(point: Fit) -> Array | None:
        if model.cross_fits:
            return point.values
        return _held_out(model, optimizer, task, fit) if point is fit else None

    chosen, best_summary = _decide(model, task, fit, held_out)
    front = [_decide(model, task, point, held_out)[0] for point in fit.front]
    return Trained(chosen, front, fit.result, best_summary)


def _decide(
    model: Model, task: Task, fit: Fit, held_out: Callable[[Fit], Array | None]
) -> tuple[Point, object]:
    objective, target = task.objective, task.target
    scored, values = task.where_known(fit.values)
    decision, chance = target.decide(scored, values, fit.decision), None
    best_summary = scored.summary(decision.forecast(values))
    needs_confidence = objective.confidence is not None and not objective.violation(best_summary)
    has_held_out_curve = model.cross_fits and isinstance(decision, Threshold)
    held = held_out(fit) if needs_confidence or has_held_out_curve else None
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
    result, front = search_front(model, optimizer, task.with_share_of_time(fits))
    summary = task.summary(front[0].decision.forecast(model.values(front[0].state, task.X)))
    chances: list[float | None] = [None] * len(front)
    if confidence is not None and not objective.violation(summary):
        # Never warning meets many a requirement, and would be the only point left.
        front = [candidate for candidate in front if candidate.varies] or front
        refits = [(fold, search_front(model, optimizer, fold.task)[1]) for fold in _refits(task)]
        all_chances = chances_on_front(model, front, task, refits)
        sure = np.flatnonzero(all_chances >= min(confidence, all_chances.max()))
        front, chances = [front[row] for row in sure], all_chances[sure].tolist()

    points = []
    for candidate, chance in zip(front, chances, strict=True):
        specs = [score.spec for score in objective.scores]
        about: dict[str, float | str] = dict(zip(specs, candidate.scores, strict=True))
        if chance is not None:
            about["chance"] = chance
        curve = _curve(
            task, model.values(candidate.state, task.X), candidate.decision, held_out=False
        )
        value = candidate.scores[0]
        points.append(
            Point(
                candidate.state, candidate.decision, value, chance, about, candidate.weights, curve
            )
        )
    return Trained(points[compromise(costs_of(front))], points, result, summary)


def _held_out(model: Model, optimizer: Optimizer, task: Task, fit: Fit) -> Array:
    """Values such as `fit` would give rows that it had not seen.

    Refits need not agree on a scale, so a row takes the value of its rank under the fold's model.
    """
    held_out, fitted_values = np.full(fit.values.shape, np.nan), np.sort(fit.values, axis=0)
    for part, test_rows, unseen in _refits(task):
        X = task.X.copy(order="F")
        X[test_rows] = unseen
        values = model.values(model.train(part, optimizer).state, X)
        ranks = scipy.stats.rankdata(values, axis=0).astype(int) - 1  # tied rows share a rank
        held_out[test_rows] = np.take_along_axis(fitted_values, ranks[test_rows], axis=0)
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
