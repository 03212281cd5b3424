"""Trials: calling a user's function and constraints, and what one call gave."""

import math
import re
import signal
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, unmasked
from toolkit.core.errors import RelayedError, ResourceError, ToolkitError
from toolkit.core.registry.plugin import describe
from toolkit.optimization.space import Parameter, Params, Space

Returned = ArrayLike | Mapping[str, object]
"""A value for each goal, or a dict of the "value", any "constraints", and other outputs."""
Function = Callable[[Params], Returned]
Constraint = Any
"""A function that is met at or below zero, or one of SciPy's constraints."""
NOT_FINITE = "The value is NaN or infinite."
EQUALITY_TOLERANCE = 1e-4
_CONSTRAINT_KEY = re.compile(r"constraints?_?\d*", re.IGNORECASE)
trial_number: ContextVar[int] = ContextVar("trial_number")
"""That of the trial in progress, for a function that keeps files."""


class MistakeError(RelayedError):
    """The function would be misread wherever it was called, so no trial is spent on another try."""


class Trial(NamedTuple):
    """One evaluation. While it is open, it has neither values nor an error."""

    number: int
    """Below zero for one that was given as an earlier trial."""
    genes: Array
    values: tuple[float, ...] = ()
    """One for each goal, with the function's own sign. A failed trial has none."""
    constraints: tuple[float, ...] = ()
    """Each is met at or below zero."""
    error: str = ""
    traceback: str = ""
    outputs: dict[str, Any] | None = None
    is_repeat: bool = False
    """True if it evaluated a point again, to measure noise."""
    asked: Array | None = None
    """The genes that the optimizer asked for, if the trial was made elsewhere."""
    seen: int | None = None
    """In an asynchronous search, how many trials the optimizer knew when it asked for this one."""

    @property
    def violation(self) -> float:
        return sum(excess for excess in self.constraints if excess > 0) if self.constraints else 0

    @property
    def measured_constraints(self) -> int:
        """How many of the constraints came with the value."""
        return sum(bool(_CONSTRAINT_KEY.fullmatch(name)) for name in self.outputs or ())


@dataclass(frozen=True)
class Evaluator:
    """Calls the function and the constraints in this process. It can be sent to workers."""

    function: Function
    space: Space
    constraints: Sequence[Constraint] = ()
    vectorized: bool = False

    def __post_init__(self) -> None:
        functions = [c if callable(c) else _from_scipy(c, self.space) for c in self.constraints]
        object.__setattr__(self, "constraints", functions)

    def __call__(self, numbers: Sequence[int], population: Array) -> Iterator[Trial]:
        functions = self._at_once(population) if self.vectorized else [self.function] * len(numbers)
        yield from map(self._trial, numbers, population, self.space.params(population), functions)

    def _trial(self, number: int, genes: Array, params: Params, function: Function) -> Trial:
        """Call the constraints and then `function`, and keep any exception as a failure."""
        trial_number.set(number)
        constraints: tuple[float, ...] = ()
        try:
            if self.constraints:
                constraints = self._excesses(params)
                if any(map(math.isnan, constraints)):
                    return Trial(number, genes, error="A constraint is NaN.")
            returned = function(fresh(params) if self.space.is_named else params)
            return finished_trial(number, genes, returned, constraints)
        except (ResourceError, MistakeError):
            raise
        except ToolkitError as error:
            return Trial(number, genes, (), constraints, str(error))
        except (Exception, SystemExit) as error:
            if _is_from_a_signal(error):
                raise
            return Trial(number, genes, (), constraints, describe(error), traceback.format_exc())

    def excesses_at(self, genes: Array) -> tuple[float, ...]:
        return self._excesses(self.space.point(genes))

    def _excesses(self, params: Params) -> tuple[float, ...]:
        """Call the constraints. Each gets its own copy of the parameters, which it may edit."""
        excesses: tuple[float, ...] = ()
        for constraint in self.constraints:
            excesses += _as_excesses(constraint(fresh(params)))
        return excesses

    def _at_once(self, population: Array) -> list[Function]:
        """Call a vectorized function, and give each member a function that returns its share."""
        try:
            returned = self.function(fresh(self.space.vectorized_params(population)))
            shares = _split(returned, len(population))
        except (Exception, SystemExit) as error:
            return [partial(answer, error)] * len(population)
        return [partial(answer, share) for share in shares]


