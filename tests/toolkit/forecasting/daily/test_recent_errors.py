"""A model with a delay uses every observation that is old enough, and no other."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError

DAILY = {"target": "obs", "time": "date", "station": "site", "baseline": "m*", "delay": "2d"}
DAILY |= {"fitness": "crps", "model": "emos", "folds": 2}
START, DAY = pd.Timestamp("2024-04-01"), pd.Timedelta(days=1)


@pytest.fixture(scope="module")
def fitted(network):
    return toolkit.fit(network[network["date"] < START], **DAILY)


def forecast(model, rows):
    return toolkit.predict(model, rows)["prediction"].astype(float)


def blank_after(rows, last):
    return rows.assign(obs=rows["obs"].where(rows["date"] <= last))


def test_recent_errors_follow_a_drifting_bias(network, fitted):
    is_new = network["date"] >= START
    once = toolkit.fit(network[~is_new], **DAILY | {"delay": None}).model
    daily, fixed = ((forecast(m, network) - network["obs"])[is_new] for m in (fitted.model, once))
    assert daily.abs().mean() < 0.6 * fixed.abs().mean()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "auto:members=ridge"},
        {"model": "ridge", "fitness": "se", "lags": "1d,2d"},
        {"model": "ridge", "fitness": "se", "baseline": None},
        {"model": "ridge", "fitness": "brier", "event": "<8"},
    ],
    ids=str,
)
def test_only_observations_that_are_old_enough_count(network, options):
    toolkit.save(toolkit.fit(network[network["date"] < START], **DAILY | options).model, "m.model")
    day = START + 10 * DAY

    def issued(rows):
        found = toolkit.predict("m.model", rows, probability="event" in options)
        return found[rows["date"] == day].iloc[:, rows.shape[1] + ("event" in options)].tolist()

    everything = issued(network)
    assert issued(blank_after(network, day - 2 * DAY)) == everything
    assert issued(blank_after(network, day - 3 * DAY)) != everything


def test_it_carries_on_from_the_end_of_training(network, fitted):
    toolkit.save(fitted.model, "m.model")
    whole, later = forecast(fitted.model, network), network[network["date"] >= START]
    np.testing.assert_allclose(forecast("m.model", later), whole[later.index])
    np.testing.assert_allclose(forecast("m.model", later[::-1]), whole[later.index][::-1])
    first = later[later["date"] == START].drop(columns="obs")
    np.testing.assert_allclose(fitted.model.predict(first), whole[first.index])


def test_the_held_out_score_is_that_of_daily_use(network, fitted):
    held = fitted.held_out[fitted.held_out["fold"] == 2]
    rows = network.iloc[
        held["row"] - fitted.held_out["row"].max() + (network["date"] < START).sum() - 1
    ]
    assert rows["obs"].tolist() == held["observed"].tolist()
    known = network[network["date"] <= rows["date"].min() - 2 * DAY]
    in_use = forecast(toolkit.fit(known, **DAILY).model, network)[rows.index]
    np.testing.assert_allclose(held["prediction"], in_use, atol=1e-3)


def test_a_new_station_a_gap_and_a_missing_member_get_a_forecast(network, fitted):
    day = network[network["date"] == START].drop(columns="obs")
    usual, raw = forecast(fitted.model, day), day.filter(like="m").mean(axis=1)
    assert (forecast(fitted.model, day.assign(site="new")) - raw).abs().max() < 1.5
    assert (forecast(fitted.model, day.assign(m2=np.nan)) - usual).abs().max() < 0.6
    assert (forecast(fitted.model, day.drop(columns="m2")) - usual).abs().max() < 0.6
    after_gap = forecast(fitted.model, day.assign(date=START + 40 * DAY))
    assert (after_gap - usual).abs().mean() < (raw - usual).abs().mean()


def test_a_wild_observation_moves_the_next_forecast_only_a_little(network, fitted):
    rows = network[network["date"].between(START, START + 2 * DAY)]
    wild = rows.assign(obs=rows["obs"].mask(rows["date"] == START, 500.0))
    assert (forecast(fitted.model, wild) - forecast(fitted.model, rows)).abs().max() < 10


def test_the_commands_in_fresh_processes(network, fitted):
    def command(line):
        words = [sys.executable, "-m", "toolkit", *line.split()]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    network[network["date"] < START].to_csv("past.csv", index=False)
    today = blank_after(network[network["date"].between(START, START + 3 * DAY)], START + DAY)
    today.to_csv("today.csv", index=False)
    options = " ".join(f"--{key} {value}" for key, value in DAILY.items())
    command(f"fit past.csv {options} --jobs 1 -o m.model")
    command("predict m.model today.csv --below 9 --exceeds 9 -o out.csv")
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(written["prediction"], forecast(fitted.model, today), atol=1e-4)
    np.testing.assert_allclose(written.filter(like="probability").sum(axis=1), 1)
    assert fitted.model.schema_.follows_rows  # or a large file would be cut into pieces


def test_a_later_season_is_verified_as_it_was_forecast(network, fitted):
    later = network[network["date"] >= START]
    quantiles = fitted.model.predict_quantiles(later, levels := np.arange(1, 200, 2) / 200)
    errors = later[["obs"]].to_numpy() - quantiles
    crps = 2 * np.maximum(levels * errors, (levels - 1) * errors).mean()
    found = toolkit.verify(later, model=fitted.model).scores.loc["crps", "value"]
    assert found == pytest.approx(crps, rel=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"station": None}, "several rows for each time"),
        ({"lead": "1d"}, "leave out lead="),
        ({"delay": "soon"}, "delay="),
        ({"delay": "1y"}, "too little time"),
        ({"baseline": "obs"}, "cannot also be the baseline"),
    ],
)
def test_what_cannot_be_done_is_named(network, options, message):
    rows = network.drop(columns="site") if "station" in options else network
    with pytest.raises(ToolkitError, match=message):
        toolkit.fit(rows, **DAILY | options)


def test_recent_errors_are_not_exported(fitted):
    with pytest.raises(ToolkitError, match="recent errors"):
        toolkit.export(fitted.model, "rule.py")


@pytest.mark.parametrize("convert", [lambda c: c + 273.15, lambda c: 1.8 * c + 32], ids=["K", "F"])
@pytest.mark.parametrize(
    "which", ["date > '2024'", "date > '2024-04-19'", "site == 'S03' and date > '2024-04-17'"]
)
def test_observations_in_other_units_are_refused(network, fitted, convert, which):
    rows = blank_after(network[network["date"] >= START], "2024-04-20")
    changed = rows.assign(obs=rows["obs"].mask(rows.eval(which), convert(rows["obs"])))
    with pytest.raises(ToolkitError, match=r"'obs' lies far from the baseline.*Check its units"):
        toolkit.predict(fitted.model, changed)
    assert len(toolkit.predict(fitted.model, changed, allow_far=True)) == len(rows)


def test_lagged_observations_in_other_units_are_refused(network):
    options = {"target": "obs", "station": "site", "lags": "1d", "model": "ridge", "folds": 2}
    model = toolkit.fit(network[network["date"] < START], **options).model
    rows = blank_after(network[network["date"] >= START], "2024-04-20")
    with pytest.raises(ToolkitError, match="'obs' lies far outside the training range"):
        toolkit.predict(model, rows.assign(obs=rows["obs"] + 273 * (rows["date"] == "2024-04-20")))


def test_a_station_whose_feed_has_stopped_is_named(network, fitted):
    rows = network[network["date"] >= START]
    assert not any(
        "no observation" in n for n in toolkit.predict(fitted.model, rows).attrs["notes"]
    )
    stopped = rows.assign(obs=rows["obs"].mask(rows.eval("site == 'S04' and date > '2024-04-03'")))
    note = "Station S04 has had no observation since 3 April 2024, so its long-run bias is used."
    assert note in toolkit.predict(fitted.model, stopped).attrs["notes"]


@pytest.mark.parametrize("lacks_rows", [True, False])
def test_a_feed_is_not_blamed_for_absent_forecasts(network, fitted, lacks_rows):
    rows = network[network["date"] >= START]
    is_gap = (rows["date"] > "2024-04-03") & (rows["date"] < rows["date"].max())
    is_gap &= rows["site"] == "S04"
    blank = rows.assign(
        **{name: rows[name].mask(is_gap) for name in fitted.model.schema_.baseline.columns}
    )
    notes = toolkit.predict(fitted.model, rows[~is_gap] if lacks_rows else blank).attrs["notes"]
    assert any("S04 has had no row with both a forecast and an observation" in n for n in notes)


def test_rain_that_turns_to_inches_is_refused():
    rng = np.random.default_rng(0)
    days = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=260), list("ABC")])
    rows = days.to_frame(index=False, name=["date", "site"])
    rows["raw"] = np.maximum(rng.gamma(0.8, 6, len(rows)) - 1, 0).round(1)
    rows["obs"] = (rows["raw"] * rng.lognormal(0, 0.8, len(rows))).round(1)
    options = {"target": "obs", "station": "site", "baseline": "raw", "delay": "1d", "folds": 2}
    model = toolkit.fit(rows[:600], **options, model="ridge").model
    later = rows[600:]
    assert len(toolkit.predict(model, later)) == len(later)
    for which in ("date > '2024-09-06'", "date > '2024-08-25' and site == 'B'"):
        inches = later.assign(obs=later["obs"].mask(later.eval(which), later["obs"] / 25.4))
        with pytest.raises(ToolkitError, match=r"at 0\.0\d+ times its amounts"):
            toolkit.predict(model, inches)
