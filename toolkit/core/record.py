"""What a search leaves behind besides its winner. It is kept as arrays, to cost the run nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from toolkit.core.arrays import Array, State
from toolkit.core.individuals import Weights
from toolkit.core.pareto import Front, undominated
from toolkit.core.problem import Problem

FAMOUS = 10
"""How many candidates a hall of fame holds."""
_MOST_BATCHES_WAITING = 500
_MOST_COSTS_WAITING = 1_000_000


class Members(NamedTuple):
    genes: Array
    costs: Array


def _nobody() -> Members:
    return Members(np.empty((0, 0)), np.empty(0))


@dataclass(frozen=True, eq=False)
class Trace:
    """A finished `Record`."""

    weights: Weights = (-1.0,)
    last: Members = field(default_factory=_nobody)
    best: Members = field(default_factory=_nobody)
    """None of them undefined."""
    front: Front = field(default_factory=lambda: Front(np.empty((0, 0)), np.empty((0, 1))))
    evaluations: Array = field(default_factory=lambda: np.empty(0, int))
    """By the end of each generation."""
    statistics: Array = field(default_factory=lambda: np.empty((0, 3)))
    """For each generation, the least, mean and greatest of its defined values."""


class Record:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._contenders: list[Members] = []
        self._famous: dict[bytes, float] = {}
        self.bar = math.inf
        """With one goal, the cost to beat for a place in the hall of fame."""
        self._last_genes: Callable[[], Array] = lambda: _nobody().genes
        self._last_costs = _nobody().costs
        self._evaluations: list[int] = []
        self._statistics: list[Array] = []
        self._waiting: list[Array] = []

    def offer(self, genes: Array, costs: Array) -> None:
        if costs.ndim == 1:
            self._admit(genes, costs)
            return
        self._contenders.append(Members(genes.copy(), costs))
        if len(self._contenders) > _MOST_BATCHES_WAITING:
            self._contenders = [self.best()]

    def _admit(self, genes: Array, costs: Array) -> None:
        """To the hall of fame, where a newcomer stands behind its equals."""
        ranking, before = costs.argsort(kind="stable"), len(self._famous)
        for row, cost in zip(ranking.tolist(), costs[ranking].tolist(), strict=True):
            if cost >= self.bar or len(self._famous) == before + FAMOUS:
                break
            self._famous.setdefault(genes[row].tobytes(), cost)
        kept = sorted(self._famous.items(), key=itemgetter(1))[:FAMOUS]
        self._famous, self.bar = dict(kept), kept[-1][1] if len(kept) == FAMOUS else math.inf

    def best(self) -> Members:
        """With one goal, the best few distinct candidates ever seen. With several, the front."""
        if self._famous:
            members = np.array([np.frombuffer(genes) for genes in self._famous])
            return Members(members, np.array(list(self._famous.values())))
        if not self._contenders:
            return _nobody()
        genes, costs = map(np.concatenate, zip(*self._contenders, strict=True))
        kept = undominated(costs)
        return Members(genes[kept], costs[kept])

    def generation(self, genes: Callable[[], Array], costs: Array, evaluations: int) -> None:
        self._last_genes, self._last_costs = genes, costs
        self._evaluations.append(evaluations)
        self._waiting.append(costs)
        if costs.ndim > 1:  # the optimizer has chosen which of the front's many points to keep
            self._contenders = [Members(genes().copy(), costs)]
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
        if len(best.genes):
            self.offer(*best)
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
