"""Sources, periods, places and units decide what is paired, and what is written."""

from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from compliance_checker.suite import CheckSuite

import toolkit
from toolkit import ToolkitError
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import open_grid
from toolkit.data.identity import InUse
from toolkit.data.stations import nearest_cells
from toolkit.data.units import conversion, convert

DAY = pd.Timedelta("1D")


def joined(sources, observed="observed", *forecasts):
    return open_grid(sources, ReadOptions(), InUse(observed, forecasts or ["wrf"]))


def with_periods(data, begins, length, stamps):
    data = data.assign_coords(time=("time", stamps, {"bounds": "ends"}))
    return data.assign_coords(ends=(("time", "nv"), np.stack([begins, begins + length], 1)))


@pytest.mark.parametrize(
    ("pattern", "first", "second"),
    [("{}_2024{:02}.nc", "gfs", "icon"), ("{}/{}.nc", "gfs", "icon"), ("{}_{}.nc", "run1", "run2")],
)
def test_two_models_in_two_sets_of_files(rain, tmp_path, pattern, first, second):
    files = []
    for model, added, days in ((first, 0, [0, 1, 3]), (second, 1, [0, 1, 2, 3])):
        (tmp_path / model).mkdir()
        for day in days:
            files.append(pattern.format(model, day))
            (rain[["wrf"]].isel(time=day) + added).to_netcdf(files[-1])
    for name in ("wrf", f"{first}.wrf"):
        grid = joined([*files, rain[["observed"]]], "observed", name, f"{second}.wrf")
        assert grid.column(name) == pytest.approx(rain["wrf"][[0, 1, 3]].values.ravel())
        assert grid.column(f"{second}.wrf") == pytest.approx(grid.column(name) + 1)
    if first == "run1":  # a number may as well be a day's, so these sources must be named
        with pytest.raises(ToolkitError, match="folder of its own"):
            open_grid(files, ReadOptions())
    else:
        assert f"{second}.wrf" in open_grid(files, ReadOptions()).columns


def test_a_rival_with_one_lead_meets_only_that_lead(runs):
    rival = runs[0].sel(lead=48).rename(t2m="old")
    grid = joined([runs[0], rival, runs[1]], "observed", "t2m", "old")
    assert grid.column("t2m_3").tolist() == grid.column("old_3").tolist()


def test_an_analysis_is_no_member_and_an_absent_member_drops_nothing(runs):
    late = runs[0].isel(init=slice(4, None), member=slice(1, None))
    analysis = runs[1].rename(observed="t2m").assign_coords(member=0, lead=np.timedelta64(0, "h"))
    grid = joined([runs[0].isel(init=slice(4)), late, analysis], "set3.t2m", "t2m")
    assert len(grid.fields) == 14 * 3
    assert grid.families["t2m"] == [f"t2m_{k}" for k in range(5)]
    assert np.isnan(grid.column("t2m_0")).mean() == pytest.approx(10 / 14)


def test_a_variable_that_is_dropped_or_on_other_cells_has_no_say_in_a_fit(rain):
    rain["weekly"] = rain["wrf"][::7].rename(time="week")
    rain["u"] = rain["wrf"].rename(lon="edge").assign_coords(edge=rain["lon"].values + 0.5)
    rain["edge"].attrs["units"] = "degrees_east"
    observed = rain[["observed"]].rename(time="day")
    options = {"target": "observed", "model": "ridge", "folds": 2, "drop": "weekly", "time": "day"}
    fitted = toolkit.fit([rain.drop_vars("observed"), observed], **options)
    assert len(fitted.held_out) == rain["wrf"].size
    assert any(note.startswith("Left out 'u', on other cells") for note in fitted.notes)


def test_packed_values_are_those_that_were_meant(rain):
    counts = np.random.default_rng(0).choice([0, 10, 40_000, 65_533], (12, 16, 20)).astype("u2")
    packing = {"_Unsigned": "true", "scale_factor": np.float32(0.01)}
    packing["valid_range"] = np.array([1, 65_530], "u2").view("i2")
    rain["observed"] = rain["wrf"].dims, counts.view("i2"), packing
    rain.to_netcdf("packed.nc")
    expected = np.where((counts > 0) & (counts < 65_531), counts / 100, np.nan).ravel()
    for source in ("packed.nc", rain, xr.load_dataset("packed.nc")):
        np.testing.assert_array_equal(joined(source).column("observed"), expected)
    masked = xr.load_dataset("packed.nc").where(rain["lat"] > 0)
    assert joined(masked).column("observed") == pytest.approx(counts.ravel() / 100)


