import inspect
import multiprocessing
import pickle
import random
from functools import partial

import numpy as np
import pytest
from deap import algorithms, tools

import toolkit
from toolkit import ToolkitError

BOUNDS = [(-2, 2), (1, 1), (0, 0.5)]
ARGUMENTS = {"alpha": 0.5, "eta": 10, "indpb": 0.3, "mu": 0, "sigma": 0.3, "tournsize": 3}
ARGUMENTS |= {"epsilon": 0.1, "ref_points": tools.uniform_reference_points(2, 11)}
SLOTS = {"sel": "select", "cx": "mate", "mut": "mutate"}
OPERATORS = [
    (slot, name)
    for name, _ in inspect.getmembers(tools, inspect.isfunction)
    for prefix, slot in SLOTS.items()
    if name.startswith(prefix)
]
UNSUITABLE = {"cxOrdered", "cxPartialyMatched", "cxUniformPartialyMatched", "cxMessyOnePoint"}
UNSUITABLE |= {"cxESBlend", "cxESTwoPoint", "cxESTwoPoints", "mutESLogNormal"}
UNSUITABLE |= {"selDoubleTournament", "selTournamentDCD"}


def bowl(x):
    return np.nan if x[0] < -1.5 else x @ x


def two_bowls(x):
    return bowl(x), (x - 1) @ (x - 1)


def with_operator(algorithm, slot, name, generations=6):
    taken = inspect.signature(getattr(tools, name)).parameters
    options = {f"{slot}.{key}": value for key, value in ARGUMENTS.items() if key in taken}
    options |= {slot: name, "generations": generations, "population": 20}
    return toolkit.configure("optimizer", algorithm, **options)


@pytest.mark.filterwarnings("ignore")  # DEAP's own, on old names and on infinite values
@pytest.mark.parametrize(("slot", "name"), OPERATORS)
@pytest.mark.parametrize(
    ("algorithm", "function"), [("eaSimple", bowl), ("ga", bowl), ("eaMuPlusLambda", two_bowls)]
)
def test_every_operator_repeats_by_seed_or_is_refused_by_name(algorithm, function, slot, name):
    def front():
        return toolkit.optimize(function, BOUNDS, with_operator(algorithm, slot, name)).front.x

    if name in UNSUITABLE or (name == "selNSGA3" and function is bowl):
        with pytest.raises(ToolkitError, match=f"DEAP's {name} "):
            front()
        return
    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    first = front()
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before  # noqa: NPY002
    np.random.random()  # noqa: NPY002
    np.testing.assert_array_equal(front(), first)


def test_an_operator_is_refused_as_a_function_too_and_for_too_few_genes():
    with pytest.raises(ToolkitError, match="cxESBlend is for individuals with a `strategy`"):
        toolkit.configure("optimizer", "eaSimple", mate=partial(tools.cxESBlend, alpha=0.5))
    with pytest.raises(ToolkitError, match="cxTwoPoint needs at least two genes"):
        toolkit.optimize(bowl, [(0, 1)], "eaSimple:mate=cxTwoPoint")


@pytest.mark.parametrize("name", ["selRoulette", "selStochasticUniversalSampling"])
def test_proportional_selection_approaches_a_front_whatever_the_sign_of_the_values(name):
    optimizer = with_operator("eaMuPlusLambda", "select", name, generations=60)
    plain = toolkit.optimize(two_bowls, [(-2, 2)] * 4, optimizer).front
    # The true front is the line between the bowls' bottoms, which are 2 apart.
    assert np.median(np.sqrt(plain.values).sum(axis=1)) < 2.2
    lowered = toolkit.optimize(lambda x: np.subtract(two_bowls(x), 100), [(-2, 2)] * 4, optimizer)
    assert np.median(np.sqrt(lowered.front.values + 100).sum(axis=1)) < 2.2


def test_a_pool_of_processes_gives_the_fitness_that_the_toolbox_does(events):
    problems = [
        toolkit.FunctionProblem(lambda x: x @ x, BOUNDS),
        toolkit.TableProblem(toolkit.SkillClassifier("csi", "linear"), *events),
    ]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for problem in problems:
            toolbox = pickle.loads(pickle.dumps(problem.toolbox()))
            toolbox.register("map", pool.map)
            members = toolbox.population(n=8)
            algorithms.eaSimple(members, toolbox, 0.5, 0.2, 2, verbose=False)
            expected = list(map(problem.toolbox().evaluate, members))
            assert [each.fitness.values for each in members] == expected
