"""`toolkit fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from toolkit.cases.assembly import Cases, read_cases
from toolkit.cases.selection import Selection
from toolkit.cli import methods
from toolkit.cli.options import folds_option, run_options, table_options
from toolkit.core.arrays import Array
from toolkit.core.dataset import Dataset
from toolkit.core.folds import Fold
from toolkit.estimators.saving import from_document, save, to_document
from toolkit.evaluation import held_out
from toolkit.evaluation.intervals import Bootstrap
from toolkit.files.atomic import check_output
from toolkit.reports.diagrams import performance_diagram
from toolkit.reports.report import Chart, Report, Sheet, cell_text
from toolkit.runs.run import Run
from toolkit.tables import ReadOptions, read_table


@click.command()
@click.argument("file")
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="The model.")
@methods.fitness_option
@click.option("--model", metavar="SPEC", default="auto", show_default=True)
@click.option("--optimizer", metavar="SPEC", default="auto", show_default=True)
@methods.require_option
@methods.time_limit_option
@folds_option()
@table_options
@run_options
def fit(
    run: Run,
    file: str,
    output: Path,
    fitness: str | None,
    model: str,
    optimizer: str,
    require: tuple[str, ...],
    time_limit: float | None,
    folds: int,
    selection: Selection,
    reading: ReadOptions,
) -> None:
    """Train a model on FILE, score it on held-out rows, and save it. FILE may be - for stdin."""
    if not (run.out and output.resolve().parent == run.out.resolve()):  # which is not made yet
        check_output(output, [file, *run.plugin_files])
    events = methods.wants_events(fitness)
    cases = read_cases(read_table(file, reading), selection, events)
    data, events = cases.data, cases.event is not None
    splits = held_out.held_out_folds(data, events, folds, run.seed)
    estimator = methods.make_estimator(
        methods.chosen_fitness(fitness, events),
        require,
        model=model,
        optimizer=optimizer,
        random_state=run.seed,
        time_limit=time_limit and time_limit / (len(splits) + 1),
    )
    run.say(*cases.notes, f"Held-out scores come from {held_out.describe_folds(data, splits)}.")

    # The final model comes first, so that its errors do too. Under a time limit it comes last,
    # as the first fit also pays for loading the kernels.
    numbers = range(len(splits))
    order = [*numbers, None] if time_limit else [None, *numbers]
    units = [(estimator, number) for number in order]
    outcomes = run.map(_fit_unit, (data, splits), units, one_at_a_time=True)
    final = from_document(outcomes.pop(order.index(None)))
    forecast = held_out.pooled(data, splits, outcomes)
    report = _report(final, cases, forecast, run.seed)

    if cases.event:
        final.relabel(cases.event.no, cases.event.yes)
    final.provenance_ |= {
        "data": report.results["data"],
        "target": selection.target,
        "event": cases.event and cases.event.description,
        "held_out": {name: vars(each) for name, each in report.results["scores"].items()},
    }
    save(final, output)
    run.publish(report)
    click.echo(f"The model is {click.format_filename(output)}", err=True)


def _fit_unit(shared: tuple[Dataset, Sequence[Fold]], unit: tuple[Any, int | None]) -> Any:
    """The final model, or one fold's predictions."""
    (data, splits), (estimator, number) = shared, unit
    if number is not None:
        return held_out.predict_fold(estimator, data, splits[number])
    return to_document(held_out.fitted_on(estimator, data))


def _report(final: Any, cases: Cases, forecast: Array, seed: int) -> Report:
    data, result, (objective, _, _) = cases.data, final.result_, final.resolve()
    fitness, bootstrap = objective.fitness, Bootstrap(data, seed)
    scores = methods.estimates(bootstrap, methods.scores_like(fitness), forecast)
    rows = [{"score": name, "held out (95% interval)": each} for name, each in scores.items()]
    parts: list[Sheet | Chart] = [Sheet("scores", "Scores on held-out rows", rows)]
    if result.weights:
        rows = [{"member": name, "weight": weight} for name, weight in result.weights.items()]
        parts.append(Sheet("weights", "Weights", rows))
    conclusions = [result.chosen] * bool(result.chosen) + [
        f"Held-out {fitness.spec} is {cell_text(scores[fitness.spec])}. On the rows that shaped "
        f"the saved model it is {cell_text(result.value)}, which is a fit."
    ]
    if result.stop_reason == "time":
        conclusions.append(
            "The time limit cut the fit short: this is the best model found by then. The folds' "
            "models may have got further or less far."
        )
    if untested := int(np.isnan(forecast).sum()):
        conclusions.append(
            f"{untested:,} rows have no held-out forecast, because without them no rule met the "
            "requirement."
        )
    results = {
        "data": {"name": data.name, "rows": len(data.y)},
        "fitness": fitness.spec,
        "fit": result.value,
        "scores": scores,
        "weights": result.weights,
        "chosen": result.chosen,
        "stop_reason": result.stop_reason,
    }
    if cases.event:
        table = bootstrap.table(forecast)
        results["data"] |= {"events": int(data.y.sum())}
        results |= {"table": table, "threshold": final.threshold_, "requirements": []}
        parts.append(performance_diagram({"held out": table}))
        for constraint in objective.constraints:
            value = bootstrap.score(constraint.score, forecast).estimate()
            held = not constraint.violation(table)
            results["requirements"].append({"text": constraint.text, "held": held, **vars(value)})
            conclusions.append(
                f"The requirement {constraint.text} {'held' if held else 'did not hold'} on "
                f"held-out rows: {constraint.score.spec} is {cell_text(value)}."
            )
    return Report(f"A model for {data.name}", parts, conclusions, results)
