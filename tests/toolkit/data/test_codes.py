import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.core.errors import ToolkitError
from toolkit.data.cases import read_observations
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import Requested
from toolkit.data.schema import find_isolated
from toolkit.data.selection import Selection
from toolkit.forecasting.cross_validation import with_predictors

RNG = np.random.default_rng(0)
RAIN = RNG.exponential(8, 500).round(1)
CELSIUS = RNG.normal(12, 8, 500).round(1)
CAPE = RNG.uniform(0, 5000, 500).round()


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        (RAIN, [999]),
        (RAIN, [-9999, 999.9, 8888]),
        (np.append(RAIN, 0), [-9.99]),
        (CELSIUS, [-99]),
        (CELSIUS, [-99900, 9999.9, 9.969209968386869e36]),
        (CELSIUS, [-32768, 1e20]),
        (CAPE, [-999]),
        (RNG.normal(1010, 8, 500).round(1), [9999.9]),
        (np.arange(9), [99]),
        ([], [-9999]),
    ],
)
def test_a_code_stands_apart(column, codes):
    assert sorted(find_isolated(np.append(column, codes).astype(float)).codes) == sorted(set(codes))


@pytest.mark.parametrize(
    "column",
    [
        [*RNG.normal(1015, 3, 500), 999, 999.9],
        [1012, 1013, 1014, 999],
        [999],
        [101200, 101300, 99900, 99999],
        [*CAPE, 999],
        [*RNG.uniform(100, 9000, 50).round(), *[9999] * 450],
        [20, 35, 40, 99],
        [1, 99, 1, 99],
        [*RNG.uniform(3, 25, 500), -9.9],
        [*RAIN, 640],
        [0, *RNG.uniform(1e20, 1e22, 50)],
    ],
)
def test_a_real_value_stays(column):
    assert find_isolated(np.array(column, float)).codes == ()


@pytest.mark.parametrize(
    ("column", "value", "count"),
    [(CELSIUS, 99.9, 5), (np.arange(361), 999, 1), (100 * np.arange(50), 9999, 200)],
)
def test_a_value_that_could_be_measured_is_in_doubt(column, value, count):
    found = find_isolated(np.append(column, [value] * count).astype(float))
    assert (found.codes, found.doubtful) == ((), (value,))


@pytest.mark.parametrize(
    ("cells", "codes", "doubtful"),
    [([150], (), ()), ([900], (), ()), ([150] * 3, (), (150,)), ([-200], (-200,), ())],
)
def test_a_fixed_field_does_not_repeat_its_largest_value(cells, codes, doubtful):
    found = find_isolated(np.tile(np.append(RAIN, cells), 6))
    assert (found.codes, found.doubtful) == (codes, doubtful)


def observations(**options):
    frame = pd.DataFrame({"obs": CELSIUS, "fc": CELSIUS})
    frame.loc[:4, "obs"] = 9999.9
    frame.loc[5:6, "fc"] = -999
    table = read_table(frame, ReadOptions(**options))
    return read_observations(
        table, Selection("obs"), "se", None, Requested(ForecastColumn("fc", ("fc",)))
    )


def test_coded_observations_and_forecasts_are_missing_and_told():
    cases = observations()
    assert (
        cases.data.y.tolist()
        == cases.forecasts["fc"].values[cases.rows].tolist()
        == CELSIUS[7:].tolist()
    )
    assert "'obs' (5 cells). --not-missing 9999.9" in cases.notes[0]


@pytest.mark.parametrize(
    ("kept", "rows"), [(("9999.9",), 498), (("FC",), 495), (("obs", "-999"), 500)]
)
def test_a_code_can_be_kept(kept, rows):
    assert len(observations(not_missing=kept).rows) == rows


def test_a_coded_predictor_is_read_as_if_it_had_been_named():
    frame = pd.DataFrame({"a": np.append(-99900, CELSIUS[1:]), "y": RAIN})
    found, told = (
        with_predictors(
            read_observations(read_table(frame, ReadOptions(missing=missing)), Selection("y"))
        ).data.X
        for missing in ((), ("-99900",))
    )
    pd.testing.assert_frame_equal(found, told)
    assert found["a"].isna().sum() == 1


def test_a_code_among_labels_is_no_non_event():
    table = read_table(pd.DataFrame({"y": ["yes", "no", "-9999", "no"]}))
    assert read_observations(table, Selection("y"), "csi").data.y.tolist() == [1, 0, 0]


def test_an_event_that_was_taken_for_a_code():
    table = read_table(pd.DataFrame({"y": [1, 2, 999]}))
    with pytest.raises(ToolkitError, match="Give not_missing=999 too"):
        read_observations(table, Selection("y", "999"), "csi")
    rows = pd.DataFrame({"y": [1, 2, 999] * 4, "warned": [0, 0, 1] * 4})
    advised = toolkit.verify(rows, observed="y", event="999", forecast="warned", not_missing=999)
    assert advised.scores.loc["csi", "value"] == 1


def at_three_leads(observed, times):
    rows = pd.DataFrame({"valid_time": pd.date_range("2023-01-01", periods=len(observed))})
    rows = rows.assign(obs=observed, fc=10.0).merge(
        pd.DataFrame({"lead_days": [1, 2, 3]}), how="cross"
    )
    rows["issued"] = rows["valid_time"] - pd.to_timedelta(rows["lead_days"], "D")
    return rows[[*times, "obs", "fc"]]


@pytest.mark.parametrize(
    "times", [("valid_time", "lead_days"), ("issued", "lead_days"), ("issued", "valid_time")]
)
@pytest.mark.parametrize(("extremes", "kept"), [([-8.3], 1), ([198.7], 1), ([-8.3] * 3, 0)])
def test_an_observation_at_several_leads_occurs_once(times, extremes, kept):
    observed = np.array([*extremes, *np.linspace(0.1, 20, 100)])
    result = toolkit.verify(at_three_leads(observed, times), observed="obs", forecast="fc")
    expected = np.abs(observed[len(extremes) - kept :] - 10).mean()
    assert result.scores.loc["mae", "value"] == pytest.approx(expected)
