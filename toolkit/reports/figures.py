"""Turns a chart into PNG and PDF, in one style."""

import io
import warnings
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from toolkit.reports.report import Chart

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


def render(chart: Chart) -> dict[str, bytes]:
    rendered = {}
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=chart.size, layout="constrained")
        chart.draw(figure)
        for extension in ("png", "pdf"):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=extension)
            rendered[extension] = buffer.getvalue()
            figure.set_layout_engine("none")  # the second format reuses the first's layout
    return rendered
