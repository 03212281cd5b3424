"""A forecast's specification, applied to any of its rows, gives what reading them all gave."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from toolkit.data.cases import read_observations
from toolkit.data.files.sources import read_table
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import BaselineOptions, read_forecast_columns
from toolkit.data.selection import Selection

ROWS = 200
EVENT, CLASSES, NUMBER = (
    Selection("rain", ">=2"),
    Selection("rain", classes="1,3"),
    Selection("rain"),
)


def forecasts_of_rain(rng):
    rain = rng.gamma(1.5, 1.5, ROWS)
    members = rain[:, np.newaxis] * rng.lognormal(0, 0.4, (ROWS, 5))
    classes = np.searchsorted([1, 3], members)
    low, high = np.quantile(members, [0.1, 0.9], axis=1)
    return pd.DataFrame(
        {
            "rain": rain,
            "amount": members[:, 0],
            "pressure": 1020 - 3 * members[:, 1],
            "warning": 1 * (members[:, 2] >= 2),
            "pop": 100 * (members >= 2).mean(axis=1),
            "q10": low,
            "q90": high,
            **{f"m{number + 1}": member for number, member in enumerate(members.T)},
            **{f"class_{place}": (classes == place).mean(axis=1) for place in range(3)},
        }
    )


@pytest.mark.parametrize(
    ("selection", "fitness", "forecast"),
    [
        *((EVENT, "csi", text) for text in ("amount", "amount>2.5", "pressure", "warning")),
        *((EVENT, "csi", text) for text in ("pop", "pop>=40", "m*")),
        *((EVENT, "brier", text) for text in ("pop", "pop<40", "m*", "amount>2", "warning")),
        *((CLASSES, "hss", text) for text in ("amount", "class_2,class_0,class_1")),
        *((NUMBER, "mae", text) for text in ("amount", "m*")),
        *((NUMBER, "crps", text) for text in ("amount", "m*", "q90,q10")),
    ],
)
def test_a_few_rows_are_read_as_they_were_among_all(selection, fitness, forecast):
    rng = np.random.default_rng(0)
    table = read_table(forecasts_of_rain(rng))
    requested = BaselineOptions().requested(table, selection, forecast)
    cases = read_observations(table, selection, fitness, None, requested)
    (whole,) = cases.read_forecasts(requested)

    rows = rng.choice(ROWS, 7, replace=False)
    cells = [column.take(rows) for column in read_forecast_columns(table, whole.column)]
    again = cases.target.apply(ForecastColumn(**asdict(whole.column)), cells, whole.decision)
    np.testing.assert_allclose(again.scored, whole.scored[rows])
    assert again.layout == whole.layout
    assert (again.probabilities is None) == (whole.probabilities is None)
    if whole.probabilities is not None:
        np.testing.assert_allclose(again.probabilities, whole.probabilities[rows])
