"""What is said of a saved model holds on new rows. All data is simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import toolkit
from toolkit.forecasting.encoders import helps_forward


def test_a_trend_stays_level_far_beyond_training():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020", periods=1000, freq="10D")
    table = pd.DataFrame({"date": dates, "x": rng.normal(size=1000)})
    table["y"] = np.arange(1000) / 50 + rng.normal(0, 0.1, 1000)
    model = toolkit.EnsembleRegressor("rmse", "ridge").fit(
        table[:100][["date", "x"]], table[:100]["y"]
    )
    forecast = model.predict(table[["date", "x"]])
    assert forecast[130] == pytest.approx(2.6, abs=0.1)
    assert forecast[200:] == pytest.approx(3, abs=0.15)


def test_errors_that_persist_are_seldom_taken_for_a_trend():
    rng, days = np.random.default_rng(0), np.repeat(np.arange(60.0), 6)
    found = 0
    for _ in range(300):
        weather = lfilter([1], [1, -0.7], rng.normal(size=90))[30:].repeat(6)
        found += helps_forward(days, rng.normal(size=(360, 2)), weather[:, np.newaxis])
    assert found <= 12


def test_emos_learns_every_station_and_allows_for_its_few_days():
    rng = np.random.default_rng(0)
    station, truth = np.tile(np.arange(100), 26), rng.normal(280, 4, 2600)
    X = pd.DataFrame({"station": [f"s{number}" for number in station]})
    X["nwp"] = truth + rng.normal(0, 3, 100)[station] + rng.normal(size=2600)
    model = toolkit.EnsembleRegressor("crps", "emos")
    model.fit(X[:600], truth[:600], groups=np.arange(600) // 100)
    low, median, high = model.predict_quantiles(X[600:], [0.1, 0.5, 0.9]).T
    assert (median - truth[600:]).std() < 1.5
    assert 0.76 < np.mean((low < truth[600:]) & (truth[600:] < high)) < 0.86


def test_operating_points_hold_far_from_the_fitted_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=33_000)})
    table["y"] = rng.random(len(table)) < expit(2.2 * table["x"] - 4.5)
    options = {"model": "ridge", "fitness": "pod", "require": "far<=0.4"}
    model = toolkit.fit(table[:3000], target="y", **options).model
    points, later = model.operating_points_.query("0.6 < pod < 0.95"), table[3000:]
    values = model.event_values(later[["x"]])
    biases = [(values >= threshold).sum() / later["y"].sum() for threshold in points["threshold"]]
    assert biases == pytest.approx(points["bias"].to_numpy(), rel=0.25)


def test_a_model_that_repeats_its_baseline_scores_as_it_does():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"nwp": rng.normal(size=80), "rh": rng.normal(size=80)})
    table["y"] = table["nwp"] + rng.normal(0, 0.3, 80)
    result = toolkit.fit(table, target="y", baseline="nwp", model="ridge", folds=2)
    assert result.held_out["prediction"].to_numpy() == pytest.approx(table["nwp"].to_numpy())
    assert not result.differences.loc[("nwp", "se")].any()
    assert result.results["keep_baseline"]


@pytest.mark.parametrize("label", ["dry", "wet"])
def test_a_scorer_knows_the_event_in_a_fold_of_one_class(label):
    X = np.random.default_rng(0).normal(size=(50, 1))
    y = np.where(X[:, 0] > 0.5, "wet", "dry")
    model, rows = LogisticRegression().fit(X, y), y == label
    errors = model.predict_proba(X[rows])[:, 1] - (label == "wet")
    assert toolkit.scorer("brier")(model, X[rows], y[rows]) == pytest.approx(-np.mean(errors**2))


def test_an_interval_from_a_dozen_storms_holds_in_new_ones():
    rng, storm = np.random.default_rng(0), np.repeat(np.arange(112), 15)
    held = []
    for _ in range(20):
        columns = rng.normal(size=(112, 4))[storm] + rng.normal(0, 0.5, (len(storm), 4))
        X, y = columns[:, :3], columns[:, 0] + columns[:, 3]
        model = toolkit.EnsembleRegressor("crps", "auto:members=ridge")
        model.fit(X[:180], y[:180], groups=storm[:180])
        low, high = model.predict_quantiles(X[180:], [0.1, 0.9]).T
        held.append(np.mean((low < y[180:]) & (y[180:] < high)))
    assert 0.76 < np.mean(held) < 0.84


@pytest.mark.parametrize("levels", [64, 80])
def test_a_formula_says_when_it_cannot_learn_every_level(levels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": [f"k{n}" for n in range(levels)] * 4})
    table[["x", "y"]] = rng.normal(size=(len(table), 2))
    result = toolkit.fit(table, target="y", model="formula", folds=2, time_limit=1, jobs=1)
    said = "64 commonest levels of 'kind', and takes the rest (20.0% of the rows)"
    assert (said in " ".join(result.notes)) == (levels > 64)


def seasonal(days):
    table = pd.DataFrame({"date": pd.date_range("2020", periods=days)})
    table["x"], noise = np.random.default_rng(0).normal(size=(2, days))
    return table.assign(y=8 * np.sin(2 * np.pi * np.arange(days) / 365) + table["x"] + noise)


@pytest.mark.parametrize("days", [300, 400])
def test_folds_of_about_a_year_get_the_season_as_the_saved_model_does(days):
    fitted = toolkit.fit(seasonal(days), target="y", model="ridge")
    assert fitted.scores.loc["rmse", "value"] == pytest.approx(1, abs=0.2)


def test_part_of_a_season_is_not_followed_as_a_trend():
    table = seasonal(700)[80:]  # the first 200 days fall steadily
    X, y = table[["date", "x"]], table["y"]
    model = toolkit.EnsembleRegressor("rmse", "ridge").fit(X[:200], y[:200])
    assert abs((model.predict(X) - y)[365:565].mean()) < 1


def test_dates_far_beyond_a_record_without_seasons_get_a_note(tmp_path):
    table = seasonal(400)
    toolkit.save(toolkit.fit(table[:200], target="y", model="ridge"), tmp_path / "short.model")
    model = toolkit.load(tmp_path / "short.model")
    for rows, is_noted in [(table[200:230], False), (table[200:], True)]:
        notes = toolkit.predict(model, rows).attrs["notes"]
        assert ("too few to learn the season" in " ".join(notes)) == is_noted
