"""`optimize`: the best parameters of any function, from its settings to its result."""

import math
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from toolkit.core.errors import ToolkitError
from toolkit.core.runs.executor import Executor
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan
from toolkit.core.threads import using_threads
from toolkit.optimization.result import OptimizeResult
from toolkit.optimization.search import FunctionSearch, Settings, with_budget
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trials import Evaluator, Function, as_constraints
from toolkit.reports.progress import progress as progress_bar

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
    delay = QUIET_SECONDS if progress else math.inf
    with (
        evaluator.running_on(Executor(n_jobs, cluster, timeout)) as (make_trials, workers),
        closing(FunctionSearch(evaluator, make_trials, settings, Plan(workers=workers))) as search,
    ):
        budget = search.limits.evaluations
        try:
            with (
                progress_bar("optimize", budget, len(search.log), delay) as advance,
                using_threads(None),
            ):
                search.run(advance)
        except KeyboardInterrupt:
            if not search.log.has_success:
                raise
            warnings.warn("Interrupted: the result is the best trial so far.", stacklevel=2)
    result = search.result()
    if not result.feasible:
        warnings.warn("No trial met the constraints: the result is the closest.", stacklevel=2)
    return result
