"""Diagrams of probability forecasts: reliability, ROC and economic value."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.arrays import Array
from toolkit.metrics.contingency import Contingency
from toolkit.model_selection.intervals import Estimate
from toolkit.reports.diagrams.labels import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GUIDE: dict[str, Any] = {"color": "0.5", "linewidth": 0.8}
_MOST_CURVE_POINTS = 2_000
_MOST_BANDS = 2


def reliability_diagram(
    forecast: Array, observed: Sequence[Estimate], cases: Array, rate: float
) -> Chart:
    """For each bin: its mean probability, how often the event followed, and its rows."""
    frequency, low, high = np.array([(each.value, each.low, each.high) for each in observed]).T

    def draw(figure: "Figure") -> None:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
        top.plot([0, 1], [0, 1], linestyle="--", label="perfectly reliable", **_GUIDE)
        top.axhline(rate, linestyle=":", label=f"the event's rate, {rate:.3g}", **_GUIDE)
        top.vlines(forecast, low, high, color="C0", alpha=0.45, linewidth=2.5)
        top.plot(forecast, frequency, "o-", markersize=5, linewidth=1.2)
        top.set(xlim=(-0.05, 1.05), ylim=(-0.02, 1.02), ylabel="Observed frequency")
        figure.legend(loc="outside upper center", ncols=2)
        width = 0.8 * np.clip(np.diff(forecast).min(initial=1), 0.03, 0.1)
        bars = bottom.bar(forecast, cases, width, color="0.65")
        upright = len(cases) > 12 or cases.max() >= 100_000
        labels = [f"{count:,}" for count in cases]
        bottom.bar_label(bars, labels, padding=2, fontsize=7.5, rotation=90 if upright else 0)
        bottom.set(xlabel="Forecast probability", ylabel="Cases", yticks=[])
        bottom.set(ylim=(0, cases.max() * (2.6 if upright else 1.3)))

    note = "Reliable probabilities lie on the diagonal. Bars are 95% intervals."
    return Chart("reliability", "Reliability diagram", draw, note, (5.2, 5.8))


def roc_diagram(sweeps: Mapping[str, Contingency]) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], linestyle="--", **_GUIDE)
        lines = []
        for tables in sweeps.values():
            rows = np.linspace(0, len(tables.hits) - 1, _MOST_CURVE_POINTS).round().astype(int)
            some = tables.at(np.unique(rows))
            lines += axes.plot(some.false_alarms / some.non_events, some.hits / some.events)
        axes.set(xlim=(-0.01, 1), ylim=(0, 1.01))
        axes.set(xlabel="False alarm rate", ylabel="Probability of detection")
        axes.legend(lines, map(wrapped, sweeps), loc="lower right")

    note = "A forecast with no skill follows the diagonal."
    return Chart("roc", "ROC curve", draw, note, (4.8, 4.6))


def value_diagram(ratios: Array, values: Mapping[str, Sequence[Estimate]]) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.axhline(0, **_GUIDE)
        lines = []
        for number, estimates in enumerate(values.values()):
            value, low, high = np.array([(e.value, e.low, e.high) for e in estimates]).T
            if number == 0 or len(values) <= _MOST_BANDS:
                axes.fill_between(ratios, low, high, color=f"C{number}", alpha=0.15, linewidth=0)
            lines += axes.plot(ratios, value, color=f"C{number}")
        axes.set(xlim=(0, 1), ylim=(-0.2, 1.02))
        axes.set(xlabel="Cost of protecting, as a share of the loss", ylabel="Economic value")
        figure.legend(lines, map(wrapped, values), loc="outside right center")

    note = (
        "A user protects when the probability is above their cost/loss ratio, or when a yes/no "
        "forecast says yes. 1 is the value of a perfect forecast, and 0 that of climatology. "
        "Bands are 95% intervals."
    )
    return Chart("value", "Economic value", draw, note, (7.4, 3.8))
