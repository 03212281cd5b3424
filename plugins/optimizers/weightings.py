"""Ways to weight members: Stelmach's eight, the exact optimum, and forward selection."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from toolkit import (
    Array,
    EqualWeights,
    Errors,
    ErrorScore,
    ModelProblem,
    Optimizer,
    Problem,
    Search,
    Task,
    ToolkitError,
    configure,
)

from . import convex
from .genetic import BinaryGa, even_bounds

_MEMBERS = frozenset({"members"})


class Weighting(Optimizer):
    """Weights that follow from the members' predictions without a search."""

    needs = _MEMBERS

    def weights(self, task: Task) -> Array:
        raise NotImplementedError

    def search(self, search: Search) -> None:
        weights = self.weights(cast(ModelProblem, search.problem).task)
        search.propose(weights / weights.sum())


def _member_errors(task: Task, score: str) -> Array:
    return np.asarray(configure("fitness", score)(Errors(task.y, task.X.T, task.weights)))


def _inverse(errors: Array) -> Array:
    """1/error. Perfect members share all the weight; undefined errors give equal weights."""
    if np.isnan(errors).any():
        return np.ones(len(errors))
    return np.asarray(errors.min() / errors if errors.all() else 1.0 * (errors == 0))


class W1(EqualWeights):
    """Equal weights: the plain mean."""

    name = "w1"


class W2(Weighting):
    """Weights in proportion to 1 / MAPE."""

    name = "w2"

    def weights(self, task: Task) -> Array:
        return _inverse(_member_errors(task, "mape"))


class W3(Weighting):
    """Weights in proportion to max(SE) / SE - 1, so that the worst member gets none."""

    name = "w3"

    def weights(self, task: Task) -> Array:
        errors = _member_errors(task, "se")
        if not errors.all() or np.ptp(errors) <= 1e-12 * errors.max():  # equal, but for rounding
            return _inverse(errors)
        return np.asarray(errors.max() / errors - 1)


class W4(Weighting):
    """Weights in proportion to 1 / SE."""

    name = "w4"

    def weights(self, task: Task) -> Array:
        return _inverse(_member_errors(task, "se"))


class Exact(Weighting):
    """The optimum for a score that implies a loss. For events, the least Brier score."""

    name = "exact"

    def check_fitness(self, fitness: object) -> None:
        if isinstance(fitness, ErrorScore) and not fitness.implied_loss:
            raise ToolkitError(
                f"The optimizer exact needs a score that declares its loss, and {fitness.name} "
                "does not. Use greedy, cma or ga."
            )

    def weights(self, task: Task) -> Array:
        return convex.optimal_weights(task)


@dataclass(frozen=True, kw_only=True)
class Shrunk(Weighting):
    """The optimum, drawn toward equal weights where the rows are too few to tell members apart."""

    name = "shrunk"

    strength: float = 50.0
    """The prior's precision: 1 / the variance of a weight around the equal share."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("strength", 0)

    def search(self, search: Search) -> None:
        fitness = cast(ModelProblem, search.problem).task.objective.fitness
        if isinstance(fitness, ErrorScore) and not fitness.implied_loss:
            return Greedy().search(search)  # there is no optimum to solve for
        return super().search(search)

    def weights(self, task: Task) -> Array:
        return convex.shrunk_weights(task, self.strength)


@dataclass(frozen=True, kw_only=True)
class Greedy(Optimizer):
    """Forward selection with replacement, keeping the best ensemble on the way."""

    name = "greedy"
    needs = _MEMBERS

    rounds: int = 25

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("rounds", 1)

    def search(self, search: Search) -> None:
        additions = np.eye(len(search.problem.lower))
        picks = np.zeros(len(additions))
        for size in range(1, self.rounds + 1):
            picks += additions[search.evaluate((picks + additions) / size).argmin()]


@dataclass(frozen=True, kw_only=True)
class RangedGa(BinaryGa):
    """`binary-ga` with each weight between `low` and `high` before they are normalised."""

    needs = _MEMBERS

    name: str = field(repr=False)
    low: float = field(repr=False)
    high: float = field(repr=False)

    @property
    def summary(self) -> str:
        return f"binary-ga with weights from {self.low} to {self.high}."

    def gene_bounds(self, problem: Problem) -> tuple[Array, Array]:
        return even_bounds(self.low / self.high, 1.0, len(problem.lower))


PRESETS = [
    RangedGa(name="ga1", low=0, high=32),
    RangedGa(name="ga2", low=1, high=32),
    RangedGa(name="ga3", low=10, high=42),
    RangedGa(name="ga4", low=32, high=64),
]
