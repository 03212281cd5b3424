"""Finds the hidden units that members have in common, so that each is worked out once.

A child differs from a parent in a gene or two, so most units of a generation are copies.
"""

import numpy as np

from toolkit import Array

from .compiling import exact

LINES = 64
"""How many units' activities are held. The first line is for those that nobody shares."""
_SLOT_BITS = 11
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def plan(layers: Array) -> Array:
    """A line for each unit of each member: negative, where an earlier unit has filled it."""
    units = layers.view(np.uint32).reshape(-1, layers.shape[2])
    lines = np.zeros(len(units), np.int32)
    _match(units, np.zeros(1 << _SLOT_BITS, np.int32), lines)
    return lines.reshape(layers.shape[:2])


@exact
def _match(units: Array, slots: Array, lines: Array) -> None:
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
