"""Ways to weight members: Stelmach's eight, the exact optimum, and forward selection."""

from dataclasses import dataclass, field
from typing import Annotated, cast

import numpy as np
from scipy.optimize import linprog, nnls

from toolkit import (
    Array,
    EqualWeights,
    Errors,
    ErrorScore,
    ModelProblem,
    Optimizer,
    Pinball,
    Problem,
    Search,
    Task,
    ToolkitError,
    Within,
    configure,
)

from .genetic import BinaryGa, even_bounds

_MEMBERS = frozenset({"members"})

_REWEIGHTINGS = 30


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
        return optimal_weights(task)


@dataclass(frozen=True, kw_only=True)
class Shrunk(Weighting):
    """The optimum, drawn toward equal weights where the rows are too few to tell members apart."""

    name = "shrunk"

    strength: Annotated[float, Within(0)] = 50.0
    """The prior's precision: 1 / the variance of a weight around the equal share."""

    def search(self, search: Search) -> None:
        fitness = cast(ModelProblem, search.problem).task.objective.fitness
        if isinstance(fitness, ErrorScore) and not fitness.implied_loss:
            return Greedy().search(search)  # there is no optimum to solve for
        return super().search(search)

    def weights(self, task: Task) -> Array:
        return _shrunk_weights(task, self.strength)


@dataclass(frozen=True, kw_only=True)
class Greedy(Optimizer):
    """Forward selection with replacement, keeping the best ensemble on the way."""

    name = "greedy"
    needs = _MEMBERS

    rounds: Annotated[int, Within(1)] = 25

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


# Exact weights for a blend: non-negative, summing to one, with the least error.


def _triangle(residuals: Array) -> Array:
    """A matrix with no more rows than members, and the same ‖Rw‖ for every w."""
    return np.asarray(np.linalg.qr(residuals, mode="r"))


def _least_square_weights(residuals: Array) -> Array:
    """The weights that minimise ‖Rw‖.

    Non-negative least squares on ‖Ru‖² + (Σu - 1)² finds a multiple of them: for u = s·w the
    best s leaves q / (1 + q), where q = ‖Rw‖², and that rises with q.
    """
    members = residuals.shape[1]
    factor = _triangle(residuals)
    norms = np.linalg.norm(factor, axis=0)
    if not norms.all():
        return np.asarray((norms == 0) / np.count_nonzero(norms == 0))
    system = np.vstack([factor / norms.min(), np.ones(members)])
    target = np.append(np.zeros(len(factor)), 1)
    multiple, _ = nnls(system, target, maxiter=100 * members)
    return np.asarray(multiple / multiple.sum())


def _least_pinball_weights(residuals: Array, shares: Array, level: float | Array) -> Array:
    """The weights that minimise the pinball loss of Rw: at the median, Σ shares·|Rw|.

    The linear programme is solved in its dual form, which has a constraint for each member rather
    than for each row: maximise t with t ≤ Rᵀu and each u between the loss's two slopes. The weights
    are its multipliers.
    """
    scaled = residuals * shares[:, np.newaxis]
    scaled /= np.abs(scaled).mean() or 1.0
    rows, members = scaled.shape
    solution = linprog(
        c=np.append(np.zeros(rows), -1),
        A_ub=np.column_stack([-scaled.T, np.ones(members)]),
        b_ub=np.zeros(members),
        bounds=np.vstack(
            [np.tile([0, 2], (rows, 1)) - 2 * np.reshape(level, (-1, 1)), [-np.inf, np.inf]]
        ),
        method="highs-ipm" if rows > 5_000 else "highs",
    )
    if not solution.success:
        raise RuntimeError(solution.message)
    weights = np.maximum(-solution.ineqlin.marginals, 0)
    return np.asarray(weights / weights.sum())


def optimal_weights(task: Task) -> Array:
    """The optimum for the score's loss. For a score that implies none, the least squares."""
    residuals, shares = task.X - task.y[:, np.newaxis], _row_shares(task)
    loss = task.objective.fitness.implied_loss
    if isinstance(loss, Pinball):
        return _least_pinball_weights(residuals, shares, loss.level)
    return _least_square_weights(residuals * np.sqrt(shares)[:, np.newaxis])


def _shrunk_weights(task: Task, strength: float) -> Array:
    """The most probable weights under a normal prior around equal ones.

    Pinball losses are handled as reweighted squares.
    """
    residuals, shares = task.X - task.y[:, np.newaxis], _row_shares(task)
    members = residuals.shape[1]
    effective_rows = len(task.y) / np.mean(task.relative_weights**2)
    from_equal, emphasis = np.eye(members) - 1 / members, shares
    loss = task.objective.fitness.implied_loss
    level = loss.level if isinstance(loss, Pinball) else None
    units = (loss or task.target.loss).shares(task.y)
    for _ in range(1 if level is None else _REWEIGHTINGS):
        factor = _triangle(residuals * np.sqrt(emphasis)[:, np.newaxis])
        noise = np.linalg.norm(factor @ _least_square_weights(factor))
        prior = noise * np.sqrt(strength / effective_rows) * from_equal
        weights = _least_square_weights(np.vstack([factor, prior]))
        if level is not None:
            errors = residuals @ weights * units  # relative, for a relative loss
            sizes = np.maximum(np.abs(errors), np.abs(errors).mean() / 10 or 1.0)
            emphasis = shares * units * np.abs((errors > 0) - level) / sizes
    return weights


def _row_shares(task: Task) -> Array:
    loss = task.objective.fitness.implied_loss or task.target.loss
    return np.asarray(task.relative_weights * loss.shares(task.y))
