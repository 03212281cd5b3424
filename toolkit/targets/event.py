"""A yes/no event as a `Target`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, cast

import numpy as np
from scipy.special import logit

from toolkit.core.arrays import Array, Value
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.contingency import Contingency
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness
from toolkit.core.fitness.thresholds import best_rule, sweep
from toolkit.core.models.folds import Fold
from toolkit.core.models.model import Decision, Threshold
from toolkit.core.models.target import EventTraining
from toolkit.core.text import Comparison, as_number, counted
from toolkit.data.forecast_column import ForecastColumn, levels_of
from toolkit.data.forecasts import (
    Forecast,
    Issued,
    Observed,
    Outputs,
    Requested,
    ensemble_mean,
    stacked,
)
from toolkit.data.outcomes import Label, Outcomes
from toolkit.data.schema import Column
from toolkit.data.selection import Selection
from toolkit.reports.class_charts import DETECTION, SUCCESS_RATIO, performance_diagram
from toolkit.reports.maps import Panel
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.targets import probabilities
from toolkit.targets.event_columns import Definition, cut_out_of_fold, cut_whole, interpret
from toolkit.targets.target import Target
from toolkit.verification.bootstrap import Resampled, Statistic, mean_of
from toolkit.verification.target import ReferenceForecast, Sample

_SUREST, _DIGITS = 1e-3, 9
_MOST_CURVES = 3
_DECIDING_CORRELATION = 0.9


@dataclass(frozen=True)
class Event(EventTraining, Target):
    """A yes/no event, such as large hail."""

    default_methods: ClassVar[tuple[str, ...]] = (
        "auto",
        "linear/cg",
        "mlp/cg",
        "mlp/ga",
        "forest",
        "boosted-trees",
    )
    default_regression = "ridge"
    headline: ClassVar[tuple[str, ...]] = probabilities.HEADLINE

    definition: Definition = field(default=Definition(), repr=False)

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> Target:
        return Event(Definition.find(column, selection.event))

    def encode(self, column: Outcomes) -> Array:
        return self.definition.happened(column)

    def describe(self, name: str, y: Array) -> list[str]:
        share = f"{y.sum():,} of {counted(len(y), 'row')} ({y.mean():.1%})"
        return [f"The event is: {self.definition.description}. It occurs in {share}."]

    def refuse_too_few(self, y: Array, fewest: int) -> None:
        for what, count in {"events": y.sum(), "non-events": len(y) - y.sum()}.items():
            if not count:
                description = self.definition.description
                raise ToolkitError(f"One class only: no {what}, where {description}.")
            if count < fewest:
                raise ToolkitError(f"Too few {what} to fit: {count}, and {fewest} is the least.")

    @property
    def class_labels(self) -> tuple[Label, ...]:
        return self.definition.labels

    @property
    def comparison(self) -> Comparison | None:
        return self.definition.comparison

    def outputs(self, values: Array, decision: Decision, probabilities: Array | None) -> Outputs:
        margin = values - cast(Threshold, decision).value
        outputs: dict[str, Array] = {"prediction": (margin >= 0).astype(np.int8), "margin": margin}
        return outputs if probabilities is None else outputs | {"probability": probabilities[:, 1]}

    def as_forecast(
        self, name: str, outputs: Outputs, decision: Decision | None = None
    ) -> Forecast:
        values = chances = outputs.get("probability")
        if "margin" in outputs:
            # Folds' models have their own scales, so only one model's margins become thresholds.
            values = outputs["margin"] + (decision.value if isinstance(decision, Threshold) else 0)
        return Forecast(name, outputs["prediction"], values, chances, decision=decision)

    def needed(self, column: ForecastColumn, cells: Sequence[Outcomes]) -> list[Outcomes]:
        """An ensemble forecasts the share of its members that are the event."""
        if not column.is_list:
            return list(cells)
        members = stacked(cells)
        has_fractions = (members % 1 > 0).any()
        add_up = np.allclose(members.sum(axis=1), 1, 0.03)
        if levels_of(column) or (has_fractions and (add_up or not self.definition.is_ruled)):
            raise ToolkitError(
                f"{column.name!r} is several columns, and they are not an ensemble's forecasts of "
                "what was observed. Give one column, or name three or more classes with --classes."
            )
        return [Outcomes(Column(column.name), ensemble_mean(self.definition.marks(members)))]

    def read_forecasts(
        self, observed: Observed, requested: Requested, folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        return [
            cut_out_of_fold(draft, folds) if folds and draft.needs_fitting else cut_whole(draft)
            for draft in interpret(observed, self.definition, requested)
        ]

    def apply(
        self, column: ForecastColumn, cells: Sequence[Outcomes], decision: Decision | None = None
    ) -> Forecast:
        values = self._one_value(column, stacked(cells) / column.whole)
        if decision:
            answers = 1.0 * decision.forecast(column.direction * values)
        else:
            answers = (column.cut or self.definition.marks)(values)
        for label, answer in column.classes.items():
            answers[values == as_number(label)] = answer
        if not (column.is_ensemble or column.form == "probability"):
            return Forecast(column.name, answers)
        chances = values if column.direction > 0 else 1 - values
        return Forecast(column.name, answers, probabilities=chances)

    def issued(self, baseline: ForecastColumn, numbers: Array) -> Issued:
        """Its values are on the baseline's own scale, turned so that they rise toward the event."""
        values = self._one_value(baseline, numbers)
        features, chances = {"baseline": values}, None
        if baseline.is_ensemble:
            features["ensemble mean"] = ensemble_mean(numbers)
        if baseline.is_ensemble or baseline.form == "probability":
            features["log-odds"] = logit(np.clip(values, _SUREST, 1 - _SUREST))
            chances = values if baseline.direction > 0 else 1 - values
        if baseline.form == "classes":
            return Issued(features, values, Threshold(0.5))
        if baseline.rule is None:
            return Issued(features, baseline.direction * values, None, chances)
        cut = baseline.cut
        features["warns"] = cut(values) if cut else self.definition.marks(values)
        if not cut or cut.sign == "==":
            return Issued(features, features["warns"], Threshold(0.5), chances)
        limit = cut.direction * cut.limit
        if cut.sign in ("<", ">"):
            limit = float(np.nextafter(limit, np.inf))
        return Issued(features, cut.direction * values, Threshold(limit), chances)

    def _one_value(self, column: ForecastColumn, numbers: Array) -> Array:
        """An ensemble's is the share of its members that forecast the event."""
        if column.is_ensemble:
            return ensemble_mean(self.definition.marks(numbers))
        return numbers[:, 0]

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        return probabilities.scores(sample, forecast)

    def statistics(self, y: Array, forecast: Forecast, centre: float) -> dict[str, Statistic]:
        chances = forecast.probabilities
        return {} if chances is None else {"brier": mean_of((chances - y) ** 2, (0, 1))}

    def references(self, sample: Sample, forecast: Forecast) -> list[ReferenceForecast]:
        """Climatology warns always or never, and with stations, where the event is commonest."""

        def cut(rates: Array) -> Array:
            rates = rates.round(
                _DIGITS
            )  # or equal rates would differ by whether they saw the event
            rule = best_rule(sample.objective, sample.y, rates, sample.weights)
            return 1.0 * (rates >= rule.threshold)

        warns = cut(sample.means(sample.y))
        unseen = None if sample.is_pooled else cut(sample.means_elsewhere(sample.y))
        if warns.all():
            phrase = "always warning"
        elif warns.any():
            phrase = sample.own_climatology
        else:
            phrase = "never warning"
        more = probabilities.of_climatology(sample)
        at_random = "warning as often at random"
        return [
            ReferenceForecast("climatology", phrase, warns, more, unseen=unseen),
            ReferenceForecast("chance", at_random, forecast.scored, adapt=_by_chance),
        ]

    def section(
        self, sample: Sample, forecast: Forecast, scores: Mapping[str, Estimate]
    ) -> Section:
        table = sample.bootstrap.table(forecast.scored)
        counts = [
            {"forecast": "event", "event": table.hits, "no event": table.false_alarms},
            {"forecast": "no event", "event": table.misses, "no event": table.correct_negatives},
        ]
        sheet = Sheet("table", "Forecasts against what was observed", counts)
        return Section([sheet], results={"table": table})

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        bootstrap, first = sample.bootstrap, forecasts[0]
        sweeps = {
            forecast.name: sweep(sample.y, forecast.direction * forecast.values, sample.weights)
            for forecast in forecasts
            if forecast.values is not None
        }
        thresholds = {}
        if first.name in sweeps and (first.column or first.decision):  # else no model has them
            thresholds[first.name] = first.direction * sweeps[first.name][0]
        diagram = performance_diagram(
            {forecast.name: bootstrap.table(forecast.scored) for forecast in forecasts},
            {name: tables for name, (_, tables) in list(sweeps.items())[:_MOST_CURVES]},
            thresholds=thresholds,
            intervals={
                forecast.name: [
                    bootstrap.score(ratio, forecast.scored).estimate()
                    for ratio in (SUCCESS_RATIO, DETECTION)
                ]
                for forecast in forecasts
            },
            requirements=sample.objective.constraints,
        )
        return [diagram, *probabilities.parts(sample, forecasts)]

    def error_panels(self, errors: Array, sizes: Array, unit: str) -> list[Panel]:
        excess = Panel("share warned, less share observed", errors, "", True)
        return [excess, *super().error_panels(errors, sizes, unit)]

    def subject(self, name: str) -> str:
        return f"whether {self.definition.description or name}"

    def facts(self, y: Array) -> dict[str, object]:
        return {"events": int(y.sum())}

    def about_decision(self, decision: Decision) -> Section:
        threshold = cast(Threshold, decision).value
        conclusion = f"The saved model warns where its output is at or above {threshold:.4g}."
        return Section(conclusions=[conclusion], results={"threshold": threshold})

    def nearly_decides(self, values: Array, y: Array) -> bool:
        """Some cut of the values must nearly give the events, or their absence."""
        t = sweep(y, values)[1]
        warned = t.hits + t.false_alarms
        with np.errstate(all="ignore"):
            spread = np.sqrt(warned * (t.total - warned) * t.events * t.non_events)
            correlation = (t.hits * t.correct_negatives - t.false_alarms * t.misses) / spread
        return bool((np.abs(correlation[spread > 0]) >= _DECIDING_CORRELATION).any())


def _by_chance(fitness: Fitness) -> Fitness:
    """The score that a table would have with the same totals and no association."""

    def formula(t: Contingency, **arguments: object) -> Value:
        warned = (t.hits + t.false_alarms) / t.total
        cells = [
            share * seen for share in (warned, 1 - warned) for seen in (t.events, t.non_events)
        ]
        return np.round(fitness(Contingency(*cells)), 12) + 0.0  # or no skill would be 1e-17

    return replace(fitness, formula=formula)
