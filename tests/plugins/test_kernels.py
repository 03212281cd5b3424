import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

from toolkit import Contingency, Objective, Task, configure
from toolkit.core.threads import using_threads
from toolkit_plugins.kernels import network, trees
from toolkit_plugins.kernels.network import warp

seeds = st.integers(0, 2**32 - 1)
CSI, SE = Objective.of("csi"), Objective.of("se")


def plain_network(parameters, X, hidden):
    if not hidden:
        return parameters[0] + X @ parameters[1:]
    layer, output = np.split(parameters, [hidden * (X.shape[1] + 1)])
    layer = layer.reshape(hidden, -1)
    return output[0] + np.tanh(layer[:, 0] + X @ layer[:, 1:].T) @ output[1:]


def network_case(seed, rows, features, hidden, weighted):
    rng = np.random.default_rng(seed)
    X, y = np.asfortranarray(rng.normal(size=(rows, features))), 1.0 * (rng.random(rows) < 0.3)
    model = configure("model", f"mlp:hidden={hidden}" if hidden else "linear")
    task = Task(X, y, CSI, rng.uniform(0, 3, rows) if weighted else None)
    return model, task, rng.uniform(-2, 2, (5, len(model.bounds(features)[0]))), rng


def test_tanh_is_as_close_as_it_says():
    points = np.concatenate([np.linspace(-25, 25, 4001), [1e-9, 1e30, -1e30]])
    np.testing.assert_allclose([network.tanh64(x) for x in points], np.tanh(points), 0, 1e-14)
    singles = points.astype(np.float32)
    np.testing.assert_allclose([network.tanh32(x) for x in singles], np.tanh(singles), 0, 1e-6)


@given(seeds, st.integers(1, 1500), st.integers(1, 11), st.integers(0, 6), st.booleans())
def test_the_kernel_counts_as_float64_does(seed, rows, features, hidden, weighted):
    model, task, population, rng = network_case(seed, rows, features, hidden, weighted)
    thresholds = rng.uniform(-2, 2, len(population))
    tables = model.counter(task)(population, thresholds)
    for number, (member, cut) in enumerate(zip(population, thresholds, strict=True)):
        outputs = plain_network(member, task.X, hidden)
        np.testing.assert_allclose(model.predict(member, task.X), outputs, atol=1e-12)
        least, most = (
            Contingency.count(task.y, outputs >= cut + slack, task.weights)
            for slack in (1e-4, -1e-4)
        )
        table = tables.at(number)
        assert least.hits - 1e-9 <= table.hits <= most.hits + 1e-9
        assert least.false_alarms - 1e-9 <= table.false_alarms <= most.false_alarms + 1e-9
        assert table.total == pytest.approx(least.total)


@given(seeds, st.integers(1, 600), st.integers(1, 6), st.integers(0, 4), st.booleans())
def test_the_gradient_matches_finite_differences(seed, rows, features, hidden, weighted):
    model, task, population, _ = network_case(seed, rows, features, hidden, weighted)

    def cross_entropy(parameters):
        odds = plain_network(parameters, task.X, hidden)
        return np.average(np.logaddexp(0, odds) - task.y * odds, weights=task.weights)

    loss, gradient = model.problem(task).loss(population[0])
    assert loss == pytest.approx(cross_entropy(population[0]))
    np.testing.assert_allclose(gradient, approx_fprime(population[0], cross_entropy), atol=1e-5)


def test_sums_are_the_same_on_any_number_of_threads():
    model, task, population, _ = network_case(0, 140_000, 3, 2, weighted=True)
    problem, found = model.problem(task), []
    for threads in (1, 2):
        with using_threads(threads):
            costs = problem.evaluate(np.column_stack([population, np.zeros(5)]))
            found.append(np.hstack([costs, *problem.loss(population[0])]))
    np.testing.assert_array_equal(*found)


