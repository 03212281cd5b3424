from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.inspection import partial_dependence, permutation_importance

import toolkit
from toolkit import EnsembleRegressor, SkillClassifier

RELEASED = Path(__file__).parents[1] / "saved"
LINEAR = "--model linear --optimizer cg --folds 3"


def simulated(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["cape", "shear", "noise", "static"])
    X["cape"] = 2000 + 500 * X["cape"]
    X["region"] = rng.choice(["north", "south", "coast"], rows)
    index = (X["cape"] - 2000) / 250 - X["shear"] + 2 * (X["region"] == "coast") - 2
    return X, index, index + rng.logistic(size=rows)


KINDS = {
    "event": lambda y: (SkillClassifier("csi", "linear", "cg"), y > 0),
    "classes": lambda y: (SkillClassifier("hss", "linear", "cg"), np.digitize(y, [-2, 1])),
    "number": lambda y: (EnsembleRegressor("se", "ridge"), y),
    "range": lambda y: (EnsembleRegressor("crps", "auto:members=ridge"), y),
}


@pytest.mark.parametrize("kind", KINDS)
def test_importance_finds_the_drivers_and_clears_the_noise(kind):
    X, _, amount = simulated(1600, 0)
    model, y = KINDS[kind](amount)
    model.set_params(random_state=0).fit(X[:600], y[:600])
    found = toolkit.explain(model, X[600:], y[600:])
    assert found.importance.index[0] == "cape"
    assert (found.importance.loc[["cape", "shear", "region"], "low"] > 0).all()
    noise = found.importance.loc[["noise", "static"]]
    assert (noise["low"] <= 0).all()
    assert noise["value"].abs().max() < 0.03 * found.importance["value"].max()
    assert set(found.responses["predictor"]) == set(X)
    assert {"importance", "responses"} <= set(found.figures)
    assert toolkit.drivers(model, X).abs().mean().idxmax() == "cape"


def test_importance_and_responses_agree_with_scikit_learn():
    X, _, y = simulated(3000, 1)
    model = EnsembleRegressor("se", "ridge").fit(X[:500], y[:500])
    found = toolkit.explain(model, X[500:], y[500:])
    theirs = permutation_importance(model, X[500:], y[500:], n_repeats=3, random_state=0)
    np.testing.assert_allclose(
        found.importance["value"][X.columns], theirs.importances_mean, 0.15, 0.03
    )
    own = found.responses.query("predictor == 'cape'")
    curve = partial_dependence(model, X, ["cape"], custom_values={"cape": own["at"].astype(float)})
    np.testing.assert_allclose(np.diff(own["value"]), np.diff(curve["average"][0]), 1e-6)


def test_groups_widen_the_interval_and_members_count_as_one():
    rng, days = np.random.default_rng(2), np.repeat(np.arange(30), 40)
    truth = rng.normal(size=30)[days]
    X = pd.DataFrame({f"m{k}": truth + rng.normal(0, 0.2, 1200) for k in range(4)})
    X["other"], y = rng.normal(size=1200), truth + rng.normal(0, 0.5, 30)[days]
    model = EnsembleRegressor("se", "ridge", ensemble="m*").fit(X[::2], y[::2])
    alone, grouped = (
        toolkit.explain(model, X[1::2], y[1::2], groups=groups).importance
        for groups in (None, days[1::2])
    )
    assert list(alone.index) == ["ensemble (m0 to m3)", "other"]
    assert np.ptp(grouped.iloc[0]) > 2 * np.ptp(alone.iloc[0])


def test_the_equation_is_in_real_units():
    X, _, y = simulated(500, 3)
    X.loc[::10, "shear"] = np.nan
    model = SkillClassifier("csi", "linear", "cg").fit(X, y > 0)
    found = toolkit.explain(model)
    terms = X.drop(columns="region").fillna(X["shear"].mean())
    terms["(intercept)"], terms["[shear is missing]"] = 1, X["shear"].isna()
    for level in X["region"].unique():
        terms[f"[region is {level!r}]"] = X["region"] == level
    log_odds = terms.astype(float) @ found.coefficients["log-odds"]
    np.testing.assert_allclose(expit(log_odds), model.predict_proba(X)[:, 1])
    assert found.equation.startswith("log-odds = ")
    assert found.predictors.loc["cape", "high"] == X["cape"].max()


