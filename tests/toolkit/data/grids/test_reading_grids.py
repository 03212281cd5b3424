"""However a grid is saved, it gives the same scores, or a message that names the cause."""

import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr

import toolkit
from toolkit import ToolkitError
from toolkit.data.units import are_same

EVENT = {"observed": "observed", "forecast": "wrf", "event": ">=1", "threshold": 1, "window": 5}


def scores(source, **options):
    return toolkit.verify(source, **EVENT | options).scores["value"]


def error_of(source, forecast="wrf", **options):
    return toolkit.verify(source, observed="observed", forecast=forecast, **options).scores["value"]


def saved(**datasets):
    for name, dataset in datasets.items():
        dataset.to_netcdf(f"{name}.nc")
    return [f"{name}.nc" for name in datasets]


def two_dimensional(data):
    lat, lon = xr.broadcast(data["lat"], data["lon"])
    axes = {"lat": (("y", "x"), lat.values), "lon": (("y", "x"), lon.values)}
    return data.drop_vars(["lat", "lon"]).rename(lat="y", lon="x").assign_coords(axes)


FORMS = {
    "transposed": lambda d: d.transpose("lon", "time", "lat"),
    "north first": lambda d: d.sortby("lat", ascending=False),
    "0 to 360": lambda d: d.assign_coords(lon=d["lon"] % 360).sortby("lon"),
    "times shuffled": lambda d: d.isel(time=np.random.default_rng(0).permutation(12)),
    "other names": lambda d: d.rename(lat="LATITUDE", lon="longitude", time="valid_time"),
    "single precision": lambda d: d.assign_coords(lat=(d["lat"] + 1e-5).astype("f4")),
    "no leap days": lambda d: d.convert_calendar("noleap"),
    "a level of one": lambda d: d.expand_dims(height=[2.0]),
    "two-dimensional": lambda d: two_dimensional(d).isel(y=slice(None, None, -1)).transpose(),
    "spelled otherwise": lambda d: d.assign(observed=d["observed"].assign_attrs(units="kg m-2")),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_first", [True, False])
def test_files_are_matched_by_their_coordinates(rain, form, is_first):
    files = saved(fc=rain[["wrf"]], obs=FORMS[form](rain[["observed"]]))
    pd.testing.assert_series_equal(
        scores(files[::-1] if is_first else files), scores(rain), atol=1e-6
    )


def test_a_region_over_the_date_line_is_in_one_piece(rain):
    moved = rain.assign_coords(lon=(rain["lon"] + 360) % 360 - 180).sortby("lon")
    pd.testing.assert_series_equal(scores(moved), scores(rain))


def test_a_global_grid_has_no_edge_in_longitude(rain):
    globe = rain.assign_coords(lon=np.arange(0.0, 360, 18))
    pd.testing.assert_series_equal(scores(globe.roll(lon=7)), scores(globe))


def test_files_that_follow_each_other_are_one_variable(rain):
    height = rain["wrf"].isel(time=0, drop=True)
    days = {f"day{k}": rain[["wrf"]].isel(time=k).assign(height=height) for k in range(11, -1, -1)}
    files = saved(**days, obs=rain[["observed"]])
    pd.testing.assert_series_equal(scores(files), scores(rain))


def test_one_name_in_two_files_is_two_variables(rain, cli):
    saved(fc=rain[["wrf"]].rename(wrf="tp"), obs=rain[["observed"]].rename(observed="tp"))
    assert "'obs.tp'" in cli.error("verify fc.nc obs.nc --observed tp --forecast tp")
    found = cli.json("verify fc.nc obs.nc --observed obs.tp --forecast tp")
    assert found["scores"]["se"]["value"] == pytest.approx(error_of(rain)["se"])


def test_packing_fill_values_and_valid_range_are_believed(rain):
    holed = rain.copy(deep=True)
    holed["observed"][0, :3], holed["wrf"][1, :, :4] = np.nan, np.nan
    packed = holed.copy(deep=True)
    packed["wrf"][1, :, :4] = 12.34
    packed["wrf"].attrs["valid_range"] = np.array([-500, 500], "i2")
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 5.0, "_FillValue": -32767}
    packed.to_netcdf("packed.nc", encoding=dict.fromkeys(["observed", "wrf"], packing))
    pd.testing.assert_series_equal(error_of("packed.nc")[:4], error_of(holed)[:4])


def crps_by_hand(forecast, observed):
    valid = forecast["init"] + forecast["lead"] * np.timedelta64(1, "h")
    members, seen = forecast["t2m"], observed["observed"].sel(time=valid)
    spread = abs(members - members.rename(member="other")).mean(["member", "other"])
    crps = abs(members - seen).mean("member") - spread / 2
    return crps.weighted(np.cos(np.radians(crps["lat"]))).mean(["init", "lat", "lon"]).values


