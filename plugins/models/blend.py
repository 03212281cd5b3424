"""A weighted mean of columns that are other models' predictions."""

from dataclasses import dataclass

from toolkit import WeightedMean


@dataclass(frozen=True)
class Blend(WeightedMean):
    """Weights the columns, which are predictions. Weights are non-negative and sum to one."""

    name = "blend"
