"""The table of forecast against observed classes, as a picture."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from toolkit.arrays import Array
from toolkit.reports.diagrams.labels import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_WRITTEN = 12
_MOST_UPRIGHT = 6
_LINE = 14
_DARK = 0.55


def table_diagram(name: str, counts: Array, classes: Sequence[str]) -> Chart:
    """Shaded by the share of each observed class, so that a rare one shows as well as any."""
    size, observed = len(classes), counts.sum(axis=0)
    shares = counts / np.where(observed > 0, observed, 1)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        figure.colorbar(image, label="Share of the observed class (%)")
        if size <= _MOST_WRITTEN:
            for (row, column), count in np.ndenumerate(counts):
                share = shares[row, column]
                written = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
                colour = "white" if share > _DARK else "black"
                text = f"{written}\n{share:.0%}" if observed[column] else written
                axes.text(column, row, text, ha="center", va="center", color=colour)
        narrow = [_on_short_lines(each) for each in classes]
        if size <= _MOST_UPRIGHT:
            axes.set_xticks(range(size), narrow)
        else:
            axes.set_xticks(range(size), list(map(wrapped, classes)), rotation=90)
        axes.set_yticks(range(size), narrow if size <= _MOST_UPRIGHT else map(wrapped, classes))
        axes.set(xlabel="Observed", ylabel=wrapped(f"Forecast: {name}"))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)

    note = "Each column adds up to 100%, so the diagonal is each class's probability of detection."
    side = min(2.4 + 0.6 * size, 10)
    return Chart("table", "Forecast against observed classes", draw, note, (side + 1.5, side))


def _on_short_lines(name: str) -> str:
    """What follows in brackets starts a line of its own."""
    parts = name.replace(" (", "\n(", 1).splitlines()
    # A part that needs two lines is split near its middle, so that no word is stranded.
    widths = [_LINE if len(part) <= _LINE else min(_LINE, len(part) // 2 + 2) for part in parts]
    pairs = zip(parts, widths, strict=True)
    return "\n".join(textwrap.fill(part, width, break_long_words=False) for part, width in pairs)
