"""`toolkit compare`."""

from collections.abc import Sequence
from typing import Any

import click

from toolkit.cli import options as methods
from toolkit.cli.options import folds_option, run_options, specs_option, table_options
from toolkit.cli.run import Run
from toolkit.forecasting import compare as comparing


@click.command()
@click.argument("file")
@methods.more_files
@specs_option("--method", "names", help="MODEL or MODEL/OPTIMIZER.  [default: a standard set]")
@methods.baseline_options
@methods.fitness_option
@methods.require_option
@methods.confidence_option
@methods.ensemble_option
@methods.by_option
@methods.time_limit_option
@folds_option(None)
@table_options
@run_options
def compare(
    run: Run, file: str, more_files: list[str], names: Sequence[str], **options: Any
) -> None:
    """Rank methods by their score on FILE's held-out rows. FILE may be - for stdin."""
    source, keywords = methods.source(file, more_files), methods.keywords(**options)
    run.publish(comparing.compare(source, method=names, seed=run.seed, run=run, **keywords).report)
