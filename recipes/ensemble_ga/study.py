"""The finished splits, by data set and kind of member."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from toolkit import Array, Dataset, State
from toolkit.experiment import Estimate, over_repeated_splits

from .method import OLS

Cell = tuple[str, str]
"""A data set's name, and a model."""


class Study:
    def __init__(
        self,
        datasets: Sequence[Dataset],
        models: Sequence[str],
        weightings: Sequence[str],
        splits: Sequence[State],
    ) -> None:
        self.datasets, self.models, self.weightings = datasets, models, weightings
        self.names = [dataset.name for dataset in datasets]
        self.cells: list[Cell] = list(product(self.names, models))
        self._splits: dict[Cell, list[State]] = defaultdict(list)
        for split in splits:
            self._splits[split["dataset"], split["model"]].append(split)
        self.repeats = len(self._splits[self.cells[0]])

    def values(self, measure: str, cell: Cell, weighting: str) -> Array:
        """ "rse", "mae" or the sorted "weights", for each split."""
        place = 0 if cell[1] == OLS else self.weightings.index(weighting)
        return np.array([split[measure][place] for split in self._splits[cell]])

    def mean(self, measure: str, cell: Cell, weighting: str) -> float:
        return float(self.values(measure, cell, weighting).mean())

    def ols(self, measure: str, name: str) -> float:
        return self.mean(measure, (name, OLS), "")

    def ratio(self, measure: str, cell: Cell, weighting: str, reference: float) -> float:
        """How far a mean is above a reference, as a fraction of it."""
        return self.mean(measure, cell, weighting) / reference - 1 if reference else np.nan

    def mae_difference(self, cell: Cell, weighting: str, other: str) -> Estimate:
        """Paired by split, against another weighting or against `OLS`."""
        theirs = self.values("mae", (cell[0], OLS) if other == OLS else cell, other)
        share = float(np.mean([split["held_out_share"] for split in self._splits[cell]]))
        return over_repeated_splits(self.values("mae", cell, weighting) - theirs, share)
