"""Any sequence of calls leaves the trials that a plain list of what happened has."""

import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from toolkit import Integer, Study, ToolkitError, optimize

SPACE = {"x": (0, 10), "y": (0, 10), "n": Integer(1, 4)}
OPTIMIZERS = st.sampled_from(["auto", "slsqp", "ga:population=6", "cma"])
VALUES = st.one_of(st.floats(-9, 9), st.just(math.nan))
PLACES = st.integers(0, 99)
QUICK = settings(max_examples=15, stateful_step_count=25, deadline=None, derandomize=True)


class Killed(BaseException):
    pass


def rows(trials):
    return sorted(map(str, trials[[*SPACE, "value"]].itertuples(index=False, name=None)))


def as_rows(happened):
    return sorted(str((*params.values(), value)) for params, value in happened)


class WithFolder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp(dir=".")
        self.log = Path(self.folder, "trials.jsonl")


class StudyMachine(WithFolder):
    @initialize(optimizer=OPTIMIZERS, batch=st.integers(1, 3))
    def begin(self, optimizer, batch):
        self.options = {"optimizer": optimizer, "batch": batch, "checkpoint": self.folder}
        self.open, self.told, self.history = [], [], []
        self.reopen()

    @rule()
    def reopen(self):
        self.study = Study(SPACE, evaluations=60, maximize=[False], **self.options)

    @rule()
    def ask(self):
        params = self.study.ask()
        assert params not in self.open + [told for told, _ in self.told]
        self.open.append(params)

    @precondition(lambda self: self.open)
    @rule(place=PLACES, value=VALUES)
    def tell(self, place, value):
        self.told.append((self.open.pop(place % len(self.open)), value))
        self.study.tell(*self.told[-1])

    @precondition(lambda self: len(self.open) == 1)
    @rule(value=VALUES)
    def tell_altered(self, value):
        params = self.open.pop()
        self.told.append((params | {"x": params["x"] * 0.99 + 0.003 + len(self.told) / 1e3}, value))
        self.study.tell(*self.told[-1])

    @precondition(lambda self: not self.open)
    @rule(value=VALUES)
    def tell_own(self, value):
        self.told.append(({"x": len(self.told) / 7, "y": 3.25, "n": 2}, value))
        self.study.tell(*self.told[-1], trial="new")

    @precondition(lambda self: self.told and not self.open)
    @rule(place=PLACES, value=VALUES)
    def correct(self, place, value):
        place %= len(self.told)
        self.told[place] = self.told[place][0], value
        self.study.tell(*self.told[place])

    @precondition(lambda self: self.open)
    @rule(
        value=st.sampled_from([(8, 5), "high", None, True, {}, {"value": 1, "constraints": [True]}])
    )
    def tell_a_bad_value(self, value):
        with pytest.raises(ToolkitError):
            self.study.tell(self.open[0], value)

    @rule(params=st.sampled_from([{"x": 1}, {"x": 11, "y": 1, "n": 1}, {"z": 1}, [1, 2, 3]]))
    def tell_bad_settings(self, params):
        with pytest.raises(ToolkitError):
            self.study.tell(params, 1.0)

    @precondition(lambda self: self.history)
    @rule(place=PLACES)
    def cut_the_log(self, place):
        del self.history[place % len(self.history) + 1 :]
        size, self.open, self.told = self.history.pop()
        self.log.write_bytes(self.log.read_bytes()[:size] + b'{"number": 3, "ge')
        self.reopen()

    @invariant()
    def agrees_with_the_list(self):
        self.history.append((self.log.stat().st_size, [*self.open], [*self.told]))
        assert self.study.open == self.open
        if values := [value for _, value in self.told if not math.isnan(value)]:
            result = self.study.result
            assert rows(result.trials) == as_rows(self.told)
            assert result.value == min(values) or result.standard_error is not None


class OptimizeMachine(WithFolder):
    @initialize(optimizer=OPTIMIZERS)
    def begin(self, optimizer):
        self.optimizer, self.budget, self.made = optimizer, 0, []

    @rule(more=st.integers(0, 4), is_cut_short=st.booleans())
    def search(self, more, is_cut_short):
        self.budget = min(max(self.budget + more, 1), 9)  # no trial is kept back for noise
        before = len(self.made)

        def function(p):
            if is_cut_short and len(self.made) == before + 1:
                raise Killed
            fails = before and len(self.made) % 3 == 2
            self.made.append((p, math.nan if fails else (p["x"] - 3) ** 2 + p["y"] + p["n"]))
            return self.made[-1][1]

        options = {"evaluations": self.budget, "checkpoint": self.folder, "recheck": False}
        try:
            result = optimize(function, SPACE, self.optimizer, **options)
        except Killed:
            return
        assert len(self.made) == self.budget
        assert rows(result.trials) == as_rows(self.made)
        assert len({str(params) for params, _ in self.made}) == len(self.made)

    @precondition(lambda self: self.made)
    @rule(place=st.integers(0, 9999))
    def cut_the_log(self, place):
        content = self.log.read_bytes()
        kept = content[: place % len(content)]
        self.log.write_bytes(kept)
        del self.made[max(0, kept.count(b"\n") - 1) :]


TestStudy, TestOptimize = StudyMachine.TestCase, OptimizeMachine.TestCase
TestStudy.settings, TestOptimize.settings = QUICK, settings(QUICK, stateful_step_count=8)
