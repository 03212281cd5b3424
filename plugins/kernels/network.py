"""One network in float64: its outputs, and the pullback of per-row slopes.

`layer` is units × (bias, weights) and `output` is (bias, weights). An empty `output` means that
the one unit is the whole, linear, model.
"""

import numpy as np

from toolkit import Array, spans, thread_map

from .compiling import exact, fast, inlined
from .tanh import tanh64

BLOCK = 256


def outputs(layer: Array, output: Array, X: Array) -> Array:
    layer, output, columns = _checked(layer, output, X)
    values = np.empty(len(X))

    def fill(span: slice) -> None:
        _outputs(layer, output, columns, span.start, values[span], np.empty(BLOCK))

    thread_map(fill, spans(len(X)))
    return values


def pullback(layer: Array, output: Array, X: Array, slopes: Array) -> Array:
    layer, output, columns = _checked(layer, output, X)
    slopes = np.ascontiguousarray(slopes, dtype=np.float64).reshape(len(X))

    def of_span(span: slice) -> Array:
        if not len(output):
            return np.append(slopes[span].sum(), columns[:, span] @ slopes[span])
        gradient = np.zeros(layer.size + len(output))
        _pullback(layer, output, columns, span.start, slopes[span], gradient, np.empty(BLOCK))
        return gradient

    return np.asarray(sum(thread_map(of_span, spans(len(X)))))


def _checked(layer: Array, output: Array, X: Array) -> list[Array]:
    """Compiled code checks no index, and these shapes may come from a file."""
    if layer.shape != (max(len(output) - 1, 1), X.shape[1] + 1) or output.ndim != 1:
        raise ValueError(f"a layer of shape {layer.shape} does not fit {X.shape[1]} features")
    return [np.ascontiguousarray(array, dtype=np.float64) for array in (layer, output, X.T)]


@inlined
def weigh(unit: Array, columns: Array, start: int, sums: Array) -> None:
    for row in range(len(sums)):
        sums[row] = unit[0]
    for feature in range(len(columns)):
        weight, column = unit[feature + 1], columns[feature, start:]
        for row in range(len(sums)):
            sums[row] += weight * column[row]


@exact
def _outputs(
    layer: Array, output: Array, columns: Array, start: int, values: Array, scratch: Array
) -> None:
    for offset in range(0, len(values), BLOCK):
        block = values[offset : offset + BLOCK]
        sums = scratch[: len(block)] if len(output) else block
        for row in range(len(block)):
            block[row] = output[0] if len(output) else 0.0
        for unit in range(len(layer)):
            weigh(layer[unit], columns, start + offset, sums)
            if len(output):
                strength = output[unit + 1]
                for row in range(len(block)):
                    block[row] += strength * tanh64(sums[row])


@fast
def _pullback(
    layer: Array,
    output: Array,
    columns: Array,
    start: int,
    slopes: Array,
    gradient: Array,
    scratch: Array,
) -> None:
    for offset in range(0, len(slopes), BLOCK):
        block = slopes[offset : offset + BLOCK]
        sums = scratch[: len(block)]
        gradient[layer.size] += total(block)
        for unit in range(len(layer)):
            weigh(layer[unit], columns, start + offset, sums)
            strength, toward_strength = output[unit + 1], 0.0
            for row in range(len(block)):
                activity = tanh64(sums[row])
                toward_strength += block[row] * activity
                sums[row] = block[row] * strength * (1.0 - activity * activity)
            gradient[layer.size + unit + 1] += toward_strength
            add_unit_gradient(sums, columns, start + offset, gradient[unit * layer.shape[1] :])


@inlined
def add_unit_gradient(slopes: Array, columns: Array, start: int, gradient: Array) -> None:
    gradient[0] += total(slopes)
    for feature in range(len(columns)):
        column, dot = columns[feature, start:], 0.0
        for row in range(len(slopes)):
            dot += slopes[row] * column[row]
        gradient[feature + 1] += dot


@inlined
def total(values: Array) -> float:
    summed = 0.0
    for row in range(len(values)):
        summed += values[row]
    return summed
