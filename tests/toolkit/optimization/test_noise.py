"""Means, errors and limits where trials at one point differ. All noise here is simulated."""

from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from toolkit import Integer, Study, optimize

BOX, LINE = [(-5, 5)] * 2, {"x": (0, 9)}


def noisy_bowl(seed):
    rng = np.random.default_rng(seed)
    return lambda x: x @ x + rng.normal()


@pytest.mark.parametrize("sign", [1, -1])
def test_stop_at_is_reached_by_the_mean_and_not_by_luck(sign):
    for seed in range(6):
        function = noisy_bowl(seed)
        options = {"evaluations": 600, "maximize": sign < 0}
        run = partial(optimize, lambda x, f=function: sign * f(x), BOX, "cma", seed, **options)
        reached, missed = run(stop_at=sign * 1.5), run(stop_at=sign * -1)
        assert reached.stop_reason == "stop_at"
        assert max(reached.x @ reached.x, sign * reached.value) < 1.5
        assert (missed.stop_reason, missed.evaluations) == ("evaluations", 600)
        assert missed.standard_error < 0.3


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        ("cma", {"stop_at": 1.0, "evaluations": 300}),
        ("cma", {"stop_at": -0.5, "evaluations": 120}),
        ("ga:population=10,generations=9", {}),
        ("ga:population=10,generations=9", {"constraints": lambda x: x[0] - 1}),
    ],
)
def test_resuming_a_finished_noisy_search_adds_nothing(optimizer, options):
    for seed in range(3):
        options |= {"checkpoint": str(seed), "recheck": False, "seed": seed}
        run = partial(optimize, noisy_bowl(seed), BOX, optimizer, **options)
        first, again = run(), run()
        assert again.trials.equals(first.trials)
        assert (again.value, again.stop_reason) == (first.value, first.stop_reason)


def test_a_search_that_is_cut_while_it_confirms_goes_the_same_way():
    def run(calls):
        noises = np.random.default_rng(0).normal(size=200)
        function = lambda x: x @ x + noises[next(calls)]  # noqa: E731
        options = {"evaluations": 200, "stop_at": 0.3, "checkpoint": "run", "recheck": False}
        return optimize(function, BOX, "cma", **options).trials

    unbroken, log = run(count()), Path("run/trials.jsonl")
    header, *lines = log.read_text().splitlines(keepends=True)
    for kept in unbroken.query("status == 'repeat'").index[::3]:
        log.write_text("".join([header, *lines[:kept]]))
        assert run(count(kept)).equals(unbroken)


@pytest.mark.parametrize("evaluations", [2, 3, 5])
def test_the_error_of_very_few_repeats_covers_the_truth(evaluations):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        earlier = pd.DataFrame({"x": rng.random(12), "value": rng.normal(size=12)})
        options = {"evaluations": evaluations, "trials": earlier}
        result = optimize(lambda p: rng.normal(), LINE, "ga", **options)
        covered += abs(result.value) < 1.96 * result.standard_error
    assert covered >= 52  # 57 are expected


def test_a_failed_repeat_does_not_rule_noise_out():
    function, seen = noisy_bowl(0), []

    def flaky(x):
        seen.append(x.tobytes())
        return np.nan if seen.count(x.tobytes()) == 2 else function(x)

    assert optimize(flaky, BOX, "cma", evaluations=100).standard_error > 0


def test_replicates_count_by_their_mean_for_every_goal():
    study = Study(LINE)
    for x, values in [(1, (0, 0)), (1, (8, 9)), (2, (1, 3)), (2, (2, 1)), (2, (3, 2))]:
        study.tell({"x": x}, values, trial="new")
    result = study.result
    assert (result.params, result.value, len(result.front)) == ({"x": 2}, (2, 2), 1)
    _, high = stats.t.interval(0.95, 2, scale=stats.sem([1, 2, 3]))
    assert 1.96 * np.array(result.standard_error) == pytest.approx([high, high])


def test_a_search_goes_on_from_the_best_mean_and_not_from_a_lucky_replicate():
    earlier = [{"x": x, "value": value} for x, value in [(1, -9), (1, 29), (8, 2)]]
    seen = []
    options = {"evaluations": 4, "trials": earlier, "callback": seen.append}
    trials = optimize(lambda p: 5.0, LINE, "slsqp", **options).trials
    assert trials["x"][0] == pytest.approx(8, abs=0.5)
    assert {progress.value for progress in seen} == {2}


def test_a_best_trial_that_was_never_measured_says_so():
    study = Study(LINE, trials=[{"x": x, "value": v} for x, v in [(1, 5), (1, 6), (8, 2)]])
    assert study.result.standard_error > 0
    assert "likely lucky" in repr(study.result)


def test_a_grid_that_is_tried_whole_is_still_checked_for_noise():
    result = optimize(noisy_bowl(0), [Integer(-1, 1)] * 2, evaluations=100)
    assert (result.stop_reason, result.evaluations) == ("exhausted", 19)
    assert result.standard_error > 0


@pytest.mark.parametrize("batch", [1, 4])
def test_a_study_measures_its_choice_and_a_later_replicate_joins_the_mean(batch):
    study, function = Study(BOX, "cma", evaluations=48, batch=batch), noisy_bowl(0)
    while not study.finished:
        for x in [study.ask() for _ in range(batch)]:
            study.tell(x, function(x))
    best = study.result.x
    fresh = study.result.trials.query("status == 'repeat' and x0 == @best[0]")["value"]
    assert len(fresh) >= 3
    study.tell(best, 2.0, trial="new")
    assert study.result.value == pytest.approx(np.mean([*fresh, 2.0]))
