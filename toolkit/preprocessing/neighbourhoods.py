"""Predictors on a grid: their statistics in the window around each cell, and their units."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.grids.grid import CELL
from toolkit.grids.units import are_same
from toolkit.rules import Comparison
from toolkit.schema.columns import Column, Schema
from toolkit.schema.reading import Cells
from toolkit.tables import Table
from toolkit.text import listed

_SAME_SPACING = 0.2  # parts of one projected grid differ a little in degrees


def window_columns(
    source: Column, windows: Sequence[int], event: Comparison | None
) -> Iterator[Column]:
    """Describe the mean and the maximum in each window, and the share that passes `event`."""
    statistics = {"mean": "mean", "max": "max"} | ({f"share {event}": str(event)} if event else {})
    for window in windows:
        for words, statistic in statistics.items() if window > 1 else ():
            plain = Column(f"{source.name} {words} in {window}", source=source.name)
            yield replace(plain, window=window, statistic=statistic)


def in_window(table: Table, schema: Schema, column: Column, source: Cells) -> Array:
    """Make a predictor from its source's values around each cell."""
    grid = table.grid
    if not grid or len(grid.space.dims) < 2:
        raise ToolkitError(f"The model reads neighbourhoods, and {table.name} is no grid.")
    theirs, ours = grid.space.spacing, schema.spacing
    if theirs and ours and not math.isclose(theirs, ours, rel_tol=_SAME_SPACING):
        raise ToolkitError(
            f"The cells of {table.name} are {theirs:.3g} apart, and those that the model's windows "
            f"count were {ours:.3g} apart. Regrid it first."
        )
    return grid.places.statistic(np.asarray(source), column.window, column.statistic or "")


def note_windows(schema: Schema) -> list[str]:
    made = [each for each in schema.predictors if each.window]
    if not made:
        return []
    sources, windows, statistics = (
        dict.fromkeys(getattr(each, key) for each in made)
        for key in ("source", "window", "statistic")
    )
    kinds = ", ".join(each if each.isalpha() else f"share {each}" for each in statistics)
    return [f"Also the {kinds} of {listed(sources, 20)} in windows of {listed(windows)} cells."]


def refuse_other_grid(table: Table, schema: Schema, needed: Collection[str]) -> None:
    """Hold a later grid to the cells and units of training."""
    if not table.grid:
        return
    if schema.lead or schema.lags:
        raise ToolkitError(f"The model follows rows in time, and {table.name} is a grid.")
    if CELL in needed and not table.has(CELL):
        raise ToolkitError(
            f"The model learned each cell of its training grid, and {table.name} is another grid. "
            f"Crop it to those cells, or fit with --drop {CELL}."
        )
    sources = {schema[name].source or name for name in needed}
    for column in schema:
        if (column.name in sources or "target" in column.roles) and table.has(column.name):
            unit = table.grid.units(name := table.find(column.name))
            if not are_same(unit, column.stated_unit):
                raise ToolkitError(
                    f"{table.name}: {name!r} is in {unit!r}, and in training it was in "
                    f"{column.stated_unit!r}. Convert it or, if they are one unit, give --units "
                    f"'{name}={column.stated_unit}'."
                )
