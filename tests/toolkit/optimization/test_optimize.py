import os
import pickle
import signal
import sys
import time
from itertools import count

import distributed
import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen

from toolkit import Choice, Integer, Real, ToolkitError, optimize

BOX = [(-5, 5)] * 2
MIXED = {
    "width": (0.1, 2),
    "rate": Real(1e-6, 1, log=True),
    "n": Integer(1, 9),
    "kind": Choice(["a", None, len]),
    "depth": 3,
}


def bowl(x):
    return float((x - 1) @ (x - 1))


def mixed(p):
    misses = [p["width"] - 1.5, np.log10(p["rate"]) + 4, p["n"] - 9, p["kind"] is not None]
    return np.square(misses).sum() + p["depth"]


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_the_default_finds_rosenbrocks_minimum_in_any_units(unit):
    result = optimize(lambda x: unit * rosen(x), BOX, evaluations=500)
    assert result.params == pytest.approx([1, 1], abs=1e-4)
    assert result.value == result.trials["value"].min() == result.history[-1, 1]


def test_the_default_leaves_local_minima():
    def rastrigin(x):
        return np.sum((x - 2.3) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 2.3)))

    assert optimize(rastrigin, [(-5, 5)] * 4, evaluations=1200).value < 1e-6


def test_values_that_were_rounded_in_print_are_still_followed():
    def printed(x):
        return float(f"{rosen(x):.6g}")

    assert (
        np.median([optimize(printed, BOX, seed=s, evaluations=400).value for s in range(7)]) < 1e-5
    )


def test_without_a_budget_it_has_one_and_says_so():
    result = optimize(bowl, BOX)
    assert result.evaluations == 2000
    assert "after 2,000 trials: the budget of evaluations was spent" in repr(result)


def test_named_parameters_reach_the_function_in_their_own_types():
    seen = []
    start = {"width": 0.7, "rate": 0.3, "n": 2, "kind": len}
    result = optimize(lambda p: seen.append(p) or mixed(p), MIXED, evaluations=600, start=start)
    assert seen[0] == start | {"depth": 3}
    assert {(type(p["width"]), type(p["rate"]), type(p["n"])) for p in seen} == {
        (float, float, int)
    }
    assert len(seen) == len(result.trials) == 600
    reals = {"width": pytest.approx(1.5, rel=1e-3), "rate": pytest.approx(1e-4, rel=1e-3)}
    assert result.params == reals | {"n": 9, "kind": None, "depth": 3}
    assert result.trials["n"].tolist() == [p["n"] for p in seen]


@pytest.mark.parametrize("optimizer", ["auto", "ga", "cma", "nsga2", "differential-evolution"])
def test_the_start_is_tried_first_and_a_maximum_keeps_its_sign(optimizer):
    options = {"evaluations": 150, "start": [1, 1], "maximize": True}
    result = optimize(lambda x: 7 - bowl(x), BOX, optimizer, **options)
    assert result.value == result.trials["value"][0] == 7


def test_a_small_grid_is_tried_once_and_whole():
    space = {"n": Integer(1, 6, log=True), "kind": Choice(["a", "b"])}
    result = optimize(lambda p: abs(p["n"] - 5) + (p["kind"] == "a"), space, evaluations=100)
    assert (result.params, result.stop_reason) == ({"n": 5, "kind": "b"}, "exhausted")
    assert (result.trials["status"] == "ok").sum() == 12


@pytest.mark.parametrize(
    ("bounds", "options", "message"),
    [
        ({"a": [1, 5]}, {}, r"'a' is \[1, 5\]\. Write \(low, high\)"),
        ({"a": (2, 1)}, {}, "'a' .* low at or below high"),
        ({"a": 3}, {}, "nothing to search"),
        ({"a": (0, 1)}, {"start": {"b": 0}}, "No parameter is called 'b'"),
        ({"a": (0, 1)}, {"start": {"a": 2}}, "'a', 2 is not between 0 and 1"),
        (BOX, {"start": [0]}, "a list of 2 numbers"),
        (BOX, {"evaluations": 0}, "at least 1"),
        (BOX, {"maximize": "no"}, "true, false"),
        (BOX, {"maximize": [True, False]}, "2 entries, for 1 goals"),
        (BOX, {"n_jobs": 0}, "n_jobs"),
        (BOX, {"constraints": lambda x: x[0] >= 1}, "true or false"),
        (BOX, {"constraints": lambda x: [0.5, bool(x[0] > 1)]}, "true or false"),
        (BOX, {"constraints": {"type": "ineq", "fun": lambda x: x > 0}}, "true or false"),
        (BOX, {"callback": 3}, "callback must be a function"),
        (BOX, {"trials": [{"x0": 0, "value": 1}]}, "no column 'x1'"),
        (BOX, {"trials": [{"x0": 0, "x1": 0}]}, "no column 'value'"),
        (BOX, {"trials": [{"x0": 0, "x1": "a", "value": 1}]}, "row 1 .* x1 must be a number"),
    ],
)
def test_a_mistake_is_named(bounds, options, message):
    with pytest.raises(ToolkitError, match=message):
        optimize(bowl, bounds, **options)


