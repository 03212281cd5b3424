"""`toolkit export`."""

from pathlib import Path
from typing import Any

import click

from toolkit.cli.options import check_command_output, load_at, point_options
from toolkit.forecasting.export.source import export as write_source
from toolkit.reports.terminal import say


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="A .py or a .c file."
)
@point_options
def export(model: Path, output: Path, point: dict[str, Any]) -> None:
    """Write MODEL as one Python or C99 file that needs only the standard library."""
    check_command_output(output)
    write_source(load_at(model, point), output)
    say(f"The code is {click.format_filename(output)}", aside=True)
