"""A report as files: JSON, CSV tables, figures, and one page that needs no other file."""

import base64
import json
import math
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from toolkit.files.atomic import atomic_write
from toolkit.reports.report import Chart, Report, Sheet
from toolkit.reports.spreadsheet import sheet_frame, write_csv


def write(folder: Path, report: Report, results: dict[str, Any]) -> None:
    _write_bytes(folder / "results.json", strict_json(results).encode())
    images = {}
    for part in report.parts:
        if isinstance(part, Sheet):
            with atomic_write(folder / f"{part.name}.csv") as file:
                write_csv(sheet_frame(part), file)
        else:
            images[part.name] = base64.b64encode(_write_chart(folder, part)).decode()
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("toolkit.reports", "."),
        autoescape=True,
        trim_blocks=True,
    )
    page = pages.get_template("page.html.jinja").render(report=report, images=images, run=results)
    _write_bytes(folder / "report.html", page.encode(errors="replace"))


def _write_chart(folder: Path, chart: Chart) -> bytes:
    from toolkit.reports.figures import render  # Matplotlib takes a while to import

    rendered = render(chart)
    for extension, content in rendered.items():
        _write_bytes(folder / f"{chart.name}.{extension}", content)
    return rendered["png"]


def _write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def strict_json(document: Any) -> str:
    """JSON that any parser reads: an undefined number is null."""
    return json.dumps(_plain(document), allow_nan=False, indent=1)


def _plain(node: Any) -> Any:
    if isinstance(node, np.ndarray | np.generic):
        node = node.tolist()
    if is_dataclass(node):
        node = vars(node)
    if isinstance(node, dict):
        return {key: _plain(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_plain(value) for value in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node
