"""What surrounds a search: outputs, earlier trials, limits, outages, noise and free workers."""

import heapq
import json
import shutil
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, rosen

import toolkit
from toolkit import Choice, Integer, Study, ToolkitError, optimize
from toolkit.core.search.problem import Plan
from toolkit.optimization.search import FunctionSearch, Settings, open_log, with_budget
from toolkit.optimization.space import Space
from toolkit.optimization.trials import Evaluator
from toolkit.optimization.workers import _make_share, _PoolWorkers

BOX = [(-5, 5)] * 2


def bowl(x):
    return float((x - 1) @ (x - 1))


@dataclass(frozen=True, kw_only=True)
class Greedy(toolkit.Optimizer):
    """Its path depends on all that it is shown."""

    name = "greedy"

    def search(self, search):
        while True:
            known = search.trials()
            centre = known.genes[known.costs.argmin()] if len(known.genes) else np.zeros(2)
            step = search.rng.normal(0, 3 / (1 + len(known.genes) + 2 * len(known.open)), 2)
            search.submit((centre + step).clip(-5, 5))


@pytest.mark.parametrize("vectorized", [False, True])
def test_constraints_come_with_the_cost_and_other_outputs_are_columns(vectorized):
    def simulate(x):
        a, b = x.T
        cost = (a - 1) ** 2 + (b - 1) ** 2
        return {"value": cost, "constraints": [a + b - 1, -9 - a], "stress": 2 * a, "status": "x"}

    run = partial(optimize, simulate, BOX, evaluations=200, vectorized=vectorized, checkpoint="run")
    result, trials = run(), run().trials
    assert result.value == pytest.approx(0.5, abs=1e-5)
    assert trials.equals(result.trials)
    assert trials["stress"].equals(2 * trials["x0"])
    assert np.allclose(trials["constraint_0"], trials["x0"] + trials["x1"] - 1)
    assert set(trials["output_status"]) == {"x"}


def test_an_optimizer_reads_series_that_stay_out_of_the_log():
    class Reader(toolkit.Optimizer):
        name = "reader"

        def search(self, search):
            points = search.rng.random((5, 2))
            search.evaluate(points)
            assert np.array_equal(search.outputs(points, "flow"), np.tile(points, 500))

    calls = []
    simulate = lambda x: calls.append(x) or {"value": bowl(x), "flow": np.tile(x, 500)}  # noqa: E731
    run = partial(optimize, simulate, BOX, Reader(), checkpoint="run", recheck=False)
    run(), run()
    assert len(calls) == 5
    assert "flow" not in Path("run/trials.jsonl").read_text()
    shutil.rmtree("run/arrays")
    assert run().evaluations == len(calls) == 10


def test_an_edited_argument_reaches_no_other_call():
    def edits(p):
        p["x"] += 100
        p["tree"]["depths"].append(1)
        return -len(p["tree"]["depths"])

    space = {"x": (0, 1), "tree": {"depths": []}}
    result = optimize(lambda p: p["x"] + edits(p), space, "ga", evaluations=9, constraints=edits)
    assert result.value == result.params["x"] - 1
    assert space["tree"] == {"depths": []}


@pytest.mark.parametrize("nested", [(1, 9), Integer(1, 9), [{"kind": Choice([1, 2])}]])
def test_a_range_within_a_dict_is_refused(nested):
    with pytest.raises(ToolkitError, match=r"tree\.depth.* would not be searched"):
        optimize(len, {"x": (0, 1), "tree": {"depth": nested}})


def test_an_equality_is_met_within_its_tolerance():
    result = optimize(bowl, BOX, evaluations=200, constraints=LinearConstraint([1, 1], 1, 1))
    assert result.feasible
    assert result.x == pytest.approx([0.5, 0.5], abs=1e-4)