def test_memory_does_not_grow_with_rows_times_members():
    model, task, population, _ = network_case(0, 20_000, 3, 4, weighted=False)
    count, many = model.counter(task), np.tile(population, (200, 1))
    count(many, np.zeros(len(many)))  # compiling takes memory too
    tracemalloc.start()
    count(many, np.zeros(len(many)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(many) * len(task.y) / 20


def test_equal_rows_get_equal_outputs():
    model, task, population, _ = network_case(0, 1, 5, 3, weighted=False)
    assert np.ptp(model.predict(population[0], np.tile(task.X, (1003, 1)))) == 0


def test_the_compiled_trainer_finds_scikit_learns_optimum(events, numbers):
    for (X, y), reference in ((events, LogisticRegression(C=0.5, tol=1e-9)), (numbers, Ridge(2))):
        logistic = isinstance(reference, LogisticRegression)
        (found,) = network.train(X, y, np.ones(len(y)), np.zeros(4), 0, logistic, 2.0, [200])
        reference.fit(X, y)
        np.testing.assert_allclose(
            found, np.append(reference.intercept_, reference.coef_), atol=5e-3
        )


def test_pauses_do_not_change_the_trainers_path(numbers):
    (X, y), start = numbers, np.random.default_rng(0).normal(size=14)
    settings = X, y, np.ones(len(y)), start, 2, False, 0.1
    *_, paused = network.train(*settings, [2, 3, 11, 30])
    np.testing.assert_array_equal(paused, next(network.train(*settings, [30])))


def test_the_quantiles_of_leaves_are_those_of_their_summed_histograms():
    rng, levels = np.random.default_rng(0), np.array([0.01, 0.3, 0.5, 0.99])
    dense = rng.random((20, 256), np.float32) * (rng.random((20, 256)) < 0.2)
    leaves, stored = rng.integers(20, size=(50, 6)), sparse.csr_array(dense)
    histograms = stored.data, stored.indices.astype(np.uint8)
    reached = dense[leaves].sum(axis=1, dtype=float).cumsum(axis=1)
    expected = [row.searchsorted(levels * row[-1]) for row in reached]
    found = trees.quantile_bins(leaves, *histograms, stored.indptr, levels)
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="damaged"):
        trees.quantile_bins(leaves, *histograms, stored.indptr + 1, levels)


@given(seeds)
def test_exported_trees_predict_exactly_as_the_originals(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 3)).round(rng.integers(0, 9))
    fitted = [DecisionTreeRegressor(random_state=0).fit(X, y) for y in rng.normal(size=(3, 80))]
    on_the_cuts = np.tile(fitted[0].tree_.threshold[:, np.newaxis], 3)
    rows = np.vstack([X, rng.normal(size=(70, 3)), on_the_cuts, np.nextafter(on_the_cuts, 9)])
    exported = trees.predict(trees.pack(list(map(trees.export, fitted))), rows, separately=True)
    np.testing.assert_array_equal(exported.T, [tree.predict(rows) for tree in fitted])


@given(seeds)
def test_a_binned_tree_splits_as_scikit_learns_does(seed):
    rng = np.random.default_rng(seed)
    X, y = np.asfortranarray(rng.integers(0, 40, (200, 3)), float), rng.normal(size=200)
    forest = configure("model", "forest:count=1,features=1,rows=1,leaf=12")
    own = forest.predict(forest.fit(Task(X, y, SE)), X)[:, 0]
    reference = DecisionTreeRegressor(min_samples_leaf=12).fit(X, y).predict(X)
    np.testing.assert_allclose(own, reference, atol=1e-9)


def test_the_warp_is_numpys_interpolation():
    rng = np.random.default_rng(0)
    knots = [np.sort(rng.normal(size=(2, count))) for count in (1, 2, 35)]
    X = 2 * rng.normal(size=(3000, 3))
    X[:35, 2] = knots[2][0]
    expected = [np.interp(column, *each) for column, each in zip(X.T, knots, strict=True)]
    np.testing.assert_allclose(warp(knots, X).T, expected, rtol=0, atol=1e-15)
