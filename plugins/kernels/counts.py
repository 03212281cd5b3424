"""From a whole population of networks to tables of counts, in one pass over the rows.

The rows are stored once as float32 blocks that fit the first-level cache, class by class. Every
member reads a block before the next is touched, so nothing of size rows × members is made. A long
search on many rows and few features goes over to `Boxes`, which gives the same counts.
"""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from toolkit import Array, Task, spans, thread_count, thread_map

from .compiler import exact, fast, inlined
from .network import tanh32

BLOCK = 512
GROUP = 4
"""Features added in one pass over a block, which is padded with zeros to a multiple of this."""
_LINE = 64  # bytes in a line of the cache
_threads = threading.local()

LINES = 64
"""How many units' activities are held. The first line is for those that nobody shares."""
_SLOT_BITS = 11
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio

FAN_BITS = 4
FAN = 1 << FAN_BITS
_MOST_TOP_BOXES = 192
_ROWS_SPLIT_TOGETHER = 2**15  # they fit the cache

_F = np.float32
_SUNK = np.finfo(_F).min
_ROUNDING = 1e-5  # ten times the error of tanh32, and over 150 roundings in float32

_LEAST_WORK_PER_THREAD = 500_000  # in multiplications; less is quicker than waking a thread
_BOXES_SAVING = 5  # roughly, for judging that work
_LEAST_ROWS = 4000  # for boxes
_UNITS_BEFORE_BOXES = 4000  # trees cost about as much to grow as this many units to count plainly


# A network's outputs on one block of rows, in float32. A block is features × rows.


