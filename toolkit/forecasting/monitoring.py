"""Later cases, held against the scores and the inputs that a model had when it was fitted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, FitnessSpec
from toolkit.core.text import Comparison, counted, listed
from toolkit.data.cases import Cases, read_observations
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, open_grid
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Forecast, Request, at_valid_time
from toolkit.data.grids.grid import Grid
from toolkit.data.predictors import Predictors, open_table
from toolkit.data.schema import Role
from toolkit.data.selection import Selection, parsed_options
from toolkit.forecasting.cautions import is_cyclic
from toolkit.forecasting.forecaster import Forecaster, expected_scores
from toolkit.forecasting.provenance import PROFILED_ROWS, categories_of, traits
from toolkit.reports.report import Section, Sheet, cell_text
from toolkit.verification.assessment import Assessment
from toolkit.verification.bootstrap import Bootstrap, Total


@dataclass(frozen=True, eq=False)
class LaterTable:
    model: Forecaster
    table: Table
    predictors: Predictors
    selection: Selection

    @classmethod
    def read(cls, forecaster: Forecaster, source: Source, options: Mapping[str, object]) -> Self:
        """`options` are those of a command. Any that are not given are as in training."""
        given, reading = parsed_options(options)
        grid = open_grid(source, reading)
        if grid and (sample := grid.sample()) is not grid:
            table, predictors = _read_sample(forecaster, sample, reading)
        else:
            table, predictors = forecaster.read(grid or source, reading, unused_too=True)
        return cls(forecaster, table, predictors, _as_in_training(forecaster, table, given))

    def cases(
        self,
        requests: Sequence[Request] = (),
        fitness: FitnessSpec | None = None,
        require: Sequence[str] = (),
    ) -> Cases:
        """Read them under the model's own score unless another is given, with its requirements."""
        forecaster, (selection, said) = (
            self.model,
            at_valid_time(self.table, self.selection, requests),
        )
        objective, own = forecaster.objective(), forecaster.target
        demands = list(dict.fromkeys([*(each.text for each in objective.constraints), *require]))
        is_told = selection.event is not None or selection.classes is not None
        known = None if is_told else (own, forecaster.schema.with_role("target"))
        windowed = forecaster.provenance.get("threshold_for") if self.table.grid else None
        score = fitness or windowed or objective.fitness
        cases = read_observations(self.table, selection, score, demands, requests, known)
        if len(cases.target.class_names) != len(own.class_names):
            labels = listed(own.class_labels) or "numbers"
            raise ToolkitError(f"The model forecasts {labels}, unlike {selection.target!r}.")
        data = replace(cases.data, X=self.predictors.frame.iloc[cases.rows])
        notes = list(dict.fromkeys([*cases.notes, *said, *self.predictors.notes]))
        return replace(cases, data=data, notes=notes)


def _read_sample(
    forecaster: Forecaster, grid: Grid, reading: ReadOptions
) -> tuple[Table, Predictors]:
    """A neighbourhood needs its whole field, so the predictors are made before they are sampled."""
    frames = []
    for part in grid.parts():
        frame = forecaster.read(part, reading, unused_too=True)[1].frame
        frames.append(frame[np.isin(part.places.cells, grid.cells)])
    return open_table(forecaster.schema, grid, reading, ()), Predictors(pd.concat(frames))


def _as_in_training(forecaster: Forecaster, table: Table, given: Selection) -> Selection:
    schema = forecaster.schema
    if not (target := given.target or forecaster.provenance.get("target")):
        raise ToolkitError("The model does not know its target's name. Give it with --observed.")

    def column(role: Role) -> str | None:
        found = schema.with_role(role)
        return ",".join(found.made_from) if found and all(map(table.has, found.made_from)) else None

    groups, time, shuffle = given.groups, given.time, given.shuffle
    if schema.lead or schema.lags:
        time, shuffle = column("time"), False
    elif not (groups or time or shuffle):
        groups, shuffle = column("groups"), schema.shuffled
        time = None if groups or shuffle else column("time")
    return replace(
        given,
        target=target,
        weights=given.weights or column("weights"),
        groups=groups,
        time=time,
        shuffle=shuffle,
        station=given.station or column("station"),
        lead=schema.lead or given.lead,
    )


NOTICEABLE = 0.1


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
    found, kept, categories = {}, forecaster.provenance, categories_of(forecaster.encoding)
    profiled, read = (
        min(kept.get("rows", PROFILED_ROWS), PROFILED_ROWS),
        set(forecaster.columns_read),
    )
    for name, profile in kept["columns"].items():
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
        found[name] = change.max(), Shift(cells, share, recent, bool(drifted))
    ranked = sorted(found, key=lambda name: (not found[name][1].drifted, -found[name][0]))
    return {name: found[name][1] for name in ranked}


def _share(bootstrap: Bootstrap, marks: Array) -> Estimate:
    def share(total: Total) -> Array:
        # With one unseen row each way, so that three rows out of three are no certainty.
        whole = total(np.ones(len(marks)))
        row = whole[0] / len(marks)
        return np.asarray((total(1.0 * marks) + row) / (whole + 2 * row))

    found = bootstrap.statistic(share, (0, 1)).estimate()
    exact = (found.value * (len(marks) + 2) - 1) / len(marks)
    slack = 1 / (len(marks) + 2)
    ends = np.clip([found.low - slack, found.high + slack], 0, 1).tolist()
    return Estimate(float(np.clip(round(exact, 12), 0, 1)), *ends)


_NOTICEABLE_SHARE = 0.03  # of a score: on a large table, even a trifling loss is a clear one
_MOST_SHOWN = 10
OWN = "prediction"
"""What a report calls the forecasts that the model makes."""


