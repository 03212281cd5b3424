"""What the values show of a faulty pairing that no name or attribute gives away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.data.outcomes import Outcomes
from toolkit.data.times import Span

_FEWEST_PAIRS = 20
_MOST_PLACES, _MOST_STEPS, _MOST_SHIFT = 20, 2_000, 48
_FAR_BETTER = 0.25  # of the unexplained variance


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


def note_other_times(
    observed: Outcomes, forecast: Outcomes, rows: Array, times: Array, places: Array
) -> list[str]:
    """Another zone, an unknown lead and a period's other end all shift one series in time."""
    some = np.random.default_rng(0).choice(places, _MOST_PLACES)
    is_taken = np.isin(places, some) & ~np.isnat(times)
    seconds: Array = times[is_taken].astype("datetime64[s]").astype(np.int64)
    if not len(gaps := np.diff(np.unique(seconds))):
        return []
    step = float(np.median(gaps))
    cells = pd.DataFrame(
        {"step": np.round((seconds - seconds.min()) / step), "place": places[is_taken]}
    ).assign(observed=observed.values[rows[is_taken]], forecast=forecast.values[rows[is_taken]])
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
