import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scores import continuous

import toolkit
import toolkit.testing
from toolkit import Errors, ErrorScore, configure

RNG = np.random.default_rng(0)
SEEN = RNG.gamma(2, 2, 300)
SAID = 0.8 * SEEN * RNG.lognormal(0, 0.3, 300) + 0.2


def score(spec, seen=SEEN, said=SAID, weights=None):
    return configure("fitness", spec)(Errors(seen, said, weights))


@pytest.mark.parametrize("name", ["nse", "kge", "pbias", "rmse"])
@pytest.mark.parametrize(
    ("option", "transform"),
    [
        ("", np.array),
        (":transform=sqrt", np.sqrt),
        (":transform=log", lambda x: np.log(x + SEEN.mean() / 100)),
    ],
)
def test_a_score_agrees_with_the_scores_package(name, option, transform):
    expected = getattr(continuous, name)(*(xr.DataArray(transform(x)) for x in (SAID, SEEN)))
    assert score(name + option) == pytest.approx(float(expected))


def test_the_parts_and_the_later_form_of_kge():
    r, beta = stats.pearsonr(SEEN, SAID).statistic, SAID.mean() / SEEN.mean()
    alpha, gamma = SAID.std() / SEEN.std(), stats.variation(SAID) / stats.variation(SEEN)
    found = [score(f"kge_{part}") for part in ("r", "alpha", "beta", "gamma")]
    assert found == pytest.approx([r, alpha, beta, gamma])
    assert score("kge2012") == pytest.approx(1 - np.linalg.norm(np.array([r, beta, gamma]) - 1))


def test_the_mean_flow_has_its_known_scores():
    mean = np.full(len(SEEN), SEEN.mean())
    assert [score("nse", said=mean), score("kge", said=mean)] == pytest.approx([0, 1 - 2**0.5])


def test_a_weight_is_a_repeated_row():
    counts = np.resize([1, 3, 2], len(SEEN))
    repeated = score("kge", SEEN.repeat(counts), SAID.repeat(counts))
    assert score("kge", weights=1.0 * counts) == pytest.approx(repeated)


def with_numpy(e):
    r = np.corrcoef(e.observed, e.predicted)[0, 1]
    alpha, beta = e.predicted.std() / e.observed.std(), e.predicted.mean() / e.observed.mean()
    return 1 - np.sqrt((r - 1) ** 2 + (alpha - 1) ** 2 + (beta - 1) ** 2)


def with_means(e):
    seen, said = e.observed - e.mean(e.observed), e.predicted - e.mean(e.predicted)
    r = e.mean(seen * said) / np.sqrt(e.mean(seen**2) * e.mean(said**2))
    alpha, beta = (
        np.sqrt(e.mean(said**2) / e.mean(seen**2)),
        e.mean(e.predicted) / e.mean(e.observed),
    )
    return 1 - np.sqrt((r - 1) ** 2 + (alpha - 1) ** 2 + (beta - 1) ** 2)


@pytest.mark.parametrize("formula", [with_numpy, with_means])
def test_kge_may_be_written_for_one_series(formula):
    toolkit.register(ErrorScore("mine", formula, greater_is_better=True))
    toolkit.testing.check("mine", "fitness")
    table = pd.DataFrame({"seen": SEEN, "said": SAID})
    found = toolkit.verify(table, observed="seen", forecast="said", fitness="mine").scores
    assert found.loc["mine", "value"] == pytest.approx(found.loc["kge", "value"])
    assert found.loc["mine"].tolist() == pytest.approx(found.loc["kge"].tolist(), abs=0.015)

    model = toolkit.EnsembleRegressor("mine", "linear", "cma:generations=20", random_state=0)
    assert model.fit(table[["said"]], SEEN).score(table[["said"]], SEEN) > score("kge")
