"""A report as files: JSON, CSV tables, figures, and one page that needs no other file."""

import base64
import json
import math
from collections.abc import Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from toolkit.files.atomic import atomic_write
from toolkit.reports.report import Chart, Report, Sheet
from toolkit.reports.spreadsheet import sheet_frame, without_controls, write_csv
from toolkit.text import printable


def write(folder: Path, report: Report, results: dict[str, Any]) -> None:
    """Write the report's files. `results` is the document that `--json` prints."""
    from toolkit.reports import figures  # Matplotlib takes a while to import

    _write_bytes(folder / "results.json", strict_json(results).encode())
    sheets = {part.name: sheet_frame(part) for part in report.parts if isinstance(part, Sheet)}
    for name, frame in {**sheets, **report.listings}.items():
        with atomic_write(folder / f"{name}.csv") as file:
            write_csv(without_controls(frame), file)
    for chart in _charts(report):
        figures.write(folder, chart)
    images = {chart.name: (folder / f"{chart.name}.png").read_bytes() for chart in _charts(report)}
    settings = {key: text for key, value in results["settings"].items() if (text := _shown(value))}
    page = _html(
        "page", report, results["notes"], images, settings=settings, versions=results["versions"]
    )
    _write_bytes(folder / "report.html", page.encode())


def fragment(report: Report, notes: Sequence[str]) -> str:
    """Render the report as HTML that can stand inside another page, such as a notebook."""
    from toolkit.reports import figures

    images = {chart.name: figures.png(chart) for chart in _charts(report)}
    return _html("report", report, notes, images)


def _charts(report: Report) -> list[Chart]:
    return [part for part in report.parts if isinstance(part, Chart)]


def _html(
    template: str, report: Report, notes: Sequence[str], images: dict[str, bytes], **more: object
) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("toolkit.reports", "."),
        autoescape=True,
        trim_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
    )
    encoded = {name: base64.b64encode(png).decode() for name, png in images.items()}
    page = pages.get_template(f"{template}.html.jinja")
    return page.render(report=report, notes=notes, images=encoded, **more)


def _shown(setting: object) -> str:
    """Format a setting. An option that was not given is empty."""
    if setting is None or setting is False:
        return ""
    return ", ".join(map(str, setting)) if isinstance(setting, list) else str(setting)


def _write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def strict_json(document: object) -> str:
    """Encode as JSON that any parser reads: an undefined number is null."""
    return json.dumps(_plain(document), allow_nan=False, indent=1)


def _plain(node: object) -> object:
    if isinstance(node, np.ndarray | np.generic):
        node = node.tolist()
    if is_dataclass(node):
        node = vars(node)
    if isinstance(node, dict):
        return {key: _plain(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_plain(value) for value in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node
