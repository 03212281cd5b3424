"""Optimizers in plain DEAP, as people write them."""

import array
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deap import algorithms, base, cma, tools

import toolkit
import toolkit.testing

BOUNDS = [(-2, 2)] * 3


def bowl(x):
    return float(np.sum((x - 0.5) ** 2))


def plugin(loop, **declared):
    def search(self, search):
        loop(search.toolbox())

    return type("Plain", (toolkit.Optimizer,), {"name": "plain", "search": search, **declared})()


def individual_class(weight, kind=list):
    fitness = type("Fitness", (base.Fitness,), {"weights": (weight,)})

    class Individual(kind):
        def __init__(self, *genes):
            if kind is list:
                super().__init__(*genes)
            self.fitness = fitness()

    return Individual


def stock(toolbox):
    algorithms.eaMuPlusLambda(
        toolbox.population(n=20), toolbox, 20, 40, 0.6, 0.3, 20, verbose=False
    )


def unbounded_operators(toolbox):
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=1, indpb=0.3)
    algorithms.eaSimple(toolbox.population(n=30), toolbox, 0.7, 0.3, 20, verbose=False)


def by_hand(toolbox):
    population = toolbox.population(n=30)
    for _ in range(21):
        for member in population:
            if not member.fitness.valid:
                member.fitness.values = toolbox.evaluate(member)
        population = algorithms.varAnd(toolbox.select(population, 30), toolbox, 0.7, 0.3)


def strategy(toolbox):
    adaptation = cma.Strategy([0.0] * 3, 1.0, lambda_=12)
    toolbox.register("generate", adaptation.generate, individual_class(-1.0))
    toolbox.register("update", adaptation.update)
    algorithms.eaGenerateUpdate(toolbox, 21, verbose=False)


@pytest.mark.parametrize("loop", [stock, unbounded_operators, by_hand, strategy])
def test_a_plain_loop_conforms_and_is_recorded(loop):
    toolkit.testing.check(plugin(loop))
    problem = toolkit.FunctionProblem(bowl, BOUNDS)
    result = plugin(loop).solve(problem, seed=0)
    assert len(result.logbook) == 21
    assert sum(result.logbook.select("nevals")) == result.evaluations
    assert result.hall_of_fame[0].fitness.values == (result.value,)
    assert result.value == min(result.logbook.select("min")) < 0.05
    assert plugin(loop).solve(problem, seed=1).value != result.value


@pytest.mark.parametrize("weight", [-1.0, 1.0])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_fitness_class_of_either_direction_pursues_the_problems(weight, sign):
    def loop(toolbox):
        population = list(map(individual_class(weight), toolbox.population(n=30)))
        algorithms.eaSimple(population, toolbox, 0.7, 0.3, 15, verbose=False)

    result = toolkit.optimize(lambda x: sign * bowl(x), BOUNDS, plugin(loop), maximize=sign < 0)
    assert abs(result.logbook[-1]["avg"]) < abs(result.logbook[0]["avg"]) / 10


def with_a_penalty(toolbox):
    toolbox.decorate("evaluate", tools.DeltaPenalty(lambda genes: max(map(abs, genes)) < 2, 1e9))
    unbounded_operators(toolbox)


def on_plain_lists(toolbox):
    genes = [0.0] * 3
    for _ in range(100):
        neighbour = [random.gauss(gene, 0.2) for gene in genes]
        genes = min(genes, neighbour, key=toolbox.evaluate)


@pytest.mark.parametrize("loop", [with_a_penalty, on_plain_lists])
def test_a_loop_that_takes_lower_for_better_makes_the_same_search_of_a_maximum(loop):
    least = toolkit.optimize(bowl, BOUNDS, plugin(loop))
    most = toolkit.optimize(lambda x: -bowl(x), BOUNDS, plugin(loop), maximize=True)
    assert list(most.x) == list(least.x)
    assert -most.value == least.value < 0.05


@pytest.mark.parametrize(("keeps_bounds", "expected"), [(True, [2, 0, -2]), (False, [9, 0, -9])])
def test_an_individual_holds_the_genes_that_were_evaluated(keeps_bounds, expected):
    member = individual_class(-1.0, array.array)("d", [9, 0, -9])
    optimizer = plugin(lambda toolbox: toolbox.evaluate(member), keeps_bounds=keeps_bounds)
    result = optimizer.solve(toolkit.FunctionProblem(bowl, BOUNDS))
    assert list(member) == list(result.x) == expected


def test_the_users_function_keeps_its_own_random_numbers_and_may_search_too():
    draws = []

    def function(x):
        draws.append(random.random())
        plugin(stock).configured(evaluations=2).solve(toolkit.FunctionProblem(bowl, BOUNDS))
        return bowl(x)

    random.seed(3)
    result = toolkit.optimize(function, BOUNDS, plugin(stock), evaluations=50)
    own = random.Random(3)
    assert draws == [own.random() for _ in range(50)]
    assert result.params == pytest.approx(
        toolkit.optimize(bowl, BOUNDS, plugin(stock), evaluations=50).params
    )


def test_two_studies_take_turns_without_disturbing_each_other():
    studies = [toolkit.Study(BOUNDS, plugin(stock), evaluations=40) for _ in range(2)]
    while not studies[0].finished:
        for study in studies:
            params = study.ask()
            study.tell(params, bowl(params))
            random.random()
    assert studies[0].result.trials.equals(studies[1].result.trials)


def test_a_front_outlasts_the_generation_that_found_it():
    def goals(x):
        return bowl(x), bowl(-x)

    result = toolkit.optimize(goals, BOUNDS, plugin(stock, finds_fronts=True))
    values = result.trials[["value_0", "value_1"]].to_numpy()
    assert result.front.values.min(axis=0) == pytest.approx(values.min(axis=0))


def evaluate_on_a_thread(toolbox):
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(toolbox.evaluate, toolbox.population(n=2)))


@pytest.mark.parametrize("loop", [evaluate_on_a_thread, lambda box: pickle.dumps(box.evaluate)])
def test_a_pool_is_refused_and_the_generators_are_given_back(loop):
    before = random.getstate()
    with pytest.raises(toolkit.ToolkitError, match="no pool"):
        toolkit.optimize(bowl, BOUNDS, plugin(loop))
    assert random.getstate() == before
