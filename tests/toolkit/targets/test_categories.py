import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import toolkit
from toolkit import CategoryTable, SkillClassifier, Task, ToolkitError, configure
from toolkit.targets.class_columns import Labels
from toolkit.targets.classes import Categories

SIZES = ["small", "large", "giant"]
QUICK = "auto:members=ridge"


def ordered(rows, seed=0):
    """Simulated, with 75%, 19% and 6% in the classes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, np.digitize(X @ [2, -1, 0] + rng.logistic(size=rows), [2, 4.5])


def unordered(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, (X @ [[3, -3, 0, 3], [0, 0, 3, -3]] + rng.gumbel(size=(rows, 4))).argmax(axis=1)


METHODS = [
    ("auto", "auto"),
    ("forest:count=20,leaf=10", "auto"),
    ("linear", "cg"),
    ("linear", "auto"),
    ("linear", "cma:population=200,generations=40"),
    ("mlp:hidden=3", "ga:generations=150"),
]


@pytest.mark.parametrize(("model", "optimizer"), METHODS)
@pytest.mark.parametrize(("cases", "fitness"), [(ordered, "gerrity"), (unordered, "hss")])
def test_every_route_is_level_with_the_true_model_and_is_saved_whole(
    model, optimizer, cases, fitness
):
    (X, y), new = cases(700), cases(5000, seed=1)
    fitted = SkillClassifier(fitness, model, optimizer, random_state=0).fit(X, y)
    weighting = "balanced" if fitness == "gerrity" else None
    peer = LogisticRegression(class_weight=weighting).fit(X, y).predict(new[0])
    assert fitted.score(*new) > CategoryTable.count(new[1], peer).score(fitness) - 0.06
    margins = fitted.decision_function(X)
    np.testing.assert_array_equal(fitted.classes_[margins.argmax(axis=1)], fitted.predict(X))
    toolkit.save(fitted, "model")
    for copy in (toolkit.load("model"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.decision_function(X), margins)
        assert copy.score(X, y) == fitted.score(X, y)


@pytest.mark.parametrize(("model", "optimizer"), [("auto", "auto"), ("linear", "cg")])
def test_probabilities_are_calibrated_and_follow_classes_(model, optimizer):
    (X, y), (new, seen) = ordered(1500), ordered(20_000, seed=1)
    fitted = SkillClassifier("gerrity", model, optimizer, order=SIZES, random_state=0)
    chances = fitted.fit(X, np.take(SIZES, y)).predict_proba(new)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    for label, column in zip(fitted.classes_, chances.T, strict=True):
        happened = np.take(SIZES, seen) == label
        for rows in (column < 0.2, column > 0.4):
            assert column[rows].mean() == pytest.approx(happened[rows].mean(), abs=0.06)


def test_labels_change_nothing_but_the_spelling():
    X, y = ordered(400)
    plain = SkillClassifier("gerrity", QUICK, random_state=0)
    expected, words = np.take(SIZES, plain.fit(X, y).predict(X)), np.take(SIZES, y)
    categorical = pd.Series(pd.Categorical(words, SIZES, ordered=True))
    np.testing.assert_array_equal(plain.fit(X, categorical).predict(X), expected)
    with pytest.raises(ToolkitError, match="order="):
        plain.fit(X, words)
    np.testing.assert_array_equal(plain.set_params(order=SIZES).fit(X, words).predict(X), expected)
    with pytest.raises(ToolkitError, match="'giant' is not in order"):
        plain.set_params(order=SIZES[:2]).fit(X, words)


def test_costs_give_bayess_rule():
    (X, y), costs = ordered(600), np.array([[0, 2, 30], [1, 0, 4], [3, 1, 0]])
    score = configure("fitness", "cost", matrix=costs)
    fitted = SkillClassifier(score, QUICK, random_state=0).fit(X, y)
    np.testing.assert_array_equal(fitted.predict(X), (fitted.predict_proba(X) @ costs.T).argmin(1))


def test_a_users_score_is_decided_as_well_as_a_search_of_class_weights():
    def worst_class(t):
        return (t.hits / t.observed).min(axis=-1)

    (X, y), (new, seen) = ordered(2000), ordered(10_000, seed=1)
    fitted = SkillClassifier(worst_class, QUICK, random_state=0).fit(X, y)
    chances = fitted.predict_proba(new)
    hindsight = max(
        CategoryTable.count(seen, (chances * [1, a, b]).argmax(axis=1)).score(worst_class)
        for a, b in itertools.product(np.geomspace(1, 30, 12), repeat=2)
    )
    assert fitted.score(new, seen) > hindsight - 0.05


@pytest.mark.parametrize(
    ("model", "optimizer"), [(QUICK, "auto"), ("linear", "cma:generations=30")]
)
def test_a_requirement_on_one_class_holds_on_new_rows(model, optimizer):
    (new, seen), held = ordered(20_000, seed=99), 0
    for seed in range(8):
        X, y = ordered(1200, seed)
        fitted = SkillClassifier("hss", model, optimizer, "pod:class=Giant>=0.7", order=SIZES)
        fitted.set_params(random_state=0).fit(X, np.take(SIZES, y))
        pod = (fitted.predict(new)[seen == 2] == "giant").mean()
        assert pod < 0.95
        held += pod >= 0.7
    assert held >= 6


@pytest.mark.parametrize("rare", [0, 1, 2])
@pytest.mark.parametrize(("model", "optimizer"), [("auto", "auto"), ("linear", "auto")])
def test_a_class_with_hardly_any_rows_harms_no_other(rare, model, optimizer):
    X, y = ordered(400)
    y[np.argsort(X[:, 0])[len(y) - rare :]] = 3
    fitted = SkillClassifier("hss", model, optimizer, order=[0, 1, 2, 3], random_state=0)
    fitted.fit(X, y, groups=np.where(y == 3, 0, np.arange(400) // 10))
    assert fitted.score(*ordered(2000, seed=1)) > 0.4


@pytest.mark.parametrize("cases", [ordered, unordered])
@pytest.mark.parametrize("model", ["linear", "mlp:hidden=3"])
def test_the_kernel_and_the_gradient_agree_with_plain_arithmetic(cases, model):
    (X, y), rng = cases(1300), np.random.default_rng(0)
    target = Categories(Labels(tuple(range(y.max() + 1)), ordered=cases is ordered))
    score = "gerrity" if cases is ordered else "hss"
    task = Task(X, 1.0 * y, target.objective(score), rng.uniform(0.5, 2, len(y)), target=target)
    problem = configure("model", model).problem(task)
    for genes in rng.uniform(problem.lower, problem.upper, (10, len(problem.lower))):
        outputs, last = problem.outputs(problem.parameters(genes)), genes[-problem.cuts :]
        said = (
            np.digitize(outputs, np.sort(last)) if cases is ordered else (outputs + last).argmax(1)
        )
        assert -problem.evaluate(genes[None])[0] == pytest.approx(
            task.summary(said).score(score), abs=2e-3
        )
    point = problem.start(rng)
    numeric = approx_fprime(point, lambda each: problem.loss(each)[0], 1e-7)
    np.testing.assert_allclose(problem.loss(point)[1], numeric, atol=1e-5)


def test_cg_on_a_line_is_multinomial_regression():
    X, y = unordered(500)
    expected = softmax(LogisticRegression(C=1e9, tol=1e-8).fit(X, y).decision_function(X), axis=1)
    fitted = SkillClassifier("hss", "linear", "cg", random_state=0).fit(X, y)
    np.testing.assert_allclose(fitted.predict_proba(X), expected, atol=5e-3)


def test_a_scorer_reads_many_classes():
    X, y = ordered(300)
    model = LogisticRegression().fit(X, words := np.take(SIZES, y))
    expected = CategoryTable.count(words, model.predict(X), order=SIZES).score("gerrity")
    assert toolkit.scorer("gerrity", order=SIZES)(model, X, words) == expected
