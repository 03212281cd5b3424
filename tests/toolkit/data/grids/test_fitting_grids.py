import gc
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import toolkit
from toolkit import ToolkitError
from toolkit.data.grids.grid import Grid
from toolkit.forecasting import cross_validation as grid_training
from toolkit.forecasting.predict import ForecastRows

QUICK = {"target": "observed", "model": "ridge", "folds": 3}


@pytest.fixture
def model(rain):
    return toolkit.fit(rain, **QUICK, event=">=1", window=5).model


def test_window_statistics_count_only_cells_with_a_value(rain, model):
    rain["wrf"][0, 4:6, 3:9] = np.nan
    frame, wrf = model.forecaster_.read(rain).predictors.frame, rain["wrf"]
    sources = {"mean": wrf, "max": wrf, "share >=1": (wrf >= 1).where(wrf.notnull())}
    for name, source in sources.items():
        around = source.rolling(lat=5, lon=5, center=True).construct(lat="a", lon="b")
        expected = getattr(around, "max" if name == "max" else "mean")(["a", "b"]).where(
            wrf.notnull()
        )
        np.testing.assert_allclose(frame[f"wrf {name} in 5"], expected.values.ravel(), atol=1e-12)


def test_windows_help_with_displaced_showers_and_folds_keep_fields_whole(rain):
    plain, windowed = (toolkit.fit(rain, **QUICK, event=">=1", window=w) for w in (None, 5))
    assert windowed.scores.loc["roc_area", "value"] > plain.scores.loc["roc_area", "value"] + 0.01
    shuffled = toolkit.fit(rain, **QUICK, event=">=1", shuffle=True)
    for each in (plain, shuffled):
        assert (each.held_out.groupby("time")["fold"].nunique() == 1).all()


@pytest.mark.parametrize("baseline", ["wrf", "wrf>=1"])
def test_a_baseline_has_its_window_statistics_too(rain, model, baseline):
    started = toolkit.fit(rain, **QUICK, event=">=1", window=5, baseline=baseline).model
    ours, theirs = (each.forecaster_.read(rain).predictors.frame for each in (started, model))
    pd.testing.assert_frame_equal(ours.filter(like=" in 5"), theirs.filter(like=" in 5"))


def test_the_threshold_is_chosen_for_fss(rain):
    options = QUICK | {"event": ">=2", "window": 9}
    usual, chosen = (toolkit.fit(rain, **options, fitness=f) for f in ("csi", "fss:window=9"))
    on_these = [toolkit.verify(rain, model=each.model, window=9) for each in (usual, chosen)]
    before, after = (each.scores.loc["fss:window=9", "value"] for each in on_these)
    assert after > before
    assert chosen.results["fit"] == pytest.approx(after)
    assert chosen.results["fitness"] == on_these[1].results["fitness"] == "fss:window=9"


def test_a_large_grid_trains_on_a_sample_and_is_scored_on_every_cell(rain, monkeypatch):
    monkeypatch.setattr(grid_training, "MOST_ROWS", 1_000)
    fitted = toolkit.fit(rain, **QUICK)
    assert fitted.model.forecaster_.provenance["rows"] < 1_200
    assert fitted.held_out["prediction"].count() == rain["wrf"].size


def test_compare_ranks_methods_on_a_grid(rain, cli):
    rain[["wrf"]].assign(old=rain["wrf"].roll(lat=3)).to_netcdf("fc.nc")
    rain[["observed"]].to_netcdf("obs.nc")
    found = cli.json(
        "compare fc.nc obs.nc --target observed --event '>=1' --fitness fss:window=5 --window 5 "
        "--method ridge,linear/cg --baseline 'old>=1' --folds 2 --jobs 1"
    )
    assert found["methods"][0]["score"]["value"] > found["baseline"]["value"]


def test_forecasts_lie_on_the_input_s_own_coordinates(rain, model, as_if_large):
    expected = toolkit.predict(model, rain, probability=True)
    rows = model.predict_proba(model.forecaster_.read(rain).predictors)[:, 1]
    np.testing.assert_allclose(expected["probability"].values.ravel(), rows, 1e-6)
    turned = rain[["wrf"]].assign_coords(lon=rain["lon"] % 360).sortby("lon")
    turned = turned.isel(lat=slice(None, None, -1), time=slice(None, None, -1)).transpose()
    as_if_large()
    found = toolkit.predict(model, turned.rename(lat="latitude"), probability=True)
    assert found["probability"].dims == ("lon", "latitude", "time")
    xr.testing.assert_equal(found.rename(latitude="lat").coords, turned.coords)
    back = found.rename(latitude="lat").assign_coords(lon=(found["lon"] + 180) % 360 - 180)
    xr.testing.assert_allclose(back.sortby(["lon", "lat", "time"]).transpose(), expected)


def test_missing_cells_stay_missing_whatever_is_known_of_their_place(rain):
    rain["height"] = rain["observed"].mean("time")
    model = toolkit.fit(rain, **QUICK, window=3).model
    rain["wrf"][2, :4], rain["wrf"][5] = np.nan, np.nan
    found = toolkit.predict(model, rain)
    xr.testing.assert_equal(found["prediction"].isnull(), rain["wrf"].isnull())
    assert found["prediction"].attrs["units"] == "mm"


