"""Which way an event runs, and what a column of forecasts is taken for."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, jaccard_score

import toolkit
from toolkit import ToolkitError

ROWS = 600


def verify(table, **options):
    return toolkit.verify(table, **{"observed": "obs", "forecast": "fc"} | options)


def csi(found):
    return found.scores.loc["csi", "value"]


def baseline_csi(found, name):
    return found.baselines.loc[(name, "csi"), "value"]


@pytest.fixture
def frost():
    rng = np.random.default_rng(0)
    obs = rng.normal(3, 5, ROWS)
    fc, yesterday = (obs + rng.normal(0, error, ROWS) for error in (2, 3))
    chance = 1 / (1 + np.exp(fc))
    columns = {"obs": obs, "fc": fc, "yesterday": yesterday, "p": chance, "kelvin": fc + 273.15}
    return pd.DataFrame(columns).round(2)


@pytest.fixture
def rain():
    """Millimetres, with a forecast of the amount and a reliable one of the chance of any."""
    rng = np.random.default_rng(1)
    chance = rng.beta(0.8, 1.6, ROWS)
    obs = (rng.random(ROWS) < chance) * (0.3 + rng.gamma(1, 3, ROWS))
    amount = obs * rng.lognormal(0, 0.4, ROWS) + rng.gamma(0.3, 1, ROWS)
    return pd.DataFrame({"obs": obs, "fc": amount, "p": chance})


@pytest.mark.parametrize(
    ("event", "threshold"),
    [("<0", 0), ("<0", None), ("<=0", 0), (">20", 20), (">=20", 20), ("<0", "<0"), ("<0", "≤-1")],
)
def test_a_perfect_forecast_scores_one(event, threshold):
    degrees = np.arange(-10.0, 31)
    table = pd.DataFrame({"obs": degrees, "fc": degrees})
    assert csi(verify(table, event=event, threshold=threshold)) == 1


def test_a_baseline_of_the_same_quantity_is_cut_like_the_forecast(frost):
    found = verify(frost, event="<0", threshold=0, baseline=["yesterday", "yesterday<2"])
    froze = frost["obs"] < 0
    assert csi(found) == pytest.approx(jaccard_score(froze, frost["fc"] < 0))
    for name, limit in (("yesterday", 0), ("yesterday<2", 2)):
        expected = jaccard_score(froze, frost["yesterday"] < limit)
        assert baseline_csi(found, name) == pytest.approx(expected)
        gap = found.differences.loc[(name, "csi"), "value"]
        assert gap == pytest.approx(csi(found) - expected)


def test_a_probability_of_a_below_event_is_cut_at_or_above(frost):
    for column, limit in ((frost["p"], 0.5), (100 * frost["p"], 50)):
        found = verify(frost.assign(fc=column), event="<0", threshold=limit)
        assert csi(found) == pytest.approx(jaccard_score(frost["obs"] < 0, frost["p"] >= 0.5))


@pytest.mark.parametrize(
    ("forecast", "threshold", "baseline"),
    [("p", 0.5, "yesterday"), ("fc", 0, "kelvin"), ("fc", 0, "p")],
)
def test_a_baseline_on_another_scale_gets_its_own_threshold(frost, forecast, threshold, baseline):
    found = verify(frost, event="<0", forecast=forecast, threshold=threshold, baseline=baseline)
    assert found.results["baseline"]["threshold_is_fitted"]
    assert baseline_csi(found, baseline) == csi(verify(frost, event="<0", forecast=baseline)) > 0.5


def test_an_index_of_about_the_observed_size_is_still_on_another_scale():
    hail = pd.read_csv(files("toolkit_plugins.datasets") / "data" / "hail.csv")
    noise = np.random.default_rng(0).normal(0, 0.6, len(hail))
    table = pd.DataFrame(
        {"obs": hail["REPORT"], "fc": hail["REPORT"] + noise, "SHIP": hail["SHIP"]}
    )
    found = verify(table, event=">=2", threshold=2, baseline="SHIP")
    assert found.results["baseline"]["threshold_is_fitted"]


def test_a_fitted_threshold_finds_its_direction(frost):
    table = frost.assign(obs=frost["obs"] < 0)
    found = verify(table)
    assert found.results["comparison"] == "<="
    assert csi(found) == toolkit.best_threshold(table["obs"], -table["fc"]).value
    compared = toolkit.compare(
        table, target="obs", method="linear/cg", baseline="yesterday", folds=2
    )
    assert baseline_csi(compared, "yesterday") > 0.55


def test_a_bare_threshold_that_points_away_from_the_event_is_refused(frost):
    with pytest.raises(ToolkitError, match=r"threshold='<273\.15'"):
        verify(frost, event="<0", forecast="kelvin", threshold=273.15)
    with pytest.raises(ToolkitError, match="baseline='kelvin<273'"):
        verify(frost, event="<0", baseline="kelvin", baseline_threshold=273)


@pytest.mark.parametrize(
    ("event", "members"), [(2, [2]), (">=3", [3, 4]), ("<2", [1]), ([1, 3], [1, 3])]
)
def test_class_codes_are_not_a_scale(event, members):
    rng = np.random.default_rng(2)
    obs = rng.integers(1, 4, ROWS)
    fc = np.where(rng.random(ROWS) < 0.6, obs, rng.integers(1, 5, ROWS))  # 4 is never observed
    found = verify(pd.DataFrame({"obs": obs, "fc": fc}), event=event)
    assert csi(found) == pytest.approx(jaccard_score(np.isin(obs, members), np.isin(fc, members)))
    table = pd.DataFrame({"obs": obs, "fc": rng.random(ROWS), "old": fc})
    assert baseline_csi(verify(table, event=event, threshold=0.5, baseline="old"), "old") == csi(
        found
    )


def test_several_labels_are_the_event_in_the_forecast_too():
    levels = np.resize(["Low", "High", "Extreme"], 30)
    found = verify(pd.DataFrame({"obs": levels, "fc": levels}), event=["High", "Extreme"])
    assert found.results["table"] == toolkit.Contingency(20, 0, 0, 10)


def test_ones_and_zeros_that_could_be_read_either_way_are_refused():
    table = pd.DataFrame({"obs": np.resize([0, 1, 1], 30)}).eval("fc = obs")
    with pytest.raises(ToolkitError, match="threshold='<1'"):
        verify(table, event="<1")
    assert csi(verify(table, event="<1", threshold="<1")) == csi(verify(table, event=0)) == 1


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("units", ["mm", "inches", "yes or no"])
def test_probabilities_get_a_brier_score_in_any_units(rain, scale, units):
    wet = rain["obs"] > 0
    obs = {"mm": rain["obs"], "inches": rain["obs"] / 25.4, "yes or no": wet}[units]
    table = pd.DataFrame({"obs": obs, "fc": scale * rain["p"]})
    found = verify(table, event=None if units == "yes or no" else ">0")
    assert found.scores.loc["brier", "value"] == pytest.approx(brier_score_loss(wet, rain["p"]))


@pytest.mark.parametrize("unit", [1, 50])
def test_amounts_are_not_probabilities(rain, unit):
    table = rain[["obs", "fc"]] / unit
    assert table["fc"].max() < (1 if unit > 1 else 100)
    assert "brier" not in verify(table, event=f">={1 / unit}").scores.index
    assert "brier" not in verify(table.assign(obs=table["obs"] > 0)).scores.index


def test_humidity_and_wind_are_not_percentages():
    rng = np.random.default_rng(3)
    for values, limit in ((rng.uniform(30, 100, ROWS), 92), (rng.gamma(6, 3, ROWS), 25)):
        found = verify(pd.DataFrame({"obs": values + rng.normal(0, 3, ROWS) > limit, "fc": values}))
        assert "brier" not in found.scores.index
        assert "probability='fc'" in " ".join(found.notes)


def test_what_cannot_be_told_is_refused_until_it_is_named():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"obs": rng.random(ROWS), "fc": rng.random(ROWS)})
    with pytest.raises(ToolkitError, match="probability='fc' or quantity='fc'"):
        verify(table, event="<0.5", threshold=0.5)
    for option, comparison in (("probability", ">="), ("quantity", "<")):
        found = verify(table, event="<0.5", threshold=0.5, **{option: "fc"})
        assert found.results["comparison"] == comparison
        assert ("brier" in found.scores.index) == (option == "probability")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": "about 3"}, "a rule such as '<3'"),
        ({"threshold": "nan"}, "finite"),
        ({"baseline": "yesterdy>=1"}, "Did you mean 'yesterday'"),
        ({"baseline": ["yesterday", "p"], "baseline_threshold": 1}, "its own rule"),
        ({"baseline_threshold": 1}, "needs a baseline="),
        ({"probability": "fc"}, "no probability"),
        ({"probability": "p"}, "neither the forecast nor a baseline"),
        ({"by": "month"}, "needs dates"),
        ({"group": "p"}, "no option 'group'"),
        ({"event": None, "baseline": "yesterday<0"}, "Name the event"),
    ],
)
def test_mistakes_are_named(frost, options, message):
    with pytest.raises(ToolkitError, match=message):
        verify(frost, **{"event": "<0"} | options)


def test_the_best_threshold_of_noise_earns_no_verdict():
    def is_better(seed, signal):
        rng = np.random.default_rng(seed)
        observed = rng.random(500) < 0.3
        table = pd.DataFrame({"obs": observed, "fc": rng.normal(signal * observed, 7)})
        return "it is better" in verify(table, fitness="hss").conclusions[1]

    assert sum(is_better(seed, 0) for seed in range(40)) <= 4
    assert all(is_better(seed, 7) for seed in range(5))
