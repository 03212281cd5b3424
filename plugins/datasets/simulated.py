"""Simulated tables: a stand-in for the radar hail cases, and Stelmach's nine."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from toolkit import Array, Dataset

ROWS = 200
DESCRIPTIONS = {
    1: "linear in 10 independent predictors",
    2: "two linear terms and a product, of independent predictors",
    3: "linear in 10 mildly correlated predictors",
    4: "two linear terms and a product, of mildly correlated predictors",
    5: "linear in 10 strongly correlated predictors, with 5% outliers",
    6: "two linear terms and a product, of strongly correlated predictors, with 5% outliers",
    7: "Friedman's first function, on normal predictors",
    8: "Friedman's second function",
    9: "Friedman's third function, whose noise swamps its signal",
}


def hail_sim(seed: int) -> Dataset:
    """A simulated stand-in, of the same size, for the hail paper's radar cases."""
    rng = np.random.default_rng([seed, 0])
    X = _normal(np.array([[1, 0.5, 0.2], [0.5, 1, 0.3], [0.2, 0.3, 1]]), 21_000, rng)
    a, b, c = X.T
    # The slope and offset give 12% events, and a CSI of 0.50 to the best possible rule.
    truth = expit(1.727 * (a + 0.6 * b + 0.5 * c + 0.4 * a * c - 0.25 * b**2) - 3.632)
    y = (rng.random(len(X)) < truth).astype(int)
    return Dataset(X, y, feature_names=("x1", "x2", "x3"), simulated=True, truth=truth)


def stelmach(number: int, seed: int, rows: int = ROWS) -> Dataset:
    rng = np.random.default_rng([seed, number])
    X, y = (_friedman if number >= 7 else _polynomial)(number, rows, rng)
    names = tuple(f"x{column + 1}" for column in range(X.shape[1]))
    return Dataset(X, y, feature_names=names, simulated=True)


def _polynomial(number: int, rows: int, rng: Generator) -> tuple[Array, Array]:
    covariance = [np.eye(10), _mild_covariance(), _strong_covariance()][(number - 1) // 2]
    X, beta = _normal(covariance, rows, rng), rng.uniform(-1, 1, 10)
    terms = X if number % 2 else np.column_stack([X[:, 0], X[:, 1], X[:, 2] * X[:, 3]])
    y = terms @ beta[: terms.shape[1]] + rng.standard_normal(rows) / 10
    if number >= 5:
        y[rng.choice(rows, rows // 20, replace=False)] *= 5
    return X, y


def _friedman(number: int, rows: int, rng: Generator) -> tuple[Array, Array]:
    noise = rng.standard_normal(rows)
    if number == 7:
        X = rng.standard_normal((rows, 10))
        x1, x2, x3, x4, x5 = X.T[:5]
        return X, 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5 + noise
    X = rng.uniform([0, 40 * np.pi, 0, 1], [100, 560 * np.pi, 1, 11], (rows, 4))
    x1, x2, x3, x4 = X.T
    reactance = x2 * x3 - 1 / (x2 * x4)
    if number == 8:
        return X, np.hypot(x1, reactance) + 3 * noise
    return X, np.arctan(reactance / x1) + noise


def _normal(covariance: Array, rows: int, rng: Generator) -> Array:
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance, rows, method="cholesky")


def _mild_covariance() -> Array:
    return np.eye(10) + 0.4 * (np.eye(10, k=1) + np.eye(10, k=-1))


def _strong_covariance() -> Array:
    upper = np.full((10, 10), 0.5)
    upper[0] = 0.7
    upper[:, 9] = [0.9, 0.9, 0.6, 0.7, 0.6, 0.6, 0.6, 0.6, 0.6, 1]
    upper[3, 8] = 0.6
    return np.eye(10) + np.triu(upper, 1) + np.triu(upper, 1).T
