"""A map of the skill at each station."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from toolkit.arrays import Array
from toolkit.reports.diagrams.labels import wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
