"""The one path by which `verify`, `compare` and `fit` score forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toolkit.metrics.fitness import Fitness
from toolkit.metrics.layouts import Layout
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.intervals import Bootstrap, Estimate, Resampled
from toolkit.registry.catalogue import catalogue
from toolkit.registry.plugin import format_options
from toolkit.verification.forecasts import Forecast
from toolkit.verification.kinds.kind import Kind, Sample, Unskilled

Scores = dict[str, Estimate]


def advantage(fitness: Fitness, difference: Estimate) -> int:
    """1 if a paired difference is clearly for the better, -1 if for the worse, and otherwise 0."""
    if fitness.ideal is not None:
        return 0
    return int(fitness.merit(difference.sign))


def label(fitness: Fitness) -> str:
    """The name with every option, since a default such as a cost/loss ratio shapes the value."""
    unsaid = {
        key: value
        for key, value in fitness.options().items()
        if key not in fitness.arguments and value is not None
    }
    separator = "," if ":" in fitness.spec else ":"
    return f"{fitness.spec}{separator}{format_options(unsaid)}" if unsaid else fitness.spec


@dataclass(frozen=True, eq=False)
class Reference:
    """A forecast without skill, scored."""

    habit: Unskilled
    scores: dict[str, float]
    difference: Estimate
    """The real forecast's fitness, less this one's."""
    meets_requirements: bool


class Scoreboard:
    """Scores on one set of rows. All share the same draws, so that differences are paired."""

    def __init__(self, kind: Kind, data: Dataset, seed: int) -> None:
        self.kind, self.seed, self.fitness = kind, seed, kind.objective.fitness
        self.data, self.bootstrap = data, Bootstrap(data, seed)
        self.sample = Sample(self.data, self.bootstrap)
        self._scored: dict[Forecast, dict[str, Resampled]] = {}

    @cached_property
    def registered(self) -> dict[str, Fitness]:
        """The fitness, then every other score of the same target, by spec."""
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        required = [each.score for each in self.kind.objective.constraints]
        alike = [*self.kind.traded, *required, *self.kind.scores_among(known)]
        scores = {self.fitness.spec: self.fitness}
        return scores | {each.spec: each for each in alike if each.spec not in scores}

    def headline(self, scores: Mapping[str, Any]) -> list[str]:
        """The few of `scores` that matter most."""
        asked = [self.fitness, *(each.score for each in self.kind.objective.constraints)]
        asked += self.kind.traded
        leading = [each for each in self.registered.values() if each in asked or each.headline]
        names = [*(each.spec for each in leading), *self.kind.headline]
        return [name for name in dict.fromkeys(names) if name in scores]

    def label(self, name: str) -> str:
        return label(self.registered[name]) if name in self.registered else name

    def resampled(self, forecast: Forecast) -> dict[str, Resampled]:
        if forecast not in self._scored:
            own = {
                name: self.bootstrap.score(score, forecast.scored, forecast.layout)
                for name, score in self.registered.items()
            }
            more = self.kind.more_scores(self.sample, forecast)
            self._scored[forecast] = own | {name: more[name] for name in more if name not in own}
        return self._scored[forecast]

    def scores(self, forecast: Forecast) -> Scores:
        return {name: each.estimate() for name, each in self.resampled(forecast).items()}

    def estimate(self, forecast: Forecast) -> Estimate:
        """The fitness alone."""
        return self.resampled(forecast)[self.fitness.spec].estimate()

    def difference(self, forecast: Forecast, other: Forecast) -> Estimate:
        spec = self.fitness.spec
        return (self.resampled(forecast)[spec] - self.resampled(other)[spec]).estimate()

    def differences(self, forecast: Forecast, other: Forecast) -> Scores:
        first, second = self.resampled(forecast), self.resampled(other)
        return {name: (first[name] - second[name]).estimate() for name in first if name in second}

    def requirements(self, forecast: Forecast) -> list[dict[str, Any]]:
        summary = self._summary(forecast.scored, forecast.layout)
        return [
            {
                "text": each.text,
                "held": not each.violation(summary),
                **vars(self.resampled(forecast)[each.score.spec].estimate()),
            }
            for each in self.kind.objective.constraints
        ]

    def without_skill(self, forecast: Forecast) -> list[Reference]:
        own, references = self.resampled(forecast)[self.fitness.spec], []
        for habit in self.kind.without_skill(self.sample, forecast):
            summary = self._summary(habit.scored, habit.layout)
            scores = {name: habit.adapt(each)(summary) for name, each in self.registered.items()}
            scores |= {
                name: value
                for name, value in habit.more_scores.items()
                if name in self.resampled(forecast) and name not in scores
            }
            gap = own - self.bootstrap.score(habit.adapt(self.fitness), habit.scored, habit.layout)
            constraints = self.kind.objective.constraints
            met = all(each.low <= scores[each.score.spec] <= each.high for each in constraints)
            references.append(Reference(habit, scores, gap.estimate(), met))
        return references

    def _summary(self, scored: Any, layout: Layout | None) -> Any:
        return (layout or self.fitness.target).summary(self.data.y, scored, self.data.weights)
