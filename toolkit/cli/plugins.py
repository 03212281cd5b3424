"""The commands for plugins: `plugins` lists, creates and checks them, and `recipe` runs one."""

import copy
import re
from pathlib import Path
from typing import Any

import click

from toolkit.core.errors import ToolkitError
from toolkit.core.registry.catalogue import Entry, catalogue
from toolkit.core.registry.hooks import HOOK_OF_KIND
from toolkit.core.registry.plugin import (
    blame,
    first_line,
    format_options,
    format_value,
    split_specs,
)
from toolkit.core.runs.archive import atomic_write
from toolkit.reports import terminal
from toolkit.reports.files import strict_json

TEMPLATES = {kind: kind for kind in HOOK_OF_KIND} | {"category-score": "fitness"}
"""The kind of plugin that each template makes."""
_NAME = re.compile(r"[a-z][a-z0-9]*(?:[-_][a-z0-9]+)*")


def write_package(folder: Path, template: str) -> Path:
    """Write a package whose one plugin is named after `folder`, and give the module to edit."""
    import jinja2  # which a recipe need not wait for

    name, kind = str(folder), TEMPLATES[template]
    if not _NAME.fullmatch(name):
        raise ToolkitError(f"Name it in lower-case letters, digits and hyphens, not {name!r}.")
    try:
        folder.mkdir()
    except OSError as error:
        raise ToolkitError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    words = re.split("[-_]", name)
    module = "_".join(["toolkit_plugin", *words])
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("toolkit.cli"), keep_trailing_newline=True
    )
    files = {"pyproject.toml": "pyproject", f"{module}.py": template, f"test_{module}.py": "test"}
    for file, source in files.items():
        text = templates.get_template(f"{source}.jinja").render(
            name=name, kind=kind, module=module, cls="".join(words).capitalize() + kind.capitalize()
        )
        with atomic_write(folder / file) as opened:
            opened.write(text.encode())
    return folder / f"{module}.py"


_BUILT_IN = "skill-toolkit"
_KINDS = click.Choice(list(HOOK_OF_KIND))
_json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


@click.group(invoke_without_command=True)
@click.option("--kind", type=_KINDS, help="Describe the plugins of this kind, with their options.")
@click.option("--verbose", is_flag=True, help="Describe those of every kind.")
@_json_option
@click.pass_context
def plugins(context: click.Context, kind: str | None, verbose: bool, as_json: bool) -> None:
    """List the plugins, or describe each with its options and origin."""
    if context.invoked_subcommand:
        return
    listed = [_describe(entry) for entry in _entries(kind)]
    if as_json:
        print(strict_json({"plugins": listed}))
        return
    page = click.HelpFormatter(width=terminal.WIDTH)
    by_kind = {name: [row for row in listed if row["kind"] == name] for name in _kinds(kind)}
    if kind or verbose:
        for name, rows in by_kind.items():
            with page.section(name):
                page.write_dl([(_with_origin(row), _with_options(row)) for row in rows])
    else:
        page.write_dl(
            [(name, ", ".join(map(_with_origin, rows))) for name, rows in by_kind.items()]
        )
        page.write("\n--kind KIND describes those of one kind, and --verbose all of them.")
    terminal.say(*page.getvalue().splitlines())


def _with_origin(plugin: dict[str, Any]) -> str:
    name, origin = plugin["name"], plugin["origin"]
    return str(name) if origin == _BUILT_IN else f"{name} ({origin})"


def _with_options(plugin: dict[str, Any]) -> str:
    options = format_options(plugin["options"], " ")
    return f"{plugin['description']}  [{options}]" if options else str(plugin["description"])


def _kinds(only: str | None) -> list[str]:
    return [only] if only else list(HOOK_OF_KIND)


def _entries(only_kind: str | None) -> list[Entry]:
    return [entry for kind in _kinds(only_kind) for entry in catalogue.entries(kind).values()]


def _describe(entry: Entry) -> dict[str, Any]:
    plugin = entry.plugin
    if isinstance(plugin, click.Command):
        declared = [parameter.to_info_dict() for parameter in plugin.params]
        defaults = {option["opts"][-1]: option["default"] for option in declared}
        description = first_line(plugin.help)
        options = {key: value for key, value in defaults.items() if value not in (None, False)}
    else:
        description, options = plugin.summary, plugin.options()
    return {
        "kind": entry.kind,
        "name": entry.name,
        "description": description,
        "options": {key: _option_value(value) for key, value in options.items()},
        "origin": entry.origin,
    }


def _option_value(value: object) -> int | float | str | None:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value if isinstance(value, int | float | None) else format_value(value)


@plugins.command()
@click.argument("name")
@click.option(
    "--kind",
    type=click.Choice(list(TEMPLATES)),
    default="fitness",
    show_default=True,
    help="The kind of plugin to start from.",
)
def new(name: str, kind: str) -> None:
    """Write a small plugin package, with its test, in a new folder NAME."""
    if name in catalogue.entries(TEMPLATES[kind]):
        raise ToolkitError(
            f"There is already a {TEMPLATES[kind]} called {name!r}. Choose another name."
        )
    module = write_package(Path(name), kind)
    terminal.say(
        f"Wrote {module}. Edit it, then:",
        f"  pip install -e './{name}[test]'",
        f"  pytest {name}",
    )


@plugins.command()
@click.argument("names", nargs=-1)
@click.option("--kind", type=_KINDS, help="Check only this kind.")
@_json_option
def check(names: tuple[str, ...], kind: str | None, as_json: bool) -> None:
    """Run the conformance kit on the plugins called NAMES, or on all of them."""
    from toolkit.testing import faults

    entries = [entry for entry in _entries(kind) if not names or entry.name in names]
    if unknown := set(names) - {entry.name for entry in entries}:
        raise ToolkitError(f"No plugin is called {unknown.pop()!r}. `toolkit plugins` lists them.")
    checked = []
    for entry in entries:
        its_faults = faults(entry.plugin)
        checked.append({"kind": entry.kind, "name": entry.name, "faults": its_faults})
        status = f"{'FAIL' if its_faults else 'ok':4} {entry.kind} {entry.name}"
        terminal.say(status, *(f"       {fault}" for fault in its_faults), aside=as_json)
    if as_json:
        print(strict_json({"checked": checked}))
    failed = [row["name"] for row in checked if row["faults"]]
    if failed or catalogue.skipped:
        raise ToolkitError(f"These failed: {', '.join(map(str, failed + catalogue.skipped))}.")


def _taking_commas(option: click.Parameter) -> click.Parameter:
    """Let an option whose default is listed with commas be given that way too."""
    default = option.to_info_dict()["default"]
    is_list = option.multiple and option.nargs == 1 and isinstance(default, list | tuple)
    if not is_list or len(default) < 2:
        return option

    def split_and_cast(ctx: click.Context, value: Any) -> Any:
        parts = [split_specs([item]) if isinstance(item, str) else [item] for item in value]
        return option.type_cast_value(ctx, [part for listed in parts for part in listed])

    splitting = copy.copy(option)
    vars(splitting)["type_cast_value"] = split_and_cast
    return splitting


class _Recipes(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(catalogue.entries("recipe"))

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        registered = catalogue.find("recipe", name).plugin
        command: click.Command = copy.copy(registered)
        command.params = list(map(_taking_commas, registered.params))
        if registered.callback:

            def blamed(*args: Any, **options: Any) -> Any:
                with blame("recipe", name):
                    return registered.callback(*args, **options)

            command.callback = blamed
        return command


@click.group(cls=_Recipes)
def recipe() -> None:
    """Run a paper's experiment, or a plugin's."""
