"""From a whole population of networks to tables of counts, in one pass over the rows.

The rows are stored once as float32 blocks that fit the first-level cache, class by class. Each
block is read by every member before the next is touched, so nothing of size rows × members is made.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from toolkit import Array, Task, spans, thread_count, thread_map

from .compiling import fast
from .tanh import tanh32

BLOCK = 512
_GROUP = 4  # features added in one pass over a block
_LEAST_WORK_PER_THREAD = 500_000  # in multiplications; less is quicker than waking a thread


class _Rows(NamedTuple):
    blocks: Array
    sizes: Array
    classes: Array
    """Of each block."""
    weights: Array
    """Empty if the rows have none."""


class Counter:
    """`layers` is members × units × (bias, weights). No `outputs` means a linear model.

    Counts are members × forecasts × observed classes.
    """

    def __init__(self, task: Task) -> None:
        self._size = len(task.target.class_names)
        members = [np.flatnonzero(task.y == number) for number in range(self._size)]
        chunks = [rows[span] for rows in members for span in spans(len(rows), BLOCK)]
        self._width = -(-task.X.shape[1] // _GROUP) * _GROUP
        blocks = np.zeros((len(chunks), self._width, BLOCK), np.float32)
        weights = np.zeros((0 if task.weights is None else len(chunks), BLOCK))
        for number, rows in enumerate(chunks):
            blocks[number, : task.X.shape[1], : len(rows)] = task.X.T.take(rows, axis=1)
            if task.weights is not None:
                weights[number, : len(rows)] = task.weights[rows]
        sizes, classes = np.array([(len(rows), task.y[rows[0]]) for rows in chunks], np.int64).T
        self._rows = _Rows(blocks, sizes.copy(), classes.copy(), weights)
        # From the kernel's own sums, so that "always" has exactly no misses.
        self.totals = self.reaching(np.zeros((1, 1, 1)), np.zeros((1, 0)), -np.ones((1, 1)))[0, 0]

    def reaching(self, layers: Array, outputs: Array, cuts: Array) -> Array:
        """For each cut, the rows whose output is at or above it."""
        return self._run(_count_reaching, layers, outputs, cuts)

    def highest(self, layers: Array, outputs: Array, offsets: Array) -> Array:
        """For each output, the rows on which it is the highest once its offset is added."""
        return self._run(_count_highest, layers, outputs, offsets)

    def _run(
        self, kernel: Callable[..., None], layers: Array, outputs: Array, last: Array
    ) -> Array:
        members, units, inputs = layers.shape
        padded = np.zeros((members, units, 1 + self._width), np.float32)
        padded[:, :, :inputs] = layers
        outputs, last = (np.ascontiguousarray(each, np.float32) for each in (outputs, last))
        counts = np.zeros((members, last.shape[1], self._size))

        def count(some: slice) -> None:
            kernel(self._rows, padded[some], outputs[some], last[some], counts[some])

        work = members * units * self._rows.blocks.size
        threads = max(1, min(thread_count(), work // _LEAST_WORK_PER_THREAD))
        thread_map(count, spans(members, -(-members // threads)))
        return counts


@fast
def _count_reaching(rows: _Rows, layers: Array, outputs: Array, cuts: Array, counts: Array) -> None:
    sums, values = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    blocks, sizes, classes, weights = rows
    for number in range(len(blocks)):
        block, size = blocks[number], sizes[number]
        lanes = (size + 31) // 32 * 32  # whole vectors, so that no row takes a scalar path
        for member in range(len(layers)):
            if outputs.shape[1]:
                values[:] = outputs[member, 0]
                for unit in range(layers.shape[1]):
                    _weigh(block, layers[member, unit], sums, lanes)
                    strength = outputs[member, unit + 1]
                    for row in range(lanes):
                        values[row] += strength * tanh32(sums[row])
            else:
                _weigh(block, layers[member, 0], values, lanes)
            for place in range(cuts.shape[1]):
                reached = _reaching(values, cuts[member, place], size, weights, number)
                counts[member, place, classes[number]] += reached


@fast
def _reaching(values: Array, cut: np.float32, size: int, weights: Array, number: int) -> float:
    if len(weights):
        weighted = 0.0
        for row in range(size):
            weighted += weights[number, row] * (values[row] >= cut)
        return weighted
    reached = np.float32(0)  # exact, as a block is short
    for row in range(size):
        reached += np.float32(1) if values[row] >= cut else np.float32(0)
    return float(reached)


@fast
def _count_highest(
    rows: _Rows, layers: Array, outputs: Array, offsets: Array, counts: Array
) -> None:
    units, width = layers.shape[1], offsets.shape[1]
    activity, values = np.empty((units, BLOCK), np.float32), np.empty(BLOCK, np.float32)
    highest, winner = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    blocks, sizes, classes, weights = rows
    for number in range(len(blocks)):
        lanes = (sizes[number] + 31) // 32 * 32
        for member in range(len(layers)):
            for unit in range(units):
                sums = activity[unit]
                _weigh(blocks[number], layers[member, unit], sums, lanes)
                if outputs.shape[1]:
                    for row in range(lanes):
                        sums[row] = tanh32(sums[row])
            highest[:] = -3e38
            for place in range(width):
                if outputs.shape[1]:
                    _combine(activity, outputs[member, place * (units + 1) :], values, lanes)
                own, offset = (
                    values if outputs.shape[1] else activity[place],
                    offsets[member, place],
                )
                for row in range(lanes):
                    value = own[row] + offset
                    winner[row] = np.float32(place) if value > highest[row] else winner[row]
                    highest[row] = max(value, highest[row])
            above = 0.0
            for place in range(width - 1, -1, -1):
                reached = _reaching(winner, np.float32(place), sizes[number], weights, number)
                counts[member, place, classes[number]] += reached - above
                above = reached


@fast
def _combine(activity: Array, output: Array, values: Array, lanes: int) -> None:
    values[:] = output[0]
    for unit in range(len(activity)):
        strength = output[unit + 1]
        for row in range(lanes):
            values[row] += strength * activity[unit, row]


@fast
def _weigh(block: Array, unit: Array, sums: Array, lanes: int) -> None:
    bias, a, b, c, d = unit[0], unit[1], unit[2], unit[3], unit[4]
    for row in range(lanes):
        sums[row] = (
            bias + a * block[0, row] + b * block[1, row] + c * block[2, row] + d * block[3, row]
        )
    for first in range(_GROUP, len(block), _GROUP):
        a, b, c, d = unit[first + 1], unit[first + 2], unit[first + 3], unit[first + 4]
        x = block[first : first + _GROUP]
        for row in range(lanes):
            sums[row] += a * x[0, row] + b * x[1, row] + c * x[2, row] + d * x[3, row]
