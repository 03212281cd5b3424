"""A report as files: JSON, CSV tables, figures, and one page that needs no other file."""

import base64
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, BinaryIO

import jinja2
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolkit.core.runs.archive import atomic_write
from toolkit.core.text import printable
from toolkit.core.threads import thread_map
from toolkit.reports.report import Chart, Report, Sheet

_FORMULA_START = r"^\s*[=+\-@]"
_HARMLESS = r"^\s*(?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?%?|-+)\s*$"
_ROWS_AT_ONCE = 100_000
_TEXT = pa.large_string()


def write_csv(
    frame: pd.DataFrame, file: BinaryIO, sep: str = ",", decimal: str = ".", header: bool = True
) -> None:
    """Write a frame as delimited text in which a spreadsheet finds no formula."""
    if file.isatty():
        frame = without_controls(frame)
    if not len(frame.columns):
        return
    if header:
        _write_lines(
            [_escape_formulas(pa.array([str(name)], _TEXT), sep) for name in frame.columns],
            file,
            sep,
        )
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        cells = thread_map(lambda item: _cells(item[1], sep, decimal), part.items())
        _write_lines(cells, file, sep)


def _write_lines(columns: list[pa.Array], file: BinaryIO, sep: str) -> None:
    if len(columns) == 1:  # whose empty cell would be a blank line
        columns = [pc.replace_substring_regex(columns[0].fill_null(""), "^$", '""')]
    columns[-1] = _join(columns[-1], "\n")
    lines = _join(*columns, between=sep)
    file.write(lines.buffers()[2][: np.frombuffer(lines.buffers()[1], np.int64)[len(lines)]])


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    typed = [
        pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, between)
    ]
    return pc.binary_join_element_wise(*typed, null_handling="replace")


def _cells(column: pd.Series, sep: str, decimal: str) -> pa.Array:
    if column.dtype.kind == "M" and not column.is_unique:  # times are slow to write, and repeat
        codes, times = pd.factorize(column, use_na_sentinel=False)
        return _cells(pd.Series(times), sep, decimal).take(codes)
    if column.dtype.kind not in "iuf":
        text = pa.array(column.astype("str"), _TEXT)
        return _escape_formulas(
            text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text, sep
        )
    numbers = pa.array(
        column.astype(np.float32) if column.dtype == np.float16 else column, from_pandas=True
    )
    text = numbers.cast(_TEXT)
    if column.dtype.kind == "f":  # 2.0 is written so, and is read back as no integer
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        text = pc.if_else(is_whole, _join(text, ".0"), text)
    return text if decimal == "." else _quote(pc.replace_substring(text, ".", decimal), sep)


def _escape_formulas(text: pa.Array, sep: str) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    with suppress(pa.ArrowInvalid):  # most columns are numbers, which need no more
        filled = pc.if_else(pc.equal(text, ""), None, text)
        filled[:100].cast(pa.float64())  # Arrow is slow to fail on a long column
        if pc.all(pc.is_finite(filled.cast(pa.float64()))).as_py():
            return text
    is_formula = pc.and_not(
        *(pc.match_substring_regex(text, p) for p in (_FORMULA_START, _HARMLESS))
    )
    return _quote(pc.if_else(is_formula, _join("'", text), text), sep)


def _quote(text: pa.Array, sep: str) -> pa.Array:
    is_needed = pc.match_substring_regex(text, f'["\r\n{re.escape(sep)}]')
    if not pc.any(is_needed).as_py():
        return text
    return pc.if_else(is_needed, _join('"', pc.replace_substring(text, '"', '""'), '"'), text)


def without_controls(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the control characters of its names and text spelled out."""

    def spelled(cell: object) -> object:
        return printable(cell) if isinstance(cell, str) else cell

    safe = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            safe.isetitem(place, column.map(spelled))
    return safe.rename(columns=spelled)


def sheet_frame(sheet: Sheet) -> pd.DataFrame:
    """The sheet at full precision, with a column for each part of an interval."""
    return pd.DataFrame(
        [
            dict(part for cell in row.items() for part in _split_interval(*cell))
            for row in sheet.rows
        ]
    )


def _split_interval(column: str, cell: object) -> list[tuple[str, object]]:
    if not is_dataclass(cell):
        return [(column, cell)]
    return [(column if key == "value" else f"{column} {key}", v) for key, v in vars(cell).items()]


def write(folder: Path, report: Report, results: dict[str, Any], with_pdf: bool = False) -> None:
    """Write the report's files. `results` is the document that `--json` prints."""
    from toolkit.reports import figures

    _write_bytes(folder / "results.json", strict_json(results).encode())
    sheets = {part.name: sheet_frame(part) for part in report.parts if isinstance(part, Sheet)}
    for name, frame in {**sheets, **report.listings}.items():
        with atomic_write(folder / f"{name}.csv") as file:
            write_csv(without_controls(frame), file)
    for chart in _charts(report):
        figures.write(folder, chart, with_pdf)
    images = {chart.name: (folder / f"{chart.name}.png").read_bytes() for chart in _charts(report)}
    settings = {
        key: text for key, value in results["settings"].items() if (text := _setting_text(value))
    }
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
    by_title: dict[str, list[Sheet | Chart]] = {}
    for part in report.parts:
        if isinstance(part, Chart) or part.texts():
            by_title.setdefault(part.title, []).append(part)
    return page.render(report=report, by_title=by_title, notes=notes, images=encoded, **more)


def _setting_text(setting: object) -> str:
    """Format a setting. An option that was not given is empty."""
    if setting is None or setting is False:
        return ""
    return ", ".join(map(str, setting)) if isinstance(setting, list) else str(setting)


def _write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def strict_json(document: object) -> str:
    """Encode as JSON that any parser reads: an undefined number is null."""
    return json.dumps(_as_json_value(document), allow_nan=False, indent=1)


def _as_json_value(node: object) -> object:
    if isinstance(node, np.ndarray | np.generic):
        node = node.tolist()
    if is_dataclass(node):
        node = vars(node)
    if isinstance(node, dict):
        return {key: _as_json_value(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_as_json_value(value) for value in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node
