import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scores.continuous import quantile_score
from scores.probability import crps_cdf, crps_for_ensemble, rank_histogram

import toolkit
from toolkit import ToolkitError
from toolkit.experiment import Bootstrap

MEMBERS = [f"P{number}" for number in range(1, 10)]
RIDGE = "auto:members=ridge"


@pytest.fixture
def rain():
    """A simulated reliable ensemble with many zeros, also saved as rain.csv."""
    rng = np.random.default_rng(0)
    centre = rng.normal(0.5, 1.5, 600)
    draws = np.maximum(centre[:, np.newaxis] + rng.normal(size=(600, 10)), 0)
    table = pd.DataFrame(draws.round(3), columns=[*MEMBERS, "Precip"])
    for level in (0.1, 0.5, 0.9):
        table[f"q{level}"] = np.maximum(centre + stats.norm.ppf(level), 0)
    table = table.assign(pressure=rng.normal(size=600), site=rng.choice(["a", "b"], 600))
    table.to_csv("rain.csv", index=False)
    return table


def verify(table, forecast, **options):
    return toolkit.verify(table, observed="Precip", forecast=forecast, **options)


def labelled(values):
    return xr.DataArray(np.asarray(values), dims=["case", "member"][: np.ndim(values)])


def test_members_agree_with_scores_with_gaps_weights_and_strata(rain):
    rng = np.random.default_rng(1)
    rain[MEMBERS] = rain[MEMBERS].mask(rng.random((600, 9)) < 0.2).assign(P9=np.nan)
    rain.loc[0, MEMBERS], rain["weight"] = np.nan, rng.random(600)
    found = verify(rain, "P*", weights="weight", by="site", baseline="q0.5")
    rest = rain[1:]
    each = crps_for_ensemble(
        labelled(rest[MEMBERS]), labelled(rest.Precip), "member", preserve_dims="case"
    ).values
    crps, at_a = found.scores.loc["crps"], rest.site == "a"
    assert crps.low < crps.value == pytest.approx(np.average(each, weights=rest.weight))
    by_site = np.average(each[at_a], weights=rest.weight[at_a])
    assert found.by.value["a", "crps"] == pytest.approx(by_site)
    error = np.average(abs(rest["q0.5"] - rest.Precip), weights=rest.weight)
    assert found.baselines.value["q0.5", "crps"] == pytest.approx(error)
    assert "Left out 1 row with no 'P*'." in found.notes


def test_ties_are_shared_among_ranks(rain):
    found = verify(rain, "P*")
    expected = rank_histogram(labelled(rain[MEMBERS]), labelled(rain.Precip), "member")
    assert [row["share"].value for row in found.results["ranks"]] == pytest.approx(expected.values)
    assert set(found.figures) == {"ranges", "rank_histogram"}
    assert "Too " not in " ".join(found.conclusions)
    shares = [row["share"].value for row in verify(rain, "q*").results["ranks"]]
    assert shares == pytest.approx([0.1, 0.4, 0.4, 0.1], abs=0.04)
    rain[MEMBERS] = rain[MEMBERS] / 2
    assert "Too many observations fall above every member" in str(verify(rain, "P*"))


def test_quantiles_agree_with_scores(rain):
    found, levels = verify(rain, "q0.9,q0.1,q0.5").scores.value, [0.1, 0.5, 0.9]
    for level in levels:
        expected = quantile_score(labelled(rain[f"q{level}"]), labelled(rain.Precip), level)
        assert found[f"pinball:q={level}"] == pytest.approx(float(expected))
    assert found["coverage_80"] == pytest.approx(
        rain.Precip.between(rain["q0.1"], rain["q0.9"]).mean()
    )
    assert found["width_80"] == pytest.approx((rain["q0.9"] - rain["q0.1"]).mean())

    wet, grid = rain[rain["q0.1"] > 0], np.linspace(-1, 10, 4_001)
    cdfs = [np.interp(grid, row, levels, 0, 1) for row in wet.filter(like="q0").to_numpy()]
    cdfs = xr.DataArray(cdfs, dims=["case", "threshold"], coords={"threshold": grid})
    expected = float(crps_cdf(cdfs, labelled(wet.Precip)).total)
    assert verify(wet, "q*").scores.value["crps"] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("names", "are_quantiles"),
    [
        ("p10,p50,p90", True),
        ("Q05,Q50,Q95", True),
        ("10%,50%,90%", True),
        ("q0.01,q0.02,q0.03", True),
        ("q1,q2,q3", False),
        ("P1,P2,P3", False),
    ],
)
def test_names_tell_quantiles_from_members(rain, names, are_quantiles):
    table = rain.filter(like="q0").set_axis(names.split(","), axis=1).assign(Precip=rain.Precip)
    assert ("as quantiles" in " ".join(verify(table, names).notes)) == are_quantiles


