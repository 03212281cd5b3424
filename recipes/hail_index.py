"""An evolved index of large hail, against SHIP and two models that cannot be read."""

from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import pandas as pd

from toolkit import (
    Array,
    Dataset,
    Fitness,
    SkillClassifier,
    State,
    ToolkitError,
    best_threshold,
    configure,
    experiment,
    load_dataset,
)
from toolkit.experiment import Fold, fitted_on, rows_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INDEX, SHIP, SHIP_AT_ONE = "Evolved index", "SHIP, best threshold", "SHIP ≥ 1"
_NOT_PREDICTORS = ["DATE / RAOB", "REPORT", "SHIP", "MODELb"]

_VERDICTS = {1: "beats", 0: "cannot be told apart from", -1: "loses to"}


def soundings() -> tuple[Dataset, Array]:
    """The `hail` data set with all eleven measurements, and each sounding's SHIP."""
    with (files("toolkit_plugins.datasets") / "data" / "hail.csv").open() as file:
        table = pd.read_csv(file)
    hail, X = load_dataset("hail"), table.drop(columns=_NOT_PREDICTORS)
    data = Dataset(X, hail.y, hail.description, tuple(X), hail.groups, name=hail.name)
    return data, table["SHIP"].to_numpy()


@dataclass(frozen=True)
class IndexTrial:
    """One unit of work: the index and its rivals on one fold."""

    fitness: str
    model: str
    seed: int
    fold: Fold | None = None
    """None evolves the index that is printed, on all rows."""


def _run_trial(shared: tuple[Dataset, Array], trial: IndexTrial) -> State:
    data, ship = shared
    evolved = SkillClassifier(trial.fitness, trial.model, random_state=trial.seed)
    if trial.fold is None:
        index = fitted_on(evolved, data)
        front = index.front_[["size", "formula"]].to_dict("records")
        return {"formula": index.formula_, "threshold": index.threshold_, "front": front}

    train, test = trial.fold
    unseen, index = rows_of(data, test), fitted_on(evolved, data, train)
    network = SkillClassifier(trial.fitness, "mlp:hidden=2", "ga", random_state=trial.seed)
    default = SkillClassifier(trial.fitness, random_state=trial.seed)
    forecasts = {
        INDEX: index.predict(unseen),
        SHIP: ship[test] >= best_threshold(data.y[train], ship[train], trial.fitness).threshold,
        SHIP_AT_ONE: ship[test] >= 1,
        "The paper's network": fitted_on(network, data, train).predict(unseen),
        "The default model": fitted_on(default, data, train).predict(unseen),
    }
    sizes = np.arange(1, configure("model", trial.model).options()["size"] + 1)
    points = index.front_["size"].searchsorted(sizes, side="right") - 1
    return {
        "forecasts": forecasts,
        "by_size": [index.at(point).predict(unseen) for point in points],
    }


# The index, its skill against each rival's, and skill against size.


def _report(
    index: State,
    methods: dict[str, Array],
    by_size: list[Array],
    fitness: Fitness,
    bootstrap: experiment.Bootstrap,
    protocol: str,
) -> experiment.Report:
    scores = {name: bootstrap.score(fitness, forecasts) for name, forecasts in methods.items()}
    leads = {name: (scores[INDEX] - scores[name]).estimate() for name in scores if name != INDEX}
    skills: list[dict[str, Any]] = [
        {"method": name, "held out": score.estimate(), "the index's lead": leads.get(name)}
        for name, score in scores.items()
    ]
    sized = [bootstrap.score(fitness, forecasts) for forecasts in by_size]
    sizes: list[dict[str, Any]] = [
        {"size": size, "held out": score.estimate(), "over SHIP": (score - scores[SHIP]).estimate()}
        for size, score in enumerate(sized, 1)
    ]
    name, drawn = fitness.name.upper(), scores.keys() - {INDEX, SHIP_AT_ONE}
    note = f"Pooled over {protocol}. Intervals are 95%, from a paired bootstrap over days."
    parts: list[experiment.Sheet | experiment.Chart] = [
        experiment.Sheet("held_out", f"{name} on held-out days", skills, note),
        experiment.Sheet(
            "sizes", f"{name} against size", sizes, "Each fold evolved its own formulas.", leading=0
        ),
        _front_chart(
            name,
            sizes,
            {method: score.value for method, score in scores.items() if method in drawn},
        ),
        experiment.Sheet(
            "formulas", "The formulas, evolved on all rows", index["front"], leading=0
        ),
    ]
    conclusions = [f"Forecast large hail where {index['formula']} ≥ {index['threshold']}."]
    for rival, called in (
        (SHIP, "SHIP at its best threshold"),
        ("The default model", "the default"),
    ):
        verdict = _VERDICTS[experiment.advantage(fitness, leads[rival])]
        conclusions.append(f"On held-out days the evolved index {verdict} {called}.")
    results = {"index": index, "held_out": skills, "sizes": sizes}
    return experiment.Report("An evolved index of large hail", parts, conclusions, results)


