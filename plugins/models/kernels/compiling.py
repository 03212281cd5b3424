"""The two ways in which kernels are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def _compiler(**options: Any) -> Callable[[Any], Any]:
    def compiled(function: Any) -> Any:
        # Numba notices a change to a kernel's own file, but not to those of the kernels that it
        # calls. It names its cache files after the function, so the name covers them all.
        function.__qualname__ += f"_{_DIGEST}"
        try:
            return njit(function, cache=True, nogil=True, error_model="numpy", **options)
        except RuntimeError:  # no folder is writable, so each process compiles for itself
            return njit(function, nogil=True, error_model="numpy", **options)

    return compiled


exact = _compiler()
"""Plain IEEE arithmetic: equal rows get equal values, whatever their position or the machine."""

fast = _compiler(fastmath={"contract", "reassoc", "nsz", "nnan", "ninf"})
"""Sums may be reordered for SIMD. The order is fixed when compiling, so results still repeat."""
