"""The driver: it owns the limits, the best candidate or front so far, and checkpoints."""

import math
import operator
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import moocore
import numpy as np
from deap import base, tools

from toolkit.core.arrays import Array, State
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.search.problem import Individual, Problem, SearchOver, Weights, as_individuals
from toolkit.core.threads import SeededGlobals

HALL_OF_FAME_SIZE = 10
_MOST_BATCHES_WAITING = 100
_MOST_COSTS_WAITING = 1_000_000
_MOST_IDLE = 20_000  # candidates in a row that were all known already


@dataclass(frozen=True, eq=False)
class Front:
    """The candidates that no other beats on every goal, a row each, in order of the first goal."""

    x: Array
    values: Array
    """A column for each goal."""

    def __len__(self) -> int:
        return len(self.x)


def undominated(costs: Array) -> Array:
    """List the rows that no other beats, in order of the first goal. Of equal rows, the first."""
    # With four goals or more, moocore does not see that two infinite rows are equal.
    rows = np.flatnonzero(moocore.is_nondominated(np.minimum(costs, 1e300)))
    return rows[np.lexsort(costs[rows].T[::-1])]


def compromise(costs: Array) -> int:
    """Find the row nearest to the best of every goal, each measured by its range on the front."""
    if len(costs) == 1:
        return 0
    return int(counterparts(costs.min(axis=0, keepdims=True), costs, np.ptp(costs, axis=0))[0])


def counterparts(points: Array, others: Array, ranges: Array) -> Array:
    """Find the nearest row of `others` to each of `points`, measuring each goal by its range."""
    offsets = (points[:, np.newaxis] - others) / np.where(ranges > 0, ranges, 1)
    return np.asarray(np.fmin(np.square(offsets).sum(axis=2), np.inf).argmin(axis=1))


class Population(NamedTuple):
    genes: Array
    costs: Array


def _empty_population() -> Population:
    return Population(np.empty((0, 0)), np.empty(0))


@dataclass(frozen=True, eq=False)
class Trace:
    """A finished `Record`."""

    weights: Weights = (-1.0,)
    last: Population = field(default_factory=_empty_population)
    best: Population = field(default_factory=_empty_population)
    """None of them undefined."""
    front: Front = field(default_factory=lambda: Front(np.empty((0, 0)), np.empty((0, 1))))
    evaluations: Array = field(default_factory=lambda: np.empty(0, int))
    """By the end of each generation."""
    statistics: Array = field(default_factory=lambda: np.empty((0, 3)))
    """For each generation, the least, mean and greatest of its defined values."""

    def logbook(self) -> tools.Logbook:
        logbook = tools.Logbook()
        logbook.header = ["gen", "nevals", "min", "avg", "max"]
        spent = np.diff(self.evaluations, prepend=0).tolist()
        for number, (least, mean, greatest) in enumerate(self.statistics.tolist()):
            logbook.record(gen=number, nevals=spent[number], min=least, avg=mean, max=greatest)
        return logbook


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
        self._archive: list[Population] = []
        self.cost_to_beat = math.inf
        """With one goal, the cost to beat for a place in the hall of fame."""
        self._last_genes: Callable[[], Array] = lambda: _empty_population().genes
        self._last_costs = _empty_population().costs
        self._evaluations: list[int] = []
        self._statistics: list[Array] = []
        self._waiting: list[Array] = []

    def offer(self, genes: Array, costs: Array) -> None:
        if costs.ndim == 1:
            rows = _best_rows(costs)
            self._archive.append(Population(genes.take(rows, axis=0), costs[rows]))
        else:
            self._archive.append(Population(genes.copy(), costs))
        if len(self._archive) > _MOST_BATCHES_WAITING:
            self._archive = [self.best()]

    def best(self) -> Population:
        """Give the best few distinct candidates ever seen, or with several goals the front."""
        if not self._archive:
            return _empty_population()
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
        return Population(genes[kept], costs[kept])

    def generation(self, genes: Callable[[], Array], costs: Array, evaluations: int) -> None:
        self._last_genes, self._last_costs = genes, costs
        self._evaluations.append(evaluations)
        self._waiting.append(costs)
        if costs.ndim > 1:  # the optimizer has chosen which of the front's many points to keep
            self._archive = [Population(genes().copy(), costs)]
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
        best, last = Population(*stored["best"]), Population(*stored["last"])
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
            last=Population(*stored["last"]),
            best=Population(genes[defined], costs[defined]),
            front=Front(genes[on_front], values[on_front]),
            evaluations=stored["evaluations"],
            statistics=stored["statistics"][0] if stored["statistics"] else np.empty((0, 3)),
        )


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
        A limit ("evaluations", "time", "stall", "stop_at", "callback", "generations",
        "iterations"), or else "converged", "precision" (lost before it converged), "exhausted" (no
        point is left), "failures" (many in a row), "interrupted" or "finished".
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
        return self.trace.logbook()

    def stored(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "trace"}