@pytest.mark.parametrize("optimizer", ["slsqp", "ga:population=10", "cma", Greedy()])
def test_earlier_trials_steer_and_use_no_budget(optimizer):
    def needle(x):
        return min(1.0, bowl(x - 3) / 4)

    points = np.random.default_rng(0).normal(4, 0.3, (8, 2))
    earlier = pd.DataFrame(points, columns=["x0", "x1"]).assign(value=list(map(needle, points)))
    calls = []
    counted = lambda x: calls.append(x) or needle(x)  # noqa: E731
    result = optimize(counted, BOX, optimizer, evaluations=60, trials=earlier)
    assert len(calls) == result.evaluations == len(result.trials) - 8 == 60
    assert np.mean([needle(x) < 1 for x in calls]) > 0.3  # by chance, 0.07
    assert result.value <= earlier["value"].min()


def test_a_file_of_trials_serves_another_space():
    def cost(p):
        return {"value": p["x"] + p["n"], "constraints": 0.2 - p["x"], "note": "a"}

    space = {"x": (0, 1), "n": Integer(1, 3), "kind": Choice([1, "b"]), "fixed": 3}
    first = optimize(cost, space, "ga", evaluations=9)
    first.trials.to_csv("earlier.csv")
    with pytest.warns(UserWarning, match="outside the space"):
        study = Study(space | {"x": (0.4, 2)}, trials="earlier.csv")
    kept = first.trials.query("x >= 0.4").reset_index(drop=True)
    assert study.result.trials.reset_index(drop=True)[kept.columns].equals(kept)


@pytest.mark.parametrize("optimizer", ["auto", "ga", "cma", "eaSimple:population=10", Greedy()])
def test_stop_at_and_a_callback_end_any_search(optimizer):
    run = partial(optimize, lambda x: -bowl(x), BOX, optimizer, evaluations=900, maximize=True)
    result = run(stop_at=-0.5)
    assert result.stop_reason == "stop_at"
    assert (result.trials.query("status == 'ok'")["value"] >= -0.5).sum() == 1

    seen = []

    def watch(progress):
        assert progress.value == -bowl(progress.params)
        seen.append((progress.evaluations, len(progress.logbook)))
        if len(seen) == 3:
            raise StopIteration

    result = run(callback=watch)
    assert (result.stop_reason, len(seen)) == ("callback", 3)
    assert seen[-1] == (result.evaluations, len(result.logbook))


def test_an_estimator_is_watched_and_stopped():
    X = np.random.default_rng(0).normal(size=(200, 2))
    seen = []
    options = {"stop_at": 0.8, "callback": seen.append, "random_state": 0}
    fitted = toolkit.SkillClassifier("csi", "linear", "ga", **options).fit(X, X[:, 0] > X[:, 1])
    assert fitted.result_.stop_reason == "stop_at"
    assert [progress.value >= 0.8 for progress in seen][-2:] in ([True], [False, True])


@pytest.mark.parametrize("optimizer", ["slsqp", "ga"])
def test_an_outage_stops_the_search_and_costs_none_of_its_budget(optimizer):
    calls = count()

    def licensed(x):
        if next(calls) >= 6:
            raise OSError("no licence")
        return rosen(x)

    run = partial(optimize, bounds=BOX, optimizer=optimizer, evaluations=150)
    with pytest.warns(UserWarning, match="in a row failed.*no licence"):
        stopped = run(licensed, checkpoint="run")
    assert (stopped.stop_reason, stopped.evaluations) == ("failures", 31)
    with pytest.raises(ToolkitError, match="now fails: OSError: no licence"):
        run(licensed, checkpoint="run")
    assert run(rosen, checkpoint="run").trials.equals(run(rosen).trials)
    assert run(rosen, checkpoint="run").trials.equals(run(rosen).trials)


def test_a_function_that_fails_nearly_everywhere_is_no_outage():
    def narrow(x):
        return bowl(x) / (bowl(x) < 0.1)

    assert optimize(narrow, BOX, "ga", evaluations=200, start=[1.1, 1]).evaluations == 200


