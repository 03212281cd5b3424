import itertools
import random

import numpy as np
import pytest
from deap import algorithms, tools

import toolkit
from toolkit import Choice, Integer, Permutation, Real, ToolkitError
from toolkit.optimization.problem_file import ProblemFile
from toolkit.optimization.programs import fill
from toolkit.optimization.space import Space

WANTED = list("fcadbe")
SPACE = {"x": (-1, 1), "order": Permutation(sorted(WANTED)), "n": Integer(-1, 1)}


def misplaced(p):
    assert type(p["order"]) is list
    return sum(abs(WANTED.index(item) - place) for place, item in enumerate(p["order"]))


def mixed(p):
    return misplaced(p) + p["x"] ** 2 + abs(p["n"])


@pytest.mark.parametrize(
    "items",
    [
        ["a"],
        range(5),
        [(0, 1), (2, 3), (4, 5)],
        [1, "1", None],
        np.eye(3),
        [{"at": np.zeros(2)}, {"at": np.ones(2)}],
    ],
)
def test_any_genes_stand_for_a_point_that_encodes_to_them(items):
    others = {"k": Choice([[1], "b"]), "r": Real(1, 9, log=True), "n": Integer(-2, 2)}
    space = Space({"first": Permutation(items), **others, "second": Permutation([7, 8])})
    drawn = np.random.default_rng(0).uniform(space.lower, space.upper, (30, len(space.lower)))
    snapped = space.snap(drawn)
    assert space.snap(snapped).tobytes() == snapped.tobytes()
    np.testing.assert_allclose(list(map(space.genes, space.params(drawn))), snapped)


@pytest.mark.parametrize("items", ["abc", {1, 2}, [], 5, [1, 2, 1]])
def test_items_that_are_no_list_of_distinct_things_are_refused(items):
    with pytest.raises(ToolkitError, match="Permutation"):
        Permutation(items)


@pytest.mark.parametrize("order", [list("abc"), list("aabcde"), list("abcdez"), 3, set(WANTED)])
def test_a_start_that_is_no_order_of_the_items_is_refused(order):
    with pytest.raises(ToolkitError, match=r"'order'.*each of"):
        toolkit.optimize(mixed, SPACE, start={"order": order})


def test_a_small_space_is_exhausted_without_a_repeat():
    result = toolkit.optimize(lambda p: p["o"][0], {"o": Permutation(range(4))}, evaluations=99)
    tried = result.trials.query("status == 'ok'")["o"]
    assert sorted(map(tuple, tried)) == list(itertools.permutations(range(4)))
    assert result.stop_reason == "exhausted"


def test_it_starts_resumes_and_reports(tmp_path):
    options = {"start": {"order": WANTED[::-1]}, "evaluations": 60, "checkpoint": tmp_path}
    first = toolkit.optimize(mixed, SPACE, **options)
    assert first.trials["order"][0] == WANTED[::-1]
    assert first.trials.equals(toolkit.optimize(mixed, SPACE, **options).trials)
    assert "orders of 6 items" in str(first)
    assert "order" in first.figures["parameters"].axes[1].get_xlabel()


def test_a_study_is_told_an_order_in_any_sequence():
    study = toolkit.Study(SPACE, evaluations=12)
    for form in (list, tuple, np.array, str):
        params = study.ask()
        study.tell(params | {"order": form(params["order"])}, mixed(params))
    assert len(study.result.trials) == 4


def test_a_vectorized_function_gets_a_row_of_items_for_each_point():
    def cost(p):
        return np.array([3, 1, 2, 0])[p["o"]] @ np.arange(4)

    result = toolkit.optimize(cost, {"o": Permutation(range(4))}, vectorized=True)
    assert result.params == {"o": [0, 2, 1, 3]}


def test_a_problem_file_declares_one_and_a_program_gets_it_between_commas(tmp_path):
    path = tmp_path / "problem.toml"
    path.write_text('function = "m:f"\n[parameters]\no = { permutation = [1, 2], start = [2, 1] }')
    problem = ProblemFile(path, {})
    assert problem.bounds == {"o": Permutation([1, 2])}
    assert fill("{o} {o:02d}", problem.start) == "2,1 02,01"


def test_a_toolbox_holds_the_indices_that_the_operators_of_deap_take():
    random.seed(0)
    toolbox = toolkit.FunctionProblem(misplaced, {"order": SPACE["order"]}).toolbox()
    for _ in ("the default", "another"):
        members, _ = algorithms.eaSimple(toolbox.population(n=40), toolbox, 0.6, 0.3, 30, verbose=0)
        assert all(sorted(member) == list(range(6)) for member in members)
        best = tools.selBest(members, 1)[0]
        assert best.fitness.values == (misplaced({"order": ["abcdef"[i] for i in best]}),)
        toolbox.register("mate", tools.cxPartialyMatched)


def test_a_function_that_edits_an_item_does_not_change_later_trials():
    def finish(p):
        p["jobs"][0]["hours"] -= 1
        return sum(job["hours"] for job in p["jobs"])

    jobs = Permutation([{"hours": 2}, {"hours": 3}, {"hours": 4}])
    assert set(toolkit.optimize(finish, {"jobs": jobs}).trials["value"]) == {8}


@pytest.mark.parametrize(
    ("space", "excess"),
    [
        ([Integer(0, 1)] * 40, lambda x: x.sum() - 4),
        ({"o": Permutation(range(10))}, lambda p: -np.diff([p["o"].index(i) for i in range(9)])),
    ],
)
def test_a_study_meets_discrete_constraints_that_random_points_do_not(space, excess):
    study = toolkit.Study(space, evaluations=12, batch=4, constraints=[excess])
    assert all(np.max(excess(study.ask())) <= 0 for _ in range(4))
