"""Verification of a yes/no event."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.classes import read_outcomes
from toolkit.cases.events import Event
from toolkit.estimators.cross_validation import pooled
from toolkit.metrics.contingency import Contingency
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.threshold import sweep
from toolkit.model_selection.folds import Fold
from toolkit.model_selection.intervals import Estimate, Resampled
from toolkit.reports.diagrams.performance import DETECTION, SUCCESS_RATIO, performance_diagram
from toolkit.reports.report import Chart, Sheet
from toolkit.targets.events import EVENT
from toolkit.targets.multiclass import Categories
from toolkit.verification.events import probabilities
from toolkit.verification.events.columns import Column, Observed
from toolkit.verification.events.cutting import as_forecast, read_columns
from toolkit.verification.forecasts import Forecast, Request
from toolkit.verification.kinds.kind import Kind, Outputs, Sample, Unskilled
from toolkit.verification.leaks import separates

_MOST_CURVES = 3


class Events(Kind):
    observations = (EVENT.name, Categories.kind)
    methods = ("auto", "linear/cg", "mlp/cg", "mlp/ga", "forest", "boosted-trees")
    headline = probabilities.HEADLINE

    @property
    def event(self) -> Event:
        assert self.cases.event
        return self.cases.event

    @cached_property
    def _observed(self) -> Observed:
        column = read_outcomes(self.table, self.selection.target or "", self.selection.classes)
        column = replace(column, values=column.values[self.cases.observed_rows])
        return Observed(self.cases, self.event, column, self.event.given)

    def read(self, asked: Sequence[Request]) -> list[Forecast]:
        return [as_forecast(each, self.objective) for each in read_columns(self._observed, asked)]

    def read_held_out(self, asked: Sequence[Request], folds: Sequence[Fold]) -> list[Forecast]:
        return [self._held_out(each, folds) for each in read_columns(self._observed, asked)]

    def _held_out(self, column: Column, folds: Sequence[Fold]) -> Forecast:
        if not column.needs_fitting:
            return as_forecast(column, self.objective)
        cuts = [column.best_cut(self.objective, train) for train, _ in folds]
        answers = (cut(column.values[test]) for cut, (_, test) in zip(cuts, folds, strict=True))
        name, last = column.request.name, cuts[-1]
        note = f"{name!r} is cut on each fold's training rows: in the last, {last.in_words}."
        return Forecast(
            name,
            pooled(self.cases.data, folds, answers),
            column.values,
            column.probabilities,
            last.direction,
            notes=[*column.notes, note],
        )

    @staticmethod
    def outputs(fitted: Any, X: Any) -> Outputs:
        margin = fitted.event_values(X) - fitted.threshold_
        outputs = {"prediction": (margin >= 0).astype(np.int8), "margin": margin}
        if hasattr(fitted, "predict_proba"):
            outputs["probability"] = fitted.predict_proba(X)[:, 1]
        return outputs

    def of_outputs(self, name: str, outputs: Outputs, final: Any = None) -> Forecast:
        values = chances = outputs.get("probability")
        if final is not None and "margin" in outputs:
            # Each fold has its own threshold. Lined up on the saved model's, they make one curve.
            values = outputs["margin"] + final.threshold_
        return Forecast(name, outputs["prediction"], values, chances)

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        return probabilities.scores(sample.bootstrap, sample.data, forecast)

    def remarks(self, scores: Mapping[str, Estimate], forecast: Forecast) -> list[str]:
        return [] if forecast.probabilities is None else [probabilities.remark(scores)]

    def without_skill(self, sample: Sample, forecast: Forecast) -> list[Unskilled]:
        rows, more = len(sample.data.y), probabilities.of_climatology(sample.data)
        habits = [
            Unskilled("climatology", "always warning", np.ones(rows), more),
            Unskilled("climatology", "never warning", np.zeros(rows), more),
        ]
        best = min(
            habits, key=lambda each: self.objective.cost(sample.bootstrap.table(each.scored))
        )
        return [
            best,
            Unskilled("chance", "warning as often at random", forecast.scored, adapt=_by_chance),
        ]

    def summary(self, sample: Sample, forecast: Forecast) -> tuple[list[Sheet], dict[str, Any]]:
        table = sample.bootstrap.table(forecast.scored)
        counts = [
            {"forecast": "event", "event": table.hits, "no event": table.false_alarms},
            {"forecast": "no event", "event": table.misses, "no event": table.correct_negatives},
        ]
        return [Sheet("table", "Forecasts against what was observed", counts)], {"table": table}

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        data, bootstrap = sample.data, sample.bootstrap
        sweeps = {
            each.name: sweep(data.y, each.direction * each.values, data.weights)
            for each in forecasts
            if each.values is not None
        }
        own = forecasts[0]
        diagram = performance_diagram(
            {each.name: bootstrap.table(each.scored) for each in forecasts},
            {name: tables for name, (_, tables) in list(sweeps.items())[:_MOST_CURVES]},
            thresholds={own.name: own.direction * sweeps[own.name][0]}
            if own.name in sweeps
            else {},
            intervals={
                each.name: [
                    bootstrap.score(ratio, each.scored).estimate()
                    for ratio in (SUCCESS_RATIO, DETECTION)
                ]
                for each in forecasts
            },
            requirements=self.objective.constraints,
        )
        return [diagram, *probabilities.parts(bootstrap, data, forecasts)]

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"events": int(self.cases.data.y.sum())}

    def finish(self, final: Any) -> tuple[list[str], dict[str, Any]]:
        final.relabel(self.event.no, self.event.yes)
        final.provenance_["event"] = self.event.description
        said = [f"The saved model warns where its output is at or above {final.threshold_:.4g}."]
        promised, results = self.promise(final)
        return said + promised, {"threshold": final.threshold_} | results

    def nearly_decides(self, values: Array, y: Array) -> bool:
        return separates(values, y)


def _by_chance(fitness: Fitness) -> Fitness:
    """The score that a table would have with the same totals and no association."""

    def formula(t: Contingency, **arguments: Any) -> Any:
        warned = (t.hits + t.false_alarms) / t.total
        cells = [
            share * seen for share in (warned, 1 - warned) for seen in (t.events, t.non_events)
        ]
        return np.round(fitness(Contingency(*cells)), 12) + 0.0  # or no skill would be 1e-17

    return replace(fitness, formula=formula)


KIND = Events
