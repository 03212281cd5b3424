"""What a schema keeps about the forecast in use: how it is read, and its last errors."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Form = Literal["quantity", "probability", "classes", "index"]


@dataclass(frozen=True)
class Baseline:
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


@dataclass(frozen=True, eq=False)
class PastErrors:
    """A baseline's errors, in order of station and then of time."""

    stations: np.ndarray
    """Each error's station, as text."""
    seconds: np.ndarray
    errors: np.ndarray
    forecasts: np.ndarray
    largest: float
    """The size of the largest error in training. A later one counts as no larger."""
    constant: float
    """What stands in for a baseline that is not in the observations' units."""
