"""Roebber's performance diagram."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.arrays import Array, Value
from toolkit.metrics.contingency import Contingency, TableScore
from toolkit.metrics.requirements import Constraint
from toolkit.model_selection.intervals import Estimate
from toolkit.reports.diagrams.labels import line_count, wrapped
from toolkit.reports.report import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "os^Dv<>P"
_MOST_CURVE_POINTS = 2_000
_LEAST_DETECTION = 0.03  # below it a curve rests on a few warnings, and only scribbles
_THRESHOLDS_SHOWN = 7
_ROOM_FOR_A_LABEL = 0.09
_ALLOWED: dict[str, Any] = {"color": "#009e73", "alpha": 0.16}

SUCCESS_RATIO = TableScore(
    "success ratio", lambda t: t.hits / (t.hits + t.false_alarms), range=(0, 1)
)
DETECTION = TableScore("detection", lambda t: t.hits / t.events, range=(0, 1))


def performance_diagram(
    points: Mapping[str, Contingency],
    curves: Mapping[str, Contingency] | None = None,
    note: str = "",
    styles: Mapping[str, dict[str, Any]] | None = None,
    *,
    thresholds: Mapping[str, Array] | None = None,
    intervals: Mapping[str, Sequence[Estimate]] | None = None,
    requirements: Sequence[Constraint] = (),
) -> Chart:
    """Draw Roebber's diagram of detection against success ratio.

    Parameters
    ----------
    points : dict of Contingency
        Each gets a marker.
    curves : dict of Contingency, optional
        Sweeps of tables. Each gets a line.
    note : str
    styles : dict of dict, optional
        Matplotlib's options, by the name of a point or curve.
    thresholds : dict of array, optional
        They label the curve of the same name.
    intervals : dict, optional
        A point's success ratio and detection, as two `Estimate`.
    requirements : sequence
        What they allow is shaded.

    Returns
    -------
    Chart
    """
    diagram = _Diagram(
        points, curves or {}, styles or {}, thresholds or {}, intervals or {}, requirements
    )
    notes = [note, "Grey curves are CSI and dashed lines are frequency bias."]
    if curves:
        notes.append("A coloured line follows a forecast through every threshold.")
    if thresholds:
        notes.append("The numbers on it are thresholds.")
    if intervals:
        notes.append("Bars are 95% intervals.")
    notes.append("Better is up and right.")
    height = max(4.8, 0.6 + 0.2 * sum(map(line_count, points)))
    size = (10.4, height - 0.6) if diagram.is_crowded else (7.4, height)
    return Chart("performance", "Performance diagram", diagram.draw, " ".join(notes).strip(), size)


def class_style(place: int, forecast: int) -> dict[str, Any]:
    """A colour for each class and a shape for each forecast, of which only the first is filled."""
    marker = _MARKERS[forecast % len(_MARKERS)]
    return {"color": f"C{place}", "marker": marker, "fillstyle": "none" if forecast else "full"}


@dataclass(frozen=True, eq=False)
class _Diagram:
    points: Mapping[str, Contingency]
    curves: Mapping[str, Contingency]
    styles: Mapping[str, dict[str, Any]]
    thresholds: Mapping[str, Array]
    intervals: Mapping[str, Sequence[Estimate]]
    requirements: Sequence[Constraint]

    @property
    def places(self) -> Array:
        places = np.array([_position(table) for table in self.points.values()]).reshape(-1, 2)
        return places[np.isfinite(places).all(axis=1)]

    @property
    def extent(self) -> Array:
        """The lower left and upper right corners of the points and their intervals."""
        ends = [[(x.low, y.low), (x.high, y.high)] for x, y in self.intervals.values()]
        places = np.vstack([self.places, np.reshape(ends, (-1, 2))])
        return np.array([np.nanmin(places, axis=0), np.nanmax(places, axis=0)])

    @property
    def is_crowded(self) -> bool:
        return bool(len(self.places) > 2 and np.ptp(self.extent, axis=0).max() < 0.35)

    def draw(self, figure: "Figure") -> None:
        figure.set_layout_engine("compressed")  # which leaves room for labels around square axes
        whole, *details = figure.subplots(1, 2 if self.is_crowded else 1, squeeze=False)[0]
        for axes in (whole, *details):
            _draw_csi_and_bias(axes, labelled=axes is whole)
            legend = self._draw_forecasts(axes) | self._draw_requirements(axes)
            axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="Success ratio (1 − FAR)")
        whole.set(ylabel="Probability of detection")
        for name, thresholds in self.thresholds.items():
            self._label_thresholds(whole, name, thresholds)
        for axes in details:
            x, y = self.extent.mean(axis=0)
            reach = 0.01 + 0.55 * np.ptp(self.extent, axis=0).max()
            axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), title="Detail")
        axes.legend(
            legend.values(), map(wrapped, legend), loc="center left", bbox_to_anchor=(1.12, 0.5)
        )

    def _style(self, name: str) -> dict[str, Any]:
        number = list({**self.points, **self.curves}).index(name)
        own = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)]}
        return own | self.styles.get(name, {})

    def _draw_forecasts(self, axes: "Axes") -> dict[str, Any]:
        legend = {}
        for name, tables in self.curves.items():
            step = -(-len(tables.hits) // _MOST_CURVE_POINTS)
            x, y = _position(tables.at(slice(None, None, step)))
            x = np.where(y >= _LEAST_DETECTION, x, np.nan)
            (legend[name],) = axes.plot(x, y, linewidth=1.2, color=self._style(name)["color"])
        for name, table in self.points.items():
            style, (x, y) = self._style(name), _position(table)
            if name in self.intervals:
                across, up = self.intervals[name]
                axes.plot([across.low, across.high], [y, y], color=style["color"], linewidth=1.8)
                axes.plot([x, x], [up.low, up.high], color=style["color"], linewidth=1.8)
            (legend[name],) = axes.plot(
                x, y, linestyle="", markersize=7, clip_on=False, zorder=4, **style
            )
        return legend

    def _label_thresholds(self, axes: "Axes", name: str, thresholds: Array) -> None:
        x, y = _position(self.curves[name])
        colour, taken = self._style(name)["color"], list(self.places)
        levels = np.linspace(0.08, 0.95, _THRESHOLDS_SHOWN)
        for index in np.minimum(np.searchsorted(y, levels), len(y) - 1):
            place = np.array([x[index], y[index]])
            is_clear = all(np.hypot(*(place - other)) > _ROOM_FOR_A_LABEL for other in taken)
            if np.isfinite(place).all() and is_clear:
                taken.append(place)
                axes.plot(*place, ".", color=colour, clip_on=False)
                side = -1 if place[0] > 0.82 else 1
                axes.annotate(
                    np.format_float_positional(float(f"{thresholds[index]:.3g}"), trim="-"),
                    tuple(place),
                    (5 * side, -8 if place[1] > 0.95 else 2 * side),
                    textcoords="offset points",
                    ha="left" if side > 0 else "right",
                    color=colour,
                    fontsize=8,
                    bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.6},
                )

    def _draw_requirements(self, axes: "Axes") -> dict[str, Any]:
        """Each place is one table, given the counts of events and non-events."""
        if not self.requirements:
            return {}
        seen = next(iter(self.points.values()))
        ratio, detected = np.meshgrid(*[np.linspace(0.001, 1, 400)] * 2)
        hits = detected * seen.events
        tables = Contingency.of_forecast_events(
            hits, hits * (1 / ratio - 1), seen.events, seen.non_events
        )
        allowed = np.all([each.violation(tables) == 0 for each in self.requirements], axis=0)
        shade: dict[str, Any] = {"colors": _ALLOWED["color"], "alpha": _ALLOWED["alpha"]}
        axes.contourf(ratio, detected, 1.0 * allowed, [0.5, 1.5], **shade)
        label = " and ".join(each.text for each in self.requirements)
        return {f"meets {label}": axes.fill([], [], **_ALLOWED)[0]}


def _position(table: Contingency) -> tuple[Value, Value]:
    return SUCCESS_RATIO(table), DETECTION(table)


def _draw_csi_and_bias(axes: "Axes", labelled: bool) -> None:
    ratio, detected = np.meshgrid(*[np.linspace(0.001, 1, 150)] * 2)
    csi, levels = 1 / (1 / ratio + 1 / detected - 1), np.linspace(0.1, 0.9, 9)
    axes.contour(ratio, detected, csi, levels, colors="0.72", linewidths=0.5)
    margin: dict[str, Any] = {"textcoords": "offset points", "fontsize": 7, "color": "0.4"}
    for bias in (0.25, 0.5, 1, 2, 4):
        end = (min(1, 1 / bias), min(1, bias))
        axes.plot([0, end[0]], [0, end[1]], color="0.6", linestyle="--", linewidth=0.6)
        if labelled and bias >= 1:
            axes.annotate(f"bias {bias:g}", end, (0, 4), ha="center", **margin)
    for level in levels if labelled else ():
        axes.annotate(f"CSI {level:.1f}", (1, level), (4, 0), va="center", **margin)
