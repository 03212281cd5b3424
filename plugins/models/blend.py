"""A weighted mean of columns that are other models' predictions."""

from dataclasses import dataclass, replace

import numpy as np

from toolkit import Array, Fit, Optimizer, Pinball, State, Task, WeightedMean


def _without_offsets(state: State) -> State:
    return state | {"offsets": 0.0}


@dataclass(frozen=True)
class Blend(WeightedMean):
    """Weights the columns, which are predictions. Weights are non-negative and sum to one."""

    name = "blend"
    migrations = (_without_offsets,)

    debias: bool | None = None
    """Shift each column by its bias first. None does so unless an optimizer has been named."""

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        wanted = optimizer.gives_way if self.debias is None else self.debias
        plain = WeightedMean()
        if not wanted or task.target.has_decision:  # which makes any shift for itself
            fit = plain.train(task, optimizer)
            return replace(fit, state=_without_offsets(fit.state))
        offsets = np.array([_offset(task, column) for column in task.X.T])
        fit = plain.train(replace(task, X=task.X + offsets), optimizer)
        if not task.objective.others:
            offsets += _offset(task, fit.values)
        state = fit.state | {"offsets": offsets}
        return replace(fit, state=state, values=self.values(state, task.X))

    def member_values(self, state: State, X: Array) -> Array:
        return np.asarray(X + state["offsets"])

    def values(self, state: State, X: Array) -> Array:
        return super().values(state, self.member_values(state, X))


def _offset(task: Task, predicted: Array) -> float:
    """The shift that suits the score: the mean error, or one of the errors' quantiles."""
    errors, loss = task.y - predicted, task.objective.fitness.implied_loss
    weights = task.relative_weights * (loss or task.target.loss).shares(task.y)
    if not weights.any():
        return 0.0
    if isinstance(loss, Pinball):
        return float(np.quantile(errors, loss.level, weights=weights, method="inverted_cdf"))
    mean = float(np.average(errors, weights=weights))
    if loss:
        return mean
    shifts = np.array([0, mean, *np.quantile(errors, np.linspace(0.02, 0.98, 49))])
    return float(
        min(shifts, key=lambda shift: task.objective.cost(task.summary(predicted + shift)))
    )
