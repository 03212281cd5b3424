"""`verify` for a model: recent cases, held against the scores that it had when fitted."""

import math
from dataclasses import dataclass

import numpy as np

from toolkit.cases.reading import Cases
from toolkit.errors import ToolkitError
from toolkit.estimators.facts import expected_scores
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.fitted.classifier import FittedClassifier
from toolkit.metrics.fitness import Fitness
from toolkit.model_selection.intervals import Estimate
from toolkit.preprocessing.predictors import Predictors
from toolkit.reports.report import Section, Sheet, cell_text
from toolkit.rules import Comparison
from toolkit.targets.forecasts import Forecast
from toolkit.text import counted, listed
from toolkit.verification.assessment import Assessment
from toolkit.verification.drift import NOTICEABLE, Shift, shifts

_NOTICEABLE_SHARE = 0.03  # of a score: on a large table, even a trifling loss is a clear one
_MOST_SHOWN = 10
OWN = "prediction"
"""What a report calls the forecasts that the model makes."""


def at_threshold(model: FittedModel, threshold: str | float) -> FittedModel:
    if not (isinstance(model, FittedClassifier) and hasattr(model, "threshold_")):
        raise ToolkitError("The model is no yes/no forecast, and has no threshold to move.")
    rule = Comparison.parse(threshold, "--threshold")
    if rule.sign not in (None, ">="):
        raise ToolkitError(f"A model's threshold must be a number, not {threshold!r}.")
    return model.at(threshold=rule.limit)


def own_forecast(model: FittedModel, cases: Cases) -> Forecast:
    """What the model makes of the cases."""
    outputs = model.outputs(Predictors(cases.data.X))
    return cases.target.as_forecast(OWN, outputs, model.decision_)


@dataclass(frozen=True)
class Expectation:
    promised: Estimate
    recent: Estimate
    is_worse: bool
    """Clearly and noticeably."""


def checks(model: FittedModel, found: Assessment) -> Section:
    """Say whether the model's scores and requirements hold, and what has drifted."""
    board, cases, expected = found.board, found.board.cases, expected_scores(model)[0]
    promises = {
        name: _compared(board.registered[name], expected[name], found.scores[name])
        for name in board.headline(found.scores)
        if name in expected and name in board.registered
    }
    drift = shifts(model, cases.data.X, board.bootstrap, cases.data.weights)
    drifted = [name for name, each in drift.items() if each.drifted]
    broken, said = _verdicts(found, promises)
    if drifted:
        said.append(f"Inputs that have drifted: {listed(drifted)}.")
    elif drift:
        said.append("No input has clearly drifted.")
    else:
        said.append("The model holds nothing to check its inputs against.")
    if any(each.get("are_ceilings") for each in model.provenance_["columns"].values()):
        said.append(
            "The model kept only means, deviations and levels, so only a large drift shows, and "
            "each share in training is the most that it could have been."
        )
    if model.was_fitted_to(cases.data.X, cases.data.y):
        said.append("These are the rows that the model was fitted to, which flatter it.")
    if cases.forecasts and not found.forecast.is_fitted:
        own = own_forecast(model, cases).scored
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
