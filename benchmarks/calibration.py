"""The runs of GR4J that `calibrate` needs to come near the best NSE, beside spotpy's.

    python benchmarks/calibration.py [FOLDER] [--seeds 5] [--linear]

FOLDER has catchments as in airGRdatasets, with the columns Date, Ptot, Evap and Qmmd, and a
reference.csv with each one's `code` and best known `nse_2000_2008`. Without it the bundled rivers
are used, and SciPy's differential evolution finds their best. No method is given a start.
It needs the `benchmarks` extra.
"""

import contextlib
import io
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import spotpy
from scipy.optimize import differential_evolution

import toolkit
from toolkit_recipes.runoff import RIVERS, river
from toolkit_recipes.runoff.gr4j import SPACE, gr4j

CLOSE, SHORT, LONG = 0.002, 300, 1000
COLUMNS = {"Date": "date", "Ptot": "rain", "Evap": "evaporation", "Qmmd": "flow"}


class Catchment:
    """Keeps the NSE of every run on 2000 to 2008, by one formula for all the methods."""

    def __init__(self, days, linear, best=None):
        self.days, self.history = days, []
        self.fitted = (days["date"].dt.year.between(2000, 2008) & days["flow"].notna()).to_numpy()
        self.observed = days["flow"].to_numpy()[self.fitted]
        self.space = {
            k: toolkit.Real(v.low, v.high, v.log and not linear) for k, v in SPACE.items()
        }
        cube = [(0, 1)] * len(SPACE)
        self.best = (
            best or -differential_evolution(lambda u: -self.nse(u), cube, tol=1e-6, rng=0).fun
        )

    def simulate(self, params, days):
        flow = gr4j(params, days["rain"], days["evaporation"])
        self.history.append(
            1 - np.mean((flow[self.fitted] - self.observed) ** 2) / self.observed.var()
        )
        return flow

    def nse(self, unit):
        """Take a point of the unit cube, so that the peers search on the same scales."""
        params = {
            k: v.low * (v.high / v.low) ** u if v.log else v.low + u * (v.high - v.low)
            for (k, v), u in zip(self.space.items(), unit, strict=True)
        }
        self.simulate(params, self.days)
        return self.history[-1]


class Finished(Exception):
    pass


class Setup:
    """Counts the runs itself, since spotpy counts some of SCE-UA's twice."""

    def __init__(self, catchment, sign, runs):
        self.catchment, self.sign, self.runs = catchment, sign, runs
        uniform = partial(spotpy.parameter.Uniform, low=0, high=1, minbound=0, maxbound=1)
        self.params = [uniform(name) for name in SPACE]

    def parameters(self):
        return spotpy.parameter.generate(self.params)

    def simulation(self, unit):
        done = self.catchment.history
        is_close = len(done) >= SHORT and max(done) >= self.catchment.best - CLOSE
        if is_close or len(done) >= self.runs:
            raise Finished
        return [self.catchment.nse(list(unit))]

    def evaluation(self):
        return [1.0]

    def objectivefunction(self, simulation, evaluation, params=None):
        return self.sign * simulation[0]


def ours(catchment, seed, runs, **options):
    options |= {"observed": "flow", "fitness": "nse", "warm_up": "1y", "test_from": "2009-01-01"}
    options |= {"evaluations": runs, "diagnostic_runs": 0, "seed": seed, "progress": False}
    toolkit.calibrate(catchment.simulate, catchment.space, catchment.days, **options)


def peer(algorithm, sign, catchment, seed, runs, **options):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(Finished):
        sampler = algorithm(Setup(catchment, sign, runs), dbformat="ram", random_state=seed)
        sampler.sample(runs if algorithm is spotpy.algorithms.dds else 10 * runs, **options)


SCE, DDS = partial(peer, spotpy.algorithms.sceua, -1), partial(peer, spotpy.algorithms.dds, 1)
METHODS = {
    "calibrate": (ours, SHORT),
    "one start": (partial(ours, optimizer="auto"), SHORT),
    "DDS, planned for 300": (DDS, SHORT),
    "DDS, planned for 1,000": (DDS, LONG),
    **{f"SCE-UA, {count} complexes": (partial(SCE, ngs=count), LONG) for count in (2, 4, 20)},
}


def catchments(folder, linear):
    if folder:
        for row in pd.read_csv(folder / "reference.csv").itertuples():
            days = pd.read_csv(folder / f"{row.code}.csv", parse_dates=["Date"])
            yield row.code, Catchment(days.rename(columns=COLUMNS), linear, row.nse_2000_2008)
    for name in () if folder else RIVERS:
        yield name, Catchment(river(name), linear)


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=5, show_default=True)
@click.option("--linear", is_flag=True, help="Search X1 and X3 without logarithms.")
@click.option("--only", default="", help="The start of a method's name.")
def main(folder, seeds, linear, only):
    rows = []
    for name, catchment in catchments(folder, linear):
        for method, (search, runs) in METHODS.items():
            for seed in range(seeds if method.startswith(only) else 0):
                catchment.history.clear()
                search(catchment, seed, runs)
                gaps = catchment.best - np.fmax.accumulate(catchment.history[:runs])
                needed = 1 + np.argmax(gaps <= CLOSE) if gaps[-1] <= CLOSE else np.inf
                rows.append((name, method, needed, needed <= SHORT, gaps[:SHORT][-1]))
    results = pd.DataFrame(rows, columns=["catchment", "method", "runs", "close", "gap"])
    print(results.pivot_table("runs", "catchment", "method", "median", sort=False).to_string())
    columns = {
        "median runs": ("runs", "median"),
        "most": ("runs", "max"),
        f"close in {SHORT}": ("close", "sum"),
        "of": ("close", "size"),
        f"worst gap at {SHORT}": ("gap", "max"),
    }
    print(results.groupby("method", sort=False).agg(**columns).round(4).to_string())


if __name__ == "__main__":
    main()
