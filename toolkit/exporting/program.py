"""All of a fitted model's arithmetic, from a row's cells to its forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

from toolkit.arrays import State
from toolkit.errors import ToolkitError
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.profiles import categories_of
from toolkit.exporting.cells import Row
from toolkit.exporting.features import features
from toolkit.metrics.quantiles import LEVELS
from toolkit.models.decision import Chance, Clip, Cuts, CutsOfMean, Decision, Gains, Threshold
from toolkit.models.model import Inputs, Model, Node
from toolkit.models.parametric import ParametricModel
from toolkit.preprocessing import cautions
from toolkit.registry.catalogue import catalogue
from toolkit.targets.binary.probability_target import AsEvent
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
    levels: list[float]
    """Where the values are a distribution's quantiles, the level of each."""


def program(model: FittedModel) -> Program:
    _refuse_unless_exportable(model)
    schema, needed = model.schema_, model.columns_read
    row = Row(schema, categories_of(model.encoding_))
    inputs = [node for encoder in model.encoding_ for node in features(encoder, row)]
    if model.model_.inputs is Inputs.PREDICTIONS:
        mean = ["named", "mean of members", ["mean", ["numbers", *inputs]]]
        inputs = [["fill", each, mean] for each in inputs]
    values = _all_named("value", _linked(model.forecaster, model.state_, model.expression(inputs)))
    if is_distribution := bool(model.objective().fitness.forecast_axes):
        values = _all_named("quantile", [_decided(model.decision_, [each]) for each in values])
    prediction = values[len(values) // 2] if is_distribution else _decided(model.decision_, values)

    are_missing = list(map(row.is_missing, cautions.informative(schema, needed)))
    is_empty = ["named", "is empty", ["product", *are_missing] if are_missing else 0.0]
    if schema.skips_empty_rows:
        prediction = ["choose", is_empty, math.nan, prediction]
    reasons = {"": 0.0, cautions.NO_PREDICTOR: is_empty}
    for column in cautions.with_ranges(schema, needed):
        low, high = cautions.usual_range(column)
        is_far = ["outside", row.cell(column.name), 2 * low - high, 2 * high - low]
        reasons[f"{column.name} is far outside {cautions.trained_on(column)}"] = is_far
    caution = ["highest", ["numbers", *reasons.values()]]
    levels = LEVELS.tolist() if is_distribution else []
    return Program(row, values, prediction, caution, list(reasons), levels)


def _refuse_unless_exportable(model: FittedModel) -> None:
    if not model.model_.exportable:
        known = catalogue.entries("model")
        able = sorted(name for name, entry in known.items() if entry.plugin.exportable)
        raise ToolkitError(
            f"The model {model.model_.name} cannot be exported. These can: {', '.join(able)}. Fit "
            "one of them with --model."
        )
    if set(model.schema_.recent) & set(model.columns_read):
        raise ToolkitError(
            "The model reads recent errors, which exported code has no history to make. Fit it "
            "without --delay, or run it with toolkit predict."
        )
    if type(model.forecaster) not in (type(model.model_), Direct, AsEvent):
        raise ToolkitError(f"A model of this {model.target_.name} cannot be exported.")


def _all_named(name: str, nodes: Sequence[Node]) -> list[Node]:
    if len(nodes) == 1:
        return [["named", name, nodes[0]]]
    return [["named", f"{name} {number}", node] for number, node in enumerate(nodes)]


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
def _(decision: Clip, values: list[Node]) -> Node:
    return values[0] if decision == Clip() else ["clip", values[0], decision.low, decision.high]


@_decided.register
def _(decision: Threshold, values: list[Node]) -> Node:
    return ["reaches", values[0], ["named", "threshold", decision.value]]


@_decided.register
def _(decision: Chance, values: list[Node]) -> Node:
    return ["reaches", values[0], 0.5]


@_decided.register
def _(decision: Cuts, values: list[Node]) -> Node:
    return ["sum", *(["reaches", values[0], cut] for cut in decision.cuts.tolist())]


@_decided.register
def _(decision: CutsOfMean, values: list[Node]) -> Node:
    mean = ["sum", *(["product", float(place), each] for place, each in enumerate(values))]
    return _decided(Cuts(decision.cuts), [["named", "mean class", mean]])


@_decided.register
def _(decision: Gains, values: list[Node]) -> Node:
    gains = [
        ["sum", *(["product", *pair] for pair in zip(row, values, strict=True))]
        for row in decision.matrix.tolist()
    ]
    return ["highest", ["numbers", *_all_named("expected gain", gains)]]
