"""A column that gives each time and station several rows, as leads, members and models do.

Its name may be any, so it is known by its pattern.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from toolkit.core.errors import ToolkitError
from toolkit.core.text import caseless
from toolkit.data.files.cells import names_member
from toolkit.data.files.table import Table
from toolkit.data.leads import names_start, refuse_unnamed_start, refuse_unread_times
from toolkit.data.schema import Schema
from toolkit.data.selection import Selection, find_all
from toolkit.data.times import lead_labels, naive_times

_SAMPLED_TIMES = 30
_FEWEST_CROSSINGS = 0.6  # of all the pairs of a case and a value


def refuse_unknown_leads(table: Table, schema: Schema, selection: Selection) -> None:
    """A delay alone would let a longer lead use observations from after its start."""
    time = schema.with_role("time")
    if not (schema.delay and time) or schema.with_role("lead"):
        return
    advice = "call it 'lead_hours' or 'lead_days', so that no forecast uses a later observation"
    declared = find_all(table, table.options.categorical)
    refuse_unread_times(
        table, [*declared, *(name for column in schema for name in column.made_from)]
    )
    if name := _crossing_column(table, schema, declared):
        station = "" if schema.with_role("station") else f" For stations, give --station {name!r}."
        raise ToolkitError(
            f"{table.name} has several rows for each time, which differ in {name!r}. If that is "
            f"the lead, {advice}. For an ensemble, call it 'member'.{station} Otherwise give "
            f"--categorical {name!r}."
        )
    refuse_unnamed_start(
        table, time, schema.delay, find_all(table, selection.drop), bool(selection.time)
    )
    if names_start(time) and not selection.time:
        raise ToolkitError(
            f"{table.name} has {time.name!r} and no lead. If a column holds the lead, {advice}. If "
            f"each row is observed at that time, give --time {','.join(time.made_from)!r}."
        )


def note_pooled(table: Table, schema: Schema, in_use: Collection[str]) -> list[str]:
    """The scores of several models' rows together are those of none."""
    is_model = table.has("model") and table.kind("model") == "category"
    members = (n for n in table.distinct_columns if names_member(n) and caseless(n) != "number")
    name = table.find("model") if is_model else _crossing_column(table, schema, in_use)
    name = name or (None if table.grid else next(members, None))
    count = pd.Series(table.labels(name)).nunique() if name and name not in in_use else 0
    note = f"The {count} values of {name!r} are pooled. --by {name!r} scores each."
    return [note] if count > 1 else []


def _crossing_column(table: Table, schema: Schema, in_use: Collection[str]) -> str | None:
    """Find a column of whose values most times, stations and leads have one row each."""
    time, station = schema.with_role("time"), schema.with_role("station")
    if table.grid or not time or time.type != "time":
        return None
    times = naive_times(table, time)
    rows = np.flatnonzero(np.isin(times, times[:: len(times) // _SAMPLED_TIMES + 1]))

    def codes(name: str) -> np.ndarray:
        return np.asarray(pd.factorize(table.stored(name).take(rows).to_pandas())[0])

    keys = {"time": times[rows], "station": codes(station.name) if station else 0}
    if schema.with_role("lead"):
        keys["lead"] = lead_labels(table, schema)[rows]
    cases = pd.DataFrame(keys).groupby(list(keys), dropna=False).ngroup().to_numpy()
    if len(rows) == (count := len(np.unique(cases))):
        return None
    taken = {name for column in schema for name in column.made_from}
    sizes = {}
    for name in table.distinct_columns:
        if name in taken or name in in_use or names_member(name) or table.kind(name) == "other":
            continue
        values = codes(name)
        repeats = pd.DataFrame({"case": cases, "value": values}).value_counts()
        # Beside another such column, each pair comes as often as that has values.
        regular = repeats.value_counts().max()
        if values.max() > 0 and regular > _FEWEST_CROSSINGS * count * (values.max() + 1):
            sizes[name] = values.max()
    return max(sizes, key=sizes.__getitem__, default=None)
