import numpy as np
import pandas as pd
import pytest

DAYS, STATIONS = 120, 12


@pytest.fixture(scope="session")
def network():
    """Simulated stations. The guidance has a bias at each that drifts, and its members agree."""
    rng = np.random.default_rng(0)
    weather = rng.normal(10, 4, (DAYS, STATIONS))
    bias = rng.normal(0, 2, STATIONS) + rng.normal(0, 0.3, (DAYS, STATIONS)).cumsum(axis=0)
    table = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=DAYS).repeat(STATIONS),
            "site": np.tile([f"S{k:02}" for k in range(STATIONS)], DAYS),
            "obs": (weather + rng.normal(0, 0.7, weather.shape)).ravel(),
        }
    )
    members = {
        f"m{k}": (weather + bias + rng.normal(0, 0.3, bias.shape)).ravel() for k in (1, 2, 3)
    }
    return table.assign(**members).round(dict.fromkeys(["obs", *members], 2))
