"""From probabilities to a yes/no forecast: a threshold, or a linear rule that clearly beats it."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import expit, logit

from toolkit import (
    Array,
    Contingency,
    CrossFit,
    Fit,
    Learner,
    Objective,
    Rule,
    State,
    Task,
    Threshold,
    best_rule,
    configure,
)

from .networks import Linear

_MOST_ROWS = 20_000
_DRAWS = 1_000
_CONFIDENCE = 0.95
_LEAST_PROBABILITY = 1e-4


def logistic_fit(scores: Array, y: Array, weights: Array) -> Array:
    """Fit the offset and slope that turn scores into log-odds, shrunk lightly toward 0 and 1."""
    design, prior = np.array([np.ones(len(y)), scores]), np.array([0.0, 1.0])

    def loss(coefficients: Array) -> tuple[float, Array]:
        odds, away = coefficients @ design, coefficients - prior
        value = weights @ (np.logaddexp(0, odds) - y * odds) + away @ away / 2
        return value / len(y), (design @ (weights * (expit(odds) - y)) + away) / len(y)

    solution = scipy.optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", tol=1e-9)
    return np.asarray(solution.x)


def expected_rule(
    objective: Objective, values: Array, probabilities: Array, weights: Array
) -> Rule:
    """Find the threshold on `values` with the best expected score.

    Where events are few, the observed score is jagged in the threshold, and its peak is partly
    noise. Counting each row as an event by its probability smooths it.
    """
    shares = np.ravel([probabilities, 1 - probabilities] * weights)
    return best_rule(objective, np.repeat([1, 0], len(values)), np.tile(values, 2), shares)


# The last step for a yes/no forecast: a threshold, or a linear rule that clearly beats it.


def with_threshold(blend: Fit, task: Task) -> Fit:
    """Add the threshold with the best expected score, on recalibrated out-of-fold probabilities."""
    task, values = task.where_known(blend.values)
    if task.objective.constraints:  # which must hold for the observed events
        rule = best_rule(task.objective, task.y, values, task.weights)
    else:
        odds = logit(np.clip(values, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        offset, slope = logistic_fit(odds, task.y, task.relative_weights)
        weights = task.relative_weights if task.weights is None else task.weights
        rule = expected_rule(task.objective, values, expit(offset + slope * odds), weights)
    return replace(blend, decision=Threshold(rule.threshold))


def with_better_rule(blend: Fit, direct: CrossFit, task: Task) -> Fit:
    """Replace the blend's yes/no forecast by the direct rule's, if that is clearly better."""
    assert blend.decision is not None
    scored, probabilities = task.where_known(blend.values)
    margins = direct.columns[:, 0]
    if not _is_clearly_better(margins >= 0, blend.decision.forecast(probabilities), scored):
        chosen = "Direct optimisation did not clearly beat it."
        return replace(blend, result=replace(blend.result, chosen=chosen))
    values = np.full(len(task.y), np.nan)
    values[direct.rows] = margins
    chosen = (
        "Chosen out of fold: a linear rule trained directly on the score, which clearly beat "
        "the blend. The blend still gives the probabilities."
    )
    state = blend.state | {"direct": direct.fits}
    return Fit(state, replace(blend.result, chosen=chosen), values, Threshold(0.0))


@dataclass(frozen=True)
class DirectRule(Learner):
    """A linear rule trained on the score itself, which outliers barely move.

    It predicts the signed distance from the rule's boundary, so that folds can be averaged.
    """

    name = "linear"

    def fit(self, task: Task) -> State:
        optimizer = configure("optimizer", "auto:iterations=12,polish=0")
        problem = Linear().problem(task.sample(_MOST_ROWS, task.rng()))
        genes = optimizer.solve(problem, task.seed, task.deadline).x
        coefficients = np.append(genes[0] - genes[-1], genes[1:-1])
        return {"line": coefficients / (np.linalg.norm(coefficients[1:]) or 1.0)}

    def predict(self, state: State, X: Array) -> Array:
        return Linear().predict(state["line"], X)


def _is_clearly_better(direct: Array, blend: Array, task: Task) -> bool:
    """Test whether the direct forecast has the lower cost in nearly all paired resamples.

    A narrow win is mostly noise, and the direct rule is the one more likely to have overfitted.
    """
    weights = task.relative_weights
    joint = np.bincount((4 * task.y + 2 * direct + blend).astype(int), weights, 8)
    effective_rows = int(len(weights) ** 2 / (weights @ weights))
    draws = task.rng().multinomial(effective_rows, joint / joint.sum(), _DRAWS).reshape(-1, 2, 2, 2)

    def costs(counts: Array) -> Array:
        (negatives, false_alarms), (misses, hits) = counts.transpose(1, 2, 0)
        return np.asarray(task.objective.cost(Contingency(hits, false_alarms, misses, negatives)))

    return bool(np.mean(costs(draws.sum(axis=3)) < costs(draws.sum(axis=2))) >= _CONFIDENCE)
