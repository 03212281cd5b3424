"""Turns a chart into a Matplotlib figure, PNG and PDF, in one style."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from toolkit.files.atomic import atomic_write
from toolkit.reports.forking import side_by_side
from toolkit.reports.report import Chart
from toolkit.text import printable

# Okabe and Ito's colours, which stay distinct under colour blindness.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.5,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 170,
    "text.parse_math": False,  # a $ in a column's name is a dollar sign
    "text.usetex": False,
}


class _NotebookFigure(Figure):
    """Shows itself in a notebook, whether or not pyplot has been imported there."""

    def _repr_png_(self) -> bytes:
        return _saved(self, "png", dpi=110)


def drawn(chart: Chart) -> Figure:
    """The chart as a figure that pyplot does not know of, so that nothing has to close it."""
    with _styled():
        figure = _NotebookFigure(figsize=chart.size, layout="constrained")
        chart.draw(figure)
        coloured: list[Line2D | Text] = [*figure.findobj(Line2D), *figure.findobj(Text)]
        for artist in coloured:
            artist.set_color(to_rgba(artist.get_color()))  # or "C1" would follow the user's style
    for text in figure.findobj(Text):
        text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
    return figure


def png(chart: Chart) -> bytes:
    return _saved(drawn(chart), "png")


def write(folder: Path, charts: Sequence[Chart], cores: int) -> None:
    """Each chart as a PNG and a PDF file."""

    def write_some(pieces: list[tuple[str, Figure, list[str]]]) -> None:
        for name, figure, formats in pieces:
            for extension in formats:
                with atomic_write(folder / f"{name}.{extension}") as file:
                    file.write(_saved(figure, extension))
                figure.set_layout_engine("none")  # the next format reuses this one's layout

    groups = [["png"], ["pdf"]] if cores >= 2 * len(charts) else [["png", "pdf"]]
    figures = {chart.name: drawn(chart) for chart in charts}
    pieces = [(name, figure, group) for name, figure in figures.items() for group in groups]
    shares = [pieces[first::cores] for first in range(min(cores, len(pieces)))]
    side_by_side([partial(write_some, share) for share in shares or [[]]])


def _saved(figure: Figure, extension: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with _styled():
        figure.savefig(buffer, format=extension, **options)
    return buffer.getvalue()


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
