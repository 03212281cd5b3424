"""No output of a command may replace one of its inputs, or another of its outputs."""

import re
from pathlib import Path

import click

from toolkit.errors import ToolkitError
from toolkit.files.atomic import check_output
from toolkit.schema.selection import several

_VALUE_IN_A_SPEC = re.compile(r"=([^=]*?)(?=,[\w-]+[=:]|$)")  # as in cost:matrix=costs.csv
_OF_A_RUN = re.compile(r".*\.(csv|json|html|png|pdf)|units|superseded|\.lock", re.IGNORECASE)


def check_command_output(output: Path) -> None:
    """Refuse an output before any work is done."""
    context = click.get_current_context()
    given = context.params
    inputs = [*several(given.get("file")), *context.find_root().params.get("plugin_files", ())]
    inputs += given.get("more_files", ())
    inputs += [given["model"]] if isinstance(given.get("model"), Path) else []
    texts = [text for value in given.values() for text in several(value)]
    inputs += [path for text in texts for path in _VALUE_IN_A_SPEC.findall(text)]
    folder = given.get("out") or given.get("resume")
    if folder and output.resolve() == folder.resolve():
        raise ToolkitError(f"{output} cannot be both the output and the run folder.")
    if folder and output.resolve().parent == folder.resolve():
        if _OF_A_RUN.fullmatch(output.name):
            raise ToolkitError(
                f"The report in {folder} may replace {output}. Give it another name."
            )
        if not folder.exists():  # which the run then makes
            return
    check_output(output, inputs)
