"""The exported code is run, and must give the model's own forecasts."""

import csv
import io
import json
import runpy
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import EnsembleRegressor, SkillClassifier
from toolkit.core.models.model import DECISIONS
from toolkit.forecasting.encoders import PARTS, AsIssued
from toolkit.forecasting.export import arithmetic
from toolkit.forecasting.features import ENCODERS

RELEASED = Path(__file__).parents[1] / "saved"
FORMULA = "formula:size=5,generations=3,population=16"
QUICK_GA = "ga:generations=8,population=20"
# It reads cells that each end in a zero byte, and prints a line of JSON for each row.
DRIVER = r"""
#include "rule.c"
int main(void) {
    static char cells[rule_column_count][1000];
    const char *pointers[rule_column_count];
    for (;;) {
        rule_row row;
        for (int k = 0; k < rule_column_count; k++) {
            int c, n = 0;
            while ((c = getchar()) > 0) cells[k][n++] = (char)c;
            if (c == EOF) return 0;
            cells[k][n] = 0;
            pointers[k] = cells[k];
        }
        if (rule_read(&row, pointers)) return rule_read(&row, pointers);
        rule_forecast found = rule_predict(&row);
        printf("[%.17g, %d, [", (double)found.prediction, *found.caution != 0);
        for (int k = 0; k < rule_value_count; k++) printf("%s%.17g", k ? "," : "", found.value[k]);
        puts("]]");
    }
}
"""


def in_python(model, rows):
    toolkit.export(model, "rule.py")
    return pd.DataFrame(map(runpy.run_path("rule.py")["forecast"], rows))


def in_c(model, rows):
    toolkit.export(model, "rule.c")
    Path("driver.c").write_text(DRIVER)
    strictly = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["gcc", *strictly, "driver.c", "-o", "driver", "-lm"], check=True)
    toolkit.export(model, "rule.py")
    columns = runpy.run_path("rule.py")["COLUMNS"]
    cells = [row[name] for row in rows for name in columns]
    text = "".join("\0" if pd.isna(cell) else f"{cell}\0" for cell in cells)
    done = subprocess.run(["./driver"], input=text.encode(), capture_output=True, check=True)
    lines = done.stdout.decode().replace("nan", "NaN").splitlines()
    found = pd.DataFrame(map(json.loads, lines), columns=["prediction", "caution", "value"])
    if hasattr(model, "order_"):
        labels = np.array([*model.order_.tolist(), None], object)
        found["prediction"] = labels[found["prediction"].astype(int)]
    return found


@pytest.fixture(params=[in_python, in_c])
def run(request):
    return request.param


def assert_same(model, X, run):
    found = run(model, X.to_dict("records"))
    if hasattr(model, "order_"):
        assert found["prediction"].tolist() == model.predict(X).tolist()
        values = np.squeeze(found["value"].tolist())
        np.testing.assert_allclose(values, model.event_values(X), rtol=1e-9, atol=1e-11)
    else:
        np.testing.assert_allclose(found["prediction"], model.predict(X), rtol=1e-9, atol=1e-11)


@pytest.fixture(scope="module")
def hail():
    table = pd.read_csv(files("toolkit_plugins.datasets") / "data" / "hail.csv")
    X = table[["MUCAPE", "500TEMP", "0-6SH", "7-5 LR"]].astype(float)
    X["station"] = table["DATE / RAOB"].str[-3:]
    X.loc[::13, "MUCAPE"] = np.nan
    return X, table["REPORT"]


@pytest.mark.parametrize(
    ("model", "optimizer"), [("linear", "cg"), ("mlp:hidden=2", QUICK_GA), (FORMULA, "auto")]
)
def test_real_soundings(hail, model, optimizer, run):
    X, size = hail
    fitted = SkillClassifier("csi", model, optimizer, random_state=0).fit(X[::3], size[::3] >= 2)
    assert_same(fitted, X, run)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("optimizer", ["cg", QUICK_GA])
def test_classes(hail, ordered, optimizer, run):
    X, size = hail
    places = np.digitize(size, [1.2, 2.5]) if ordered else np.digitize(X["0-6SH"], [14, 24])
    y = places if ordered else np.array(["b", "a", "c"])[places]
    fitted = SkillClassifier("hss", "linear", optimizer, random_state=0).fit(X[::3], y[::3])
    assert_same(fitted, X, run)


@pytest.mark.parametrize("model", ["mlp:hidden=2", f"{FORMULA},primitives=log+linear,add=sqrt"])
def test_numbers_keep_their_floor(hail, model, run):
    X, size = hail
    optimizer = "cg" if model.startswith("mlp") else "auto"
    fitted = EnsembleRegressor("se", model, optimizer, random_state=0).fit(X[::4], size[::4])
    assert_same(fitted, pd.concat([X, X[:50].assign(**{"0-6SH": -300.0, "MUCAPE": -9.0})]), run)


