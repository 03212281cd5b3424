"""`toolkit compare`."""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from toolkit.cases.assembly import Cases, read_cases
from toolkit.cases.events import as_forecast
from toolkit.cases.selection import Selection, listed
from toolkit.cli import methods
from toolkit.cli.options import folds_option, run_options, specs_option, table_options
from toolkit.core.arrays import Array
from toolkit.core.dataset import Dataset
from toolkit.core.fitness import Fitness
from toolkit.core.folds import Fold
from toolkit.core.objective import Objective
from toolkit.core.threshold import best_rule
from toolkit.errors import ToolkitError
from toolkit.evaluation import held_out
from toolkit.evaluation.intervals import Bootstrap
from toolkit.reports.diagrams import interval_chart, performance_diagram
from toolkit.reports.report import Chart, Report, Sheet, cell_text
from toolkit.runs.run import LARGE_TABLE_ROWS, Run
from toolkit.tables import ReadOptions, read_table

_FOR_EVENTS = ("auto", "linear/cg", "mlp/cg", "mlp/ga", "forest", "boosted-trees")
_FOR_NUMBERS = ("auto", "linear", "bagged-mlp", "bagged-trees", "boosted-trees")


@click.command()
@click.argument("file")
@specs_option("--method", "names", help="MODEL or MODEL/OPTIMIZER.  [default: a standard set]")
@click.option("--baseline", metavar="COLUMN", help="The forecast in use today.")
@click.option("--baseline-threshold", type=float, help="[default: chosen on each training fold]")
@methods.fitness_option
@methods.require_option
@methods.time_limit_option
@folds_option()
@table_options
@run_options
def compare(
    run: Run,
    file: str,
    names: Sequence[str],
    baseline: str | None,
    baseline_threshold: float | None,
    fitness: str | None,
    require: tuple[str, ...],
    time_limit: float | None,
    folds: int,
    selection: Selection,
    reading: ReadOptions,
) -> None:
    """Rank methods by their score on FILE's held-out rows. FILE may be - for stdin."""
    events = methods.wants_events(fitness)
    cases = read_cases(read_table(file, reading), selection, events, [baseline] if baseline else [])
    data, events = cases.data, cases.event is not None
    score = methods.chosen_fitness(fitness, events)
    splits = held_out.held_out_folds(data, events, folds, run.seed)
    names = names or (_FOR_EVENTS if events else _FOR_NUMBERS)
    share = time_limit and time_limit / (len(names) * len(splits))
    estimators = [
        methods.make_estimator(score, require, **_split(n), random_state=run.seed, time_limit=share)
        for n in names
    ]
    objective = estimators[0].resolve()[0]
    today = _baseline(cases, splits, objective, baseline_threshold) if baseline else None
    run.say(*cases.notes, f"Every method gets the same {held_out.describe_folds(data, splits)}.")

    units = [(each, number) for each in estimators for number in range(len(splits))]
    large = len(data.y) > LARGE_TABLE_ROWS
    outcomes = iter(run.map(_predict_unit, (data, splits), units, one_at_a_time=large))
    forecasts = {
        name: held_out.pooled(data, splits, [next(outcomes) for _ in splits]) for name in names
    }
    if unmet := [name for name, forecast in forecasts.items() if np.isnan(forecast).any()]:
        if len(unmet) == len(names):
            raise ToolkitError(f"No method could meet {' and '.join(require)} in every fold.")
        run.say(f"Not ranked, for missing the requirement in some fold: {listed(unmet)}.")
    forecasts = {name: forecast for name, forecast in forecasts.items() if name not in unmet}
    run.publish(_report(cases, forecasts, today, objective, Bootstrap(data, run.seed)))


def _split(name: str) -> dict[str, str]:
    model, _, optimizer = name.partition("/")
    return {"model": model, "optimizer": optimizer or "auto"}


