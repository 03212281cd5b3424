"""The result of optimizing a function, and its report."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from toolkit.core.search.driver import Result, Trace
from toolkit.core.search.fronts import Front, compromise, undominated
from toolkit.optimization.problems import TrialProblem
from toolkit.optimization.space import Params, Space
from toolkit.optimization.trials import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from toolkit.reports.report import Report


_STOPS = {
    "evaluations": "the budget of evaluations was spent",
    "time": "the time was up",
    "stall": "it had stopped improving",
    "generations": "it reached its last generation",
    "converged": "it had converged",
    "exhausted": "it had tried every point",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OptimizeResult(Result):
    """What `optimize` or a `Study` found. It prints as a summary, and shows in a notebook.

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
    _space: Space
    _trials: list[Trial]
    _front_numbers: list[int]

    @cached_property
    def trials(self) -> "DataFrame":
        import pandas as pd

        undefined = (math.nan,) * len(self.goals)
        values = np.array([trial.values or undefined for trial in self._trials])
        outcomes: dict[str, object] = dict(zip(self.goals, values.T, strict=True))
        if any(trial.constraints for trial in self._trials):
            outcomes["violation"] = [float(trial.violation) for trial in self._trials]
        if len(self.goals) > 1:
            outcomes["front"] = np.isin([each.number for each in self._trials], self._front_numbers)
        outcomes["status"] = [_status(trial) for trial in self._trials]
        outcomes["reason"] = [trial.error for trial in self._trials]
        columns = self._space.columns(np.array([trial.genes for trial in self._trials]))
        params = {f"param_{k}" if k in outcomes else k: column for k, column in columns.items()}
        index = pd.Index([trial.number for trial in self._trials], name="trial")
        return pd.DataFrame(params | outcomes, index)

    @property
    def best(self) -> dict[str, object]:
        """`params` by name, even where the function takes an array."""
        if self._space.is_named:
            return dict(self.params)
        return dict(zip(self._space.parameters, self.params.tolist(), strict=True))

    @property
    def conclusions(self) -> list[str]:
        """What was found, and how the search went, as sentences."""
        values = ", ".join(f"{value:.8g}" for value in np.ravel(self.value))
        if not self.feasible:
            found = f"No trial met the constraints. The closest has the value {values}."
        elif len(self.goals) > 1:
            found = f"The front has {len(self.front)} points. The most balanced has {values}."
        elif self.standard_error is None:
            found = f"The {'highest' if self.goals['value'] else 'lowest'} value found is {values}."
        else:
            found = (
                f"The function is noisy. Fresh evaluations of the best point average "
                f"{self.value:.5g}, with a standard error of {self.standard_error:.2g}."
            )
        stop = _STOPS.get(self.stop_reason, "the optimizer had finished")
        course = f"The search stopped after {self.evaluations:,} trials: {stop}."
        if self.stop_reason == "interrupted":
            course = f"The search is unfinished, after {self.evaluations:,} trials."
        sentences = [found, course]
        if failed := [trial for trial in self._trials if trial.error]:
            sentences.append(f"Failed trials: {len(failed):,}. The first: {failed[0].error}")
        return sentences

    @cached_property
    def report(self) -> "Report":
        from toolkit.optimization.report import build

        keys = ("value", "standard_error", "feasible", "evaluations", "stop_reason")
        results = {"params": self.best} | {key: getattr(self, key) for key in keys}
        if len(self.goals) > 1:
            results["front"] = self.trials[self.trials["front"]].to_dict("records")
        report = build(self.trials, self._space, self.best, self.goals, self.conclusions)
        return replace(report, results=results)

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        from toolkit.reports.figures import drawn
        from toolkit.reports.report import Chart

        return {part.name: drawn(part) for part in self.report.parts if isinstance(part, Chart)}

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key not in ("report", "figures")}

    def __repr__(self) -> str:
        from toolkit.reports import terminal

        return terminal.plain(self.report, [])

    def _repr_html_(self) -> str:
        from toolkit.reports import files as publishing

        return publishing.fragment(self.report, [])


def raise_if_interrupted(result: OptimizeResult) -> None:
    """Pass on a Ctrl-C that `optimize` caught."""
    if result.stop_reason == "interrupted":
        interruption = KeyboardInterrupt()
        interruption.add_note(f"The best so far is {result.value}, at {result.best}.")
        raise interruption


def _status(trial: Trial) -> str:
    if trial.error:
        return "failed"
    return "repeat" if trial.is_repeat else "infeasible" if trial.violation else "ok"


def summarise(problem: TrialProblem, trace: Trace, stop_reason: str) -> OptimizeResult:
    """Make the result of a problem's trials, of which at least one must have succeeded."""
    trials = [problem.trials[number] for number in sorted(problem.trials)]
    best = problem.best()
    signs = np.broadcast_to(problem.signs, len(best.values))
    front = [] if best.violation else [best]
    if front and len(signs) > 1:
        front = _front(problem, trace, trials)
        best = front[compromise(signs * [trial.values for trial in front])]

    value, standard_error = best.values if len(signs) > 1 else best.values[0], None
    if problem.is_noisy:
        fresh = [trial.values[0] for trial in problem.repeats_of(best) if not trial.error]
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
        _space=problem.space,
        _trials=trials,
        _front_numbers=[trial.number for trial in front],
    )


def _front(problem: TrialProblem, trace: Trace, trials: list[Trial]) -> list[Trial]:
    """Join the points that the optimizer kept with the trials that it has not seen."""
    kept = {row.tobytes() for row in problem.snap(trace.front.x)} if len(trace.front) else set()
    dropped = problem.searched - kept if kept else set()
    rivals = [t for t in trials if _status(t) == "ok" and t.genes.tobytes() not in dropped]
    return [rivals[row] for row in undominated(problem.signs * [each.values for each in rivals])]
