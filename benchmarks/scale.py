"""Time and peak memory as simulated tables of 20 columns grow. Each case has a fresh process.

python benchmarks/scale.py [ROWS ...]        (Linux; 10 million rows need 8 GB)
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import toolkit
from toolkit.cli.main import main

COLUMNS = 20
NETWORKS = {"mlp, ga": "ga:generations=20", "mlp, cg": "cg:evaluations=40", "mlp, auto": "auto"}


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, COLUMNS))
    odds = 1.5 * X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + 0.3 * X[:, 4:8].sum(axis=1)
    return X, rng.random(rows) < expit(odds - 3)


def fit(case, rows):
    method = ("mlp", NETWORKS[case]) if case in NETWORKS else ()
    classifier = toolkit.SkillClassifier("csi", *method, random_state=0)
    classifier.fit(*table(2_000))  # loads the compiled kernels
    X, y = table(rows)
    started = time.perf_counter()
    classifier.fit(X, y)
    return time.perf_counter() - started, peak_bytes(), classifier.score(*table(200_000, seed=1))


def write_parquet(path, rows):
    X, y = table(rows)
    pd.DataFrame(X, copy=False).add_prefix("x").assign(event=y).to_parquet(path)


def command(path):
    """The whole of `toolkit fit`: reading, five folds, the final fit and the report."""
    arguments = ["fit", path, "--target", "event", "--model", "mlp", "--out", f"{path}.run"]
    arguments += ["--optimizer", "ga:generations=2", "-o", f"{path}.model"]
    started = time.perf_counter()
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        main(arguments, standalone_mode=False)
    held_out = toolkit.load(f"{path}.model").forecaster_.provenance["held_out"]["csi"]["value"]
    return time.perf_counter() - started, peak_bytes(), held_out


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def show(case, rows, seconds, peak, csi):
    print(
        f"{case:16} {rows:>10,} rows {seconds:7.1f} s {peak / 1e9:5.2f} GB, "
        f"{peak / (rows * COLUMNS * 8):5.1f} × the input; held-out CSI {csi:.3f}",
        flush=True,
    )


if __name__ == "__main__":
    for rows in [int(float(argument)) for argument in sys.argv[1:]] or [10**5, 10**6, 10**7]:
        for case in [*NETWORKS, "auto"]:
            show(case, rows, *apart(fit, case, rows))
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "cases.parquet"))
            apart(write_parquet, path, rows)
            show("toolkit fit, ga", rows, *apart(command, path))
