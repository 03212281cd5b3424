"""`toolkit explain`."""

from pathlib import Path
from typing import Any

import click

from toolkit.cli import options as methods
from toolkit.cli.options import (
    check_command_output,
    load_at,
    observation_options,
    point_options,
    report_options,
)
from toolkit.cli.run import Run
from toolkit.forecasting.inspection import explain as explanation
from toolkit.forecasting.model_file import check_model_name, save
from toolkit.reports.terminal import say


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file", required=False)
@point_options
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Save the model at that point."
)
@observation_options
@report_options
def explain(
    run: Run,
    model: Path,
    file: str | None,
    point: dict[str, Any],
    output: Path | None,
    **options: Any,
) -> None:
    """Say what MODEL is. FILE, with observations, shows what it relies on and how it responds."""
    if output:
        check_command_output(output)
        check_model_name(output)
    forecaster = load_at(model, point).with_jobs(run.jobs)
    found = explanation.explain(forecaster, file, seed=run.seed, **methods.keywords(**options))
    run.say(*found.notes)
    run.publish(found.report)
    if output:
        save(forecaster.with_jobs(None), output)
        say(f"The model is {click.format_filename(output)}", aside=True)
