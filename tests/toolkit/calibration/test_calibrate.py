import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import jaccard_score, r2_score

import toolkit
from toolkit import Choice, Integer, ToolkitError


def years(days, first, last):
    return (days["date"].dt.year.between(first, last) & days["flow"].notna()).to_numpy()


def test_the_score_is_that_of_one_unbroken_run_on_the_later_period(calibrate, reservoir, days):
    calls = []

    def watched(params, table):
        calls.append(table["date"].equals(days["date"]))
        return reservoir(params, table)

    start = {"k": 0.5, "share": 1}
    found = calibrate(watched, fitness="nse", start=start)
    assert all(calls)
    assert len(calls) == sum(found.runs.values())
    assert found.params == pytest.approx({"k": 0.2, "share": 0.6}, abs=0.01)

    def nse(params, rows):
        return r2_score(days["flow"][rows], reservoir(params, days)[rows])

    test, (value, low, high) = years(days, 2004, 2005), found.scores.loc["nse"]
    assert low < value == pytest.approx(nse(found.params, test))
    assert value < high
    assert found.trials["nse"].max() == pytest.approx(nse(found.params, years(days, 2001, 2003)))
    gain = found.differences.loc[("start", "nse")]
    assert 0 < gain["low"] < gain["value"] == pytest.approx(value - nse(start, test))


def test_neither_the_warm_up_nor_the_test_period_reaches_the_search(calibrate, days):
    spoiled = days.assign(flow=days["flow"].where(years(days, 2001, 2003), 3 * days["flow"]))
    first, second = calibrate(), calibrate(table=spoiled)
    assert first.params == second.params
    assert second.scores.loc["kge", "value"] < 0.2 < 0.9 < first.scores.loc["kge", "value"]


def test_the_climatology_is_the_calibration_periods_mean_for_the_season(calibrate, days):
    past, test = days[years(days, 2001, 2003)], days[years(days, 2004, 2005)]
    apart = np.abs(
        np.subtract.outer(*(each["date"].dt.day_of_year.values for each in (test, past)))
    )
    near = np.minimum(apart, 366 - apart) <= 15
    expected = r2_score(test["flow"], near @ past["flow"] / near.sum(axis=1))
    found = calibrate().baselines.loc[("seasonal climatology", "nse"), "value"]
    assert found == pytest.approx(expected)


def test_errors_that_persist_widen_the_interval(calibrate, reservoir, days):
    truth = reservoir({"k": 0.2, "share": 0.6}, days)
    slow = np.repeat(np.random.default_rng(1).normal(0, 0.2, 40), 60)[: len(days)]

    def width(errors):
        _, low, high = calibrate(table=days.assign(flow=truth + errors)).scores.loc["pbias"]
        return high - low

    assert width(slow) > 3 * width(np.random.default_rng(2).permutation(slow))


def test_both_ways_scores_each_half_by_the_other_halfs_parameters(calibrate, reservoir, days):
    is_late = (days["date"] >= "2004").to_numpy()
    flow = reservoir({"k": 0.2, "share": 1}, days)
    found = calibrate(table=days.assign(flow=flow * np.where(is_late, 1, 0.5)), both_ways=True)
    ratio = (found.series["simulated"] / flow.clip(1e-9)).to_numpy()
    assert np.median(ratio[~is_late]) == pytest.approx(1, abs=0.03)
    assert np.median(ratio[is_late]) == pytest.approx(0.5, abs=0.03)
    assert 0.55 < found.params["share"] < 0.95


def test_a_flood_score_cuts_both_series_and_obeys_a_requirement(calibrate, reservoir, days):
    found = calibrate(fitness="csi", event=">=3", require="pbias>=10", evaluations=100)
    flow, test, fitted = (
        reservoir(found.params, days),
        years(days, 2004, 2005),
        years(days, 2001, 2003),
    )
    csi = jaccard_score(days["flow"][test] >= 3, flow[test] >= 3)
    assert found.scores.loc["csi", "value"] == pytest.approx(csi)
    assert flow[fitted].mean() >= 1.1 * days["flow"][fitted].mean()


