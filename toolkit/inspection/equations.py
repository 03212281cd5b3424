"""A model that is a weighted sum of its features, as an equation in the columns' own units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolkit.arrays import Array
from toolkit.estimators.fitted.base import FittedModel
from toolkit.inspection.predictors import predictors
from toolkit.models.decision import Clip
from toolkit.models.model import Node, Scale
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder, Number, feature_names
from toolkit.preprocessing.ensembles import Ensemble
from toolkit.preprocessing.levels import Levels
from toolkit.schema.bounds import in_words

INTERCEPT = "(intercept)"
_MOST_TERMS = 40


@dataclass(frozen=True)
class Equations:
    coefficients: dict[str, dict[str, float]]
    """By output and then by term."""
    link: str
    """How the outputs become the forecast."""

    def texts(self) -> list[str]:
        return [f"{name} = {_written(terms)}" for name, terms in self.coefficients.items()]


def equations(model: FittedModel) -> Equations | None:
    width, state = len(feature_names(model.encoding_)), model.state_
    if not model.model_.exportable:
        return None
    found = model.expression([["feature", place] for place in range(width)])
    lines = [_line(each, width) for each in found]
    if any(each is None for each in lines):
        return None
    weights = state.get("spread", 1.0) * np.array(lines)
    weights[:, 0] += state.get("centre", 0.0) + state.get("offsets", 0.0)
    names, link = _meaning(model, len(lines))
    return Equations(dict(zip(names, (_terms(model, each) for each in weights), strict=True)), link)


def _meaning(model: FittedModel, count: int) -> tuple[list[str], str]:
    state = model.state_
    if count > 1:
        names = [f"index of {label}" for label in model.readings(np.zeros((1, count)))]
        return names, "The outputs are the softmax of the indices."
    if not model.target_.has_decision:
        bounds = in_words(model.target_.bounds)
        return ["prediction"], bounds and f"It is then made {bounds}."
    if state.get("logistic") or model.model_.scale() is Scale.PROBABILITY:
        name = "log-odds" if getattr(model, "has_probabilities_", False) else "index"
        return [name], "The threshold cuts its logistic, 1 / (1 + exp(-x))."
    if state.get("cuts") is not None:
        cuts = ", ".join(f"{cut:.6g}" for cut in state["cuts"])
        return ["index"], f"The log-odds of passing each class are the index less {cuts}."
    cuts = ", ".join(f"{cut:.6g}" for cut in getattr(model.decision_, "cuts", ()))
    return ["index"], cuts and f"The index is cut into the classes at {cuts}."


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


def _terms(model: FittedModel, line: Array) -> dict[str, float]:
    terms = {INTERCEPT: float(line[0])}
    for each in predictors(model):
        for name, coefficient in _in_own_units(each.encoder, line[1:][each.span]):
            terms[name] = terms.get(name, 0.0) + float(coefficient)
    return terms


def _in_own_units(encoder: Encoder, weights: Array) -> Iterator[tuple[str, float]]:
    if isinstance(encoder, Levels):
        *known, unseen = encoder.table @ weights
        yield INTERCEPT, unseen
        yield from zip(_indicators(encoder), np.subtract(known, unseen), strict=True)
    elif isinstance(encoder, Category):
        yield from zip(_indicators(encoder), weights, strict=True)
    elif isinstance(encoder, Number):
        name = Clip(*encoder.limits).around(encoder.name)
        yield from _unscaled([name], weights[:1], [encoder.centre], [encoder.scale])
        if encoder.flag_missing:
            yield f"[{encoder.name} is missing]", weights[1]
        if encoder.flag_outliers:
            yield f"[{encoder.name} is an outlier]", weights[-1]
    elif isinstance(encoder, Calendar | Ensemble):
        yield from _unscaled(encoder.features, weights, encoder.centres, encoder.scales)
    else:
        yield from zip(encoder.features, weights, strict=True)


def _indicators(encoder: Category) -> list[str]:
    return [f"[{encoder.name} is {repr(each) if each else 'missing'}]" for each in encoder.levels]


def _unscaled(
    names: list[str], weights: Array, centres: list[float], scales: list[float]
) -> Iterator[tuple[str, float]]:
    for name, weight, centre, scale in zip(names, weights, centres, scales, strict=True):
        slope = weight / scale if scale else 0.0
        yield name, slope
        yield INTERCEPT, -slope * centre


def _written(terms: dict[str, float]) -> str:
    (_, intercept), *rest = terms.items()
    shown = [f"{'-' if c < 0 else '+'} {abs(c):.6g} * {name}" for name, c in rest[:_MOST_TERMS]]
    if hidden := len(rest[_MOST_TERMS:]):
        shown.append(f"+ ... ({hidden:,} more, in the table of coefficients)")
    return " ".join([f"{intercept:.6g}", *shown])
