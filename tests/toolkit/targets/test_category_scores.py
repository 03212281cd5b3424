from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from toolkit import CategoryTable, Contingency, ToolkitError, configure

WILKS = CategoryTable([[50, 91, 71], [47, 2364, 170], [54, 205, 3288]])
RNG = np.random.default_rng(0)
SEEN = RNG.integers(4, size=300)
SAID = np.where(RNG.random(300) < 0.5, SEEN, RNG.integers(4, size=300))
WEIGHTS = RNG.uniform(0.2, 2, 300)
COSTS = np.array([[0, 2, 9], [1, 0, 4], [3, 1, 0.5]])


def test_wilkss_table():
    scores = [WILKS.score(name) for name in ("hss", "pss", "gerrity")]
    assert scores == pytest.approx([0.8054, 0.8107, 0.5723], abs=5e-5)


def test_gerrity_is_the_mean_of_his_matrix():
    table = CategoryTable.count(SEEN, SAID)
    below = table.observed.cumsum()[:-1] / table.total
    odds, matrix = (1 - below) / below, np.empty((4, 4))
    for i, j in zip(*np.triu_indices(4), strict=True):
        matrix[i, j] = matrix[j, i] = ((1 / odds[:i]).sum() - (j - i) + odds[j:].sum()) / 3
    assert table.score("gerrity") == pytest.approx(table.mean(matrix))


@pytest.mark.parametrize(
    ("spec", "reference", "options"),
    [
        ("frc", metrics.accuracy_score, {}),
        ("hss", metrics.cohen_kappa_score, {}),
        ("mcc", metrics.matthews_corrcoef, {}),
        ("kappa", metrics.cohen_kappa_score, {"weights": "quadratic"}),
        ("kappa:weights=linear", metrics.cohen_kappa_score, {"weights": "linear"}),
        ("f1", metrics.f1_score, {"average": "macro"}),
        ("csi", metrics.jaccard_score, {"average": "macro"}),
        ("pod:class=2", metrics.recall_score, {"average": "macro", "labels": [2]}),
    ],
)
def test_against_scikit_learn(spec, reference, options):
    expected = reference(SEEN, SAID, sample_weight=WEIGHTS, **options)
    assert CategoryTable.count(SEEN, SAID, WEIGHTS).score(spec) == pytest.approx(expected)


def test_a_name_works_for_two_classes_too():
    finley = Contingency(28, 72, 23, 2680)
    square = CategoryTable([[2680, 23], [72, 28]])
    assert [finley.score("gerrity"), square.score("pss")] == pytest.approx(
        [finley.score("pss")] * 2
    )
    assert finley.score("kappa") == pytest.approx(square.score("hss"))
    assert finley.score("cost:matrix=0/5|1/1") == pytest.approx((5 * 23 + 100) / 2803)


@pytest.mark.parametrize(
    "text",
    [
        "0,2,9\n1,0,4\n3,1,0.5\n",
        "0;2;9\n1;0;4\n3;1;0,5\n",
        "Snow,mix,heavy rain\n0,2,9\n1,0,4\n3,1,0.5\n",
        ",heavy rain,snow,mix\nmix,4,1,0\nheavy rain,0.5,3,1\nsnow,9,0,2\n",
    ],
)
def test_costs_from_a_file_an_array_or_their_own_spec(text):
    Path("costs.csv").write_text(text)
    table = CategoryTable(WILKS.counts, ["snow", "mix", "heavy rain"])
    expected = (WILKS.counts * COSTS).sum() / WILKS.total
    spec = configure("fitness", "cost:matrix=costs.csv").spec
    Path("costs.csv").unlink()
    for score in (spec, configure("fitness", "cost", matrix=COSTS)):
        assert table.score(score) == pytest.approx(expected)


def test_an_order_that_matters_is_never_guessed():
    seen, said = (pd.Series(each).map(dict(enumerate("wxza"))) for each in (SEEN, SAID))
    for score in ("gerrity", "kappa", "cost:matrix=0/1/1/1|1/0/1/1|1/1/0/1|1/1/1/0"):
        with pytest.raises(ToolkitError, match="order"):
            CategoryTable.count(seen, said).score(score)
    ordered = CategoryTable.count(seen, said, order=list("wxza"))
    assert ordered.score("gerrity") == CategoryTable.count(SEEN, SAID).score("gerrity")


@pytest.mark.parametrize(
    "counts", [[1, 2], [[1, 2, 3], [4, 5, 6]], [[1, -1], [0, 2]], [[1], [2, 3]]]
)
def test_what_is_no_table_is_refused(counts):
    with pytest.raises(ToolkitError, match="table"):
        CategoryTable(counts)
