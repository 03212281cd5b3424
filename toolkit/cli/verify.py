"""`toolkit verify`."""

from dataclasses import dataclass, field
from typing import Any

import click
import numpy as np

from toolkit.cases.assembly import Cases, read_observations
from toolkit.cases.events import Outcomes, as_forecast
from toolkit.cases.selection import Selection
from toolkit.cli import methods
from toolkit.cli.options import observation_options, report_options
from toolkit.core.arrays import Array
from toolkit.core.fitness import Fitness
from toolkit.core.labels import is_plain
from toolkit.core.threshold import sweep
from toolkit.errors import ToolkitError
from toolkit.evaluation.intervals import Bootstrap
from toolkit.reports.diagrams import performance_diagram, reliability_diagram
from toolkit.reports.report import Chart, Report, Sheet, cell_text
from toolkit.runs.run import Run
from toolkit.tables import ReadOptions, read_table
from toolkit.targets.events import best_threshold
from toolkit.targets.numbers import ErrorScore

_BRIER = ErrorScore("brier", lambda errors: errors.mean_square)


@click.command()
@click.argument("file")
@click.option("--forecast", metavar="COLUMN", required=True, help="The forecasts to score.")
@click.option("--threshold", type=float, help="Values at or above this forecast the event.")
@click.option("--baseline", metavar="COLUMN", help="The forecast in use today.")
@click.option("--baseline-threshold", type=float, help="[default: --threshold]")
@methods.fitness_option
@methods.require_option
@observation_options
@report_options
def verify(
    run: Run,
    file: str,
    forecast: str,
    threshold: float | None,
    baseline: str | None,
    baseline_threshold: float | None,
    fitness: str | None,
    require: tuple[str, ...],
    selection: Selection,
    reading: ReadOptions,
) -> None:
    """Score the forecasts in FILE against its observations. FILE may be - for stdin."""
    if threshold is not None and not np.isfinite(threshold):
        raise ToolkitError(f"--threshold must be a finite number, not {threshold}.")
    events = True if threshold is not None else methods.wants_events(fitness)
    columns = [forecast, baseline] if baseline else [forecast]
    cases = read_observations(read_table(file, reading), selection, events, columns)
    score = methods.chosen_fitness(fitness, cases.event is not None)
    if cases.event and isinstance(score, ErrorScore):
        raise ToolkitError(f"--threshold is for events, and {score.name} scores numbers.")
    if fitness is None and not cases.event and is_plain(cases.forecasts[0].labels()[:3]):
        raise ToolkitError(
            f"{forecast!r} is yes or no, and {selection.target!r} is not. Name the event, as in "
            "--event '>=2'."
        )
    cuts = [threshold, threshold if baseline_threshold is None else baseline_threshold]
    forecasts = [
        _Forecast.of(column, cases, cut, score, require)
        for column, cut in zip(cases.forecasts, cuts, strict=False)
    ]
    run.say(*cases.notes, *(note for each in forecasts for note in each.notes))
    run.publish(_report(cases, forecasts, score, Bootstrap(cases.data, run.seed)))


