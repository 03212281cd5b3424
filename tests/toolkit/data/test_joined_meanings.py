"""What joined files say of their periods, units and places decides how their values meet."""

import numpy as np
import pandas as pd
import pytest

import toolkit

xr = pytest.importorskip("xarray")
pytest.importorskip("cf_units")

DAY = pd.Timedelta(days=1)
QUICK = {"target": "obs", "baseline": "fc", "model": "linear", "folds": 2, "jobs": 1}


def record(frequency):
    """Give the edges of 90 periods, a persistent series, and one that departs from the 80th on."""
    observed = 20 + np.random.default_rng(0).normal(size=(90, 2)).cumsum(axis=0)
    changed = observed + (np.arange(90) >= 80)[:, None]
    return pd.date_range("2010-01-01", periods=91, freq=frequency), observed, changed


@pytest.mark.parametrize("frequency", ["D", "MS"])
@pytest.mark.parametrize("stamp", [0, 0.5, 1])
def test_a_period_counts_once_it_has_ended_wherever_its_stamp_lies(frequency, stamp):
    edges, observed, changed = record(frequency)
    stamps = edges[:-1] + stamp * (edges[1:] - edges[:-1])
    stations = {"station": ["a", "b"]}
    runs = xr.Dataset(
        {"fc": (("time", "station"), np.random.default_rng(1).normal(20, size=(88, 2)))},
        {"time": stamps[2:], "init": ("time", edges[:-3]), **stations},
    )

    def gauges(values):
        bounds = ("time", "ends"), np.column_stack([edges[:-1], edges[1:]])
        times = "time", stamps, {"bounds": "bounds"}
        return xr.Dataset(
            {"obs": (("time", "station"), values), "bounds": bounds}, {"time": times, **stations}
        )

    if (frequency, stamp) == ("MS", 1):  # the 1st more often names the month that it begins
        with pytest.raises(toolkit.ToolkitError, match="their beginnings or their ends"):
            rmse([runs, gauges(observed)])
        runs = runs.assign_coords(
            time=gauges(observed).time[2:], bounds=gauges(observed).bounds[2:]
        )
    model = toolkit.fit([runs.isel(time=slice(70)), gauges(observed)], delay="1d", **QUICK)
    first, second = (toolkit.predict(model, [runs, gauges(v)]) for v in (observed, changed))
    differs = (abs(first.prediction - second.prediction) > 1e-6).any("station").values
    # Months differ in length, so the next run with the same lead may come a month later.
    assert edges[81] <= edges[:-3][differs.ravel()][0] <= edges[81 if frequency == "D" else 82]


@pytest.mark.parametrize("form", ["dates", "midnights", "periods"])
def test_a_morning_run_does_not_know_the_value_of_its_own_day(form):
    edges, observed, changed = record("D")
    runs = pd.DataFrame(
        {
            "issued": (edges[:-1] - DAY).strftime("%Y-%m-%d 06:00"),
            "valid_date": edges[:-1].strftime("%Y-%m-%d"),
            "fc": np.random.default_rng(1).normal(20, size=90),
        }
    )
    if form == "midnights":
        runs["valid_date"] = edges[:-1]
    elif form == "periods":
        begin = pd.to_datetime(runs.pop("valid_date")) + DAY / 24
        runs = runs.assign(valid_start=begin, valid_end=begin + DAY)
    model = toolkit.fit(runs.assign(obs=observed[:, 0])[:70], delay="1d", **QUICK)
    first, second = (toolkit.predict(model, runs.assign(obs=v[:, 0])) for v in (observed, changed))
    assert runs["issued"][first.prediction != second.prediction].min() == f"{edges[81]:%F} 06:00"


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("form", ["%FT00:00Z", "%Y%m%d00", "cycle", "lead"])
def test_a_midnight_run_does_not_know_the_value_of_its_own_day(form, is_typed):
    edges, observed, changed = record("D")
    days, starts = edges[:-1].strftime("%F"), edges[:-1] - DAY
    runs = {
        "cycle": {"issued": starts.strftime("%F"), "cycle": "12Z", "date": days},
        "lead": {"issued": starts.strftime("%F 00:00"), "lead_hours": 24},
    }.get(form, {"issued": starts.strftime(form), "date": days})
    runs = pd.DataFrame(runs).assign(fc=np.random.default_rng(1).normal(20, size=90))
    days = edges[:-1] if is_typed else days
    past, later = (pd.DataFrame({"date": days, "obs": v[:, 0]}) for v in (observed, changed))
    model = toolkit.fit([runs[:70], past], delay="1d", **QUICK)
    first, second = (toolkit.predict(model, [runs, seen]) for seen in (past, later))
    assert starts[first.prediction != second.prediction].min() == edges[81]


