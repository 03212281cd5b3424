"""The real tables, whose sources and licences are in `data/CREDITS.txt`, and the simulated ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from toolkit import Array, Dataset, TimeBlocks

_DATA = Path(__file__).parent / "data"
_LARGE_HAIL_INCHES = 2
_LOW_VISIBILITY_MILES = 3
_PLAINS = (
    "Real 1-degree cells of the Great Plains on each day of April to September, 2020 and 2021: "
    "same-day ERA5 reanalysis (Copernicus Climate Change Service) and hail reports (NOAA Storm "
    "Prediction Center). Groups are weeks, and folds are stretches of time."
)

ROWS = 200
DESCRIPTIONS = {
    1: "linear in 10 independent predictors",
    2: "two linear terms and a product, of independent predictors",
    3: "linear in 10 mildly correlated predictors",
    4: "two linear terms and a product, of mildly correlated predictors",
    5: "linear in 10 strongly correlated predictors, with 5% outliers",
    6: "two linear terms and a product, of strongly correlated predictors, with 5% outliers",
    7: "Friedman's first function, on normal predictors",
    8: "Friedman's second function",
    9: "Friedman's third function, whose noise swamps its signal",
}


def hail(seed: int) -> Dataset:
    """Hail of 2 inches or more, given hail, from 1,148 real soundings."""
    table = pd.read_csv(_DATA / "hail.csv")
    predictors = ("MUCAPE", "7-5 LR", "0-6SH")
    return Dataset(
        X=table[list(predictors)].to_numpy(float, copy=True),
        y=(table["REPORT"] >= _LARGE_HAIL_INCHES).to_numpy(int, copy=True),
        feature_names=predictors,
        groups=table["DATE / RAOB"].str[:6].astype(int).to_numpy(copy=True),
        description="Real soundings near hail reports (Ryan Jewell, NOAA Storm Prediction "
        "Center). Every row had hail; the event is a report of 2 inches or more. Soundings of "
        "one day stay in one fold.",
    )


def hail_plains(seed: int) -> Dataset:
    """Hail of an inch or more on the Great Plains, in 23,296 real cells and days."""
    sizes = hail_plains_size(seed)
    description = f"{_PLAINS} The event is a report of hail of 1 inch or more."
    return replace(sizes, y=(sizes.y > 0).astype(int), classes=(), description=description)


def hail_plains_size(seed: int) -> Dataset:
    """The same cells and days in three classes: no hail, 1 to 2 inches, and larger."""
    table = pd.read_csv(_DATA / "hail_plains.csv.gz", parse_dates=["date"])
    predictors = ("cape", "shear", "freezing_level")
    return Dataset(
        X=table[list(predictors)].to_numpy(float, copy=True),
        y=table["size_class"].to_numpy(int, copy=True),
        classes=("none", "severe", "significant"),
        feature_names=predictors,
        groups=(table["date"] - table["date"].min()).dt.days.to_numpy() // 7,
        cv=TimeBlocks(),
        description=f"{_PLAINS} The largest report is none, severe (1 to 2 inches) or "
        "significant (2 or more).",
    )


def fog(seed: int) -> Dataset:
    """Visibility under 3 miles in the next hour, from real airport observations."""
    table = pd.read_csv(_DATA / "weather.csv.gz", parse_dates=["time_hour"])
    next_hour = table[["origin", "time_hour", "visib"]].rename(columns={"visib": "next"})
    next_hour["time_hour"] -= pd.Timedelta(hours=1)
    table = table.merge(next_hour).dropna().sort_values(["time_hour", "origin"])
    predictors = ("temp", "dewp", "humid", "wind_speed", "precip", "visib")
    days = (table["time_hour"] - table["time_hour"].min()).dt.days.to_numpy()
    return Dataset(
        X=table[list(predictors)].to_numpy(float, copy=True),
        y=(table["next"] < _LOW_VISIBILITY_MILES).to_numpy(int, copy=True),
        feature_names=predictors,
        groups=days // 7,
        cv=TimeBlocks(),
        description="Real hourly observations at three New York airports in 2013 (Iowa "
        "Environmental Mesonet). The event is visibility under 3 miles in the next hour. Groups "
        "are weeks, and folds are stretches of time.",
    )


def soundings(seed: int) -> Dataset:
    """The size of hail in inches, with every column of 1,148 soundings (Ryan Jewell, NOAA)."""
    return _whole_table("hail.csv", "REPORT")


def airports(seed: int) -> Dataset:
    """Visibility and weather at three New York airports in 2013 (Iowa Environmental Mesonet)."""
    return _whole_table("weather.csv.gz", "visib")


def seoul(seed: int) -> Dataset:
    """Each day's top temperature at 25 stations in Seoul, with its forecasts (Cho 2020)."""
    return _whole_table("seoul_tmax.csv.gz", "obs")


