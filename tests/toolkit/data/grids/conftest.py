import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from toolkit.data.grids import grid


@pytest.fixture
def rain():
    """Simulated showers, which the forecast puts two cells too far east."""
    rng, dims = np.random.default_rng(0), ("time", "lat", "lon")
    truth, noise = 9 * gaussian_filter(rng.normal(size=(2, 12, 16, 20)), (0, 0, 1.5, 1.5))
    return xr.Dataset(
        {
            "observed": (dims, np.maximum(truth, 0).round(2), {"units": "mm"}),
            "wrf": (
                dims,
                np.maximum(np.roll(truth, 2, 2) + noise / 3, 0).round(2),
                {"units": "mm"},
            ),
        },
        {
            "time": pd.date_range("2024-05-25", periods=12),
            "lat": np.arange(30.0, 62, 2),
            "lon": np.arange(-10.0, 10),
        },
    )


@pytest.fixture
def runs():
    """A simulated ensemble by start and lead, with a bias in each cell, and its observations."""
    rng = np.random.default_rng(1)
    space = {"lat": [40.0, 50, 60, 70], "lon": [0.0, 1, 2, 3, 4]}
    times = pd.date_range("2024-01-01", periods=17)
    truth = 280 + 5 * rng.normal(size=(4, 5)) + rng.normal(size=(17, 4, 5))
    observed = xr.DataArray(truth, {"time": times, **space}, name="observed", attrs={"units": "K"})
    values = truth[np.add.outer(np.arange(14), [1, 2, 3])] + 2 * rng.normal(size=(4, 5))
    forecast = xr.DataArray(
        values + rng.normal(0, 0.5, (5, *values.shape)),
        {"member": range(5), "init": times[:14], "lead": [24, 48, 72], **space},
        name="t2m",
        attrs={"units": "kelvin"},
    )
    forecast["lead"].attrs["units"] = "hours"
    return forecast.to_dataset(), observed.to_dataset()


@pytest.fixture
def as_if_large(monkeypatch):
    """Call it, and even a small grid is sampled and then read field by field."""

    def shrink():
        monkeypatch.setattr(grid, "_ROWS_A_SAMPLE", 600)
        monkeypatch.setattr(grid, "_ROWS_A_PART", 100)

    return shrink
