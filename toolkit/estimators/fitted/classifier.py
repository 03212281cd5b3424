"""A fitted forecast of an event or of several classes, and its operating points."""

import copy
import math
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.inputs import Rows
from toolkit.estimators.operating import operating_points
from toolkit.metrics.objective import Scores, listed_scores
from toolkit.metrics.requirements import Requirements
from toolkit.model_selection.confidence import DEFAULT_CONFIDENCE
from toolkit.models.decision import Threshold
from toolkit.targets.forecasts import Outputs


class FittedClassifier(FittedModel):
    require: Requirements
    confidence: float | None

    order_: Array
    has_probabilities_: bool

    def check_fitted_parts(self) -> None:
        super().check_fitted_parts()
        if not self.order_.shape == self.classes_.shape == (len(self.target_.class_names),):
            raise ValueError("its labels disagree")

    @property
    def classes_(self) -> Array:
        return np.unique(self.order_)

    @property
    def event_(self) -> object:
        """The event's label, or the highest class's."""
        return self.order_.tolist()[-1]

    @property
    def threshold_(self) -> float:
        if not isinstance(self.decision_, Threshold):
            raise AttributeError("Only a yes/no forecast has a threshold_. See decision_.")
        return float(self.decision_.value)

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        self.decision_, self.chance_ = Threshold(float(value)), None
        self._forget_scores()

    @property
    def operating_points_(self) -> pd.DataFrame:
        """What each threshold gives. `held_out` is False if that is only on the fitted rows."""
        if self.curve_ is None:
            raise AttributeError(self._why_no_curve())
        objective = self.objective()
        scores = [*objective.scores, *(each.score for each in objective.constraints)]
        return operating_points(self.curve_, self.threshold_, scores)

    def _why_no_curve(self) -> str:
        if isinstance(self.decision_, Threshold):
            return "This model was saved without its operating points. Fit it again to have them."
        return "Only a yes/no forecast has a threshold, and so operating points."

    def at(
        self,
        point: int | None = None,
        *,
        threshold: float | None = None,
        require: Requirements = None,
        fitness: Scores | None = None,
        confidence: float | None = DEFAULT_CONFIDENCE,
    ) -> Self:
        """The same model at a row of `front_`, or at another of `operating_points_`.

        Give a `threshold`, or else the `fitness` (by default its own) to make the most of while
        `require` holds on new rows with `confidence`. These replace what it was fitted under.
        """
        self.check_fitted()
        moved = copy.copy(self) if point is None else super().at(point)
        is_sought = require is not None or fitness is not None
        if threshold is None and not is_sought:
            return moved
        if not isinstance(self.decision_, Threshold):
            raise ToolkitError(self._why_no_curve())
        if threshold is None:
            return moved._at_best(fitness or self.fitness, require, confidence)
        if is_sought:
            raise ToolkitError("Give a threshold, or a requirement or score to find one: not both.")
        if not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise ToolkitError(f"The threshold must be a number, not {threshold!r}.")
        if moved.curve_ and moved.curve_.is_of_shares and not 0 <= threshold <= 1:
            raise ToolkitError(f"The model's output is from 0 to 1: {threshold:g} cuts nothing.")
        moved.threshold_ = threshold
        return moved

    def _at_best(self, fitness: Scores, require: Requirements, confidence: float | None) -> Self:
        if self.curve_ is None:
            raise ToolkitError(self._why_no_curve())
        self.fitness, self.require, self.confidence = listed_scores(fitness)[0], require, confidence
        objective = self.objective()
        if objective.confidence and not self.curve_.held_out:
            raise ToolkitError(
                "This model's operating points are from the rows that it was fitted to, and say "
                "nothing sure about new ones. Fit it with toolkit.fit or with a requirement, "
                "or set confidence to none."
            )
        self.threshold_, self.chance_ = self.curve_.best(objective)
        return self

    def event_values(self, X: Rows) -> Array:
        """Give what the decision reads. An event is forecast at or above `threshold_`."""
        return self._apply("values", X)

    def decision_function(self, X: Rows) -> Array:
        """Give each class's margin, highest for the one that is forecast. Of two, the second's."""
        values = self.event_values(X)
        margins = self.decision_.margins(values)[:, np.argsort(self.order_)]
        return margins[:, 1] if len(self.order_) == 2 else margins

    def predict(self, X: Rows) -> Array:
        """Forecast each row's class.

        Parameters
        ----------
        X : data frame, array or path
            Columns are found by name, or in an array by position.

        Returns
        -------
        ndarray
            In the labels that it was fitted to.
        """
        forecast = self._forecast(X)
        return self.order_[self.target_.point(forecast).astype(np.intp)]

    def predict_proba(self, X: Rows) -> Array:
        """Give each class's probability, if it `has_probabilities_`."""
        return _for_each_class(self._apply("probabilities", X))[:, np.argsort(self.order_)]

    def outputs(self, X: Rows) -> Outputs:
        rows = self.predictors(X)
        chances = self._apply("probabilities", rows) if self.has_probabilities_ else None
        chances = None if chances is None else _for_each_class(chances)
        return self.target_.outputs(self.event_values(rows), self.decision_, chances)

    def readings(self, values: Array) -> dict[str, Array]:
        if values.ndim == 1:
            return {"output": values}
        return dict(zip(map(str, self.order_.tolist()), values.T, strict=True))


def _for_each_class(probabilities: Array) -> Array:
    chances = np.clip(probabilities, 0, 1)
    return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])