def test_drivers_of_a_line_are_its_terms_whatever_else_is_in_the_file():
    X, _, y = simulated(401, 4)
    model = EnsembleRegressor("se", "linear", "cg").fit(X, y)
    slope = toolkit.explain(model).coefficients.loc["cape", "prediction"]
    effects = toolkit.drivers(model, X)
    np.testing.assert_allclose(effects["cape"], slope * (X["cape"] - X["cape"].median()), atol=1e-9)
    pd.testing.assert_frame_equal(toolkit.drivers(model, X[7:8]), effects[7:8])


def test_the_hash_follows_the_data_and_own_rows_are_labelled():
    X, _, y = simulated(200, 5)
    X["day"] = pd.date_range("2001-03-04", periods=200, freq="3D")
    first, same, other = (
        EnsembleRegressor("se", "ridge").fit(each, y)
        for each in (X, X.astype({"region": "category"}), X.assign(noise=0.0))
    )
    assert (
        first.forecaster_.provenance["hash"]
        == same.forecaster_.provenance["hash"]
        != other.forecaster_.provenance["hash"]
    )
    assert first.forecaster_.provenance["period"] == ["2001-03-04", "2002-10-22"]
    assert "in-sample" in toolkit.explain(first, X, y).conclusions[-1]
    assert "in-sample" not in toolkit.explain(other, X, y).conclusions[-1]


def test_the_commands(cli, storms):
    storms.assign(date=pd.date_range("2020-01-01", periods=400)).to_csv("s.csv", index=False)
    fitted = cli.json(f"fit s.csv --target hail {LINEAR} -o m --out fit")
    assert list(fitted["importance"])[:2] == ["cape", "shear"]
    assert fitted["importance"]["noise"]["low"] <= 0 <= fitted["importance"]["noise"]["high"]
    alone = cli.json("explain m")
    assert alone["model"]["training period"] == "2020-01-01 to 2021-02-03"
    assert alone["expected"]["csi"] == fitted["scores"]["csi"]
    assert cli.json("explain m s.csv")["importance"] == alone["importance"] == fitted["importance"]

    pd.read_csv("s.csv")[::2].to_csv("half.csv", index=False)
    assert cli.json("explain m half.csv --out half")["importance"] != fitted["importance"]
    assert Path("half/responses.png").exists()
    cli.ok("predict m half.csv --drivers 2 -o p.csv")
    rows = pd.read_csv("p.csv")
    assert rows["driver_1"].mode()[0] == "cape"
    assert (rows["effect_1"].abs() >= rows["effect_2"].abs()).all()
    assert "no column 'hail'" in cli.error(f"explain m {_without(pd.read_csv('s.csv'), 'hail')}")


def _without(table, column):
    table.drop(columns=column).to_csv("less.csv", index=False)
    return "less.csv"


def test_classes_are_matched_by_label_when_one_is_absent(cli, storms):
    storms["kind"] = np.select([storms["cape"] > 0.5, storms["shear"] > 0], ["b", "c"], "a")
    storms.to_csv("s.csv", index=False)
    cli.ok(f"fit s.csv --target kind --drop hail {LINEAR} -o m")
    storms.query("kind != 'a'").to_csv("new.csv", index=False)
    assert cli.json("verify new.csv --model m")["scores"]["frc"]["value"] > 0.9
    assert next(iter(cli.json("explain m new.csv")["importance"])) == "cape"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.model")), ids=lambda path: path.stem)
def test_a_released_model_is_explained_from_what_it_holds(path):
    model = toolkit.load(path)
    X = pd.read_csv(RELEASED / "cases.csv")[list(model.feature_names_in_)]
    found = toolkit.explain(path, X, model.predict(X))
    assert "SHA-256 of the data" not in found.facts
    assert set(found.importance.index) == set(found.predictors.index) == set(X)
    assert np.isfinite(toolkit.drivers(model, X)).all(axis=None)
    assert not hasattr(model, "operating_points_")


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_as_groups_give_one_interval_from_a_column_or_an_array(as_text):
    rng = np.random.default_rng(4)
    drifting = pd.DataFrame(rng.normal(size=(1200, 2))).ewm(span=40).mean().to_numpy()
    X, y = pd.DataFrame({"x": drifting[:, 0]}), drifting.sum(axis=1)
    model = toolkit.fit(X.assign(y=y)[:400], target="y", model="ridge").model
    X, y, days = X[400:], y[400:], pd.date_range("2020-01-01", periods=800)
    days = days.strftime("%Y-%m-%d") if as_text else days
    from_column = toolkit.explain(model, X.assign(y=y, day=days), groups="day").importance
    from_array = toolkit.explain(model, X, y, groups=days).importance
    pd.testing.assert_frame_equal(from_array, from_column)
    with pytest.raises(toolkit.ToolkitError, match="is an array"):
        toolkit.explain(model, X, y, groups="day")
