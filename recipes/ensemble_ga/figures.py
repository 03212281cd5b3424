"""The paper's Figures 2 and 3, with sizes as well as signs, and the spread of the weights."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from toolkit.experiment import Chart

from . import paper
from .study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = ("rse", "mae")
_FULL_COLOUR = 2.0  # doublings: a quarter of OLS's error, or four times it


def shown(study: Study) -> list[str]:
    """As in the paper, GA1 stands for GA2 to GA4."""
    return [weighting for weighting in study.weightings if weighting not in paper.GAS[1:]]


def against_ols(study: Study) -> list[Chart]:
    note = (
        "Each number is the percent by which the mean error exceeds that of OLS: blue is better "
        "and red is worse. RSE is on the training rows, and MAE on the validation rows."
    )
    charts = []
    for number, simulated in ((2, True), (3, False)):
        if names := [each.name for each in study.datasets if each.simulated == simulated]:
            title = f"Figure {number}: against OLS, on {'simulated' if simulated else 'real'} data"
            size = (1.9 + 0.43 * len(study.models) * len(shown(study)), 1 + 0.5 * len(names))
            charts.append(Chart(f"figure{number}", title, partial(_grid, study, names), note, size))
    return charts


def _grid(study: Study, names: Sequence[str], figure: "Figure") -> None:
    rows, weightings = [(n, measure) for n in names for measure in _MEASURES], shown(study)
    panels = figure.subplots(1, len(study.models), sharey=True, squeeze=False)[0]
    for axes, model in zip(panels, study.models, strict=True):
        excess = np.array(
            [
                [study.ratio(measure, (n, model), w, study.ols(measure, n)) for w in weightings]
                for n, measure in rows
            ]
        )
        doublings = np.log2(np.maximum(1 + excess, 1e-9)) / _FULL_COLOUR
        colours = np.sign(doublings) * np.sqrt(np.abs(doublings))  # small gaps stay visible
        axes.imshow(colours, cmap="RdBu_r", vmin=-1.15, vmax=1.15, aspect="auto")
        for (row, column), value in np.ndenumerate(excess):
            ink = "white" if abs(colours[row, column]) > 0.7 else "black"
            axes.text(column, row, _percent(value), ha="center", va="center", size=7, color=ink)
        axes.hlines(np.arange(1.5, len(rows) - 1, 2), -0.5, len(weightings) - 0.5, "white", lw=2)
        axes.set_xticks(range(len(weightings)), [w.upper()[:6] for w in weightings], size=7.5)
        axes.set_yticks(range(len(rows)), [f"{n[:20]}  {m.upper()}" for n, m in rows], size=8)
        axes.set_title(model)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)


def _percent(fraction: float) -> str:
    if not abs(fraction) < 100:
        return "–" if np.isnan(fraction) else ">9999"
    return f"{100 * fraction:+z.{int(abs(fraction) < 0.0995)}f}"


def weight_spread(study: Study) -> Chart:
    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, len(study.models), sharey=True, squeeze=False)[0]
        for axes, model in zip(panels, study.models, strict=True):
            lines = []
            for number, weighting in enumerate(study.weightings):
                splits = [study.values("weights", (n, model), weighting) for n in study.names]
                weights = np.concatenate(splits).mean(axis=0)
                style = "--" if weighting.startswith("w") else "-"
                ranks = np.arange(1, len(weights) + 1)
                lines += axes.plot(ranks, weights, style, color=f"C{number}", linewidth=1.2)
            axes.set(title=model, xlabel="Members, heaviest first")
        panels[0].set(ylabel="Mean weight", ylim=(0, None))
        figure.legend(lines, map(str.upper, study.weightings), loc="outside right center")

    note = "Each split's weights are sorted, and then averaged over the splits and the data sets."
    size = (1.6 + 2.6 * len(study.models), 3.2)
    return Chart("weights", "The spread of the weights", draw, note, size)
