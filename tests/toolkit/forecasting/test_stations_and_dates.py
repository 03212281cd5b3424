from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import EnsembleRegressor, SkillClassifier, ToolkitError

QUICK = "auto:members=ridge+forest:count=10"


def stations(rows, seed=0):
    """Simulated: 400 stations, each with a bias of its own."""
    rng = np.random.default_rng(seed)
    station, x = rng.integers(400, size=rows), rng.normal(size=rows)
    truth = x + np.random.default_rng(99).normal(size=400)[station]
    return pd.DataFrame({"station_id": station + 70_000, "x": x}), truth + rng.normal(0, 0.5, rows)


def hours(rows=3000, step="7h"):
    return pd.DataFrame({"when": pd.date_range("2019-01-01", periods=rows, freq=step)})


def regressor(model="ridge"):
    return EnsembleRegressor(model=model, random_state=0)


@pytest.mark.parametrize("model", [QUICK, "linear", "bagged-ols"])
def test_every_station_is_learned_and_an_unseen_one_is_average(model):
    (X, y), (new, seen) = stations(4000), stations(2000, seed=1)
    toolkit.save(regressor(model).fit(X, y), "model")
    fitted = toolkit.load("model")
    assert -fitted.score(new, seen) < 0.58
    as_text = new.assign(station_id=new["station_id"].map("{:06}".format))
    np.testing.assert_array_equal(fitted.predict(as_text), fitted.predict(new))
    assert np.abs(fitted.predict(new.assign(station_id=5)) - new["x"]).mean() < 0.3


@pytest.mark.parametrize(("fitness", "cuts"), [("hss", [0]), ("gerrity", [-1, 1])])
def test_stations_serve_events_and_classes(fitness, cuts):
    (X, y), (new, seen) = stations(4000), stations(2000, seed=1)
    scores = [
        SkillClassifier(fitness, "ridge", random_state=0)
        .fit(X[columns], np.digitize(y, cuts))
        .score(new[columns], np.digitize(seen, cuts))
        for columns in (["x"], ["x", "station_id"])
    ]
    assert scores[1] > scores[0] + 0.2


@dataclass(frozen=True)
class Witness(toolkit.Learner):
    name = "witness"
    seen = []  # noqa: RUF012

    def fit(self, task):
        self.seen.append(task)
        return {}

    def predict(self, state, X):
        return X[:, 1]


def test_no_fold_sees_the_targets_of_its_held_out_groups():
    (X, y), groups = stations(2000), np.arange(2000) // 20
    Witness.seen.clear()
    toolkit.register(Witness)
    committee = regressor("auto:members=witness").set_params(n_jobs=1)
    committee.fit(X, y, groups=groups)
    before = Witness.seen[0]
    held_out = np.isin(groups, before.validation.groups)
    committee.fit(X, np.where(held_out, y[::-1], y), groups=groups)
    after = Witness.seen[5]
    for one, other in ((before, after), (before.validation, after.validation)):
        assert np.corrcoef(one.X[:, 1], other.X[:, 1])[0, 1] > 0.9999


def test_many_levels_of_noise_make_few_features_and_no_skill():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(60, size=(1000, 10))).map("level {}".format)
    fitted = SkillClassifier("hss", QUICK, random_state=0).fit(X, rng.integers(2, size=1000))
    assert sum(len(each.features) for each in fitted.forecaster_.encoding) == 10
    assert fitted.result_.value < 0.1


@pytest.mark.parametrize(
    "written",
    [
        lambda when: when,
        lambda when: when.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda when: when.dt.to_period("h"),
        lambda when: when.astype(str),
        lambda when: when.dt.strftime("%d/%m/%Y %H:%M"),
        lambda when: when.astype(object),
    ],
)
def test_season_and_hour_are_learned_from_any_form_of_date(written):
    X = hours()
    when = X["when"].dt
    y = 3 * np.cos(2 * np.pi * when.day_of_year / 365.25) + np.sin(2 * np.pi * when.hour / 24)
    toolkit.save(regressor().fit(X[:2000].apply(written), y[:2000]), "model")
    assert -toolkit.load("model").score(X[2000:].apply(written), y[2000:]) < 0.05


def test_the_weekday_is_learned():
    X = hours(700, "D")
    y = X["when"].dt.day_of_week >= 5
    assert SkillClassifier(model="forest", random_state=0).fit(X[:500], y[:500]).score(X, y) > 0.95


def test_a_trend_is_used_only_where_it_helps_forward():
    X, rng = hours(), np.random.default_rng(0)
    X["x"], noise, years = rng.normal(size=3000), rng.normal(0, 0.3, 3000), np.arange(3000) / 1250
    rising, selected = X["x"] + years + noise, X["x"] + 2 * (years < 0.3) + noise
    assert -regressor().fit(X[:2000], rising[:2000]).score(X[2000:], rising[2000:]) < 0.35
    assert "trend" not in regressor().fit(X, selected).forecaster_.encoding[0].parts


def test_a_model_gets_no_credit_for_memorising_days():
    X = hours(400, "D").loc[np.repeat(np.arange(400), 6)]
    X["x"] = np.random.default_rng(1).normal(size=len(X))
    y = np.repeat(np.random.default_rng(0).integers(2, size=400), 6)
    assert SkillClassifier("hss", "forest", random_state=0).fit(X, y).result_.value < 0.2


def test_an_ambiguous_date_is_refused():
    X = pd.DataFrame({"when": [f"0{day}/02/2024" for day in range(1, 10)], "x": range(9)})
    with pytest.raises(ToolkitError, match=r"'when'.*day or the month"):
        regressor().fit(X, X["x"])
