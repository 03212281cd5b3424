"""All of a fitted model's arithmetic, from a row's cells to its forecast."""

import calendar
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, singledispatch

from toolkit.core.arrays import State
from toolkit.core.errors import ToolkitError
from toolkit.core.models.model import (
    Chance,
    Clip,
    Cuts,
    CutsOfMean,
    Decision,
    Gains,
    Inputs,
    Model,
    Node,
    Threshold,
)
from toolkit.core.models.parametric import ParametricModel
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.text import as_code, as_number, caseless
from toolkit.data.distributions import LEVELS
from toolkit.data.files.cells import MISSING_WORDS
from toolkit.data.schema import Column, Schema, possible_limits
from toolkit.data.times import DAY, MONTHS, SECONDS_IN
from toolkit.forecasting import cautions
from toolkit.forecasting.encoders import (
    Calendar,
    Category,
    Encoder,
    Ensemble,
    Filled,
    Levels,
    Raw,
    Standardised,
)
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.provenance import categories_of
from toolkit.targets.class_models import Direct
from toolkit.targets.probability import AsEvent

_MONTHS = MONTHS | {name.lower(): number for number, name in enumerate(calendar.month_name) if name}


def level_keys(encoder: Category) -> list[str]:
    """What `label` gives for each level: its code, unless another level has taken that."""
    owners = {as_code(level): level for level in encoder.levels}
    owners |= {level: level for level in encoder.levels}
    return [
        as_code(level) if owners[as_code(level)] == level else level for level in encoder.levels
    ]


@dataclass(frozen=True)
class Row:
    """The cells of a row as nodes, with a record of which have been asked for."""

    schema: Schema
    categories: dict[str, Category]
    columns: dict[str, str] = field(default_factory=dict)
    """Those that have been asked for, and what each holds: a number, text, a date or a clock."""
    dates: dict[str, Column] = field(default_factory=dict)
    """For each that holds a date, the time that it belongs to."""

    def cell(self, name: str) -> Node:
        """Give a number, the days since 1970 or a label. Missing is NaN, or the empty label."""
        column = self.schema[name]
        if column.type == "category":
            keys = level_keys(self.categories[name]) if name in self.categories else []
            as_written = [key for key in keys if key != as_code(key) or key in MISSING_WORDS]
            node: Node = ["label", self._read(name, "text"), ["texts", *filter(None, as_written)]]
        else:
            node = self._time(column) if column.type == "time" else self._number(column)
        return ["named", f"x {name}", node]

    def is_missing(self, name: str) -> Node:
        if self.schema[name].type == "category":
            return ["same", self.cell(name), ""]
        return ["missing", self.cell(name)]

    @cached_property
    def kept_numbers(self) -> set[float]:
        """Those that the user has said are no missing codes."""
        options = self.schema.options
        return {*map(as_number, options.not_missing), *options.replacements().values()}

    def _read(self, name: str, holds: str) -> Node:
        return ["cell", name, self.columns.setdefault(name, holds)]

    def _number(self, column: Column) -> Node:
        if column.is_change:
            earlier = next(
                other.name
                for other in self.schema
                if (other.source, other.lag) == (column.source, column.lag) and not other.is_change
            )
            return ["sum", self.cell(column.made_from[0]), ["product", -1.0, self.cell(earlier)]]
        node, options = self._read(column.name, "number"), self.schema.options
        for word, number in options.replacements().items():
            if math.isfinite(as_number(word)):
                node = ["swap", node, as_number(word), number]
        codes = {code for code in map(as_number, options.missing) if math.isfinite(code)}
        if caseless(column.source or column.name) not in map(caseless, options.not_missing):
            codes |= set(column.missing) - self.kept_numbers
            if any(map(math.isfinite, column.plausible)):
                node = ["unless_code", node, *column.plausible]
            limits = possible_limits(*column.range)
            if all(map(math.isfinite, limits)):
                node = ["unless_outside", node, *limits]
        return ["unless_among", node, ["numbers", *sorted(codes)]] if codes else node

    def _time(self, column: Column) -> Node:
        names = column.parts or {"date": column.name}
        parts = {part: self._part(part, name) for part, name in names.items()}
        if "date" in parts:
            self.dates[names["date"]], day = column, parts["date"]
        elif "day of year" in parts and not parts.keys() >= {"month", "day"}:
            day = ["days_of", parts["year"], 1.0, parts["day of year"]]
        else:
            day = ["days_of", parts["year"], parts["month"], parts.get("day", 1.0)]
        seconds = [["product", float(n), parts[p]] for p, n in SECONDS_IN.items() if p in parts]
        if "hhmm" in parts:  # 1430 is 14 times 100 minutes and 30, which is 14 times 40 too many
            hours = ["floor", ["ratio", parts["hhmm"], 100.0]]
            seconds.append(["product", 60.0, ["sum", parts["hhmm"], ["product", -40.0, hours]]])
        if "clock" in parts:
            seconds.append(parts["clock"])
        return ["sum", day, ["ratio", ["sum", *seconds], float(DAY)]] if seconds else day

    def _part(self, part: str, name: str) -> Node:
        if name not in self.categories or part == "date":
            return self._read(name, part if part in ("date", "clock") else "number")
        of_levels = {
            key: _MONTHS.get(key[:3], as_number(key)) for key in level_keys(self.categories[name])
        }
        known = {str(number): number for number in range(32)} | _MONTHS | of_levels
        words = ["table", f"words of {name}", ["texts", *known]]
        numbers = ["table", f"numbers of {name}", ["numbers", *known.values(), math.nan]]
        return ["item", numbers, ["place_of", self.cell(name), words]]


