"""The default base models, and how any model plugin can serve as one."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from toolkit import Array, Inputs, Learner, ParametricModel, State, Task, ToolkitError, configure

from ..calibration import logistic_fit

_SMALL_TABLE_ROWS, _LARGE_TABLE_ROWS = 3_000, 50_000


def default_specs(task: Task) -> dict[str, str]:
    """Choose base models for the task's loss and size.

    The keys are display names. Under a time limit, the first models are the ones kept.
    """
    is_small, is_large = len(task.y) <= _SMALL_TABLE_ROWS, len(task.y) > _LARGE_TABLE_ROWS
    if task.target.loss.logistic:
        size = "depth=7,rounds=600" if is_large else "depth=5,rounds=300,bins=64"
        specs = {
            "linear": "ridge",
            "boosted trees": f"boosted-trees:rate=0.1,features=0.33,leaf=1,{size}",
            "networks": "networks:count=3,hidden=16,penalty=1,ranks=0.3",
        }
        forest = "forest:count=40,leaf=2,rows=1,bins=64,random_cuts=true"
        return specs | {"forest": forest} if is_small else specs
    if is_small:
        return {
            "linear": "ridge",
            "boosted trees": "boosted-trees:rate=0.05,depth=6,rounds=1500",
            "networks": "networks:hidden=16,penalty=0.5,iterations=250,ranks=0.5",
            "forest": "forest:count=60,features=1,rows=1,random_cuts=true",
            "flexible networks": "networks:hidden=16,penalty=0.003,iterations=600,ranks=0.5",
        }
    # One network a fold is enough here: the folds' fits are averaged, and they differ little.
    network = "networks:count=1,hidden=16"
    size = "depth=8,rounds=800" if is_large else "depth=6,rounds=600,bins=128"
    return {
        "linear": "ridge",
        "boosted trees": f"boosted-trees:rate=0.1,rows=0.8,random_cuts=true,{size}",
        "networks": f"{network},penalty=0.5,iterations=150,ranks=0.5",
        "flexible networks": f"{network},penalty=0.01,iterations=300,ranks=0",
    }


def as_learner(spec: str) -> Learner:
    """Configure a base model, with an optimizer around it if it is parametric."""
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
