"""Scores as scikit-learn scorers, and tables as problems for a DEAP loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import UNUSED

from toolkit.core.arrays import Array, Matrix, Value, case_weights, finite_column, unmasked
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import Contingency, TableScore
from toolkit.core.fitness.labels import distinct_labels, event_mask
from toolkit.core.fitness.residuals import Errors, ProbabilityScore
from toolkit.core.fitness.scores import Fitness, FitnessSpec, as_fitness
from toolkit.core.models.training import refuse_unless_parametric
from toolkit.core.search.driver import Result
from toolkit.core.search.optimizer import Given, Optimizer
from toolkit.core.search.problem import Problem, as_genes
from toolkit.core.text import listed
from toolkit.forecasting.estimators import Estimator
from toolkit.verification.category_scores import CategoryScore, CategoryTable, as_category_score

_WORST = -1e150  # finite, since scikit-learn averages and interpolates scores


def scorer(
    fitness: FitnessSpec, pos_label: object = None, order: Sequence[object] | None = None
) -> Callable[..., float]:
    """Make a scikit-learn scorer of any score.

    Parameters
    ----------
    fitness : str, Fitness or function
    pos_label : label, optional
        The event.
    order : sequence, optional
        The classes, from least to most.

    Returns
    -------
    callable
        It is signed so that larger is better: for `bias` that is -abs(bias - 1). An undefined score
        is the worst of its range, since scikit-learn's tuners would take NaN for the best.
    """
    score = as_fitness(fitness, TableScore)
    if order is None and not getattr(score, "ordered", False):
        score.try_once()
    label = {} if pos_label is None else {"pos_label": pos_label}
    classes = None if order is None else list(order)
    if isinstance(score, ProbabilityScore):
        return _ProbabilityScorer(score, pos_label)
    made: Callable[..., float] = make_scorer(_merit, fitness=score, order=classes, **label)
    return made


class _ProbabilityScorer(BaseEstimator):
    """By default the event is the estimator's last class, which a fold's own labels may lack."""

    __metadata_request__score: ClassVar = {"estimator": UNUSED}

    def __init__(self, fitness: Fitness, pos_label: object) -> None:
        self.fitness, self.pos_label = fitness, pos_label

    def __call__(
        self,
        estimator: BaseEstimator,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        classes = list(estimator.classes_)
        event = classes[-1] if self.pos_label is None else self.pos_label
        if len(classes) != 2 or event not in classes:
            raise ToolkitError(
                f"{self.fitness.name} scores one of two classes, and cannot score {event!r} among "
                f"{listed(map(str, classes))}."
            )
        chances = estimator.predict_proba(X)[:, classes.index(event)]
        happened = np.ravel(unmasked(y)) == event
        errors = Errors(1.0 * happened, chances, case_weights(sample_weight, len(happened)))
        return _finite_merit(self.fitness, errors)

    def _accept_sample_weight(self) -> bool:
        """Answer scikit-learn's searches, which ask this of each of several scorers."""
        return True

    def score(
        self,
        estimator: BaseEstimator,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Score, under the name by which scikit-learn routes weights to a scorer."""
        return self(estimator, X, y, sample_weight)


def _merit(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    fitness: Fitness,
    order: list[object] | None,
    pos_label: object = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    observed, forecast = np.ravel(unmasked(y_true)), np.ravel(unmasked(y_pred))
    weights = case_weights(sample_weight, len(observed))
    both = np.concatenate([observed, forecast])
    summary: object
    if fitness.forecast_axes:
        raise ToolkitError(
            "Quantiles are not in what predict gives. Use the estimator's own score."
        )
    if not isinstance(fitness, TableScore | CategoryScore):
        summary = Errors(finite_column(observed, "The target"), forecast, weights)
    elif order or len(distinct_labels(both)) > 2:
        summary = CategoryTable.count(observed, forecast, weights, order)
        fitness = as_category_score(fitness)
    else:
        # Read together, since a fold or a forecast may hold one label only.
        events, fitness = event_mask(both, pos_label), fitness.for_two_classes()
        summary = Contingency.count(events[: len(observed)], events[len(observed) :], weights)
    return _finite_merit(fitness, summary)


def _finite_merit(fitness: Fitness, summary: object) -> float:
    merit = float(fitness.merit(fitness(summary)))
    if np.isnan(merit):
        return max(float(min(map(fitness.merit, fitness.range))), _WORST)
    return merit


class TableProblem(Problem):
    """What an estimator's `fit` would hand to its optimizer, for a DEAP loop of your own.

    Parameters
    ----------
    estimator : SkillClassifier or EnsembleRegressor
    X, y
        As for its `fit`.
    **fit_options
        `sample_weight` and `groups`.
    """

    def __init__(
        self, estimator: Estimator, X: Matrix, y: ArrayLike, **fit_options: ArrayLike
    ) -> None:
        self._estimator, self._table, self._fit_options = clone(estimator), (X, y), fit_options
        if estimator.random_state is None:  # or two fits could prepare the table differently
            self._estimator.set_params(random_state=0)
        refuse_unless_parametric(estimator.to_method().configured_model(), "A problem")
        try:
            self._fit(_Intercept())
        except _Intercepted as intercepted:
            self._inner = inner = intercepted.problem
        self.lower, self.upper = inner.lower, inner.upper
        self.batch, self.plateau = inner.batch, inner.plateau

    @property
    def goals(self) -> int:
        return self._inner.goals

    def evaluate(self, population: Array) -> Array:
        return self._inner.evaluate(population)

    def value(self, cost: Value) -> Value:
        return self._inner.value(cost)

    def estimator(self, individuals: Iterable[Value]) -> Estimator:
        """The fitted estimator of one individual. Of several, it is the best, or has their front.

        Requirements are met on these rows only: a confidence would need the search run on folds.
        """
        fitted = self._fit(Given(genes=as_genes(list(individuals), len(self.lower))))
        method = replace(fitted.forecaster_.method, optimizer=self._estimator.optimizer)
        return fitted.holding(replace(fitted.forecaster_, method=method))

    def _trained_by(self, optimizer: Optimizer) -> Estimator:
        estimator = clone(self._estimator).set_params(optimizer=optimizer, time_limit=None)
        if "confidence" in estimator.get_params():
            estimator.set_params(confidence=None)
        return estimator

    def _fit(self, optimizer: Optimizer) -> Estimator:
        return self._trained_by(optimizer).fit(*self._table, **self._fit_options)


@dataclass
class _Intercepted(BaseException):
    """Ends a fit where its search would start. Not an `Exception`, which would blame the model."""

    problem: Problem


class _Intercept(Optimizer):
    name = "intercept"
    finds_fronts = True

    def solve(self, problem: Problem, *args: object, **options: object) -> Result:
        raise _Intercepted(problem)
