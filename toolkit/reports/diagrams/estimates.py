"""Plots of estimates with their intervals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from toolkit.model_selection.intervals import Estimate
from toolkit.reports.diagrams.labels import line_count, wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
        labels = [labels[index] for index in np.argsort([each.value for each in first.values()])]
        note += f" The {len(labels):,} rows are too many to name, and are in order of score."

    def draw(figure: "Figure") -> None:
        axes, markers = figure.subplots(), []
        for number, estimates in enumerate(series.values()):
            places = np.arange(len(labels)) + 0.7 * ((number + 0.5) / len(series) - 0.5)
            shown = [estimates[label] for label in labels]
            value, low, high = np.array([(e.value, e.low, e.high) for e in shown]).T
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
