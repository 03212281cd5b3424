"""Diagrams of events and classes: performance, reliability, ROC, economic value and the table."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.core.arrays import Array, Value
from toolkit.core.fitness.contingency import Contingency, TableScore
from toolkit.core.fitness.objective import Constraint
from toolkit.core.fitness.resampling import Estimate
from toolkit.reports.estimate_charts import line_count, wrapped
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
        default = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)]}
        return default | self.styles.get(name, {})

    def _draw_forecasts(self, axes: "Axes") -> dict[str, Any]:
        legend = {}
        for name, tables in self.curves.items():
            step = math.ceil(len(tables.hits) / _MOST_CURVE_POINTS)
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
        observed = next(iter(self.points.values()))
        ratio, detected = np.meshgrid(*[np.linspace(0.001, 1, 400)] * 2)
        hits = detected * observed.events
        tables = Contingency.of_forecast_events(
            hits, hits * (1 / ratio - 1), observed.events, observed.non_events
        )
        allowed = np.all(
            [constraint.violation(tables) == 0 for constraint in self.requirements], axis=0
        )
        shade: dict[str, Any] = {"colors": _ALLOWED["color"], "alpha": _ALLOWED["alpha"]}
        axes.contourf(ratio, detected, 1.0 * allowed, [0.5, 1.5], **shade)
        label = " and ".join(constraint.text for constraint in self.requirements)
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
    if labelled:
        for level in levels:
            axes.annotate(f"CSI {level:.1f}", (1, level), (4, 0), va="center", **margin)


_GUIDE: dict[str, Any] = {"color": "0.5", "linewidth": 0.8}
_MOST_BANDS = 2


def reliability_diagram(
    forecast: Array, observed: Sequence[Estimate], cases: Array, rate: float
) -> Chart:
    """For each bin: its mean probability, how often the event followed, and its rows."""
    frequency, low, high = np.array([(share.value, share.low, share.high) for share in observed]).T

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
            value, low, high = np.array(
                [(point.value, point.low, point.high) for point in estimates]
            ).T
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


_MOST_WRITTEN = 12
_MOST_UPRIGHT = 6
_LINE = 14
_DARK = 0.55


def table_diagram(name: str, counts: Array, classes: Sequence[str]) -> Chart:
    """Shaded by the share of each observed class, so that a rare one shows as well as any."""
    size, observed = len(classes), counts.sum(axis=0)
    shares = counts / np.where(observed > 0, observed, 1)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        figure.colorbar(image, label="Share of the observed class (%)")
        if size <= _MOST_WRITTEN:
            for (row, column), count in np.ndenumerate(counts):
                share = shares[row, column]
                written = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
                colour = "white" if share > _DARK else "black"
                text = f"{written}\n{share:.0%}" if observed[column] else written
                axes.text(column, row, text, ha="center", va="center", color=colour)
        narrow = [_on_short_lines(label) for label in classes]
        if size <= _MOST_UPRIGHT:
            axes.set_xticks(range(size), narrow)
        else:
            axes.set_xticks(range(size), list(map(wrapped, classes)), rotation=90)
        axes.set_yticks(range(size), narrow if size <= _MOST_UPRIGHT else map(wrapped, classes))
        axes.set(xlabel="Observed", ylabel=wrapped(f"Forecast: {name}"))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)

    note = "Each column adds up to 100%, so the diagonal is each class's probability of detection."
    side = min(2.4 + 0.6 * size, 10)
    return Chart("table", "Forecast against observed classes", draw, note, (side + 1.5, side))


def _on_short_lines(name: str) -> str:
    """What follows in brackets starts a line of its own."""
    parts = name.replace(" (", "\n(", 1).splitlines()
    # A part that needs two lines is split near its middle, so that no word is stranded.
    widths = [_LINE if len(part) <= _LINE else min(_LINE, len(part) // 2 + 2) for part in parts]
    pairs = zip(parts, widths, strict=True)
    return "\n".join(textwrap.fill(part, width, break_long_words=False) for part, width in pairs)
