"""What every model does and declares, and the decision that makes its values a forecast."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, TypeAlias

import numpy as np

from toolkit.core.arrays import Array, State
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective
from toolkit.core.models.task import Task
from toolkit.core.registry.catalogue import configure
from toolkit.core.registry.plugin import Plugin
from toolkit.core.runs.archive import Tagged
from toolkit.core.search.driver import Result
from toolkit.core.search.optimizer import Optimizer


class Decision(Tagged):
    """The last step of a forecast, which is fitted after the model."""

    def forecast(self, values: Array) -> Array:
        """One forecast a row, in the form that the target summarises."""
        raise NotImplementedError

    def margins(self, values: Array) -> Array:
        """Among classes: a column for each, which is highest for the one that is forecast."""
        raise NotImplementedError


@dataclass(frozen=True)
class Clip(Decision):
    """Forecast the value itself, within the target's bounds if it has any."""

    kind = "clip"

    low: float = -math.inf
    high: float = math.inf

    def forecast(self, values: Array) -> Array:
        is_bounded = math.isfinite(self.low) or math.isfinite(self.high)
        return np.clip(values, self.low, self.high) if is_bounded else values

    def around(self, formula: str) -> str:
        """Write the bounds into a formula."""
        if math.isfinite(self.low):
            formula = f"max({formula}, {self.low:.10g})"
        return f"min({formula}, {self.high:.10g})" if math.isfinite(self.high) else formula


@dataclass(frozen=True)
class Threshold(Decision):
    """The decision to forecast an event where the model's value is high enough.

    Parameters
    ----------
    value : float
    """

    kind = "threshold"

    value: float

    def forecast(self, values: Array) -> Array:
        return values >= self.value

    def margins(self, values: Array) -> Array:
        return np.column_stack([self.value - values, values - np.nextafter(self.value, -np.inf)])


