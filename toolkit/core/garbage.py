"""The garbage collector's settings, for the processes that are the toolkit's own."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def collect_garbage_seldom() -> None:
    """Importing the numerical libraries makes half a million objects that never die.

    Searching them for cycles, on the way in and again on the way out, would take a quarter of a
    short command.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