def test_a_distribution(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 1)) + rng.normal(size=(300, 4)), columns=[*"abcd"])
    rain = np.maximum(X.mean(axis=1) + rng.normal(size=300), 0)
    X.loc[::7, "b"] = X.loc[::21, "c"] = np.nan
    fitted = EnsembleRegressor("crps", "emos", ensemble="a,b,c").fit(X, rain)
    found, expected = run(fitted, X.to_dict("records")), fitted.predict_quantiles(X, toolkit.LEVELS)
    np.testing.assert_allclose(found["value"].tolist(), expected, atol=1e-9)
    np.testing.assert_allclose(found["prediction"], fitted.predict(X), atol=1e-9)


def test_a_probability(hail, run):
    X, size = hail
    fitted = SkillClassifier("brier", "linear", "cg").fit(X[::3], size[::3] >= 2)
    assert_same(fitted, X, run)


def test_every_kind_of_column(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 5)), columns=["a", "m1", "m2", "m3", "m4"])
    X["when"] = pd.Timestamp("1968-01-01") + pd.to_timedelta(np.arange(500) * 61, "h")
    X["site"] = rng.choice(["01001", "20", "Århus", "Straße", "ЮГЛЯ", "new york", None], 500)
    X["many"] = pd.Categorical(rng.choice([f"{n:03}" for n in range(20)], 500))
    X["flat"], X["flag"] = 3.0, rng.random(500) < 0.5
    X.loc[7, "a"], X.loc[::9, "m2"] = 5000.0, np.nan
    y = X["m1"] + np.arange(500) / 100 + X["many"].astype(int) / 10 + rng.normal(size=500)
    fitted = EnsembleRegressor("se", "linear", "cg", ensemble="m?").fit(X, y)
    assert {each.kind for each in fitted.forecaster_.encoding} >= {"levels", "calendar", "ensemble"}
    assert set(fitted.forecaster_.encoding[2].parts) == set(PARTS) == set(arithmetic.CALENDAR_PARTS)

    new, (low, high) = X[:12].astype({"many": object}), fitted.schema_["a"].range
    new["site"] = [
        *("1001", "1001.0", "0020", "ÅRHUS", "A\u030arhus", "STRASSE", "Югля"),
        *(" New \u00a0York ", "unseen", "", None, "0"),
    ]
    new.loc[:2, "many"] = ["7", "999", None]
    new.loc[:3, "a"] = [5000, *(high + reach * (high - low) for reach in (9999, 10001)), -40]
    new.loc[4, ["m1", "m2", "m3", "m4"]] = new.loc[5, ["m1", "m2", "m4"]] = np.nan
    new.loc[6, "when"] = pd.NaT
    assert_same(fitted, pd.concat([X, new]), run)


def test_a_file_is_read_as_predict_reads_it(cli, storms, run):
    table = storms.astype(object).assign(rain=np.arange(400) % 37 / 4).astype(object)
    table.loc[::7, "rain"], table.loc[::11, "cape"], table.loc[::17, "shear"] = "T", -999, "M"
    table.loc[::19, "region"], table.loc[::23, "noise"] = "NA", 55
    table.to_csv("past.csv", index=False)
    options = "--read-as T=0.01 --missing M --missing 55 --model linear --optimizer cg --folds 2"
    cli.ok(f"fit past.csv --target hail {options} -o m")
    table.loc[1, "rain"], table.loc[2, "shear"], table.loc[3, "region"] = 9999, 40, "'North'"
    table.loc[4, ["cape", "shear", "noise", "region", "rain"]] = ""
    table.to_csv("new.csv", index=False)

    own = pd.read_csv(io.StringIO(cli.ok("predict m new.csv --probability").stdout))
    found = run(toolkit.load("m"), list(csv.DictReader(Path("new.csv").read_text().splitlines())))
    assert found["prediction"].fillna("").tolist() == own["prediction"].fillna("").tolist()
    np.testing.assert_allclose(np.ravel(found["value"].tolist())[5:], own["probability"][5:])
    np.testing.assert_allclose(np.ravel(found["value"].tolist())[:4], own["probability"][:4])
    assert np.flatnonzero(found["caution"].astype(bool)).tolist() == [2, 4]
    assert np.flatnonzero(own["caution"].notna()).tolist() == [2, 4]


@pytest.mark.parametrize("written", ["%d/%m/%Y %H:%M", "%Y-%m-%dT%H:%MZ", "parts"])
def test_dates_and_lags_from_a_file(cli, written, run):
    rng, times = np.random.default_rng(0), pd.date_range("1999-06-01", periods=400, freq="30h")
    table = pd.DataFrame({"year": times.year, "month": times.strftime("%b"), "day": times.day})
    table["hour"] = times.hour
    if written != "parts":
        table = pd.DataFrame({"time": times.strftime(written)})
    table["wind"] = rng.gamma(2, 30, 400).round()
    table["heat"] = np.sin(times.day_of_year / 58) + table["wind"] / 50 + rng.normal(size=400)
    table.to_csv("t.csv", index=False)
    cli.ok("fit t.csv --target heat --lead 30h --lags 30h --model linear --optimizer cg -o m")
    earlier = table[["wind", "heat"]].shift().add_suffix(" 30h ago")
    found = run(toolkit.load("m"), table.join(earlier).to_dict("records"))
    np.testing.assert_allclose(found["prediction"], cli.json("predict m t.csv")["prediction"])


