"""Plots of a front: scores against each other, or held-out skill against size."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

from toolkit.model_selection.intervals import Estimate
from toolkit.reports.diagrams.labels import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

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
    down = -(-len(pairs) // across)

    def panel(axes: "Axes", y: int, x: int) -> None:
        own, unseen = (each.iloc[:, [x, y]].to_numpy() for each in (fitted, held_out))
        axes.plot(*own.T, "o", markersize=3, color="C0", label="fitted")
        axes.plot(*unseen.T, "s", markersize=3, color="C1", label="held out")
        bars: dict[str, Any] = {"color": "C1", "linewidth": 0.7, "alpha": 0.5}
        for point, scores in estimates.items():
            axes.hlines(scores[y].value, scores[x].low, scores[x].high, **bars)
            axes.vlines(scores[x].value, scores[y].low, scores[y].high, **bars)
            axes.plot(*zip(own[point], unseen[point], strict=True), color="grey", linewidth=0.5)
            axes.annotate(
                str(point), own[point], (-5, 5), textcoords="offset points", ha="right", color="C0"
            )
        axes.plot(*zip(own[chosen], unseen[chosen], strict=True), "o", label="saved", **_RING)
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
