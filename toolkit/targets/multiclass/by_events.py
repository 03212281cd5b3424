"""Classes as several yes/no events, so that any learner of events can forecast them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import log_softmax, softmax

from toolkit.arrays import Array, State
from toolkit.model_selection.folds import Fold
from toolkit.models.model import Fit, Model
from toolkit.models.task import Task
from toolkit.search.driver import Result
from toolkit.search.optimizer import Optimizer
from toolkit.targets.binary.target import Event
from toolkit.targets.multiclass.deciding import expected_best
from toolkit.targets.multiclass.order import follows_order

_SUREST = 1e-4
_PULL = 3.0  # toward leaving the probabilities as they are, in rows' worth of evidence


@dataclass(frozen=True)
class ByEvents(Model):
    """The events are "above this class" where classes are in order, and otherwise "this class"."""

    cross_fits = True

    model: Model

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        folds, size, ordered = task.folds(), len(task.target.class_names), follows_order(task)
        events = [task.y > k if ordered else task.y == k for k in range(size - ordered)]
        parts = []
        for number, happened in enumerate(events):
            whole = task.scored_by(Event.default_fitness, 1.0 * happened)
            part = replace(
                whole.with_share_of_time(len(events) - number),
                cv=folds,
                checkpoint=task.checkpoint and task.checkpoint.part(number),
            )
            parts.append(self._train_part(part, optimizer, folds))
        raw = _joined(np.column_stack([values for _, values, _ in parts]), ordered)
        scored, held_out = task.where_known(raw)
        calibration = _calibration(held_out, scored.y.astype(int), scored.relative_weights)
        if task.directions:  # which a calibration across the classes could break
            calibration = {"offsets": np.zeros(size), "power": 1.0}
        state = {"parts": [each for each, _, _ in parts], "ordered": ordered, **calibration}
        results = [result for _, _, result in parts if result]
        decision = expected_best(scored, _calibrated(held_out, state))
        return Fit(state, _together(results, ordered), _calibrated(raw, state), decision)

    def _train_part(
        self, part: Task, optimizer: Optimizer, folds: list[Fold]
    ) -> tuple[State, Array, Result | None]:
        """Where an event is too rare to learn, its probability is its rate."""
        rate = float(np.average(part.y, weights=part.weights))
        taught = [part.target.is_learnable(part.outcomes(train).weighted_y) for train, _ in folds]
        tested = [test for (_, test), ok in zip(folds, taught, strict=True) if ok]
        if not (
            tested and part.target.is_learnable(part.outcomes(np.concatenate(tested)).weighted_y)
        ):
            return {"rate": rate}, np.full(len(part.y), rate), None
        fit = self.model.for_probabilities().train(part, optimizer)
        for (_, test), is_taught in zip(folds, taught, strict=True):
            if not is_taught:
                fit.values[test] = rate
        return {"state": fit.state}, fit.values, fit.result

    def values(self, state: State, X: Array) -> Array:
        chances = [
            self.model.values(part["state"], X)
            if "state" in part
            else np.full(len(X), part["rate"])
            for part in state["parts"]
        ]
        return _calibrated(_joined(np.column_stack(chances), state["ordered"]), state)

    def member_values(self, state: State, X: Array) -> Array:
        """Rows by members by events."""
        return np.stack([self.model.member_values(each, X) for each in _fitted(state)], axis=-1)

    def migrated(self, state: State, migration: Callable[[State], State]) -> State:
        parts = [{"state": migration(e["state"])} if "state" in e else e for e in state["parts"]]
        return state | {"parts": parts}

    def relies_on(self, state: State) -> list[str]:
        names = [name for each in _fitted(state) for name in self.model.relies_on(each)]
        return [self.model.name, *names]


def _fitted(state: State) -> list[State]:
    return [part["state"] for part in state["parts"] if "state" in part]


def _joined(chances: Array, ordered: bool) -> Array:
    """The events' probabilities as the classes'."""
    chances = np.clip(chances, _SUREST, 1 - _SUREST)
    if ordered:
        falling = -np.sort(-chances, axis=1)
        chances = -np.diff(falling, axis=1, prepend=1, append=0) + _SUREST
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _calibrated(probabilities: Array, state: State) -> Array:
    return np.asarray(softmax(state["offsets"] + state["power"] * np.log(probabilities), axis=1))


def _calibration(probabilities: Array, y: Array, weights: Array) -> State:
    """One power for all classes and an offset for each, by the likelihood of held-out rows."""
    logs, size = np.log(probabilities), probabilities.shape[1]
    outcomes, prior = np.eye(size)[y] * weights[:, np.newaxis], np.append(np.zeros(size), 1.0)

    def loss(point: Array) -> tuple[float, Array]:
        calibrated, away = log_softmax(point[:-1] + point[-1] * logs, axis=1), point - prior
        slopes = np.exp(calibrated) * weights[:, np.newaxis] - outcomes
        gradient = np.append(slopes.sum(axis=0), (slopes * logs).sum()) + _PULL * away
        return (_PULL * away @ away / 2 - (outcomes * calibrated).sum()) / len(y), gradient / len(y)

    found = scipy.optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", tol=1e-10).x
    return {"offsets": found[:-1], "power": float(found[-1])}


def _together(results: list[Result], ordered: bool) -> Result:
    if not results:
        return Result(np.empty(0), np.nan, 0, "finished", np.empty((0, 2)))
    names = {name: None for result in results for name in result.weights}
    weights = {name: float(np.mean([r.weights.get(name, 0) for r in results])) for name in names}
    events = "each cut between the classes" if ordered else "each class against the rest"
    is_late = any(result.stop_reason == "time" for result in results)
    return replace(
        results[0],
        evaluations=sum(result.evaluations for result in results),
        stop_reason="time" if is_late else results[0].stop_reason,
        weights=weights,
        chosen=f"Chosen out of fold: a blend for {events}, and then the decision.",
    )
