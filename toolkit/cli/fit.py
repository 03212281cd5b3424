"""`toolkit fit`."""

from pathlib import Path
from typing import Any

import click

from toolkit.cli import options as methods
from toolkit.cli.options import check_command_output, folds_option, run_options, table_options
from toolkit.cli.run import Run
from toolkit.forecasting import fit as fitting
from toolkit.forecasting.model_file import check_model_name, save
from toolkit.reports.terminal import say


@click.command()
@click.argument("file")
@methods.more_files
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="The model.")
@methods.baseline_options
@methods.fitness_option
@click.option("--model", metavar="SPEC", default="auto", show_default=True)
@click.option("--optimizer", metavar="SPEC", default="auto", show_default=True)
@methods.require_option
@methods.confidence_option
@click.option(
    "--point",
    type=click.IntRange(0),
    help="Save this point of the front that a formula or --fitness pod,far gives.",
)
@methods.ensemble_option
@methods.by_option
@methods.time_limit_option
@folds_option(None)
@table_options
@run_options
def fit(run: Run, file: str, more_files: list[str], output: Path, **options: Any) -> None:
    """Train a model on FILE, score it on held-out rows, and save it. FILE may be - for stdin."""
    check_command_output(output)
    check_model_name(output)
    source = methods.source(file, more_files)
    fitted = fitting.fit(source, seed=run.seed, run=run, **methods.keywords(**options))
    save(fitted.model, output)
    run.publish(fitted.report)
    say(f"The model is {click.format_filename(output)}", aside=True)
