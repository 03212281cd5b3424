"""The report of `explain`. That of `fit` shares its importance and operating points."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from toolkit.core.fitness.resampling import Estimate
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.text import listed
from toolkit.forecasting.forecaster import DEFAULT_SCORES, Forecaster, expected_scores
from toolkit.reports.estimate_charts import grouped_interval_chart, wrapped
from toolkit.reports.report import Chart, Report, Section, Sheet, cell_text, in_detail

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    from toolkit.forecasting.inspection.explain import Explanation


_MOST_SHOWN, _MOST_PANELS, _PANELS_ACROSS = 20, 9, 3
_MENU_PODS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_MOST_IN_A_TICK = 14
_MOST_LISTED = 40


def render(result: "Explanation") -> Report:
    forecaster, facts = result.forecaster, result.facts
    losses, rows = result.losses, result.losses_measured_on
    target = facts.get("target", "a target")
    section = Section(
        importance_parts(losses, forecaster.objective().fitness.label, rows),
        [f"The model, {facts['model']}, forecasts {forecaster.target.subject(str(target))}."],
        {"importance": losses},
    )
    section += _expected_section(forecaster) + _equation_section(result) + _facts_section(result)
    if losses:
        section += Section(conclusions=[_importance_sentence(losses, rows)])
    if result.curves is not None:
        section += _responses_section(result.curves)
    return section.titled(f"A model for {target}: {facts['model']}")


def _facts_section(result: "Explanation") -> Section:
    by_name = result.predictors.to_dict("index")
    rows = [
        {"predictor": name} | {key: cell for key, cell in row.items() if pd.notna(cell)}
        for name, row in by_name.items()
    ]
    labels = ", ".join(score.label for score in result.forecaster.objective().scores)
    shown = result.facts | {"score": labels}
    facts = [{"fact": fact, "value": value} for fact, value in shown.items()]
    title = "Predictors, as they were in training"
    parts = [
        Sheet("model", "The model", facts),
        Sheet("predictors", title, rows, shown=len(rows) <= _MOST_LISTED),
    ]
    return Section(in_detail(parts), results={"model": result.facts, "predictors": by_name})


def _equation_section(result: "Explanation") -> Section:
    if result.equation is None:
        return Section()
    if result.equations:
        closing = f"{result.equations.link} A missing number counts as its training mean."
        sentences = [*result.equations.texts(), closing.strip()]
    else:
        sentences = [f"The formula is {result.equation}"]
    section = Section([], sentences, {"equation": result.equation})
    if result.coefficients.empty:
        return section
    by_output = {output: terms.dropna().to_dict() for output, terms in result.coefficients.items()}
    table = result.coefficients.reset_index()
    return section + Section([], [], {"coefficients": by_output}, {"coefficients": table})


def _expected_section(forecaster: Forecaster) -> Section:
    (scores, basis), objective = expected_scores(forecaster), forecaster.objective()
    fitness = objective.fitness
    parts: list[Sheet | Chart] = []
    if scores:
        required = [constraint.score for constraint in objective.constraints]
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        headline = [score for score in known if score.headline]
        specs: dict[str, str] = {}
        for score in [*objective.scores, *required, *headline]:
            if score.spec in scores:
                specs.setdefault(score.label, score.spec)
        rows = [{"score": label, "expected": scores[spec]} for label, spec in specs.items()]
        stated = [0] if fitness.spec in scores else []
        parts.append(Sheet("expected", "Other scores to expect", rows, basis, stated=stated))
    sentence = "It holds no held-out score. `toolkit fit` records one."
    if fitness.spec in scores:
        sentence = (
            f"On cases like its own, expect {fitness.label} {cell_text(scores[fitness.spec])}."
        )
    section = Section(parts, [sentence], {"expected": scores})
    if not forecaster.curve:
        return section
    points = forecaster.operating_points
    results = {"operating_points": points.to_dict("records")}
    return section + Section(menu_parts(points), [], results, {"operating_points": points})


def _responses_section(curves: pd.DataFrame) -> Section:
    outputs = curves["output"].unique()
    axis = outputs[0] if len(outputs) == 1 else "output"
    parts = [_response_chart(curves, axis)] if len(curves) else []
    return Section(parts, [], {"responses": curves.to_dict("records")}, {"responses": curves})


def importance_parts(
    importance: Mapping[str, Estimate], score: str, rows: str
) -> list[Sheet | Chart]:
    """`rows` says which were scored."""
    if not importance:
        return []
    axis, title = f"{score} lost", f"Importance, on {rows}"
    table = [{"predictor": name, axis: loss} for name, loss in importance.items()]
    note = "The loss when a predictor is shuffled. Those that stand in for one another lose little."
    leading = dict(list(importance.items())[:_MOST_SHOWN])
    chart = grouped_interval_chart("importance", title, f"{axis} when shuffled", {"": leading})

    def draw(figure: "Figure") -> None:
        chart.draw(figure)
        figure.axes[0].axvline(0, color="black", linewidth=0.8, zorder=1.8)

    parts: list[Sheet | Chart] = [
        Sheet("importance", title, table, note, shown=len(table) <= _MOST_SHOWN),
        replace(chart, draw=draw),
    ]
    if len(table) > _MOST_SHOWN:
        note += f" These are the top {_MOST_SHOWN}."
        parts.insert(0, Sheet("most_important", title, table[:_MOST_SHOWN], note))
    return parts


def _importance_sentence(importance: Mapping[str, Estimate], rows: str) -> str:
    if clear := [name for name, loss in importance.items() if loss.sign > 0]:
        return f"On {rows}, these clearly matter: {listed(clear)}."
    return f"On {rows}, no one predictor clearly matters."


def menu_parts(points: pd.DataFrame) -> list[Sheet | Chart]:
    """A few operating points, and a figure of them all."""
    nearest = {(points["pod"] - pod).abs().idxmin() for pod in _MENU_PODS}
    rows = [
        {"threshold": _threshold_text(points["threshold"], place)}
        | {name: Estimate(*_with_interval(point, name)) for name in DEFAULT_SCORES}
        | {"in use": "yes" if point["chosen"] else ""}
        for place, point in points.iterrows()
        if place in nearest or point["chosen"]
    ]
    basis = "held out" if points["held_out"].all() else "in-sample"
    title = f"Operating points, {basis}"
    note = "--threshold or --require moves the model to another point."
    stated = []
    if basis == "held out":
        stated = [place for place, row in enumerate(rows) if row["in use"]]
        note = f"The point in use has the scores above. {note}"

    def draw(figure: "Figure") -> None:
        axes, thresholds = figure.subplots(), points["threshold"]
        for name in DEFAULT_SCORES[:3]:
            value, low, high = _with_interval(points, name)
            (line,) = axes.plot(thresholds, value, label=name)
            axes.fill_between(thresholds, low, high, color=line.get_color(), alpha=0.15, lw=0)
        in_use = thresholds[points["chosen"]].iloc[0]
        axes.axvline(in_use, color="black", linewidth=0.8, linestyle="--", label="in use")
        axes.set(xlabel="threshold", ylim=(0, 1))
        axes.grid(linewidth=0.4)
        figure.legend(loc="outside right center")

    chart = Chart("operating_points", title, draw, "Bands are 95% intervals.", (7.0, 3.8))
    return [Sheet("menu", title, rows, note, stated=stated), chart]


def _with_interval(points: pd.DataFrame | pd.Series, name: str) -> list[pd.Series | float]:
    return [points[name + end] for end in ("", "_low", "_high")]


def _threshold_text(thresholds: pd.Series, place: int) -> str:
    """With enough digits that it can be typed, and still be nearest to this point."""
    for digits in range(3, 17):
        text = f"{thresholds[place]:.{digits}g}"
        if (thresholds - float(text)).abs().idxmin() == place:
            break
    return text


def _response_chart(responses: pd.DataFrame, axis: str) -> Chart:
    panels = list(responses.groupby("predictor", sort=False))[:_MOST_PANELS]
    across = min(math.ceil(math.sqrt(len(panels))), _PANELS_ACROSS)
    down, outputs = math.ceil(len(panels) / across), list(responses["output"].unique())

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(down, across, sharey=True, squeeze=False)
        for axes, (name, rows) in zip(grid.flat, panels, strict=False):
            lines = [_draw_response(axes, rows[rows["output"] == output]) for output in outputs]
            axes.set_xlabel(wrapped(name))
            axes.grid(linewidth=0.4)
        for axes in grid.flat[len(panels) :]:
            axes.remove()
        for axes in grid[:, 0]:
            axes.set_ylabel(axis)
        if len(outputs) > 1:
            figure.legend(lines, map(wrapped, outputs), loc="outside right center")

    note = "The mean output when one predictor is set, and the others stay as they are."
    return Chart("responses", "Responses", draw, note, (1.2 + 2.3 * across, 0.3 + 2.2 * down))


def _draw_response(axes: "Axes", rows: pd.DataFrame) -> "Line2D":
    settings = rows["at"].tolist()
    if not isinstance(settings[0], str):
        return axes.plot(settings, rows["value"], "o-", markersize=2.5)[0]
    ticks = [
        setting if len(setting) <= _MOST_IN_A_TICK else f"{setting[:_MOST_IN_A_TICK]}…"
        for setting in settings
    ]
    axes.set_xticks(np.arange(len(ticks)), ticks, rotation=90 if len(ticks) > 3 else 0)
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    return axes.plot(np.arange(len(ticks)), rows["value"], "o", markersize=4)[0]
