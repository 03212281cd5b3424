"""`explain`: what a model is and, given cases, what it relies on."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from toolkit.arrays import case_weights
from toolkit.errors import ToolkitError
from toolkit.estimators.base import group_codes
from toolkit.estimators.columns import days_since_1970
from toolkit.estimators.facts import facts
from toolkit.estimators.profiles import digest
from toolkit.estimators.saving import opened
from toolkit.inspection import plots as showing
from toolkit.inspection.describing import expected_scores, predictor_table, stored_estimates
from toolkit.inspection.equations import equations
from toolkit.inspection.importance import Shuffle
from toolkit.inspection.recent import Recent
from toolkit.inspection.responses import responses
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import TimeBlocks
from toolkit.model_selection.intervals import Estimate
from toolkit.preprocessing.calendars import Calendar
from toolkit.registry.catalogue import catalogue
from toolkit.reports.report import Chart, Report, Sheet, cell_text
from toolkit.verification.results import Findings, estimates_frame
from toolkit.verification.scoring import label

_MOST_RESPONSES, _MOST_LISTED = 30, 40
_HELD_OUT = "the held-out rows of its folds' models"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Findings):
    """What `explain` found. A frame is empty where the model or the cases cannot give it."""

    facts: dict[str, str]
    predictors: pd.DataFrame
    """Indexed by predictor, with its kind and its training range."""
    expected: pd.DataFrame
    """Indexed by score, with value, low and high."""
    equation: str | None
    coefficients: pd.DataFrame
    """Of a weighted sum, in the columns' own units: terms by outputs."""
    importance: pd.DataFrame
    """Indexed by predictor, greatest first, with value, low and high."""
    responses: pd.DataFrame
    """With the columns predictor, at, output and value."""


@dataclass
class _Draft:
    parts: list[Sheet | Chart] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)
    listings: dict[str, pd.DataFrame] = field(default_factory=dict)


def explain(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    seed: int = 0,
    **options: Any,
) -> Explanation:
    """Describe a fitted model, or a model file. Cases add importance and responses.

    The cases are `X` and `y` as `fit` takes them, and should be new to the model. Without `y`,
    `X` is a data frame or a file that holds the observations too. `groups` then names a column,
    and the other `options` are those of `toolkit explain`.
    """
    model, draft = opened(model), _Draft()
    data, notes = _cases(model, X, y, sample_weight, groups, options)
    about, table = facts(model), predictor_table(model)
    draft.parts += [_facts_sheet(about), _predictor_sheet(table)]
    draft.results |= {"model": about, "predictors": table.to_dict("index")}
    equation, coefficients = _add_equation(draft, model)
    expected = _add_expected(draft, model)
    importance = _add_importance(draft, model, data, seed)
    curves = _add_responses(draft, model, data, list(importance), seed)
    title = f"A model for {about.get('target', 'a target')}: {about['model']}"
    return Explanation(
        notes=notes,
        report=Report(title, **vars(draft)),
        facts=about,
        predictors=table,
        expected=estimates_frame(expected, "score"),
        equation=equation,
        coefficients=coefficients,
        importance=estimates_frame(importance, "predictor"),
        responses=curves,
    )


def _cases(
    model: Any, X: Any, y: Any, weights: Any, groups: Any, options: dict[str, Any]
) -> tuple[Dataset | None, list[str]]:
    if X is None:
        return None, []
    if y is None:
        if isinstance(X, np.ndarray) or weights is not None:
            raise ToolkitError("Importance needs the observations too: give y.")
        options["target"] = options.pop("observed", options.get("target"))
        recent = Recent.read(model, X, options | {"groups": groups})
        cases = recent.kind().cases
        return replace(cases.data, X=recent.frame(cases)), recent.notes(cases)
    if options:
        raise ToolkitError(f"With y, there is no option {next(iter(options))!r}.")
    frame, observed = model.checked_frame(X), model.observed(y)
    check_consistent_length(frame, observed)
    codes = group_codes(groups, len(frame))
    data = Dataset(frame, observed, groups=codes, weights=case_weights(weights, len(frame)))
    return replace(data, cv=model.cv) if groups is not None else _in_time(model, data), []