def _aligned_zeros(*shape: int) -> Array:
    """In float32, starting on a line of the cache: a vector that crosses two is slow to move."""
    size = math.prod(shape)
    scratch = np.zeros(size + _LINE // 4, np.float32)
    skipped = -scratch.ctypes.data % _LINE // 4
    return scratch[skipped : skipped + size].reshape(shape)


def _thread_buffer(*shape: int) -> Array:
    """Get this thread's buffer of that shape. It is kept, as each generation asks for it."""
    kept: dict[tuple[int, ...], Array] = vars(_threads).setdefault("buffers", {})
    if shape not in kept:
        kept[shape] = _aligned_zeros(*shape)
    return kept[shape]


@inlined
def _in_whole_vectors(size: int) -> int:
    """How many lanes to compute, so that no row is left to a loop's slow and narrow ending."""
    return (size + 63) // 64 * 64


@fast
def _evaluate(
    block: Array, layer: Array, output: Array, plan: Array, lines: Array, values: Array, lanes: int
) -> None:
    """Fill `values`. Each unit's activity goes in the one of `lines` that `plan_lines` gave."""
    if not len(output):
        _weigh(block, layer[0], values, lanes)
        return
    for row in range(lanes):
        values[row] = output[0]
    for unit in range(len(layer)):
        activity, strength = lines[abs(plan[unit])], output[unit + 1]
        if plan[unit] >= 0:
            _weigh(block, layer[unit], activity, lanes)
            for row in range(lanes):
                activity[row] = tanh32(activity[row])
        for row in range(lanes):
            values[row] += strength * activity[row]


@fast
def _weigh(block: Array, unit: Array, sums: Array, lanes: int) -> None:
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
def _at_or_above(values: Array, cut: np.float32, size: int) -> float:
    reached = np.float32(0)  # exact, as a block is short
    for row in range(size):
        reached += np.float32(1) if values[row] >= cut else np.float32(0)
    return float(reached)


# Finding the hidden units that members have in common, so that each is worked out once.
#
# A child differs from a parent in a gene or two, so most units of a generation are copies.


def plan_lines(layers: Array) -> Array:
    """A line for each unit of each member: negative, where an earlier unit has filled it."""
    units = layers.view(np.uint32).reshape(-1, layers.shape[2])
    lines = np.zeros(len(units), np.int32)
    _match_units(units, np.zeros(1 << _SLOT_BITS, np.int32), lines)
    return lines.reshape(layers.shape[:2])


@exact
def _match_units(units: Array, slots: Array, lines: Array) -> None:
    """`slots` is a hash table of earlier units. Two that collide are just not shared."""
    free = 1
    for unit in range(len(units)):
        key = np.uint64(0)
        for place in range(units.shape[1]):
            key = (key ^ units[unit, place]) * _SCRAMBLE
        slot = key >> np.uint64(64 - _SLOT_BITS)
        earlier, is_copy = slots[slot], slots[slot] < unit
        for place in range(units.shape[1]):
            is_copy &= units[unit, place] == units[earlier, place]
        if not is_copy:
            slots[slot] = unit
            continue
        if not lines[earlier] and free < LINES:
            lines[earlier], free = free, free + 1
        lines[unit] = -lines[earlier]


# A k-d tree without pointers: rows are put in an order in which every run of them is compact.
#
# A box holds `FAN` consecutive rows, a box of the next level `FAN` consecutive boxes, and so on.
# Only the last box of a level can be short.


class KdTree(NamedTuple):
    size: int
    rows: Array
    """Features × rows. Like each level of boxes, they are padded to a multiple of `FAN`."""
    centres: Array
    """Features × boxes, level after level from the smallest boxes."""
    radii: Array
    starts: Array
    """Where each level begins."""
    reach: Array
    """Each feature's greatest magnitude."""


def grow_kdtree(X: Array, chosen: Array) -> KdTree:
    """The tree of the rows of `X` that a mask chooses, of which there must be some."""
    size = int(np.count_nonzero(chosen))
    rows = _aligned_zeros(X.shape[1], size + -size % FAN)
    for column, values in zip(rows, X.T, strict=True):
        column[:size] = values[chosen]
    _arrange(rows[:, :size])
    rows[:, size:] = rows[:, size - 1 : size]

    low = high = rows
    centres: list[Array] = []
    radii: list[Array] = []
    while not centres or low.shape[1] > _MOST_TOP_BOXES:
        low, high = _merge_boxes(np.minimum, low), _merge_boxes(np.maximum, high)
        centres.append(low / 2 + high / 2)
        radii.append(high / 2 - low / 2)
    starts = np.cumsum([0] + [level.shape[1] for level in centres[:-1]])
    reach = np.maximum(-low, high).max(axis=1)
    return KdTree(size, rows, np.hstack(centres), np.hstack(radii), starts, reach)


def _merge_boxes(extreme: np.ufunc, edges: Array) -> Array:
    merged = extreme.reduceat(edges, np.arange(0, edges.shape[1], FAN), axis=1)
    return np.ascontiguousarray(np.pad(merged, [(0, 0), (0, -merged.shape[1] % FAN)], "edge"))


def _arrange(rows: Array) -> None:
    """Split in place, again and again, so that the first part's size is a power of two."""
    features, size = rows.shape
    if size <= FAN:
        return
    half = 1 << (size - 1).bit_length() - 1
    if size == 2 * half and size <= _ROWS_SPLIT_TOGETHER:
        while half >= FAN:
            _split(rows.reshape(features, -1, 2 * half), half)
            half //= 2
    else:
        _split(rows[:, np.newaxis], half)
        _arrange(rows[:, :half])
        _arrange(rows[:, half:])


def _split(nodes: Array, place: int) -> None:
    """Partition each node along its widest feature. `nodes` is features × nodes × rows."""
    _, count, size = nodes.shape
    firsts = np.arange(0, count * size, size)
    columns = nodes.reshape(len(nodes), -1)
    widths = np.maximum.reduceat(columns, firsts, 1) - np.minimum.reduceat(columns, firsts, 1)
    order = nodes[widths.argmax(axis=0), np.arange(count)].argpartition(place)
    order += firsts[:, np.newaxis]
    for column in columns:
        column[:] = column.take(order.ravel())


# Counting whole boxes of rows at once, with exactly the counts of a visit to every row.
#
# Interval arithmetic bounds a network on each box of a tree, from the top level down. A box that
# lies clear of every cut is counted whole, and any other is opened. The rows that remain are
# evaluated by the same code as when there are no boxes.


class Boxes:
    """A tree for each class that has rows, by the class's number."""

    def __init__(self, trees: dict[int, KdTree]) -> None:
        self._trees = trees
        self._threads = threading.local()

    def count_reaching(self, layers: Array, outputs: Array, cuts: Array, counts: Array) -> None:
        """Add to `counts` (members × cuts × classes) the rows that are at or above each cut."""
        per_thread = self._threads
        if not hasattr(per_thread, "scratch"):
            boxes = max(tree.rows.shape[1] for tree in self._trees.values()) // FAN
            opened = np.empty((2, boxes + FAN), np.uint32)
            unshared = np.zeros(layers.shape[1], np.int32)
            per_thread.scratch = _aligned_zeros(3, layers.shape[2] - 1, BLOCK), opened, unshared
        magnitudes = np.abs(layers)
        magnitudes[:, :, 0] = 0  # a bias moves a box, and does not widen it
        for number, tree in self._trees.items():
            _descend(*tree, layers, magnitudes, outputs, cuts, counts, number, *per_thread.scratch)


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
            opened_count = 0
            for first in range(0, waiting, BLOCK // FAN):
                batch = parents[first : min(first + BLOCK // FAN, waiting)]
                _gather(centres, starts[level], batch, block)
                _gather(radii, starts[level], batch, spread)
                lanes = _in_whole_vectors(len(batch) * FAN)
                _bound_outputs(block, spread, layer, magnitude, output, margin, lines, lanes)
                boxes = _without_padding(batch, (size + span - 1) // span)
                opened_count = _open_boxes(
                    batch, boxes, low, high, cuts[member], children, opened_count
                )
                # The level's last box may be short of rows.
                lacking = max((batch[-1] * FAN + (boxes - 1) % FAN + 1) * span - size, 0)
                for place in range(cuts.shape[1]):
                    cut = cuts[member, place]
                    reached = span * _at_or_above(low, cut, boxes)
                    counts[member, place, number] += reached - lacking * (low[boxes - 1] >= cut)
            parents, children, waiting, span = children, parents, opened_count, span // FAN

        for first in range(0, waiting, BLOCK // FAN):
            batch = parents[first : min(first + BLOCK // FAN, waiting)]
            _gather(rows, starts[0], batch, block)
            _evaluate(
                block, layer, output, unshared, lines, values, _in_whole_vectors(len(batch) * FAN)
            )
            real = _without_padding(batch, size)
            for place in range(cuts.shape[1]):
                counts[member, place, number] += _at_or_above(values, cuts[member, place], real)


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
def _bound_outputs(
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
        _weigh(centres, layer[unit], middles, lanes)
        _weigh(radii, magnitude[unit], reaches, lanes)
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
def _open_boxes(
    parents: Array,
    boxes: int,
    low: Array,
    high: Array,
    cuts: Array,
    opened: Array,
    opened_count: int,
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
            opened[np.uint64(opened_count)] = first + child
            opened_count += low[np.uint64(place * FAN + child)] == _SUNK
    return opened_count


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


# The counter, which chooses between blocks and boxes, and its kernels for blocks.


class _BlockedRows(NamedTuple):
    blocks: Array
    sizes: Array
    classes: Array
    """Of each block."""
    weights: Array
    """Empty if the rows have none."""


class PopulationCounter:
    """Counts the forecasts of many networks on a task's rows.

    `layers` is members × units × (bias, weights). No `outputs` means a linear model.
    Counts are members × forecasts × observed classes.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._size = len(task.target.class_names)
        self._width = -(-task.X.shape[1] // GROUP) * GROUP
        self._rows: _BlockedRows | None = None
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
        trees = thread_map(lambda number: grow_kdtree(X, y == number), present)
        self._boxes = Boxes(dict(zip(present, trees, strict=True)))

    def _blocks(self) -> _BlockedRows:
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
    boxes_along_a_feature = (rows / FAN) ** (1 / max(features, 1))
    needed = (features + 3) * (cuts.shape[1] + 1) / 2  # measured: near this, boxes just pay
    # Less is saved on each row of a linear model, and of many units, which members mostly share.
    units = outputs.shape[1] - 1
    caution = max(units / 2, 1) ** 0.5 if units > 0 else 1.6
    is_enough = rows >= _LEAST_ROWS * caution and boxes_along_a_feature >= needed * caution
    return task.weights is None and is_enough


def _in_blocks(task: Task, width: int) -> _BlockedRows:
    members = [np.flatnonzero(task.y == number) for number in range(len(task.target.class_names))]
    chunks = [rows[span] for rows in members for span in spans(len(rows), BLOCK)]
    blocks = _aligned_zeros(len(chunks), width, BLOCK)
    weights = np.zeros((0 if task.weights is None else len(chunks), BLOCK))
    for number, rows in enumerate(chunks):
        blocks[number, : task.X.shape[1], : len(rows)] = task.X.T.take(rows, axis=1)
        if task.weights is not None:
            weights[number, : len(rows)] = task.weights[rows]
    sizes, classes = np.array([(len(rows), task.y[rows[0]]) for rows in chunks], np.int64).T
    return _BlockedRows(blocks, sizes.copy(), classes.copy(), weights)


def _reach_plainly(
    rows: _BlockedRows, layers: Array, outputs: Array, cuts: Array, counts: Array
) -> None:
    plans = plan_lines(layers)
    _count_reaching(*rows, _thread_buffer(LINES + 1, BLOCK), plans, layers, outputs, cuts, counts)


def _highest_plainly(
    rows: _BlockedRows, layers: Array, outputs: Array, offsets: Array, counts: Array
) -> None:
    """Every unit keeps a line, which the first output fills and the others only read."""
    (members, width), units = offsets.shape, layers.shape[1]
    first = plan_lines(layers)
    first = np.where(first, first, np.arange(LINES, LINES + units, dtype=np.int32))
    plans = np.stack([first, -np.abs(first)])
    heads = outputs.reshape(members, width, outputs.shape[1] // width)
    scratch = _thread_buffer(LINES + units + 3, BLOCK)
    _count_highest(*rows, scratch, plans, layers, heads, offsets, counts)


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
        lanes = _in_whole_vectors(size)
        for member in range(len(layers)):
            _evaluate(block, layers[member], outputs[member], plans[member], scratch, values, lanes)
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
    return _at_or_above(values, cut, size)


@fast
def _count_highest(
    blocks: Array,
    sizes: Array,
    classes: Array,
    weights: Array,
    scratch: Array,
    plans: Array,
    layers: Array,
    heads: Array,
    offsets: Array,
    counts: Array,
) -> None:
    values, highest, winner, width = scratch[-1], scratch[-2], scratch[-3], offsets.shape[1]
    for number in range(len(blocks)):
        block, lanes = blocks[number], _in_whole_vectors(sizes[number])
        for member in range(len(layers)):
            for row in range(lanes):
                highest[row], winner[row] = _SUNK, 0
            for place in range(width):
                # A linear model has a unit for each output.
                layer = layers[member][0 if heads.shape[2] else place :]
                plan, offset = plans[min(place, 1), member], offsets[member, place]
                _evaluate(block, layer, heads[member, place], plan, scratch, values, lanes)
                for row in range(lanes):
                    value, best = values[row] + offset, highest[row]
                    winner[row] = max(winner[row], _F(place) if value > best else _F(0))
                    highest[row] = max(value, best)
            above = 0.0
            for place in range(width - 1, -1, -1):
                reached = _reaching(winner, np.float32(place), sizes[number], weights, number)
                counts[member, place, classes[number]] += reached - above
                above = reached
