"""For `fit`: a model's front, any point of it as the model, and its held-out counterpart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.estimators.cross_validation import rows_of
from toolkit.model_selection.intervals import Estimate
from toolkit.reports.diagrams.fronts import SIZE_COLUMNS, size_chart, trade_off_chart
from toolkit.reports.report import Chart, Sheet
from toolkit.search.pareto import counterparts
from toolkit.verification.scoring import Scoreboard, label
from toolkit.verification.trial import Trial, Unit, restored

_MOST_SHOWN = 11


@dataclass(frozen=True)
class Shown:
    """What a front or a formula adds to a report."""

    parts: list[Sheet | Chart] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)


def at_point(final: Any, point: int | None) -> Any:
    if point is None:
        return final
    if not final.points_:
        raise ToolkitError("This model has no front, so there is no point to choose.")
    moved = final.at(point)
    moved.result_ = replace(moved.result_, chosen="")  # which spoke of the default point
    return moved


class FoldFronts:
    """Each fold found a front of its own, on which the nearest point stands in for the model's.

    Points are near by their fitted scores. With one score, they are near by their first number,
    such as a formula's size.
    """

    def __init__(
        self, trial: Trial, final: Any, units: Sequence[Unit], outcomes: Sequence[Any]
    ) -> None:
        self._trial, self._final, self._units, self._outcomes = trial, final, units, outcomes
        self._scores = [trial.kind.objective.fitness, *trial.kind.traded]
        self._models = [_model(*pair) for pair in zip(units, outcomes, strict=True)]

    @cached_property
    def _nearest(self) -> list[list[int]]:
        return [[] if model is None else self._counterparts(model) for model in self._models]

    def _counterparts(self, model: Any) -> list[int]:
        fronts = (each.front_.select_dtypes("number").to_numpy() for each in (self._final, model))
        own, theirs = (each[:, : len(self._scores)] for each in fronts)
        return list(counterparts(own, theirs, np.ptp(own, axis=0)))

    def outcomes(self, point: int | None) -> list[Any]:
        """The folds' outcomes at a point. For None, each fold has chosen its own."""
        outcomes = list(self._outcomes)
        for place, (unit, model) in enumerate(zip(self._units, self._models, strict=True)):
            if point is not None and model is not None and unit.fold is not None:
                data, test = self._trial.data, self._trial.folds[unit.fold][1]
                moved = model.at(self._nearest[place][point])
                outcomes[place] = outcomes[place] | {
                    "outputs": unit.outputs(moved, rows_of(data, test)),
                    "probed": unit.probe and unit.probe(moved, data, test),
                }
        return outcomes

    def shown(self, board: Scoreboard, point: int | None, is_forward: bool) -> Shown:
        """`board` has the rows of the pass that leads the report."""
        final, shown = self._final, Shown()
        if hasattr(final, "formula_"):
            shown.conclusions.append(f"The formula is: {final.formula_}")
            shown.results["formula"] = final.formula_
        if not final.points_:
            return shown
        saved, count = _saved_point(final), len(final.points_)
        if len(self._scores) > 1:

            def forecast(row: int) -> Array:
                passes = self._trial.passes(self.outcomes(point if row == saved else row))
                leading = passes[1] if passes[1] and is_forward else passes[0]
                outputs = self._trial.kind.of_outputs("held out", leading.outputs[0])
                return outputs.take(leading.rows).scored

            rows = self._trade_offs(board, forecast, saved, shown)
        else:
            rows = _as_listed(final.front_, saved, label(board.fitness), shown)
        shown.conclusions.append(
            f"The saved model is point {saved} of the front's 0 to {count - 1}. "
            "--point saves another."
        )
        shown.results.update(point=saved, front=rows)
        return shown

    def _trade_offs(
        self, board: Scoreboard, forecast: Callable[[int], Array], saved: int, shown: Shown
    ) -> list[dict[str, Any]]:
        front, specs = self._final.front_, [each.spec for each in self._scores]
        spread = np.linspace(0, len(front) - 1, _MOST_SHOWN).round().astype(int).tolist()
        values, estimates = [], {}
        for row in range(len(front)):
            scored, data = forecast(row), board.data
            summary = board.fitness.target.summary(data.y, scored, data.weights)
            values.append([score(summary) for score in self._scores])
            if row == saved or row in spread:
                estimates[row] = [board.bootstrap.score(s, scored).estimate() for s in self._scores]

        def line(row: int, held_out: Sequence[Any]) -> dict[str, Any]:
            unseen = {f"held-out {spec}": each for spec, each in zip(specs, held_out, strict=True)}
            return {"point": row, **self._final.points_[row].about, **unseen}

        rows = [line(row, each) for row, each in enumerate(values)]
        brief = [_marked(line(row, each), saved) for row, each in estimates.items()]
        note = (
            f"{len(brief)} of {len(front)} points. The first scores are fits. Held-out scores are "
            "those of the nearest point on each fold's own front, or of its own default point."
        )
        held_out = pd.DataFrame(values, columns=specs)
        shown.parts.append(Sheet("front_in_brief", "The front", brief, note))
        shown.parts.append(Sheet("front", "The whole front", rows, shown=False))
        shown.parts.append(trade_off_chart(front[specs], held_out, estimates, saved))
        return rows


def _as_listed(front: pd.DataFrame, saved: int, score: str, shown: Shown) -> list[dict[str, Any]]:
    """A front that the model judged itself."""
    rows = [{"point": row, **about} for row, about in enumerate(front.to_dict("records"))]
    lines, note = [_marked(each, saved) for each in rows], ""
    if set(front) >= SIZE_COLUMNS:
        lines = [_with_interval(each, f"held-out {score}") for each in lines]
        note = "These scores come from the model's own folds, which also chose its default size."
        shown.parts.append(size_chart(front, saved, score))
    shown.parts.insert(0, Sheet("front", "The front", lines, note))
    return rows


def _with_interval(line: dict[str, Any], heading: str) -> dict[str, Any]:
    estimate = Estimate(*(line.pop(key) for key in ("held_out", "low", "high")))
    return {key: line.pop(key) for key in ("point", "saved", "size")} | {heading: estimate} | line


def _marked(line: dict[str, Any], saved: int) -> dict[str, Any]:
    return {"point": line["point"], "saved": "yes" if line["point"] == saved else ""} | line


def _model(unit: Unit, outcome: Any) -> Any:
    if not isinstance(outcome, dict) or "model" not in outcome:
        return None
    return restored(outcome["model"]) if unit.is_stored else outcome["model"]


def _saved_point(final: Any) -> int:
    """By content, because a model that was stored no longer shares its point's objects."""
    own = joblib.hash((final.state_, final.decision_.stored()))
    return [joblib.hash((each.state, each.decision.stored())) for each in final.points_].index(own)
