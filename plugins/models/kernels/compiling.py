"""The two ways in which kernels are compiled."""

from numba import njit

exact = njit(cache=True, nogil=True, error_model="numpy")
"""Plain IEEE arithmetic: equal rows get equal values, whatever their position or the machine."""

fast = njit(
    cache=True,
    nogil=True,
    error_model="numpy",
    fastmath={"contract", "reassoc", "nsz", "nnan", "ninf"},
)
"""Sums may be reordered for SIMD. The order is fixed when compiling, so results still repeat."""