@pytest.mark.parametrize(
    "options",
    [
        {"fitness": "gerrity", "classes": "1,3"},
        {"fitness": "nse:transform=log"},
        {"fitness": "kge2012"},
        {"fitness": "rmse", "by": "season"},
        {"fitness": "crps"},
        {"fitness": lambda e: np.median(np.abs(e.residuals))},
    ],
)
def test_any_score_finds_the_truth(calibrate, options):
    assert calibrate(**options).params == pytest.approx({"k": 0.2, "share": 0.6}, abs=0.04)


def test_a_row_of_weight_zero_counts_as_a_blank(calibrate, days):
    is_iced = days["date"].dt.month == 2
    iced = days.assign(flow=days["flow"].mask(is_iced, 20 * days["flow"]), trust=1.0 - is_iced)
    blank = days.assign(flow=days["flow"].mask(is_iced))
    options = {"fitness": "nse:transform=log", "quantiles": [0.05, 0.95], "evaluations": 15}
    weighted = calibrate(table=iced, weights="trust", **options)
    expected = calibrate(table=blank, **options)
    assert weighted.params == pytest.approx(expected.params, rel=1e-4)
    for name in ("scores", "baselines", "coverage"):
        values = getattr(weighted, name)["value"].tolist()
        assert values == pytest.approx(getattr(expected, name)["value"].tolist(), abs=1e-3)
    assert np.allclose(weighted.series["quantile_0.95"], expected.series["quantile_0.95"], 1e-3)


def test_several_scores_give_a_front(calibrate, days):
    found = calibrate(
        table=days.assign(flow=days["flow"] + 1), fitness=["nse", "pbias"], evaluations=200
    )
    front = found.front
    assert len(front) > 2
    assert front["nse in-sample"].is_monotonic_increasing
    assert front["pbias in-sample"].abs().is_monotonic_increasing
    assert front["nse held out"].notna().all()


def test_it_says_what_the_data_cannot_tell(calibrate):
    space = {"k": (0.01, 1), "share": (0.1, 0.5), "idle": Integer(1, 9), "form": Choice(["a", "b"])}
    found = calibrate(space=space, evaluations=150, diagnostic_runs=300)
    known, total = found.parameters, found.sensitivity["total"]
    assert known.loc[["k", "share"], "bound"].tolist() == ["", "upper"]
    assert known.loc["k", "least"] < found.params["k"] < known.loc["k", "most"] < 0.5
    assert known.loc["idle", ["least", "most"]].tolist() == [1, 9]
    assert total["idle"] == total["form"] == 0 < 0.1 < min(total["k"], total["share"])
    said = " ".join(found.conclusions)
    assert "does not fix 'idle'" in said
    assert 150 < found.runs["diagnostics"] <= 300
    assert f"{found.runs['diagnostics']} for the diagnostics" in said


def test_a_lone_parameter_has_all_the_sensitivity(calibrate):
    found = calibrate(space={"k": 0.2, "share": (0.1, 2)}, diagnostic_runs=300)
    assert found.sensitivity.loc["share", "total"] == pytest.approx(1, abs=0.2)


def test_parameters_that_make_up_for_each_other_have_a_wide_spread(calibrate, reservoir):
    def simulate(params, table):
        return reservoir({"k": 0.2, "share": params["a"] * params["b"]}, table)

    known = calibrate(simulate, {"a": (0.4, 1.5), "b": (0.4, 1.5)}, diagnostic_runs=200).parameters
    assert (known["most"] - known["least"] > 0.6).all()


def test_a_table_without_dates_is_taken_in_order(calibrate, days):
    found = calibrate(table=days.drop(columns="date"), test_from=None, warm_up=100)
    assert found.series["period"].value_counts().to_dict() == pytest.approx(
        {"warm-up": 100, "calibration": 1046, "test": 1046}, abs=2
    )


