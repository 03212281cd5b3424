import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import toolkit

SPACE = {"k": (0.01, 1), "share": (0.1, 2)}
QUICK = {"observed": "flow", "test_from": "2004-01-01", "evaluations": 60, "diagnostic_runs": 0}


def _reservoir(params, table):
    return params["share"] * lfilter([params["k"]], [1, params["k"] - 1], table["rain"])


@pytest.fixture
def reservoir():
    """A model with memory: each day's flow is a share of what the store holds."""
    return _reservoir


@pytest.fixture
def days():
    """Six simulated years of that reservoir with k = 0.2 and share = 0.6, also in days.csv."""
    rng, dates = np.random.default_rng(0), pd.date_range("2000-01-01", "2005-12-31")
    season = 1.5 + np.cos(2 * np.pi * dates.day_of_year / 365)
    table = pd.DataFrame({"date": dates, "rain": season * rng.gamma(0.5, 4, len(dates))})
    table["flow"] = _reservoir({"k": 0.2, "share": 0.6}, table) * rng.lognormal(0, 0.1, len(dates))
    table.loc[[500, 501, 1900], "flow"] = np.nan
    table.to_csv("days.csv", index=False)
    return table


@pytest.fixture
def calibrate(reservoir, days):
    def call(simulate=reservoir, space=SPACE, table=days, **options):
        return toolkit.calibrate(simulate, space, table, **QUICK | options)

    return call
