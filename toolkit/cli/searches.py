"""The commands that run the search in a problem file: `optimize` and `calibrate`."""

import datetime
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, cast

import click
import numpy as np
from click.core import ParameterSource

from toolkit.cli.options import reading_options, run_options
from toolkit.cli.run import Run
from toolkit.core.errors import ToolkitError
from toolkit.core.search.driver import Progress
from toolkit.core.search.optimizer import Optimizer
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import names_dataset
from toolkit.data.options import several
from toolkit.optimization.problem_file import FLAG, TEXT, Key, ProblemFile
from toolkit.optimization.programs import read_values
from toolkit.optimization.result import raise_if_interrupted
from toolkit.optimization.search import NoSuccessError, with_budget
from toolkit.optimization.space import Params
from toolkit.optimization.trials import Function, Returned


class _SearchOptions(TypedDict):
    optimizer: Optimizer
    seed: int
    start: Params | None
    constraints: list[Function]
    n_jobs: int
    cluster: str | None
    timeout: float | None
    checkpoint: Path


def _one_job_by_default(command: click.Command) -> click.Command:
    """The number of workers shapes a search, which should not differ between machines unasked."""
    jobs = next(option for option in command.params if option.name == "jobs")
    vars(jobs)["help"] = "How many trials to run at once, or -1 for one on each core.  [default: 1]"
    return command


def _functions(
    problem: ProblemFile, read: Callable[[Path], Returned], trials: Path
) -> tuple[Function, list[Function], float | None]:
    """Give the file's function or program, its constraints, and the search's timeout."""
    entries = problem.entries
    constraints = [problem.function("constraints", name) for name in entries.get("constraints", [])]
    if "command" in entries:  # which keeps its own timeout
        return problem.program(read, trials), constraints, None
    return problem.function("function", entries["function"]), constraints, entries.get("timeout")


@contextmanager
def _searching(
    problem: ProblemFile, run: Run, read: Callable[[Path], Returned], optimizer: str = "auto"
) -> Iterator[tuple[Function, _SearchOptions]]:
    """Give the file's function, or its program with `read` for the output, and the options."""
    entries, folder = problem.entries, run.open().path
    with problem.blaming("optimizer"):
        limits = {key: entries.get(key) for key in ("evaluations", "seconds", "stop_at")}
        chosen = with_budget(entries.get("optimizer", optimizer), **limits)
    has_jobs = click.get_current_context().get_parameter_source("jobs") != ParameterSource.DEFAULT
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        function, constraints, timeout = _functions(problem, read, folder / "trials")
        options = _SearchOptions(
            optimizer=chosen,
            seed=run.seed,
            start=problem.start or None,
            constraints=constraints,
            n_jobs=(run.jobs or -1) if has_jobs else 1,
            cluster=run.cluster,
            timeout=timeout,
            checkpoint=folder / "units",
        )
        try:
            yield function, options
        except NoSuccessError as error:
            error.add_note(f"The run folder is {folder}")
            raise


_OPTIMIZE_KEYS = {
    "maximize": Key(bool | list[bool], "true or false, or a list with one for each goal"),
    "trials": TEXT,
    "asynchronous": FLAG,
    "recheck": FLAG,
}


def read_problem(path: Path, trials: Path) -> dict[str, Any]:
    """Read the problem in a file for `toolkit optimize`, apart from how it is to be searched.

    Parameters
    ----------
    path : Path
    trials : Path
        Where a program's trials get their folders.

    Returns
    -------
    dict
        For `toolkit.optimize`: function, bounds, constraints, start, maximize, timeout and
        evaluations.
    """
    problem = ProblemFile(path, _OPTIMIZE_KEYS)
    maximize = problem.entries.get("maximize", False)
    read = partial(read_values, np.size(maximize))
    function, constraints, timeout = _functions(problem, read, trials)
    return {
        "function": function,
        "bounds": problem.bounds,
        "constraints": constraints,
        "start": problem.start or None,
        "maximize": maximize,
        "timeout": timeout,
        "evaluations": problem.entries.get("evaluations"),
    }


