import numpy as np
import pytest
from sklearn.metrics import jaccard_score, r2_score

import toolkit
from toolkit_recipes.runoff import river
from toolkit_recipes.runoff.gr4j import SPACE, TYPICAL, gr4j
from toolkit_recipes.runoff.recipe import Catchment

# The best that SciPy's differential evolution found: X1 to X4, and NSE on each decade.
KNOWN = {
    "bruche": ((362.5597, 0.3849, 98.5516, 1.3431), 0.8487, 0.8399),
    "meuse": ((243.3403, -0.8245, 76.0931, 4.7595), 0.9107, 0.9123),
    "taravo": ((1751.8782, -0.1686, 59.7268, 1.4215), 0.8332, 0.7585),
}


@pytest.mark.parametrize("name", KNOWN)
def test_300_runs_find_the_known_optimum(name):
    days, (params, fitted, held_out) = river(name), KNOWN[name]
    options = {"observed": "flow", "fitness": "nse", "test_from": "2009-01-01", "evaluations": 300}
    found = toolkit.calibrate(Catchment(days).simulate, SPACE, days, diagnostic_runs=0, **options)
    assert found.results["in_sample"]["nse"] == pytest.approx(fitted, abs=2e-4)
    assert found.scores.loc["nse", "value"] == pytest.approx(held_out, abs=2e-3)
    assert list(found.params.values()) == pytest.approx(params, rel=0.03)


def test_without_evaporation_or_exchange_the_rain_runs_off():
    assert gr4j(TYPICAL, np.full(3000, 5), np.zeros(3000))[-1] == pytest.approx(5)


def test_a_file_of_ones_own_is_scored_by_all_three(cli):
    days = river("bruche")[:2922]
    own = days.assign(flow=days["flow"] * 224 / 86.4)
    own.set_axis(["Day", "P", "E", "Q"], axis=1).to_csv("own.csv", index=False, sep=";")
    options = "--rain P --evaporation E --flow Q --area 224 --test-from 2004-01-01"
    found = cli.json(f"recipe runoff --data own.csv {options} --evaluations 60 --jobs 1")

    late, flood = days["date"] >= "2004", found["rivers"][0]["flood from"]
    assert flood == pytest.approx(own["flow"][~late][365:].quantile(0.95), rel=0.01)
    for params, row in zip(found["parameters"], found["held_out"], strict=True):
        seen, said = (
            own["flow"][late],
            gr4j(params, days["rain"], days["evaporation"])[late] * 224 / 86.4,
        )
        assert row["nse"]["value"] == pytest.approx(r2_score(seen, said))
        assert row["csi"]["value"] == pytest.approx(jaccard_score(seen >= flood, said >= flood))
    paid = sum(row["gain"]["low"] > 0 for row in found["gains"] if ": nse," in row["comparison"])
    assert f"paid in {paid} of 2" in found["conclusions"][0]


def test_an_unknown_river_is_refused(cli):
    assert "bruche, meuse, taravo" in cli.error("recipe runoff --data seine")
