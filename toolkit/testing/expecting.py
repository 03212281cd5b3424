"""The kit's error, and the small simulated tasks that its checks share."""

from collections.abc import Callable

import numpy as np

from toolkit.arrays import Array
from toolkit.models.task import Task
from toolkit.targets.base import Target
from toolkit.targets.binary.target import Event
from toolkit.targets.continuous import Number
from toolkit.targets.multiclass.labels import Labels
from toolkit.targets.multiclass.target import Categories
from toolkit.targets.quantile.target import Distribution


class ConformanceError(AssertionError):
    """A plugin does not do what the toolkit assumes of it."""


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise ConformanceError(fault)


TARGETS: dict[str, tuple[Target, Callable[[Array], Array]]] = {
    Event.name: (Event(), lambda signal: 1.0 * (signal > 0.4)),
    Number.name: (Number(), lambda signal: signal),
    Distribution.name: (Distribution(), lambda signal: signal),
    Categories.name: (
        Categories(Labels((0, 1, 2), ordered=True)),
        lambda signal: 1.0 * np.digitize(signal, [0, 0.8]),
    ),
}
"""For each kind, a target and how its observations follow from a signal."""


def small_task(events: bool, weighted: bool = False) -> Task:
    return task_of(Event.name if events else Number.name, weighted)


def task_of(kind: str, weighted: bool = False) -> Task:
    """Three columns, each a noisy view of the target, so that they can also be blended."""
    expect(kind in TARGETS, f"the kit knows no target of the kind {kind!r}")
    (target, observe), rng = TARGETS[kind], np.random.default_rng(0)
    signal = rng.normal(size=120)
    X = np.asfortranarray(signal[:, np.newaxis] + rng.normal(size=(120, 3)) * [0.4, 0.6, 0.9])
    objective = target.objective(target.default_fitness)
    weights = rng.uniform(0.5, 2, len(X)) if weighted else None
    return Task(X, observe(signal), objective, weights, names=("a", "b", "c"), target=target)
