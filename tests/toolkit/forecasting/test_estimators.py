import math

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

from toolkit import (
    Contingency,
    EnsembleRegressor,
    ErrorScore,
    ParametricModel,
    PluginError,
    SkillClassifier,
    ToolkitError,
    best_threshold,
)

GA = "ga:generations=40"


def two_stage(**parameters):
    return SkillClassifier(model="linear", optimizer="cg", random_state=0, **parameters)


@pytest.mark.parametrize(
    ("no", "yes", "named"),
    [
        (-1, 1, None),
        (False, True, None),
        ("No", "YES", None),
        (2.5, 7.5, None),
        (1, 0, 0),
        ("no hail", "hail", "hail"),
    ],
)
def test_labels_change_nothing_but_the_spelling(events, no, yes, named):
    X, y = events
    fitted = two_stage(pos_label=named).fit(X, np.where(y, yes, no))
    forecast = fitted.predict(X) == yes
    np.testing.assert_array_equal(forecast, two_stage().fit(X, y).predict(X))
    np.testing.assert_array_equal(forecast, fitted.event_values(X) >= fitted.threshold_)
    second = fitted.predict(X) == fitted.classes_[1]
    np.testing.assert_array_equal(fitted.decision_function(X) > 0, second)
    assert np.corrcoef(fitted.predict_proba(X)[:, 1], second)[0, 1] > 0.5


def test_other_text_labels_are_not_guessed(events):
    with pytest.raises(ToolkitError, match="pos_label"):
        two_stage().fit(events[0], np.where(events[1], "hail", "no hail"))


@pytest.mark.parametrize("optimizer", [GA, "cg", "auto", "cma:generations=30", "binary-ga"])
def test_the_reported_fit_is_what_predict_scores(events, optimizer):
    weights = np.random.default_rng(0).uniform(0, 2, 400)
    fitted = SkillClassifier("hss", "mlp:hidden=2", optimizer, random_state=0).fit(*events, weights)
    assert fitted.result_.value == pytest.approx(fitted.score(*events, weights), abs=1e-12)
    assert fitted.result_.value > 0.5
    assert hasattr(fitted, "predict_proba") == (optimizer == "cg")


@pytest.mark.parametrize("optimizer", [GA, "cg", "auto"])
def test_requirements_hold_on_the_fitted_rows(events, optimizer):
    def table(fitness, require):
        fitted = SkillClassifier(
            fitness, "linear", optimizer, require, random_state=0, confidence=None
        )
        return Contingency.count(events[1], fitted.fit(*events).predict(events[0]))

    careful = table("pod", "far<=0.15")
    assert careful.score("far") <= 0.15 < careful.score("pod")
    assert 1.3 <= table("csi", "1.3<=bias<=1.4").score("bias") <= 1.4
    with pytest.raises(ToolkitError, match="closest has"):
        table("csi", "pod>=1,far<=0.01")


@pytest.mark.parametrize("model", ["linear", "bagged-ols", "bagged-trees", "auto:direct=false"])
def test_rows_without_weight_have_no_say(events, model):
    X, y, new = events[0][:250], events[1][:250], (events[0][250:], events[1][250:])
    spoiled = np.vstack([X, X]), np.append(y, 1 - y), np.repeat([1.0, 0], len(y))
    classifier = SkillClassifier(model=model, random_state=0)
    assert classifier.fit(*spoiled).score(*new) > classifier.fit(X, y).score(*new) - 0.1


def test_a_blend_finds_weights_and_threshold_together(events):
    X, y = events
    members = pd.DataFrame({"a": X[:, 0], "b": -X[:, 1], "useless": X[:, 2]})
    fitted = SkillClassifier(model="blend", random_state=0).fit(members, y)
    weights = fitted.result_.weights
    assert weights["a"] > weights["b"] > weights["useless"]
    blended = members.to_numpy() @ fitted.weights_
    assert fitted.result_.value == pytest.approx(best_threshold(y, blended).value)


def test_a_missing_member_takes_the_mean_of_the_others():
    members = np.array([[1.0, 3, 5], [2, 2, 2]])
    fitted = EnsembleRegressor(model="blend", optimizer="w1").fit(members, [3, 2])
    assert fitted.predict([[np.nan, 2, 6]]) == pytest.approx(4)


def test_frames_with_text_and_gaps(storms):
    X = storms.drop(columns="hail").assign(hint=storms["hail"].where(storms["cape"] > -1))
    X.loc[::7, "shear"] = np.nan
    fitted = SkillClassifier(model="ridge", random_state=0).fit(X, storms["hail"])
    assert fitted.score(X, storms["hail"]) > 0.9
    shouted = X.assign(hint=" " + X["hint"].str.upper()).astype({"region": "category"})
    np.testing.assert_array_equal(fitted.event_values(shouted), fitted.event_values(X))
    assert fitted.event_values(X[:1]) == fitted.event_values(X)[0]
    assert len(fitted.predict(X.assign(region="unheard of", cape=None))) == len(X)


