"""A model forecasts what its score asks for, within the target's real bounds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import toolkit
from toolkit import EnsembleRegressor, ToolkitError


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize("model", ["ridge", "boosted-trees", "forest:count=20", "bagged-ols"])
@pytest.mark.parametrize("level", [0.2, 0.9])
def test_a_quantile_is_forecast_by_any_model(rng, model, level):
    X = rng.normal(size=(2000, 2))
    y = X[:, 0] + rng.normal(size=2000)
    fitted = EnsembleRegressor(f"pinball:q={level}", model, random_state=0).fit(X[:800], y[:800])
    assert np.mean(y[800:] <= fitted.predict(X[800:])) == pytest.approx(level, abs=0.06)


def test_a_plain_function_is_optimised_in_the_direction_of_a_perfect_forecast(numbers):
    X, y = numbers

    def nse(errors):
        return 1 - errors.mean_square / y.var()

    assert EnsembleRegressor(nse, "linear", random_state=0).fit(X, y).score(X, y) > 0.8


def test_a_target_that_merely_stayed_positive_has_no_floor(rng):
    x = rng.normal(18, 4, (300, 1))
    model = EnsembleRegressor(model="ridge", random_state=0).fit(
        x, x[:, 0] + rng.normal(0, 0.2, 300)
    )
    assert model.predict([[-6]])[0] == pytest.approx(-6, abs=0.5)
    assert model.set_params(bounds=(0, None)).fit(x, x[:, 0]).predict([[-6]])[0] == 0
    with pytest.raises(ToolkitError, match="outside the bounds"):
        model.set_params(bounds=(0, 20)).fit(x, x[:, 0])


def test_the_printed_formula_has_the_bounds(rng):
    X = pd.DataFrame({"a": rng.normal(size=400)})
    model = EnsembleRegressor(
        model="formula:size=1,generations=3,primitives=linear", random_state=0
    )
    model.fit(X, np.clip(5 + 4 * X["a"], 0, 8))
    names = {"fill": lambda x, _: x, "max": np.maximum, "min": np.minimum, "a": X["a"]}
    assert model.formula_.startswith("min(max(")
    np.testing.assert_allclose(eval(model.formula_, names), model.predict(X))


def test_a_distribution_has_the_point_mass_at_its_ceiling(rng):
    X = rng.normal(size=(1600, 1))
    y = np.clip(95 + 30 * X[:, 0] + 15 * rng.normal(size=1600), 0, 100).round()
    model = EnsembleRegressor("crps", "auto:members=ridge", random_state=0).fit(X[:600], y[:600])
    overcast, more = model.predict_exceedance(X[600:], [99.5, 100]).mean(axis=0)
    assert more == 0
    assert overcast == pytest.approx((y[600:] == 100).mean(), abs=0.04)


@pytest.mark.parametrize(("model", "count"), [("auto", 6), ("auto", 25), ("forest", 5)])
def test_an_unseen_station_is_a_typical_one(rng, model, count):
    station = rng.integers(count, size=700)
    X = pd.DataFrame({"station": [f"s{each}" for each in station], "x": rng.normal(size=700)})
    y = rng.normal(20, 4, count)[station] + X["x"] + rng.normal(0, 0.3, 700)
    fitted = EnsembleRegressor(model=model, random_state=0).fit(X, y)
    new = fitted.predict(pd.DataFrame({"station": ["new"], "x": [0.0]}))[0]
    assert new == pytest.approx(y.mean(), abs=1)


def test_numbered_classes_have_no_order_unless_the_score_needs_one():
    X, y = make_blobs(240, centers=[(0, 0), (8, 0), (4, 7)], random_state=0)
    model = toolkit.SkillClassifier("hss", "linear", random_state=0)
    assert (model.fit(X, y).predict(X) == y).mean() > 0.97