@dataclass(frozen=True, eq=False)
class _Forecast:
    name: str
    scored: Array
    """Yes or no for events, and otherwise the numbers themselves."""
    continuous: Array | None = None
    thresholds: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, column: Outcomes, cases: Cases, cut: float | None, score: Fitness, require: Any
    ) -> "_Forecast":
        name, data = column.name, cases.data
        if cases.event is None:
            if column.words is not None:
                raise ToolkitError(f"The observations are numbers, and column {name!r} is text.")
            return cls(name, column.values)
        values, is_yes_no = as_forecast(column, cases.event, cut)
        if is_yes_no:
            ignored = (f"{name!r} is already yes or no, so it needs no threshold.",)
            return cls(name, values, notes=() if cut is None else ignored)
        thresholds: dict[str, Any] = {"threshold_is_fitted": cut is None}
        notes = [] if cut is None else [f"{name!r} forecasts the event at or above {cut:g}."]
        if cut is None or np.ptp(data.y):
            best = best_threshold(data.y, values, score, data.weights, require)
            thresholds["best_threshold"] = {"threshold": best.threshold, "fit": best.value}
            notes.append(
                f"The best threshold on {name!r} is {best.threshold:.6g}, with {score.spec} "
                f"{best.value:.3f}. It was chosen on these rows, so that is a fit"
                + (", as are its scores below." if cut is None else ".")
            )
            cut = best.threshold if cut is None else cut
        if not values.min() < cut <= values.max():
            extent = f"{values.min():g} to {values.max():g}"
            notes.append(f"It runs from {extent}, so every row gets the same forecast.")
        thresholds["threshold"] = cut
        return cls(name, 1.0 * (values >= cut), values, thresholds, tuple(notes))

    @property
    def probabilities(self) -> Array | None:
        values = self.continuous
        return values if values is not None and 0 <= values.min() <= values.max() <= 1 else None


def _report(
    cases: Cases, forecasts: list[_Forecast], fitness: Fitness, bootstrap: Bootstrap
) -> Report:
    own, baseline, data = forecasts[0], forecasts[-1], cases.data
    scored = {
        name: [bootstrap.score(score, each.scored) for each in forecasts]
        for name, score in methods.scores_like(fitness).items()
    }
    if own.probabilities is not None:
        chances = [each.probabilities for each in forecasts if each.probabilities is not None]
        scored["brier"] = [bootstrap.score(_BRIER, each) for each in chances]
    scores = {name: pair[0].estimate() for name, pair in scored.items()}
    rows = {name: {"score": name, "forecast": value} for name, value in scores.items()}
    results = {"data": {"name": data.name, "rows": len(data.y)}, "scores": scores, **own.thresholds}
    fitted = " (a fit)" * bool(own.thresholds.get("threshold_is_fitted"))
    conclusions = [f"{own.name!r} has {fitness.spec} {cell_text(scores[fitness.spec])}{fitted}."]

    if len(forecasts) > 1:
        pairs = {name: pair for name, pair in scored.items() if len(pair) > 1}
        theirs = {name: second.estimate() for name, (_, second) in pairs.items()}
        gaps = {name: (first - second).estimate() for name, (first, second) in pairs.items()}
        for name in pairs:
            rows[name] |= {"baseline": theirs[name], "difference": gaps[name]}
        results["baseline"] = {"scores": theirs, "difference": gaps, **baseline.thresholds}
        gap = gaps[fitness.spec]
        conclusions.append(
            f"It is {methods.verdict(fitness, gap)} {baseline.name!r}: the paired difference is "
            f"{cell_text(gap)}."
        )
    parts: list[Sheet | Chart] = [Sheet("scores", "Scores, with 95% intervals", [*rows.values()])]
    if cases.event:
        results["table"] = table = bootstrap.table(own.scored)
        counts = [
            {"forecast": "event", "event": table.hits, "no event": table.false_alarms},
            {"forecast": "no event", "event": table.misses, "no event": table.correct_negatives},
        ]
        parts = [Sheet("table", "Forecasts against what was observed", counts), *parts]
        parts += _diagrams(cases, forecasts, bootstrap)
    return Report(f"Verification of {own.name}", parts, conclusions, results)


def _diagrams(cases: Cases, forecasts: list[_Forecast], bootstrap: Bootstrap) -> list[Chart]:
    y, weights = cases.data.y, cases.data.weights
    points = {each.name: bootstrap.table(each.scored) for each in forecasts}
    curves = {
        f"{each.name}, at every threshold": sweep(y, each.continuous, weights)[1]
        for each in forecasts
        if each.continuous is not None
    }
    diagrams = [performance_diagram(points, curves)]
    if (probabilities := forecasts[0].probabilities) is not None:
        diagrams.append(reliability_diagram(y, probabilities, weights))
    return diagrams
