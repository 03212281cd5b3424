"""For `fit`: a model's front, any point of it as the model, and its held-out counterpart."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import joblib
import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.search.driver import counterparts
from toolkit.forecasting.cross_validation import (
    CrossValidator,
    FitJob,
    HeldOut,
    Outcome,
    predict_held_out,
    restore,
)
from toolkit.forecasting.forecaster import Forecaster

_MOST_WITH_INTERVALS = 11


@dataclass(frozen=True, eq=False)
class HeldOutFront:
    """The point that was saved and, under several scores, how every point did on held-out rows."""

    saved: int
    was_asked_for: bool
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Points by scores."""
    estimates: dict[int, list[Estimate]] = field(default_factory=dict)
    """The same with intervals, for a few points along the front."""


def at_point(final: Forecaster, point: int) -> Forecaster:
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
            place: restore(outcome["model"])
            for place, outcome in enumerate(outcomes)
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
        final_scores, fold_scores = (front[:, : len(self._scores)] for front in fronts)
        return list(counterparts(final_scores, fold_scores, np.ptp(final_scores, axis=0)))

    def outcomes(self, point: int | None) -> list[Outcome]:
        """Give the folds' outcomes at a point. For None, each fold has chosen its own."""
        outcomes = list(self._outcomes)
        if point is None:
            return outcomes
        for place, model in self._models.items():
            moved = model.at(self._nearest[place][point])
            predictions = predict_held_out(moved, self._jobs[place], *self._validator.shared)
            outcomes[place] = outcomes[place] | predictions
        return outcomes

    def score(self, held_out: HeldOut, point: int | None) -> HeldOutFront:
        """Score each point on the rows that lead the report. `point` is the one asked for."""
        saved, count, board = _saved_point(self._final), len(self._final.points), held_out.board
        if len(self._scores) == 1:  # the model judged such a front itself
            return HeldOutFront(saved, point is not None)
        forecasts = [
            self._predictions(point if row == saved else row, held_out.checks.is_forward)
            for row in range(count)
        ]
        summaries = [board.summary(forecast) for forecast in forecasts]
        scores = {score.spec: list(map(score, summaries)) for score in self._scores}
        spread = np.linspace(0, count - 1, _MOST_WITH_INTERVALS).round().astype(int).tolist()
        estimates = {
            row: [board.bootstrap.score(score, forecasts[row]).estimate() for score in self._scores]
            for row in sorted({saved, *spread})
        }
        return HeldOutFront(saved, point is not None, pd.DataFrame(scores), estimates)

    def _predictions(self, point: int | None, is_forward: bool) -> Array:
        everything, forward = self._validator.pool(self.outcomes(point))
        leading = forward if forward and is_forward else everything
        return leading.outputs[0]["prediction"][leading.rows]


def _saved_point(final: Forecaster) -> int:
    """By content, because a model that was stored no longer shares its point's objects."""
    saved_hash = joblib.hash((final.state, final.decision.stored()))
    hashes = [joblib.hash((point.state, point.decision.stored())) for point in final.points]
    return hashes.index(saved_hash)
