"""Experiments at the same settings count by their mean, and not by the luckiest."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from toolkit import Study

SPACE = {"x": (0, 9)}


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_result_is_the_best_mean(seed, maximize):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": [1.0, 4.0, 7.0] * 3, "value": rng.normal(size=9)})
    options = {"evaluations": 30, "maximize": maximize}
    told = Study(SPACE, checkpoint="told", **options)
    for x, value in table.to_numpy():
        told.tell({"x": x}, value, trial="new")
    groups = table.groupby("x")["value"].agg(["mean", "sem"])
    groups["sem"] *= stats.t.ppf(0.975, 2) / 1.96
    best = groups["mean"].idxmax() if maximize else groups["mean"].idxmin()
    results = [
        told.result,
        Study(SPACE, checkpoint="told", **options).result,
        Study(SPACE, trials=table, **options).result,
    ]
    for result in results:
        assert result.params == {"x": best}
        assert [result.value, result.standard_error] == pytest.approx(groups.loc[best].tolist())
        assert result.trials["value"].tolist() == table["value"].tolist()


def test_a_point_that_is_feasible_only_by_luck_is_not_the_best():
    study = Study(SPACE, evaluations=9)
    for x, value, excess in [(1, 1, -1), (1, 1, 3), (5, 2, -9), (5, 2, -9)]:
        study.tell({"x": x}, {"value": value, "constraints": [excess]}, trial="new")
    result = study.result
    assert (result.params, result.value, result.feasible) == ({"x": 5}, 2, True)
    assert result.standard_error == 0
