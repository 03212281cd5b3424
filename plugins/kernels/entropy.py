"""A network's cross-entropy and its gradient in one pass, for searches that ask for them often."""

from collections.abc import Callable

import numpy as np

from toolkit import Array, spans, thread_map

from .compiling import fast, inlined
from .network import BLOCK, add_unit_gradient, total, weigh
from .tanh import tanh64

_TERMS = 16  # each is at most a ninth of the one before
_ODD_RECIPROCALS = 1 / np.arange(2 * _TERMS - 1, 0, -2)


def cross_entropy(
    X: Array, y: Array, shares: Array, units: int
) -> Callable[[Array], tuple[float, Array]]:
    """The loss summed with `shares`, as a function of the parameters."""
    columns, y, shares = (np.ascontiguousarray(each, np.float64) for each in (X.T, y, shares))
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
            weigh(parameters[unit * inputs :], columns, first, activity)
            for row in range(size):
                activity[row] = tanh64(activity[row])
                outputs[row] += strength * activity[row]

        loss += _into_slopes(outputs, y[offset:], shares[offset:])
        gradient[bias] += total(outputs)
        for unit in range(units):
            activity, strength = scratch[unit, :size], parameters[bias + unit + 1]
            toward_strength = 0.0
            for row in range(size):
                toward_strength += outputs[row] * activity[row]
                activity[row] = outputs[row] * strength * (1.0 - activity[row] * activity[row])
            gradient[bias + unit + 1] += toward_strength
            add_unit_gradient(activity, columns, first, gradient[unit * inputs :])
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
