"""Scores of neighbourhoods on a grid."""

from toolkit import Fractions, Value


def fss(f: Fractions) -> Value:
    """Fractions skill score, on a grid, in squares of `window` cells a side."""
    return 2 * f.products / (f.forecast_squares + f.observed_squares)
