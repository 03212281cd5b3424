"""The user's simulation: what it is given, where it runs, and the checks on what it returns."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toolkit.arrays import Array, unmasked
from toolkit.calibration.periods import Timeline
from toolkit.errors import ToolkitError
from toolkit.optimization.programs import Program
from toolkit.optimization.workers import Workers
from toolkit.runs.pools import Aborted
from toolkit.schema.codes import note_codes
from toolkit.schema.inference import describe
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.reading import read_column
from toolkit.search.space import Params
from toolkit.search.trials import trial_number
from toolkit.tables import Source, Table, read_table
from toolkit.tables.pieces import Piece
from toolkit.tables.sources import ArrowFrame
from toolkit.text import listed

Simulate = Callable[[Params, pd.DataFrame], ArrayLike] | Program[Array]


class NoValueError(ToolkitError):
    """The simulation has no value for a row that is scored."""


def as_frame(source: Source, table: Table, observed: Outcomes) -> tuple[pd.DataFrame, list[str]]:
    """Give the user's own data frame, or a file's columns in their types. Also give notes."""
    if isinstance(source, pd.DataFrame | ArrowFrame):
        return source, []
    columns: dict[str, object] = {}
    codes, notes = {}, []
    for name in table.distinct_columns:
        try:
            if name == observed.name:
                columns[name] = observed.values
            else:
                columns[name], codes[name] = read_column(table, describe(table, name))
        except ToolkitError as error:  # the simulation may not need this column
            columns[name] = table.labels(name)
            notes.append(f"The simulation gets {name!r} as text. {error}")
    return pd.DataFrame(columns), notes + note_codes(codes)


def read_series(column: str | None, path: Path) -> Array:
    """Read a column of the table that a program wrote. Its only column needs no name."""
    table = read_table(Piece(path.name, path.read_bytes()))
    if column is None and len(table.columns) > 1:
        raise ToolkitError(f"{path.name} has {listed(table.columns)}. Name one with `simulated`.")
    return table.numbers(column or table.columns[0])


@dataclass(frozen=True, eq=False)
class Simulation:
    """From parameters to one number for each row of the whole record."""

    simulate: Simulate
    frame: pd.DataFrame
    timeline: Timeline
    scored: Array
    """The rows that must have a value."""

    def __call__(self, params: Params) -> Array:
        returned: ArrayLike
        if isinstance(self.simulate, Program):
            returned = self.simulate(params)
        else:  # a shallow copy, so that one run's edits do not reach the next
            frame = self.frame.copy(deep=False) if hasattr(self.frame, "copy") else self.frame
            returned = self.simulate(params, frame)
        values = self._one_for_each_row(returned)
        if not (is_finite := np.isfinite(values[self.scored])).all():
            row = self.scored[is_finite.argmin()]
            raise NoValueError(
                f"The simulation gave {values[row]} at {self.timeline.text(row)}. Look for a "
                "missing input, or for parameters that make it unstable."
            )
        return values

    def _one_for_each_row(self, returned: ArrayLike) -> Array:
        rows = len(self.timeline.times)
        try:
            values = np.array(unmasked(returned), np.float64)
            if values.shape in ((rows,), (rows, 1)):
                return values.ravel()
            given = f"{len(values):,} values" if values.ndim == 1 else f"the shape {values.shape}"
        except (TypeError, ValueError):
            given = f"a {type(returned).__name__} that is not all numbers"
        raise ToolkitError(
            f"The simulation must return one value for each of the table's {rows:,} rows, the "
            f"warm-up included, and gave {'None' if returned is None else given}."
        )

    def for_stage(self, stage: str) -> Self:
        """Give an outside program's trials their own folder, as each stage counts them from 0."""
        if not isinstance(self.simulate, Program):
            return self
        folder = self.simulate.trials.with_name(f"{self.simulate.trials.name}-{stage}")
        return replace(self, simulate=replace(self.simulate, trials=folder))

    def run_once(self, params: Params, workers: Workers) -> Array:
        """Simulate one point, for its whole series, where the search's trials would be made."""
        if not (pool := replace(workers, n_jobs=1).pool(self._as_only_trial)):
            return self._as_only_trial(params)
        with closing(pool):
            ((_, outcome),) = pool.map([params])
        if isinstance(outcome, Aborted):
            raise NoValueError(outcome.reason)
        return outcome

    def _as_only_trial(self, params: Params) -> Array:
        trial_number.set(0)
        return self(params)
