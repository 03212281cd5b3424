"""`toolkit recipe`: the click commands that plugins have registered."""

import copy
from typing import Any

import click

from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.plugin import blame


class _Recipes(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(catalogue.entries("recipe"))

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        registered = catalogue.find("recipe", name).plugin
        command: click.Command = copy.copy(registered)
        if registered.callback:

            def blamed(*args: Any, **options: Any) -> Any:
                with blame("recipe", name):
                    return registered.callback(*args, **options)

            command.callback = blamed
        return command


@click.group(cls=_Recipes)
def recipe() -> None:
    """Run a paper's experiment, or a plugin's."""
