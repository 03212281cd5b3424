"""The score that `calibrate` reaches in so many runs, beside spotpy's DDS and SCE-UA, and SciPy.

    python benchmarks/calibration.py [FILES...] [--reference FILE] [--seeds 5] [--runs 100]

Each file is a catchment as in airGRdatasets, from 1999 to 2018, with the columns Date, Ptot, Temp,
Evap and Qmmd. Without any, the bundled rivers are used, which have no temperature and so no HBV.
1999 is the warm-up, 2000 to 2008 is fitted, and the rest is held out. GR4J is calibrated for NSE,
and HBV for KGE. No method is given a start. GR4J has `--seeds` seeds, and HBV has one.

The reference has each file's stem as `code`, and GR4J's best known NSE as `nse_2000_2008`. A
shortfall is from that, or from the best that any method found. It needs the `benchmarks` extra.
"""

import contextlib
import io
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import numba
import numpy as np
import pandas as pd
import spotpy
from scipy.optimize import least_squares
from scipy.stats import triang

import toolkit
from toolkit import Real
from toolkit_recipes.runoff import RIVERS, gr4j, river

COLUMNS = {"Date": "date", "Ptot": "rain", "Temp": "heat", "Evap": "evaporation", "Qmmd": "flow"}
HBV_SPACE = {
    "threshold": Real(-3, 3),
    "degree_day": Real(0.5, 10),
    "snow_factor": Real(0.5, 1.6),
    "refreezing": Real(0, 0.1),
    "holding": Real(0, 0.2),
    "capacity": Real(30, 700),
    "wilting": Real(0.3, 1),
    "shape": Real(1, 6),
    "percolation": Real(0, 6),
    "spill_level": Real(0, 100),
    "spill_rate": Real(0.05, 0.9),
    "upper_rate": Real(0.01, 0.5),
    "lower_rate": Real(0.001, 0.15, log=True),
    "base_days": Real(1, 7),
}


@numba.njit
def snow_routine(rain, heat, threshold, degree_day, snow_factor, refreezing, holding):
    outflow, ice, water = np.empty(len(rain)), 0.0, 0.0
    for day in range(len(rain)):
        potential = degree_day * (heat[day] - threshold)
        if potential < 0:
            frozen = min(-refreezing * potential, water)
            ice, water = ice + snow_factor * rain[day] + frozen, water - frozen
        else:
            melted = min(potential, ice)
            ice, water = ice - melted, water + rain[day] + melted
        outflow[day] = max(water - holding * ice, 0.0)
        water -= outflow[day]
    return outflow


@numba.njit
def soil_routine(inflow, evaporation, capacity, wilting, shape):
    recharge, moisture = np.empty(len(inflow)), capacity / 2
    for day in range(len(inflow)):
        kept = min(inflow[day] * (1 - (moisture / capacity) ** shape), capacity - moisture)
        recharge[day], moisture = inflow[day] - kept, moisture + kept
        moisture *= 1 - min(evaporation[day] / max(moisture, wilting * capacity), 1.0)
    return recharge


@numba.njit
def response_routine(recharge, percolation, spill_level, spill_rate, upper_rate, lower_rate):
    runoff, upper, lower = np.empty(len(recharge)), 0.0, 20.0
    for day in range(len(recharge)):
        upper += recharge[day]
        sinking = min(upper, percolation)
        spill = spill_rate * max(upper - sinking - spill_level, 0.0)
        upper, lower = upper - sinking - spill, lower + sinking
        runoff[day] = spill + upper_rate * upper + lower_rate * lower
        upper, lower = (1 - upper_rate) * upper, (1 - lower_rate) * lower
    return runoff


def run_hbv(params, days):
    """Bergström's HBV with 14 parameters: snow, soil, two stores and a triangular delay."""
    values = [float(params[name]) for name in HBV_SPACE]
    rain, heat, evaporation = (days[name].to_numpy() for name in ("rain", "heat", "evaporation"))
    recharge = soil_routine(snow_routine(rain, heat, *values[:5]), evaporation, *values[5:8])
    delay = np.diff(triang.cdf(np.arange(8) / params["base_days"], 0.5))
    return np.convolve(response_routine(recharge, *values[8:13]), delay)[: len(days)]


def run_gr4j(params, days):
    return gr4j.gr4j(params, days["rain"], days["evaporation"])


def nse(simulated, observed):
    return 1 - np.mean((simulated - observed) ** 2) / observed.var()


def kge_errors(simulated, observed):
    ratios = simulated.std() / observed.std(), simulated.mean() / observed.mean()
    return np.array([np.corrcoef(simulated, observed)[0, 1], *ratios]) - 1


def kge(simulated, observed):
    return 1 - np.linalg.norm(kge_errors(simulated, observed))


MODELS = {"GR4J": (run_gr4j, gr4j.SPACE, nse), "HBV": (run_hbv, HBV_SPACE, kge)}


class Finished(BaseException):
    """Ends any method at its last run, since spotpy counts some of SCE-UA's twice."""


