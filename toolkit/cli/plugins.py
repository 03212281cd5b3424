"""`toolkit plugins`, and its subcommands `new` and `check`."""

import re
from pathlib import Path
from typing import Any

import click
import jinja2

from toolkit.core.errors import ToolkitError
from toolkit.core.registry.catalogue import Entry, catalogue
from toolkit.core.registry.hooks import HOOK_OF_KIND
from toolkit.core.registry.plugin import first_line, format_options, format_value
from toolkit.core.runs.archive import atomic_write
from toolkit.reports import terminal
from toolkit.reports.files import strict_json
from toolkit.reports.report import Sheet

TEMPLATES = {kind: kind for kind in HOOK_OF_KIND} | {"category-score": "fitness"}
"""The kind of plugin that each template makes."""
_NAME = re.compile(r"[a-z][a-z0-9]*(?:[-_][a-z0-9]+)*")


def write_package(folder: Path, template: str) -> Path:
    """A package whose one plugin is named after `folder`. Returns the module to edit."""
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


_KINDS = click.Choice(list(HOOK_OF_KIND))
_json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


@click.group(invoke_without_command=True)
@click.option("--kind", type=_KINDS, help="List only this kind.")
@_json_option
@click.pass_context
def plugins(context: click.Context, kind: str | None, as_json: bool) -> None:
    """List each plugin with its options, description and origin."""
    if context.invoked_subcommand:
        return
    listed = [_described(entry) for entry in _entries(kind)]
    if as_json:
        print(strict_json({"plugins": listed}))
        return
    for each in [kind] if kind else HOOK_OF_KIND:
        rows = [
            {key: row[key] for key in ("name", "description")}
            | {"options": format_options(row["options"], " "), "origin": row["origin"]}
            for row in listed
            if row["kind"] == each
        ]
        terminal.show_sheet(Sheet(each, f"Kind: {each}", rows))


def _entries(kind: str | None) -> list[Entry]:
    kinds = [kind] if kind else HOOK_OF_KIND
    return [entry for each in kinds for entry in catalogue.entries(each).values()]


def _described(entry: Entry) -> dict[str, Any]:
    plugin = entry.plugin
    if isinstance(plugin, click.Command):
        declared = [each.to_info_dict() for each in plugin.params]
        defaults = {each["opts"][-1]: each["default"] for each in declared}
        description = first_line(plugin.help)
        options = {key: value for key, value in defaults.items() if value not in (None, False)}
    else:
        description, options = plugin.summary, plugin.options()
    return {
        "kind": entry.kind,
        "name": entry.name,
        "description": description,
        "options": {key: _plain(value) for key, value in options.items()},
        "origin": entry.origin,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value if isinstance(value, int | float | None) else format_value(value)


@plugins.command()
@click.argument("name")
@click.option("--kind", type=click.Choice(list(TEMPLATES)), default="fitness", show_default=True)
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
        found = faults(entry.plugin)
        checked.append({"kind": entry.kind, "name": entry.name, "faults": found})
        status = f"{'FAIL' if found else 'ok':4} {entry.kind} {entry.name}"
        terminal.say(status, *(f"       {fault}" for fault in found), aside=as_json)
    if as_json:
        print(strict_json({"checked": checked}))
    failed = [each["name"] for each in checked if each["faults"]]
    if failed or catalogue.skipped:
        raise ToolkitError(f"These failed: {', '.join(map(str, failed + catalogue.skipped))}.")
