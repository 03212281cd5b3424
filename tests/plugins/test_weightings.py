import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

from toolkit import (
    EnsembleRegressor,
    ErrorScore,
    FunctionProblem,
    ToolkitError,
    configure,
    load_dataset,
)

ALL = "w1 w2 w3 w4 ga1 ga2 ga3 ga4 exact greedy shrunk auto ga:generations=50 cma:generations=50"


def blend(members, y, optimizer, fitness="se", sample_weight=None):
    regressor = EnsembleRegressor(fitness, "blend:debias=false", optimizer, random_state=0)
    return regressor.fit(members, y, sample_weight)


def random_members(seed):
    rng = np.random.default_rng(seed)
    y = rng.uniform(2, 5, 40)
    noise = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 5))
    return y[:, np.newaxis] + noise, y, rng.uniform(0.5, 2, 40)


@pytest.mark.parametrize(
    ("name", "proportions"),
    [
        ("w1", [1, 1, 1]),
        ("w2", [8 / 3, 8 / 6, 8 / 12]),  # the MAPEs are 3/8, 6/8 and 12/8
        ("w3", [3, 1, 0]),  # the SEs are 1, 2 and 4
        ("w4", [1, 1 / 2, 1 / 4]),
    ],
)
def test_weights_worked_out_by_hand(name, proportions):
    y, members = np.array([2.0, 4]), np.array([[3.0, 0, 6], [3, 6, 8]])
    np.testing.assert_allclose(blend(members, y, name).weights_, proportions / np.sum(proportions))


@given(st.integers(0, 10**6))
@settings(max_examples=10)
def test_exact_agrees_with_general_solvers(seed):
    members, y, weights = random_members(seed)
    general = minimize(
        lambda w: np.average((members @ w - y) ** 2, weights=weights),
        np.full(5, 0.2),
        bounds=[(0, 1)] * 5,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    assert blend(members, y, "exact", "se", weights).result_.value ** 2 == pytest.approx(
        general.fun
    )
    for fitness, costs in (("mae", weights), ("mape", weights / y)):
        primal = linprog(
            np.concatenate([np.zeros(5), costs, costs]) / weights.sum(),
            A_eq=np.block([[members, np.eye(40), -np.eye(40)], [np.ones(5), np.zeros(80)]]),
            b_eq=np.append(y, 1),
        )
        assert blend(members, y, "exact", fitness, weights).result_.value == pytest.approx(
            primal.fun
        )


@pytest.mark.parametrize("model", ["bagged-ols", "bagged-mlp", "bagged-trees"])
def test_nothing_beats_exact_and_ga1_is_close(model):
    data = load_dataset("sim-4")
    members = EnsembleRegressor(model=model, random_state=0).fit(data.X, data.y)
    predictions = members.member_predictions(data.X)
    assert predictions.shape == (200, 30)
    errors = {name: blend(predictions, data.y, name).result_.value for name in ALL.split()}
    assert min(errors.values()) >= errors["exact"] * (1 - 1e-9)
    assert errors["ga1"] < 1.02 * errors["exact"]


@pytest.mark.parametrize("name", ALL.split())
def test_awkward_members_are_no_trouble(name):
    members, y, _ = random_members(0)
    one = members[:, :1]
    for columns in (one, np.tile(one, 3), np.ones((40, 2)), np.column_stack([one, y, y])):
        for fitness in ("se", "mae"):
            weights = blend(columns, y, name, fitness).weights_
            assert weights.min() >= 0
            assert weights.sum() == pytest.approx(1)
    if name in ("w2", "w3", "w4", "exact"):
        np.testing.assert_allclose(blend(columns, y, name).weights_, [0, 0.5, 0.5])


def test_five_bits_spread_over_the_range_with_both_ends():
    genomes = np.array([[0] * 5 + [1] * 5 + [0, 0, 0, 0, 1]], np.uint8)
    decoded = configure("optimizer", "ga3").decode(genomes, FunctionProblem(sum, [(0, 1)] * 3)) * 42
    np.testing.assert_allclose(decoded, [[10, 42, 10 + 32 / 31]])


def test_shrinking_fades_as_the_rows_grow():
    members, y, _ = random_members(1)
    best, equal = blend(members, y, "exact").weights_, np.full(5, 0.2)
    few = blend(members, y, "shrunk").weights_
    many = blend(np.tile(members, (500, 1)), np.tile(y, 500), "shrunk").weights_
    assert np.linalg.norm(few - equal) < np.linalg.norm(many - equal)
    np.testing.assert_allclose(many, best, atol=0.005)


def test_exact_refuses_a_score_that_it_cannot_solve():
    with pytest.raises(ToolkitError, match="greedy"):
        blend(
            *random_members(0)[:2],
            "exact",
            ErrorScore("cube", lambda e: e.mean(abs(e.residuals) ** 3)),
        )
