"""The checks of the conformance kit, for each kind of plugin."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
from click.testing import CliRunner
from scipy.optimize import approx_fprime

from toolkit.core.arrays import Array
from toolkit.core.fitness.contingency import Contingency, TableScore
from toolkit.core.fitness.residuals import Errors, ErrorScore, ProbabilityScore
from toolkit.core.fitness.scores import Fitness
from toolkit.core.models.model import Model
from toolkit.core.models.parametric import ModelProblem, ParametricModel, WeightedMean
from toolkit.core.models.target import plain_counter
from toolkit.core.models.task import Task
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.search.driver import Result
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Problem
from toolkit.data.datasets import DataSource, load_dataset
from toolkit.data.distributions import LEVELS, Quantiles
from toolkit.data.grids.windows import Fractions
from toolkit.forecasting.estimators import EnsembleRegressor, SkillClassifier
from toolkit.forecasting.fit import fit
from toolkit.forecasting.folds import held_out_folds
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.model_file import FORMAT, load, save
from toolkit.forecasting.verify import verify
from toolkit.optimization.problems import FunctionProblem
from toolkit.targets.class_columns import Labels
from toolkit.targets.classes import Categories
from toolkit.targets.distribution import Distribution
from toolkit.targets.event import Event
from toolkit.targets.target import Number, Target
from toolkit.verification.category_scores import CategoryScore, CategoryTable, as_category_score


class ConformanceError(AssertionError):
    """A plugin does not do what the toolkit assumes of it."""


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise ConformanceError(fault)


TARGETS: dict[str, tuple[Target, Callable[[Array], Array]]] = {
    Event.name: (Event(), lambda signal: 1.0 * (signal > 0.4)),
    Number.name: (Number(), lambda signal: signal),
    Distribution.name: (Distribution(), lambda signal: signal),
    Categories.name: (
        Categories(Labels((0, 1, 2), ordered=True)),
        lambda signal: 1.0 * np.digitize(signal, [0, 0.8]),
    ),
}
"""For each kind, a target and how its observations follow from a signal."""


def task_of(kind: str, weighted: bool = False) -> Task:
    """Three columns, each a noisy view of the target, so that they can also be blended."""
    expect(kind in TARGETS, f"the kit knows no target of the kind {kind!r}")
    (target, observe), rng = TARGETS[kind], np.random.default_rng(0)
    signal = rng.normal(size=120)
    X = np.asfortranarray(signal[:, np.newaxis] + rng.normal(size=(120, 3)) * [0.4, 0.6, 0.9])
    objective = target.objective(target.default_fitness)
    weights = rng.uniform(0.5, 2, len(X)) if weighted else None
    return Task(X, observe(signal), objective, weights, names=("a", "b", "c"), target=target)


# Scores


class _Examples(NamedTuple):
    """Summaries of one kind of target."""

    batch: Any
    singles: list[Any]
    """The batch's, one at a time."""
    good: Any
    bad: Any


def _event_examples(rng: np.random.Generator) -> _Examples:
    cells = rng.integers(1, 200, (4, 200)) * (rng.random((4, 200)) > 0.15)
    singles = [Contingency(*column) for column in cells.T]
    good, bad = Contingency(195, 5, 5, 795), Contingency(40, 400, 160, 400)
    return _Examples(Contingency(*cells), singles, good, bad)


def _class_examples(rng: np.random.Generator) -> _Examples:
    counts = rng.integers(1, 200, (200, 3, 3)) * (rng.random((200, 3, 3)) > 0.3)
    good = CategoryTable([[590, 5, 1], [8, 290, 4], [2, 5, 95]])
    bad = CategoryTable([[150, 120, 50], [200, 60, 40], [250, 120, 10]])
    return _Examples(CategoryTable(counts), list(map(CategoryTable, counts)), good, bad)


def _number_examples(rng: np.random.Generator) -> _Examples:
    observed, weights = rng.uniform(1, 5, 30), rng.uniform(0.5, 2, 30)
    predicted = observed * rng.lognormal(0, 0.3, (20, 30))
    singles = [Errors(observed, forecast, weights) for forecast in predicted]
    even, noise = np.linspace(2, 5, 30), np.resize([1.0, -0.5, 0.8], 30)
    good, bad = Errors(even, even + noise / 100), Errors(even, even + noise)
    return _Examples(Errors(observed, predicted, weights), singles, good, bad)


