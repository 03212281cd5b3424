"""The report of a search: the best parameters, convergence, each parameter's effect, the front."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from pandas import DataFrame, Series

from toolkit.core.registry.plugin import name_of
from toolkit.optimization.result import OptimizeResult, about_outage
from toolkit.optimization.space import Choice, Integer, Permutation, Space
from toolkit.reports.estimate_charts import wrapped
from toolkit.reports.report import Chart, Report, Sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_MOST_PANELS, _MOST_POINTS, _MOST_OF_A_FRONT = 12, 5_000, 200
_STOPS = {
    "evaluations": "the budget of evaluations was spent",
    "time": "the time was up",
    "stall": "it had stopped improving",
    "generations": "it reached its last generation",
    "stop_at": "it reached the value of stop_at",
    "callback": "the callback ended it",
    "converged": "it had converged",
    "exhausted": "it had tried every point",
}
_IN_JSON = ("value", "standard_error", "feasible", "evaluations", "stop_reason", "optimizer")


def render(result: OptimizeResult) -> Report:
    """Put a result into tables, charts and sentences."""
    trials, space, goals = result.trials, result.space, result.goals
    rows = [_row(name, value, space) for name, value in result.best.items()]
    parts: list[Sheet | Chart] = [Sheet("best", "The best parameters", rows)]
    feasible = trials[trials["status"] == "ok"]
    if len(feasible):
        parts += [
            convergence_chart(feasible, goals, result.optimizer),
            parameters_chart(feasible, space, goals),
        ]
    if len(feasible) and len(goals) > 1:
        parts.append(_front_chart(feasible, list(goals)))
    results = {"params": result.best} | {key: getattr(result, key) for key in _IN_JSON}
    if len(goals) > 1:
        front = trials[trials["front"]].sort_values(next(iter(goals)))
        rows_kept = np.unique(
            np.linspace(0, len(front) - 1, min(len(front), _MOST_OF_A_FRONT)).round()
        )
        results["front"] = front.iloc[rows_kept.astype(int)].to_dict("records")
    conclusions = [_about_value(result), _about_stop(result), *about_failures(result)]
    listings = {"trials": trials.reset_index()}
    return Report("Optimization", parts, conclusions, results=results, listings=listings)


def _about_value(result: OptimizeResult) -> str:
    values = ", ".join(f"{value:.8g}" for value in np.ravel(result.value))
    if not result.feasible and result.standard_error is not None:
        return f"The noisy trials do not show that the best point is feasible. It has {values}."
    if not result.feasible:
        return f"No trial met the constraints. The closest has the value {values}."
    if len(result.goals) > 1:
        return f"The front has {len(result.front)} points. The most balanced has {values}."
    if result.standard_error is None:
        return f"The {'highest' if result.goals['value'] else 'lowest'} value found is {values}."
    estimate = f"{result.value:.5g}, with a standard error of {result.standard_error:.2g}"
    if not result.is_measured:
        return f"The function is noisy. The best of the trials, and so likely lucky, is {estimate}."
    return f"The function is noisy. Fresh evaluations of the best point average {estimate}."


def _about_stop(result: OptimizeResult) -> str:
    if result.stop_reason == "interrupted":
        return f"The search is unfinished, after {result.evaluations:,} trials."
    if result.stop_reason == "failures":
        return about_outage(result)
    reason = _STOPS.get(result.stop_reason, "the optimizer had finished")
    name = result.optimizer.partition(":")[0]
    return f"The search, by {name}, stopped after {result.evaluations:,} trials: {reason}."


def about_failures(result: OptimizeResult) -> list[str]:
    """Give a sentence on the failed trials, if there are any."""
    errors = [trial.error for trial in result.log if trial.error]
    return [f"Failed trials: {len(errors):,}. The first: {errors[0]}"] if errors else []


def _row(name: str, value: object, space: Space) -> dict[str, object]:
    parameter = space.parameters.get(name)
    text = f"{value:.8g}" if isinstance(value, float) else _label(value)
    if parameter is None:
        searched = "fixed"
    elif isinstance(parameter, Choice):
        searched = ", ".join(map(_label, parameter.options))
    elif isinstance(parameter, Permutation):
        searched = f"orders of {parameter.levels} items"
    else:
        searched = f"{parameter.low:g} to {parameter.high:g}"
    return {"parameter": str(name), "best": text, "searched": searched}


def _label(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_label, value))}]"
    return name_of(value) if callable(value) else str(value)


def convergence_chart(trials: DataFrame, goals: Mapping[str, bool], optimizer: str) -> Chart:
    """Chart each trial's value, and the best so far."""

    def draw(figure: "Figure") -> None:
        for axes, (goal, maximize) in zip(_panels(figure, len(goals)), goals.items(), strict=True):
            values = trials[goal]
            _scatter(axes, trials.index.to_series(), values, label="trial")
            best = values.cummax() if maximize else values.cummin()
            axes.plot(best, drawstyle="steps-post", color="C1", label="best so far")
            axes.set(xlabel="trial", ylabel=goal)
            _scale_values(axes, values, maximize)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)

    title = f"Convergence of {optimizer.partition(':')[0]}"
    return Chart("convergence", title, draw, size=_size(len(goals)))


