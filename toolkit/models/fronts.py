"""Several scores at once: the models on a search's front, and how sure their requirements are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolkit.arrays import Array, State
from toolkit.errors import PluginError, ToolkitError
from toolkit.metrics.objective import Objective
from toolkit.models.decision import Decision
from toolkit.models.model import Model
from toolkit.models.parametric import ParametricModel
from toolkit.models.task import Refit, Task
from toolkit.registry.catalogue import catalogue, configure
from toolkit.search.driver import Result
from toolkit.search.optimizer import Given, Optimizer, front_finders
from toolkit.search.pareto import counterparts, undominated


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
        fitting = [each.name for each in entries if isinstance(each.plugin, ParametricModel)]
        raise ToolkitError(
            f"{purpose} needs a model whose parameters are searched for, and {model.name} fits "
            f"itself. Choose from: {', '.join(fitting)}."
        )


def search_front(model: Model, optimizer: Optimizer, task: Task) -> tuple[Result, list[Candidate]]:
    """Where no candidate meets the requirements, the front holds the closest alone."""
    result = model.train(task, optimizer).result
    found = [_candidate(model, genes, task) for genes in [*result.front.x, result.x]]
    # Again, because `predict`'s arithmetic may differ from a kernel's on a borderline row.
    return result, [found[row] for row in undominated(costs_of(found))]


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
    return np.array([each.costs for each in front])


def chances(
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
            [each.decision.forecast(model.values(each.state, X)) for each, X in stand_ins]
        )

    return np.array([task.target.chance(unseen, forecast(point)) for point in range(len(front))])
