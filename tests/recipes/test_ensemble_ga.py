from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from toolkit import Dataset
from toolkit_recipes import ensemble_ga
from toolkit_recipes.ensemble_ga import SplitResults, findings

SHORT = "recipe ensemble-ga --data iris-setosa --repeats 2"


def test_a_short_study(cli):
    result = cli.json(f"{SHORT} --data sim-1 --jobs 2 --out run")
    table = pd.DataFrame(result["results"])
    assert len(table) == 2 * (1 + 3 * 9)
    assert result["results"][0]["model"] == "ols"
    assert result["results"][0]["weighting"] is None
    rse = table.dropna().pivot(index=["dataset", "model"], columns="weighting", values="rse")
    np.testing.assert_allclose(rse["exact"], rse.min(axis=1))
    ols = table[table["model"] == "ols"].set_index("dataset")["rse"]
    assert (rse["exact"].xs("bagged-ols", level="model") >= ols - 1e-12).all()
    assert {path.stem for path in Path("run").glob("*.png")} == {"figure2", "figure3", "weights"}

    narrowed = cli.json(f"{SHORT} --models bagged-trees --jobs 1")["results"]
    assert all(row in result["results"] for row in narrowed)


@pytest.mark.usefixtures("storms")
def test_a_users_file_score_and_weighting(cli):
    line = "--data storms.csv --target cape --models bagged-ols --fitness mae --optimizer greedy"
    result = cli.json(f"recipe ensemble-ga {line} --repeats 1 --jobs 1")
    assert result["results"][-1]["weighting"] == "greedy"


def test_added_weightings_are_judged_and_lists_take_commas(cli):
    line = "--data iris-setosa,iris-virginica --model bagged-ols --repeats 1 --jobs 1"
    result = cli.json(f"recipe ensemble-ga {line} --optimizer greedy --optimizer ga:generations=2")
    assert {row["dataset"] for row in result["results"]} == {"iris-setosa", "iris-virginica"}
    verdicts = {finding["claim"]: finding["verdict"] for finding in result["findings"]}
    assert verdicts["greedy mostly beats W1"] == "Cannot tell"
    assert verdicts["ga:generations=2 mostly beats GA1"] == "Cannot tell"


def test_intervals_follow_from_the_file_of_splits(cli):
    line = "--data iris-setosa --model bagged-ols --repeats 3 --jobs 1 --out run"
    cli.json(f"recipe ensemble-ga {line}")
    splits, means = pd.read_csv("run/splits.csv"), pd.read_csv("run/results.csv")
    assert splits["ols"].mean() == pytest.approx(means["mae"][0])
    assert list(splits["held_out_share"]) == [10 / 40] * 3
    gaps = splits["ga1"] - splits["w1"]
    margin = stats.t.ppf(0.975, 2) * np.sqrt((1 / 3 + 10 / 40) * gaps.var())
    reported = means.set_index("weighting").loc["ga1", "mae_minus_w1 high"]
    assert reported == pytest.approx(gaps.mean() + margin)


YES, NO, OPEN = "Held", "Did not hold", "Cannot tell"


@pytest.mark.parametrize(
    ("ols", "ga", "trees", "spread", "verdicts"),
    [
        (3, -0.02, 1, 0.001, [YES] * 6),
        (0, 0.5, -0.5, 0.001, [NO, NO, NO, NO, YES, NO]),
        (1.2, -0.1, 0.1, 1, [OPEN, OPEN, OPEN, OPEN, OPEN, YES]),  # signs alone decide nothing
    ],
)
def test_findings_follow_the_paired_tests(ols, ga, trees, spread, verdicts):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, spread, (50, 8))
    noise -= noise.mean(axis=0)
    by_weighting = np.array([0, *[ga / 2] * 3, *[ga] * 4])
    errors = {"ols": ols + 0 * noise, "bagged-ols": 1 + by_weighting + noise}
    errors["bagged-trees"] = errors["bagged-ols"] + trees
    splits = [
        {"dataset": "d", "model": model, "mae": row, "held_out_share": 0.05}
        for model, rows in errors.items()
        for row in rows
    ]
    study = SplitResults(
        [Dataset(None, None, name="d")], list(errors)[1:], ensemble_ga.WEIGHTINGS, splits
    )
    assert [finding.verdict for finding in findings(study)] == verdicts
