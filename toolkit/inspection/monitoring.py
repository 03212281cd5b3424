"""`verify` for a model: recent cases, held against what it promised when it was fitted."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.cases.selection import counted, listed
from toolkit.errors import ToolkitError
from toolkit.estimators.profiles import digest
from toolkit.inspection.describing import expected_scores
from toolkit.inspection.drift import NOTICEABLE, Shift, shifts
from toolkit.inspection.recent import Recent
from toolkit.metrics.fitness import Fitness
from toolkit.model_selection.intervals import Estimate
from toolkit.reports.report import Report, Sheet, cell_text
from toolkit.verification.assessment import Assessment
from toolkit.verification.forecasts import Forecast
from toolkit.verification.kinds.kind import Kind

_NOTICEABLE_SHARE = 0.03  # of a score: on a large table, even a trifling loss is a clear one
_MOST_SHOWN = 10
OWN = "prediction"
"""What a report calls the forecasts that the model makes."""


def at_threshold(model: Any, threshold: Any) -> Any:
    if not hasattr(model, "threshold_"):
        raise ToolkitError("The model is no yes/no forecast, and has no threshold to move.")
    return model.at(threshold=threshold)


def own_forecast(recent: Recent, kind: Kind) -> Forecast:
    """What the model makes of the table's rows."""
    model, frame = copy.copy(recent.model), recent.frame(kind.cases)
    if model.target_.has_decision:
        model.relabel(*range(len(model.order_)))
    X = frame if hasattr(model, "feature_names_in_") else frame.to_numpy()
    return kind.of_outputs(OWN, kind.outputs(model, X), model)


@dataclass(frozen=True)
class Promise:
    promised: Estimate
    recent: Estimate
    is_worse: bool
    """Clearly and noticeably."""


def checked(recent: Recent, found: Assessment, report: Report) -> Report:
    """The report, with whether the model's scores and requirements hold, and what has drifted."""
    board, cases = found.board, found.board.kind.cases
    frame, expected = recent.frame(cases), expected_scores(recent.model)[0]
    promises = {
        name: _promise(board.registered[name], expected[name], found.scores[name])
        for name in board.headline(found.scores)
        if name in expected and name in board.registered
    }
    drift = shifts(recent.model, frame, board.bootstrap, cases.data.weights)
    drifted = [name for name, each in drift.items() if each.drifted]
    broken, said = _verdicts(found, promises)
    said.append(
        f"Inputs that have drifted: {listed(drifted)}."
        if drifted
        else "No input has clearly drifted."
    )
    if not drift:
        said[-1] = "The model holds nothing to check its inputs against."
    elif "columns" not in recent.model.provenance_:
        said.append(
            "The model kept only means, deviations and levels, so only a large drift shows, and "
            "each share in training is the most that it could have been."
        )
    if digest(recent.model.encoding_, frame, cases.data.y) == recent.model.provenance_.get("hash"):
        said.append("These are the rows that the model was fitted to, which flatter it.")
    if cases.forecasts and not found.forecast.is_fitted:
        own = own_forecast(recent, board.kind).scored
        if own.shape == found.forecast.scored.shape and (
            differing := int((~np.isclose(own, found.forecast.scored, 1e-4)).sum())
        ):
            said.append(f"The model itself forecasts otherwise in {counted(differing, 'row')}.")
    results = {"holds": not broken, "broken": broken, "promises": promises}
    results |= {"drifted": drifted, "inputs": drift}
    return Report(
        report.title,
        [*report.parts, *_promise_sheets(found, promises), *_drift_sheets(drift)],
        [*report.conclusions, *said],
        report.results | {"model": results},
        report.listings,
    )


def _promise(score: Fitness, promised: Estimate, recent: Estimate) -> Promise:
    """The two come from different rows, so their margins add in squares."""
    loss = score.merit(promised.value) - score.merit(recent.value)
    higher, lower = (promised, recent) if promised.value > recent.value else (recent, promised)
    margins = {higher: higher.value - higher.low, lower: lower.high - lower.value}
    margin = math.hypot(np.nan_to_num(margins[promised]), margins[recent])
    is_worse = loss > margin and loss > _NOTICEABLE_SHARE * abs(promised.value)
    return Promise(promised, recent, bool(is_worse))


def _verdicts(found: Assessment, promises: dict[str, Promise]) -> tuple[list[str], list[str]]:
    """The score and the requirements that are clearly not kept, and what to say."""
    broken, said, name = [], [], found.board.label(found.spec)
    if not (own := promises.get(found.spec)):
        said.append(f"The model holds no held-out {name} to check. `toolkit fit` records one.")
    elif math.isnan(own.recent.low):
        said.append(f"These rows are too few to check the promised {cell_text(own.promised)}.")
    else:
        verdict = "clearly worse" if own.is_worse else "not clearly worse"
        said.append(f"Its {name} is {verdict} than the {cell_text(own.promised)} that it promised.")
        if own.is_worse:
            broken.append(found.spec)
    for each in found.board.kind.objective.constraints:
        score = found.scores[each.score.spec]
        if score.low > each.high or score.high < each.low:
            broken.append(each.text)
            said.append(f"The requirement {each.text} is clearly broken.")
        elif not each.low <= score.value <= each.high:
            said.append(f"The requirement {each.text} may have been missed only by chance.")
    return broken, said


def _promise_sheets(found: Assessment, promises: dict[str, Promise]) -> list[Sheet]:
    rows = [
        {"score": found.board.label(name), "promised": each.promised, "now": each.recent}
        | {"clearly worse": "yes" if each.is_worse else ""}
        for name, each in promises.items()
    ]
    return [Sheet("promises", "Against what the model promised", rows)] if rows else []


def _drift_sheets(drift: dict[str, Shift]) -> list[Sheet]:
    rows: list[dict[str, Any]] = [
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
