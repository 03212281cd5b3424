"""`--increasing` and `--decreasing`: the predictors with which a forecast may go only one way."""

from collections.abc import Sequence
from dataclasses import replace

from toolkit.errors import ToolkitError
from toolkit.schema.columns import Column
from toolkit.schema.inference import refuse_doubtful
from toolkit.schema.selection import Selection, find_all
from toolkit.tables import Table


def with_directions(table: Table, selection: Selection, columns: Sequence[Column]) -> list[Column]:
    """Give the predictors the directions that the user has stated."""
    rising, falling = find_all(table, selection.increasing), find_all(table, selection.decreasing)
    if both := [name for name in rising if name in falling]:
        raise ToolkitError(f"{both[0]!r} cannot be both --increasing and --decreasing.")
    found = {each.name: each for each in columns}
    for name in [*rising, *falling]:
        column = found.get(name)
        if not (column and column.is_numeric and column.roles == ("predictor",)):
            raise ToolkitError(
                f"{name!r} cannot have a direction, which is for a predictor that holds numbers "
                "and is neither the baseline nor an ensemble's member."
            )
        refuse_doubtful(table, column)
        # Without a flag for its outliers, which could turn the forecast back.
        found[name] = replace(column, direction=1 if name in rising else -1, outliers=())
    return list(found.values())
