"""`fit` and `compare` as functions, on simulated data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import jaccard_score
from sklearn.tree import DecisionTreeRegressor

import toolkit
from toolkit import experiment as ex

QUICK = {"target": "y", "model": "linear", "optimizer": "cg"}


def series(drift):
    """With `drift`, the level of x at which the event occurs shifts partway through."""
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 3000)
    x = rng.normal(size=len(time))
    y = x + rng.normal(0, 0.4, len(time)) > 0.4 + drift * ((time > 0.4) - 0.8)
    return pd.DataFrame({"date": pd.date_range("2010-01-01", periods=len(time)), "x": x, "y": y})


def test_under_drift_the_forward_score_leads():
    found = toolkit.fit(series(drift=2.5), **QUICK)
    forward, rows = found.results["forward"], found.held_out.dropna()
    assert forward.leads
    assert found.scores.loc["csi", "value"] < forward.same_rows.value - 0.1
    expected = jaccard_score(rows["observed"], rows["forward_prediction"])
    assert found.scores.loc["csi", "value"] == pytest.approx(expected)
    assert f"{expected:.3f}" in found.conclusions[0]
    assert found.model.forecaster_.provenance["held_out"]["csi"]["value"] == pytest.approx(expected)
    compared = toolkit.compare(series(drift=2.5), target="y", method="linear/cg")
    assert compared.ranking.loc["linear/cg"].equals(found.scores.loc["csi"])


def test_without_drift_every_row_counts():
    found = toolkit.fit(series(drift=0), **QUICK, by="year")
    rows = found.held_out
    assert not found.results["forward"].leads
    expected = jaccard_score(rows["observed"], rows["prediction"])
    assert found.scores.loc["csi", "value"] == pytest.approx(expected)
    assert found.by.index.unique("stratum").tolist() == list(range(2010, 2019))


def test_forward_predictions_know_nothing_of_later_rows():
    table = series(drift=0)
    changed = table.assign(y=table["y"] ^ (table.index >= 1800))
    before, after = (toolkit.fit(each, **QUICK).held_out[1200:2400] for each in (table, changed))
    assert before["forward_probability"][:600].equals(after["forward_probability"][:600])
    assert not before["probability"][:600].equals(after["probability"][:600])


def test_early_rows_without_events_do_not_stop_the_fit():
    table = series(drift=0)
    found = toolkit.fit(table.assign(y=table["y"] & (table.index >= 1300)), **QUICK)
    assert found.results["forward"].rows == 1200


@pytest.mark.parametrize("dated", [False, True])
def test_a_doubled_table_of_noise_has_no_skill(dated):
    rng = np.random.default_rng(1)
    once = pd.DataFrame(rng.normal(size=(200, 4))).add_prefix("x").assign(y=rng.random(200) < 0.4)
    twice = pd.concat([once, once], ignore_index=True)
    if dated:
        twice["date"] = pd.date_range("2020-01-01", periods=400)
    found = toolkit.fit(twice, target="y", fitness="hss", model="forest:count=20", folds=3)
    folds = found.held_out["fold"].to_numpy()
    assert (folds[:200] == folds[200:]).all()
    assert found.scores.loc["hss", "value"] < 0.2
    assert "keep" in found.notes[-1]


def test_a_fold_that_cannot_meet_the_requirement_is_scored_with_its_closest_rule(events):
    data = toolkit.Dataset(*events)
    estimator = toolkit.SkillClassifier("csi", "linear", "cg", require="pod>=1,far<=0")
    fold = ex.held_out_folds(data, True, 2, 0)[0]
    assert jaccard_score(data.y[fold[1]], ex.predict_fold(estimator, data, fold)) > 0.3
    table = pd.DataFrame(data.X).add_prefix("x").assign(y=data.y)
    found = toolkit.compare(table, target="y", method="linear/cg", require="pod>=1,far<=0", folds=2)
    assert found.results["table"].total == len(table)
    assert "In 2 folds, no rule of linear/cg met the requirement" in repr(found)


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("hail", lambda t: (t["hail"] == "yes") * (1 + t["noise"].abs())),
        ("hail", lambda t: t["noise"].where(t["hail"] == "yes")),
        ("hail", lambda t: t["hail"].map({"yes": "damage", "no": "calm"})),
        ("cape", lambda t: np.exp(t["cape"])),
    ],
)
def test_a_column_that_decides_the_target_is_named(storms, target, leak):
    options = QUICK | {"target": target, "folds": 2}
    assert toolkit.fit(storms, **options).results["leaks"] == []
    assert "leak: 'after'" in repr(toolkit.fit(storms.assign(after=leak(storms)), **options))


def test_compare_gives_frames_by_method(storms):
    methods, rules = ["linear/cg", "forest:count=3"], ["cape>=0.5", "noise"]
    found = toolkit.compare(
        storms, target="hail", method=methods, baseline=rules, by="region", folds=2
    )
    rule = jaccard_score(storms["hail"] == "yes", storms["cape"] >= 0.5)
    assert found.baselines.loc[("cape>=0.5", "csi"), "value"] == pytest.approx(rule)
    for method in methods:
        own = found.scores.loc[(method, "csi"), "value"]
        assert found.ranking.loc[method, "value"] == own
        gap = found.differences.loc[(method, "cape>=0.5", "csi"), "value"]
        assert gap == pytest.approx(own - rule)
        assert found.by.loc[method].index.unique("stratum").tolist() == ["coast", "north", "south"]


def test_fit_takes_objects_that_no_file_could_hold(storms):
    found = toolkit.fit(storms, target="cape", model=DecisionTreeRegressor(max_depth=2), folds=2)
    assert found.model.predict(storms.drop(columns="cape")).std() > 0


def test_fit_says_how_its_second_figure_arose_and_what_it_promises(storms):
    direct = repr(toolkit.fit(storms, **QUICK | {"target": "hail"}, folds=2))
    assert "On the data used for fitting" in direct
    found = toolkit.fit(
        storms, target="hail", model="forest:count=10", fitness="pod", require="far<=0.4", folds=2
    )
    assert "On the data used for tuning" in repr(found)
    assert f"meeting far<=0.4 is {found.model.chance_:.0%}" in repr(found)
    assert f"at or above {found.model.threshold_:.4g}" in repr(found)
