"""The ways in which kernels are compiled.

A first fit waits for the compiler, so kernels make no arrays: their callers bring the room. Each
kind of array that compiled code makes, and each count of references to one, is more to compile.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
_EVENT = "numba:compile"
_ALWAYS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_REORDERING = {"contract", "reassoc", "nsz", "nnan", "ninf"}


def _compiler(**options: Any) -> Callable[[Any], Any]:
    def compiled(function: Any) -> Any:
        # Numba notices a change to a kernel's own file, but not to those of the kernels that it
        # calls. It names its cache files after the function, so the name covers them all.
        function.__qualname__ += f"_{_DIGEST}"
        try:
            return njit(function, cache=True, **_ALWAYS, **options)
        except RuntimeError:  # no folder is writable, so each process compiles for itself
            return njit(function, **_ALWAYS, **options)

    return compiled


# Each option is stated, as one that is not is taken from whichever caller is compiled first.
exact = _compiler(_nrt=False, fastmath=False)
"""Plain IEEE arithmetic: equal rows get equal values, whatever their position or the machine."""

fast = _compiler(_nrt=False, fastmath=_REORDERING)
"""Sums may be reordered for SIMD. The order is fixed when compiling, so results still repeat."""

allocating = _compiler(_nrt=True, fastmath=False)
"""`exact`, for a kernel that has to make arrays."""

part: Callable[[Any], Any] = njit(inline="always")
"""Written into each kernel that calls it, so it is compiled once there, with that arithmetic."""


class _FirstCompiling(event.Listener):
    def __init__(self, act: Callable[[], None]) -> None:
        self._waiting = [act]

    def on_start(self, started: event.Event) -> None:
        if self._waiting and _DIGEST in started.data["dispatcher"].py_func.__qualname__:
            self._waiting.pop()()

    def on_end(self, ended: event.Event) -> None:
        pass


def on_first_compiling(act: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within the block, `act` once if a kernel is not in the cache."""
    block: AbstractContextManager[Any] = event.install_listener(_EVENT, _FirstCompiling(act))
    return block


def _announce() -> None:
    logging.getLogger("toolkit").info("Compiling kernels, which later runs will reuse.")


event.register(_EVENT, _FirstCompiling(_announce))
