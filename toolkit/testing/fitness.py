"""Checks on scores."""

from typing import Any

import numpy as np

from toolkit.core.contingency import Contingency
from toolkit.core.fitness import Fitness
from toolkit.core.residuals import Errors
from toolkit.targets.events import TableScore
from toolkit.targets.numbers import ErrorScore
from toolkit.testing.expecting import expect


def _samples(fitness: Fitness) -> tuple[Any, list[Any]]:
    """A batch of summaries, and the same ones singly."""
    rng = np.random.default_rng(0)
    if isinstance(fitness, TableScore):
        cells = rng.integers(1, 200, (4, 200)) * (rng.random((4, 200)) > 0.15)
        return Contingency(*cells), [Contingency(*column) for column in cells.T]
    observed, weights = rng.uniform(1, 5, 30), rng.uniform(0.5, 2, 30)
    predicted = observed * rng.lognormal(0, 0.3, (20, 30))
    return Errors(observed, predicted, weights), [Errors(observed, p, weights) for p in predicted]


def batch_equals_one_at_a_time(fitness: Fitness) -> None:
    fitness.try_once()
    batch, singles = _samples(fitness)
    together, apart = fitness(batch), [fitness(single) for single in singles]
    expect(np.allclose(together, apart, equal_nan=True), "a value depends on the rest of the batch")


def stays_in_range(fitness: Fitness) -> None:
    values, (low, high) = fitness(_samples(fitness)[0]), fitness.range
    expect(not np.isnan(values).all(), "it is never defined")
    outside = values[(values < low - 1e-9) | (values > high + 1e-9)]
    expect(not len(outside), f"it gave {outside[:1]}, outside its range of {low} to {high}")


def points_the_right_way(fitness: Fitness) -> None:
    good: Contingency | Errors
    bad: Contingency | Errors
    if isinstance(fitness, TableScore):
        good, bad = Contingency(195, 5, 5, 795), Contingency(40, 400, 160, 400)
    else:
        observed, noise = np.linspace(2, 5, 30), np.resize([1.0, -0.5, 0.8], 30)
        good, bad = Errors(observed, observed + noise / 100), Errors(observed, observed + noise)
    expect(
        fitness.merit(fitness(good)) > fitness.merit(fitness(bad)),
        f"a good forecast scores {fitness(good):.3g} and a bad one {fitness(bad):.3g}, "
        f"but greater_is_better is {fitness.greater_is_better}",
    )


def reads_only_what_it_declares(fitness: Fitness) -> None:
    if isinstance(fitness, ErrorScore) and fitness.squared:
        observed = np.full(4, 9.0)
        even, uneven = (Errors(observed, observed + r) for r in ([1, 1, 1, 1], [2, 0, 0, 0]))
        expect(np.isclose(fitness(even), fitness(uneven)), "it is not a function of mean_square")


def ranks_as_its_loss_does(fitness: Fitness) -> None:
    if loss := fitness.implied_loss:
        errors = _samples(fitness)[0]
        rows = loss.rows(errors.predicted, errors.observed)[0] * loss.shares(errors.observed)
        alike = np.array_equal(
            errors.mean(rows).argsort(), (-fitness.merit(fitness(errors))).argsort()
        )
        expect(alike, "it ranks forecasts differently from the loss that it declares")


CHECKS = (
    batch_equals_one_at_a_time,
    stays_in_range,
    points_the_right_way,
    reads_only_what_it_declares,
    ranks_as_its_loss_does,
)
