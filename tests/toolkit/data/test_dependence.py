"""Noise must score as noise whatever the columns are called, and real skill must survive."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import t

import toolkit
from toolkit import ToolkitError
from toolkit.data.dependence import find_dependence
from toolkit.experiment import Bootstrap

MEMORISER = {"target": "y", "model": "forest:count=20", "fitness": "hss", "folds": 3}
UNIT = np.repeat(np.arange(140), 6)
DAYS = pd.Timestamp("2019-11-01") + pd.to_timedelta(UNIT, "D")


@pytest.fixture
def noise():
    """Simulated: the rows of a unit are near copies, and their outcome is one toss of a coin."""
    rng = np.random.default_rng(7)
    X = rng.normal(size=(140, 3))[UNIT] + rng.normal(0, 0.03, (len(UNIT), 3))
    return pd.DataFrame(X, columns=list("abc")).assign(y=(rng.random(140) < 0.35)[UNIT])


def skill(table, **options):
    return toolkit.fit(table, **MEMORISER | options).scores.loc["hss", "value"]


def test_shuffled_folds_would_flatter_it(noise):
    assert skill(noise, shuffle=True) > 0.8


@pytest.mark.parametrize(
    "columns",
    [
        {"cell": [f"c{each}" for each in UNIT]},
        {"track_id": 5000 + UNIT},
        {"Times": DAYS.strftime("%Y-%m-%d_%H:%M:%S")},
        {"t": 1.5e9 + 86_400 * UNIT},
        {"jd": 2_458_000.5 + UNIT},
        {"p": DAYS.year, "q": DAYS.month, "r": DAYS.day},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_a_column_that_ties_rows_is_found_by_its_values(noise, columns):
    assert skill(noise.assign(**columns).sample(frac=1, random_state=0)) < 0.25


def test_the_order_of_the_file_is_enough(noise):
    assert skill(noise) < 0.25


def test_stations_that_take_turns_are_followed_in_time():
    rng = np.random.default_rng(1)
    slow = pd.DataFrame(rng.normal(size=(260, 20))).ewm(alpha=0.03).mean().to_numpy()[60:]
    table = pd.DataFrame(slow.reshape(-1, 5), columns=[*"abcd", "y"])
    table = table.assign(y=table["y"] > 0, place=np.resize(list("PQRS"), len(table)))
    assert skill(table) < skill(table, shuffle=True) - 0.25


@pytest.mark.parametrize("options", [{}, {"station": "station", "lead": "1d"}])
def test_groups_of_stations_do_not_share_their_days(noise, options):
    table = noise.assign(station=np.resize(list("PQRSTU"), len(noise)), date=DAYS)
    assert skill(table, groups="station", **options) < 0.25


def test_two_columns_of_dates_are_told_apart_or_asked_about(noise):
    opened = pd.Timestamp("1990-01-01") + pd.to_timedelta(np.resize(range(6), len(noise)), "W")
    assert skill(noise.assign(opened=opened, date=DAYS)) < 0.25
    assert skill(noise.assign(opened=opened, valid_time=DAYS)) < 0.25
    other = DAYS[np.random.default_rng(0).permutation(len(DAYS))]
    with pytest.raises(ToolkitError, match="time='ordered' or time='date'"):
        skill(noise.assign(ordered=other, date=DAYS))


@pytest.mark.parametrize(("name", "count"), [("place", 12), ("station", 60)])
def test_stations_that_recur_keep_their_skill(name, count):
    rng = np.random.default_rng(2)
    place = rng.integers(count, size=1500)
    y = rng.normal(0, 1.5, count)[place] + rng.normal(size=1500) > 0
    table = pd.DataFrame({name: [f"p{each}" for each in place], "a": rng.normal(size=1500), "y": y})
    assert skill(table, model="linear", optimizer="cg") > 0.45


@pytest.mark.parametrize(
    ("is_sorted", "options", "leading"),
    [(False, {}, "known"), (True, {}, "new"), (True, {"predictors": "district,area"}, "known")],
)
def test_a_strong_category_is_kept_and_scored_both_ways(is_sorted, options, leading):
    rng = np.random.default_rng(0)
    district, area = rng.integers(30, size=1200), rng.normal(size=1200)
    table = pd.DataFrame({"district": [chr(65 + n % 6) + chr(97 + n // 6) for n in district]})
    table = table.assign(area=area, y=rng.normal(0, 4, 30)[district] + area + rng.normal(size=1200))
    past, later = table[:900], table[900:]
    past = past.sort_values("district") if is_sorted else past
    fitted = toolkit.fit(past, target="y", model="ridge", fitness="rmse", folds=3, **options)
    both = fitted.results["returning"]
    assert (fitted.model.predict(later) - later["y"]).std() < 1.2
    assert both.known.value < 1.2 < 2.5 < both.new.value
    assert fitted.scores.loc["rmse", "value"] == pytest.approx(getattr(both, leading).value)


@pytest.mark.parametrize(("count", "is_shuffled"), [(15, False), (15, True), (7, False)])
def test_a_few_storms_stay_whole_when_their_name_is_dropped(count, is_shuffled):
    rng = np.random.default_rng(0)
    storm = np.repeat(np.arange(count), 30)
    storm = rng.permutation(storm) if is_shuffled else storm
    values = rng.normal(size=(count, 4))[storm] + rng.normal(0, 0.2, (len(storm), 4))
    table = pd.DataFrame(values, columns=[*"abcy"]).assign(storm=[chr(65 + n) for n in storm])
    folds = toolkit.fit(table, target="y", drop="storm", model="ridge").held_out["fold"]
    assert folds.groupby(storm).nunique().max() == 1


def test_days_as_groups_keep_their_neighbours_too(noise):
    fitted = toolkit.fit(noise.assign(date=DAYS), target="y", groups="date", model="ridge", folds=3)
    assert fitted.held_out["fold"].is_monotonic_increasing
    assert fitted.held_out["fold"].groupby(UNIT).nunique().max() == 1


def test_independent_rows_get_shuffled_folds(storms):
    notes = toolkit.fit(storms.sort_values("hail"), **MEMORISER | {"target": "hail"}).notes
    assert notes[-1] == "Held-out scores come from 3 shuffled folds."


def test_the_forward_score_is_compared_on_the_same_rows():
    """Later rows are noisier, for every method alike."""
    rng = np.random.default_rng(0)
    x, spread = rng.normal(size=900), np.repeat([0.2, 2.0], [360, 540])
    table = pd.DataFrame({"date": pd.date_range("2020", periods=900), "x": x})
    table["y"] = x + spread * rng.normal(size=900)
    fitted = toolkit.fit(table, target="y", model="ridge")
    forward, late = fitted.results["forward"], fitted.held_out.dropna()
    assert not forward.leads
    error = np.sqrt(((late["prediction"] - late["observed"]) ** 2).mean())
    assert forward.same_rows.value == pytest.approx(error)


def test_a_requirements_refits_learn_target_encodings_afresh():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": [f"t{each}" for each in rng.integers(150, size=900)]})
    X["a"], y = rng.normal(size=900), rng.random(900) < 0.3
    model = toolkit.SkillClassifier("csi", "linear", "cg", "pod>=0.5", cv=3, random_state=0)
    points = model.fit(X, y).operating_points_.query("pod >= 0.5")
    assert points["far"].min() > 0.63  # chance gives 0.7


def test_groups_that_cross_the_days_are_resampled_too():
    """Simulated: each station has a bias of its own, and the true mean error is zero."""
    rng, held = np.random.default_rng(0), 0
    table = pd.DataFrame({"date": DAYS, "site": np.tile(list("ABCDEFGHIJKL"), 70)})
    for _ in range(10):
        table["y"] = rng.normal(size=140)[UNIT]
        table["nwp"] = table["y"] + np.tile(rng.normal(size=12), 70) + rng.normal(0, 0.1, len(UNIT))
        found = toolkit.verify(table, observed="y", forecast="nwp", time="date", groups="site")
        assert "overlap in time" in " ".join(found.notes)
        held += found.scores.loc["mean_error", "low"] < 0 < found.scores.loc["mean_error", "high"]
    assert held >= 9


def test_a_held_out_score_of_few_groups_allows_for_the_model_s_luck():
    y = np.random.default_rng(0).normal(size=120)
    data = toolkit.Dataset(None, y, groups=np.arange(120) // 12)
    plain, fitted = (
        Bootstrap(data, 0, is_fitted).mean(y).estimate() for is_fitted in (False, True)
    )
    error = y.reshape(10, 12).mean(axis=1).std(ddof=1) / np.sqrt(10)
    assert fitted.high - fitted.low == pytest.approx(2 * t.ppf(0.975, 3) * error, rel=0.1)
    assert plain.high - plain.low < fitted.high - fitted.low


@pytest.mark.parametrize("shared", [0, 1])
def test_verify_groups_all_of_a_table_by_what_its_first_rows_show(shared, monkeypatch):
    rng, storms = np.random.default_rng(0), np.repeat(np.arange(150), 8)
    table = pd.DataFrame({"storm": [f"S{storm}" for storm in storms], "f": rng.normal(size=1200)})
    table["y"] = table["f"] + 3 * shared * rng.normal(size=150)[storms] + rng.normal(size=1200)
    whole = toolkit.verify(table, observed="y", forecast="f")
    monkeypatch.setattr("toolkit.data.training_data.ROWS_TESTED", 600)
    screened = toolkit.verify(table, observed="y", forecast="f")
    assert any("kept together" in note for note in screened.notes) == bool(shared)
    pd.testing.assert_frame_equal(screened.scores, whole.scores)


def shared_days(rng):
    """Simulated: stations with unlike normals, whose forecasts err together on each day."""
    day, site = np.divmod(np.arange(1200), 20)
    y = rng.normal(0, 10, 20)[site] + rng.normal(size=1200)
    nwp = y + rng.normal(size=60)[day] + rng.normal(size=1200)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"date": dates, "day": day, "site": site, "y": y, "nwp": nwp})


@pytest.mark.parametrize("absent", ["day", "date"])
def test_declared_stations_do_not_hide_errors_that_a_day_shares(absent):
    rng, held = np.random.default_rng(0), 0
    for _ in range(20):
        table = shared_days(rng).drop(columns=absent)
        found = toolkit.verify(table, observed="y", forecast="nwp", groups="site")
        held += found.scores.loc["mean_error", "low"] < 0 < found.scores.loc["mean_error", "high"]
    assert held >= 17


def test_unlike_normals_do_not_hide_the_weather_that_stations_share():
    table = shared_days(np.random.default_rng(0))[["date", "site", "y", "nwp"]]
    fitted = toolkit.fit(table, target="nwp", groups="site", model="ridge", folds=2)
    assert "overlap in time" in " ".join(fitted.notes)


@pytest.mark.parametrize(
    ("place", "step", "count", "spread"),
    [
        ("county", "year", 30, 0),
        ("county", "year", 30, 2),
        ("station", "trial", 30, 2),
        ("plot", "trial", 20, 0),
    ],
)
def test_a_year_s_shared_errors_are_found_in_a_file_sorted_by_place(place, step, count, spread):
    rng = np.random.default_rng(0)
    steps, places = np.tile(np.arange(25), count), np.repeat(np.arange(count), 25)
    y = spread * rng.normal(size=count)[places] + rng.normal(size=25)[steps]
    y += rng.normal(size=len(y))
    forecast = y + rng.normal(size=25)[steps] + rng.normal(0, 0.7, len(y))
    first = 1990 if step == "year" else 0
    table = pd.DataFrame({place: [f"p{each}" for each in places], step: first + steps})
    table = table.assign(y=y, forecast=forecast)
    found, declared = (
        toolkit.verify(table, observed="y", forecast="forecast", groups=groups).scores.loc["rmse"]
        for groups in (None, step)
    )
    assert found.tolist() == pytest.approx(declared.tolist(), rel=0.02)  # the draws may differ


def test_two_columns_of_years_may_each_run_through_the_other():
    starts, leads = np.repeat(np.arange(1980, 2010), 10), np.tile(np.arange(10), 30)
    y = np.random.default_rng(0).normal(size=40)[starts + leads - 1980]
    found = find_dependence(pd.DataFrame({"a": starts, "b": starts + leads}, dtype=float), y)
    assert found.columns == ("b",)


def persistent(rng, shape, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape))


def margin(table, **options):
    verified = toolkit.verify(table, observed="y", forecast="f", baseline="b", **options)
    difference = verified.differences.loc[("b", "rmse")]
    return difference["high"] - difference["low"]


def test_a_baseline_s_lasting_errors_widen_the_difference():
    rng = np.random.default_rng(0)
    y = rng.normal(size=600)
    table = pd.DataFrame({"y": y, "f": y + rng.normal(size=600)})
    table["b"] = y + persistent(rng, 600, 0.95)
    assert margin(table) > 1.5 * margin(table, shuffle=True)


def test_persistent_outcomes_do_not_hide_the_errors_that_stations_share():
    rng = np.random.default_rng(0)
    y = persistent(rng, (15, 60), 0.7)
    f, b = (y + persistent(rng, 60, 0.6) + rng.normal(0, 0.5, y.shape) for _ in range(2))
    table = pd.DataFrame({"y": y.ravel(), "f": f.ravel(), "b": b.ravel()})
    table = table.assign(st=np.repeat(list("ABCDEFGHIJKLMNO"), 60), day=np.tile(np.arange(60), 15))
    assert margin(table) > 0.9 * margin(table, groups="day")


def test_a_cool_station_s_normal_is_no_missing_code_where_records_have_gaps():
    normals = np.repeat([27.483063, *np.linspace(30, 31, 24)], 300 + np.arange(25))
    y = normals + np.random.default_rng(0).normal(size=len(normals))
    verified = toolkit.verify(pd.DataFrame({"y": y, "f": normals}), observed="y", forecast="f")
    assert verified.scores.loc["rmse", "value"] == pytest.approx(
        np.sqrt(np.mean((y - normals) ** 2))
    )


def scattered(smooth, noise):
    rng = np.random.default_rng(0)
    lat, lon, observed = rng.uniform(0, 10, (3, 400))
    pattern = smooth * np.sin(lat / 2) * np.cos(lon / 2) + rng.normal(0, noise, 400)
    return pd.DataFrame({"lat": lat, "lon": lon, "y": observed, "f": observed + pattern}), pattern


@pytest.mark.parametrize(("smooth", "said"), [(0, None), (0.7, "6 regions"), (5, "one case")])
def test_scattered_points_whose_errors_are_smooth_are_resampled_by_region(smooth, said):
    points, errors = scattered(smooth, 0.5)
    result = toolkit.verify(points, observed="y", forecast="f")
    found = [note for note in result.notes if "alike at nearby" in note]
    assert said in found[0] if said else not found
    low, high = result.scores.loc["mean_error", ["low", "high"]]
    assert (high - low < 6 * errors.std() / np.sqrt(400)) == (not said)
    assert np.isnan(low) == (said == "one case")


def test_a_fit_to_one_map_is_scored_for_new_regions_and_for_its_gaps():
    points, pattern = scattered(1, 0.1)
    points = points[["lat", "lon"]].assign(y=pattern)
    options = {"target": "y", "model": "forest", "folds": 3, "jobs": 1}
    fitted, shuffled = (toolkit.fit(points, **options, shuffle=is_on) for is_on in (False, True))
    both = fitted.results["returning"]
    assert both.new.value == fitted.scores["value"].iloc[0] > 2 * both.known.value
    assert both.known.value == pytest.approx(shuffled.scores["value"].iloc[0])
    assert any("new regions" in sentence for sentence in fitted.conclusions)


@pytest.mark.parametrize("options", [{}, {"station": "gauge"}])
def test_storms_share_their_errors_however_the_file_is_sorted(options):
    rng = np.random.default_rng(0)
    gauges, storms = np.indices((30, 25)).reshape(2, -1)
    table = pd.DataFrame({"gauge": [f"g{n}" for n in gauges], "storm": [f"s{n}" for n in storms]})
    table["y"] = rng.normal(size=len(table))
    table["x"] = table["y"] + rng.normal(size=25)[storms] + rng.normal(size=len(table))
    for rows in (table, table.sort_values("storm", kind="stable")):
        result = toolkit.verify(rows, observed="y", forecast="x", **options)
        assert any("alike in 'storm'" in note and "25 groups" in note for note in result.notes)


def harvests(years, counties, persistence=0.0):
    """Simulated and shuffled: each column is noise, most of which the counties share in a year."""
    rng = np.random.default_rng(0)
    year, county = np.indices((years, counties)).reshape(2, -1)
    shared = lfilter([1], [1, -persistence], rng.normal(size=(years, 7)), axis=0)[year]
    table = pd.DataFrame(shared + rng.normal(0, 0.7, shared.shape), columns=[*"abcdef", "y"])
    table = table.assign(county=[f"c{each}" for each in county], year=2000 + year)
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize("years", [8, 20])
@pytest.mark.parametrize("are_winters", [False, True])
def test_years_are_held_out_however_they_lie(years, are_winters):
    table = harvests(years, 40)
    if are_winters:
        table = table.sort_values(["county", "year"])
        table["year"] = [f"{year}/{year % 100 + 1:02}" for year in table["year"]]
    result = toolkit.fit(table, target="y", model="ridge", jobs=1)
    assert any("alike in 'year'" in note for note in result.notes)
    assert (result.held_out.groupby(table["year"].to_numpy())["fold"].nunique() == 1).all()


def test_a_steady_effect_of_a_year_is_no_dependence():
    rng = np.random.default_rng(0)
    built = rng.integers(1950, 2020, 1000).astype(float)
    assert not find_dependence(pd.DataFrame({"built": built}), built + rng.normal(0, 10, 1000))


def test_numbered_days_whose_weather_lasts_form_blocks():
    table = harvests(100, 15, persistence=0.5)
    found = find_dependence(table[["year"]] + 0.5, table["y"].to_numpy())
    assert found.groups.max() < 25


def test_errors_that_declared_groups_share_widen_the_interval():
    rng = np.random.default_rng(0)
    rows = np.arange(600)
    table = pd.DataFrame({"basin": [f"b{n}" for n in rows // 50], "plot": rows // 5})
    table["y"] = rng.normal(size=600)
    table["x"] = table["y"] + rng.normal(size=12)[rows // 50] + rng.normal(size=600)
    result = toolkit.verify(table, observed="y", forecast="x", groups="plot")
    assert any("alike in 'basin'" in note and "12 groups" in note for note in result.notes)