class Task:
    """Keeps the scores of every run, by one formula for all the methods."""

    def __init__(self, days, model, runs):
        self.days, self.runs, self.history, self.band = days, runs, [], math.nan
        self.model, self.space, self.score = MODELS[model]
        self.flow, years = days["flow"].to_numpy(), days["date"].dt.year
        self.fitted = np.flatnonzero(years.between(2000, 2008) & days["flow"].notna())
        self.held_out = np.flatnonzero((years > 2008) & days["flow"].notna())

    def simulate(self, params, days):
        if len(self.history) == self.runs:
            raise Finished
        flow = self.model(params, days)
        periods = self.fitted, self.held_out
        self.history.append([self.score(flow[rows], self.flow[rows]) for rows in periods])
        return flow

    def fit_at(self, unit):
        """Take a point of the unit cube, so that the peers search on the same scales."""
        params = {
            k: v.low * (v.high / v.low) ** u if v.log else v.low + u * (v.high - v.low)
            for (k, v), u in zip(self.space.items(), unit, strict=True)
        }
        return self.simulate(params, self.days)[self.fitted], self.flow[self.fitted]

    def best_after(self, runs):
        scores = np.array(self.history[:runs])
        return scores[np.nanargmax(scores[:, 0])]


class SpotpySetup:
    def __init__(self, task, sign):
        self.task, self.sign = task, sign
        uniform = partial(spotpy.parameter.Uniform, low=0, high=1, minbound=0, maxbound=1)
        self.params = [uniform(name) for name in task.space]

    def parameters(self):
        return spotpy.parameter.generate(self.params)

    def simulation(self, unit):
        return [self.task.score(*self.task.fit_at(list(unit)))]

    def evaluation(self):
        return [1.0]

    def objectivefunction(self, simulation, evaluation, params=None):
        return self.sign * simulation[0]


def ours(task, seed):
    options = {"observed": "flow", "warm_up": "1y", "test_from": "2009-01-01", "progress": False}
    options |= {"fitness": task.score.__name__, "evaluations": task.runs, "seed": seed}
    options |= {"quantiles": [0.05, 0.95], "diagnostic_runs": 0}
    task.runs = math.inf  # it ends by itself, and its runs beyond the budget are not counted
    found = toolkit.calibrate(task.simulate, task.space, task.days, **options)
    task.band = found.coverage.loc["band", "value"]


def dds(task, seed):
    spotpy.algorithms.dds(SpotpySetup(task, 1), dbformat="ram", random_state=seed).sample(task.runs)


def sce_ua(task, seed, complexes):
    sampler = spotpy.algorithms.sceua(SpotpySetup(task, -1), dbformat="ram", random_state=seed)
    sampler.sample(10 * task.runs, ngs=complexes)


def scipy_least_squares(task, seed, errors):
    """Start in mid-range, and again at random until the runs are spent."""
    rng, start = np.random.default_rng(seed), np.full(len(task.space), 0.5)
    while True:
        least_squares(
            lambda unit: errors(*task.fit_at(unit)), start, bounds=(0, 1), diff_step=0.01, ftol=1e-4
        )
        start = rng.random(len(start))


METHODS = {
    "calibrate": ours,
    "DDS": dds,
    "SCE-UA, 2 complexes": partial(sce_ua, complexes=2),
    "SCE-UA, 4 complexes": partial(sce_ua, complexes=4),
    "least_squares": partial(scipy_least_squares, errors=np.subtract),
    "least_squares, on KGE's parts": partial(scipy_least_squares, errors=kge_errors),
}


def measure(days, budgets, model, method, seed):
    """Give each budget a row, with the best in-sample score and the held-out score of that run."""
    task, rows = None, []
    for runs in sorted(budgets, reverse=True):
        if task is None or method == "DDS":  # whose path depends on the budget
            task = Task(days, model, runs)
            with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(Finished):
                METHODS[method](task, seed)
        rows.append((model, method, runs, *task.best_after(runs), task.band))
    columns = ["model", "method", "runs", "in-sample", "held out", "band"]
    return pd.DataFrame(rows, columns=columns)


def show(model, scores, known):
    table = scores.pivot_table(["in-sample", "held out"], "method", "runs", sort=False)
    table = table.sort_index(axis=1, ascending=[False, True])
    last = scores[scores["runs"] == scores["runs"].max()]
    best = np.fmax(last.groupby("river")["in-sample"].transform("max"), last["river"].map(known))
    shortfalls = (best - last["in-sample"]).groupby(last["method"])
    table["worst shortfall", last["runs"].max()] = shortfalls.max()
    print(f"{model}: mean {MODELS[model][2].__name__.upper()}\n{table.round(4).to_string()}")
    mean, least, most = last.groupby("river")["band"].mean().agg(["mean", "min", "max"])
    print(f"The 90% band holds {mean:.3f} of held-out days, {least:.2f} to {most:.2f} by river.\n")


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--reference", type=click.Path(exists=True))
@click.option("--seeds", default=5, show_default=True)
@click.option("--runs", "budgets", multiple=True, default=[50, 100, 300], show_default=True)
@click.option("--jobs", default=2, show_default=True)
def main(files, reference, seeds, budgets, jobs):
    tables = {p.stem: pd.read_csv(p, parse_dates=["Date"]).rename(columns=COLUMNS) for p in files}
    trials = [("GR4J", m, seed) for m in METHODS if "KGE" not in m for seed in range(seeds)]
    trials += [("HBV", method, 0) for method in METHODS if files]
    with ProcessPoolExecutor(jobs) as pool:
        futures = [
            (name, pool.submit(measure, days, budgets, *trial))
            for name, days in (tables or {name: river(name) for name in RIVERS}).items()
            for trial in trials
        ]
        scores = pd.concat(
            [f.result().assign(river=name) for name, f in futures], ignore_index=True
        )
    known = pd.read_csv(reference, index_col="code")["nse_2000_2008"] if reference else {}
    for model, part in scores.groupby("model"):
        show(model, part, known if model == "GR4J" else {})


if __name__ == "__main__":
    main()