def parameters_chart(trials: DataFrame, space: Space, goals: Mapping[str, bool]) -> Chart:
    """Chart the first goal against each parameter. Those are the first columns of `trials`."""
    shown = list(space.parameters.items())[:_MOST_PANELS]
    goal, maximize = next(iter(goals.items()))
    best = trials[goal].argmax() if maximize else trials[goal].argmin()

    def draw(figure: "Figure") -> None:
        for place, axes in enumerate(_panels(figure, len(shown))):
            (name, parameter), column = shown[place], trials.iloc[:, place]
            if isinstance(parameter, Choice):
                column = column.map(lambda option: wrapped(_label(option)))
                axes.margins(x=0.2)
            elif isinstance(parameter, Permutation):
                orders = np.array(list(map(parameter.gene, column)))
                column = Series((orders != orders[best]).sum(axis=1), column.index)
                name = f"{name}: items placed unlike the best"
                axes.locator_params("x", integer=True)
            elif parameter.log:
                log_scale(axes, "x")
            elif isinstance(parameter, Integer):
                axes.locator_params("x", integer=True)
            _scatter(axes, column, trials[goal])
            axes.plot([column.iloc[best]], [trials[goal].iloc[best]], "o", color="C1")
            axes.set(xlabel=wrapped(name), ylabel=goal)
            _scale_values(axes, trials[goal], maximize)

    note = "Each dot is a trial, and the large one is the best."
    if len(shown) < len(space.parameters):
        note += f" The first {len(shown)} parameters are drawn."
    return Chart("parameters", "Each parameter against the value", draw, note, _size(len(shown)))


def _front_chart(trials: DataFrame, goals: Sequence[str]) -> Chart:
    pairs, front = list(combinations(goals, 2))[:_MOST_PANELS], trials[trials["front"]]

    def draw(figure: "Figure") -> None:
        for axes, (x, y) in zip(_panels(figure, len(pairs)), pairs, strict=True):
            axes.plot(front[x], front[y], "o", markersize=4)
            axes.set(xlabel=x, ylabel=y)

    note = "No other point beats one of these on every goal."
    return Chart("front", "The front", draw, note, _size(len(pairs)))


def _panels(figure: "Figure", count: int) -> "list[Axes]":
    return [figure.add_subplot(math.ceil(count / 3), min(count, 3), i + 1) for i in range(count)]


def _size(panels: int) -> tuple[float, float]:
    return (7.0, 4.0) if panels == 1 else (3.4 * min(panels, 3), 2.8 * math.ceil(panels / 3))


def _scatter(axes: "Axes", x: Series, y: Series, label: str = "") -> None:
    step = math.ceil(len(x) / _MOST_POINTS)
    alpha = 0.7 if len(x) < 300 else 0.3
    x, y = x.iloc[::step], y.iloc[::step]
    axes.scatter(x, y, s=12, linewidths=0, alpha=alpha, label=label, rasterized=True)


def log_scale(axes: "Axes", which: str) -> None:
    """Label it in plain text, since the reports' figures do not parse mathematics."""
    from matplotlib.ticker import LogFormatter, LogLocator

    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(LogLocator(subs=(2, 5)))
    axis.set_minor_formatter(LogFormatter())


def _scale_values(axes: "Axes", values: Series, maximize: bool) -> None:
    """Keep the bad trials from flattening the good: use a log scale, or leave out the worst."""
    if not maximize and 0 < 100 * values.min() < values.max():
        log_scale(axes, "y")
        return
    best, worst = np.quantile(values, [1, 0.1] if maximize else [0, 0.9])
    if 0 < 5 * abs(worst - best) < np.ptp(values):
        axes.set_ylim(*sorted([best - 0.05 * (worst - best), worst]))