@pytest.mark.parametrize("is_whole", [False, True])
def test_resuming_allows_for_noise_and_still_sees_a_change(is_whole):
    rng = np.random.default_rng(0)

    def noisy(x, shift=0):
        value = bowl(x) + rng.normal() + shift
        return round(value) if is_whole else value

    for seed in range(8):
        run = partial(optimize, bounds=BOX, optimizer="cma", evaluations=60, checkpoint=str(seed))
        run(noisy, seed=seed)
        log = Path(f"{seed}/trials.jsonl")
        log.write_text("".join(log.read_text().splitlines(keepends=True)[:50]))
        with pytest.raises(ToolkitError, match=r"has changed.*`start`"):
            run(partial(noisy, shift=50), seed=seed)
        assert run(noisy, seed=seed).standard_error > 0


def test_a_noisy_constraint_is_met_with_a_margin():
    rng = np.random.default_rng(0)
    for seed in range(4):
        limit = lambda x: x @ x - 1 + 0.2 * rng.normal()  # noqa: E731
        result = optimize(np.sum, [(-2, 2)] * 2, "cma", seed, constraints=limit, evaluations=400)
        assert result.feasible
        assert result.x @ result.x <= 1


def test_the_front_is_all_that_no_trial_beats():
    result = optimize(lambda x: (x @ x, bowl(x)), BOX, "nsga2:population=12", evaluations=300)
    values = result.trials[["value_0", "value_1"]].to_numpy()
    is_beaten = [((values <= row).all(axis=1) & (values < row).any(axis=1)).any() for row in values]
    assert result.trials["front"].tolist() == [not beaten for beaten in is_beaten]


class SimulatedPool:
    """Eight workers with log-normal run times, on a clock of its own."""

    workers = 8

    def __init__(self, function):
        self.function, self.rng = function, np.random.default_rng(0)
        self.now = self.busy = 0
        self.running = []

    def submit(self, share):
        seconds = self.rng.lognormal()
        self.busy += seconds
        heapq.heappush(self.running, (self.now + seconds, share))

    def next_finished(self):
        self.now, share = heapq.heappop(self.running)
        return share, self.function(share)


def search_in_parallel(optimizer, asynchronous, evaluations=400, **options):
    evaluator = Evaluator(rosen, Space(BOX))
    pool = SimulatedPool(partial(_make_share, evaluator))
    chosen = with_budget(optimizer, evaluations=evaluations)
    settings = Settings(chosen, asynchronous=asynchronous, **options)
    log, plan = open_log(evaluator, settings, Plan(workers=pool.workers))
    with closing(log):
        search = FunctionSearch(log, _PoolWorkers(evaluator, pool), settings, plan)
        search.resume(recheck=True)
        search.run()
    return search.result(), pool.busy / (pool.workers * pool.now)


@pytest.mark.parametrize("optimizer", ["auto", "slsqp", "cma", Greedy()])
def test_asynchronous_workers_are_kept_busy(optimizer):
    result, busy = search_in_parallel(optimizer, asynchronous=True)
    assert busy > 0.75 > search_in_parallel(optimizer, asynchronous=False)[1]
    assert result.evaluations == 400
    assert not result.trials.query("status == 'ok'").duplicated(["x0", "x1"]).any()


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("optimizer", ["cma", Greedy()])
def test_parallel_trials_resume_from_a_cut_log(optimizer, asynchronous):
    run = partial(search_in_parallel, optimizer, asynchronous, 100, checkpoint="run")
    unbroken, log = run()[0].trials, Path("run/trials.jsonl")
    lines = log.read_text().splitlines(keepends=True)[:54]
    log.write_text("".join(lines))
    resumed = run()[0].trials
    kept = sorted({json.loads(line)["number"] for line in lines[1:]})
    assert len(resumed) == 100
    assert resumed.loc[kept].equals(unbroken.loc[kept])
    assert asynchronous or resumed.equals(unbroken)


