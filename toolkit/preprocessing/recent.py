"""Each station's recent errors, as decaying averages of those that were known in time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.schema.baseline import PastErrors

_WINDOW = 100  # errors, beyond which none counts
# The weight of the newest error, and how many errors the average's prior is worth.
_SPEEDS = {"slow": (0.02, 3.0), "medium": (0.1, 3.0), "fast": (0.5, 1.0)}
_FEWEST_FOR_A_SPREAD = 2.0
ERROR_COLUMNS = (*(f"recent error ({speed})" for speed in _SPEEDS), "recent error spread")
ANOMALY_COLUMNS = ("baseline anomaly (fast)", "baseline anomaly (medium)")
"""The baseline less its own recent average, as guidance tends to overdo a change."""
_FIELDS = ("stations", "seconds", "errors", "forecasts")


def with_errors(past: PastErrors, rows: pd.DataFrame) -> PastErrors:
    """Add the errors of some rows, which replace any of the same station and time."""
    keys, earlier = ["stations", "seconds"], pd.DataFrame({k: getattr(past, k) for k in _FIELDS})
    given = rows[list(_FIELDS)].dropna().groupby(keys, as_index=False).mean()
    given["errors"] = given["errors"].clip(-past.largest, past.largest)
    return _holding(past, pd.concat([given, earlier]).drop_duplicates(keys).sort_values(keys))


def latest(past: PastErrors, delay: int) -> PastErrors:
    """Keep just the errors that a row after the last one can depend on."""
    table = pd.DataFrame({key: getattr(past, key) for key in _FIELDS})
    is_old = table["seconds"] <= table["seconds"].max() - delay
    kept = pd.concat([table[is_old].groupby("stations").tail(_WINDOW), table[~is_old]]).sort_index()
    return _holding(replace(past, largest=float(np.abs(past.errors).max())), kept)


def _holding(past: PastErrors, table: pd.DataFrame) -> PastErrors:
    arrays = {key: table[key].to_numpy(str if key == "stations" else float) for key in _FIELDS}
    return replace(past, **arrays)


def recent_averages(past: PastErrors, rows: pd.DataFrame, step: float) -> dict[str, Array]:
    """Average, for each row, its station's errors up to the time in its column `known_until`.

    The slow average counts errors and not days, as a station's own bias outlasts a gap, and the
    faster ones fade toward it. `step` is the usual seconds from one error to the next.
    """
    until, newest = rows["known_until"].to_numpy(), _newest_known(past, rows)
    oldest = np.searchsorted(past.stations, rows["stations"].to_numpy(str))
    terms = np.array([np.ones(len(past.errors)), past.errors, past.forecasts, past.errors**2])
    sums = {speed: np.zeros((len(terms), len(rows))) for speed in _SPEEDS}
    for back in range(_WINDOW):
        own = np.flatnonzero(newest - back >= oldest)
        places = newest[own] - back
        steps, found = (until[own] - past.seconds[places]) / step, terms[:, places]
        for speed, (weight, _) in _SPEEDS.items():
            sums[speed][:, own] += found * (1 - weight) ** (back if speed == "slow" else steps)

    columns: dict[str, Array] = {}
    now = rows["forecasts"].to_numpy()
    for speed, (count, errors, forecasts, _) in sums.items():
        prior, worth = columns.get("recent error (slow)", 0.0), _SPEEDS[speed][1]
        columns[f"recent error ({speed})"] = (errors + worth * prior) / (count + worth)
        columns[f"baseline anomaly ({speed})"] = (count * now - forecasts) / (count + worth)
    is_enough = sums["medium"][0] > _FEWEST_FOR_A_SPREAD
    count, errors, _, squares = np.where(is_enough, sums["medium"], np.nan)
    spread = np.sqrt(np.maximum(squares - errors**2 / count, 0) / (count - 1))
    return columns | {"recent error spread": spread}


def _newest_known(past: PastErrors, rows: pd.DataFrame) -> Array:
    """Each row's place among the errors, or -1."""
    newest = np.full(len(rows), -1)
    for station, own in rows[["stations"]].groupby("stations").indices.items():
        first, end = (np.searchsorted(past.stations, station, side) for side in ("left", "right"))
        until = np.nan_to_num(rows["known_until"].to_numpy()[own], nan=-np.inf)
        newest[own] = first + np.searchsorted(past.seconds[first:end], until, "right") - 1
    return newest
