"""The committee itself."""

from dataclasses import dataclass, replace

import numpy as np

from toolkit import Array, CrossFit, Fit, Model, Optimizer, State, Task, configure, cross_fit

from . import direct
from .calibration import expected_best_threshold
from .members import as_learner, default_members


@dataclass(frozen=True, kw_only=True)
class Committee(Model):
    """Lines, networks, a forest and boosted trees, weighted on out-of-fold predictions."""

    name = "auto"
    usual_optimizer = "shrunk"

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

    def gives_probabilities(self, optimizer: Optimizer) -> bool:
        return True

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        specs = (_specs(self.members) or default_members(task)) | _specs(self.add)
        learners = {name: as_learner(spec) for name, spec in specs.items()}
        rivals = [direct.DirectRule()] * (self.direct and task.is_event)
        finished = {id(f.learner): f for f in cross_fit([*learners.values(), *rivals], task)}
        fitted = {
            name: finished[id(each)] for name, each in learners.items() if id(each) in finished
        }

        columns = np.column_stack([_opinion(f.columns, task.is_event) for f in fitted.values()])
        together = replace(next(iter(fitted.values())), columns=columns)
        fit = together.blend(task, optimizer, list(fitted))
        state = {
            "members": [{"spec": specs[name], "fits": each.fits} for name, each in fitted.items()],
            "blend": fit.state,
            "is_event": task.is_event,
            "direct": None,
        }
        weights = sorted(fit.result.weights.items(), key=lambda item: -item[1])
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in weights if weight >= 0.005)
        result = replace(fit.result, chosen=f"Chosen out of fold: a blend of {shares}.")
        if task.out_of_time:
            result = replace(result, stop_reason="time")
        fit = replace(fit, state=state, result=result)
        if not task.is_event:
            return fit
        scored = replace(task, X=task.X[:, :0]).take(together.rows)
        fit = replace(fit, threshold=expected_best_threshold(scored, fit.values[together.rows]))
        rival = next((finished[id(each)] for each in rivals if id(each) in finished), None)
        return fit if rival is None else _against_direct(fit, rival, scored)

    def member_values(self, state: State, X: Array) -> Array:
        columns = [as_learner(m["spec"]).columns(m["fits"], X) for m in state["members"]]
        return np.column_stack([_opinion(each, state["is_event"]) for each in columns])

    def probabilities(self, state: State, X: Array) -> Array:
        blend: Model = configure("model", "blend")
        return blend.values(state["blend"], self.member_values(state, X))

    def values(self, state: State, X: Array) -> Array:
        if state["direct"]:
            return direct.DirectRule().columns(state["direct"], X)[:, 0]
        return self.probabilities(state, X)

    def relies_on(self, state: State) -> list[str]:
        return [self.name, *(member["spec"].partition(":")[0] for member in state["members"])]


def _against_direct(fit: Fit, rival: CrossFit, scored: Task) -> Fit:
    margins = rival.columns[:, 0]
    if not direct.wins(scored, margins >= 0, fit.values[rival.rows] >= fit.threshold):
        chosen = f"{fit.result.chosen} Direct optimisation did not clearly beat it."
        return replace(fit, result=replace(fit.result, chosen=chosen))
    values = np.full(len(fit.values), np.nan)
    values[rival.rows] = margins
    chosen = (
        "Chosen out of fold: a linear rule trained directly on the score, which clearly beat the "
        "blend. The blend still gives the probabilities."
    )
    return Fit(fit.state | {"direct": rival.fits}, replace(fit.result, chosen=chosen), values, 0.0)


def _specs(joined: str | None) -> dict[str, str]:
    specs = [spec.strip() for spec in (joined or "").split("+") if spec.strip()]
    return dict(zip(specs, specs, strict=True))


def _opinion(columns: Array, is_event: bool) -> Array:
    """A bag is weighted as a whole."""
    mean = sum(columns.T) / columns.shape[1]
    return np.clip(mean, 0, 1) if is_event else np.asarray(mean)
