"""This version against another, side by side: each runs as a subprocess, and they take turns.

python benchmarks/release.py OTHER/bin/python [--only ga hail-ga] [--rounds 3] [--cpu]

To add a row, write a function from a `Version` to its cost, and mark it with `@row`.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import scale
from timing import report

ROWS = {}


@dataclass(frozen=True)
class Version:
    python: Path
    folder: str
    """Its own working folder, which lasts for all rounds."""
    cpu: bool
    """Whether to count processor time on one thread, which a busy machine disturbs less."""

    def run(self, program, *arguments):
        threads = {"OMP_NUM_THREADS": "1"} if self.cpu else {}
        environment = os.environ | threads
        if self.python != Path(sys.executable):
            environment.pop("PYTHONPATH", None)  # or it might import this version
        return subprocess.run(
            [program, *map(str, arguments)],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    def command_seconds(self, *arguments):
        """A whole `toolkit` command, with its start-up."""
        clock = children_seconds if self.cpu else time.perf_counter
        started = clock()
        self.run(self.python.with_name("toolkit"), *arguments)
        return clock() - started

    def code_seconds(self, setup, timed):
        """One statement, after some that are not timed."""
        clock = "time.process_time()" if self.cpu else "time.perf_counter()"
        lines = ["import time", setup, f"started = {clock}", timed, f"print({clock} - started)"]
        return float(self.run(self.python, "-c", "\n".join(lines)).split()[-1])


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def row(name, target=0.9):
    """`target` is the least ratio of the last release's cost to this version's."""

    def register(measure):
        ROWS[name] = measure, target
        return measure

    return register


GA_SETUP = """
import numpy as np, toolkit
data, rng = toolkit.load_dataset("hail-sim"), np.random.default_rng(0)
X, y = data.X, data.y
def fit(optimizer):
    toolkit.SkillClassifier("csi", "mlp:hidden=4", optimizer, random_state=0).fit(X, y)
fit("ga:generations=50")  # loads the kernels
"""
MILLION_ROWS = """
drawn = rng.integers(len(y), size=1_000_000)
X, y = X[drawn] + rng.normal(0, 0.1 * X.std(axis=0), (len(drawn), X.shape[1])), y[drawn]
"""


@row("ga")
def ga(version):
    """A whole run on simulated data: 21,000 × 3, H = 4."""
    return version.code_seconds(GA_SETUP, "fit('ga')")


@row("ga-million")
def ga_on_a_million_rows(version):
    """The same rows, drawn again with noise so that no two are equal."""
    return version.code_seconds(GA_SETUP + MILLION_ROWS, "fit('ga')")


@row("hail-ga")
def hail_ga(version):
    if not Path(version.folder, "runs").exists():  # compiles the kernels, if need be
        brief = ("--starts", 1, "--hidden", 2, "--folds", 2)
        version.command_seconds("recipe", "hail-ga", "--data", "hail-plains", *brief)
    return version.command_seconds("recipe", "hail-ga", "--data", "hail-plains")


PREDICT_SETUP = """
import os, numpy as np, toolkit
rng = np.random.default_rng(0)
X, new = rng.normal(size=(10_000, 12)), rng.normal(size=(200_000, 12))
y = X[:, 0] + 0.6 * X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=len(X)) > 1.5
if not os.path.exists("model"):
    toolkit.save(toolkit.SkillClassifier(random_state=0).fit(X, y), "model")
