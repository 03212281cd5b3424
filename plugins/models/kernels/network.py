"""One network in float64: its outputs, and the pullback of per-row slopes.

`layer` is units × (bias, weights) and `output` is (bias, weights). An empty `output` means that
the one unit is the whole, linear, model.
"""

import numpy as np

from toolkit import Array, spans, thread_map

from .compiling import exact, fast
from .tanh import tanh64

_BLOCK = 256


def outputs(layer: Array, output: Array, X: Array) -> Array:
    layer, output, columns = _checked(layer, output, X)
    values = np.empty(len(X))
    thread_map(lambda s: _outputs(layer, output, columns, s.start, values[s]), spans(len(X)))
    return values


def pullback(layer: Array, output: Array, X: Array, slopes: Array) -> Array:
    layer, output, columns = _checked(layer, output, X)
    slopes = np.ascontiguousarray(slopes, dtype=np.float64).reshape(len(X))
    parts = thread_map(
        lambda s: _pullback(layer, output, columns, s.start, slopes[s]), spans(len(X))
    )
    return np.asarray(sum(parts))


def _checked(layer: Array, output: Array, X: Array) -> list[Array]:
    """Compiled code checks no index, and these shapes may come from a file."""
    if layer.shape != (max(len(output) - 1, 1), X.shape[1] + 1) or output.ndim != 1:
        raise ValueError(f"a layer of shape {layer.shape} does not fit {X.shape[1]} features")
    return [np.ascontiguousarray(array, dtype=np.float64) for array in (layer, output, X.T)]


@exact
def _weigh(unit: Array, columns: Array, start: int, sums: Array) -> None:
    sums[:] = unit[0]
    for feature in range(len(columns)):
        weight, column = unit[feature + 1], columns[feature, start:]
        for row in range(len(sums)):
            sums[row] += weight * column[row]


@exact
def _outputs(layer: Array, output: Array, columns: Array, start: int, values: Array) -> None:
    buffer = np.empty(_BLOCK)
    for offset in range(0, len(values), _BLOCK):
        block = values[offset : offset + _BLOCK]
        if not len(output):
            _weigh(layer[0], columns, start + offset, block)
            continue
        block[:] = output[0]
        sums = buffer[: len(block)]
        for unit in range(len(layer)):
            _weigh(layer[unit], columns, start + offset, sums)
            strength = output[unit + 1]
            for row in range(len(block)):
                block[row] += strength * tanh64(sums[row])


@fast
def _pullback(layer: Array, output: Array, columns: Array, start: int, slopes: Array) -> Array:
    gradient = np.zeros(layer.size + len(output))
    buffer = np.empty(_BLOCK)
    for offset in range(0, len(slopes), _BLOCK):
        block = slopes[offset : offset + _BLOCK]
        if not len(output):
            _add_unit_gradient(block, columns, start + offset, gradient)
            continue
        gradient[layer.size] += _total(block)
        sums = buffer[: len(block)]
        for unit in range(len(layer)):
            _weigh(layer[unit], columns, start + offset, sums)
            strength, toward_strength = output[unit + 1], 0.0
            for row in range(len(block)):
                activity = tanh64(sums[row])
                toward_strength += block[row] * activity
                sums[row] = block[row] * strength * (1.0 - activity * activity)
            gradient[layer.size + unit + 1] += toward_strength
            _add_unit_gradient(sums, columns, start + offset, gradient[unit * layer.shape[1] :])
    return gradient


@fast
def _add_unit_gradient(slopes: Array, columns: Array, start: int, gradient: Array) -> None:
    gradient[0] += _total(slopes)
    for feature in range(len(columns)):
        column, total = columns[feature, start:], 0.0
        for row in range(len(slopes)):
            total += slopes[row] * column[row]
        gradient[feature + 1] += total


@fast
def _total(values: Array) -> float:
    total = 0.0
    for row in range(len(values)):
        total += values[row]
    return total
