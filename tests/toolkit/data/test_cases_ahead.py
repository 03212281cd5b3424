import datetime

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import TimeBlocks, ToolkitError
from toolkit.data.cases import read_observations
from toolkit.data.files.sources import read_table
from toolkit.data.selection import Selection
from toolkit.forecasting.cross_validation import with_predictors
from toolkit.forecasting.folds import forward_fold, held_out_folds

HOUR = pd.Timedelta(hours=1)
AHEAD = {"target": "v", "time": "time", "station": "site", "lead": "3h"}
QUICK = AHEAD | {"model": "ridge", "folds": 2}


@pytest.fixture
def hours():
    """Simulated, shuffled and with gaps: `v` follows what `x` was four hours before."""
    rng = np.random.default_rng(0)
    times, parts = pd.date_range("2024-01-01", periods=300, freq="h"), []
    for site in "ab":
        x = rng.normal(size=len(times))
        v = 5 + np.roll(x, 4) + rng.normal(0, 0.1, len(times))
        parts.append(pd.DataFrame({"site": site, "time": times, "x": x, "v": v}))
    return (
        pd.concat(parts)
        .sample(frac=0.97, random_state=0)
        .round({"x": 3, "v": 3})
        .reset_index(drop=True)
    )


def cases_of(table, **options):
    return with_predictors(read_observations(read_table(table), Selection(**AHEAD | options)))


def shifted(table, column, hours):
    values = table.set_index(["site", "time"])[column]
    return values.reindex(zip(table["site"], table["time"] + hours * HOUR, strict=True)).to_numpy()


@pytest.mark.parametrize("minutes", [0, 6])
def test_rows_are_matched_by_station_and_time(hours, minutes):
    off = np.random.default_rng(1).integers(-minutes, minutes + 1, len(hours))
    cases = cases_of(hours.assign(time=hours["time"] + off * HOUR / 60), lags=("1h,120min",))
    later, X, rows = shifted(hours, "v", 3), cases.data.X, cases.rows
    np.testing.assert_array_equal(rows, np.flatnonzero(~np.isnan(later)))
    np.testing.assert_array_equal(cases.data.y, later[rows])
    np.testing.assert_array_equal(X["v"], hours["v"][rows])
    np.testing.assert_array_equal(X["v 1h ago"], shifted(hours, "v", -1)[rows])
    np.testing.assert_array_equal(
        X["x change in 120min"], (hours.x - shifted(hours, "x", -2))[rows]
    )


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_a_lead_of_months_follows_the_calendar(freq):
    table = pd.DataFrame({"time": pd.date_range("2001", periods=40, freq=freq), "site": "a"})
    cases = cases_of(table.assign(v=np.arange(40) / 2), lead="1mo")
    np.testing.assert_array_equal(cases.data.y, np.arange(1, 40) / 2)
    assert list(cases.history.valid_times()[:-1]) == list(table["time"][1:].astype(str))


def test_without_a_lead_the_present_target_stays_hidden(hours):
    cases = cases_of(hours, lead=None, lags=("1h",))
    assert [name for name in cases.data.X if name.startswith("v")] == ["v 1h ago"]
    model = toolkit.fit(hours, **QUICK | {"lead": None, "lags": "4h"}).model
    forecasts = toolkit.predict(model, hours)
    assert forecasts["prediction"].corr(hours["v"]) > 0.9


def test_a_repeated_row_counts_once_and_a_clash_is_refused(hours):
    twice = pd.concat([hours, hours.head(9)], ignore_index=True)
    np.testing.assert_array_equal(cases_of(twice).data.y, cases_of(hours).data.y)
    twice.loc[len(hours), "x"] = 0
    with pytest.raises(ToolkitError, match=f"rows 1 and {len(hours) + 1} .* differ in 'x'"):
        cases_of(twice)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"station": None}, "Give station='site'"),
        ({"lead": "3"}, "length of time"),
        ({"lead": "3m"}, "length of time"),
        ({"lags": ("-1h",)}, "length of time"),
        ({"lead": "90min"}, "usually 1h apart"),
        ({"lead": "70min"}, "usually 1h apart"),
        ({"lead": "1y"}, "Hardly any row"),
        ({"time": "x"}, "need dates"),
        ({"time": None, "shuffle": True}, "leave out shuffle=True"),
    ],
)
def test_what_cannot_be_followed_is_refused(hours, options, message):
    with pytest.raises(ToolkitError, match=message):
        cases_of(hours, **options)


