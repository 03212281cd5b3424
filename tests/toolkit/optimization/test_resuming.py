from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import rosen

from toolkit import Choice, Integer, Study, ToolkitError, optimize

BOX = [(-5, 5)] * 2
SPACE = {"x": (-5, 5), "n": Integer(1, 9), "kind": Choice(["a", "b"])}
LOG = Path("run/trials.jsonl")


def mixed(p):
    return (p["x"] - 1) ** 2 + abs(p["n"] - 4) + (p["kind"] == "a")


def fragile(x):
    return np.nan if x[0] < 0 else rosen(x)


def two_goals(x):
    return x @ x, (x - 1) @ (x - 1)


def counted(function):
    calls = []
    return calls, lambda params: calls.append(params) or function(params)


@pytest.mark.parametrize(
    ("function", "bounds", "optimizer"),
    [
        (fragile, BOX, "auto"),
        (mixed, SPACE, "auto"),
        (two_goals, BOX, "auto"),
        (fragile, BOX, "differential-evolution"),
        (fragile, BOX, "eaSimple:population=10"),
    ],
)
def test_a_log_cut_anywhere_resumes_to_the_unbroken_result(function, bounds, optimizer):
    calls, function = counted(function)
    run = partial(optimize, function, bounds, optimizer, evaluations=130, checkpoint="run")
    run = partial(run, recheck=False)
    unbroken = run()
    header, *lines = LOG.read_bytes().splitlines(keepends=True)
    assert len(lines) == 130
    for kept in (1, 50, 117, 118, 130):
        LOG.write_bytes(b"".join([header, *lines[:kept], b'{"number": 1, "gen']))
        calls.clear()
        resumed = run()
        assert len(calls) == 130 - kept
        assert resumed.trials.equals(unbroken.trials)
        assert resumed.value == unbroken.value


def test_a_batch_that_finished_out_of_order_resumes():
    run = partial(optimize, rosen, BOX, "ga", evaluations=150, checkpoint="run")
    unbroken = run()
    header, *lines = LOG.read_bytes().splitlines(keepends=True)
    LOG.write_bytes(b"".join([header, *lines[:20], lines[25], lines[22]]))
    assert run().trials.equals(unbroken.trials)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_larger_budget_extends_a_finished_search(noise):
    rng = np.random.default_rng(0)
    calls, function = counted(lambda x: rosen(x) + noise * rng.normal())
    run = partial(optimize, function, BOX, checkpoint="run", recheck=False)
    first, longer = run(evaluations=60), run(evaluations=400)
    assert len(calls) == len(longer.trials) == 400
    assert longer.trials[:60].equals(first.trials)
    assert run(evaluations=400).value == longer.value
    assert len(calls) == 400


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bounds": [(-5, 5), (-5, 6)]}, "the parameter x1 was"),
        ({"seed": 1}, "the seed was 0, and is now 1"),
        ({"maximize": True}, "maximize was False"),
        ({"optimizer": "cma"}, "the optimizer was"),
        ({"constraints": sum}, "constraints was 0"),
        ({"function": lambda x: rosen(x) + 1}, "the function or a constraint has changed"),
    ],
)
def test_another_problem_is_refused_and_the_log_is_kept(change, message):
    call = {"function": rosen, "bounds": BOX, "evaluations": 20, "checkpoint": "run"}
    optimize(**call)
    before = LOG.read_bytes()
    with pytest.raises(ToolkitError, match=message):
        optimize(**call | change)
    assert LOG.read_bytes() == before
    assert optimize(**call | {"function": lambda x: rosen(x)}).evaluations == 20


def test_other_data_behind_the_same_code_is_refused():
    def fit(observed):
        optimize(lambda x: np.abs(x - observed).sum(), BOX, evaluations=20, checkpoint="run")

    fit(np.ones(2))
    with pytest.raises(ToolkitError, match="has changed"):
        fit(np.zeros(2))


def test_a_mended_function_starts_afresh():
    with pytest.raises(ToolkitError, match="All 20 trials failed"):
        optimize(lambda x: x[2], BOX, evaluations=20, checkpoint="run")
    result = optimize(lambda x: x[1], BOX, evaluations=20, checkpoint="run")
    assert "failed" not in set(result.trials["status"])


def test_a_study_makes_the_trials_of_optimize_even_in_a_new_object_each_time():
    for turn in range(60):
        if turn % 7 == 0:
            study = Study(SPACE, evaluations=60, checkpoint="run")
        params = study.ask()
        study.tell(params, mixed(params))
        assert study.result.evaluations == turn + 1
    assert study.finished
    assert study.result.trials.equals(optimize(mixed, SPACE, evaluations=60).trials)
    with pytest.raises(ToolkitError, match="no more trials"):
        study.ask()


@pytest.mark.parametrize("batch", [1, 4])
def test_a_study_takes_several_open_trials_in_any_order(batch):
    study = Study(SPACE, evaluations=120, batch=batch, maximize=True)
    while not study.finished:
        for params in reversed([study.ask() for _ in range(4)]):
            study.tell(params, np.nan if params["n"] == 9 else -mixed(params))
    assert study.result.evaluations == 120
    assert study.result.value == pytest.approx(0, abs=0.01)


def test_a_study_keeps_a_point_of_the_users_own_and_the_settings_that_were_really_used():
    study = Study(SPACE)
    study.tell({"x": 1, "n": 4, "kind": "b"}, 0)
    params = study.ask()
    study.tell(params | {"x": round(params["x"], 1)}, 5)
    assert not study.open
    assert study.result.trials["x"].tolist() == [1, round(params["x"], 1)]
    assert study.result.params == {"x": 1, "n": 4, "kind": "b"}


def test_a_study_says_when_no_point_is_left():
    study = Study({"n": Integer(1, 3)}, evaluations=20, batch=8)
    assert sorted(study.ask()["n"] for _ in range(3)) == [1, 2, 3]
    with pytest.raises(ToolkitError, match="covered the space"):
        study.ask()
