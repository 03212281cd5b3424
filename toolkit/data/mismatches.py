"""What the values show of a faulty pairing that no name or attribute gives away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.data.outcomes import Outcomes
from toolkit.data.times import Span

_FEWEST_PAIRS = 20
_MOST_PLACES, _MOST_STEPS, _MOST_SHIFT = 20, 2_000, 48
_FAR_BETTER = 0.25  # of the unexplained variance
_MOST_FALLS = 0.5  # of the usual share, as a running total may begin again each day
_MOST_BIAS = 3  # the factor by which a forecast of amounts may be off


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


def some_series(rows: Array, times: Array, places: Array, starts: Array) -> pd.DataFrame:
    """Take the rows of a few places, run by run and in order of time."""
    is_taken = np.isin(places, np.random.default_rng(0).choice(places, _MOST_PLACES))
    taken = np.flatnonzero(is_taken & ~np.isnat(times))
    keys = {"place": places[taken], "start": starts[taken], "time": times[taken]}
    return pd.DataFrame(keys, rows[taken]).sort_values(list(keys))


def refuse_running_totals(
    observed: Outcomes, forecasts: Sequence[Outcomes], series: pd.DataFrame
) -> None:
    """WRF, ECMWF and many gauges sum rain from a start, and their files seldom say so."""
    follows = series.duplicated(["place", "start"]).to_numpy()
    follows = follows if follows.any() else series.duplicated("place").to_numpy()
    for forecast in forecasts:
        for total, amount in (forecast, observed), (observed, forecast):
            if _is_total(total.values[series.index], amount.values[series.index], follows):
                raise ToolkitError(
                    f"{total.name!r} is a running total: it seldom falls, and its rises are as "
                    f"large as the amounts in {amount.name!r}. Take its differences first (cdo "
                    "deltat, or diff in xarray or pandas), so that both are of the same periods."
                )


def _is_total(totals: Array, amounts: Array, follows: Array) -> bool:
    """Each row that `follows` is the next in time after the one before it."""
    steps, changes = (np.diff(values, prepend=np.nan) for values in (totals, amounts))
    known = follows & np.isfinite(steps + changes)
    totals, amounts, steps, changes = (v[known] for v in (totals, amounts, steps, changes))
    if (changes < 0).sum() < _FEWEST_PAIRS or len(np.unique(amounts)) <= 2:
        return False
    rises, amount = steps.clip(0), amounts.mean()
    rise = rises.mean()
    if not amount / _MOST_BIAS < rise < amount * _MOST_BIAS or totals.mean() * rise < amount**2:
        return False
    # Packing lets a total fall a little.
    falls = [(moves[abs(moves) > rise / 100] < 0).mean() for moves in (steps, changes)]
    # A forecast that only drifts upwards follows the changes, and not the amounts.
    fits = [_correlation(rises - rise, values - values.mean(), 0) for values in (amounts, changes)]
    return bool(falls[0] < _MOST_FALLS * min(falls[1], 0.5) and fits[0] > max(fits[1], 0))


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
