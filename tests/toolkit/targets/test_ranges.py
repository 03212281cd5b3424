import numpy as np
import pandas as pd
import pytest
import scores
import xarray as xr
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss

import toolkit
from toolkit import EnsembleRegressor, Errors, Quantiles, SkillClassifier, ToolkitError, configure

QUICK = "auto:members=ridge"


def widening(rows, seed=0):
    """Simulated: normal, around the first column and as wide as the second says."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    truth = stats.norm(2 * X[:, 0], np.exp(X[:, 1] / 2))
    return X, truth.rvs(random_state=rng), truth


def rain(rows, seed=0):
    X, y, truth = widening(rows, seed)
    return X, np.maximum(y, 0) ** 2, truth


def skewed(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return X[:, :2], np.exp(X[:, 0] + X[:, 2])


def test_the_scores_agree_with_other_libraries():
    rng = np.random.default_rng(0)
    seen, members = rng.normal(size=50), np.sort(rng.normal(size=(50, 8)))
    pinball = configure("fitness", "pinball:q=0.9")(Errors(seen, members[:, 6]))
    assert pinball == pytest.approx(mean_pinball_loss(seen, members[:, 6], alpha=0.9))
    expected = scores.probability.crps_for_ensemble(
        xr.DataArray(members, dims=["row", "member"]), xr.DataArray(seen, dims="row"), "member"
    )
    crps = configure("fitness", "crps")(Quantiles(seen, members, levels=(np.arange(8) + 0.5) / 8))
    assert crps == pytest.approx(float(expected))


def test_a_range_is_near_the_true_one_and_is_saved_whole():
    (X, y, _), (new, seen, truth) = widening(1500), widening(4000, seed=1)
    fitted = EnsembleRegressor("crps", random_state=0).fit(X, y)
    quantiles = fitted.predict_quantiles(new, np.linspace(0.0005, 0.9995, 300))
    assert (np.diff(quantiles) >= 0).all()
    low, median, high = fitted.predict_quantiles(new, [0.1, 0.5, 0.9]).T
    np.testing.assert_array_equal(fitted.predict(new), median)
    assert np.mean((low <= seen) & (seen <= high)) == pytest.approx(0.8, abs=0.03)
    assert np.corrcoef(high - low, truth.std())[0, 1] > 0.9
    best = configure("fitness", "crps")(Quantiles(seen, truth.ppf(toolkit.LEVELS[:, None]).T))
    assert best < -fitted.score(new, seen) < 1.03 * best
    assert np.abs(fitted.predict_exceedance(new, [1])[:, 0] - truth.sf(1)).mean() < 0.025
    assert fitted.predict_exceedance(new[:1], high[:1])[0, 0] == pytest.approx(0.1)
    toolkit.save(fitted, "model")
    again = toolkit.load("model").predict_quantiles(new[:9], 0.9)
    np.testing.assert_allclose(again[:, 0], high[:9])


def test_rain_keeps_its_lump_at_zero():
    (X, y, _), (new, seen, truth) = rain(1500), rain(4000, seed=1)
    fitted = EnsembleRegressor("crps", QUICK, random_state=0).fit(X, y)
    quantiles = fitted.predict_quantiles(new, toolkit.LEVELS)
    assert quantiles.min() == 0
    assert np.mean(quantiles == 0) == pytest.approx(np.mean(seen == 0), abs=0.03)
    below, wet, flood = fitted.predict_exceedance(new, [-1, 0, 1e6]).T
    assert (below.min(), flood.max()) == (1, 0)
    assert np.abs(wet - truth.sf(0)).mean() < 0.07


@pytest.mark.parametrize("model", ["linear", QUICK])
def test_no_forecast_is_below_where_the_target_piles_up(model):
    X, y, _ = rain(300)
    assert EnsembleRegressor(model=model, random_state=0).fit(X, y).predict(X).min() == 0
    assert EnsembleRegressor(model=model, random_state=0).fit(X, y - 0.01).predict(X).min() == -0.01


@pytest.mark.parametrize("level", [0.1, 0.9])
def test_pinball_forecasts_its_quantile(level):
    (X, y, _), (new, seen, _) = widening(1000), widening(4000, seed=1)
    fitted = EnsembleRegressor(f"pinball:q={level}", QUICK, random_state=0).fit(X, y)
    assert np.mean(seen <= fitted.predict(new)) == pytest.approx(level, abs=0.03)
    np.testing.assert_allclose(
        fitted.member_predictions(new) @ fitted.weights_, fitted.predict(new)
    )


def dear_shortfall(e):
    return e.mean(np.where(e.residuals > 0, e.residuals, -4 * e.residuals))


@pytest.mark.parametrize(
    ("fitness", "level", "power"), [("mae", 0.5, 0), ("mape", 0.5, -1), (dear_shortfall, 0.8, 0)]
)
def test_on_a_skewed_target_it_beats_boosting_on_the_same_loss(fitness, level, power):
    (X, y), (new, seen) = skewed(1000), skewed(10_000, seed=1)
    fitted = EnsembleRegressor(fitness, QUICK, random_state=0).fit(X, y)
    peer = HistGradientBoostingRegressor(loss="quantile", quantile=level).fit(X, y, y**power)
    assert -fitted.score(new, seen) < fitted.forecaster_.objective().fitness(
        Errors(seen, peer.predict(new))
    )


def test_mape_does_not_lose_to_always_forecasting_zero():
    X, y, _ = rain(600)
    assert -EnsembleRegressor("mape", QUICK, random_state=0).fit(X, y).score(X, y) < 1.02


def test_exact_weights_for_a_quantile_beat_every_point_of_a_grid():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    members = y[:, None] + rng.normal([-1, 2], 0.5, (300, 2))
    fitted = EnsembleRegressor("pinball:q=0.8", "blend", "exact").fit(members, y)
    grid = [mean_pinball_loss(y, members @ [w, 1 - w], alpha=0.8) for w in np.linspace(0, 1, 501)]
    assert min(grid) - 1e-4 < fitted.result_.value <= min(grid) + 1e-12


def test_a_blend_corrects_biases_unless_a_weighting_is_named():
    rng = np.random.default_rng(0)
    y = rng.normal(280, 5, 2000)
    members = y[:, None] + rng.normal([-0.5, -3], [2, 1], (2000, 2))
    fitted = EnsembleRegressor(model="blend").fit(members, y)
    assert fitted.weights_ == pytest.approx([0.2, 0.8], abs=0.03)
    assert fitted.predict(members).mean() == pytest.approx(y.mean())
    plain = EnsembleRegressor(model="blend", optimizer="exact").fit(members, y)
    np.testing.assert_allclose(plain.predict(members), members @ plain.weights_)


def test_an_ensembles_members_are_alike_and_one_may_be_missing():
    rng = np.random.default_rng(0)
    centre, width = rng.normal(0, 3, 800), rng.uniform(0.2, 2, 800)
    cases = rng.normal(centre, width, (13, 800)).T
    X = pd.DataFrame(cases[:, 1:]).add_prefix("P").assign(other=rng.normal(size=800))
    fitted = EnsembleRegressor("crps", QUICK, random_state=0, ensemble="p*").fit(X, cases[:, 0])
    toolkit.save(fitted, "model")
    low, high = toolkit.load("model").predict_quantiles(X, [0.1, 0.9]).T
    assert np.corrcoef(high - low, width)[0, 1] > 0.7
    swapped = X.assign(P0=X["P5"], P5=X["P0"])
    np.testing.assert_array_equal(fitted.predict(swapped), fitted.predict(X))
    assert np.abs(fitted.predict(X.assign(P0=np.nan)) - fitted.predict(X)).mean() < 0.15
    classifier = SkillClassifier(model="ridge", ensemble=list(range(12)), random_state=0)
    assert classifier.fit(X.values, cases[:, 0] > 1).score(X.values, cases[:, 0] > 1) > 0.7
    with pytest.raises(ToolkitError, match="'Q1' is not among"):
        classifier.set_params(ensemble=["P1", "Q1"]).fit(X, cases[:, 0] > 1)


@pytest.mark.parametrize("y", [np.zeros(12), np.arange(12) % 2, np.arange(12.0)])
def test_tiny_and_constant_targets_still_get_a_range(y):
    X = np.arange(12.0)[:, None]
    quantiles = EnsembleRegressor("crps", random_state=0).fit(X, y).predict_quantiles(X, [0.2, 0.8])
    assert ((y.min() - 2 <= quantiles) & (quantiles <= y.max() + 2)).all()


def test_what_cannot_work_is_refused(numbers):
    assert not hasattr(EnsembleRegressor(), "predict_quantiles")
    with pytest.raises(ToolkitError, match="q must be"):
        EnsembleRegressor("pinball:q=90").fit(*numbers)
    with pytest.raises(ToolkitError, match="'range'"):
        EnsembleRegressor("crps", "linear").fit(*numbers)
    with pytest.raises(ToolkitError, match="below 1"):
        EnsembleRegressor("crps", QUICK).fit(*numbers).predict_quantiles(numbers[0], [10, 90])
