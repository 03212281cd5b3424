"""The standard diagrams of forecast verification, and a plot of intervals."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.contingency import Contingency
from toolkit.evaluation.intervals import Estimate
from toolkit.reports.report import Chart
from toolkit.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKERS = "os^Dv<>P"
_MOST_CURVE_POINTS = 2_000
_RELIABILITY_BINS = 10


def performance_diagram(
    points: Mapping[str, Contingency],
    curves: Mapping[str, Contingency] | None = None,
    note: str = "",
    styles: Mapping[str, dict[str, Any]] | None = None,
) -> Chart:
    """Roebber's diagram: a marker for each table, and a line for each sweep of tables."""

    curves, styles = curves or {}, styles or {}
    places = np.array([_position(table) for table in points.values()])
    places = places[np.isfinite(places).all(axis=1)]
    crowded = len(places) > 2 and np.ptp(places, axis=0).max() < 0.4

    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, 1 + crowded, squeeze=False)[0]
        for axes in panels:
            _draw_csi_and_bias(axes, labelled=axes is panels[0])
            handles = _draw_forecasts(axes, points, curves, styles)
            axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="Success ratio (1 − FAR)")
        panels[0].set(ylabel="Probability of detection")
        if crowded:
            x, y = (places.min(axis=0) + places.max(axis=0)) / 2
            reach = 0.01 + 0.6 * np.ptp(places, axis=0).max()
            panels[1].set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), title="Detail")
        figure.legend(handles, list(map(_short, [*curves, *points])), loc="outside right center")

    note += " Shaded bands are CSI and dashed lines are frequency bias. Better is up and right."
    size = (9.4, 4.0) if crowded else (7.4, 5.0)
    return Chart("performance", "Performance diagram", draw, note.strip(), size)


def _draw_forecasts(
    axes: Any,
    points: Mapping[str, Contingency],
    curves: Mapping[str, Contingency],
    styles: Mapping[str, dict[str, Any]],
) -> list[Any]:
    handles = []
    for tables in curves.values():
        step = -(-len(tables.hits) // _MOST_CURVE_POINTS)
        handles += axes.plot(*_position(tables.at(slice(None, None, step))), linewidth=1.4)
    for number, (label, table) in enumerate(points.items()):
        style = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)]}
        style |= styles.get(label, {})
        handles += axes.plot(*_position(table), linestyle="", markersize=6, clip_on=False, **style)
    return handles


def _position(table: Contingency) -> tuple[Any, Any]:
    return 1 - table.score("far"), table.score("pod")


def _draw_csi_and_bias(axes: Any, labelled: bool) -> None:
    ratio, detection = np.meshgrid(*[np.linspace(0.001, 1, 150)] * 2)
    csi, levels = 1 / (1 / ratio + 1 / detection - 1), np.linspace(0, 1, 11)
    axes.contourf(ratio, detection, csi, levels, cmap="Greys", vmin=0, vmax=4)
    lines = axes.contour(ratio, detection, csi, levels[1:-1], colors="0.55", linewidths=0.4)
    along_the_edge = [(0.96, 1 / (1 / level + 1 - 1 / 0.96)) for level in levels[1:-1]]
    if labelled:
        axes.clabel(lines, fmt="%.1f", fontsize=7, manual=along_the_edge)
    for bias in (0.25, 0.5, 1, 2, 4):
        end = (min(1, 1 / bias), min(1, bias))
        axes.plot([0, end[0]], [0, end[1]], color="0.5", linestyle="--", linewidth=0.6)
        axes.annotate(f"{bias:g}", end, (2, 2), textcoords="offset points", fontsize=7, color="0.3")


def reliability_diagram(observed: Array, probabilities: Array, weights: Array | None) -> Chart:
    bins = np.minimum((probabilities * _RELIABILITY_BINS).astype(int), _RELIABILITY_BINS - 1)
    weights = np.ones(len(bins)) if weights is None else weights
    totals, forecast, happened = (
        np.bincount(bins, weights * values, _RELIABILITY_BINS)
        for values in (1, probabilities, observed)
    )
    used = totals > 0

    def draw(figure: "Figure") -> None:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
        top.plot([0, 1], [0, 1], color="0.5", linestyle="--", linewidth=0.8)
        top.axhline(happened.sum() / totals.sum(), color="0.5", linestyle=":", linewidth=0.8)
        top.plot(forecast[used] / totals[used], happened[used] / totals[used], "o-", clip_on=False)
        top.set(xlim=(0, 1), ylim=(0, 1), ylabel="Observed frequency")
        centres = (np.arange(_RELIABILITY_BINS) + 0.5) / _RELIABILITY_BINS
        bottom.bar(centres, totals, 0.9 / _RELIABILITY_BINS, color="0.6")
        bottom.set(xlabel="Forecast probability", ylabel="Cases")

    note = "Reliable probabilities lie on the diagonal. The dotted line is the event's rate."
    return Chart("reliability", "Reliability diagram", draw, note, (4.8, 5.4))


def interval_chart(title: str, axis: str, estimates: Mapping[str, Estimate]) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for place, estimate in enumerate(estimates.values()):
            axes.plot([estimate.low, estimate.high], [place, place], color="C0")
            axes.plot(estimate.value, place, "o", color="C0")
        axes.set_yticks(range(len(estimates)), list(map(_short, estimates)))
        axes.set(xlabel=axis, ylim=(len(estimates) - 0.5, -0.5))
        axes.grid(axis="x", linewidth=0.4)

    return Chart("intervals", title, draw, "Bars are 95% intervals.", (6.5, 1 + len(estimates) / 3))


def _short(label: str) -> str:
    return textwrap.fill(printable(label), 32, max_lines=3)
