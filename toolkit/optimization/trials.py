"""Trials: calling a user's function and constraints, and what one call gave."""

import math
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.registry.plugin import describe
from toolkit.core.runs.executor import Aborted, Executor, Pool
from toolkit.optimization.space import Params, Space

Function = Callable[[Params], ArrayLike]
NOT_FINITE = "The value is NaN or infinite."
trial_number: ContextVar[int] = ContextVar("trial_number")
"""That of the trial in progress, for a function that keeps files."""


class Trial(NamedTuple):
    number: int
    genes: Array
    values: tuple[float, ...] = ()
    """One for each goal, with the function's own sign. A failed trial has none."""
    constraints: tuple[float, ...] = ()
    """Each is met at or below zero."""
    error: str = ""
    traceback: str = ""
    is_repeat: bool = False
    """True if it evaluated the best point again, to measure noise."""

    @property
    def violation(self) -> float:
        return sum(excess for excess in self.constraints if excess > 0) if self.constraints else 0


TrialMaker = Callable[[Sequence[int], Array], Iterable[Trial]]
"""From the numbers and genes of new trials to those trials, in the order in which they finish."""
_Share = tuple[Sequence[int], Array]
"""The numbers and genes of the trials that one worker makes in one call."""


@dataclass(frozen=True)
class Evaluator:
    """The `TrialMaker` that calls the function in this process. It can be sent to workers."""

    function: Function
    space: Space
    constraints: Sequence[Function] = ()
    vectorized: bool = False

    def __call__(self, numbers: Sequence[int], population: Array) -> Iterator[Trial]:
        functions = self._at_once(population) if self.vectorized else [self.function] * len(numbers)
        yield from map(self.trial, numbers, population, self.space.params(population), functions)

    @contextmanager
    def running_on(self, executor: Executor) -> Iterator[tuple[TrialMaker, int]]:
        """Give what makes the trials, and how many it makes at once."""
        if executor.in_this_process:  # where a whole population is decoded at once
            yield self, 1
            return
        with closing(executor.start(self._make_share)) as pool:
            yield partial(self._in_pool, pool), pool.workers

    def _make_share(self, share: _Share) -> list[Trial]:
        return list(self(*share))

    def _in_pool(
        self, pool: Pool[_Share, list[Trial]], numbers: Sequence[int], population: Array
    ) -> Iterator[Trial]:
        parts = min(pool.workers, len(numbers)) if self.vectorized else len(numbers)
        shares = [
            ([numbers[row] for row in rows], population[rows])
            for rows in np.array_split(np.arange(len(numbers)), parts)
        ]
        for share, outcome in pool.map(shares):
            if isinstance(outcome, Aborted):
                for number, genes in zip(*share, strict=True):
                    yield Trial(number, genes, error=outcome.reason)
            else:
                yield from outcome

    def trial(self, number: int, genes: Array, params: Params, function: Function) -> Trial:
        """Call the constraints and then `function`, and keep any exception as a failure."""
        trial_number.set(number)
        constraints: tuple[float, ...] = ()
        try:
            for constraint in self.constraints:
                constraints += as_values(constraint(params), "A constraint")
            if any(map(math.isnan, constraints)):
                return Trial(number, genes, error="A constraint is NaN.")
            values = as_values(function(params))
        except ResourceError:
            raise
        except ToolkitError as error:
            return Trial(number, genes, (), constraints, str(error))
        except Exception as error:
            return Trial(number, genes, (), constraints, describe(error), traceback.format_exc())
        if not all(map(math.isfinite, values)):
            return Trial(number, genes, (), constraints, NOT_FINITE)
        return Trial(number, genes, values, constraints)

    def _at_once(self, population: Array) -> list[Function]:
        """Call a vectorized function, and give each member a function that returns its share."""
        params = self.space.vectorized_params(population)
        try:
            values = np.asarray(self.function(params), dtype=float)
            if values.shape[:1] != population.shape[:1]:
                raise ToolkitError(
                    f"A vectorized function must return a value or a row for each of its "
                    f"{len(population)} points, and gave the shape {values.shape}."
                )
        except Exception as error:
            return [partial(answer, error)] * len(population)
        return [partial(answer, value) for value in values.tolist()]


def answer(outcome: ArrayLike | Exception, params: Params) -> ArrayLike:
    """Stand in for a function whose outcome is already known."""
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def as_values(returned: Any, source: str = "The function") -> tuple[float, ...]:
    """Read a number, or a sequence of them, as a tuple of floats."""
    if isinstance(returned, float):
        return (float(returned),)
    try:
        is_many = isinstance(returned, tuple | list) or np.ndim(returned) > 0
        values = tuple(map(float, returned if is_many else [returned]))
    except (TypeError, ValueError):
        values = ()
    if not values:
        raise ToolkitError(
            f"{source} must return a number or a tuple of numbers, not {returned!r}."
        )
    return values


def as_constraints(given: object) -> list[Function]:
    """Turn one constraint or a list, as functions or SciPy's, into functions met at or below 0."""
    if given is None:
        return []
    constraints = given if isinstance(given, list | tuple) else [given]
    return [
        constraint if callable(constraint) else _from_scipy(constraint)
        for constraint in constraints
    ]


def _from_scipy(constraint: object) -> Function:
    from scipy.optimize import LinearConstraint, NonlinearConstraint  # too slow for each worker

    match constraint:
        case {"type": "ineq" | "eq" as kind, "fun": function} if isinstance(constraint, Mapping):
            arguments = constraint.get("args", ())
            measure = lambda params: function(params, *arguments)  # noqa: E731
            low, high = 0, math.inf if kind == "ineq" else 0
        case LinearConstraint(A=matrix, lb=low, ub=high):
            measure = lambda p: matrix @ (list(p.values()) if isinstance(p, dict) else p)  # noqa: E731
        case NonlinearConstraint(fun=measure, lb=low, ub=high):
            pass
        case _:
            raise ToolkitError(f"A constraint is a function or one of SciPy's, not {constraint!r}.")
    if np.any(np.equal(low, high)):
        raise ToolkitError(
            "A search cannot land exactly on an equality constraint. Work out one parameter from "
            "the others, or allow a tolerance on each side."
        )
    return partial(_excess, measure, low, high)


def _excess(measure: Function, low: ArrayLike, high: ArrayLike, params: Params) -> Array:
    values, low, high = np.broadcast_arrays(np.ravel(measure(params)), low, high)
    return np.concatenate([(low - values)[np.isfinite(low)], (values - high)[np.isfinite(high)]])
