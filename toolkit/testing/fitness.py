"""Checks on scores."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from toolkit.metrics.category_table import CategoryScore, CategoryTable, as_category_score
from toolkit.metrics.contingency import Contingency, TableScore
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.fractions import Fractions
from toolkit.metrics.quantiles import LEVELS, Quantiles
from toolkit.metrics.residuals import Errors, ErrorScore, ProbabilityScore
from toolkit.testing.expecting import expect


class _Examples(NamedTuple):
    """Summaries of one kind of target."""

    batch: Any
    singles: list[Any]
    """The batch's, one at a time."""
    good: Any
    bad: Any


def _of_events(rng: np.random.Generator) -> _Examples:
    cells = rng.integers(1, 200, (4, 200)) * (rng.random((4, 200)) > 0.15)
    singles = [Contingency(*column) for column in cells.T]
    good, bad = Contingency(195, 5, 5, 795), Contingency(40, 400, 160, 400)
    return _Examples(Contingency(*cells), singles, good, bad)


def _of_classes(rng: np.random.Generator) -> _Examples:
    counts = rng.integers(1, 200, (200, 3, 3)) * (rng.random((200, 3, 3)) > 0.3)
    good = CategoryTable([[590, 5, 1], [8, 290, 4], [2, 5, 95]])
    bad = CategoryTable([[150, 120, 50], [200, 60, 40], [250, 120, 10]])
    return _Examples(CategoryTable(counts), list(map(CategoryTable, counts)), good, bad)


def _of_numbers(rng: np.random.Generator) -> _Examples:
    observed, weights = rng.uniform(1, 5, 30), rng.uniform(0.5, 2, 30)
    predicted = observed * rng.lognormal(0, 0.3, (20, 30))
    singles = [Errors(observed, each, weights) for each in predicted]
    even, noise = np.linspace(2, 5, 30), np.resize([1.0, -0.5, 0.8], 30)
    good, bad = Errors(even, even + noise / 100), Errors(even, even + noise)
    return _Examples(Errors(observed, predicted, weights), singles, good, bad)


def _of_probabilities(rng: np.random.Generator) -> _Examples:
    observed, weights, chances = np.resize([0.0, 1, 0], 30), rng.random(30), rng.random((20, 30))
    singles = [Errors(observed, each, weights) for each in chances]
    good, bad = (Errors(observed, np.abs(observed - off)) for off in (0.1, 0.7))
    return _Examples(Errors(observed, chances, weights), singles, good, bad)


def _of_ranges(rng: np.random.Generator) -> _Examples:
    observed, weights = rng.uniform(1, 5, 30), rng.uniform(0.5, 2, 30)
    spread = LEVELS - 0.5
    predicted = observed[:, np.newaxis] * rng.lognormal(0, 0.3, (20, 30, 1)) + spread
    singles = [Quantiles(observed, each, weights) for each in predicted]
    good, bad = (Quantiles(observed, observed[:, np.newaxis] + spread + off) for off in (0, 2))
    return _Examples(Quantiles(observed, predicted, weights), singles, good, bad)


def _of_fractions(rng: np.random.Generator) -> _Examples:
    said, seen = rng.random((2, 200, 30))
    sums = np.sum([said * seen, said**2, seen**2], axis=-1)
    singles = [Fractions(*column) for column in sums.T]
    return _Examples(Fractions(*sums), singles, Fractions(9, 10, 10), Fractions(1, 10, 10))


_EXAMPLES: dict[object, Callable[[np.random.Generator], _Examples]] = {
    Contingency: _of_events,
    CategoryTable: _of_classes,
    Errors: _of_numbers,
    Quantiles: _of_ranges,
    Fractions: _of_fractions,
}


def _forms(fitness: Fitness) -> Iterator[tuple[Fitness, _Examples]]:
    """The score for each kind of target that it declares a formula for, with examples."""
    forms = [fitness]
    if isinstance(fitness, TableScore) and fitness.for_categories:
        forms.append(as_category_score(fitness))
    for form in forms:
        summary = type(form.trial_batch())
        expect(summary in _EXAMPLES, f"the kit has no examples of {summary.__name__}")
        make = _of_probabilities if isinstance(form, ProbabilityScore) else _EXAMPLES[summary]
        yield form, make(np.random.default_rng(0))


def batch_equals_one_at_a_time(fitness: Fitness) -> None:
    for score, examples in _forms(fitness):
        score.try_once()
        together, apart = score(examples.batch), list(map(score, examples.singles))
        alike = np.allclose(together, apart, equal_nan=True)
        expect(alike, "a value depends on the rest of the batch")


def stays_in_range(fitness: Fitness) -> None:
    for score, examples in _forms(fitness):
        values, (low, high) = score(examples.batch), score.range
        expect(not np.isnan(values).all(), "it is never defined")
        outside = values[(values < low - 1e-9) | (values > high + 1e-9)]
        expect(not len(outside), f"it gave {outside[:1]}, outside its range of {low} to {high}")


def points_the_right_way(fitness: Fitness) -> None:
    for score, examples in _forms(fitness):
        good, bad = score(examples.good), score(examples.bad)
        expect(
            score.merit(good) > score.merit(bad),
            f"a good forecast scores {good:.3g} and a bad one {bad:.3g}, "
            f"but greater_is_better is {score.greater_is_better}",
        )


def declares_if_order_matters(fitness: Fitness) -> None:
    for score, examples in _forms(fitness):
        if isinstance(score, CategoryScore) and not score.ordered:
            table, order = examples.batch, [1, 0, 2]
            shuffled = CategoryTable(table.counts[:, order][:, :, order], order)
            alike = np.allclose(score(table), score(shuffled), equal_nan=True)
            expect(alike, "it depends on the order of the classes, and so needs ordered=True")


def reads_only_what_it_declares(fitness: Fitness) -> None:
    if isinstance(fitness, ErrorScore) and fitness.squared:
        observed = np.full(4, 9.0)
        even, uneven = (Errors(observed, observed + r) for r in ([1, 1, 1, 1], [2, 0, 0, 0]))
        expect(np.isclose(fitness(even), fitness(uneven)), "it is not a function of mean_square")


def ranks_as_its_loss_does(fitness: Fitness) -> None:
    if loss := fitness.implied_loss:
        errors = next(_forms(fitness))[1].batch
        rows = loss.rows(errors.predicted, errors.observed)[0] * loss.shares(errors.observed)
        alike = np.array_equal(
            errors.mean(rows).argsort(), (-fitness.merit(fitness(errors))).argsort()
        )
        expect(alike, "it ranks forecasts differently from the loss that it declares")


CHECKS = (
    batch_equals_one_at_a_time,
    stays_in_range,
    points_the_right_way,
    declares_if_order_matters,
    reads_only_what_it_declares,
    ranks_as_its_loss_does,
)