@pytest.mark.parametrize("learned", ["%F", "%F 00:00"])
def test_training_settles_whether_a_run_knows_its_own_day(learned):
    edges, observed, _ = record("D")
    starts = edges[:-1] - DAY
    table = pd.DataFrame({"date": edges[:-1].strftime("%F"), "obs": observed[:, 0]})
    table["fc"] = np.random.default_rng(1).normal(20, size=90)
    fitted = toolkit.fit(table.assign(issued=starts.strftime(learned))[:70], delay="1d", **QUICK)
    assert any("dated at its start" in note for note in fitted.notes) == (learned == "%F")
    first, *others = (
        toolkit.predict(fitted, table.assign(issued=form))["prediction"].tolist()
        for form in (starts, starts.strftime("%F"), starts.strftime("%F 00:00"))
    )
    assert others == [first, first]


@pytest.fixture
def grid_and_gauges():
    """A global grid in kelvins, and two stations in the west that match it."""
    times, values = pd.date_range("2020-01-01", periods=30), np.random.default_rng(0).normal
    grid = xr.Dataset(
        {"fc": (("time", "lat", "lon"), values(280, 5, (30, 2, 12)), {"units": "K"})},
        {"time": times, "lat": [30.0, 40.0], "lon": np.arange(-180.0, 180, 30)},
    )
    gauges = grid.sel(lat=[40], lon=[-120, -90]).to_dataframe().reset_index()
    return grid, gauges.rename(columns={"fc": "obs"}).assign(station=["a", "b"] * 30)


def rmse(sources, observed="obs"):
    return toolkit.verify(sources, observed=observed, forecast="fc").scores.loc["rmse", "value"]


def test_a_header_states_its_unit_beside_a_grid(grid_and_gauges):
    grid, gauges = grid_and_gauges
    gauges["Temp (°C)"] = gauges.pop("obs") - 273.15
    assert rmse([grid, gauges], "Temp (°C)") < 1e-4


@pytest.mark.parametrize(("name", "sign"), [("Lon (W)", -1), ("lon_west", 1), ("lon (E/W)", 1)])
def test_degrees_west_are_in_the_west(grid_and_gauges, name, sign):
    grid, gauges = grid_and_gauges
    gauges[name] = sign * gauges.pop("lon")
    assert rmse([grid, gauges]) < 1e-4


def test_degrees_west_of_both_signs_are_refused(grid_and_gauges):
    grid, gauges = grid_and_gauges
    gauges["lon_west"] = gauges.pop("lon") + 100
    with pytest.raises(toolkit.ToolkitError, match="both signs"):
        rmse([grid, gauges])


def test_a_list_of_stations_needs_no_column_of_units(grid_and_gauges):
    grid, gauges = grid_and_gauges
    model = toolkit.fit([grid, gauges.assign(obs=gauges["obs"] - 273.15, unit="degC")], **QUICK)
    forecast = toolkit.predict(model, [grid, gauges[["station", "lat", "lon"]][:2]])
    assert abs(forecast.prediction.mean() - gauges["obs"].mean() + 273.15) < 0.1