_DAYS_A_YEAR = 365.2425
_QUARTILES = (0.0, 0.25, 0.5, 0.75, 1.0)


@singledispatch
def features(encoder: Encoder, row: Row) -> list[Node]:
    """A node for each of the encoder's features."""
    raise ToolkitError(f"The column {encoder.name!r} is read in a way that cannot be exported.")


def _value(encoder: Raw, row: Row) -> Node:
    node = row.cell(encoder.name)
    return ["unless_among", node, ["numbers", *encoder.as_missing]] if encoder.as_missing else node


def _standardised(node: Node, centre: float, scale: float) -> Node:
    return ["standardised", node, centre, scale] if scale else 0.0


def _named(encoder: Encoder, nodes: Sequence[Node]) -> list[Node]:
    return [["named", f"f {n}", node] for n, node in zip(encoder.features, nodes, strict=True)]


@features.register
def _(encoder: Raw, row: Row) -> list[Node]:
    return _named(encoder, [_value(encoder, row)])


@features.register
def _(encoder: Filled, row: Row) -> list[Node]:
    return _named(encoder, [["fill", _value(encoder, row), encoder.median]])


@features.register
def _(encoder: Standardised, row: Row) -> list[Node]:
    value = _value(encoder, row)
    inside = ["clip", value, *encoder.limits] if encoder.flag_outliers else value
    nodes = [_standardised(inside, encoder.centre, encoder.scale)]
    if encoder.flag_missing:
        nodes.append(["missing", value])
    if encoder.flag_outliers:
        nodes.append(["outside", value, *encoder.limits])
    return _named(encoder, nodes)


@features.register
def _(encoder: Category, row: Row) -> list[Node]:
    nodes: list[Node] = [["same", row.cell(encoder.name), key] for key in level_keys(encoder)]
    if not any(encoder.shares):
        return nodes
    is_known = ["named", f"is known {encoder.name}", ["sum", *nodes]]
    return [["choose", is_known, *pair] for pair in zip(nodes, encoder.shares, strict=True)]


@features.register
def _(encoder: Levels, row: Row) -> list[Node]:
    levels = ["table", f"levels of {encoder.name}", ["texts", *level_keys(encoder)]]
    place = ["named", f"place of {encoder.name}", ["place_of", row.cell(encoder.name), levels]]
    columns = zip(encoder.features, encoder.table.T.tolist(), strict=True)
    tables = [["table", f"table of {name}", ["numbers", *column]] for name, column in columns]
    return _named(encoder, [["item", table, place] for table in tables])


def _years(days: Node) -> Node:
    return ["ratio", days, _DAYS_A_YEAR]


CALENDAR_PARTS: dict[str, Callable[[Node], Node]] = {
    "season sine": lambda days: ["sin", ["product", math.tau, _years(days)]],
    "season cosine": lambda days: ["cos", ["product", math.tau, _years(days)]],
    "hour sine": lambda days: ["sin", ["product", math.tau, ["modulo", days, 1.0]]],
    "hour cosine": lambda days: ["cos", ["product", math.tau, ["modulo", days, 1.0]]],
    "hour": lambda days: ["product", 24.0, ["modulo", days, 1.0]],
    "weekday": lambda days: ["modulo", ["sum", ["floor", days], 3.0], 7.0],
    "trend": lambda days: ["sum", _years(days), 1970.0],
}