@dataclass(frozen=True, eq=False)
class Progress:
    """What a callback is given: the best `params` so far, their `value`, and the `evaluations`."""

    params: Any
    value: float | tuple[float, ...]
    evaluations: int
    _trace: Callable[[], Trace] = field(repr=False)

    @property
    def logbook(self) -> tools.Logbook:
        """A line for each generation that has ended."""
        return self._trace().logbook()


class Trials(NamedTuple):
    """What a search knows, with a row for each finished trial in the order that it learned of them.

    Attributes
    ----------
    genes, costs : array
        The costs are as `Search.evaluate` gives them. A point that was repeated has several rows.
    objectives : array
        The costs as if there were no constraints. They are infinite where a trial failed.
    constraints : array
        A column for each, met at or below 0, and NaN where a failed trial did not give it.
    open : array
        The genes of the trials that have been started, and have no value yet.
    is_noisy : bool
        Whether a repeat has differed from the first trial at its point.
    """

    genes: Array
    costs: Array
    objectives: Array
    constraints: Array
    open: Array
    is_noisy: bool = False


@dataclass(frozen=True)
class Limits:
    evaluations: float = math.inf
    deadline: float = math.inf
    stall: float = math.inf
    stop_at: float | None = None
    callback: Callable[[Progress], object] | None = None


