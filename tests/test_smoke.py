"""A short pass through every library that the toolkit depends on.

CI also runs this file on the lower bounds in `pyproject.toml`, and on the newest Python.
"""

from pathlib import Path

import pandas as pd

EVENT = "--target hail --folds 2 --jobs 1"


def test_the_default_model_on_times_with_a_fixed_offset(cli, storms):
    times = pd.date_range("2024-05-01T00:00+05:30", periods=len(storms), freq="7h")
    storms.assign(time=times).to_parquet("storms.parquet")
    cli.ok(f"fit storms.parquet {EVENT} -o hail.model --out run")
    cli.ok("predict hail.model storms.parquet -o forecasts.csv")
    forecasts = pd.read_csv("forecasts.csv", parse_dates=["time"])
    assert (forecasts["time"] == times).all()
    assert (forecasts["prediction"] == forecasts["hail"]).mean() > 0.8
    assert "data:image/png" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_formula_from_a_workbook(cli, storms):
    storms.to_excel("storms.xlsx", index=False)
    printed = cli.ok(f"fit storms.xlsx {EVENT} --model formula:size=2,generations=2 -o m").stdout
    assert "logistic(" in printed


def test_quantiles_from_a_file_that_is_not_utf_8(cli, storms):
    storms.replace("coast", "côte").to_csv("storms.csv", index=False, encoding="cp1252")
    cli.ok("fit storms.csv --target cape --fitness crps --model auto:members=ridge --folds 2 -o m")
    cli.ok("predict m storms.csv --quantiles 0.1,0.9 -o ranges.parquet")
    ranges = pd.read_parquet("ranges.parquet")
    assert 0.7 < storms["cape"].between(ranges["quantile_0.1"], ranges["quantile_0.9"]).mean() < 0.9
    assert "côte" in set(ranges["region"])


def test_the_main_recipe_in_worker_processes(cli):
    options = "--data hail --starts 1 --hidden 1 --folds 2 --fitness csi --jobs 2"
    (row,) = cli.json(f"recipe hail-ga {options} --optimizer ga:generations=20")["held_out"]
    assert min(row["direct"], row["two_stage"]) > 0.6
