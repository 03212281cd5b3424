from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, mean_absolute_error

from toolkit import best_threshold


def test_finleys_tornadoes(cli):
    counts = [28, 72, 23, 2680]
    table = {
        "seen": np.repeat([1, 0, 1, 0], counts),
        "said": np.repeat(["Yes", "yes", "no", "no"], counts),
    }
    pd.DataFrame(table).assign(never=0).to_csv("t.csv", index=False)
    result = cli.json("verify t.csv --observed seen --forecast said --baseline never")
    assert result["table"] == {
        "hits": 28,
        "false_alarms": 72,
        "misses": 23,
        "correct_negatives": 2680,
    }
    csi = result["scores"]["csi"]
    assert csi["low"] < csi["value"] == pytest.approx(0.227642, abs=1e-6)
    gap = result["baseline"]["difference"]["csi"]
    assert 0 < gap["low"] < gap["value"] == csi["value"]
    assert result["baseline"]["scores"]["far"] == {"value": None, "low": None, "high": None}


def test_probabilities_get_a_threshold_a_brier_score_and_diagrams(cli, storms):
    chance, observed = expit(2.5 * storms["cape"] - 2), storms["hail"] == "yes"
    storms.assign(chance=chance).to_csv("t.csv", index=False)
    line = "verify t.csv --observed hail --forecast chance"
    result = cli.json(f"{line} --out run")
    assert result["threshold_is_fitted"]
    assert result["scores"]["csi"]["value"] == best_threshold(observed, chance).value
    assert result["scores"]["brier"]["value"] == pytest.approx(brier_score_loss(observed, chance))
    figures = {path.stem for path in Path("run").glob("*.png")}
    assert figures == {"performance", "reliability", "roc", "value"}
    assert not list(Path("run").glob("*.pdf"))
    given = cli.json(f"{line} --threshold 0.5 --pdf --out given")
    assert given["table"]["hits"] == (observed & (chance >= 0.5)).sum()
    assert {path.stem for path in Path("given").glob("*.pdf")} == figures


def test_numbers_get_error_scores(cli, storms):
    found = cli.json("verify storms.csv --observed cape --forecast shear")["scores"]["mae"]["value"]
    assert found == pytest.approx(mean_absolute_error(storms["cape"], storms["shear"]))
    storms.assign(said=storms.index % 2).to_csv("t.csv", index=False)
    assert "--event" in cli.error("verify t.csv --observed cape --forecast said")


@pytest.mark.usefixtures("storms")
def test_compare_ranks_on_the_folds_that_fit_uses(cli):
    line = "storms.csv --target hail --folds 3 --jobs 1"
    result = cli.json(
        f"compare {line} --method forest:count=1,linear/cg --baseline noise --out run"
    )
    first, second = result["methods"]
    assert (first["method"], second["method"]) == ("linear/cg", "forest:count=1")
    assert second["from_best"]["value"] == pytest.approx(
        second["score"]["value"] - first["score"]["value"]
    )
    assert first["from_baseline"]["low"] > 0
    fitted = cli.json(f"fit {line} --baseline noise --model linear --optimizer cg -o model")
    assert fitted["scores"]["csi"] == first["score"]
    assert "data:image/png" in Path("run/report.html").read_text()