def test_folds_of_every_kind_keep_a_gap(hours):
    cases = cases_of(hours, lead=datetime.timedelta(hours=3))
    data, times = cases.data, cases.times
    outer = held_out_folds(data, False, 5, 0)
    train = outer[2][0]
    inner = data.cv.split(train, groups=data.take(train).groups)
    for learned, tested in [
        *outer,
        forward_fold(outer, 3),
        *((train[a], train[b]) for a, b in inner),
    ]:
        assert np.abs(times[learned][:, None] - times[tested]).min() == 4 * HOUR


def test_an_estimator_measures_its_gap_in_time(hours):
    seen = []

    class Watched(TimeBlocks):
        def split(self, *arguments):
            seen.extend(folds := list(super().split(*arguments)))
            return folds

    model = toolkit.SkillClassifier(model="forest:count=2", cv=Watched(2, gap="1D"))
    model.fit(hours[["x"]], hours["v"] > 5, groups=hours["time"])
    assert hours["time"][seen[0][0]].min() - hours["time"][seen[0][1]].max() == 25 * HOUR


def test_persistence_warns_in_the_events_own_direction(hours):
    options = {"event": "<4.5", "method": "linear/cg", "folds": 2}
    found = toolkit.compare(hours, **AHEAD, **options)
    later = shifted(hours, "v", 3)
    now, then = (values[~np.isnan(later)] < 4.5 for values in (hours["v"], later))
    csi = (now & then).sum() / (now | then).sum()
    assert found.baselines.loc[("persistence", "csi"), "value"] == pytest.approx(csi)


def test_classes_are_forecast_ahead(hours):
    hours["v"] = pd.cut(hours["v"], [0, 4.5, 5.5, 10], labels=["low", "mid", "high"]).astype(str)
    fitted = toolkit.fit(hours, **QUICK | {"model": "linear", "optimizer": "cg"}, lags="1h")
    assert fitted.differences.loc[("persistence", "hss"), "low"] > 0.5
    forecasts = toolkit.predict(fitted.model, hours).dropna(subset="observed")
    assert (forecasts["prediction"] == forecasts["observed"]).mean() > 0.8


def test_a_range_is_forecast_ahead(hours):
    options = QUICK | {"model": "auto:members=ridge", "fitness": "crps", "lags": "1h"}
    fitted = toolkit.fit(hours, **options)
    error = np.nanmean(np.abs(shifted(hours, "v", 3) - hours["v"]))
    assert fitted.baselines.loc[("persistence", "crps"), "value"] == pytest.approx(error)
    assert fitted.scores.loc["crps", "value"] < error / 5
    forecasts = toolkit.predict(fitted.model, hours, quantiles=[0.5])
    assert forecasts["quantile_0.5"].corr(forecasts["observed"]) > 0.9


def test_the_latest_rows_give_the_same_forecast_which_can_be_verified(cli, hours):
    hours.to_csv("hours.csv", index=False)
    follow = "--time time --station site --lead 3h"
    fit = cli.json(f"fit hours.csv --target v {follow} --lags 1h --model ridge --folds 2 -o model")
    assert fit["baselines"]["persistence"]["difference"]["se"]["high"] < -1
    assert not fit["leaks"]

    cli.ok("predict model hours.csv -o all.csv")
    everything = pd.read_csv("all.csv", parse_dates=["time", "valid_time"])
    assert (everything["valid_time"] - everything["time"] == 3 * HOUR).all()
    np.testing.assert_array_equal(everything["observed"], shifted(hours, "v", 3))
    latest = toolkit.predict(toolkit.load("model"), hours.query("site == 'a'").nlargest(2, "time"))
    assert latest["prediction"].iloc[0] == pytest.approx(everything["prediction"][latest.index[0]])
    assert latest["caution"].fillna("").tolist() == ["", "no row 1h earlier"]

    plain = cli.json("verify all.csv --observed observed --forecast prediction")
    matched = cli.json(f"verify all.csv --observed v --forecast prediction {follow}")
    assert matched["scores"]["se"]["value"] == pytest.approx(plain["scores"]["se"]["value"])
    assert matched["baseline"]["scores"]["se"]["value"] > 1 > plain["scores"]["se"]["value"]
    assert toolkit.explain("model", "hours.csv").importance["value"].idxmax().startswith("x")
