import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from deap import base, tools
from sklearn.linear_model import LogisticRegression

from toolkit import FunctionProblem, SkillClassifier, ToolkitError, configure, optimize
from toolkit_plugins.optimizers import genetic

BOUNDS = [(-5, 5), (0, 3), (-2, 8)]
STOCK = "ga:generations=40,mate=cxBlend,mate.alpha=0.5"


def bowl(x):
    return float(np.sum((x - [1, 2, 3]) ** 2))


@pytest.mark.parametrize(
    ("spec", "tolerance"),
    [
        ("ga", 1e-4),
        ("binary-ga:bits=12", 0.1),
        ("cma", 1e-12),
        ("auto", 1e-12),
        ("ipop-cma", 1e-12),
        ("slsqp", 1e-12),
        ("differential-evolution", 1e-8),
        ("surrogate:evaluations=60", 0.01),
        (STOCK, 0.01),
        ("ga:generations=40,select=selRoulette,mate=cxTwoPoint", 0.1),
        ("ga:generations=40,select=selTournament,select.tournsize=3", 0.1),
        ("ga:generations=40,mutate=mutPolynomialBounded,mutate.eta=5,mutate.indpb=0.3", 0.1),
        ("binary-ga:mate=cxOnePoint,mutate=mutFlipBit,mutate.indpb=0.05", 0.1),
    ],
)
def test_it_finds_the_bottom_of_a_bowl_within_bounds(spec, tolerance):
    seen = []
    result = optimize(lambda x: seen.append(x) or bowl(x), BOUNDS, spec)
    assert result.value == bowl(result.x) == min(map(bowl, seen)) < tolerance
    assert result.evaluations == len(seen)
    lower, upper = np.transpose(BOUNDS)
    assert (seen >= lower).all()
    assert (seen <= upper).all()


def test_a_stock_function_takes_a_toolbox_slot_as_its_name_does():
    ga = configure("optimizer", "ga", generations=40, mate=partial(tools.cxBlend, alpha=0.5))
    assert isinstance(ga.toolbox, base.Toolbox)
    np.testing.assert_array_equal(optimize(bowl, BOUNDS, ga).x, optimize(bowl, BOUNDS, STOCK).x)


def test_stock_operators_neither_disturb_nor_depend_on_other_users_of_random():
    alone, before = optimize(bowl, BOUNDS, STOCK).x, random.getstate()
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda _: optimize(bowl, BOUNDS, STOCK).x, range(3)))
    np.testing.assert_array_equal(together, [alone] * 3)
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("ga:mate=cxBlend", "mate.alpha"),
        ("ga:mate=cxNone", "cxBlend"),
        ("ga:mate=cxBlend,mate.alfa=1", "mate.alpha"),
        ("ga:population=two", "whole number"),
        ("ga:population=1", "between 4"),
        ("ga:size=3", "population"),
        ("cg", "needs a gradient"),
        ("w2", "member predictions"),
    ],
)
def test_a_wrong_spec_names_the_remedy(spec, message):
    with pytest.raises(ToolkitError, match=message):
        optimize(bowl, BOUNDS, spec)


def test_rank_selection_follows_the_books_formula():
    drawn = genetic.select_by_rank(np.arange(4.0), 40_000, rng=np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(drawn) / 40_000, [0.4, 0.3, 0.2, 0.1], atol=0.01)


def test_crossover_blends_one_gene_and_swaps_the_later_ones():
    zeros, ones = np.zeros((50, 6)), np.ones((50, 6))
    rng = np.random.default_rng(0)
    children = genetic.blend_at_one_gene(zeros, ones, lower=zeros[0], upper=ones[0], rng=rng)
    first, second = np.split(children, 2)
    np.testing.assert_allclose(first + second, 1)
    assert (np.diff(first) >= 0).all()
    assert (((first > 0) & (first < 1)).sum(axis=1) == 1).all()


@pytest.mark.parametrize("rate", [0, 0.05, 0.6, 1])
def test_each_gene_mutates_with_the_same_chance(rate):
    rng, lower, upper = np.random.default_rng(0), np.arange(1.0, 6), np.arange(2.0, 7)
    settings = {"lower": lower, "upper": upper, "rng": rng, "rate": rate}
    flipped = genetic.flip_bits(np.zeros((20_000, 5), np.uint8), **settings)
    np.testing.assert_allclose(flipped.mean(axis=0), rate, atol=0.012)
    redrawn = genetic.redraw_genes(np.zeros((20_000, 5)), **settings)
    np.testing.assert_allclose((redrawn > 0).mean(axis=0), rate, atol=0.012)
    assert ((redrawn == 0) | (redrawn >= lower) & (redrawn < upper)).all()


def test_bits_are_read_as_even_levels_with_both_ends():
    problem = FunctionProblem(sum, [(-1, 6), (0, 0.7)])
    genomes = np.array([[0, 0, 0, 1, 1, 1], [1, 0, 0, 0, 1, 1]], np.uint8)
    genes = configure("optimizer", "binary-ga:bits=3").decode(genomes, problem)
    np.testing.assert_allclose(genes, [[-1, 0.7], [3, 0.3]])


def test_cg_converges_to_logistic_regression(events):
    found = SkillClassifier("csi", "linear", "cg", random_state=0).fit(*events)
    reference = LogisticRegression(C=1e9, tol=1e-9).fit(*events).predict_proba(events[0])
    assert found.result_.stop_reason == "converged"
    np.testing.assert_allclose(found.predict_proba(events[0]), reference, atol=1e-3)


@pytest.mark.parametrize(
    "fitness", ["csi", "sedi", lambda t: -1e6 * (5 * t.misses + t.false_alarms)]
)
def test_auto_fits_any_score_better_than_two_stages(events, fitness):
    auto, cg = (
        SkillClassifier(fitness, "linear", optimizer, random_state=0).fit(*events).score(*events)
        for optimizer in ("auto", "cg")
    )
    assert auto > cg


def test_auto_shrugs_off_gross_outliers(events):
    X, y = events
    spoiled = X.copy()
    spoiled[np.flatnonzero(y == 0)[:8], 0] = np.arange(50, 66, 2)
    auto, cg = (
        SkillClassifier("csi", "linear", optimizer, random_state=0).fit(spoiled, y).score(X, y)
        for optimizer in ("auto", "cg")
    )
    assert auto > cg + 0.1


def test_several_starts_leave_the_first_basin():
    def wells(x):  # the shallow one is in mid-range
        return float(min(1 + 9 * np.sum((x - 0.6) ** 2), 0.5 + 9 * np.sum((x - 0.1) ** 2)))

    found = optimize(wells, [(0, 1), (0, 1)], "auto:starts=9", evaluations=300).trials["value"]
    assert found[:15].min() == pytest.approx(1, abs=0.05)
    assert found[:150].min() == pytest.approx(0.5, abs=1e-3)
