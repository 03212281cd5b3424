"""A recipe: parallel, resumable and reported, like the built-in ones."""

from collections.abc import Sequence
from typing import Any

import click

import toolkit
from toolkit import experiment as ex


def predict(shared: tuple[toolkit.Dataset, Sequence[ex.Fold]], unit: tuple[Any, int]) -> Any:
    (data, folds), (estimator, number) = shared, unit
    return ex.predict_fold(estimator, data, folds[number])


@click.command("cost-curve")
@click.option("--data", default="hail", show_default=True, help="A data set, or a file.")
@click.option("--miss", "prices", type=float, multiple=True, default=[1.5, 3, 6], show_default=True)
@ex.folds_option(default=3)
@ex.table_options
@ex.run_options
def cost_curve(
    run: ex.Run,
    data: str,
    prices: Sequence[float],
    folds: int,
    selection: ex.Selection,
    reading: ex.ReadOptions,
) -> None:
    """The held-out expense of an ellipse, as a miss grows dearer."""
    cases, notes = ex.open_data(data, selection, reading, events=True, seed=run.seed)
    run.say(*notes)
    splits = ex.held_out_folds(cases, True, folds, run.seed)
    scores = [toolkit.configure("fitness", "expense", miss=price) for price in prices]
    units = [
        (toolkit.SkillClassifier(score, "ellipse", "de:generations=30", random_state=run.seed), n)
        for score in scores
        for n in range(len(splits))
    ]
    predictions = iter(run.map(predict, (cases, splits), units))

    bootstrap, expenses = ex.Bootstrap(cases, run.seed), {}
    for score in scores:
        forecast = ex.pooled(cases, splits, [next(predictions) for _ in splits])
        expenses[score.spec] = bootstrap.score(score, forecast).estimate()
    rows = [{"score": spec, "expense": estimate} for spec, estimate in expenses.items()]
    parts: list[ex.Sheet | ex.Chart] = [
        ex.Sheet("expense", "Held-out expense of a case", rows),
        ex.interval_chart("Expense by the price of a miss", "Held-out expense", expenses),
    ]
    run.publish(ex.Report("The cost of misses", parts, results={"expenses": rows}))