@_one_job_by_default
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
    from toolkit.optimization.optimize import optimize

    problem = ProblemFile(file, _OPTIMIZE_KEYS)
    entries = problem.entries
    maximize = entries.get("maximize", False)
    with _searching(problem, run, partial(read_values, np.size(maximize))) as (function, options):
        warnings.filterwarnings("ignore", module=__name__)  # the report says the same
        warnings.filterwarnings("default", "Left out")
        result = optimize(
            function,
            problem.bounds,
            maximize=maximize,
            trials=file.parent / entries["trials"] if "trials" in entries else None,
            asynchronous=entries.get("asynchronous", False),
            recheck=entries.get("recheck", True),
            **options,
        )
    raise_if_interrupted(result)
    run.publish(result.report)
    if not result.feasible:
        raise ToolkitError("No trial met the constraints.")


_ONE_OR_MORE = Key(str | list[str], "text in quotes, or a list of texts")
_CALIBRATE_KEYS = {
    "observed": Key(
        str | list[str] | dict[str, int | float], "a name, a list of names, or a table of weights"
    ),
    "fitness": _ONE_OR_MORE,
    "require": _ONE_OR_MORE,
    "event": _ONE_OR_MORE,
    "classes": Key(str | list[int | float], "a list of cuts"),
    "time": TEXT,
    "warm_up": Key(str | int, 'a span such as "1y", or a count of rows'),
    "test_from": Key(str | datetime.date | datetime.datetime | int | float, "a date or a number"),
    "both_ways": FLAG,
    "assimilates": FLAG,
    "inputs": _ONE_OR_MORE,
    "quantiles": Key(list[float], "a list such as [0.05, 0.95]"),
    "weights": TEXT,
    "by": TEXT,
    "diagnostic_runs": Key(int, "a whole number"),
    "asynchronous": FLAG,
    "recheck": FLAG,
}
"""The keys that `calibrate` takes as they are."""


@_one_job_by_default
@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@reading_options
@run_options
def calibrate(run: Run, file: Path, reading: ReadOptions) -> None:
    """Calibrate the program or Python function that a TOML FILE names, and test it on later years.

    \b
    command = ["./model", "river.csv", "{k}"]  # writes a row for each of the table's
    output = "flow.csv"                        # by default, what it prints
    simulated = "flow"                         # the column of that output
    table = "river.csv"
    observed = "Q"
    fitness = "kge"
    evaluations = 300
    [parameters]
    k = { low = 1, high = 100 }

    The options for reading a file apply to the table, and --date-order to the output too. So do
    --missing, --read-as and --decimal, where the output cannot be read without them.
    """
    from toolkit.calibration.calibrate import DEFAULT_OPTIMIZER, calibrate
    from toolkit.calibration.simulation import Simulate
    from toolkit.data.record import read_series

    other_keys = {"table": TEXT, "simulated": _ONE_OR_MORE, "callback": TEXT}
    problem = ProblemFile(file, _CALIBRATE_KEYS | other_keys)
    entries = problem.entries
    is_registered = names_dataset(entries.get("table"), file.parent)
    for key in ["table"] if is_registered else ["table", "observed"]:
        with problem.blaming(key):
            if key not in entries:
                raise ToolkitError("It is needed, to find the observations.")
    table = entries["table"]
    simulated, observed = several(entries.get("simulated")), several(entries.get("observed"))
    read = partial(read_series, simulated, observed, reading=reading, step=entries.get("time"))
    with _searching(problem, run, read, DEFAULT_OPTIMIZER) as (simulate, options):
        callback = (
            problem.function("callback", entries["callback"]) if "callback" in entries else None
        )
        calibration = calibrate(
            cast(Simulate, simulate),
            problem.bounds,
            table if is_registered else file.parent / table,
            **options,
            callback=cast(Callable[[Progress], object] | None, callback),
            **{key: entries[key] for key in _CALIBRATE_KEYS if key in entries},
            **vars(reading),
        )
    run.say(*calibration.notes)
    run.publish(calibration.report)
