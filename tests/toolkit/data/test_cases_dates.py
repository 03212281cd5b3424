import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.data.files.contents import ReadOptions
from toolkit.data.selection import Selection
from toolkit.forecasting.training_cases import open_data

QUICK = {"target": "y", "model": "ridge", "folds": 2}


@pytest.fixture
def seasons():
    """Simulated: the season and the station decide the target."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=500, freq="2D")
    stations = rng.integers(0, 5, len(dates))
    y = 3 * np.sin(2 * np.pi * dates.day_of_year / 365) + np.array([2, -2, 0, 2, -2])[stations]
    columns = {"date": dates, "station_id": 72400 + stations, "x": rng.normal(size=len(y))}
    return pd.DataFrame(columns | {"y": y + rng.normal(0, 0.3, len(y))})


def in_parts(table):
    parts = {part: getattr(table["date"].dt, part) for part in ("year", "month", "day")}
    return table.drop(columns="date").assign(**parts)


def correlation(fitted):
    return fitted.scores.loc["correlation", "value"]


@pytest.mark.parametrize(("form", "options"), [(pd.DataFrame, {"time": "date"}), (in_parts, {})])
def test_the_season_and_the_station_are_learned(seasons, form, options):
    fitted = toolkit.fit(form(seasons), **QUICK, **options)
    assert correlation(fitted) > 0.98
    assert "the season, the weekday" in " ".join(fitted.notes)
    assert "trend" not in " ".join(fitted.conclusions)
    together = toolkit.predict(fitted.model, form(seasons))["prediction"].tolist()
    alone = toolkit.predict(fitted.model, form(seasons).tail(1))["prediction"].tolist()
    assert alone == pytest.approx(together[-1:])


def test_drop_takes_a_date_out(seasons):
    assert correlation(toolkit.fit(seasons, drop="date", **QUICK)) < 0.7
    model = toolkit.fit(in_parts(seasons), drop="year", **QUICK).model
    assert list(model.feature_names_in_) == ["station_id", "x", "month"]


def test_a_trend_that_goes_on_is_followed(seasons):
    fitted = toolkit.fit(seasons.assign(y=seasons["y"] + np.arange(500) / 50), **QUICK)
    assert "follows a trend in 'date'" in " ".join(fitted.conclusions)


def test_one_row_has_its_day_and_month_as_in_training(seasons):
    model = toolkit.fit(seasons.assign(date=seasons["date"].dt.strftime("%m/%d/%Y")), **QUICK).model
    found = [
        toolkit.predict(model, pd.DataFrame({"date": [date], "station_id": 1, "x": 0}))
        for date in ("04/10/2044", "2044-04-10")
    ]
    assert found[0]["prediction"].tolist() == found[1]["prediction"].tolist()
    assert "caution" not in found[0]
    assert found[0].attrs["notes"] == ["The model has not learned '1' in 'station_id'."]


def test_a_blend_has_no_date_or_station_among_its_members(seasons):
    model = toolkit.fit(seasons.assign(z=seasons["y"] + 0.1), **QUICK | {"model": "blend"}).model
    assert list(model.result_.weights) == ["x", "z"]
    assert len(toolkit.predict(model, pd.DataFrame({"x": [1], "z": [2]}))) == 1


def test_an_identifier_of_one_outcome_is_not_memorised(seasons):
    storms = np.arange(500) // 5
    table = seasons[["x"]].assign(storm_id=storms, y=np.random.default_rng(1).random(100)[storms])
    fitted = toolkit.fit(table, **QUICK)
    assert list(fitted.model.feature_names_in_) == ["x"]


def test_a_date_that_only_events_have_is_named_as_a_leak(seasons):
    table = seasons.assign(reported=seasons["date"].where(seasons["y"] > 1))
    fitted = toolkit.fit(table, **QUICK | {"model": "linear", "optimizer": "cg"}, event=">1")
    assert fitted.results["leaks"] == ["reported"]


def test_recipes_get_measurements_only(seasons):
    seasons.to_csv("seasons.csv", index=False)
    data, _ = open_data("seasons.csv", Selection("y"), ReadOptions(), events=False, seed=0)
    assert data.feature_names == ("x",)


@pytest.mark.parametrize("kept", ["x", "9999"])
def test_a_number_that_is_kept_is_in_the_range(seasons, kept):
    seasons.loc[::50, "x"] = 9999
    model = toolkit.fit(seasons, not_missing=kept, **QUICK).model
    assert model.schema_["x"].range[1] == 9999