def test_a_checkpoint_repeats_no_trial(calibrate, reservoir):
    calls = []

    def simulate(params, table):
        calls.append(params)
        if len(calls) == 90:
            raise KeyboardInterrupt
        return reservoir(params, table)

    options = {"diagnostic_runs": 60, "checkpoint": "kept"}
    with pytest.raises(KeyboardInterrupt):
        calibrate(simulate, **options)
    resumed, unbroken = calibrate(simulate, **options), calibrate(diagnostic_runs=60)
    assert len(calls) <= sum(unbroken.runs.values()) + 4  # start, best, broken and recheck
    pd.testing.assert_frame_equal(resumed.parameters, unbroken.parameters)
    with pytest.raises(ToolkitError, match="Cannot resume"):
        calibrate(simulate, **options, test_from="2003-01-01")
    with pytest.raises(ToolkitError, match="best point so far as the `start`"):
        calibrate(simulate, **options, seed=1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d[::-1], {}, "Sort the rows"),
        (lambda d: d.drop(index=700), {}, "2001-12-02 follows 2001-11-30.*no gap"),
        (lambda d: pd.concat([d[:9], d[8:]]), {}, "each time once"),
        (lambda d: d.assign(flow=d["flow"][:1400]), {}, "test period.*no observations"),
        (lambda d: d.assign(flow=d["flow"] - 1), {"fitness": "nse:transform=sqrt"}, "below zero"),
        (lambda d: d, {"test_from": "2000-06-01"}, "calibration period.*no observations"),
        (lambda d: d, {"warm_up": "9y"}, "Shorten warm_up"),
        (lambda d: d, {"fitness": "csi"}, "Say where the series is cut"),
        (lambda d: d, {"fitness": "csi", "event": ">=999"}, "event"),
        (lambda d: d, {"fitness": "fss", "event": ">=3"}, "not a series in time"),
        (lambda d: d, {"warmup": "1y"}, "no option 'warmup'"),
    ],
)
def test_a_mistake_is_refused_before_any_run(calibrate, days, change, options, message):
    with pytest.raises(ToolkitError, match=message):
        calibrate(lambda params, table: pytest.fail("It ran."), table=change(days), **options)


def test_a_wrong_length_is_refused_after_one_run(calibrate):
    calls = []
    with pytest.raises(ToolkitError, match=r"2,192 rows.*gave 9 values"):
        calibrate(lambda params, table: calls.append(params) or np.ones(9))
    assert len(calls) == 1


def test_the_search_goes_on_past_runs_that_fail(calibrate, reservoir):
    def unstable(params, table):
        return reservoir(params, table) * (np.nan if params["share"] > 1 else 1)

    found = calibrate(unstable, diagnostic_runs=60)
    assert found.params["share"] == pytest.approx(0.6, abs=0.03)
    assert "fails in mid-range" in " ".join(found.notes)


def test_fit_refuses_a_model_with_memory(reservoir, days):
    class Store(toolkit.ParametricModel):
        name = "store"

        def bounds(self, features):
            return [0.1], [0.9]

        def predict(self, parameters, X):
            return reservoir({"k": parameters[0], "share": 1}, {"rain": X[:, 0]})

    with pytest.raises(ToolkitError, match=r"toolkit\.calibrate"):
        toolkit.fit(days[["rain", "flow"]], target="flow", model=Store(), fitness="kge")


@pytest.mark.parametrize(
    "part",
    [
        lambda table: table[["date", "flow", "q"]],
        lambda table: table.set_index("date"),
        lambda table: {"flow": table["flow"], "q": table["q"]},
    ],
)
def test_a_part_of_the_table_beside_the_result_is_refused(calibrate, reservoir, part):
    def simulate(params, table):
        return part(table.assign(q=reservoir(params, table)))

    with pytest.raises(toolkit.ToolkitError, match="'flow' repeats the observations"):
        calibrate(simulate, assimilates=True)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_simulation_may_edit_its_parameters(calibrate, reservoir, is_named):
    k, share = ("k", "share") if is_named else (0, 1)

    def converting(params, table):
        params[k] /= 2
        return reservoir({"k": params[k], "share": params[share]}, table)

    space = {"k": (0.01, 1), "share": (0.1, 2)}
    found = calibrate(converting, space if is_named else list(space.values()))
    assert [found.params[k], found.params[share]] == pytest.approx([0.4, 0.6], abs=0.02)


@pytest.mark.parametrize(
    "spelled",
    [
        lambda dates: dates.dt.date,
        lambda dates: dates.dt.strftime("%Y-%m-%d"),
        lambda dates: pd.MultiIndex.from_product([["outlet"], dates]),
    ],
)
def test_an_index_of_dates_is_matched_whatever_its_type(calibrate, reservoir, spelled):
    def a_day_later(params, table):
        dates = table["date"] + pd.Timedelta(days=1)
        return pd.Series(np.roll(reservoir(params, table), -1), spelled(dates))

    assert calibrate(a_day_later).params == pytest.approx(calibrate().params)


