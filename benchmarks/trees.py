"""The toolkit's boosted trees against LightGBM's, each inside the default model.

    python benchmarks/trees.py FOLDER...        (needs the `benchmarks` extra)

The tables and folds are those of accuracy.py. LightGBM gets the base model's own rate, depth,
sampling and patience, and the same fold to stop on.
"""

import time
from dataclasses import dataclass
from pathlib import Path

import click
import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

import toolkit
from toolkit_plugins.models.trees import BoostedTrees


@dataclass(frozen=True, kw_only=True)
class LightGbm(BoostedTrees):
    def fit(self, task):
        options = {
            "objective": "binary" if task.is_event else "l2",
            "learning_rate": self.rate,
            "max_depth": self.depth,
            "num_leaves": 2**self.depth,
            "feature_fraction_bynode": self.features,
            "bagging_fraction": self.rows,
            "bagging_freq": 1,
            "min_sum_hessian_in_leaf": self.leaf,
            "min_data_in_leaf": 1,
            "lambda_l2": 1,
            "max_bin": self.bins,
            "extra_trees": self.random_cuts,
            "early_stopping_round": round(2 / self.rate),
            "num_threads": 1,
            "seed": task.seed % 2**31,
            "verbose": -1,
        }
        rows, held_out = (lightgbm.Dataset(part.X, part.y) for part in (task, task.validation))
        return {"booster": lightgbm.train(options, rows, self.rounds, [held_out])}

    def predict(self, state, X):
        return state["booster"].predict(X, num_threads=1)


def measure(path):
    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    events = set(y) <= {0, 1}
    estimator = (toolkit.SkillClassifier if events else toolkit.EnsembleRegressor)(random_state=0)
    folds = (StratifiedKFold if events else KFold)(3, shuffle=True, random_state=0)
    for name, trees in (("own", BoostedTrees), ("LightGBM", LightGbm)):
        toolkit.register(trees, replace=True)
        started = time.process_time()
        predicted = cross_val_predict(estimator, X, y, cv=folds)
        seconds = time.process_time() - started
        error = np.sqrt(np.mean((predicted - y) ** 2)) / y.std()
        value = toolkit.Contingency.count(y, predicted).score("csi") if events else error
        yield {"events": events, "trees": name, "value": value, "seconds": seconds}


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(folders):
    hail = toolkit.load_dataset("hail")
    toolkit.SkillClassifier().fit(hail.X, hail.y).predict(hail.X)  # compiling is not timed
    paths = sorted(path for folder in folders for path in folder.glob("*.csv"))
    measured = pd.DataFrame([row for path in paths for row in measure(path)])
    for (events, trees), rows in measured.groupby(["events", "trees"]):
        what, mean = ("mean CSI", np.mean) if events else ("geometric mean error", gmean)
        print(f"{trees}: {what} {mean(rows['value']):.4f}, {rows['seconds'].sum():.0f} CPU seconds")


if __name__ == "__main__":
    main()
