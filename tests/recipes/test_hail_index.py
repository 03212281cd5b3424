from pathlib import Path

import pytest

from toolkit import Contingency
from toolkit_recipes.hail_index import soundings


def test_the_verdict_follows_from_the_held_out_scores(cli):
    model = "formula:size=2,population=12,generations=2"
    result = cli.json(f"recipe hail-index --model {model} --folds 2 --repeats 1 --jobs 1 --out run")
    rows = {row["method"]: row for row in result["held_out"]}
    scores = {method: row["held out"]["value"] for method, row in rows.items()}
    data, ship = soundings()
    assert scores["SHIP ≥ 1"] == pytest.approx(Contingency.count(data.y, ship >= 1).score("csi"))

    lead = rows["SHIP, best threshold"]["the index's lead"]
    assert lead["value"] == pytest.approx(scores["Evolved index"] - scores["SHIP, best threshold"])
    assert ("beats" in result["conclusions"][1]) == (lead["low"] > 0)
    assert ("loses" in result["conclusions"][1]) == (lead["high"] < 0)
    assert result["index"]["formula"] in result["conclusions"][0]
    assert [row["size"] for row in result["sizes"]] == [1, 2]
    assert Path("run/front.png").exists()


def test_the_index_sees_neither_the_report_nor_another_index():
    assert not {"REPORT", "SHIP", "MODELb", "DATE / RAOB"} & set(soundings()[0].X)


def test_only_a_formula_can_be_the_index(cli):
    assert "must be a formula" in cli.error("recipe hail-index --model linear")