@pytest.mark.parametrize(("name", "others"), [("fc (m3/s)", {}), ("fc", {"unit": "m3/s"})])
def test_a_table_alone_is_converted_as_it_was_beside_netcdf(name, others):
    edges, flow, _ = record("D")
    gauges = xr.Dataset(
        {"obs": (("time", "station"), 1000 * flow, {"units": "l/s"})},
        {"time": edges[:-1], "station": ["a", "b"]},
    )
    runs = (gauges.obs / 1000 + 1).rename(name).to_dataframe().reset_index().assign(**others)
    model = toolkit.fit([runs, gauges], **QUICK | {"baseline": name})
    assert toolkit.predict(model, runs).prediction.mean() == pytest.approx(1000 * flow.mean(), 0.01)


@pytest.mark.parametrize("is_grid", [False, True])
def test_a_file_from_which_nothing_is_used_is_named(grid_and_gauges, is_grid):
    grid, gauges = grid_and_gauges
    forecasts = grid if is_grid else gauges.rename(columns={"obs": "fc"})
    gauges[:30].to_csv("early.csv", index=False)
    gauges[30:].rename(columns={"obs": "observed"}).to_csv("late.csv", index=False)
    notes = toolkit.verify(
        [forecasts, "early.csv", "late.csv"], observed="obs", forecast="fc"
    ).notes
    assert "None of the columns in use comes from 'late.csv'." in notes


def notes(sources):
    return " ".join(toolkit.verify(sources, observed="obs", forecast="fc").notes)


def test_a_start_alone_is_no_valid_time_beside_a_grid(grid_and_gauges):
    grid, gauges = grid_and_gauges
    runs = gauges.rename(columns={"obs": "fc", "time": "init_time"})
    with pytest.raises(toolkit.ToolkitError, match="its start and its lead"):
        rmse([grid.rename(fc="obs"), runs])
    assert rmse([grid, gauges.rename(columns={"time": "init_time"})]) < 1e-4


def test_a_description_is_shown_also_where_it_varies(grid_and_gauges):
    grid, gauges = grid_and_gauges
    runs = gauges.rename(columns={"obs": "fc"}).assign(period_h=12)
    assert "'period_h' is '12', '6'" in notes([runs, gauges.assign(period_h=[12, 6] * 30)])
    assert "'depth' is '5', '50'" in notes([grid, gauges.assign(depth=[5, 50] * 30)])


def test_a_single_level_counts_in_any_form(grid_and_gauges):
    grid, _ = grid_and_gauges
    analysis = grid.rename(fc="obs")

    def at(dataset, name, level):
        return dataset.expand_dims(name).assign_coords({name: (name, [level], {"units": "hPa"})})

    assert "levels differ" in notes([at(grid, "plev", 850), at(analysis, "level", 500)])
    assert "levels differ" not in notes([at(grid, "plev", 850), at(analysis, "level", 850)])
    by_level = [at(side, "level", level) for side in (grid, analysis) for level in (500, 850)]
    assert "levels differ" not in notes(by_level)
    unitless = grid.assign_coords(level=850)
    assert "levels differ" in notes([unitless, analysis.assign_coords(level=500)])
    assert "levels differ" not in notes([unitless, at(analysis, "plev", 850)])
    early, late = unitless.isel(time=slice(15)), grid.isel(time=slice(15, None))
    with pytest.raises(toolkit.ToolkitError, match="files of one level"):
        rmse([early, late.assign_coords(level=500), analysis])


def test_an_anomaly_by_its_long_name_is_converted_without_an_offset(grid_and_gauges):
    grid, _ = grid_and_gauges
    forecast = (grid.fc - 280).assign_attrs(units="K", long_name="2 metre temperature anomaly")
    assert rmse([forecast, forecast.rename("obs").assign_attrs(units="degC")]) < 1e-4


@pytest.mark.parametrize("offset", [0, 273.15])
def test_units_that_nothing_states_show_in_the_values(grid_and_gauges, offset):
    grid, gauges = grid_and_gauges
    gauges["obs"] -= offset
    notes = toolkit.verify([grid, gauges], observed="obs", forecast="fc").notes
    assert any("If their units differ" in note for note in notes) == bool(offset)