def test_several_files_make_one_file(rain, model, cli):
    toolkit.save(model, "m.model")
    for day in range(3):
        rain[["wrf"]].isel(time=day).to_netcdf(f"{day}.nc")
    rain[["wrf"]].isel(time=slice(3, None)).to_netcdf("rest.nc")
    rain[["wrf"]].isel(time=slice(3)).to_netcdf("first.nc")
    expected = toolkit.predict(model, rain)["prediction"]
    for files, count in {"2.nc 0.nc 1.nc": 3, "rest.nc first.nc": 12}.items():
        cli.ok(f"predict m.model {files} -o out.nc")
        xr.testing.assert_equal(xr.load_dataset("out.nc")["prediction"], expected[:count])
    assert "is an input" in cli.error("predict m.model 0.nc 1.nc -o 1.nc")
    cli.ok("predict m.model 0.nc -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == expected[0].values.ravel().tolist()


def test_a_large_grid_is_written_as_a_table_field_by_field(rain, model, cli, as_if_large):
    toolkit.save(model, "m.model")
    rain.to_netcdf("rain.nc")
    cli.ok("predict m.model rain.nc --probability -o whole.csv")
    as_if_large()
    with mock.patch.object(ForecastRows, "add", autospec=True, side_effect=ForecastRows.add) as add:
        cli.ok("predict m.model rain.nc --probability -o parts.csv")
    assert add.call_count == 12
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), pd.read_csv("whole.csv"))


def test_no_finished_field_waits_for_the_garbage_collector(rain, model, as_if_large):
    as_if_large()
    gc.collect()
    gc.disable()  # as it nearly is in a command
    try:
        toolkit.predict(model, rain)
        toolkit.verify(rain, model=model, window=5)
        kept = [each for each in gc.get_objects() if type(each) is Grid and len(each.fields) == 1]
    finally:
        gc.enable()
    assert len(kept) == 0


def test_classes_are_written_as_flags(rain):
    model = toolkit.fit(rain, **QUICK, classes="0.5,2").model
    found = toolkit.predict(model, rain, probability=True)
    assert found["prediction"].attrs["flag_values"].tolist() == [0, 1, 2]
    assert len(found["prediction"].attrs["flag_meanings"].split()) == 3
    np.testing.assert_allclose(sum(found[f"probability_{k}"] for k in range(3)), 1, 1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.assign(wrf=d["wrf"].assign_attrs(units="K")), "in training it was in 'mm'"),
        (lambda d: d.isel(lat=slice(None, None, 2)), "are 4 apart"),
        (lambda d: d.to_dataframe().reset_index().assign(cell=""), "is no grid"),
        (lambda d: d.interp(lon=np.linspace(-10, 9, 4_000)), "drop='cell'"),
        (lambda d: d.rename(wrf="gfs"), "has no column 'wrf'"),
    ],
)
def test_a_grid_unlike_training_is_refused(rain, model, change, words):
    with pytest.raises(ToolkitError, match=words):
        toolkit.predict(model, change(rain))


def test_a_failed_prediction_leaves_the_old_file(rain, model, cli, storms):
    toolkit.save(model, "m.model")
    rain.to_netcdf("rain.nc")
    Path("out.nc").write_text("old")
    assert "is text" in cli.error("predict m.model rain.nc --drivers 1 -o out.nc")
    assert "from a table" in cli.error("predict m.model storms.csv -o out.nc")
    assert Path("out.nc").read_text() == "old"


def test_a_model_is_checked_field_by_field(rain, model, as_if_large):
    whole = toolkit.verify(rain, model=model, window=5).scores["value"]
    as_if_large()
    large = toolkit.verify(rain, model=model, window=5).scores["value"]
    exact = ["csi", "brier", "fss:window=5"]
    pd.testing.assert_series_equal(large[exact], whole[exact])
    assert "wrf mean in 5" in toolkit.explain(model, rain).predictors.to_string()


def test_levels_and_a_second_ensemble_become_columns(runs):
    forecast, observed = runs
    forecast["wind"] = forecast["t2m"].assign_attrs(units="m/s") % 7
    forecast["z"] = forecast["t2m"].isel(member=[0, 1]).rename(member="level") % 3
    forecast["level"] = [500, 850]
    model = toolkit.fit([forecast[["wind", "z", "t2m"]], observed], **QUICK, window=3).model
    assert model.schema_.members == [f"t2m_{k}" for k in range(5)]
    assert {"mean_wind", "z_500", "z_850", "mean_t2m max in 3", "lead", "cell"} <= {
        *model.forecaster_.columns_read
    }
    assert toolkit.predict(model, forecast)["prediction"].notnull().all()
    alone = toolkit.fit([forecast, observed], **QUICK, predictors="z").model
    assert toolkit.predict(alone, forecast[["z"]])["prediction"].dims == (
        "init",
        "lead",
        "lat",
        "lon",
    )


def test_an_ensemble_from_fit_to_verify_in_fresh_processes(runs):
    def command(line):
        words = [sys.executable, "-m", "toolkit", *line.split()]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    runs[0].to_netcdf("fc.nc")
    runs[1].to_netcdf("obs.nc")
    command("fit fc.nc obs.nc --target observed --fitness crps --model auto:members=ridge -o m")
    command("predict m fc.nc --quantiles 0.9,0.1,0.5 --exceeds 280 -o out.nc")
    found = xr.load_dataset("out.nc")
    assert found["quantiles"].dims == ("quantile", "lead", "init", "lat", "lon")
    assert found["quantile"].values.tolist() == [0.1, 0.5, 0.9]
    assert (found["quantiles"].diff("quantile") > 0).all()
    assert found.attrs["Conventions"].startswith("CF")
    expected = toolkit.predict("m", runs[0], quantiles=[0.1, 0.5, 0.9], exceeds=[280])
    xr.testing.assert_allclose(found, expected, check_dim_order=False)
    raw, fitted = (
        toolkit.verify([file, "obs.nc"], observed="observed", forecast=name).scores.loc[
            "crps", "value"
        ]
        for file, name in {"fc.nc": "t2m", "out.nc": "quantiles"}.items()
    )
    assert fitted < raw / 2
