"""Lets a stock DEAP operator fill a slot that takes a whole population and a generator."""

import inspect
import random
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from deap import base, tools

from toolkit import Array, ToolkitError

_PREFIX = {"select": "sel", "mate": "cx", "mutate": "mut"}
_LEADING_ARGUMENTS = {"select": 2, "mate": 2, "mutate": 1}
_BOUNDS = ("low", "up")
_global_random = threading.Lock()


class _Standing(base.Fitness):
    weights = (1.0,)


class _Place(int):
    """A member's place in the ranking, with the `fitness` that DEAP's selectors read."""

    fitness: _Standing


def stock_operator(slot: str, name: str) -> Callable[..., Any]:
    names = [each for each in dir(tools) if each.startswith(_PREFIX[slot]) and each != "selection"]
    names = [each for each in names if inspect.isfunction(getattr(tools, each))]
    if name not in names:
        raise ToolkitError(f"DEAP has no {slot} operator {name!r}. It has: {', '.join(names)}.")
    operator: Callable[..., Any] = getattr(tools, name)
    return operator


def bound(
    slot: str, operator: Callable[..., Any], arguments: dict[str, Any]
) -> tuple[Callable[..., Any], list[str]]:
    """`operator` with its arguments, and the names of those that the genes' bounds must fill."""
    parameters = list(inspect.signature(operator).parameters.values())[_LEADING_ARGUMENTS[slot] :]
    names = [each.name for each in parameters]
    for key in arguments:
        if key not in names:
            listed = ", ".join(f"{slot}.{name}" for name in names) or "none"
            raise ToolkitError(f"There is no option {slot}.{key}. The operator takes: {listed}.")
    from_bounds = [name for name in _BOUNDS if name in names and name not in arguments]
    required = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if missing := [name for name in required if name not in [*arguments, *from_bounds]]:
        needed = ", ".join(f"{slot}.{name}=..." for name in missing)
        raise ToolkitError(f"The {slot} operator needs more options: add {needed} to the spec.")
    return partial(operator, **arguments), from_bounds


def with_bounds(
    operator: Callable[..., Any], names: list[str], lower: Array, upper: Array
) -> Callable[..., Any]:
    bounds = {"low": lower.tolist(), "up": upper.tolist()}
    return partial(operator, **{name: bounds[name] for name in names})


def adapt(slot: str, operator: Callable[..., Any], arguments: dict[str, Any]) -> Callable[..., Any]:
    """`operator`, which works on single individuals, in the form that the slot is called in."""
    operator, from_bounds = bound(slot, operator, arguments)
    if slot == "select":
        return partial(_select, operator)
    return partial(_vary, operator, from_bounds)


class Loan:
    """Stock operators draw from the global `random`: lend it to them, then put it back."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def __enter__(self) -> None:
        seed = int(self._rng.integers(2**63))
        _global_random.acquire()
        self._callers_state = random.getstate()
        random.seed(seed)

    def __exit__(self, *exception: object) -> None:
        random.setstate(self._callers_state)
        _global_random.release()

    def outside(self, function: Callable[[Array], Array], population: Array) -> Array:
        """Interrupt the loan for a user's function, which may draw numbers or start a search."""
        self.__exit__()
        try:
            return function(population)
        finally:
            self.__enter__()


def _select(
    operator: Callable[..., Any], costs: Array, count: int, rng: np.random.Generator
) -> Array:
    with Loan(rng):
        return selected_places(operator, costs, count)


def selected_places(operator: Callable[..., Any], costs: Array, count: int) -> Array:
    """`costs` are in ascending order."""
    # Ranks stand in for costs: DEAP's selectors go wrong on values that are zero or undefined.
    places = [_Place(place) for place in range(len(costs))]
    for place, standing in zip(places, len(costs) - np.searchsorted(costs, costs), strict=True):
        place.fitness = _Standing((float(standing),))
    return np.resize(np.array(operator(places, count), dtype=int), count)


def _vary(
    operator: Callable[..., Any],
    from_bounds: list[str],
    *populations: Array,
    lower: Array,
    upper: Array,
    rng: np.random.Generator,
) -> Array:
    operator = with_bounds(operator, from_bounds, lower, upper)
    # Lists, because operators that swap slices lose genes on NumPy's views.
    families = zip(*(population.tolist() for population in populations), strict=True)
    with Loan(rng):
        varied = [child for family in families for child in operator(*family)]
    clipped = np.clip(np.array(varied, dtype=np.float64), lower, upper)
    dtype = populations[0].dtype
    return np.asarray(clipped if dtype.kind == "f" else clipped.round(), dtype=dtype)