def test_unlike_heights_are_named(grid_and_gauges):
    grid, _ = grid_and_gauges

    def at(dataset, height):
        return dataset.assign_coords(height=((), height, {"units": "m"}))

    analysis = at(grid.rename(fc="obs"), 10)
    assert "'fc' is at 100 m" in notes([at(grid, 100), analysis])
    assert "heights differ" not in notes([at(grid, 10.0), analysis])


def test_an_observation_without_a_time_meets_only_one(grid_and_gauges):
    grid, _ = grid_and_gauges
    radar = grid.rename(fc="obs").isel(time=0, drop=True)
    with pytest.raises(toolkit.ToolkitError, match="share no time"):
        rmse([grid, radar])
    assert rmse([grid.isel(time=[0]), radar]) < 1e-4


def test_cells_meet_by_position_only_if_neither_side_has_coordinates(grid_and_gauges):
    grid, _ = grid_and_gauges
    bare = grid.rename(fc="obs").drop_vars(["lat", "lon"])
    with pytest.raises(toolkit.ToolkitError, match="may run either way"):
        rmse([grid, bare])
    assert rmse([grid.drop_vars(["lat", "lon"]), bare]) == 0
    assert rmse([grid.assign_coords(lat=range(2), lon=range(12)), bare]) == 0


@pytest.mark.parametrize("names", [("y", "x"), ("row", "column")])
def test_axes_of_other_names_are_compared(grid_and_gauges, names):
    grid, _ = grid_and_gauges
    raster = grid.rename(fc="obs", lat=names[0], lon=names[1]).sortby(names[0], ascending=False)
    assert rmse([grid, raster]) == 0
    with pytest.raises(toolkit.ToolkitError, match="different grids"):
        rmse([grid, raster.assign_coords({names[0]: [0, 1]})])


def test_places_that_move_are_refused(grid_and_gauges):
    grid, gauges = grid_and_gauges
    buoys = gauges.set_index(["time", "station"]).to_xarray()
    buoys["lon"].attrs["units"] = "degrees"
    assert rmse([grid, buoys]) == 0
    buoys["lon"] += xr.DataArray(np.arange(30.0), dims="time")
    with pytest.raises(toolkit.ToolkitError, match="'lon' changes with 'time'"):
        rmse([grid, buoys])
    with pytest.raises(toolkit.ToolkitError, match="at several places"):
        rmse([grid, buoys.isel(time=[0]), buoys.isel(time=[9])])
    buoys["lon"].attrs["units"] = "degrees_west"
    with pytest.raises(toolkit.ToolkitError, match="degrees east"):
        rmse([grid, buoys.isel(time=[0])])


@pytest.mark.parametrize("form", ["runs", "one run", "daily", "twice daily", "tables", "gauges"])
@pytest.mark.parametrize("bias", [0.5, 1])
def test_running_totals_do_not_meet_amounts(form, bias):
    rng = np.random.default_rng(0)
    rain = rng.gamma(0.5, 4, (64, 6)) * (rng.random((64, 6)) < 0.5)
    coords = {"time": pd.date_range("2020-01-01", periods=64, freq="3h"), "station": [*"abcdef"]}
    both = xr.Dataset({"obs": (tuple(coords), rain)}, coords)
    both["fc"] = bias * both["obs"] * rng.lognormal(0, 0.5, rain.shape)
    length = {"one run": 64, "daily": 8, "gauges": 64}.get(form, 4)
    starts = both["time"].values[::length].repeat(length) - DAY / 8
    summed = "obs" if form == "gauges" else "fc"
    totals = both[summed].values.reshape(-1, length, 6).cumsum(axis=1).reshape(-1, 6)

    def sources(data):
        runs = data[["fc"]].assign_coords(
            {"init": ("time", starts)} if form in ("runs", "tables") else {}
        )
        parts = [runs, data[["obs"]]]
        return [part.to_dataframe().reset_index() for part in parts] if form == "tables" else parts

    assert rmse(sources(both)) == pytest.approx(np.sqrt(((both.fc - both.obs) ** 2).mean()))
    with pytest.raises(toolkit.ToolkitError, match=f"'{summed}' seems to be a running total"):
        rmse(sources(both.assign({summed: (tuple(coords), totals)})))


