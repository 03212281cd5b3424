"""`toolkit recipe hail-index`."""

import click
import numpy as np

from toolkit import Array, SkillClassifier, ToolkitError
from toolkit import experiment as ex

from .method import Trial, run_trial, soundings
from .report import report


@click.command("hail-index")
@click.option("--fitness", default="csi", show_default=True, help="The score to forecast for.")
@click.option("--model", default="formula:size=6", show_default=True, help="The formula's spec.")
@click.option(
    "--repeats", type=click.IntRange(1), default=3, show_default=True, help="Splits into folds."
)
@ex.folds_option(default=5)
@ex.run_options
def hail_index(run: ex.Run, fitness: str, model: str, repeats: int, folds: int) -> None:
    """Evolve an index of large hail on real soundings, and compare it with SHIP."""
    objective, formula, _ = SkillClassifier(fitness, model).resolve()
    if formula.name != "formula":
        raise ToolkitError(f"--model must be a formula, such as formula:size=4, not {model!r}.")
    data, ship = soundings()
    run.say(f"{len(data.y):,} rows, {data.y.sum():,} events. {data.description}")

    seeds = range(run.seed, run.seed + repeats)
    splits = [ex.held_out_folds(data, True, folds, seed) for seed in seeds]
    trials = [Trial(fitness, model, run.seed)]
    for seed, split in zip(seeds, splits, strict=True):
        trials += [Trial(fitness, model, seed, fold) for fold in split]
    index, *outcomes = run.map(run_trial, (data, ship), trials)

    def held_out(part: str, key: str | int) -> Array:
        """A row of pooled forecasts for each split."""
        forecasts = iter(outcome[part][key] for outcome in outcomes)
        return np.array([ex.pooled(data, each, [next(forecasts) for _ in each]) for each in splits])

    methods = {name: held_out("forecasts", name) for name in outcomes[0]["forecasts"]}
    by_size = [held_out("by_size", place) for place in range(len(outcomes[0]["by_size"]))]
    protocol = f"{ex.describe_folds(data, splits[0])}, drawn {repeats} times"
    bootstrap = ex.Bootstrap(data, run.seed)
    run.publish(report(index, methods, by_size, objective.fitness, bootstrap, protocol))