def as_cfgrib(data):
    data = data.assign_coords(lead=pd.to_timedelta(data["lead"].values, "h"))
    data = data.rename(member="number", init="time", lead="step")
    return data.assign_coords(valid_time=data["time"] + data["step"])


@pytest.mark.parametrize(
    "form",
    [
        lambda d: [d],
        lambda d: [as_cfgrib(d)],
        lambda d: [d.rename(init="time")],
        lambda d: [d.convert_calendar("360_day", "init", align_on="date")],
        lambda d: [d.isel(member=k) for k in range(5)],
        lambda d: [d.isel(init=k) for k in range(14)],
    ],
    ids=["plain", "cfgrib", "time", "360 days", "a file a member", "a file a run"],
)
def test_start_and_lead_meet_the_valid_time(runs, form):
    files = saved(obs=runs[1], **{f"fc{k}": each for k, each in enumerate(form(runs[0]))})
    found = toolkit.verify(files, observed="observed", forecast="t2m", by="lead")
    by_lead = found.by.xs("crps", level="score")["value"]
    assert by_lead.index.tolist() == ["24h", "48h", "72h"]
    assert by_lead.values == pytest.approx(crps_by_hand(*runs))


def test_an_analysis_with_a_lead_of_zero_meets_every_lead(runs):
    seen = runs[1].assign_coords(step=np.timedelta64(0, "h"), valid_time=runs[1]["time"])
    found = error_of([seen, as_cfgrib(runs[0])], "t2m")
    assert found["crps"] == pytest.approx(crps_by_hand(*runs).mean())


def test_fields_without_observations_are_counted(runs):
    found = toolkit.verify(
        [runs[0], runs[1].isel(time=slice(15))], observed="observed", forecast="t2m"
    )
    assert "Left out 3 fields of 't2m_0' with no match in time." in found.notes


def test_a_lead_without_units_is_asked_about(runs, cli):
    saved(fc=runs[0].assign_coords(lead=[24, 48, 72]), obs=runs[1])
    line = "verify fc.nc obs.nc --observed observed --forecast t2m"
    assert "--units lead=hours" in cli.error(line)
    found = cli.json(f"{line} --units lead=hours")["scores"]["crps"]["value"]
    assert found == pytest.approx(crps_by_hand(*runs).mean())


def test_a_season_in_the_iri_s_form_meets_the_observation_within_it(rain, cli):
    starts = (
        "S",
        272.0 + 12 * np.arange(12),
        {"units": "months since 1960-01-01", "calendar": "360"},
    )
    lead = ("L", [2.5], {"standard_name": "forecast_period", "units": "months", "pointwidth": 3.0})
    seen = rain[["observed"]].assign_coords(time=pd.date_range("1982-12", periods=12, freq="12MS"))
    seen["observed"].attrs = {"units": "unitless"}
    said = rain[["wrf"]].rename(time="S").expand_dims("L").assign_coords(S=starts, L=lead)
    saved(fc=said, obs=seen)
    line = "verify fc.nc obs.nc --observed observed --forecast wrf"
    assert "--units 'observed=mm'" in cli.error(line)
    found = cli.json(f"{line} --units observed=mm")["scores"]["se"]["value"]
    assert found == pytest.approx(error_of(rain)["se"])
    model = toolkit.fit(["fc.nc", "obs.nc"], target="observed", model="ridge", folds=2).model
    toolkit.save(model, "m.model")
    cli.ok("predict m.model fc.nc -o out.nc")
    assert xr.load_dataset("out.nc")["S"].dt.month.values.tolist() == [9] * 12


def test_the_thirtieth_of_february_is_a_day_of_february(rain):
    dated = rain.assign_coords(time=xr.date_range("2001-02-22", periods=12, calendar="360_day"))
    found = toolkit.verify([dated[["wrf"]], dated[["observed"]]], **EVENT, by="month")
    assert [(e["stratum"], e["rows"] / 320) for e in found.results["by"]["strata"]] == [
        (2, 9),
        (3, 3),
    ]


def test_a_list_of_stations_is_matched_by_name(rain):
    stations = rain.isel(lat=0, drop=True).rename(lon="station")
    stations["station"] = [f"S{k}" for k in range(20)]
    found = error_of(
        [stations[["wrf"]], stations[["observed"]].isel(station=slice(None, None, -1))]
    )
    assert found["mae"] == pytest.approx(abs(stations["wrf"] - stations["observed"]).mean())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.isel(lat=slice(15)), "16 by 20 and 15 by 20 cells"),
        (lambda d: d.assign_coords(lon=d["lon"] + 0.5), "'lon' is -10.0 in one, and -9.5 in"),
        (lambda d: d.assign(observed=d["observed"].assign_attrs(units="K")), "'mm'.*'K'"),
        (lambda d: d.assign_coords(time=d["time"] + pd.Timedelta("6h")), "no field in common"),
        (lambda d: d.isel(time=[0, 1, 1]), "two fields at '2024-05-26"),
        (lambda d: d.rename(time="init"), "share no time"),
        (lambda d: d.assign_coords(time=range(12)), "states the units"),
    ],
)
def test_what_differs_is_named(rain, change, words):
    with pytest.raises(ToolkitError, match=words):
        scores([rain[["wrf"]], change(rain[["observed"]])])


