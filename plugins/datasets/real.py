"""The real tables. `data/CREDITS.txt` has their sources and licences."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from toolkit import Dataset, TimeBlocks

_DATA = Path(__file__).parent / "data"
_LARGE_HAIL_INCHES = 2
_LOW_VISIBILITY_MILES = 3
_PLAINS = (
    "Real 1-degree cells of the Great Plains on each day of April to September, 2020 and 2021: "
    "same-day ERA5 reanalysis (Copernicus Climate Change Service) and hail reports (NOAA Storm "
    "Prediction Center). Groups are weeks, and folds are stretches of time."
)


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
    return Dataset(values[:, :-1], values[:, -1], feature_names=tuple(table.columns[:-1]))


def iris(species: str, seed: int) -> Dataset:
    flowers = load_iris()
    values = flowers.data[np.asarray(flowers.target_names)[flowers.target] == species]
    return Dataset(values[:, :3], values[:, 3], feature_names=tuple(flowers.feature_names[:3]))