def test_a_sample_has_a_cell_of_a_repeated_code(rain, as_if_large):
    as_if_large()
    unsampled = np.setdiff1d(range(320), joined(rain).sample().cells)[0]
    rain["observed"][:, unsampled // 20, unsampled % 20] = -200
    assert unsampled in joined(rain).sample().cells


def test_an_ensemble_is_not_the_observation_in_other_letters(runs):
    sources = [runs[0].rename(t2m="T2M"), runs[1].rename(observed="t2m")]
    assert toolkit.verify(sources, observed="t2m", forecast="T2M").scores.loc["crps", "value"] > 1


def test_without_coordinates_position_counts_as_stored(rain):
    turned = rain.isel(lat=slice(None, None, -1)).drop_vars(["time", "lat", "lon"])
    bare = turned[["wrf"]].rename(wrf="observed")
    grid = joined([turned[["wrf"]], bare])
    assert grid.column("observed").tolist() == grid.column("wrf").tolist()
    with pytest.raises(ToolkitError, match="no times by which to match"):
        joined([turned[["wrf"]], bare.isel(time=slice(2, None))])


def test_periods_of_other_lengths_and_unclear_times_are_refused(rain, runs):
    days = rain.indexes["time"]
    daily = with_periods(rain[["observed"]], days - DAY, DAY, days)
    with pytest.raises(ToolkitError, match="periods of 6 h and of 24 h"):
        joined([with_periods(rain[["wrf"]], days - DAY / 4, DAY / 4, days), daily])
    since = days[:1].repeat(len(days)) - DAY
    with pytest.raises(ToolkitError, match=r"periods of 24 h to .* states none"):
        joined([with_periods(rain[["wrf"]], since, days - since, days), rain[["observed"]]])
    quarters = pd.date_range(days[0], periods=12, freq="6h")
    rain["observed"].attrs["cell_methods"] = "time: sum"
    with pytest.raises(ToolkitError, match="a sum every 24 h"):
        joined(
            [with_periods(rain[["wrf"]], quarters - DAY / 4, DAY / 4, quarters), rain[["observed"]]]
        )
    with pytest.raises(ToolkitError, match="their beginnings or their ends"):
        joined([with_periods(rain[["wrf"]], days, DAY / 4, days + DAY / 8), rain[["observed"]]])
    with pytest.raises(ToolkitError, match="may be when each forecast starts"):
        joined([runs[0].rename(init="time").sel(lead=48), runs[1]], "observed", "t2m")


@pytest.mark.parametrize("dropped", [[], ["valid_time"], ["valid_time", "step"]])
def test_bounds_count_on_analyses_whose_time_is_labelled_a_start(rain, dropped):
    def as_from_cfgrib(data):
        data = data.assign_coords(step=np.timedelta64(0, "h"), valid_time=data["time"].variable)
        data["time"].attrs["standard_name"] = "forecast_reference_time"
        data["valid_time"].attrs = {"standard_name": "time"}
        return data.drop_vars(dropped)

    days = rain.indexes["time"]
    means = as_from_cfgrib(with_periods(rain[["wrf"]], days, DAY, days))
    observed = with_periods(rain[["observed"]], days, DAY, days + DAY)
    grid = joined([means, as_from_cfgrib(observed)])
    assert grid.column("observed") == pytest.approx(rain["observed"].values.ravel())
    hourly = rain[["observed"]].assign_coords(time=pd.date_range(days[0], periods=12, freq="6h"))
    for other in (hourly, with_periods(rain[["observed"]], days, DAY / 2, days)):
        with pytest.raises(ToolkitError, match=r"Sum or average|share no time"):
            joined([means, as_from_cfgrib(other)])


def test_projections_are_compared_and_the_refusal_names_tools(rain):
    def rotated(name, pole):
        data = rain[[name]].rename(lat="rlat", lon="rlon")
        data[name].attrs["grid_mapping"] = "pole"
        return data.assign(pole=((), 0, {"grid_north_pole_latitude": pole}))

    assert len(joined([rotated("wrf", 39.25), rotated("observed", 39.25)]).fields) == 12
    with pytest.raises(ToolkitError, match=r"grid_north_pole_latitude.*CDO.*xESMF"):
        joined([rotated("wrf", 39.25), rotated("observed", 6.55)])


def test_cell_measures_and_bounds_give_the_area(rain):
    areas = np.random.default_rng(0).uniform(1, 2, (16, 20))
    measured = rain[["observed"]].assign(area=(("lat", "lon"), areas))
    measured["observed"].attrs["cell_measures"] = "area: area"
    grid = joined([rain[["wrf"]], measured.isel(lat=slice(None, None, -1))])
    assert grid.space.areas == pytest.approx(areas.ravel() / areas.mean())
    rain["lon"].attrs["bounds"] = "edges"
    rain["edges"] = ("lon", "nv"), rain["lon"].values[:, None] + np.outer(areas[0], [-0.2, 0.2])
    by_column = joined(rain).space.areas.reshape(16, 20).mean(0)
    assert by_column == pytest.approx(areas[0] / areas[0].mean())


@pytest.mark.parametrize(
    ("old", "new", "value", "expected"),
    [("K", "degC", 273.15, 0), ("m", "kg m-2", 1e-4, 0.1), ("mb", "Pa", 1013.2, 101_320)],
)
def test_a_converted_value_is_the_decimal_that_was_meant(old, new, value, expected):
    assert convert(np.float32([value]), *conversion(old, new)).tolist() == [expected]
    assert conversion("m/s", "s/m") is conversion("mW", "MW") is None


def test_a_model_converts_to_its_units_of_training(rain):
    model = toolkit.fit(rain, target="observed", model="ridge", folds=2).model
    inches = toolkit.predict(model, rain.assign(wrf=(rain["wrf"] / 25.4).assign_attrs(units="in")))
    xr.testing.assert_allclose(inches, toolkit.predict(model, rain))
    assert "Converted 'wrf' from 'in' to 'mm'." in inches.attrs["notes"]


def test_a_global_grid_has_no_station_beyond_it():
    rng = np.random.default_rng(0)
    grid = [np.arange(-90.0, 91, 10)[:, None], np.arange(-180.0, 180, 10)[None]]
    cells, distances = nearest_cells(grid, [rng.uniform(-90, 90, 999), rng.uniform(0, 360, 999)])
    assert cells.min() >= 0
    assert distances.max() < 790


@pytest.fixture
def gauges(rain):
    """Five stations a little off their cells' centres, and one beyond the grid."""
    cells = {"lat": [30, 34, 44, 60, 50, 40], "lon": [-10, 3, -2, 9, 0, 9]}
    picked = rain.sel({axis: xr.DataArray(at, dims="station") for axis, at in cells.items()})
    table = picked.assign_coords(station=list("abcdef")).to_dataframe().reset_index()
    east = np.where(table["station"] == "f", 0.6, 0.3)
    return table.assign(lat=table["lat"] - 0.5, lon=(table["lon"] + east) % 360)


def test_a_grid_meets_a_table_of_stations_at_the_nearest_cell(rain, gauges):
    gauges.drop(columns="wrf").sample(frac=1, random_state=0).to_csv("gauges.csv", index=False)
    sources = [rain[["wrf"]], "gauges.csv"]
    result = toolkit.verify(sources, observed="observed", forecast="wrf", by="station")
    errors = (gauges["wrf"] - gauges["observed"]).abs().groupby(gauges["station"]).mean()
    assert result.by.xs("mae", level="score")["value"].values == pytest.approx(errors[:5].values)
    assert "Left out 1 station beyond the grid: 'f'." in result.notes
    assert any("The furthest, 'a', is 62.7 km" in note for note in result.notes)
    model = toolkit.fit(sources, target="observed", model="ridge", folds=2).model
    places = gauges[["station", "lat", "lon"]].drop_duplicates()
    forecasts = toolkit.predict(model, [rain[["wrf"]], places])["prediction"]
    assert forecasts.notnull().sum("time").to_series().to_dict() == dict.fromkeys("abcde", 12)


@pytest.mark.parametrize(("time", "early"), [("date", 0), ("date,lead_days", 1)])
def test_a_plain_date_with_a_lead_is_asked_about_beside_a_grid(rain, gauges, time, early):
    table = gauges.drop(columns="observed").rename(columns={"time": "date"}).query("station != 'f'")
    sources = [rain[["observed"]], table.assign(date=table["date"] - early * DAY, lead_days=1)]
    with pytest.raises(ToolkitError, match="valid or when it was issued"):
        toolkit.verify(sources, observed="observed", forecast="wrf")
    scores = toolkit.verify(sources, observed="observed", forecast="wrf", time=time).scores
    errors = (gauges["wrf"] - gauges["observed"])[table.index].abs()
    assert scores.loc["mae", "value"] == pytest.approx(errors.mean())
    model = toolkit.fit(sources, target="observed", time=time, model="ridge", folds=2).model
    if early:
        sources[1] = sources[1].rename(columns={"date": "issued"})
    assert toolkit.predict(model, sources)["prediction"].count() == len(table)


@pytest.mark.parametrize("stamp", [0, 0.5, 1])
def test_a_gauges_date_is_that_day_wherever_the_sum_is_stamped(rain, gauges, stamp):
    days = rain.indexes["time"]
    gauges[1:].drop(columns="wrf").to_csv("gauges.csv", index=False)
    sources = [with_periods(rain[["wrf"]], days, DAY, days + stamp * DAY), "gauges.csv"]
    scores = toolkit.verify(sources, observed="observed", forecast="wrf").scores
    errors = gauges[1:].query("station != 'f'").eval("wrf - observed").abs()
    assert scores.loc["mae", "value"] == pytest.approx(errors.mean())


def test_delay_on_stations_uses_nothing_from_after_the_start():
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=153)
    ids = {"station": ("station", list("abc"), {"cf_role": "timeseries_id"})}
    observed = xr.Dataset(
        {"observed": (("time", "station"), rng.normal(size=(153, 3)))}, {"time": days, **ids}
    )
    forecast = xr.Dataset(
        {"raw": (("init", "lead", "station"), rng.normal(size=(150, 2, 3)))},
        {"init": days[:150], "lead": pd.to_timedelta([1, 3], "D"), **ids},
    )
    options = {"target": "observed", "baseline": "raw", "delay": "1d", "model": "ridge", "folds": 2}
    model = toolkit.fit([forecast, observed], **options).model
    later = [forecast.assign_coords(init=days[:150] + 200 * DAY)]
    observed["time"] = days + 200 * DAY
    changed = observed.where(observed["time"] <= days[100] + 200 * DAY, -observed)
    before, after = (toolkit.predict(model, [*later, seen]) for seen in (observed, changed))
    xr.testing.assert_equal(before.isel(init=slice(101)), after.isel(init=slice(101)))
    assert not before.equals(after)


