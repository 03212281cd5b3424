import numpy as np
import pandas as pd
import pytest
from scipy.optimize import NonlinearConstraint, minimize
from scipy.signal import lfilter

from toolkit import Real

SPACE = {"quick": (0.1, 0.9), "slow": Real(0.005, 0.1, log=True), "a": (0, 1), "b": (0, 1)}
TRUTH = {"quick": 0.6, "slow": 0.03, "a": 0.25, "b": 0.7}


def stores(params, table):
    quick, slow = (
        lfilter([params[name]], [1, params[name] - 1], table["rain"]) for name in ("quick", "slow")
    )
    return params["a"] * quick + params["b"] * slow


@pytest.fixture
def river(days):
    noise = np.random.default_rng(1).lognormal(0, 0.05, len(days))
    return days.assign(flow=stores(TRUTH, days) * noise)


def best_nse(river, *excesses):
    """What SciPy reaches from the truth, with as many runs as it likes."""
    is_fitted = river["date"].dt.year.between(2001, 2003).to_numpy()
    observed = river["flow"].to_numpy()[is_fitted]

    def values(x):
        params = dict(zip(SPACE, x, strict=True))
        return params, stores(params, river)[is_fitted], observed

    solution = minimize(
        lambda x: np.mean((values(x)[1] - observed) ** 2) / observed.var(),
        list(TRUTH.values()),
        method="SLSQP",
        bounds=[(0.1, 0.9), (0.005, 0.1), (0, 1), (0, 1)],
        constraints=[{"type": "ineq", "fun": lambda x, f=f: -f(*values(x))} for f in excesses],
        tol=1e-10,
    )
    return 1 - solution.fun


def cubed(errors):
    return errors.mean(np.abs(errors.residuals) ** 3)


@pytest.mark.parametrize("fitness", ["kge", "rmse", "mae", "nse:transform=log", cubed])
def test_a_smooth_score_needs_ten_runs_a_parameter(calibrate, river, fitness):
    result = calibrate(stores, SPACE, river, fitness=fitness, evaluations=40)
    assert result.params == pytest.approx(TRUTH, rel=0.1)


