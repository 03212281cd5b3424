"""The two sorts of optimizer, and `optimize` for any function."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from toolkit.arrays import Array, State
from toolkit.errors import ToolkitError
from toolkit.registry.catalogue import catalogue, configure
from toolkit.registry.plugin import Plugin, blame
from toolkit.search.checkpoints import Checkpoint
from toolkit.search.driver import Limits, Result, Search, SearchOver
from toolkit.search.problem import FunctionProblem, Problem
from toolkit.threads import using_threads

_NEEDS = {"gradient": "a gradient", "members": "member predictions to weight"}


class Aim(Enum):
    """What an optimizer makes best."""

    RULE = auto()
    """The score, of the parameters and the decision together."""
    RANKING = auto()
    """The score, with the decision left to be solved exactly afterwards."""
    LOSS = auto()
    """The target's loss, so that outputs keep their meaning: log-odds give probabilities."""


@dataclass(frozen=True, kw_only=True)
class Optimizer(Plugin):
    """Define `search`. The three limits are kept by the driver, for every optimizer."""

    kind = "optimizer"
    needs: ClassVar[frozenset[str]] = frozenset()
    keeps_bounds: ClassVar[bool] = True
    resumable: ClassVar[bool] = False
    aim: ClassVar[Aim] = Aim.RULE
    gives_way: ClassVar[bool] = False
    """True if a model's usual optimizer, where it has one, should be used in its place."""
    finds_fronts: ClassVar[bool] = False
    """True if it takes several goals at once, for which each candidate has a row of costs."""

    evaluations: int | None = None
    seconds: float | None = None
    stall: int | None = None
    """Stop after this many evaluations without improvement."""

    def __post_init__(self) -> None:
        self.check_range("evaluations", 1)
        self.check_range("seconds", 0)
        self.check_range("stall", 1)

    def search(self, search: Search) -> None:
        """Call `search.evaluate` or `search.propose`, and draw only from `search.rng`."""
        raise NotImplementedError("it does not define search()")

    def check_fitness(self, fitness: object) -> None:
        """Raise a `ToolkitError` for a score that this optimizer cannot work on."""

    def check_offers(self, offers: frozenset[str], owner: str) -> None:
        if lacking := sorted(self.needs - offers):
            entries = catalogue.entries("optimizer").values()
            fitting = ", ".join(entry.name for entry in entries if entry.plugin.needs <= offers)
            raise ToolkitError(
                f"The optimizer {self.name} needs {_NEEDS.get(lacking[0], lacking[0])}, which "
                f"{owner} does not offer. These fit it: {fitting}."
            )

    def check_goals(self, goals: int) -> None:
        if goals > 1 and not self.finds_fronts:
            raise ToolkitError(
                f"The optimizer {self.name} pursues one goal, and here there are {goals}. "
                f"These find a front of several: {', '.join(front_finders())}."
            )

    def solve(
        self,
        problem: Problem,
        seed: Any = 0,
        deadline: float = math.inf,
        checkpoint: Checkpoint | None = None,
    ) -> Result:
        if self.seconds is not None:
            deadline = min(deadline, time.monotonic() + self.seconds)
        limits = Limits(self.evaluations or math.inf, deadline, self.stall or math.inf)
        checkpoint = checkpoint.part("search") if checkpoint and self.resumable else None
        search = Search(problem, limits, np.random.default_rng(seed), checkpoint, self.check_goals)
        with blame(self.kind, self.name):
            with suppress(SearchOver):
                self.search(search)
            if search.failure is None:
                return search.result()
        raise search.failure


def front_finders() -> list[str]:
    """The names of the optimizers that take several goals."""
    entries = catalogue.entries("optimizer").values()
    return [each.name for each in entries if each.plugin.finds_fronts]


@dataclass(frozen=True, kw_only=True, eq=False)
class Given(Optimizer):
    """Takes candidates that were found elsewhere, and searches no further."""

    name = "given"
    keeps_bounds = False
    finds_fronts = True

    genes: Array = field(repr=False)

    def search(self, search: Search) -> None:
        search.evaluate(self.genes)


@dataclass(frozen=True, kw_only=True)
class PopulationOptimizer(Optimizer):
    """Define `start`, `ask` and `tell` over a state of arrays, and resuming comes free."""

    resumable = True

    generations: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("generations", 1)

    def start(self, problem: Problem, rng: np.random.Generator) -> State:
        raise NotImplementedError("it does not define start()")

    def ask(self, state: State, problem: Problem, rng: np.random.Generator) -> Array:
        """The next candidates. It may note in `state` what `tell` will need."""
        raise NotImplementedError("it does not define ask()")

    def tell(self, state: State, population: Array, costs: Array) -> State:
        """The next state. Set its "converged" to end the search."""
        raise NotImplementedError("it does not define tell()")

    def survivors(self, state: State, problem: Problem) -> tuple[Callable[[], Array], Array] | None:
        """For `Search.record`, where a generation is not just the candidates last asked for."""
        return None

    def search(self, search: Search) -> None:
        saved = search.restore()
        if saved:
            self.evolve(search, saved["state"], saved["generation"])
        else:
            self.evolve(search, self.start(search.problem, search.rng))

    def evolve(self, search: Search, state: State, generation: int = 0) -> None:
        while generation < self.generations and not state.get("converged"):
            population = self.ask(state, search.problem, search.rng)
            costs = search.evaluate(population)
            state = self.tell(state, population, costs)
            asked = partial(np.array, population, dtype=np.float64, ndmin=2), costs
            search.record(*self.survivors(state, search.problem) or asked)
            generation += 1
            search.save({"state": state, "generation": generation})
        search.stop_reason = "converged" if state.get("converged") else "generations"


def optimize(
    function: Callable[[Array], Any], bounds: ArrayLike, optimizer: Any = "ga", seed: int = 0
) -> Result:
    """Minimise a function of one vector, within one (low, high) pair for each variable.

    A function that returns a tuple has several goals, and its result has a `front`.
    """
    chosen: Optimizer = configure("optimizer", optimizer)
    problem = FunctionProblem(function, bounds)
    chosen.check_offers(problem.offers, "a plain function")
    with using_threads(None):
        return chosen.solve(problem, seed)
