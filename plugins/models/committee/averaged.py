"""Members for the mean or the probability, blended on their out-of-fold predictions."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from toolkit import (
    Array,
    Fit,
    Model,
    Optimizer,
    State,
    Task,
    WeightedMean,
    cross_fit,
    spans,
    thread_map,
)

from . import direct
from .members import as_learner
from .panels import PANELS

_ROWS_AT_ONCE = 32_768


@dataclass(frozen=True)
class Averaged(Model):
    members: dict[str, str]
    """Specs by name. None at all means the panel's own."""
    added: dict[str, str]
    direct: bool

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        panel = PANELS[task.target.name]
        specs = (self.members or panel.members(task)) | self.added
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
        challengers = [each for each in finished if each.learner in rivals]
        return panel.conclude(task, replace(blend, state=state), challengers)

    def member_values(self, state: State, X: Array) -> Array:
        return _opinions(state, state["members"], X)

    def probabilities(self, state: State, X: Array) -> Array:
        weights = state["blend"]["parameters"]
        with_a_say = list(compress(state["members"], weights))
        blend = state["blend"] | {"parameters": weights[weights != 0]}
        return WeightedMean().values(blend, _opinions(state, with_a_say, X))

    def values(self, state: State, X: Array) -> Array:
        if state["direct"]:
            return direct.DirectRule().columns(state["direct"], np.clip(X, *state["fences"]))[:, 0]
        return self.probabilities(state, X)

    def relies_on(self, state: State) -> list[str]:
        return [member["spec"].partition(":")[0] for member in state["members"]]


def _opinions(state: State, members: list[State], X: Array) -> Array:
    panel, learners = PANELS[state["target"]], [as_learner(each["spec"]) for each in members]
    opinions = np.empty((len(X), len(members)), order="F")

    def fill(span: slice) -> None:
        rows = np.clip(X[span], *state["fences"])
        for column, learner, member in zip(opinions.T, learners, members, strict=True):
            column[span] = panel.opinion(learner.columns(member["fits"], rows))

    thread_map(fill, spans(len(X), _ROWS_AT_ONCE))
    return opinions


def _fences(X: Array) -> Array:
    """Lines and networks may extrapolate by one training range, and no further."""
    low, high = X.min(axis=0), X.max(axis=0)
    return np.array([low - (high - low), high + (high - low)])
