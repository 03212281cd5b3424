"""Who sits on the committee, and how any model plugin can join it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from toolkit import Array, Learner, ParametricModel, State, Task, ToolkitError, configure

from .calibration import logistic_fit

_LARGE_ROWS = 50_000


def default_members(task: Task) -> dict[str, str]:
    """Specs by display name, in the order in which a time limit keeps them."""
    large = len(task.y) > _LARGE_ROWS
    if task.is_event:
        boosting = "depth=7,rounds=600" if large else "depth=5,rounds=300,bins=64"
        return {
            "linear": "ridge",
            "boosted trees": f"boosted-trees:rate=0.1,features=0.33,leaf=1,{boosting}",
            "networks": "networks:count=3,hidden=16,penalty=1,ranks=0.3",
            "forest": "forest:count=40,leaf=2,rows=1,bins=64,random_cuts=true",
            "networks on ranks": "networks:count=2,hidden=16,penalty=2,ranks=0.7",
            "linear on ranks": "ridge:penalty=3,ranks=1",
        }
    boosting = "rate=0.1,depth=8,rounds=800" if large else "rate=0.05,depth=6,rounds=1500"
    return {
        "linear": "ridge",
        "boosted trees": f"boosted-trees:{boosting}",
        "networks": "networks:hidden=16,penalty=0.03,iterations=400,ranks=0",
        "forest": "forest:count=60,features=1,rows=1,random_cuts=true",
        "supple networks": "networks:hidden=16,penalty=0.003,iterations=600,ranks=0.5",
        "stiff networks": "networks:hidden=16,penalty=0.5,iterations=250,ranks=0.5",
        "randomly boosted trees": f"boosted-trees:{boosting},rows=0.8,random_cuts=true",
    }


def as_learner(spec: str) -> Learner:
    model = configure("model", spec)
    if isinstance(model, Learner):
        return model
    if isinstance(model, ParametricModel) and not model.raw_columns:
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
        if task.is_event and not smooth:  # its outputs have no scale, so give them one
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
