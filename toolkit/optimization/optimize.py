"""`optimize`: the best parameters of any function, from its settings to its result."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.core.errors import ToolkitError
from toolkit.core.registry.catalogue import configure
from toolkit.core.registry.plugin import format_options
from toolkit.core.runs.executor import Executor
from toolkit.core.runs.progress import progress as progress_bar
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan, SearchOver
from toolkit.core.threads import using_threads
from toolkit.optimization.problems import NoSuccessError, TrialProblem
from toolkit.optimization.result import OptimizeResult, summarise
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trials import (
    Evaluator,
    Function,
    Header,
    Runner,
    Trial,
    TrialLog,
    as_constraints,
    fingerprint,
    steady_repr,
)

_LIMITS = ("evaluations", "seconds", "stall", "generations")  # these may change on resuming
_FEWEST_BATCHES = 12  # more workers than this allows would leave the search too few steps


@dataclass(frozen=True)
class Settings:
    """What `optimize` and `Study` share. `optimize` describes each."""

    optimizer: Optimizer
    seed: int = 0
    start: Params | None = None
    maximize: bool | Sequence[bool] = False
    checkpoint: str | Path | None = None

    def __post_init__(self) -> None:
        self.optimizer.check_offers(frozenset(), "a plain function")
        if np.asarray(self.maximize).dtype != bool or np.ndim(self.maximize) > 1:
            raise ToolkitError(f"maximize is true, false or a list of them, not {self.maximize!r}.")


def with_budget(optimizer: str | Optimizer, **limits: float | None) -> Optimizer:
    """Configure an optimizer with those limits that are given."""
    given = {key: value for key, value in limits.items() if value is not None}
    chosen: Optimizer = configure("optimizer", optimizer, **given)
    return chosen


class FunctionSearch:
    """Joins an optimizer, a `TrialProblem` and a trial log. Close it, to free the log."""

    def __init__(self, evaluator: Evaluator, run: Runner, settings: Settings, plan: Plan) -> None:
        self._settings, self._run = settings, run
        self._advance: Callable[[], None] = lambda: None
        self._stop_reason = "interrupted"
        self._log: TrialLog | None = None
        space, optimizer = evaluator.space, settings.optimizer
        self.problem = problem = TrialProblem(space, run, settings.maximize, self._on_trial)
        problem.initial = None if settings.start is None else space.genes(settings.start)
        problem.budget = optimizer.budget(problem)
        if (optimizer.seconds is not None or optimizer.stall) and not evaluator.vectorized:
            problem.largest_batch = plan.workers  # these limits are checked between batches
        if plan.evaluations is None and problem.budget < math.inf:
            most_workers = max(4, int(problem.budget / _FEWEST_BATCHES))
            plan = Plan(int(problem.budget), min(plan.workers, most_workers))
        problem.plan = plan
        if settings.checkpoint is not None:
            self._fingerprint = fingerprint(evaluator.function, *evaluator.constraints)
            header = Header(self._identity(evaluator), self._fingerprint, plan)
            self._log = TrialLog(Path(settings.checkpoint), header)
            problem.plan = self._log.header.plan
            problem.restore(self._log.trials)
        self._search = optimizer.new_search(problem, settings.seed)

    def _identity(self, evaluator: Evaluator) -> dict[str, str]:
        space, optimizer, initial = evaluator.space, self._settings.optimizer, self.problem.initial
        options = {key: each for key, each in optimizer.options().items() if key not in _LIMITS}
        parts = {f"the parameter {name}": each for name, each in space.declared.items()} | {
            "the order of the parameters": list(space.parameters),
            "the start": None if initial is None else space.decode(initial[np.newaxis])[0].tolist(),
            "the number of constraints": len(evaluator.constraints),
            "the optimizer": f"{optimizer.name}:{format_options(options)}",
            "maximize": np.asarray(self._settings.maximize).tolist(),
            "the seed": self._settings.seed,
        }
        return {key: steady_repr(each) for key, each in parts.items()}

    def _on_trial(self, trial: Trial) -> None:
        if self._log:
            self._log.append(trial)
        self._advance()

    def run(self, advance: Callable[[], None] = lambda: None) -> None:
        """Search to the end, calling `advance` after each new trial."""
        self._advance = advance
        if self._log and self._log.header.fingerprint != self._fingerprint:
            self._refuse_another_function(self._log)
        try:
            stop_reason = self._drive()
            self.problem.refuse_unless_one_succeeded()
        except NoSuccessError:
            if self._log:  # so that the function is tried afresh once it is mended
                self._log.clear()
            raise
        self.problem.measure_noise()
        self._stop_reason = stop_reason

    def _drive(self) -> str:
        try:
            if self._settings.optimizer.finds_fronts or self.problem.initial is not None:
                self.problem.find_goals(np.random.default_rng(self._settings.seed).spawn(1)[0])
        except SearchOver as over:
            return str(over)
        self._settings.optimizer.drive(self._search)
        return self._search.stop_reason

    def _refuse_another_function(self, log: TrialLog) -> None:
        """Try edited code on the best point so far, since an edit may change no value."""
        if all(trial.error for trial in log.trials):
            return
        best = self.problem.best()
        (now,) = self._run([max(self.problem.trials) + 1], best.genes[np.newaxis])
        known = [best, *(each for each in self.problem.repeats_of(best) if not each.error)]
        before = np.array([each.values + each.constraints for each in known])
        after, noise = now.values + now.constraints, 10 * np.ptp(before, axis=0)
        if len(after) != before.shape[1] or not np.allclose(after, before[0], 1e-9, noise):
            raise ToolkitError(
                f"Cannot resume {log.folder} with another problem: the function or a constraint "
                f"has changed. Trial {best.number} gave {before[0].tolist()}, and now gives "
                f"{now.error or list(after)}."
            )

    def result(self) -> OptimizeResult:
        """Sum up the trials so far."""
        is_spent = len(self.problem.trials) >= self.problem.budget
        reason = "evaluations" if is_spent else self._stop_reason
        return summarise(self.problem, self._search.trace(), reason)

    def close(self) -> None:
        if self._log:
            self._log.close()


QUIET_SECONDS = 3


def optimize(
    function: Function,
    bounds: Bounds,
    optimizer: str | Optimizer = "auto",
    seed: int = 0,
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    start: Params | None = None,
    maximize: bool | Sequence[bool] = False,
    constraints: object = (),
    vectorized: bool = False,
    n_jobs: int | None = None,
    cluster: str | None = None,
    timeout: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
) -> OptimizeResult:
    """Find the parameters that minimise, or maximise, a function. It needs no gradient.

    Parameters
    ----------
    function : callable
        Takes the parameters and returns a number, or a tuple of numbers for several goals. An
        exception or a NaN is a failed trial, and the search goes on.
    bounds : dict or list
        A dict of names, each with a `(low, high)` pair, a `Real`, an `Integer`, a `Choice` or a
        fixed value: the function then gets a dict. Or a list of pairs: it then gets an array.
    optimizer : str or Optimizer, default="auto"
        A spec such as "cma:population=64". `toolkit plugins` lists the choices.
    seed : int, default=0
        The same seed, budget and number of workers give the same trials.
    evaluations : int, optional
        How many times to call the function. Without this or `seconds`, "auto" makes 1,000 calls
        for each parameter, and at most 100,000.
    seconds : float, optional
        Start no step of the search after this long.
    start : dict or list, optional
        The first point to try.
    maximize : bool or list of bool, default=False
        For all goals, or for each.
    constraints : list, optional
        Functions of the parameters that are met at or below zero, or SciPy's constraints.
    vectorized : bool, default=False
        Give the function a whole population: an array with a row for each point, or a dict of
        arrays. It returns a value, or a row of values, for each point.
    n_jobs : int, optional
        How many worker processes call the function. -1 is one for each core.
    cluster : str, optional
        The address of a Dask scheduler whose workers call the function.
    timeout : float, optional
        Seconds after which a call is stopped, and is a failed trial. It uses a worker process.
    checkpoint : str or Path, optional
        A folder in which each trial is kept. The same call resumes from it, and a larger budget
        extends a finished search.
    progress : bool, default=True
        Show progress on standard error, once the search has lasted a few seconds.

    Returns
    -------
    OptimizeResult
        With `params`, `value` and `trials`. After Ctrl-C it holds the best trial so far.

    Raises
    ------
    ToolkitError
        If no trial succeeds, with the traceback of the first.

    Examples
    --------
    >>> import toolkit
    >>> space = {"x": (-5, 5), "n": toolkit.Integer(1, 9)}
    >>> result = toolkit.optimize(lambda p: (p["x"] - 1) ** 2 + abs(p["n"] - 4), space)
    >>> round(result.params["x"], 4), result.params["n"]
    (1.0, 4)
    """
    if not callable(function):
        raise ToolkitError(f"The function to optimize must be callable, not {function!r}.")
    evaluator = Evaluator(function, Space(bounds), as_constraints(constraints), vectorized)
    chosen = with_budget(optimizer, evaluations=evaluations, seconds=seconds)
    settings = Settings(chosen, seed, start, maximize, checkpoint)
    with ExitStack() as stack:
        run, workers = stack.enter_context(evaluator.running_on(Executor(n_jobs, cluster, timeout)))
        plan = Plan(workers=workers)
        search = stack.enter_context(closing(FunctionSearch(evaluator, run, settings, plan)))
        problem, delay = search.problem, QUIET_SECONDS if progress else np.inf
        try:
            with (
                progress_bar("optimize", problem.budget, len(problem.trials), delay) as advance,
                using_threads(None),
            ):
                search.run(advance)
        except KeyboardInterrupt:
            if all(trial.error for trial in problem.trials.values()):
                raise
            warnings.warn("Interrupted: the result is the best trial so far.", stacklevel=2)
    result = search.result()
    if not result.feasible:
        warnings.warn("No trial met the constraints: the result is the closest.", stacklevel=2)
    return result
