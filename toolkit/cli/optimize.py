"""`toolkit optimize`."""

import warnings
from functools import partial
from pathlib import Path

import click
import numpy as np

from toolkit.cli.options import run_options
from toolkit.cli.run import Run
from toolkit.cli.searches import one_job_by_default, searching
from toolkit.core.errors import ToolkitError
from toolkit.optimization.optimize import optimize as optimize_function
from toolkit.optimization.problem_file import Key, ProblemFile
from toolkit.optimization.programs import read_values
from toolkit.optimization.result import raise_if_interrupted

_KEYS = {"maximize": Key(bool | list[bool], "true or false, or a list with one for each goal")}


@one_job_by_default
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
    maximize = problem.entries.get("maximize", False)
    with searching(problem, run, partial(read_values, np.size(maximize))) as (function, options):
        warnings.filterwarnings("ignore", module=__name__)  # the report says the same
        result = optimize_function(function, problem.bounds, maximize=maximize, **options)
    raise_if_interrupted(result)
    run.publish(result.report)
    if not result.feasible:
        raise ToolkitError("No trial met the constraints.")