def test_one_quantile_has_its_own_score_and_text_is_named(rain):
    rain["quantile_0.9"] = rain["q0.9"]
    assert verify(rain, "quantile_*").results["fitness"] == "pinball:q=0.9"
    with pytest.raises(ToolkitError, match="'site'"):
        verify(rain, "P1,P2,site")


def test_crossing_quantiles_are_put_in_order_or_refused(rain):
    expected = verify(rain, "q0.1,q0.9").scores
    rain["low"], rain["high"] = rain["q0.1"], rain["q0.9"]
    rain.loc[:49, ["low", "high"]] = rain.loc[:49, ["high", "low"]].to_numpy()
    found = verify(rain, "low@0.1,high@0.9")
    pd.testing.assert_frame_equal(found.scores, expected)
    assert "cross" in found.notes[-1]
    for forecast, message in [
        ("low@0.9,high@0.1", "fall as the level rises"),
        ("q0.1,high", "mixes quantiles"),
        ("low@10,high@90", "above 0 and below 1"),
        ("Z*", "no column of numbers"),
    ]:
        with pytest.raises(ToolkitError, match=message):
            verify(rain, forecast)


def test_a_range_is_not_taken_for_several_starts():
    y, crps = np.linspace(0, 1, 101), toolkit.configure("fitness", "crps")
    bootstrap, ranges = Bootstrap(toolkit.Dataset(None, y)), np.tile(toolkit.LEVELS, (101, 1))
    one, other = (crps(toolkit.Quantiles(y, each)) for each in (ranges, ranges + 1))
    assert bootstrap.score(crps, ranges).value == pytest.approx(one)
    both = bootstrap.score(crps, np.array([ranges, ranges + 1]))
    assert both.value == pytest.approx((one + other) / 2)


def test_from_fit_to_predict_to_verify(rain, cli):
    options = f"--predictors pressure --ensemble 'P*' --model {RIDGE} --folds 2 --out run"
    fitted = cli.json(f"fit rain.csv --target Precip --fitness crps {options} -o model")
    again = cli.json("verify run/held_out.csv --observed observed --forecast 'quantile_*'")
    assert again["scores"]["crps"]["value"] == pytest.approx(fitted["scores"]["crps"]["value"])
    assert fitted["scores"]["crps_skill"]["low"] > 0.3

    new = rain.drop(columns=["P1", *rain.filter(like="q0")]).assign(P2=np.nan)
    new.to_csv("new.csv", index=False)
    cli.ok("predict model new.csv --quantiles 0.1,0.9 --exceeds 2 -o out.csv")
    out, model = pd.read_csv("out.csv"), toolkit.load("model")
    X = rain.assign(P1=np.nan, P2=np.nan)[model.feature_names_in_]
    assert out.filter(like="quantile").values == pytest.approx(
        model.predict_quantiles(X, [0.1, 0.9])
    )
    scored = "verify out.csv --observed Precip --forecast"
    assert cli.json(f"{scored} 'prediction,quantile_*'")["scores"]["coverage_80"]["value"] > 0.75
    assert cli.json(f"{scored} probability_above_2 --event '>2'")["scores"]["csi"]["value"] > 0.3
    rain.drop(columns=MEMBERS).to_csv("none.csv", index=False)
    assert "no column 'P1'" in cli.error("predict model none.csv")


def test_compare_takes_every_sort_of_baseline_in_time(rain):
    rain["date"], rivals = pd.date_range("2020", periods=600), ["P*", "q*", "P1"]
    options = {"fitness": "crps", "method": RIDGE, "ensemble": "P*", "folds": 3, "by": "site"}
    found = toolkit.compare(rain, target="Precip", baseline=rivals, **options)
    assert found.baselines.value["P*", "crps"] == pytest.approx(
        verify(rain, "P*").scores.value["crps"]
    )
    assert found.differences.high[RIDGE, "P1", "crps"] < 0
    assert found.results["forward"].forward.value == pytest.approx(
        found.ranking.value[RIDGE], rel=0.2
    )


def test_an_event_takes_an_ensemble_too(rain, cli):
    cli.ok("fit rain.csv --target Precip --event '>1' --ensemble 'P*' --model ridge -o model")
    rain.drop(columns="P3").to_csv("new.csv", index=False)
    assert "'P3'" in cli.json("predict model new.csv")["notes"][-1]
    assert "--fitness crps" in cli.error("predict model new.csv --quantiles 0.5")


@pytest.mark.parametrize("names", ["P10,P20,P30", "low,mid,high"])
def test_columns_that_never_cross_and_state_no_level_are_asked_about(rain, names):
    table = rain.filter(like="q0").set_axis(names.split(","), axis=1).assign(Precip=rain.Precip)
    with pytest.raises(toolkit.ToolkitError, match="Give each column's level"):
        verify(table, names)
