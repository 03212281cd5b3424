"""What each level of a category says about the target, learned so that no row sees its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from toolkit.arrays import Array

_FOLDS = 5
_SWEEPS = 4
_PENALTY = 10.0


@dataclass(frozen=True, eq=False)
class Effects:
    """Features that read the target. A fold refits them on its own training rows."""

    codes: Array
    """Columns by rows: each row's level."""
    sizes: Sequence[int]
    outcomes: Array
    """Rows by one or more numbers that stand for the target, standardised."""
    others: Array
    """The other features, which explain what they can before any level does."""
    weights: Array
    units: Array
    """Rows of one unit never inform each other."""
    places: Array
    """The features that they fill, column by column."""
    scales: Array

    def take(self, rows: Array) -> Self:
        by_row = {
            key: getattr(self, key)[rows] for key in ("outcomes", "others", "weights", "units")
        }
        return replace(self, codes=self.codes[:, rows], **by_row)

    def tables(self) -> list[Array]:
        """For each column, levels by outcomes. A level with no rows gets zeros."""
        weighted = self.others.T * self.weights
        ridge = weighted @ self.others + _PENALTY * np.eye(len(weighted))
        left = self.outcomes - self.others @ np.linalg.solve(ridge, weighted @ self.outcomes)
        by_outcome = [self._fitted(outcome) for outcome in left.T]
        return [np.column_stack(each) for each in zip(*by_outcome, strict=True)]

    def looked_up(self, tables: Sequence[Array]) -> Array:
        found = [table[codes] for table, codes in zip(tables, self.codes, strict=True)]
        return np.asarray(np.hstack(found) * self.scales)

    def out_of_fold(self) -> Array:
        units = np.unique(self.units, return_inverse=True)[1]
        folds = (np.random.default_rng(0).permutation(units.max() + 1) % _FOLDS)[units]
        features = np.zeros((len(folds), len(self.places)))
        for fold in np.unique(folds):
            tables = self.take(np.flatnonzero(folds != fold)).tables()
            features[folds == fold] = self.take(np.flatnonzero(folds == fold)).looked_up(tables)
        return features

    def _fitted(self, outcome: Array) -> list[Array]:
        """Random effects, by backfitting. Units get one too: a wet day is no station's doing."""
        factors = list(zip(self.codes, self.sizes, strict=True))
        if not self.weights.any():
            return [np.zeros(size) for _, size in factors]
        distinct, units = np.unique(self.units, return_inverse=True)
        if len(distinct) < len(units) / 3:
            factors.append((units, len(distinct)))
        residuals = outcome - np.average(outcome, weights=self.weights)
        effects = [np.zeros(size) for _, size in factors]
        for _ in range(_SWEEPS if len(factors) > 1 else 1):
            for number in np.argsort([size for _, size in factors], kind="stable"):
                codes, size = factors[number]
                residuals += effects[number][codes]
                effects[number] = _shrunken_means(codes, size, residuals, self.weights)
                residuals -= effects[number][codes]
        return effects[: len(self.codes)]


def _shrunken_means(codes: Array, size: int, values: Array, weights: Array) -> Array:
    """Each is drawn toward zero as far as the analysis of variance says that it is noise."""
    masses, totals = np.bincount(codes, weights, size), np.bincount(codes, weights * values, size)
    used, whole = np.count_nonzero(masses), masses.sum()
    among = float((totals[masses > 0] ** 2 / masses[masses > 0]).sum())
    squares = float(weights @ values**2)
    if used < 2 or not squares or whole - used < 1:
        return np.zeros(size)
    noise = max(squares - among, 1e-9 * squares) / (whole - used)
    signal = (among - (used - 1) * noise) / (whole - masses @ masses / whole)
    return np.asarray(totals / (masses + noise / max(signal, 1e-4 * noise)))
