"""`predict`: a model's forecasts for a table, as the command writes them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from toolkit.cases.forecasts import forecast_table
from toolkit.cases.selection import Selection
from toolkit.errors import ToolkitError
from toolkit.estimators.saving import opened
from toolkit.verification.opening import parsed_options


def predict(
    model: Any,
    table: Any,
    *,
    probability: bool = False,
    quantiles: Sequence[float] = (),
    exceeds: Sequence[float] = (),
    allow_far: bool = False,
    drivers: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """The rows of a data frame or a file, with the forecasts of a fitted model or a model file.

    The table is read as in training, and any lags are made from its earlier rows. `options` are
    those for files, such as `missing`. The command's notes are in the result's `attrs["notes"]`.
    """
    selection, reading = parsed_options(options)
    if selection != Selection():
        raise ToolkitError("The model knows its columns and its lead: give only options for files.")
    found = forecast_table(
        opened(model),
        table,
        reading,
        probability=probability,
        quantiles=quantiles,
        exceeds=exceeds,
        allow_far=allow_far,
        drivers=drivers,
    )
    rows = found.rows()
    if isinstance(table, pd.DataFrame):  # which keeps its own index and types
        rows = table.assign(**{name: rows[name].array for name in found.names().values()})
    rows.attrs["notes"] = found.notes
    return rows
