"""The probability of an event as a `Target`, for scores such as Brier's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from toolkit.core.arrays import Array, State
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective, Requirements, Scores, listed_scores
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.residuals import Errors, ProbabilityScore
from toolkit.core.fitness.scores import Fitness, FitnessSpec
from toolkit.core.models.folds import Fold
from toolkit.core.models.model import Chance, Decision, Fit, Model, Scale, Wrapper
from toolkit.core.models.parametric import ErrorProblem, ModelProblem, ParametricModel
from toolkit.core.models.task import Task
from toolkit.core.search.optimizer import Aim, Optimizer
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import Forecast, Issued, Observed, Outputs, Requested
from toolkit.data.outcomes import Outcomes
from toolkit.data.selection import Selection
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.targets import probabilities
from toolkit.targets.classes import Categories
from toolkit.targets.event import Event
from toolkit.targets.event_columns import ColumnScale, cut_whole, interpret
from toolkit.targets.target import Target
from toolkit.verification.target import ReferenceForecast, Sample


@dataclass(frozen=True)
class Probability(Event):
    """The probability of a yes/no event, which is scored as it stands and never cut."""

    name = "probability"
    default_fitness = "brier"
    default_methods = ("auto", "ridge", "forest", "boosted-trees")
    score_class = ProbabilityScore
    headline = ("brier_skill", "reliability", "resolution", "roc_area")

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> Target:
        target = Categories().for_column(column, selection, forecasts)
        if not isinstance(target, Event):
            raise ToolkitError(
                f"{column.name!r} has {len(target.class_labels)} classes, and this score is of one "
                "event's probability. Name the event with --event."
            )
        return Probability(target.definition)

    def score(self, fitness: FitnessSpec) -> Fitness:
        return Target.score(self, fitness)

    def objective(
        self, fitness: Scores, require: Requirements = None, confidence: float | None = None
    ) -> Objective:
        if require or listed_scores(fitness)[1:]:
            raise ToolkitError("A probability is fitted for one score, and takes no requirements.")
        return super().objective(fitness)

    def summarise(self, y: Array, forecast: Array, weights: Array | None = None) -> Errors:
        return Errors(y, forecast, weights)

    def adapted(self, model: Model) -> Model:
        return model if isinstance(model, ParametricModel) else AsEvent(model.for_probabilities())

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        if model.scale() is Scale.ANY:
            return ErrorProblem(model, task)
        return _LogOddsProblem(model, task)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        return Chance()

    def expected_decision(self, task: Task, probabilities: Array) -> Decision:
        return Chance()

    def issued(self, baseline: ForecastColumn, numbers: Array) -> Issued:
        features, values, decision, chances = super().issued(baseline, numbers)
        if chances is None:
            chances = 1.0 * decision.forecast(values) if decision and values is not None else values
        return Issued(features, chances, probabilities=chances)

    def point(self, forecast: Array) -> Array:
        return forecast >= 0.5

    def outputs(self, values: Array, decision: Decision, probabilities: Array | None) -> Outputs:
        chances = decision.forecast(values)
        return {"prediction": self.point(chances).astype(np.int8), "probability": chances}

    def as_forecast(
        self, name: str, outputs: Outputs, decision: Decision | None = None
    ) -> Forecast:
        return Forecast(name, outputs["probability"], probabilities=outputs["probability"])

    def read_forecasts(
        self, observed: Observed, requested: Requested, folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        """A yes or a no counts as a certainty."""
        forecasts = []
        for draft in interpret(observed, self.definition, requested):
            name = draft.declared.name
            if draft.scale is ColumnScale.UNCLEAR:  # which the score settles
                draft = replace(draft, scale=ColumnScale.PROBABILITY, notes=())
            if draft.probabilities is None and draft.needs_fitting:
                raise ToolkitError(
                    f"{name!r} is not read as a probability. If it is one, give --probability "
                    f"{name!r}. Or make it a rule, as in {draft.written_with('>=1')}."
                )
            chances = draft.probabilities
            if chances is None:
                chances = cut_whole(draft).scored
            column = draft.specification(draft.cut.direction if draft.cut else 1)
            forecasts.append(
                Forecast(name, chances, probabilities=chances, notes=draft.notes, column=column)
            )
        return forecasts

    def apply(
        self, column: ForecastColumn, cells: Sequence[Outcomes], decision: Decision | None = None
    ) -> Forecast:
        forecast = super().apply(column, cells, decision)
        chances = forecast.scored if forecast.probabilities is None else forecast.probabilities
        return Forecast(column.name, chances, probabilities=chances)

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        rates, more = probabilities.base_rates(sample), probabilities.of_climatology(sample)
        phrase = sample.own_climatology
        if sample.is_pooled:
            phrase = f"always forecasting {rates[0]:.3g}"
        return [ReferenceForecast("climatology", phrase, rates, more)]

    @property
    def table_size(self) -> int:
        return 0

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        return Section()

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        return probabilities.parts(sample, forecasts)

    def subject(self, name: str) -> str:
        return f"the probability that {self.definition.description or name}"

    def about_decision(self, decision: Decision) -> Section:
        conclusion = (
            "The saved model predicts the likelier outcome. Add --probability for its chance."
        )
        return Section(conclusions=[conclusion])


@dataclass(frozen=True)
class AsEvent(Wrapper):
    """A model that fits itself to an event does so by likelihood. Its threshold is not used."""

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        return replace(self.model.train(task.scored_by(Event.default_fitness), optimizer), front=())


class _LogOddsProblem(ModelProblem):
    def evaluate(self, population: Array) -> Array:
        chances = expit([self.outputs(member) for member in population])
        return np.asarray(self.task.objective.cost(self.task.summary(chances)))

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        return super().fitted(genes, aim)[0] | {"logistic": True}, None
