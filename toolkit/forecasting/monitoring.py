"""Later cases, held against the scores and the inputs that a model had when it was fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, FitnessSpec
from toolkit.core.text import Comparison, listed
from toolkit.data.cases import Cases
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, open_grid
from toolkit.data.forecasts import NO_FORECASTS, PREDICTION, BaselineOptions, Forecast, Requested
from toolkit.data.grids.grid import Grid
from toolkit.data.identity import InUse
from toolkit.data.new_rows import NewRows
from toolkit.data.predictors import Predictors, open_table
from toolkit.data.selection import Selection
from toolkit.data.training_data import is_cyclic
from toolkit.forecasting.forecaster import Forecaster, expected_scores
from toolkit.forecasting.grid_forecasts import with_model
from toolkit.forecasting.provenance import PROFILED_ROWS, categories_of, traits
from toolkit.verification.assessment import Assessment
from toolkit.verification.bootstrap import Bootstrap, Total
from toolkit.verification.scoreboard import Scoreboard

NOTICEABLE = 0.1  # of the rows
_NOTICEABLE_SHARE = 0.03  # of a score: on a large table, even a trifling loss is a clear one


@dataclass(frozen=True, eq=False)
class LaterTable:
    """A table with observations, read as a model's training table was."""

    model: Forecaster
    rows: NewRows
    selection: Selection

    @classmethod
    def read(
        cls,
        forecaster: Forecaster,
        source: Source,
        given: Selection,
        reading: ReadOptions,
        named: InUse | None = None,
    ) -> Self:
        """Read a table for a model. Any option that is not given is as in training."""
        named = named or BaselineOptions().in_use(given)
        grid = open_grid(source, reading, with_model(named, forecaster))
        sample = grid.sample() if grid else None
        if sample and sample is not grid:
            rows = _read_sample(forecaster, sample, reading)
        else:
            rows = forecaster.read(grid or source, reading, unused_too=True, named=named)
        if not (target := given.target or forecaster.provenance.get("target")):
            raise ToolkitError(
                "The model does not know its target's name. Give it with --observed."
            )
        selection = rows.as_in_training(forecaster.schema, replace(given, target=target))
        return cls(forecaster, rows, selection)

    def cases(
        self,
        requests: Requested = NO_FORECASTS,
        fitness: FitnessSpec | None = None,
        require: Sequence[str] = (),
    ) -> Cases:
        """Read them under the model's own score unless another is given, with its requirements."""
        forecaster = self.model
        selection = self.selection
        objective, target = forecaster.objective(), forecaster.target
        demands = list(
            dict.fromkeys([*(constraint.text for constraint in objective.constraints), *require])
        )
        is_told = selection.event is not None or selection.classes is not None
        known = None if is_told else (target, forecaster.schema.with_role("target"))
        windowed = forecaster.provenance.get("threshold_for") if self.rows.is_grid else None
        score = fitness or windowed or objective.fitness
        cases = self.rows.cases(selection, score, demands, requests, known)
        if len(cases.target.class_names) != len(target.class_names):
            labels = listed(target.class_labels) or "numbers"
            raise ToolkitError(f"The model forecasts {labels}, unlike {selection.target!r}.")
        return cases


def _read_sample(forecaster: Forecaster, grid: Grid, reading: ReadOptions) -> NewRows:
    """A neighbourhood needs its whole field, so the predictors are made before they are sampled."""
    frames = []
    for part in grid.parts():
        frame = forecaster.read(part, reading, unused_too=True)[1].frame
        frames.append(frame[np.isin(part.places.cells, grid.cells)])
    return NewRows(open_table(forecaster.schema, grid, reading, ()), Predictors(pd.concat(frames)))


@dataclass(frozen=True)
class Shift:
    """Of all that may be true of a column's cells, that whose share of the rows changed most."""

    cells: str
    training: float
    recent: Estimate
    drifted: bool


def shifts(
    forecaster: Forecaster, frame: pd.DataFrame, bootstrap: Bootstrap, weights: Array | None
) -> dict[str, Shift]:
    """By column, greatest first. A shift is a drift if it is clearly more than `NOTICEABLE`."""
    provenance, categories = forecaster.provenance, categories_of(forecaster.encoding)
    profiled = min(provenance.get("rows", PROFILED_ROWS), PROFILED_ROWS)
    read, changes = set(forecaster.columns_read), {}
    for name, profile in provenance["columns"].items():
        if name not in read or is_cyclic(forecaster.schema[name]):  # a new month is no drift
            continue
        marks, before = traits(name, categories.get(name), frame, profile), profile["shares"]
        change = np.average(list(marks.values()), 1, weights) - before
        can_fall = not profile.get("are_ceilings")
        change = np.abs(change) if can_fall else np.where(np.less(before, 1), change, -np.inf)
        cells, share = list(marks)[change.argmax()], before[change.argmax()]
        recent = _share(bootstrap, marks[cells])
        margin = NOTICEABLE + np.sqrt(share * (1 - share) / profiled)  # training was a sample too
        drifted = recent.low > share + margin or (can_fall and recent.high < share - margin)
        changes[name] = change.max(), Shift(cells, share, recent, bool(drifted))
    ranked = sorted(changes, key=lambda name: (not changes[name][1].drifted, -changes[name][0]))
    return {name: changes[name][1] for name in ranked}


