"""The two sorts of optimizer."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from functools import partial
from types import NoneType
from typing import Annotated, ClassVar, Self

import numpy as np

from toolkit.core.arrays import Array, State
from toolkit.core.errors import ToolkitError
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.plugin import Plugin, Within, blame
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.search.driver import Limits, Progress, Result, Search
from toolkit.core.search.problem import Problem, SearchOver

Seed = int | Sequence[int] | np.random.SeedSequence | None
_NEEDS = {"gradient": "a gradient", "members": "member predictions to weight"}


class Aim(Enum):
    """What an optimizer makes best: the whole rule, the ranking alone, or a smooth loss."""

    RULE = auto()
    """The score, of the parameters and the decision together."""
    RANKING = auto()
    """The score, with the decision left to be solved exactly afterwards."""
    LOSS = auto()
    """The target's loss, so that outputs keep their meaning: log-odds give probabilities."""


@dataclass(frozen=True, kw_only=True)
class Optimizer(Plugin):
    """A search algorithm. A subclass defines `search`, and the driver keeps the limits.

    Parameters
    ----------
    evaluations : int, optional
    seconds : float, optional
    stall : int, optional
        Stop after this many evaluations without improvement.
    stop_at : float, optional
        Stop once the best value is at least as good as this.
    callback : callable, optional
        Given the `Progress` after each generation or batch. `StopIteration` ends the search.
    """

    kind = "optimizer"
    needs: ClassVar[frozenset[str]] = frozenset()
    keeps_bounds: ClassVar[bool] = True
    resumable: ClassVar[bool] = False
    aim: ClassVar[Aim] = Aim.RULE
    gives_way: ClassVar[bool] = False
    """True if a model's usual optimizer, where it has one, should be used in its place."""
    finds_fronts: ClassVar[bool] = False
    """True if it takes several goals at once, for which each candidate has a row of costs."""

    evaluations: Annotated[int, Within(1)] | None = None
    seconds: Annotated[float, Within(0)] | None = None
    stall: Annotated[int, Within(1)] | None = None
    stop_at: Annotated[float, Within(-math.inf)] | None = None
    callback: Callable[[Progress], object] | None = field(default=None, repr=False, compare=False)

    def configured(self, **options: object) -> Self:
        """Copy it with some options changed. A stated budget lifts the default `generations`."""
        if options.get("evaluations") or options.get("seconds"):
            for option in fields(self):
                types, _ = self._declarations()[option.name]
                can_be_lifted = option.name == "generations" and NoneType in types
                if can_be_lifted and getattr(self, option.name) == option.default:
                    options.setdefault(option.name, None)
        return super().configured(**options)

    def watched(self, callback: object) -> Self:
        """Copy it with a callback, unless that is None."""
        if callback is None:
            return self
        if not callable(callback):
            raise ToolkitError(f"callback must be a function of the progress, not {callback!r}.")
        return replace(self, callback=callback)

    def search(self, search: Search) -> None:
        """Call `search.evaluate`, `submit` or `propose`, with `search.rng`; or use `toolbox`."""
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
        if goals > 1 and self.stop_at is not None:
            raise ToolkitError(f"stop_at is for one goal, and here there are {goals}.")
        if goals > 1 and not self.finds_fronts:
            raise ToolkitError(
                f"The optimizer {self.name} pursues one goal, and here there are {goals}. "
                f"These find a front of several: {', '.join(front_finders())}."
            )

    def needs_budget(self, problem: Problem) -> bool:
        """Tell whether it would search for ever, and so gets a default budget."""
        return False

    def budget(self, problem: Problem) -> float:
        """Give the most evaluations that it may make, which may be infinite."""
        if self.evaluations is None and self.seconds is None and self.needs_budget(problem):
            return min(1000 * len(problem.lower), 100_000)
        return self.evaluations or math.inf

    def solve(
        self,
        problem: Problem,
        seed: Seed = 0,
        deadline: float = math.inf,
        checkpoint: Checkpoint | None = None,
    ) -> Result:
        checkpoint = checkpoint.part("search") if checkpoint and self.resumable else None
        limits, rng = self.limits(problem, deadline), np.random.default_rng(seed)
        search = Search(problem, limits, rng, checkpoint, self.check_goals)
        self.drive(search)
        with blame(self.kind, self.name):
            return search.result()

    def limits(self, problem: Problem, deadline: float = math.inf) -> Limits:
        """Give the limits of a search that starts now."""
        if self.seconds is not None:
            deadline = min(deadline, time.monotonic() + self.seconds)
        stall = self.stall or math.inf
        return Limits(self.budget(problem), deadline, stall, self.stop_at, self.callback)

    def drive(self, search: Search) -> None:
        """Run a search until it finishes or reaches a limit."""
        search.keeps_bounds = self.keeps_bounds
        try:
            with blame(self.kind, self.name), search.at_exit:
                self.search(search)
        except SearchOver as over:
            search.stop_reason = str(over)
        if search.failure is None:
            with suppress(SearchOver):
                search.report()
        if search.failure is not None:
            raise search.failure


def front_finders() -> list[str]:
    """List the names of the optimizers that take several goals."""
    entries = catalogue.entries("optimizer").values()
    return [
        entry.name for entry in entries if entry.plugin.finds_fronts and not entry.plugin.gives_way
    ]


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
    """An optimizer that works in generations, and so can resume.

    A subclass defines `start`, `ask` and `tell`, over a state of arrays.

    Parameters
    ----------
    evaluations, seconds, stall
        As for `Optimizer`.
    generations : int or None
        None goes on until another limit, and starts again whenever it converges.
    """

    resumable = True

    generations: Annotated[int, Within(1)] | None = 100

    def needs_budget(self, problem: Problem) -> bool:
        return self.generations is None

    def start(self, problem: Problem, rng: np.random.Generator) -> State:
        raise NotImplementedError("it does not define start()")

    def ask(self, state: State, problem: Problem, rng: np.random.Generator) -> Array:
        """Give the next candidates. It may note in `state` what `tell` will need."""
        raise NotImplementedError("it does not define ask()")

    def tell(self, state: State, population: Array, costs: Array) -> State:
        """Give the next state. Set its "converged" to end the search."""
        raise NotImplementedError("it does not define tell()")

    def survivors(self, state: State, problem: Problem) -> tuple[Callable[[], Array], Array] | None:
        """Give `Search.record` the generation, if it is not the candidates last asked for."""
        return None

    def search(self, search: Search) -> None:
        saved = search.restore()
        if saved:
            self.evolve(search, saved["state"], saved["generation"])
        else:
            self.evolve(search, self.start(search.problem, search.rng))

    def evolve(self, search: Search, state: State, generation: int = 0) -> None:
        while generation < (self.generations or math.inf):
            if state.get("converged"):
                if self.generations:
                    break
                state = self.start(search.problem, search.rng)
            population = self.ask(state, search.problem, search.rng)
            costs = search.evaluate(population)
            state = self.tell(state, population, costs)
            asked = partial(np.array, population, dtype=np.float64, ndmin=2), costs
            search.record(*self.survivors(state, search.problem) or asked)
            generation += 1
            search.save({"state": state, "generation": generation})
        search.stop_reason = "converged" if state.get("converged") else "generations"
