"""Scores of numeric predictions."""

from typing import Any

import numpy as np

from toolkit import Errors


def se(e: Errors) -> Any:
    """Standard error: the root mean squared residual."""
    return np.sqrt(e.mean_square)


def mae(e: Errors) -> Any:
    """Mean absolute error."""
    return e.mean(np.abs(e.residuals))


def mape(e: Errors) -> Any:
    """Mean absolute error as a fraction of the target, over rows where that is not 0."""
    return e.mean(np.abs(e.residuals / e.observed), where=e.observed != 0)