@pytest.mark.parametrize("leads", [[48], [24, 48]])
@pytest.mark.parametrize(
    "columns",
    [["init", "lead_hours"], ["init", "valid_time"], ["date", "lead_hours"], ["init", "lead"]],
)
def test_a_table_of_stations_with_leads_meets_a_grid_at_its_valid_times(runs, columns, leads):
    forecast, observed = runs[0].isel(member=0, drop=True), runs[1]
    table = observed.isel(lat=[1], lon=[1, 3]).to_dataframe().reset_index()
    table = table.merge(pd.DataFrame({"lead": leads}), how="cross")
    table = table.assign(
        init=table["time"] - pd.to_timedelta(table["lead"], "h"),
        valid_time=table["time"],
        date=table["time"],
        lead_hours=table["lead"],
        station=table["lon"].map({1: "a", 3: "b"}),
        mos=table["observed"] + table["lead"] + np.arange(len(table)) / 1e6,
    )
    table[[*columns, "station", "lat", "lon", "observed", "mos"]].to_csv("mos.csv", index=False)
    options = ReadOptions(units=("lead=hours",))
    analysis = observed.rename(observed="analysis")
    time = "date" if "date" in columns else None
    for grid, in_use in [
        (forecast, InUse("observed", ["mos", "t2m"], time=time)),
        (analysis, InUse("analysis", ["mos"], time=time)),
    ]:
        given = options if "lead" in columns else ReadOptions()
        both = open_grid([grid, "mos.csv"], given, in_use)
        valid, lead = (both.fields[key].repeat(2).to_numpy() for key in ("valid", "lead"))
        cells = {"time": valid, "lat": both.column("lat"), "lon": both.column("lon")}
        truth = observed["observed"].sel({k: xr.DataArray(at) for k, at in cells.items()}).values
        errors = both.column("mos") - truth - lead / np.timedelta64(1, "h")
        assert np.isfinite(errors).sum() >= 28 * len(leads)
        assert np.nanmax(np.abs(errors)) < 1e-3


