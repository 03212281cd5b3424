"""`toolkit optimize`."""

import sys
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import click
import numpy as np
from click.core import ParameterSource

from toolkit.cli.options import run_options
from toolkit.errors import ToolkitError
from toolkit.optimization.optimize import optimize as optimize_function
from toolkit.optimization.problem_file import Key, ProblemFile
from toolkit.optimization.programs import read_values
from toolkit.optimization.result import OptimizeResult
from toolkit.optimization.search import with_budget
from toolkit.runs.run import Run
from toolkit.search.trial_problem import NoSuccessError
from toolkit.search.trials import Function

_KEYS = {"maximize": Key(bool | list[bool], "true or false, or a list with one for each goal")}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@run_options
def optimize(run: Run, file: Path) -> None:
    """Find the best parameters of the program or Python function that a TOML FILE names.

    \b
    command = ["./model", "--x", "{x}", "--n", "{n}"]  # its last line is the value
    evaluations = 200
    [parameters]
    x = { low = -5, high = 5 }
    n = { low = 1, high = 20, integer = true }
    """
    problem = ProblemFile(file, _KEYS)
    try:
        with redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # the report says the same
            result = _search(problem, run)
    except NoSuccessError as error:
        error.add_note(f"The run folder is {run.open().path}")
        raise
    if result.stop_reason == "interrupted":
        interruption = KeyboardInterrupt()
        interruption.add_note(f"The best so far is {result.value}, at {result.best}.")
        raise interruption
    run.publish(result.report)
    if not result.feasible:
        raise ToolkitError("No trial met the constraints.")


def _search(problem: ProblemFile, run: Run) -> OptimizeResult:
    entries, folder = problem.entries, run.open().path
    maximize, timeout = entries.get("maximize", False), entries.get("timeout")
    with problem.blaming("optimizer"):
        limits = {key: entries.get(key) for key in ("evaluations", "seconds")}
        optimizer = with_budget(entries.get("optimizer", "auto"), **limits)
    function: Function
    if "command" in entries:
        function = problem.program(partial(read_values, np.size(maximize)), folder / "trials")
        timeout = None  # the program keeps it
    else:
        function = problem.function("function", entries["function"])
    has_jobs = click.get_current_context().get_parameter_source("jobs") != ParameterSource.DEFAULT
    return optimize_function(
        function,
        problem.bounds,
        optimizer,
        run.seed,
        start=problem.start or None,
        maximize=maximize,
        constraints=[problem.function("constraints", n) for n in entries.get("constraints", [])],
        n_jobs=(run.jobs or -1) if has_jobs else 1,
        cluster=run.cluster,
        timeout=timeout,
        checkpoint=folder / "units",
    )


# The number of workers shapes the search, which should not differ between machines unasked.
_jobs = next(each for each in optimize.params if each.name == "jobs")
vars(_jobs)["help"] = "How many trials to run at once, or -1 for one on each core.  [default: 1]"