def _front_chart(
    name: str, sizes: list[dict[str, Any]], rivals: dict[str, float]
) -> experiment.Chart:
    def draw(figure: "Figure") -> None:
        axes, places = figure.subplots(), [row["size"] for row in sizes]
        value, low, high = np.array([[*vars(row["held out"]).values()] for row in sizes]).T
        axes.fill_between(places, low, high, color="C0", alpha=0.15, linewidth=0)
        axes.plot(places, value, "o-", color="C0", label="Evolved formulas", zorder=3)
        for number, (rival, score) in enumerate(rivals.items(), 1):
            style = "--" if rival.startswith("SHIP") else ":"
            axes.axhline(score, color=f"C{number}", linestyle=style, label=rival)
        axes.set(xticks=places, xlabel="Size: uses of a predictor, at most")
        axes.set(ylabel=f"{name} on held-out days")
        axes.legend(loc="lower right")

    return experiment.Chart("front", "Skill against size", draw, "The band is a 95% interval.")


@click.command("hail-index")
@click.option("--fitness", default="csi", show_default=True, help="The score to forecast for.")
@click.option("--model", default="formula:size=6", show_default=True, help="The formula's spec.")
@click.option(
    "--repeats", type=click.IntRange(1), default=3, show_default=True, help="Splits into folds."
)
@experiment.folds_option(default=5)
@experiment.run_options
def hail_index(run: experiment.Run, fitness: str, model: str, repeats: int, folds: int) -> None:
    """Evolve an index of large hail on real soundings, and compare it with SHIP."""
    method = SkillClassifier(fitness, model).to_method()
    objective, formula, _ = method.resolve(configure("target", "event"))
    if formula.name != "formula":
        raise ToolkitError(f"--model must be a formula, such as formula:size=4, not {model!r}.")
    data, ship = soundings()
    run.say(f"{len(data.y):,} rows, {data.y.sum():,} events. {data.description}")

    seeds = range(run.seed, run.seed + repeats)
    splits = [experiment.held_out_folds(data, True, folds, seed) for seed in seeds]
    trials = [IndexTrial(fitness, model, run.seed)]
    for seed, split in zip(seeds, splits, strict=True):
        trials += [IndexTrial(fitness, model, seed, fold) for fold in split]
    index, *outcomes = run.map(_run_trial, (data, ship), trials)

    def held_out(part: str, key: str | int) -> Array:
        """A row of pooled forecasts for each split."""
        forecasts = iter(outcome[part][key] for outcome in outcomes)
        return np.array(
            [experiment.pooled(data, split, [next(forecasts) for _ in split]) for split in splits]
        )

    methods = {name: held_out("forecasts", name) for name in outcomes[0]["forecasts"]}
    by_size = [held_out("by_size", place) for place in range(len(outcomes[0]["by_size"]))]
    protocol = f"{experiment.describe_folds(data, splits[0])}, drawn {repeats} times"
    bootstrap = experiment.Bootstrap(data, run.seed)
    run.publish(_report(index, methods, by_size, objective.fitness, bootstrap, protocol))
