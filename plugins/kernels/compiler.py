"""The decorators that compile kernels with Numba.

A first fit waits for the compiler, so kernels make no arrays: their callers pass in buffers. Each
kind of array that compiled code makes, and each count of references to one, is more to compile.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
_ALWAYS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_REORDERING = {"contract", "reassoc", "nsz", "nnan", "ninf"}


class _OptionalCache(FunctionCache):
    """Numba's cache, where a full disk or a damaged file costs only the time to compile."""

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):  # this reads the index too, which a full disk leaves damaged
            super().save_overload(signature, compiled)


class _Compiler:
    def __init__(self, **options: object) -> None:
        self._options: dict[str, Any] = _ALWAYS | options

    def __call__(self, function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
        # Numba notices a change to a kernel's own file, but not to those of the kernels that it
        # calls. It names its cache files after the function, so the name covers them all.
        function.__qualname__ += f"_{_DIGEST}"
        kernel = njit(function, **self._options)
        with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
            kernel._cache = _OptionalCache(function)  # type: ignore[attr-defined]
        return kernel


# Each option is stated, as one that is not is taken from whichever caller is compiled first.
exact = _Compiler(_nrt=False, fastmath=False)
"""Plain IEEE arithmetic: equal rows get equal values, whatever their position or the machine."""

fast = _Compiler(_nrt=False, fastmath=_REORDERING)
"""Sums may be reordered for SIMD. The order is fixed when compiling, so results still repeat."""

allocating = _Compiler(_nrt=True, fastmath=False)
"""`exact`, for a kernel that has to make arrays."""

inlined = njit(inline="always")
"""Written into each kernel that calls it, so it is compiled once there, with that arithmetic."""


class _Announcer(event.Listener):
    """Tells the user, once, why a first run is slow."""

    has_announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_announced and _DIGEST in started.data["dispatcher"].py_func.__qualname__:
            self.has_announced = True
            logging.getLogger("toolkit").info("Compiling kernels, which later runs will reuse.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
