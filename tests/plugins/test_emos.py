import numpy as np
import pandas as pd
import pytest
from scipy.stats import logistic, norm

import toolkit


@pytest.mark.parametrize(("family", "floor"), [(norm, -np.inf), (logistic, 0)])
def test_it_finds_the_coefficients_that_made_the_data(family, floor):
    rng = np.random.default_rng(0)
    members = rng.normal(0, 2, (4000, 1)) + rng.lognormal(0, 0.6, (4000, 1)) * rng.normal(
        size=(4000, 5)
    )
    table = pd.DataFrame(members).add_prefix("m")
    truth = family(1 + 0.8 * table.mean(axis=1), np.exp(-0.3) * table.std(axis=1) ** 0.5)
    y = np.maximum(truth.rvs(random_state=rng), floor)
    model = toolkit.EnsembleRegressor("crps", "emos", ensemble="m*").fit(table, y)

    assert model.formula_.startswith("normal(" if family is norm else "max(logistic(")
    found = toolkit.explain(model).report.results["coefficients"]
    assert found["location"] == pytest.approx({"(intercept)": 1, "ensemble mean": 0.8}, abs=0.07)
    expected = {"(intercept)": -0.3, "log(ensemble spread)": 0.5}
    assert found["log scale"] == pytest.approx(expected, abs=0.07)
    assert np.abs(model.predict_below(table, [2])[:, 0] - truth.cdf(2)).mean() < 0.015
    assert model.predict_below(table, [floor if floor == 0 else -99]).max() == 0