@pytest.mark.parametrize(
    ("options", "excess"),
    [
        ({"require": "pbias<=-10"}, lambda p, flow, seen: flow.mean() - 0.9 * seen.mean()),
        ({"require": "5<=pbias<=6"}, lambda p, flow, seen: 1.05 * seen.mean() - flow.mean()),
        (
            {"constraints": lambda p: p["a"] + p["b"] ** 3 - 0.5},
            lambda p, *_: p["a"] + p["b"] ** 3 - 0.5,
        ),
        (
            {"constraints": NonlinearConstraint(lambda p: p["a"] ** 2 + p["b"] ** 2, 0.7, 0.7)},
            lambda p, *_: 0.7 - p["a"] ** 2 - p["b"] ** 2,
        ),
    ],
)
def test_it_ends_on_a_limit_that_binds(calibrate, river, options, excess):
    result = calibrate(stores, SPACE, river, fitness="nse", **options)
    assert result.search.value == pytest.approx(best_nse(river, excess), abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_the_better_side_of_a_constraint_that_is_not_convex(calibrate, river, seed):
    def excess(params, *_):
        return params["a"] * params["b"] - 0.1

    result = calibrate(stores, SPACE, river, fitness="nse", constraints=excess, seed=seed)
    assert result.search.value == pytest.approx(best_nse(river, excess), abs=1e-3)


def test_it_survives_runs_that_fail_anywhere(calibrate, river):
    def fragile(params, table):
        if hash(tuple(params.values())) % 5 == 0:
            raise ArithmeticError("The solver diverged.")
        return stores(params, table)

    result = calibrate(fragile, SPACE, river, fitness="nse", evaluations=90)
    assert (result.trials["status"] == "failed").sum() > 5
    assert result.search.value == pytest.approx(best_nse(river), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_it_survives_failed_runs_that_also_break_a_constraint(calibrate, river, seed):
    def excess(params, *_):
        return params["a"] + params["b"] - 0.8

    def fragile(params, table):
        if params["a"] + params["b"] > 0.85:
            raise ArithmeticError("The solver diverged.")
        return stores(params, table)

    start = TRUTH | {"b": 0.3}
    options = {"fitness": "nse", "constraints": excess, "start": start, "evaluations": 150}
    result = calibrate(fragile, SPACE, river, seed=seed, **options)
    assert (result.trials["status"] == "failed").any()
    assert result.search.value == pytest.approx(best_nse(river, excess), abs=1e-3)


@pytest.mark.parametrize("roughness", ["noise", "steps", "score"])
def test_what_is_rough_gets_the_general_search_after_three_runs(calibrate, river, roughness):
    def simulate(params, table):
        if roughness == "noise":
            rng = np.random.default_rng(abs(hash(tuple(params.values()))))
            return stores(params, table) + rng.normal(0, 0.2, len(table))
        if roughness == "steps":
            params = {name: np.ceil(20 * value) / 20 for name, value in params.items()}
        return stores(params, table)

    def misses(errors):
        return errors.mean(np.abs(errors.residuals) > 0.3)

    fitness = misses if roughness == "score" else "nse"
    result = calibrate(simulate, SPACE, river, fitness=fitness, evaluations=20)
    points = result.trials[list(SPACE)].to_numpy()
    moved = (points[3:7, np.newaxis] != points[:3]).sum(axis=2).min(axis=1)
    assert moved.tolist() != [1, 1, 1, 1]  # as in a Jacobian


@pytest.mark.parametrize("last_call", [6, 11, 33])
def test_a_resumed_search_is_the_unbroken_one(calibrate, river, last_call):
    calls = []

    def simulate(params, table):
        calls.append(params)
        if len(calls) == last_call:
            raise KeyboardInterrupt
        return stores(params, table)

    options = {"evaluations": 40, "require": "pbias<=-1"}
    with pytest.raises(KeyboardInterrupt):
        calibrate(simulate, SPACE, river, checkpoint="kept", **options)
    resumed = calibrate(simulate, SPACE, river, checkpoint="kept", **options)
    unbroken = calibrate(stores, SPACE, river, **options)
    pd.testing.assert_frame_equal(resumed.trials, unbroken.trials)
    assert len(calls) <= sum(unbroken.runs.values()) + 3  # the start, the broken run and the check


def test_a_search_can_be_watched_and_stopped(calibrate, river):
    watched = []
    result = calibrate(stores, SPACE, river, stop_at=0.95, callback=watched.append)
    assert result.search.stop_reason == "stop_at"
    assert result.runs["search"] < 30
    assert watched[0].value < 0.95 <= result.search.value
    assert set(watched[0].params) == set(SPACE)


def test_the_default_diagnostics_cost_one_jacobian(calibrate, river):
    def simulate(params, table):
        return stores(params | {"b": params["b"] * params["twin"]}, table)

    space = SPACE | {"twin": (0.5, 1.5), "idle": (0, 1)}
    result = calibrate(simulate, space, river, diagnostic_runs=None)
    assert result.runs["diagnostics"] <= len(space) + 4
    assert result.correlations.loc["b", "twin"] < -0.99
    assert result.sensitivity.loc["idle", "total"] == 0
    known = result.parameters
    assert known.loc["idle", ["least", "most"]].tolist() == [0, 1]
    (tolerance,) = result.diagnosis.tolerances
    for end in known.loc["quick", ["least", "most"]]:
        refitted = calibrate(stores, SPACE | {"quick": end}, river, evaluations=25)
        assert 0.2 < (result.search.value - refitted.search.value) / tolerance < 3
    assert "trade off against each other: 'b' and 'twin'" in " ".join(result.conclusions)
