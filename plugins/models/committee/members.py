"""How any model plugin can join the committee."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from toolkit import Array, Inputs, Learner, ParametricModel, State, Task, ToolkitError, configure

from .calibration import logistic_fit


def as_learner(spec: str) -> Learner:
    model = configure("model", spec)
    if isinstance(model, Learner):
        return model
    if isinstance(model, ParametricModel) and model.inputs is Inputs.STANDARDISED:
        return _Trained(name=model.name, model=model)
    raise ToolkitError(f"The model {model.name} cannot be a member of auto.")


@dataclass(frozen=True, kw_only=True)
class _Trained(Learner):
    """A parametric model, with an optimizer to train it."""

    name: str = field(repr=False)
    model: ParametricModel

    def fit(self, task: Task) -> State:
        smooth = "gradient" in self.model.offers
        optimizer = configure("optimizer", "cg:iterations=300" if smooth else "cma:generations=60")
        fit = self.model.train(task, optimizer)
        state: State = {"model": fit.state, "calibration": None}
        if task.target.loss.logistic and not smooth:  # its outputs have no scale, so give them one
            centre, spread = np.mean(fit.values), np.std(fit.values) or 1.0
            scores = (fit.values - centre) / spread
            offset, slope = logistic_fit(scores, task.y, task.relative_weights)
            state["calibration"] = np.array([offset - slope * centre / spread, slope / spread])
        return state

    def predict(self, state: State, X: Array) -> Array:
        values = self.model.values(state["model"], X)
        if state["calibration"] is None:
            return values
        offset, slope = state["calibration"]
        return np.asarray(expit(offset + slope * values))
