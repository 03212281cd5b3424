"""What a grid's maps show: one field beside its observation, and each cell's errors."""

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.data.datasets import Dataset
from toolkit.data.forecasts import Forecast
from toolkit.data.grids.grid import Grid
from toolkit.reports.maps import Panel, map_chart
from toolkit.reports.report import Chart
from toolkit.verification.target import TargetVerification


class Maps:
    """It is given the rows a few whole fields at a time, and keeps only sums by cell."""

    def __init__(self, grid: Grid, target: TargetVerification) -> None:
        self._grid, self._target = grid, target
        self._size = grid.space.size
        self._counts, self._errors, self._sizes = (np.zeros(self._size) for _ in range(3))
        self._observed = self._weight = 0.0
        self._most, self._field, self._example = -np.inf, 0, np.empty((2, 0))
        self._shows_chances = False

    @property
    def mean_observed(self) -> float:
        """For an event, its base rate."""
        return self._observed / self._weight

    def add(self, data: Dataset, forecast: Forecast) -> None:
        assert data.places
        y, cells, fields = data.y.astype(float), data.places.cells, data.places.fields
        point = forecast.scored.astype(float)
        if forecast.layout:
            point = forecast.layout.at(forecast.scored, np.array([0.5]))[:, 0]
        errors = self._target.difference(point, y)
        self._counts += np.bincount(cells, minlength=self._size)
        self._errors += np.bincount(cells, errors, self._size)
        sizes = self._target.error_sizes(errors)
        self._sizes += np.bincount(cells, sizes, self._size)
        weights = np.ones(len(y)) if data.weights is None else data.weights
        self._observed, self._weight = self._observed + weights @ y, self._weight + weights.sum()

        observed = pd.Series(y).groupby(fields).mean()
        if observed.max() > self._most:
            self._most, self._field = observed.max(), observed.idxmax()
            self._shows_chances = np.ndim(forecast.probabilities) == 1  # type: ignore[arg-type]
            shown = forecast.probabilities if self._shows_chances else point
            rows = fields == self._field
            self._example = np.full((2, self._size), np.nan)
            self._example[:, cells[rows]] = np.asarray(shown)[rows], y[rows]

    def charts(self, forecast: Forecast, observed: str) -> list[Chart]:
        if len(self._grid.space.dims) < 2:
            return []
        unit = self._target.field_unit(self._grid.units(observed) or "")
        return [self._example_chart(forecast, unit), self._error_chart(forecast, unit)]

    def _example_chart(self, forecast: Forecast, unit: str) -> Chart:
        form = "median" if forecast.layout else "forecast"
        if self._shows_chances:
            form = "probability"
        forecasts, observations = self._example
        panels = [
            Panel(f"{forecast.name}: {form}", forecasts, unit),
            Panel("observed", observations, unit),
        ]
        field = self._grid.label(self._field) or "the only one"
        if len(self._target.class_names) == 2:
            labels = []
            note = f"The field with the most events: {field}. Grey is missing. 1 is the event."
        else:
            labels = [str(label) for label in self._target.class_labels]
            note = f"The field with the highest mean observation: {field}. Grey is missing."
        axes = self._axes()
        return map_chart("example_field", "An example field", panels, axes, note, True, labels)

    def _error_chart(self, forecast: Forecast, unit: str) -> Chart:
        with np.errstate(invalid="ignore"):
            errors, sizes = self._errors / self._counts, self._sizes / self._counts
        panels = self._target.error_panels(errors, sizes, unit)
        by_median = ", by its median" if forecast.layout else ""
        note = f"Of {forecast.name}{by_median}, over all fields."
        return map_chart("error_map", "Errors by cell", panels, self._axes(), note)

    def _axes(self) -> dict[str, Array]:
        """The coordinate up the map, and the one across it."""
        space = self._grid.space
        for roles in (("latitude", "longitude"), ("y", "x")):
            up, across = space.axis(roles[0]), space.axis(roles[1])
            if up is not None and across is not None and np.isfinite(up + across).all():
                across = np.unwrap(across, period=360) if "longitude" in roles else across
                names = (space.names[role] for role in roles)
                return dict(zip(names, np.broadcast_arrays(up, across), strict=True))
        return dict(zip(map(str, space.dims), np.indices(space.shape), strict=True))
