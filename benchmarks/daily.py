"""The default model in daily use, beside three forms of EMOS.

    python benchmarks/daily.py [--data FOLDER]

Each method is fitted once to the earlier rows, and then forecasts every later day from the
observations that are at least the table's delay older. The Seoul table is bundled. FOLDER may hold
srft.csv and magdeburg_24h.csv, whose sources docs/benchmarks.md gives. The peers are written out
here, and share no code with the toolkit.
"""

import argparse
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import norm

import toolkit

LEVELS = np.arange(1, 100, 2) / 100
WANTED = np.append(LEVELS, [0.1, 0.9])


class Job(NamedTuple):
    target: str
    members: list[str]
    test_from: str
    delay: int


JOBS = {
    "seoul_tmax": Job("obs", ["LDAPS_Tmax_lapse"], "2016-01-01", 1),
    "srft": Job(
        "observation",
        ["CMCG", "ETA", "GASP", "GFS", "JMA", "NGPS", "TCWB", "UKMO"],
        "2004-02-01",
        2,
    ),
    "magdeburg_24h": Job("obs", [f"P{k}" for k in range(1, 51)], "2010-01-01", 1),
}


def emos(location, scale, y, train, test):
    """Fit a normal distribution by its CRPS, with lines for the mean and the log deviation."""

    def design(columns):
        spread = columns[train].std(axis=0)
        standard = (columns - columns[train].mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf)
        return np.column_stack([np.ones(len(y)), np.nan_to_num(standard)])

    A, B = design(location), design(scale)
    a, b, observed, count = A[train], B[train], y[train], A.shape[1]

    def crps(point):
        deviation = np.exp(b @ point[count:])
        z = (observed - a @ point[:count]) / deviation
        odd, even = 2 * norm.cdf(z) - 1, 2 * norm.pdf(z) - np.pi**-0.5
        gradient = np.append(-odd @ a, (deviation * even) @ b) / len(z)
        return np.mean(deviation * (z * odd + even)), gradient

    start = np.append(np.linalg.lstsq(a, observed)[0], np.zeros(B.shape[1]))
    point = minimize(crps, start, jac=True, method="L-BFGS-B").x
    means, deviations = A[test] @ point[:count], np.exp(B[test] @ point[count:])
    return means[:, np.newaxis] + np.outer(deviations, norm.ppf(WANTED))


def decaying_average(table, values, weight, delay):
    """Give each row its station's running average, from zero, as it stood `delay` days before."""
    wide = values.groupby([table["date"], table["station"]]).mean().unstack().asfreq("D")
    wide.loc[wide.index[0] - pd.Timedelta(days=1)] = 0.0
    known = wide.sort_index().ewm(alpha=weight, adjust=False, ignore_na=True).mean().shift(delay)
    keys = pd.MultiIndex.from_frame(table[["date", "station"]])
    return known.stack().reindex(keys).fillna(0).to_numpy()


def peers(table, job, train, test):
    y, members = table[job.target].to_numpy(), table[job.members]
    mean, spread = members.mean(axis=1), np.log(members.std(axis=1).fillna(1) + 0.05).to_numpy()
    errors = table[job.target] - mean
    bias = [decaying_average(table, errors, weight, job.delay) for weight in (0.05, 0.2, 0.5)]
    size = decaying_average(table, errors.abs() - errors[train].abs().mean(), 0.05, job.delay)

    dates, days = table["date"], []
    window = 25 if table["station"].nunique() > 1 else 60
    for day in dates[test].unique():
        known = dates[dates <= day - pd.Timedelta(days=job.delay)].unique()[-window:]
        rows = dates.isin(known).to_numpy(), (dates == day).to_numpy()
        days.append(emos(np.c_[mean], np.c_[spread], y, *rows))
    yield "rolling", np.vstack(days)
    yield "decaying", emos(np.c_[mean + bias[0]], np.c_[spread], y, train, test)

    angle = 2 * np.pi * dates.dt.day_of_year.to_numpy() / 365.25
    is_seasonal = np.ptp(dates[train]).days > 270
    season = np.c_[np.sin(angle), np.cos(angle)] * is_seasonal
    others = table.select_dtypes("number").drop(columns=[job.target, *job.members])
    location = np.column_stack([mean, *bias, season, others.fillna(others[train].mean())])
    yield "expert", emos(location, np.c_[spread, size, season], y, train, test)


def toolkit_forecast(table, job, train, test, model):
    fitted = toolkit.fit(
        table[train],
        target=job.target,
        fitness="crps",
        model=model,
        time="date",
        station="station",
        baseline=",".join(job.members),
        delay=f"{job.delay}d",
        folds=2,
    )
    forecasts = toolkit.predict(fitted.model, table, quantiles=WANTED, allow_far=True)
    return forecasts[test].filter(like="quantile_").to_numpy(float)


def scores(y, quantiles):
    errors = y[:, np.newaxis] - quantiles[:, : len(LEVELS)]
    crps = 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()
    held = np.mean((quantiles[:, -2] <= y) & (y <= quantiles[:, -1]))
    return f"{crps:.3f} ({held:.1%})"


def compared(table, job):
    table = table.assign(station=table.get("station", "one")).sort_values("date", kind="stable")
    table = table.dropna(subset=job.target).dropna(subset=job.members, how="all")
    table, start = table.reset_index(drop=True), pd.Timestamp(job.test_from)
    train = (table["date"] <= start - pd.Timedelta(days=job.delay)).to_numpy()
    test = (table["date"] >= start).to_numpy()
    forecasts = dict(peers(table, job, train, test))
    forecasts |= {
        model: toolkit_forecast(table, job, train, test, model) for model in ("emos", "auto")
    }
    return {
        name: scores(table[job.target][test].to_numpy(), values)
        for name, values in forecasts.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, action="append", default=[], metavar="FOLDER")
    paths = {"seoul_tmax": files("toolkit_plugins.datasets") / "data" / "seoul_tmax.csv.gz"}
    for folder in parser.parse_args().data:
        paths = {file.stem: file for file in folder.glob("*.csv")} | paths
    rows = {
        name: compared(pd.read_csv(paths[name], parse_dates=["date"]), job)
        for name, job in JOBS.items()
        if name in paths
    }
    print("CRPS, and how often the 80% interval held")
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
