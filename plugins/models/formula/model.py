"""The model: a search on each fold to judge the sizes, and then one on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from toolkit import Array, Fit, Inputs, Model, Node, Optimizer, Scale, State, Task, ToolkitError

from . import expression
from .evolution import Evolution
from .expression import Functions
from .factors import PRIMITIVES, Grammar, columns
from .front import class_probabilities, fit_front


@dataclass(frozen=True, kw_only=True)
class Formula(Model):
    """A short formula in the columns' own names and units, found by genetic programming."""

    name = "formula"
    targets = frozenset({"event", "number", "categories"})
    cross_fits = True
    exportable = True
    functions: ClassVar[Functions] = {}
    """For a subclass: primitives of its own by name, each from one column to one value a row."""

    size: int = 6
    """How many times predictors appear, at most."""
    primitives: str = "+".join(PRIMITIVES)
    """Those that it may use, joined by +."""
    add: str | None = None
    """NumPy functions of one column to use as well, joined by +, as in sqrt+square."""
    increasing: str | None = None
    """Columns, joined by +, of which more never gives a lower value."""
    decreasing: str | None = None
    """Columns of which more never gives a higher value."""
    population: int = 48
    generations: int | None = None
    """None takes 12 to 80, the more the larger the table."""

    def __post_init__(self) -> None:
        self.check_range("size", 1, 30)
        self.check_range("population", 2, 10_000)
        self.check_range("generations", 0)
        for primitive in _split(self.primitives):
            if primitive not in PRIMITIVES:
                raise ToolkitError(
                    f"formula: there is no primitive {primitive!r}. "
                    f"Choose from: {', '.join(PRIMITIVES)}."
                )
        for name in self._functions:
            if name in (*PRIMITIVES, *expression.RESERVED) or not name.isidentifier():
                raise ToolkitError(f"formula: an added primitive cannot be called {name!r}.")

    @property
    def _functions(self) -> Functions:
        added = {name: vars(np).get(name) for name in _split(self.add)}
        for name, function in added.items():
            if not (isinstance(function, np.ufunc) and "d->d" in function.types):
                raise ToolkitError(
                    f"formula: add takes NumPy functions of one number, such as sqrt, not {name!r}."
                )
        return added | dict(self.functions)  # type: ignore[return-value]

    @property
    def inputs(self) -> Inputs:
        return Inputs.RAW

    @property
    def is_monotone(self) -> bool:
        return True

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        return Scale.PROBABILITY

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        if not optimizer.gives_way:
            raise ToolkitError(
                f"The model formula evolves itself, and cannot use the optimizer {optimizer.name}. "
                "Set its own options, as in formula:population=100,generations=50."
            )
        if not getattr(task.target, "ordered", True):
            raise ToolkitError(
                "One formula can only rank classes that have an order. Give their order, or fit "
                "a formula for each class as an event."
            )
        primitives = frozenset(_split(self.primitives))
        grammar = Grammar(task.names, primitives, self._functions, self._directions(task))
        task = replace(task, directions={})  # which are the grammar's to keep
        return fit_front(task, Evolution(grammar, self.size, self.population, self.generations))

    def _directions(self, task: Task) -> dict[str, int]:
        numbers = [name for name in columns(task.names, task.X) if name in task.names]
        rising, falling = (_columns(each, numbers) for each in (self.increasing, self.decreasing))
        if both := sorted(set(rising) & set(falling)):
            raise ToolkitError(f"formula: {both[0]!r} cannot be both increasing and decreasing.")
        return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) | dict(task.directions)

    def values(self, state: State, X: Array) -> Array:
        return expression.evaluate(state["expression"], X, self._functions)

    def probabilities(self, state: State, X: Array) -> Array:
        values = self.values(state, X)
        return values if state["odds"] is None else class_probabilities(state["odds"], values)

    def formula(self, state: State) -> str:
        return expression.as_text(state["expression"])

    def expression(self, state: State, features: Sequence[Node]) -> list[Node]:
        return [expression.exported(state["expression"], features, self.functions)]

    def features_read(self, state: State) -> set[int]:
        return expression.places(state["expression"])

    def check_state(self, state: State, names: Sequence[str]) -> None:
        expression.check(state["expression"], names, self._functions)


def _split(joined: str | None) -> list[str]:
    return [part.strip() for part in (joined or "").split("+") if part.strip()]


def _columns(joined: str | None, numbers: list[str]) -> list[str]:
    """The columns that an option lists. A name may have a + of its own."""
    found, parts = [], (joined or "").split("+")
    while any(map(str.strip, parts)):
        for count in range(len(parts), 0, -1):
            if (name := "+".join(parts[:count]).strip()) in numbers:
                break
        else:
            raise ToolkitError(
                f"formula: {name!r} is not a column of numbers, so it cannot have a direction. "
                f"These are: {', '.join(map(repr, numbers[:20]))}."
            )
        found.append(name)
        parts = parts[count:]
    return found
