"""Forecast numbers against what was observed."""

from typing import TYPE_CHECKING

from toolkit.arrays import Array
from toolkit.reports.diagrams.labels import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 20_000


def scatter_diagram(name: str, forecast: Array, observed: Array) -> Chart:
    step = -(-len(observed) // _MOST_POINTS)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        x, y = forecast[::step], observed[::step]
        opacity = min(0.8, max(0.08, 12 / len(x) ** 0.5))
        axes.plot(x, y, ".", markersize=4, markeredgewidth=0, alpha=opacity, rasterized=True)
        ends = [min(x.min(), y.min()), max(x.max(), y.max())]
        axes.plot(ends, ends, color="0.4", linestyle="--", linewidth=0.8)
        axes.set(xlabel=wrapped(name), ylabel="Observed")

    note = "Perfect forecasts lie on the diagonal."
    if step > 1:
        note += f" One row in {step} is drawn."
    return Chart("scatter", "Forecasts against observations", draw, note, (4.8, 4.6))