@features.register
def _(encoder: Calendar, row: Row) -> list[Node]:
    parts = [CALENDAR_PARTS[part](row.cell(encoder.name)) for part in encoder.parts]
    if "trend" in encoder.parts and math.isfinite(encoder.trend_limits[1]):
        parts[-1] = ["clip", parts[-1], *encoder.trend_limits]
    return _named(encoder, list(map(_standardised, parts, encoder.centres, encoder.scales)))


@features.register
def _(encoder: Ensemble, row: Row) -> list[Node]:
    members = ["named", "members", ["numbers", *map(row.cell, encoder.members)]]
    statistics: list[Node] = [["mean", members], ["spread", members]]
    statistics += [["quantile", members, level] for level in _QUARTILES]
    if encoder.keeps_missing:
        return _named(encoder, statistics)
    return _named(encoder, list(map(_standardised, statistics, encoder.centres, encoder.scales)))


@dataclass(frozen=True)
class Arithmetic:
    """All that exported code works out for a row, as nodes."""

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


def arithmetic_of(forecaster: Forecaster) -> Arithmetic:
    """Trace a forecast from a row's cells, or refuse a model that cannot be exported."""
    _refuse_unless_exportable(forecaster)
    schema, needed = forecaster.schema, forecaster.columns_read
    row = Row(schema, categories_of(forecaster.encoding))
    inputs = [node for encoder in forecaster.encoding for node in features(encoder, row)]
    if forecaster.model.inputs is Inputs.PREDICTIONS:
        mean = ["named", "mean of members", ["mean", ["numbers", *inputs]]]
        inputs = [["fill", node, mean] for node in inputs]
    values = _all_named(
        "value", _linked(forecaster.adapted_model, forecaster.state, forecaster.expression(inputs))
    )
    is_distribution = bool(forecaster.objective().fitness.forecast_axes)
    if is_distribution:
        values = _all_named(
            "quantile", [_decided(forecaster.decision, [value]) for value in values]
        )
    prediction = (
        values[len(values) // 2] if is_distribution else _decided(forecaster.decision, values)
    )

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
    return Arithmetic(row, values, prediction, caution, list(reasons), levels)


def _refuse_unless_exportable(forecaster: Forecaster) -> None:
    if not forecaster.model.exportable:
        known = catalogue.entries("model")
        able = sorted(name for name, entry in known.items() if entry.plugin.exportable)
        raise ToolkitError(
            f"The model {forecaster.model.name} cannot be exported. These can: {', '.join(able)}. "
            "Fit one of them with --model."
        )
    if set(forecaster.schema.recent) & set(forecaster.columns_read):
        raise ToolkitError(
            "The model reads recent errors, which exported code has no history to make. Fit it "
            "without --delay, or run it with toolkit predict."
        )
    if type(forecaster.adapted_model) not in (type(forecaster.model), Direct, AsEvent):
        raise ToolkitError(f"A model of this {forecaster.target.name} cannot be exported.")


def _all_named(name: str, nodes: Sequence[Node]) -> list[Node]:
    if len(nodes) == 1:
        return [["named", name, nodes[0]]]
    return [["named", f"{name} {number}", node] for number, node in enumerate(nodes)]


@singledispatch
def _linked(model: Model, state: State, outputs: list[Node]) -> list[Node]:
    """The counterpart of `values`, given the model's own outputs."""
    return outputs


@_linked.register
def _(model: ParametricModel, state: State, outputs: list[Node]) -> list[Node]:
    (value,) = _all_named("output", outputs)
    if (state["centre"], state["spread"]) != (0, 1):
        value = ["sum", state["centre"], ["product", state["spread"], value]]
    return [["logistic", value] if state["logistic"] else value]


@_linked.register
def _(model: Direct, state: State, outputs: list[Node]) -> list[Node]:
    outputs = _all_named("output", outputs)
    if "offsets" in state:
        shifted = [["sum", *pair] for pair in zip(outputs, state["offsets"].tolist(), strict=True)]
        logits = ["named", "logits", ["numbers", *shifted]]
        return [["softmax", logits, place] for place in range(len(outputs))]
    if state["cuts"] is None:
        return outputs
    up_to = [["logistic", ["sum", cut, ["product", -1.0, *outputs]]] for cut in state["cuts"]]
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
    mean = ["sum", *(["product", float(place), chance] for place, chance in enumerate(values))]
    return _decided(Cuts(decision.cuts), [["named", "mean class", mean]])


@_decided.register
def _(decision: Gains, values: list[Node]) -> Node:
    gains = [
        ["sum", *(["product", *pair] for pair in zip(row, values, strict=True))]
        for row in decision.matrix.tolist()
    ]
    return ["highest", ["numbers", *_all_named("expected gain", gains)]]
