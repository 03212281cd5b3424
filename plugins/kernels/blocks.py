"""A network's outputs on one block of rows, in float32. A block is features × rows."""

import math
import threading

import numpy as np

from toolkit import Array

from .compiling import fast, inlined
from .tanh import tanh32

BLOCK = 512
GROUP = 4
"""Features added in one pass over a block, which is padded with zeros to a multiple of this."""
_LINE = 64  # bytes in a line of the cache
_threads = threading.local()


def aligned_zeros(*shape: int) -> Array:
    """In float32, starting on a line of the cache: a vector that crosses two is slow to move."""
    size = math.prod(shape)
    scratch = np.zeros(size + _LINE // 4, np.float32)
    skipped = -scratch.ctypes.data % _LINE // 4
    return scratch[skipped : skipped + size].reshape(shape)


def thread_buffer(*shape: int) -> Array:
    """Get this thread's buffer of that shape. It is kept, as each generation asks for it."""
    kept: dict[tuple[int, ...], Array] = vars(_threads).setdefault("buffers", {})
    if shape not in kept:
        kept[shape] = aligned_zeros(*shape)
    return kept[shape]


@inlined
def in_whole_vectors(size: int) -> int:
    """How many lanes to compute, so that no row is left to a loop's slow and narrow ending."""
    return (size + 63) // 64 * 64


@fast
def evaluate(
    block: Array, layer: Array, output: Array, plan: Array, lines: Array, values: Array, lanes: int
) -> None:
    """Fill `values`. Each unit's activity goes in the one of `lines` that `sharing.plan` gave."""
    if not len(output):
        weigh(block, layer[0], values, lanes)
        return
    for row in range(lanes):
        values[row] = output[0]
    for unit in range(len(layer)):
        activity, strength = lines[abs(plan[unit])], output[unit + 1]
        if plan[unit] >= 0:
            weigh(block, layer[unit], activity, lanes)
            for row in range(lanes):
                activity[row] = tanh32(activity[row])
        for row in range(lanes):
            values[row] += strength * activity[row]


@fast
def weigh(block: Array, unit: Array, sums: Array, lanes: int) -> None:
    bias, a, b, c, d = unit[0], unit[1], unit[2], unit[3], unit[4]
    for row in range(lanes):
        sums[row] = (
            bias + a * block[0, row] + b * block[1, row] + c * block[2, row] + d * block[3, row]
        )
    for first in range(GROUP, len(block), GROUP):
        a, b, c, d = unit[first + 1], unit[first + 2], unit[first + 3], unit[first + 4]
        x = block[first : first + GROUP]
        for row in range(lanes):
            sums[row] += a * x[0, row] + b * x[1, row] + c * x[2, row] + d * x[3, row]


@fast
def at_or_above(values: Array, cut: np.float32, size: int) -> float:
    reached = np.float32(0)  # exact, as a block is short
    for row in range(size):
        reached += np.float32(1) if values[row] >= cut else np.float32(0)
    return float(reached)