def _probability_examples(rng: np.random.Generator) -> _Examples:
    observed, weights, chances = np.resize([0.0, 1, 0], 30), rng.random(30), rng.random((20, 30))
    singles = [Errors(observed, forecast, weights) for forecast in chances]
    good, bad = (Errors(observed, np.abs(observed - off)) for off in (0.1, 0.7))
    return _Examples(Errors(observed, chances, weights), singles, good, bad)


def _quantile_examples(rng: np.random.Generator) -> _Examples:
    observed, weights = rng.uniform(1, 5, 30), rng.uniform(0.5, 2, 30)
    spread = LEVELS - 0.5
    predicted = observed[:, np.newaxis] * rng.lognormal(0, 0.3, (20, 30, 1)) + spread
    singles = [Quantiles(observed, forecast, weights) for forecast in predicted]
    good, bad = (Quantiles(observed, observed[:, np.newaxis] + spread + off) for off in (0, 2))
    return _Examples(Quantiles(observed, predicted, weights), singles, good, bad)


def _fraction_examples(rng: np.random.Generator) -> _Examples:
    forecast, seen = rng.random((2, 200, 30))
    sums = np.sum([forecast * seen, forecast**2, seen**2], axis=-1)
    singles = [Fractions(*column) for column in sums.T]
    return _Examples(Fractions(*sums), singles, Fractions(9, 10, 10), Fractions(1, 10, 10))


_EXAMPLES: dict[object, Callable[[np.random.Generator], _Examples]] = {
    Contingency: _event_examples,
    CategoryTable: _class_examples,
    Errors: _number_examples,
    Quantiles: _quantile_examples,
    Fractions: _fraction_examples,
}


def _forms(fitness: Fitness) -> Iterator[tuple[Fitness, _Examples]]:
    """The score for each kind of target that it declares a formula for, with examples."""
    forms = [fitness]
    if isinstance(fitness, TableScore) and fitness.for_categories:
        forms.append(as_category_score(fitness))
    for form in forms:
        summary = type(form.trial_batch())
        expect(summary in _EXAMPLES, f"the kit has no examples of {summary.__name__}")
        make = _probability_examples if isinstance(form, ProbabilityScore) else _EXAMPLES[summary]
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


FITNESS_CHECKS = (
    batch_equals_one_at_a_time,
    stays_in_range,
    points_the_right_way,
    declares_if_order_matters,
    reads_only_what_it_declares,
    ranks_as_its_loss_does,
)


# Models


def _task_for(model: Model, kind: str, weighted: bool = False) -> Task:
    """Make the kit's task. A model that names its columns gets just those, with positive values."""
    task, names = task_of(kind, weighted), model.named_columns
    if not names:
        return task
    X = np.exp(task.X / 2).take(range(len(names)), axis=1, mode="wrap")
    return replace(task, X=np.asfortranarray(X), names=names)


def _fitted(model: Model, kind: str) -> tuple[Forecaster, Array]:
    task = _task_for(model, kind)
    optimizer = "ga:population=12,generations=5" if isinstance(model, ParametricModel) else "auto"
    estimator_class = SkillClassifier if task.target.has_decision else EnsembleRegressor
    estimator = estimator_class(task.objective.fitness, model, optimizer, cv=2, random_state=0)
    return estimator.fit(task.X, task.y).forecaster_, task.X


def _values(forecaster: Forecaster, X: Array) -> Array:
    return forecaster.predict(X) if forecaster.labels is None else forecaster.values(X)


def _population(model: ParametricModel) -> Array:
    lower, upper = model.bounds(_task_for(model, Number.name).X.shape[1])
    return np.random.default_rng(0).uniform(lower, upper, (8, len(lower)))


def model_repeats_from_a_seed(model: Model) -> None:
    for kind in sorted(model.targets):
        first, second = (_values(*_fitted(model, kind)) for _ in range(2))
        expect(np.array_equal(first, second), "two fits from one seed differ")


