import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import jaccard_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from toolkit import EnsembleRegressor, SkillClassifier, scorer

RESAMPLED = (
    "Folds and bootstrap samples treat a repeated row as several, and a weighted one as one."
)
EXPECTED_FAILURES = {
    SkillClassifier: {
        "check_classifiers_classes": "The event is never guessed from text labels.",
        "check_sample_weight_equivalence_on_dense_data": RESAMPLED,
    },
    EnsembleRegressor: {
        "check_sample_weight_equivalence_on_dense_data": RESAMPLED,
    },
}


@parametrize_with_checks(
    [SkillClassifier(), EnsembleRegressor()],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_tunes_the_fitness_in_a_pipeline(events):
    pipeline = make_pipeline(StandardScaler(), SkillClassifier("csi", "linear", "cg"))
    grid = {
        "skillclassifier__model": ["linear", "bagged-ols"],
        "skillclassifier__optimizer": ["auto"],
    }
    search = GridSearchCV(pipeline, grid, cv=2).fit(*events)
    copy = pickle.loads(pickle.dumps(search))
    assert copy.score(*events) == pytest.approx(jaccard_score(events[1], search.predict(events[0])))
    assert not hasattr(clone(search.best_estimator_[-1]), "threshold_")


def test_weights_and_groups_are_routed_to_the_inner_folds(numbers):
    class Recording(GroupKFold):
        sizes = []  # noqa: RUF012

        def split(self, X, y=None, groups=None):
            self.sizes.append(len(set(groups)))
            return super().split(X, y, groups)

    with sklearn.config_context(enable_metadata_routing=True):
        regressor = EnsembleRegressor(model="auto:members=ridge", cv=Recording(2))
        regressor.set_fit_request(groups=True, sample_weight=True)
        regressor.set_score_request(sample_weight=True)
        params = {"groups": np.arange(150) // 10, "sample_weight": np.ones(150)}
        scores = cross_validate(regressor, *numbers, cv=GroupKFold(3), params=params)["test_score"]
    assert Recording.sizes == [10] * 3
    assert (scores < 0).all()


def test_any_score_is_a_scorer(events):
    X, y = events
    words, weights = np.where(y, "hail", "none"), np.linspace(1, 2, len(y))
    model = LogisticRegression().fit(X, words)
    expected = jaccard_score(words, model.predict(X), pos_label="hail", sample_weight=weights)
    assert scorer("csi", "hail")(model, X, words, sample_weight=weights) == pytest.approx(expected)
    assert scorer("far", "hail")(model, X, words) < 0


@pytest.mark.parametrize("fitness", ["mcc", "sedi"])
def test_scikit_learns_tuner_does_not_pick_an_undefined_end(events, fitness):
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=scorer(fitness)).fit(*events)
    assert 0.02 < tuned.best_threshold_ < 0.9
    assert tuned.best_score_ > 0.5
