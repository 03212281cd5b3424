"""The reference without skill scores as the true climate does, on simulated data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import lambertw
from scipy.stats import norm

import toolkit


def network(days, count=150, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"date": np.repeat(pd.date_range("2020", periods=days), count)})
    table["station"] = np.tile([f"s{number}" for number in range(count)], days)
    table["normal"] = np.tile(rng.normal(size=count), days)
    return table.assign(y=table["normal"] + rng.normal(size=len(table)))


def difference(result):
    return result.results["no_skill"]["climatology"]["difference"]


@pytest.mark.parametrize("fitness", ["rmse", "mae", "brier", "pss"])
def test_each_station_s_true_climate_seldom_gets_a_verdict(fitness):
    verdicts = 0
    for days in range(6, 12):
        table = network(days, seed=days)
        if fitness in ("brier", "pss"):
            chances = norm.cdf(table["normal"])
            table["normal"] = chances if fitness == "brier" else 1 * (chances > 0.5)
            table["y"] = 1 * (table["y"] > 0)
        result = toolkit.verify(table, observed="y", forecast="normal", fitness=fitness)
        verdicts += abs(difference(result).sign)
    assert verdicts <= 1


@pytest.mark.parametrize("count", [20, 150])
@pytest.mark.parametrize(
    ("fitness", "factor"),
    [
        ("nse:transform=log", 1),
        ("rmse:transform=sqrt", np.exp(0.25)),
        ("mae:transform=sqrt", 1),
        ("mape", np.exp(-1)),
    ],
)
def test_a_skewed_climate_s_best_constant_has_no_skill(fitness, factor, count):
    table = network(30, count)
    table = table.assign(y=np.exp(table["y"]), normal=factor * np.exp(table["normal"]))
    result = toolkit.verify(
        table, observed="y", forecast="normal", fitness=fitness, not_missing=["y", "normal"]
    )
    assert not difference(result).sign
    assert abs(difference(result).value) < 0.05 * result.scores["value"].iloc[0]


@pytest.mark.parametrize("name", ["nse", "rmse", "mae", "mape"])
@pytest.mark.parametrize("transform", ["log", "sqrt"])
def test_a_transformed_score_has_the_verdict_of_transformed_columns(name, transform):
    table = network(6)
    table = table.assign(y=np.expm1(table["y"].clip(0)), normal=np.exp(table["normal"]))
    columns = table[["y", "normal"]]
    columns = np.sqrt(columns) if transform == "sqrt" else np.log(columns + table["y"].mean() / 100)
    roles = {"observed": "y", "forecast": "normal", "not_missing": ["y", "normal"]}
    asked = difference(toolkit.verify(table, fitness=f"{name}:transform={transform}", **roles))
    plain = difference(toolkit.verify(table.assign(**columns), fitness=name, **roles))
    assert (asked.value, asked.low, asked.high) == pytest.approx(
        (plain.value, plain.low, plain.high)
    )


@pytest.mark.parametrize("count", [5, 150])
@pytest.mark.parametrize("fitness", ["kge", "kge2012"])
def test_inflating_the_stations_normals_is_no_skill(fitness, count):
    table = network(100, count)
    table["y"] += 10
    normals = table["normal"]
    table["x"] = 10 + normals.mean() + (normals - normals.mean()) * np.hypot(1, 1 / normals.std())
    result = toolkit.verify(table, observed="y", forecast="x", fitness=fitness)
    assert abs(difference(result).value) < 0.03


@pytest.mark.parametrize("fitness", ["kge", "kge2012", "kge:transform=sqrt"])
def test_noise_with_the_observed_spread_is_no_skill(fitness):
    y, noise = np.random.default_rng(0).gamma(4, size=(2, 500))
    table = pd.DataFrame({"y": y, "noise": noise, "real": (y + noise) / 2})
    results = [
        toolkit.verify(table, observed="y", forecast=name, fitness=fitness)
        for name in ("noise", "real")
    ]
    assert results[0].no_skill.loc[fitness].tolist() == pytest.approx([1 - 2**0.5, 0])
    assert "not clearly different from the observations in random" in results[0].conclusions[1]
    assert "better than the observations in random" in results[1].conclusions[1]


def _lopsided(errors):
    return errors.mean(np.maximum(errors.residuals, -4 * errors.residuals))


def _lopsided_for_one_series(errors):
    return float(np.average(np.maximum(errors.residuals, -4 * errors.residuals)))


@pytest.mark.parametrize(
    ("formula", "count"), [(_lopsided, 90), (_lopsided, 150), (_lopsided_for_one_series, 40)]
)
def test_a_short_record_does_not_flatter_climatology_under_one_s_own_score(formula, count):
    table = network(8, count)
    table["normal"] += norm.ppf(0.8)
    score = toolkit.ErrorScore("lopsided", formula)
    result = toolkit.verify(table, observed="y", forecast="normal", fitness=score)
    assert not difference(result).sign
    assert abs(difference(result).value) < 0.1


def test_each_of_many_unlike_stations_gets_its_own_best_constant():
    def expectile(errors):
        return errors.mean(np.where(errors.residuals > 0, 1, 5) * errors.residuals**2)

    rng, table = np.random.default_rng(0), network(200, 120)
    wet = np.tile(np.linspace(0.05, 0.8, 120), 200)
    table["y"] = rng.exponential(size=len(wet)) * (rng.random(len(wet)) < wet)
    # The expectile of such rain solves x = wet * (1 + 4 * exp(-x)).
    table["best"] = wet + lambertw(4 * wet * np.exp(-wet)).real
    score = toolkit.ErrorScore("expectile", expectile)
    result = toolkit.verify(table, observed="y", forecast="best", fitness=score)
    assert abs(difference(result).value) < 0.03 * result.scores["value"].iloc[0]


def test_one_climate_s_extreme_quantile_is_its_best_constant():
    y = np.random.default_rng(0).permutation(np.arange(1.0, 201))
    table = pd.DataFrame({"y": y, "x": y + 1})
    result = toolkit.verify(table, observed="y", forecast="x", fitness="pinball:q=0.99")
    assert result.results["no_skill"]["climatology"]["forecast"] == "always forecasting 198"


def test_a_station_of_only_events_has_no_brier_skill():
    table = network(10, 4)
    table["y"] = 1 * ((table["y"] > 0) | (table["station"] == "s0"))
    table["prob"] = norm.cdf(table["normal"])
    result = toolkit.verify(table, observed="y", forecast="prob", fitness="brier", by="station")
    strata = {stratum["stratum"]: stratum for stratum in result.results["by"]["strata"]}
    assert np.isnan(strata["s0"]["scores"]["brier_skill"].value)


@pytest.mark.parametrize(("amplitude", "is_parted"), [(5, True), (0, False)])
def test_a_long_record_is_parted_by_the_time_of_year(amplitude, is_parted):
    table = pd.DataFrame({"date": pd.date_range("2020", periods=1461)})
    table["normal"] = amplitude * np.cos(2 * np.pi * np.arange(1461) / 365.25)
    table["y"] = table["normal"] + np.random.default_rng(0).normal(size=1461)
    result = toolkit.verify(table, observed="y", forecast="normal", fitness="se")
    assert difference(result).value == pytest.approx(0, abs=0.04)
    assert ("time of year" in result.results["no_skill"]["climatology"]["forecast"]) == is_parted


def test_leads_that_repeat_an_observation_count_it_once():
    table = network(6, 20)
    repeated = pd.concat([table.assign(normal=table["normal"] + shift) for shift in range(3)])
    result = toolkit.verify(repeated, observed="y", forecast="normal")
    expected = table.groupby("station")["y"].var().mean() ** 0.5
    assert result.no_skill.loc["se", "climatology"] == pytest.approx(expected)


def test_a_few_quantiles_meet_their_rivals_at_their_own_levels():
    table = network(10)
    for level in (0.1, 0.5, 0.9):
        table[f"quantile_{level}"] = table["normal"] + norm.ppf(level)
    members = {f"m{n}": table["normal"] + norm.ppf(n / 20) for n in range(1, 20)}
    table = table.assign(**members)
    result = toolkit.verify(table, observed="y", forecast="quantile_*", baseline="m*")
    assert result.differences.loc[("m*", "crps"), "value"] == pytest.approx(0, abs=1e-9)
    assert result.scores.loc["crps_skill", "value"] == pytest.approx(0, abs=0.03)
    assert not difference(result).sign


def test_a_user_s_climatology_is_the_reference():
    table = network(10, 20)
    table["x"] = table["y"] + np.random.default_rng(1).normal(size=len(table))
    errors = {name: (table[name] - table["y"]).abs().mean() for name in ("x", "normal")}
    verified = toolkit.verify(
        table, observed="y", forecast="x", climatology="normal", fitness="crps"
    )
    skill = 1 - errors["x"] / errors["normal"]
    assert verified.scores.loc["crps_skill", "value"] == pytest.approx(skill)
    assert difference(verified).value == pytest.approx(errors["x"] - errors["normal"])
    assert verified.baselines.empty
    options = {"climatology": "normal", "baseline": "normal", "fitness": "mae", "by": "station"}
    fitted = toolkit.fit(table, target="y", model="ridge", folds=2, **options)
    assert fitted.no_skill.loc["mae", "climatology"] == pytest.approx(errors["normal"])


def test_a_user_s_probabilities_are_the_reference_of_the_brier_skill():
    table = network(10, 20)
    table = table.assign(y=table["y"] > 0, normal=norm.cdf(table["normal"]))
    table["chance"] = 0.8 * table["normal"] + 0.2 * table["y"]
    options = {"forecast": "chance", "climatology": "normal", "fitness": "brier"}
    scores = toolkit.verify(table, observed="y", **options).scores
    assert scores.loc["brier_skill", "value"] == pytest.approx(1 - 0.8**2)


def test_the_crps_of_climatology_is_fair_where_cases_repeat_each_other():
    """Each station has three years of one winter month, whose days are much alike."""
    rng = np.random.default_rng(0)
    days = [day for year in "012" for day in pd.date_range(f"202{year}-01-01", periods=12)]
    table = pd.DataFrame({"date": np.repeat(days, 60), "station": np.tile(np.arange(60), 36)})
    winters = np.repeat(rng.normal(0, 0.8, (3, 60)), 12, axis=0)
    table["y"] = np.ravel(winters + rng.normal(0, 0.6, (36, 60))) + table["station"]
    table = table.assign(**{f"m{n}": table["station"] + norm.ppf(n / 20) for n in range(1, 20)})
    (found,) = toolkit.verify(table, observed="y", forecast="m*", station="station").assessments
    by_year = replace(found.sample, occasions=table["date"].dt.year.to_numpy())
    y = table["y"].to_numpy().reshape(36, 60)
    gaps, years = np.abs(y[:, np.newaxis] - y), np.arange(36) // 12
    ratios = gaps[years[:, np.newaxis] != years].mean(axis=0) / gaps.mean(axis=(0, 1))
    stretched = by_year.fair(np.ones(y.size), np.zeros(y.size), power=1)
    np.testing.assert_allclose(stretched[:60], np.maximum(ratios, 1))
    assert "pinball:q=0.9" not in found.references[0].scores


@pytest.mark.parametrize(("amplitude", "is_parted"), [(5, True), (0, False)])
def test_an_hourly_record_is_parted_by_the_time_of_day(amplitude, is_parted):
    table = pd.DataFrame({"time": pd.date_range("2020", periods=960, freq="h")})
    table["normal"] = amplitude * np.cos(2 * np.pi * np.arange(960) / 24)
    table["y"] = table["normal"] + np.random.default_rng(0).normal(size=960)
    result = toolkit.verify(table, observed="y", forecast="normal", fitness="se")
    assert difference(result).value == pytest.approx(0, abs=0.04)
    assert ("time of day" in result.results["no_skill"]["climatology"]["forecast"]) == is_parted


def test_a_station_s_annual_mean_gains_nothing_from_the_seasons_of_one_year():
    table = network(365, 5)
    table["y"] += 8 * np.sin(2 * np.pi * table["date"].dt.day_of_year / 365)
    result = toolkit.verify(table, observed="y", forecast="normal", fitness="se")
    assert difference(result).value == pytest.approx(0, abs=0.04)
    assert not difference(result).sign


@pytest.mark.parametrize("layout", ["city", "coordinates", "numbers"])
def test_a_place_s_normal_has_no_skill_whatever_tells_the_places_apart(layout):
    table = network(200, 12)
    codes = pd.factorize(table["station"])[0]
    places = {"city": table["station"]}
    if layout == "numbers":
        places = {"cloud": np.random.default_rng(0).integers(9, size=len(codes)), "nr": 7 * codes}
    if layout == "coordinates":
        places = {"lat": 40.5 + codes // 4, "lon": 3.5 + codes % 4}
    named, unnamed = (
        toolkit.verify(each, observed="y", forecast="normal")
        for each in (table, table.drop(columns="station").assign(**places))
    )
    assert difference(unnamed).value == pytest.approx(difference(named).value)
    assert not difference(unnamed).sign


def test_storms_that_overlap_in_time_have_no_climate_of_their_own():
    table = network(200, 4).rename(columns={"station": "storm"})
    table["storm"] += "-" + (table["date"].dt.day_of_year // 10).astype(str)
    assert "always forecasting" in str(toolkit.verify(table, observed="y", forecast="normal"))


@pytest.mark.parametrize(("days", "memory"), [(30, 0.8), (120, 0.9)])
def test_the_true_normals_seldom_get_a_verdict_on_a_few_persistent_spells(days, memory):
    rng, table, verdicts = np.random.default_rng(0), network(days, 30), 0
    for _ in range(10):
        weather = lfilter([1], [1, -memory], rng.normal(size=(days + 50, 30)), axis=0)[50:]
        table["y"] = table["normal"] + weather.ravel()
        verdicts += abs(difference(toolkit.verify(table, observed="y", forecast="normal")).sign)
    assert verdicts <= 1
    table["good"], table["bad"] = table["y"] + rng.normal(0, 0.3, len(table)), table["y"] + 9
    for forecast, sign in [("good", -1), ("bad", 1)]:
        assert difference(toolkit.verify(table, observed="y", forecast=forecast)).sign == sign


def test_a_smooth_seasonal_normal_gains_nothing_from_climatology_s_steps():
    table = network(1461, 8)
    season = 9 * np.cos(2 * np.pi * (np.arange(len(table)) // 8) / 365.25)
    table = table.assign(y=table["y"] + season, normal=table["normal"] + season)
    assert not difference(toolkit.verify(table, observed="y", forecast="normal")).sign


def test_skill_that_may_be_only_the_season_or_the_place_names_the_options():
    table = network(200, 3)
    table["x"] = table["y"] + np.random.default_rng(1).normal(0, 0.3, len(table))

    def said(rows, **options):
        return " ".join(toolkit.verify(rows, observed="y", forecast="x", **options).conclusions)

    assert "pools any places and seasons" in said(table[["y", "x"]])
    assert "pools any seasons" in said(table)
    assert "pools" not in said(table, by="month") + said(table, climatology="normal")
