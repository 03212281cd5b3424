import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import toolkit

SMALL = "recipe hail-ga --hidden 1 --folds 2 --optimizer ga:generations=20"
SHORT = f"{SMALL} --starts 2"


def test_the_run_folder_and_its_numbers(cli):
    result = cli.json(f"{SHORT} --jobs 1 --out run")
    data = {"name": "hail-plains", "rows": 23_296, "events": 697, "simulated": False}
    assert result["data"] == data
    assert json.loads(Path("run/results.json").read_text()) == result
    runs = pd.DataFrame(result["runs"])
    assert len(runs) == 3 * 2 * 2
    for row in result["fit"]:
        fits = runs[runs["fitness"] == row["fitness"]].groupby("optimizer")["fit"].apply(list)
        assert row["direct"]["value"] == pytest.approx(np.mean(fits["ga"]))
        assert row["direct"]["margin"] == pytest.approx(2 * stats.sem(fits["ga"]))
    page = Path("run/report.html").read_text()
    assert page.count("data:image/png") == 3
    assert "http" not in page.replace("http-equiv", "").split("base64")[0]
    assert "not empty" in cli.error(f"{SHORT} --out run")

    parallel = cli.json(f"{SHORT} --jobs 2")
    assert (parallel["fit"], parallel["held_out"]) == (result["fit"], result["held_out"])


@pytest.mark.filterwarnings("ignore:Precision loss")  # CG's starts all agree
@pytest.mark.parametrize(
    ("generations", "wins", "conclusion"),
    [
        (1, [-1, -1, -1], "GA is clearly better in 0 of 3 comparisons, and CG in 3"),
        (500, [0, 0, 0], "GA and CG do not differ clearly in any comparison"),
    ],
)
def test_only_differences_that_the_test_supports_are_counted(cli, generations, wins, conclusion):
    line = "recipe hail-ga --data hail --hidden 2 --folds 2 --jobs 1"
    result = cli.json(f"{line} --optimizer ga:generations={generations}")
    fits = pd.DataFrame(result["runs"]).groupby(["fitness", "optimizer"])["fit"].apply(list)
    tests = [
        stats.ttest_ind(fits[score, "ga"], fits[score, "cg"], equal_var=False)
        for score in ("csi", "hss", "frc")
    ]
    assert [np.sign(test.statistic) * (test.pvalue < 0.05) for test in tests] == wins
    assert conclusion in result["conclusions"][0]


def test_simulated_data_is_labelled_and_has_a_ceiling(cli):
    result = cli.json(f"{SMALL} --data hail-sim --fitness csi --starts 1 --jobs 1")
    (row,) = result["held_out"]
    assert "simulated" in result["notes"][0]
    assert "cannot be tested with one start" in result["conclusions"][0]
    assert row["two_stage"] < row["ceiling"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.usefixtures("storms")
def test_a_users_file(cli):
    result = cli.json(f"{SHORT} --data storms.csv --target hail --fitness hss --jobs 1")
    assert result["data"]["rows"] == 400


def test_three_classes_of_real_hail(cli):
    result = cli.json(f"{SMALL} --data hail-plains-size --starts 1 --jobs 1 --out run")
    assert result["data"]["counts"] == [22_599, 531, 166]
    assert [row["fitness"] for row in result["held_out"]] == ["gerrity", "hss"]
    assert result["held_out"][0]["two_stage"] > 0.3
    assert Path("run/detection.png").exists()
    assert cli.json("recipe hail-ga --resume run")["held_out"] == result["held_out"]


@pytest.mark.usefixtures("storms")
def test_a_users_classes_are_given_no_order(cli):
    line = f"{SMALL} --data storms.csv --target region --starts 1 --jobs 1"
    assert [row["fitness"] for row in cli.json(line)["fit"]] == ["pss", "hss"]
    assert "--classes" in cli.error(f"{line} --fitness gerrity")


def test_a_cell_without_skill_is_shown_as_such_and_counts_for_neither(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 3)), columns=["a", "b", "c"])
    table["y"] = (rng.random(len(table)) < 0.05).astype(int)
    table.to_csv("noise.csv", index=False)
    result = cli.json(f"{SHORT} --data noise.csv --target y --fitness frc,csi --jobs 1")
    share = table["y"].mean()
    assert [row["no_skill"] for row in result["fit"]] == pytest.approx([1 - share, share])
    (conclusion,) = result["conclusions"]
    assert conclusion.startswith("Not counted")


def test_more_models_and_optimizers_join_without_moving_the_others(cli):
    line = "recipe hail-ga --data hail --fitness csi --folds 2 --starts 2 --jobs 1"
    line += " --optimizer ga:generations=5"
    (alone,) = cli.json(f"{line} --hidden 2")["fit"]
    assert (alone["paper_ga"], alone["paper_cg"]) == (0.50370, 0.49970)
    more = "--optimizer ga:generations=2,eaSimple:generations=2 --model linear,mlp --hidden 1,2"
    rows = cli.json(f"{line} {more} --out run")["fit"]
    assert alone | {"optimizer": "ga:generations=5"} in rows
    table = pd.read_csv("run/fit.csv")
    assert list(table["model"]) == ["linear", "mlp:hidden=1", "mlp:hidden=2"]
    assert {"ga:generations=5", "ga:generations=2", "eaSimple", "CG"} <= set(table.columns)


def test_a_model_without_a_gradient_runs_without_cg(cli):
    class Weakest(toolkit.ParametricModel):
        name = "weakest"

        def bounds(self, features):
            return np.full(features, -3.0), np.full(features, 3.0)

        def predict(self, parameters, X):
            return (X - parameters).min(axis=1)

    toolkit.register(Weakest)
    line = "--data hail --fitness csi --folds 2 --starts 1 --jobs 1 --optimizer ga:generations=3"
    result = cli.json(f"recipe hail-ga {line} --model weakest")
    assert {run["optimizer"] for run in result["runs"]} == {"ga"}
    assert result["conclusions"] == ["CG cannot train weakest, which has no gradient."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--data hale", "Choose from"),
        ("--data concrete", "target of events"),
        ("--fitness mae", "table score"),
        ("--optimizer w1", "member predictions"),
        ("--optimizer ga:populaton=5", "population"),
        ("--model forest", "fits itself"),
        ("--model linear --hidden 3", "--hidden"),
        ("--hidden 2,many", "--hidden"),
        ("--starts 0", "--starts"),
        ("--nonsense", "No such option"),
    ],
)
def test_mistakes_get_one_line(cli, options, message):
    assert message in cli.error(f"recipe hail-ga {options}")


def test_a_folder_from_when_there_was_one_optimizer_resumes(cli):
    result = cli.json(f"{SMALL} --data hail --fitness csi --starts 1 --jobs 1 --out run")
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["settings"]["optimizer"] = "ga:generations=20"
    del manifest["settings"]["model"]
    Path("run/run.json").write_text(json.dumps(manifest | {"version": 3}))
    assert cli.json("recipe hail-ga --resume run --jobs 1")["fit"] == result["fit"]
