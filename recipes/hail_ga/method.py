"""The paper's method: one start of each approach, on all rows or on one fold."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from toolkit import (
    Array,
    Dataset,
    Fitness,
    SkillClassifier,
    State,
    best_threshold,
    configure,
    sweep,
)
from toolkit.experiment import Fold, fitted_on, rows_of, target_of

TWO_STAGE = "cg"
_CURVE_STEPS = 500


@dataclass(frozen=True)
class Trial:
    hidden: int
    start: int
    fold: int | None
    """None fits and scores all rows, as the paper does."""
    scores: tuple[str, ...]
    direct: str
    seed: int

    def classifier(self, score: Fitness, optimizer: str) -> SkillClassifier:
        seed = int(np.random.default_rng([self.seed, self.start]).integers(2**32))
        return SkillClassifier(score, f"mlp:hidden={self.hidden}", optimizer, random_state=seed)


def score_of(data: Dataset, spec: str) -> Fitness:
    """The score, of the data's classes if it has them."""
    if data.classes:
        return target_of(data).score(spec)
    return configure("fitness", spec).for_two_classes()


def run_trial(shared: tuple[Dataset, Sequence[Fold]], trial: Trial) -> list[State]:
    data, folds = shared
    train, test = (data, None)
    if trial.fold is not None:
        train, test = data.take(folds[trial.fold][0]), rows_of(data, folds[trial.fold][1])

    if data.classes:  # each score has its own decision, and its own use for the classes' order
        fits = [_for_score(trial, score, TWO_STAGE, train, test) for score in trial.scores]
    else:
        fits = _two_stage(trial, train, test)
    # Direct: weights and decision together, on each score in turn.
    return fits + [_for_score(trial, score, trial.direct, train, test) for score in trial.scores]


def _two_stage(trial: Trial, train: Dataset, test: ArrayLike | None) -> list[State]:
    """One network on cross-entropy, then the best threshold for each score."""
    network, record = _fit(trial, trial.scores[0], TWO_STAGE, train)
    outputs, fits = network.event_values(train.X), []
    for score in trial.scores:
        rule = best_threshold(train.y, outputs, score, train.weights)
        fit = record | {"fitness": score, "fit": rule.value, "threshold": rule.threshold}
        if test is None:
            fits.append(fit | {"curve": _curve(train, outputs, score)})
        else:
            fits.append(fit | {"forecast": network.event_values(test) >= rule.threshold})
    return fits


def _for_score(
    trial: Trial, score: str, optimizer: str, train: Dataset, test: ArrayLike | None
) -> State:
    network, fit = _fit(trial, score, optimizer, train)
    if test is None:
        return fit | {"history": network.result_.history}
    return fit | {"forecast": network.predict(test).astype(np.int8)}


def _fit(trial: Trial, score: str, optimizer: str, data: Dataset) -> tuple[SkillClassifier, State]:
    started = time.perf_counter()
    network = fitted_on(trial.classifier(score_of(data, score), optimizer), data)
    return network, {
        "hidden": trial.hidden,
        "fitness": score,
        "optimizer": configure("optimizer", optimizer).name,
        "start": trial.start,
        "fold": trial.fold,
        "fit": network.result_.value,
        "threshold": None if data.classes else network.threshold_,
        "evaluations": network.result_.evaluations,
        "stop_reason": network.result_.stop_reason,
        "seconds": time.perf_counter() - started,
    }


def _curve(data: Dataset, outputs: Array, score: str) -> Array:
    """The score against the threshold, thinned to the best point of each short stretch."""
    thresholds, tables = sweep(data.y, outputs, data.weights)
    fitness = score_of(data, score)
    values, stretches = fitness(tables), (thresholds * _CURVE_STEPS).astype(int)
    order = np.lexsort((-fitness.merit(values), stretches))
    best = order[np.unique(stretches[order], return_index=True)[1]]
    return np.array([thresholds[best], values[best]])
