"""Tuning a scikit-learn classifier for CSI in 40 trials: `optimize`, Optuna and random search.

python benchmarks/hyperparameters.py TABLE.csv ... [--seeds 5] [--jobs 2]

It needs the `benchmarks` extra. Each table has numbers only, and a 0/1 target last. For each seed,
at most 3,000 of its rows, and no more than half, are for tuning: a trial's value is their CSI over
three folds. The best trial's classifier is then fitted to them, and scored on all the other rows.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from threadpoolctl import threadpool_limits

import toolkit
from toolkit import Choice, Integer, Real

TRIALS, MOST_ROWS = 40, 3000
SPACE = {
    "learning_rate": Real(0.01, 1, log=True),
    "max_leaf_nodes": Integer(2, 32, log=True),
    "min_samples_leaf": Integer(2, 100, log=True),
    "l2_regularization": Real(1e-3, 100, log=True),
    "class_weight": Choice([None, "balanced"]),
    "threshold": Real(0.05, 0.95),
}


def classifier(params):
    options = {key: value for key, value in params.items() if key != "threshold"}
    return HistGradientBoostingClassifier(max_iter=30, max_bins=31, random_state=0, **options)


def csi(y, probabilities, params):
    return toolkit.Contingency.count(y, probabilities[:, 1] >= params["threshold"]).score("csi")


def cross_validated(X, y, params):
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return csi(
        y, cross_val_predict(classifier(params), X, y, cv=folds, method="predict_proba"), params
    )


def ours(function, seed):
    options = {"evaluations": TRIALS, "maximize": True, "progress": False}
    result = toolkit.optimize(function, SPACE, seed=seed, **options)
    return result.params, result.value


def with_optuna(sampler, function, seed):
    def suggest(trial, name, parameter):
        if isinstance(parameter, Choice):
            return trial.suggest_categorical(name, parameter.options)
        method = trial.suggest_int if isinstance(parameter, Integer) else trial.suggest_float
        return method(name, parameter.low, parameter.high, log=parameter.log)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler(seed=seed))
    study.optimize(lambda t: function({k: suggest(t, k, p) for k, p in SPACE.items()}), TRIALS)
    return study.best_params, study.best_value


TUNERS = {
    "auto": ours,
    "Optuna": partial(with_optuna, optuna.samplers.TPESampler),
    "random": partial(with_optuna, optuna.samplers.RandomSampler),
}


def scores(path, seed, tuner):
    table = pd.read_csv(path).to_numpy()
    size = min(MOST_ROWS, len(table) // 2)
    parts = train_test_split(table, train_size=size, stratify=table[:, -1], random_state=seed)
    (X, y), (new_X, new_y) = ((part[:, :-1], part[:, -1].astype(int)) for part in parts)
    with threadpool_limits(1):
        params, tuned = TUNERS[tuner](partial(cross_validated, X, y), seed)
        held_out = csi(new_y, classifier(params).fit(X, y).predict_proba(new_X), params)
    return {"table": path.stem, "seed": seed, "tuner": tuner, "tuned": tuned, "held out": held_out}


def summarise(rows):
    results = pd.DataFrame(rows).pivot(index=["table", "seed"], columns="tuner")
    print(results.groupby("table").mean().round(3), results.mean().round(3), sep="\n")
    for score in ("tuned", "held out"):
        gains = results[score]["auto"] - results[score]["Optuna"]
        margin = 2 * gains.std() / np.sqrt(len(gains))
        print(f"{score}, auto less Optuna: {gains.mean():.4f} ± {margin:.4f} (two standard errors)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    runs = product(given.tables, range(given.seeds), TUNERS)
    summarise(Parallel(given.jobs)(delayed(scores)(*run) for run in runs))
