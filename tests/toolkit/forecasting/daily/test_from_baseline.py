"""A model keeps a baseline that it cannot beat, and leaves one that it can."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import brier_score_loss, log_loss

import toolkit

QUICK = {"target": "y", "predictors": "a,b", "model": "auto:members=ridge", "folds": 2}
LEVELS = [0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98]
KINDS = {
    "event": {"event": ">=1", "baseline": "mean>=0.7"},
    "probability": {"event": ">=1", "baseline": "p2", "fitness": "brier"},
    "classes": {"classes": "-1,1", "baseline": "mean"},
    "number": {"baseline": "mean"},
    "distribution": {"baseline": "quantile_*", "fitness": "crps"},
}


def simulated(is_best, rows=500):
    """The best baseline knows the signal, and the other is as realistic but unrelated."""
    a, b, other, noise = np.random.default_rng(0).normal(size=(4, rows))
    signal = 1.5 * a + b
    mean = signal if is_best else 1.8 * other
    table = pd.DataFrame(
        {"a": a, "b": b, "mean": mean, "p2": norm.sf(1, mean), "y": signal + noise}
    )
    return table.assign(**{f"quantile_{each}": norm.ppf(each, mean) for each in LEVELS})


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_baseline_is_kept(kind):
    table = simulated(is_best=True)
    fitted = toolkit.fit(table, **QUICK | KINDS[kind])
    assert "paired difference" in fitted.report.summary[1]
    assert "Keep the baseline" in " ".join(fitted.report.summary)
    toolkit.save(fitted.model, "m.model")
    found = toolkit.predict("m.model", table, probability=kind == "probability")
    expected = {
        "event": table["mean"] >= 0.7,
        "probability": table["p2"],
        "classes": np.digitize(table["mean"], [-1, 1]),
    }.get(kind, table["mean"])
    np.testing.assert_allclose(found.get("probability", found["prediction"]), expected, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_useless_baseline_is_left(kind):
    table = simulated(is_best=False)
    fitted, without = (
        toolkit.fit(table, **QUICK | KINDS[kind] | own) for own in ({}, {"baseline": None})
    )
    assert fitted.report.results["keep_baseline"] is False
    assert fitted.scores["value"].iloc[0] == pytest.approx(
        without.scores["value"].iloc[0], rel=0.05
    )


def test_the_advice_to_keep_the_baseline_agrees_with_the_saved_model():
    kept = set()
    for seed in range(8):
        a, b, noise = np.random.default_rng(seed).normal(size=(3, 400))
        table = pd.DataFrame({"a": a, "b": 3 * b, "y": 3 * b + a / 4 + noise})
        table["date"] = pd.date_range("2020", periods=400)
        fitted = toolkit.fit(table, target="y", baseline="b", model="ridge", folds=2)
        is_kept = np.allclose(fitted.model.predict(table), table["b"])
        assert ("Keep the baseline" in str(fitted)) == fitted.results["keep_baseline"] == is_kept
        kept.add(is_kept)
    assert kept == {True, False}


def test_a_row_without_its_baseline_is_marked_and_a_model_is_explained():
    table = simulated(is_best=True).assign(y=lambda t: t["y"] + 3)
    model = toolkit.fit(table, **QUICK, baseline="mean").model
    assert (model.predict(table) - table["mean"]).mean() == pytest.approx(3, abs=0.2)
    found = toolkit.predict(model, table[:2].assign(mean=[np.nan, 1]), drivers=1)
    assert found["caution"].fillna("").tolist() == ["the baseline has no forecast", ""]
    assert "mean" in repr(toolkit.explain(model, table))


@pytest.mark.parametrize(
    ("name", "reference"), [("brier", brier_score_loss), ("log_loss", log_loss)]
)
def test_probabilities_are_fitted_and_scored(name, reference):
    table = simulated(is_best=True, rows=1500)
    fitted = toolkit.fit(table, **QUICK, event=">=1", fitness=name)
    held = fitted.held_out
    assert fitted.scores.loc[name, "value"] == pytest.approx(
        reference(held["observed"], held["probability"])
    )
    assert (held["probability"] - table["p2"]).abs().mean() < 0.03


def test_an_ensemble_forecasts_an_event_by_its_share_of_members(network):
    rows = network.assign(m3=network["m3"].mask(network.index % 5 == 0), rate=0.3)
    members, is_cold = rows.filter(regex=r"m\d"), rows["obs"] < 8
    expected = brier_score_loss(is_cold, (members < 8).sum(axis=1) / members.count(axis=1))
    common = {"observed": "obs", "event": "<8"}
    found = toolkit.verify(rows, forecast="m1,m2,m3", **common)
    assert found.scores.loc["brier", "value"] == pytest.approx(expected)
    found = toolkit.verify(rows, forecast="rate", baseline="m*", fitness="brier", **common)
    assert found.baselines.xs("brier", level=1)["value"].item() == pytest.approx(expected)


def test_held_out_probabilities_beside_a_kept_rule_have_not_seen_their_outcomes():
    options = QUICK | KINDS["event"] | {"model": "forest:count=20", "predictors": "a,b"}
    table = simulated(is_best=True)
    table["mean"] = table["mean"].round()
    fitted = toolkit.fit(table, **options | {"baseline": "mean>=1"})
    assert fitted.held_out["prediction"].tolist() == (table["mean"] >= 1).tolist()
    seen = table["y"] >= 1
    in_sample = fitted.model.predict_proba(table)[:, 1]
    assert not np.allclose(fitted.held_out["probability"], in_sample)
    assert fitted.scores.loc["brier", "value"] > 0.95 * brier_score_loss(seen, table["p2"])


@pytest.mark.parametrize("baseline", ["mean", "p2"])
def test_the_rows_of_a_kept_baseline_give_the_scores_that_are_reported(baseline):
    table = simulated(is_best=True)
    fitted = toolkit.fit(table, **QUICK, event=">=1", baseline=baseline)
    held, own = fitted.held_out, fitted.baselines["value"][baseline]
    warned, seen = held["prediction"] == 1, held["observed"] == 1
    assert (warned != (fitted.model.predict(table) == 1)).any()  # whose cut has seen these rows
    assert (warned & seen).sum() / (warned | seen).sum() == pytest.approx(own["csi"])
    assert fitted.scores.loc["csi", "value"] == pytest.approx(own["csi"])
    assert warned.equals(held["margin"] >= 0)
    if baseline == "p2":
        assert fitted.scores.loc["brier", "value"] == pytest.approx(own["brier"])
        np.testing.assert_allclose(fitted.model.predict_proba(table)[:, 1], table["p2"])


@pytest.mark.parametrize(("sign", "side"), [(1, "above"), (-1, "below")])
def test_a_kept_baseline_states_its_cut_in_its_own_units(sign, side):
    table = simulated(is_best=True).assign(k=lambda rows: 40 + sign * 10 * rows["mean"])
    fitted = toolkit.fit(table, **QUICK, event=">=1", baseline="k")
    (sentence,) = (text for text in fitted.conclusions if text.startswith("It warns where 'k'"))
    assert sentence.endswith(f"or {side}.")
    warns = toolkit.predict(fitted.model, table)["prediction"]
    expected = sign * table["k"] >= sign * float(sentence.split()[5])
    assert (warns != expected).sum() <= 1  # the sentence rounds
