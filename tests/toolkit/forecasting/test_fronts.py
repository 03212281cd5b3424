import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import recall_score

import toolkit
from toolkit import EnsembleRegressor, SkillClassifier, ToolkitError
from toolkit.core.search.driver import undominated

QUICK = "nsga2:population=30,generations=30"


def pod_and_far(model, X, y):
    warned = model.predict(X) == 1
    return y[warned].sum() / y.sum(), 1 - y[warned].mean()


def storms(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, (rng.random(rows) < expit(2 * X[:, 0] + X[:, 1] - 1)).astype(int)


@pytest.mark.parametrize("model", ["mlp:hidden=2", "linear", "blend"])
def test_every_point_is_a_saved_model_with_the_listed_scores(model, tmp_path):
    X, y = storms(400, 0)
    fitted = SkillClassifier(["pod", "far"], model, QUICK, random_state=0).fit(X, y)
    toolkit.save(fitted, tmp_path / "model")
    loaded = toolkit.load(tmp_path / "model")
    front = loaded.front_
    assert list(front) == ["pod", "far"]
    assert len(undominated(front.to_numpy() * [-1, 1])) == len(front) > 15
    np.testing.assert_allclose([pod_and_far(loaded.at(i), X, y) for i in front.index], front)

    shortfalls = ((front - [front.pod.max(), front.far.min()]) / np.ptp(front, axis=0)) ** 2
    default = front.iloc[shortfalls.sum(axis=1).argmin()]
    assert pod_and_far(loaded, X, y) == pytest.approx(tuple(default))
    assert loaded.score(X, y) == loaded.result_.value == default.pod
    assert default.pod - default.far > 0.45


def test_text_names_several_scores_and_an_open_optimizer_finds_their_front():
    X, y = storms(200, 0)
    fronts = [
        SkillClassifier(*arguments, random_state=0).fit(X, y).front_
        for arguments in [("pod, far", "linear"), (["pod", "far"], "linear", "nsga2")]
    ]
    assert fronts[0].equals(fronts[1])


def test_a_front_of_blends_has_each_points_weights():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    X = y[:, None] + np.column_stack([rng.normal(0, 1, 300), 10.0 * (rng.random(300) < 0.03)])
    fitted = EnsembleRegressor(["se", "mae"], "blend", QUICK, random_state=0).fit(X, y)
    assert len(fitted.front_) > 15
    for point in (0, -1):
        model = fitted.at(point)
        np.testing.assert_allclose(model.predict(X), X @ model.weights_)
    assert fitted.at(0).weights_[0] > fitted.at(-1).weights_[0] + 0.3


@pytest.mark.parametrize("labels", [[0, 1, 2], ["rain", "hail", "snow"]])
def test_classes_have_a_front_too(labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = np.array(labels)[np.digitize(X[:, 0] + rng.normal(0, 0.7, 500), [0.3, 1.8])]
    fitted = SkillClassifier(["frc", "pod"], "linear", QUICK, random_state=0).fit(X, y)
    predicted = [fitted.at(point).predict(X) for point in fitted.front_.index]
    assert len(predicted) > 3
    scores = [(np.mean(each == y), recall_score(y, each, average="macro")) for each in predicted]
    np.testing.assert_allclose(scores, fitted.front_)


def test_requirements_hold_on_the_rows_or_with_confidence_on_new_ones():
    X, y = storms(800, 0)
    options = {"require": "far<=0.3", "random_state": 0}
    bold, sure = (
        SkillClassifier(["pod", "far"], "linear", QUICK, confidence=level, **options).fit(X, y)
        for level in (None, 0.9)
    )
    assert sure.front_.far.max() < bold.front_.far.max() <= 0.3
    assert sure.front_.chance.min() >= 0.9
    assert sure.at(0).chance_ == sure.front_.chance[0]
    assert pod_and_far(sure.at(0), *storms(50_000, 1))[1] <= 0.3


def test_a_promise_is_not_kept_by_never_warning():
    X, y = storms(150, 0)
    options = {"require": "pofd<=0.02", "random_state": 0}
    fitted = SkillClassifier(["pod", "pofd"], "linear", QUICK, **options).fit(X, y)
    assert fitted.front_.pod.min() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "ga"}, "one goal.*nsga2"),
        ({"model": "auto"}, "fits itself.*mlp"),
        ({"fitness": ["pod", "se"]}, "Events need a table score"),
        ({"fitness": []}, "empty"),
        ({"fitness": "pod,csi,POD"}, "Two of the scores are called pod"),
        ({"fitness": ["far", "pofd"]}, "cannot be optimised"),
        ({"require": "pod>=0.99,far<=0.01"}, "No rule was found"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    estimator = SkillClassifier(["pod", "far"], "linear", QUICK, random_state=0)
    with pytest.raises(ToolkitError, match=message):
        estimator.set_params(**options).fit(*storms(200, 0))