def test_a_trend_or_a_drift_is_no_running_total(grid_and_gauges):
    grid, _ = grid_and_gauges
    trend = xr.zeros_like(grid) + xr.DataArray(np.linspace(200, 400, 30), dims="time")
    assert rmse([trend, grid.rename(fc="obs")]) > 0
    drift = xr.DataArray(np.arange(30) % 3 * 200, dims="time")
    runs = (grid + drift).assign_coords(init=("time", grid["time"].values[::3].repeat(3)))
    assert rmse([runs, grid.rename(fc="obs")]) == pytest.approx(np.sqrt((drift**2).mean()))


@pytest.mark.parametrize("loss", [None, "variable", "attribute"])
def test_lost_time_bounds_are_named(grid_and_gauges, tmp_path, loss):
    grid, _ = grid_and_gauges
    ends = grid.time.values[:, None] - np.array([1, 0], "timedelta64[h]")
    sums = grid.rename(fc="obs").assign(time_bnds=(("time", "ends"), ends)).copy(deep=True)
    sums.time.encoding["units"] = "hours since 2000-01-01"
    if loss != "attribute":
        sums.time.attrs["bounds"] = "time_bnds"
    (sums[["obs"]] if loss == "variable" else sums).to_netcdf(tmp_path / "sums.nc")
    assert ("time bounds of" in notes([grid, tmp_path / "sums.nc"])) == bool(loss)


@pytest.mark.parametrize("unit", ["CMS", "cumecs", "kcfs"])
def test_the_customary_units_of_flow_convert(grid_and_gauges, unit):
    grid, _ = grid_and_gauges
    flow = grid.fc / (28.316846592 if unit == "kcfs" else 1)
    assert (
        rmse([flow.assign_attrs(units=unit), grid.fc.rename("obs").assign_attrs(units="m3/s")])
        < 1e-3
    )


@pytest.mark.parametrize("is_grid", [False, True])
@pytest.mark.parametrize(("days", "said"), [(0, None), (2, "2d later"), (-1, "1d earlier")])
def test_a_shift_that_nothing_states_shows_in_the_values(grid_and_gauges, is_grid, days, said):
    grid, gauges = grid_and_gauges
    forecasts = grid if is_grid else gauges.rename(columns={"obs": "fc"})
    noise = np.random.default_rng(1).normal(size=len(gauges))
    gauges = gauges.assign(time=gauges["time"] + days * DAY, obs=gauges["obs"] + noise)
    notes = toolkit.verify([forecasts, gauges], observed="obs", forecast="fc").notes
    found = [note for note in notes if "far better" in note]
    assert said in found[0] if said else not found


def counted_stations(name, order, **marks):
    values = np.random.default_rng(0).normal(size=(30, 5))[:, order]
    return xr.Dataset(
        {name: (("time", "station"), values)}
        | {key: ("station", np.array(mark)[order]) for key, mark in marks.items()},
        {"time": pd.date_range("2020-01-01", periods=30), "station": range(len(order))},
    )


@pytest.mark.parametrize("order", [[3, 1, 4, 0, 2], [1, 2, 3, 4]])
@pytest.mark.parametrize("name", ["wmo", "easting"])
def test_stations_that_each_file_counts_are_held_to_their_other_numbers(name, order):
    marks = {name: np.array([101, 205, 307, 409, 511]) * (1 if name == "wmo" else 1e3)}
    forecasts = counted_stations("fc", range(5), **marks)
    assert rmse([forecasts, counted_stations("obs", range(4), **marks)]) == 0
    files = [forecasts, counted_stations("obs", order, **marks)]
    with pytest.raises(toolkit.ToolkitError, match=f"differently, as '{name}' shows"):
        rmse(files)
    for file in files:
        file[name].attrs["cf_role"] = "timeseries_id"
    assert rmse(files) == 0


