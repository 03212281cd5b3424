"""Several tables are read as one, by what their rows are, or refused with the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError

SCORED = {"observed": "obs", "forecast": "fc", "fitness": "mae"}
FITTED = {"target": "obs", "fitness": "crps", "model": "emos", "folds": 2, "jobs": 1}
KEYS = ["date", "station"]


@pytest.fixture(scope="module")
def whole():
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=40), list("ABC")])
    table = rows.to_frame(index=False, name=KEYS).assign(obs=rng.normal(10, 4, 120))
    return table.assign(fc=rng.normal(table["obs"] + 2), rival=rng.normal(table["obs"], 3))


def parts(whole):
    return whole[[*KEYS, "fc"]], whole[[*KEYS, "obs"]].sample(frac=1, random_state=0)


def mae(sources, **options):
    return toolkit.verify(sources, **SCORED | options).scores.loc["mae", "value"]


def long_form(whole):
    members = [whole.assign(member=k, fc=whole["fc"] + k * whole["rival"] / 9) for k in (0, 1, 2)]
    return pd.concat(members).drop(columns="rival").sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "change",
    [
        lambda fc, obs: [obs, fc],
        lambda fc, obs: [t.rename(columns={"station": "town"}) for t in (fc, obs)],
        lambda fc, obs: [fc, obs.rename(columns={"station": "site_id", "date": "observed_on"})],
        lambda fc, obs: [fc.assign(source="model"), obs.assign(source="gauge")],
        lambda fc, obs: [
            table.rename(columns={"station": "town"}).assign(configuration=name)
            for table, name in [(fc, "model"), (obs, "gauge")]
        ],
        lambda fc, obs: [fc, obs.rename(columns={"station": "stid"})],
        lambda fc, obs: [fc, obs[:80], obs[60:]],
        lambda fc, obs: [fc[:50].assign(wind=1.5), fc[50:].assign(gust=2.5), obs],
        lambda fc, obs: [
            fc.rename(columns={"station": "site_name"}),
            obs.assign(site_name=obs["station"], station=obs["station"].map(ord)),
        ],
        lambda fc, obs: [fc, obs.assign(obs=np.nan), obs],
        lambda fc, obs: [fc.set_index(KEYS), obs, pd.DataFrame({"station": ["A"], "height": 9})],
        lambda fc, obs: [t.drop(columns=KEYS).rename_axis("case") for t in (fc, obs)],
        lambda fc, obs: [fc[["fc"]], obs.sort_index()[["obs"]]],
        lambda fc, obs: [
            t.assign(lat=t["station"].map({"A": 1.5, "B": 2.1, "C": 3.3})).drop(columns="station")
            for t in (fc, obs)
        ],
    ],
)
def test_rows_meet_by_what_they_are(whole, change):
    assert mae(change(*parts(whole))) == pytest.approx((whole["fc"] - whole["obs"]).abs().mean())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fc, obs: [fc, pd.concat([obs, obs[:1].assign(obs=0.5)])], "duplicates.*in 'obs'"),
        (lambda fc, obs: [pd.concat([fc, fc[:1].assign(fc=0.5)]), obs], "duplicates.*in 'fc'"),
        (lambda fc, obs: [fc, fc.assign(fc=0.5), obs], "different sources"),
        (lambda fc, obs: [fc, obs.assign(station=obs["station"] + "1")], "no row in common"),
        (lambda fc, obs: [fc, obs.assign(date=obs["date"] + pd.Timedelta("1h"))], "valid times"),
        (lambda fc, obs: [fc[::3].drop(columns="station"), obs], "differ by 'station'"),
        (lambda fc, obs: [fc, obs.query("station == 'A'")[["date", "obs"]]], "by 'station'"),
        (lambda fc, obs: [fc[["fc"]], obs], "no date, station or identifier"),
        (lambda fc, obs: [fc.rename(columns={"date": "init"}).assign(lead=1), obs], "what unit"),
        (lambda fc, obs: [fc.assign(day=fc["date"] + pd.Timedelta("1D")), obs], "time='day'"),
    ],
)
def test_a_doubtful_join_is_refused_with_its_cause(whole, change, message):
    with pytest.raises(ToolkitError, match=message):
        mae(change(*parts(whole)))


def test_two_models_in_two_folders_are_compared(whole):
    for model, column in {"gfs": "fc", "icon": "rival"}.items():
        Path(model).mkdir()
        for month, rows in whole.groupby(whole["date"].dt.month):
            rows[KEYS].assign(t=rows[column]).to_csv(f"{model}/{month}.csv", index=False)
    parts(whole)[1].to_csv("seen.csv", index=False, sep=";", decimal=",")
    files = sorted(Path().rglob("*.csv"))
    result = toolkit.verify(files, **SCORED | {"forecast": "gfs.t"}, baseline="icon.t")
    errors = whole[["fc", "rival"]].sub(whole["obs"], axis=0).abs().mean()
    assert result.differences.loc[("icon.t", "mae"), "value"] == pytest.approx(
        -errors.diff().iloc[1]
    )
    with pytest.raises(ToolkitError, match=r"as in 'icon\.t'"):
        mae(files, forecast="t")


def test_a_bad_cell_is_traced_to_its_file(whole):
    forecasts, observed = parts(whole)
    forecasts[:60].to_csv("a.csv", index=False)
    forecasts[60:].astype(str).replace(str(forecasts["fc"][62]), "x").to_csv("b.csv", index=False)
    with pytest.raises(ToolkitError, match=r"b\.csv, row 4, column 'fc'"):
        mae(["a.csv", "b.csv", observed])


def test_fit_and_predict_join_as_verify_does(whole):
    options = FITTED | {"baseline": "fc", "delay": "1d"}
    table = whole.drop(columns="rival")
    forecasts, observed = parts(whole)
    one = toolkit.fit(table, **options).model
    two = toolkit.fit([observed.assign(gust=observed["obs"] * 2), forecasts], **options)
    assert any("Left out 'gust'" in note for note in two.notes)
    known = observed[observed["date"] < "2024-02-08"]
    joined = toolkit.predict(two.model, [known, forecasts])
    expected = toolkit.predict(one, table.assign(obs=known["obs"]))
    np.testing.assert_allclose(joined["prediction"], expected["prediction"])


def test_a_long_ensemble_is_fitted_and_forecast_as_a_wide_one(whole):
    long = long_form(whole)
    wide = long.pivot(index=[*KEYS, "obs"], columns="member", values="fc").add_prefix("fc_")
    wide = wide.reset_index()
    expected = toolkit.predict(toolkit.fit(wide, **FITTED, ensemble="fc_*").model, wide)
    toolkit.save(toolkit.fit(long, **FITTED).model, "m.model")
    forecasts = toolkit.predict("m.model", long.drop(columns="obs")).sort_values(KEYS)
    np.testing.assert_allclose(forecasts["prediction"], expected["prediction"], atol=1e-3)
    dry_day = long[long["date"] == "2024-01-05"].assign(fc=9.0)
    assert len(toolkit.predict("m.model", dry_day)) == 3
    assert len(toolkit.predict("m.model", dry_day[dry_day["member"] == 0])) == 3


def test_members_that_are_no_ensemble_stay_rows(whole):
    rows = long_form(whole).assign(obs=lambda rows: rows["obs"] + rows["member"])
    plain = (rows["fc"] - rows["obs"]).abs().mean()
    assert mae(rows) == pytest.approx(plain)
    slip = long_form(whole).reset_index(drop=True)
    slip.loc[0, "obs"] += 1
    with pytest.raises(ToolkitError, match="categorical='member'"):
        mae(slip)
    assert mae(rows, categorical="member") == pytest.approx(plain)
    assert mae(rows, by="member") == pytest.approx(plain)
    assert mae(rows.rename(columns={"member": "number"})) == pytest.approx(plain)


@pytest.mark.parametrize("leads", [[24], [24, 48]])
def test_a_plain_date_beside_a_lead_is_asked_about_and_both_answers_work(whole, leads):
    forecasts, observed = parts(whole)
    valid = pd.concat([forecasts.assign(lead_hours=lead) for lead in leads], ignore_index=True)
    issued = valid.assign(date=valid["date"] - pd.to_timedelta(valid["lead_hours"], "h"))
    expected = pytest.approx((whole["fc"] - whole["obs"]).abs().mean())
    with pytest.raises(ToolkitError, match=r"time='date' if.*time='date,lead_hours' if"):
        mae([issued, observed])
    assert mae([valid, observed], time="date") == expected
    assert mae([issued, observed], time="date,lead_hours") == expected
    options = FITTED | {"baseline": "fc", "delay": "1d"}
    predictions = []
    for table, time in [(valid, "date"), (issued, "date,lead_hours")]:
        fitted = toolkit.fit([table, observed], **options, time=time, predictors="fc")
        predictions.append(toolkit.predict(fitted.model, [table, observed])["prediction"])
    np.testing.assert_allclose(*predictions, atol=1e-3)


def test_times_meet_only_on_one_clock():
    times = pd.date_range("2024-03-30", periods=240, freq="h", tz="Europe/Berlin")
    observed = pd.DataFrame({"time": times, "obs": np.random.default_rng(0).normal(size=240)})
    forecasts = observed.assign(fc=observed["obs"] + 1).drop(columns="obs")
    utc, local = times.tz_convert(None), times.tz_localize(None)
    in_utc = forecasts.assign(time=utc).rename(columns={"time": "time_utc"})
    assert mae([in_utc, observed]) == pytest.approx(1)
    in_local = observed.assign(time=local).rename(columns={"time": "local_time"})
    for tables in ([forecasts, observed.assign(time=local)], [in_utc, in_local]):
        with pytest.raises(ToolkitError, match="does not state its zone"):
            mae(tables)
    observed, days = observed.assign(time=utc), forecasts.assign(time=utc)[utc.hour == 0]
    days.to_csv("days.csv", index=False)
    with pytest.raises(ToolkitError, match="several times a day"):
        mae(["days.csv", observed])
    days.to_csv("midnights.csv", index=False, date_format="%Y-%m-%d %H:%M")
    assert mae(["midnights.csv", observed]) == pytest.approx(1)
    assert mae([days.assign(hour=0), observed]) == pytest.approx(1)
    runs = days.assign(init=days["time"] - pd.Timedelta("1D"), cycle=18, fhr=6)
    assert mae([runs.drop(columns="time"), observed]) == pytest.approx(1)


def two_runs_a_day(leads):
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01 01:00", periods=90, freq="12h")
    observed = pd.DataFrame({"time": times, "obs": rng.normal(10, 4, 90)})
    runs = pd.MultiIndex.from_product([times[:-4], leads], names=["start", "fhr"]).to_frame(False)
    runs = runs.assign(time=runs["start"] + pd.to_timedelta(runs["fhr"], "h")).merge(observed)
    start = runs.pop("start").dt
    runs = runs.assign(fc=runs["obs"] + 1, date=start.normalize(), cycle=start.hour)
    return runs.drop(columns="time"), observed


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("cycle", "{:02}Z"),
        ("cycle", "t{:02}z"),
        ("model_run", "{} UTC"),
        ("cyc", "{}"),
        ("run", "{}00"),
    ],
)
def test_the_hour_of_a_run_counts_however_it_is_written(name, form):
    runs, observed = two_runs_a_day([24])
    runs[name] = runs.pop("cycle").map(form.format)
    runs = runs.drop(columns="obs")
    assert mae([runs.rename(columns={"date": "init_date"}), observed]) == pytest.approx(1)
    with pytest.raises(ToolkitError, match="valid or when it was issued"):
        mae([runs, observed])
    assert mae([runs, observed], time="date,fhr") == pytest.approx(1)


@pytest.mark.parametrize("number", [1, 101])
def test_the_number_of_a_run_is_not_its_hour(whole, number):
    forecasts, observed = parts(whole)
    runs = forecasts.assign(init=whole["date"] - pd.Timedelta("1D"), fhr=24, run=number)
    assert mae([runs.drop(columns="date"), observed]) == pytest.approx(mae(whole))


def test_a_date_beside_a_cycle_is_settled_or_asked_about_before_a_delay():
    options = {"target": "obs", "baseline": "fc", "delay": "1d", "model": "ridge", "folds": 2}
    model = toolkit.fit(two_runs_a_day([24, 48])[0], **options).model
    assert model.schema_.with_role("start").made_from == ["date", "cycle"]
    with pytest.raises(ToolkitError, match="valid or when it was issued"):
        toolkit.fit(two_runs_a_day([24])[0], **options)


def test_no_member_and_no_observation_is_dropped_in_silence(whole):
    long = long_form(whole)
    with pytest.raises(ToolkitError, match="names no member"):
        mae(long.assign(member=long["member"].replace(0, np.nan)))
    model = toolkit.fit(long, **FITTED).model
    today = long[long["date"] == "2024-02-09"].drop(columns="obs")
    past = parts(whole)[1].query("date < '2024-02-09'")
    notes = toolkit.predict(model, [today.assign(member=today["member"] + 1), past]).attrs["notes"]
    assert any("only beside its forecast" in note for note in notes)


def test_a_metal_called_lead_is_an_ordinary_predictor(whole):
    rows = whole.query("station == 'A'").drop(columns="station")
    amounts = np.random.default_rng(0).integers(0, 9, len(rows))
    options = {"target": "obs", "model": "ridge", "folds": 2, "lags": "1d"}
    lead, zinc = (toolkit.fit(rows.assign(**{n: amounts}), **options) for n in ("lead", "zinc"))
    pd.testing.assert_frame_equal(lead.scores, zinc.scores)
    with pytest.raises(ToolkitError, match="what unit"):
        toolkit.fit(rows.assign(lead=np.arange(len(rows)) % 4 + 1), **options)


def test_members_that_a_model_did_not_learn_count(whole):
    long = long_form(whole)
    model = toolkit.fit(long, **FITTED).model

    def forecasts(rows):
        return toolkit.predict(model, rows, quantiles=[0.9])["quantile_0.9"].to_numpy(float)

    usual = forecasts(long)
    assert forecasts(long.assign(member=long["member"] + 1)) == pytest.approx(usual)
    twice = pd.concat([long, long.assign(member=long["member"] + 3)])
    assert forecasts(twice) == pytest.approx(usual)
    warmer = twice.assign(fc=twice["fc"] + 5 * (twice["member"] > 2))
    assert (forecasts(warmer) > usual).all()


def with_units(name, table, **units):
    header, *rows = table.to_csv(index=False).splitlines()
    Path(name).write_text("\n".join([header, ",".join(units.get(c, "") for c in table), *rows]))
    return name


def test_rows_of_units_are_compared_and_converted(whole):
    forecasts, observations = parts(whole)
    kelvin = forecasts.assign(fc=forecasts["fc"] + 273.15)
    observed = with_units("obs.csv", observations, obs="(degC)")
    early = with_units("early.csv", kelvin[:60], fc="K")
    late = with_units("late.csv", forecasts[60:], fc="°C")
    assert mae([early, late, observed]) == pytest.approx(mae(whole))
    model = toolkit.fit([late, observed], target="obs", model="ridge", folds=2).model
    expected = toolkit.predict(model, forecasts[:60])["prediction"].to_numpy()
    assert toolkit.predict(model, early)["prediction"].to_numpy() == pytest.approx(expected)
    with pytest.raises(ToolkitError, match=r"'fc' is in 'mm' in late\.csv"):
        mae([early, with_units("late.csv", forecasts[60:], fc="mm"), observed])


def test_units_are_compared_within_one_table(whole):
    kelvin = whole.assign(fc=whole["fc"] + 273.15)
    labelled = with_units("one.csv", kelvin, fc="K", obs="degC")
    assert mae(labelled) == pytest.approx(mae(whole))
    assert mae(kelvin, units={"fc": "K", "obs": "degC"}) == pytest.approx(mae(whole))
    with pytest.raises(ToolkitError, match="'fc' is in 'K', and 'obs' in 'mm'"):
        mae(with_units("rain.csv", kelvin, fc="K", obs="mm"))
    assert mae("rain.csv", units={"obs": "degC"}) == pytest.approx(mae(whole))

    options = {"target": "obs", "baseline": "fc", "model": "ridge", "folds": 2}
    expected = toolkit.predict(toolkit.fit(whole, **options).model, whole)["prediction"].to_numpy()
    model = toolkit.fit(labelled, **options).model
    for later in (labelled, kelvin, with_units("celsius.csv", whole, fc="degC")):
        assert toolkit.predict(model, later)["prediction"].to_numpy() == pytest.approx(expected)


def test_a_table_beside_a_grid_keeps_its_units_and_its_clock():
    xr = pytest.importorskip("xarray")
    values = np.random.default_rng(0).normal(280, 3, (40, 2, 2))
    times = pd.date_range("2024-01-01", periods=40, freq="6h")
    grid = xr.Dataset(
        {"fc": (("time", "lat", "lon"), values, {"units": "K"})},
        {"time": times, "lat": [50.0, 51], "lon": [0.0, 1]},
    )
    table = pd.DataFrame({"time": times, "lat": 50, "lon": 1, "obs": values[:, 0, 1] - 272.15})
    assert mae([grid, with_units("obs.csv", table, obs="degC")]) == pytest.approx(1)
    with pytest.raises(ToolkitError, match="does not state its zone"):
        mae([grid, table.rename(columns={"time": "local_time"})])
    days = with_units("days.csv", table[::4], obs="degC")
    with pytest.raises(ToolkitError, match="several times a day"):
        mae([grid, days])
    assert mae([grid.isel(time=slice(0, None, 4)), days]) == pytest.approx(1)


def test_runs_that_overlap_only_at_their_ends_show_that_the_date_is_the_start():
    rng = np.random.default_rng(0)
    day, lead = np.divmod(np.arange(40 * 25), 25)
    obs = rng.normal(size=40 * 24 + 1)[24 * day + lead]
    table = pd.DataFrame(
        {"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "lead_hours": lead}
    ).assign(obs=obs, fc=obs + rng.normal(size=len(obs)))
    found = toolkit.fit(table, target="obs", baseline="fc", delay="1h", model="ridge", folds=2)
    assert "issued at 'date'," in str(found)


def test_members_in_long_form_are_converted_for_a_model(whole):
    metres = pd.concat([whole.assign(member=k, fc=whole["fc"] * k) for k in (1, 2, 3)])
    yards = with_units("yards.csv", metres.assign(fc=metres["fc"] / 0.9144), fc="yd", obs="m")
    model = toolkit.fit(yards, target="obs", baseline="fc", model="ridge", folds=2).model
    expected = toolkit.predict(model, with_units("metres.csv", metres, fc="m"))["prediction"]
    assert toolkit.predict(model, yards)["prediction"].to_numpy() == pytest.approx(expected)


def test_units_are_given_for_one_of_two_sources(tmp_path):
    days = pd.date_range("2023-01-01", periods=30)
    observed = np.random.default_rng(0).normal(10, 3, 30)
    pd.DataFrame({"date": days, "t2m": observed}).to_csv(tmp_path / "synop.csv", index=False)
    pd.DataFrame({"date": days, "t2m": observed + 274.15}).to_csv(tmp_path / "gfs.csv", index=False)
    result = toolkit.verify(
        [tmp_path / "gfs.csv", tmp_path / "synop.csv"],
        observed="synop.t2m",
        forecast="gfs.t2m",
        units=["synop.t2m=degC", "gfs.t2m=K"],
    )
    assert result.scores.loc["rmse", "value"] == pytest.approx(1)


def test_columns_that_are_numbered_like_members_are_named(tmp_path):
    rng = np.random.default_rng(0)
    observed = rng.normal(size=80)
    rows = pd.DataFrame({f"P{k}": observed + rng.normal(size=80) for k in range(1, 6)})
    training = rows[["P1", "P2", "P3"]].assign(obs=observed)
    model = toolkit.fit(training, target="obs", fitness="crps", ensemble="P*", model="emos", jobs=1)
    assert not any("does not read" in n for n in toolkit.predict(model, training).attrs["notes"])
    notes = toolkit.predict(model, rows).attrs["notes"]
    assert any("does not read 'P4', 'P5'" in note for note in notes)


def test_a_model_of_two_sources_predicts_from_the_forecasts_alone(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2023-01-01", periods=60)
    observed = rng.normal(10, 3, 60)
    files = [tmp_path / "gfs.csv", tmp_path / "synop.csv"]
    for file, values in zip(files, (observed + rng.normal(size=60), observed), strict=True):
        pd.DataFrame({"date": days, "t2m": values}).to_csv(file, index=False)
    model = toolkit.fit(files, target="synop.t2m", baseline="gfs.t2m", model="linear", jobs=1)
    alone, joined = (toolkit.predict(model, given)["prediction"] for given in (files[0], files))
    assert alone.tolist() == pytest.approx(joined.tolist())


@pytest.fixture
def months(whole):
    return whole[["obs", "fc"]].assign(date=pd.date_range("2000-01-01", periods=120, freq="MS"))


@pytest.mark.parametrize("is_grid", [False, True])
def test_forecast_month_one_is_the_month_of_the_start(months, is_grid):
    months = months.assign(station="A")
    runs = pd.concat(
        months.assign(init=months["date"] - pd.DateOffset(months=k), forecastMonth=k + 1)
        for k in range(3)
    )
    observed = months[[*KEYS, "obs"]]
    if is_grid:
        observed = observed.set_index(KEYS).to_xarray()
    found = mae([runs[["init", "forecastMonth", "station", "fc"]], observed])
    assert found == pytest.approx((months["fc"] - months["obs"]).abs().mean())


@pytest.mark.parametrize(
    "spell",
    [lambda at: {"date": at.strftime("%Y-%m")}, lambda at: {"year": at.year, "month": at.month}],
)
def test_months_do_not_meet_their_first_days(months, spell):
    monthly = months[["fc"]].assign(**spell(months["date"].dt))
    observed = months[["date", "obs"]]
    assert mae([monthly, observed]) == pytest.approx(mae(months))
    with pytest.raises(ToolkitError, match="several times a month"):
        mae([monthly, observed.set_index("date").resample("D").ffill().reset_index()])


@pytest.mark.parametrize("is_grid", [False, True])
def test_the_periods_of_tables_must_be_equal(whole, is_grid):
    def over(table, hours):
        end = table["date"] + pd.Timedelta("6h")
        begin = end - pd.Timedelta(hours=hours)
        return table.drop(columns="date").assign(start_time=begin, end_time=end)

    fc, obs = parts(whole)
    fc = over(fc, 24)
    if is_grid:
        ends = fc[["start_time", "end_time"]].drop_duplicates().to_numpy()
        fc = fc.set_index(["end_time", "station"])[["fc"]].to_xarray().rename(end_time="time")
        fc.coords["ends"], fc["time"].attrs["bounds"] = (("time", "two"), ends), "ends"
    assert mae([fc, over(obs, 24)]) == pytest.approx(mae(whole))
    with pytest.raises(ToolkitError, match="cover periods of"):
        mae([fc, over(obs, 6)])


@pytest.mark.parametrize("name", ["ftime", "FH"])
def test_a_vague_name_is_a_lead_if_each_time_has_each_value(whole, name):
    fc, obs = parts(whole)
    runs = pd.concat(
        fc.assign(date=fc["date"] - pd.Timedelta(hours=k), **{name: k}) for k in (24, 48)
    )
    with pytest.raises(ToolkitError, match="or when it was issued"):
        mae([runs, obs])
    with pytest.raises(ToolkitError, match="or when it was issued"):
        mae([runs[runs[name] == 24], obs])
    found = mae([runs, obs], time=f"date,{name}", units={name: "hours"})
    assert found == pytest.approx(mae(whole))
    wind = np.random.default_rng(0).integers(0, 12, len(fc)) * 10
    assert mae([fc.assign(**{name: wind}), obs]) == pytest.approx(mae(whole))


@pytest.mark.parametrize("by", [None, "model"])
def test_pooled_models_are_noted(whole, by):
    table = pd.concat([whole.assign(model="gfs"), whole.assign(model="icon", fc=whole["rival"])])
    for sources in (table, [table.drop(columns="obs"), parts(whole)[1]]):
        notes = toolkit.verify(sources, **SCORED, by=by).notes
        assert any("are pooled" in note for note in notes) == (by is None)


def test_a_start_may_be_spelled_by_its_year_and_month(months):
    starts = (months["date"] - pd.DateOffset(months=2)).dt
    runs = months[["fc"]].assign(init_year=starts.year, init_month=starts.month, lead_months=2)
    observed = months[["obs"]].assign(year=months["date"].dt.year, month=months["date"].dt.month)
    assert mae([runs, observed]) == pytest.approx(mae(months))


def test_a_level_is_a_key_though_no_row_repeats(whole):
    fc, obs = parts(whole)
    obs = obs.assign(level=np.where(obs.index < 60, 850, 500))
    assert mae([fc.assign(level=850), obs]) == pytest.approx(mae(whole[:60]))


@pytest.mark.parametrize(
    ("ours", "theirs", "is_noted"), [("CFS", "CMS", True), (0.05, 0.1, True), (5, 5.0, False)]
)
def test_constant_columns_that_differ_are_noted(whole, ours, theirs, is_noted):
    fc, obs = parts(whole)
    notes = toolkit.verify([fc.assign(kind=ours), obs.assign(Kind=theirs)], **SCORED).notes
    assert any(f"'{ours}' in" in note and f"'{theirs}' in" in note for note in notes) == is_noted


def test_members_are_one_ensemble_or_their_pooling_is_noted(whole):
    long, obs = long_form(whole).drop(columns="obs"), parts(whole)[1]
    assert mae([long.rename(columns={"member": "mbr"}), obs]) == mae([long, obs])
    traces = long.assign(trace=long["member"].map(dict(enumerate("xyz")))).drop(columns="member")
    assert any("'trace' are pooled" in n for n in toolkit.verify([traces, obs], **SCORED).notes)


def test_a_control_run_does_not_hide_its_ensemble(whole):
    long, obs = long_form(whole).drop(columns="obs"), parts(whole)[1]
    control, perturbed = long.query("member == 0"), long.query("member > 0")
    with pytest.raises(ToolkitError, match="the column of members"):
        mae([control.drop(columns="member"), perturbed, obs])
    assert mae([control, perturbed, obs]) == pytest.approx(mae([long, obs]))


def with_degrees(table):
    place = table["station"].map("ABC".index)
    return table.assign(lat=50.0 + place, lon=7.0 + 2 * place)


def as_series(table, name):
    series = table.set_index(KEYS)[[name]].to_xarray()
    places = table.groupby("station")[["lat", "lon"]].first()
    return series.assign_coords({axis: ("station", places[axis]) for axis in places})


@pytest.mark.parametrize("name", ["range", "trace", "k"])
def test_a_column_that_repeats_each_case_is_known_by_its_pattern(whole, name):
    rows = pd.concat(whole.assign(**{name: k}, fc=whole["fc"] + k) for k in (1, 3, 5))
    rows = rows.sample(frac=0.95, random_state=0)
    assert any(f"{name!r} are pooled" in note for note in toolkit.verify(rows, **SCORED).notes)
    options = {"target": "obs", "baseline": "fc", "delay": "1d", "model": "ridge", "folds": 2}
    with pytest.raises(ToolkitError, match=f"differ in {name!r}"):
        toolkit.fit(rows, **options)
    assert toolkit.fit(rows, **options, categorical=name).model.schema_.delay
    leads = toolkit.fit(rows.rename(columns={name: "lead_days"}), **options)
    assert leads.model.schema_.with_role("start")


def test_a_measurement_is_not_taken_for_a_column_that_repeats_each_case(whole):
    storms = whole.drop(columns="station").assign(kind=np.random.default_rng(0).integers(0, 3, 120))
    assert not any("are pooled" in note for note in toolkit.verify(storms, **SCORED).notes)


def test_a_start_without_a_lead_is_asked_about_before_a_delay(whole):
    runs = whole.rename(columns={"date": "issued"})
    options = {"target": "obs", "baseline": "fc", "delay": "1d", "model": "ridge", "folds": 2}
    with pytest.raises(ToolkitError, match="no lead"):
        toolkit.fit(runs, **options)
    assert toolkit.fit(runs, **options, time="issued").model.schema_.delay


@pytest.mark.parametrize("other", ["date_utc", "received", "valid_utc"])
def test_a_second_clock_is_asked_about_and_the_answer_is_kept(whole, other):
    fc, obs = parts(whole)
    obs = obs.assign(**{other: obs["date"]}, date=obs["date"] - pd.Timedelta("1D"))
    with pytest.raises(ToolkitError, match="two times for each row"):
        mae([fc, obs])
    assert mae([fc, obs], time=other) == pytest.approx(mae(whole))
    options = {"target": "obs", "baseline": "fc", "delay": "1d", "model": "ridge", "folds": 2}
    model = toolkit.fit([fc, obs], **options, time=other, predictors="fc").model
    expected = toolkit.predict(toolkit.fit(whole, **options, predictors="fc").model, whole)
    found = toolkit.predict(model, [fc, obs])
    np.testing.assert_allclose(found["prediction"], expected["prediction"])


def test_two_clocks_that_cannot_disagree_need_no_question(whole):
    stamped = whole.assign(stamp=whole["date"] + pd.Timedelta("6h"))
    assert mae([parts(whole)[0], stamped[[*KEYS, "stamp", "obs"]]]) == pytest.approx(mae(whole))
    both = whole.assign(local=whole["date"] - pd.Timedelta("5h"))
    tables = [both[[*KEYS, "local", name]] for name in ("fc", "obs")]
    assert mae(tables) == pytest.approx(mae(whole))


@pytest.mark.parametrize("is_grid", [False, True])
def test_identifiers_that_the_coordinates_contradict_are_refused(whole, is_grid):
    fc, obs = map(with_degrees, parts(whole))
    at_cells = fc.assign(lat=51.2, lon=np.where(fc["lon"] < 10, 8, 12))
    assert mae([as_series(at_cells, "fc") if is_grid else at_cells, obs]) == pytest.approx(
        mae(whole)
    )
    renumbered = obs.assign(station=obs["station"].map(dict(zip("ABC", "BCA", strict=True))))
    fc = as_series(fc, "fc") if is_grid else fc
    with pytest.raises(ToolkitError, match="lie where others do"):
        mae([fc, renumbered])
    fc = fc.drop_vars("station") if is_grid else fc.drop(columns="station")
    assert mae([fc, renumbered.drop(columns="station")]) == pytest.approx(mae(whole))


def test_a_list_of_stations_places_a_table_on_a_grid(whole):
    fc, obs = parts(whole)
    grid = with_degrees(fc).set_index(["date", "lat", "lon"])[["fc"]].to_xarray()
    places = with_degrees(pd.DataFrame({"station": list("CAB")}))
    assert mae([grid, obs, places]) == pytest.approx(mae(whole))
    options = {"target": "obs", "model": "ridge", "folds": 2, "predictors": "fc"}
    listed, placed = (
        toolkit.fit([grid, *t], **options) for t in ([obs, places], [with_degrees(obs)])
    )
    pd.testing.assert_frame_equal(listed.scores, placed.scores)


def test_a_long_ensemble_meets_stations_in_netcdf(whole):
    long, obs = long_form(whole).drop(columns="obs"), parts(whole)[1]
    assert mae([long, obs.set_index(KEYS).to_xarray()]) == pytest.approx(mae([long, obs]))


def as_stations(table, name, **attrs):
    pytest.importorskip("xarray")
    dataset = table.set_index(KEYS)[[name]].to_xarray()
    dataset[name].attrs = attrs
    return dataset


@pytest.mark.parametrize(
    "to_local",
    [
        lambda table: table.assign(tz_cd="CST"),
        lambda table: table.assign(utc_offset=-6),
        lambda table: table.rename(columns={"date": "Date/Time (LST)"}),
        lambda table: table.rename(columns={"date": "Date Time, GMT-05:00"}),
    ],
)
def test_a_zone_in_a_header_or_a_column_meets_only_its_like(whole, to_local):
    whole = whole.assign(date=whole["date"] + pd.Timedelta("6h"))
    forecasts, observed = parts(whole)
    assert mae([to_local(forecasts), to_local(observed)]) == pytest.approx(mae(whole))
    for other in (forecasts, forecasts.assign(timezone="UTC"), as_stations(forecasts, "fc")):
        with pytest.raises(ToolkitError, match="does not state its zone"):
            mae([other, to_local(observed)])


def test_a_column_of_zones_yields_to_the_times_themselves(whole):
    forecasts, observed = parts(whole.assign(date=whole["date"] + pd.Timedelta("6h")))
    named = observed.rename(columns={"date": "time_utc"}).assign(timezone="America/Denver")
    for table in (named, observed.assign(tz_cd="UTC"), observed.assign(Tz=6.5)):
        assert mae([forecasts, table]) == pytest.approx(mae(whole))
    forecasts, days = parts(whole.assign(date=whole["date"].dt.strftime("%Y-%m-%d")))
    assert mae([forecasts, days.assign(tz_cd="CST")]) == pytest.approx(mae(whole))


def test_letters_after_a_reference_time_are_not_taken_for_utc(whole):
    forecasts, observed = as_stations(whole, "fc"), as_stations(whole, "obs")
    since = "days since 2023-12-31 18:00:00"
    observed = observed.assign_coords(date=("date", range(40), {"units": f"{since} CST"}))
    observed.to_netcdf("gauges.nc")
    with pytest.raises(ToolkitError, match="Give its offset"):
        mae([forecasts, "gauges.nc"])
    offset = {"gauges.date": f"{since} -06:00"}
    assert mae([forecasts, "gauges.nc"], units=offset) == pytest.approx(mae(whole))


def test_the_start_of_a_period_does_not_meet_the_end_of_another(whole):
    forecasts, observed = parts(whole)
    observed = observed.rename(columns={"date": "period_start"})
    with pytest.raises(ToolkitError, match="begins its periods"):
        mae([forecasts.rename(columns={"date": "PeriodEnd"}), observed])


def test_a_column_of_units_is_that_of_the_only_measurement(whole):
    pytest.importorskip("cf_units")
    forecasts, observed = parts(whole)
    kelvin = forecasts.assign(fc=forecasts["fc"] + 273.15, unit="K")
    observed, expected = observed.assign(measurement_unit="degC"), pytest.approx(mae(whole))
    assert mae([kelvin, observed]) == expected
    assert mae([forecasts.assign(unit="K"), observed], units="fc=degC") == expected
    model = toolkit.fit([kelvin, observed], **FITTED, baseline="fc").model
    later = [toolkit.predict(model, t)["prediction"] for t in (kelvin, forecasts.assign(unit="C"))]
    np.testing.assert_allclose(*later, atol=1e-6)
    stations = as_stations(kelvin, "fc", units="K")
    assert mae([stations, observed]) == expected
    observed.loc[observed["station"] == "A", "measurement_unit"] = "degF"
    with pytest.raises(ToolkitError, match="degC and degF"):
        mae([stations, observed])


def test_runs_are_told_apart_by_a_start_on_a_dimension_of_its_own(whole):
    forecasts, attrs = as_stations(whole, "fc"), {"standard_name": "forecast_reference_time"}
    starts = forecasts["date"].values
    runs = [
        forecasts.isel(date=[k + 1, k + 2]).assign(
            analysis_time=("analysis_time", starts[[k]], attrs)
        )
        for k in range(10)
    ]
    errors = abs(forecasts["fc"] - as_stations(whole, "obs")["obs"]).values
    expected = np.mean([errors[1:11], errors[2:12]])
    assert mae([*runs, parts(whole)[1]], by="lead") == pytest.approx(expected)


@pytest.mark.parametrize("is_grid", [False, True])
def test_what_a_table_says_of_its_values_is_shown(whole, is_grid):
    fc, obs = parts(whole)
    fc = fc.set_index(KEYS).to_xarray() if is_grid else fc
    notes = toolkit.verify(
        [fc, obs.assign(statistic="max", hours=6, gust=obs["obs"])], **SCORED
    ).notes
    (note,) = (note for note in notes if "paired whatever" in note)
    assert "'statistic' is 'max'" in note
    assert "'hours' is '6'" in note
    assert "gust" not in note


def test_units_that_change_from_row_to_row_must_agree_in_each_pair(whole):
    def labelled(table, first):
        return table.assign(unit=np.where(table["station"] == "A", first, "m s-1"))

    fc, obs = parts(whole)
    assert mae([labelled(fc, "degC"), labelled(obs, "degC")]) == pytest.approx(mae(whole))
    for other in (labelled(fc, "K"), fc.assign(unit="degC"), fc):
        with pytest.raises(ToolkitError, match="to one unit"):
            mae([other, labelled(obs, "degC")])


def test_a_survey_s_names_for_degrees_are_read(whole):
    fc, obs = map(with_degrees, parts(whole))
    grid = fc.set_index(["date", "lat", "lon"])[["fc"]].to_xarray()
    gauges = obs.rename(columns={"lat": "dec_lat_va", "lon": "dec_long_va"})
    assert mae([grid, gauges]) == pytest.approx(mae(whole))


def test_a_column_of_units_is_no_key(whole):
    pytest.importorskip("cf_units")

    def score(added, units):
        for name, values, unit in (("fc", whole["fc"] + added, "K"), ("obs", whole["obs"], units)):
            table = whole[["date"]].assign(reach=whole["station"].map(ord), value=values, unit=unit)
            table.to_csv(f"{name}.csv", index=False)
        found = toolkit.verify(["fc.csv", "obs.csv"], observed="obs.value", forecast="fc.value")
        return found.scores.loc["mae", "value"]

    assert score(273.15, "degC") == pytest.approx(mae(whole))
    for is_other in (whole["station"] == "A", whole.index > 100):
        with pytest.raises(ToolkitError, match="to one unit"):
            score(0, np.where(is_other, "degC", "K"))


def test_units_in_headers_count_where_they_convert(whole):
    pytest.importorskip("cf_units")
    named = {"observed": "obs (°C)", "forecast": "fc [K]"}
    table = whole[KEYS].assign(**{"obs (°C)": whole["obs"], "fc [K]": whole["fc"] + 273.15})
    for sources in (table, [table.drop(columns=name) for name in named.values()]):
        assert mae(sources, **named) == pytest.approx(mae(whole))
    options = {"model": "ridge", "folds": 2, "predictors": "station"}
    model = toolkit.fit(table, target="obs (°C)", baseline="fc [K]", **options).model
    expected = toolkit.fit(whole, target="obs", baseline="fc", **options).model
    np.testing.assert_allclose(
        toolkit.predict(model, table.drop(columns="obs (°C)"))["prediction"],
        toolkit.predict(expected, whole)["prediction"],
    )
    for observed, forecast in [("rain (mm)", "fc (24h)"), ("rain (gauge)", "rain (GFS)")]:
        renamed = whole.rename(columns={"obs": observed, "fc": forecast})
        assert mae(renamed, observed=observed, forecast=forecast) == pytest.approx(mae(whole))


@pytest.mark.parametrize("option", ["by", "categorical"])
def test_members_are_kept_apart_beside_separate_observations(whole, option):
    long, apart = long_form(whole), {option: "member"}
    joined = mae([long.drop(columns="obs"), parts(whole)[1]], **apart)
    assert joined == pytest.approx((long["fc"] - long["obs"]).abs().mean())


def in_knots(table, name):
    return table.assign(**{name: table[name] * 3_600 / 1_852})


@pytest.mark.parametrize("said", ["column", "option"])
def test_a_model_converts_later_observations_and_baselines(whole, said):
    fc, obs = (table.assign(unit="m/s") for table in parts(whole))
    model = toolkit.fit([fc, obs], target="obs", model="ridge", folds=2).model
    tables = [fc.drop(columns="unit"), obs, whole[[*KEYS, "rival"]].assign(unit="m/s")]
    usual = toolkit.verify(tables, model=model, baseline="rival")
    units = {"obs": "knots", "rival": "knots"} if said == "option" else None
    for k, name in (1, "obs"), (2, "rival"):
        tables[k] = in_knots(tables[k], name).assign(unit="m/s" if units else "knots")
    later = toolkit.verify(tables, model=model, baseline="rival", units=units)
    pd.testing.assert_frame_equal(later.scores, usual.scores)


@pytest.mark.parametrize("is_long", [False, True])
def test_what_predict_writes_is_read_back_in_its_units(whole, is_long):
    in_knots(long_form(whole) if is_long else whole, "fc").to_csv("log.csv", index=False)
    units = {"fc": "knots", "obs": "m/s"}
    model = toolkit.fit("log.csv", **FITTED, baseline="fc", units=units).model
    written = toolkit.predict(model, "log.csv")
    again = toolkit.predict(model, written.drop(columns="prediction"))
    assert again["prediction"].tolist() == pytest.approx(written["prediction"].tolist())


def test_an_ensemble_whose_members_cannot_be_lined_up_is_refused(whole):
    long = long_form(whole).rename(columns={"date": "valid_time"})
    with pytest.raises(ToolkitError, match="duplicates"):
        mae(pd.concat([long, long.assign(fc=long["fc"] + 1)]))
    lagged = long.assign(issued=long["valid_time"] - pd.to_timedelta(long["member"] + 1, "D"))
    for sources in (lagged, [lagged.drop(columns="obs"), parts(whole)[1]]):
        with pytest.raises(ToolkitError, match="lagged ensemble"):
            mae(sources)


def test_a_source_whose_name_holds_another_keeps_its_own_files_and_units(whole):
    fc, obs = parts(whole)
    in_knots(fc, "fc").to_csv("gfs.csv", index=False)
    fc.assign(fc=fc["fc"] + 1).to_csv("gfs_mos.csv", index=False)
    options = {"baseline": "gfs.fc", "units": {"gfs.fc": "knots", "obs": "m/s"}}
    for name in ("mos.fc", "gfs_mos.fc"):
        found = mae(["gfs.csv", "gfs_mos.csv", obs], forecast=name, **options)
        assert found == pytest.approx((whole["fc"] + 1 - whole["obs"]).abs().mean())


def test_a_lead_or_a_start_is_read_or_refused_before_a_delay(whole):
    def forecasts(**column):
        table = whole.rename(columns={"date": "valid_time"}).assign(**column)
        options = {"baseline": "fc", "predictors": "fc", "delay": "1d", "model": "ridge"}
        return toolkit.fit(table, target="obs", folds=2, **options).held_out["prediction"].tolist()

    assert forecasts(lead="f072") == forecasts(lead="72:00:00") == forecasts(lead="3d")
    for column in {"lead": "D+3"}, {"init_time": np.arange(120) // 3 * 86_400 + 1_703_808_000}:
        with pytest.raises(ToolkitError, match="cannot be read as each forecast's"):
            forecasts(**column)


def test_a_model_holds_later_rows_to_its_periods(whole):
    def lasting(hours):
        table = whole.rename(columns={"date": "valid_end"})
        return table.assign(valid_start=table["valid_end"] - pd.Timedelta(hours=hours))

    options = {"predictors": "fc", "time": "valid_end", "model": "ridge", "folds": 2}
    model = toolkit.fit(lasting(24), target="obs", **options).model
    assert len(toolkit.predict(model, lasting(24))) == len(whole)
    with pytest.raises(ToolkitError, match="periods of 6 h"):
        toolkit.predict(model, lasting(6))


@pytest.mark.parametrize("start", ["forecast_date", "created_at", "vintage"])
def test_runs_meet_runs_whatever_their_starts_are_called(whole, start):
    table = whole.rename(columns={"date": "valid_time"})
    runs = pd.concat(
        table.assign(issued=table["valid_time"] - pd.Timedelta(days=k), fc=table["fc"] + k)
        for k in (1, 2, 3)
    )[["issued", "valid_time", "station", "fc"]]
    rival = runs.rename(columns={"issued": start, "fc": "rival"})
    sources = [runs, rival, table.set_index(["valid_time", "station"])["obs"]]
    if start == "vintage":
        rival[start] = np.repeat(["newest", "older", "oldest"], len(table))
        with pytest.raises(ToolkitError, match="would meet several"):
            mae(sources, baseline="rival")
    else:
        assert "in 360 rows" in " ".join(toolkit.verify(sources, **SCORED, baseline="rival").notes)


def test_a_plain_date_meets_the_period_that_is_its_day(whole):
    fc, obs = parts(whole)
    fc = fc.assign(date=fc["date"].dt.strftime("%F"))
    obs = obs.assign(end_time=obs["date"] + pd.Timedelta(days=1)).drop(columns="date")
    assert mae([fc, obs.assign(start_time=obs["end_time"] - pd.Timedelta(days=1))]) == mae(whole)
    with pytest.raises(ToolkitError, match="has whole days"):
        mae([fc, obs.assign(start_time=obs["end_time"] - pd.Timedelta(hours=6))])


def test_rows_do_not_meet_by_position_against_their_own_numbers(whole):
    years = np.arange(1900, 2020)
    fc, obs = whole[["fc"]].assign(year=years), whole[["obs"]]
    assert mae([fc, obs.assign(Yr=years)]) == mae([fc, obs]) == pytest.approx(mae(whole))
    with pytest.raises(ToolkitError, match="under one name"):
        mae([fc, obs.assign(Yr=years + 1)])


def test_a_time_that_cannot_be_read_is_named(whole):
    fc, obs = parts(whole)
    with pytest.raises(ToolkitError, match="is no time that can be read"):
        mae([fc, obs.assign(date=obs["date"].dt.strftime("%F %H:%M EST"))])


def test_a_predictor_never_depends_on_the_order_of_the_files(whole):
    for name, wind in ("gfs", whole["fc"]), ("icon", whole["rival"]), ("seen", whole["obs"]):
        own = {"obs" if name == "seen" else f"t_{name}": whole["obs"]}
        whole[KEYS].assign(wind=wind, **own).to_csv(f"{name}.csv", index=False)
    files, options = ["seen.csv", "gfs.csv", "icon.csv"], {"model": "ridge", "folds": 2}
    with pytest.raises(ToolkitError, match=r"both have 'wind'.*'icon\.wind'"):
        toolkit.fit(files, target="obs", **options)
    model = toolkit.fit(files[:2], target="obs", predictors="wind", **options).model
    with pytest.raises(ToolkitError, match="both have 'wind'"):
        toolkit.predict(model, files[::-1])
    model = toolkit.fit(files, target="obs", predictors="gfs.wind", **options).model
    first, second = (toolkit.predict(model, order) for order in (files, files[::-1]))
    assert first["prediction"].tolist() == second["prediction"].tolist()


def test_what_came_with_the_observations_is_left_out_even_if_they_lead_the_join(whole):
    regional = whole.groupby("date", as_index=False)["fc"].mean()
    fitted = toolkit.fit([regional, whole.drop(columns="fc")], target="obs", model="ridge", folds=2)
    assert any(note.startswith("Left out 'rival', which came with") for note in fitted.notes)


@pytest.mark.parametrize("is_netcdf", [False, True])
@pytest.mark.parametrize("jitter", [0, 1])
def test_a_date_that_may_be_the_start_is_asked_about_before_a_delay(whole, is_netcdf, jitter):
    seconds = pd.to_timedelta(jitter * np.arange(len(whole)), "s")
    runs = whole[[*KEYS, "fc"]].assign(cutoff=whole["date"] - pd.Timedelta(days=3) + seconds)
    obs = whole.set_index(KEYS)[["obs"]]
    sources = [runs, obs.to_xarray() if is_netcdf else obs]
    options = {"target": "obs", "baseline": "fc", "model": "ridge", "folds": 2, "time": "date"}
    with pytest.raises(ToolkitError, match="'cutoff' may be when each forecast was issued"):
        toolkit.fit(sources, delay="1d", **options)
    for answer in {"delay": "3d"}, {"delay": "1d", "drop": "cutoff"}:
        assert len(toolkit.fit(sources, **options, **answer).held_out)


def test_a_table_that_takes_its_unit_from_others_is_named(whole):
    fc, obs = parts(whole)
    notes = toolkit.verify([fc, obs[:60], obs[60:].assign(unit="degF")], **SCORED).notes
    assert any("no unit in 'data frame 2'" in note for note in notes)


def test_an_anomaly_is_converted_without_an_offset(whole):
    units = {"fc_anomaly": "K", "obs": "degC"}
    renamed = whole.rename(columns={"fc": "fc_anomaly"})
    assert mae(renamed, forecast="fc_anomaly", units=units) == pytest.approx(mae(whole))


def test_a_cell_that_is_merged_downwards_holds_for_each_row(whole):
    fc, obs = parts(whole)
    obs.set_index(["station", "date"]).sort_index().to_excel("obs.xlsx")
    assert mae([fc, "obs.xlsx"]) == pytest.approx(mae(whole))
    blank = whole.assign(station=whole["station"].mask(whole.index < 2))
    assert "'station' is blank in 2 rows." in toolkit.verify(blank, **SCORED).notes


def test_two_models_with_members_of_their_own_are_not_one_ensemble(whole):
    long = long_form(whole)
    both = pd.concat(
        long.assign(model=name, member=long["member"] + 10 * k, fc=long["fc"] + 5 * k)
        for k, name in enumerate(["gfs", "icon"])
    )
    with pytest.raises(ToolkitError, match="each 'model' has members of its own"):
        mae(both)
    by_model = toolkit.verify(both, **SCORED, by="model").by.xs("mae", level="score")["value"]
    assert by_model.iloc[0] == pytest.approx(mae(long))


def test_rows_that_the_baseline_lacks_are_not_dropped_in_silence(whole):
    (fc, obs), rival = parts(whole), whole[[*KEYS, "rival"]]
    options = {"baseline": "fc", "model": "ridge", "folds": 2}
    model = toolkit.fit([fc, rival, obs], target="obs", **options).model
    notes = toolkit.predict(model, [fc[:-3], rival]).attrs["notes"]
    assert "Left out 3 rows of 'rival' with no match in time and place." in notes


def test_units_that_training_did_not_state_are_not_guessed(whole):
    fc, obs = parts(whole)
    model = toolkit.fit([fc, obs], target="obs", baseline="fc", model="ridge", folds=2).model
    with pytest.raises(ToolkitError, match="training stated no units"):
        toolkit.predict(model, [fc.assign(unit="m/s"), in_knots(obs, "obs").assign(unit="knots")])


def test_a_unit_in_a_name_is_asked_about_and_a_missing_one_is_noted(whole):
    fc, obs = parts(whole)
    sources = [fc.assign(unit="m/s"), in_knots(obs, "obs").rename(columns={"obs": "wind_kt"})]
    with pytest.raises(ToolkitError, match="'wind_kt' may be in 'kt'"):
        mae(sources, observed="wind_kt")
    in_metres = mae(sources, observed="wind_kt", units="wind_kt=kt") * 1_852 / 3_600
    assert in_metres == pytest.approx(mae(whole))
    notes = toolkit.verify([sources[0], obs], **SCORED).notes
    assert any("'obs' states no unit" in note for note in notes)


def test_a_valid_time_may_be_spelled_beside_a_start(whole):
    fc, obs = parts(whole)
    days = fc["date"]
    fc = fc.drop(columns="date").assign(year=days.dt.year, month=days.dt.month, day=days.dt.day)
    assert mae([fc.assign(issued=days - pd.Timedelta(days=3)), obs]) == pytest.approx(mae(whole))


@pytest.mark.parametrize("leads", [[24], [24, 48]])
@pytest.mark.parametrize("loaded", ["5h", "jitter", "bulk"])
def test_a_date_of_loading_is_no_valid_time(whole, leads, loaded):
    long = long_form(whole)
    runs = pd.concat(
        long.assign(issued=long["date"] - pd.Timedelta(hours=lead), lead_hours=lead)
        for lead in leads
    ).drop(columns="date")
    seconds = pd.to_timedelta(np.arange(len(runs)), "s")
    since = pd.Timestamp("2024-06-01") if loaded == "bulk" else runs["issued"] + pd.Timedelta("5h")
    runs["created_at"] = since + seconds * int(loaded != "5h")
    assert mae(runs) == pytest.approx(mae(long))
    assert mae([runs.drop(columns="obs"), parts(whole)[1]]) == pytest.approx(mae(long))


def test_a_date_is_valid_only_if_it_follows_the_lead(whole):
    fc, obs = parts(whole)
    runs = pd.concat(
        fc.assign(issued=fc["date"] - pd.Timedelta(days=k), lead_days=k) for k in (1, 2)
    )
    from_day_one = runs.assign(lead_days=runs["lead_days"] + 1)
    for table in runs, runs.assign(date=runs["issued"]), from_day_one:
        assert mae([table, obs]) == pytest.approx(mae(whole))


def test_members_that_stay_rows_are_named(whole):
    rows = long_form(whole).assign(obs=lambda rows: rows["obs"] + rows["member"])
    rows["date"] += pd.to_timedelta(rows["member"], "s")
    assert any("'member' are pooled" in note for note in toolkit.verify(rows, **SCORED).notes)


def test_a_period_may_end_at_the_valid_time(whole):
    def lasting(table, hours):
        table = table.rename(columns={"date": "valid_time"})
        return table.assign(period_start=table["valid_time"] - pd.Timedelta(hours=hours))

    fc, obs = parts(whole)
    assert mae([lasting(fc, 24), lasting(obs, 24)]) == pytest.approx(mae(whole))
    with pytest.raises(ToolkitError, match="periods of 24 h and of 6 h"):
        mae([lasting(fc, 24), lasting(obs, 6)])


def test_places_meet_by_their_degrees_however_those_are_called(whole):
    placed = whole.assign(lat=whole["station"].map({"A": 50.5, "B": 51.5, "C": 50.5}))
    placed["lon"] = whole["station"].map({"A": 1.5, "B": 1.5, "C": 2.5})
    obs = placed[["date", "lat", "lon", "obs"]].rename(
        columns={"lat": "latitude", "lon": "Longitude"}
    )
    assert mae([placed[["date", "lat", "lon", "fc"]], obs[::-1]]) == pytest.approx(mae(whole))


@pytest.mark.parametrize("delay", [None, "1d"])
@pytest.mark.parametrize(("fitness", "model"), [("rmse", "ridge"), ("crps", "emos")])
def test_a_model_reads_leads_in_its_own_unit(whole, delay, fitness, model):
    runs = pd.concat(
        whole.assign(
            issued=whole["date"] - pd.Timedelta(days=k), lead=24 * k, fc=whole["fc"] + 3 * k
        )
        for k in (1, 3)
    ).drop(columns=["date", "rival"])
    options = {"baseline": "fc", "delay": delay, "fitness": fitness, "units": "lead=hours"}
    model = toolkit.fit(runs, target="obs", model=model, folds=2, **options).model
    expected = toolkit.predict(model, runs)["prediction"].tolist()
    for leads, units in (
        (runs["lead"] // 24, "lead=days"),
        ((runs["lead"] // 24).astype(str) + "d", None),
    ):
        later = toolkit.predict(model, runs.assign(lead=leads), units=units)
        assert later["prediction"].tolist() == pytest.approx(expected)


def test_a_row_of_units_gives_the_lead_s(whole):
    fc, obs = parts(whole)
    runs = fc.assign(issued=fc["date"] - pd.Timedelta(days=2), lead=2)[
        ["issued", "station", "lead", "fc"]
    ]
    header, rows = runs.to_csv(index=False).split("\n", 1)
    Path("runs.csv").write_text(f"{header}\n,,days,degC\n{rows}")
    assert mae(["runs.csv", obs]) == pytest.approx(mae(whole))


@pytest.mark.parametrize("baseline", [None, "fc"])
def test_an_archive_of_observations_adds_no_cases_to_a_log(whole, baseline):
    log = whole[60:].drop(columns="rival")
    sources = [log.assign(obs=log["obs"].mask(log.index > 100)), parts(whole)[1]]
    fitted = toolkit.fit(sources, target="obs", baseline=baseline, model="ridge", folds=2)
    assert "Left out 60 observations with no row of 'fc'." in fitted.notes
    joined, alone = (toolkit.verify(given, model=fitted.model).scores for given in (sources, log))
    pd.testing.assert_frame_equal(joined, alone)


def test_the_observations_alone_are_no_forecast_of_their_name(whole):
    fc, obs = parts(whole)
    fc.to_csv("run.csv", index=False)
    obs.rename(columns={"obs": "fc"}).to_csv("seen.csv", index=False)
    options = {"target": "seen.fc", "baseline": "fc", "model": "ridge", "folds": 2}
    model = toolkit.fit(["run.csv", "seen.csv"], **options).model
    with pytest.raises(ToolkitError, match="no column 'fc'"):
        toolkit.predict(model, "seen.csv")


def test_a_header_that_changes_midway_is_named_as_the_cause(whole):
    fc, obs = parts(whole)
    with pytest.raises(ToolkitError, match="call their times and stations alike"):
        mae([fc[:60], fc[60:].rename(columns={"station": "station_id"}), obs])


def test_hours_beside_quarters_of_a_day_are_noted(whole):
    obs = whole[["obs"]].assign(time=pd.date_range("2024-01-01", periods=120, freq="h"))
    notes = toolkit.verify([obs[::6].rename(columns={"obs": "fc"}), obs], **SCORED).notes
    assert any("has a value every 6 h" in note for note in notes)


def test_a_lead_beyond_any_calendar_is_refused(whole):
    with pytest.raises(ToolkitError, match="A lead of 240000 is too long"):
        mae(whole.assign(FCST_LEAD=240_000))


def test_overlapping_weeks_do_not_meet_their_first_days(whole):
    fc, obs = parts(whole)
    weeks = [
        table.rename(columns={"date": "start_time"}).assign(
            end_time=table["date"] + pd.Timedelta(days=7)
        )
        for table in (fc, obs)
    ]
    with pytest.raises(ToolkitError, match="covers 7 times"):
        mae([weeks[0], obs])
    mondays = obs[obs["date"].dt.weekday == 0]
    with pytest.raises(ToolkitError, match="several of them hold one time"):
        mae([weeks[0], mondays.assign(date=mondays["date"].dt.strftime("%F"))])
    assert mae(weeks) == pytest.approx(mae(whole))