def _whole_table(file: str, target: str) -> Dataset:
    table = pd.read_csv(_DATA / file)
    observed = table.pop(target).to_numpy(float, copy=True)
    return Dataset(table, observed, feature_names=tuple(table.columns), target_name=target)


def computer(seed: int) -> Dataset:
    """Relative performance of 209 computers (Feldmesser 1987)."""
    return _last_column_as_target("computer.csv")


def concrete(seed: int) -> Dataset:
    """Compressive strength of 1,030 concrete mixes (Yeh 1998)."""
    return _last_column_as_target("concrete.csv")


def housing(seed: int) -> Dataset:
    """Boston house prices (Harrison and Rubinfeld 1978). Column B is derived from race.

    It is here only to reproduce Stelmach's study.
    """
    return _last_column_as_target("housing.csv")


def _last_column_as_target(file: str) -> Dataset:
    table = pd.read_csv(_DATA / file)
    values = table.to_numpy(float, copy=True)
    *predictors, target = table.columns
    return Dataset(
        values[:, :-1], values[:, -1], feature_names=tuple(predictors), target_name=target
    )


def iris(species: str, seed: int) -> Dataset:
    """Petal width from the other three measurements, in one of Fisher's species."""
    from sklearn.datasets import load_iris  # here, as it is slow to import

    flowers = load_iris()
    values = flowers.data[np.asarray(flowers.target_names)[flowers.target] == species]
    return Dataset(values[:, :3], values[:, 3], feature_names=tuple(flowers.feature_names[:3]))


# Simulated tables: a stand-in for the radar hail cases, and Stelmach's nine.


def hail_sim(seed: int) -> Dataset:
    """A simulated stand-in, of the same size, for the hail paper's radar cases."""
    rng = np.random.default_rng([seed, 0])
    X = _normal(np.array([[1, 0.5, 0.2], [0.5, 1, 0.3], [0.2, 0.3, 1]]), 21_000, rng)
    a, b, c = X.T
    # The slope and offset give 12% events, and a CSI of 0.50 to the best possible rule.
    truth = expit(1.727 * (a + 0.6 * b + 0.5 * c + 0.4 * a * c - 0.25 * b**2) - 3.632)
    y = (rng.random(len(X)) < truth).astype(int)
    return Dataset(X, y, feature_names=("x1", "x2", "x3"), simulated=True, truth=truth)


def stelmach(number: int, seed: int, rows: int = ROWS) -> Dataset:
    """Simulate one of Stelmach's nine tables, which `DESCRIPTIONS` lists."""
    rng = np.random.default_rng([seed, number])
    X, y = (_friedman if number >= 7 else _polynomial)(number, rows, rng)
    names = tuple(f"x{column + 1}" for column in range(X.shape[1]))
    return Dataset(X, y, feature_names=names, simulated=True)


def _polynomial(number: int, rows: int, rng: Generator) -> tuple[Array, Array]:
    covariance = [np.eye(10), _mild_covariance(), _strong_covariance()][(number - 1) // 2]
    X, beta = _normal(covariance, rows, rng), rng.uniform(-1, 1, 10)
    terms = X if number % 2 else np.column_stack([X[:, 0], X[:, 1], X[:, 2] * X[:, 3]])
    y = terms @ beta[: terms.shape[1]] + rng.standard_normal(rows) / 10
    if number >= 5:
        y[rng.choice(rows, rows // 20, replace=False)] *= 5
    return X, y


def _friedman(number: int, rows: int, rng: Generator) -> tuple[Array, Array]:
    noise = rng.standard_normal(rows)
    if number == 7:
        X = rng.standard_normal((rows, 10))
        x1, x2, x3, x4, x5 = X.T[:5]
        return X, 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5 + noise
    X = rng.uniform([0, 40 * np.pi, 0, 1], [100, 560 * np.pi, 1, 11], (rows, 4))
    x1, x2, x3, x4 = X.T
    reactance = x2 * x3 - 1 / (x2 * x4)
    if number == 8:
        return X, np.hypot(x1, reactance) + 3 * noise
    return X, np.arctan(reactance / x1) + noise


def _normal(covariance: Array, rows: int, rng: Generator) -> Array:
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance, rows, method="cholesky")


def _mild_covariance() -> Array:
    return np.eye(10) + 0.4 * (np.eye(10, k=1) + np.eye(10, k=-1))


def _strong_covariance() -> Array:
    upper = np.full((10, 10), 0.5)
    upper[0] = 0.7
    upper[:, 9] = [0.9, 0.9, 0.6, 0.7, 0.6, 0.6, 0.6, 0.6, 0.6, 1]
    upper[3, 8] = 0.6
    return np.eye(10) + np.triu(upper, 1) + np.triu(upper, 1).T
