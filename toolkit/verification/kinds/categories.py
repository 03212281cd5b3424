"""Verification of three or more classes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.classes import Classes
from toolkit.errors import ToolkitError
from toolkit.metrics.category_table import CategoryTable
from toolkit.metrics.contingency import Contingency
from toolkit.metrics.fitness import Fitness
from toolkit.model_selection.intervals import Estimate, Resampled
from toolkit.models.task import Task
from toolkit.registry.catalogue import catalogue
from toolkit.reports.diagrams.categories import table_diagram
from toolkit.reports.diagrams.performance import DETECTION, SUCCESS_RATIO, performance_diagram
from toolkit.reports.report import Chart, Sheet
from toolkit.targets.events import EVENT, TableScore
from toolkit.targets.multiclass import Categories
from toolkit.verification.classes import probabilities
from toolkit.verification.classes.columns import read_column, read_probabilities
from toolkit.verification.forecasts import Forecast, Request
from toolkit.verification.kinds.kind import Kind, Outputs, Sample, Unskilled
from toolkit.verification.leaks import separates

_ON_MEANS = "Where one of these scores names no class, it is the mean over the classes."


class SeveralClasses(Kind):
    observations = (EVENT.name, Categories.kind)
    reads_several_columns = True
    methods = ("auto", "linear/cg", "mlp/cg", "mlp/ga", "forest", "boosted-trees")
    headline = probabilities.HEADLINE

    @property
    def classes(self) -> Classes:
        assert isinstance(self.cases.observations, Classes)
        return self.cases.observations

    @property
    def target(self) -> Categories:
        return self.classes.target

    def read(self, asked: Sequence[Request]) -> list[Forecast]:
        if any(request.cut or request.spare_cut for request in asked):
            raise ToolkitError(
                f"Thresholds are for events, and {self.classes.column.name!r} has "
                f"{self.target.count} classes. Name the event with --event."
            )
        return [self._read(request) for request in asked]

    def _read(self, request: Request) -> Forecast:
        by_name = {column.name: column for column in self.cases.forecasts}
        columns, data = [by_name[name] for name in request.columns], self.cases.data
        if len(columns) == 1:
            return read_column(self.classes, request, columns[0])
        chances = read_probabilities(self.classes, columns, self.table.row_numbers[self.cases.rows])
        task = Task(np.empty((len(data.y), 0)), data.y, self.objective, data.weights)
        forecast = self.target.expected_best(task, chances).forecast(chances)
        note = (
            f"{request.name!r} is read as each class's probability. It forecasts the class with "
            f"the best expected {self.objective.fitness.name}, chosen without the observations."
        )
        return Forecast(request.name, 1.0 * forecast, probabilities=chances, notes=[note])

    @staticmethod
    def outputs(fitted: Any, X: Any) -> Outputs:
        outputs = {"prediction": fitted.predict(X)}
        if hasattr(fitted, "predict_proba"):
            outputs["probability"] = fitted.predict_proba(X)
        return outputs

    def of_outputs(self, name: str, outputs: Outputs, final: Any = None) -> Forecast:
        return Forecast(name, outputs["prediction"], probabilities=outputs.get("probability"))

    def listed(self, outputs: Outputs) -> Outputs:
        labels = self.target.labels
        columns: dict[str, Array] = {}
        for key, values in outputs.items():
            if values.ndim == 2:
                columns |= {f"{key}_{label}": values[:, k] for k, label in enumerate(labels)}
            else:
                places = np.nan_to_num(values, nan=-1).astype(int)
                columns[key] = np.array([*labels, None] if places.min() < 0 else labels)[places]
        return columns

    def scores_among(self, known: Iterable[Fitness]) -> list[Fitness]:
        """Of the yes/no scores, only shares that take skill to win are worth averaging."""
        found: list[Fitness] = []
        for each in known:
            is_averaged = isinstance(each, TableScore) and not each.for_categories
            with suppress(ToolkitError):  # it scores numbers, or needs an order
                if is_averaged:
                    each.refuse_if_won_without_skill()
                if not is_averaged or each.range == (0, 1):
                    found.append(self.target.score(each))
        return found

    @cached_property
    def _by_class(self) -> list[dict[str, Fitness]]:
        """For each class, the leading yes/no scores that have no form for a whole table."""
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        leading = [
            each
            for each in known
            if isinstance(each, TableScore) and each.headline and not each.for_categories
        ]
        return [
            {each.name: self.target.score(replace(each, of_class=label)) for each in leading}
            for label in self.target.labels
        ]

    @property
    def shown_apart(self) -> Collection[str]:
        return {score.spec for scores in self._by_class for score in scores.values()}

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        bootstrap, found = sample.bootstrap, {}
        if forecast.probabilities is not None:
            found = probabilities.scores(
                bootstrap, self.target, sample.data.y, forecast.probabilities
            )
        each_class = [score for scores in self._by_class for score in scores.values()]
        return found | {each.spec: bootstrap.score(each, forecast.scored) for each in each_class}

    def remarks(self, scores: Mapping[str, Estimate], forecast: Forecast) -> list[str]:
        return [] if forecast.probabilities is None else [probabilities.remark(scores)]

    def without_skill(self, sample: Sample, forecast: Forecast) -> list[Unskilled]:
        rows, more = len(sample.data.y), probabilities.of_climatology(self.target, sample.data)
        habits = [
            Unskilled(
                "climatology", f"always forecasting class {name}", np.full(rows, 1.0 * k), more
            )
            for k, name in enumerate(self.classes.names)
        ]
        commonest_first = np.argsort(-self.target.census(sample.data.y), kind="stable")
        best = min(
            (habits[k] for k in commonest_first),
            key=lambda each: self.objective.cost(self._table(sample, each.scored)).round(12),
        )
        phrase = "forecasting each class as often at random"
        return [best, Unskilled("chance", phrase, forecast.scored, adapt=_by_chance)]

    def _table(self, sample: Sample, scored: Array) -> CategoryTable:
        return self.target.summary(sample.data.y, scored, sample.data.weights)

    def summary(self, sample: Sample, forecast: Forecast) -> tuple[list[Sheet], dict[str, Any]]:
        counts, names = self._table(sample, forecast.scored).counts, self.classes.names
        counts = counts.astype(int) if sample.data.weights is None else counts
        rows = [
            {"forecast class": name} | dict(zip(names, row, strict=True))
            for name, row in zip(names, counts.tolist(), strict=True)
        ]
        table = {"labels": self.target.labels, "counts": counts}
        return [Sheet("table", "Forecasts against what was observed", rows)], {"table": table}

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        own, names = forecasts[0], self.classes.names
        table = self._table(sample, own.scored)

        def estimate(score: Fitness) -> Estimate:
            return sample.bootstrap.score(score, own.scored).estimate()

        rows = [
            {"class": name} | {key: estimate(score) for key, score in scores.items()}
            for name, scores in zip(names, self._by_class, strict=True)
        ]
        cells = np.transpose(list(vars(table.by_class()).values()))
        ratios = {
            name: [
                estimate(self.target.score(replace(ratio, of_class=label)))
                for ratio in (SUCCESS_RATIO, DETECTION)
            ]
            for name, label in zip(names, self.target.labels, strict=True)
        }
        points = {name: Contingency(*each) for name, each in zip(names, cells, strict=True)}
        note = f"Each class against the rest, for {own.name}."
        return [
            Sheet("classes", f"Each class against the rest: {own.name}", rows, _ON_MEANS),
            table_diagram(own.name, table.counts, names),
            performance_diagram(points, note=note, intervals=ratios),
        ]

    def facts(self) -> dict[str, Any]:
        return super().facts() | {
            "classes": list(self.target.labels),
            "ordered": self.target.ordered,
            "cuts": list(self.classes.cuts),
            "counts": self.target.census(self.cases.data.y).tolist(),
        }

    def finish(self, final: Any) -> tuple[list[str], dict[str, Any]]:
        final.relabel(*self.target.labels)
        said, results = self.promise(final)
        return [f"The saved model predicts {', '.join(self.classes.names)}.", *said], results

    def nearly_decides(self, values: Array, y: Array) -> bool:
        """With the classes lined up along the column, it must part every one from the next."""
        places = np.unique(y, return_inverse=True)[1]
        ranks = (np.bincount(places, values) / np.bincount(places)).argsort().argsort()[places]
        parted = [separates(values, 1.0 * (ranks > cut)) for cut in range(ranks.max())]
        return bool(parted) and all(parted)


def _by_chance(fitness: Fitness) -> Fitness:
    """The score that a table would have with the same totals and no association."""

    def formula(t: CategoryTable, **arguments: Any) -> Any:
        shares = t.forecast / np.expand_dims(t.total, -1)
        counts = shares[..., :, np.newaxis] * t.observed[..., np.newaxis, :]
        return np.round(fitness(CategoryTable(counts, t.labels, t.ordered)), 12) + 0.0

    return replace(fitness, formula=formula)


KIND = SeveralClasses
