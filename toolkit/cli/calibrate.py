"""`toolkit calibrate`."""

import datetime
from functools import partial
from pathlib import Path
from typing import cast

import click

from toolkit.calibration.calibrate import DEFAULT_OPTIMIZER
from toolkit.calibration.calibrate import calibrate as calibrate_simulation
from toolkit.calibration.simulation import Simulate, read_series
from toolkit.cli.options import reading_options, run_options
from toolkit.cli.run import Run
from toolkit.cli.searches import one_job_by_default, searching
from toolkit.core.errors import ToolkitError
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import names_dataset
from toolkit.optimization.problem_file import FLAG, TEXT, Key, ProblemFile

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


@one_job_by_default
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
    table = entries["table"]
    read = partial(read_series, entries.get("simulated"))
    with searching(problem, run, read, DEFAULT_OPTIMIZER) as (simulate, options):
        calibration = calibrate_simulation(
            cast(Simulate, simulate),
            problem.bounds,
            table if names_dataset(table, file.parent) else file.parent / table,
            **options,
            **{key: entries[key] for key in _KEYWORDS if key in entries},
            **vars(reading),
        )
    run.say(*calibration.notes)
    run.publish(calibration.report)