def predicts_each_row_alone(model: Model) -> None:
    for kind in sorted(model.targets):
        forecaster, X = _fitted(model, kind)
        alone = [_values(forecaster, X[row : row + 1])[0] for row in range(5)]
        expect(np.allclose(_values(forecaster, X)[:5], alone), "a prediction depends on other rows")


def gives_each_class_a_probability(model: Model) -> None:
    if Categories.name not in model.targets:
        return
    forecaster, X = _fitted(model, Categories.name)
    expect(np.isin(forecaster.predict(X), range(3)).all(), "a forecast is no class")
    if forecaster.has_probabilities:
        chances = forecaster.probabilities(X)
        expect(chances.shape == (len(X), 3), f"three classes got the shape {chances.shape}")
        expect(np.allclose(chances.sum(axis=1), 1), "a row's probabilities do not add up to 1")


def survives_saving(model: Model) -> None:
    if not model.storable:
        return
    for kind in sorted(model.targets):
        forecaster, X = _fitted(model, kind)
        before = _values(forecaster, X)
        with tempfile.TemporaryDirectory() as folder:
            content = {"options": model.options(), "state": forecaster.state}
            FORMAT.write(Path(folder, "model"), content)
            stored = FORMAT.read(Path(folder, "model"))
        loaded = replace(
            forecaster, model=model.configured(**stored["options"]), state=stored["state"]
        )
        expect(np.array_equal(before, _values(loaded, X)), "it predicts differently once loaded")


def gradient_matches_differences(model: Model) -> None:
    if isinstance(model, ParametricModel) and "gradient" in model.offers:
        X = _task_for(model, Number.name).X
        slopes, point = np.random.default_rng(1).normal(size=len(X)), _population(model)[0] / 2
        numeric = approx_fprime(point, lambda p: slopes @ model.predict(p, X), 1e-7)
        matches = np.allclose(model.pullback(point, X, slopes), numeric, rtol=1e-3, atol=1e-3)
        expect(matches, "pullback is not the gradient of predict")


def _counts_events_alike(model: ParametricModel, task: Task) -> None:
    population, plain = _population(model), partial(plain_counter, model)
    cuts = np.array([model.predict(parameters, task.X).mean() for parameters in population])
    fast, slow = (
        list(vars(counter(task)(population, cuts)).values())
        for counter in (model.counter or plain, plain)
    )
    expect(np.allclose(fast, slow, atol=2), "counter disagrees with predict")  # by over a row
    if model.cross_entropy:
        problem = model.problem(task)
        fused, usual = problem.loss(population[0]), ModelProblem.loss(problem, population[0])
        matches = np.allclose(np.hstack(fused), np.hstack(usual))
        expect(matches, "cross_entropy disagrees with predict and pullback")


def _counts_classes_alike(model: ParametricModel, task: Task) -> None:
    for variant in filter(None, (model, model.with_outputs(3))):
        if not variant.class_counter:
            continue
        population = _population(variant)
        outputs = np.array([variant.predict(parameters, task.X) for parameters in population])
        if variant is model:
            cuts = np.quantile(outputs, [0.304, 0.704], axis=1).T
            forecasts = (outputs[:, :, np.newaxis] >= cuts[:, np.newaxis]).sum(axis=2)
        else:
            cuts = -outputs.mean(axis=1)
            forecasts = (outputs + cuts[:, np.newaxis]).argmax(axis=2)
        fast = variant.class_counter(task)(population, np.ascontiguousarray(cuts))
        slow = [task.summary(forecast).counts for forecast in forecasts]
        expect(np.allclose(fast, slow, atol=2), "class_counter disagrees with predict")


def _sums_errors_alike(model: ParametricModel, task: Task) -> None:
    fast, usual = (
        errors(task)(_population(model)).mean_square
        for errors in (model.errors, partial(ParametricModel.errors, model))
    )
    expect(np.allclose(fast, usual, rtol=1e-4), "errors disagrees with predict")


_KERNEL_CHECKS = {
    Event.name: _counts_events_alike,
    Categories.name: _counts_classes_alike,
    Number.name: _sums_errors_alike,
}


def model_batch_equals_one_at_a_time(model: Model) -> None:
    if isinstance(model, ParametricModel):
        for kind in sorted(model.targets & _KERNEL_CHECKS.keys()):
            for weighted in (False, True):
                _KERNEL_CHECKS[kind](model, _task_for(model, kind, weighted))


