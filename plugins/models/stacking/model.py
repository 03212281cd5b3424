"""The default model, which forecasts a mean or a whole distribution as the score requires."""

from dataclasses import dataclass, replace

import numpy as np

from toolkit import Array, Fit, Model, Optimizer, Scale, State, Task, configure

from .base_models import as_learner
from .mean import MeanEnsemble
from .quantiles.model import QuantileEnsemble


def _name_the_target(state: State) -> State:
    target = "event" if state.pop("is_event") else "number"
    return state | {"target": target, "fences": np.array([-np.inf, np.inf])}


def _bound_both_ends(state: State) -> State:
    if state["target"] != "range":
        return state
    ends = {"bounds": np.array([state.pop("floor"), np.inf]), "masses": [state.pop("lump"), None]}
    return state | ends


@dataclass(frozen=True, kw_only=True)
class StackedEnsemble(Model):
    """A stacked ensemble of linear models, networks and trees, weighted out of fold."""

    name = "auto"
    targets = Model.targets | {"categories", "range"}
    cross_fits = True
    migrations = (_name_the_target, _bound_both_ends)

    members: str | None = None
    """Specs joined by +, in place of the default base models."""
    add: str | None = None
    """Specs joined by +, beside them."""
    direct: bool = True
    """For events, also try a linear rule trained directly on the score."""

    def __post_init__(self) -> None:
        for spec in [*_specs(self.members), *_specs(self.add)]:
            as_learner(spec)

    @property
    def offers(self) -> frozenset[str]:
        return frozenset({"members"})

    @property
    def is_monotone(self) -> bool:
        return all(as_learner(e).is_monotone for e in [*_specs(self.members), *_specs(self.add)])

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        return Scale.PROBABILITY

    def usual_optimizer(self) -> Optimizer:
        shrunk: Optimizer = configure("optimizer", "shrunk")
        return shrunk

    def for_probabilities(self) -> Model:
        return replace(self, direct=False)

    def _ensemble(self, of_quantiles: bool) -> Model:
        mean = MeanEnsemble(_specs(self.members), _specs(self.add), self.direct)
        return QuantileEnsemble(mean) if of_quantiles else mean

    def _fitted(self, state: State) -> Model:
        return self._ensemble(of_quantiles=state["target"] == "range")

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        # Any score of a number but the squared error needs more than the mean.
        wants_mean = task.objective.fitness.implied_loss == task.target.loss
        ensemble = self._ensemble(of_quantiles=not (task.target.has_decision or wants_mean))
        fit = ensemble.train(task, optimizer)
        chosen = fit.result.chosen
        if not fit.state.get("direct"):
            chosen = f"{_describe(fit.result.weights)} {chosen}".strip()
        stop_reason = "time" if task.out_of_time else fit.result.stop_reason
        return replace(fit, result=replace(fit.result, chosen=chosen, stop_reason=stop_reason))

    def values(self, state: State, X: Array) -> Array:
        return self._fitted(state).values(state, X)

    def probabilities(self, state: State, X: Array) -> Array:
        return self._fitted(state).probabilities(state, X)

    def member_values(self, state: State, X: Array) -> Array:
        return self._fitted(state).member_values(state, X)

    def relies_on(self, state: State) -> list[str]:
        return [self.name, *self._fitted(state).relies_on(state)]


def _describe(weights: dict[str, float]) -> str:
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    shares = ", ".join(f"{name} {weight:.0%}" for name, weight in ranked if weight >= 0.005)
    return f"Chosen out of fold: a blend of {shares}."


def _specs(joined: str | None) -> dict[str, str]:
    specs = [spec.strip() for spec in (joined or "").split("+") if spec.strip()]
    return dict(zip(specs, specs, strict=True))
