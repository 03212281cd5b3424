"""`toolkit recipe hail-ga`."""

from itertools import product

import click

from toolkit import Dataset, ToolkitError, configure
from toolkit import experiment as ex

from .method import TWO_STAGE, Trial, run_trial, score_of
from .report import report
from .study import Study


@click.command("hail-ga")
@click.option("--data", default="hail-plains", show_default=True, help="A data set, or a file.")
@ex.specs_option(
    "--fitness", help="The scores to train for.  [default: frc,csi,hss; gerrity,hss for classes]"
)
@click.option(
    "--optimizer", default="ga:generations=500", show_default=True, help="The direct method."
)
@click.option("--hidden", type=int, multiple=True, default=[2, 4], show_default=True)
@click.option("--starts", type=click.IntRange(1), default=5, show_default=True)
@ex.folds_option(default=3)
@ex.table_options
@ex.run_options
def hail_ga(
    run: ex.Run,
    data: str,
    fitness: list[str],
    optimizer: str,
    hidden: tuple[int, ...],
    starts: int,
    folds: int,
    selection: ex.Selection,
    reading: ex.ReadOptions,
) -> None:
    """Train a network directly on a score, against conjugate gradient and a threshold."""
    if configure("optimizer", optimizer).name == TWO_STAGE:
        raise ToolkitError(
            f"{TWO_STAGE} is always run. --optimizer names its opponent, such as ga."
        )
    dataset, notes = ex.open_data(
        data, selection, reading, events=True, classes=True, seed=run.seed
    )
    run.settings["fitness"] = fitness = list(fitness or _usual_scores(dataset))
    scores = tuple(dict.fromkeys(configure("fitness", each).spec for each in fitness))
    sizes = list(dict.fromkeys(hidden))
    for size, score in product(sizes, scores):
        trial = Trial(size, 0, None, scores, optimizer, run.seed)
        trial.classifier(score_of(dataset, score), optimizer).resolve()

    splits = ex.held_out_folds(dataset, True, folds, run.seed)
    run.say(*notes)
    trials = [
        Trial(size, start, fold, scores, optimizer, run.seed)
        for size in sorted(sizes, reverse=True)  # the longest first, so that workers end together
        for fold in [None, *range(len(splits))]
        for start in range(starts)
    ]
    large = len(dataset.y) > ex.LARGE_TABLE_ROWS
    outcomes = run.map(run_trial, (dataset, splits), trials, one_at_a_time=large)
    fits = [fit for outcome in outcomes for fit in outcome]
    direct = configure("optimizer", optimizer).name
    run.publish(report(Study(dataset, splits, sizes, scores, direct, fits), run.seed))


def _usual_scores(data: Dataset) -> list[str]:
    """The paper's for an event. Among classes, FRC is best served by ignoring the rare ones."""
    if not data.classes:
        return ["frc", "csi", "hss"]
    return ["gerrity" if data.ordered else "pss", "hss"]
