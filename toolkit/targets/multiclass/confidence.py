"""Requirements on forecasts of classes that hold on new rows with a stated confidence."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from toolkit.arrays import Array
from toolkit.metrics.objective import Objective
from toolkit.model_selection.grouping import independent_units
from toolkit.model_selection.resampling import Draws
from toolkit.models.decision import Decision
from toolkit.models.task import Task

_DRAWS, _MOST_UNITS = 1_000, 500
_ONE_SIDED_LEVEL = 0.8
_MARGINS = (0, 0.5, 1, 1.3, 1.6, 2, 2.5, 3, 4)  # in standard errors


def confident_decision(
    task: Task, values: Array, decide: Callable[[Task], Decision]
) -> tuple[Decision, float]:
    """Draw the limits in, a little at a time, until the decision is sure enough."""
    objective, tried = task.objective, []
    first = task.target.decide(task, values, None)
    errors = [np.nanstd(each) for each in _plausible(task, first.forecast(values))]
    for margin in _MARGINS:
        decision = decide(replace(task, objective=_drawn_in(objective, margin * np.array(errors))))
        tried.append((decision, chance_of(task, decision.forecast(values))))
        if tried[-1][1] >= (objective.confidence or 0):
            break
    return max(tried, key=lambda each: each[1])


def chance_of(task: Task, forecast: Array) -> float:
    pairs = zip(task.objective.constraints, _plausible(task, forecast), strict=True)
    holds = [(each.low <= scores) & (scores <= each.high) for each, scores in pairs]
    return float(np.all(holds, axis=0).mean())


def _plausible(task: Task, forecast: Array) -> list[Array]:
    """For each requirement, what its score might be on new rows."""
    units = independent_units(task.y, task.groups, task.cv)
    draws = Draws(units, task.weights, task.rng(), _DRAWS, _MOST_UNITS)
    tables = task.objective.fitness.reads.resampled(draws, task.y, forecast)
    return [
        draws.split(each.score(tables), each.score.range).plausible(_ONE_SIDED_LEVEL)
        for each in task.objective.constraints
    ]


def _drawn_in(objective: Objective, margins: Array) -> Objective:
    stricter = []
    for each, wanted in zip(objective.constraints, np.nan_to_num(margins), strict=True):
        margin = min(wanted, 0.45 * (each.high - each.low))
        stricter.append(replace(each, low=each.low + margin, high=each.high - margin))
    return replace(objective, constraints=tuple(stricter))
