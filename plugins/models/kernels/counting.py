"""From a whole population of networks to contingency tables, in one pass over the rows.

The rows are stored once as float32 blocks that fit the first-level cache, events first. Each block
is read by every member before the next is touched, and nothing of size rows × members is made.
"""

import numpy as np

from toolkit import Array, Contingency, Task, spans, thread_count, thread_map

from .compiling import fast
from .tanh import tanh32

BLOCK = 512
_GROUP = 4  # features added in one pass over a block
_LEAST_WORK_PER_THREAD = 500_000  # in multiplications; less is quicker than waking a thread


class Counter:
    """Counts the rows on which each network's output reaches its threshold."""

    def __init__(self, task: Task) -> None:
        classes = [np.flatnonzero(task.y == 1), np.flatnonzero(task.y == 0)]
        chunks = [rows[span] for rows in classes for span in spans(len(rows), BLOCK)]
        self._event_blocks = len(spans(len(classes[0]), BLOCK))
        self._sizes = np.array([len(chunk) for chunk in chunks], dtype=np.int64)
        self._width = -(-task.X.shape[1] // _GROUP) * _GROUP
        self._blocks = np.zeros((len(chunks), self._width, BLOCK), np.float32)
        self._weights = np.zeros((0 if task.weights is None else len(chunks), BLOCK))
        for number, rows in enumerate(chunks):
            self._blocks[number, : task.X.shape[1], : len(rows)] = task.X.T.take(rows, axis=1)
            if task.weights is not None:
                self._weights[number, : len(rows)] = task.weights[rows]
        # Totals from the kernel's own sums, so that "always" has exactly no misses.
        always = self._count(np.zeros((1, 1, 1)), np.zeros((1, 0)), np.array([-1.0]))
        self._events, self._non_events = always[0]

    def __call__(self, layers: Array, outputs: Array, thresholds: Array) -> Contingency:
        """`layers` is members × units × (bias, weights). No `outputs` means a linear model."""
        hits, false_alarms = self._count(layers, outputs, thresholds).T
        return Contingency.of_forecast_events(hits, false_alarms, self._events, self._non_events)

    def _count(self, layers: Array, outputs: Array, thresholds: Array) -> Array:
        members, units, inputs = layers.shape
        padded = np.zeros((members, units, 1 + self._width), np.float32)
        padded[:, :, :inputs] = layers
        outputs, thresholds = outputs.astype(np.float32), thresholds.astype(np.float32)
        counts = np.zeros((members, 2))

        def count(some: slice) -> None:
            rows = self._blocks, self._sizes, self._weights, self._event_blocks
            _count_members(*rows, padded[some], outputs[some], thresholds[some], counts[some])

        work = members * units * self._blocks.size
        threads = max(1, min(thread_count(), work // _LEAST_WORK_PER_THREAD))
        thread_map(count, spans(members, -(-members // threads)))
        return counts


@fast
def _count_members(
    blocks: Array,
    sizes: Array,
    weights: Array,
    event_blocks: int,
    layers: Array,
    outputs: Array,
    thresholds: Array,
    counts: Array,
) -> None:
    sums, values = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for number in range(len(blocks)):
        block, size = blocks[number], sizes[number]
        lanes = (size + 31) // 32 * 32  # whole vectors, so that no row takes a scalar path
        cell = 0 if number < event_blocks else 1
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
            threshold = thresholds[member]
            if len(weights):
                weighted = 0.0
                for row in range(size):
                    weighted += weights[number, row] * (values[row] >= threshold)
                counts[member, cell] += weighted
            else:
                reached = np.float32(0)  # exact, as a block is short
                for row in range(size):
                    reached += np.float32(1) if values[row] >= threshold else np.float32(0)
                counts[member, cell] += reached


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
