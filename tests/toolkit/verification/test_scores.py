"""What `verify` returns, against independent references, on simulated data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn import metrics

import toolkit


@pytest.fixture
def days():
    """Two years at two stations, with probabilities issued in tenths."""
    rng = np.random.default_rng(0)
    dates = np.repeat(pd.date_range("2022-01-01", "2023-12-31"), 2)
    chance = rng.beta(1, 2, len(dates))
    return pd.DataFrame(
        {
            "date": dates,
            "station": np.resize(["north", "south"], len(dates)),
            "lead": rng.choice([6, 12, 120], len(dates)),
            "obs": rng.random(len(dates)) < chance**1.3,
            "fc": 1 - (1 - chance).round(1),
            "old": rng.random(len(dates)) < chance,
            "w": rng.uniform(0.5, 2, len(dates)),
        }
    )


def verify(table, **options):
    return toolkit.verify(table, observed="obs", forecast="fc", **options)


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_scores_of_probabilities(days, weights):
    found = verify(days.drop(columns="station"), weights=weights)
    scores, w = found.scores["value"], days["w"] if weights else pd.Series(1.0, days.index)
    obs, fc = days["obs"], days["fc"]
    rate, issued = np.average(obs, weights=w), fc.round(1)
    followed = (w * obs).groupby(issued).transform("sum") / w.groupby(issued).transform("sum")
    brier = metrics.brier_score_loss(obs, fc, sample_weight=w)
    expected = {
        "brier": brier,
        "reliability": np.average((fc - followed) ** 2, weights=w),
        "resolution": np.average((followed - rate) ** 2, weights=w),
        "uncertainty": rate * (1 - rate),
        "brier_skill": 1 - brier / (rate * (1 - rate)),
        "roc_area": metrics.roc_auc_score(obs, fc, sample_weight=w),
    }
    assert scores[list(expected)].to_dict() == pytest.approx(expected)
    intervals = found.scores.loc[list(expected)]
    assert (intervals["low"] < intervals["high"]).all()
    value = found.tables["value"].set_index("cost/loss")["value"]
    table = toolkit.Contingency.count(obs, issued > 0.2, w)
    assert value[0.2] == pytest.approx(table.score("value:cost_loss=0.2"))


def test_the_scores_of_numbers(numbers):
    X, y = numbers
    table = pd.DataFrame({"obs": 1e6 + y, "fc": 1e6 + 11 + 2 * X[:, 0]})
    found = verify(table)
    scores = found.scores["value"]
    assert scores["mean_error"] == pytest.approx((table["fc"] - table["obs"]).mean())
    assert scores["correlation"] == pytest.approx(table.corr().iloc[0, 1])
    assert found.no_skill.loc["se", "climatology"] == pytest.approx(y.std())


def test_noise_is_held_against_always_warning():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"obs": rng.random(900) < 0.3, "fc": rng.random(900) < 0.95})
    found, rate, warned = verify(table), *table.mean()
    assert found.no_skill.loc["csi"].tolist() == pytest.approx(
        [rate, rate * warned / (rate + warned - rate * warned)]
    )
    assert found.no_skill.loc["hss"].tolist() == pytest.approx([0, 0], abs=1e-12)
    assert f"not clearly different from always warning, which scores {rate:.3f}" in repr(found)


@pytest.mark.parametrize(
    ("by", "labels", "chosen"),
    [
        ("station", ["north", "south"], "station == 'south'"),
        ("lead", [6, 12, 120], "lead == 120"),
        ("season", ["DJF", "MAM", "JJA", "SON"], "9 <= date.dt.month <= 11"),
        ("month", list(range(1, 13)), "date.dt.month == 12"),
        ("year", [2022, 2023], "date.dt.year == 2023"),
    ],
)
def test_a_stratum_scores_as_its_rows_alone_would(days, by, labels, chosen):
    found = verify(days, threshold=0.4, by=by)
    assert found.by.index.unique("stratum").tolist() == labels
    last, alone = found.by.loc[labels[-1]], verify(days.query(chosen), threshold=0.4).scores
    assert last["value"].to_dict() == pytest.approx(alone["value"].to_dict())
    assert last.loc["csi", "low"] < last.loc["csi", "value"] < last.loc["csi", "high"]


def test_strata_resample_blocks_of_time(days):
    repeated = days.loc[days.index.repeat(10)]
    blocked, shuffled = (
        verify(repeated, threshold=0.4, by="station", shuffle=shuffle).by.loc[("north", "csi")]
        for shuffle in (False, True)
    )
    assert blocked["high"] - blocked["low"] > 2 * (shuffled["high"] - shuffled["low"])


def test_rows_with_no_stratum_are_a_stratum(days):
    found = verify(days.assign(station=days["station"].mask(days.index < 50)), by="station")
    assert {each["stratum"]: each["rows"] for each in found.results["by"]["strata"]} == {
        "north": 705,
        "south": 705,
        "(missing)": 50,
    }


@pytest.mark.parametrize(("limit", "held"), [(0.9, True), (0.1, False)])
def test_a_requirement_is_checked_for_a_yes_no_forecast(days, limit, held):
    found = verify(days.assign(fc=days["old"]), fitness="pod", require=f"far<={limit}")
    assert [each["held"] for each in found.results["requirements"]] == [held]
    assert ("did not hold" in repr(found)) != held


def test_too_few_groups_give_no_verdict_and_say_why(days):
    said = " ".join(verify(days, groups="station", baseline="old").conclusions)
    assert "no verdict against the baseline 'old'" in said
    assert "too few" in said


def test_the_library_is_silent_and_agrees_with_the_command(days, cli, capsys):
    found = verify(days, threshold=0.4, baseline="old", by="station", missing=-999, seed=3)
    assert all(isinstance(figure, Figure) for figure in found.figures.values())
    assert found._repr_html_().count("data:image/png") == len(found.figures) == 5
    assert "critical success index" in repr(found)
    assert (capsys.readouterr(), list(Path().iterdir())) == (("", ""), [])
    days.to_csv("days.csv", index=False)
    line = "verify days.csv --observed obs --forecast fc --threshold 0.4 --baseline old --seed 3"
    printed = cli.json(line)
    pd.testing.assert_frame_equal(
        found.scores, pd.DataFrame(printed["scores"]).T.rename_axis("score")
    )
    assert (
        found.differences.loc[("old", "csi")].to_dict() == printed["baseline"]["difference"]["csi"]
    )


def test_no_label_is_cut_off(days):
    long = "probability of measurable precipitation from the operational ensemble, day one"
    table = days.assign(station=days["station"] + f" {long}").rename(columns={"fc": long})
    found = toolkit.verify(
        table, observed="obs", forecast=long, baseline="old", by="station", require="far<=0.4"
    )
    for figure in found.figures.values():
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
        assert min(box.min) >= -0.01
        assert (box.max <= figure.get_size_inches() + 0.01).all()
    texts = [
        " ".join(each.get_text().split()) for each in found.figures["performance"].findobj(Text)
    ]
    assert {long, "meets far<=0.4"} <= set(texts)
