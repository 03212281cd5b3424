import pickle
import random

import numpy as np
import pytest
from deap import algorithms, base, tools

import toolkit
from toolkit import Checkpoint, FunctionProblem, SkillClassifier, TableProblem, ToolkitError
from toolkit.core.search.driver import undominated

BOUNDS = [(-2, 2)] * 3
STOCK = ["eaSimple", "eaMuPlusLambda", "eaMuCommaLambda"]


def bowl(x):
    return float(x @ x)


def holed(x):
    return np.nan if x[0] < 0 else bowl(x)


def two_bowls(x):
    return bowl(x - [1, 0, 0]), bowl(x + np.array([1, 0, 0]))


@pytest.fixture(autouse=True)
def _seeded():
    before = random.getstate()
    random.seed(0)
    yield
    random.setstate(before)


@pytest.mark.parametrize("wrap", [lambda v: (v,), lambda v: [v], lambda v: np.array([v])])
def test_one_value_in_a_tuple_is_a_plain_fitness(wrap):
    plain = toolkit.optimize(bowl, BOUNDS, "ga:generations=5")
    wrapped = toolkit.optimize(lambda x: wrap(bowl(x)), BOUNDS, "ga:generations=5")
    assert wrapped.value == plain.value
    assert wrapped.front.values.tolist() == [[plain.value]]


@pytest.mark.parametrize("optimizer", ["ga", "cma", "slsqp", "eaSimple"])
def test_a_scalar_optimizer_names_those_that_take_a_tuple(optimizer):
    with pytest.raises(ToolkitError, match=r"one goal.*nsga2, surrogate, eaMuPlusLambda"):
        toolkit.optimize(two_bowls, BOUNDS, optimizer)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: None, "not None"),
        (lambda x: (), "a tuple of numbers"),
        (lambda x: (1.0, x), "a tuple of numbers"),
        (lambda x: 9.0 if x[0] < 0 else (1.0, 2.0), "NaN for each"),
    ],
)
def test_a_wrong_return_value_is_named(function, message):
    with pytest.raises(ToolkitError, match=message):
        toolkit.optimize(function, BOUNDS, "nsga2")


@pytest.mark.parametrize("name", ["ga", "binary-ga", "cma", "nsga2", *STOCK])
def test_a_result_has_deaps_records(name):
    seen = {}
    spec = f"{name}:generations=12,population=20"
    result = toolkit.optimize(lambda x: seen.setdefault(tuple(x), holed(x)), BOUNDS, spec)

    hall = result.hall_of_fame
    assert type(hall) is tools.HallOfFame
    assert hall[0] == result.x.tolist()
    assert [each.fitness.values[0] for each in hall] == np.sort(list(seen.values()))[:10].tolist()

    values = np.array([seen[tuple(each)] for each in result.population])
    assert len(values) == 20
    np.testing.assert_array_equal(
        [each.fitness.values[0] for each in result.population], np.fmin(values, np.inf)
    )

    logbook = result.logbook
    assert logbook.select("gen") == list(range(12))
    assert sum(logbook.select("nevals")) == pytest.approx(result.evaluations - 1, abs=1)
    last = [logbook[-1][key] for key in ("min", "avg", "max")]
    assert last == pytest.approx([np.nanmin(values), np.nanmean(values), np.nanmax(values)])
    assert pickle.loads(pickle.dumps(hall))[0].fitness == hall[0].fitness


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("nsga2:mate.eta=-1", "mate.eta must be at least 0"),
        ("eaSimple:mate.alpha=1", "name the mate operator"),
        ("eaSimple:mate=cxBlend", "mate.alpha"),
        ("eaMuPlusLambda:cxpb=0.9", "more than 1"),
        ("eaMuCommaLambda:offspring=3", "at least 100"),
    ],
)
def test_a_wrong_option_is_refused_before_the_search(spec, message):
    with pytest.raises(ToolkitError, match=message):
        toolkit.configure("optimizer", spec)


def test_undominated_agrees_with_deap():
    costs = np.random.default_rng(0).integers(6, size=(200, 3)).astype(float)
    costs = costs[costs.sum(axis=1) > 4]
    members = FunctionProblem(lambda x: (0, 0, 0), BOUNDS).individuals(costs, costs)
    (first,) = tools.sortNondominated(members, len(members), first_front_only=True)
    assert sorted(map(tuple, costs[undominated(costs)])) == sorted(set(map(tuple, first)))


