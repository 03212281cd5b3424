"""The defaults against scikit-learn's best, on the same folds of every table in some folders.

    python benchmarks/accuracy.py FOLDER... [--peers peers.csv]

Each CSV file has a header and its target last. A 0/1 target is scored by CSI, and any other by
RMSE over the target's standard deviation. `--peers` adds scores that were measured elsewhere on
these folds, from a file with the columns kind, table, peer and value.
"""

import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    KFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import toolkit


def event_methods(seed):
    def tuned(model):
        folds = StratifiedKFold(5, shuffle=True, random_state=seed)
        return TunedThresholdClassifierCV(model, scoring="f1", cv=folds)

    forest = ensemble.RandomForestClassifier(min_samples_leaf=3, random_state=seed, n_jobs=-1)
    return {
        "auto": toolkit.SkillClassifier(random_state=seed),
        "tuned-boosting": tuned(ensemble.HistGradientBoostingClassifier(random_state=seed)),
        "tuned-forest": tuned(forest),
        "tuned-logistic": tuned(make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))),
    }


def regression_methods(seed):
    return {
        "auto": toolkit.EnsembleRegressor(random_state=seed),
        "bagged-trees": ensemble.BaggingRegressor(n_estimators=30, random_state=seed),
        "boosting": ensemble.HistGradientBoostingRegressor(random_state=seed),
        "ols": LinearRegression(),
    }


def prepared(peer, X):
    """Peers get encoding and imputing only where a table needs it, so that their times are fair."""
    if X.select_dtypes("number").shape == X.shape and X.notna().all(axis=None):
        return peer, X.to_numpy(float)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=64)
    columns = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
        remainder=encoder,
    )
    return make_pipeline(columns, peer), X


def warm_up():
    """Compiling and importing happen once, and are not timed."""
    hail = toolkit.load_dataset("hail")
    for method in [*event_methods(0).values(), *regression_methods(0).values()]:
        method.fit(hail.X, hail.y)


def measure(path, seed, only):
    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    events = set(y) <= {0, 1}
    folds = (StratifiedKFold if events else KFold)(3, shuffle=True, random_state=0)
    for name, method in (event_methods if events else regression_methods)(seed).items():
        if only and name not in only:
            continue
        model, columns = (method, X) if name == "auto" else prepared(method, X)
        started = time.perf_counter()
        predicted = cross_val_predict(model, columns, y, cv=folds)
        seconds = time.perf_counter() - started
        if events:
            value = toolkit.Contingency.count(y, predicted).score("csi")
        else:
            value = np.sqrt(np.mean((predicted - y) ** 2)) / y.std()
        yield {"events": events, "table": path.stem, "peer": name, "value": value, "s": seconds}


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--peers", type=click.File(), help="Scores measured elsewhere.")
@click.option("--only", multiple=True, help="Run only these methods.")
@click.option("--seed", default=0, help="For the methods. The folds never change.")
def main(folders, peers, only, seed):
    paths = sorted(path for folder in folders for path in folder.glob("*.csv"))
    warm_up()
    measured = pd.DataFrame([row for path in paths for row in measure(path, seed, only)])
    given = None
    if peers:
        given = pd.read_csv(peers).query("kind in ('events', 'regression')")
        given = given.pivot(index="table", columns="peer", values="value")
    for events, rows in measured.groupby("events"):
        scores = rows.pivot(index="table", columns="peer", values="value")
        if given is not None:
            scores = scores.combine_first(given.reindex(scores.index).dropna(axis=1, how="all"))
        best = scores.idxmax(axis=1) if events else scores.idxmin(axis=1)
        scores.loc["mean" if events else "geometric mean"] = scores.apply(
            np.mean if events else gmean
        )
        print(scores.assign(best=best).to_string(float_format="{:.4f}".format, na_rep=""))
        seconds = rows.groupby("peer")["s"].sum()
        print("Seconds:", ", ".join(f"{name} {total:.1f}" for name, total in seconds.items()))
        if {"auto", "tuned-boosting"} <= set(seconds.index):
            ratio = seconds["auto"] / seconds["tuned-boosting"]
            print(f"Time of auto / tuned-boosting: {ratio:.2f} (target: at most 1)")


if __name__ == "__main__":
    main()
