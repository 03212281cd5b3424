"""The columns of the forecast in use, as the numbers that it issued."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pandas as pd

from toolkit.arrays import Array, State
from toolkit.preprocessing.encoding import Encoder, category_codes
from toolkit.schema.baseline import Baseline


@dataclass(frozen=True)
class AsIssued(Encoder):
    """The baseline in its own units. A row that lacks it gets the training medians."""

    kind = "as issued"

    baseline: Baseline
    medians: list[float]

    @classmethod
    def learn(cls, baseline: Baseline, frame: pd.DataFrame) -> Self:
        medians = pd.DataFrame(baseline_numbers(baseline, frame)).quantile(interpolation="lower")
        return cls(baseline.name, baseline, medians.tolist())

    @property
    def features(self) -> list[str]:
        return [f"{name} as issued" for name in self.baseline.columns]

    @property
    def columns(self) -> list[str]:
        return list(self.baseline.columns)

    def stored(self) -> State:
        return {"kind": self.kind, **asdict(self)}

    def write(self, frame: pd.DataFrame, features: Array) -> None:
        features[:] = baseline_numbers(self.baseline, frame)
        features[is_lacking(self.baseline, features)] = self.medians


def baseline_numbers(baseline: Baseline, frame: pd.DataFrame) -> Array:
    """Give rows by the baseline's columns, with a label as its class's number."""
    if baseline.form != "classes":
        return np.asarray(frame[list(baseline.columns)].to_numpy(np.float64) / baseline.whole)
    codes, labels = category_codes(frame[baseline.columns[0]])
    return np.array([baseline.classes.get(label, np.nan) for label in labels])[codes, np.newaxis]


def is_lacking(baseline: Baseline, numbers: Array) -> Array:
    """Mark the rows that have no forecast. Of an ensemble, one member will do."""
    missing = np.isnan(numbers)
    return np.asarray(missing.all(axis=1) if baseline.is_ensemble else missing.any(axis=1))
