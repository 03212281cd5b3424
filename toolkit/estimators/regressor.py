"""A weighted ensemble of regression models."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metaestimators import available_if

from toolkit.arrays import Array, finite_column, unmasked
from toolkit.errors import ToolkitError
from toolkit.estimators.base import UNNAMED_TARGET, Estimator, ModelSpec, OptimizerSpec, Seed
from toolkit.estimators.fitted.regressor import FittedRegressor
from toolkit.estimators.inputs import Members, Rows
from toolkit.metrics.fitness import Fitness, as_fitness
from toolkit.metrics.objective import Scores, listed_scores
from toolkit.model_selection.folds import CrossValidation
from toolkit.models.training import Trained
from toolkit.registry.catalogue import configure
from toolkit.schema.bounds import GivenBounds
from toolkit.schema.columns import Column
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.selection import Selection
from toolkit.search.checkpoints import Checkpoint
from toolkit.targets.base import Target
from toolkit.targets.continuous import Number
from toolkit.targets.quantile.target import Distribution


class EnsembleRegressor(RegressorMixin, Estimator, FittedRegressor):
    """Forecast a number or its distribution, by weighting base models for the score.

    Parameters
    ----------
    fitness : str, Fitness, function or list
        The score, such as "mae". One of distributions, such as "crps", fits each row's quantiles.
    model, optimizer : str or plugin
        Specs such as "bagged-trees:members=30". A scikit-learn regressor as `model` is bagged.
    cv : int, splitter or list of folds, optional
        For out-of-fold predictions. By default, five folds that keep dependent rows together.
    n_jobs : int, optional
        Threads. By default, every core.
    random_state : int, optional
        The seed.
    time_limit : float, optional
        Seconds, after which the best model so far is kept.
    ensemble : str or list, optional
        The columns that are one ensemble's members, by name, pattern or number.
    bounds : (low, high) or "none", optional
        The least and the most to forecast, with None for an open end. By default, any end that the
        target piles up at or crowds against.

    Attributes
    ----------
    schema_ : Schema
        How each column is read.
    weights_ : ndarray
        Of the base models. They are non-negative and sum to one.
    result_ : Result
        Of the search. Its `value` is an in-sample score.

    Examples
    --------
    >>> import toolkit
    >>> concrete = toolkit.load_dataset("concrete")
    >>> regressor = toolkit.EnsembleRegressor("se", "bagged-ols", random_state=0)
    >>> round(regressor.fit(concrete.X, concrete.y).score(concrete.X, concrete.y))
    -10
    """

    def __init__(
        self,
        fitness: Scores = "se",
        model: ModelSpec = "auto",
        optimizer: OptimizerSpec = "auto",
        cv: CrossValidation = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        time_limit: float | None = None,
        ensemble: Members = None,
        bounds: GivenBounds = None,
    ) -> None:
        self.fitness = fitness
        self.model = model
        self.optimizer = optimizer
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.time_limit = time_limit
        self.ensemble = ensemble
        self.bounds = bounds

    def expected_target(self) -> Target:
        first = listed_scores(self.fitness)[0]
        if not isinstance(first, str | Fitness):
            return Number()
        with self._own_plugins():
            target: Target = configure("target", as_fitness(first).target)
        return Number() if target.has_decision else target  # which then refuses the score

    def target_for(self, held: Target, y: Array) -> Target:
        column = Outcomes(Column(UNNAMED_TARGET), np.asarray(y, np.float64))
        return self.expected_target().for_column(column, Selection(bounds=self.bounds))

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        checkpoint: Checkpoint | None = None,
    ) -> Self:
        """Fit the base models, and weight them.

        Parameters
        ----------
        X : data frame or array
            It may hold text, dates, durations and missing values.
        y : array
            Numbers.
        sample_weight, groups : array, optional
            Rows of one group stay in one fold.
        checkpoint : Checkpoint, optional
            Where a long search keeps its state.

        Returns
        -------
        self
        """
        data = self._as_dataset(X, y, sample_weight, groups)
        numbers = finite_column(data.y, "The target")
        target = self.target_for(Number(), numbers)
        encoded = target.encode(Outcomes(Column(UNNAMED_TARGET), numbers))
        return self.fit_dataset(replace(data, y=encoded), target, checkpoint)

    def _keep(self, trained: Trained) -> None:
        if np.isnan(trained.chosen.value):
            name = self.objective().fitness.name
            raise ToolkitError(f"{name} is undefined on these rows, whatever the model.")
        super()._keep(trained)

    def _has_quantiles(self) -> bool:
        target = self.target_ if hasattr(self, "state_") else self.expected_target()
        return isinstance(target, Distribution)

    @available_if(_has_quantiles)
    def predict_quantiles(self, X: Rows, levels: ArrayLike) -> Array:
        """Give rows by levels, which are above 0 and below 1."""
        return super().predict_quantiles(X, levels)

    @available_if(_has_quantiles)
    def predict_exceedance(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of more than each."""
        return super().predict_exceedance(X, values)

    @available_if(_has_quantiles)
    def predict_below(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of less than each."""
        return super().predict_below(X, values)

    score = Estimator.score  # and not the mixin's R²

    def observed(self, y: ArrayLike) -> Array:
        numbers = finite_column(column_or_1d(unmasked(y)), "The target")
        return self.target_.encode(Outcomes(Column(UNNAMED_TARGET), numbers))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's checks read `score` as R²
        return tags
