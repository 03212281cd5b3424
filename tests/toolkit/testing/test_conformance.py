import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import toolkit
from toolkit import CategoryScore, TableScore
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.hooks import HOOK_OF_KIND
from toolkit.testing import ConformanceError, check, faults
from toolkit_plugins.models.networks import Linear

ENTRIES = [entry for kind in HOOK_OF_KIND for entry in catalogue.entries(kind).values()]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: f"{entry.kind}-{entry.name}")
def test_every_registered_plugin_conforms(entry):
    assert faults(entry.plugin) == []


@dataclass(frozen=True, kw_only=True)
class Walk(toolkit.PopulationOptimizer):
    name = "walk"
    fault: str = ""

    def start(self, problem, rng):
        self.__dict__["private"] = itertools.count()
        return {"best": np.zeros(len(problem.lower))}

    def ask(self, state, problem, rng):
        rng = {"unseeded": np.random.default_rng(), "global": np.random}.get(self.fault, rng)
        points = state["best"] + rng.normal(0, 0.3, (10, len(problem.lower)))
        if self.fault == "private":
            points += next(self.__dict__.setdefault("private", itertools.count())) / 1e3
        if self.fault == "greedy":
            problem.evaluate(points)
        return points if self.fault == "unbounded" else points.clip(problem.lower, problem.upper)

    def tell(self, state, population, costs):
        return {"best": population[costs.argmax() if self.fault == "upward" else costs.argmin()]}


class WorstCorner(toolkit.Optimizer):
    name = "worst-corner"

    def search(self, search):
        search.propose(np.array([-2.0, -2, 2]))


class WrongGradient(Linear):
    def pullback(self, parameters, X, slopes):
        return -super().pullback(parameters, X, slopes)


class WrongEntropy(Linear):
    def cross_entropy(self, task, shares):
        return lambda parameters: (parameters @ parameters, 2 * parameters)


class WrongCounter(Linear):
    def counter(self, task):
        return lambda population, cuts: super(WrongCounter, self).counter(task)(
            population, cuts + 1
        )


class WrongClassCounter(Linear):
    def class_counter(self, task):
        right = super().class_counter(task)
        return lambda population, cuts: right(population, cuts + 1)


class EventsOnly(Linear):
    targets = frozenset({"event"})

    def errors(self, task):
        raise NotImplementedError


class Peeking(Linear):
    def predict(self, parameters, X):
        return super().predict(parameters, X - X.mean(axis=0))


class Unstorable(toolkit.Learner):
    name = "unstorable"

    def fit(self, task):
        return {"function": np.poly1d(np.polyfit(task.X[:, 0], task.y, 1))}

    def predict(self, state, X):
        return state["function"](X[:, 0])


@pytest.mark.parametrize(
    ("plugin", "fault"),
    [
        (TableScore("x", lambda t: t.misses / t.total), "points the right way"),
        (TableScore("x", lambda t: t.hits, range=(0, 1)), "stays in range"),
        (TableScore("x", lambda t: t.hits / np.max(t.total)), "batch equals one at a time"),
        (toolkit.ErrorScore("x", lambda e: e.mean(abs(e.residuals)), squared=True), "mean_square"),
        (CategoryScore("x", lambda t: t.counts[..., 0, 2], ordered=True), "points the right way"),
        (CategoryScore("x", lambda t: t.hits[..., 0] / t.total), "needs ordered=True"),
        (CategoryScore("x", lambda t: t.hits.sum(-1) / t.counts.sum()), "batch equals one"),
        (TableScore("x", lambda t: t.hits, for_categories=lambda t: -t.total), "the right way"),
        (WrongClassCounter(), "class_counter disagrees"),
        (Walk(fault="unseeded"), "repeats from a seed"),
        (Walk(fault="global"), "global generators"),
        (Walk(fault="private"), "resumes exactly"),
        (Walk(fault="greedy"), "keeps the budget"),
        (Walk(fault="unbounded"), "keeps its bounds"),
        (Walk(fault="upward"), "minimises"),
        (WorstCorner(), "minimises"),
        (toolkit.ErrorScore("x", lambda e: e.mean_square, loss="absolute"), "its loss"),
        (WrongGradient(), "gradient matches"),
        (WrongEntropy(), "cross_entropy disagrees"),
        (WrongCounter(), "counter disagrees"),
        (Peeking(), "each row alone"),
        (Unstorable(), "survives saving"),
        (
            toolkit.DataSource("x", lambda seed: toolkit.Dataset(np.eye(9), np.arange(8)), "."),
            "length",
        ),
    ],
)
def test_a_faulty_plugin_is_caught(plugin, fault):
    with pytest.raises(ConformanceError, match=fault):
        check(plugin)


def test_only_the_declared_targets_are_checked():
    assert faults(EventsOnly()) == []


def test_the_same_optimizer_without_a_fault_passes():
    assert faults(Walk()) == []
