"""Counting whole boxes of rows at once, with exactly the counts of a visit to every row.

Interval arithmetic bounds a network on each box of a tree, from the top level down. A box that lies
clear of every cut is counted whole, and any other is opened. The rows that remain are evaluated by
the same code as when there are no boxes.
"""

import threading
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from toolkit import Array

from .blocks import BLOCK, aligned_zeros, at_or_above, evaluate, in_whole_vectors, weigh
from .compiling import fast, inlined
from .kdtree import FAN, FAN_BITS, Tree
from .tanh import tanh32

_F = np.float32
_SUNK = np.finfo(_F).min
_ROUNDING = 1e-5  # ten times the error of tanh32, and over 150 roundings in float32


class Boxes:
    """A tree for each class that has rows, by the class's number."""

    def __init__(self, trees: dict[int, Tree]) -> None:
        self._trees = trees
        self._threads = threading.local()

    def count_reaching(self, layers: Array, outputs: Array, cuts: Array, counts: Array) -> None:
        """Add to `counts` (members × cuts × classes) the rows that are at or above each cut."""
        own = self._threads
        if not hasattr(own, "scratch"):
            boxes = max(tree.rows.shape[1] for tree in self._trees.values()) // FAN
            opened = np.empty((2, boxes + FAN), np.uint32)
            unshared = np.zeros(layers.shape[1], np.int32)
            own.scratch = aligned_zeros(3, layers.shape[2] - 1, BLOCK), opened, unshared
        magnitudes = np.abs(layers)
        magnitudes[:, :, 0] = 0  # a bias moves a box, and does not widen it
        for number, tree in self._trees.items():
            _descend(*tree, layers, magnitudes, outputs, cuts, counts, number, *own.scratch)


@fast
def _descend(
    size: int,
    rows: Array,
    centres: Array,
    radii: Array,
    starts: Array,
    reach: Array,
    layers: Array,
    magnitudes: Array,
    outputs: Array,
    cuts: Array,
    counts: Array,
    number: int,
    blocks: Array,
    opened: Array,
    unshared: Array,
) -> None:
    block, spread, lines = blocks[0], blocks[1], blocks[2]
    values, low, high = lines[1], lines[2], lines[3]
    parents, children = opened[0], opened[1]
    for member in range(len(layers)):
        layer, magnitude, output = layers[member], magnitudes[member], outputs[member]
        margin = _margin(layer, output, reach)
        waiting = (centres.shape[1] - starts[-1]) // FAN
        for parent in range(waiting):
            parents[parent] = parent

        span = 1 << FAN_BITS * len(starts)
        for level in range(len(starts) - 1, -1, -1):
            found = 0
            for first in range(0, waiting, BLOCK // FAN):
                some = parents[first : min(first + BLOCK // FAN, waiting)]
                _gather(centres, starts[level], some, block)
                _gather(radii, starts[level], some, spread)
                lanes = in_whole_vectors(len(some) * FAN)
                _bound(block, spread, layer, magnitude, output, margin, lines, lanes)
                boxes = _without_padding(some, (size + span - 1) // span)
                found = _open(some, boxes, low, high, cuts[member], children, found)
                # The level's last box may be short of rows.
                lacking = max((some[-1] * FAN + (boxes - 1) % FAN + 1) * span - size, 0)
                for place in range(cuts.shape[1]):
                    cut = cuts[member, place]
                    reached = span * at_or_above(low, cut, boxes)
                    counts[member, place, number] += reached - lacking * (low[boxes - 1] >= cut)
            parents, children, waiting, span = children, parents, found, span // FAN

        for first in range(0, waiting, BLOCK // FAN):
            some = parents[first : min(first + BLOCK // FAN, waiting)]
            _gather(rows, starts[0], some, block)
            evaluate(
                block, layer, output, unshared, lines, values, in_whole_vectors(len(some) * FAN)
            )
            real = _without_padding(some, size)
            for place in range(cuts.shape[1]):
                counts[member, place, number] += at_or_above(values, cuts[member, place], real)


@inlined
def _margin(layer: Array, output: Array, reach: Array) -> np.float32:
    """More than rounding can move a bound and an output, which grows with the terms summed."""
    total = abs(output[0]) if len(output) else 0.0
    for unit in range(len(layer)):
        terms = 1.0 + abs(layer[unit, 0])
        for feature in range(len(reach)):
            terms += abs(layer[unit, feature + 1]) * reach[feature]
        total += terms * abs(output[unit + 1]) if len(output) else terms
    return _F(total * _ROUNDING * (1 + (len(layer) + len(reach)) / 32) + 1e-30)


@inlined
def _bound(
    centres: Array,
    radii: Array,
    layer: Array,
    magnitude: Array,
    output: Array,
    margin: np.float32,
    lines: Array,
    lanes: int,
) -> None:
    """Put the least and the greatest output on each box in the third and fourth of `lines`."""
    middles, reaches, low, high = lines[0], lines[1], lines[2], lines[3]
    for unit in range(len(layer)):
        weigh(centres, layer[unit], middles, lanes)
        weigh(radii, magnitude[unit], reaches, lanes)
        if not len(output):
            for box in range(lanes):
                low[box] = middles[box] - reaches[box] - margin
                high[box] = middles[box] + reaches[box] + margin
            return
        if not unit:
            for box in range(lanes):
                low[box], high[box] = output[0] - margin, output[0] + margin
        strength = output[unit + 1]
        upward = _F(1) if strength > 0 else _F(-1)
        for box in range(lanes):
            middle, reach = middles[box], upward * reaches[box]
            low[box] += strength * tanh32(middle - reach)
            high[box] += strength * tanh32(middle + reach)


@inlined
def _open(
    parents: Array, boxes: int, low: Array, high: Array, cuts: Array, opened: Array, found: int
) -> int:
    """List the boxes that straddle a cut, and sink their `low` so that none is counted whole."""
    for place in range(len(cuts)):
        cut = cuts[place]
        for box in range(len(parents) * FAN):
            low[box] = low[box] if (low[box] >= cut) | (high[box] < cut) else _SUNK
    for box in range(boxes, len(parents) * FAN):
        low[box] = 0  # padding is never opened
    for place in range(len(parents)):
        first = parents[place] * FAN
        for child in range(FAN):
            opened[np.uint64(found)] = first + child
            found += low[np.uint64(place * FAN + child)] == _SUNK
    return found


@inlined
def _without_padding(parents: Array, children_in_level: int) -> int:
    """How many children the parents have. They are in order, so only the last can lack any."""
    return len(parents) * FAN - max((parents[-1] + 1) * FAN - children_in_level, 0)


@inlined
def _gather(table: Array, start: int, parents: Array, block: Array) -> None:
    """Copy the parents' children side by side."""
    for feature in range(len(table)):
        source, target = table[feature], block[feature]
        for place in range(len(parents)):
            first = start + parents[place] * FAN
            _copy_run(source, first, target, place * FAN)  # type: ignore[call-arg]


@intrinsic
def _copy_run(context: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    """`target[place : place + FAN] = source[start : start + FAN]`, in whole vectors.

    A loop is compiled to copy one number at a time, in case the two overlap.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: int) -> Any:
            held = context.make_array(signature.args[array])(context, builder, arguments[array])
            return builder.gep(held.data, [arguments[array + 1]])

        count = context.get_constant(types.intp, FAN)
        cgutils.raw_memcpy(builder, address(2), address(0), count, itemsize=4)

    return types.void(source, types.intp, target, types.intp), generate
