"""`toolkit verify`."""

from typing import Any

import click

from toolkit.cli import methods
from toolkit.cli.options import observation_options, report_options
from toolkit.runs.run import Run
from toolkit.verification import verifying


@click.command()
@click.argument("file")
@click.option(
    "--forecast",
    metavar="COLUMN",
    required=True,
    help="The forecasts to score, or a list with each class's probability.",
)
@click.option(
    "--threshold",
    type=methods.number_or_rule,
    metavar="RULE",
    help="Where the forecast says yes: a number, or a rule such as '<3'.  [default: the best]",
)
@methods.baseline_options
@methods.fitness_option
@methods.require_option
@methods.by_option
@observation_options
@report_options
def verify(run: Run, file: str, **options: Any) -> None:
    """Score the forecasts in FILE against its observations. FILE may be - for stdin."""
    keywords = methods.keywords(**options)
    found = verifying.verify(file, observed=keywords.pop("target"), seed=run.seed, **keywords)
    run.say(*found.notes)
    run.publish(found.report)
