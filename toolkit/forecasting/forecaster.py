"""A fitted model: from a table to features, to values, and to a forecast."""

import copy
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, State, finite_column
from toolkit.core.errors import PluginError, ToolkitError
from toolkit.core.fitness.contingency import as_table_score
from toolkit.core.fitness.objective import Objective, Requirements, Scores, listed_scores
from toolkit.core.fitness.quantiles import LEVELS, checked_levels, exceedance, quantiles_at
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, FitnessSpec
from toolkit.core.fitness.thresholds import DEFAULT_CONFIDENCE, Curve, evenly_spread
from toolkit.core.models.decision import Clip, Decision, Threshold
from toolkit.core.models.model import Model, Node
from toolkit.core.models.parametric import ParametricModel
from toolkit.core.models.training import Point
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.plugin import blame, name_of
from toolkit.core.search.driver import Result
from toolkit.core.text import listed
from toolkit.core.threads import spans, using_threads
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Outputs
from toolkit.data.predictors import Predictors, open_table, read_predictors
from toolkit.data.recent_errors import read_recent_errors
from toolkit.data.schema import Schema, in_words
from toolkit.forecasting.cautions import in_other_units
from toolkit.forecasting.encoders import Encoder, feature_names, feature_spans, over_known_levels
from toolkit.forecasting.features import Rows, as_frame, as_trained, features, has_names
from toolkit.forecasting.provenance import Provenance, categories_of, digest
from toolkit.targets.target import Target

DEFAULT_SCORES = ("pod", "far", "csi", "bias")
_MOST_POINTS = 150
_LEVEL, _FEWEST_UNITS = 0.95, 5


def operating_points(curve: Curve, chosen: float, others: Iterable[Fitness]) -> pd.DataFrame:
    """A row for each threshold, rising. `others` are scores to give beside the usual four."""
    tables, own = curve.tables, curve.step_of(chosen)
    warns = np.flatnonzero(tables.hits + tables.false_alarms > 0)
    steps = np.union1d(evenly_spread(warns, tables, _MOST_POINTS), own)
    rules = curve.resampled(steps)
    columns = {"threshold": np.where(steps == own, chosen, curve.thresholds[steps])}
    scores = {each.spec: each for each in [*map(as_table_score, DEFAULT_SCORES), *others]}
    for name, score in scores.items():
        value = score(tables.at(steps))
        low, high = rules.interval(score, _LEVEL)
        if curve.unit_count < _FEWEST_UNITS:
            low = high = np.full(len(steps), np.nan)
        ends = {f"{name}_low": np.minimum(low, value), f"{name}_high": np.maximum(high, value)}
        columns |= {name: value, **ends}
    points = pd.DataFrame(columns).assign(chosen=steps == own, held_out=curve.held_out)
    return points[::-1].reset_index(drop=True)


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

    @property
    def schema(self) -> Schema:
        return self.schema_

    @property
    def threshold(self) -> float | None:
        return getattr(self, "threshold_", None)

    @property
    def chance(self) -> float | None:
        return self.chance_

    def with_jobs(self, jobs: int | None) -> Self:
        changed = copy.copy(self)
        changed.n_jobs = jobs
        return changed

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


class FittedRegressor(FittedModel):
    def predict(self, X: Rows) -> Array:
        """One number a row. Of a distribution, it is the median."""
        forecast = self._forecast(X)
        return self.target_.point(forecast)

    def predict_quantiles(self, X: Rows, levels: ArrayLike) -> Array:
        """Rows by levels, which are above 0 and below 1."""
        return quantiles_at(self._forecast(X), LEVELS, checked_levels(levels))

    def predict_exceedance(self, X: Rows, values: ArrayLike) -> Array:
        """Rows by values: the chance of more than each."""
        quantiles, wanted = self._forecast(X), finite_column(np.ravel(values), "The values")
        return np.column_stack([exceedance(quantiles, value) for value in wanted])

    def predict_below(self, X: Rows, values: ArrayLike) -> Array:
        """Rows by values: the chance of less than each."""
        mirrored, wanted = (
            -self._forecast(X)[:, ::-1],
            finite_column(np.ravel(values), "The values"),
        )
        return np.column_stack([exceedance(mirrored, -value) for value in wanted])

    def readings(self, values: Array) -> dict[str, Array]:
        return {"prediction": self.target_.point(self.decision_.forecast(values))}


def facts(model: FittedModel) -> dict[str, str]:
    kept, data = model.provenance_, model.provenance_.get("data", {})
    labels = list(map(str, model.target_.class_labels))
    require, period = getattr(model, "require", None), kept.get("period")
    threshold, rows = getattr(model, "threshold_", None), kept.get("rows", data.get("rows"))
    cuts = getattr(getattr(model.target_, "definition", None), "cuts", ())
    found = {
        "model": model.model_.spec,
        "kind of target": model.target_.name,
        "target": kept.get("target"),
        "event": kept.get("event"),
        "lead": model.schema_.lead,
        "baseline": model.schema_.baseline and model.schema_.baseline.name,
        "delay": model.schema_.delay,
        "bounds": in_words(model.target_.bounds),
        "labels": ", ".join(labels),
        "cuts": ", ".join(f"{cut:.10g}" for cut in cuts),
        "score": ", ".join(map(_spec, listed_scores(model.fitness))),
        "requirements": require if isinstance(require, str) else " and ".join(require or ()),
        "chance that they hold": None if model.chance_ is None else f"{model.chance_:.0%}",
        "threshold": None if threshold is None else f"{threshold:.6g}",
        "training table": data.get("name"),
        "training rows": rows and f"{rows:,}",
        "training period": period and " to ".join(period),
        "SHA-256 of the data": kept.get("hash"),
        "saved": kept.get("saved"),
        "toolkit version": kept.get("versions", {}).get("skill-toolkit"),
    }
    return {name: str(text) for name, text in found.items() if text}


def _spec(score: FitnessSpec) -> str:
    return score if isinstance(score, str) else getattr(score, "spec", None) or name_of(score)


def expected_scores(model: FittedModel) -> tuple[dict[str, Estimate], str]:
    """Give what it scored on rows that it had not seen, by spec, and where that comes from."""
    if scores := model.provenance_.get("held_out"):
        return {
            n: Estimate(**each) for n, each in scores.items()
        }, "On held-out rows, when it was fitted."
    if not (isinstance(model, FittedClassifier) and model.curve_ and model.curve_.held_out):
        return {}, ""
    points = model.operating_points_
    own = points[points["chosen"]].iloc[0]
    names = [name for name in points if f"{name}_low" in points]
    found = {n: Estimate(*(float(own[n + end]) for end in ("", "_low", "_high"))) for n in names}
    return found, "On its held-out curve. A threshold chosen on that curve flatters them a little."