@pytest.mark.parametrize("optimizer", [Greedy(), "cma"])
def test_a_study_that_is_reopened_at_every_step_suggests_the_same(optimizer):
    def suggestions(study):
        rng, running, asked = np.random.default_rng(0), [], []
        for step in range(30):
            asked.append(study().ask())
            running.append(asked[-1])
            while len(running) > rng.integers(4):
                x = running.pop(rng.integers(len(running))).round(2)
                study().tell(x, bowl(x))
            if step == 12:
                study().tell(x, 99)
        return asked

    make = partial(Study, BOX, optimizer, evaluations=400, batch=3)
    unbroken = make()
    assert np.array_equal(suggestions(lambda: unbroken), suggestions(partial(make, checkpoint="s")))


@pytest.mark.parametrize("optimizer", ["slsqp", "cma", Greedy()])
def test_a_study_goes_on_from_a_good_point_that_it_is_told(optimizer):
    study = Study(BOX, optimizer, evaluations=40)
    for _ in range(9):
        study.tell(study.ask(), 1.0)
    study.tell([4.5, 4.5], 0.0)
    distances = []
    for _ in range(20):
        x = study.ask()
        study.tell(x, 1.0)
        distances.append(np.abs(x - 4.5).max())
    assert min(distances) < 1


def test_a_told_point_joins_a_studys_population():
    study = Study(BOX, "ga:population=6", evaluations=40)
    study.tell(study.ask(), 1.0)
    study.tell([4.5, 4.5], 0.0)
    for _ in range(12):
        study.tell(study.ask(), 1.0)
    assert [4.5, 4.5] in study.result.population


def test_a_study_suggests_only_what_meets_its_constraints():
    def limits(p):
        return p["a"] - 0.3, (p["kind"] == "x") - 0.5

    space = {"a": (0, 1), "b": (0, 1), "c": (0, 1), "kind": Choice(["x", "y"])}
    whole = {"type": "eq", "fun": lambda p: p["a"] + p["b"] + p["c"] - 1}
    study = Study(space, evaluations=24, batch=3, constraints=[limits, whole])
    while not study.finished:
        for p in [study.ask() for _ in range(3)]:
            assert max(limits(p)) <= 0
            assert p["a"] + p["b"] + p["c"] == pytest.approx(1, abs=1.001e-4)
            study.tell(p, {"value": p["c"] - p["a"], "constraints": [p["b"] - 0.9]})
    assert study.result.evaluations == 24
    assert study.result.value < -0.2


@pytest.mark.parametrize("root", [np.ma.sqrt, np.emath.sqrt])
@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    "returned",
    [
        lambda root: root,
        lambda root: {"value": root},
        lambda root: {"value": 1.0, "constraints": [root - 9]},
    ],
)
def test_a_masked_or_complex_number_is_a_failure(root, vectorized, returned):
    def function(p):
        return returned(root(np.asarray(p["x"])))

    options = {"evaluations": 9, "vectorized": vectorized, "start": {"x": -1}}
    trials = optimize(function, {"x": (-5, 5)}, "ipop-cma", **options).trials
    assert (trials["status"] == "failed").equals(trials["x"] < 0)


@pytest.mark.parametrize("is_file", [False, True])
def test_earlier_trials_count_only_at_their_own_fixed_values(is_file):
    def function(p):
        return p["x"] ** 2 + p["depth"]

    space = {"x": (-1, 1), "cap": Choice([None, 3]), "depth": 0.1, "is_wet": True, "gap": np.nan}
    trials = optimize(function, space, evaluations=6).trials
    trials.to_csv("trials.csv")
    search = partial(optimize, function, evaluations=2, trials="trials.csv" if is_file else trials)
    assert len(search(space).trials) == 8
    assert len(search(space | {"depth": (0, 9)}).trials) == 8
    with pytest.warns(UserWarning, match="6 earlier trials of 6"):
        assert search(space | {"depth": 100}).value >= 100


