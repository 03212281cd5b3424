import io
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit

QUICK = "--model linear --optimizer cg --folds 2 -o model"


@pytest.fixture
def weather():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": rng.normal(15, 6, 200), "rain": rng.exponential(6, 200)}).round(1)
    return table.assign(y=(table["t"] + table["rain"] > 25).astype(int))


@pytest.fixture
def fit(cli):
    def fit_to(table, options="", **saving):
        table.to_csv("train.csv", index=False, **saving)
        cli.ok(f"fit train.csv --target y {QUICK} {options}")

    return fit_to


@pytest.fixture
def predict(cli):
    def predict_for(text, options=""):
        Path("new.csv").write_text(text)
        output = cli.ok(f"predict model new.csv --probability {options}").stdout
        return pd.read_csv(io.StringIO(output), sep=None, engine="python", dtype=str)

    return predict_for


def test_a_row_is_read_as_in_training_even_alone(fit, predict, weather):
    table = weather.astype({"rain": object})
    table.loc[:4, "t"] = [-99.9, -99.9, -99.9, -99.9, -5]
    table.loc[5:6, "rain"] = ["T", "M"]
    fit(table, "--read-as T=0 --missing M")
    for row, plain in {"-99.9,3": ",3", "20,T": "20,0", "20,M": "20,", "20,-999": "20,"}.items():
        found, expected = predict(f"t,rain\n{row}\n"), predict(f"t,rain\n{plain}\n")
        assert found["probability"].equals(expected["probability"])


def test_a_number_in_training_stays_one(cli, fit, weather):
    fit(
        weather.assign(t=weather["t"] + 990, rain=weather["rain"].mask(weather.index < 3, 999)),
        "--not-missing 999",
    )
    Path("new.csv").write_text("t,rain\n999,999\n")
    assert "missing" not in cli.ok("predict model new.csv").stderr


def test_how_the_training_file_was_saved_settles_only_doubts(fit, predict, weather):
    fit(weather, "--sep ';' --decimal , --header 1 --encoding cp1251", sep=";", decimal=",")
    expected = predict("t,rain\n20.125,3\n")["probability"][0]
    assert predict("New cases\nt\train\n20.125\t3\n")["probability"][0] == expected
    assert predict("t;rain\n20,125;3\n")["probability"][0] == expected.replace(".", ",")


def test_a_code_page_is_remembered_but_does_not_garble_unicode(cli, fit, weather):
    table = weather.rename(columns={"t": "темп"})
    fit(table, "--encoding cp1251", encoding="cp1251")
    table.to_csv("new.csv", index=False)
    assert cli.ok("predict model new.csv").stdout == cli.ok("predict model train.csv").stdout


def test_other_units_are_refused(cli, fit, predict, weather):
    fit(weather)
    kelvin = weather.assign(t=weather["t"] + 273.15).to_csv(index=False)
    assert predict(kelvin, "--allow-far")["caution"].notna().all()
    assert "column 't' lies far outside" in cli.error("predict model new.csv")


def test_a_record_storm_gets_its_warning(fit, predict, weather):
    fit(weather)
    for rain in (99, 250):
        (row,) = predict(f"t,rain\n15,{rain}\n").itertuples()
        assert row.prediction == "1"
        assert row.caution.startswith(f"rain is {rain}, far outside")
    assert "caution" not in predict(f"t,rain\n15,{weather['rain'].max() * 1.5}\n")


def test_a_row_without_predictors_is_no_all_clear(cli, fit, predict, weather):
    fit(weather)
    found = predict("t,rain\n30,9\n,\nNA,-9999\n5,0\n,\n")
    assert found["prediction"].fillna("").tolist() == ["1", "", "", "0", ""]
    assert found["caution"].notna().equals(found["prediction"].isna())
    assert cli.json("predict model new.csv")["prediction"] == [1, None, None, 0, None]
    cli.ok("predict model new.csv -o out.parquet")
    assert pd.read_parquet("out.parquet")["prediction"].isna().sum() == 3


def test_a_blank_line_is_a_row_of_a_single_column(cli, fit, weather):
    fit(weather, "--predictors t")
    Path("new.csv").write_text("t\n35\n\n2\n\n")
    assert cli.json("predict model new.csv")["prediction"] == [1, None, 0]


@pytest.mark.parametrize(
    ("text", "rows", "note"),
    [
        ("site,t,rain\na,10,1\nb,20,2\nTotal,30,3\n", 2, "Row 4 holds totals"),
        ("site,t,rain\na,10,1\nb,20,2\nSum,12,7\n", 3, ""),
        ("site,t,rain\n,°C,mm\na,10,1\n", 1, "Row 2 looks like units"),
        ("site,t,rain\na,10,1\n\nb,20,2\n", 2, "blank lines: row 3"),
        ("site,t,rain\na,10,1\n,,\n,,\n", 1, "below the table: row 3 and 1 more"),
    ],
)
def test_no_row_goes_in_silence(cli, fit, weather, text, rows, note):
    fit(weather)
    Path("new.csv").write_text(text, encoding="utf-8")
    result = cli.ok("predict model new.csv")
    assert len(result.stdout.splitlines()) == 1 + rows
    assert note in result.stderr


def test_no_rows_give_an_empty_table(cli, fit, weather, storms):
    fit(storms.rename(columns={"hail": "y"}))
    storms[:0].to_csv("new.csv", index=False)
    storms[:0].to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        output = cli.ok(f"predict model {name} --probability").stdout
        assert output == "cape,shear,noise,region,hail,prediction,probability\n"
        assert cli.json(f"predict model {name}")["prediction"] == []


def test_lists_and_bytes_pass_through(cli, fit, weather):
    fit(weather)
    weather.assign(tracks=[[1.5]] * 200, blob=b"\xff").to_parquet("new.parquet")
    assert len(cli.ok("predict model new.parquet").stdout.splitlines()) == 201
    cli.ok("predict model new.parquet -o out.parquet")
    assert pd.read_parquet("out.parquet")["blob"][0] == b"\xff"


def test_a_damaged_schema_gets_one_line(cli, fit, weather):
    fit(weather)
    model = toolkit.load("model")
    model = replace(model.forecaster_, schema=replace(model.schema_, step="seven"))
    toolkit.save(model, "model")
    assert "damaged" in cli.error("predict model train.csv")


def test_a_released_model_reads_files_as_it_did(cli):
    saved = Path(__file__).parents[1] / "forecasting" / "saved"
    model = toolkit.load(saved / "ridge.model")
    X = pd.read_csv(saved / "cases.csv")[list(model.feature_names_in_)]
    numeric = X.select_dtypes("number").columns
    X[numeric] = X[numeric].astype(np.float32) + 1000
    X.loc[0, numeric[0]] = -9999
    X.iloc[1] = None
    X.to_parquet("new.parquet")
    expected = model.predict(X.astype(dict.fromkeys(numeric, float)))
    found = cli.json(f"predict {saved / 'ridge.model'} new.parquet")
    assert found["prediction"] == expected.tolist()


def test_the_command_does_not_wait_for_scikit_learn(cli, weather):
    model = toolkit.SkillClassifier(random_state=0).fit(weather[["t", "rain"]], weather["y"])
    toolkit.save(model, "model")
    weather.to_csv("new.csv", index=False)
    line = "-X importtime -m toolkit predict model new.csv --probability --drivers 1"
    ended = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    imported = {each.split("|")[-1].strip() for each in ended.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"sklearn", "scipy.stats", "matplotlib"}
    expected = model.predict_proba(weather[["t", "rain"]])[:, 1]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(ended.stdout))["probability"], expected)
