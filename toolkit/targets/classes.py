"""Several classes as a `Target`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from toolkit.core.arrays import Array, Value
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import TableScore
from toolkit.core.fitness.labels import is_plain
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import CrossEntropy, Fitness, FitnessSpec
from toolkit.core.models.folds import Fold
from toolkit.core.models.model import CutsOfMean, Decision, Model, mean_class
from toolkit.core.models.parametric import ModelProblem, ParametricModel
from toolkit.core.models.task import Task
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.text import counted
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import Forecast, Issued, Observed, Outputs, Requested
from toolkit.data.outcomes import Label, Outcomes, label_key
from toolkit.data.selection import Selection
from toolkit.reports.class_charts import (
    DETECTION,
    SUCCESS_RATIO,
    class_style,
    performance_diagram,
    table_diagram,
)
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.targets import probabilities
from toolkit.targets.class_columns import (
    FEW_CODES,
    MOST_CLASSES,
    RARE,
    Labels,
    forecast_classes,
    in_class_order,
    issued_classes,
    read_column,
    read_probabilities,
)
from toolkit.targets.class_models import (
    ByEvents,
    Direct,
    best_cuts,
    best_gains,
    chance_of,
    class_problem,
    confident_decision,
    cost_of_counts,
    expected_best,
    outcomes_of,
)
from toolkit.targets.event import Event
from toolkit.targets.target import Target
from toolkit.verification.bootstrap import Resampled
from toolkit.verification.category_scores import CategoryTable, Tables, as_category_score, tally
from toolkit.verification.target import ReferenceForecast, Sample

_MOST_NUMBERS = 6
_ON_MEANS = "Where one of these scores names no class, it is the mean over the classes."


@dataclass(frozen=True)
class Categories(Target):
    """Three or more classes, such as snow, mix and rain. `y` is each row's place among them."""

    name = trained_as = "categories"
    default_fitness = "hss"
    default_methods = Event.default_methods
    default_regression = Event.default_regression
    loss = CrossEntropy()
    has_decision = True
    headline = probabilities.CLASS_HEADLINE

    definition: Labels = field(default=Labels(), repr=False)

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> Target:
        """Two classes are an event."""
        given, declared = selection.classes, column.column
        if given is None and selection.event is None:
            if declared.ordered and len(declared.categories) > 2:
                given = declared.categories
            elif _looks_like_classes(column):
                return Categories(Labels.of(column, forecasts))
        if given is None:
            return Event().for_column(column, selection)
        classes = Labels.given(column, given)
        if len(classes.labels) > 2:
            return Categories(classes)
        upper = f">={classes.cuts[0]!r}" if classes.cuts else str(classes.labels[-1])
        return Event().for_column(column, Selection(event=upper))

    def encode(self, column: Outcomes) -> Array:
        if self.definition.cuts:
            return self.definition.cut(super().encode(column))
        return self.definition.places(column)

    def describe(self, name: str, y: Array) -> list[str]:
        names = list(map(repr, self.class_labels))
        if self.definition.cuts:
            names = self.definition.names
        counts = dict(zip(names, self.census(y), strict=True))
        phrases = [f"{label} in {counted(count, 'row')}" for label, count in counts.items()]
        order = "in order" if self.ordered else "in no order"
        notes = [f"{name!r} has {len(phrases)} classes, {order}: {', '.join(phrases)}."]
        if rare := [label for label, count in counts.items() if count < RARE]:
            notes.append(f"Under {RARE} rows say little about a class: {', '.join(rare)}.")
        return notes

    def refuse_too_few(self, y: Array, fewest: int) -> None:
        """Two classes must be common enough. The rest may be as rare as they are."""
        census = self.census(y)
        second = np.argsort(-census, kind="stable")[1]
        if census[second] < fewest:
            raise ToolkitError(
                f"Too few rows of class {self.definition.names[second]} to fit: {census[second]}. "
                f"Two classes must have at least {fewest}."
            )

    @property
    def ordered(self) -> bool:
        return self.definition.ordered

    @property
    def class_labels(self) -> tuple[Label, ...]:
        return self.definition.labels

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(f"rows of class {label!r}" for label in self.class_labels)

    def score(self, fitness: FitnessSpec) -> Fitness:
        score = as_category_score(fitness, Tables(self.class_labels, self.ordered))
        score.refuse_unless(self.ordered, self.class_labels)
        return score

    def summarise(self, y: Array, forecast: Array, weights: Array | None = None) -> CategoryTable:
        counts = tally(y, forecast, weights, len(self.class_labels))
        return CategoryTable(counts, self.class_labels, self.ordered)

    def as_numbers(self, y: Array) -> Array:
        """Whether each row is above each cut, or else is in each of the commonest classes."""
        if self.ordered:
            count = len(self.class_labels)
            return 1.0 * np.greater.outer(y, range(0, count - 1, count // _MOST_NUMBERS + 1))
        return 1.0 * np.equal.outer(y, np.argsort(-self.census(y), kind="stable")[:_MOST_NUMBERS])

    def adapted(self, model: Model) -> Model:
        if isinstance(model, ParametricModel):
            return Direct(model)
        return ByEvents(model) if "members" in model.offers else model

    def problem(self, model: ParametricModel, task: Task) -> ModelProblem:
        return class_problem(model, task)

    def decide(self, task: Task, values: Array, offered: Decision | None) -> Decision:
        if task.directions and values.ndim > 1:  # the best gains need not rise with the classes
            cost, outcomes = cost_of_counts(task), outcomes_of(task)
            return CutsOfMean(best_cuts(cost, mean_class(values), outcomes).cuts)
        if offered is not None:
            table = task.summary(offered.forecast(values))
            if not (task.objective.violation(table) or np.isnan(task.objective.fitness(table))):
                return offered
        cost, outcomes = cost_of_counts(task), outcomes_of(task)
        if values.ndim == 1:
            return best_cuts(cost, values, outcomes)
        return best_gains(cost, values, outcomes, expected_best(task, values))

    def expected_decision(self, task: Task, probabilities: Array) -> Decision:
        return expected_best(task, probabilities)

    def issued(self, baseline: ForecastColumn, numbers: Array) -> Issued:
        return issued_classes(self.definition, baseline, numbers)

    def decide_with_confidence(self, task: Task, values: Array) -> tuple[Decision, float]:
        def decide(stricter: Task) -> Decision:
            offered = expected_best(stricter, values) if values.ndim > 1 else None
            return self.decide(stricter, values, offered)

        return confident_decision(task, values, decide)

    def chance(self, task: Task, forecast: Array) -> float:
        return chance_of(task, forecast)

    def outputs(self, values: Array, decision: Decision, probabilities: Array | None) -> Outputs:
        outputs = {"prediction": decision.forecast(values)}
        return outputs if probabilities is None else outputs | {"probability": probabilities}

    def as_columns(self, outputs: Outputs) -> Outputs:
        labels, columns = self.class_labels, dict[str, Array]()
        for key, values in outputs.items():
            if values.ndim == 2:
                columns |= {f"{key}_{label}": values[:, k] for k, label in enumerate(labels)}
            else:
                places = np.nan_to_num(values, nan=-1).astype(int)  # the last choice, if missing
                choices = [*labels, None] if places.min() < 0 else list(labels)
                columns[key] = np.array(choices)[places]
        return columns

    def needed(self, column: ForecastColumn, cells: Sequence[Outcomes]) -> list[Outcomes]:
        return list(cells)

    def read_forecasts(
        self, observed: Observed, requested: Requested, folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        if requested.baseline_threshold or any(column.rule for column in requested.columns):
            raise ToolkitError(
                f"Thresholds are for events, and {observed.column.name!r} has "
                f"{len(self.class_labels)} classes. Name the event with --event."
            )
        return [self._read_forecast(observed, column) for column in requested.columns]

    def _read_forecast(self, observed: Observed, declared: ForecastColumn) -> Forecast:
        cells = [observed.forecasts[name] for name in declared.columns]
        if not declared.is_list:
            return read_column(self.definition, declared, cells[0], observed.column)
        chances = read_probabilities(self.definition, cells, observed.row_numbers)
        decision = self._best_expected(observed, chances)
        note = (
            f"{declared.name!r} is read as each class's probability. It forecasts the class with "
            f"the best expected {observed.objective.fitness.name}, chosen without the "
            "observations."
        )
        return Forecast(
            declared.name,
            1.0 * decision.forecast(chances),
            probabilities=chances,
            notes=[note],
            column=in_class_order(self.definition, declared),
            decision=decision,
        )

    def apply(
        self, column: ForecastColumn, cells: Sequence[Outcomes], decision: Decision | None = None
    ) -> Forecast:
        if decision is None:
            return Forecast(column.name, forecast_classes(self.definition, column, cells[0]))
        row_numbers = np.arange(len(cells[0].values)) + 1
        chances = read_probabilities(self.definition, cells, row_numbers)
        return Forecast(column.name, 1.0 * decision.forecast(chances), probabilities=chances)

    def _best_expected(self, rows: Observed | Sample, chances: Array) -> Decision:
        task = Task(np.empty((len(rows.y), 0)), rows.y, rows.objective, rows.weights, target=self)
        return expected_best(task, chances)

    def scores_among(self, known: Iterable[Fitness]) -> list[Fitness]:
        """Of the yes/no scores, only shares that take skill to win are worth averaging."""
        scores = []
        for score in known:
            is_averaged = isinstance(score, TableScore) and not score.for_categories
            with suppress(ToolkitError):  # it scores numbers, or needs an order
                if is_averaged:
                    score.refuse_if_won_without_skill()
                if not is_averaged or score.range == (0, 1):
                    scores.append(self.score(score))
        return scores

    def _by_class(self) -> list[dict[str, Fitness]]:
        """For each class, the leading yes/no scores that have no form for a whole table."""
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        leading = [
            score
            for score in known
            if isinstance(score, TableScore) and score.headline and not score.for_categories
        ]
        return [
            {score.name: self.score(replace(score, of_class=label)) for score in leading}
            for label in self.class_labels
        ]

    def shown_apart(self) -> Collection[str]:
        return {score.spec for scores in self._by_class() for score in scores.values()}

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        more = {}
        if forecast.probabilities is not None:
            more = probabilities.class_scores(sample, self.definition, forecast.probabilities)
        of_classes = [score for scores in self._by_class() for score in scores.values()]
        return more | {
            score.spec: sample.bootstrap.score(score, forecast.scored) for score in of_classes
        }

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        def cost(place: int) -> float:
            always = self.summarise(sample.y, np.full(len(sample.y), place), sample.weights)
            return float(np.round(sample.objective.cost(always), 12))

        unseen = None
        if sample.is_pooled:
            best = min(np.argsort(-self.census(sample.y), kind="stable"), key=cost)
            usual = np.full(len(sample.y), 1.0 * best)
            phrase = f"always forecasting class {self.definition.names[best]}"
        else:
            outcomes = np.eye(len(self.class_labels))[:, sample.y.astype(np.intp)]
            rates = np.column_stack(list(map(sample.means, outcomes)))
            decision = self._best_expected(sample, rates)
            usual = 1.0 * decision.forecast(rates)
            elsewhere = np.column_stack(list(map(sample.means_elsewhere, outcomes)))
            unseen = 1.0 * decision.forecast(elsewhere)
            phrase = sample.own_climatology
        more = probabilities.class_climatology(sample, self.definition)
        at_random = "forecasting each class as often at random"
        return [
            ReferenceForecast("climatology", phrase, usual, more, unseen=unseen),
            ReferenceForecast("chance", at_random, forecast.scored, adapt=_by_chance),
        ]

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        counts = self.summarise(sample.y, forecast.scored, sample.weights).counts
        if sample.weights is None or sample.weights.dtype.kind != "f":
            counts = counts.astype(int)
        names = self.definition.names
        rows = [
            {"forecast class": name} | dict(zip(names, row, strict=True))
            for name, row in zip(names, counts.tolist(), strict=True)
        ]
        return Section(
            [Sheet("table", "Forecasts against what was observed", rows)],
            results={"table": {"labels": self.class_labels, "counts": counts}},
        )

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        first, names = forecasts[0], self.definition.names
        table = self.summarise(sample.y, first.scored, sample.weights)

        def estimate(score: Fitness) -> Estimate:
            return sample.bootstrap.score(score, first.scored).estimate()

        rows = [
            {"class": name} | {key: estimate(score) for key, score in scores.items()}
            for name, scores in zip(names, self._by_class(), strict=True)
        ]
        ratios = {
            name: [
                estimate(self.score(replace(ratio, of_class=label)))
                for ratio in (SUCCESS_RATIO, DETECTION)
            ]
            for name, label in zip(names, self.class_labels, strict=True)
        }
        points, styles = {}, {}
        for number, forecast in enumerate(forecasts):
            by_class = self.summarise(sample.y, forecast.scored, sample.weights).by_class()
            for place, name in enumerate(names):
                key = f"{name}, by {forecast.name}" if number else name
                points[key], styles[key] = by_class.at(place), class_style(place, number)
        note = f"Each class against the rest, for {first.name}."
        if forecasts[1:]:
            note += " Open markers are the other forecasts."
        return [
            Sheet("classes", "Each class against the rest", rows, _ON_MEANS),
            table_diagram(first.name, table.counts, names),
            performance_diagram(points, note=note, styles=styles, intervals=ratios),
        ]

    def subject(self, name: str) -> str:
        return f"which of {len(self.class_labels)} classes {name!r} is in"

    def facts(self, y: Array) -> dict[str, object]:
        return {
            "classes": list(self.class_labels),
            "ordered": self.ordered,
            "cuts": list(self.definition.cuts),
            "counts": self.census(y).tolist(),
        }

    def about_decision(self, decision: Decision) -> Section:
        return Section(remarks=[f"The saved model predicts {', '.join(self.definition.names)}."])

    def nearly_decides(self, values: Array, y: Array) -> bool:
        """With the classes lined up along the column, it must part every one from the next."""
        places = np.unique(y, return_inverse=True)[1]
        ranks = (np.bincount(places, values) / np.bincount(places)).argsort().argsort()[places]
        cuts = range(ranks.max())
        return bool(cuts) and all(Event().nearly_decides(values, 1.0 * (ranks > k)) for k in cuts)


def _by_chance(fitness: Fitness) -> Fitness:
    """The score that a table would have with the same totals and no association."""

    def formula(t: CategoryTable, **arguments: object) -> Value:
        shares = t.forecast / np.expand_dims(t.total, -1)
        counts = shares[..., :, np.newaxis] * t.observed[..., np.newaxis, :]
        return np.round(fitness(CategoryTable(counts, t.labels, t.ordered)), 12) + 0.0

    return replace(fitness, formula=formula)


def _looks_like_classes(column: Outcomes) -> bool:
    """Three or more words, or a few whole numbers. Yes and no with a slip or two are neither."""
    labels = column.labels()
    if column.words is None:
        are_codes = len(labels) <= FEW_CODES and all(isinstance(label, int) for label in labels)
        return len(labels) > 2 and (are_codes or not column.column.is_numeric)
    counts = np.bincount(column.values[~np.isnan(column.values)].astype(int))
    common = [label_key(word) for word, count in zip(labels, counts, strict=True) if count >= RARE]
    is_yes_no = len(common) == 2 and is_plain(common)
    are_numbers = 2 * sum(isinstance(label_key(word), float) for word in labels) > len(labels)
    is_measured = are_numbers and len(labels) > FEW_CODES
    return 2 < len(labels) <= MOST_CLASSES and not is_yes_no and not is_measured
