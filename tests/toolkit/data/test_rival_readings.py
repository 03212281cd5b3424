"""Joins in which a name, a label or a dimension could pair the wrong values."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.core.errors import ToolkitError

xr = pytest.importorskip("xarray")

DAYS = pd.date_range("2024-02-25", periods=12)
TRUTH = np.random.default_rng(0).normal(10, 3, (12, 4, 5))
SCORED = {"observed": "obs", "forecast": "fc"}


def field(name, values=TRUTH, **attrs):
    coords = {"time": DAYS, "lat": 40.0 + np.arange(4), "lon": np.arange(5.0)}
    return xr.Dataset({name: (tuple(coords), values, attrs)}, coords)


def gauges():
    rows = [
        {"time": day, "station": i + 1, "name": name, "lat": 40 + i, "lon": i, "obs": values[i, i]}
        for day, values in zip(DAYS, TRUTH, strict=True)
        for i, name in enumerate(["Aach", "Bode", "Ceze"])
    ]
    return pd.DataFrame(rows)


def rmse(report):
    return report.scores.loc["rmse", "value"]


def test_a_grid_keeps_its_name_beside_stations_that_have_it_too():
    table = gauges().assign(fc=lambda rows: rows["obs"] + 3)
    report = toolkit.verify([field("fc", TRUTH + 1), table], **SCORED)
    assert rmse(report) == pytest.approx(1)
    assert any("is called" in note for note in report.notes)


def test_station_numbers_that_the_names_contradict_are_refused():
    observed = gauges().drop(columns=["lat", "lon"])
    forecast = observed.assign(fc=observed["obs"] + 1).drop(columns="obs")
    renumbered = observed.assign(station=4 - observed["station"])
    with pytest.raises(ToolkitError, match="have the 'name' of others"):
        toolkit.verify([forecast, renumbered], **SCORED)
    by_name = [table.drop(columns="station") for table in (forecast, renumbered)]
    respelled = [forecast, observed.assign(name=observed["name"] + " gauge")]
    for tables in (by_name, respelled, [forecast, observed]):
        assert rmse(toolkit.verify(tables, **SCORED)) == pytest.approx(1)


@pytest.mark.parametrize("dim", ["month", "year", "dayofyear"])
def test_parts_of_dates_are_no_ensemble(dim):
    means = field("fc").assign_coords(time=np.arange(1, 13)).rename(time=dim)
    with pytest.raises(ToolkitError, match=f"a field for each '{dim}'"):
        toolkit.verify([means, field("obs")], **SCORED)
    assert (
        "crps"
        in toolkit.verify([means.rename({dim: "member"}), field("obs")], **SCORED).scores.index
    )


def test_a_file_that_takes_its_unit_from_others_is_named():
    parts = [field("fc", units="K").isel(time=slice(6)), field("fc").isel(time=slice(6, None))]
    notes = toolkit.verify([*parts, field("obs")], **SCORED).notes
    assert any("no unit in 'data set 2'" in note for note in notes)


def test_the_thirtieth_of_february_is_no_finer_step():
    days = xr.date_range(DAYS[0], periods=12, calendar="360_day", use_cftime=True)
    notes = toolkit.verify([field("fc").assign_coords(time=days), field("obs")], **SCORED).notes
    assert not any("has a value every" in note for note in notes)