@dataclass(frozen=True, eq=False)
class Gains(Decision):
    """Forecast the class whose row of the matrix has the highest expected entry."""

    kind = "gains"

    matrix: np.ndarray

    def margins(self, probabilities: Array) -> Array:
        # Class by class, because BLAS may round equal rows differently.
        pairs = zip(probabilities.T, self.matrix.T, strict=True)
        return np.asarray(sum(np.outer(chances, gains) for chances, gains in pairs))

    def forecast(self, values: Array) -> Array:
        return np.asarray(self.margins(values).argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Cuts(Decision):
    """Forecast the class that is numbered by how many of the rising cuts the value reaches."""

    kind = "cuts"

    cuts: np.ndarray

    def margins(self, values: Array) -> Array:
        beyond = values[:, np.newaxis] - np.nextafter(self.cuts, -np.inf)
        return np.pad(beyond.cumsum(axis=1), [(0, 0), (1, 0)])

    def forecast(self, values: Array) -> Array:
        return np.asarray(np.searchsorted(self.cuts, values, side="right"))


@dataclass(frozen=True, eq=False)
class CutsOfMean(Cuts):
    """From the probabilities of ordered classes, cut the mean class. It rises as they move up."""

    kind = "cuts of mean"

    def margins(self, values: Array) -> Array:
        return super().margins(mean_class(values))

    def forecast(self, values: Array) -> Array:
        return super().forecast(mean_class(values))


def mean_class(probabilities: Array) -> Array:
    return np.asarray(sum(place * chances for place, chances in enumerate(probabilities.T)))


@dataclass(frozen=True)
class Chance(Decision):
    """Forecast an event's probability itself."""

    kind = "chance"

    def forecast(self, values: Array) -> Array:
        return np.clip(values, 0.0, 1.0)

    def margins(self, values: Array) -> Array:
        return Threshold(0.5).margins(values)


DECISIONS = (Clip, Threshold, Gains, Cuts, CutsOfMean, Chance)


Node: TypeAlias = Any
"""Arithmetic as data: a number, or a list of an operation's name and then its arguments."""


class Inputs(Enum):
    """The form in which a model wants the user's columns."""

    STANDARDISED = auto()
    """Numbers with a mean of 0 and a deviation of 1, none missing; text as 0/1 columns."""
    PREDICTIONS = auto()
    """Other models' predictions, as they are. A missing one is the mean of the row's others."""
    RAW = auto()
    """Numbers in their own units, with NaN if missing; text as 0/1 columns."""
    NAMED = auto()
    """The model's `named_columns`, in that order and in their own units. If missing, the median."""


class Scale(Enum):
    """What a model's outputs mean for a yes/no outcome."""

    ANY = auto()
    """Only their order counts."""
    LOG_ODDS = auto()
    PROBABILITY = auto()


@dataclass(frozen=True, eq=False)
class Fit:
    """What a model's `train` returns.

    Parameters
    ----------
    state : dict
        All that it needs to predict, as arrays, numbers and text.
    result : Result
        How its search went.
    values : array
        What to decide on and score, for each training row: NaN where no fold held it out.
    decision : Decision, optional
        One that the model found itself. None leaves it to the target.
    front : tuple of Fit
        Where goals conflict, a fit for each trade-off between them, this one's included.
    about : dict
        For a point of a front, its row in `front_`.
    """

    state: State
    result: Result
    values: Array
    decision: Decision | None = None
    front: tuple["Fit", ...] = ()
    about: dict[str, float | str] = field(default_factory=dict)


class Model(Plugin):
    """Subclass `ParametricModel` or `Learner`, which fill in the rest of this."""

    kind = "model"
    targets: ClassVar[frozenset[str]] = frozenset({"event", "number"})
    named_columns: tuple[str, ...] = ()
    """The columns that it reads, for a formula in physical units. Empty takes them all."""
    cross_fits: ClassVar[bool] = False
    """True if, where there is a decision to make, its fit's values are out of fold."""
    takes_effects: ClassVar[bool] = False
    """True if, although its inputs are raw, a category of many levels should be their effects."""
    storable: ClassVar[bool] = True
    """False if its state holds objects that only pickle can store."""
    exportable: ClassVar[bool] = False
    """True if it defines `expression`."""
    migrations: ClassVar[tuple[Callable[[State], State], ...]] = ()
    """One for each change to the layout of its state, in order. Saved models are put through."""

    @property
    def inputs(self) -> Inputs:
        return Inputs.NAMED if self.named_columns else Inputs.STANDARDISED

    @property
    def offers(self) -> frozenset[str]:
        return frozenset()

    @property
    def is_monotone(self) -> bool:
        """Whether it keeps to a task's `directions`."""
        return False

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        """Of its outputs: as it stands, or once `optimizer` has trained it."""
        return Scale.ANY

    def usual_optimizer(self) -> Optimizer | None:
        """The optimizer that suits it, for a user who leaves that choice open."""
        return None

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        raise NotImplementedError

    def values(self, state: State, X: Array) -> Array:
        """What the decision reads: the event value or the numeric prediction of each row."""
        raise NotImplementedError

    def probabilities(self, state: State, X: Array) -> Array:
        return self.values(state, X)

    def values_are_probabilities(self, state: State) -> bool:
        """If so, the model is run once for both."""
        return type(self).probabilities is Model.probabilities

    def member_values(self, state: State, X: Array) -> Array:
        """One column for each weight in the result."""
        return self.values(state, X)[:, np.newaxis]

    def formula(self, state: State) -> str | None:
        """The model as text in the columns' own names, if it can be read that way."""
        return None

    def coefficients(self, state: State) -> dict[str, dict[str, float]]:
        """Those of its `formula`, by output and then by term, if it is made of weighted sums."""
        return {}

    def expression(self, state: State, features: Sequence[Node]) -> list[Node]:
        """Its arithmetic on these features, for export: a node for each output.

        The outputs are those of `values`, or of a parametric model's `predict`.
        """
        raise NotImplementedError("it does not define expression()")

    def features_read(self, state: State) -> set[int] | None:
        """The places of the features that its values depend on. None is all of them."""
        return None

    def check_state(self, state: State, names: Sequence[str]) -> None:
        """Raise a `ValueError` if a state that was read from a file does not fit these features."""

    def migrated(self, state: State, migration: Callable[[State], State]) -> State:
        """Apply one of the plugin's `migrations`. A wrapper applies it to each state it holds."""
        return migration(state)

    def relies_on(self, state: State) -> list[str]:
        """The names of the model plugins that a saved state needs."""
        return [self.name]

    def for_probabilities(self) -> "Model":
        """The same model where only its probabilities are wanted, and no decision."""
        return self

    def chosen_optimizer(self, optimizer: object) -> Optimizer:
        named: Optimizer = configure("optimizer", optimizer)
        return (self.usual_optimizer() or named) if named.gives_way else named

    def paired_with(self, optimizer: object, objective: Objective, target: str) -> Optimizer:
        """The optimizer that a spec names, or the reason why it cannot train this model.

        `target` is the kind that the model would be trained on.
        """
        if target not in self.targets:
            raise ToolkitError(
                f"The model {self.name} is not for a target of the kind {target!r}. "
                f"It supports: {', '.join(sorted(self.targets))}."
            )
        chosen = self.chosen_optimizer(optimizer)
        chosen.check_offers(self.offers, f"the model {self.name}")
        chosen.check_fitness(objective.fitness)
        return chosen


@dataclass(frozen=True)
class Wrapper(Model):
    """Its state is the other model's own, to which it may add keys."""

    cross_fits = True

    model: Model

    def values(self, state: State, X: Array) -> Array:
        return self.model.values(state, X)

    def member_values(self, state: State, X: Array) -> Array:
        return self.model.member_values(state, X)

    def formula(self, state: State) -> str | None:
        return self.model.formula(state)

    def features_read(self, state: State) -> set[int] | None:
        return self.model.features_read(state)

    def check_state(self, state: State, names: Sequence[str]) -> None:
        self.model.check_state(state, names)

    def migrated(self, state: State, migration: Callable[[State], State]) -> State:
        return self.model.migrated(state, migration)

    def relies_on(self, state: State) -> list[str]:
        return self.model.relies_on(state)
