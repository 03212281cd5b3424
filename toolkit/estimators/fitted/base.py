"""What every fitted model shares: from a table to features, to values, and to a forecast."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import Self, cast

import numpy as np
import pandas as pd

from toolkit.arrays import Array, State
from toolkit.cases.baselines import read_recent_errors
from toolkit.errors import PluginError, ToolkitError
from toolkit.estimators.inputs import Rows, as_frame, has_names
from toolkit.estimators.preparing import as_trained, features
from toolkit.estimators.profiles import Provenance, categories_of, digest
from toolkit.metrics.objective import Objective, Scores
from toolkit.model_selection.curves import Curve
from toolkit.models.decision import Clip, Decision
from toolkit.models.model import Model, Node
from toolkit.models.parametric import ParametricModel
from toolkit.models.training import Point
from toolkit.preprocessing.cautions import in_other_units
from toolkit.preprocessing.encoding import Encoder, feature_names, feature_spans, over_known_levels
from toolkit.preprocessing.predictors import Predictors, open_table, read_predictors
from toolkit.registry.catalogue import catalogue
from toolkit.registry.plugin import blame
from toolkit.schema.columns import Schema
from toolkit.search.driver import Result
from toolkit.tables import ReadOptions, Source, Table
from toolkit.targets.base import Target
from toolkit.targets.forecasts import Outputs
from toolkit.text import listed
from toolkit.threads import spans, using_threads

Method = Callable[[State, Array], Array]
_ROWS_PER_PREDICTION = 262_144


class FittedModel:
    """A model with all that its fit learned."""

    fitness: Scores
    n_jobs: int | None
    schema_: Schema
    target_: Target
    model_: Model
    state_: State
    encoding_: list[Encoder]
    decision_: Decision
    result_: Result
    provenance_: Provenance
    points_: list[Point]
    curve_: Curve | None
    chance_: float | None
    n_features_in_: int

    def check_fitted(self) -> None:
        """Only an estimator can be unfitted."""

    def _own_plugins(self) -> AbstractContextManager[None]:
        return catalogue.including(vars(self).get("_brought", {}))

    def objective(self) -> Objective:
        """Give its score and its requirements."""
        require, confidence = getattr(self, "require", None), getattr(self, "confidence", None)
        with self._own_plugins():
            return self.target_.objective(self.fitness, require, confidence)

    def describe_chance(self) -> str:
        """Say how likely it is that new rows meet its requirements."""
        objective = self.objective()
        demands = " and ".join(each.text for each in objective.constraints)
        said = f"On similar new rows, its chance of meeting {demands} is {self.chance_:.0%}"
        if (self.chance_ or 0) < (objective.confidence or 0):
            said += f": no rule reached the {objective.confidence:.0%} asked for"
        return f"{said}."

    def was_fitted_to(self, frame: pd.DataFrame, y: Array) -> bool:
        return digest(self.schema_, self.encoding_, frame, y) == self.provenance_.get("hash")

    @property
    def weights_(self) -> Array:
        """The weight of each member. `result_.weights` has them by name."""
        return np.array(list(self.result_.weights.values()) or [1.0])

    @property
    def formula_(self) -> str:
        """The model as text, in the columns' own names and units."""
        if (text := self.forecaster.formula(self.state_)) is None:
            raise AttributeError(f"The model {self.model_.name} is not a formula.")
        return self._bounded(text)

    def _bounded(self, formula: str) -> str:
        return self.decision_.around(formula) if isinstance(self.decision_, Clip) else formula

    @property
    def front_(self) -> pd.DataFrame:
        """A row for each trade-off that the fit found, if it had several goals."""
        front = pd.DataFrame([point.about for point in self.points_])
        return (
            front.assign(formula=front["formula"].map(self._bounded))
            if "formula" in front
            else front
        )

    def at(self, point: int) -> Self:
        """Give the model in a row of `front_`, as a fitted estimator of its own."""
        self.check_fitted()
        if not -len(self.points_) <= point < len(self.points_):
            raise ToolkitError(f"The front has {len(self.points_)} points, and no number {point}.")
        moved = copy.copy(self)
        moved._move_to(self.points_[point])
        moved._forget_scores()
        return moved

    def _move_to(self, point: Point) -> None:
        self.result_ = replace(self.result_, value=point.value, weights=point.weights)
        self.decision_, self.chance_, self.state_ = point.decision, point.chance, point.state
        self.curve_ = point.curve

    def _forget_scores(self) -> None:
        """What was measured on held-out rows was of another point."""
        self.provenance_ = self.provenance_ | {"held_out": {}, "importance": {}}

    def check_fitted_parts(self) -> None:
        """Raise a `ValueError` if parts that were read from a file do not belong together."""
        names = [column.name for column in self.schema_.predictors]
        encoded = {name for encoder in self.encoding_ for name in encoder.columns}
        sources = {column.source or column.name for column in self.schema_}
        if self.state_ is None or self.n_features_in_ != len(names) or not encoded <= set(names):
            raise ValueError("its columns disagree")
        if not all(name in self.schema_ for name in sources):
            raise ValueError("a lag has no source")
        for state in [self.state_, *(point.state for point in self.points_)]:
            self.forecaster.check_state(state, feature_names(self.encoding_))

    @property
    def forecaster(self) -> Model:
        """The model as it was trained for its target."""
        with self._own_plugins():
            return as_trained(self.model_, self.target_, self.schema_)

    def expression(self, inputs: Sequence[Node]) -> list[Node]:
        """Give an exportable model's arithmetic on these features, with a node for each output."""
        model = self.model_
        if isinstance(model, ParametricModel) and self.target_.has_decision:
            is_wide = "offsets" in self.state_ and np.size(self.state_["offsets"]) > 1
            model = (is_wide and model.with_outputs(len(self.state_["offsets"]))) or model
        with blame(model.kind, model.name):
            return list(model.expression(self.state_, inputs))

    # From a table to a forecast

    @property
    def columns_read(self) -> list[str]:
        """The predictors that a forecast depends on. A table need have no others."""
        encoding = self.encoding_
        if (places := self.forecaster.features_read(self.state_)) is not None:
            pairs = zip(encoding, feature_spans(encoding), strict=True)
            encoding = [e for e, span in pairs if any(span.start <= k < span.stop for k in places)]
        names = [name for encoder in encoding for name in encoder.columns]
        if self.schema_.baseline and set(names) & set(self.schema_.recent):
            names += self.schema_.baseline.columns
        return list(dict.fromkeys(names))

    def read(
        self, source: Source, options: ReadOptions | None = None, *, unused_too: bool = False
    ) -> tuple[Table, Predictors]:
        """Read every row of a data frame or a file by the schema."""
        self.check_fitted()
        needed = self.columns_read
        table = open_table(self.schema_, source, options, needed)
        found = None
        with suppress(ToolkitError):  # no forecast depends on the others, so they may be faulty
            found = read_predictors(self.schema_, table) if unused_too else None
        found = found or read_predictors(self.schema_, table, set(needed))
        found = read_recent_errors(self.schema_, self.target_, table, found)
        unseen = [
            f"The model has not learned {listed(labels)} in {name!r}."
            for name, category in categories_of(self.encoding_).items()
            if name in needed and (labels := category.unseen(found.frame))
        ]
        return table, replace(found, notes=[*table.notes, *found.notes, *unseen])

    def predictors(self, X: Rows, *, unused_too: bool = False) -> Predictors:
        """Read `X` by the schema: by name, or an array by position."""
        self.check_fitted()
        if isinstance(X, Predictors):
            return X
        names = [column.name for column in self.schema_.predictors]
        is_by_name = hasattr(self, "feature_names_in_") or {*names} <= {
            *map(str, getattr(X, "columns", names))
        }
        if not (has_names(X) and is_by_name):
            frame = as_frame(X)
            if frame.shape[1] != len(names):
                raise ToolkitError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{len(names)} features as input."
                )
            X = frame.set_axis(names, axis=1)
        found = self.read(cast(Source, X), unused_too=unused_too)[1]
        if problem := in_other_units(self.schema_, found, self.columns_read):
            warnings.warn(f"The {problem}. Check its units.", stacklevel=4)
        return found

    def features_of(self, frame: pd.DataFrame) -> Array:
        return features(self.encoding_, frame, self.model_.inputs)

    def values_of(self, features: Array) -> Array:
        """Give what the decision reads, for rows that are encoded already."""
        return self._run(self.forecaster.values, [features])

    def member_predictions(self, X: Rows) -> Array:
        """Give one column for each of `weights_`."""
        return self._apply("member_values", X)

    def outputs(self, X: Rows) -> Outputs:
        """Give what is scored of its forecasts, with any classes by number."""
        return self.target_.outputs(self._apply("values", X), self.decision_, None)

    def predict(self, X: Rows) -> Array:
        raise NotImplementedError

    def readings(self, values: Array) -> dict[str, Array]:
        """Name `values` as a person would read them."""
        raise NotImplementedError

    def _forecast(self, X: Rows) -> Array:
        values = self._apply("values", X)
        return self.decision_.forecast(values)

    def _apply(self, name: str, X: Rows) -> Array:
        frame = self.predictors(X).frame
        method = getattr(self.forecaster, name)
        if not len(frame):
            return self._run(
                method, [np.zeros((1, len(feature_names(self.encoding_))), order="F")]
            )[:0]
        parts = (frame.iloc[span] for span in spans(len(frame), _ROWS_PER_PREDICTION))
        return self._run(method, map(self.features_of, parts))

    def _run(self, method: Method, parts: Iterable[Array]) -> Array:
        model = self.model_
        with using_threads(self.n_jobs), self._own_plugins(), blame(model.kind, model.name):
            values = np.concatenate([self._mixed(method, each) for each in parts])
        if np.isnan(values).any():
            raise PluginError(f"The model {self.model_.name!r} predicted NaN.")
        return values

    def _mixed(self, method: Method, X: Array) -> Array:
        """A tree would send a level that it never saw the way of some one known level."""
        if self.model_.exportable:  # which keeps the mix, as its exported code does
            return method(self.state_, X)
        return over_known_levels(self.encoding_, X, partial(method, self.state_))
