"""What every fitted model shares: from a table to features, to values, and to a forecast."""

import copy
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array, State
from toolkit.errors import PluginError, ToolkitError
from toolkit.estimators.columns import only_named
from toolkit.metrics.objective import Objective
from toolkit.model_selection.curves import Curve
from toolkit.models.decision import Decision
from toolkit.models.model import Model
from toolkit.models.training import Point
from toolkit.preprocessing.encoding import Encoder, encode, feature_names
from toolkit.registry.catalogue import catalogue
from toolkit.registry.plugin import blame
from toolkit.search.driver import Result
from toolkit.targets.base import Target
from toolkit.threads import spans, using_threads

_ROWS_PER_PREDICTION = 262_144


class FittedModel:
    fitness: Any
    n_jobs: int | None

    target_: Target
    model_: Model
    state_: State
    encoding_: list[Encoder]
    decision_: Decision
    result_: Result
    provenance_: State
    points_: list[Point]
    curve_: Curve | None
    n_features_in_: int

    def check_fitted(self) -> None:
        """Only an estimator can be unfitted."""

    def checked_frame(self, X: Any) -> pd.DataFrame:
        """The columns of `X` that it reads: one for each of `encoding_`."""
        return pd.DataFrame(only_named(X, self.model_.named_columns))

    def _own_plugins(self) -> AbstractContextManager[None]:
        return catalogue.including(vars(self).get("_brought", {}))

    def _objective(self) -> Objective:
        raise NotImplementedError

    def objective(self) -> Objective:
        """Its score and requirements."""
        with self._own_plugins():
            return self._objective()

    @property
    def weights_(self) -> Array:
        """The weight of each member. `result_.weights` has them by name."""
        return np.array(list(self.result_.weights.values()) or [1.0])

    @property
    def formula_(self) -> str:
        """The model as text, in the columns' own names and units."""
        if (text := self._forecaster.formula(self.state_)) is None:
            raise AttributeError(f"The model {self.model_.name} is not a formula.")
        return text

    @property
    def front_(self) -> pd.DataFrame:
        """A row for each trade-off that the fit found, if it had several goals."""
        return pd.DataFrame([point.about for point in self.points_])

    def at(self, point: int) -> Self:
        """The model in a row of `front_`, as a fitted estimator of its own."""
        self.check_fitted()
        if not -len(self.points_) <= point < len(self.points_):
            raise ToolkitError(f"The front has {len(self.points_)} points, and no number {point}.")
        moved = copy.copy(self)
        moved._move_to(self.points_[point])
        moved._forget_scores()
        return moved

    def _forget_scores(self) -> None:
        """What was measured on held-out rows was of another point."""
        stale = ("held_out", "importance")
        self.provenance_ = {k: v for k, v in self.provenance_.items() if k not in stale}

    def member_predictions(self, X: Any) -> Array:
        """One column for each of `weights_`."""
        self.check_fitted()
        return self._apply(self._forecaster.member_values, X)

    def check_fitted_parts(self) -> None:
        """Raise a `ValueError` if parts that were read from a file do not belong together."""
        names = [encoder.name for encoder in self.encoding_]
        given = list(getattr(self, "feature_names_in_", names))
        if not (self.state_ is not None and given == names and self.n_features_in_ == len(names)):
            raise ValueError("its columns disagree")
        for state in [self.state_, *(point.state for point in self.points_)]:
            self._forecaster.check_state(state, feature_names(self.encoding_))

    def _move_to(self, point: Point) -> None:
        self.result_ = replace(self.result_, value=point.value, weights=point.weights)
        self.decision_, self.chance_, self.state_ = point.decision, point.chance, point.state
        self.curve_ = point.curve

    @property
    def _forecaster(self) -> Model:
        adapted: Model = self.target_.adapted(self.model_)
        return adapted

    def _forecast(self, X: Any) -> Array:
        self.check_fitted()
        return self.decision_.forecast(self._apply(self._forecaster.values, X))

    def features_of(self, frame: pd.DataFrame) -> Array:
        return encode(self.encoding_, frame, self.model_.inputs)

    def values_of(self, features: Array) -> Array:
        """What the decision reads, for rows that are encoded already."""
        return self._run(self._forecaster.values, [features])

    def readings(self, values: Array) -> dict[str, Array]:
        """`values` as a person would read them, by name."""
        raise NotImplementedError

    def _apply(self, method: Callable[[State, Array], Array], X: Any) -> Array:
        frame = self.checked_frame(X)
        parts = (frame.iloc[span] for span in spans(len(frame), _ROWS_PER_PREDICTION))
        return self._run(method, map(self.features_of, parts))

    def _run(self, method: Callable[[State, Array], Array], parts: Iterable[Array]) -> Array:
        model = self.model_
        with using_threads(self.n_jobs), self._own_plugins(), blame(model.kind, model.name):
            values = np.concatenate([method(self.state_, features) for features in parts])
        if np.isnan(values).any():
            raise PluginError(f"The model {self.model_.name!r} predicted NaN.")
        return values