model = toolkit.load("model")
model.predict(new[:9])  # loads the kernels
"""
SOUNDINGS = Path(__file__).parents[1] / "plugins" / "datasets" / "data" / "hail.csv"
EVENT = ("--event", ">=2")
FIT = ("fit", "cases.csv", "--target", "REPORT", *EVENT, "--drop", "SHIP,MODELb", "-o", "model")


@row("predict")
def predict(version):
    """The default model, fitted to 10,000 simulated rows of 12 columns, on 200,000."""
    return version.code_seconds(PREDICT_SETUP, "model.predict(new)")


def with_soundings(version):
    lines = SOUNDINGS.read_text().splitlines(keepends=True)
    Path(version.folder, "cases.csv").write_text("".join(lines[:1001]))
    Path(version.folder, "one.csv").write_text("".join(lines[:2]))
    return version


@row("predict-one")
def predict_one_row(version):
    if not Path(version.folder, "model").exists():
        with_soundings(version).command_seconds(*FIT)
    return version.command_seconds("predict", "model", "one.csv")


@row("verify")
def verify(version):
    columns = ("--observed", "REPORT", "--forecast", "SHIP")
    return with_soundings(version).command_seconds("verify", "cases.csv", *columns, *EVENT)


@row("first-fit")
def first_fit(version):
    """With nothing compiled yet."""
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        return with_soundings(version).command_seconds(*FIT)


@row("ensemble-ga")
def ensemble_ga(version):
    """A fifth of the study."""
    if not Path(version.folder, "runs").exists():
        version.command_seconds("recipe", "ensemble-ga", "--repeats", 1, "--data", "sim-1")
    return version.command_seconds("recipe", "ensemble-ga", "--repeats", 20)


def large_table(version, name, rows=10**6, dtype="float64"):
    """Simulated: 20 columns and an event."""
    path = Path(version.folder, name)
    if not path.exists():
        X, y = scale.table(rows)
        frame = pd.DataFrame(X.round(4).astype(dtype)).add_prefix("x").assign(event=1 * y)
        write = pyarrow.parquet.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv
        write(pyarrow.table(frame), path)
    return name


def fit_command(table, *options):
    return ("fit", table, "--target", "event", *options, "-o", "model")


def predicting(version, *options):
    if not Path(version.folder, "model").exists():
        version.command_seconds(*fit_command(large_table(version, "few.csv", 10_000), *options))
    table = large_table(version, "large.csv")
    return version.command_seconds("predict", "model", table, "-o", "out.csv")


@row("predict-csv")
def predict_a_million_rows(version):
    """With a small network, so that the time is that of reading and writing."""
    return predicting(version, "--model", "mlp", "--optimizer", "cg")


@row("predict-csv-auto")
def predict_a_million_rows_by_default(version):
    return predicting(version)


@row("fit-csv")
def fit_a_million_rows(version):
    return version.command_seconds(*fit_command(large_table(version, "large.csv")))


@row("verify-csv")
def verify_a_million_rows(version):
    table = large_table(version, "large.csv")
    return version.command_seconds("verify", table, "--observed", "event", "--forecast", "x0")


@row("fit-parquet")
def fit_ten_million_rows(version):
    brief = ("--model", "mlp", "--optimizer", "ga:generations=2")
    return version.command_seconds(*fit_command(large_table(version, "t.parquet", 10**7), *brief))


@row("float32")
def read_float32_predictors(version):
    few, many = (large_table(version, f"{n}.parquet", n, "float32") for n in (1_000, 10**6))
    fitted = f"toolkit.fit({few!r}, target='event', model='linear', optimizer='cg').model"
    return version.code_seconds(f"import toolkit; m = {fitted}", f"toolkit.predict(m, {many!r})")


CLASSES_SETUP = """
import numpy as np, pandas as pd, toolkit
rng = np.random.default_rng(0)
table = pd.DataFrame(rng.normal(size=(1500, 3))).add_prefix("x")
signal = table @ [1, 0.5, 0.2] + rng.normal(0, 0.3, 1500)
def fit(classes):
    y = pd.qcut(signal, classes, labels=False).map("c{:02}".format)
    toolkit.fit(table.assign(y=y), target="y", model="ridge", folds=2)
fit(3)  # loads the kernels
"""


@row("classes")
def fifty_classes(version):
    return version.code_seconds(CLASSES_SETUP, "fit(50)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("python", type=Path, help="the other environment's Python")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="processor time, on one thread")
    options = parser.parse_args()
    for name in options.only:
        measure, target = ROWS[name]
        with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
            versions = [
                Version(options.python.absolute(), theirs, options.cpu),
                Version(Path(sys.executable), ours, options.cpu),
            ]
            rounds = [[measure(version) for version in versions] for _ in range(options.rounds)]
        other, current = map(statistics.median, zip(*rounds, strict=True))
        report(f"{name}, {other:.3g} against {current:.3g} here", other / current, target)


if __name__ == "__main__":
    main()
