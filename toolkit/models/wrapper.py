"""A model that is built around another, and by default answers as that one does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from toolkit.arrays import Array, State
from toolkit.models.model import Model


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
