"""What is declared is believed, and a saved schema reads every later table in one way."""

import runpy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import toolkit
from toolkit import ToolkitError

LINE = {"target": "y", "model": "linear", "optimizer": "cg", "folds": 2}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def every_path(model, rows):
    """The first row's forecast by the estimator, the function, a file and exported code."""
    rows.to_csv("rows.csv", index=False)
    toolkit.save(model, "model")
    toolkit.export(model, "exported.py")
    return [
        model.predict(rows)[0],
        toolkit.predict(model, rows, allow_far=True)["prediction"].iloc[0],
        toolkit.predict("model", "rows.csv", allow_far=True)["prediction"].iloc[0],
        runpy.run_path("exported.py")["predict"](rows.iloc[0].to_dict()),
    ]


def test_the_schema_is_printed_and_saved(rng):
    table = pd.DataFrame(
        {
            "time": pd.date_range("2022", periods=200, freq="7h", tz="Asia/Tokyo"),
            "lead": pd.to_timedelta(rng.choice([6, 12], 200), "h"),
            "sky": pd.Categorical(rng.choice(["few", "many"], 200), ["many", "few"], ordered=True),
            "co": np.where(np.arange(200) % 9, rng.uniform(0, 12, 200).round(1), -200),
            "y": np.maximum(rng.normal(size=200), 0),
        }
    )
    toolkit.save(toolkit.fit(table, **LINE).model, "model")
    schema = toolkit.load("model").schema_
    assert isinstance(schema, toolkit.Schema)
    shown = schema.to_frame()
    assert shown.loc["time", "zone"] == "Asia/Tokyo"
    assert shown.loc["lead", "unit"] == "hours"
    assert shown.loc["sky", "values"] == "many < few"
    assert shown.loc["co", "missing codes"] == "-200"
    assert shown.loc["y", ["role", "bounds"]].tolist() == ["target", "at least 0"]
    assert sorted(shown.index) == sorted([*table.columns, "forecast lead"])
    assert len(str(schema).splitlines()) == 2 + len(shown)


@pytest.mark.parametrize(("value", "others"), [(999, [950, 980]), (-9, [-8, -10]), (-9999, [5])])
def test_a_forecast_is_the_same_alone_and_among_other_rows(rng, value, others):
    x, z = rng.uniform(0, 250, 300), rng.normal(size=300)
    model = toolkit.fit(pd.DataFrame({"x": x, "z": z, "y": 3 * x + z - 90}), **LINE).model
    alone = every_path(model, pd.DataFrame({"x": [value], "z": 0}))
    among = every_path(model, pd.DataFrame({"x": [value, *others, 1, 2, 3], "z": 0}))
    np.testing.assert_allclose(alone + among, alone[0])


def test_a_declared_code_holds_on_every_path(rng):
    x, z = rng.normal(size=(2, 300))
    table = pd.DataFrame({"x": np.where(np.arange(300) % 6, x, 1.5), "z": z, "y": 4 * x + z})
    model = toolkit.fit(table, missing="1.5", **LINE).model
    blank = model.predict(pd.DataFrame({"x": [np.nan], "z": 1}))[0]
    np.testing.assert_allclose(every_path(model, pd.DataFrame({"x": [1.5], "z": 1})), blank)


def test_a_record_is_kept_and_named(rng):
    rain = np.append(80, rng.uniform(0, 10, 399).round(1))
    table = pd.DataFrame({"rain": rain, "y": rain + rng.normal(size=400) > 8})
    fitted = toolkit.fit(table, **LINE)
    assert "'rain' has outliers, which are kept: 80" in " ".join(fitted.notes)
    assert fitted.model.predict(pd.DataFrame({"rain": [2, 79.9, 80]})).tolist() == [0, 1, 1]
    assert all(every_path(fitted.model, pd.DataFrame({"rain": [80]})))


@pytest.mark.parametrize("zone", ["Etc/GMT-9", "America/Denver"])
def test_a_time_without_its_offset_is_in_the_models_zone(zone):
    times = pd.date_range("2023-01-02", periods=500, freq="h", tz=zone)
    table = pd.DataFrame({"time": times, "y": np.sin(2 * np.pi * times.hour / 24)})
    model, later = toolkit.fit(table, **LINE).model, table.head(6)
    for form in (later.time.dt.tz_localize(None), later.time.dt.tz_convert("UTC").astype(str)):
        np.testing.assert_allclose(model.predict(later.assign(time=form)), later.y, atol=0.02)


def test_times_whose_offset_varies_must_state_it():
    times = pd.date_range("2023-03-01", periods=300, freq="5h", tz="Europe/Paris")
    table = pd.DataFrame({"time": times.astype(str), "y": np.sin(np.arange(300.0))})
    model, bare = toolkit.fit(table, **LINE).model, {"time": "2023-06-01 12:00"}
    with pytest.raises(ToolkitError, match="needs its offset"):
        model.predict(pd.DataFrame([bare]))
    toolkit.export(model, "exported.py")
    with pytest.raises(ValueError, match="needs its offset"):
        runpy.run_path("exported.py")["predict"](bare)


