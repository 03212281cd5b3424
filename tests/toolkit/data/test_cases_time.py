import numpy as np
import pandas as pd
import pytest

from toolkit.core.models.folds import TimeBlocks
from toolkit.data.cases import read_observations
from toolkit.data.files.sources import read_table
from toolkit.data.selection import Selection
from toolkit.forecasting.cross_validation import with_predictors

DAY = np.repeat(np.arange(100), 8)
DATES = pd.Timestamp("1999-11-20") + pd.to_timedelta(DAY, "D")


def cases_of(frame, **selection):
    return with_predictors(read_observations(read_table(frame), Selection("y", **selection)))


@pytest.fixture
def days():
    """Each day's rows are near copies, and no day says anything about another."""
    rng = np.random.default_rng(0)
    X = rng.random((100, 2))[DAY] + rng.normal(0, 0.003, (800, 2))
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": rng.integers(2, size=100)[DAY]})


def keeps_days_whole(groups, day=DAY):
    return (pd.Series(groups).groupby(day).nunique() == 1).all()


@pytest.mark.parametrize(
    "columns",
    [
        {"run": DATES.strftime("%Y%m%d").astype(int)},
        {"run": DATES.strftime("%Y%m%d00").astype(float)},
        {"when": DATES.to_period("D")},
        {"when": DATES.strftime("%Y-%m-%d %H:%M:%S UTC")},
        {"when": DATES.strftime("%d-%b-%y")},
        {"year": DATES.year, "month": DATES.month, "day": DATES.day},
        {"YY": DATES.year % 100, "MM": DATES.month, "DD": DATES.day, "HH": 0},
        {"obsYear": DATES.year, "obsMonth": DATES.month_name(), "obsDay": DATES.day},
        {"year": DATES.year, "doy": DATES.day_of_year},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_time_is_found(days, columns):
    cases = cases_of(days.assign(**columns))
    assert isinstance(cases.data.cv, TimeBlocks)
    assert keeps_days_whole(cases.data.groups)
    np.testing.assert_array_equal(cases.times, DATES)
    assert next(iter(columns)) not in cases.data.X.select_dtypes("number")
    times = cases.data.X.select_dtypes(["datetime", "datetimetz"]).squeeze()
    np.testing.assert_array_equal(times.dt.tz_localize(None), DATES)


def test_an_index_of_times_is_time(days):
    days.set_index(DATES).to_parquet("days.parquet")
    for source in (days.set_index(DATES), "days.parquet"):
        np.testing.assert_array_equal(cases_of(source).times, DATES)


def test_names_alone_make_no_time(days):
    cases = cases_of(days.assign(year=DATES.year, mm=days["a"] * 30, day=DATES.day))
    assert cases.times is None
    assert "year" in cases.data.feature_names


def test_near_copies_stay_together_without_a_time(days):
    cases = cases_of(days)
    assert cases.data.cv is None
    assert keeps_days_whole(cases.data.groups)
    assert len(set(cases.data.groups)) >= 15
    assert cases_of(days, shuffle=True).data.groups is None


def test_long_runs_of_copies_stay_whole(days):
    run = np.repeat(np.arange(12), 70)
    frame = days[::8].iloc[run].reset_index(drop=True)
    frame[["a", "b"]] += np.random.default_rng(1).normal(0, 0.001, (len(run), 2))
    assert keeps_days_whole(cases_of(frame).data.groups, run)


@pytest.mark.parametrize("order", [[], ["y"], ["a"], ["y", "a"], ["site", "a"]])
def test_sorting_makes_no_neighbours(order):
    rng = np.random.default_rng(0)
    a, *noise = rng.normal(size=(4, 2000))
    frame = pd.DataFrame({"a": a, "b": a + 0.2 * noise[0], "c": a + 0.3 * noise[1]})
    frame = frame.assign(site=rng.choice(list("pqr"), 2000), y=a + 0.3 * noise[2] > 0.5)
    assert cases_of(frame.sort_values(order)).data.groups is None
