"""`explain`: what a model is, as words and equations, and, given cases, what it relies on."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array, case_weights
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.models.folds import TimeBlocks, blocks_of_time
from toolkit.core.models.model import Clip, Node, Scale
from toolkit.data.datasets import Dataset
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table
from toolkit.data.frames import Rows, as_column, group_codes
from toolkit.data.schema import Schema, in_words
from toolkit.data.selection import Selection
from toolkit.data.times import days_since_1970
from toolkit.forecasting.encoders import (
    AsIssued,
    Calendar,
    Category,
    Encoder,
    Ensemble,
    Levels,
    Standardised,
    feature_names,
)
from toolkit.forecasting.forecaster import Forecaster, expected_scores, facts
from toolkit.forecasting.inspection.effects import MISSING, Shuffle, predictors, responses
from toolkit.forecasting.inspection.report import render
from toolkit.forecasting.model_file import ModelSource, as_forecaster
from toolkit.forecasting.monitoring import LaterTable
from toolkit.forecasting.options import ExplainOptions, takes
from toolkit.reports.report import Report
from toolkit.reports.results import Findings, estimates_frame

INTERCEPT = "(intercept)"
_MOST_LEVELS, _MOST_TERMS, _MOST_RESPONSES = 6, 40, 30
_HELD_OUT = "the held-out rows of its folds' models"


def predictor_table(forecaster: Forecaster) -> pd.DataFrame:
    """By predictor: its kind, its training range and mean, and its levels or parts."""
    encoders = [encoder for encoder in forecaster.encoding if not isinstance(encoder, AsIssued)]
    rows = {encoder.name: _predictor_row(encoder, forecaster.schema) for encoder in encoders}
    columns = ["kind", "low", "high", "mean", "holds"]
    return pd.DataFrame(list(rows.values()), list(rows), columns).rename_axis("predictor")


def _predictor_row(encoder: Encoder, schema: Schema) -> dict[str, str | float]:
    if isinstance(encoder, Category):
        shown = ", ".join(level or MISSING for level in encoder.levels[:_MOST_LEVELS])
        more = len(encoder.levels[_MOST_LEVELS:])
        return {"kind": "category", "holds": f"{shown} and {more:,} more" if more else shown}
    if isinstance(encoder, Calendar):
        parts = dict.fromkeys(part.split()[0] for part in encoder.parts)
        return {"kind": "date", "holds": ", ".join(parts)}
    row: dict[str, str | float] = {"kind": "number", "mean": getattr(encoder, "centre", math.nan)}
    names = [encoder.name]
    if isinstance(encoder, Ensemble):
        names = encoder.members
        row |= {"kind": "ensemble", "holds": f"{len(names)} members"}
    if ends := [end for name in names for end in schema[name].range if math.isfinite(end)]:
        row |= {"low": min(ends), "high": max(ends)}
        if min(ends) == max(ends):
            row["mean"] = ends[0]
    return row


@dataclass(frozen=True)
class Equations:
    """A model whose outputs are weighted sums."""

    coefficients: dict[str, dict[str, float]]
    """By output and then by term."""
    link: str
    """How the outputs become the forecast."""

    def texts(self) -> list[str]:
        return [f"{name} = {_sum_as_text(terms)}" for name, terms in self.coefficients.items()]


def equations(forecaster: Forecaster) -> Equations | None:
    """Give the model in the columns' own units, if each output is a weighted sum."""
    width, state = len(feature_names(forecaster.encoding)), forecaster.state
    if not forecaster.model.exportable:
        return None
    nodes = forecaster.expression([["feature", place] for place in range(width)])
    lines = [_line(node, width) for node in nodes]
    if any(line is None for line in lines):
        return None
    weights = state.get("spread", 1.0) * np.array(lines)
    weights[:, 0] += state.get("centre", 0.0) + state.get("offsets", 0.0)
    names, link = _outputs_and_link(forecaster, len(lines))
    return Equations(
        dict(zip(names, (_terms(forecaster, line) for line in weights), strict=True)), link
    )


def _outputs_and_link(forecaster: Forecaster, count: int) -> tuple[list[str], str]:
    state = forecaster.state
    if count > 1:
        names = [f"index of {label}" for label in forecaster.readings(np.zeros((1, count)))]
        return names, "The outputs are the softmax of the indices."
    if forecaster.labels is None:
        bounds = in_words(forecaster.target.bounds)
        return ["prediction"], f"It is then made {bounds}." if bounds else ""
    if state.get("logistic") or forecaster.model.scale() is Scale.PROBABILITY:
        name = "log-odds" if forecaster.has_probabilities else "index"
        return [name], "The threshold cuts its logistic, 1 / (1 + exp(-x))."
    if state.get("cuts") is not None:
        cuts = ", ".join(f"{cut:.6g}" for cut in state["cuts"])
        return ["index"], f"The log-odds of passing each class are the index less {cuts}."
    cuts = ", ".join(f"{cut:.6g}" for cut in getattr(forecaster.decision, "cuts", ()))
    return ["index"], f"The index is cut into the classes at {cuts}." if cuts else ""


