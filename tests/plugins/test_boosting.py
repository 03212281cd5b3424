import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from toolkit import Objective, Task, configure

ROUNDS = 20


@pytest.mark.parametrize("fitness", ["se", "csi"])
def test_without_sampling_it_is_scikit_learns_boosting(fitness):
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.integers(12, size=(2000, 3)), dtype=float)
    signal = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 40 + rng.normal(0, 0.5, len(X))
    settings = {"max_iter": ROUNDS, "max_depth": 3, "min_samples_leaf": 1, "l2_regularization": 1}
    if fitness == "se":
        y = signal
        expected = HistGradientBoostingRegressor(**settings).fit(X, y).predict(X)
    else:
        y = 1.0 * (signal > 1)
        expected = HistGradientBoostingClassifier(**settings).fit(X, y).predict_proba(X)[:, 1]
    spec = f"boosted-trees:rounds={ROUNDS},rate=0.1,depth=3,features=1,rows=1,leaf=0.001"
    model, objective = configure("model", spec), Objective.of(fitness)
    state = model.fit(Task(X, y, objective, validation=Task(X, y, objective)))
    np.testing.assert_allclose(model.predict(state, X)[:, 0], expected, atol=1e-5)
