import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit

QUICK = "--model linear --optimizer cg --folds 2"
FIT = f"fit storms.csv --target hail {QUICK} -o model"


def predictions(cli, arguments):
    return pd.read_csv(io.StringIO(cli.ok(f"predict model {arguments}").stdout))


def test_fit_then_predict_by_name(cli, storms):
    printed = cli.ok(FIT).stdout
    assert "hail is 'yes'" in printed
    assert f"({(storms['hail'] == 'yes').mean():.1%})" in printed
    reordered = storms[storms.columns[::-1]].rename(columns=str.upper)[::-1]
    reordered.to_csv("new.csv", index=False)
    found = predictions(cli, "new.csv --probability")
    assert found["CAPE"].tolist() == reordered["CAPE"].tolist()
    expected = toolkit.load("model").predict(storms.drop(columns="hail"))
    assert found["prediction"].tolist() == expected[::-1].tolist()
    assert found.groupby("prediction")["probability"].mean().idxmax() == "yes"


def test_a_file_as_people_save_it_gives_the_same_result(cli, storms):
    clean = cli.json(FIT)
    messy = storms.assign(
        hail=storms["hail"].mask(storms.index % 3 == 0, storms["hail"].str.upper() + " ")
    )
    text = messy.rename(columns=str.title).to_csv(sep=";", decimal=",", index=False)
    Path("storms.csv").write_text(f"Stürme 2024\n\n{text}\n;;;;\n", encoding="utf-16")
    assert cli.json(FIT)["scores"] == clean["scores"]
    for suffix, write in ((".xlsx", storms.to_excel), (".parquet", storms.to_parquet)):
        write(f"storms{suffix}", index=False)
        assert cli.json(FIT.replace(".csv", suffix))["scores"] == clean["scores"]
    piped = cli.ok(FIT.replace("storms.csv", "-"), input=storms.to_csv(index=False))
    assert f"{clean['scores']['csi']['value']:.3f}" in piped.stdout


def test_the_target_decides_the_task(cli, storms):
    assert cli.json(FIT.replace("hail", "cape"))["fitness"] == "se"
    assert cli.json(FIT.replace("hail", "cape --event '>=1'"))["fitness"] == "csi"
    assert set(predictions(cli, "storms.csv")["prediction"]) == {0, 1}
    cli.ok(FIT.replace("hail", "region --event North"))
    assert set(predictions(cli, "storms.csv")["prediction"]) <= {"north", "not north"}


def test_a_date_column_makes_blocks_of_time_that_do_not_leak(cli):
    # Each day's rows share a label and a fingerprint, and nothing else predicts it.
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(60), 8)
    table = {"when": np.datetime64("2024-01-01") + day, "x": rng.random(60)[day]}
    pd.DataFrame(table | {"y": rng.integers(2, size=60)[day]}).to_csv("days.csv", index=False)
    line = "fit days.csv --target y --fitness hss --model forest:count=10 -o model"
    blocked, shuffled = cli.json(line), cli.json(f"{line} --shuffle")
    assert "blocks of time by 'when'" in " ".join(blocked["notes"])
    assert blocked["scores"]["hss"]["value"] < 0.4 < 0.9 < shuffled["scores"]["hss"]["value"]
    assert cli.json(f"{line} --groups when")["scores"]["hss"]["value"] < 0.4


def test_what_is_left_out_is_said(cli, storms):
    storms.insert(0, "case_id", range(1000, 1400))
    storms.loc[:2, "hail"] = None
    storms.loc[9, "cape"] = -999
    storms.to_csv("storms.csv", index=False)
    printed = cli.ok(FIT).stdout
    assert "Left out 3 rows with no 'hail'" in printed
    assert "--not-missing -999" in printed
    assert "Left out as identifiers: 'case_id'" in printed
    assert len(predictions(cli, "storms.csv")) == 400


@pytest.mark.usefixtures("storms")
def test_a_requirement_is_checked_on_held_out_rows(cli):
    result = cli.json(f"{FIT} --fitness pod --require 'far<=0.2'")
    (checked,) = result["requirements"]
    assert checked["held"] == (result["scores"]["far"]["value"] <= 0.2)


