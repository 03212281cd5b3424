"""The real commands, each in a process that has imported nothing beforehand."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.core.registry.catalogue import catalogue

FROZEN = Path(__file__).parents[1] / "forecasting" / "saved"
EVERY_ENCODER = "--ensemble m* --predictors x,sky,site,date"
FITS = {
    "auto": f"--target rain --fitness crps --model auto:members=ridge {EVERY_ENCODER}",
    "linear": f"--target size --classes 1,2 --model linear --optimizer cg {EVERY_ENCODER}",
    "mlp": "--target rain --event >1 --model mlp --optimizer ga:generations=5",
    "blend": "--target rain --model blend --predictors m1,m2,m3",
    "formula": "--target rain --model formula:size=2,generations=2",
    "forest": "--target sky --model forest:count=3",
    "boosted-trees": "--target rain --model boosted-trees:rounds=5 --lead 1d --lags 1d",
    "networks": "--target rain --event >1 --model networks:count=1,iterations=5",
    "ridge": "--target rain --model ridge --baseline m1 --delay 1d --time date --drop site",
    "emos": "--target rain --fitness crps --model emos --baseline m1,m2,m3",
    "bagged-ols": "--target rain --model bagged-ols:members=2",
    "bagged-mlp": "--target rain --model bagged-mlp:members=2,iterations=5",
    "bagged-trees": "--target rain --model bagged-trees:members=2",
}


def command(*words):
    done = subprocess.run(
        [sys.executable, "-m", "toolkit", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def assert_predicts_as_the_library(model, table):
    command("predict", model, table, "-o", "out.parquet")
    written, expected = pd.read_parquet("out.parquet"), toolkit.predict(model, table)
    assert written["prediction"].tolist() == expected["prediction"].tolist()
    assert written["prediction"].notna().any()


def test_every_model_is_tried():
    assert set(FITS) >= set(catalogue.entries("model"))


@pytest.mark.parametrize("name", FITS)
def test_what_fit_saves_opens_in_predict(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = pd.DataFrame({f"m{k}": x + rng.normal(size=300) for k in (1, 2, 3)}).assign(
        x=x,
        sky=rng.choice(["clear", "cloudy", "overcast"], 300),
        site=[f"S{each}" for each in rng.integers(12, size=300)],
        date=pd.date_range("2021-01-01", periods=300),
        rain=np.maximum(1 + x + rng.normal(size=300), 0),
        size=1.5 + x + rng.normal(size=300),
    )
    table.drop(columns="site" if "--lead" in FITS[name] else []).round(
        dict.fromkeys(["x", "rain"], 2)
    ).to_csv("cases.csv", index=False)
    command("fit", "cases.csv", *FITS[name].split(), "--folds", 2, "-o", "fitted.model")
    assert_predicts_as_the_library("fitted.model", "cases.csv")


@pytest.mark.parametrize(
    "path", sorted(FROZEN.rglob("*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_every_frozen_model_opens_in_predict(path):
    assert_predicts_as_the_library(path, path.parent / "cases.csv")
