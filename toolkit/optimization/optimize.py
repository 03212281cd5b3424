"""`optimize`: the best parameters of any function, from its settings to its result."""

import math
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from toolkit.core.errors import ToolkitError
from toolkit.core.runs.executor import Executor
from toolkit.core.search.driver import Progress
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan
from toolkit.core.threads import using_threads
from toolkit.optimization.earlier import EarlierTrials
from toolkit.optimization.result import OptimizeResult, about_outage
from toolkit.optimization.search import (
    FunctionSearch,
    NoSuccessError,
    Settings,
    open_log,
    with_budget,
)
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trials import Evaluator, Function, as_constraints
from toolkit.optimization.workers import start_workers
from toolkit.reports.progress import QUIET_SECONDS
from toolkit.reports.progress import progress as progress_bar


def optimize(
    function: Function,
    bounds: Bounds,
    optimizer: str | Optimizer = "auto",
    seed: int = 0,
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    stop_at: float | None = None,
    callback: Callable[[Progress], object] | None = None,
    start: Params | None = None,
    trials: EarlierTrials = None,
    maximize: bool | Sequence[bool] = False,
    constraints: object = (),
    vectorized: bool = False,
    n_jobs: int | None = None,
    cluster: str | None = None,
    asynchronous: bool = False,
    timeout: float | None = None,
    checkpoint: str | Path | None = None,
    recheck: bool = True,
    progress: bool = True,
) -> OptimizeResult:
    """Find the parameters that minimise, or maximise, a function. It needs no gradient.

    Parameters
    ----------
    function : callable
        Takes the parameters and returns a number, or a tuple of numbers for several goals. Or it
        returns a dict of the "value", any "constraints", and other outputs, which become columns
        of `trials`. An exception or a NaN is a failed trial, and the search goes on.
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
    stop_at : float, optional
        Stop once a value is at least as good as this, and repeats confirm it.
    callback : callable, optional
        Given the `Progress` after each generation or batch. `StopIteration` ends the search, and
        so does any other exception, with a warning.
    start : dict or list, optional
        The first point to try.
    trials : data frame or path, optional
        Earlier trials, with a column for each parameter, and `value`. They steer the search and
        count for its result, and use none of the budget.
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
    asynchronous : bool, default=False
        Start a trial whenever a worker is free. The search then no longer repeats by its seed.
    timeout : float, optional
        Seconds after which a call is stopped, and is a failed trial. It uses a worker process.
    checkpoint : str or Path, optional
        A folder in which each trial is kept. The same call resumes from it, and a larger budget
        extends a finished search.
    recheck : bool, default=True
        On resuming, call the function again at the best point, and refuse it if it has changed.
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
    if callable(callback):
        callback = partial(_watch, callback)
    chosen = with_budget(
        optimizer, callback, evaluations=evaluations, seconds=seconds, stop_at=stop_at
    )
    executor = Executor(n_jobs, cluster, timeout)
    is_asynchronous = asynchronous and not executor.in_this_process
    settings = Settings(chosen, seed, start, maximize, checkpoint, trials, is_asynchronous)
    with start_workers(evaluator, executor) as workers:
        log, plan = open_log(evaluator, settings, Plan(workers=workers.count))
        with closing(log), using_threads(None):
            search = FunctionSearch(log, workers, settings, plan)
            _run(search, recheck, QUIET_SECONDS if progress else math.inf)
    result = search.result()
    if result.stop_reason == "failures":
        warnings.warn(about_outage(result), stacklevel=2)
    if not result.feasible:
        clearly = "" if result.standard_error is None else " by more than their noise"
        warnings.warn(f"No trial met the constraints{clearly}: this is the closest.", stacklevel=2)
    return result


def _watch(callback: Callable[[Progress], object], progress: Progress) -> None:
    """End the search if the callback fails, but keep its trials."""
    try:
        callback(progress)
    except StopIteration:
        raise
    except Exception:
        warnings.warn(
            f"The callback failed. The search ends.\n{traceback.format_exc()}", stacklevel=1
        )
        raise StopIteration from None


def _run(search: FunctionSearch, recheck: bool, delay: float) -> None:
    log = search.log
    try:
        search.resume(recheck)
        with progress_bar("optimize", search.limits.evaluations, len(log), delay) as advance:
            search.run(advance)
        search.refuse_unless_one_succeeded()
    except NoSuccessError:
        if log.file:  # so that the problem may be mended in any way
            log.file.clear()
        raise
    except KeyboardInterrupt:
        if not log.first_success:
            raise
        warnings.warn("Interrupted: the result is the best trial so far.", stacklevel=3)