def _line(node: Node, width: int) -> Array | None:
    """The intercept and each feature's weight, if the node is no more than these."""
    line = np.zeros(1 + width)
    if not (isinstance(node, list) and node[0] == "sum"):
        return None
    for term in node[1:]:
        match term:
            case float(constant):
                line[0] += constant
            case ["product", float(weight), ["feature", place]]:
                line[1 + place] += weight
            case _:
                return None
    return line


def _terms(forecaster: Forecaster, line: Array) -> dict[str, float]:
    terms = {INTERCEPT: float(line[0])}
    for predictor in predictors(forecaster):
        for name, coefficient in _in_own_units(predictor.encoder, line[1:][predictor.span]):
            terms[name] = terms.get(name, 0.0) + float(coefficient)
    return terms


def _in_own_units(encoder: Encoder, weights: Array) -> Iterator[tuple[str, float]]:
    if isinstance(encoder, Levels):
        *known, unseen = encoder.table @ weights
        yield INTERCEPT, unseen
        yield from zip(_indicators(encoder), np.subtract(known, unseen), strict=True)
    elif isinstance(encoder, Category):
        yield from zip(_indicators(encoder), weights, strict=True)
    elif isinstance(encoder, Standardised):
        name = Clip(*encoder.limits).around(encoder.name)
        yield from _unscaled_terms([name], weights[:1], [encoder.centre], [encoder.scale])
        if encoder.flag_missing:
            yield f"[{encoder.name} is missing]", weights[1]
        if encoder.flag_outliers:
            yield f"[{encoder.name} is an outlier]", weights[-1]
    elif isinstance(encoder, Calendar | Ensemble):
        yield from _unscaled_terms(encoder.features, weights, encoder.centres, encoder.scales)
    else:
        yield from zip(encoder.features, weights, strict=True)


def _indicators(encoder: Category) -> list[str]:
    return [
        f"[{encoder.name} is {repr(level) if level else 'missing'}]" for level in encoder.levels
    ]


def _unscaled_terms(
    names: list[str], weights: Array, centres: list[float], scales: list[float]
) -> Iterator[tuple[str, float]]:
    for name, weight, centre, scale in zip(names, weights, centres, scales, strict=True):
        slope = weight / scale if scale else 0.0
        yield name, slope
        yield INTERCEPT, -slope * centre


