"""A plain DEAP loop within a search, which is what `Search.toolbox` serves."""

import random
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import numpy as np

from toolkit.core.errors import ToolkitError
from toolkit.core.search.driver import Population, Search
from toolkit.core.search.problem import Genes, as_genes, make_toolbox

_NO_POOL = "A search's toolbox works in no pool. Keep its map, which uses the search's own cores."


class DeapLoop:
    """Evaluates individuals through a search, and works out where the generations end.

    A generation is one call of `map`, or all that `evaluate` is given between two random draws.
    """

    def __init__(self, search: Search) -> None:
        self._search, self._thread = search, threading.get_ident()
        self._unrecorded: list[Population] = []
        self._draws: object = None
        # It minimises on every problem, so that a loop that is right on one is right on all.
        self.toolbox = make_toolbox(search.problem, search.evaluate, (-1.0,) * search.problem.goals)
        self.toolbox.register("evaluate", self.evaluate)
        self.toolbox.register("map", self.map)

    def evaluate(self, member: Genes) -> tuple[float, ...]:
        if self._draws != self._state_of_generators():
            self.end_generation()
        (values,) = self._values([member])
        self._draws = self._state_of_generators()
        return values

    def map(self, function: Callable[..., object], *iterables: Iterable[Genes]) -> Sequence[object]:
        if getattr(function, "func", None) != self.evaluate:  # another, or decorated
            return list(map(function, *iterables))
        self.end_generation()
        members: list[Genes] = list(*iterables)
        values = self._values(members) if members else []
        self.end_generation()
        return values

    def end_generation(self) -> None:
        if self._unrecorded:
            genes, costs = map(np.concatenate, zip(*self._unrecorded, strict=True))
            self._unrecorded = []
            if costs.ndim > 1:  # these are only the offspring, and must not replace the front
                genes, costs = self._search.best()
            self._search.outside(self._search.record, genes.copy, costs)

    def _values(self, members: Sequence[Genes]) -> list[tuple[float, ...]]:
        if threading.get_ident() != self._thread:
            raise ToolkitError(_NO_POOL)
        problem = self._search.problem
        genes = as_genes(members, len(problem.lower))
        if self._search.keeps_bounds:  # most of DEAP's operators know nothing of them
            given, genes = genes, genes.clip(problem.lower, problem.upper)
            for row, place in np.argwhere(genes != given).tolist():
                if hasattr(members[row], "fitness"):
                    members[row][place] = genes[row, place].item()
        costs = self._search.evaluate(genes)
        self._unrecorded.append(Population(genes, costs))
        # A class from `creator` has one direction for all problems, so the values follow it.
        weights = members[0].fitness.weights if hasattr(members[0], "fitness") else -1.0
        return list(map(tuple, (-costs.reshape(len(genes), -1) * np.sign(weights)).tolist()))

    def _state_of_generators(self) -> object:
        _, key, position, *_ = np.random.get_state()  # noqa: NPY002
        return random.getstate(), key[0], position, self._search.rng.bit_generator.state

    def __reduce__(self) -> NoReturn:
        raise ToolkitError(_NO_POOL)
