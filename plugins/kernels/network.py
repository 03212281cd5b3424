"""One network at a time: its outputs, gradients and training, and the warping of its inputs."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from toolkit import Array, spans, thread_map

from .compiler import allocating, exact, fast, inlined

_F = np.float32

BLOCK = 256

_TERMS = 16  # each is at most a ninth of the one before
_ODD_RECIPROCALS = 1 / np.arange(2 * _TERMS - 1, 0, -2)

_TRAINING_BLOCK = 256
_MEMORY = 10
DIRECT_PENALTY = 0.1  # relative to the units' weights: a linear model is the default

_WARP_BLOCK = 1024


# tanh as a ratio of polynomials, which vectorises where the C library's does not.


@exact
def tanh64(x: float) -> float:
    """Within 1e-14 of tanh.

    It takes a Padé approximant p/q at a sixteenth of the argument, and then doubles the argument
    by tanh(2y) = 2pq / (p² + q²), so that only one division is needed.
    """
    y = min(max(x, -20.0), 20.0) * 0.0625
    square = y * y
    p = y * (10395.0 + square * (1260.0 + square * 21.0))
    q = 10395.0 + square * (4725.0 + square * (210.0 + square))
    p, q = 2.0 * p * q, p * p + q * q
    p, q = 2.0 * p * q, p * p + q * q
    p, q = 2.0 * p * q, p * p + q * q
    return 2.0 * p * q / (p * p + q * q)


@fast
def tanh32(x: np.float32) -> np.float32:
    """Within 1e-6 of tanh. The coefficients make the greatest error up to 8 least."""
    y = min(max(x, _F(-8)), _F(8))
    s = y * y
    p = _F(0.99999936) + s * (_F(0.12913631) + s * (_F(2.938817e-3) + s * _F(1.1310109e-5)))
    q = _F(0.4624673) + s * (_F(2.3763783e-2) + s * (_F(2.3702696e-4) + s * _F(2.4238047e-7)))
    return y * p / (_F(1) + s * q)


# One network in float64: its outputs, and the pullback of per-row slopes.
#
# `layer` is units × (bias, weights). `output` is (bias, weights), or such a row for each of several
# outputs. With no weights at all the model is linear, and each unit is an output.


def outputs(layer: Array, output: Array, X: Array) -> Array:
    """Give the output, or the row of outputs, for each row of `X`."""
    layer, heads, columns = _checked_arrays(layer, output, X)
    values = np.empty((len(heads), len(X)))

    def fill(span: slice) -> None:
        _outputs(layer, heads, columns, span.start, span.stop, values, np.empty(BLOCK))

    thread_map(fill, spans(len(X)))
    return values[0] if output.ndim == 1 else values.T


def pullback(layer: Array, output: Array, X: Array, slopes: Array) -> Array:
    """Give the gradient in the parameters, from the slope in each row's outputs."""
    layer, heads, columns = _checked_arrays(layer, output, X)
    slopes = np.ascontiguousarray(np.transpose(slopes), np.float64).reshape(len(heads), len(X))

    def of_span(span: slice) -> Array:
        if not heads.size:
            return np.vstack([slopes[:, span].sum(axis=1), columns[:, span] @ slopes.T[span]]).T
        gradient, scratch = np.zeros(layer.size + heads.size), np.empty((2, BLOCK))
        _pullback(layer, heads, columns, span.start, span.stop, slopes, gradient, scratch)
        return gradient

    return np.ravel(sum(thread_map(of_span, spans(len(X)))))


def _checked_arrays(layer: Array, output: Array, X: Array) -> list[Array]:
    """Compiled code checks no index, and these shapes may come from a file."""
    heads = np.atleast_2d(output)
    units = heads.shape[1] - 1 if heads.size else len(heads)
    if layer.shape != (units, X.shape[1] + 1) or output.ndim not in (1, 2):
        raise ValueError(f"a layer of shape {layer.shape} does not fit {X.shape[1]} features")
    return [np.ascontiguousarray(array, dtype=np.float64) for array in (layer, heads, X.T)]


@inlined
def _weigh(unit: Array, columns: Array, start: int, sums: Array) -> None:
    for row in range(len(sums)):
        sums[row] = unit[0]
    for feature in range(len(columns)):
        weight, column = unit[feature + 1], columns[feature, start:]
        for row in range(len(sums)):
            sums[row] += weight * column[row]


@exact
def _outputs(
    layer: Array, heads: Array, columns: Array, start: int, stop: int, values: Array, scratch: Array
) -> None:
    hidden_heads = len(heads) if heads.size else 0
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        for head in range(hidden_heads):
            block, bias = values[head, first:], heads[head, 0]
            for row in range(size):
                block[row] = bias
        for unit in range(len(layer)):
            sums = scratch[:size] if hidden_heads else values[unit, first : first + size]
            _weigh(layer[unit], columns, first, sums)
            if hidden_heads:  # the first output costs nothing while tanh divides
                block, strength = values[0, first:], heads[0, unit + 1]
                for row in range(size):
                    sums[row] = tanh64(sums[row])
                    block[row] += strength * sums[row]
            for head in range(1, hidden_heads):
                _add(values[head, first : first + size], heads[head, unit + 1], sums)