def test_a_file_without_units_has_those_of_its_variable(runs):
    observed = runs[1]
    celsius = (observed - 273.15).rename(observed="wrf")
    early, late = celsius.isel(time=slice(5)).copy(), celsius.isel(time=slice(5, None)).copy()
    early["wrf"].attrs, late["wrf"].attrs = {}, {"units": "degC"}
    grid = joined([early, late, observed])
    assert grid.column("wrf") == pytest.approx(grid.column("observed"))


def test_forecast_month_one_is_the_month_of_the_start(rain):
    rain["time"] = pd.date_range("2020-01-01", periods=12, freq="MS")
    months = [rain["observed"].shift(time=-k).rename("wrf") for k in range(3)]
    seasonal = xr.concat(months, pd.Index([1, 2, 3], name="forecastMonth")).isel(time=slice(9))
    grid = joined([seasonal, rain[["observed"]]])
    assert len(grid.fields) == 27
    assert grid.column("wrf").tolist() == grid.column("observed").tolist()


def test_pressure_levels_are_neither_mixed_nor_members(rain):
    def at(name, level, unit="hPa"):
        return rain[[name]].assign_coords(level=((), level, {"units": unit}))

    with pytest.raises(ToolkitError, match=r"at 850 hPa in data set 1 and at 500 hPa"):
        joined([at("wrf", 850).head(time=6), at("wrf", 500).tail(time=6), rain[["observed"]]])
    assert "levels differ" in joined([at("wrf", 850), at("observed", 500)]).notes[0]
    assert not joined([at("wrf", 850), at("observed", 85_000, "Pa")]).notes
    levels = xr.concat([at("wrf", 850), at("wrf", 500)], "level")
    with pytest.raises(ToolkitError, match="as in 'wrf_850'"):
        joined([levels, rain[["observed"]]])
    assert len(joined([levels, rain[["observed"]]], "observed", "wrf_850").fields) == 12


def test_days_in_single_precision_meet_their_hours(rain):
    rain["time"] = rain.indexes["time"] + pd.Timedelta("7h")
    coarse = {"time": {"units": "days since 2023-01-01", "dtype": "f4"}}
    rain[["wrf"]].to_netcdf("wrf.nc", encoding=coarse)
    assert len(joined(["wrf.nc", rain[["observed"]]]).fields) == 12


def cf_errors(path):
    suite = CheckSuite()
    suite.load_all_available_checkers()
    with netCDF4.Dataset(path) as file:
        results, _ = suite.run_all(file, ["cf:1.8"], skip_checks=[])["cf:1.8"]
    failed = [result for result in results if np.ptp(np.append(result.value, 1)[:2].astype(int))]
    return [message for result in failed if result.weight > 1 for message in result.msgs]


