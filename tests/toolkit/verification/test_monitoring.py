from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit

RELEASED = Path(__file__).parents[1] / "forecasting" / "saved"


def season(seed, rows=600):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["cape", "shear", "noise"])
    table["region"] = rng.choice(["north", "south"], rows)
    return table.assign(size=2 * table["cape"] - table["shear"] + rng.normal(size=rows))


@pytest.fixture(scope="module")
def model():
    options = {"model": "linear", "optimizer": "cg", "require": "far<=0.25", "folds": 3}
    return toolkit.fit(season(0), target="size", event=">=1", **options).model


def checked(model, table, **options):
    return toolkit.verify(table, model=model, **options).results["model"]


def test_like_seasons_raise_no_alarm(model):
    for seed, rows in enumerate([600, 600, 100, 30, 8], 1):
        found = checked(model, season(seed, rows))
        assert (found["broken"], found["drifted"]) == ([], [])


@pytest.mark.parametrize(
    ("change", "drifted"),
    [
        ({"noise": lambda t: t["noise"] + 1}, "noise"),
        ({"noise": lambda t: t["noise"] * 5}, "noise"),
        ({"noise": lambda t: t["noise"].mask(t.index % 3 == 0)}, "noise"),
        ({"region": "west"}, "region"),
    ],
)
def test_the_input_that_drifted_is_named(model, change, drifted):
    assert checked(model, season(1).assign(**change))["drifted"] == [drifted]


def test_a_scheduler_gets_a_status_and_the_report(cli, model):
    toolkit.save(model, "m")
    tables = {0: season(1), 3: season(1).assign(size=season(2)["size"])}
    tables[4] = season(1).assign(noise=lambda table: table["noise"] + 2)
    for status, table in tables.items():
        table.to_csv("new.csv", index=False)
        assert cli.run(f"verify new.csv --model m --strict --out {status}").exit_code == status
        assert Path(f"{status}/report.html").exists()
    tables[3].to_csv("new.csv", index=False)
    assert cli.json("verify new.csv --model m")["model"]["broken"] == ["csi", "far<=0.25"]
    assert "needs a --model" in cli.error("verify new.csv --observed size --forecast cape --strict")
    assert "--observed" in cli.error("verify new.csv --forecast cape")


def test_issued_forecasts_score_as_the_model_does(model):
    table = season(1)
    own = toolkit.verify(table, model=model, baseline="cape>=0.5")
    table["issued"] = model.at(threshold=0.8).predict(table.drop(columns="size"))
    issued = toolkit.verify(table, model=model, forecast="issued")
    moved = toolkit.verify(table, model=model, threshold=0.8)
    assert (
        issued.scores["value"]["csi"] == moved.scores["value"]["csi"] < own.scores["value"]["csi"]
    )
    assert "forecasts otherwise" in " ".join(issued.report.summary)
    assert not any("otherwise" in each for each in own.conclusions)
    assert own.differences.loc[("cape>=0.5", "csi"), "low"] > 0


def test_a_number_is_worse_only_when_its_error_grows():
    fitted = toolkit.fit(season(0), target="size", model="ridge", folds=3).model
    table = season(1)
    assert checked(fitted, table.assign(size=table["size"] + 1))["broken"] == ["se"]
    assert checked(fitted, table.assign(size=2 * table["cape"] - table["shear"]))["holds"]


def test_a_released_model_checks_what_it_can():
    model, cases = toolkit.load(RELEASED / "linear.model"), pd.read_csv(RELEASED / "cases.csv")
    table = cases[["a", "b", "kind"]].assign(seen=lambda X: model.predict(X))
    assert checked(model, table, observed="seen")["drifted"] == []
    assert checked(model, table.assign(a=table["a"] + 10), observed="seen")["drifted"] == ["a"]
    with pytest.raises(toolkit.ToolkitError, match="observed="):
        checked(model, table)
