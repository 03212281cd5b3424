"""Fits one small penalised network by L-BFGS, without returning to Python between steps.

The network is tanh units beside a direct linear path. Its vector holds the units' (bias, weights),
the units' output weights, then the direct path's (bias, weights).
"""

import numpy as np

from toolkit import Array

from .compiling import allocating, fast, inlined
from .tanh import tanh32

_F = np.float32
_BLOCK = 256
_MEMORY = 10
_DIRECT_PENALTY = 0.1  # relative to the units' weights: a linear model is the default


def train(
    X: Array,
    y: Array,
    weights: Array,
    start: Array,
    hidden: int,
    logistic: bool,
    penalty: float,
    iterations: int,
) -> Array:
    """Minimise Σ weights·loss + penalty·‖parameters‖²/2, with the biases left free."""
    count = -(-len(y) // _BLOCK)
    size = -(-len(y) // (count * 8)) * 8
    table = np.zeros((X.shape[1] + 3, count * size), _F)  # padding rows have no weight
    table[0], table[1:-2, : len(y)] = 1, X.T
    table[-2, : len(y)], table[-1, : len(y)] = y, weights / weights.sum()
    blocks = np.ascontiguousarray(table.reshape(-1, count, size).transpose(1, 0, 2))
    unit = np.append(0.0, np.ones(X.shape[1]))
    direct = unit * (_DIRECT_PENALTY if hidden else 1)
    decay = np.concatenate([np.tile(unit, hidden), np.ones(hidden), direct])
    decay *= penalty / weights.sum()
    point, inputs = start.copy(), len(unit)
    single = np.empty((2, hidden + 1, inputs), _F), np.empty((hidden + 1, size), _F)
    double = np.zeros((4, len(point))), np.empty((2, _MEMORY, len(point))), np.empty((2, _MEMORY))
    _minimise(blocks, point, decay, logistic, iterations, *single, *double)
    return point


@inlined
def _loss(
    blocks: Array,
    point: Array,
    decay: Array,
    logistic: bool,
    gradient: Array,
    layers: Array,
    sums: Array,
) -> float:
    # The direct path is the layer's last row, so that one matrix product serves it and the units.
    layer, toward_layer = layers[0], layers[1]
    hidden, inputs = len(layer) - 1, layer.shape[1]
    strengths_at, outputs = hidden * inputs, sums[hidden]
    for unit in range(hidden + 1):
        first = unit * inputs + (hidden if unit == hidden else 0)
        for i in range(inputs):
            layer[unit, i] = point[first + i]
    loss = 0.0
    for i in range(len(point)):
        gradient[i] = decay[i] * point[i]
        loss += gradient[i] * point[i] / 2

    for number in range(len(blocks)):
        block = blocks[number]
        _multiply(layer, block[:inputs], sums)
        for unit in range(hidden):
            _activate(sums[unit], _F(point[strengths_at + unit]), outputs)
        if logistic:
            loss += float(_cross_entropy(outputs, block[inputs], block[inputs + 1]))
        else:
            loss += float(_half_square(outputs, block[inputs], block[inputs + 1]))
        for unit in range(hidden):
            strength = _F(point[strengths_at + unit])
            gradient[strengths_at + unit] += _pull_back(sums[unit], strength, outputs)
        _multiply(sums, block[:inputs].T, toward_layer)
        for unit in range(hidden + 1):
            first = unit * inputs + (hidden if unit == hidden else 0)
            for i in range(inputs):
                gradient[first + i] += toward_layer[unit, i]
    return loss


@allocating
def _multiply(left: Array, right: Array, product: Array) -> None:
    np.dot(left, right, product)


@inlined
def _activate(sums: Array, strength: np.float32, outputs: Array) -> None:
    for row in range(len(sums)):
        activity = tanh32(sums[row])
        sums[row] = activity
        outputs[row] += strength * activity


@inlined
def _pull_back(activities: Array, strength: np.float32, slopes: Array) -> np.float32:
    """Turns a unit's activities into the slopes at its input, and gives its strength's slope."""
    total = _F(0)
    for row in range(len(slopes)):
        activity = activities[row]
        total += slopes[row] * activity
        activities[row] = slopes[row] * strength * (_F(1) - activity * activity)
    return total


@inlined
def _half_square(outputs: Array, y: Array, shares: Array) -> np.float32:
    """Returns the loss, and turns the outputs into its slopes."""
    total = _F(0)
    for row in range(len(y)):
        residual = outputs[row] - y[row]
        outputs[row] = shares[row] * residual
        total += outputs[row] * residual
    return total / _F(2)


@inlined
def _cross_entropy(outputs: Array, y: Array, shares: Array) -> np.float32:
    """Returns the loss, and turns the outputs into its slopes."""
    total = _F(0)
    for row in range(len(y)):
        z = outputs[row]
        t = tanh32(z * _F(0.5))
        # log(1 + exp(-|z|)) is 2·atanh(u) with u at most 1/3, whose series vectorises.
        u = (_F(1) - abs(t)) / (_F(3) + abs(t))
        s = u * u
        tail = u * (_F(2) + s * (_F(2 / 3) + s * (_F(2 / 5) + s * (_F(2 / 7) + s * _F(2 / 9)))))
        total += shares[row] * (tail + max(z, _F(0)) - y[row] * z)
        outputs[row] = shares[row] * (_F(0.5) + _F(0.5) * t - y[row])
    return total


@fast
def _minimise(
    blocks: Array,
    point: Array,
    decay: Array,
    logistic: bool,
    iterations: int,
    layers: Array,
    sums: Array,
    vectors: Array,
    memory: Array,
    figures: Array,
) -> None:
    """`memory` has the last few moves, and the changes that they made to the gradient."""
    trial, trial_gradient, gradient, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    taken, remembered, loss, slope, step = 0, 0, 0.0, 0.0, 0.0
    while True:
        for i in range(len(point)):
            trial[i] = point[i] + step * direction[i]
        trial_loss = _loss(blocks, trial, decay, logistic, trial_gradient, layers, sums)
        if taken and not trial_loss <= loss + 1e-4 * step * slope:
            step *= 0.3
            if step < 1e-5:
                return
            continue
        is_convex = _dot(trial_gradient, direction) > slope  # nothing else is remembered
        slot = remembered % _MEMORY
        for i in range(len(point)):
            if is_convex:
                memory[0, slot, i] = trial[i] - point[i]
                memory[1, slot, i] = trial_gradient[i] - gradient[i]
            point[i], gradient[i] = trial[i], trial_gradient[i]
        if is_convex:
            figures[0, slot] = _dot(memory[0, slot], memory[1, slot])
            remembered += 1
        _downhill(gradient, memory[0], memory[1], figures[0], figures[1], remembered, direction)
        taken, loss, slope, step = taken + 1, trial_loss, _dot(gradient, direction), 1.0
        if taken > iterations or slope > -1e-7 * loss:  # the gain is below float32's resolution
            return


@inlined
def _downhill(
    gradient: Array,
    moves: Array,
    changes: Array,
    curvatures: Array,
    shares: Array,
    count: int,
    direction: Array,
) -> None:
    """L-BFGS's two-loop recursion."""
    for i in range(len(gradient)):
        direction[i] = -gradient[i]
    oldest, newest = max(count - _MEMORY, 0), (count - 1) % _MEMORY
    for age in range(count - 1, oldest - 1, -1):
        slot = age % _MEMORY
        shares[slot] = _dot(moves[slot], direction) / curvatures[slot]
        _add(direction, -shares[slot], changes[slot])
    last = changes[newest] if count else gradient
    square = _dot(last, last)
    scale = curvatures[newest] / square if count else 1 / max(1.0, np.sqrt(square))
    for i in range(len(gradient)):
        direction[i] *= scale
    for age in range(oldest, count):
        slot = age % _MEMORY
        correction = shares[slot] - _dot(changes[slot], direction) / curvatures[slot]
        _add(direction, correction, moves[slot])


@inlined
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inlined
def _add(target: Array, factor: float, addend: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * addend[i]