def _is_from_a_signal(error: BaseException) -> bool:
    """A handler that exits, as on a scheduler's SIGTERM, means the program and not the trial."""
    if not isinstance(error, SystemExit):
        return False
    handlers = [getattr(signal.getsignal(s), "__code__", None) for s in signal.valid_signals()]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def fresh(value: Any) -> Any:
    """Copy the parameters and the dicts and lists within them, which all trials would share."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) is dict:
        return {k: fresh(part) if type(part) in (dict, list) else part for k, part in value.items()}
    return [fresh(part) if type(part) in (dict, list) else part for part in value]


def _split(returned: Returned, size: int) -> list[Any]:
    """Give each of a vectorized function's points its share of what it returned."""
    goals = returned.get("value") if isinstance(returned, Mapping) else returned
    if isinstance(goals, tuple) and any(hasattr(g, "__array__") and np.ndim(g) for g in goals):
        raise MistakeError(
            "A vectorized function must return a value or a row for each point, and gave a tuple "
            "of arrays. If each is a goal, return np.column_stack of them, and if a point, a list."
        )
    if not isinstance(returned, Mapping):
        values = np.asarray(unmasked(returned), complex if np.iscomplexobj(returned) else float)
        return list(_rows(values, size).tolist())
    outputs: Mapping[str, Any] = returned
    columns = {}
    for name, output in outputs.items():
        if name == "constraints" and isinstance(output, list | tuple):  # an array for each
            output = np.transpose(list(map(unmasked, output))) if output else np.empty((size, 0))
        columns[name] = (
            _rows(np.asarray(unmasked(output)), size) if np.ndim(output) else [output] * size
        )
    return [{name: column[row] for name, column in columns.items()} for row in range(size)]


def _rows(output: Array, size: int) -> Array:
    if output.shape[:1] != (size,):
        # A function that gives a column for each point would be misread on a square batch.
        error = MistakeError if output.shape[1:] == (size,) else ToolkitError
        raise error(
            f"A vectorized function must return a value or a row for each of its {size} points, "
            f"and gave the shape {output.shape}."
        )
    return output


def answer(outcome: Returned | BaseException, params: Params) -> Returned:
    """Stand in for a function whose outcome is already known."""
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def finished_trial(
    number: int, genes: Array, returned: Returned, constraints: tuple[float, ...] = ()
) -> Trial:
    """Read what a function returned. Any constraints in it follow those that are given."""
    if isinstance(returned, float) and not constraints and math.isfinite(returned):
        return Trial(number, genes, (float(returned),))  # which matters to a cheap function
    outputs, value = None, returned
    if isinstance(returned, Mapping):
        outputs = {str(name): _as_output(output) for name, output in returned.items()}
        if "value" not in outputs:
            raise ToolkitError(f'A dict of outputs needs a "value", and this has {list(outputs)}.')
        for name in outputs:
            if name != "constraints" and _CONSTRAINT_KEY.fullmatch(name):
                raise MistakeError(f'Write "constraints", and not "{name}", even for one.')
        value = outputs.pop("value")
        excesses = _as_excesses(outputs.pop("constraints", ()))
        outputs |= {f"constraint_{place}": excess for place, excess in enumerate(excesses)}
        if any(map(math.isnan, excesses)):
            return Trial(number, genes, (), constraints, "A constraint is NaN.", "", outputs)
        constraints += excesses
    if constraints and any(map(math.isnan, constraints)):
        return Trial(number, genes, (), (), "A constraint is NaN.", "", outputs)
    values = as_values(value)
    if not all(map(math.isfinite, values)):
        return Trial(number, genes, (), constraints, NOT_FINITE, "", outputs)
    return Trial(number, genes, values, constraints, "", "", outputs)