@pytest.mark.parametrize(
    "constraint",
    [
        lambda x: x[0] + x[1] - 1,
        LinearConstraint([[1, 1]], ub=1),
        NonlinearConstraint(lambda x: x[0] + x[1], -3, 1),
        {"type": "ineq", "fun": lambda x, most: most - x[0] - x[1], "args": (1,)},
    ],
)
def test_a_constraint_is_met_exactly_and_not_by_a_penalty(constraint):
    result = optimize(bowl, BOX, evaluations=200, constraints=[constraint])
    assert result.feasible
    assert result.x.sum() <= 1
    assert result.value == pytest.approx(0.5, abs=1e-6)


def test_the_pressure_vessel_reaches_its_known_optimum():
    def cost(x):
        shell, head, radius, length = x / [16, 16, 1, 1]
        body = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
        return body + shell**2 * (3.1661 * length + 19.84 * radius)

    def limits(x):
        volume = np.pi * x[2] ** 2 * (x[3] + 4 / 3 * x[2])
        return 0.0193 * x[2] - x[0] / 16, 0.00954 * x[2] - x[1] / 16, 1_296_000 - volume

    bounds = [Integer(1, 99), Integer(1, 99), (10, 200), (10, 200)]
    result = optimize(cost, bounds, evaluations=10_000, constraints=limits)
    assert max(limits(result.x)) <= 0
    assert result.value == pytest.approx(6059.714, rel=1e-3)


def test_a_function_may_fail_wherever_a_constraint_is_broken():
    def inside(x):
        return np.abs(x - 4).max() - 0.1

    result = optimize(lambda x: bowl(x) / (inside(x) <= 0).item(), BOX, constraints=inside)
    assert result.x == pytest.approx([3.9, 3.9], abs=1e-3)


def test_it_says_when_nothing_is_feasible():
    with pytest.warns(UserWarning, match="No trial met the constraints"):
        result = optimize(bowl, BOX, evaluations=200, constraints=lambda x: 6 - x[0])
    assert not result.feasible
    assert result.x[0] == pytest.approx(5, abs=0.01)
    assert "No trial met" in repr(result)


def test_failed_trials_keep_their_reasons_and_the_search_goes_on():
    def fragile(x):
        if abs(x[0]) < 0.9:
            raise OverflowError("too deep")
        return np.nan if x[1] < 0 else bowl(x)

    result = optimize(fragile, BOX, evaluations=800)
    failed = result.trials.query("status == 'failed'")
    assert set(failed["reason"]) == {"OverflowError: too deep", "The value is NaN or infinite."}
    assert failed["value"].isna().all()
    assert result.value < 1e-6


@pytest.mark.parametrize("optimizer", ["auto", "ga"])
def test_a_broken_function_is_reported_early_with_its_traceback(optimizer):
    def broken(x):
        return 1 / 0

    with pytest.raises(ToolkitError, match=r"All 25 trials failed.*ZeroDivisionError") as caught:
        optimize(broken, BOX, optimizer, evaluations=10_000)
    assert "    return 1 / 0" in caught.value.__notes__


def test_a_hang_and_a_crash_cost_one_trial_each():
    def fragile(x):
        if x[0] > 4.5:
            time.sleep(60)
        if x[0] < -4.5:
            os._exit(1)
        return x @ x

    result = optimize(fragile, BOX, "ga:population=20", evaluations=20, timeout=1, n_jobs=2)
    trials = result.trials
    assert set(trials["reason"][trials["x0"] > 4.5]) == {"Timeout after 1 s."}
    assert set(trials["reason"][trials["x0"] < -4.5]) == {"Its process died."}
    assert trials["value"][trials["x0"].abs() <= 4.5].notna().all()


def test_a_cluster_gives_the_trials_of_as_many_local_workers():
    local = optimize(lambda x: rosen(x), BOX, evaluations=60, n_jobs=2)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    options["protocol"] = "tcp"
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        remote = optimize(
            lambda x: rosen(x), BOX, evaluations=60, cluster=cluster.scheduler_address
        )
    assert remote.trials.equals(local.trials)