def at_threshold(forecaster: Forecaster, threshold: str | float) -> Forecaster:
    if forecaster.threshold is None:
        raise ToolkitError("The model is no yes/no forecast, and has no threshold to move.")
    rule = Comparison.parse(threshold, "--threshold")
    if rule.sign not in (None, ">="):
        raise ToolkitError(f"A model's threshold must be a number, not {threshold!r}.")
    return forecaster.at(threshold=rule.limit)


def own_forecast(forecaster: Forecaster, cases: Cases) -> Forecast:
    """What the model makes of the cases."""
    outputs = forecaster.outputs(Predictors(cases.data.X))
    return cases.target.as_forecast(OWN, outputs, forecaster.decision)


@dataclass(frozen=True)
class Expectation:
    promised: Estimate
    recent: Estimate
    is_worse: bool
    """Clearly and noticeably."""


def checks(forecaster: Forecaster, found: Assessment) -> Section:
    """Say whether the model's scores and requirements hold, and what has drifted."""
    board, cases, expected = found.board, found.board.cases, expected_scores(forecaster)[0]
    promises = {
        name: _compared(board.registered[name], expected[name], found.scores[name])
        for name in board.headline(found.scores)
        if name in expected and name in board.registered
    }
    drift = shifts(forecaster, cases.data.X, board.bootstrap, cases.data.weights)
    drifted = [name for name, each in drift.items() if each.drifted]
    broken, said = _verdicts(found, promises)
    if drifted:
        said.append(f"Inputs that have drifted: {listed(drifted)}.")
    elif drift:
        said.append("No input has clearly drifted.")
    else:
        said.append("The model holds nothing to check its inputs against.")
    if any(each.get("are_ceilings") for each in forecaster.provenance["columns"].values()):
        said.append(
            "The model kept only means, deviations and levels, so only a large drift shows, and "
            "each share in training is the most that it could have been."
        )
    if forecaster.was_fitted_to(cases.data.X, cases.data.y):
        said.append("These are the rows that the model was fitted to, which flatter it.")
    if cases.forecasts and not found.forecast.is_fitted:
        own = own_forecast(forecaster, cases).scored
        if own.shape == found.forecast.scored.shape and (
            differing := int((~np.isclose(own, found.forecast.scored, 1e-4)).sum())
        ):
            said.append(f"The model itself forecasts otherwise in {counted(differing, 'row')}.")
    results = {"holds": not broken, "broken": broken, "promises": promises}
    results |= {"drifted": drifted, "inputs": drift}
    sheets = [*_comparison_sheets(found, promises), *_drift_sheets(drift)]
    return Section(sheets, said, {"model": results})


def _compared(score: Fitness, promised: Estimate, recent: Estimate) -> Expectation:
    """The two come from different rows, so their margins add in squares."""
    loss = score.merit(promised.value) - score.merit(recent.value)
    higher, lower = (promised, recent) if promised.value > recent.value else (recent, promised)
    margins = {higher: higher.value - higher.low, lower: lower.high - lower.value}
    margin = math.hypot(np.nan_to_num(margins[promised]), margins[recent])
    is_worse = loss > margin and loss > _NOTICEABLE_SHARE * abs(promised.value)
    return Expectation(promised, recent, bool(is_worse))


def _verdicts(found: Assessment, promises: dict[str, Expectation]) -> tuple[list[str], list[str]]:
    """The score and the requirements that are clearly not kept, and what to say."""
    broken, said, name = [], [], found.board.label(found.spec)
    if not (own := promises.get(found.spec)):
        said.append(f"The model holds no held-out {name} to check. `toolkit fit` records one.")
    elif math.isnan(own.recent.low):
        said.append(f"These rows are too few to check its held-out {cell_text(own.promised)}.")
    else:
        verdict = "clearly worse" if own.is_worse else "not clearly worse"
        said.append(f"Its {name} is {verdict} than the expected {cell_text(own.promised)}.")
        if own.is_worse:
            broken.append(found.spec)
    for each in found.board.cases.objective.constraints:
        score = found.scores[each.score.spec]
        if score.low > each.high or score.high < each.low:
            broken.append(each.text)
            said.append(f"The requirement {each.text} is clearly broken.")
        elif not each.low <= score.value <= each.high:
            said.append(f"The requirement {each.text} may have been missed only by chance.")
    return broken, said


def _comparison_sheets(found: Assessment, promises: dict[str, Expectation]) -> list[Sheet]:
    rows = [
        {"score": found.board.label(name), "expected": each.promised, "now": each.recent}
        | {"clearly worse": "yes" if each.is_worse else ""}
        for name, each in promises.items()
    ]
    return (
        [Sheet("promises", "Against its held-out scores when it was fitted", rows)] if rows else []
    )


def _drift_sheets(drift: dict[str, Shift]) -> list[Sheet]:
    rows: list[dict[str, object]] = [
        {"input": name, "cells": each.cells, "in training": each.training, "now": each.recent}
        | {"drifted": "yes" if each.drifted else ""}
        for name, each in drift.items()
    ]
    note = (
        "For each input, the share of the rows that has changed most. It has drifted if that "
        f"change is clearly more than {NOTICEABLE:g}."
    )
    if len(rows) <= _MOST_SHOWN:
        return [Sheet("inputs", "Inputs", rows, note)] if rows else []
    return [
        Sheet("most_changed", "The inputs that changed most", rows[:_MOST_SHOWN], note),
        Sheet("inputs", "Inputs", rows, note, shown=False),
    ]