@pytest.mark.parametrize("digits", [(20, 2), (2, 20), (20, 0)])
def test_a_near_miss_of_a_correction_is_refused_until_its_meaning_is_given(digits):
    study = Study(BOX, evaluations=8)
    first = study.ask()
    study.tell(first.round(digits[0]), -50.0)
    second = study.ask()
    close = first.round(digits[1])
    with pytest.raises(ToolkitError, match=r'trial=0.*trial="new".*trial=1'):
        study.tell(close, 50.0)
    for number in (-1, 7, "old"):
        with pytest.raises(ToolkitError, match="the number of"):
            study.tell(close, 50.0, trial=number)
    with pytest.raises(ToolkitError, match="other settings"):
        study.tell(second, 50.0, trial=0)
    study.tell(close, 50.0, trial=0)
    study.tell(close, 60.0, trial="new")
    np.testing.assert_array_equal(study.open, [second])
    study.tell(close, 70.0, trial=1)
    assert study.result.trials["value"].tolist() == [50, 70, 60]


def test_a_suggestion_that_is_rounded_onto_a_finished_trial_does_not_overwrite_it():
    study = Study({"x": (0, 10)}, "cma", evaluations=99, start={"x": 5.01})
    study.tell({"x": round(study.ask()["x"])}, 1.0)
    while not 0.1 < abs((x := study.ask()["x"]) - 5) < 0.5:
        study.tell({"x": x}, 2.0)
    with pytest.raises(ToolkitError, match="To close the open trial"):
        study.tell({"x": 5}, 3.0)


def test_a_tell_at_an_earlier_trial_is_not_taken_for_a_new_one():
    study = Study({"x": (0, 10)}, trials=[{"x": 2, "value": -40}])
    with pytest.raises(ToolkitError, match="edit it in `trials`"):
        study.tell({"x": 2}, 4)


@pytest.mark.parametrize("options", [{"evaluations": 2}, {"evaluations": 9}, {"stop_at": 9}])
def test_the_luckiest_earlier_value_is_measured_again_on_a_small_budget(options):
    rng = np.random.default_rng(0)
    earlier = pd.DataFrame({"x": rng.random(60), "value": rng.normal(size=60)})
    result = optimize(lambda p: rng.normal(), {"x": (0, 1)}, trials=earlier, **options)
    repeats = result.trials.query("status == 'repeat' and x == @result.params['x']")
    assert result.value == pytest.approx(repeats["value"].mean())
    assert result.evaluations == options.get("evaluations", 30)
    assert 0 < result.standard_error < np.inf


def test_earlier_repeats_keep_their_measurement():
    rng = np.random.default_rng(0)
    first = optimize(lambda x: bowl(x) + rng.normal(), BOX, "cma", evaluations=60)
    again = Study(BOX, trials=first.trials).result
    assert (again.value, again.standard_error) == (first.value, first.standard_error)
    assert optimize(bowl, BOX, evaluations=1, trials=first.trials).value == first.value


def test_an_earlier_failure_does_not_count_whatever_its_value():
    rows = [{"x": 1, "value": 5, "Status": "done"}, {"x": 2, "value": -999, "Status": "FAILED"}]
    assert Study({"x": (0, 9)}, trials=rows).result.value == 5
    with pytest.raises(ToolkitError, match=r"row 3.*'crashed'"):
        Study({"x": (0, 9)}, trials=[*rows, {"x": 3, "value": 0, "Status": "crashed"}])


@pytest.mark.parametrize("key", ["constraint_1", "Constraints", "constraint2"])
def test_a_constraint_under_another_name_is_not_ignored(key):
    with pytest.raises(ToolkitError, match=key):
        optimize(lambda x: {"value": 1, key: 1}, BOX, evaluations=2)
    with pytest.raises(ToolkitError, match=key):
        Study({"x": (0, 9)}, trials=[{"x": 1, "value": 5, key: 1}])


