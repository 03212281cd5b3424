import numpy as np
import pytest

from toolkit import Problem, ToolkitError, configure, optimize, thread_map
from toolkit.core.threads import thread_count, using_threads

BOUNDS = [(-1, 1)] * 2


def bowl(x):
    return float(x @ x)


@pytest.mark.parametrize(
    ("options", "reason", "evaluations"),
    [
        ("evaluations=137", "evaluations", 137),
        ("seconds=0", "time", 1),
        ("stall=50", "stall", 51 + 5),
        ("generations=1", "generations", 100 + 10),
    ],
)
def test_each_limit_states_its_reason(options, reason, evaluations):
    result = optimize(lambda x: 1.0, BOUNDS, f"ga:{options}")
    # Whole numbers repeat by chance, so up to a tenth more trials check for noise.
    assert (result.stop_reason, result.evaluations) == (reason, evaluations)


def test_a_plateau_without_skill_is_not_a_stall():
    class Flat(Problem):
        lower, upper, plateau, batch = np.zeros(2), np.ones(2), 0.0, 100

        def evaluate(self, population):
            return np.zeros(len(population))

    ga = configure("optimizer", "ga:stall=10,generations=5")
    assert ga.solve(Flat()).stop_reason == "generations"


@pytest.mark.parametrize("optimizer", ["ga:generations=30", "cma:generations=30"])
def test_undefined_values_rank_last(optimizer):
    result = optimize(lambda x: bowl(x) if x[0] > 0.5 else np.nan, BOUNDS, optimizer)
    assert result.value == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    "name",
    ["auto", "cma", "ga", "binary-ga", "nsga2", "eaSimple", "ipop-cma", "slsqp", "surrogate"],
)
def test_a_stated_budget_is_spent(name):
    evaluations = {"cma": 20_000, "binary-ga": 9_000, "eaSimple": 9_000}.get(name, 300)
    result = optimize(bowl, BOUNDS * 2, f"{name}:evaluations={evaluations}")
    assert (result.stop_reason, result.evaluations) == ("evaluations", evaluations)


def test_generations_that_are_stated_still_limit_a_budget():
    result = optimize(bowl, BOUNDS, "ga:generations=1000,population=4", evaluations=100_000)
    assert result.stop_reason == "generations"


@pytest.mark.parametrize("spec", ["ga:mutation=0", "eaSimple:cxpb=0,mutpb=0"])
def test_a_population_that_cannot_change_does_not_wait_for_its_budget(spec):
    assert optimize(bowl, BOUNDS, spec, evaluations=10**9).stop_reason == "converged"


@pytest.mark.parametrize("bounds", [[(1, 0)], [(0, np.inf)], [1, 2, 3], []])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(ToolkitError, match="bound"):
        optimize(bowl, bounds)


def test_threads_keep_order_and_do_not_multiply():
    with using_threads(2):
        assert thread_map(lambda n: (n, thread_count()), range(9)) == [(n, 1) for n in range(9)]
        with pytest.raises(ZeroDivisionError):
            thread_map(lambda n: 1 / (n - 5), range(9))
