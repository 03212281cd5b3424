"""How a kind of target is read from columns. The defaults are those of a number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.models.folds import Fold
from toolkit.core.models.model import Decision
from toolkit.core.models.target import TargetTraining
from toolkit.core.text import Comparison, counted
from toolkit.data.forecast_column import ForecastColumn
from toolkit.data.forecasts import (
    Forecast,
    Issued,
    Observed,
    Requested,
    ensemble_mean,
)
from toolkit.data.outcomes import Label, Outcomes
from toolkit.data.selection import Selection
from toolkit.data.units import are_same

_UNITS_OF_PROBABILITIES = ("1", "%", "percent", "fraction")


@dataclass(frozen=True)
class TargetReading(TargetTraining):
    """The part of `toolkit.Target` that reads observations and existing forecasts."""

    default_regression: ClassVar[str | None] = None
    """The simple model that corrects a baseline. Without one, a baseline is just a predictor."""

    # Observations

    def for_column(
        self, column: Outcomes, selection: Selection, forecasts: Sequence[Outcomes] = ()
    ) -> "TargetReading":
        """Check a user's column, and give the target with whatever it takes from that."""
        if selection.event is not None:
            raise ToolkitError("--event needs a table score such as csi, not an error score.")
        if selection.classes is not None:
            raise ToolkitError(
                "--classes needs a score of classes such as hss, not an error score."
            )
        return self

    def encode(self, column: Outcomes) -> Array:
        """Turn a column into the numbers that models and scores get. NaN is missing."""
        if column.words is not None:
            raise ToolkitError(f"An error score needs numbers, and {column.name!r} holds text.")
        return column.values

    def describe(self, name: str, y: Array) -> list[str]:
        """Say how the column `name` was understood."""
        return [f"The target is {name!r}, a {self.name}, in {counted(len(y), 'row')}."]

    def refuse_too_few(self, y: Array, fewest: int) -> None:
        if len(y) < fewest:
            raise ToolkitError(f"Too few rows to fit: {len(y)}, and {fewest} is the least.")

    @property
    def class_labels(self) -> tuple[Label, ...]:
        """What a model predicts for each class, if there are classes."""
        return ()

    def facts(self, y: Array) -> dict[str, object]:
        """Describe the observations, for `--json`."""
        return {}

    # Columns of existing forecasts

    def needed(self, column: ForecastColumn, cells: Sequence[Outcomes]) -> list[Outcomes]:
        """From a forecast's columns, give what a row must have to be scored."""
        if column.is_list:
            raise ToolkitError(
                f"{column.name!r} is several columns, which is for the probabilities of three or "
                "more classes, or for a distribution. Give one column, name the classes with "
                "--classes, or give --fitness crps."
            )
        return list(cells)

    def read_forecasts(
        self, observed: Observed, requested: Requested, folds: Sequence[Fold] = ()
    ) -> list[Forecast]:
        """Settle how the user's columns are read. With `folds`, any fitting is out of fold."""
        requested.refuse_event_options(f"{observed.objective.fitness.name} scores numbers")
        forecasts = []
        for declared in requested.columns:
            column = ForecastColumn(declared.name, declared.columns, "quantity")
            forecast = self.apply(column, [observed.forecasts[column.key]])
            forecasts.append(replace(forecast, column=column))
        return forecasts

    def apply(
        self, column: ForecastColumn, cells: Sequence[Outcomes], decision: Decision | None = None
    ) -> Forecast:
        """Read any rows of a forecast as `read_forecasts` settled it, and infer nothing."""
        members = [self.encode(member) for member in cells]
        if len(members) == 1:
            return Forecast(column.name, members[0])
        return Forecast(column.name, ensemble_mean(np.column_stack(members)))

    def issued(self, baseline: ForecastColumn, numbers: Array) -> Issued:
        """Read a baseline's columns, for a kind that has a `default_regression`."""
        raise NotImplementedError

    def certain(self, name: str, y: Array) -> Forecast:
        """Make the forecast that just these outcomes will happen."""
        return Forecast(name, y)

    def refuse_other_units(
        self, forecast: ForecastColumn, unit: str | None, observed: str, observed_unit: str | None
    ) -> None:
        """A forecast must be in the observations' units, unless it is a class's probability."""
        is_probability = forecast.form == "probability" or unit in _UNITS_OF_PROBABILITIES
        if are_same(observed_unit, unit) or (self.has_decision and is_probability):
            return
        index = ", or the forecast is an index to be cut" if self.has_decision else ""
        raise ToolkitError(
            f"{forecast.name!r} is in {unit!r}, and {observed!r} in {observed_unit!r}. Convert one "
            f"of them. If they are one unit{index}, give --units '{observed}={unit}'."
        )

    @property
    def comparison(self) -> Comparison | None:
        """The one inequality that makes an event of a measurement, if there is one."""
        return None