def test_a_model_asks_only_for_what_it_reads(rng):
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("pqrs"))
    table["y"] = table["q"] > 0.2
    model = toolkit.fit(table, target="y", model="formula:size=1,generations=4", folds=2).model
    assert (model.predict(table[["q"]]) == table["y"]).mean() > 0.95
    empty = toolkit.predict(model, table.head(1).assign(q=np.nan))
    assert empty["caution"].tolist() == ["no predictor has a value"]


def test_an_hour_in_other_units_is_refused(rng):
    table = pd.DataFrame({"hour": rng.integers(6, 19, 200), "y": rng.normal(size=200)})
    model = toolkit.fit(table, **LINE).model
    assert "caution" not in toolkit.predict(model, pd.DataFrame({"hour": [0, 23]}))
    with pytest.raises(ToolkitError, match="Check its units"):
        toolkit.predict(model, table.assign(hour=100 * table["hour"]))


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_a_duration_means_the_same_in_any_unit(rng, unit):
    hours = rng.choice([12, 24, 48], 200)
    table = pd.DataFrame(
        {"lead": pd.to_timedelta(hours, "h"), "y": hours / 12 + rng.normal(0, 0.01, 200)}
    )
    model, other = toolkit.fit(table, **LINE).model, table.astype({"lead": f"timedelta64[{unit}]"})
    np.testing.assert_allclose(model.predict(other), hours / 12, atol=0.01)
    by = toolkit.verify(other.assign(f=0.5), observed="y", forecast="f", by="lead").by
    assert list(by.index.unique("stratum")) == ["12h", "24h", "48h"]


def test_a_categorical_of_numbers_keeps_its_type_and_order(rng):
    regime = rng.integers(1, 6, 300)
    table = pd.DataFrame(
        {"regime": pd.Categorical(regime), "y": regime % 2 + rng.normal(0, 0.1, 300)}
    )
    assert toolkit.fit(table, **LINE).scores.loc["se", "value"] < 0.12
    order = ["mist", "drizzle", "rain"]
    table["y"] = pd.Categorical.from_codes(regime % 3, order, ordered=True)
    table.to_parquet("table.parquet")
    assert toolkit.fit("table.parquet", fitness="gerrity", **LINE).model.order_.tolist() == order


def test_polars_and_string_views_are_read_as_pandas_is(rng):
    days = pd.date_range("2018", periods=300, freq="4D")
    table = pd.DataFrame({"day": days, "site": rng.choice(["n", "s"], 300)})
    y = np.cos(2 * np.pi * days.day_of_year / 365) + (table["site"] == "n")
    usual, polars = (
        toolkit.EnsembleRegressor(model="ridge", random_state=0).fit(each, y).predict(each)
        for each in (table, pl.from_pandas(table))
    )
    np.testing.assert_allclose(polars, usual)
    pq.write_table(
        pa.table({"site": pa.array(table["site"].tolist(), pa.string_view()), "y": y}), "t.parquet"
    )
    assert toolkit.fit("t.parquet", **LINE).model.schema_["site"].categories == ("n", "s")


def test_the_label_na_is_kept_in_a_frame_and_asked_about_in_a_file(rng):
    x = rng.normal(size=200)
    table = pd.DataFrame({"x": x, "y": np.array(["EP", "NA", "WP"])[np.digitize(x, [-0.5, 0.5])]})
    table.to_csv("basins.csv", index=False)
    assert "NA" in toolkit.fit(table, **LINE).model.classes_
    with pytest.raises(ToolkitError, match="not_missing='NA' or missing='NA'"):
        toolkit.fit("basins.csv", **LINE)
    assert "NA" in toolkit.fit("basins.csv", not_missing="NA", **LINE).model.classes_


def test_months_are_those_of_the_local_clock():
    times = pd.date_range("2010", periods=48, freq="MS", tz="Pacific/Auckland")
    table = pd.DataFrame({"time": times, "seen": np.arange(48) / 7})
    table["said"] = table["seen"] + times.month
    for each in (table, table.assign(time=times.astype(str))):
        by = toolkit.verify(each, observed="seen", forecast="said", fitness="mae", by="month").by
        np.testing.assert_allclose(by.xs("mae", level="score")["value"], np.arange(1, 13))


@pytest.mark.parametrize("code", [-200, -77, -9999, 123456])
def test_an_impossible_value_that_repeats_is_missing(rng, code):
    seen = rng.gamma(3, 0.7, 400).round(1)
    table = pd.DataFrame({"seen": np.where(np.arange(400) % 5, seen, code), "said": seen + 0.5})
    found = toolkit.verify(table, observed="seen", forecast="said", fitness="mae")
    assert found.scores.loc["mae", "value"] == pytest.approx(0.5)


def test_a_value_with_two_readings_is_asked_about_once(rng):
    x = rng.normal(size=400)
    table = pd.DataFrame({"x": x, "y": np.where(x > -0.5, 9999, rng.integers(1, 50, 400) * 100)})
    with pytest.raises(ToolkitError, match=r"missing=9999 if .* not_missing=9999 if"):
        toolkit.fit(table, event="<=1000", **LINE)
    model = toolkit.fit(table, event="<=1000", not_missing="9999", **LINE).model
    assert toolkit.verify(table, model=model).results["data"]["rows"] == 400
    assert (
        toolkit.fit(table.rename(columns={"x": "y", "y": "x"}), **LINE).results["data"]["rows"]
        == 400
    )
