"""`toolkit recipe ensemble-ga`."""

from itertools import product

import click

from toolkit import EnsembleRegressor, ToolkitError, configure
from toolkit import experiment as ex

from . import paper
from .method import OLS, Batch, run_batch
from .report import report
from .study import Study

_SPLITS_PER_UNIT = 5
_QUICK_REPEATS = 3


@click.command("ensemble-ga")
@click.option("--data", multiple=True, help="A data set, or a file.  [default: the paper's 15]")
@ex.specs_option("--models", default=paper.MODELS, help="The kinds of member.")
@click.option("--repeats", type=click.IntRange(1), help="Random splits.  [default: 100]")
@click.option("--quick", is_flag=True, help=f"A first look, with {_QUICK_REPEATS} splits.")
@click.option("--fitness", default="se", show_default=True, help="What searches minimise.")
@ex.specs_option("--optimizer", help="A weighting to try beside the paper's.")
@ex.table_options
@ex.run_options
def ensemble_ga(
    run: ex.Run,
    data: tuple[str, ...],
    models: list[str],
    repeats: int | None,
    quick: bool,
    fitness: str,
    optimizer: list[str],
    selection: ex.Selection,
    reading: ex.ReadOptions,
) -> None:
    """Weight bagged regression models in eight ways, over many random splits."""
    optimum = ["exact"] if configure("fitness", fitness).implied_loss else []
    weightings = tuple(dict.fromkeys([*paper.WEIGHTINGS, *optimum, *optimizer]))
    for model, weighting in product(models, weightings):
        EnsembleRegressor(fitness, model, weighting).resolve()

    datasets = []
    for source in dict.fromkeys(data or paper.DATASETS):
        dataset, notes = ex.open_data(source, selection, reading, events=False, seed=run.seed)
        if len(dataset.y) < 2 * paper.VALIDATION_ROWS:
            raise ToolkitError(f"{source} needs at least {2 * paper.VALIDATION_ROWS} rows.")
        run.say(*notes if data else ())
        datasets.append(dataset)
    if len({dataset.name for dataset in datasets}) < len(datasets):
        raise ToolkitError("Two of the data sets have the same name. Rename one.")
    repeats = repeats or (_QUICK_REPEATS if quick else paper.REPEATS)
    plan = f"{len(datasets)} data sets × {len(models)} kinds of member × {repeats} random splits."
    if any(dataset.name.startswith("sim-") for dataset in datasets):
        plan += " Those named sim- are simulated."
    run.say(plan)
    batches = [
        Batch(
            number, model, range(first, repeats)[:_SPLITS_PER_UNIT], fitness, weightings, run.seed
        )
        for model in [*models, OLS]
        for number in range(len(datasets))
        for first in range(0, repeats, _SPLITS_PER_UNIT)
    ]
    large = max(len(dataset.y) for dataset in datasets) > ex.LARGE_TABLE_ROWS
    outcomes = run.map(run_batch, datasets, batches, one_at_a_time=large)
    splits = [split for outcome in outcomes for split in outcome]
    run.publish(report(Study(datasets, models, weightings, splits)))
