"""The finished fits, by cell of the paper's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from toolkit import Array, Dataset, State
from toolkit.experiment import Fold, pooled

from .method import TWO_STAGE

Cell = tuple[int, str]
"""Hidden units, and a score."""


@dataclass(frozen=True, eq=False)
class Study:
    data: Dataset
    folds: Sequence[Fold]
    sizes: Sequence[int]
    scores: Sequence[str]
    direct: str
    fits: Sequence[State]

    @property
    def cells(self) -> list[Cell]:
        return list(product(self.sizes, self.scores))

    @property
    def methods(self) -> tuple[str, str]:
        return self.direct, TWO_STAGE

    @property
    def starts(self) -> int:
        return len({fit["start"] for fit in self.fits})

    def on_all_rows(self, cell: Cell, method: str) -> list[State]:
        return [fit for fit in self._of(cell, method) if fit["fold"] is None]

    def held_out(self, cell: Cell, method: str) -> Array:
        """A row of pooled held-out forecasts for each start."""
        fits = [fit for fit in self._of(cell, method) if fit["fold"] is not None]
        starts = sorted({fit["start"] for fit in fits})
        by_start = [[fit["forecast"] for fit in fits if fit["start"] == start] for start in starts]
        return np.array([pooled(self.data, self.folds, forecasts) for forecasts in by_start])

    def _of(self, cell: Cell, method: str) -> list[State]:
        wanted = (*cell, method)
        return [f for f in self.fits if (f["hidden"], f["fitness"], f["optimizer"]) == wanted]