@fast
def _pullback(
    layer: Array,
    heads: Array,
    columns: Array,
    start: int,
    stop: int,
    slopes: Array,
    gradient: Array,
    scratch: Array,
) -> None:
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        activity, toward_unit = scratch[0, :size], scratch[1, :size]
        for head in range(len(heads)):
            gradient[layer.size + head * heads.shape[1]] += _sum(slopes[head, first : first + size])
        for unit in range(len(layer)):
            _weigh(layer[unit], columns, first, activity)
            for row in range(size):
                activity[row], toward_unit[row] = tanh64(activity[row]), 0.0
            for head in range(len(heads)):
                block, strength, toward_strength = slopes[head, first:], heads[head, unit + 1], 0.0
                for row in range(size):
                    toward_strength += block[row] * activity[row]
                    toward_unit[row] += block[row] * strength * (1.0 - activity[row] ** 2)
                gradient[layer.size + head * heads.shape[1] + unit + 1] += toward_strength
            _add_unit_gradient(toward_unit, columns, first, gradient[unit * layer.shape[1] :])


@inlined
def _add_unit_gradient(slopes: Array, columns: Array, start: int, gradient: Array) -> None:
    gradient[0] += _sum(slopes)
    for feature in range(len(columns)):
        column, dot = columns[feature, start:], 0.0
        for row in range(len(slopes)):
            dot += slopes[row] * column[row]
        gradient[feature + 1] += dot


@inlined
def _sum(values: Array) -> float:
    summed = 0.0
    for row in range(len(values)):
        summed += values[row]
    return summed


# A network's cross-entropy and its gradient in one pass, for searches that ask for them often.


def cross_entropy(
    X: Array, y: Array, shares: Array, units: int
) -> Callable[[Array], tuple[float, Array]]:
    """The loss summed with `shares`, as a function of the parameters."""
    columns, y, shares = (np.ascontiguousarray(array, np.float64) for array in (X.T, y, shares))
    size = units * (len(columns) + 2) + 1
    stretches = [(span.start, y[span], shares[span]) for span in spans(len(y))]

    def loss(parameters: Array) -> tuple[float, Array]:
        parameters = np.ascontiguousarray(parameters, np.float64)
        if parameters.shape != (size,):  # compiled code checks no index
            raise ValueError(f"the network has {size} parameters, and not {parameters.shape}")

        def of_stretch(stretch: tuple[int, Array, Array]) -> tuple[float, Array]:
            gradient, scratch = np.zeros(size), np.empty((units + 1, BLOCK))
            return _add_rows(parameters, columns, *stretch, scratch, gradient), gradient

        if len(stretches) == 1:
            return of_stretch(stretches[0])
        losses, gradients = zip(*thread_map(of_stretch, stretches), strict=True)
        return sum(losses), np.sum(gradients, axis=0)

    return loss


@fast
def _add_rows(
    parameters: Array,
    columns: Array,
    start: int,
    y: Array,
    shares: Array,
    scratch: Array,
    gradient: Array,
) -> float:
    """`scratch` has a row for each unit's activity, and one for the outputs or their slopes."""
    units, inputs = len(scratch) - 1, len(columns) + 1
    bias, loss = units * inputs, 0.0
    for offset in range(0, len(y), BLOCK):
        first, size = start + offset, min(BLOCK, len(y) - offset)
        outputs = scratch[units, :size]
        for row in range(size):
            outputs[row] = parameters[bias]
        for unit in range(units):
            activity, strength = scratch[unit, :size], parameters[bias + unit + 1]
            _weigh(parameters[unit * inputs :], columns, first, activity)
            for row in range(size):
                activity[row] = tanh64(activity[row])
                outputs[row] += strength * activity[row]

        loss += _into_slopes(outputs, y[offset:], shares[offset:])
        gradient[bias] += _sum(outputs)
        for unit in range(units):
            activity, strength = scratch[unit, :size], parameters[bias + unit + 1]
            toward_strength = 0.0
            for row in range(size):
                toward_strength += outputs[row] * activity[row]
                activity[row] = outputs[row] * strength * (1.0 - activity[row] * activity[row])
            gradient[bias + unit + 1] += toward_strength
            _add_unit_gradient(activity, columns, first, gradient[unit * inputs :])
    return loss


@inlined
def _into_slopes(outputs: Array, y: Array, shares: Array) -> float:
    """Replace log-odds by the loss's slopes, and return the loss.

    The C library's exp and log do not vectorise. With t = tanh(z / 2), the chance is (1 + t) / 2,
    and log(1 + exp(-|z|)) = 2 atanh((1 - |t|) / (3 + |t|)), whose series converges quickly.
    """
    loss = 0.0
    for row in range(len(outputs)):
        odds = outputs[row]
        tilt = tanh64(0.5 * odds)
        ratio = (1.0 - abs(tilt)) / (3.0 + abs(tilt))
        square, series = ratio * ratio, 0.0
        for term in range(_TERMS):
            series = series * square + _ODD_RECIPROCALS[term]
        loss += shares[row] * (2.0 * ratio * series + max(odds, 0.0) - y[row] * odds)
        outputs[row] = shares[row] * (0.5 + 0.5 * tilt - y[row])
    return loss


