"""All of a fitted model's arithmetic, from a row's cells to its forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from toolkit.arrays import State
from toolkit.cases.forecasts import NO_PREDICTOR, has_range, telling_columns, trained_on
from toolkit.cases.recall import Reading
from toolkit.errors import ToolkitError
from toolkit.exporting.cells import Row
from toolkit.exporting.features import features
from toolkit.models.decision import AsIs, AtLeast, Decision, Threshold
from toolkit.models.model import Inputs, Model, Node
from toolkit.models.parametric import ParametricModel
from toolkit.preprocessing.encoding import Raw
from toolkit.registry.catalogue import catalogue
from toolkit.registry.plugin import blame
from toolkit.targets.multiclass.deciding import Cuts, Gains
from toolkit.targets.multiclass.direct import Direct


@dataclass(frozen=True)
class Program:
    row: Row
    values: list[Node]
    """What the decision reads."""
    prediction: Node
    """A number, or a place among the labels. NaN is no forecast."""
    caution: Node
    """A place among `cautions`."""
    cautions: list[str]


def program(estimator: Any) -> Program:
    stored = estimator.provenance_.get("reading")
    row = Row(estimator.encoding_, Reading(**stored) if stored else None)
    inputs = [node for k, each in enumerate(row.encoding) for node in features(each, row, k)]
    if estimator.model_.inputs is Inputs.PREDICTIONS:
        mean = ["named", "mean of members", ["mean", ["numbers", *inputs]]]
        inputs = [["fill", each, mean] for each in inputs]
    found = outputs(estimator, inputs)
    forecaster = estimator.target_.adapted(estimator.model_)
    values = _all_named("value", _linked(forecaster, estimator.state_, found))
    prediction = _decided(estimator.decision_, values)

    telling = telling_columns(estimator)
    places = [place for place, each in enumerate(row.encoding) if each.name in telling]
    gaps = ["product", *map(row.is_gap, places)]
    is_empty = ["named", "is empty", gaps]
    if row.reading:
        prediction = ["choose", is_empty, math.nan, prediction]
    cautions = {"": 0.0, NO_PREDICTOR: is_empty} | _far_cells(row)
    caution = ["highest", ["numbers", *cautions.values()]]
    return Program(row, values, prediction, caution, list(cautions))


def outputs(estimator: Any, inputs: Sequence[Node]) -> list[Node]:
    """The model's own expression, which is as wide as it was made for the target."""
    model, state = estimator.model_, estimator.state_
    if not model.exportable:
        known = catalogue.entries("model")
        able = sorted(name for name, entry in known.items() if entry.plugin.exportable)
        raise ToolkitError(
            f"The model {model.name} cannot be exported. These can: {', '.join(able)}. Fit one of "
            "them with --model."
        )
    if isinstance(estimator.target_.adapted(model), Direct) and "offsets" in state:
        model = model.with_outputs(len(state["offsets"]))
    with blame(model.kind, model.name):
        return list(model.expression(state, inputs))


def _all_named(name: str, nodes: Sequence[Node]) -> list[Node]:
    if len(nodes) == 1:
        return [["named", name, nodes[0]]]
    return [["named", f"{name} {number}", node] for number, node in enumerate(nodes)]


def _far_cells(row: Row) -> dict[str, Node]:
    found = {}
    for place, each in enumerate(row.encoding):
        if isinstance(each, Raw) and has_range(each) and each.name not in row.lagged:
            cell, width = row.cell(place), each.high - each.low
            cell = ["unless_among", cell, ["numbers", *each.wild]] if each.wild else cell
            is_far = ["outside", cell, each.low - width, each.high + width]
            found[f"{each.name} is far outside {trained_on(each)}"] = is_far
    return found


@singledispatch
def _linked(model: Model, state: State, found: list[Node]) -> list[Node]:
    """The counterpart of `values`, given the model's own outputs."""
    return found


@_linked.register
def _(model: ParametricModel, state: State, found: list[Node]) -> list[Node]:
    (value,) = _all_named("output", found)
    if (state["centre"], state["spread"]) != (0, 1):
        value = ["sum", state["centre"], ["product", state["spread"], value]]
    return [["logistic", value] if state["logistic"] else value]


@_linked.register
def _(model: Direct, state: State, found: list[Node]) -> list[Node]:
    found = _all_named("output", found)
    if "offsets" in state:
        shifted = [["sum", *pair] for pair in zip(found, state["offsets"].tolist(), strict=True)]
        logits = ["named", "logits", ["numbers", *shifted]]
        return [["softmax", logits, place] for place in range(len(found))]
    if state["cuts"] is None:
        return found
    up_to = [["logistic", ["sum", cut, ["product", -1.0, *found]]] for cut in state["cuts"]]
    edges = [0.0, *_all_named("chance up to", up_to), 1.0]
    return [["sum", edges[k + 1], ["product", -1.0, edges[k]]] for k in range(len(up_to) + 1)]


@singledispatch
def _decided(decision: Decision, values: list[Node]) -> Node:
    """The counterpart of `forecast`."""
    raise ToolkitError(f"A decision of the kind {decision.kind!r} cannot be exported.")


@_decided.register
def _(decision: AsIs, values: list[Node]) -> Node:
    if len(values) > 1:
        raise ToolkitError("A model of a whole range cannot be exported. Fit one number.")
    return values[0]


@_decided.register
def _(decision: AtLeast, values: list[Node]) -> Node:
    return ["at_least", _decided(AsIs(), values), decision.floor]


@_decided.register
def _(decision: Threshold, values: list[Node]) -> Node:
    return ["reaches", values[0], ["named", "threshold", decision.value]]


@_decided.register
def _(decision: Cuts, values: list[Node]) -> Node:
    return ["sum", *(["reaches", values[0], cut] for cut in decision.cuts.tolist())]


@_decided.register
def _(decision: Gains, values: list[Node]) -> Node:
    gains = [
        ["sum", *(["product", *pair] for pair in zip(row, values, strict=True))]
        for row in decision.matrix.tolist()
    ]
    return ["highest", ["numbers", *_all_named("expected gain", gains)]]
