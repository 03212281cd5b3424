"""`explain`: what a model is and, given cases, what it relies on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from toolkit.arrays import case_weights
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator, group_codes
from toolkit.estimators.facts import expected_scores, facts
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.fitted.classifier import FittedClassifier
from toolkit.estimators.inputs import Rows
from toolkit.estimators.later_cases import LaterTable
from toolkit.estimators.saving import ModelSource, opened
from toolkit.inspection import plots
from toolkit.inspection.describing import predictor_table
from toolkit.inspection.equations import equations
from toolkit.inspection.importance import Permutation
from toolkit.inspection.responses import responses
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import TimeBlocks
from toolkit.model_selection.intervals import Estimate
from toolkit.preprocessing.calendars import Calendar, days_since_1970
from toolkit.registry.catalogue import catalogue
from toolkit.reports.findings import Findings, estimates_frame
from toolkit.reports.report import Chart, Section, Sheet, cell_text

_MOST_RESPONSES, _MOST_LISTED = 30, 40
_HELD_OUT = "the held-out rows of its folds' models"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Findings):
    """What `explain` found. A frame is empty where the model or the cases cannot give it.

    Attributes
    ----------
    facts : dict
        What the model is, and where it came from.
    predictors : DataFrame
        Indexed by predictor, with its kind and its training range.
    expected : DataFrame
        Indexed by score, with value, low and high.
    equation : str or None
        The formula or the weighted sum.
    coefficients : DataFrame
        Of a weighted sum, in the columns' own units: terms by outputs.
    importance : DataFrame
        Indexed by predictor, greatest first, with value, low and high.
    responses : DataFrame
        The partial dependence, with the columns predictor, at, output and value.
    """

    facts: dict[str, str]
    predictors: pd.DataFrame
    expected: pd.DataFrame
    equation: str | None
    coefficients: pd.DataFrame
    importance: pd.DataFrame
    responses: pd.DataFrame


def explain(
    model: ModelSource,
    X: Rows | None = None,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    **options: object,
) -> Explanation:
    """Describe a model. Cases that are new to it add its importances and responses.

    Parameters
    ----------
    model : fitted estimator or path
    X, y : optional
        The cases, as an estimator's `fit` takes them. Without `y`, `X` is a data frame or a file
        that holds the observations too.
    sample_weight, groups : array, optional
        Without `y`, `groups` names a column.
    seed : int
        For the shuffles and the intervals.
    **options
        Only without `y`. `observed`, `event` and `classes` are by default as in training.
        Which rows belong together: `weights`, `time`, `station`, `shuffle` and `lead`.
        `Selection`, in `toolkit.experiment`, describes each.
        How to read a file: `sep`, `decimal`, `encoding`, `sheet`, `header`, `missing`,
        `not_missing`, `read_as`, `categorical`, `date_order` and `units`. See `ReadOptions`.

    Returns
    -------
    Explanation
    """
    model, data, notes = opened(model), None, []
    if X is not None and y is not None:
        if options:
            raise ToolkitError(f"With y, there is no option {next(iter(options))!r}.")
        data = _as_dataset(model, X, y, sample_weight, groups)
    elif X is not None:
        if isinstance(X, np.ndarray) or sample_weight is not None:
            raise ToolkitError("Importance needs the observations too: give y.")
        options["target"] = options.pop("observed", options.get("target"))
        cases = LaterTable.read(model, X, options | {"groups": groups}).cases()
        data, notes = cases.data, cases.notes
    about, table = facts(model), predictor_table(model)
    section = _described(about, table) + _equation(model) + _expected(model)
    section += _importance(model, data, seed)
    found = section.results
    section += _responses(model, data, list(found["importance"]), seed)
    no_responses = pd.DataFrame(columns=["predictor", "at", "output", "value"])
    return Explanation(
        notes=notes,
        report=section.titled(f"A model for {about.get('target', 'a target')}: {about['model']}"),
        facts=about,
        predictors=table,
        expected=estimates_frame(found["expected"], "score"),
        equation=found.get("equation"),
        coefficients=pd.DataFrame(found.get("coefficients")).rename_axis("term"),
        importance=estimates_frame(found["importance"], "predictor"),
        responses=section.listings.get("responses", no_responses),
    )


def _as_dataset(
    model: FittedModel, X: Rows, y: ArrayLike, weights: ArrayLike | None, groups: ArrayLike | None
) -> Dataset:
    assert isinstance(model, Estimator)
    frame, observed = model.predictors(X, unused_too=True).frame, model.observed(y)
    check_consistent_length(frame, observed)
    codes = group_codes(groups, len(frame))
    data = Dataset(frame, observed, groups=codes, weights=case_weights(weights, len(frame)))
    if groups is not None:
        return replace(data, cv=model.cv) if isinstance(model.cv, TimeBlocks) else data
    for encoder in model.encoding_:  # as in a fit, a date keeps neighbours together
        if isinstance(encoder, Calendar) and encoder.parts:
            days = np.floor(days_since_1970(frame[encoder.name]))
            return replace(data, groups=np.unique(days, return_inverse=True)[1], cv=TimeBlocks())
    return data


def _described(about: Mapping[str, str], table: pd.DataFrame) -> Section:
    by_name = table.to_dict("index")
    rows = [
        {"predictor": name} | {key: cell for key, cell in row.items() if pd.notna(cell)}
        for name, row in by_name.items()
    ]
    title = "Predictors, as they were in training"
    parts = [
        Sheet("model", "The model", [{"fact": key, "value": v} for key, v in about.items()]),
        Sheet("predictors", title, rows, shown=len(rows) <= _MOST_LISTED),
    ]
    return Section(parts, results={"model": about, "predictors": by_name})


def _equation(model: FittedModel) -> Section:
    if text := getattr(model, "formula_", None):
        said, results = [f"The formula is {text}"], {"equation": text}
        return _with_coefficients(said, results, model.forecaster.coefficients(model.state_))
    if not (found := equations(model)):
        return Section()
    said = [*found.texts(), f"{found.link} A missing number counts as its training mean.".strip()]
    return _with_coefficients(said, {"equation": "\n".join(found.texts())}, found.coefficients)


def _with_coefficients(
    said: list[str], results: dict[str, str], coefficients: dict[str, dict[str, float]]
) -> Section:
    if not coefficients:
        return Section([], said, results)
    table = pd.DataFrame(coefficients).rename_axis("term").reset_index()
    return Section([], said, {**results, "coefficients": coefficients}, {"coefficients": table})


def _expected(model: FittedModel) -> Section:
    (scores, basis), objective = expected_scores(model), model.objective()
    fitness, parts = objective.fitness, list[Sheet | Chart]()
    if scores:
        asked = [*objective.scores, *(each.score for each in objective.constraints)]
        known = [entry.plugin for entry in catalogue.entries("fitness").values()]
        leading = dict.fromkeys(each.spec for each in [*asked, *(k for k in known if k.headline)])
        rows = [{"score": key, "expected": scores[key]} for key in leading if key in scores]
        parts.append(Sheet("expected", "Scores to expect", rows, basis))
    said = "It holds no held-out score. `toolkit fit` records one."
    if fitness.spec in scores:
        said = f"On cases like its own, expect {fitness.label} {cell_text(scores[fitness.spec])}."
    section = Section(parts, [said], {"expected": scores})
    if not (isinstance(model, FittedClassifier) and model.curve_):
        return section
    points = model.operating_points_
    results = {"operating_points": points.to_dict("records")}
    return section + Section(plots.menu_parts(points), [], results, {"operating_points": points})


def _importance(model: FittedModel, data: Dataset | None, seed: int) -> Section:
    """A model's own training rows flatter whatever it has memorised."""
    found = {name: Estimate(**e) for name, e in model.provenance_.get("importance", {}).items()}
    rows, objective = _HELD_OUT, model.objective()
    is_own = data is not None and model.was_fitted_to(data.X, data.y)
    if data is not None and not (is_own and found):
        permutation = Permutation.of(data, model.target_, objective, seed)
        parts = [permutation.forecasts(model, data)]
        found = permutation.importance(parts, data, objective.fitness, seed)
        rows = "the rows that it was fitted to (in-sample)" if is_own else "these rows"
        if len(permutation.rows) < len(data.y):
            rows = f"a sample of {len(permutation.rows):,} of {rows}"
    said = [plots.importance_sentence(found, rows)] if found else []
    shown = plots.importance_parts(found, objective.fitness.label, rows)
    return Section(shown, said, {"importance": found})


def _responses(model: FittedModel, data: Dataset | None, ranked: list[str], seed: int) -> Section:
    if data is None:
        return Section()
    found = responses(model, data.X, data.weights, ranked[:_MOST_RESPONSES], seed)
    outputs = found["output"].unique()
    axis = outputs[0] if len(outputs) == 1 else "output"
    parts = [plots.response_chart(found, axis)] if len(found) else []
    return Section(parts, [], {"responses": found.to_dict("records")}, {"responses": found})
