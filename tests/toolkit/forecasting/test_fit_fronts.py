from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit

QUICK = "nsga2:population=20,generations=15"
FIT = f"fit storms.csv --target hail --fitness pod,far --model linear --optimizer {QUICK} -o model"


def test_any_point_is_saved_and_scored_as_the_front_lists_it(cli, storms):
    usual = cli.json(f"{FIT} --folds 2 --out run")
    assert Path("run/front.png").exists()
    assert len(pd.read_csv("run/front.csv")) == len(usual["front"]) > 10
    assert 1 < usual["point"] < len(usual["front"]) - 1
    assert usual["front"][usual["point"]]["held-out far"] == usual["scores"]["far"]["value"]

    other, row = cli.json(f"{FIT} --folds 2 --point 1"), usual["front"][1]
    assert other["point"] == 1
    for score in ("pod", "far"):
        assert other["scores"][score]["value"] == row[f"held-out {score}"]
    saved = toolkit.load("model")
    assert saved.score(storms.drop(columns="hail"), storms["hail"]) == row["pod"]
    assert row["pod"] > usual["fit"]


def test_a_front_fitted_to_noise_has_no_skill_on_held_out_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 15))).add_prefix("x").assign(y=np.arange(200) % 2)
    options = {"model": "linear", "optimizer": "nsga2:population=30,generations=60", "folds": 4}
    found = toolkit.fit(table, target="y", fitness=["pod", "pofd"], **options)
    front = found.tables["front"]
    assert (front["pod"] - front["pofd"]).mean() > 0.15
    assert abs((front["held-out pod"] - front["held-out pofd"]).mean()) < 0.08
    assert "no skill" not in " ".join(found.conclusions)


def test_three_scores_of_a_number_get_a_panel_for_each_pair(numbers):
    table = pd.DataFrame(numbers[0], columns=list("abc")).assign(y=numbers[1])
    options = {"model": "linear", "optimizer": QUICK, "folds": 2}
    found = toolkit.fit(table, target="y", fitness="se,mae,mape", **options)
    labels = [(axes.get_ylabel(), axes.get_xlabel()) for axes in found.figures["front"].axes]
    assert labels == [("rmse", "mae"), ("rmse", "mape"), ("mae", "mape")]


def test_a_formula_is_printed_and_any_size_is_saved(cli, storms):
    fit = "fit storms.csv --target hail --model formula:size=3,generations=3 --folds 2 -o model"
    printed = cli.ok(f"{fit} --out run").stdout
    assert f"The formula is: {toolkit.load('model').formula_}" in printed
    assert Path("run/front.png").exists()
    smallest = cli.json(f"{fit} --point 0")
    assert smallest["front"][0]["size"] == 1
    assert smallest["formula"] == smallest["front"][0]["formula"] == toolkit.load("model").formula_
    assert not smallest["chosen"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"--fitness pod,far --model linear --optimizer {QUICK} --point 99", "no number 99"),
        ("--model linear --optimizer cg --point 0", "no front"),
        ("--fitness pod,far", "fits itself"),
        ("--fitness pod,far --model linear --optimizer ga", "nsga2"),
    ],
)
def test_what_cannot_give_that_point_is_refused(cli, storms, options, message):
    result = cli.run(f"fit storms.csv --target hail -o model --folds 2 {options}")
    assert result.exit_code != 0
    assert message in result.stderr.splitlines()[-1]
    assert not Path("model").exists()