def _as_output(output: Any) -> Any:
    """Copy an array or a list, which the function may fill again, and unwrap NumPy's scalars."""
    if hasattr(output, "__array__"):
        array = np.array(unmasked(output))
        return array if array.ndim else array.item()
    return fresh(output) if type(output) in (dict, list) else output


def _as_float(number: Any) -> float:
    """Give NaN for a number that is masked or not real."""
    if isinstance(number, complex | np.complexfloating):
        return math.nan if number.imag else float(number.real)
    return math.nan if number is np.ma.masked else float(number)


def as_values(returned: Any, source: str = "The value") -> tuple[float, ...]:
    """Read a number, or a sequence of them, as a tuple of floats."""
    try:
        is_many = isinstance(returned, tuple | list) or np.ndim(returned) > 0
        values = tuple(map(_as_float, returned if is_many else [returned]))
    except (TypeError, ValueError):
        values = ()
    if not values:
        raise ToolkitError(
            f"{source} must be a number or a tuple of numbers, not {returned!r}. "
            "NaN marks a failed trial."
        )
    return values


def check_count_of_values(count: int, earlier: int) -> None:
    if earlier and count != earlier:
        raise MistakeError(
            f"There must always be as many values: there were {earlier}, and then {count}. "
            "For a failed trial, give NaN for each."
        )


def _as_excesses(returned: Any) -> tuple[float, ...]:
    if isinstance(returned, float):
        return (float(returned),)
    if isinstance(returned, Mapping):
        returned = list(returned.values())
    parts = returned if isinstance(returned, list | tuple) else np.ravel(returned)
    if any(isinstance(part, bool | np.bool_) for part in parts):
        raise MistakeError(
            "A constraint gave true or false. It must give a number that is at or below zero where "
            "it is met: for x >= 1, return 1 - x."
        )
    return as_values(parts, "A constraint") if len(parts) else ()


def as_constraints(given: object) -> list[Constraint]:
    """List one constraint, several or none."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def _from_scipy(constraint: object, space: Space) -> Function:
    from scipy.optimize import LinearConstraint, NonlinearConstraint  # too slow for each worker

    match constraint:
        case {"type": "ineq" | "eq" as kind, "fun": function} if isinstance(constraint, Mapping):
            arguments = constraint.get("args", ())
            measure = lambda params: function(params, *arguments)  # noqa: E731
            low, high = 0, math.inf if kind == "ineq" else 0
        case LinearConstraint(A=matrix, lb=low, ub=high):
            names = _columns(matrix.shape[1], space)
            measure = lambda p: matrix @ ([p[k] for k in names] if space.is_named else p)  # noqa: E731
        case NonlinearConstraint(fun=measure, lb=low, ub=high):
            pass
        case _:
            raise ToolkitError(f"A constraint is a function or one of SciPy's, not {constraint!r}.")
    size = np.where(np.equal(low, 0), 1, np.minimum(np.abs(low), 1))
    slack = np.where(np.equal(low, high), EQUALITY_TOLERANCE * size, 0)
    return partial(_excess, measure, low - slack, high + slack)


def _columns(count: int, space: Space) -> list[str]:
    """Name the columns of a `LinearConstraint`: the searched parameters, or the fixed ones too."""
    numeric = [k for k, v in space.declared.items() if isinstance(v, Parameter | Real)]
    for names in (list(space.parameters), numeric):
        if len(names) == count:
            return names
    raise ToolkitError(
        f"A LinearConstraint has {count} columns. It needs one for each of {list(space.parameters)}"
        ", in that order, with or without all the fixed numbers in their places."
    )


def _excess(measure: Function, low: ArrayLike, high: ArrayLike, params: Params) -> Array:
    values, low, high = np.broadcast_arrays(_as_excesses(measure(params)), low, high)
    return np.concatenate([(low - values)[np.isfinite(low)], (values - high)[np.isfinite(high)]])
