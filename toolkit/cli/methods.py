"""The options that `fit`, `compare` and `verify` share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from toolkit.schema.selection import Selection
from toolkit.tables import ReadOptions


class _Confidence(click.ParamType):
    name = "level"

    def convert(self, value: Any, param: Any, ctx: Any) -> float | str:
        if str(value).lower() == "none":
            return "none"  # as a word, so that a resumed run does not take it for "not given"
        return float(
            click.FloatRange(0, 1, min_open=True, max_open=True).convert(value, param, ctx)
        )


def number_or_rule(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


more_files = click.argument("more_files", nargs=-1, metavar="[FILE]...")
"""NetCDF files that are read together with the first."""
fitness_option = click.option(
    "--fitness",
    metavar="SPEC",
    help="The score.  [default: csi for events, hss for classes, se for numbers]",
)
require_option = click.option(
    "--require", multiple=True, help="A demand such as 'far<=0.3' or '0.9<=bias<=1.1'."
)
confidence_option = click.option(
    "--confidence",
    type=_Confidence(),
    default=0.9,
    show_default=True,
    help="How sure --require must be to hold on new rows; none asks only that it holds on these.",
)
time_limit_option = click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Share this much time among the fits, and keep the best that each has found.",
)
ensemble_option = click.option(
    "--ensemble",
    metavar="COLUMNS",
    multiple=True,
    help="Predictors that are one ensemble's members: names, or a pattern such as 'P*'.",
)
by_option = click.option(
    "--by",
    metavar="COLUMNS",
    multiple=True,
    help="Also score by one or two columns, as in station,lead, or by month, season or year.",
)
_BASELINE_OPTIONS = (
    click.option(
        "--baseline",
        metavar="COLUMN",
        multiple=True,
        help="A forecast in use today, a rule such as 'SHIP>=1', or an ensemble. Repeatable.",
    ),
    click.option(
        "--baseline-threshold",
        type=number_or_rule,
        metavar="RULE",
        help="For a baseline without a rule.",
    ),
    click.option(
        "--probability",
        metavar="COLUMN",
        multiple=True,
        help="This forecast or baseline is a probability, as a fraction or in percent.",
    ),
    click.option(
        "--quantity",
        metavar="COLUMN",
        multiple=True,
        help="This forecast or baseline is no probability, but in the observations' units.",
    ),
)


def baseline_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_BASELINE_OPTIONS):
        command = option(command)
    return command


def source(file: str, more_files: Sequence[str]) -> str | list[str]:
    return [file, *more_files] if more_files else file


def keywords(selection: Selection, reading: ReadOptions, **others: Any) -> dict[str, Any]:
    """A command's options, as its library function takes them."""
    if others.get("confidence") == "none":
        others["confidence"] = None
    return vars(selection) | vars(reading) | others
