"""For `fit`: a model's front, any point of it as the model, and its held-out counterpart."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.search.driver import counterparts
from toolkit.forecasting.cross_validation import CrossValidator, FitJob, Outcome, restored, tested
from toolkit.forecasting.forecaster import Forecaster
from toolkit.reports.estimate_charts import SIZE_COLUMNS, size_chart, trade_off_chart
from toolkit.reports.report import Chart, Section, Sheet
from toolkit.verification.scoreboard import Scoreboard

_MOST_SHOWN = 11
Line = dict[str, Any]


def at_point(final: Forecaster, point: int | None) -> Forecaster:
    if point is None:
        return final
    if not final.points:
        raise ToolkitError("This model has no front, so there is no point to choose.")
    moved = final.at(point)
    result = replace(moved.result, chosen="")  # which spoke of the default point
    return replace(moved, result=result)


class FoldFronts:
    """Each fold found a front of its own, on which the nearest point stands in for the model's.

    Points are near by their fitted scores. With one score, they are near by their first number,
    such as a formula's size.
    """

    def __init__(
        self,
        validator: CrossValidator,
        final: Forecaster,
        jobs: Sequence[FitJob],
        outcomes: Sequence[Outcome],
    ) -> None:
        self._validator, self._final, self._jobs, self._outcomes = validator, final, jobs, outcomes
        self._scores = [validator.cases.objective.fitness, *validator.cases.traded]
        self._models = {
            k: restored(outcome["model"])
            for k, outcome in enumerate(outcomes)
            if "model" in outcome
        }

    @cached_property
    def _nearest(self) -> dict[int, list[int]]:
        return {place: self._counterparts(model) for place, model in self._models.items()}

    def _counterparts(self, model: Forecaster) -> list[int]:
        fronts = (
            forecaster.front.select_dtypes("number").to_numpy()
            for forecaster in (self._final, model)
        )
        final_scores, theirs = (front[:, : len(self._scores)] for front in fronts)
        return list(counterparts(final_scores, theirs, np.ptp(final_scores, axis=0)))

    def outcomes(self, point: int | None) -> list[Outcome]:
        """Give the folds' outcomes at a point. For None, each fold has chosen its own."""
        outcomes = list(self._outcomes)
        for place, model in self._models.items():
            if point is not None:
                moved = model.at(self._nearest[place][point])
                outcomes[place] = outcomes[place] | tested(
                    moved, self._jobs[place], *self._validator.shared
                )
        return outcomes

    def section(self, board: Scoreboard, point: int | None, is_forward: bool) -> Section:
        """`board` has the rows that lead the report."""
        final, section = self._final, Section()
        if formula := final.formula:
            section = Section([], [f"The formula is: {formula}"], {"formula": formula})
        if not final.points:
            return section
        saved, last = _saved_point(final), len(final.points) - 1
        if len(self._scores) > 1:
            points = [point if row == saved else row for row in range(last + 1)]
            rows, parts = self._trade_offs(
                board, [self._scored(choice, is_forward) for choice in points], saved
            )
        else:
            rows, parts = _as_listed(final.front, saved, board.fitness.label)
        which = "the best compromise" if point is None else "the trade-off that was asked for"
        if size := final.points[saved].about.get("size"):
            which = f"the formula of size {size}"
        sentence = (
            f"Saved {which}, of {last + 1} candidates (point {saved}). --point chooses another."
        )
        return section + Section(parts, [sentence], {"point": saved, "front": rows})

    def _scored(self, point: int | None, is_forward: bool) -> Array:
        everything, forward = self._validator.pooled(self.outcomes(point))
        leading = forward if forward and is_forward else everything
        return leading.outputs[0]["prediction"][leading.rows]

    def _trade_offs(
        self, board: Scoreboard, forecasts: Sequence[Array], saved: int
    ) -> tuple[list[Line], list[Sheet | Chart]]:
        front, specs = self._final.front, [score.spec for score in self._scores]
        spread = np.linspace(0, len(front) - 1, _MOST_SHOWN).round().astype(int).tolist()
        values = [
            [score(summary) for score in self._scores] for summary in map(board.summary, forecasts)
        ]
        estimates = {
            row: [board.bootstrap.score(score, forecasts[row]).estimate() for score in self._scores]
            for row in sorted({saved, *spread})
        }

        def line(row: int, held_out: Sequence[object]) -> Line:
            unseen = {
                f"held-out {spec}": value for spec, value in zip(specs, held_out, strict=True)
            }
            return {"point": row, **self._final.points[row].about, **unseen}

        rows = [line(row, scores) for row, scores in enumerate(values)]
        brief = [_marked(line(row, intervals), saved) for row, intervals in estimates.items()]
        note = (
            f"{len(brief)} of {len(front)} points. The first scores are in-sample. Held-out scores "
            "are those of the nearest point on each fold's own front, or of its default point."
        )
        return rows, [
            Sheet("front_in_brief", "The front", brief, note),
            Sheet("front", "The whole front", rows, shown=False),
            trade_off_chart(front[specs], pd.DataFrame(values, columns=specs), estimates, saved),
        ]


def _as_listed(
    front: pd.DataFrame, saved: int, score: str
) -> tuple[list[Line], list[Sheet | Chart]]:
    """A front that the model judged itself."""
    rows = [{"point": row, **about} for row, about in enumerate(front.to_dict("records"))]
    lines = [_marked(row, saved) for row in rows]
    if not set(front) >= SIZE_COLUMNS:
        return rows, [Sheet("front", "The front", lines)]
    lines = [_with_interval(line, f"held-out {score}") for line in lines]
    note = "These scores come from the model's own folds, which also chose its default size."
    return rows, [Sheet("front", "The front", lines, note), size_chart(front, saved, score)]


def _with_interval(line: Line, heading: str) -> Line:
    estimate = Estimate(*(line.pop(key) for key in ("held_out", "low", "high")))
    return {key: line.pop(key) for key in ("point", "saved", "size")} | {heading: estimate} | line


def _marked(line: Line, saved: int) -> Line:
    return {"point": line["point"], "saved": "yes" if line["point"] == saved else ""} | line


def _saved_point(final: Forecaster) -> int:
    """By content, because a model that was stored no longer shares its point's objects."""
    saved_hash = joblib.hash((final.state, final.decision.stored()))
    return [joblib.hash((point.state, point.decision.stored())) for point in final.points].index(
        saved_hash
    )
