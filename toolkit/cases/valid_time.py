"""The output of `predict` under a lead, in which each forecast is for a later time than its row."""

from collections.abc import Sequence
from dataclasses import replace

from toolkit.errors import ToolkitError
from toolkit.schema.selection import Selection
from toolkit.schema.spans import Span
from toolkit.schema.times import find_time, read_times
from toolkit.tables import Table
from toolkit.targets.forecasts import Request

PREDICTION, VALID_TIME, OBSERVED = "prediction", "valid_time", "observed"


def at_valid_time(
    table: Table, selection: Selection, requests: Sequence[Request]
) -> tuple[Selection, list[str]]:
    """Set the lead so that such forecasts meet the observations of their valid time. Add notes."""
    names = list(table.columns)
    if PREDICTION not in names or VALID_TIME not in names[names.index(PREDICTION) :]:
        return selection, []
    target, added = table.find(selection.target or ""), names[names.index(PREDICTION) :]
    has_observed = added[added.index(VALID_TIME) + 1 :][:1] == [OBSERVED]
    if has_observed and target == OBSERVED:
        said = [f"{OBSERVED!r} is at {VALID_TIME!r} already, so no lead is added."]
        return replace(selection, lead=None), said if selection.lead else []
    is_settled = selection.lead is not None or selection.time == VALID_TIME
    if is_settled or target in added or not any(each.column in added for each in requests):
        return selection, []
    time = find_time(table, selection.time)
    if not time or VALID_TIME in time.made_from:
        return selection, []
    issued = read_times(table, time).tz_localize(None)
    leads = (table.times(VALID_TIME) - issued).total_seconds().dropna().unique()
    if not (has_observed and len(leads) == 1):
        raise ToolkitError(
            f"Each forecast in {table.name} is for its {VALID_TIME!r}. Give --lead if {target!r} "
            f"was observed at the row's own time, or --time {VALID_TIME} if it was observed then."
        )
    said = [f"Each forecast is scored against {target!r} at its {VALID_TIME!r}."]
    return replace(selection, lead=str(Span.of_seconds(leads[0]))), said
