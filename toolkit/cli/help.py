"""A command's `--help`: its main options first, and the others under headings."""

from typing import Any

import click

MAIN, SCORING, ROWS, PREDICTORS, FILES, RUNNING = HEADINGS = (
    "Options",
    "Scoring",
    "Rows that belong together",
    "Predictors",
    "Reading a file",
    "Running",
)


class GroupedOption(click.Option):
    """An option with its heading. Any other, such as a recipe's own, is a main one."""

    def __init__(self, *names: Any, heading: str = MAIN, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


def write_options(
    command: click.Command, context: click.Context, formatter: click.HelpFormatter
) -> None:
    for heading in HEADINGS:
        entries = [
            option.get_help_record(context)
            for option in command.get_params(context)
            if isinstance(option, click.Option) and getattr(option, "heading", MAIN) == heading
        ]
        if shown := [entry for entry in entries if entry]:
            with formatter.section(heading):
                formatter.write_dl(shown)
