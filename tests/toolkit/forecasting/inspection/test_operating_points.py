import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import toolkit
from toolkit import Contingency, SkillClassifier, ToolkitError
from toolkit.core.fitness.thresholds import Curve


def simulated(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, rng.random(rows) < expit(X @ [2, -1, 0] - 1.5)


@pytest.fixture(scope="module")
def model():
    return SkillClassifier("csi", "ridge", random_state=0).fit(*simulated(2000, 0))


def scores(model, rows=100_000):
    X, y = simulated(rows, 99)
    t = Contingency.count(y, model.predict(X))
    return {"pod": t.hits / t.events, "far": t.false_alarms / (t.hits + t.false_alarms)}


def test_the_curve_foretells_new_rows(model):
    points = model.operating_points_
    assert points["held_out"].all()
    assert points["threshold"].is_monotonic_increasing
    assert points.loc[points["chosen"], "threshold"].tolist() == [model.threshold_]
    inside = [
        row[f"{name}_low"] <= value <= row[f"{name}_high"]
        for _, row in points[5::10].iterrows()
        for name, value in scores(model.at(threshold=row["threshold"])).items()
    ]
    assert np.mean(inside) > 0.8


def test_a_requirement_moves_it_as_a_fit_would(model):
    before = model.threshold_
    moved = model.at(require="far<=0.2", fitness="pod")
    refitted = SkillClassifier("pod", "ridge", require="far<=0.2", random_state=0)
    assert moved.threshold_ == pytest.approx(refitted.fit(*simulated(2000, 0)).threshold_, abs=0.02)
    assert moved.chance_ >= 0.9
    assert scores(moved)["far"] <= 0.2
    assert (
        model.at(require="far<=0.2", fitness="pod", confidence=None).threshold_ < moved.threshold_
    )
    assert (model.threshold_, model.require, model.chance_) == (before, None, None)
    toolkit.save(moved, "m")
    pd.testing.assert_frame_equal(toolkit.load("m").operating_points_, moved.operating_points_)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"require": "far<=0.01, pod>=0.99"}, "No rule was found"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"threshold": np.nan}, "must be a number"),
        ({"threshold": 0.5, "require": "far<=0.2"}, "not both"),
        ({"fitness": "pod"}, "alone cannot be optimised"),
    ],
)
def test_what_cannot_be_had_is_refused(model, asked, message):
    with pytest.raises(ToolkitError, match=message):
        model.at(**asked)


def test_a_curve_of_the_fitted_rows_is_labelled_and_promises_nothing(events):
    fitted = SkillClassifier("csi", "linear", "cg").fit(*events)
    assert not fitted.operating_points_["held_out"].any()
    with pytest.raises(ToolkitError, match="nothing sure"):
        fitted.at(require="far<=0.2")
    assert fitted.at(require="far<=0.2", confidence=None).chance_ is None
    promised = SkillClassifier("csi", "linear", "cg", require="far<=0.4").fit(*events)
    assert promised.operating_points_["held_out"].all()


def test_a_large_weighted_table_is_tallied_exactly_and_compactly():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=200_000), rng.uniform(0, 3, 200_000)
    events = values + rng.normal(size=len(values)) > 3
    curve = Curve.of(events, values, weights, None, 1.234, True)
    assert len(curve.steps) < 10_000
    for step in (3, curve.step_of(1.234), len(curve.thresholds) - 1):
        direct = Contingency.count(events, values >= curve.thresholds[step], weights)
        assert vars(curve.tables.at(step)) == pytest.approx(vars(direct), abs=1e-6)


def test_the_command_keeps_its_folds_curve_and_predict_moves_along_it(cli, storms):
    fit = "fit storms.csv --target hail --model linear --optimizer cg --folds 3 -o m --out run"
    held_out = cli.json(fit)["scores"]
    points = pd.read_csv("run/operating_points.csv")
    assert points["held_out"].all()
    for name in ("pod", "far", "csi", "bias"):
        assert points.loc[points["chosen"], name].item() == pytest.approx(held_out[name]["value"])

    def warnings(options):
        return cli.json(f"predict {options}")["prediction"].count("yes")

    assert warnings("m storms.csv --threshold 0.9") < warnings("m storms.csv")
    assert warnings("m storms.csv --require 'pod>=0.9'") > warnings("m storms.csv")
    moved = cli.json("explain m --require 'pod>=0.9' -o eager")
    assert moved["expected"]["pod"]["value"] > 0.9
    assert warnings("eager storms.csv") == warnings("m storms.csv --require 'pod>=0.9'")


def test_only_one_models_thresholds_label_a_diagram():
    X, y = simulated(600, 1)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    fitted = toolkit.fit(table[:300], target="y", model="ridge", folds=2)
    checked = toolkit.verify(table[300:], model=fitted.model)
    of_folds, of_model = (
        len(result.figures["performance"].axes[0].texts) for result in (fitted, checked)
    )
    assert of_model > of_folds + 2


def test_a_sharpened_linear_model_keeps_its_strict_thresholds():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(6600, 4)), columns=list("abcd"))
    table["y"] = 1.5 * table["a"] + rng.normal(size=len(table)) > 2
    past, new = table[:600], table[600:]
    model = toolkit.fit(past, target="y", model="linear", jobs=1).model
    warns = toolkit.predict(model.at(require="far<=0.3", fitness="pod"), new)["prediction"]
    assert new["y"][warns.to_numpy(bool)].mean() > 0.7


def test_the_points_allow_for_lasting_errors_as_the_scores_do():
    rng, days = np.random.default_rng(0), np.arange(900)
    x = rng.normal(size=900)
    rows = pd.DataFrame({"day": days, "x": x})
    rows["y"] = 1 * (x + rng.normal(size=900) + 1.5 * np.sin(days / 140) > 0)
    fitted = toolkit.fit(rows.sample(frac=1, random_state=0), target="y", time="day", model="ridge")
    points, far = fitted.model.operating_points_, fitted.scores.loc["far"]
    (width,) = points.query("chosen").eval("far_high - far_low")
    assert width == pytest.approx(far["high"] - far["low"], rel=0.3)


def test_the_intervals_under_a_requirement_allow_for_its_threshold():
    X, y = simulated(600, 0)
    rows = pd.DataFrame(X, columns=list("abc")).assign(y=1 * y)
    fitted = toolkit.fit(rows, target="y", model="ridge", require="far<=0.3", jobs=1)
    given = toolkit.verify(
        rows.assign(f=fitted.held_out["prediction"].to_numpy()), observed="y", forecast="f"
    )
    wide, plain = (
        r.scores.loc["pod", "high"] - r.scores.loc["pod", "low"] for r in (fitted, given)
    )
    assert wide / plain == pytest.approx(2**0.5, rel=0.1)