# Training a small penalised network by L-BFGS, without returning to Python between steps.
#
# The network is tanh units beside a direct linear path. Its vector holds the units' (bias,
# weights), the units' output weights, then the direct path's (bias, weights).


def train(
    X: Array,
    y: Array,
    weights: Array,
    start: Array,
    hidden: int,
    logistic: bool,
    penalty: float,
    pauses: Iterable[int],
) -> Iterator[Array]:
    """Minimise Σ weights·loss + penalty·‖parameters‖²/2, with the biases left free.

    It yields the parameters after each count of iterations in `pauses`, until they converge.
    """
    count = -(-len(y) // _TRAINING_BLOCK)
    size = -(-len(y) // (count * 8)) * 8
    table = np.zeros((X.shape[1] + 3, count * size), _F)  # padding rows have no weight
    table[0], table[1:-2, : len(y)] = 1, X.T
    table[-2, : len(y)], table[-1, : len(y)] = y, weights / weights.sum()
    blocks = np.ascontiguousarray(table.reshape(-1, count, size).transpose(1, 0, 2))
    unit = np.append(0.0, np.ones(X.shape[1]))
    direct = unit * (DIRECT_PENALTY if hidden else 1)
    decay = np.concatenate([np.tile(unit, hidden), np.ones(hidden), direct])
    decay *= penalty / weights.sum()
    point, inputs = start.copy(), len(unit)
    single = np.empty((2, hidden + 1, inputs), _F), np.empty((hidden + 1, size), _F)
    double = np.zeros((4, len(point))), np.empty((2, _MEMORY, len(point))), np.empty((2, _MEMORY))
    progress = np.zeros(5)
    for iterations in pauses:
        done = _minimise(blocks, point, decay, logistic, iterations, progress, *single, *double)
        yield point.copy()
        if done:
            return


@inlined
def _training_loss(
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
            loss += float(_logistic_loss(outputs, block[inputs], block[inputs + 1]))
        else:
            loss += float(_half_square(outputs, block[inputs], block[inputs + 1]))
        for unit in range(hidden):
            strength = _F(point[strengths_at + unit])
            gradient[strengths_at + unit] += _unit_slopes(sums[unit], strength, outputs)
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
def _unit_slopes(activities: Array, strength: np.float32, slopes: Array) -> np.float32:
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
def _logistic_loss(outputs: Array, y: Array, shares: Array) -> np.float32:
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
    progress: Array,
    layers: Array,
    sums: Array,
    vectors: Array,
    memory: Array,
    figures: Array,
) -> bool:
    """Go on from the `progress` of the last call, and tell whether the search has converged.

    `memory` has the last few moves, and the changes that they made to the gradient.
    """
    trial, trial_gradient, gradient, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    taken, remembered = int(progress[0]), int(progress[1])
    loss, slope, step = progress[2], progress[3], progress[4]
    while taken <= iterations:
        for i in range(len(point)):
            trial[i] = point[i] + step * direction[i]
        trial_loss = _training_loss(blocks, trial, decay, logistic, trial_gradient, layers, sums)
        if taken and not trial_loss <= loss + 1e-4 * step * slope:
            step *= 0.3
            if step < 1e-5:
                return True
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
        _descent_direction(
            gradient, memory[0], memory[1], figures[0], figures[1], remembered, direction
        )
        taken, loss, slope, step = taken + 1, trial_loss, _dot(gradient, direction), 1.0
        if slope > -1e-7 * loss:  # the gain is below float32's resolution
            return True
    progress[0], progress[1], progress[2], progress[3] = taken, remembered, loss, slope
    progress[4] = step
    return False


@inlined
def _descent_direction(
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


# `np.interp` for a few knots: every knot is tried on every row, which vectorises.


def warp(knots: list[Array], X: Array) -> Array:
    """Each column has two rows of knots: rising values, and what they become."""
    columns, warped = np.ascontiguousarray(X.T, np.float64), np.empty(X.shape[::-1])
    if len(knots) != len(columns) or any(len(table) != 2 or not table[0].size for table in knots):
        raise ValueError("its knots are damaged")  # compiled code checks no index
    thread_map(
        lambda at: _warp(np.array(knots[at], float), columns[at], warped[at]), range(len(knots))
    )
    return warped.T


@exact
def _warp(knots: Array, column: Array, warped: Array) -> None:
    values, scores = knots[0], knots[1]
    for start in range(0, len(column), _WARP_BLOCK):
        block, output = column[start : start + _WARP_BLOCK], warped[start : start + _WARP_BLOCK]
        for row in range(len(block)):
            output[row] = scores[0]
        for knot in range(len(values)):
            value, score, slope = values[knot], scores[knot], 0.0
            if knot + 1 < len(values):
                slope = (scores[knot + 1] - score) / (values[knot + 1] - value)
            for row in range(len(block)):
                on_line = slope * (block[row] - value) + score
                output[row] = on_line if block[row] >= value else output[row]
