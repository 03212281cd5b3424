import copy
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit

import toolkit
from toolkit import EnsembleRegressor, SkillClassifier


@dataclass(frozen=True)
class Spy(toolkit.Learner):
    """Knows the truth for the first column, and notes the groups that it was fitted on."""

    name = "spy"
    seen = []  # noqa: RUF012

    def fit(self, task):
        self.seen.append((task.groups, task.validation and task.validation.groups))
        return {"line": np.polyfit(task.X[:, 0], task.y, 1)}

    def predict(self, state, X):
        return np.polyval(state["line"], X[:, 0])


def test_it_beats_a_line_on_curved_data_and_says_what_it_chose(numbers):
    X, y = numbers
    fitted = EnsembleRegressor(random_state=0).fit(X[:100], y[:100])
    line = LinearRegression().fit(X[:100], y[:100]).predict(X[100:])
    assert -fitted.score(X[100:], y[100:]) < 0.7 * np.std(line - y[100:])
    assert max(fitted.result_.weights, key=fitted.result_.weights.get) in fitted.result_.chosen
    np.testing.assert_allclose(fitted.member_predictions(X) @ fitted.weights_, fitted.predict(X))


def test_noise_gets_no_credit_out_of_fold():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)), rng.integers(2, size=600)
    assert SkillClassifier("hss", random_state=0).fit(X, y).result_.value < 0.12


def test_a_users_member_joins_and_never_sees_a_held_out_group(numbers):
    toolkit.register(Spy)
    Spy.seen.clear()
    groups = np.arange(150) // 10
    fitted = EnsembleRegressor(model="auto:members=ridge+mlp:hidden=2,add=spy", random_state=0)
    assert list(fitted.fit(*numbers, groups=groups).result_.weights) == [
        "ridge",
        "mlp:hidden=2",
        "spy",
    ]
    assert len(Spy.seen) == 5
    assert not any(set(train) & set(test) for train, test in Spy.seen)


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_time_ordered_folds_end_in_one_fit_on_all_rows(numbers):
    toolkit.register(Spy)
    Spy.seen.clear()
    regressor = EnsembleRegressor(model="auto:members=spy", cv=TimeSeriesSplit(3), n_jobs=1)
    regressor.fit(*numbers, groups=np.arange(150))
    assert all(train.max() < test.min() for train, test in Spy.seen[:3])
    assert len(Spy.seen[3][0]) == 150


@pytest.mark.parametrize("fitness", ["csi", "se"])
def test_a_new_kind_of_target_is_treated_by_what_it_declares(events, fitness):
    model, (X, y) = toolkit.configure("model", "auto"), events
    known = toolkit.Task(np.asfortranarray(X), 1.0 * y, toolkit.Objective.of(fitness))
    renamed = copy.copy(known.target)
    object.__setattr__(renamed, "name", "unheard of")
    tasks = [known, toolkit.Task(known.X, known.y, known.objective, target=renamed)]
    assert tasks[1].target.name == "unheard of"
    usual, new = (model.train(task, model.usual_optimizer()) for task in tasks)
    assert new.decision == usual.decision
    np.testing.assert_array_equal(model.values(new.state, X), model.values(usual.state, X))


def test_the_direct_rule_is_kept_only_when_it_wins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = (rng.random(2000) < expit(X @ [3, 2, -1] - 2)).astype(int)
    clean = SkillClassifier(model="auto:members=ridge", random_state=0).fit(X, y)
    X[np.flatnonzero(y == 0)[:40], 0] = rng.uniform(30, 50, 40)
    spoiled = SkillClassifier(model="auto:members=ridge", random_state=0).fit(X, y)
    assert "did not clearly beat" in clean.result_.chosen
    assert "trained directly" in spoiled.result_.chosen
    assert spoiled.score(X, y) > 0.5
    assert spoiled.predict_proba(X).mean(axis=0)[1] == pytest.approx(y.mean(), abs=0.02)


def test_the_threshold_never_leaves_the_score_undefined_where_it_need_not(events):
    X = events[0]
    assert SkillClassifier("sedi", random_state=0).fit(X, X[:, 0] > 0).result_.value > 0.9


def test_out_of_time_it_keeps_what_it_has(events):
    fitted = SkillClassifier(time_limit=1e-6, random_state=0).fit(*events)
    assert (fitted.result_.stop_reason, list(fitted.result_.weights)) == ("time", ["linear"])
    assert fitted.score(*events) > 0.4


def stations(days, seed):
    """Simulated: 40 stations share each day's error, and twelve columns that say nothing of it."""
    rng, day = np.random.default_rng(seed), np.arange(40 * days) // 40
    X = np.column_stack([rng.normal(size=len(day)), rng.normal(size=(days, 12))[day]])
    return X, X[:, 0] + rng.normal(size=days)[day] + rng.normal(0, 0.3, len(day)), day


def test_networks_do_not_learn_each_day_by_heart():
    (X, y, day), (new, seen, _) = stations(80, 0), stations(200, 1)
    members = EnsembleRegressor(random_state=0).fit(X, y, groups=day).member_predictions(new)
    linear, _, *networks = np.mean((members.T - seen) ** 2, axis=1)
    assert max(networks) < 1.05 * linear


def test_a_width_is_not_learned_from_the_luck_of_a_few_days():
    model, variations = EnsembleRegressor("crps", "auto:members=ridge", random_state=0), []
    for seed in range(4):
        (X, y, day), (new, *_) = stations(60, seed), stations(100, seed + 4)
        low, high = model.fit(X, y, groups=day).predict_quantiles(new, [0.1, 0.9]).T
        variations.append(np.log(high - low).std())
    assert np.mean(variations) < 0.17  # the true width is constant
