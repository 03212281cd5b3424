"""What the committee does differently for each kind of target: who sits, and what follows."""

from dataclasses import replace

import numpy as np

from toolkit import Array, CrossFit, Fit, Learner, Task, Threshold

from . import direct
from .calibration import expected_best_threshold

_FEW_ROWS, _LARGE_ROWS = 3_000, 50_000


class Panel:
    def members(self, task: Task) -> dict[str, str]:
        """Specs by display name, in the order in which a time limit keeps them."""
        raise NotImplementedError

    def rivals(self) -> list[Learner]:
        """Learners that are fitted on the same folds, and may replace the blend."""
        return []

    def opinion(self, columns: Array) -> Array:
        """A member's one column: a bag is weighted as a whole."""
        return np.asarray(sum(columns.T) / columns.shape[1])

    def conclude(self, task: Task, blend: Fit, rivals: list[CrossFit]) -> Fit:
        return blend


class NumberPanel(Panel):
    def members(self, task: Task) -> dict[str, str]:
        return self._for_few_rows() if len(task.y) <= _FEW_ROWS else self._for_many_rows(task)

    def _for_many_rows(self, task: Task) -> dict[str, str]:
        """The folds' fits are averaged anyway, and with this many rows they differ little."""
        size = "depth=8,rounds=800" if len(task.y) > _LARGE_ROWS else "depth=6,rounds=600,bins=128"
        boosting, network = f"boosted-trees:rate=0.1,{size}", "networks:count=1,hidden=16"
        return {
            "linear": "ridge",
            "boosted trees": boosting,
            "networks": f"{network},penalty=0.5,iterations=150,ranks=0.5",
            "forest": "forest:count=20,rows=0.6,leaf=3,random_cuts=true",
            "supple networks": f"{network},penalty=0.01,iterations=300,ranks=0",
            "stiff networks": f"{network},penalty=5,iterations=100,ranks=0",
            "randomly boosted trees": f"{boosting},rows=0.8,random_cuts=true",
        }

    def _for_few_rows(self) -> dict[str, str]:
        boosting = "rate=0.05,depth=6,rounds=1500"
        return {
            "linear": "ridge",
            "boosted trees": f"boosted-trees:{boosting}",
            "networks": "networks:hidden=16,penalty=0.03,iterations=400,ranks=0",
            "forest": "forest:count=60,features=1,rows=1,random_cuts=true",
            "supple networks": "networks:hidden=16,penalty=0.003,iterations=600,ranks=0.5",
            "stiff networks": "networks:hidden=16,penalty=0.5,iterations=250,ranks=0.5",
            "randomly boosted trees": f"boosted-trees:{boosting},rows=0.8,random_cuts=true",
        }


class EventPanel(Panel):
    def members(self, task: Task) -> dict[str, str]:
        large = len(task.y) > _LARGE_ROWS
        boosting = "depth=7,rounds=600" if large else "depth=5,rounds=300,bins=64"
        return {
            "linear": "ridge",
            "boosted trees": f"boosted-trees:rate=0.1,features=0.33,leaf=1,{boosting}",
            "networks": "networks:count=3,hidden=16,penalty=1,ranks=0.3",
            "forest": "forest:count=40,leaf=2,rows=1,bins=64,random_cuts=true",
            "networks on ranks": "networks:count=2,hidden=16,penalty=2,ranks=0.7",
            "linear on ranks": "ridge:penalty=3,ranks=1",
        }

    def rivals(self) -> list[Learner]:
        return [direct.DirectRule()]

    def opinion(self, columns: Array) -> Array:
        return np.clip(super().opinion(columns), 0, 1)

    def conclude(self, task: Task, blend: Fit, rivals: list[CrossFit]) -> Fit:
        scored, probabilities = task.where_known(blend.values)
        decision = Threshold(expected_best_threshold(scored, probabilities))
        blend = replace(blend, decision=decision)
        if not rivals:
            return blend
        margins = rivals[0].columns[:, 0]
        if not direct.wins(scored, margins >= 0, decision.forecast(probabilities)):
            chosen = "Direct optimisation did not clearly beat it."
            return replace(blend, result=replace(blend.result, chosen=chosen))
        values = np.full(len(task.y), np.nan)
        values[rivals[0].rows] = margins
        chosen = (
            "Chosen out of fold: a linear rule trained directly on the score, which clearly beat "
            "the blend. The blend still gives the probabilities."
        )
        state = blend.state | {"direct": rivals[0].fits}
        return Fit(state, replace(blend.result, chosen=chosen), values, Threshold(0.0))


PANELS = {"event": EventPanel(), "number": NumberPanel()}
