"""Diagrams of numbers and distributions: scatter, prediction intervals and rank histograms."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.fitness.resampling import Estimate
from toolkit.reports.estimate_charts import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_POINTS = 20_000
_MOST_CASES = 150
_PANELS_ACROSS = 2


def scatter_diagram(name: str, forecast: Array, observed: Array) -> Chart:
    step = math.ceil(len(observed) / _MOST_POINTS)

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


def range_diagram(name: str, band: Array, observed: Array, levels: tuple[float, float]) -> Chart:
    """`band` is rows by the lower quantile, the median and the upper quantile."""
    count = min(len(observed), _MOST_CASES)
    order = np.lexsort((band[:, 2], band[:, 1]))
    rows = order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
    (low, middle, high), seen = band[rows].T, observed[rows]
    x, is_inside = 100 * (np.arange(count) + 0.5) / count, (low <= seen) & (seen <= high)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        span = f"{100 * levels[0]:g}% to {100 * levels[1]:g}% interval"
        axes.bar(x, high - low, 85 / count, low, color="C0", alpha=0.25, label=span)
        axes.use_sticky_edges = False
        axes.plot(x, middle, color="C0", linewidth=1.2, label="median")
        axes.plot(x[is_inside], seen[is_inside], ".", color="0.2", markersize=4, label="inside")
        axes.plot(x[~is_inside], seen[~is_inside], "x", color="C1", markersize=4, label="outside")
        axes.set(xlim=(0, 100), xlabel="Cases in order of their forecast median (%)")
        axes.set(ylabel="Forecast and observed", title=wrapped(name))
        figure.legend(loc="outside lower center", ncols=4)

    note = "Each bar is one forecast, and its mark is what was observed."
    if count < len(observed):
        note += f" {count} evenly spaced cases are drawn."
    return Chart("ranges", "Prediction intervals against observations", draw, note, (7.0, 4.0))


def rank_diagram(histograms: Mapping[str, tuple[Array, Sequence[Estimate]]]) -> Chart:
    """For each forecast: the edges of its bins, from 0 to 1, and the share observed in each."""
    across = min(len(histograms), _PANELS_ACROSS)
    down = math.ceil(len(histograms) / across)

    def draw(figure: "Figure") -> None:
        for place, (name, (edges, shares)) in enumerate(histograms.items()):
            axes, widths = figure.add_subplot(down, across, place + 1), np.diff(edges)
            value, low, high = (
                np.array([(share.value, share.low, share.high) for share in shares]).T / widths
            )
            middles = edges[:-1] + widths / 2
            axes.bar(middles, value, widths, color=f"C{place}", alpha=0.6, edgecolor="white")
            axes.vlines(middles, low, high, color="0.2", linewidth=0.8)
            axes.axhline(1, color="0.4", linestyle="--", linewidth=0.8)
            axes.set(xlim=(0, 1), title=wrapped(name))
        figure.supxlabel("The observation's place in the forecast, lowest to highest", size=9)
        figure.supylabel("Observed over expected frequency", size=9)

    note = (
        "A calibrated forecast gives a flat histogram. A U means too narrow, a hump too wide, and "
        "a slope a bias. Ties are shared among their ranks. Lines are 95% intervals."
    )
    return Chart("rank_histogram", "Rank histogram", draw, note, (2 + 2.7 * across, 1 + 2.2 * down))
