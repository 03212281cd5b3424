import array
import random

import numpy as np
import pytest
from deap import algorithms, base, tools
from scipy import stats

import toolkit
from toolkit_plugins.operators import cxHaupt, mutHaupt, selHaupt


class Cost(base.Fitness):
    weights = (-1.0,)


class Individual(list):
    def __init__(self, genes, cost):
        super().__init__(genes)
        self.fitness = Cost((cost,))


def test_parents_are_drawn_in_proportion_to_their_rank():
    random.seed(0)
    population = [Individual([place], cost) for place, cost in enumerate([7, -2, 30, 0])]
    counts = np.bincount([parent[0] for parent in selHaupt(population, 5000)])
    assert stats.chisquare(counts, 500 * np.array([2, 4, 1, 3])).pvalue > 0.001


@pytest.mark.parametrize("kind", [list, np.array, lambda genes: array.array("d", genes)])
def test_crossover_blends_one_gene_and_swaps_the_later_ones_in_place(kind):
    random.seed(0)
    for _ in range(20):
        mother, father = kind([0.0] * 5), kind([1.0] * 5)
        first, second = cxHaupt(mother, father)
        assert first is mother
        assert np.add(first, second) == pytest.approx(1)
        assert list(first) == sorted(first)
        assert sum(0 < gene < 1 for gene in first) == 1


def test_mutation_redraws_its_share_of_genes_within_their_bounds():
    random.seed(0)
    mutants = np.array([mutHaupt([9.0, 9.0], [0, 2], [1, 3], 0.3)[0] for _ in range(1000)])
    assert (mutants != 9).mean() == pytest.approx(0.3, abs=0.04)
    assert (set(mutants[:, 0] // 1), set(mutants[:, 1] // 1)) == ({0, 9}, {2, 9})
    with pytest.raises(toolkit.ToolkitError, match="low and up"):
        mutHaupt([0.0] * 3, [0, 0], 1, 0.3)


def haupts_script(problem, seed, size=40, generations=30):
    random.seed(seed)
    toolbox = problem.toolbox()
    toolbox.register("mate", cxHaupt)
    rate = min(1 / len(problem.lower), 0.2)
    toolbox.register("mutate", mutHaupt, low=problem.lower, up=problem.upper, indpb=rate)
    population = toolbox.population(n=size)
    for _ in range(generations):
        scores = toolbox.map(toolbox.evaluate, population)
        for member, values in zip(population, scores, strict=True):
            member.fitness.values = values
        best, *kept = tools.selBest(population, size // 2)
        children = algorithms.varAnd(selHaupt([best, *kept], size // 2), toolbox, 1, 0)
        population = [best, *algorithms.varAnd(kept + children, toolbox, 0, 1)]
    return best.fitness.values[0]


def test_a_plain_script_reaches_the_scores_of_ga():
    hail = toolkit.load_dataset("hail")
    problem = toolkit.TableProblem(toolkit.SkillClassifier("csi", "mlp:hidden=2"), hail.X, hail.y)

    def ga_scores(generations):
        ga = toolkit.configure("optimizer", "ga", population=40, generations=generations)
        return np.array([ga.solve(problem, seed).value for seed in range(10)])

    script, ga = np.array([haupts_script(problem, seed) for seed in range(10)]), ga_scores(30)
    gain = ga.mean() - ga_scores(1).mean()
    assert abs(script.mean() - ga.mean()) < gain / 5
    assert stats.ttest_ind(script, ga).pvalue > 0.01
