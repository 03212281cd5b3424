"""Fits one small penalised network by L-BFGS, without returning to Python between steps.

The network is tanh units beside a direct linear path. Its vector holds the units' (bias, weights),
the units' output weights, then the direct path's (bias, weights).
"""

import numpy as np

from toolkit import Array

from .compiling import fast, fast_part
from .tanh import tanh32

_F = np.float32
_BLOCK = 256
_MEMORY = 10
_DIRECT_PENALTY = 0.1  # relative to the units' weights: a straight line is the default shape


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
    return _minimise(blocks, start.copy(), decay, hidden, logistic, iterations)


@fast_part
def _loss(
    blocks: Array, point: Array, decay: Array, hidden: int, logistic: bool, gradient: Array
) -> float:
    inputs, size = blocks.shape[1] - 2, blocks.shape[2]
    strengths_at, direct_at = hidden * inputs, hidden * inputs + hidden
    # The direct path is the last row, so that one matrix product serves it and the units.
    layer, strengths = np.empty((hidden + 1, inputs), _F), np.empty(hidden, _F)
    flat = layer.reshape(-1)
    for i in range(strengths_at):
        flat[i] = point[i]
    for i in range(inputs):
        flat[strengths_at + i] = point[direct_at + i]
    for i in range(hidden):
        strengths[i] = point[strengths_at + i]
    loss = 0.0
    for i in range(len(point)):
        gradient[i] = decay[i] * point[i]
        loss += gradient[i] * point[i] / 2

    sums, toward_layer = np.empty((hidden + 1, size), _F), np.empty((hidden + 1, inputs), _F)
    outputs, toward = sums[hidden], toward_layer.reshape(-1)
    for number in range(len(blocks)):
        block = blocks[number]
        np.dot(layer, block[:inputs], sums)
        for unit in range(hidden):
            _activate(sums[unit], strengths[unit], outputs)
        if logistic:
            loss += float(_cross_entropy(outputs, block[inputs], block[inputs + 1]))
        else:
            loss += float(_half_square(outputs, block[inputs], block[inputs + 1]))
        for unit in range(hidden):
            gradient[strengths_at + unit] += _pull_back(sums[unit], strengths[unit], outputs)
        np.dot(sums, block[:inputs].T, toward_layer)
        for i in range(strengths_at):
            gradient[i] += toward[i]
        for i in range(inputs):
            gradient[direct_at + i] += toward[strengths_at + i]
    return loss


@fast_part
def _activate(sums: Array, strength: float, outputs: Array) -> None:
    for row in range(len(sums)):
        activity = tanh32(sums[row])
        sums[row] = activity
        outputs[row] += strength * activity


@fast_part
def _pull_back(activities: Array, strength: float, slopes: Array) -> np.float32:
    """Turns a unit's activities into the slopes at its input, and gives its strength's slope."""
    total = _F(0)
    for row in range(len(slopes)):
        activity = activities[row]
        total += slopes[row] * activity
        activities[row] = slopes[row] * strength * (_F(1) - activity * activity)
    return total


@fast_part
def _half_square(outputs: Array, y: Array, shares: Array) -> np.float32:
    """Returns the loss, and turns the outputs into its slopes."""
    total = _F(0)
    for row in range(len(y)):
        residual = outputs[row] - y[row]
        outputs[row] = shares[row] * residual
        total += outputs[row] * residual
    return total / _F(2)


@fast_part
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
    blocks: Array, point: Array, decay: Array, hidden: int, logistic: bool, iterations: int
) -> Array:
    size = len(point)
    moves, changes = np.zeros((_MEMORY, size)), np.zeros((_MEMORY, size))
    gradient, direction = np.empty(size), np.empty(size)
    trial, trial_gradient = np.empty(size), np.empty(size)
    loss = _loss(blocks, point, decay, hidden, logistic, gradient)
    remembered = 0
    for _ in range(iterations):
        _downhill(gradient, moves, changes, remembered, direction)
        slope, step = _dot(gradient, direction), 1.0
        if slope > -1e-7 * loss:  # what is left to gain is below float32's resolution
            break
        while True:
            for i in range(size):
                trial[i] = point[i] + step * direction[i]
            trial_loss = _loss(blocks, trial, decay, hidden, logistic, trial_gradient)
            if trial_loss <= loss + 1e-4 * step * slope:
                break
            step *= 0.3
            if step < 1e-5:
                return point
        if _dot(trial_gradient, direction) > slope:  # only upward curvature is remembered
            slot = remembered % _MEMORY
            for i in range(size):
                moves[slot, i] = trial[i] - point[i]
                changes[slot, i] = trial_gradient[i] - gradient[i]
            remembered += 1
        point, trial, gradient, trial_gradient = trial, point, trial_gradient, gradient
        loss = trial_loss
    return point


@fast_part
def _downhill(gradient: Array, moves: Array, changes: Array, count: int, direction: Array) -> None:
    """L-BFGS's two-loop recursion."""
    for i in range(len(gradient)):
        direction[i] = -gradient[i]
    shares, curvatures = np.empty(_MEMORY), np.empty(_MEMORY)
    oldest, newest = max(count - _MEMORY, 0), (count - 1) % _MEMORY
    for age in range(count - 1, oldest - 1, -1):
        slot = age % _MEMORY
        curvatures[slot] = _dot(moves[slot], changes[slot])
        shares[slot] = _dot(moves[slot], direction) / curvatures[slot]
        _add(direction, -shares[slot], changes[slot])
    if count:
        scale = curvatures[newest] / _dot(changes[newest], changes[newest])
    else:
        scale = 1 / max(1.0, np.sqrt(_dot(gradient, gradient)))
    for i in range(len(gradient)):
        direction[i] *= scale
    for age in range(oldest, count):
        slot = age % _MEMORY
        correction = shares[slot] - _dot(changes[slot], direction) / curvatures[slot]
        _add(direction, correction, moves[slot])


@fast_part
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@fast_part
def _add(target: Array, factor: float, addend: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * addend[i]
