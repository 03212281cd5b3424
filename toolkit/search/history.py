"""What a search leaves behind besides its winner. It is kept as arrays, to cost the run nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from toolkit.arrays import Array, State
from toolkit.search.individuals import Weights
from toolkit.search.pareto import Front, undominated
from toolkit.search.problem import Problem

HALL_OF_FAME_SIZE = 10
_MOST_BATCHES_WAITING = 100
_MOST_COSTS_WAITING = 1_000_000


class Members(NamedTuple):
    genes: Array
    costs: Array


def _no_members() -> Members:
    return Members(np.empty((0, 0)), np.empty(0))


@dataclass(frozen=True, eq=False)
class Trace:
    """A finished `Record`."""

    weights: Weights = (-1.0,)
    last: Members = field(default_factory=_no_members)
    best: Members = field(default_factory=_no_members)
    """None of them undefined."""
    front: Front = field(default_factory=lambda: Front(np.empty((0, 0)), np.empty((0, 1))))
    evaluations: Array = field(default_factory=lambda: np.empty(0, int))
    """By the end of each generation."""
    statistics: Array = field(default_factory=lambda: np.empty((0, 3)))
    """For each generation, the least, mean and greatest of its defined values."""


def _best_rows(costs: Array) -> Array:
    """List the rows that may enter the hall of fame. Those of one cost may be copies of one."""
    ranking = costs.argsort(kind="stable")
    ranked = costs[ranking]
    (steps,) = (ranked[1:] != ranked[:-1]).nonzero()
    if len(steps) < HALL_OF_FAME_SIZE:
        return ranking
    return ranking[: steps[HALL_OF_FAME_SIZE - 1] + 1]


class Record:
    """The hall of fame, the last generation and the logbook's statistics of a running search."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._archive: list[Members] = []
        self.cost_to_beat = math.inf
        """With one goal, the cost to beat for a place in the hall of fame."""
        self._last_genes: Callable[[], Array] = lambda: _no_members().genes
        self._last_costs = _no_members().costs
        self._evaluations: list[int] = []
        self._statistics: list[Array] = []
        self._waiting: list[Array] = []

    def offer(self, genes: Array, costs: Array) -> None:
        if costs.ndim == 1:
            rows = _best_rows(costs)
            self._archive.append(Members(genes.take(rows, axis=0), costs[rows]))
        else:
            self._archive.append(Members(genes.copy(), costs))
        if len(self._archive) > _MOST_BATCHES_WAITING:
            self._archive = [self.best()]

    def best(self) -> Members:
        """Give the best few distinct candidates ever seen, or with several goals the front."""
        if not self._archive:
            return _no_members()
        genes, costs = map(np.concatenate, zip(*self._archive, strict=True))
        if costs.ndim > 1:
            kept = undominated(costs).tolist()
        else:
            ranking = costs.argsort(kind="stable")
            ranked = genes.take(ranking, axis=0)  # most copies are now neighbours, and soon gone
            differs = np.append(True, (ranked[1:] != ranked[:-1]).any(axis=1))
            distinct: dict[bytes, int] = {}
            for row in ranking[differs].tolist():
                distinct.setdefault(genes[row].tobytes(), row)
                if len(distinct) == HALL_OF_FAME_SIZE:
                    self.cost_to_beat = costs[row]
                    break
            kept = list(distinct.values())
        return Members(genes[kept], costs[kept])

    def generation(self, genes: Callable[[], Array], costs: Array, evaluations: int) -> None:
        self._last_genes, self._last_costs = genes, costs
        self._evaluations.append(evaluations)
        self._waiting.append(costs)
        if costs.ndim > 1:  # the optimizer has chosen which of the front's many points to keep
            self._archive = [Members(genes().copy(), costs)]
        if len(self._waiting) * costs.size > _MOST_COSTS_WAITING:
            self._summarise()

    def _summarise(self) -> None:
        if not self._waiting:
            return
        values = self._problem.value(np.concatenate(self._waiting))
        starts = np.cumsum([0, *map(len, self._waiting[:-1])])
        defined = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            mean = np.add.reduceat(np.where(defined, values, 0), starts)
            mean /= np.add.reduceat(defined, starts, dtype=int)
        least, greatest = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        self._statistics.append(np.stack([least, mean, greatest], axis=1))
        self._waiting = []

    def stored(self) -> State:
        self._summarise()
        self._statistics = [np.concatenate(self._statistics)] if self._statistics else []
        return {
            "best": self.best(),
            "last": [self._last_genes(), self._last_costs],
            "evaluations": np.array(self._evaluations, dtype=int),
            "statistics": self._statistics,
        }

    def restore(self, stored: State) -> None:
        best, last = Members(*stored["best"]), Members(*stored["last"])
        self._archive = [best] if len(best.genes) else []
        self._last_genes, self._last_costs = lambda: last.genes, last.costs
        self._evaluations, self._statistics = stored["evaluations"].tolist(), stored["statistics"]

    def trace(self) -> Trace:
        stored, weights = self.stored(), self._problem.weights
        genes, costs = stored["best"]
        values = self._problem.value(costs).reshape(len(costs), len(weights))
        defined = ~np.isnan(values).any(axis=1)
        on_front = np.flatnonzero(defined)[: 1 if len(weights) == 1 else None]
        return Trace(
            weights,
            last=Members(*stored["last"]),
            best=Members(genes[defined], costs[defined]),
            front=Front(genes[on_front], values[on_front]),
            evaluations=stored["evaluations"],
            statistics=stored["statistics"][0] if stored["statistics"] else np.empty((0, 3)),
        )
