"""`toolkit calibrate`."""

import datetime
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

from toolkit.calibration.calibrate import calibrate as calibrate_simulation
from toolkit.calibration.simulation import Simulate, read_series
from toolkit.cli.options import reading_options, run_options
from toolkit.errors import ToolkitError
from toolkit.optimization.problem_file import FLAG, TEXT, Key, ProblemFile
from toolkit.optimization.search import with_budget
from toolkit.runs.run import Run
from toolkit.tables import ReadOptions

_ONE_OR_MORE = Key(str | list[str], "text in quotes, or a list of texts")
_KEYWORDS = {
    "observed": TEXT,
    "fitness": _ONE_OR_MORE,
    "require": _ONE_OR_MORE,
    "event": _ONE_OR_MORE,
    "classes": Key(str | list[int | float], "a list of cuts"),
    "time": TEXT,
    "warm_up": Key(str | int, 'a span such as "1y", or a count of rows'),
    "test_from": Key(str | datetime.date | datetime.datetime | int | float, "a date or a number"),
    "both_ways": FLAG,
    "weights": TEXT,
    "by": TEXT,
    "diagnostic_runs": Key(int, "a whole number"),
}
"""The keys that `calibrate` takes as they are."""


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

    The options for reading a file apply to the table.
    """
    problem = ProblemFile(file, _KEYWORDS | {"table": TEXT, "simulated": TEXT})
    entries = problem.entries
    for key in ("table", "observed"):
        with problem.blaming(key):
            if key not in entries:
                raise ToolkitError("It is needed, to find the observations.")
    with problem.blaming("optimizer"):
        limits = {key: entries.get(key) for key in ("evaluations", "seconds")}
        optimizer = with_budget(entries.get("optimizer", "auto"), **limits)
    has_jobs = click.get_current_context().get_parameter_source("jobs") != ParameterSource.DEFAULT
    folder = run.open().path
    with redirect_stdout(sys.stderr):
        simulate: Simulate
        if "command" in entries:
            read = partial(read_series, entries.get("simulated"))
            simulate = problem.program(read, folder / "trials")
        else:
            simulate = problem.function("function", entries["function"])
        found = calibrate_simulation(
            simulate,
            problem.bounds,
            file.parent / entries["table"],
            start=problem.start or None,
            optimizer=optimizer,
            constraints=[
                problem.function("constraints", name) for name in entries.get("constraints", [])
            ],
            n_jobs=(run.jobs or -1) if has_jobs else 1,
            cluster=run.cluster,
            timeout=None if "command" in entries else entries.get("timeout"),
            checkpoint=folder / "units",
            seed=run.seed,
            **{key: entries[key] for key in _KEYWORDS if key in entries},
            **vars(reading),
        )
    run.say(*found.notes)
    run.publish(found.report)
