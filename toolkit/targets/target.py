"""`Target`: everything that differs between one kind of target and another."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import scipy

from toolkit.core.arrays import UNBOUNDED, Array, Bounds
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.losses import Loss, Pinball, Squared
from toolkit.core.fitness.objective import Objective, Requirements, Scores
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.residuals import Errors, ErrorScore
from toolkit.core.fitness.scores import Fitness, FitnessSpec, Summary, as_fitness
from toolkit.core.models.decision import DECISIONS, Clip, Decision
from toolkit.core.models.folds import Classes, Fold
from toolkit.core.models.model import Model
from toolkit.core.models.parametric import ErrorProblem, ModelProblem, ParametricModel
from toolkit.core.models.task import Task
from toolkit.core.registry.plugin import Plugin
from toolkit.core.text import counted
from toolkit.data.files.table import Table
from toolkit.data.forecasts import (
    Forecast,
    Issued,
    Observed,
    Outputs,
    Request,
    ensemble_mean,
    read_members,
)
from toolkit.data.outcomes import Label, Outcomes
from toolkit.data.schema import Baseline, Column, find_bounds, in_words
from toolkit.data.selection import Selection
from toolkit.reports.number_charts import scatter_diagram
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.verification.bootstrap import Resampled, Statistic, Total, mean_of
from toolkit.verification.sample import ReferenceForecast, Sample

_DECIDING_CORRELATION = 0.99


@dataclass(frozen=True)
class Target(Plugin):
    """A kind of target: how it is read, scored, trained for and verified.

    Every default is that of one number a row, so a subclass overrides only what differs. It needs
    a `name` and a `default_fitness`, and a score selects it by that name. Its fields hold what was
    learned from the user's column, such as the classes, and are saved with a model.
    """

    kind = "target"
    default_fitness: ClassVar[str]
    default_methods: ClassVar[tuple[str, ...]] = ("auto", "ridge", "forest", "boosted-trees")
    """What `compare` ranks."""
    default_regression: ClassVar[str | None] = None
    """The simple model that corrects a baseline. Without one, a baseline is just a predictor."""
    trained_as: ClassVar[str] = "number"
    """What a model must list among its `targets` to be `adapted` for this one."""
    loss: ClassVar[Loss] = Squared()
    """What a model trains on when it does not train on the score."""
    has_decision: ClassVar[bool] = False
    """True if classes are forecast, so that a model's values are not yet the forecast."""
    decisions: ClassVar[tuple[type[Decision], ...]] = DECISIONS
    """Whatever `decide` may give, so that a saved one can be read again."""
    score_class: ClassVar[type[Fitness]] = ErrorScore
    """What a plain function becomes."""
    headline: ClassVar[tuple[str, ...]] = ()
    """Those of `more_scores` that lead a report."""

    # Reading the observations

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> "Target":
        """Check a user's column, and give the target with whatever it takes from that."""
        if selection.event is not None:
            raise ToolkitError("--event needs a table score such as csi, not an error score.")
        if selection.classes is not None:
            raise ToolkitError(
                "--classes needs a score of classes such as hss, not an error score."
            )
        return self

    def encode(self, column: Outcomes) -> Array:
        """Turn a column into the numbers that models and scores get. NaN is missing."""
        if column.words is not None:
            raise ToolkitError(f"An error score needs numbers, and {column.name!r} holds text.")
        return column.values

    def describe(self, name: str, y: Array) -> list[str]:
        """Say how the column `name` was understood."""
        return [f"The target is {name!r}, a {self.name}, in {counted(len(y), 'row')}."]

    def refuse_too_few(self, y: Array, fewest: int) -> None:
        if len(y) < fewest:
            raise ToolkitError(f"Too few rows to fit: {len(y)}, and {fewest} is the least.")

    @property
    def bounds(self) -> Bounds:
        """The least and the most that can be forecast."""
        return UNBOUNDED

    @property
    def class_labels(self) -> tuple[Label, ...]:
        """What a model predicts for each class, if there are classes."""
        return ()

    @property
    def class_names(self) -> tuple[str, ...]:
        """What messages call the rows of each class. Folds and samples keep the classes' shares."""
        return ("rows (samples)",)

    def classes(self, y: Array) -> Array:
        """Give each row's place in `class_names`."""
        return y.astype(np.int8) if self.has_decision else np.zeros(len(y), np.int8)

    def census(self, y: Array) -> Array:
        return np.bincount(self.classes(y), minlength=len(self.class_names))

    def strata(self, y: Array) -> Classes:
        return Classes(y, self.census(y), self.class_names)

    # Scoring

    def score(self, fitness: FitnessSpec) -> Fitness:
        """Make a spec, an object or a plain function a score of this kind of target."""
        found = as_fitness(fitness, self.score_class)
        if found.target != self.name and isinstance(fitness, str | Fitness):
            raise ToolkitError(
                f"{found.name} scores a target of the kind {found.target!r}. A {self.name} needs "
                f"a score such as {self.default_fitness}."
            )
        return found

    def objective(
        self, fitness: Scores, require: Requirements = None, confidence: float | None = None
    ) -> Objective:
        return Objective.of(fitness, require, confidence, self.score)

    def summarise(self, y: Array, forecast: Array, weights: Array | None = None) -> Summary:
        """Make what this kind's scores read."""
        return Errors(y, forecast, weights)

    # Training

    def is_learnable(self, y: Array) -> bool:
        """Tell whether rows with these targets hold anything to learn."""
        return bool(np.count_nonzero(self.census(y)) >= min(len(self.class_names), 2))

    def as_numbers(self, y: Array) -> Array:
        """Give rows by a few numbers whose means describe the target, for target encoding."""
        return np.clip(y, *np.quantile(y, [0.002, 0.998]))[:, np.newaxis]

    def scale(self, y: Array, weights: Array | None) -> tuple[float, float]:
        """Give the centre and the spread that standardise the target."""
        if self.has_decision:
            return 0.0, 1.0
        centre = float(np.average(y, weights=weights))
        spread = math.sqrt(np.average((y - centre) ** 2, weights=weights))
        return centre, spread if np.ptp(y) and spread else 1.0

    def adapted(self, model: Model) -> Model:
        """Give the model as it is trained for this target: itself, or something around it."""
        return model

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        """Set up the search for a parametric model's parameters."""
        return ErrorProblem(model, task)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        """Find the best decision for the task's rows. A model may offer one that it found."""
        return offered or Clip(*self.bounds)

    def expected_decision(self, task: Task, probabilities: Array) -> Decision | None:
        """Find the best decision if the probabilities are right, whatever the rows' outcomes."""
        return None

    def issued(self, baseline: Baseline, numbers: Array) -> Issued:
        """Read a baseline's columns, for a kind that has a `default_regression`."""
        raise NotImplementedError

    def decide_with_confidence(self, task: Task, values: Array) -> tuple[Decision, float]:
        """From held-out values, find the best decision that is sure enough, and how sure it is."""
        raise ToolkitError(f"A {self.name} takes no requirements.")

    def chance(self, task: Task, forecast: Array) -> float:
        """Give the chance that new rows meet the requirements, judging by held-out forecasts."""
        raise ToolkitError(f"A {self.name} takes no requirements.")

    def point(self, forecast: Array) -> Array:
        """Reduce forecasts to one number a row."""
        return forecast

    def difference(self, forecast: Array, other: Array) -> Array:
        """Subtract one point forecast from another."""
        return np.asarray(forecast - other)

    # A model's forecasts, and the user's

    def outputs(self, values: Array, decision: Decision, probabilities: Array | None) -> Outputs:
        """Choose what to keep of a model's forecasts for held-out rows."""
        return {"prediction": decision.forecast(values)}

    def as_forecast(
        self, name: str, outputs: Outputs, decision: Decision | None = None
    ) -> Forecast:
        """Make `outputs` a forecast. `decision` is that of the model fitted on all rows."""
        return Forecast(name, outputs["prediction"], probabilities=outputs.get("probability"))

    def as_columns(self, outputs: Outputs) -> Outputs:
        """Make observations and outputs the columns of a file."""
        return outputs

    def certain(self, name: str, y: Array) -> Forecast:
        """Make the forecast that just these outcomes will happen."""
        return Forecast(name, y)

    def needed(self, table: Table, request: Request, selection: Selection) -> list[Outcomes]:
        """Read the columns that a row must have, for this forecast to be scored on it."""
        if request.more_columns:
            raise ToolkitError(
                f"{request.name!r} is several columns, which is for the probabilities of three or "
                "more classes, or for a distribution. Give one column, name the classes with "
                "--classes, or give --fitness crps."
            )
        return [Outcomes.read(table, request.column)]

    def read_forecasts(
        self, observed: Observed, requests: Sequence[Request], folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        """Read the user's columns. With `folds`, whatever must be fitted is fitted out of fold."""
        for request in requests:
            request.refuse_event_options(f"{observed.objective.fitness.name} scores numbers")

        def read(columns: Sequence[Outcomes], name: str = "") -> Forecast:
            members = [self.encode(each) for each in columns]
            values = ensemble_mean(np.column_stack(members)) if members[1:] else members[0]
            return Forecast(name, values, reread=read)

        return [
            replace(read([observed.forecasts[e.key]], e.name), reading=Baseline(e.name, e.columns))
            for e in requests
        ]

    # Verification

    def scores_among(self, known: Iterable[Fitness]) -> list[Fitness]:
        """Choose those of the registered scores that a report gives."""
        return [each for each in known if each.target == self.name]

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        """Work out what is worth knowing beside the registered scores."""
        return {}

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        """Give those of `more_scores` that are functions of sums, which add up field by field.

        `centre` is a typical observation, and the same for every field.
        """
        return {}

    def shown_apart(self) -> Collection[str]:
        """List those of `more_scores` that the main table leaves out."""
        return ()

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        """Give climatology, which here is the best constant, and any other way without skill."""

        def best_constant(y: Array, weights: Array | None) -> float:
            levels = np.arange(1, 20) / 20
            quantiles = np.quantile(y, levels, weights=weights, method="inverted_cdf")
            constants = np.append(np.average(y, weights=weights), quantiles)
            summaries = (self.summarise(y, np.full(len(y), each), weights) for each in constants)
            return float(constants[np.argmin(list(map(sample.objective.cost, summaries)))])

        loss = sample.objective.fitness.implied_loss
        if sample.are_cells and loss == Squared():  # cells are too many to search one by one
            best = sample.means(sample.y)
        elif sample.are_cells and isinstance(loss, Pinball) and not loss.relative:
            best = sample.quantiles([loss.level])[:, 0]
        else:
            best = sample.climatology(best_constant)
        phrase = f"always forecasting {best[0]:.4g}" if sample.is_pooled else sample.own_climatology
        return [ReferenceForecast("climatology", phrase, best)]

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        """Give the tables that come before the scores, and what to conclude from `more_scores`."""
        return Section()

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        return [scatter_diagram(f"Forecast: {forecasts[0].name}", forecasts[0].scored, sample.y)]

    def subject(self, name: str) -> str:
        """Say what is forecast of the column `name`."""
        return repr(name)

    def commonest_error(self, sample: Sample, forecast: Forecast) -> str:
        """Say in one plain sentence how the forecast tends to be wrong."""
        errors = self.difference(forecast.scored, sample.y)
        size, high, low = np.average(
            np.array([abs(errors), errors > 0, errors < 0]), 1, sample.weights
        )
        side = "high" if high >= low else "low"
        return (
            f"It is off by {size:.3g} on average, and too {side} in {max(high, low):.0%} of cases."
        )

    def facts(self, y: Array) -> dict[str, object]:
        """Describe the observations, for `--json`."""
        return {}

    def about_decision(self, decision: Decision) -> Section:
        """Say what a fitted model predicts."""
        return Section()

    def nearly_decides(self, values: Array, y: Array) -> bool:
        """Tell whether one column, with nothing missing, gives the target away."""
        if not (np.ptp(values) and np.ptp(y)):
            return False
        return bool(abs(scipy.stats.spearmanr(values, y).statistic) >= _DECIDING_CORRELATION)


_ROUNDING = 1e-10  # which is all the variance that a constant has


@dataclass(frozen=True)
class Number(Target):
    """A number, such as a temperature."""

    name = "number"
    default_fitness = "se"
    default_methods: ClassVar[tuple[str, ...]] = (
        "auto",
        "linear",
        "bagged-mlp",
        "bagged-trees",
        "boosted-trees",
    )
    default_regression: ClassVar[str] = "ridge:penalty=0.01"
    headline: ClassVar[tuple[str, ...]] = ("mean_error", "correlation")

    low: float = -math.inf
    high: float = math.inf

    @property
    def bounds(self) -> Bounds:
        return self.low, self.high

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> Target:
        super().for_column(column, selection, forecasts)
        values = self.encode(column)
        low, high = find_bounds(values[~np.isnan(values)], selection.bounds)
        return replace(self, low=low, high=high)

    def describe(self, name: str, y: Array) -> list[str]:
        return [f"The target is {name!r}, a number, in {counted(len(y), 'row')}."]

    def issued(self, baseline: Baseline, numbers: Array) -> Issued:
        mean = ensemble_mean(numbers)
        return Issued({"baseline": mean}, mean)

    def needed(self, table: Table, request: Request, selection: Selection) -> list[Outcomes]:
        """An ensemble forecasts its mean."""
        if request.levels or not request.more_columns:
            return super().needed(table, request, selection)
        return [Outcomes(Column(request.name), ensemble_mean(read_members(table, request)[0]))]

    def about_decision(self, decision: Decision) -> Section:
        if not (bounds := in_words(self.bounds)):
            return Section()
        return Section(conclusions=[f"Its forecasts are {bounds}. --bounds sets other limits."])

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        found = self.statistics(sample.y, forecast, sample.y.mean())
        return {name: sample.bootstrap.statistic(*each) for name, each in found.items()}

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        # About the centre, so that the sums of squares lose no digits.
        said, seen, ones = forecast.scored - centre, y - centre, np.ones(len(y))

        def correlation(total: Total) -> Array:
            def covariance(a: Array, b: Array) -> Array:
                products = total(a * b)
                found = products - total(a) * total(b) / total(ones)
                return np.where(np.abs(found) > _ROUNDING * np.abs(products), found, 0)

            spreads = np.sqrt(covariance(said, said) * covariance(seen, seen))
            return np.asarray(covariance(said, seen) / spreads)

        return {"mean_error": mean_of(forecast.scored - y), "correlation": (correlation, (-1, 1))}
