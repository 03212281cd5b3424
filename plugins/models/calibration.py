"""Calibrating scores into probabilities, and choosing a threshold from those."""

import numpy as np
import scipy
from scipy.special import expit

from toolkit import Array, Objective, Rule, best_rule


def logistic_fit(scores: Array, y: Array, weights: Array) -> Array:
    """Fit the offset and slope that turn scores into log-odds, shrunk lightly toward 0 and 1."""
    design, prior = np.array([np.ones(len(y)), scores]), np.array([0.0, 1.0])

    def loss(coefficients: Array) -> tuple[float, Array]:
        odds, away = coefficients @ design, coefficients - prior
        value = weights @ (np.logaddexp(0, odds) - y * odds) + away @ away / 2
        return value / len(y), (design @ (weights * (expit(odds) - y)) + away) / len(y)

    found = scipy.optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", tol=1e-9)
    return np.asarray(found.x)


def expected_rule(
    objective: Objective, values: Array, probabilities: Array, weights: Array
) -> Rule:
    """Find the threshold on `values` with the best expected score.

    Where events are few, the observed score is jagged in the threshold, and its peak is partly
    noise. Counting each row as an event by its probability smooths it.
    """
    shares = np.ravel([probabilities, 1 - probabilities] * weights)
    return best_rule(objective, np.repeat([1, 0], len(values)), np.tile(values, 2), shares)
