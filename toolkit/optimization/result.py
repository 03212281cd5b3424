"""The result of optimizing a function, in numbers. `report` puts them into words and charts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from toolkit.core.errors import ResourceError
from toolkit.core.search.driver import Front, Population, Result, Trace, compromise, undominated
from toolkit.optimization.noise import Noise, by_point
from toolkit.optimization.problems import TrialProblem
from toolkit.optimization.space import Params, Space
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
    standard_error : float, tuple of float, or None
        That of the mean, if the function is noisy. It is widened where the trials are few.
    feasible : bool
        False if no trial met the constraints. `params` is then the closest.
    trials : pandas.DataFrame
        A row for each evaluation: the parameters, `value`, `status`, `reason` and other outputs.
        Earlier trials come first, with numbers below zero.
    optimizer : str
        The spec of the one that ran.
    figures : dict of matplotlib.figure.Figure
        "convergence", "parameters" and, for several goals, "front".
    """

    params: Params
    standard_error: float | tuple[float, ...] | None
    feasible: bool
    optimizer: str
    goals: dict[str, bool]
    """The columns of `trials` that hold values, and whether each was maximised."""
    space: Space
    log: list[Trial]
    """Every trial, in order."""
    front_numbers: list[int]
    """Those of the trials on the front."""
    is_measured: bool = False
    """Whether `value` is from fresh evaluations, which had no say in choosing `params`."""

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
        outputs = [trial.outputs or {} for trial in self.log]
        for name in dict.fromkeys(name for output in outputs for name in output):
            is_taken = name in outcomes or name in self.space.declared or name == "trial"
            column = [output.get(name) for output in outputs]
            outcomes[f"output_{name}" if is_taken else name] = column
        columns = self.space.columns(np.array([trial.genes for trial in self.log]))
        # A later search must know at which fixed values these trials were made.
        fixed = {k: v for k, v in self.space.declared.items() if isinstance(v, Real | str)}
        params = {
            f"param_{name}" if name in outcomes else name: column
            for name, column in (columns | fixed).items()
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
    """Pass on a Ctrl-C that `optimize` caught, or the failures that stopped it."""
    error: BaseException
    if result.stop_reason == "interrupted":
        error = KeyboardInterrupt()
    elif result.stop_reason == "failures":
        error = ResourceError(about_outage(result))
    else:
        return
    error.add_note(f"The best so far is {result.value}, at {result.best}.")
    raise error


def about_outage(result: OptimizeResult) -> str:
    """Say why a search was stopped by its failures."""
    reason = next(trial.error for trial in reversed(result.log) if trial.error)
    return (
        "The search stopped, as many trials in a row failed, and the best point now fails too. "
        f"Resuming from a checkpoint tries them again. The last: {reason}"
    )


def _status(trial: Trial) -> str:
    if trial.error:
        return "failed"
    if trial.is_repeat:
        return "repeat"
    return "infeasible" if trial.violation else "ok"


def summarise(
    problem: TrialProblem, trace: Trace, stop_reason: str, optimizer: str
) -> OptimizeResult:
    """Make the result of a problem's trials, of which at least one succeeded."""
    log, trials = problem.log, problem.log.in_order()
    signs = np.broadcast_to(problem.signs, problem.goals)
    noise = Noise(trials) if log.is_noisy else None
    rivals = [trial for trial in trials if trial.values and not trial.is_repeat]
    rivals = rivals or list(log.successes())
    if noise:
        groups = by_point(rivals)
        rivals = list(map(noise.cautious_mean, groups.values()))
    best = problem.best(rivals) or rivals[0]
    front = [] if best.violation else [best]
    if front and len(signs) > 1:
        front = _front([trial for trial in rivals if not trial.violation], problem)
        best = front[compromise(signs * [trial.values for trial in front])]

    errors = None
    if noise:
        measured = groups[best.genes.tobytes()]
        if len(signs) == 1:
            # The point that was last measured is the search's choice, until a better trial comes.
            since = [t for t in trials if best.number < 0 or t.number >= best.number]
            if repeats := [trial for trial in since if trial.is_repeat and trial.values]:
                measured = log.fresh_at(repeats[-1].genes)
            best = noise.cautious_mean(measured)
            front = [] if best.violation else [best]
        errors = tuple(noise.errors(measured)[: len(signs)].tolist())

    counted = [trial.values[0] if _status(trial) == "ok" else math.nan for trial in trials]
    lowest = np.minimum.accumulate(np.fmin(signs[0] * np.array(counted), np.inf))
    (gains,) = np.nonzero(lowest < np.append(np.inf, lowest[:-1]))
    spent = np.maximum(gains + 1 - (len(trials) - len(log)), 0)
    genes = np.reshape([trial.genes for trial in front], (len(front), len(best.genes)))
    values = np.reshape([trial.values for trial in front], (len(front), len(signs)))
    if len(signs) > 1:  # the hall of fame is the front
        trace = replace(trace, best=Population(genes, values * signs))
    names = ["value"] if len(signs) == 1 else [f"value_{goal}" for goal in range(len(signs))]
    return OptimizeResult(
        x=problem.space.decode(best.genes[np.newaxis])[0],
        value=best.values if len(signs) > 1 else best.values[0],
        evaluations=len(log),
        stop_reason=stop_reason,
        history=np.column_stack([spent, signs[0] * lowest[gains]]),
        trace=replace(trace, front=Front(problem.space.decode(genes), values)),
        params=problem.space.point(best.genes),
        standard_error=errors[0] if errors and len(signs) == 1 else errors,
        feasible=not best.violation,
        optimizer=optimizer,
        goals=dict(zip(names, (signs < 0).tolist(), strict=True)),
        space=problem.space,
        log=trials,
        front_numbers=[trial.number for trial in front],
        is_measured=best.is_repeat,
    )


def _front(rivals: list[Trial], problem: TrialProblem) -> list[Trial]:
    """List those that no other beats. One that only equals another is not beaten by it."""
    ties = {rivals[row].values: list[Trial]() for row in undominated(problem.costs_of(rivals))}
    for trial in rivals:
        if trial.values in ties:
            ties[trial.values].append(trial)
    return [trial for equals in ties.values() for trial in equals]