@pytest.mark.usefixtures("storms")
def test_confidence_sets_how_sure_a_requirement_must_be(cli):
    line = f"{FIT} --fitness pod --require 'far<=0.3'"
    sure, fitted = cli.json(f"{line} --out run"), cli.json(f"{line} --confidence none")
    assert sure["chance"] >= 0.9
    assert "chance" not in fitted
    assert sure["threshold"] > fitted["threshold"]
    rows = pd.read_csv("run/held_out.csv")
    assert rows["row"].tolist() == list(range(2, 402))
    assert (rows["observed"] * rows["prediction"]).sum() == sure["table"]["hits"]
    assert "--confidence" in cli.error(f"{line} --confidence 90")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[:0], "", "no rows"),
        (lambda t: t.assign(hail="yes"), "", "one class"),
        (lambda t: t.assign(hail=t.index < 3), "", "Too few events"),
        (lambda t: t.assign(hail=t.index % 2 + 1), "", "--event"),
        (lambda t: t.assign(hail=np.where(t.index % 2, "hail", "none")), "", "--event"),
        (lambda t: t.assign(cape=t["cape"].mask(t.index == 7, np.inf)), "", "row 9, column 'cape'"),
        (lambda t: t.astype(str).replace({"cape": {str(t["cape"][7]): "#DIV/0!"}}), "", "row 9"),
        (lambda t: t, "--predictors capes", "Did you mean 'cape'"),
        (lambda t: t, "--predictors hail", "cannot also be"),
        (lambda t: t, "--weights cape", "a weight must be"),
        (lambda t: t, "--fitness pod", "alone cannot"),
        (lambda t: t, "--fitness se", "holds text"),
        (lambda t: t, "--model bagged-trees", "needs a gradient"),
        (lambda t: t, "--model mpl", "Choose from"),
        (lambda t: t, "--require 'pod>=1,far<=0'", "closest has"),
        (lambda t: t, "-o storms.csv", "is an input"),
        (lambda t: t, "-o nowhere/model", "Cannot write"),
        (lambda t: t, "--out storms.csv/run", "Cannot write"),
        (lambda t: t, "--out .", "not empty"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, storms, change, options, message):
    change(storms).to_csv("storms.csv", index=False)
    usual = re.sub(
        r"(?<= )(--model|-o) \S+", lambda old: "" if old[1] in options.split() else old[0], FIT
    )
    assert message in cli.error(f"{usual} {options}")
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["storms.csv"]


def test_a_model_from_python_with_a_boolean_column(cli, storms):
    X = storms[["cape"]].assign(sheared=storms["shear"] > 0)
    fitted = toolkit.SkillClassifier(model="ridge").fit(
        X, (storms["hail"] == "yes").astype("Int64")
    )
    toolkit.save(fitted, "model")
    X.to_csv("new.csv", index=False)
    predicted = predictions(cli, "new.csv")["prediction"]
    assert (predicted.dtype, predicted.tolist()) == (int, fitted.predict(X).tolist())


def test_predict_guards_its_inputs(cli, storms):
    cli.ok(FIT)
    assert "is an input" in cli.error("predict model storms.csv -o ./storms.csv")
    assert "not a toolkit model" in cli.error("predict storms.csv storms.csv")
    storms.drop(columns="shear").to_csv("new.csv", index=False)
    assert "no column 'shear'" in cli.error("predict model new.csv")


def test_users_text_stays_text(cli, storms):
    names = ["<script>alert(1)</script>", "=cmd|x", "[red]$\\oops{$\x1b[2J"]
    table = storms.drop(columns="region").set_axis([*names, "hail"], axis=1)
    table.assign(hail=np.where(storms["hail"] == "yes", "@risk", "-calm")).to_csv(
        "t.csv", index=False
    )
    printed = cli.ok(
        "fit t.csv --target hail --event @risk --model blend --optimizer w1 -o model --out run"
    )
    assert "[red]" in printed.stdout
    assert "\x1b" not in printed.stdout
    assert "<script>" not in Path("run/report.html").read_text()
    assert "\n'=cmd|x," in Path("run/weights.csv").read_text()
    cli.ok("predict model t.csv -o out.csv")
    assert set(pd.read_csv("out.csv")["prediction"]) == {"'@risk", "'-calm"}
    scored = "verify out.csv --observed hail --event @risk --forecast prediction"
    assert cli.json(f"{scored} --baseline '{names[2]}'")["table"]["hits"] > 0


def test_groups_that_share_their_days_get_no_credit_for_remembering_them(cli):
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(400), 6)
    table = {"when": np.datetime64("2020-01-01") + day, "site": np.resize(list("abcdef"), 2400)}
    table |= {"x": rng.random(2400), "y": rng.integers(2, size=400)[day]}
    pd.DataFrame(table).to_csv("days.csv", index=False)
    line = "fit days.csv --target y --fitness hss --model forest:count=10 --groups site -o model"
    default, asked = (cli.json(f"{line} {more}") for more in ("", "--predictors x,when"))
    assert default["scores"]["hss"]["value"] < 0.1 > asked["scores"]["hss"]["value"]