def test_correcting_a_value_keeps_what_was_measured_with_it():
    study = Study({"x": (0, 1)})
    params = study.ask()
    study.tell(params, {"value": 5, "constraints": [2, -1], "note": "cracked"})
    study.tell(params, 4)
    row = study.result.trials.iloc[0]
    assert list(row[["value", "status", "violation", "note"]]) == [4, "infeasible", 2, "cracked"]
    study.tell(params, {"value": 3})
    assert study.result.feasible


def test_outputs_in_a_file_of_trials_keep_their_types():
    Path("trials.csv").write_text("x,value,stress,held,code\n0,1,9.5,True,007\n1,2,,False,12\n")
    trials = Study({"x": (0, 1)}, trials="trials.csv").result.trials
    assert trials["stress"].sum() == 9.5
    assert list(trials["held"]) == [True, False]
    assert list(trials["code"]) == ["007", "12"]


@pytest.mark.parametrize("cell", ["failed", "inf", "T", '"1,234"'])
def test_a_bad_number_in_a_file_of_trials_gets_advice_that_applies(cell):
    Path("trials.csv").write_text(f"x,value\n0,1\n1,{cell}\n")
    with pytest.raises(ToolkitError, match=r"row 3, column 'value'.*Correct the file") as refusal:
        Study({"x": (0, 1)}, trials="trials.csv")
    assert "=" not in str(refusal.value)


@pytest.mark.parametrize(("old", "new"), [(4, 0), (0, 4)])
def test_a_study_is_not_reopened_on_stale_constraints(old, new, tmp_path):
    def reopen(limit):
        return Study({"x": (-5, 5)}, constraints=lambda p: p["x"] - limit, checkpoint=tmp_path)

    reopen(old).tell({"x": 2}, 7)
    with pytest.raises(ToolkitError, match="a constraint has changed"):
        reopen(new)
    assert reopen(old).result.value == 7


@pytest.mark.parametrize("change", [{"depth": 4}, {"clay": "blue"}])
def test_a_tell_at_another_fixed_value_is_refused(change):
    study = Study({"x": (-5, 5), "depth": np.pi, "clay": "red"})
    params = study.ask()
    with pytest.raises(ToolkitError, match="is fixed at"):
        study.tell(params | change, 1)
    study.tell(params | {"depth": 3.14}, 2)
    assert study.result.trials["value"].tolist() == [2]


def test_a_constraint_that_is_nan_is_not_met_by_a_told_or_earlier_trial():
    study = Study(
        {"x": (-5, 5)},
        constraints=lambda p: np.nan if p["x"] < 0 else -1.0,
        trials=[{"x": -1, "value": 0}, {"x": 3, "value": 5}],
    )
    study.tell({"x": -4}, 1)
    assert study.result.params == {"x": 3}


def test_correcting_a_failure_keeps_what_was_measured_with_it():
    study = Study({"x": (0, 1)})
    params = study.ask()
    study.tell(params, {"value": np.nan, "constraints": [2], "note": "cracked"})
    study.tell(params, 4)
    row = study.result.trials.iloc[0]
    assert list(row[["value", "status", "violation", "note"]]) == [4, "infeasible", 2, "cracked"]


def test_trials_with_equal_values_are_all_on_the_front():
    rows = [(0, 2, 1), (1, 1, 2), (2, 2, 2), (3, 2, 1), (4, 1, 2)]
    earlier = pd.DataFrame(rows, columns=["x", "value_0", "value_1"])
    result = optimize(lambda p: (9, 9), {"x": (0, 5)}, evaluations=1, trials=earlier)
    assert result.trials.query("front")["x"].tolist() == [0, 1, 3, 4]
    assert result.front.x.ravel().tolist() == [1, 4, 0, 3]


