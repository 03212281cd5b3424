"""`toolkit verify`."""

from pathlib import Path
from typing import Any

import click

from toolkit.cli import options as methods
from toolkit.cli.options import observation_options, report_options
from toolkit.cli.run import Run
from toolkit.forecasting import verify as verifying

_BROKEN, _DRIFTED = 3, 4


@click.command()
@click.argument("file")
@methods.more_files
@click.option(
    "--forecast",
    metavar="COLUMN",
    help="The forecasts to score. A list, or a pattern such as 'P*', is each class's probability, "
    "quantiles or an ensemble's members.",
)
@click.option(
    "--threshold",
    type=methods.number_or_rule,
    metavar="RULE",
    help="Where the forecast says yes: a number, or a rule such as '<3'.  [default: the best]",
)
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    help="Check this model against its held-out scores. Without --forecast, it forecasts.",
)
@click.option(
    "--strict",
    is_flag=True,
    help=f"Exit with {_BROKEN} if it does clearly worse, or else {_DRIFTED} if an input drifted.",
)
@methods.baseline_options
@methods.fitness_option
@methods.require_option
@methods.by_option
@observation_options
@report_options
def verify(run: Run, file: str, more_files: list[str], strict: bool, **options: Any) -> None:
    """Score the forecasts in FILE against its observations. FILE may be - for stdin."""
    keywords = methods.keywords(**options)
    if not keywords["model"]:
        if strict:
            raise click.UsageError("--strict needs a --model, whose scores it checks.")
        for option, key in {"--forecast": "forecast", "--observed": "target"}.items():
            if keywords[key] is None:
                raise click.UsageError(f"Missing option '{option}'. Give it, or a --model.")
    source = methods.source(file, more_files)
    found = verifying.verify(source, observed=keywords.pop("target"), seed=run.seed, **keywords)
    run.say(*found.notes)
    run.publish(found.report)
    if strict and (checked := found.results["model"]) and (checked["broken"] or checked["drifted"]):
        raise click.exceptions.Exit(_BROKEN if checked["broken"] else _DRIFTED)