def _in_time(model: Any, data: Dataset) -> Dataset:
    """As in a fit, a date among the predictors keeps neighbours together."""
    for encoder, (_, column) in zip(model.encoding_, data.X.items(), strict=True):
        if isinstance(encoder, Calendar) and encoder.parts:
            days = np.floor(days_since_1970(encoder.name, column))
            return replace(data, groups=np.unique(days, return_inverse=True)[1], cv=TimeBlocks())
    return data


def _facts_sheet(about: dict[str, str]) -> Sheet:
    return Sheet("model", "The model", [{"fact": key, "value": v} for key, v in about.items()])


def _predictor_sheet(table: pd.DataFrame) -> Sheet:
    rows = [
        {"predictor": name} | {key: cell for key, cell in row.items() if pd.notna(cell)}
        for name, row in table.to_dict("index").items()
    ]
    title = "Predictors, as they were in training"
    return Sheet("predictors", title, rows, shown=len(rows) <= _MOST_LISTED)


def _add_equation(draft: _Draft, model: Any) -> tuple[str | None, pd.DataFrame]:
    if text := getattr(model, "formula_", None):
        draft.conclusions.append(f"The formula is {text}")
        draft.results["equation"] = text
        return text, pd.DataFrame()
    if not (found := equations(model)):
        return None, pd.DataFrame()
    gaps = "A gap in a number counts as its training mean."
    draft.conclusions += [*found.texts(), f"{found.link} {gaps}".strip()]
    table, text = pd.DataFrame(found.coefficients).rename_axis("term"), "\n".join(found.texts())
    draft.results |= {"equation": text, "coefficients": found.coefficients}
    draft.listings["coefficients"] = table.reset_index()
    return text, table


def _add_expected(draft: _Draft, model: Any) -> dict[str, Estimate]:
    scores, basis = expected_scores(model)
    objective = model.objective()
    name, spec = label(objective.fitness), objective.fitness.spec
    if scores:
        asked = [*objective.scores, *(each.score for each in objective.constraints)]
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        leading = dict.fromkeys(each.spec for each in [*asked, *(k for k in known if k.headline)])
        rows = [{"score": key, "expected": scores[key]} for key in leading if key in scores]
        draft.parts.append(Sheet("expected", "Scores to expect", rows, basis))
    if spec in scores:
        draft.conclusions.append(f"On cases like its own, expect {name} {cell_text(scores[spec])}.")
    else:
        draft.conclusions.append("It holds no held-out score. `toolkit fit` records one.")
    draft.results["expected"] = scores
    if model.curve_:
        draft.listings["operating_points"] = points = model.operating_points_
        draft.results["operating_points"] = points.to_dict("records")
        draft.parts += showing.menu_parts(points)
    return scores


def _add_importance(
    draft: _Draft, model: Any, data: Dataset | None, seed: int
) -> dict[str, Estimate]:
    """A model's own training rows flatter whatever it has memorised."""
    found, rows, objective = stored_estimates(model, "importance"), _HELD_OUT, model.objective()
    if data is not None:
        is_own = digest(model.encoding_, data.X, data.y) == model.provenance_.get("hash")
        if not (is_own and found):
            shuffle = Shuffle.of(data, objective, seed)
            parts = [shuffle.forecasts(model, data)]
            found = shuffle.importance(parts, data, objective.fitness, seed)
            rows = "the rows that it was fitted to (a fit)" if is_own else "these rows"
            if len(shuffle.rows) < len(data.y):
                rows = f"a sample of {len(shuffle.rows):,} of {rows}"
    if found:
        draft.parts += showing.importance_parts(found, label(objective.fitness), rows)
        draft.conclusions.append(showing.importance_sentence(found, rows))
    draft.results["importance"] = found
    return found


def _add_responses(
    draft: _Draft, model: Any, data: Dataset | None, ranked: list[str], seed: int
) -> pd.DataFrame:
    if data is None:
        return pd.DataFrame(columns=["predictor", "at", "output", "value"])
    found = responses(model, data.X, data.weights, ranked[:_MOST_RESPONSES], seed)
    draft.listings["responses"], draft.results["responses"] = found, found.to_dict("records")
    if len(found):
        outputs = found["output"].unique()
        axis = outputs[0] if len(outputs) == 1 else "output"
        draft.parts.append(showing.response_chart(found, axis))
    return found
