"""Every feature beside its floor, through Python and the command, on simulated inputs.

python benchmarks/features.py [--only predict verify] [--sizes small] [--cpu]

The floor is reading the file, one fit of the model, or the user's function alone. A command's
floor also has the start of a process that imports pandas.
"""

import argparse
import contextlib
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from timing import processor_seconds

import toolkit

SIZES = {"small": (500, 2_000, 100), "large": (10_000, 500_000, 2_000)}
"""The rows to learn from, the rows to read, and the calls of a function."""
PREDICTORS, STATIONS = [f"x{number}" for number in range(6)], 20
SPACE = {"capacity": (20, 500), "days": (1, 15)}
SIMULATION = """
import numpy as np

RAIN = np.random.default_rng(0).gamma(0.3, 10, 10_000)

def flow(params, table=None):
    store, flows = 0.0, []
    for rain in RAIN.tolist():
        store += rain * (1 - min(store / params["capacity"], 1))
        flows.append(store / params["days"])
        store -= flows[-1]
    return np.array(flows)

def loss(params):
    return abs(flow(params).std() - 1)
"""


class Feature(NamedTuple):
    floor: Callable[[], object]
    call: Callable[[], object]
    command: str


def cases(rows):
    """A network of stations, whose forecast has a bias at each."""
    rng = np.random.default_rng(rows)
    table = pd.DataFrame(rng.normal(size=(rows, len(PREDICTORS))), columns=PREDICTORS)
    day, station = np.divmod(np.arange(rows), STATIONS)
    forecast = 2 * table["x0"] + table["x1"]
    number = forecast + table["x2"] * table["x3"] + np.sin(station) + rng.normal(size=rows)
    return table.round(3).assign(
        date=pd.Timestamp("1950-01-01") + pd.to_timedelta(day, "D"),
        station=np.char.add("S", station.astype(str)),
        forecast=forecast.round(3),
        number=number.round(3),
        event=1 * (number > 2),
        kind=np.array(["a", "b", "c"])[np.digitize(number, [-1, 2])],
    )


def write_inputs(learned, read, calls):
    table = cases(read)
    cases(learned).to_csv("few.csv", index=False)
    table.to_csv("many.csv", index=False)
    fields = table[["number", "forecast"]].to_numpy().T.reshape(2, 10, 20, -1)
    dimensions = ("time", "y", "x")
    xr.Dataset({"number": (dimensions, fields[0]), "forecast": (dimensions, fields[1])}).to_netcdf(
        "grid.nc"
    )

    Path("user.py").write_text(SIMULATION)
    flows = runpy.run_path("user.py")["flow"]({"capacity": 90, "days": 4})
    flows *= np.random.default_rng(0).lognormal(0, 0.1, len(flows))
    days = pd.date_range("1990-01-01", periods=len(flows))
    pd.DataFrame({"date": days, "flow": flows}).to_csv("river.csv", index=False)
    ranges = [f"{name} = {{low = {low}, high = {high}}}" for name, (low, high) in SPACE.items()]
    search = "\n".join([f"evaluations = {calls}", "[parameters]", *ranges])
    Path("optimize.toml").write_text(f'function = "user.py:loss"\n{search}')
    river = 'table = "river.csv"\nobserved = "flow"'
    Path("calibrate.toml").write_text(f'function = "user.py:flow"\n{river}\n{search}')

    for name, model in (("auto.model", "auto"), ("mlp.model", "mlp")):
        options = {"target": "event", "predictors": PREDICTORS, "model": model, "folds": 2}
        toolkit.save(toolkit.fit("few.csv", **options), name)


def on_file(name, floor, *files, output="", **options):
    flags = [f"--{key} {','.join(np.atleast_1d(value))}" for key, value in options.items()]
    call = partial(getattr(toolkit, name), *files, **options)
    return Feature(floor, call, " ".join([name, *files, *flags, output]))


def one_fit(estimator, target):
    table = pd.read_csv("few.csv")
    return estimator.fit(table[PREDICTORS], table[target])


def training(estimator, target, name="fit", **options):
    output = "-o out.model" if name == "fit" else ""
    options |= {"target": target, "fitness": estimator.fitness, "predictors": PREDICTORS}
    return on_file(name, partial(one_fit, estimator, target), "few.csv", output=output, **options)


def features(calls):
    classifier = partial(toolkit.SkillClassifier, random_state=0)
    regressor = partial(toolkit.EnsembleRegressor, random_state=0)
    read, user = partial(pd.read_csv, "many.csv"), runpy.run_path("user.py")
    daily = {"time": "date", "station": "station", "baseline": "forecast", "delay": "1d"}
    scored = {"observed": "number", "forecast": "forecast"}

    def function_alone():
        for _ in range(calls):
            user["loss"]({"capacity": 90.0, "days": 4.0})

    search = {"evaluations": calls, "seed": 0, "progress": False}
    return {
        "fit-event": training(classifier("csi"), "event"),
        "fit-classes": training(classifier("hss"), "kind"),
        "fit-number": training(regressor("se"), "number"),
        "fit-daily": training(regressor("crps"), "number", **daily),
        "compare": training(classifier("csi"), "event", "compare"),
        "explain": on_file(
            "explain", partial(one_fit, classifier(), "event"), "auto.model", "few.csv"
        ),
        "predict": on_file("predict", read, "auto.model", "many.csv", output="-o out.csv"),
        "export": Feature(
            partial(toolkit.load, "mlp.model"),
            partial(toolkit.export, "mlp.model", "out.c"),
            "export mlp.model -o out.c",
        ),
        "verify": on_file("verify", read, "many.csv", **scored),
        "verify-by": on_file("verify", read, "many.csv", **scored, by="station"),
        "verify-model": on_file("verify", read, "many.csv", model="auto.model"),
        "verify-grid": on_file("verify", partial(xr.load_dataset, "grid.nc"), "grid.nc", **scored),
        "optimize": Feature(
            function_alone,
            partial(toolkit.optimize, user["loss"], SPACE, **search),
            "optimize optimize.toml",
        ),
        "calibrate": Feature(
            function_alone,
            partial(toolkit.calibrate, user["flow"], SPACE, "river.csv", observed="flow", **search),
            "calibrate calibrate.toml",
        ),
    }


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", metavar="FEATURE")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cpu", action="store_true", help="processor time: set OMP_NUM_THREADS=1")
    options = parser.parse_args()
    clock = processor_seconds if options.cpu else time.perf_counter

    def seconds(function, *arguments):
        started = clock()
        function(*arguments)
        return clock() - started

    start_up = seconds(python, "-c", "import pandas")
    print(f"Seconds, and the ratio to the floor. A process starts in {start_up:.2f} s.")
    print(f"{'':20} {'floor':>7} {'Python':>15} {'command':>15}")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_inputs(*SIZES[size])
            for name, feature in features(SIZES[size][-1]).items():
                if options.only and name not in options.only:
                    continue
                floor, call = seconds(feature.floor), seconds(feature.call)
                command = seconds(python, "-m", "toolkit", *feature.command.split())
                print(
                    f"{name:14}{size:6} {floor:7.3f} {call:7.2f} {call / floor:6.1f}× "
                    f"{command:7.2f} {command / (floor + start_up):6.1f}×",
                    flush=True,
                )


if __name__ == "__main__":
    main()