def test_what_is_written_follows_cf_and_keeps_bounds_and_leads(rain, gauges, cli):
    model = toolkit.fit(rain, target="observed", predictors="wrf", model="ridge", folds=2).model
    toolkit.save(model, "m.model")
    days = rain.indexes["time"]
    daily = with_periods(rain[["wrf"]], days - DAY, DAY, days)
    daily["time"].encoding["units"] = "days since 2024-01-01"
    daily.to_netcdf("all.nc")
    for k in (0, 1):
        daily.isel(time=[k]).to_netcdf(f"day{k}.nc")
        daily.isel(time=k).assign_coords(init=days[0] - DAY, step=(k + 1) * DAY).to_netcdf(
            f"f{k}.nc"
        )
    gauges[["station", "lat", "lon"]].drop_duplicates().to_csv("places.csv", index=False)
    for files in ("all.nc", "day1.nc day0.nc", "all.nc places.csv", "f1.nc f0.nc"):
        cli.ok(f"predict m.model {files} -o out.nc")
        assert cf_errors("out.nc") == [], files
        written = xr.load_dataset("out.nc", decode_timedelta=True)
        if "time" in written.dims:
            assert (written[written["time"].attrs["bounds"]][:2].values == daily["ends"][:2]).all()
    assert written.indexes["step"].tolist() == [DAY, 2 * DAY]
    assert written["step_bounds"].shape == (2, 2)


def test_quantiles_and_probabilities_by_start_and_lead_follow_cf(runs, cli):
    options = {"fitness": "crps", "model": "emos", "folds": 2, "drop": "cell"}
    model = toolkit.fit(list(runs), target="observed", **options).model
    toolkit.save(model, "m.model")
    runs[0].transpose(..., "lon", "lat").to_netcdf("runs.nc")
    cli.ok("predict m.model runs.nc --quantiles 0.1,0.9 --exceeds 280.5 -o out.nc")
    assert cf_errors("out.nc") == []
    written = xr.load_dataset("out.nc")["probability_above_280p5"]
    expected = toolkit.predict(model, runs[0], exceeds=280.5)["probability_above_280.5"]
    assert written.transpose(*expected.dims).values == pytest.approx(expected.values)