class Search:
    """One run of one optimizer. Once a limit is reached, the next call ends the run.

    Attributes
    ----------
    problem : Problem
    rng : numpy.random.Generator
        The optimizer's only source of random numbers.
    recommended : array or None
        Set it to the genes that you believe best, whether or not they were tried. If the function
        is noisy, they are measured at the end and reported, in place of the luckiest trial.
    spare : callable or None
        Set it to `choose(trials, rng)`, which gives the genes for a worker, or for a `Study`'s
        `ask`, that would be idle while `evaluate` waits. It must change no state of the optimizer,
        as a resumed search does not call it again. By default a good trial is varied.
    """

    keeps_bounds = True
    outside: Callable[..., Any] = operator.call
    """Calls the user's code, with the global generators given back if a toolbox has them."""
    recommended: Array | None = None
    spare: Callable[[Trials, np.random.Generator], Array] | None = None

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
        self.limits = limits
        self._checkpoint = checkpoint
        self._check_goals = check_goals
        self._history: list[list[float]] = []
        self._record = Record(problem)
        self._last_look: tuple[int, Array | None] = (0, None)
        self._idle = self._recorded = self._reported = 0
        self._submitted: list[Population] = []
        self.at_exit = ExitStack()

    @property
    def budget(self) -> float:
        """How many evaluations to plan for, which may be infinite. The search may last longer."""
        return self.problem.plan.evaluations or self.limits.evaluations

    def evaluate(self, population: Array) -> Array:
        """Give the cost of each row of `population`: lower is better, and undefined is infinite.

        Where there are several goals, each member has a row of costs.
        """
        genes = np.array(population, dtype=np.float64, ndmin=2, copy=None)
        return np.asarray(self.outside(self._evaluate, genes))

    def toolbox(self) -> base.Toolbox:
        """Make a DEAP toolbox like the problem's, within this search's limits, seed and record.

        It seeds `random` and `numpy.random` until the search ends. An individual is clipped to the
        bounds when it is evaluated. Its values are costs, or minus them if its fitness maximises.
        """
        from toolkit.core.search.toolbox import DeapLoop

        if self.outside is operator.call:
            self.outside = self.at_exit.enter_context(SeededGlobals(self.rng)).outside
            self.at_exit.callback(delattr, self, "outside")
        loop = DeapLoop(self)
        self.at_exit.push(lambda error, *_: None if error else loop.end_generation())
        return loop.toolbox

    def _evaluate(self, population: Array) -> Array:
        self.report()
        costs = []
        done = 0
        while done < len(population):
            self._stop_at_a_limit()
            batch = population[done : done + self._batch_size()]
            try:
                batch_costs, new = self._costs_and_count(batch)
            except Exception as error:
                self.failure = error  # the problem's fault, and not to be blamed on the optimizer
                raise SearchOver("failure") from error
            self.evaluations += new
            self._idle = 0 if new else self._idle + len(batch)
            self._consider(batch, batch_costs)
            costs.append(batch_costs)
            done += len(batch)
        return np.concatenate(costs) if costs else np.empty(0)

    def submit(self, genes: Array) -> None:
        """Start a trial at one point, and return once another point is wanted.

        An optimizer that chooses each point from all that is known needs only this loop::

            while True:
                search.submit(choose(search.trials(), search.rng))

        It fills `plan.workers` workers and waits for them all, or with `asynchronous=True` for the
        first that is free, or in a `Study` for the next `ask`. A known point is not tried again.
        """
        point = np.array(genes, dtype=np.float64, ndmin=2)
        self._submitted.append(Population(point, self.evaluate(point)))

    def wait(self) -> None:
        """Return once every trial that was submitted has finished."""

    def trials(self) -> Trials:
        """Give every trial of a user's function: earlier, told, evaluated, submitted or open.

        The search of a model's parameters keeps only those that were submitted.
        """
        nothing = np.empty((0, len(self.problem.lower)))
        if not self._submitted:
            return Trials(nothing, np.empty(0), np.empty(0), np.empty((0, 0)), nothing)
        genes, costs = map(np.concatenate, zip(*self._submitted, strict=True))
        return Trials(genes, costs, *self.problem.constrained(genes, costs), nothing)

    def check_noise(self) -> bool:
        """Tell if the function is noisy, by trying the best point again. It costs a trial or so."""
        return False

    def outputs(self, population: Array, name: str) -> list[Array | None]:
        """Give the array that the function returned under `name`, for each evaluated member.

        It is None for a failed trial. A trial whose array is no longer held is made again.
        """
        return [None] * len(population)

    def report(self) -> None:
        """Call the callback, if anything has been evaluated since it was last called."""
        if not self.limits.callback or self.evaluations <= self._reported or not self._history:
            return
        self._reported = self.evaluations
        try:
            self.limits.callback(self._progress())
        except StopIteration:
            raise SearchOver("callback") from None
        except Exception as error:
            self.failure = error
            raise SearchOver("failure") from error

    def _progress(self) -> Progress:
        values = self.problem.value(np.array(self._history[-1][1:])).tolist()
        value = tuple(values) if len(values) > 1 else values[0]
        return Progress(np.array(self.best_x), value, self.evaluations, self.trace)

    def _batch_size(self) -> int:
        return int(min(self.problem.batch, self.limits.evaluations - self.evaluations))

    def _costs_and_count(self, batch: Array) -> tuple[Array, int]:
        """Evaluate a batch, and tell how many of its members count as evaluations."""
        return self.problem.costs(batch), len(batch)

    def record(self, genes: Callable[[], Array], costs: Array) -> None:
        """Note a finished generation. `genes` gives its members, and is called only if need be."""
        if len(costs):
            self._record.generation(genes, costs.copy(), self.evaluations)
        self.report()
        if self.evaluations == self._recorded:  # without mutation, a population can stop changing
            self._idle += len(costs)
            self._stop_at_a_limit()
        self._recorded = self.evaluations

    def spend(self) -> None:
        """Count one evaluation made some other way, such as that of a loss and its gradient."""
        self.report()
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
            best_costs = costs[best].tolist() if has_front else [cost]
            self._history.append([self.evaluations, *best_costs])
        if has_front or cost < self._record.cost_to_beat:
            self._record.offer(batch, costs)

    def _stop_at_a_limit(self) -> None:
        if self._has_reached_stop_at():
            raise SearchOver("stop_at")
        if not self.evaluations:
            return
        if self.evaluations >= self.limits.evaluations:
            raise SearchOver("evaluations")
        if time.monotonic() >= self.limits.deadline:
            raise SearchOver("time")
        if self.evaluations >= self.limits.stall and self._has_stalled():
            raise SearchOver("stall")
        if self._idle > _MOST_IDLE:
            raise SearchOver("converged")

    def _has_reached_stop_at(self) -> bool:
        if self.limits.stop_at is None:
            return False
        value = self.problem.value(np.array([self.best_cost]))[0]
        return bool(self.problem.weights[0] * (value - self.limits.stop_at) >= 0)

    def _has_stalled(self) -> bool:
        """Tell if the best cost, or a front, gained nothing in the last `stall` evaluations."""
        if self.problem.goals == 1:
            has_skill = self.best_cost < self.problem.plateau
            return has_skill and self.evaluations - self._history[-1][0] >= self.limits.stall
        looked, before = self._last_look
        if self.evaluations - looked < self.limits.stall:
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
        self._record.restore(saved["record"])
        self._last_look = saved["last_look"]
        state: State = saved["optimizer"]
        return state

    def best(self) -> Population:
        return self._record.best()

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