def _share(bootstrap: Bootstrap, marks: Array) -> Estimate:
    def share(total: Total) -> Array:
        # With one unseen row each way, so that three rows out of three are no certainty.
        whole = total(np.ones(len(marks)))
        row = whole[0] / len(marks)
        return np.asarray((total(1.0 * marks) + row) / (whole + 2 * row))

    estimate = bootstrap.statistic(share, (0, 1)).estimate()
    exact = (estimate.value * (len(marks) + 2) - 1) / len(marks)
    slack = 1 / (len(marks) + 2)
    ends = np.clip([estimate.low - slack, estimate.high + slack], 0, 1).tolist()
    return Estimate(float(np.clip(round(exact, 12), 0, 1)), *ends)


def at_threshold(forecaster: Forecaster, threshold: str | float) -> Forecaster:
    if forecaster.threshold is None:
        raise ToolkitError("The model is no yes/no forecast, and has no threshold to move.")
    rule = Comparison.parse(threshold, "--threshold")
    if rule.sign not in (None, ">="):
        raise ToolkitError(f"A model's threshold must be a number, not {threshold!r}.")
    return forecaster.at(threshold=rule.limit)


def model_forecast(forecaster: Forecaster, cases: Cases) -> Forecast:
    """What the model makes of the cases."""
    outputs = forecaster.outputs(Predictors(cases.data.X))
    return cases.target.as_forecast(PREDICTION, outputs, forecaster.decision)


@dataclass(frozen=True)
class Expectation:
    """A score on held-out rows at the fit, and on later ones."""

    promised: Estimate
    recent: Estimate
    is_worse: bool
    """Clearly and noticeably."""


@dataclass(frozen=True)
class Health:
    """Whether a model's scores and requirements hold on later cases, and what has drifted."""

    promises: dict[str, Expectation]
    broken: list[str]
    """The score and the requirements that are clearly not kept."""
    inputs: dict[str, Shift]
    has_only_ceilings: bool
    """Whether the model knows only the most that each share in training could have been."""
    is_training_data: bool
    differing_rows: int
    """Those in which a column of forecasts is not what the model gives."""

    @property
    def drifted(self) -> list[str]:
        return [name for name, shift in self.inputs.items() if shift.drifted]


def check_health(forecaster: Forecaster, board: Scoreboard, assessment: Assessment) -> Health:
    cases, scores, expected = board.cases, assessment.first.scores, expected_scores(forecaster)[0]
    promises = {
        name: _compare_score(board.registered[name], expected[name], scores[name])
        for name in assessment.headline
        if name in expected and name in board.registered
    }
    broken = []
    promise = promises.get(assessment.spec)
    if promise and promise.is_worse and not math.isnan(promise.recent.low):
        broken.append(assessment.spec)
    for constraint in cases.objective.constraints:
        score = scores[constraint.score.spec]
        if score.low > constraint.high or score.high < constraint.low:
            broken.append(constraint.text)
    profiles = forecaster.provenance["columns"].values()
    return Health(
        promises,
        broken,
        shifts(forecaster, cases.data.X, board.bootstrap, cases.data.weights),
        has_only_ceilings=any(profile.get("are_ceilings") for profile in profiles),
        is_training_data=forecaster.was_fitted_to(cases.data.X, cases.data.y),
        differing_rows=_count_differing_rows(forecaster, cases, assessment.first.forecast),
    )


def _count_differing_rows(forecaster: Forecaster, cases: Cases, given: Forecast) -> int:
    if not cases.forecasts or given.is_fitted:
        return 0
    recomputed = model_forecast(forecaster, cases).scored
    if recomputed.shape != given.scored.shape:
        return 0
    return int((~np.isclose(recomputed, given.scored, 1e-4)).sum())


def _compare_score(score: Fitness, promised: Estimate, recent: Estimate) -> Expectation:
    """The two come from different rows, so their margins add in squares."""
    loss = score.merit(promised.value) - score.merit(recent.value)
    higher, lower = (promised, recent) if promised.value > recent.value else (recent, promised)
    margins = {higher: higher.value - higher.low, lower: lower.high - lower.value}
    margin = math.hypot(np.nan_to_num(margins[promised]), margins[recent])
    is_worse = loss > margin and loss > _NOTICEABLE_SHARE * abs(promised.value)
    return Expectation(promised, recent, bool(is_worse))
