from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, cohen_kappa_score, recall_score

import toolkit
from toolkit import ToolkitError

ORDER = ["snow", "mix", "rain"]
QUICK = {"model": "linear", "optimizer": "cg", "folds": 3}
FIT = "fit phases.csv --predictors warmth,noise --model linear --optimizer cg --folds 3 -o model"


@pytest.fixture
def phases():
    """Simulated cases, also saved as phases.csv."""
    rng = np.random.default_rng(0)
    warmth, noise = rng.normal(size=(2, 300)).round(2)
    amount = (1.2 + warmth + rng.normal(0, 0.6, 300)).round(1)
    code = np.digitize(amount, [1, 2])
    table = pd.DataFrame({"warmth": warmth, "noise": noise, "amount": amount, "code": code})
    table["phase"] = np.array(ORDER)[code]
    table["guess"] = np.array(ORDER)[np.digitize(warmth, [-0.2, 0.8])]
    table["site"] = np.resize(["a", "b"], 300)
    table.to_csv("phases.csv", index=False)
    return table


def value(found, score):
    return found.scores.loc[score, "value"]


def test_wilkss_table():
    counts = np.array([[50, 91, 71], [47, 2364, 170], [54, 205, 3288]])
    said, seen = np.divmod(np.repeat(range(9), counts.ravel()), 3)
    table = pd.DataFrame({"said": said, "seen": seen})
    found = toolkit.verify(table, observed="seen", forecast="said", fitness="gerrity")
    assert found.results["table"]["counts"].tolist() == counts.tolist()
    expected = {"hss": 0.8054, "pss": 0.8107, "gerrity": 0.5723, "pod:class=0": 50 / 151}
    expected |= {"far:class=0": 162 / 212, "bias:class=0": 212 / 151}
    for score, published in expected.items():
        row = found.scores.loc[score]
        assert row["low"] < row["value"] == pytest.approx(published, abs=5e-5)
    assert found.no_skill.loc["gerrity"].tolist() == pytest.approx([0, 0])
    assert found.no_skill.loc["frc", "climatology"] == pytest.approx(3529 / 6340)
    assert set(found.figures) == {"table", "performance"}
    assert "se" in toolkit.verify(table, observed="seen", forecast="said").scores.index


def test_words_get_no_order_from_the_alphabet(phases):
    columns = {"observed": "phase", "forecast": "guess"}
    found = toolkit.verify(phases, **columns, by="site", weights="code")
    by_sklearn = cohen_kappa_score(phases.phase, phases.guess, sample_weight=phases.code)
    assert value(found, "hss") == pytest.approx(by_sklearn)
    assert "gerrity" not in found.scores.index
    with pytest.raises(ToolkitError, match="classes="):
        toolkit.verify(phases, **columns, fitness="gerrity")

    found = toolkit.verify(phases, **columns, classes="Snow, MIX,rain", by="site")
    by_sklearn = cohen_kappa_score(phases.phase, phases.guess, labels=ORDER, weights="quadratic")
    assert value(found, "kappa") == pytest.approx(by_sklearn)
    part = phases[phases.site == "a"]
    (pod,) = recall_score(part.phase, part.guess, labels=["mix"], average=None)
    assert found.by.loc[("a", "pod:class=mix"), "value"] == pytest.approx(pod)
    phases["phase"] = pd.Categorical(phases.phase, ORDER, ordered=True)
    assert value(toolkit.verify(phases, **columns), "kappa") == pytest.approx(by_sklearn)


def test_a_value_at_a_cut_belongs_above_and_a_forecast_is_cut_alike():
    table = pd.DataFrame({"seen": [0.5, 1.5, 2.9, 3, 7], "said": [1.4, 1.5, 3, 3, 1]})
    table["class"] = [0, 1, 2, 2, 0]
    for forecast in ("said", "class"):
        found = toolkit.verify(table, observed="seen", forecast=forecast, classes=[1.5, 3])
        assert found.results["table"]["counts"].tolist() == [[1, 0, 1], [0, 1, 0], [0, 1, 1]]


def test_two_classes_are_an_event(phases):
    columns = {"observed": "amount", "forecast": "warmth", "threshold": ">=0.8"}
    as_event = toolkit.verify(phases, **columns, event=">=2")
    found = toolkit.verify(phases, **columns, classes=2, fitness="gerrity")
    assert value(found, "gerrity") == pytest.approx(value(as_event, "pss"))


def test_a_class_that_is_only_forecast_counts():
    table = pd.DataFrame({"seen": list("abcabc"), "said": list("abcabd")})
    found = toolkit.verify(table, observed="seen", forecast="said")
    assert (value(found, "frc"), value(found, "far:class=d")) == (5 / 6, 1)


def test_listed_labels_may_look_like_numbers():
    Path("counts.csv").write_text("seen,said\n0,0\n1,1\n2+,1\n0,1\n")
    found = toolkit.verify("counts.csv", observed="seen", forecast="said", classes="0,1,2+")
    assert found.results["table"]["counts"].tolist() == [[1, 0, 0], [1, 1, 1], [0, 0, 0]]


def test_a_class_that_never_occurs_leaves_the_interval_alone(phases):
    three, four = (
        toolkit.verify(phases, observed="phase", forecast="guess", classes=order).scores
        for order in (ORDER, [*ORDER, "hail"])
    )
    assert four.loc["gerrity"].tolist() == pytest.approx(three.loc["gerrity"].tolist(), abs=0.01)