def test_a_cut_grib_file_is_an_error(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    message = eccodes.codes_get_message(eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2"))
    (tmp_path / "cut.grib2").write_bytes(message + message[:-20])
    with pytest.raises(ToolkitError, match=r"cut\.grib2 cannot be read"):
        open_grid("cut.grib2", ReadOptions())


def grib(*messages, sample="regular_ll_sfc_grib2"):
    """Write a message for each set of keys, and open the variable that they make."""
    eccodes = pytest.importorskip("eccodes")
    with Path("fields.grib").open("wb") as file:
        for keys in messages:
            message = eccodes.codes_grib_new_from_samples(sample)
            for key, value in keys.items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(
                message, np.arange(eccodes.codes_get(message, "numberOfPoints")) + 0.0
            )
            eccodes.codes_write(message, file)
    return open_grid("fields.grib", ReadOptions()).leader


@pytest.mark.parametrize(("kind", "name"), [("accum", "tp"), ("max", "mx2t6")])
def test_a_grib_sum_or_maximum_has_its_period(kind, name):
    steps = [{"stepType": kind, "shortName": name, "stepRange": s} for s in ("0-6", "6-12")]
    assert grib(*steps).hours == 6


@pytest.mark.parametrize(
    ("shared", "key", "values", "cause"),
    [
        ({"stepType": "accum", "shortName": "tp"}, "stepRange", ["0-6", "0-12"], "of 6 to 12 h"),
        ({"productDefinitionTemplateNumber": 6}, "percentileValue", [10, 90], "for one field"),
        ({"shortName": "t"}, "typeOfLevel", ["surface", "isobaricInhPa"], "several kinds"),
        ({}, "jScansPositively", [0, 1], "scanning directions"),
    ],
)
def test_unlike_grib_messages_are_not_read_as_one_variable(shared, key, values, cause):
    first, second = (shared | {key: value} for value in values)
    assert len(grib(first, first).pieces[0].keys) == 1
    with pytest.raises(ToolkitError, match=cause):
        grib(first, second)


@pytest.mark.parametrize(("first", "last"), [(0, 30), (330, 0), (332, 2), (30, 0)])
def test_grib_values_lie_at_their_own_longitudes(first, last):
    keys = {"longitudeOfFirstGridPointInDegrees": first, "longitudeOfLastGridPointInDegrees": last}
    grib(keys | {"iScansNegatively": int(first == 30)})
    grid = open_grid("fields.grib", ReadOptions())
    expected = first + (-2 if first == 30 else 2) * (grid.column("t") % 16)
    assert (grid.column("longitude") % 360 == expected % 360).all()
    with pytest.raises(ToolkitError, match="column by column"):
        grib(keys | {"jPointsAreConsecutive": 1})


@pytest.mark.parametrize("form", ["one file", "two files", "three files", "no leads", "tables"])
def test_what_came_with_the_observations_predicts_only_if_listed(runs, form):
    forecast, observed = runs[0].isel(member=0, drop=True), runs[1]
    dew = (observed - 2).rename(observed="dew")
    sources = {
        "one file": xr.merge([forecast, observed, dew]),
        "two files": [forecast, observed.merge(dew)],
        "no leads": [(observed + 1).rename(observed="t2m"), observed.merge(dew)],
    }.get(form, [forecast, observed, dew])
    if form == "tables":
        sources = [
            part.isel(lat=0, lon=0, drop=True).to_dataframe().reset_index() for part in sources
        ]
        sources[0] = sources[0].rename(columns={"lead": "lead_hours"})
    options = {"target": "observed", "model": "ridge", "folds": 2}
    assert "dew" not in toolkit.fit(sources, **options).model.schema_
    assert "dew" in toolkit.fit(sources, **options, predictors="t2m,dew").model.schema_


def test_a_seasonal_grib_mean_is_of_the_month_that_ends_at_its_step():
    keys = {"localDefinitionNumber": 16, "dataType": "fcmean", "dataDate": 20160101, "dataTime": 0}
    keys |= {"step": 744, "verifyingMonth": 201601}
    read = grib(keys, sample="regular_ll_sfc_grib1")
    opened = open_grid(xr.load_dataset("fields.grib", indexpath=""), ReadOptions()).leader
    for variable in (read, opened):
        assert variable.pieces[0].keys["valid"].tolist() == [pd.Timestamp("2016-01-01")]
        assert variable.hours == 744


def test_a_reanalysis_s_monthly_mean_is_of_the_month_that_it_begins():
    keys = {"dataDate": 20160201, "dataTime": 0, "timeRangeIndicator": 113, "P1": 24, "P2": 24}
    variable = grib(keys, sample="regular_ll_sfc_grib1")
    assert variable.pieces[0].keys["valid"].tolist() == [pd.Timestamp("2016-02-01")]
    assert variable.hours == 29 * 24


@pytest.mark.parametrize("is_split", [False, True])
def test_what_is_written_has_each_field_s_own_valid_time(runs, cli, is_split):
    forecast = (
        runs[0].isel(member=0, init=0, drop=True).assign_coords(init=runs[0]["init"][0].values)
    )
    forecast["lead"] = pd.to_timedelta(forecast["lead"].values, "h")
    start = {"standard_name": "forecast_reference_time"}
    forecast.coords["valid_time"] = (forecast["init"] + forecast["lead"]).assign_attrs(start)
    options = {"target": "observed", "predictors": "t2m", "model": "ridge", "folds": 2}
    model = toolkit.fit([forecast, runs[1]], **options).model
    parts = [forecast.isel(lead=k) for k in range(3)]
    written = toolkit.predict(model, parts if is_split else forecast.swap_dims(lead="valid_time"))
    times = joined([written, runs[1]], "observed", "prediction").fields["valid"]
    assert times.tolist() == forecast["valid_time"].to_series().tolist()


@pytest.mark.parametrize("steps", [["0-6"], ["0-6", "6-12"], [744, 1440]])
def test_what_is_written_from_grib_keeps_its_periods(rain, cli, steps):
    training = rain.rename(wrf="tp").drop_attrs()
    options = {"target": "observed", "predictors": "tp", "model": "ridge", "folds": 2}
    toolkit.save(toolkit.fit(training, **options), "m.model")
    if isinstance(steps[0], str):
        read = grib(*({"stepType": "accum", "shortName": "tp", "stepRange": s} for s in steps))
    else:
        keys = {"localDefinitionNumber": 16, "dataDate": 20160101, "dataTime": 0, "shortName": "tp"}
        months = (keys | {"step": s, "verifyingMonth": 201601 + k} for k, s in enumerate(steps))
        read = grib(*months, sample="regular_ll_sfc_grib1")
    cli.ok("predict m.model fields.grib --allow-far -o out.nc")
    periods = ["period start", "period end"]
    written = open_grid("out.nc", ReadOptions()).variables["prediction"].pieces[0].keys
    assert written[periods].equals(read.pieces[0].keys[periods])


def test_a_model_holds_later_fields_to_its_heights_and_cell_methods(rain):
    def fields(height, method):
        wind = rain["wrf"].assign_attrs(cell_methods=f"time: {method}")
        return rain.assign(wrf=wind).assign_coords(height=height)

    model = toolkit.fit(fields(10, "mean"), target="observed", model="ridge", folds=2).model
    assert toolkit.predict(model, fields(10.0, "mean"))["prediction"].notnull().all()
    for later, cause in (fields(100, "mean"), "at 100"), (fields(10, "maximum"), "a maximum"):
        with pytest.raises(ToolkitError, match=cause):
            toolkit.predict(model, later)


def test_a_model_holds_later_fields_to_its_levels_and_periods(rain):
    def fields(level, length):
        days = rain.indexes["time"]
        data = with_periods(rain, days - length, length, days)
        return data.assign_coords(level=((), level, {"units": "hPa"}))

    fitted = toolkit.fit(fields(850, DAY), target="observed", model="ridge", folds=2)
    toolkit.save(fitted, "m.model")
    assert toolkit.predict("m.model", fields(850, DAY))["prediction"].notnull().all()
    for later, cause in (fields(700, DAY), "at 700 hPa"), (fields(850, DAY / 4), "periods of 6 h"):
        with pytest.raises(ToolkitError, match=cause):
            toolkit.predict("m.model", later)


def test_ragged_stations_are_refused_by_name():
    counts = ("station", [2, 1], {"sample_dimension": "obs"})
    ragged = xr.Dataset({"row_size": counts, "observed": ("obs", [1.0, 2, 3])})
    with pytest.raises(ToolkitError, match="ragged array"):
        open_grid(ragged, ReadOptions())


def test_levels_in_pascals_meet_those_in_hectopascals(rain):
    levels = xr.concat([rain["wrf"], rain["wrf"] + 1], "level").to_dataset()
    forecast = levels.assign_coords(level=("level", [850, 500], {"units": "hPa"}))
    observed = levels.rename(wrf="observed", level="plev").isel(plev=[1, 0])
    observed.assign_coords(plev=("plev", [5e4, 8.5e4], {"units": "Pa"})).to_netcdf("obs.nc")
    grid = joined(["obs.nc", forecast])
    assert set(grid.column("level")) == {850, 500}
    assert grid.column("wrf").tolist() == grid.column("observed").tolist()


def test_a_table_with_repeated_rows_and_the_name_of_the_grids_variable(tmp_path):
    times = pd.date_range("2023-01-01", periods=12, freq="6h")
    values = np.random.default_rng(0).normal(283, 3, (12, 3, 3))
    coords = {"time": times, "lat": [50.0, 51, 52], "lon": [0.0, 1, 2]}
    xr.Dataset({"t2m": (list(coords), values, {"units": "K"})}, coords).to_netcdf(
        tmp_path / "gfs.nc"
    )
    rows = pd.DataFrame({"time": times, "station": "A", "lat": 51.1, "lon": 1.9})
    rows["t2m"] = values[:, 1, 2] - 274.15
    pd.concat([rows[:8], rows[4:]]).to_csv(tmp_path / "synop.csv", index=False)
    result = toolkit.verify(
        [tmp_path / "gfs.nc", tmp_path / "synop.csv"],
        observed="synop.t2m",
        forecast="gfs.t2m",
        units="synop.t2m=degC",
    )
    assert result.scores.loc["rmse", "value"] == pytest.approx(1)


@pytest.mark.parametrize("ids", [[101, 205, 33], [b"Aa", b"Ill", b"Ain"]])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_stations_are_matched_by_an_identifier_of_any_name(ids, is_numbered):
    flows = np.random.default_rng(0).gamma(2, 50, (20, 3))
    observed = xr.Dataset(
        {"observed": (("time", "n"), flows), "rivid": ("n", ids)},
        {"time": pd.date_range("2024-01-01", periods=20)},
    )
    sources = [observed.rename(observed="wrf").isel(n=[2, 0, 1]), observed]
    grid = joined([side.assign_coords(n=range(3)) if is_numbered else side for side in sources])
    assert grid.column("wrf").tolist() == grid.column("observed").tolist()
    assert "by position" in " ".join(joined([side.drop_vars("rivid") for side in sources]).notes)


def test_depths_are_levels(rain):
    forecast, observed = rain[["wrf"]], rain[["observed"]].assign_coords(depth=50)
    assert "levels differ" in " ".join(joined([forecast.assign_coords(depth=0.5), observed]).notes)
    with pytest.raises(ToolkitError, match="several levels"):
        joined([forecast.expand_dims(depth=[0.5, 50]), observed])


def test_names_that_differ_only_in_case_are_told_apart(rain):
    rain[["wrf"]].rename(wrf="RAIN").to_netcdf("model.nc")
    rain[["observed"]].rename(observed="rain").to_netcdf("RAIN.observed.1974-06.nc")
    files = ["model.nc", "RAIN.observed.1974-06.nc"]
    named = toolkit.verify(files, observed="observed.rain", forecast="model.RAIN")
    plain = toolkit.verify(rain, observed="observed", forecast="wrf")
    assert named.scores.loc["rmse", "value"] == pytest.approx(plain.scores.loc["rmse", "value"])


@pytest.mark.parametrize("name", ["station_name", "name"])
@pytest.mark.parametrize("order", [[2, 0, 3, 1], [3, 1, 0]])
@pytest.mark.parametrize("first", [0, 1, None])
def test_stations_that_are_only_counted_meet_by_their_names(name, order, first):
    values = np.random.default_rng(0).normal(size=(20, 4))
    forecast = xr.Dataset(
        {"wrf": (("time", "station"), values), name: ("station", list("abcd"))},
        {"time": pd.date_range("2024-01-01", periods=20)},
    )
    observed = forecast.rename(wrf="observed").isel(station=order)
    observed["station"] = np.arange(len(order)) + (first or 0)
    if first is not None:
        forecast["station"] = np.arange(4) + first
    grid = joined([forecast, observed])
    assert grid.column("wrf") == pytest.approx(grid.column("observed"))
    assert len(grid.column("wrf")) == 20 * len(order)


@pytest.mark.parametrize("is_counted", [False, True])
def test_delay_follows_nameless_stations_by_where_they_are(is_counted):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=60)
    observed = rng.normal(15, 3, (60, 4))
    raw = observed + np.array([3, -3, 0, 6]) + rng.normal(0, 0.1, observed.shape)
    network = xr.Dataset(
        {"observed": (("time", "station"), observed), "raw": (("time", "station"), raw)},
        {"time": days, "lat": ("station", [50.0, 53, 51, 52]), "lon": ("station", [7.0, 8, 10, 9])},
    )

    def part(times, stations):
        chosen = network.isel(time=times, station=stations)
        return chosen.assign_coords(station=range(len(stations))) if is_counted else chosen

    options = {"target": "observed", "baseline": "raw", "delay": "1d", "model": "ridge", "folds": 2}
    model = toolkit.fit(part(slice(50), [0, 1, 2, 3]), **options).model
    usual = toolkit.predict(model, part(slice(50, None), [0, 1, 2, 3]))["prediction"]
    for order in [2, 0, 3, 1], [3, 1]:
        moved = toolkit.predict(model, part(slice(50, None), order))["prediction"]
        np.testing.assert_allclose(moved, usual.isel(station=order), atol=0.2)


def test_a_table_with_two_clocks_is_asked_which_meets_the_grid():
    hours = pd.date_range("2024-01-01", periods=48, freq="h")
    values = np.random.default_rng(0).normal(15, 3, (48, 3, 3))
    axes = {"time": hours, "lat": [50.0, 51, 52], "lon": [7.0, 8, 9]}
    grid = xr.Dataset({"raw": (tuple(axes), values)}, axes)
    table = pd.DataFrame({"LST": hours - pd.Timedelta("5h"), "UTC": hours, "station": "a"})
    table = table.assign(lat=51.0, lon=8.0, observed=values[:, 1, 1])
    options = {"observed": "observed", "forecast": "raw"}
    with pytest.raises(toolkit.ToolkitError, match="two times for each row"):
        toolkit.verify([grid, table], **options)
    assert toolkit.verify([grid, table], time="UTC", **options).scores.value["rmse"] == 0


@pytest.mark.parametrize(
    ("parts", "name"), [("12", "wrf"), (("may", "june"), "wrf"), ("12", "run.wrf")]
)
def test_parts_of_one_record_that_overlap_are_not_two_sources(rain, parts, name):
    files = [f"run_{part}.nc" for part in parts]
    for file, times in zip(files, (slice(7), slice(6, None)), strict=True):
        rain[["wrf"]].isel(time=times).to_netcdf(file)
    with pytest.raises(ToolkitError, match="at the same times"):
        joined([*files, rain[["observed"]]], "observed", name)
    named = [f"run_{part}.wrf" for part in parts]
    assert len(joined([*files, rain[["observed"]]], "observed", *named).fields) == 1


def test_series_of_two_points_say_how_far_apart_they_are(rain):
    forecast, observed = rain[["wrf"]].isel(lat=0, lon=0), rain[["observed"]].isel(lon=0)
    assert "222 km apart" in " ".join(joined([forecast, observed.isel(lat=1)]).notes)
    assert not joined([forecast, observed.isel(lat=0)]).notes


def test_means_without_bounds_are_not_paired_in_silence(rain):
    means, observed = rain[["wrf"]].resample(time="3D").mean(), rain[["observed"]]
    assert "every 3 days" in " ".join(joined([means, observed]).notes)
    means["wrf"].attrs["cell_methods"] = "time: mean"
    with pytest.raises(ToolkitError, match="a mean every 3 days"):
        joined([means, observed])
    rain["wrf"].attrs["cell_methods"] = "area: mean time: maximum"
    rain["observed"].attrs["cell_methods"] = "time: minimum"
    assert "'wrf' is a maximum" in " ".join(joined([rain]).notes)


def test_a_zone_in_an_attribute_is_another_clock(rain):
    attrs = {"units": "days since 2024-05-24 19:00", "time_zone": "EST"}
    sources = [rain[["wrf"]], rain[["observed"]].assign_coords(time=("time", range(12), attrs))]
    with pytest.raises(ToolkitError, match="EST"):
        joined(sources)
    sources[1]["time"].attrs["units"] += " -05:00"
    assert len(joined(sources).fields) == 12


def test_an_ensembles_summaries_are_no_members(runs):
    forecast, observed = runs
    forecast["member"] = ["control", "p1", "p2", "mean", "spread"]
    table = xr.merge([forecast, observed.isel(time=0, drop=True)]).isel(lat=0, lon=0)
    for source in ([forecast, observed], table.to_dataframe().reset_index()):
        with pytest.raises(ToolkitError, match="'mean', 'spread'"):
            toolkit.verify(source, observed="observed", forecast="t2m", units="lead=hours")
