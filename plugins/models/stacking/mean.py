"""The stacked ensemble for a mean or a probability."""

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

from .base_models import as_learner, default_specs
from .threshold import DirectRule, with_better_rule, with_threshold

_ROWS_AT_ONCE = 32_768


@dataclass(frozen=True)
class MeanEnsemble(Model):
    """A weighted mean of base models, each of which is fitted on every fold."""

    members: dict[str, str]
    """Specs by display name. If it is empty, the task chooses them."""
    added: dict[str, str]
    direct: bool

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        logistic = task.target.loss.logistic
        has_threshold = logistic and task.target.has_decision
        specs = (self.members or default_specs(task)) | self.added
        learners = {name: as_learner(spec) for name, spec in specs.items()}
        if task.directions:
            learners = {name: each for name, each in learners.items() if each.is_monotone}
        rules = [DirectRule()] if has_threshold and self.direct and not task.directions else []
        finished = cross_fit([*learners.values(), *rules], task)
        # Learners that a time limit cut short are missing from `finished`.
        fitted = {
            name: each
            for name, learner in learners.items()
            for each in finished
            if each.learner is learner
        }
        columns = np.column_stack([_averaged(each.columns, logistic) for each in fitted.values()])
        blend = replace(finished[0], columns=columns).blend(task, optimizer, list(fitted))
        state = {
            "target": "event" if logistic else "number",
            "members": [{"spec": specs[name], "fits": each.fits} for name, each in fitted.items()],
            "blend": blend.state,
            "direct": None,
            "fences": _extrapolation_limits(task.X),
        }
        fit = replace(blend, state=state)
        if has_threshold:
            fit = with_threshold(fit, task)
        if finished[-1].learner in rules:
            fit = with_better_rule(fit, finished[-1], task)
        return fit

    def member_values(self, state: State, X: Array) -> Array:
        return _predictions(state, state["members"], X)

    def probabilities(self, state: State, X: Array) -> Array:
        weights = state["blend"]["parameters"]
        weighted = list(compress(state["members"], weights))
        blend = state["blend"] | {"parameters": weights[weights != 0]}
        return WeightedMean().values(blend, _predictions(state, weighted, X))

    def values(self, state: State, X: Array) -> Array:
        if state["direct"]:
            return DirectRule().columns(state["direct"], np.clip(X, *state["fences"]))[:, 0]
        return self.probabilities(state, X)

    def relies_on(self, state: State) -> list[str]:
        return [member["spec"].partition(":")[0] for member in state["members"]]


def _predictions(state: State, members: list[State], X: Array) -> Array:
    """Predict a column for each of these base models."""
    logistic, learners = state["target"] == "event", [as_learner(each["spec"]) for each in members]
    predictions = np.empty((len(X), len(members)), order="F")

    def fill(span: slice) -> None:
        rows = np.clip(X[span], *state["fences"])
        for column, learner, member in zip(predictions.T, learners, members, strict=True):
            column[span] = _averaged(learner.columns(member["fits"], rows), logistic)

    thread_map(fill, spans(len(X), _ROWS_AT_ONCE))
    return predictions


def _averaged(columns: Array, is_probability: bool) -> Array:
    """Reduce a base model to one column, so that a bag is weighted as a whole."""
    mean = np.asarray(sum(columns.T) / columns.shape[1])
    return np.clip(mean, 0, 1) if is_probability else mean


def _extrapolation_limits(X: Array) -> Array:
    """Let linear models and networks extrapolate by one training range, and no further."""
    low, high = X.min(axis=0), X.max(axis=0)
    return np.array([low - (high - low), high + (high - low)])
