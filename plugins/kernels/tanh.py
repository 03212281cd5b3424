"""tanh as a ratio of polynomials, which vectorises where the C library's does not."""

import numpy as np

from .compiling import exact, fast

_F = np.float32


@exact
def tanh64(x: float) -> float:
    """Within 1e-14 of tanh.

    It takes a Padé approximant p/q at a sixteenth of the argument, and then doubles the argument
    by tanh(2y) = 2pq / (p² + q²), so that only one division is needed.
    """
    y = min(max(x, -20.0), 20.0) * 0.0625
    square = y * y
    p = y * (10395.0 + square * (1260.0 + square * 21.0))
    q = 10395.0 + square * (4725.0 + square * (210.0 + square))
    p, q = 2.0 * p * q, p * p + q * q
    p, q = 2.0 * p * q, p * p + q * q
    p, q = 2.0 * p * q, p * p + q * q
    return 2.0 * p * q / (p * p + q * q)


@fast
def tanh32(x: np.float32) -> np.float32:
    """Within 1e-6 of tanh. The coefficients make the greatest error up to 8 least."""
    y = min(max(x, _F(-8)), _F(8))
    s = y * y
    p = _F(0.99999936) + s * (_F(0.12913631) + s * (_F(2.938817e-3) + s * _F(1.1310109e-5)))
    q = _F(0.4624673) + s * (_F(2.3763783e-2) + s * (_F(2.3702696e-4) + s * _F(2.4238047e-7)))
    return y * p / (_F(1) + s * q)
