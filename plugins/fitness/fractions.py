"""Scores of neighbourhoods on a grid."""

from typing import Any

from toolkit import Fractions


def fss(f: Fractions) -> Any:
    """Fractions skill score, on a grid, in squares of `window` cells a side."""
    return 2 * f.products / (f.forecast_squares + f.observed_squares)
