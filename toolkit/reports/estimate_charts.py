"""Charts of numbers: estimates with their intervals, fronts, scatter, ranges and ranks."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import printable
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


WIDTH = 32
_MOST_POINTS = 20_000
_MOST_CASES = 150
_PANELS_ACROSS = 2


def wrapped(label: object) -> str:
    """On several lines if need be, so that none of it is cut off."""
    return textwrap.fill(printable(str(label)), WIDTH)


def line_count(label: object) -> int:
    return wrapped(label).count("\n") + 1


_NOTE = "Bars are 95% intervals."
MOST_NAMED = 60


def interval_chart(title: str, axis: str, estimates: Mapping[str, Estimate]) -> Chart:
    """Draw estimates with their intervals.

    Parameters
    ----------
    title, axis : str
    estimates : dict of Estimate
        By their labels.

    Returns
    -------
    Chart
    """
    return grouped_interval_chart("intervals", title, axis, {"": estimates})


def grouped_interval_chart(
    name: str, title: str, axis: str, series: Mapping[str, Mapping[str, Estimate]]
) -> Chart:
    """A row for each label of the first series, in which every series has its own colour."""
    first = next(iter(series.values()))
    labels, named, note = list(first), len(first) <= MOST_NAMED, _NOTE
    if not named:
        order = np.argsort([estimate.value for estimate in first.values()])
        labels = [labels[index] for index in order]
        note += f" The {len(labels):,} rows are too many to name, and are in order of score."

    def draw(figure: "Figure") -> None:
        axes, markers = figure.subplots(), []
        for number, estimates in enumerate(series.values()):
            places = np.arange(len(labels)) + 0.7 * ((number + 0.5) / len(series) - 0.5)
            shown = [estimates[label] for label in labels]
            value, low, high = np.array([(point.value, point.low, point.high) for point in shown]).T
            colour = f"C{number}"
            axes.hlines(places, low, high, color=colour, linewidth=1.5 if named else 0.3)
            markers += axes.plot(value, places, "o", color=colour, markersize=5 if named else 1.5)
        ticks = labels if named else []
        axes.set_yticks(range(len(ticks)), list(map(wrapped, ticks)))
        axes.set(xlabel=wrapped(axis), ylim=(len(labels) - 0.5, -0.5))
        axes.grid(axis="x", linewidth=0.4)
        if len(series) > 1:
            figure.legend(markers, map(wrapped, series), loc="outside right center")

    height = 6.0
    if named:
        lines = max(len(series) * 0.6, max(map(line_count, labels), default=1))
        height = 1 + len(labels) * (0.12 + 0.16 * lines)
    return Chart(name, title, draw, note, (7.4, max(height, 0.2 * sum(map(line_count, series)))))


SIZE_COLUMNS = frozenset({"size", "held_out", "low", "high"})
_MOST_PANELS = 6
_RING: dict[str, Any] = {"markersize": 12, "fillstyle": "none", "color": "black"}


def trade_off_chart(
    fitted: "DataFrame",
    held_out: "DataFrame",
    estimates: Mapping[int, Sequence[Estimate]],
    chosen: int,
) -> Chart:
    """The frames have a row for each point and a column for each score.

    The points in `estimates` are numbered, and get their held-out intervals.
    """
    pairs = list(combinations(range(fitted.shape[1]), 2))[:_MOST_PANELS]
    across = min(len(pairs), 3)
    down = math.ceil(len(pairs) / across)

    def panel(axes: "Axes", y: int, x: int) -> None:
        trained, unseen = (frame.iloc[:, [x, y]].to_numpy() for frame in (fitted, held_out))
        axes.plot(*trained.T, "o", markersize=3, color="C0", label="fitted")
        axes.plot(*unseen.T, "s", markersize=3, color="C1", label="held out")
        bars: dict[str, Any] = {"color": "C1", "linewidth": 0.7, "alpha": 0.5}
        for point, scores in estimates.items():
            axes.hlines(scores[y].value, scores[x].low, scores[x].high, **bars)
            axes.vlines(scores[x].value, scores[y].low, scores[y].high, **bars)
            axes.plot(*zip(trained[point], unseen[point], strict=True), color="grey", linewidth=0.5)
            axes.annotate(
                str(point),
                trained[point],
                (-5, 5),
                textcoords="offset points",
                ha="right",
                color="C0",
            )
        axes.plot(*zip(trained[chosen], unseen[chosen], strict=True), "o", label="saved", **_RING)
        axes.set(xlabel=wrapped(fitted.columns[x]), ylabel=wrapped(fitted.columns[y]))
        axes.grid(linewidth=0.3)

    def draw(figure: "Figure") -> None:
        for place, pair in enumerate(pairs, 1):
            panel(figure.add_subplot(down, across, place), *pair)
        keys = figure.axes[0].get_legend_handles_labels()
        figure.legend(*keys, loc="outside upper center", ncols=3)

    note = "A grey line joins a numbered point to its held-out scores. Bars are 95% intervals."
    size = (7.0, 5.0) if len(pairs) == 1 else (10.0, 3.6 * down)
    return Chart("front", "The front, fitted and held out", draw, note, size)


def history_chart(history: Array, evaluations: int, optimizer: str) -> Chart:
    """Chart a search's best value against the evaluations, from a row for each improvement."""

    def draw(figure: "Figure") -> None:
        axes, steps = figure.subplots(), np.vstack([history, [evaluations, history[-1, 1]]])
        axes.step(*steps.T, where="post")
        axes.set(xlabel="evaluations", ylabel="best so far, in-sample", xlim=(0, None))

    return Chart("convergence", f"Convergence of {optimizer}", draw, size=(7.0, 3.4))


def size_chart(front: "DataFrame", chosen: int, score: str) -> Chart:
    """Draw held-out scores against the size of a formula.

    Parameters
    ----------
    front : data frame
        With the columns size, held_out, low and high.
    chosen : int
        The position of the row to mark.
    score : str
        Its name, for the axis.

    Returns
    -------
    Chart
    """

    def draw(figure: "Figure") -> None:
        axes, marked = figure.subplots(), front.iloc[chosen]
        axes.vlines(front["size"], front["low"], front["high"], linewidth=1.5)
        axes.plot(front["size"], front["held_out"], "o-", markersize=5, linewidth=0.8)
        axes.plot(marked["size"], marked["held_out"], "o", label="chosen", **_RING)
        axes.set(xlabel="size: how many times predictors appear", xticks=front["size"])
        axes.set(ylabel=wrapped(f"held-out {score}"))
        axes.grid(axis="y", linewidth=0.3)
        figure.legend(loc="outside upper right")

    return Chart("front", f"Held-out {score} against size", draw, "Bars are 95% intervals.")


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
