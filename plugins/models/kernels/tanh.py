"""tanh as a ratio of polynomials, which vectorises where the C library's does not.

Both versions take a Padé approximant p/q of tanh at a fraction of the argument, and then double
the argument by tanh(2y) = 2pq / (p² + q²), so that only one division is needed.
"""

import numpy as np

from .compiling import exact, fast

_F = np.float32


@exact
def tanh64(x: float) -> float:
    """Within 1e-14 of tanh."""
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
    """Within 1e-6 of tanh."""
    y = min(max(x, _F(-9)), _F(9)) * _F(0.25)
    square = y * y
    p = y * (_F(105) + square * _F(10))
    q = _F(105) + square * (_F(45) + square)
    p, q = (p + p) * q, p * p + q * q
    return (p + p) * q / (p * p + q * q)
