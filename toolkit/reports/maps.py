"""Maps of grids and stations, and the fractions skill score against the size of the window."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.fitness.resampling import Estimate
from toolkit.reports.estimate_charts import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_ACROSS = 800
_ENDS = (0.5, 99.5)  # percentiles, so that a few cells do not take the whole scale


class Panel(NamedTuple):
    title: str
    values: Array
    """One for each cell, with NaN for missing."""
    unit: str
    is_signed: bool = False


def map_chart(
    name: str,
    title: str,
    panels: Sequence[Panel],
    axes: Mapping[str, Array],
    note: str,
    share_scale: bool = False,
    classes: Sequence[str] = (),
) -> Chart:
    """Draw maps side by side. `axes` has each cell's coordinate up the map, and across it."""
    (up_name, up), (across_name, across) = axes.items()
    drawn = (slice(None, None, max(up.shape) // _MOST_ACROSS + 1),) * 2

    def draw(figure: "Figure") -> None:
        subplots = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
        for subplot, panel in zip(subplots, panels, strict=True):
            scaled = [other.values for other in panels] if share_scale else [panel.values]
            low, high = (-0.5, len(classes) - 0.5) if classes else _ends(scaled, panel.is_signed)
            colours = "RdBu_r" if panel.is_signed else "YlGnBu"
            values = panel.values.reshape(up.shape)[drawn]
            mesh = subplot.pcolormesh(
                across[drawn], up[drawn], values, cmap=colours, vmin=low, vmax=high, rasterized=True
            )
            subplot.set(title=wrapped(panel.title), xlabel=wrapped(across_name), facecolor="0.8")
            if not share_scale or subplot is subplots[-1]:
                beside = list(subplots) if share_scale else subplot
                bar = figure.colorbar(mesh, ax=beside, label=wrapped(panel.unit))
                if classes:
                    bar.set_ticks(range(len(classes)), labels=list(map(wrapped, classes)))
        subplots[0].set_ylabel(wrapped(up_name))

    height = 0.9 + 3.2 * float(np.clip(up.shape[0] / up.shape[1], 0.4, 1.3))
    return Chart(name, title, draw, note, (0.6 + 4 * len(panels), height))


def _ends(values: Sequence[Array], is_signed: bool) -> tuple[float, float]:
    low, high = np.nanpercentile(values, _ENDS)
    if low == high:
        low, high = np.nanmin(values), max(np.nanmax(values), low + 1e-9)
    return (-max(-low, high), max(-low, high)) if is_signed else (low, high)


def window_chart(curves: Mapping[str, Mapping[int, Estimate]], useful: float) -> Chart:
    """`curves` has each forecast's score by the size of the window."""

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for number, (name, scores) in enumerate(curves.items()):
            value, low, high = np.array(
                [(point.value, point.low, point.high) for point in scores.values()]
            ).T
            sizes = np.array(list(scores)) * 1.03 ** (number - (len(curves) - 1) / 2)
            axes.plot(sizes, value, "o-", color=f"C{number}", markersize=4, label=wrapped(name))
            axes.vlines(sizes, low, high, color=f"C{number}", linewidth=1)
        axes.axhline(useful, color="0.4", linestyle="--", linewidth=0.8, label="useful skill")
        axes.set(xscale="log", ylim=(0, 1), xlabel="Window (cells along each side)", ylabel="FSS")
        axes.set_xticks(list(scores), list(map(str, scores)))
        axes.minorticks_off()
        figure.legend(loc="outside right center")

    note = "Bars are 95% intervals. Useful skill is a half, plus half the event's base rate."
    return Chart("fss", "Fractions skill score by window", draw, note, (6.4, 3.8))


def station_map(title: str, points: Array, named: Mapping[str, Array]) -> Chart:
    """`points` has a longitude, a latitude and a skill in each row. Those `named` get a label."""

    def draw(figure: "Figure") -> None:
        figure.set_layout_engine("compressed")
        axes = figure.subplots()
        longitudes, latitudes, skills = points[np.argsort(-points[:, 2])].T  # the worst on top
        reach = np.quantile(np.abs(skills), 0.95) or 1.0
        size = np.clip(6_000 / len(skills), 12, 90)
        dots = axes.scatter(longitudes, latitudes, size, skills, cmap="RdBu")
        dots.set(clim=(-reach, reach), edgecolor="0.3", linewidth=0.4)
        for name, (x, y) in named.items():
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.6}
            axes.annotate(name, (x, y), (6, 4), textcoords="offset points", fontsize=8, bbox=box)
        stretch = 1 / max(np.cos(np.radians(np.median(latitudes))), 0.2)
        axes.set(xlabel="Longitude", ylabel="Latitude")
        axes.set_aspect(stretch, adjustable="datalim")
        figure.colorbar(dots, label=wrapped(title), extend="both")

    note = "Blue beats the reference, and red loses. The worst with enough rows are named."
    return Chart("stations", f"{title}, by station", draw, note, (7.0, 5.2))