@pytest.mark.parametrize("name", ["nsga2", "eaMuPlusLambda"])
@pytest.mark.parametrize("undefined", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("goals", [2, 3])
def test_a_front_is_true_and_holds_nothing_undefined(name, undefined, goals):
    def function(x):
        values = (*two_bowls(x), abs(x[0]))[:goals]
        return (undefined, *values[1:]) if x[0] > 0.5 else values

    result = toolkit.optimize(function, BOUNDS, f"{name}:population=24,generations=40")
    front = result.front
    np.testing.assert_array_equal(front.values, [function(x) for x in front.x])
    assert 10 < len(undominated(front.values)) == len(front)
    tried = result.trials.filter(like="value_").dropna().to_numpy()
    assert len(front) == len(undominated(tried))
    assert (front.x[:, 0].min(), front.x[:, 0].max()) == pytest.approx((-1, 0.5), abs=0.15)
    assert np.median(np.abs(front.x[:, 1:])) < 0.1
    assert result.value == function(result.x)
    assert type(result.hall_of_fame) is tools.ParetoFront
    assert sorted(result.hall_of_fame) == sorted(front.x.tolist())


def test_a_problem_that_is_never_defined_has_an_empty_front():
    problem = FunctionProblem(lambda x: (np.nan, 1.0), BOUNDS)
    result = toolkit.configure("optimizer", "nsga2:generations=3").solve(problem)
    assert result.front.values.shape == (0, 2)
    assert not result.hall_of_fame
    assert np.isnan(result.value).all()


def test_a_limit_within_a_generation_loses_no_point():
    seen = []
    result = toolkit.optimize(
        lambda x: seen.append(two_bowls(x)) or seen[-1], BOUNDS, "nsga2:evaluations=137"
    )
    assert result.evaluations == len(seen) == 137
    np.testing.assert_array_equal(result.front.values, np.array(seen)[undominated(np.array(seen))])


def test_a_front_stalls_only_when_it_stops_gaining():
    spec = "nsga2:stall=100,generations=8"
    assert toolkit.optimize(lambda x: (1, 2), BOUNDS, spec).stop_reason == "stall"
    assert toolkit.optimize(two_bowls, BOUNDS, spec).stop_reason == "generations"


@pytest.mark.parametrize(
    ("name", "function"), [("nsga2", two_bowls), ("eaMuPlusLambda", two_bowls), ("ga", bowl)]
)
def test_a_resumed_search_keeps_its_front_and_its_records(name, function, tmp_path):
    def solve(checkpoint=None, **options):
        optimizer = toolkit.configure("optimizer", name, population=12, generations=15, **options)
        return optimizer.solve(FunctionProblem(function, BOUNDS), 3, checkpoint=checkpoint)

    solve(Checkpoint(tmp_path / "run", interval=0), evaluations=70)
    resumed, unbroken = solve(Checkpoint(tmp_path / "run", interval=0)), solve()
    np.testing.assert_array_equal(resumed.front.x, unbroken.front.x)
    assert list(resumed.logbook) == list(unbroken.logbook)
    assert list(resumed.hall_of_fame) == list(unbroken.hall_of_fame)
    assert resumed.population == unbroken.population


@pytest.mark.parametrize("name", STOCK)
@pytest.mark.parametrize("operators", ["", ",mate=cxBlend,mate.alpha=2,select=selRoulette"])
def test_stock_algorithms_keep_bounds_and_leave_random_to_the_function(name, operators):
    seen, drawn = [], []

    def function(x):
        seen.append(x)
        drawn.append(random.random())
        return bowl(x - 3)

    spec = f"{name}:population=20,generations=25{operators}"
    result = toolkit.optimize(function, [(-2, 2), (-2, 2), (1, 1)], spec)
    assert result.value == pytest.approx(6, abs=0.5)
    assert np.abs(seen).max() <= 2
    reference = random.Random(0)
    assert drawn == [reference.random() for _ in drawn]


class Best(base.Fitness):
    weights = (1.0,)


class Genes(list):
    def __init__(self, genes):
        super().__init__(genes)
        self.fitness = Best()


def test_a_plain_script_runs_in_batches_and_its_winner_is_a_model(events, tmp_path):
    problem = TableProblem(SkillClassifier("csi", "mlp:hidden=2"), *events)
    batches, evaluate = [], problem.evaluate
    problem.evaluate = lambda population: batches.append(len(population)) or evaluate(population)
    toolbox, hall = problem.toolbox(), tools.HallOfFame(1)
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    members = [Genes(each) for each in toolbox.population(n=40)]
    _, log = algorithms.eaSimple(members, toolbox, 0.7, 0.3, 15, halloffame=hall, verbose=False)
    assert batches == log.select("nevals")
    assert type(hall[0]) is Genes

    toolkit.save(problem.estimator(hall[0]), tmp_path / "model")
    score = toolkit.load(tmp_path / "model").score(*events)
    assert score == pytest.approx(hall[0].fitness.values[0], abs=0.01)
    assert score > events[1].mean() + 0.1
    with pytest.raises(ToolkitError, match=f"{len(problem.lower)} genes, not 2"):
        problem.estimator([0.0, 1.0])


def test_a_pareto_front_from_a_users_loop_is_a_models_front(events):
    problem = TableProblem(SkillClassifier(["pod", "far"], "linear"), *events)
    toolbox, hall = problem.toolbox(), tools.ParetoFront()
    assert problem.weights == (1, -1)
    members = toolbox.population(n=20)
    algorithms.eaMuPlusLambda(members, toolbox, 20, 40, 0.6, 0.4, 5, halloffame=hall, verbose=False)
    found = sorted({each.fitness.values for each in hall}, reverse=True)
    np.testing.assert_allclose(problem.estimator(hall).front_, found, atol=0.01)


def test_a_decorated_evaluate_is_still_called():
    toolbox = FunctionProblem(bowl, BOUNDS).toolbox()
    toolbox.decorate("evaluate", tools.DeltaPenalty(lambda genes: genes[0] > 0, 99.0))
    members = toolbox.population(n=10)
    expected = [(bowl(np.array(each)) if each[0] > 0 else 99.0,) for each in members]
    assert toolbox.map(toolbox.evaluate, members) == expected


def test_a_model_that_fits_itself_has_no_problem(events):
    with pytest.raises(ToolkitError, match=r"fits itself.*mlp"):
        TableProblem(SkillClassifier(), *events)