MODEL_CHECKS = (
    model_repeats_from_a_seed,
    predicts_each_row_alone,
    gives_each_class_a_probability,
    survives_saving,
    gradient_matches_differences,
    model_batch_equals_one_at_a_time,
)


# Optimizers

_BUDGET = 600


class _Run:
    """One run on a problem that has what the optimizer needs, with a record of what it tried."""

    def __init__(
        self,
        optimizer: Optimizer,
        evaluations: int = _BUDGET,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.problem = _problem(optimizer)
        self.tried: list[Array] = []
        evaluate = self.problem.evaluate

        def recorded(population: Array) -> Array:
            self.tried.extend(population.copy())
            return evaluate(population)

        self.problem.evaluate = recorded  # type: ignore[method-assign]
        limited = optimizer.configured(evaluations=evaluations)
        self.result: Result = limited.solve(self.problem, 1, checkpoint=checkpoint)

    def matches(self, other: "_Run") -> bool:
        mine, theirs = self.result, other.result
        return np.array_equal(mine.x, theirs.x) and mine.evaluations == theirs.evaluations


def _problem(optimizer: Optimizer) -> Problem:
    if not optimizer.needs:  # a bowl whose bottom is outside the bounds
        return FunctionProblem(lambda x: float(np.sum((x - [0.5, 3, -1]) ** 2)), [(-2, 2)] * 3)
    model = WeightedMean() if "members" in optimizer.needs else _Line()
    return model.problem(task_of(Number.name))


class _Line(ParametricModel):
    name = "line"

    def bounds(self, features: int) -> tuple[Array, Array]:
        return np.full(features, -2.0), np.full(features, 2.0)

    def predict(self, parameters: Array, X: Array) -> Array:
        return np.asarray(X @ parameters)

    def pullback(self, parameters: Array, X: Array, slopes: Array) -> Array:
        return np.asarray(slopes @ X)


def keeps_the_budget(optimizer: Optimizer) -> None:
    run = _Run(optimizer, evaluations=25)
    expect(
        run.result.evaluations <= 25 and len(run.tried) <= 26,  # one more scores a proposal
        f"it made {len(run.tried)} evaluations of 25 allowed: evaluate only through the search",
    )


def optimizer_repeats_from_a_seed(optimizer: Optimizer) -> None:
    expect(_Run(optimizer).matches(_Run(optimizer)), "two runs from one seed differ")


def keeps_its_bounds(optimizer: Optimizer) -> None:
    if optimizer.keeps_bounds:
        run = _Run(optimizer)
        tried, lower, upper = np.array(run.tried), run.problem.lower, run.problem.upper
        inside = (tried >= lower - 1e-12) & (tried <= upper + 1e-12)
        expect(inside.all(), "it left the bounds: clip, or set keeps_bounds = False")


def minimises(optimizer: Optimizer) -> None:
    run, problem = _Run(optimizer), _problem(optimizer)
    costs = problem.evaluate(np.array(run.tried))
    guesses = np.random.default_rng(0).uniform(problem.lower, problem.upper, (200, 3))
    # A rule for weights is not a search, but even it must beat a typical guess.
    share = 0.5 if "members" in optimizer.needs else 0.1
    expect(
        np.nanmin(costs) <= np.quantile(problem.evaluate(guesses), share),
        "its best candidate is no better than a few random guesses",
    )
    fifth = len(costs) // 5
    if fifth >= 20:
        early, late = np.nanmedian(costs[:fifth]), np.nanmedian(costs[-fifth:])
        # One that converges early and then restarts gets worse too, but no worse than guessing.
        allowed = max(1.25 * early, np.median(problem.evaluate(guesses)))
        expect(late <= allowed, "its candidates get worse: lower costs are better")


def resumes_exactly(optimizer: Optimizer) -> None:
    if not optimizer.resumable:
        return
    unbroken = _Run(optimizer)
    with tempfile.TemporaryDirectory() as folder:
        for evaluations in (_BUDGET // 2, _BUDGET):
            resumed = _Run(optimizer, evaluations, Checkpoint(Path(folder, "run"), interval=0))
    later = np.array(unbroken.tried[len(unbroken.tried) - len(resumed.tried) :])
    expect(
        resumed.matches(unbroken) and np.array_equal(later, np.array(resumed.tried)),
        "a resumed run differs from an unbroken one: keep everything that changes in the state",
    )


def finds_a_front(optimizer: Optimizer) -> None:
    if not optimizer.finds_fronts or optimizer.needs:
        return

    def distances(x: Array) -> tuple[float, float]:
        """From two points that are 2 apart: the front is the line between them."""
        if x[1] > 1:
            return np.nan, 0.0
        return math.dist(x, (-1, 0, 0)), math.dist(x, (1, 0, 0))

    limited = optimizer.configured(evaluations=5 * _BUDGET)
    values = limited.solve(FunctionProblem(distances, [(-2, 2)] * 3), 1).front.values
    expect(
        len(values) >= 5 and bool((values.min(axis=0) < 0.5).all()),
        "its front does not reach both ends of the trade-off between two goals",
    )
    expect(np.median(values.sum(axis=1)) < 2.1, "its front is far from the true one")


OPTIMIZER_CHECKS = (
    keeps_the_budget,
    optimizer_repeats_from_a_seed,
    keeps_its_bounds,
    minimises,
    resumes_exactly,
    finds_a_front,
)


# Targets


def _table(target: Target) -> pd.DataFrame:
    """Numbers are from about 20 to 80, which most quantities can be."""
    task = task_of(target.trained_as)
    y = task.y if target.has_decision else 50 + 10 * task.y
    return pd.DataFrame(task.X, columns=task.names).assign(y=y)


def has_a_score_of_its_own(target: Target) -> None:
    score = target.score(target.default_fitness)
    expect(score.target == target.name, f"{score.name} selects the target {score.target!r}")


def goes_from_fit_to_verify(target: Target) -> None:
    table = _table(target)
    fitted = fit(table, target="y", fitness=target.default_fitness, folds=2)
    score = fitted.forecaster.objective().fitness
    held_out, usual = fitted.scores.loc[score.spec], fitted.no_skill.loc[score.spec, "climatology"]
    expect(np.isfinite(held_out).all(), "its held-out score has no interval")
    expect(fitted.conclusions, "its report is empty")  # which also calls its `diagrams`
    expect(score.merit(held_out["value"]) > score.merit(usual), "a model does not beat climatology")
    with tempfile.TemporaryDirectory() as folder:
        save(fitted.model, Path(folder, "model"))
        loaded = load(Path(folder, "model"))
    expect(
        loaded.forecaster_.target == fitted.forecaster.target, "its fields change when it is saved"
    )
    alike = np.array_equal(loaded.predict(table), fitted.model.predict(table))
    expect(alike, "a model predicts differently once loaded")
    again = verify(table, model=loaded).scores.loc[score.spec, "value"]
    expect(score.merit(again) > score.merit(usual), "verify does not find that model's skill")


TARGET_CHECKS = (has_a_score_of_its_own, goes_from_fit_to_verify)


# Data sets and recipes


def is_a_table(source: DataSource) -> None:
    data = load_dataset(source)
    expect(data.description, "it has no description")
    expect(data.y.ndim == 1 and data.y.dtype.kind in "biuf", "y must be one column of numbers")
    expect(not pd.isna(data.y).any(), "y has missing values")
    expect(len(data.X.shape) == 2, "X must have rows and columns")
    for name in ("X", "groups", "weights", "truth"):
        part = getattr(data, name)
        expect(part is None or len(part) == len(data.y), f"{name} and y differ in length")
    if data.classes:
        expect(set(data.y) <= set(range(len(data.classes))), "y must be places among the classes")
    held_out_folds(data, data.is_event, 2, seed=0)


def repeats_from_a_seed(source: DataSource) -> None:
    first, second = load_dataset(source), load_dataset(source)
    same = pd.DataFrame(first.X).equals(pd.DataFrame(second.X)) and (first.y == second.y).all()
    expect(same, "two loads from one seed differ")


def explains_itself(recipe: click.Command) -> None:
    expect(recipe.help, "it has no docstring")
    expect(CliRunner().invoke(recipe, ["--help"]).exit_code == 0, "--help fails")


DATASET_CHECKS = (is_a_table, repeats_from_a_seed)
RECIPE_CHECKS = (explains_itself,)
