"""The driver: it owns the limits, the best candidate so far, undefined values and checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from deap import tools

from toolkit.arrays import Array, State
from toolkit.search.checkpoints import Checkpoint
from toolkit.search.history import HALL_OF_FAME_SIZE, Record, Trace
from toolkit.search.individuals import Individual, as_individuals
from toolkit.search.pareto import Front, compromise, undominated
from toolkit.search.problem import Problem, SearchOver

_MOST_IDLE = 20_000  # candidates in a row that were all known already


@dataclass(frozen=True, eq=False)
class Result:
    """The best candidate that a search saw, and how the search went.

    Attributes
    ----------
    x : array
        With several goals, the point of `front` that is nearest to the best of each.
    value : float or tuple
        One number for each goal. It is in-sample: measured on the rows that chose `x`.
    evaluations : int
    stop_reason : str
        A limit ("evaluations", "time", "stall", "generations", "iterations"), or else "converged",
        "precision" (lost before it converged), "exhausted" (no point is left), "interrupted" or
        "finished".
    history : array
        A row of (evaluations, value) for each improvement on the first goal.
    weights : dict
        Each member's weight, where the model is a blend.
    chosen : str
        What a model that makes choices chose, as a sentence.
    """

    x: Array
    value: float | tuple[float, ...]
    evaluations: int
    stop_reason: str
    history: Array = field(repr=False)
    weights: dict[str, float] = field(default_factory=dict)
    chosen: str = ""
    trace: Trace = field(default_factory=Trace, repr=False)
    """What the four properties are made from. It is left out of a saved model."""

    @property
    def front(self) -> Front:
        """Of defined candidates. With one goal, it holds the best alone."""
        return self.trace.front

    @property
    def population(self) -> list[Individual]:
        """The last whole generation. It is empty if the optimizer has none."""
        return as_individuals(*self.trace.last, self.trace.weights)

    @property
    def hall_of_fame(self) -> tools.HallOfFame:
        """The best few candidates ever seen, or with several goals a `ParetoFront`."""
        has_one_goal = len(self.trace.weights) == 1
        hall = tools.HallOfFame(HALL_OF_FAME_SIZE) if has_one_goal else tools.ParetoFront()
        # DEAP puts a newcomer ahead of its equals, and `x` is the first that was seen.
        hall.update(as_individuals(*self.trace.best, self.trace.weights)[::-1])
        return hall

    @property
    def logbook(self) -> tools.Logbook:
        """A line for each generation, on those of its members that are defined."""
        logbook = tools.Logbook()
        logbook.header = ["gen", "nevals", "min", "avg", "max"]
        spent = np.diff(self.trace.evaluations, prepend=0).tolist()
        for number, (least, mean, greatest) in enumerate(self.trace.statistics.tolist()):
            logbook.record(gen=number, nevals=spent[number], min=least, avg=mean, max=greatest)
        return logbook

    def stored(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "trace"}


@dataclass(frozen=True)
class Limits:
    evaluations: float = math.inf
    deadline: float = math.inf
    stall: float = math.inf


class Search:
    """One run of one optimizer. Once a limit is reached, the next call ends the run.

    Attributes
    ----------
    problem : Problem
    rng : numpy.random.Generator
        The optimizer's only source of random numbers.
    """

    def __init__(
        self,
        problem: Problem,
        limits: Limits,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None = None,
        check_goals: Callable[[int], None] = lambda goals: None,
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
        self._check_goals = check_goals
        self._history: list[list[float]] = []
        self._record = Record(problem)
        self._last_look: tuple[int, Array | None] = (0, None)
        self._idle = self._recorded = 0

    @property
    def budget(self) -> float:
        """How many evaluations to plan for, which may be infinite. The search may last longer."""
        return self.problem.plan.evaluations or self._limits.evaluations

    def evaluate(self, population: Array) -> Array:
        """Give the cost of each row of `population`: lower is better, and undefined is infinite.

        Where there are several goals, each member has a row of costs.
        """
        population = np.array(population, dtype=np.float64, ndmin=2, copy=None)
        costs = []
        done = 0
        while done < len(population):
            self._stop_at_a_limit()
            allowed = int(min(self.problem.batch, self._limits.evaluations - self.evaluations))
            batch = population[done : done + allowed]
            hits = self.problem.cache_hits
            try:
                found = self.problem.costs(batch)
            except Exception as error:
                self.failure = error  # the problem's fault, and not to be blamed on the optimizer
                raise SearchOver("failure") from error
            new = len(batch) - (self.problem.cache_hits - hits)
            self.evaluations += new
            self._idle = 0 if new else self._idle + len(batch)
            self._consider(batch, found)
            costs.append(found)
            done += len(batch)
        return np.concatenate(costs) if costs else np.empty(0)

    def record(self, genes: Callable[[], Array], costs: Array) -> None:
        """Note a finished generation. `genes` gives its members, and is called only if need be."""
        if len(costs):
            self._record.generation(genes, costs.copy(), self.evaluations)
        if self.evaluations == self._recorded:  # without mutation, a population can stop changing
            self._idle += len(costs)
            self._stop_at_a_limit()
        self._recorded = self.evaluations

    def spend(self) -> None:
        """Count one evaluation made some other way, such as that of a loss and its gradient."""
        self._stop_at_a_limit()
        self.evaluations += 1

    def propose(self, parameters: Array) -> float:
        """Offer a model's parameters, at their best threshold. Allowed after a limit, too."""
        genes, cost = self.problem.cost_of(np.asarray(parameters, dtype=np.float64))
        self.evaluations = max(self.evaluations, 1)
        self._consider(genes[np.newaxis], np.fmin([cost], np.inf))
        return cost

    def _consider(self, batch: Array, costs: Array) -> None:
        has_front = costs.ndim > 1
        if has_front:
            self._check_goals(costs.shape[1])
        leading = costs[:, 0] if has_front else costs
        best = leading.argmin()
        cost = float(leading[best])
        if self.best_x is None or cost < self.best_cost:
            self.best_x, self.best_cost = batch[best].copy(), cost
            own = costs[best].tolist() if has_front else [cost]
            self._history.append([self.evaluations, *own])
        if has_front or cost < self._record.cost_to_beat:
            self._record.offer(batch, costs)

    def _stop_at_a_limit(self) -> None:
        if not self.evaluations:
            return
        if self.evaluations >= self._limits.evaluations:
            raise SearchOver("evaluations")
        if time.monotonic() >= self._limits.deadline:
            raise SearchOver("time")
        if self.evaluations >= self._limits.stall and self._has_stalled():
            raise SearchOver("stall")
        if self._idle > _MOST_IDLE:
            raise SearchOver("converged")

    def _has_stalled(self) -> bool:
        """Tell if the best cost, or a front, gained nothing in the last `stall` evaluations."""
        if self.problem.goals == 1:
            has_skill = self.best_cost < self.problem.plateau
            return has_skill and self.evaluations - self._history[-1][0] >= self._limits.stall
        looked, before = self._last_look
        if self.evaluations - looked < self._limits.stall:
            return False
        now = self._record.best().costs
        self._last_look = (self.evaluations, now)
        if before is None or np.isnan(self.problem.value(now)).any():
            return False
        return bool(undominated(np.concatenate([before, now])).max() < len(before))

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
                    "record": self._record.stored(),
                    "last_look": self._last_look,
                }
            )

    def restore(self) -> State | None:
        """Go back to the last checkpoint, if there is one, and return the optimizer's state."""
        saved = self._checkpoint.read() if self._checkpoint else None
        if not saved:
            return None
        self.rng.bit_generator.state = saved["rng"]
        self.evaluations, self.best_x = saved["evaluations"], saved["best_x"]
        self._history = saved["history"].tolist()
        self.best_cost = self._history[-1][1]
        if "record" in saved:  # which the first release did not keep
            self._record.restore(saved["record"])
            self._last_look = saved["last_look"]
        state: State = saved["optimizer"]
        return state

    def trace(self) -> Trace:
        return self._record.trace()

    def result(self) -> Result:
        if self.best_x is None:
            raise RuntimeError("it neither evaluated nor proposed any candidate")
        history = np.array(self._history, dtype=np.float64)
        history[:, 1:] = self.problem.value(history[:, 1:])
        x, value = self.best_x, history[-1, 1].item()
        if self.problem.goals > 1:
            genes, costs = self._record.best()
            chosen = compromise(costs)
            x, value = genes[chosen], tuple(self.problem.value(costs[chosen]).tolist())
        trace = self.trace()
        return Result(x, value, self.evaluations, self.stop_reason, history[:, :2], trace=trace)
