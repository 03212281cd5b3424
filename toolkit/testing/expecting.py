"""The kit's error, and the small simulated tasks that its checks share."""

import numpy as np

from toolkit.core.objective import Objective
from toolkit.core.task import Task
from toolkit.targets.events import EVENT
from toolkit.targets.numbers import NUMBER


class ConformanceError(AssertionError):
    """A plugin does not do what the toolkit assumes of it."""


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise ConformanceError(fault)


def small_task(events: bool, weighted: bool = False) -> Task:
    """Three columns, each a noisy view of the target, so that they can also be blended."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=120)
    X = np.asfortranarray(signal[:, np.newaxis] + rng.normal(size=(120, 3)) * [0.4, 0.6, 0.9])
    objective = Objective.of((EVENT if events else NUMBER).default_fitness)
    weights = rng.uniform(0.5, 2, len(X)) if weighted else None
    return Task(
        X, 1.0 * (signal > 0.4) if events else signal, objective, weights, names=("a", "b", "c")
    )