def _sum_as_text(terms: dict[str, float]) -> str:
    (_, intercept), *rest = terms.items()
    shown = [f"{'-' if c < 0 else '+'} {abs(c):.6g} * {name}" for name, c in rest[:_MOST_TERMS]]
    if len(rest) > _MOST_TERMS:
        shown.append(f"+ ... ({len(rest) - _MOST_TERMS:,} more, in the table of coefficients)")
    return " ".join([f"{intercept:.6g}", *shown])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Findings):
    """What `explain` found. It also has the attributes of `Findings`.

    A frame is empty where the model or the cases cannot give it.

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

    forecaster: Forecaster
    facts: dict[str, str]
    predictors: pd.DataFrame
    equations: Equations | None
    losses: dict[str, Estimate]
    """What `importance` tabulates."""
    losses_measured_on: str
    curves: pd.DataFrame | None
    """The `responses`, if there were cases."""

    @cached_property
    def expected(self) -> pd.DataFrame:
        return estimates_frame(expected_scores(self.forecaster)[0], "score")

    @property
    def equation(self) -> str | None:
        if self.equations:
            return "\n".join(self.equations.texts())
        return self.forecaster.formula or None

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        by_output = {}
        if self.equations:
            by_output = self.equations.coefficients
        elif self.forecaster.formula:
            by_output = self.forecaster.adapted_model.coefficients(self.forecaster.state)
        return pd.DataFrame(by_output or None).rename_axis("term")

    @cached_property
    def importance(self) -> pd.DataFrame:
        return estimates_frame(self.losses, "predictor")

    @property
    def responses(self) -> pd.DataFrame:
        if self.curves is None:
            return pd.DataFrame(columns=["predictor", "at", "output", "value"])
        return self.curves

    def _render(self) -> Report:
        return render(self)


@takes(ExplainOptions)
def explain(
    model: ModelSource,
    X: Rows | None = None,
    y: ArrayLike | None = None,
    *,
    options: ExplainOptions,
) -> Explanation:
    """Describe a model. Cases that are new to it add its importances and responses.

    Parameters
    ----------
    model : fitted model or path
    X, y : optional
        The cases, as an estimator's `fit` takes them. Without `y`, `X` is a data frame or a file
        that holds the observations too, and is read as in training unless an option says
        otherwise. With `y`, the options are `seed`, `sample_weight` and `groups`, as an array.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import toolkit
    >>> cases = toolkit.load_dataset("soundings").to_frame()
    >>> fitted = toolkit.fit(
    ...     cases[::2], target="REPORT", predictors=["MUCAPE", "SRH3"], model="ridge"
    ... )
    >>> toolkit.explain(fitted.model, cases[1::2]).importance.index[0]
    'MUCAPE'
    """
    forecaster, data, notes = as_forecaster(model), None, []
    if X is not None and y is not None:
        _refuse_options(options, "With y", but=("seed", "sample_weight", "groups"))
        if isinstance(options.groups, str):
            raise ToolkitError("With y, groups= is an array with a value for each row, not a name.")
        data = _as_dataset(forecaster, X, y, options.sample_weight, options.groups)
    elif X is not None:
        if isinstance(X, np.ndarray):
            raise ToolkitError("Importance needs the observations too: give y.")
        if options.sample_weight is not None:
            raise ToolkitError(
                "sample_weight= goes with y. For a table, name a column in weights=."
            )
        selection, reading = options.part(Selection), options.part(ReadOptions)
        cases = LaterTable.read(forecaster, X, selection, reading).cases()
        data, notes = cases.data, cases.notes
    else:
        _refuse_options(options, "Without cases", but=("seed",))
    losses, measured_on = _measure_importance(forecaster, data, options.seed)
    curves = None
    if data is not None:
        leading = list(losses)[:_MOST_RESPONSES]
        curves = responses(forecaster, data.X, data.weights, leading, options.seed)
    return Explanation(
        notes=notes,
        forecaster=forecaster,
        facts=facts(forecaster),
        predictors=predictor_table(forecaster),
        equations=None if forecaster.formula else equations(forecaster),
        losses=losses,
        losses_measured_on=measured_on,
        curves=curves,
    )


def _refuse_options(options: ExplainOptions, situation: str, but: Collection[str]) -> None:
    for declared in fields(options):
        value = getattr(options, declared.name)
        is_default = isinstance(value, type(declared.default)) and value == declared.default
        if not is_default and declared.name not in but:
            raise ToolkitError(f"{situation}, there is no option {declared.name!r}.")


def _as_dataset(
    forecaster: Forecaster,
    X: Rows,
    y: ArrayLike,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
) -> Dataset:
    frame, cv = forecaster.predictors(X, unused_too=True).frame, forecaster.method.cv
    observed = forecaster.encode_observed(as_column(y, len(frame)))
    codes = group_codes(groups, len(frame))
    data = Dataset(frame, observed, groups=codes, weights=case_weights(weights, len(frame)))
    if groups is not None and isinstance(cv, TimeBlocks):
        return replace(data, cv=cv)
    times = _times(forecaster, frame, groups)
    if times is None:
        return data
    # As in a table, a date keeps neighbours together.
    return replace(data, groups=blocks_of_time(times), cv=TimeBlocks())


def _times(forecaster: Forecaster, frame: pd.DataFrame, groups: ArrayLike | None) -> Array | None:
    """Rank the rows by their groups, if those are dates, or without groups by a predictor's."""
    if groups is not None:
        table = read_table(pd.DataFrame({"groups": pd.Series(groups).to_numpy()}))
        is_dated = table.kind("groups") == "date"
        return np.unique(table.times("groups"), return_inverse=True)[1] if is_dated else None
    for encoder in forecaster.encoding:
        if isinstance(encoder, Calendar) and encoder.parts:
            days = np.floor(days_since_1970(frame[encoder.name]))
            return np.unique(days, return_inverse=True)[1]
    return None


def _measure_importance(
    forecaster: Forecaster, data: Dataset | None, seed: int
) -> tuple[dict[str, Estimate], str]:
    """Also say on which rows. A model's training rows flatter whatever it has memorised."""
    losses = {
        name: Estimate(**fields)
        for name, fields in forecaster.provenance.get("importance", {}).items()
    }
    rows, objective = _HELD_OUT, forecaster.objective()
    is_training_data = data is not None and forecaster.was_fitted_to(data.X, data.y)
    if data is not None and not (is_training_data and losses):
        permutation = Shuffle.of(data, forecaster.target, objective, seed)
        parts = [permutation.forecasts(forecaster, data)]
        losses = permutation.importance(parts, data, objective.fitness, seed)
        rows = "the rows that it was fitted to (in-sample)" if is_training_data else "these rows"
        if len(permutation.rows) < len(data.y):
            rows = f"a sample of {len(permutation.rows):,} of {rows}"
    return losses, rows