@pytest.mark.parametrize("cell", ["#DIV/0!", np.inf])
def test_a_bad_cell_is_named(storms, cell):
    X = storms[["cape"]].astype(object)
    X.loc[5, "cape"] = cell
    with pytest.raises(ToolkitError, match=f"row 6, column 'cape': '{cell}'"):
        two_stage().fit(X, storms["hail"])


def test_units_do_not_matter(numbers):
    X, y = numbers
    for model in ("bagged-ols", "bagged-trees", "forest", "linear"):
        regressor = EnsembleRegressor(model=model, random_state=0)
        plain = regressor.fit(X, y).score(X, y)
        scaled = X * 1e-12, y * 1e-12
        assert regressor.fit(*scaled).score(*scaled) * 1e12 == pytest.approx(plain, rel=0.05)


def test_any_regressor_can_be_bagged(numbers):
    fitted = EnsembleRegressor(model=KNeighborsRegressor(), optimizer="ga1", random_state=0)
    assert fitted.fit(*numbers).weights_.shape == (30,)
    assert -fitted.score(*numbers) < np.std(numbers[1]) / 2


@pytest.mark.parametrize(("model", "optimizer"), [("auto", "auto"), ("bagged-mlp", GA)])
def test_the_same_seed_gives_the_same_model_on_any_cores(events, model, optimizer):
    one, two = (
        SkillClassifier("csi", model, optimizer, n_jobs=jobs, random_state=3).fit(*events)
        for jobs in (1, 2)
    )
    np.testing.assert_array_equal(
        one.decision_function(events[0]), two.decision_function(events[0])
    )


@pytest.mark.parametrize(
    ("model", "optimizer"),
    [
        ("mlp", "ga"),
        ("mlp", "cg"),
        ("mlp", "auto"),
        ("bagged-trees", "ga1"),
        ("boosted-trees", "auto"),
    ],
)
def test_a_time_limit_still_gives_a_model(events, model, optimizer):
    fitted = SkillClassifier("csi", model, optimizer, time_limit=1e-6, random_state=0).fit(*events)
    assert fitted.result_.evaluations <= 100
    assert fitted.score(*events) > 0.2


@pytest.mark.parametrize(
    ("formula", "message"),
    [(lambda t: t.hitz, "hitz"), (lambda t: math.log(t.hits), "np.log"), (lambda t: 1.0, "each")],
)
def test_a_faulty_function_is_reported_at_once_by_name(events, formula, message):
    formula.__name__ = "mine"
    with pytest.raises(PluginError, match=f"'mine'.*{message}"):
        SkillClassifier(formula).fit(*events)


def test_the_closest_rule_comes_with_the_refusal(events):
    classifier = two_stage(require="pod>=1,far<=0.01")
    with pytest.raises(ToolkitError, match="closest has") as raised:
        classifier.fit(*events)
    assert raised.value.closest.score(*events) > 0.3
    assert not hasattr(classifier, "forecaster_")


def test_a_score_is_solved_by_its_declared_loss_and_not_by_its_name():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    members = y[:, None] + rng.normal([-1, 0, 1], 0.2, (200, 3))

    def weights(name, formula, optimizer="auto", **declared):
        score = ErrorScore(name, formula, **declared)
        return EnsembleRegressor(score, "blend", optimizer, random_state=0).fit(members, y).weights_

    def lopsided(e):
        return e.mean(np.maximum(e.residuals, -20 * e.residuals))

    np.testing.assert_array_equal(weights("mae", lopsided), weights("mine", lopsided))
    exact = EnsembleRegressor("se", "blend", "exact").fit(members, y).weights_
    squared = weights("mine", lambda e: e.mean_square, "exact", squared=True)
    np.testing.assert_array_equal(squared, exact)
    with pytest.raises(ToolkitError, match="declares its loss"):
        weights("mae", lopsided, "exact")


def test_cg_does_not_call_lost_precision_convergence(events):
    reasons = [
        SkillClassifier("csi", "linear", cg, random_state=0).fit(*events).result_.stop_reason
        for cg in ("cg", "cg:tolerance=0", "cg:iterations=2")
    ]
    assert reasons == ["converged", "precision", "iterations"]


class Ingredients(ParametricModel):
    name, named_columns = "ingredients", ("CAPE", "shear")

    def bounds(self, features):
        return [0.0], [30.0]

    def predict(self, parameters, X):
        cape, shear = X.T
        return np.sqrt(cape) * (shear - parameters[0])


def test_a_formula_in_physical_units_gets_its_columns_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"shear": rng.uniform(0, 40, 500), "site": "a", "cape": rng.gamma(2, 900, 500)}
    )
    y = np.sqrt(X["cape"]) * (X["shear"] - 12) > 500
    fitted = SkillClassifier("csi", Ingredients(), "ga:generations=20", random_state=0).fit(X, y)
    assert fitted.forecaster_.state["parameters"] == pytest.approx([12], abs=1.5)
    assert fitted.score(X[["cape", "shear"]], y) > 0.98
    typical = X.assign(cape=X["cape"].median())
    np.testing.assert_array_equal(fitted.predict(X.assign(cape=np.nan)), fitted.predict(typical))
    with pytest.raises(ToolkitError, match="no column 'cape'"):
        fitted.predict(X[["shear"]])
