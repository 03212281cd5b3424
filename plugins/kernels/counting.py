"""From a whole population of networks to tables of counts, in one pass over the rows.

The rows are stored once as float32 blocks that fit the first-level cache, class by class. Each
block is read by every member before the next is touched, so nothing of size rows × members is made.
A long search on many rows and few features goes over to `boxes`, which gives the same counts.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from toolkit import Array, Task, spans, thread_count, thread_map

from . import kdtree, sharing
from .blocks import (
    BLOCK,
    GROUP,
    aligned_zeros,
    at_or_above,
    evaluate,
    in_whole_vectors,
    thread_buffer,
    weigh,
)
from .boxes import Boxes
from .compiling import fast
from .tanh import tanh32

_LEAST_WORK_PER_THREAD = 500_000  # in multiplications; less is quicker than waking a thread
_BOXES_SAVING = 5  # roughly, for judging that work
_LEAST_ROWS = 4000  # for boxes
_UNITS_BEFORE_BOXES = 4000  # trees cost about as much to grow as this many units to count plainly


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
        self._task = task
        self._size = len(task.target.class_names)
        self._width = -(-task.X.shape[1] // GROUP) * GROUP
        self._rows: _Rows | None = None
        self._boxes: Boxes | None = None
        self._units_counted = 0
        # From the kernel's own sums, so that "always" has exactly no misses.
        self.totals = self.reaching(np.zeros((1, 1, 1)), np.zeros((1, 0)), -np.ones((1, 1)))[0, 0]

    def reaching(self, layers: Array, outputs: Array, cuts: Array) -> Array:
        """For each cut, the rows whose output is at or above it."""
        before = self._units_counted
        self._units_counted += layers.shape[0] * layers.shape[1]
        has_grown_long = before < _UNITS_BEFORE_BOXES <= self._units_counted
        if has_grown_long and not self._boxes and _boxes_pay(self._task, outputs, cuts):
            self.grow_trees()
        if self._boxes:
            return self._run(self._boxes.count_reaching, layers, outputs, cuts)
        return self._run(partial(_reach_plainly, self._blocks()), layers, outputs, cuts)

    def highest(self, layers: Array, outputs: Array, offsets: Array) -> Array:
        """For each output, the rows on which it is the highest once its offset is added."""
        return self._run(partial(_highest_plainly, self._blocks()), layers, outputs, offsets)

    def grow_trees(self) -> None:
        """From now on, `reaching` counts by boxes. The rows must have no weights."""
        self._rows = None  # the trees take their place in memory
        X, y = self._task.X, self._task.y
        present = np.flatnonzero(self.totals).tolist()
        trees = thread_map(lambda number: kdtree.grow(X, y == number), present)
        self._boxes = Boxes(dict(zip(present, trees, strict=True)))

    def _blocks(self) -> _Rows:
        self._rows = self._rows or _in_blocks(self._task, self._width)
        return self._rows

    def _run(
        self, kernel: Callable[..., None], layers: Array, outputs: Array, last: Array
    ) -> Array:
        members, units, inputs = layers.shape
        padded = np.zeros((members, units, 1 + self._width), np.float32)
        padded[:, :, :inputs] = layers
        outputs, last = outputs.astype(np.float32, "C"), last.astype(np.float32, "C")
        counts = np.zeros((members, last.shape[1], self._size))

        work = members * units * self._width * len(self._task.y)
        if self._boxes:
            work //= _BOXES_SAVING
        threads = min(thread_count(), work // _LEAST_WORK_PER_THREAD)
        if threads > 1:
            shares = spans(members, -(-members // threads))
            thread_map(lambda s: kernel(padded[s], outputs[s], last[s], counts[s]), shares)
        else:
            kernel(padded, outputs, last, counts)
        return counts


def _boxes_pay(task: Task, outputs: Array, cuts: Array) -> bool:
    """Whether boxes would be narrow enough for most to lie clear of the cuts.

    Weights would be summed in another order, and so give counts that differ by rounding.
    """
    rows, features = task.X.shape
    boxes_along_a_feature = (rows / kdtree.FAN) ** (1 / max(features, 1))
    needed = (features + 3) * (cuts.shape[1] + 1) / 2  # measured: near this, boxes just pay
    # Less is saved on each row of a linear model, and of many units, which members mostly share.
    units = outputs.shape[1] - 1
    caution = max(units / 2, 1) ** 0.5 if units > 0 else 1.6
    is_enough = rows >= _LEAST_ROWS * caution and boxes_along_a_feature >= needed * caution
    return task.weights is None and is_enough


def _in_blocks(task: Task, width: int) -> _Rows:
    members = [np.flatnonzero(task.y == number) for number in range(len(task.target.class_names))]
    chunks = [rows[span] for rows in members for span in spans(len(rows), BLOCK)]
    blocks = aligned_zeros(len(chunks), width, BLOCK)
    weights = np.zeros((0 if task.weights is None else len(chunks), BLOCK))
    for number, rows in enumerate(chunks):
        blocks[number, : task.X.shape[1], : len(rows)] = task.X.T.take(rows, axis=1)
        if task.weights is not None:
            weights[number, : len(rows)] = task.weights[rows]
    sizes, classes = np.array([(len(rows), task.y[rows[0]]) for rows in chunks], np.int64).T
    return _Rows(blocks, sizes.copy(), classes.copy(), weights)


def _reach_plainly(rows: _Rows, layers: Array, outputs: Array, cuts: Array, counts: Array) -> None:
    plans = sharing.plan(layers)
    _count_reaching(
        *rows, thread_buffer(sharing.LINES + 1, BLOCK), plans, layers, outputs, cuts, counts
    )


def _highest_plainly(rows: _Rows, layers: Array, *rest: Array) -> None:
    _count_highest(*rows, thread_buffer(3 + layers.shape[1], BLOCK), layers, *rest)


@fast
def _count_reaching(
    blocks: Array,
    sizes: Array,
    classes: Array,
    weights: Array,
    scratch: Array,
    plans: Array,
    layers: Array,
    outputs: Array,
    cuts: Array,
    counts: Array,
) -> None:
    values = scratch[-1]
    for number in range(len(blocks)):
        block, size = blocks[number], sizes[number]
        lanes = in_whole_vectors(size)
        for member in range(len(layers)):
            evaluate(block, layers[member], outputs[member], plans[member], scratch, values, lanes)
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
    return at_or_above(values, cut, size)


@fast
def _count_highest(
    blocks: Array,
    sizes: Array,
    classes: Array,
    weights: Array,
    scratch: Array,
    layers: Array,
    outputs: Array,
    offsets: Array,
    counts: Array,
) -> None:
    units, width = layers.shape[1], offsets.shape[1]
    values, highest, winner, activity = scratch[0], scratch[1], scratch[2], scratch[3 : 3 + units]
    for number in range(len(blocks)):
        lanes = in_whole_vectors(sizes[number])
        for member in range(len(layers)):
            for unit in range(units):
                sums = activity[unit]
                weigh(blocks[number], layers[member, unit], sums, lanes)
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
