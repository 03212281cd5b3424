import itertools

import numpy as np
import pytest

import toolkit
from toolkit import Choice, Integer, Permutation, ToolkitError
from toolkit_plugins.optimizers.discrete import Discrete
from toolkit_plugins.optimizers.large_scale import LargeScale

ORDER = {"order": Permutation(range(7))}
MIXED = {"x": (-1, 1), **ORDER, "one": Permutation(["a"]), "y": (-1, 1)}
WANTED = np.array([3, 0, 6, 2, 5, 1, 4])


def misplaced(p):
    return np.abs(p["order"] - WANTED).sum() + p.get("x", 0) ** 2


def values(result):
    return result.trials["value"].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_tour_around_a_circle(seed):
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, 14)

    def length(p):
        stops = np.exp(1j * angles[p["order"]])
        return np.abs(stops - np.roll(stops, 1)).sum()

    space = {"order": Permutation(range(14))}
    result = toolkit.optimize(length, space, evaluations=1000, seed=seed)
    assert result.value == pytest.approx(length({"order": angles.argsort()}))


def test_it_packs_a_knapsack_as_well_as_enumeration_does():
    weights, worth = np.random.default_rng(0).uniform(1, 9, (2, 13))
    packings = np.array(list(itertools.product((0, 1), repeat=13)))
    options = {"maximize": True, "constraints": [lambda x: x @ weights - 25], "evaluations": 1500}
    result = toolkit.optimize(lambda x: x @ worth, [Integer(0, 1)] * 13, **options)
    assert result.value == pytest.approx((packings[packings @ weights <= 25] @ worth).max())


def test_an_option_wins_that_is_better_only_once_the_reals_suit_it():
    bottoms = {"a": (0, 1), "b": (4, 0), "c": (-3, 2)}

    def cost(p):
        centre, depth = bottoms[p["kind"]]
        return depth + (p["x"] - centre) ** 2 + (p["y"] + centre) ** 2

    space = {"kind": Choice(list(bottoms)), "x": (-5, 5), "y": (-5, 5)}
    assert toolkit.optimize(cost, space, Discrete(), evaluations=150).value < 1e-10


@pytest.mark.parametrize(
    "space",
    [
        {"n": Integer(1, 2, log=True), "m": Integer(1, 30, log=True), "k": Choice([0, 1, 2])},
        {f"bit{place}": Choice([False, True]) for place in range(8)},
    ],
)
def test_it_reaches_every_point_of_a_small_space(space):
    result = toolkit.optimize(lambda p: sum(p.values()), space, Discrete())
    assert result.stop_reason == "exhausted"


@pytest.mark.parametrize("rounding", [1, 15])
def test_it_solves_an_order_beside_reals_even_if_values_are_rounded(rounding):
    result = toolkit.optimize(lambda p: round(misplaced(p), rounding), MIXED, evaluations=600)
    assert result.value == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    "optimizer",
    ["binary-ga", "cma", "ipop-cma", "slsqp", "differential-evolution", "surrogate", LargeScale()],
)
def test_an_optimizer_of_real_genes_tries_only_orders(optimizer):
    trials = toolkit.optimize(misplaced, MIXED, optimizer, evaluations=60).trials
    assert all(sorted(order) == list(range(7)) for order in trials["order"])


@pytest.mark.parametrize("space", [ORDER, MIXED])
@pytest.mark.parametrize("algorithm", ["ga", "nsga2", "eaSimple", "eaMuPlusLambda"])
def test_the_operators_for_permutations_are_the_default_and_others_change_the_search(
    algorithm, space
):
    def run(options):
        spec = f"{algorithm}:population=20,generations=6{options}"
        result = toolkit.optimize(misplaced, space, spec)
        first = len(space) > 1
        assert all(sorted(m[first : first + 7]) == list(range(7)) for m in result.population)
        return values(result)

    default = run("")
    assert run(",mate=cxOrdered") == default
    assert run(",mate=cxPartialyMatched") != default
    assert run(",mate=cxUniformPartialyMatched,mate.indpb=0.3") != default
    assert run(",mutate=mutShuffleIndexes,mutate.indpb=0.2") != default
    if space is MIXED:
        assert run(",mate=cxBlend,mate.alpha=0.5") != default
    else:
        with pytest.raises(ToolkitError, match=r"would break a permutation.*cxOrdered"):
            run(",mate=cxTwoPoint")


def test_it_anneals_a_likelihood_that_underflows():
    def likelihood(p):
        return 5e-324 * 2 ** (24 - misplaced(p))

    result = toolkit.optimize(likelihood, ORDER, evaluations=800, maximize=True)
    assert result.params["order"] == WANTED.tolist()


def test_two_goals_over_orders_reach_both_ends_of_the_front():
    def distances(p):
        return misplaced(p), misplaced({"order": p["order"][::-1]})

    front = toolkit.optimize(distances, ORDER, evaluations=1500).front
    assert front.values.min(axis=0).tolist() == [0, 0]


def test_hundreds_of_parameters_are_solved_in_a_few_trials_each():
    centre, scales = np.random.default_rng(0).uniform(-4, 4, 250), np.logspace(0, 4, 250)
    result = toolkit.optimize(
        lambda x: scales @ (x - centre) ** 2, [(-5, 5)] * 250, evaluations=600
    )
    np.testing.assert_allclose(result.x, centre, atol=1e-6)


@pytest.mark.parametrize("power", [0.5, 1])
def test_large_scale_solves_a_rotated_valley_whether_smooth_or_sharp(power):
    rng = np.random.default_rng(0)
    axes, centre = np.linalg.qr(rng.normal(size=(10, 10)))[0], rng.uniform(-4, 4, 10)

    def valley(x):
        return (np.square((x - centre) @ axes) @ np.logspace(0, 2 * power, 10)) ** power

    result = toolkit.optimize(valley, [(-5, 5)] * 10, LargeScale(), evaluations=4000)
    np.testing.assert_allclose(result.x, centre, atol=1e-3)