def test_heights_that_are_equal_by_chance_do_not_renumber_stations():
    forecasts = counted_stations("fc", range(5), elevation=[10, 20, 30, 40, 50])
    assert rmse([forecasts, counted_stations("obs", range(5), elevation=[20, 10, 31, 44, 52])]) == 0


@pytest.mark.parametrize("key", ["basin", "standard_name", "positive"])
def test_series_that_describe_themselves_differently_say_so(key):
    def series(name, label):
        array = counted_stations(name, [0])[name].isel(station=0, drop=True)
        return (
            array.assign_coords(basin=label) if key == "basin" else array.assign_attrs({key: label})
        )

    assert f"{key!r} is 'up' for 'fc'" in notes([series("fc", "up"), series("obs", "down")])
    assert "whatever" not in notes([series("fc", "up"), series("obs", "up")])


@pytest.mark.parametrize("key", ["Units", "unit"])
def test_a_unit_counts_under_a_customary_attribute(grid_and_gauges, key):
    grid, _ = grid_and_gauges
    observed = (3.6 * grid.fc).rename("obs").drop_attrs(deep=False).assign_attrs({key: "km/h"})
    assert rmse([grid.fc.assign_attrs(units="m/s"), observed]) < 1e-3


def test_forecasts_of_several_rivers_beside_one_gauge_say_so():
    table = counted_stations("fc", range(5)).to_dataframe().reset_index()
    table["river"] = table.pop("station").map(dict(enumerate("abcde")))
    gauge = table[table["river"] == "a"].rename(columns={"fc": "obs"})
    assert "Every 'river'" in notes([table, gauge.drop(columns="river")])
    assert "Every 'river'" not in notes([table, gauge])


@pytest.mark.parametrize(("lead", "units"), [("lead_days", None), ("lead", "lead=days")])
@pytest.mark.parametrize("is_netcdf", [False, True])
def test_a_lead_keeps_its_unit_whatever_form_the_observations_have(lead, units, is_netcdf):
    gauges = counted_stations("obs", range(5)).assign_coords(station=list("abcde"))
    table = gauges.to_dataframe().reset_index()
    runs = pd.concat(
        table.assign(issued=table["time"] - days * DAY, fc=table["obs"] + 2 * days, **{lead: days})
        for days in (1, 2, 3)
    ).rename(columns={"time": "valid_time"})
    observed, runs = runs["obs"].to_numpy(), runs.drop(columns="obs").reset_index(drop=True)
    options = {"target": "obs", "model": "linear", "folds": 2, "jobs": 1, "units": units}
    model = toolkit.fit([runs, gauges if is_netcdf else table], **options)
    assert np.allclose(toolkit.predict(model, runs)["prediction"], observed, atol=0.2)
    beside = toolkit.predict(model, [runs, gauges], units=units).prediction
    first_run = beside.sel(issued="2019-12-31").transpose(..., "station")
    assert np.allclose(first_run, gauges.obs[:3], atol=0.2)


@pytest.mark.parametrize("mark", ["identifier", "name", "place"])
def test_a_model_does_not_learn_a_station_by_its_position_in_the_file(mark):
    marks = {
        "identifier": {"sid": ("station", [*"abcde"], {"cf_role": "timeseries_id"})},
        "name": {"name": ("station", [*"abcde"])},
        "place": {"lat": ("station", [50.0, 51, 52, 53, 54]), "lon": ("station", [1.0] * 5)},
    }
    past = counted_stations("obs", range(5)).assign(marks[mark])
    past["fc"] = past["obs"] + xr.DataArray([3, -2, 0, 4, -3], dims="station")
    model = toolkit.fit([past.drop_vars("fc"), past.drop_vars("obs")], **QUICK).model
    today = past.isel(station=[4, 1, 3]).assign_coords(station=range(3))
    forecast = toolkit.predict(model, today.drop_vars("obs"))["prediction"]
    assert abs(forecast - today["obs"]).max() < 0.5


