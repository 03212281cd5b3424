"""`fit` and `compare` are one pipeline, and every command's result behaves alike."""

import io
import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.core.fitness.resampling import Draws
from toolkit.data.cases import Cases
from toolkit.data.files.table import Table
from toolkit.forecasting.predict import check_forecast_name

TARGETS = {
    "number": {"fitness": "mae", "baseline": "gfs", "model": "ridge"},
    "event": {"event": ">=18", "baseline": "gfs>=18", "model": "linear"},
    "fitted baseline": {"event": ">=18", "baseline": "gfs", "quantity": "gfs", "model": "linear"},
    "probability": {"event": ">=18", "fitness": "brier", "baseline": "gfs>=18", "model": "linear"},
    "classes": {"classes": "12,18", "baseline": "gfs", "model": "linear"},
    "distribution": {"fitness": "crps", "baseline": "gfs", "model": "auto:members=ridge"},
}


def weather(rows=240):
    rng = np.random.default_rng(0)
    truth = rng.normal(15, 8, rows)
    return pd.DataFrame(
        {
            "date": pd.date_range("2020-01-01", periods=rows),
            "wind": rng.normal(size=rows),
            "gfs": truth + rng.normal(0, 2, rows),
            "obs": truth,
        }
    )


@pytest.mark.parametrize("in_time", [False, True])
@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("kind", TARGETS)
def test_fit_and_compare_give_one_held_out_score(kind, has_baseline, in_time):
    options = dict(TARGETS[kind], target="obs", folds=3, seed=4)
    model, table = options.pop("model"), weather()
    if not has_baseline:
        options |= {"baseline": None, "quantity": None}
    if not in_time:
        table, options = table.drop(columns="date"), options | {"shuffle": True}
    fitted = toolkit.fit(table, model=model, **options)
    compared = toolkit.compare(table, method=model, **options)
    assert compared.ranking.loc[model].equals(fitted.scores.loc[fitted.results["fitness"]])
    pd.testing.assert_frame_equal(compared.scores.loc[model], fitted.scores, check_exact=True)
    pd.testing.assert_frame_equal(compared.baselines, fitted.baselines, check_exact=True)


@pytest.mark.parametrize(("event", "effects"), [(None, (0.51, 0.8)), (">=18", (1.8, 2.4))])
def test_they_agree_where_only_some_fits_keep_the_baseline(event, effects):
    """The wind's effect is near the least that beats the baseline, so folds decide differently."""
    options = {"target": "obs", "event": event, "baseline": f"gfs{event or ''}"}
    kept = []
    for effect in effects:
        table = weather(150).drop(columns="date")
        table["obs"] += effect * table["wind"]
        fitted = toolkit.fit(table, model="ridge", shuffle=True, **options)
        compared = toolkit.compare(table, method=["linear/cg", "ridge"], shuffle=True, **options)
        pd.testing.assert_frame_equal(compared.scores.loc["ridge"], fitted.scores)
        kept.append("as the baseline does" in fitted.model.result_.chosen)
    assert set(kept) == {True, False}


def test_a_dict_is_pairs_or_is_refused():
    table = weather(60).astype({"wind": str})
    table.loc[:5, "wind"] = "T"
    options = {"target": "obs", "model": "ridge", "folds": 2}
    by_dict = toolkit.fit(table, read_as={"T": 0.5}, **options)
    assert by_dict.scores.equals(toolkit.fit(table, read_as="T=0.5", **options).scores)
    with pytest.raises(toolkit.ToolkitError, match="missing= takes no dict"):
        toolkit.fit(weather(60), missing={"wind": 99}, **options)


@pytest.mark.parametrize("others", ["", "1500,5\n", "1500\n"])
def test_a_single_column_keeps_the_decimal_mark_of_training(tmp_path, others):
    past, today = tmp_path / "past.csv", tmp_path / "today.csv"
    (weather(60)[["gfs", "obs"]] * 100).round(1).to_csv(past, sep=";", decimal=",", index=False)
    model = toolkit.fit(past, target="obs", model="ridge", folds=2).model
    today.write_text(f"gfs\n1.234\n{others}")
    assert model.predict(today)[0] == pytest.approx(model.predict([[1234.0]])[0])
    with pytest.raises(toolkit.ToolkitError, match=r"toolkit\.predict takes such options"):
        model.predict(pd.DataFrame({"gfs": ["1500", "1600", "1x"]}))


@pytest.mark.parametrize("keyword", ["target", "groups", "time", "station", "weights"])
def test_a_column_is_given_by_its_name(keyword):
    table = weather(60)
    with pytest.raises(toolkit.ToolkitError, match=f"{keyword}= names a column"):
        toolkit.fit(table, **{"target": "obs", keyword: table["gfs"]})


def test_a_list_of_columns_is_read_as_the_command_reads_it():
    table = weather(60).assign(icon=lambda days: days["gfs"] + days["wind"])
    as_list = toolkit.verify(table, observed=["obs"], forecast=["gfs", "icon"])
    assert as_list.scores.equals(toolkit.verify(table, observed="obs", forecast="gfs,icon").scores)


@pytest.mark.parametrize("name", ["other.model", "rows.tab", "rows.psv"])
def test_forecasts_take_no_name_that_promises_another_format(tmp_path, name):
    with pytest.raises(toolkit.ToolkitError, match="Cannot write"):
        check_forecast_name(tmp_path / name)


def fit_event():
    return toolkit.fit(weather(), target="obs", event=">=18", model="linear", folds=2, by="season")


RESULTS = {
    "FitResult": fit_event,
    "CompareResult": lambda: toolkit.compare(weather(), target="obs", method="ridge", folds=2),
    "Verification": lambda: toolkit.verify(weather(), model=fit_event()),
    "Explanation": lambda: toolkit.explain(fit_event(), weather(100)),
    "Calibration": lambda: toolkit.calibrate(
        lambda params, table: params["gain"] * table["gfs"],
        {"gain": (0, 2)},
        weather(),
        observed="obs",
        evaluations=20,
    ),
    "OptimizeResult": lambda: toolkit.optimize(
        lambda params: params["shape"](params["x"]),
        {"x": (-1, 1), "shape": toolkit.Choice([lambda x: x * x, lambda x: 1 + x])},
        evaluations=20,
    ),
}


def types_held(result):
    held = set()

    class Spy(cloudpickle.Pickler):
        def reducer_override(self, value):
            held.add(type(value))
            return super().reducer_override(value)

    Spy(io.BytesIO()).dump(vars(result))
    return held


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_holds_numbers_and_its_copy_prints_and_draws(name):
    result = RESULTS[name]()
    assert type(result) is getattr(toolkit, name)
    assert isinstance(result, toolkit.Findings)
    assert "report" not in vars(result)
    assert result.conclusions
    assert result.results
    assert result.tables
    assert not types_held(result) & {Cases, Table, Draws}

    figures = result.figures
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert copy.notes == result.notes
    assert figures
    assert list(copy.figures) == list(figures)


@pytest.mark.parametrize("keyword", ["quantiles", "exceeds", "below"])
def test_numbers_typed_as_for_the_command_are_refused_by_their_keyword(keyword):
    with pytest.raises(toolkit.ToolkitError, match=f"{keyword}= is a number or a list of numbers"):
        toolkit.predict("any.model", "any.csv", **{keyword: "0.1,0.9"})
