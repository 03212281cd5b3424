"""A weighted mean of columns that are other models' predictions."""

from dataclasses import dataclass, replace

import numpy as np

from toolkit import Array, Fit, Optimizer, State, Task, WeightedMean, best_shift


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
        offsets = np.array([best_shift(task, column) for column in task.X.T])
        fit = plain.train(replace(task, X=task.X + offsets), optimizer)
        if not task.objective.others:
            offsets += best_shift(task, fit.values)
        state = fit.state | {"offsets": offsets}
        return replace(fit, state=state, values=self.values(state, task.X))

    def member_values(self, state: State, X: Array) -> Array:
        return np.asarray(X + state["offsets"])

    def values(self, state: State, X: Array) -> Array:
        return super().values(state, self.member_values(state, X))
