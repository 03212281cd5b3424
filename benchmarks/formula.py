"""The formula model's held-out skill, and its time beside the default model's.

    python benchmarks/formula.py FOLDER [--peers peers.csv]

Each CSV file has a header and a 0/1 target last. Forecasts are pooled over three stratified,
shuffled folds. `--peers` adds scores that were measured elsewhere on the folds of seed 0, from
the rows of kind `readable` in a file with the columns kind, table, peer and value.
"""

import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

import toolkit


def held_out(model, X, y, seed):
    """The pooled CSI, and a fit's mean seconds by the clock and on the processors."""
    forecast, seconds = np.zeros(len(y)), []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
        clock, processors = time.perf_counter(), time.process_time()
        fitted = toolkit.SkillClassifier("csi", model, random_state=seed)
        fitted.fit(X.iloc[train], y[train])
        seconds.append([time.perf_counter() - clock, time.process_time() - processors])
        forecast[test] = fitted.predict(X.iloc[test])
    return toolkit.Contingency.count(y, forecast).score("csi"), *np.mean(seconds, axis=0)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--peers", type=click.Path(exists=True, dir_okay=False))
@click.option("--model", default="formula:size=6", show_default=True)
@click.option("--seed", default=0, show_default=True, help="Of the folds and of the fits.")
def main(folder, peers, model, seed):
    methods, rows = {"formula": model, "auto": "auto"}, {}
    noise = np.random.default_rng(0).normal(size=(200, 3))
    for spec in methods.values():  # so that no table pays for loading the kernels
        toolkit.SkillClassifier("csi", spec).fit(noise[:, 1:], noise[:, 0] > 0)

    for path in sorted(folder.glob("*.csv")):
        table = pd.read_csv(path)
        X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
        rows[path.stem] = {}
        for name, spec in methods.items():
            columns = (name, f"{name} s", f"{name} CPU s")
            rows[path.stem] |= zip(columns, held_out(spec, X, y, seed), strict=True)

    results = pd.DataFrame(rows).T
    if peers:
        readable = pd.read_csv(peers).query("kind == 'readable'")
        results = results.join(readable.pivot(index="table", columns="peer", values="value"))
    print(pd.concat([results, results.mean().to_frame("mean").T]).round(3).to_string())
    for unit in ("s", "CPU s"):
        formula, auto = results[f"formula {unit}"], results[f"auto {unit}"]
        print(
            f"Formula over default, in {unit}: {formula.sum() / auto.sum():.1f} times in all, "
            f"and {(formula / auto).max():.1f} on {(formula / auto).idxmax()}."
        )


if __name__ == "__main__":
    main()
