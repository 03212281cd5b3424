"""Several series, the band, what the simulation may see, and how its output is read."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from scipy import stats
from sklearn.metrics import r2_score

from toolkit import ToolkitError
from toolkit.calibration.band import predict_quantiles
from toolkit.data.derived import derived_columns
from toolkit.data.files.contents import ReadOptions
from toolkit.data.record import read_series


@pytest.fixture
def gauges(reservoir, days):
    """Two gauges that disagree on the share. The lower has a gap, and its own units."""
    flow = reservoir({"k": 0.2, "share": 1}, days)
    lower = pd.Series(1000 * flow).mask(days["date"].dt.year == 2002)
    return days.assign(upper=0.5 * flow, lower=lower)


@pytest.fixture
def two_reservoirs(reservoir):
    def simulate(params, table):
        flow = reservoir(params, table)
        return {"lower": 1000 * flow, "unused": 0, "upper": flow}

    return simulate


@pytest.mark.parametrize("fitness", ["rmse", "mae", "nse"])
def test_a_gauges_units_make_no_difference(calibrate, reservoir, gauges, fitness):
    def params(unit):
        def simulate(params, table):
            return np.outer(reservoir(params, table), [1, unit])

        table = gauges.assign(lower=gauges["flow"] * unit)
        return calibrate(simulate, table=table, observed=["upper", "lower"], fitness=fitness).params

    assert params(1) == pytest.approx(params(1e4), abs=2e-3)


@pytest.mark.parametrize("weight", [1, 12])
def test_gauges_count_as_weighted_and_are_tested_apart(calibrate, two_reservoirs, gauges, weight):
    result = calibrate(
        two_reservoirs,
        {"k": 0.2, "share": (0.1, 2)},
        gauges,
        observed={"upper": 1, "lower": weight},
        fitness="nse",
        quantiles=[0.1, 0.9],
    )
    # The least of (share - 0.5)² / 0.5² + weight (share - 1)²
    assert result.params["share"] == pytest.approx((2 + weight) / (4 + weight), abs=0.01)
    simulated, is_test = two_reservoirs(result.params, gauges), gauges["date"] >= "2004"
    for name in ("upper", "lower"):
        expected = r2_score(gauges[name][is_test], simulated[name][is_test])
        assert result.scores.loc[(name, "nse"), "value"] == pytest.approx(expected)
        assert result.results["series"][name]["scores"]["nse"].value == pytest.approx(expected)
        own_rows = result.series[result.series["series"] == name]
        np.testing.assert_allclose(own_rows["simulated"], simulated[name])
        assert f"series_{name}" in [part.name for part in result.report.parts]


@pytest.mark.parametrize(
    ("observed", "message"),
    [
        (["upper", "UPPER"], "each column to match once"),
        ([], "each column to match once"),
        ({"upper": 1, "lower": 0}, "weight of 'lower'"),
        (["upper", "flow"], "a column for each observed series"),
        (["upper", "closed"], "for 'closed', there are no observations"),
    ],
)
def test_a_mistake_in_the_gauges_is_named(calibrate, two_reservoirs, gauges, observed, message):
    with pytest.raises(ToolkitError, match=message):
        calibrate(
            two_reservoirs, table=gauges.assign(closed=gauges["flow"][:900]), observed=observed
        )


def test_quantiles_follow_errors_that_grow_with_the_value():
    rng, levels = np.random.default_rng(0), [0.05, 0.5, 0.95]
    simulated = rng.lognormal(0, 0.8, 20_000)
    observed = simulated * rng.lognormal(0, 0.3, len(simulated))
    quantiles = predict_quantiles(observed, simulated, np.arange(10_000), levels)
    exact = np.outer(simulated, stats.lognorm.ppf(levels, 0.3))
    assert np.quantile(np.abs(quantiles / exact - 1), 0.9) < 0.1


def test_quantiles_of_a_river_that_runs_dry_are_ordered_and_never_negative():
    rng = np.random.default_rng(0)
    simulated = rng.normal(-1, 1, 3000).clip(0)
    observed = (simulated + rng.normal(-0.2, 0.3, 3000)).clip(0)
    quantiles = predict_quantiles(observed, simulated, np.arange(1500), [0.05, 0.5, 0.95])
    assert (np.diff(quantiles, prepend=0) >= 0).all()
    assert (observed <= quantiles[:, 2])[1500:].mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("both_ways", [False, True])
def test_the_test_period_checks_the_band_and_does_not_shape_it(calibrate, days, both_ways):
    options = {"quantiles": [0.95, 0.05], "both_ways": both_ways, "evaluations": 30}
    result = calibrate(**options)
    tested = result.series.dropna(subset="block")
    is_held = tested["observed"].between(tested["quantile_0.05"], tested["quantile_0.95"])
    assert result.coverage.loc["band", "value"] == pytest.approx(is_held.mean())
    assert is_held.mean() == pytest.approx(0.9, abs=0.03)

    tripled = days.assign(flow=days["flow"].where(days["date"] < "2004", 3 * days["flow"]))
    spoiled = calibrate(table=tripled, **options)
    assert spoiled.series["quantile_0.95"]["2004":].equals(result.series["quantile_0.95"]["2004":])
    assert "too narrow" in " ".join(spoiled.conclusions)

    calm = days["flow"].where(days["date"] < "2004", result.series["simulated"].to_numpy())
    assert "too wide" not in " ".join(result.conclusions)
    if not both_ways:
        assert "too wide" in " ".join(
            calibrate(table=days.assign(flow=calm), **options).conclusions
        )


@pytest.mark.parametrize("source", [lambda days: days, pa.table, lambda days: "days.csv"])
def test_the_simulation_never_sees_the_rows_that_test_it(calibrate, reservoir, days, source):
    years_seen = set()

    def simulate(params, table):
        is_shown = ~np.isnan(np.asarray(table["flow"]))
        years_seen.add(tuple(days["date"].dt.year[is_shown].unique() - 2000))
        return reservoir(params, table)

    calibrate(simulate, table=source(days), both_ways=True, evaluations=5)
    assert years_seen == {(0, 1, 2, 3), (0, 4, 5), (0, 1, 2, 3, 4, 5)}
    assert days["flow"].count() == len(days) - 3


def test_a_chance_failure_at_the_start_is_not_blamed_on_hiding(calibrate, reservoir):
    failures = [OSError("No licence is free.")]

    def flaky(params, table):
        if failures:
            raise failures.pop()
        return reservoir(params, table)

    assert calibrate(flaky, evaluations=5).params == calibrate(evaluations=5).params


@pytest.mark.parametrize("assimilates", [False, True])
def test_the_table_with_a_column_added_is_not_scored(calibrate, reservoir, assimilates):
    def adding(name):
        return lambda params, table: table.assign(**{name: reservoir(params, table)}, store=0)

    with pytest.raises(ToolkitError, match="'flow' repeats the observations"):
        calibrate(adding("simulated"), assimilates=assimilates)
    result = calibrate(adding("flow"), assimilates=assimilates, evaluations=20)
    assert result.params == pytest.approx({"k": 0.2, "share": 0.6}, rel=0.1)


def test_a_simulation_that_reads_yesterdays_flow_must_say_so(calibrate, days):
    def simulate(params, table):
        yesterday = table["flow"].ffill(limit=3).shift()
        return (1 - params["k"]) * yesterday + params["k"] * params["share"] * table["rain"]

    with pytest.raises(ToolkitError, match="assimilates=True"):
        calibrate(simulate)
    assert calibrate(simulate, assimilates=True).scores.loc["kge", "value"] > 0.9


DERIVED = {
    "another unit": lambda flow: (2592.6 * flow).round(2),
    "early": lambda flow: flow.shift(-1),
    "late and coarse": lambda flow: flow.round().shift(20),
    "corrected": lambda flow: (3 * flow).where(flow.index % 30 != 5, 0).shift(),
    "running mean": lambda flow: flow.rolling(30, center=True, min_periods=1).mean().round(2),
    "smoothed": lambda flow: flow.ewm(alpha=0.1).mean(),
    "depth": lambda flow: 5 - np.log(flow),
    "flood": lambda flow: 1 * (flow > 4),
}


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_a_derived_column_is_hidden_too(calibrate, reservoir, days, derive):
    rng, seen = np.random.default_rng(2), []
    days["gauge"] = derive(days["flow"])
    days["tributary"] = days["flow"] * rng.lognormal(0, 0.2, len(days))
    days["step"], days["season"] = days.index, np.cos(2 * np.pi * days.index / 365)

    def simulate(params, table):
        seen.append(table)
        return reservoir(params, table) + rng.normal(0, 0.1, len(table))

    assert "copies in 'gauge'." in " ".join(calibrate(simulate, evaluations=3).notes)
    expected = days.copy()
    expected[["flow", "gauge"]] = days[["flow", "gauge"]].where(days["date"] < "2004")
    pd.testing.assert_frame_equal(seen[-1], expected)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_close_column_that_is_read_must_be_declared(calibrate, days, blank):
    days["upstream"] = days["flow"].interpolate().shift(-1).ffill()

    def simulate(params, table):
        return params["share"] * table["upstream"].shift().fillna(blank)

    with pytest.raises(ToolkitError, match=r"'upstream'.*inputs=.*assimilates=True"):
        calibrate(simulate)
    assert calibrate(simulate, inputs="upstream").scores.loc["nse", "value"] > 0.99
    with pytest.raises(ToolkitError, match="has the observed 'flow'"):
        calibrate(simulate, inputs="flow")


def test_a_running_total_is_derived_only_if_its_steps_are():
    rng = np.random.default_rng(0)
    total, other = rng.exponential(size=(2, 500)).cumsum(axis=1)
    columns = {"time": np.arange(500.0), "other": other, "late": 3 * np.append(0, total[:-1])}
    assert list(derived_columns(columns, [total])) == ["late"]


@pytest.mark.parametrize("rain", [np.arange(500) == 99, np.arange(500) > 99])
def test_an_impulse_or_a_step_is_not_derived_from_its_response(reservoir, rain):
    inputs = {"rain": 1.0 * rain}
    assert not derived_columns(inputs, [reservoir({"k": 0.2, "share": 1}, inputs)])


def test_a_chance_failure_does_not_lose_the_search(calibrate, reservoir):
    calls = []

    def simulate(params, table):
        calls.append(params)
        assert len(calls) != 22, "the first run after the search"
        return reservoir(params, table)

    assert calibrate(simulate, evaluations=20).runs == {"search": 20, "diagnostics": 0, "series": 3}


def test_the_intervals_include_noise_that_lasts_a_whole_run(calibrate, reservoir):
    rng, offsets = np.random.default_rng(0), []

    def simulate(params, table):
        offsets.append(rng.normal())
        return reservoir(params, table) + offsets[-1]

    result = calibrate(simulate, evaluations=30, by="season")
    error = np.std(offsets[-19:-9], ddof=1) / np.sqrt(10)  # the start's nine runs come last
    for bias in (result.scores.loc["mean_error"], result.by.xs("mean_error", level=1).iloc[0]):
        width = bias["high"] - bias["low"]
        assert width == pytest.approx(2 * stats.t.ppf(0.975, 9) * error, rel=0.15)


def test_rmse_is_shown_by_that_name(calibrate):
    result = calibrate(evaluations=5)
    assert result.scores.loc["rmse"].equals(result.scores.loc["se"])
    assert "rmse" in str(result).split()
    assert "se" not in str(result).split()


@pytest.mark.parametrize(("code", "options"), [(-9999, {}), (-1, {"missing": "-1"})])
def test_a_data_frames_missing_code_is_blanked(calibrate, reservoir, days, code, options):
    def simulate(params, table):
        assert table["rain"].isna().sum() == 4
        return reservoir(params, table.fillna({"rain": 0}))

    days.loc[700:703, "rain"] = code
    assert calibrate(simulate, **options).params["k"] == pytest.approx(0.2, abs=0.02)
    assert days["rain"].min() == code


def test_a_dated_output_is_matched_by_its_dates(calibrate, reservoir, days):
    def whole_record(params, table):
        return pd.Series(reservoir(params, days), days["date"])

    result = calibrate(lambda params, table: whole_record(params, table)[::-1], table=days[5:])
    np.testing.assert_allclose(result.series["simulated"], reservoir(result.params, days)[5:])
    with pytest.raises(ToolkitError, match="lacks 2005-12-31"):
        calibrate(lambda params, table: whole_record(params, table)[:-1], table=days[1:])


@pytest.mark.parametrize("layout", ["frame", "text", "dict", "arrow", "xarray", "echo"])
def test_dates_are_matched_outside_an_index_too(calibrate, reservoir, days, layout):
    def backwards(params, table):
        flow = reservoir(params, table)
        frame = pd.DataFrame({"day": days["date"], "flow": flow})[::-1]
        return {
            "frame": lambda: frame,
            "text": lambda: frame.astype({"day": str}),
            "dict": lambda: {name: column.to_numpy() for name, column in frame.items()},
            "arrow": lambda: pa.table(frame),
            "xarray": lambda: frame.set_index("day")["flow"].to_xarray(),
            "echo": lambda: table.assign(flow=flow),
        }[layout]()

    result = calibrate(backwards, evaluations=5)
    np.testing.assert_allclose(result.series["simulated"], reservoir(result.params, days))


@pytest.mark.parametrize(
    "layout",
    [
        xr.DataArray,
        lambda frame: xr.DataArray(frame).T,
        lambda frame: xr.DataArray(frame[["upper", "lower"]][::-1].to_numpy().T),
        lambda frame: frame.to_xarray(),
        lambda frame: dict(frame.to_xarray()),
        lambda frame: (frame["lower"], frame["upper"]),
        lambda frame: [frame["upper"].rename("rain"), frame["lower"][::-1].to_numpy()],
    ],
)
def test_several_series_keep_their_dates_and_names(calibrate, two_reservoirs, gauges, layout):
    def backwards(params, table):
        frame = pd.DataFrame(two_reservoirs(params, table), pd.DatetimeIndex(table["date"]))
        return layout(frame[::-1])

    result = calibrate(backwards, table=gauges, observed=["upper", "lower"], evaluations=5)
    expected = two_reservoirs(result.params, gauges)
    for name in ("upper", "lower"):
        np.testing.assert_allclose(result.by_series[name].series["simulated"], expected[name])


def test_periods_are_matched_by_date(calibrate, reservoir, days):
    def backwards(params, table):
        return pd.Series(reservoir(params, table), pd.PeriodIndex(days["date"], freq="D"))[::-1]

    result = calibrate(backwards, evaluations=5)
    np.testing.assert_allclose(result.series["simulated"], reservoir(result.params, days))


def test_row_labels_in_another_order_are_refused(calibrate, reservoir):
    def backwards(params, table):
        return pd.Series(reservoir(params, table), table.index)[::-1]

    with pytest.raises(ToolkitError, match="row labels in another order"):
        calibrate(backwards, evaluations=5)


def test_a_returned_code_is_not_scored(calibrate, reservoir):
    def with_a_gap(params, table):
        return np.where(np.arange(len(table)) > len(table) - 20, -9999, reservoir(params, table))

    with pytest.raises(ToolkitError, match="gave -9999"):
        calibrate(with_a_gap, evaluations=5)


@pytest.mark.parametrize("fill", [1e30, -1e30, float(np.float32(1e30)), 9.969209968386869e36])
def test_a_dry_cell_is_no_number(calibrate, reservoir, fill):
    def dry_at(row):
        return lambda p, table: np.where(table.index == row, fill, reservoir(p, table))

    with pytest.raises(ToolkitError, match=r"gave \S+e\+3\d at 2005-06-23"):
        calibrate(dry_at(2000), evaluations=5)
    unscored = calibrate(dry_at(500), evaluations=5, quantiles=[0.1, 0.9]).series["simulated"]
    assert np.flatnonzero(unscored.isna()).tolist() == [500]


def test_a_parameter_that_acts_in_steps_is_not_called_idle(calibrate, reservoir, days):
    def lagged(params, table):
        return np.roll(reservoir(params | {"share": 0.6}, table), round(params["lag"]))

    result = calibrate(
        lagged,
        {"k": (0.1, 0.3), "lag": (0, 12)},
        days.assign(flow=days["flow"].shift(4)),
        start={"k": 0.2, "lag": 4},
        evaluations=12,
        diagnostic_runs=None,
    )
    assert result.sensitivity.loc["lag", "total"] > 0.5
    least, most = result.parameters.loc["lag", ["least", "most"]]
    assert 3 < least < most < 5


def test_an_output_in_shorter_steps_is_not_sampled(calibrate, reservoir, days):
    def twice_a_day(params, table):
        times = pd.date_range("2000-01-01", periods=2 * len(days), freq="12h")
        return pd.Series(reservoir(params, days).repeat(2), times)

    with pytest.raises(ToolkitError, match=r"shorter steps.*2000-01-01 12:00"):
        calibrate(twice_a_day)


@pytest.mark.parametrize(("ours", "theirs"), [(None, "UTC"), ("Etc/GMT-2", None)])
def test_hours_are_not_matched_across_an_unknown_zone(calibrate, reservoir, days, ours, theirs):
    hours = pd.date_range("2003-12-01", periods=len(days), freq="h")
    table = days.assign(date=hours.tz_localize(ours))

    def simulate(params, table):
        return pd.Series(reservoir(params, days), hours.tz_localize(theirs))

    with pytest.raises(ToolkitError, match="only one states its zone"):
        calibrate(simulate, table=table[5:-5])
    row_for_row = calibrate(simulate, table=table, evaluations=3)
    np.testing.assert_allclose(row_for_row.series["simulated"], reservoir(row_for_row.params, days))


def test_the_diagnostics_follow_the_case_weights(calibrate, days):
    rng = np.random.default_rng(0)
    slopes, weights = rng.uniform(size=(2, len(days))), 1.0 * (days["date"].dt.month > 6)
    slopes[1] = np.where(weights, slopes[0] / 2, 5 * slopes[1])  # twins in the rows that count
    table = days.assign(flow=slopes.sum(axis=0) + rng.normal(0, 0.01, len(days)), w=weights)
    result = calibrate(
        lambda params, table: params @ slopes,
        [(0, 2), (0, 2)],
        table,
        weights="w",
        evaluations=15,
        diagnostic_runs=None,
    )
    assert result.sensitivity["total"].tolist() == pytest.approx([0.8, 0.2])
    assert result.correlations.iloc[0, 1] < -0.99


@pytest.mark.parametrize("fitness", ["nse", ["nse", "mae"]])
def test_a_noisy_simulation_is_scored_on_its_mean_series(calibrate, reservoir, days, fitness):
    rng, calls, start = np.random.default_rng(0), [], {"k": 0.2, "share": 0.6}

    def simulate(params, table):
        calls.append(params)
        return reservoir(params, table) + rng.normal(0, 1, len(table))

    result = calibrate(simulate, fitness=fitness, start=start, evaluations=30)
    noise = result.series["simulated"] - reservoir(result.params, days)
    assert noise.std() == pytest.approx(10**-0.5, rel=0.1)
    assert calls.count(start) >= 10
    assert len(calls) == sum(result.runs.values())
    assert "run 10 times" in " ".join(result.conclusions)


@pytest.mark.parametrize("fitness", ["nse", "nse:transform=log"])
def test_the_diagnostics_are_the_jacobians_under_the_transform(calibrate, days, fitness):
    rng = np.random.default_rng(0)
    slopes = rng.lognormal(size=(2, len(days))) * [[1], [0.01]]  # the second is weak
    table = days.assign(flow=slopes.sum(axis=0) * rng.lognormal(0, 0.3, len(days)))
    options = {"fitness": fitness, "evaluations": 15, "diagnostic_runs": None}
    result = calibrate(lambda params, table: params @ slopes, [(0.5, 1.5)] * 2, table, **options)
    is_fitted = (result.series["period"] == "calibration").to_numpy()
    fitted, jacobian = result.series[is_fitted], slopes[:, is_fitted]
    if "log" in fitness:
        jacobian = jacobian / (fitted["simulated"] + fitted["observed"].mean() / 100).to_numpy()
    products = jacobian @ jacobian.T
    squares = products.diagonal()
    expected = -products[0, 1] / np.sqrt(squares.prod())
    assert result.correlations.iloc[0, 1] == pytest.approx(expected, abs=0.02)
    assert result.sensitivity["total"].tolist() == pytest.approx(squares / squares.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("layout", "step"),
    [
        *[(layout, "D") for layout in ("%Y %m %d", "%Y%j", "%Y %j", "%Y%m%d", "%d %m %Y")],
        ("7 %Y %m %d %H", "h"),
        ("%Y %j %H %M", "30min"),
        ("%Y %m", "MS"),
    ],
)
def test_bare_numbers_are_read_as_dates(tmp_path, layout, step):
    times = pd.date_range("2000-12-01", periods=70, freq=step)
    header = " ".join("abcef"[: len(layout.split())]) + " flow\n" if layout[0] == "7" else ""
    (tmp_path / "out.txt").write_text(header + "".join(times.strftime(f"{layout} 1.5\n")))
    output = read_series([], ["flow"], tmp_path / "out.txt")
    assert list(output.index) == list(times)
    assert (output[0] == 1.5).all()


def test_a_step_counter_is_no_date(tmp_path):
    (tmp_path / "out.txt").write_text("n,flow\n" + "".join(f"{n},3\n" for n in range(2500)))
    assert isinstance(read_series([], ["flow"], tmp_path / "out.txt").index, pd.RangeIndex)


@pytest.mark.parametrize(
    ("options", "value"), [({"missing": ("dry",)}, np.nan), ({"read_as": ("dry=0",)}, 0)]
)
def test_the_advice_on_an_outputs_bad_cell_works(tmp_path, options, value):
    path = tmp_path / "out.txt"
    path.write_text("flow\n1.5\ndry\n2.5\n")
    with pytest.raises(ToolkitError, match="missing= or read_as="):
        read_series([], ["flow"], path)
    output = read_series([], ["flow"], path, ReadOptions(**options))
    np.testing.assert_equal(output[0].to_numpy(), [1.5, value, 2.5])


def test_the_tables_options_do_not_spoil_a_sound_output(tmp_path):
    (tmp_path / "out.txt").write_text("flow\n1.5\n0\n")
    reading = ReadOptions(decimal=",", missing=("0",))
    assert read_series([], ["flow"], tmp_path / "out.txt", reading)[0].tolist() == [1.5, 0]


@pytest.mark.parametrize(
    "text",
    [
        "date,q\n2001-01-01,1.5D+00\n2001-01-02,-.25d-1\n2001-01-03,1.0-100\n",
        "MODEL RUN 7\nversion 2.1\n\ndate,q\n-,m3/s\n2001-01-01,1.5\n2001-01-02,-0.025\n"
        "2001-01-03,0\n",
        "# banner\n year month day    q\n 2001  1  1  0.15D+01\n 2001  1  2 -0.25D-01\n"
        " 2001  1  3  0.00D+00\n",
        "date;q\n01.01.2001;1,5\n02.01.2001;-0,025\n03.01.2001;0\n13.01.2001;0\n",
    ],
)
def test_a_programs_output_is_read_as_any_table(tmp_path, text):
    (tmp_path / "out.txt").write_text(text)
    output = read_series([], ["flow"], tmp_path / "out.txt")[:3]
    assert list(output.index) == list(pd.date_range("2001-01-01", periods=3))
    assert output[0].tolist() == pytest.approx([1.5, -0.025, 0])


@pytest.mark.parametrize(("order", "second"), [("dmy", "2001-02-01"), ("mdy", "2001-01-02")])
def test_the_date_order_settles_an_outputs_dates(tmp_path, order, second):
    (tmp_path / "out.txt").write_text("date,q\n01/01/2001,1\n01/02/2001,2\n01/03/2001,3\n")
    assert read_series([], ["flow"], tmp_path / "out.txt", ReadOptions(date_order=order)).index[
        1
    ] == pd.Timestamp(second)


@pytest.mark.parametrize("stamp", ["MS", "ME"])
def test_months_are_matched_by_their_first_or_last_day(calibrate, reservoir, days, stamp):
    months = days.resample(stamp, on="date").mean()

    def by_period(params, table):
        return pd.Series(reservoir(params, table), months.index.to_period("M"))[::-1]

    assert calibrate(by_period, table=months).params == calibrate(table=months).params