def test_a_model_never_takes_the_observations_for_a_predictor_of_their_name(grid_and_gauges):
    grid, _ = grid_and_gauges
    grid.to_netcdf("run.nc")
    (grid / 2).to_netcdf("era5.nc")
    files = ["era5.nc", "run.nc"]
    model = toolkit.fit(files, **QUICK | {"target": "era5.fc"}).model
    xr.testing.assert_equal(toolkit.predict(model, files), toolkit.predict(model, "run.nc"))
    (grid / 2).to_netcdf("analysis.nc")
    with pytest.raises(toolkit.ToolkitError, match="both have 'fc'"):
        toolkit.predict(model, ["analysis.nc", "run.nc"])


@pytest.mark.parametrize(("name", "frequency"), [("week_start", "W-MON"), ("date", "MS")])
def test_a_run_does_not_know_a_week_or_a_month_that_has_only_begun(name, frequency):
    edges, observed, changed = record(frequency)
    runs = pd.DataFrame({"issued": edges[:-1] - 5 * DAY, name: edges[:-1]})
    runs["fc"] = np.random.default_rng(1).normal(20, size=90)
    model = toolkit.fit(runs.assign(obs=observed[:, 0])[:70], delay="1d", **QUICK)
    first, second = (toolkit.predict(model, runs.assign(obs=v[:, 0])) for v in (observed, changed))
    assert np.flatnonzero(first.prediction != second.prediction)[0] == 82


def test_a_run_s_sum_without_its_period_does_not_meet_a_date(grid_and_gauges):
    grid, gauges = grid_and_gauges
    run = grid.assign_coords(init=grid["time"].values[0] - DAY)
    dated = gauges.assign(time=gauges["time"].dt.strftime("%F"))
    assert "meets the date that begins then" in notes([run, dated])
    run["fc"].attrs["GRIB_stepType"] = "accum"
    with pytest.raises(toolkit.ToolkitError, match="meets the date that begins then"):
        rmse([run, dated])
    assert rmse([run, gauges]) == 0


def test_knots_for_metres_a_second_are_refused_within_a_fortnight():
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=134), [*"abcd"]])
    wind = rows.to_frame(index=False, name=["date", "station"]).assign(obs=rng.gamma(4, 1.5, 536))
    wind["fc"] = wind["obs"] + rng.normal(0, 1.5, 536)
    model, later = toolkit.fit(wind[:480], delay="1d", **QUICK), wind[480:]
    assert len(toolkit.predict(model, later)) == 56
    glitch = later.assign(obs=later["obs"].mask(later.index == 535, 300))
    assert "Station d has a newest error far" in " ".join(
        toolkit.predict(model, glitch).attrs["notes"]
    )
    with pytest.raises(toolkit.ToolkitError, match="Check its units"):
        toolkit.predict(model, later.assign(obs=later["obs"] * 1.944))


def test_a_period_that_only_the_observations_state_must_have_ended():
    edges, observed, changed = record("D")
    edges += DAY / 4
    runs = pd.DataFrame({"issued": edges[:-1] - 0.75 * DAY, "valid_time": edges[:-1]})
    runs["fc"] = np.random.default_rng(1).normal(20, size=90)
    past, later = (
        pd.DataFrame({"valid_start": edges[:-1], "valid_end": edges[1:], "obs": values[:, 0]})
        for values in (observed, changed)
    )
    model = toolkit.fit([runs[:70], past], delay="1d", **QUICK)
    first, second = (toolkit.predict(model, [runs, seen]) for seen in (past, later))
    assert np.flatnonzero(first.prediction != second.prediction)[0] == 82


