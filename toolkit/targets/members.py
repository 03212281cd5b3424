"""A user's list of columns, such as an ensemble's members, as one array."""

import numpy as np

from toolkit.arrays import Array
from toolkit.schema.codes import note_codes
from toolkit.schema.outcomes import Outcomes
from toolkit.tables import Table
from toolkit.targets.forecasts import Request


def read_members(table: Table, request: Request) -> tuple[Array, list[str]]:
    """Give rows by columns, and notes on any missing codes. A column may be empty."""
    filled = [name for name in request.columns if table.kind(name) != "empty"] or request.columns
    read = {name: Outcomes.read(table, name) for name in filled}
    for name in (name for name, column in read.items() if column.words is not None):
        table.numbers(name)  # which names the first word
    nothing = np.full(len(table), np.nan)
    values = [read[name].values if name in read else nothing for name in request.columns]
    return np.column_stack(values), note_codes({n: each.codes for n, each in read.items()})


def ensemble_mean(members: Array) -> Array:
    """Average the members that each row has. With none, it is NaN."""
    return np.asarray(np.ma.masked_invalid(members).mean(axis=1).filled(np.nan))
