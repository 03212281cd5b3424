"""What `toolkit optimize` and `toolkit calibrate` share: from a problem file to a search."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TypedDict

import click
from click.core import ParameterSource
from numpy.typing import ArrayLike

from toolkit.cli.run import Run
from toolkit.core.search.optimizer import Optimizer
from toolkit.optimization.problem_file import ProblemFile
from toolkit.optimization.search import NoSuccessError, with_budget
from toolkit.optimization.space import Params
from toolkit.optimization.trials import Function


class SearchOptions(TypedDict):
    optimizer: Optimizer
    seed: int
    start: Params | None
    constraints: list[Function]
    n_jobs: int
    cluster: str | None
    timeout: float | None
    checkpoint: Path


def one_job_by_default(command: click.Command) -> click.Command:
    """The number of workers shapes a search, which should not differ between machines unasked."""
    jobs = next(option for option in command.params if option.name == "jobs")
    vars(jobs)["help"] = "How many trials to run at once, or -1 for one on each core.  [default: 1]"
    return command


@contextmanager
def searching(
    problem: ProblemFile, run: Run, read: Callable[[Path], ArrayLike], optimizer: str = "auto"
) -> Iterator[tuple[Function, SearchOptions]]:
    """Give the file's function, or its program with `read` for the output, and the options."""
    entries, folder = problem.entries, run.open().path
    with problem.blaming("optimizer"):
        limits = {key: entries.get(key) for key in ("evaluations", "seconds")}
        chosen = with_budget(entries.get("optimizer", optimizer), **limits)
    has_jobs = click.get_current_context().get_parameter_source("jobs") != ParameterSource.DEFAULT
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        function: Function
        if "command" in entries:  # which keeps its own timeout
            function, timeout = problem.program(read, folder / "trials"), None
        else:
            function = problem.function("function", entries["function"])
            timeout = entries.get("timeout")
        constraints = [problem.function("constraints", n) for n in entries.get("constraints", [])]
        options = SearchOptions(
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