@pytest.mark.parametrize("length", [1, 1 / 24])
def test_an_output_is_matched_by_its_step_numbers(calibrate, reservoir, days, length):
    def from_step_zero(params, table):
        steps = np.round(length * np.arange(len(table) + 1), 3)
        return {"t": steps, "flow": np.append(0, reservoir(params, table))}

    steps = days.drop(columns="date").assign(t=length * (days.index + 1))
    options = {"table": steps, "time": "t", "test_from": None}
    assert calibrate(from_step_zero, **options).params == calibrate(**options).params
    with pytest.raises(ToolkitError, match="matched by its steps"):
        calibrate(lambda *given: pd.DataFrame(from_step_zero(*given))[:-1], **options)


def test_a_complex_value_fails_the_run(calibrate, reservoir):
    def complex_above_half(params, table):
        return np.fft.ifft(np.fft.fft(reservoir(params, table))) + 1j * (params["k"] > 0.5)

    assert calibrate(complex_above_half).params["k"] == pytest.approx(0.2, abs=0.01)
    with pytest.raises(ToolkitError, match="gave nan"):
        calibrate(complex_above_half, start={"k": 0.9, "share": 1})


def test_a_score_of_two_series_is_shown_the_form_to_take(calibrate):
    with pytest.raises(ToolkitError, match="gets one summary"):
        calibrate(fitness=lambda observed, simulated: np.mean(abs(observed - simulated)))


def test_the_dates_of_a_camels_us_file_are_read(calibrate, days):
    dates = days["date"].dt
    spelled = days.drop(columns="date").assign(YR=dates.year, MNTH=dates.month, DY=dates.day)
    assert calibrate(table=spelled).params == calibrate().params


SPELLINGS = {
    "dates": lambda dates: dates,
    "text": lambda dates: dates.dt.strftime("%d/%m/%Y"),
    "serial": lambda dates: (dates - pd.Timestamp("1899-12-30")).dt.days,
    "years": lambda dates: dates.dt.year + dates.dt.day_of_year / 367,
}


@pytest.mark.parametrize("as_index", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_that_cannot_be_matched_are_refused(calibrate, reservoir, days, spelling, as_index):
    times = SPELLINGS[spelling](days["date"] + pd.Timedelta(days=1))

    def a_day_later(params, table):
        output = pd.DataFrame({"time": times, "flow": reservoir(params, table)})
        return output.set_index("time")["flow"] if as_index else output

    table = days.assign(date=SPELLINGS["years"](days["date"])) if spelling == "dates" else days
    with pytest.raises(ToolkitError, match="cannot be matched"):
        calibrate(a_day_later, table=table, test_from=None)
    table = days.assign(step=days.index, theirs=times)
    found = calibrate(a_day_later, table=table, time="step", test_from=None, evaluations=5)
    assert found.series["simulated"].tolist() == pytest.approx(reservoir(found.params, days))


def test_a_models_own_clock_is_taken_in_order(calibrate, reservoir):
    def with_seconds(params, table):
        return {"time": 86_400 * np.arange(1, len(table) + 1), "flow": reservoir(params, table)}

    assert calibrate(with_seconds).params == calibrate().params


def test_dates_in_numbers_are_matched_on_both_sides(calibrate, reservoir, days):
    def backwards(params, table):
        dates = days["date"][::-1].dt
        parts = {"Year": dates.year, "Month": dates.month, "Day": dates.day}
        return parts | {"flow": reservoir(params, table)[::-1]}

    table = days.assign(date=days["date"].dt.strftime("%Y%j").astype(int))
    assert calibrate(backwards, table=table).params == calibrate().params


@pytest.mark.parametrize("datum", [1500, -1500, -1.8])
def test_the_default_score_does_not_depend_on_a_datum(calibrate, reservoir, days, datum):
    def head(params, table):
        return datum + params["level"] + reservoir(params, table)

    space = {"k": (0.01, 1), "share": (0.1, 2), "level": (-20, 30)}
    setup = head, space, days.assign(flow=days["flow"] + datum)
    result = calibrate(*setup, diagnostic_runs=None)
    assert str(result).startswith("Held-out nse")
    assert result.parameters.loc["level", ["least", "most"]].abs().max() < 0.5
    assert str(calibrate(*setup, fitness="kge", evaluations=10)).startswith("Held-out kge")
