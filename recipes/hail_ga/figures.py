"""The paper's Figure 1, and the direct method's convergence, with a panel for each cell."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit import Array, CategoryTable, State
from toolkit.experiment import Chart

from .method import TWO_STAGE
from .study import Cell, Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DIRECT: dict[str, Any] = {"color": "C0", "linewidth": 0.9, "alpha": 0.85}
_TWO_STAGE: dict[str, Any] = {"color": "C1", "linewidth": 0.9, "alpha": 0.85}


def thresholds(study: Study) -> Chart:
    def panel(axes: "Axes", cell: Cell) -> None:
        direct, two_stage = (study.on_all_rows(cell, method) for method in study.methods)
        low, high = _near_the_best(direct + two_stage, room=1.3)
        whole = axes.inset_axes((0.76, 0.72, 0.23, 0.27), xticks=[], yticks=[], xlim=(0, 1))
        whole.spines[:].set(visible=True, color="0.6", linewidth=0.5)
        for fit in two_stage:
            axes.plot(*fit["curve"], **_TWO_STAGE)
            axes.plot(fit["threshold"], fit["fit"], "o", color="C1", markersize=3)
            whole.plot(*fit["curve"], color="C1", linewidth=0.5)
        visible = np.concatenate(
            [f["curve"][0][_within(f["curve"][1], low, high)] for f in two_stage]
        )
        left, right = (visible.min() - 0.03, visible.max() + 0.03) if len(visible) else (0, 1)
        for fit in direct:
            axes.plot([left, right], [fit["fit"]] * 2, **_DIRECT)
        axes.set(xlim=(left, left + (right - left) / 0.75), ylim=(low, high))

    note = (
        "Curves are the two-stage networks' scores on the fitted rows, with a dot on each peak. "
        "Horizontal lines are the direct method's. Panels are magnified around the peaks, and "
        "each inset has the whole curve."
    )
    title = "Figure 1: the score against the threshold"
    return _grid(study, "figure1", title, note, "Threshold", panel)


def convergence(study: Study) -> Chart:
    def panel(axes: "Axes", cell: Cell) -> None:
        direct, two_stage = (study.on_all_rows(cell, method) for method in study.methods)
        for fit in direct:
            evaluations, values = np.vstack([fit["history"], [fit["evaluations"], fit["fit"]]]).T
            axes.step(evaluations / 1000, values, where="post", **_DIRECT)
        for fit in two_stage:
            axes.axhline(fit["fit"], **_TWO_STAGE)
        axes.set(xlim=(0, None), ylim=_near_the_best(direct + two_stage, room=1.0))

    note = "The best score so far on the fitted rows. Horizontal lines are the two-stage results."
    return _grid(study, "convergence", "Convergence", note, "Evaluations (thousands)", panel)


def detection(study: Study) -> Chart:
    """What each method makes of each class, which one score does not show."""
    data = study.data
    places = np.arange(len(data.classes))

    def panel(axes: "Axes", cell: Cell) -> None:
        for method, style, shift in zip(study.methods, (_DIRECT, _TWO_STAGE), (-1, 1), strict=True):
            for forecast in study.held_out(cell, method).astype(int):
                table = CategoryTable.count(data.y, forecast, data.weights, order=places.tolist())
                found = table.by_class().score("pod")
                axes.plot(places + shift / 12, found, "o", markersize=4, **style)
        axes.set_xticks(places, map(str, data.classes))
        axes.set(xlim=(-0.5, len(places) - 0.5), ylim=(-0.04, 1.04))
        axes.grid(axis="y", linewidth=0.4)

    note = "The share of each class's held-out rows that were forecast as it. A dot is one start."
    title = "Each class's probability of detection"
    return _grid(study, "detection", title, note, "Observed class", panel, "POD, trained for {}")


def _within(values: Array, low: float, high: float) -> Array:
    return np.asarray((low <= values) & (values <= high))


def _near_the_best(fits: list[State], room: float) -> tuple[float, float]:
    values = np.nan_to_num([fit["fit"] for fit in fits])
    spread = max(np.ptp(values), 0.003 * np.abs(values).max(), 1e-3)
    return values.min() - room * spread, values.max() + spread / 4


def _grid(
    study: Study,
    name: str,
    title: str,
    note: str,
    x: str,
    panel: Callable[["Axes", Cell], None],
    y: str = "{}",
) -> Chart:
    def draw(figure: "Figure") -> None:
        grid = figure.subplots(len(study.scores), len(study.sizes), squeeze=False)
        for (row, column), axes in np.ndenumerate(grid):
            panel(axes, (study.sizes[column], study.scores[row]))
            axes.set(ylabel=y.format(study.scores[row].upper()) if column == 0 else None)
            axes.set(title=f"H = {study.sizes[column]}" if row == 0 else None)
            axes.set(xlabel=x if row == len(grid) - 1 else None)
        lines = [grid[0, 0].plot([], [], **style)[0] for style in (_DIRECT, _TWO_STAGE)]
        labels = [f"Direct ({study.direct.upper()})", f"Two-stage ({TWO_STAGE.upper()})"]
        simulated = "Simulated data" if study.data.simulated else None
        figure.legend(lines, labels, loc="outside upper center", ncols=2, title=simulated)

    return Chart(
        name, title, draw, note, (0.6 + 3.5 * len(study.sizes), 0.8 + 2.3 * len(study.scores))
    )
