"""The driver: it owns the limits, the best candidate so far, undefined values and checkpoints."""

import math
import time
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from toolkit.core.arrays import Array, State
from toolkit.core.checkpoints import Checkpoint
from toolkit.core.problem import Problem


@dataclass(frozen=True, eq=False)
class Result:
    """The best candidate ever seen, and how the search went."""

    x: Array
    value: float
    """Measured on the rows that chose the candidate, so it is a fit."""
    evaluations: int
    stop_reason: str
    """A limit ("evaluations", "time", "stall", "generations", "iterations"), or else "converged",
    "precision" (lost before it converged) or "finished"."""
    history: Array = field(repr=False)
    """A row of (evaluations, value) for each improvement."""
    weights: dict[str, float] = field(default_factory=dict)
    """Each member's weight, where the model is a blend."""
    chosen: str = ""
    """What a model that makes choices chose, as a sentence."""


@dataclass(frozen=True)
class Limits:
    evaluations: float = math.inf
    deadline: float = math.inf
    stall: float = math.inf


class SearchOver(BaseException):
    """Unwinds an optimizer. Not an `Exception`, which a wrapped library might swallow."""


class Search:
    """One run of one optimizer. Once a limit is reached, the next call ends the run."""

    def __init__(
        self,
        problem: Problem,
        limits: Limits,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.problem = problem
        self.rng = rng
        self.evaluations = 0
        self.best_x: Array | None = None
        self.best_cost = math.inf
        self.stop_reason = "finished"
        self.failure: Exception | None = None
        self._limits = limits
        self._checkpoint = checkpoint
        self._history: list[list[float]] = []

    def evaluate(self, population: Array) -> Array:
        """The cost of each row of `population`: lower is better, and undefined is infinite."""
        population = np.array(population, dtype=np.float64, ndmin=2, copy=None)
        costs = np.empty(len(population))
        done = 0
        while done < len(population):
            self._stop_at_a_limit()
            allowed = int(min(self.problem.batch, self._limits.evaluations - self.evaluations))
            batch = population[done : done + allowed]
            try:
                found = np.fmin(self.problem.evaluate(batch), np.inf)  # NaN becomes infinite
            except Exception as error:
                self.failure = error  # the problem's fault, and not to be blamed on the optimizer
                raise SearchOver from error
            self.evaluations += len(batch)
            best = found.argmin()
            self._consider(batch[best], float(found[best]))
            costs[done : done + len(batch)] = found
            done += len(batch)
        return costs

    def spend(self) -> None:
        """Count one evaluation made some other way, such as that of a loss and its gradient."""
        self._stop_at_a_limit()
        self.evaluations += 1

    def propose(self, parameters: Array) -> float:
        """Offer a model's parameters, at their best threshold. Allowed after a limit, too."""
        genes, cost = self.problem.cost_of(np.asarray(parameters, dtype=np.float64))
        self.evaluations = max(self.evaluations, 1)
        self._consider(genes, math.inf if math.isnan(cost) else cost)
        return cost

    def _consider(self, genes: Array, cost: float) -> None:
        if self.best_x is None or cost < self.best_cost:
            self.best_x, self.best_cost = genes.copy(), cost
            self._history.append([self.evaluations, cost])

    def _stop_at_a_limit(self) -> None:
        if not self.evaluations:
            return
        if self.evaluations >= self._limits.evaluations:
            self._stop("evaluations")
        if time.monotonic() >= self._limits.deadline:
            self._stop("time")
        has_skill = self.best_cost < self.problem.plateau
        if has_skill and self.evaluations - self._history[-1][0] >= self._limits.stall:
            self._stop("stall")

    def _stop(self, reason: str) -> NoReturn:
        self.stop_reason = reason
        raise SearchOver

    def save(self, state: State) -> None:
        """Checkpoint the optimizer's state with the driver's own, if one is due."""
        if self._checkpoint and self._checkpoint.is_due():
            self._checkpoint.write(
                {
                    "optimizer": state,
                    "rng": self.rng.bit_generator.state,
                    "evaluations": self.evaluations,
                    "best_x": self.best_x,
                    "history": np.array(self._history),
                }
            )

    def restore(self) -> State | None:
        """Go back to the last checkpoint, if there is one, and return the optimizer's state."""
        saved: Any = self._checkpoint and self._checkpoint.read()
        if not saved:
            return None
        self.rng.bit_generator.state = saved["rng"]
        self.evaluations, self.best_x = saved["evaluations"], saved["best_x"]
        self._history = saved["history"].tolist()
        self.best_cost = self._history[-1][1]
        state: State = saved["optimizer"]
        return state

    def result(self) -> Result:
        if self.best_x is None:
            raise RuntimeError("it neither evaluated nor proposed any candidate")
        history = np.array(self._history, dtype=np.float64)
        history[:, 1] = self.problem.value(history[:, 1])
        value = float(history[-1, 1])
        return Result(self.best_x, value, self.evaluations, self.stop_reason, history)