def _predict_unit(shared: tuple[Dataset, Sequence[Fold]], unit: tuple[Any, int]) -> Array:
    (data, splits), (estimator, number) = shared, unit
    return held_out.predict_fold(estimator, data, splits[number])


def _baseline(
    cases: Cases, splits: Sequence[Fold], objective: Objective, threshold: float | None
) -> Array:
    column, data = cases.forecasts[0], cases.data
    if cases.event is None:
        if column.words is not None:
            raise ToolkitError(f"The target is a number, and column {column.name!r} is text.")
        return column.values
    values, is_yes_no = as_forecast(column, cases.event, threshold)
    if is_yes_no or threshold is not None:
        return values if is_yes_no else 1.0 * (values >= threshold)

    def thresholded(train: Array, test: Array) -> Array:
        weights = None if data.weights is None else data.weights[train]
        rule = best_rule(objective, data.y[train], values[train], weights)
        return np.asarray(values[test] >= rule.threshold)

    return held_out.pooled(data, splits, (thresholded(*fold) for fold in splits))


def _report(
    cases: Cases,
    forecasts: dict[str, Array],
    today: Array | None,
    objective: Objective,
    bootstrap: Bootstrap,
) -> Report:
    fitness = objective.fitness
    scored = {name: bootstrap.score(fitness, forecast) for name, forecast in forecasts.items()}
    ranking = sorted(scored, key=lambda name: _cost(fitness, scored[name].value))
    leader = ranking[0]
    gaps = {name: (scored[name] - scored[leader]).estimate() for name in ranking}
    rows: list[dict[str, Any]] = [
        {"rank": rank, "method": name, "score": scored[name].estimate(), "from_best": gaps[name]}
        for rank, name in enumerate(ranking, 1)
    ]
    level = [name for name in ranking[1:] if not gaps[name].sign]
    conclusions = [
        f"{leader} leads the methods, with held-out {fitness.spec} "
        f"{cell_text(rows[0]['score'])}. "
        + (f"The data cannot tell it from {', '.join(level)}." if level else "")
    ]
    results: dict[str, Any] = {
        "data": {"name": cases.data.name, "rows": len(cases.data.y)},
        "methods": rows,
    }
    estimates = {row["method"]: row["score"] for row in rows}
    for constraint in objective.constraints:
        for row in rows:
            table = bootstrap.table(forecasts[row["method"]])
            row[constraint.text] = "did not hold" if constraint.violation(table) else "held"
    if today is not None:
        name, reference = f"baseline {cases.forecasts[0].name}", bootstrap.score(fitness, today)
        forecasts = forecasts | {name: today}
        estimates[name] = results["baseline"] = reference.estimate()
        for row in rows:
            row["from_baseline"] = (scored[row["method"]] - reference).estimate()
        gap = rows[0]["from_baseline"]
        conclusions.append(
            f"It is {methods.verdict(fitness, gap)} the {name}, which scores "
            f"{cell_text(estimates[name])}: the paired difference is {cell_text(gap)}."
        )
    note = (
        "Intervals are 95%, and differences are paired. The first method was picked on these "
        "rows, which flatters its score a little."
    )
    shown = [{key.replace("_", " "): cell for key, cell in row.items()} for row in rows]
    if today is not None:
        shown.append({"method": name, "score": estimates[name]})
    parts: list[Sheet | Chart] = [
        Sheet("ranking", f"Held-out {fitness.spec}", shown, note),
        interval_chart("The methods side by side", f"Held-out {fitness.spec}", estimates),
    ]
    if cases.event:
        parts.append(performance_diagram({n: bootstrap.table(f) for n, f in forecasts.items()}))
    title = f"Methods compared on {cases.data.name}"
    return Report(title, parts, conclusions, results | {"fitness": fitness.spec})


def _cost(fitness: Fitness, value: float) -> float:
    return np.inf if np.isnan(value) else float(-fitness.merit(value))
