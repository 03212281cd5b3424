"""A new table with observations, read just as a model's training table was."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from toolkit.cases.reading import Cases, read_observations
from toolkit.cases.valid_time import at_valid_time
from toolkit.errors import ToolkitError
from toolkit.estimators.fitted.base import FittedModel
from toolkit.grids.grid import Grid
from toolkit.metrics.fitness import FitnessSpec
from toolkit.preprocessing.predictors import Predictors, open_table
from toolkit.schema.columns import Role
from toolkit.schema.selection import Selection, parsed_options
from toolkit.tables import ReadOptions, Source, Table
from toolkit.tables.gridded import open_grid
from toolkit.targets.forecasts import Request
from toolkit.text import listed


@dataclass(frozen=True, eq=False)
class LaterTable:
    model: FittedModel
    table: Table
    predictors: Predictors
    selection: Selection

    @classmethod
    def read(cls, model: FittedModel, source: Source, options: Mapping[str, object]) -> Self:
        """`options` are those of a command. Any that are not given are as in training."""
        given, reading = parsed_options(options)
        grid = open_grid(source, reading)
        if grid and (sample := grid.sample()) is not grid:
            table, predictors = _read_sample(model, sample, reading)
        else:
            table, predictors = model.read(grid or source, reading, unused_too=True)
        return cls(model, table, predictors, _as_in_training(model, table, given))

    def cases(
        self,
        requests: Sequence[Request] = (),
        fitness: FitnessSpec | None = None,
        require: Sequence[str] = (),
    ) -> Cases:
        """Read them under the model's own score unless another is given, with its requirements."""
        model, (selection, said) = self.model, at_valid_time(self.table, self.selection, requests)
        objective, own = model.objective(), model.target_
        demands = list(dict.fromkeys([*(each.text for each in objective.constraints), *require]))
        is_told = selection.event is not None or selection.classes is not None
        known = None if is_told else (own, model.schema_.with_role("target"))
        windowed = model.provenance_.get("threshold_for") if self.table.grid else None
        score = fitness or windowed or objective.fitness
        cases = read_observations(self.table, selection, score, demands, requests, known)
        if len(cases.target.class_names) != len(own.class_names):
            labels = listed(own.class_labels) or "numbers"
            raise ToolkitError(f"The model forecasts {labels}, unlike {selection.target!r}.")
        data = replace(cases.data, X=self.predictors.frame.iloc[cases.rows])
        notes = list(dict.fromkeys([*cases.notes, *said, *self.predictors.notes]))
        return replace(cases, data=data, notes=notes)


def _read_sample(model: FittedModel, grid: Grid, reading: ReadOptions) -> tuple[Table, Predictors]:
    """A neighbourhood needs its whole field, so the predictors are made before they are sampled."""
    frames = []
    for part in grid.parts():
        frame = model.read(part, reading, unused_too=True)[1].frame
        frames.append(frame[np.isin(part.places.cells, grid.cells)])
    return open_table(model.schema_, grid, reading, ()), Predictors(pd.concat(frames))


def _as_in_training(model: FittedModel, table: Table, given: Selection) -> Selection:
    schema = model.schema_
    if not (target := given.target or model.provenance_.get("target")):
        raise ToolkitError("The model does not know its target's name. Give it with --observed.")

    def column(role: Role) -> str | None:
        found = schema.with_role(role)
        return ",".join(found.made_from) if found and all(map(table.has, found.made_from)) else None

    groups, time, shuffle = given.groups, given.time, given.shuffle
    if schema.lead or schema.lags:
        time, shuffle = column("time"), False
    elif not (groups or time or shuffle):
        groups, shuffle = column("groups"), schema.shuffled
        time = None if groups or shuffle else column("time")
    return replace(
        given,
        target=target,
        weights=given.weights or column("weights"),
        groups=groups,
        time=time,
        shuffle=shuffle,
        station=given.station or column("station"),
        lead=schema.lead or given.lead,
    )
