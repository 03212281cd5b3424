"""The one specification of an existing forecast, by which any rows of it are read."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from toolkit.core.arrays import Array

Form = Literal["quantity", "probability", "classes", "index"]


@dataclass(frozen=True)
class ForecastColumn:
    """How the columns of an existing forecast are read, as was decided in training."""

    name: str
    columns: tuple[str, ...]
    form: Form = "quantity"
    """Whether it holds values like those observed, probabilities, labels, or any other number."""
    levels: tuple[float, ...] = ()
    """Of columns that are quantiles."""
    rule: str | None = None
    """Where it forecasts the event, as in ">=1"."""
    direction: int = 1
    """-1 if it is low values that forecast the event."""
    whole: float = 1.0
    """100 for percentages."""
    classes: dict[str, float] = field(default_factory=dict)
    """The number of the class that each of its labels forecasts."""

    @property
    def is_ensemble(self) -> bool:
        return len(self.columns) > 1 and self.form == "quantity" and not self.levels

    def is_lacking(self, numbers: Array) -> Array:
        """Mark the rows that have no forecast. Of an ensemble, one member will do."""
        missing = np.isnan(numbers)
        return np.asarray(missing.all(axis=1) if self.is_ensemble else missing.any(axis=1))