@pytest.mark.parametrize("form", ["netcdf", "parts"])
def test_a_start_counts_in_any_form(form):
    edges, observed, changed = record("D")
    starts = edges[:-1] - 5 * DAY
    runs = pd.DataFrame({"time": edges[:-1], "fc": np.random.default_rng(1).normal(20, size=90)})

    def source(values):
        table = runs.assign(obs=values[:, 0])
        if form == "parts":
            return table.assign(init_year=starts.year, init_month=starts.month, init_day=starts.day)
        series = table.set_index("time").to_xarray().expand_dims(station=["a"])
        return series.assign(issue_time=("time", starts))

    model = toolkit.fit(source(observed), delay="1d", predictors="fc", **QUICK)
    first, second = (toolkit.predict(model, source(v))["prediction"] for v in (observed, changed))
    assert np.flatnonzero(first.values != second.values)[0] == 85


def test_a_table_for_each_nameless_station_makes_one_record(grid_and_gauges):
    grid, gauges = grid_and_gauges
    gauges["obs"] += 2 * (gauges["station"] == "b")
    tables = [table.drop(columns="station") for _, table in gauges.groupby("station")]
    assert rmse([grid, *tables]) == pytest.approx(np.sqrt(2))


def test_stations_without_identifiers_get_none_that_a_model_learned(grid_and_gauges):
    grid, gauges = grid_and_gauges
    gauges = gauges.assign(station=[1, 0] * 30, obs=gauges["obs"] + [3, -3] * 30)
    model = toolkit.fit([grid, gauges], **QUICK).model
    for later in [grid, gauges[["lat", "lon"]][:2]], grid:
        with pytest.raises(toolkit.ToolkitError, match="knows its stations by 'station'"):
            toolkit.predict(model, later)


@pytest.mark.parametrize("hours", [-1, 5, 12])
def test_a_day_that_begins_after_midnight_may_have_either_date(grid_and_gauges, hours):
    grid, gauges = grid_and_gauges
    begins = grid.indexes["time"] + pd.Timedelta(hours=hours)
    grid = grid.assign_coords(time=("time", begins + DAY, {"bounds": "ends"}))
    grid["ends"] = ("time", "nv"), np.column_stack([begins, begins + DAY])
    if hours < 0:
        assert rmse([grid, gauges]) == 0
        return
    with pytest.raises(toolkit.ToolkitError, match="begin after midnight"):
        rmse([grid, gauges])
    begins = gauges.pop("time") + pd.Timedelta(hours=hours)
    assert rmse([grid, gauges.assign(start_time=begins, end_time=begins + DAY)]) == 0


@pytest.mark.parametrize("is_grid", [False, True])
def test_tenths_of_a_degree_are_converted(grid_and_gauges, is_grid):
    grid, gauges = grid_and_gauges
    forecasts = grid if is_grid else gauges.rename(columns={"obs": "fc"}).assign(unit="K")
    tenths = 10 * (gauges.pop("obs") - 273.15)
    assert rmse([forecasts, gauges.assign(**{"T (0.1 °C)": tenths})], "T (0.1 °C)") < 1e-3
    sources = [forecasts, gauges.assign(**{"T (degC*10)": tenths})]
    with pytest.raises(toolkit.ToolkitError, match="tenths or tens"):
        rmse(sources, "T (degC*10)")
    options = {"observed": "T (degC*10)", "forecast": "fc", "units": "T (degC*10)=0.1 degC"}
    assert toolkit.verify(sources, **options).scores.loc["rmse", "value"] < 1e-3


def test_a_station_that_a_grid_s_companion_lacks_is_named(grid_and_gauges):
    grid, gauges = grid_and_gauges
    gauges["obs"] += np.random.default_rng(1).normal(size=60).cumsum()
    model = toolkit.fit([grid, gauges], delay="1d", **QUICK).model
    said = toolkit.predict(model, [grid, gauges[::2]]).attrs["notes"]
    assert "Station b has no place in these files, and so no forecast." in said
    unplaced = gauges.assign(lat=gauges["lat"].where(gauges["station"] == "a"))
    assert "without coordinates: 'b'" in notes([grid, unplaced])
