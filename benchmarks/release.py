"""This version against another, side by side: each runs as a subprocess, and they take turns.

python benchmarks/release.py OTHER/bin/python [--data FOLDER] [--only ga hail-ga] [--cpu]

FOLDER holds srft.csv and icp_rain.nc at any depth. docs/benchmarks.md gives their sources,
and rows that need them are left out otherwise. Targets are ratios to version 0.3.0.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.csv
import scale
import xarray as xr
from timing import processor_seconds, report

BUNDLED = Path(__file__).parents[1] / "plugins" / "datasets" / "data"
REAL_FILES = ("srft.csv", "icp_rain.nc")
LEAST_SECONDS = 6  # a short row is repeated for this long


class Row(NamedTuple):
    target: float
    """The least ratio of the other version's time to this one's."""
    timed: str
    """A whole command, with its start-up. After a `setup`, it is one Python statement."""
    setup: str = ""


GA = """
import toolkit
data = toolkit.load_dataset("hail-sim")
def fit(optimizer):
    toolkit.SkillClassifier("csi", "mlp:hidden=4", optimizer, random_state=0).fit(data.X, data.y)
fit("ga:generations=50")  # loads the kernels
"""
DEFAULT_MODEL = """
import numpy as np, toolkit
rng = np.random.default_rng(0)
X = rng.normal(size=(1_000_000, 20))
y = X[:, 0] + 0.6 * X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=len(X)) > 1.5
model = toolkit.SkillClassifier(random_state=0).fit(X[:5_000], y[:5_000])
"""
DAILY = "--fitness crps --time date --station station -o model"
MEMBERS = "CMCG,ETA,GASP,GFS,JMA,NGPS,TCWB,UKMO"
SMALL_FIT = "toolkit fit 300.csv --target REPORT --event >=2 --drop SHIP,MODELb -o model"
HAIL_GA = "toolkit recipe hail-ga --data hail-plains-size"
ROWS = {
    "daily-seoul": Row(
        4, f"toolkit fit seoul.csv --target obs --baseline LDAPS_Tmax_lapse --delay 1d {DAILY}"
    ),
    "daily-srft": Row(
        4, f"toolkit fit srft.csv --target observation --baseline {MEMBERS} --delay 2d {DAILY}"
    ),
    "verify-grid": Row(
        10,
        "toolkit verify fields.nc --observed observed --forecast model --fitness nse:transform=log",
    ),
    "verify-by": Row(
        3, "toolkit verify srft.csv --observed observation --forecast GFS --by station"
    ),
    "fit-grid": Row(
        2, "toolkit fit icp_rain.nc --target observed --event >=1 --window 25 --folds 3 -o model"
    ),
    "hail-ga": Row(2, f"{HAIL_GA} --starts 2"),
    "fit-small": Row(1.5, SMALL_FIT),
    "optimize": Row(1.5, "python sphere.py"),
    # Nothing else may be more than a tenth slower.
    "ga": Row(0.9, "fit('ga')", GA),
    "predict": Row(0.9, "model.predict(X)", DEFAULT_MODEL),
    "fit-million": Row(0.9, "model.fit(X, y)", DEFAULT_MODEL),
    "verify": Row(0.9, "toolkit verify 300.csv --observed REPORT --forecast SHIP --event >=2"),
    "verify-million": Row(0.9, "toolkit verify million.csv --observed event --forecast x0"),
}
COMPILING = (
    SMALL_FIT,
    f"{HAIL_GA} --starts 1 --folds 2 --hidden 2 --optimizer ga:generations=2",
)


@dataclass(frozen=True)
class Version:
    python: Path
    folder: Path
    cpu: bool
    """Whether to count processor time on one thread, which a busy machine disturbs less."""

    def seconds(self, row):
        if row.setup:
            clock = "time.process_time()" if self.cpu else "time.perf_counter()"
            timing = [f"started = {clock}", row.timed, f"print({clock} - started)"]
            return float(self.run("python", "-c", "\n".join(["import time", row.setup, *timing])))
        clock = processor_seconds if self.cpu else time.perf_counter
        started = clock()
        self.run(*row.timed.split())
        return clock() - started

    def run(self, program, *arguments):
        environment = os.environ | ({"OMP_NUM_THREADS": "1"} if self.cpu else {})
        if self.python != Path(sys.executable):
            environment.pop("PYTHONPATH", None)  # or it might import this version
        (self.folder / "model").unlink(missing_ok=True)
        command = [self.python.with_name(program), *arguments]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr.decode()}")
        return done.stdout


def write_inputs(folder, data):
    """The fields and the million rows are simulated."""
    pd.read_csv(BUNDLED / "seoul_tmax.csv.gz").to_csv(folder / "seoul.csv", index=False)
    lines = (BUNDLED / "hail.csv").read_text().splitlines(keepends=True)
    (folder / "300.csv").write_text("".join([lines[0], *lines[1::3][:300]]))
    (folder / "sphere.py").write_text(
        "import toolkit\ntoolkit.optimize(lambda x: x @ x, [(-5, 5)] * 2)\n"
    )
    rng, dimensions = np.random.default_rng(0), ("time", "y", "x")
    observed = rng.gamma(2, 2, (6, 300, 450))
    fields = {"observed": observed, "model": observed * rng.lognormal(0, 0.3, observed.shape)}
    xr.Dataset(
        {name: (dimensions, values) for name, values in fields.items()},
        {"time": pd.date_range("2020-01-01", periods=6)},
    ).to_netcdf(folder / "fields.nc")
    X, y = scale.table(10**6)
    frame = pd.DataFrame(X.round(4)).add_prefix("x").assign(event=1 * y)
    pyarrow.csv.write_csv(pyarrow.table(frame), folder / "million.csv")
    for name in REAL_FILES if data else ():
        (folder / name).symlink_to(next(data.absolute().rglob(name)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("python", type=Path, help="the other environment's Python")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--cpu", action="store_true", help="processor time, on one thread")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), options.data)
        pythons = options.python.absolute(), Path(sys.executable)
        versions = [Version(python, Path(folder), options.cpu) for python in pythons]
        for version in versions:
            for command in COMPILING:
                version.run(*command.split())
        for name in options.only:
            row, rounds, started = ROWS[name], [], time.monotonic()
            if not options.data and any(file in row.timed for file in REAL_FILES):
                continue
            while len(rounds) < options.rounds or time.monotonic() - started < LEAST_SECONDS:
                rounds.append([version.seconds(row) for version in versions])
            other, current = map(statistics.median, zip(*rounds, strict=True))
            report(f"{name}, {other:.3g} s against {current:.3g} here", other / current, row.target)


if __name__ == "__main__":
    main()