def test_a_formula_needs_only_its_own_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4)), columns=["m1", "m2", "m3", "unused"])
    fitted = EnsembleRegressor("se", "formula:size=1,generations=2", ensemble="m?", random_state=0)
    fitted.fit(X, X[["m1", "m2", "m3"]].mean(axis=1) + 5)
    X.loc[1, "m3"] = np.nan
    assert_same(fitted, X, in_c)
    found = in_python(fitted, [X.loc[1, ["m1", "m2"]].to_dict()])
    assert found["prediction"][0] == pytest.approx(fitted.predict(X)[1])


def test_names_and_labels_stay_text(events, run):
    X, y = events
    names = ['a"""\nraise SystemExit #', "*/ b??/ \\ %s {{ 1 }}", "温度", "湿度", "class", "NAN"]
    X = pd.DataFrame(np.hstack([X, X**2]), columns=names)
    X["it's"] = np.resize(['say "x"', "a\\", "*/"], len(y))
    labels = np.array(["no\n'", 'yes" */'])[y]
    fitted = SkillClassifier("csi", "linear", "cg", pos_label='yes" */').fit(X, labels)
    assert_same(fitted, X, run)


@pytest.mark.parametrize("name", ["linear", "mlp"])
def test_a_model_from_the_release(name, run):
    cases = pd.read_csv(RELEASED / "cases.csv")
    assert_same(toolkit.load(RELEASED / f"{name}.model"), cases[["a", "b", "kind"]], run)


def test_the_python_needs_no_package_and_takes_the_point(cli, storms):
    cli.ok("fit storms.csv --target hail --model linear --optimizer cg --folds 2 -o m")
    script = "import rule; print(rule.predict(dict(CAPE=0, shear=0, noise=None, region='x')))"
    answers = []
    for threshold in (0.001, 0.999):
        cli.ok(f"export m -o rule.py --threshold {threshold}")
        answers.append(subprocess.check_output([sys.executable, "-SEB", "-c", script], text=True))
    assert answers == ["yes\n", "no\n"]
    predict = runpy.run_path("rule.py")["predict"]
    with pytest.raises(KeyError, match="shear"):
        predict({"cape": 1})
    with pytest.raises(ValueError, match="'cape' must be a number"):
        predict({"cape": "high", "shear": 0, "noise": 0, "region": ""})
    with pytest.raises(subprocess.CalledProcessError, match="status 2"):
        in_c(toolkit.load("m"), [{"cape": 1, "shear": "1x", "noise": 0, "region": ""}])


def test_what_cannot_be_exported_says_what_can(cli):
    assert "emos, formula, linear, mlp" in cli.error(f"export {RELEASED}/forest.model -o rule.py")
    assert ".py or a .c" in cli.error(f"export {RELEASED}/linear.model -o rule.f90")
    assert not list(Path().glob("rule*"))


def test_every_encoder_and_decision_has_its_counterpart():
    for family, hook in [(ENCODERS, arithmetic.features), (DECISIONS, arithmetic._decided)]:
        assert set(family) - {AsIssued} <= set(hook.registry)  # no exportable model has that one


@pytest.mark.parametrize(
    "time",
    ["2021-05-31T17:30:00+05:30", "2021-05-31T1730+0530", "2021-05-31 14+02", "20210531T120000Z"],
)
def test_every_form_of_iso_8601_is_one_time(run, time):
    X = pd.DataFrame({"time": pd.date_range("2020", periods=200, freq="31h", tz="UTC")})
    fitted = EnsembleRegressor("se", "linear", "cg").fit(X, np.sin(X["time"].dt.hour / 4))
    noon = fitted.predict(pd.DataFrame({"time": [pd.Timestamp("2021-05-31 12:00Z")]}))
    assert run(fitted, [{"time": time}])["prediction"][0] == pytest.approx(noon[0])


@pytest.mark.parametrize("clock", ["%H:%M", "%H%M", "%H"])
def test_a_date_beside_a_time_of_day(run, clock):
    times = pd.date_range("2020", periods=300, freq="7h" if clock == "%H" else "430min")
    table = pd.DataFrame({"date": times.strftime("%Y-%m-%d"), "time": times.strftime(clock)})
    table["x"], table["y"] = np.arange(300) % 7, np.sin(times.hour / 4)
    model = toolkit.fit(table, target="y", model="linear", optimizer="cg", folds=2).model
    found = run(model, table.to_dict("records"))["prediction"]
    np.testing.assert_allclose(found, model.predict(table), atol=1e-7)


def test_under_a_decimal_comma_a_point_that_may_mark_thousands_is_refused(run):
    x = np.arange(100) / 8
    pd.DataFrame({"x": x, "y": 2 * x}).to_csv("t.csv", sep=";", decimal=",", index=False)
    model = toolkit.fit("t.csv", target="y", model="linear", optimizer="cg", folds=2).model
    assert run(model, [{"x": "2,5e0"}])["prediction"][0] == pytest.approx(5, abs=0.01)
    with pytest.raises((ValueError, subprocess.CalledProcessError)):
        run(model, [{"x": "2.500"}])
