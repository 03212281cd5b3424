"""`Forecaster`: a fitted model, from rows to features, to values, and to a forecast."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Self, cast

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, State, finite_column
from toolkit.core.errors import PluginError, ToolkitError, UnmetError
from toolkit.core.fitness.contingency import as_table_score
from toolkit.core.fitness.labels import class_numbers
from toolkit.core.fitness.objective import Objective, Requirements, Scores, listed_scores
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, FitnessSpec
from toolkit.core.fitness.thresholds import DEFAULT_CONFIDENCE, Curve, evenly_spread
from toolkit.core.models.model import Clip, Decision, Model, Node, Threshold
from toolkit.core.models.parametric import ParametricModel
from toolkit.core.models.task import Task
from toolkit.core.models.training import Point, train
from toolkit.core.registry.plugin import blame, name_of
from toolkit.core.runs.archive import Checkpoint, versions
from toolkit.core.search.driver import Result
from toolkit.core.text import listed
from toolkit.core.threads import spans, using_threads
from toolkit.data.datasets import Dataset
from toolkit.data.distributions import (
    LEVELS,
    chance_below,
    checked_levels,
    exceedance,
    quantiles_at,
)
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source
from toolkit.data.forecasts import Outputs
from toolkit.data.frames import (
    Rows,
    are_plain_numbers,
    as_frame,
    has_names,
    takes_plain_numbers,
    type_numbers,
)
from toolkit.data.identity import EVERYTHING, InUse
from toolkit.data.new_rows import NewRows
from toolkit.data.outcomes import Outcomes
from toolkit.data.predictors import Predictors
from toolkit.data.schema import Column, Schema, in_words
from toolkit.forecasting.cautions import in_other_units
from toolkit.forecasting.encoders import Encoder, feature_names, feature_spans, over_known_levels
from toolkit.forecasting.features import as_trained, features, prepare
from toolkit.forecasting.method import Method
from toolkit.forecasting.provenance import Provenance, categories_of, digest, record
from toolkit.targets.distribution import Distribution
from toolkit.targets.target import Target
from toolkit.verification.bootstrap import Resampled

UNNAMED_TARGET = "(target)"
DEFAULT_SCORES = ("pod", "far", "csi", "bias")
_ROWS_PER_PREDICTION = 262_144
_MOST_POINTS = 150
_LEVEL, _FEWEST_UNITS = 0.95, 5

_ModelCall = Callable[[State, Array], Array]


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """A model with all that its fit learned. It never changes: `at` gives a new one.

    `fit` gives one as `forecaster`, and a fitted estimator holds one as `forecaster_`. It serves
    wherever a fitted estimator does, as in `predict`, `explain`, `export` and `save`.

    Attributes
    ----------
    method : Method
        The score, requirements, model, optimizer and seed that it was fitted with.
    schema : Schema
        How each column is read.
    target : Target
    model : Model
    encoding : list of Encoder
        How the columns become the model's features.
    state : dict
        What the model learned.
    decision : Decision
        How the model's values become a forecast.
    result : Result
        Of the search. Its `value` is an in-sample score.
    provenance : dict
        Where it came from, and what was measured of it.
    points : list of Point
        The models of its `front`, if it had several goals.
    curve : Curve or None
        What other thresholds would give, if the decision is one.
    chance : float or None
        That new rows meet the requirements.
    labels : ndarray or None
        What `predict` gives for each class, from least to most. None if there are no classes.
    has_probabilities : bool
        Whether it gives each class's probability.
    input_names : ndarray or None
        The training columns' names. None if they had none, as in an array.

    Examples
    --------
    >>> import toolkit
    >>> hail = toolkit.load_dataset("hail")
    >>> classifier = toolkit.SkillClassifier("csi", "linear", "cg", random_state=0)
    >>> forecaster = classifier.fit(hail.X, hail.y).forecaster_
    >>> forecaster.at(threshold=0.9).threshold
    0.9
    """

    method: Method
    schema: Schema
    target: Target
    model: Model
    encoding: list[Encoder]
    state: State
    decision: Decision
    result: Result
    provenance: Provenance
    points: list[Point]
    curve: Curve | None
    chance: float | None
    labels: Array | None
    has_probabilities: bool
    input_names: Array | None

    def __repr__(self) -> str:
        return f"<Forecaster: {self.model.spec}, for a target of the kind {self.target.name!r}>"

    def __getstate__(self) -> dict[str, object]:
        # Plugins go by value, as another process may be unable to import their classes.
        method = replace(self.method, plugins=self.method.plugins_named(self.model))
        plugins = {"method": method, "model": self.model, "target": self.target}
        others = {name: value for name, value in vars(self).items() if name not in plugins}
        return others | {"plugins": cloudpickle.dumps(plugins)}

    def __setstate__(self, state: dict[str, object]) -> None:
        plugins = cloudpickle.loads(state.pop("plugins"))
        vars(self).update(state | plugins)

    # What it is

    def objective(self) -> Objective:
        """Give its score and its requirements."""
        return self.method.objective(self.target)

    @property
    def adapted_model(self) -> Model:
        """The model as it was trained: for its target, and from any baseline."""
        with self.method.using_plugins():
            return as_trained(self.model, self.target, self.schema)

    @property
    def formula(self) -> str | None:
        """The model as text in the columns' own names and units, if it is a formula."""
        text = self.adapted_model.formula(self.state)
        return None if text is None else self._with_bounds(text)

    @property
    def front(self) -> pd.DataFrame:
        """A row for each trade-off that the fit found, if it had several goals."""
        front = pd.DataFrame([point.about for point in self.points])
        if "formula" in front:
            front["formula"] = front["formula"].map(self._with_bounds)
        return front

    def _with_bounds(self, formula: str) -> str:
        return self.decision.around(formula) if isinstance(self.decision, Clip) else formula

    @property
    def threshold(self) -> float | None:
        """Where `values` warns of an event. Only a yes/no forecast has one."""
        return float(self.decision.value) if isinstance(self.decision, Threshold) else None

    @property
    def operating_points(self) -> pd.DataFrame:
        """What each threshold gives. `held_out` is False if that is only on the fitted rows."""
        if self.curve is None or self.threshold is None:
            raise AttributeError(self._why_no_curve())
        objective = self.objective()
        scores = [*objective.scores, *(constraint.score for constraint in objective.constraints)]
        has_time = bool(self.schema.with_role("time")) and not self.schema.shuffled
        return _operating_points(self.curve, self.threshold, scores, has_time)

    def _why_no_curve(self) -> str:
        if self.threshold is None:
            return "Only a yes/no forecast has a threshold, and so operating points."
        return "This model was saved without its operating points. Fit it again to have them."

    def describe_chance(self) -> str:
        """Say how likely it is that new rows meet its requirements."""
        objective = self.objective()
        demands = " and ".join(constraint.text for constraint in objective.constraints)
        sentence = f"On similar new rows, its chance of meeting {demands} is {self.chance:.0%}"
        if (self.chance or 0) < (objective.confidence or 0):
            sentence += f": no rule reached the {objective.confidence:.0%} asked for"
        return f"{sentence}."

    def was_fitted_to(self, frame: pd.DataFrame, y: Array) -> bool:
        """Tell whether these typed rows are those of its training."""
        return digest(self.schema, self.encoding, frame, y) == self.provenance.get("hash")

    def expression(self, inputs: Sequence[Node]) -> list[Node]:
        """Give an exportable model's arithmetic on these features, with a node for each output."""
        model = self.model
        if isinstance(model, ParametricModel) and self.labels is not None:
            outputs = np.size(self.state.get("offsets", 0.0))
            if outputs > 1:
                model = model.with_outputs(outputs) or model
        with blame(model.kind, model.name):
            return list(model.expression(self.state, inputs))

    # The same model, changed

    def at(
        self,
        point: int | None = None,
        *,
        threshold: float | None = None,
        require: Requirements = None,
        fitness: Scores | None = None,
        confidence: float | None = DEFAULT_CONFIDENCE,
    ) -> Self:
        """Give the same model at a row of `front`, or at another of `operating_points`.

        Parameters
        ----------
        point : int, optional
            A row of `front`.
        threshold : float, optional
        require, fitness, confidence : optional
            Without a `threshold`, it finds the one that makes the most of `fitness`, by default its
            own, while `require` holds on new rows with `confidence`. These replace what it was
            fitted under.

        Returns
        -------
        Forecaster
        """
        moved = self if point is None else self._at_point(point)
        is_sought = require is not None or fitness is not None
        if threshold is None and not is_sought:
            return moved
        if self.threshold is None:
            raise ToolkitError(self._why_no_curve())
        if threshold is None:
            return moved._at_best(fitness or self.method.fitness, require, confidence)
        if is_sought:
            raise ToolkitError("Give a threshold, or a requirement or score to find one: not both.")
        if not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise ToolkitError(f"The threshold must be a number, not {threshold!r}.")
        if moved.curve and moved.curve.is_of_shares and not 0 <= threshold <= 1:
            raise ToolkitError(f"The model's output is from 0 to 1: {threshold:g} cuts nothing.")
        return moved.with_threshold(threshold)

    def _at_point(self, row: int) -> Self:
        if not -len(self.points) <= row < len(self.points):
            raise ToolkitError(f"The front has {len(self.points)} points, and no number {row}.")
        point = self.points[row]
        return replace(
            self._without_scores(),
            state=point.state,
            decision=point.decision,
            result=replace(self.result, value=point.value, weights=point.weights),
            curve=point.curve,
            chance=point.chance,
        )

    def _at_best(self, fitness: Scores, require: Requirements, confidence: float | None) -> Self:
        if self.curve is None:
            raise ToolkitError(self._why_no_curve())
        score = listed_scores(fitness)[0]
        method = replace(self.method, fitness=score, require=require, confidence=confidence)
        objective = method.objective(self.target)
        if objective.confidence and not self.curve.held_out:
            raise ToolkitError(
                "This model's operating points are from the rows that it was fitted to, and say "
                "nothing sure about new ones. Fit it with toolkit.fit or with a requirement, "
                "or set confidence to none."
            )
        threshold, chance = self.curve.best(objective)
        return replace(self.with_threshold(threshold), method=method, chance=chance)

    def with_threshold(self, threshold: float) -> Self:
        """Give the same model with another threshold, which is taken as it is."""
        return replace(self._without_scores(), decision=Threshold(float(threshold)), chance=None)

    def with_jobs(self, jobs: int | None) -> Self:
        """Give the same model, to predict with so many threads. None is every core."""
        return replace(self, method=replace(self.method, n_jobs=jobs))

    def with_provenance(self, facts: Provenance) -> Self:
        """Give the same model, with more that is known of it."""
        return replace(self, provenance=self.provenance | facts)

    def _without_scores(self) -> Self:
        """Forget what was measured on held-out rows, which was of another point."""
        return self.with_provenance({"held_out": {}, "importance": {}})

    # From a table to typed rows

    @property
    def columns_read(self) -> list[str]:
        """The predictors that a forecast depends on. A table need have no others."""
        places = self.adapted_model.features_read(self.state)
        names = []
        for encoder, span in zip(self.encoding, feature_spans(self.encoding), strict=True):
            if places is None or any(span.start <= place < span.stop for place in places):
                names += encoder.columns
        if self.schema.baseline and set(names) & set(self.schema.recent):
            names += self.schema.baseline.columns
        return list(dict.fromkeys(names))

    def read(
        self,
        source: Source,
        options: ReadOptions | None = None,
        *,
        unused_too: bool = False,
        named: InUse = EVERYTHING,
    ) -> NewRows:
        """Read every row of a data frame or a file by the schema, with any columns `named`."""
        needed = self.columns_read
        rows = NewRows.read(
            self.schema, self.target, source, options, needed, unused_too=unused_too, named=named
        )
        notes = []
        for name, category in categories_of(self.encoding).items():
            if name in needed and (labels := category.unseen(rows.predictors.frame)):
                notes.append(f"The model has not learned {listed(labels)} in {name!r}.")
        return rows.with_notes(notes)

    def predictors(self, X: Rows, *, unused_too: bool = False) -> Predictors:
        """Read `X` by the schema: by name, or an array by position."""
        if isinstance(X, Predictors):
            return X
        names = [column.name for column in self.schema.predictors]
        if are_plain_numbers(X) and X.shape[1] == len(names) and takes_plain_numbers(self.schema):
            rows = Predictors(type_numbers(self.schema, X))
        else:
            try:
                rows = self.read(self._with_names(X, names), unused_too=unused_too).predictors
            except ToolkitError as error:
                if " --" in error.args[0]:  # advice that a model's own methods cannot take
                    error.args = (f"{error.args[0]} toolkit.predict takes such options.",)
                raise
        if problem := in_other_units(self.schema, rows, self.columns_read):
            warnings.warn(f"The {problem}. Check its units.", stacklevel=4)
        return rows

    def _with_names(self, X: Rows, names: list[str]) -> Source:
        has_every_name = set(names) <= set(map(str, getattr(X, "columns", names)))
        if has_names(X) and (self.input_names is not None or has_every_name):
            return cast(Source, X)
        frame = as_frame(X)
        if frame.shape[1] != len(names):
            raise ToolkitError(
                f"X has {frame.shape[1]} features, but Forecaster is expecting "
                f"{len(names)} features as input."
            )
        return frame.set_axis(names, axis=1)

    def encode_observed(self, y: Array) -> Array:
        """Turn a user's observations into the numbers that scores get."""
        if self.labels is not None:
            return class_numbers(y, self.labels.tolist())
        return self.target.encode(Outcomes(Column(UNNAMED_TARGET), finite_column(y, "The target")))

    # From typed rows to a forecast

    def predict(self, X: Rows) -> Array:
        """Forecast each row.

        Parameters
        ----------
        X : data frame, array or path
            Columns are found by name, or in an array by position.

        Returns
        -------
        ndarray
            One of `labels`, or a number. Of a distribution, it is the median.
        """
        return self.prediction_of(self.forecast(X))

    def prediction_of(self, forecast: Array) -> Array:
        """Give what `predict` does, from what `forecast` gave."""
        point = self.target.point(forecast)
        return point if self.labels is None else self.labels[point.astype(np.intp)]

    def values(self, X: Rows) -> Array:
        """Give what the decision reads."""
        return self._apply(self.adapted_model.values, X)

    def forecast(self, X: Rows) -> Array:
        """Give what the score reads: a class's number, a number, or a row of quantiles."""
        return self.decision.forecast(self.values(X))

    def member_predictions(self, X: Rows) -> Array:
        """Give one column for each of the `result`'s weights."""
        return self._apply(self.adapted_model.member_values, X)

    def probabilities(self, X: Rows, values: Array | None = None) -> Array:
        """Give the probability of each of `labels`. The rows' `values`, if at hand, save work."""
        if not self.has_probabilities:
            raise ToolkitError("The output of this model is not a probability.")
        if values is None or not self.adapted_model.values_are_probabilities(self.state):
            values = self._apply(self.adapted_model.probabilities, X)
        chances = np.clip(values, 0, 1)
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])

    @property
    def has_quantiles(self) -> bool:
        """Whether it forecasts a distribution."""
        return isinstance(self.target, Distribution)

    def predict_quantiles(self, X: Rows, levels: ArrayLike) -> Array:
        """Give rows by levels, which are above 0 and below 1."""
        return quantiles_at(self._quantiles(X), LEVELS, checked_levels(levels))

    def predict_exceedance(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of more than each."""
        quantiles, limits = self._quantiles(X), finite_column(np.ravel(values), "The values")
        return np.column_stack([exceedance(quantiles, limit) for limit in limits])

    def predict_below(self, X: Rows, values: ArrayLike) -> Array:
        """Give rows by values: the chance of less than each."""
        quantiles, limits = self._quantiles(X), finite_column(np.ravel(values), "The values")
        return np.column_stack([chance_below(quantiles, limit) for limit in limits])

    def _quantiles(self, X: Rows) -> Array:
        if not self.has_quantiles:
            raise ToolkitError("This model forecasts no distribution. Fit one for crps.")
        return self.forecast(X)

    def outputs(self, X: Rows) -> Outputs:
        """Give what is scored of its forecasts, with any classes by number."""
        rows = self.predictors(X)
        values = self.values(rows)
        chances = self.probabilities(rows, values) if self.has_probabilities else None
        return self.target.outputs(values, self.decision, chances)

    def readings(self, values: Array) -> dict[str, Array]:
        """Name `values` as a person would read them."""
        if self.labels is None:
            return {"prediction": self.target.point(self.decision.forecast(values))}
        if values.ndim == 1:
            return {"output": values}
        return dict(zip(map(str, self.labels.tolist()), values.T, strict=True))

    def features_of(self, frame: pd.DataFrame) -> Array:
        """Encode typed rows."""
        return features(self.encoding, frame, self.model.inputs)

    def values_of(self, features: Array) -> Array:
        """Give what the decision reads, for rows that are encoded already."""
        return self._run(self.adapted_model.values, [features])

    def _apply(self, call: _ModelCall, X: Rows) -> Array:
        frame = self.predictors(X).frame
        if not len(frame):  # one made-up row shows the shape of the answer
            stand_in = np.zeros((1, len(feature_names(self.encoding))), order="F")
            return self._run(call, [stand_in])[:0]
        batches = (frame.iloc[span] for span in spans(len(frame), _ROWS_PER_PREDICTION))
        return self._run(call, map(self.features_of, batches))

    def _run(self, call: _ModelCall, batches: Iterable[Array]) -> Array:
        model, method = self.model, self.method
        with using_threads(method.n_jobs), method.using_plugins(), blame(model.kind, model.name):
            values = np.concatenate([self._run_batch(call, batch) for batch in batches])
        if np.isnan(values).any():
            raise PluginError(f"The model {model.name!r} predicted NaN.")
        return values

    def _run_batch(self, call: _ModelCall, X: Array) -> Array:
        if self.model.exportable:  # which keeps an unseen level's mix, as its exported code does
            return call(self.state, X)
        # A tree would send a level that it never saw the way of some one known level.
        return over_known_levels(self.encoding, X, partial(call, self.state))


def train_forecaster(
    method: Method,
    data: Dataset,
    schema: Schema,
    target: Target,
    checkpoint: Checkpoint | None = None,
) -> Forecaster:
    """Fit a method to rows that `schema` has typed, and whose `y` is as `target` encodes it.

    If no rule meets the requirements, the `UnmetError` holds the forecaster that came closest.
    """
    deadline = method.deadline()
    objective, model, optimizer = method.resolve(target)
    y, weights = np.asarray(data.y, np.float64), data.weights
    if not target.is_learnable(y if weights is None else y[weights > 0]):
        raise ToolkitError("The rows with any weight hold one class only.")
    names = [column.name for column in schema.predictors]
    frame = cast(pd.DataFrame, data.X)[names]
    with using_threads(method.n_jobs), method.using_plugins(), blame(model.kind, model.name):
        task = Task(
            X=np.empty((len(y), 0)),
            y=y,
            objective=objective,
            target=target,
            weights=weights,
            groups=data.groups,
            cv=method.cv,
            seed=method.draw_seed(),
            deadline=deadline,
            checkpoint=checkpoint,
        )
        encoding, task = prepare(schema, frame, task, model)
        trained = train(as_trained(model, target, schema, encoding), optimizer, task)
    point, labels = trained.chosen, target.class_labels
    if not labels and np.isnan(point.value):
        name = objective.fitness.name
        raise ToolkitError(f"{name} is undefined on these rows, whatever the model.")
    forecaster = Forecaster(
        method=method,
        schema=schema,
        target=target,
        model=model,
        encoding=encoding,
        state=point.state,
        decision=point.decision,
        result=replace(trained.result, value=point.value, weights=point.weights),
        provenance=record(schema, encoding, frame, y, task.X) | {"versions": versions()},
        points=trained.front,
        curve=point.curve,
        chance=point.chance,
        labels=np.array(labels) if labels else None,
        has_probabilities=bool(labels) and method.gives_probabilities(),
        input_names=np.array(names, object),
    )
    try:
        objective.refuse_if_unmet(trained.best_summary)
    except UnmetError as error:
        error.closest = forecaster
        raise
    return forecaster


def _operating_points(
    curve: Curve, threshold: float, others: Iterable[Fitness], has_time: bool
) -> pd.DataFrame:
    """Give a row for each threshold, rising. `others` are scores beside the usual four."""
    tables, step_in_use = curve.tables, curve.step_of(threshold)
    warns = np.flatnonzero(tables.hits + tables.false_alarms > 0)
    steps = np.union1d(evenly_spread(warns, tables, _MOST_POINTS), step_in_use)
    rules, is_in_time = curve.resampled(steps), has_time and bool(curve.units.any())
    columns = {"threshold": np.where(steps == step_in_use, threshold, curve.thresholds[steps])}
    scores = {score.spec: score for score in [*map(as_table_score, DEFAULT_SCORES), *others]}
    for name, score in scores.items():
        value = score(tables.at(steps))
        spread = Resampled(**vars(rules.spread(score)), is_in_time=is_in_time)
        with np.errstate(all="ignore"):
            low, high = np.quantile(
                spread.plausible(_LEVEL), [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], 0
            )
        if curve.unit_count < _FEWEST_UNITS:
            low = high = np.full(len(steps), np.nan)
        columns[name] = value
        columns[f"{name}_low"] = np.minimum(low, value)
        columns[f"{name}_high"] = np.maximum(high, value)
    points = pd.DataFrame(columns).assign(chosen=steps == step_in_use, held_out=curve.held_out)
    return points[::-1].reset_index(drop=True)


def facts(forecaster: Forecaster) -> dict[str, str]:
    """Say what a model is and where it came from, as far as that is known."""
    provenance, schema, target = forecaster.provenance, forecaster.schema, forecaster.target
    require, threshold, chance = forecaster.method.require, forecaster.threshold, forecaster.chance
    data, period = provenance.get("data", {}), provenance.get("period")
    rows = provenance.get("rows", data.get("rows"))
    cuts = getattr(getattr(target, "definition", None), "cuts", ())
    texts = {
        "model": forecaster.model.spec,
        "kind of target": target.name,
        "target": provenance.get("target"),
        "event": provenance.get("event"),
        "lead": schema.lead,
        "baseline": schema.baseline and schema.baseline.name,
        "delay": schema.delay,
        "bounds": in_words(target.bounds),
        "labels": ", ".join(map(str, target.class_labels)),
        "cuts": ", ".join(f"{cut:.10g}" for cut in cuts),
        "score": ", ".join(map(_spec, listed_scores(forecaster.method.fitness))),
        "requirements": require if isinstance(require, str) else " and ".join(require or ()),
        "chance that they hold": None if chance is None else f"{chance:.0%}",
        "threshold": None if threshold is None else f"{threshold:.6g}",
        "training table": data.get("name"),
        "training rows": rows and f"{rows:,}",
        "training period": period and " to ".join(period),
        "SHA-256 of the data": provenance.get("hash"),
        "saved": provenance.get("saved"),
        "toolkit version": provenance.get("versions", {}).get("skill-toolkit"),
    }
    return {name: str(text) for name, text in texts.items() if text}


def _spec(score: FitnessSpec) -> str:
    return score if isinstance(score, str) else getattr(score, "spec", None) or name_of(score)


def expected_scores(forecaster: Forecaster) -> tuple[dict[str, Estimate], str]:
    """Give what it scored on rows that it had not seen, by spec, and where that comes from."""
    if stored := forecaster.provenance.get("held_out"):
        scores = {name: Estimate(**fields) for name, fields in stored.items()}
        return scores, "On held-out rows, when it was fitted."
    if not (forecaster.curve and forecaster.curve.held_out):
        return {}, ""
    points = forecaster.operating_points
    in_use = points[points["chosen"]].iloc[0]
    scores = {
        name: Estimate(*(float(in_use[name + end]) for end in ("", "_low", "_high")))
        for name in points
        if f"{name}_low" in points
    }
    basis = "On its held-out curve. A threshold chosen on that curve flatters them a little."
    return scores, basis
