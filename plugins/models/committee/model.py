"""The committee itself."""

from dataclasses import dataclass, replace

import numpy as np

from toolkit import (
    Array,
    Fit,
    Model,
    Optimizer,
    Scale,
    State,
    Task,
    WeightedMean,
    configure,
    cross_fit,
)

from . import direct
from .members import as_learner
from .panels import PANELS


def _name_the_target(state: State) -> State:
    target = "event" if state.pop("is_event") else "number"
    return state | {"target": target, "fences": np.array([-np.inf, np.inf])}


@dataclass(frozen=True, kw_only=True)
class Committee(Model):
    """Lines, networks, a forest and boosted trees, weighted on out-of-fold predictions."""

    name = "auto"
    targets = Model.targets | {"categories"}
    cross_fits = True
    migrations = (_name_the_target,)

    members: str | None = None
    """Specs joined by +, in place of the default members."""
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

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        return Scale.PROBABILITY

    def usual_optimizer(self) -> Optimizer:
        shrunk: Optimizer = configure("optimizer", "shrunk")
        return shrunk

    def for_probabilities(self) -> Model:
        return replace(self, direct=False)

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        panel = PANELS[task.target.name]
        specs = (_specs(self.members) or panel.members(task)) | _specs(self.add)
        learners = [as_learner(spec) for spec in specs.values()]
        rivals = panel.rivals() if self.direct else []
        finished = cross_fit([*learners, *rivals], task)
        fitted = {
            name: each
            for name, learner in zip(specs, learners, strict=True)
            for each in finished
            if each.learner is learner
        }
        columns = np.column_stack([panel.opinion(each.columns) for each in fitted.values()])
        blend = replace(finished[0], columns=columns).blend(task, optimizer, list(fitted))
        state = {
            "target": task.target.name,
            "members": [{"spec": specs[name], "fits": each.fits} for name, each in fitted.items()],
            "blend": blend.state,
            "direct": None,
            "fences": _fences(task.X),
        }
        result = replace(blend.result, chosen=_describe(blend.result.weights))
        if task.out_of_time:
            result = replace(result, stop_reason="time")
        challengers = [each for each in finished if each.learner in rivals]
        return panel.conclude(task, replace(blend, state=state, result=result), challengers)

    def member_values(self, state: State, X: Array) -> Array:
        panel, X = PANELS[state["target"]], np.clip(X, *state["fences"])
        columns = [as_learner(each["spec"]).columns(each["fits"], X) for each in state["members"]]
        return np.column_stack(list(map(panel.opinion, columns)))

    def probabilities(self, state: State, X: Array) -> Array:
        return WeightedMean().values(state["blend"], self.member_values(state, X))

    def values(self, state: State, X: Array) -> Array:
        if state["direct"]:
            return direct.DirectRule().columns(state["direct"], np.clip(X, *state["fences"]))[:, 0]
        return self.probabilities(state, X)

    def relies_on(self, state: State) -> list[str]:
        return [self.name, *(member["spec"].partition(":")[0] for member in state["members"])]


def _fences(X: Array) -> Array:
    """Lines and networks may extrapolate by one training range, and no further."""
    low, high = X.min(axis=0), X.max(axis=0)
    return np.array([low - (high - low), high + (high - low)])


def _describe(weights: dict[str, float]) -> str:
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    shares = ", ".join(f"{name} {weight:.0%}" for name, weight in ranked if weight >= 0.005)
    return f"Chosen out of fold: a blend of {shares}."


def _specs(joined: str | None) -> dict[str, str]:
    specs = [spec.strip() for spec in (joined or "").split("+") if spec.strip()]
    return dict(zip(specs, specs, strict=True))