@pytest.mark.parametrize("bounds", [BOX, {"a": (-5, 5), "b": (-5, 5)}])
def test_a_vectorized_function_gets_populations_and_gives_the_same_trials(bounds):
    sizes = []

    def function(params):
        a, b = params.values() if isinstance(params, dict) else params.T
        sizes.append(np.size(a))
        return abs(a - 1) + abs(a * b)

    whole = optimize(function, bounds, evaluations=600, vectorized=True)
    assert sum(sizes) == 600 > 2 * len(sizes)
    assert whole.trials.equals(optimize(function, bounds, evaluations=600).trials)


def test_a_noisy_function_gets_a_fresh_mean_with_its_error():
    rng, errors = np.random.default_rng(0), []
    for seed in range(20):
        result = optimize(lambda x: bowl(x) + rng.normal(), BOX, seed=seed, evaluations=400)
        assert result.evaluations == 400
        assert result.trials["value"].min() < -1
        errors.append((result.value - bowl(result.x)) / result.standard_error)
    assert abs(np.mean(errors)) < 0.7
    assert 0.6 < np.std(errors) < 1.5
    assert "noisy" in repr(result)
    assert optimize(bowl, BOX, evaluations=400).standard_error is None


def test_ctrl_c_returns_the_best_so_far():
    calls = count(1)

    def function(x):
        if next(calls) > 30:
            raise KeyboardInterrupt
        return rosen(x)

    with pytest.warns(UserWarning, match="Interrupted"):
        result = optimize(function, BOX)
    assert (result.stop_reason, len(result.trials)) == ("interrupted", 30)
    assert result.value == result.trials["value"].min()


def test_several_goals_give_a_feasible_front_in_their_own_directions():
    space = {"a": (0, 1), "n": Integer(0, 3)}
    options = {"maximize": [True, False], "constraints": lambda p: p["a"] - 0.5}
    result = optimize(lambda p: (p["a"], p["a"] ** 2 + p["n"]), space, evaluations=600, **options)
    gains, losses = result.front.values.T
    assert gains.max() == pytest.approx(0.49, abs=0.01)
    assert np.median(losses - gains**2) == 0
    assert result.trials["front"].sum() == len(result.front) > 10
    assert list(result.figures) == ["convergence", "parameters", "front"]


def test_a_result_shows_itself_and_pickles():
    space = {"value": (0, 1), "<b>": Choice(["$x", "y"])}
    result = optimize(lambda p: p["value"], space, evaluations=20)
    assert list(result.trials) == ["param_value", "<b>", "value", "status", "reason"]
    page = result._repr_html_()
    assert "&lt;b&gt;" in page
    assert page.count("<img") == 2
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize("options", [{}, {"vectorized": True}, {"n_jobs": 2}])
def test_an_exit_in_the_function_fails_its_trial(options):
    def exits(x):
        return sys.exit("diverged") if np.max(x) > 4.9 else np.sum(x, axis=-1)

    trials = optimize(exits, [(-5, 5)], "slsqp", evaluations=6, start=[5], **options).trials
    assert trials["reason"][0] == "SystemExit: diverged"
    assert "ok" in set(trials["status"])


def test_an_exit_in_a_signal_handler_ends_the_program():
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    try:
        with pytest.raises(SystemExit):
            optimize(lambda x: signal.raise_signal(signal.SIGTERM), BOX)
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("optimizer", ["auto", "slsqp", "ga"])
def test_a_callback_is_told_of_every_call(optimizer):
    calls, counts = [], []
    options = {"callback": lambda p: counts.append((p.evaluations, len(calls))), "evaluations": 150}
    optimize(lambda x: calls.append(x) or rosen(x), BOX, optimizer, **options)
    assert all(told == made for told, made in counts)
    assert counts[-1] == (150, 150)


def test_a_callback_that_fails_keeps_the_trials():
    with pytest.warns(UserWarning, match="(?s)callback failed.*KeyError"):
        result = optimize(bowl, BOX, "cma", callback=lambda p: p.evaluations < 20 or {}["typo"])
    assert (result.stop_reason, result.evaluations >= 20) == ("callback", True)


@pytest.mark.parametrize(("row", "most"), [([1, 1], 1), ([1, 2, 1], 7)])
def test_a_linear_constraint_has_columns_with_or_without_the_fixed_numbers(row, most):
    space = {"a": (-5, 5), "depth": 3, "clay": "red", "b": (-5, 5)}

    def run(constraint):
        function = lambda p: bowl(np.array([p["a"], p["b"]]))  # noqa: E731
        return optimize(function, space, "slsqp", evaluations=60, constraints=constraint)

    assert run(LinearConstraint(row, ub=most)).x == pytest.approx([0.5, 0.5], abs=1e-4)
    with pytest.raises(ToolkitError, match="4 columns"):
        run(LinearConstraint([1, 1, 1, 1], ub=most))
