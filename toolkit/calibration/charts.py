"""The observed against the simulated series: in time, and as duration curves."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from toolkit.optimization.report import log_scale
from toolkit.reports.diagrams.labels import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {"observed": "black", "simulated": "C1"}
_SHADES = {"warm-up": "0.85", "calibration": "#e3f0f8", "test": "#fdf3dc"}
_MOST_POINTS = 2_000


def series_chart(series: pd.DataFrame, name: str) -> Chart:
    """Chart the whole record with its periods, and below it the last held-out block."""

    def draw(figure: "Figure") -> None:
        whole, detail = figure.subplots(2)
        in_block = series.index[series["block"].eq(series["block"].max()).fillna(False)]
        last = series[(series.index >= in_block[0]) & (series.index <= in_block[-1])]
        for column, colour in _COLOURS.items():
            whole.plot(series[column], color=colour, linewidth=0.5, alpha=0.8, rasterized=True)
            detail.plot(last[column], color=colour, linewidth=1, label=column)
        # Observations with a blank on each side make no line.
        is_blank = series["observed"].isna()
        alone = series["observed"][
            is_blank.shift(1, fill_value=True) & is_blank.shift(-1, fill_value=True)
        ]
        whole.plot(alone, ".", color="black", markersize=3)
        detail.plot(alone[alone.index.isin(last.index)], ".", color="black")
        for period, times in series.groupby("period", sort=False).groups.items():
            whole.axvspan(times[0], times[-1], color=_SHADES[period], label=period, zorder=0)
        for axes in (whole, detail):
            axes.set_ylabel(wrapped(name))
            axes.margins(x=0)
        figure.legend(loc="outside upper center", ncols=5)

    note = "The lower panel is the end of the test period."
    return Chart("series", "Observed and simulated", draw, note, (9.0, 5.5))


def duration_chart(series: pd.DataFrame, name: str) -> Chart:
    """Chart how often each level is exceeded, on the held-out rows."""
    scored = series[series["block"].notna()]

    def draw(figure: "Figure") -> None:
        axes, shares = figure.subplots(), np.linspace(0, 1, min(len(scored), _MOST_POINTS))
        for column, colour in _COLOURS.items():
            levels = np.quantile(scored[column], 1 - shares)
            axes.plot(100 * shares, levels, color=colour, label=column)
        if 0 < 10 * scored["observed"].min() < scored["observed"].max():
            log_scale(axes, "y")
        axes.set(xlabel="Time equalled or exceeded, %", ylabel=wrapped(name))
        axes.legend()

    return Chart("duration", "Duration curve on held-out rows", draw)