@pytest.mark.parametrize("in_dict", [False, True])
@pytest.mark.parametrize("pack", [tuple, list, np.array])
def test_vectorized_goals_are_never_read_transposed(pack, in_dict):
    sizes = []

    def goals(x, pack=pack):
        sizes.append(len(x))
        value = pack([x[:, 0], 10 - x[:, 1]])
        return {"value": value} if in_dict else value

    with pytest.raises(ToolkitError, match="a row for each"):
        optimize(goals, BOX, evaluations=40, vectorized=True, optimizer="nsga2")
    assert sizes == [1]

    square = np.array([[1.0, 2.0], [3.0, 4.0]])
    by_rows = Evaluator(partial(goals, pack=np.column_stack), Space(BOX), vectorized=True)
    assert [trial.values for trial in by_rows([0, 1], square)] == [(1, 8), (3, 6)]
    if pack is tuple:
        with pytest.raises(ToolkitError, match="column_stack"):
            list(Evaluator(goals, Space(BOX), vectorized=True)([0, 1], square))


@pytest.mark.parametrize("seed", range(3))
def test_a_late_poor_trial_leaves_a_noisy_study_its_measured_result(seed):
    rng, study = np.random.default_rng(seed), Study(BOX, evaluations=60, seed=seed)
    while not study.finished:
        x = study.ask()
        limit = x[0] + rng.normal(0, 0.3)
        study.tell(x, {"value": bowl(x) + rng.normal(), "constraints": [limit]})
    before = study.result
    study.tell(np.array([-5.0, -5.0]), {"value": 72, "constraints": [-5]}, trial="new")
    after = study.result
    assert np.array_equal(after.x, before.x)
    assert (after.value, after.standard_error) == (before.value, before.standard_error)


@pytest.mark.parametrize("optimizer", ["cma", "ga"])
def test_noise_is_measured_when_one_generation_would_spend_the_budget(optimizer):
    rng = np.random.default_rng(0)
    result = optimize(lambda x: x @ x + rng.normal(), [(-1, 1)] * 2, optimizer, evaluations=30)
    repeats = result.trials.query("status == 'repeat'")
    assert len(result.trials) == 30
    assert result.value == pytest.approx(repeats["value"].mean())


def test_a_correction_at_repeated_settings_must_say_which_trial():
    study = Study({"x": (0, 1)})
    for x, value in [(0.2, 0.1), (0.2, 70), (0.8, 10)]:
        study.tell({"x": x}, value, trial="new")
    with pytest.raises(ToolkitError, match=r"trial=1 \(now 70.0\) or trial=0 \(now 0.1\)"):
        study.tell({"x": 0.2}, 71)
    study.tell({"x": 0.2}, 71, trial=0)
    assert study.result.trials["value"].tolist() == [71, 70, 10]


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"constraints": lambda x: 1}, {"trials": "no.csv"}]
)
def test_a_refused_reopening_leaves_the_study_working(change, tmp_path):
    reopen = partial(Study, BOX, constraints=lambda x: -1, checkpoint=tmp_path)
    study = reopen()
    study.tell(study.ask(), 2)
    waiting = study.ask()
    with pytest.raises(ToolkitError):
        reopen(**change)
    with pytest.raises(ToolkitError, match="already running"):
        optimize(bowl, BOX, checkpoint=tmp_path)
    study.tell(waiting, 1)
    assert reopen().result.trials["value"].tolist() == [2, 1]
    with pytest.raises(ToolkitError, match="newer Study"):
        study.ask()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "^The value must be a number .* NaN marks a failed trial"),
        ((1, 2), "^There must always be as many values: there were 1, and then 2"),
        (1, "constraints with the value: there were 1, and then 0"),
    ],
)
def test_a_refused_tell_speaks_only_of_what_was_told(value, message):
    study = Study(BOX, constraints=[lambda x: -1])
    study.tell(study.ask(), {"value": 2, "constraints": [-1]})
    with pytest.raises(ToolkitError, match=message):
        study.tell(study.ask(), value)
