"""What the values show of a faulty pairing that no name or attribute gives away."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.data.files.table import Table
from toolkit.data.outcomes import Outcomes
from toolkit.data.times import Span
from toolkit.data.units import SHARES, conversion, unit_in_name

_FEWEST_PAIRS = 20
_MOST_PLACES, _MOST_STEPS, _MOST_SHIFT = 20, 2_000, 48
_FAR_BETTER = 0.25  # of the unexplained variance
_MOST_FALLS, _USUAL_FALLS = 0.02, 0.3  # of a running total's changes, and of those of amounts
_MOST_RESETS = 0.34  # of the hours of the day
_MOST_BIAS = 5  # the factor by which a forecast of amounts may be off


def note_other_units(observed: Outcomes, forecasts: Sequence[Outcomes], rows: Array) -> list[str]:
    """Kelvins beside degrees Celsius have no value in common."""
    least, most = observed.values[rows].min(), observed.values[rows].max()
    for forecast in forecasts if len(rows) >= _FEWEST_PAIRS else ():
        low, high = forecast.values[rows].min(), forecast.values[rows].max()
        if low > most or high < least:
            return [
                f"{forecast.name!r} runs from {low:.4g} to {high:.4g}, and {observed.name!r} from "
                f"{least:.4g} to {most:.4g}. If their units differ, state them with --units."
            ]
    return []


def check_unstated_units(table: Table, observed: str, forecasts: Sequence[str]) -> list[str]:
    """Values without a unit have the others', unless a name such as `rain_mm` says otherwise."""
    for name, other in (pair for f in forecasts for pair in permutations((f, observed))):
        hinted, unit = unit_in_name(name), table.unit(other) or unit_in_name(other)
        if table.unit(name) or not unit or unit in SHARES:
            continue
        if hinted and conversion(hinted, unit) not in (None, (1, 0)):
            raise ToolkitError(
                f"{name!r} may be in {hinted!r}, and {other!r} in {unit!r}. State their units, as "
                f"in --units '{name}={hinted}' --units '{other}={unit}'."
            )
        if table.unit(other) and not (hinted and conversion(hinted, unit)):
            return [
                f"{other!r} is in {unit!r}, and {name!r} states no unit, so nothing is converted."
            ]
    return []


def some_series(rows: Array, times: Array, places: Array, starts: Array) -> pd.DataFrame:
    """Take the rows of a few places, run by run and in order of time."""
    is_taken = np.isin(places, np.random.default_rng(0).choice(places, _MOST_PLACES))
    taken = np.flatnonzero(is_taken & ~np.isnat(times))
    keys = {"place": places[taken], "start": starts[taken], "time": times[taken]}
    return pd.DataFrame(keys, rows[taken]).sort_values(list(keys))


def check_running_totals(
    observed: Outcomes, forecasts: Sequence[Outcomes], series: pd.DataFrame
) -> list[str]:
    """WRF, ECMWF and many gauges sum rain from a start, and their files seldom say so."""
    follows, hours = series.duplicated(["place", "start"]).to_numpy(), np.zeros(len(series))
    if not follows.any() or series["start"].nunique() == 1:
        follows, hours = series.duplicated("place").to_numpy(), series["time"].dt.hour.to_numpy()
    notes = []
    for total, amount in (pair for f in forecasts for pair in permutations((f, observed))):
        totals, amounts = total.values[series.index], amount.values[series.index]
        if not len(rows := _rising_rows(totals, amounts, follows, hours)):
            continue
        problem = (
            f"{total.name!r} seems to be a running total: it does not fall until it begins again, "
            f"unlike {amount.name!r}. Take its differences first (cdo deltat, or diff in xarray "
            "or pandas), so that both are of the same periods."
        )
        whole, step, y = (
            v - v.mean() for v in (totals[rows], np.diff(totals)[rows - 1], amounts[rows])
        )
        # A strong daily cycle looks much the same, but its differences fit no better.
        if _correlation(step, y, 0) > max(_correlation(whole, y, 0), 0) + 2 / np.sqrt(len(rows)):
            raise ToolkitError(problem)
        notes.append(problem)
    return notes[:1]


def _rising_rows(totals: Array, amounts: Array, follows: Array, hours: Array) -> Array:
    """Give the rows that add to a running total, or none if it is not one.

    Each row that `follows` is the next in time. A total may begin again at a few `hours`.
    """
    steps, changes = (np.diff(values, prepend=np.nan) for values in (totals, amounts))
    known, nothing = follows & np.isfinite(steps + changes), np.empty(0, int)
    if len(np.unique(amounts[known])) <= 2:
        return nothing
    amount = amounts[known].mean()
    moves = known & (abs(steps) > amount / 100)  # packing lets a total fall a little
    is_reset = pd.Series(steps[moves] < 0).groupby(hours[moves]).mean() > _MOST_FALLS
    known &= ~np.isin(hours, is_reset.index[is_reset])
    falls = changes[known & (abs(changes) > amount / 100)] < 0
    if min(falls.sum(), (moves & known).sum()) < _FEWEST_PAIRS or is_reset.mean() > _MOST_RESETS:
        return nothing
    rise = steps[known].mean()
    is_alike = amount / _MOST_BIAS < rise < amount * _MOST_BIAS
    is_even = steps[known].std() < rise / 2  # as a trend or a drift is
    is_total = is_alike and not is_even and falls.mean() > _USUAL_FALLS
    return np.flatnonzero(known) if is_total else nothing


def note_other_times(observed: Outcomes, forecast: Outcomes, series: pd.DataFrame) -> list[str]:
    """Another zone, an unknown lead and a period's other end all shift one series in time."""
    seconds: Array = series["time"].to_numpy("datetime64[s]").astype(np.int64)
    if not len(gaps := np.diff(np.unique(seconds))):
        return []
    step = float(np.median(gaps))
    cells = series[["place"]].assign(
        step=np.round((seconds - seconds.min()) / step),
        observed=observed.values[series.index],
        forecast=forecast.values[series.index],
    )
    means = cells[cells["step"] < _MOST_STEPS].groupby(["step", "place"]).mean().unstack()
    means = (means - means.mean()).reindex(np.arange(means.index.max() + 1))
    y, x = means["observed"].to_numpy(), means["forecast"].to_numpy()
    shifts = range(-min(_MOST_SHIFT, len(y) // 3), min(_MOST_SHIFT, len(y) // 3) + 1)
    found = {shift: _correlation(x, y, shift) for shift in sorted(shifts, key=abs)}
    best = max(found, key=found.__getitem__)
    if 1 - found[best] ** 2 >= _FAR_BETTER * (1 - max(found[0], 0) ** 2) or found[best] <= 0:
        return []
    when = f"{Span.of_seconds(abs(best) * step)} {'later' if best > 0 else 'earlier'}"
    return [
        f"{forecast.name!r} follows the observations of {when} far better (a correlation of "
        f"{found[best]:.2f} against {found[0]:.2f}). Check that the times are valid times, in one "
        "zone, and at the same end of any period."
    ]


def _correlation(x: Array, y: Array, shift: int) -> float:
    """Of anomalies, with those of `y` so many steps later. It is 0 where too few meet."""
    x, y = x[max(-shift, 0) : len(x) - max(shift, 0)], y[max(shift, 0) : len(y) + min(shift, 0)]
    is_pair = np.isfinite(x + y)
    x, y = x[is_pair], y[is_pair]
    spread = np.sqrt((x @ x) * (y @ y))
    return round(float(x @ y / spread), 9) if len(x) >= _FEWEST_PAIRS and spread else 0.0
