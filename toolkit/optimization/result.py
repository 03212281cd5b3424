"""The result of optimizing a function, in numbers. `report` puts them into words and charts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from toolkit.core.search.driver import Front, Result, Trace, compromise, undominated
from toolkit.optimization.problems import TrialProblem
from toolkit.optimization.space import Params, Space
from toolkit.optimization.trial_log import point_keys
from toolkit.optimization.trials import Trial
from toolkit.reports.report import Report
from toolkit.reports.results import Findings

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OptimizeResult(Findings, Result):
    """What `optimize` or a `Study` found. It also has the attributes of `Findings` and `Result`.

    Attributes
    ----------
    params : dict or ndarray
        The best parameters, as the function takes them. `x` has those that are not fixed.
    value : float or tuple of float
        The function's value there. For a noisy function, the mean of fresh evaluations.
    standard_error : float or None
        That of the mean, if the function is noisy.
    feasible : bool
        False if no trial met the constraints. `params` is then the closest.
    trials : pandas.DataFrame
        A row for each evaluation: the parameters, `value`, `status` and `reason`.
    figures : dict of matplotlib.figure.Figure
        "convergence", "parameters" and, for several goals, "front".
    """

    params: Params
    standard_error: float | None
    feasible: bool
    goals: dict[str, bool]
    """The columns of `trials` that hold values, and whether each was maximised."""
    space: Space
    log: list[Trial]
    """Every trial, in order."""
    front_numbers: list[int]
    """Those of the trials on the front."""

    @cached_property
    def trials(self) -> "DataFrame":
        import pandas as pd

        undefined = (math.nan,) * len(self.goals)
        values = np.array([trial.values or undefined for trial in self.log])
        outcomes: dict[str, object] = dict(zip(self.goals, values.T, strict=True))
        if any(trial.constraints for trial in self.log):
            outcomes["violation"] = [float(trial.violation) for trial in self.log]
        if len(self.goals) > 1:
            outcomes["front"] = np.isin([trial.number for trial in self.log], self.front_numbers)
        outcomes["status"] = [_status(trial) for trial in self.log]
        outcomes["reason"] = [trial.error for trial in self.log]
        columns = self.space.columns(np.array([trial.genes for trial in self.log]))
        params = {
            f"param_{name}" if name in outcomes else name: column
            for name, column in columns.items()
        }
        index = pd.Index([trial.number for trial in self.log], name="trial")
        return pd.DataFrame(params | outcomes, index)

    @property
    def best(self) -> dict[str, object]:
        """`params` by name, even where the function takes an array."""
        if self.space.is_named:
            return dict(self.params)
        return dict(zip(self.space.parameters, self.params.tolist(), strict=True))

    def _render(self) -> Report:
        from toolkit.optimization.report import render  # pandas is slow to import

        return render(self)


def raise_if_interrupted(result: OptimizeResult) -> None:
    """Pass on a Ctrl-C that `optimize` caught."""
    if result.stop_reason == "interrupted":
        interruption = KeyboardInterrupt()
        interruption.add_note(f"The best so far is {result.value}, at {result.best}.")
        raise interruption


def _status(trial: Trial) -> str:
    if trial.error:
        return "failed"
    if trial.is_repeat:
        return "repeat"
    return "infeasible" if trial.violation else "ok"


def summarise(
    problem: TrialProblem, best: Trial, searched: set[bytes], trace: Trace, stop_reason: str
) -> OptimizeResult:
    """Make the result of a problem's trials. The optimizer asked for the `searched` points."""
    trials = problem.log.in_order()
    signs = np.broadcast_to(problem.signs, len(best.values))
    front = [] if best.violation else [best]
    if front and len(signs) > 1:
        front = _front(problem, searched, trace)
        best = front[compromise(signs * [trial.values for trial in front])]

    value = best.values if len(signs) > 1 else best.values[0]
    standard_error = None
    if problem.log.is_noisy:
        fresh = [trial.values[0] for trial in problem.log.repeats_of(best) if not trial.error]
        value = float(np.mean(fresh or best.values))
        standard_error = math.nan
        if len(fresh) > 1:
            standard_error = float(np.std(fresh, ddof=1)) / math.sqrt(len(fresh))

    counted = [trial.values[0] if _status(trial) == "ok" else math.nan for trial in trials]
    lowest = np.minimum.accumulate(np.fmin(signs[0] * np.array(counted), np.inf))
    (gains,) = np.nonzero(lowest < np.append(np.inf, lowest[:-1]))
    genes = np.reshape([trial.genes for trial in front], (len(front), len(best.genes)))
    values = np.reshape([trial.values for trial in front], (len(front), len(signs)))
    names = ["value"] if len(signs) == 1 else [f"value_{goal}" for goal in range(len(signs))]
    return OptimizeResult(
        x=problem.space.decode(best.genes[np.newaxis])[0],
        value=value,
        evaluations=len(trials),
        stop_reason=stop_reason,
        history=np.column_stack([gains + 1, signs[0] * lowest[gains]]),
        trace=replace(trace, front=Front(problem.space.decode(genes), values)),
        params=problem.space.params(best.genes[np.newaxis])[0],
        standard_error=standard_error,
        feasible=not best.violation,
        goals=dict(zip(names, (signs < 0).tolist(), strict=True)),
        space=problem.space,
        log=trials,
        front_numbers=[trial.number for trial in front],
    )


def _front(problem: TrialProblem, searched: set[bytes], trace: Trace) -> list[Trial]:
    """Join the points that the optimizer kept with the trials that it has not seen."""
    dropped = set()
    if len(trace.front):
        dropped = searched - set(point_keys(problem.snap(trace.front.x)))
    rivals = [
        trial
        for trial in problem.log.in_order()
        if _status(trial) == "ok" and trial.genes.tobytes() not in dropped
    ]
    return [rivals[row] for row in undominated(problem.signs * [trial.values for trial in rivals])]