def test_one_time_for_both_starts_and_observations_is_refused(runs):
    both = xr.merge([runs[0].rename(init="time"), runs[1]], join="inner")
    with pytest.raises(ToolkitError, match="may be when each forecast starts"):
        error_of(both, "t2m")


@pytest.mark.parametrize(
    ("first", "second", "are"),
    [
        ("mm/day", "mm d-1", True),
        ("kg m**-2 s**-1", "mm/s", True),
        ("degrees Celsius", "degC", True),
        ("m s-1", "m/s", True),
        ("K", None, True),
        ("K", "degC", False),
        ("mm", "mm/h", False),
        ("0.1 mm", "mm", False),
        ("1", "%", False),
    ],
)
def test_units_are_compared_whatever_their_spelling(first, second, are):
    assert are_same(first, second) is are


@pytest.mark.parametrize("shape", [(2, 60_000, 60_000), (50_000, 1_000, 1_000), (10**10, 2, 2)])
def test_a_grid_past_a_limit_is_refused_before_it_is_loaded(shape, cli):
    with netCDF4.Dataset("huge.nc", "w") as file:
        for name, size in zip(("time", "y", "x"), shape, strict=True):
            file.createDimension(name, size)
        for name in ("observed", "wrf"):
            file.createVariable(name, "f4", ("time", "y", "x"), chunksizes=(1, 2, 2))
    assert "the limit is" in cli.error("verify huge.nc --observed observed --forecast wrf")


def test_a_fit_is_refused_what_it_cannot_hold():
    values = ("time", "y", "x"), np.broadcast_to(np.float32(1), (40, 1_000, 1_000))
    with pytest.raises(ToolkitError, match="to hold at once, and the limit is"):
        toolkit.fit(xr.Dataset({"observed": values, "wrf": values}), target="observed")


def test_bad_files_get_one_line(rain, storms, cli):
    saved(rain=rain)
    Path("cut.nc").write_bytes(Path("rain.nc").read_bytes()[:3_000])
    rain.to_netcdf("old.nc", format="NETCDF3_CLASSIC")
    Path("old.nc").write_bytes(Path("old.nc").read_bytes()[:30_000])
    columns = "--observed observed --forecast wrf"
    assert "old.nc is incomplete" in cli.error(f"verify old.nc {columns}")
    assert "cut.nc cannot be read" in cli.error(f"verify cut.nc {columns}")
    assert "storms.csv needs columns of latitude" in cli.error(
        f"verify rain.nc storms.csv {columns}"
    )
    assert "given twice" in cli.error(f"verify storms.csv storms.csv {columns}")
    assert "'rain'" in cli.error(f"verify rain.nc {columns} --units rain=mm")
    assert "needs a grid" in cli.error(
        "verify storms.csv --observed hail --forecast cape --window 3"
    )


def test_files_are_closed_after_use_and_after_an_error(rain, as_if_large):
    def open_grids():
        return [each.path for each in psutil.Process().open_files() if ".nc" in each.path]

    files = saved(fc=rain[["wrf"]], obs=two_dimensional(rain[["observed"]]))
    fitted = toolkit.fit(files, target="observed", model="ridge", folds=2)
    assert open_grids() == []
    as_if_large()
    for use in (
        lambda: toolkit.verify(files, **EVENT).figures["error_map"],
        lambda: toolkit.verify(files, model=fitted.model),
        lambda: toolkit.predict(fitted.model, files[0]),
    ):
        kept = use()
        assert open_grids() == [], kept
    with pytest.raises(ToolkitError, match="not a probability"):
        toolkit.predict(fitted.model, files, probability=True)
    assert open_grids() == []


def test_tables_need_no_xarray_and_grids_say_what_to_install(rain, storms):
    saved(rain=rain)
    script = (
        "import sys, toolkit\n"
        "fitted = toolkit.fit('storms.csv', target='cape', model='ridge', folds=2)\n"
        "toolkit.predict(fitted.model, 'storms.csv')\n"
        "assert not {'xarray', 'netCDF4'} & set(sys.modules)\n"
        "sys.modules['xarray'] = None\n"
        "toolkit.verify('rain.nc', observed='observed', forecast='wrf')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install '.[grids]'" in done.stderr.splitlines()[-1]
