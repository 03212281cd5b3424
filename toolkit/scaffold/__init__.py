"""Writes a new plugin package from templates."""

import re
from pathlib import Path

import jinja2

from toolkit.errors import ToolkitError
from toolkit.files.atomic import atomic_write
from toolkit.registry.hooks import HOOK_OF_KIND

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
        loader=jinja2.PackageLoader("toolkit.scaffold"), keep_trailing_newline=True
    )
    files = {"pyproject.toml": "pyproject", f"{module}.py": template, f"test_{module}.py": "test"}
    for file, source in files.items():
        text = templates.get_template(f"{source}.jinja").render(
            name=name, kind=kind, module=module, cls="".join(words).capitalize() + kind.capitalize()
        )
        with atomic_write(folder / file) as opened:
            opened.write(text.encode())
    return folder / f"{module}.py"
