"""A formula for each size, with the skill that such formulas had on rows that they never saw."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from toolkit import Array, Decision, Fit, Result, Task, Threshold, thread_count, thread_map

from ..calibration import expected_rule, logistic_fit
from . import expression
from .evolution import Evolution
from .expression import Functions, Node
from .sample import shrunk_outcomes
from .search import SearchResult, search
from .size_selection import Jackknife, interval, smallest_not_clearly_worse

_FOLDS = 3
_EVENTS_FOR_HALF_SHRINKAGE = 200

Fold = tuple[Array, Array]


class _Point(NamedTuple):
    fit: Fit
    merits: list[Array]
    """Of the held-out forecasts, jackknifed."""
    is_feasible: bool


def fit_front(task: Task, evolution: Evolution) -> Fit:
    """Fit a formula of each size, and choose the smallest that is not clearly worse."""
    folds = replace(task, cv=_FOLDS if task.cv is None else task.cv).folds()
    of_folds, found = _searches(task, evolution, folds)
    result = Result(
        x=np.empty(0),
        value=np.nan,
        evaluations=sum(each.tried for each in [*of_folds, found]),
        stop_reason="time" if task.out_of_time else "generations",
        history=np.empty((0, 2)),
    )
    scorer = _SizeScorer(task, folds, evolution.grammar.functions, result)
    # Where a larger size gave nothing new, the formula is judged by the size that it has.
    places = [found.indices.index(index) for index in found.indices]
    points = thread_map(
        lambda place: scorer.point(
            found.indices[place], [each.indices[place] for each in of_folds]
        ),
        sorted(set(places)),
    )
    candidates = [each for each in points if each.is_feasible] or points
    chosen = candidates[smallest_not_clearly_worse([each.merits for each in candidates])].fit
    sentence = (
        f"Chosen out of fold: size {chosen.about['size']} of at most {evolution.size}, the "
        "smallest formula that was not clearly worse."
    )
    if not chosen.about["size"]:
        sentence = "No predictor was worth its place, so the formula is a constant."
    front = tuple(each.fit for each in points)
    return replace(chosen, result=replace(result, chosen=sentence), front=front)


def _searches(
    task: Task, evolution: Evolution, folds: list[Fold]
) -> tuple[list[SearchResult], SearchResult]:
    started, threads = time.monotonic(), thread_count()

    def search_fold(number: int) -> SearchResult:
        share_of_time = (number // threads + 1) / ((len(folds) - 1) // threads + 2)
        part = replace(
            task.take(folds[number][0]),
            seed=int(task.rng(number).integers(2**32)),
            deadline=started + share_of_time * (task.deadline - started),
            checkpoint=task.checkpoint and task.checkpoint.part(f"fold{number}"),
        )
        return search(part, evolution)

    of_folds = thread_map(search_fold, range(len(folds)))
    # No row scores the last search, so it may start from where the others ended.
    last = replace(task, checkpoint=task.checkpoint and task.checkpoint.part("all"))
    ancestors = [terms for each in of_folds for terms in each.finalists]
    return of_folds, search(last, evolution, ancestors)


class _SizeScorer:
    def __init__(self, task: Task, folds: list[Fold], functions: Functions, result: Result) -> None:
        self._task, self._folds, self._functions, self._result = task, folds, functions, result
        self._tested = np.unique(np.concatenate([test for _, test in folds]))
        self._outcomes = replace(task, groups=task.units()).outcomes(self._tested)
        self._jackknife = Jackknife(self._outcomes)

    def point(self, index: Node, of_folds: list[Node]) -> _Point:
        """Make the fit of `index`, scored by the folds' formulas of the same size."""
        task, tested = self._task, self._tested
        node, values = self._finished(index)
        ordered = np.sort(values)
        forecasts, means, unseen = np.full((3, len(task.y)), np.nan)
        for (train, test), fold_index in zip(self._folds, of_folds, strict=True):
            theirs = self._finished(fold_index)[1]
            forecasts[test] = _decision(task.outcomes(train), theirs[train]).forecast(theirs[test])
            means[test] = theirs[test] if task.is_event else expit(theirs[test])
            unseen[test] = ordered[_ranks(theirs, test)]  # two formulas need not share a scale

        scores = self._jackknife.scores(forecasts[tested])
        about: dict[str, float | str] = {
            "size": expression.size(node),
            **interval(scores, task.objective.fitness.range),
            "formula": expression.as_text(node),
        }
        highest = len(task.target.class_names) - 1
        state = {"expression": node, "odds": _odds(task, values) if highest > 1 else None}
        decision = _decision(task, values) if _has_free_threshold(task) else None
        shown = unseen if task.target.has_decision else values
        fit = Fit(state, self._result, shown, decision, about=about)
        merits = [task.objective.fitness.merit(scores)]
        if task.target.has_decision:  # a table's score is too noisy to be the only judge
            merits.append(-self._jackknife.means((highest * means - task.y)[tested] ** 2))
        return _Point(fit, merits, self._can_meet_requirements(shown[tested]))

    def _finished(self, index: Node) -> tuple[Node, Array]:
        node = ["logistic", index] if self._task.is_event else index
        return node, expression.evaluate(node, self._task.X, self._functions)

    def _can_meet_requirements(self, values: Array) -> bool:
        task = self._outcomes
        if not task.objective.constraints:
            return True
        forecast = task.target.decide(task, values, None).forecast(values)
        return not task.objective.violation(task.summary(forecast))


def _has_free_threshold(task: Task) -> bool:
    return task.is_event and not task.objective.constraints


def _decision(task: Task, values: Array) -> Decision:
    if not _has_free_threshold(task):
        return task.target.decide(task, values, None)
    probabilities = shrunk_outcomes(task.y, values, _EVENTS_FOR_HALF_SHRINKAGE)
    weights = task.relative_weights if task.weights is None else task.weights
    exact = expected_rule(task.objective, values, probabilities, weights).threshold
    rounder = (float(f"{exact:.{digits}g}") for digits in range(2, 18))
    return Threshold(
        next(each for each in rounder if ((values >= each) == (values >= exact)).all())
    )


def _ranks(values: Array, rows: Array) -> Array:
    """Rank some rows. Ties share their middle rank, as their order could leak outcomes."""
    ordered, own = np.sort(values), values[rows]
    return (ordered.searchsorted(own, "left") + ordered.searchsorted(own, "right") - 1) // 2


def _odds(task: Task, index: Array) -> Array:
    """Regress on the index the log-odds of reaching each class but the lowest."""
    classes = range(1, len(task.target.class_names))
    return np.array([logistic_fit(index, task.y >= k, task.relative_weights) for k in classes])


def class_probabilities(odds: Array, index: Array) -> Array:
    reached = np.minimum.accumulate(expit(odds[:, 0] + np.outer(index, odds[:, 1])), axis=1)
    return -np.diff(reached, prepend=1, append=0, axis=1)
