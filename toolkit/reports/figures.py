"""Charts as Matplotlib figures and as PNG and PDF files, in one style."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib import style
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from toolkit.core.runs.archive import atomic_write
from toolkit.core.text import printable
from toolkit.reports.report import Chart

# Okabe and Ito's colours, which stay distinct under colour blindness.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_STYLE: dict[str, object] = {
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.5,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a $ in a column's name is a dollar sign
}


class _NotebookFigure(Figure):
    """Shows itself in a notebook, whether or not pyplot has been imported there."""

    def _repr_png_(self) -> bytes:
        return _render(self, "png", dpi=110)


def drawn(chart: Chart) -> Figure:
    """Draw the chart on a figure that pyplot does not know of, so that nothing has to close it."""
    with _house_style():
        figure = _NotebookFigure(figsize=chart.size, layout="constrained")
        chart.draw(figure)
        coloured: list[Line2D | Text] = [*figure.findobj(Line2D), *figure.findobj(Text)]
        for artist in coloured:
            artist.set_color(to_rgba(artist.get_color()))  # or "C1" would follow the user's style
    for text in figure.findobj(Text):
        text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
    return figure


def png(chart: Chart) -> bytes:
    return _render(drawn(chart), "png")


def write(folder: Path, chart: Chart, with_pdf: bool) -> None:
    """Write the chart as a PNG file, and perhaps as a PDF file, which takes as long again."""
    figure = drawn(chart)
    for extension in ("png", "pdf") if with_pdf else ("png",):
        with atomic_write(folder / f"{chart.name}.{extension}") as file:
            file.write(_render(figure, extension))
        figure.set_layout_engine("none")  # the next format reuses this one's layout


def _render(figure: Figure, extension: str, dpi: int = 170) -> bytes:
    buffer = io.BytesIO()
    with _house_style():
        figure.savefig(buffer, format=extension, dpi=dpi)
    return buffer.getvalue()


@contextmanager
def _house_style() -> Iterator[None]:
    """Set the user's matplotlibrc aside. Its fonts stay, for characters that ours lacks."""
    fonts = {
        "font.family": ["DejaVu Sans", *mpl.rcParams["font.family"]],
        "font.sans-serif": mpl.rcParams["font.sans-serif"],
        "font.serif": mpl.rcParams["font.serif"],
    }
    with style.context(["default", _STYLE, fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
