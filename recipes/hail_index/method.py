"""The method: on each fold, evolve an index, fit its rivals, and forecast the days held out."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import pandas as pd

from toolkit import Array, Dataset, SkillClassifier, State, best_threshold, load_dataset
from toolkit.experiment import Fold, fitted_on, rows_of

INDEX, SHIP, SHIP_AT_ONE = "Evolved index", "SHIP, best threshold", "SHIP ≥ 1"
_NOT_PREDICTORS = ["DATE / RAOB", "REPORT", "SHIP", "MODELb"]


def soundings() -> tuple[Dataset, Array]:
    """The `hail` data set with all eleven measurements, and each sounding's SHIP."""
    with (files("toolkit_plugins.datasets") / "data" / "hail.csv").open() as file:
        table = pd.read_csv(file)
    hail, X = load_dataset("hail"), table.drop(columns=_NOT_PREDICTORS)
    data = Dataset(X, hail.y, hail.description, tuple(X), hail.groups, name=hail.name)
    return data, table["SHIP"].to_numpy()


@dataclass(frozen=True)
class Trial:
    fitness: str
    model: str
    seed: int
    fold: Fold | None = None
    """None evolves the index that is printed, on all rows."""


def run_trial(shared: tuple[Dataset, Array], trial: Trial) -> State:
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
    sizes = np.arange(1, index.model_.options()["size"] + 1)
    points = index.front_["size"].searchsorted(sizes, side="right") - 1
    return {"forecasts": forecasts, "by_size": [index.at(each).predict(unseen) for each in points]}