def test_probabilities(phases):
    chances = np.random.default_rng(1).dirichlet([1, 1, 1], 300) / 2 + np.eye(3)[phases.code] / 2
    phases[["p0", "p1", "p2"]] = chances
    phases[["% snow", "% mix", "% rain"]] = 100 * chances
    found = toolkit.verify(
        phases, observed="phase", classes=ORDER, forecast="p0,p1,p2", baseline="% rain,% snow,% mix"
    )
    by_cuts = [brier_score_loss(phases.code > k, chances[:, k + 1 :].sum(axis=1)) for k in (0, 1)]
    assert value(found, "rps") == pytest.approx(np.mean(by_cuts))
    assert value(found, "brier") == pytest.approx(brier_score_loss(phases.code, chances))
    climate = found.no_skill.loc["rps", "climatology"]
    assert value(found, "rps_skill") == pytest.approx(1 - value(found, "rps") / climate)
    assert found.differences["value"].abs().max() < 1e-9
    with pytest.raises(ToolkitError, match="which class"):
        toolkit.verify(phases, observed="phase", forecast="p0,p1,p2")
    phases.loc[4, "p1"] += 0.5
    with pytest.raises(ToolkitError, match="add up to 1"):
        toolkit.verify(phases, observed="code", forecast="p0,p1,p2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "snow,rain"}, "holds 'mix'"),
        ({"classes": "snow,mix,snow"}, "once"),
        ({"classes": ORDER, "event": "snow"}, "contradict"),
        ({"classes": ORDER, "fitness": "mae"}, "score of classes"),
        ({"forecast": "site"}, "holds 'a', 'b'"),
        ({"forecast": "warmth", "threshold": 1}, "event="),
        ({"forecast": "warmth,noise"}, "2 columns"),
        ({"forecast": "warmth,noise", "event": "snow"}, "several columns"),
        ({"require": "pod:class=hail>=0.5"}, "No class is called 'hail'"),
        ({"observed": "amount", "classes": "2,1"}, "must rise"),
        ({"observed": "amount", "classes": ORDER}, "must be numbers"),
        ({"observed": "amount", "fitness": "gerrity"}, "classes="),
    ],
)
def test_mistakes_are_named(phases, options, message):
    with pytest.raises(ToolkitError, match=message):
        toolkit.verify(phases, **{"observed": "phase", "forecast": "guess"} | options)


def test_yes_and_no_with_a_slip_are_not_classes(storms):
    storms.loc[3, "hail"] = "yse"
    with pytest.raises(ToolkitError, match="'yse'"):
        toolkit.fit(storms, target="hail", **QUICK)


@pytest.mark.parametrize("options", ["--classes snow,mix,rain --fitness gerrity", ""])
def test_fit_predict_score_and_refit(cli, phases, options):
    result = cli.json(f"{FIT} --target phase {options} --out run")
    held_out = pd.read_csv("run/held_out.csv")
    assert held_out.observed.tolist() == phases.phase.tolist()
    by_sklearn = cohen_kappa_score(held_out.observed, held_out.prediction)
    assert 0.3 < result["scores"]["hss"]["value"] == pytest.approx(by_sklearn)

    cli.ok("predict model phases.csv --probability -o new.csv")
    new, model, X = pd.read_csv("new.csv"), toolkit.load("model"), phases[["warmth", "noise"]]
    assert (
        new.probability_rain.corr(new.warmth) > 0.5 > -0.5 > new.probability_snow.corr(new.warmth)
    )
    assert np.allclose(new.filter(like="probability").sum(axis=1), 1)
    assert model.score(X, phases.phase) == pytest.approx(result["fit"])
    assert (clone(model).fit(X, phases.phase).predict(X) == new.prediction).all()

    Path("run/units/1-2.zip").unlink()
    assert cli.json("fit --resume run")["scores"] == result["scores"]


def test_the_librarys_model_refits_and_keeps_a_requirement_on_a_class(phases):
    table, demand = phases[["warmth", "noise", "phase"]], "pod:class=rain>=0.85"
    found = toolkit.fit(table, target="phase", classes=ORDER, require=demand, **QUICK)
    assert found.results["requirements"][0]["held"]
    assert found.results["chance"] >= 0.9
    assert "rps" in found.scores.index
    refitted = clone(found.model).fit(table[["warmth", "noise"]], table.phase)
    assert refitted.order_.tolist() == ORDER


def test_compare_in_time_with_a_baseline_and_a_leak(cli, phases):
    phases.assign(day=pd.date_range("2020", periods=300)).to_csv("phases.csv", index=False)
    line = "compare phases.csv --target phase --classes snow,mix,rain --baseline guess --jobs 1"
    result = cli.json(f"{line} --predictors warmth,amount --method linear/cg --by site")
    assert result["baseline"]["value"] == pytest.approx(
        cohen_kappa_score(phases.phase, phases.guess)
    )
    assert result["leaks"] == ["amount"]
    assert result["scores"]["rps_skill"]["low"] > 0.5


def test_a_class_of_two_rows_that_a_fold_lacks(phases):
    table = phases[["warmth", "noise", "phase"]].assign(day=pd.date_range("2020", periods=300))
    table.loc[[0, 1], "phase"] = "ice"
    found = toolkit.fit(table, target="phase", classes=["ice", *ORDER], fitness="gerrity", **QUICK)
    assert "1 fold of 3 had no rows of class 'ice' to learn from." in found.conclusions
    assert found.held_out.observed.tolist() == table.phase.tolist()
    assert found.held_out.probability_ice[:100].max() < 0.01

    table["phase"] = ["ice", "ice", "mix", *["snow"] * 297]
    with pytest.raises(ToolkitError, match="class ice"):
        toolkit.fit(table, target="phase", **QUICK)
