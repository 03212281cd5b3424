"""Trials: what one call of a user's function gave, and the log from which a search resumes."""

import inspect
import json
import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.registry.plugin import describe
from toolkit.core.runs.archive import Format
from toolkit.core.runs.executor import Aborted, Executor, Pool
from toolkit.core.search.problem import Plan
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
        return sum(each for each in self.constraints if each > 0) if self.constraints else 0


Runner = Callable[[Sequence[int], Array], Iterable[Trial]]
"""From the numbers and genes of new trials to those trials, in the order in which they finish."""
_Share = tuple[Sequence[int], Array]
"""The numbers and genes of the trials that one worker makes in one call."""


@dataclass(frozen=True)
class Evaluator:
    """The `Runner` that calls the function in this process. Other runners send it to workers."""

    function: Function
    space: Space
    constraints: Sequence[Function] = ()
    vectorized: bool = False

    def __call__(self, numbers: Sequence[int], population: Array) -> Iterator[Trial]:
        functions = self._at_once(population) if self.vectorized else [self.function] * len(numbers)
        yield from map(self.trial, numbers, population, self.space.params(population), functions)

    @contextmanager
    def running_on(self, executor: Executor) -> Iterator[tuple[Runner, int]]:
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
        space = self.space
        params = (space.declared | space.columns(population)) if space.is_named else None
        try:
            values = np.asarray(self.function(params or space.decode(population)), dtype=float)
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
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [each if callable(each) else _from_scipy(each) for each in listed]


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


# The trial log: a line of JSON for each finished trial, from which a search resumes.
#
# A search depends only on its seed and on the values that it is told. So it resumes by running
# again from the start, with the log answering for the function.


_FORMAT = Format("toolkit-trials")


class Header(NamedTuple):
    problem: dict[str, str]
    """What a resumed search must share with the first, as text by name."""
    fingerprint: str
    plan: Plan


class TrialLog:
    """Held by one search at a time. `header` is that of the search that began the log."""

    def __init__(self, folder: Path, header: Header) -> None:
        self.folder, self.header = folder, header
        self.trials: list[Trial] = []
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(folder / ".trials.lock", thread_local=False)
            self._lock.acquire(timeout=0)
            self._file = (folder / "trials.jsonl").open("a+b", buffering=0)
        except Timeout as error:
            raise ToolkitError(f"Another search is already running in {folder}.") from error
        except OSError as error:
            raise ToolkitError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
        try:
            self._read()
            _refuse_changes(self.header.problem, header.problem, folder)
        except BaseException:
            self.close()
            raise

    def _read(self) -> None:
        self._file.seek(0)
        content = self._file.read()
        *lines, unfinished = content.split(b"\n")
        try:
            if len(lines) < 2:  # no trial is lost by starting afresh
                self.clear()
                return
            first, *rest = map(json.loads, lines)
            _FORMAT.refuse_newer(first["version"], self.folder)
            self.header = Header(first["problem"], first["fingerprint"], Plan(*first["plan"]))
            self.trials = [_trial(**fields) for fields in rest]
        except ToolkitError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise ToolkitError(f"{self._file.name} is not a trial log, or is damaged.") from error
        self._file.truncate(len(content) - len(unfinished))

    def append(self, trial: Trial) -> None:
        fields = trial._asdict() | {"genes": trial.genes.tolist()}
        self._write({key: value for key, value in fields.items() if value or key == "number"})

    def clear(self) -> None:
        self._file.truncate(0)
        self._write({"format": _FORMAT.name, "version": _FORMAT.version, **self.header._asdict()})

    def _write(self, fields: dict[str, object]) -> None:
        line = json.dumps(fields).encode() + b"\n"
        try:
            while line:  # a disk that is nearly full takes a part
                line = line[self._file.write(line) :]
        except OSError as error:
            raise ResourceError(f"Cannot write {self._file.name}: {error.strerror}.") from error

    def close(self) -> None:
        self._file.close()
        self._lock.release()


def _trial(number: int, genes: list[float], **fields: object) -> Trial:
    typed = {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
    return Trial(number, np.array(genes))._replace(**typed)  # type: ignore[arg-type]


def _refuse_changes(earlier: dict[str, str], now: dict[str, str], folder: Path) -> None:
    for key in earlier | now:
        if earlier.get(key) != now.get(key):
            raise ToolkitError(
                f"Cannot resume {folder} with another problem: {key} was "
                f"{earlier.get(key, 'absent')}, and is now {now.get(key, 'absent')}."
            )


def steady_repr(value: object) -> str:
    """Give a `repr` without memory addresses, which differ between processes."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def fingerprint(*functions: object) -> str:
    """Hash functions' code, and the numbers, text and tables that it refers to."""
    return str(joblib.hash([joblib.hash(part) for part in _parts(functions, set())]))


def _parts(value: object, seen: set[int]) -> Iterator[object]:
    if isinstance(value, Number | str) or hasattr(type(value), "__array__"):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _parts(each, seen)
    elif callable(value) and not inspect.isclass(value) and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, partial):
            yield from _parts((value.func, *value.args, *value.keywords.values()), seen)
        elif inspect.isfunction(value):
            code = value.__code__
            yield code.co_code, code.co_names, re.sub(r"<code .*?>", "", repr(code.co_consts))
            # Only the user's own module is followed, and not the libraries that it calls.
            scope = inspect.getclosurevars(value)
            used = [*scope.nonlocals.values(), *scope.globals.values()]
            own = [v for v in used if not inspect.isfunction(v) or v.__module__ == value.__module__]
            yield from _parts((*own, *(value.__defaults__ or ())), seen)
        else:
            owner = getattr(value, "__self__", value)
            method = getattr(value, "__func__", type(value).__call__)
            fields = tuple(getattr(owner, "__dict__", {}).values())
            yield from _parts((method, *fields) if inspect.isfunction(method) else (), seen)
