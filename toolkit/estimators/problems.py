"""A model and a table as a problem, for a search that the user runs."""

from collections.abc import Iterable
from dataclasses import dataclass

from numpy.typing import ArrayLike
from sklearn.base import clone

from toolkit.arrays import Array, Matrix, Value
from toolkit.estimators.base import Estimator
from toolkit.models.fronts import refuse_unless_parametric
from toolkit.search.driver import Result
from toolkit.search.individuals import as_genes
from toolkit.search.optimizer import Given, Optimizer
from toolkit.search.problem import Problem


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
        refuse_unless_parametric(self._trained_by(_Intercept()).resolve()[1], "A problem")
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
        return fitted.set_params(optimizer=self._estimator.optimizer)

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
