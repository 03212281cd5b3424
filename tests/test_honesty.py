"""A quick seeded part of benchmarks/honesty.py. Its few runs catch only a gross failure."""

import runpy
from pathlib import Path

import pytest
from scipy.stats import binom

HARNESS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "honesty.py"))


def simulate(function, runs, **axes):
    outcomes = HARNESS["simulate"](
        function, HARNESS["cells"](function, sizes=["small"], **axes), runs
    )
    assert not outcomes["failed"].any()
    return outcomes


def assert_rare(failures):
    """No more than a rate of 10% gives in 99 samples of 100."""
    assert failures.count()
    assert failures.sum() <= binom.ppf(0.99, failures.count(), 0.1)


def test_intervals_and_verdicts_hold_where_rows_depend_on_each_other():
    layouts = ["storms", "stations", "grid", "undated-grid"]
    outcomes = simulate("verify", 12, layouts=layouts, targets=["number"], options=["none"])
    assert_rare(1 - outcomes["covers"])
    assert_rare(outcomes["false vs baseline"])
    assert_rare(outcomes["false vs climate"])


def test_noise_earns_no_skill_and_a_signal_keeps_its_own():
    axes = {"layouts": ["storms", "series"], "targets": ["number"], "options": ["groups", "drop"]}
    outcomes = simulate("fit", 3, **axes)
    assert_rare(outcomes["noise has skill"])
    assert_rare(1 - outcomes["agrees with fresh"])
    assert outcomes["skill kept"].mean() > 0.5


def test_a_prediction_interval_holds_its_share_of_fresh_cases():
    outcomes = simulate("fit", 3, layouts=["independent"], targets=["range"], options=["none"])
    assert outcomes["80% holds"].mean() == pytest.approx(0.8, abs=0.06)
