"""One fit serves all leads, and no row uses an observation from after its own issue time."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError

DAY, SPREADS = pd.Timedelta(days=1), {1: 0.5, 2: 2.0, 3: 2.5}
DAILY = {"target": "obs", "station": "site", "baseline": "raw", "delay": "1d", "folds": 2}
EMOS = DAILY | {"model": "emos", "fitness": "crps", "jobs": 1}
FORMS = {
    "start and valid": lambda rows: rows.drop(columns="lead"),
    "all three": lambda rows: rows,
    "unnamed dates": lambda rows: rows.drop(columns="lead").rename(
        columns={"issued": "a", "valid": "b"}
    ),
    "start and a bare lead": lambda rows: rows.drop(columns="valid"),
    "date and hours": lambda rows: rows.assign(date=rows["valid"], lead_h=24 * rows["lead"]).drop(
        columns=["issued", "valid", "lead"]
    ),
    "a date that is the start": lambda rows: (
        rows.assign(lead=rows["lead"] * DAY)
        .drop(columns="valid")
        .rename(columns={"issued": "date"})
    ),
    "text": lambda rows: rows.assign(lead=(24 * rows["lead"]).astype(str) + "h").drop(
        columns="issued"
    ),
}


def runs(days, sites=2):
    """The errors grow with the lead, and those of one station drift together."""
    rng = np.random.default_rng(0)
    valid = pd.date_range("2024-01-01", periods=days).repeat(sites)
    observed = rng.normal(10, 4, len(valid))
    bias = 3 + rng.normal(0, 0.03, (days, sites)).cumsum(axis=0).ravel()
    cases = pd.DataFrame({"valid": valid, "site": np.tile(range(sites), days), "obs": observed})
    parts = [
        cases.assign(issued=valid - lead * DAY, lead=lead, raw=rng.normal(observed + bias, spread))
        for lead, spread in SPREADS.items()
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("form", FORMS)
def test_nothing_observed_after_the_issue_time_counts(form):
    rows = runs(60)
    result = toolkit.fit(FORMS[form](rows), **EMOS, lags="1d,3d")
    toolkit.save(result.model, "m.model")
    later = runs(80).query("valid > '2024-02-29'")
    issued = pd.Timestamp("2024-03-10")

    def forecasts(last_observed):
        known = later.assign(obs=later["obs"].where(later["valid"] <= last_observed))
        predicted = toolkit.predict("m.model", FORMS[form](known))
        return predicted["prediction"][later["issued"] == issued].to_numpy(float)

    everything = forecasts(later["valid"].max())
    np.testing.assert_array_equal(forecasts(issued), everything)
    assert (forecasts(issued - DAY) != everything).all()


def test_a_lead_without_a_unit_is_asked_for():
    rows = runs(60).drop(columns="issued")
    with pytest.raises(ToolkitError, match="units='lead=hours'"):
        toolkit.fit(rows, **EMOS)
    told = toolkit.fit(rows, **EMOS, units="lead=days")
    assert any("with leads in days" in note for note in told.notes)


@pytest.mark.parametrize("options", [{}, {"delay": None}, {"delay": None, "time": "issued"}])
def test_rows_that_share_an_observation_share_a_fold(options):
    rows = runs(60).drop(columns="valid")
    held = toolkit.fit(rows, **EMOS | options).held_out
    assert held.groupby("observed")["fold"].nunique().max() == 1


@pytest.mark.parametrize("delay", ["1d", None])
def test_the_interval_of_each_lead_holds(delay):
    rows = runs(400, sites=5)
    is_past = rows["valid"] < "2024-08-01"
    model = toolkit.fit(rows[is_past], **EMOS | {"delay": delay}).model
    later = toolkit.predict(model, rows[~is_past], quantiles=[0.1, 0.9])
    holds = later["obs"].between(later["quantile_0.1"], later["quantile_0.9"])
    assert holds.groupby(later["lead"]).mean().between(0.7, 0.87).all()


def test_a_delay_follows_the_issue_time_in_station_netcdf_too():
    def write(rows, last_observed="2100"):
        cases = rows.rename(columns={"issued": "init", "site": "station", "valid": "time"})
        cases = cases.assign(lead=cases["lead"] * DAY)
        cases.set_index(["init", "lead", "station"])[["raw"]].to_xarray().to_netcdf("raw.nc")
        seen = cases[cases["time"] <= last_observed].groupby(["time", "station"])[["obs"]].first()
        seen.to_xarray().to_netcdf("obs.nc")
        return ["raw.nc", "obs.nc"]

    model = toolkit.fit(write(runs(60)), **EMOS | {"station": None}).model
    later, issued = runs(80).query("valid > '2024-02-29'"), pd.Timestamp("2024-03-10")

    def forecasts(last_observed):
        predicted = toolkit.predict(model, write(later, last_observed))
        return predicted["prediction"].sel(init=issued).to_numpy()

    everything = forecasts("2100")
    np.testing.assert_array_equal(forecasts(issued), everything)
    assert (forecasts(issued - DAY) != everything).all()


def test_an_unrelated_earlier_date_is_no_start():
    rows = runs(90).query("lead == 1").drop(columns=["issued", "lead"])
    rows["serviced"] = rows["valid"].dt.to_period("M").dt.start_time
    with pytest.raises(ToolkitError, match="rename it to 'issued'"):
        toolkit.fit(rows, **EMOS)
    assert not toolkit.fit(rows, **EMOS, drop="serviced").model.schema_.with_role("start")
    assert not toolkit.fit(rows, **EMOS | {"delay": None}).model.schema_.with_role("start")


def test_the_default_model_s_interval_holds_at_each_of_many_leads(monkeypatch):
    for lead, spread in enumerate([0.6, 1, 1.5, 2.2, 3, 4], 1):
        monkeypatch.setitem(SPREADS, lead, spread)
    rows, coverages = runs(600, sites=3), []
    is_past = rows["valid"] < "2024-06-01"
    for seed in (1, 2, 3):  # one training sample moves a lead's coverage by several points
        rows["raw"] = np.random.default_rng(seed).normal(rows["obs"] + 3, rows["lead"].map(SPREADS))
        model = toolkit.fit(rows[is_past], **DAILY | {"delay": None}, fitness="crps", jobs=1).model
        later = toolkit.predict(model, rows[~is_past], quantiles=[0.1, 0.9])
        holds = later["obs"].between(later["quantile_0.1"], later["quantile_0.9"])
        coverages.append(holds.groupby(later["lead"]).mean())
    assert np.mean(coverages, axis=0) == pytest.approx(0.8, abs=0.035)
