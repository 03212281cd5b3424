import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import uniform_filter
from scores.spatial import fss_2d

import toolkit
from toolkit import ToolkitError
from toolkit.data.grids import grid

EVENT = {"observed": "observed", "forecast": "wrf", "event": ">=1", "threshold": 1}


def flat(data):
    return data.drop_vars(["lat", "lon"]).rename(lat="y", lon="x")


def areas(data):
    return np.cos(np.radians(data["lat"]))


@pytest.mark.parametrize("window", [1, 3, 9, 15])
def test_fss_agrees_with_scores(rain, window):
    padded = flat(rain).pad(y=window // 2, x=window // 2, constant_values=0)
    expected = fss_2d(
        padded["wrf"],
        padded["observed"],
        event_threshold=1,
        window_size=(window, window),
        spatial_dims=("y", "x"),
        threshold_operator=np.greater_equal,
    )
    found = toolkit.verify(flat(rain), **EVENT, window=window).scores.loc[f"fss:window={window}"]
    assert found["value"] == pytest.approx(float(expected))
    assert found["low"] < found["value"] < found["high"]


@pytest.mark.parametrize("window", [4, 5, 51])
def test_fss_is_weighted_by_area_and_skips_missing_cells(rain, window):
    rain["observed"][2], rain["observed"][:, 3:6, 4:9], rain["wrf"][5, 10:] = np.nan, np.nan, np.nan
    known = (rain["observed"] + rain["wrf"]).notnull()
    said, seen = (
        uniform_filter(1.0 * ((rain[name] >= 1) & known), (1, window, window), mode="constant")
        for name in ("wrf", "observed")
    )
    weights = (known * areas(rain)).values
    expected = 1 - np.sum(weights * (said - seen) ** 2) / np.sum(weights * (said**2 + seen**2))
    found = toolkit.verify(rain, **EVENT, window=window)
    assert found.scores.loc[f"fss:window={window}", "value"] == pytest.approx(expected)
    assert any("weighted by area" in note for note in found.notes)


def test_intervals_rest_on_fields_and_not_on_cells(rain):
    finer = flat(rain).isel(y=np.repeat(range(16), 3), x=np.repeat(range(20), 3))
    coarse, fine = (
        toolkit.verify(each, observed="observed", forecast="wrf", shuffle=True).scores.loc["se"]
        for each in (flat(rain), finer)
    )
    assert fine.values == pytest.approx(coarse.values)
    assert toolkit.verify(rain.isel(time=0), **EVENT).scores["low"].isna().all()
    with pytest.raises(ToolkitError, match="'lat' varies within a field"):
        toolkit.verify(rain, **EVENT, groups="lat")


@pytest.mark.parametrize("fields", [6, 12])
def test_climatology_is_each_cell_s_own_and_unbiased(rain, fields):
    data = rain.isel(time=slice(fields))
    observed = data["observed"]
    others = [np.delete(observed.values, k, 0) for k in range(fields)]
    medians = [
        np.quantile(observed.values, 0.5, 0, method="inverted_cdf"),
        np.quantile(others, 0.5, 1, method="inverted_cdf"),
    ]
    expected = {
        "se": observed.var("time", ddof=1).weighted(areas(data)).mean() ** 0.5,
        "mae": np.mean([abs(observed - best).weighted(areas(data)).mean() for best in medians]),
    }
    for name, score in expected.items():
        found = toolkit.verify(data, observed="observed", forecast="wrf", fitness=name)
        assert found.no_skill.loc[name, "climatology"] == pytest.approx(float(score))


def test_each_lead_has_its_own_climatology_even_with_few_starts(runs):
    seen = runs[0]["t2m"].isel(member=0, init=slice(6), drop=True)
    seen = seen + xr.DataArray([0, 10, 20], dims="lead")
    data = xr.Dataset({"observed": seen, "t2m": seen + 1})
    found = toolkit.verify(data, observed="observed", forecast="t2m", by="lead")
    expected = seen.var("init", ddof=1).weighted(areas(seen)).mean() ** 0.5
    assert found.no_skill.loc["se", "climatology"] == pytest.approx(float(expected))


def test_knowing_only_where_it_is_wet_is_no_skill(rain):
    rain["chance"] = (rain["observed"] >= 1).mean("time").assign_attrs(units="1")
    found = toolkit.verify(
        rain, **EVENT | {"forecast": "chance", "threshold": 0.3}, probability="chance"
    )
    # The forecast has seen the fields, which flatters it by just what the reference allows for.
    assert found.scores.loc["brier_skill", "value"] == pytest.approx(1 / rain.sizes["time"])


def test_the_command_draws_maps_and_the_level_of_useful_skill(rain, cli, tmp_path):
    rain.to_netcdf("rain.nc")
    found = cli.json(
        "verify rain.nc --observed observed --forecast wrf --event '>=1' --threshold 1 "
        "--window 1,3 --window 9 --out run"
    )
    level = 0.5 + float((rain["observed"] >= 1).weighted(areas(rain)).mean()) / 2
    reached = [w for w in (1, 3, 9) if found["scores"][f"fss:window={w}"]["value"] >= level]
    assert found["useful_skill"] == {"level": pytest.approx(level), "window": reached[0]}
    assert {"fss", "example_field", "error_map"} <= {p.stem for p in tmp_path.glob("run/*.png")}


def test_the_error_map_puts_each_cell_in_its_place(rain):
    turned = rain.sortby("lat", ascending=False).transpose()
    figure = toolkit.verify(turned, observed="observed", forecast="wrf").figures["error_map"]
    drawn = figure.axes[0].collections[0].get_array()
    np.testing.assert_allclose(drawn, (rain["wrf"] - rain["observed"]).mean("time"), atol=1e-12)


CASES = {
    "event": EVENT
    | {"window": [3, 7], "baseline": "old>=0.5", "by": "month", "require": "far<0.5"},
    "share of members": EVENT | {"forecast": "ens*", "threshold": 0.5},
    "mean of members": {"observed": "observed", "forecast": "ens*", "fitness": "mae"},
    "fss leads": EVENT | {"fitness": "fss:window=5", "by": "lat"},
    "yes or no": EVENT | {"forecast": "yes", "threshold": None},
    "percent": EVENT | {"forecast": "pop", "threshold": 30, "weights": "old"},
    "probability": EVENT | {"forecast": "pop", "threshold": None, "fitness": "brier"},
    "number": {"observed": "observed", "forecast": "wrf", "baseline": "old", "by": "month"},
    "classes": {"observed": "observed", "forecast": "wrf", "classes": "0.5,2"},
    "members": {"observed": "observed", "forecast": "ens"},
    "quantiles": {"observed": "observed", "forecast": "old@0.9,wrf@0.5"},
}
OF_THE_SAMPLE = "roc_area|_skill|reliability|resolution|uncertainty|excess|class="


@pytest.mark.parametrize("case", CASES)
def test_field_by_field_gives_the_scores_of_the_whole(rain, case, as_if_large):
    rain["old"], rain["yes"] = rain["wrf"] + 0.1, (rain["wrf"] >= 1).drop_attrs()
    rain["pop"] = (20 * rain["wrf"]).clip(max=100).assign_attrs(units="%")
    rain["ens"] = xr.concat([rain["wrf"].shift(lon=k) for k in (0, 1, -1)], "member")
    rain["observed"][3], rain["observed"][4, 2:], rain["wrf"][7, :5] = np.nan, np.nan, np.nan
    rain["wrf"][8, 9, 9] = rain["wrf"][9, :8] = -9999
    whole = toolkit.verify(rain, **CASES[case])
    as_if_large()
    large = toolkit.verify(rain, **CASES[case])
    assert any("read field by field" in note for note in large.notes)
    for part in ("scores", "by", "baselines", "differences"):
        found, expected = getattr(large, part), getattr(whole, part)
        exact = [
            key for key in expected.index if not pd.Series(str(key)).str.contains(OF_THE_SAMPLE)[0]
        ]
        pd.testing.assert_series_equal(found["value"].loc[exact], expected["value"].loc[exact])
    leading = large.results["fitness"]
    assert large.scores.loc[leading].values == pytest.approx(whole.scores.loc[leading].values, 0.02)
    assert large.results["data"] == whole.results["data"]
    if "table" in whole.tables:
        pd.testing.assert_frame_equal(large.tables["table"], whole.tables["table"])


def test_a_score_that_is_no_sum_is_said_to_be_the_sample_s(rain, as_if_large):
    def median_error(errors):
        return np.median(np.abs(errors.residuals), axis=-1)

    as_if_large()
    found = toolkit.verify(rain, observed="observed", forecast="wrf", fitness=median_error)
    assert "Only 'median_error', " in found.notes[-1]


def test_memory_does_not_grow_with_the_number_of_fields(monkeypatch):
    monkeypatch.setattr(grid, "_ROWS_A_SAMPLE", 20_000)
    monkeypatch.setattr(grid, "_ROWS_A_PART", 10_000)
    peaks = []
    for count in (10, 10, 100):  # the first pays for imports
        values = np.random.default_rng(0).gamma(0.5, size=(2, count, 200, 200))
        names = zip(("observed", "wrf"), values, strict=True)
        xr.Dataset({k: (("time", "y", "x"), v) for k, v in names}).to_netcdf("rain.nc")
        tracemalloc.start()
        toolkit.verify("rain.nc", **EVENT, window=9)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": 0}, "from 1 to"),
        ({"window": "9km"}, "number of cells"),
        ({"window": 3, "event": None, "threshold": None}, "scores an event"),
        ({"fitness": "fss"}, "its window"),
        ({"fitness": "fss:window=3", "threshold": None}, "needs its threshold"),
        ({"lead": "1d"}, "are for tables"),
    ],
)
def test_what_cannot_be_scored_is_refused(rain, options, words):
    with pytest.raises(ToolkitError, match=words):
        toolkit.verify(rain, **EVENT | options)
