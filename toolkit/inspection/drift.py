"""Which of a model's inputs no longer lie as they did in training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.times import is_cyclic_part
from toolkit.estimators.profiles import PROFILED_ROWS, traits
from toolkit.model_selection.intervals import Bootstrap, Estimate
from toolkit.preprocessing.encoding import Category, Encoder, Number

NOTICEABLE = 0.1
_TAIL_BEYOND_TWO_DEVIATIONS = 0.2  # Cantelli's bound, which holds for any distribution


@dataclass(frozen=True)
class Shift:
    """Of all that may be true of a column's cells, that whose share of the rows changed most."""

    cells: str
    training: float
    recent: Estimate
    drifted: bool


def shifts(model: Any, frame: pd.DataFrame, bootstrap: Bootstrap, weights: Any) -> dict[str, Shift]:
    """By column, greatest first. A shift is a drift if it is clearly more than `NOTICEABLE`."""
    found, kept = {}, model.provenance_
    profiled = min(kept.get("rows", PROFILED_ROWS), PROFILED_ROWS)
    for encoder, (_, column) in zip(model.encoding_, frame.items(), strict=True):
        if is_cyclic_part(encoder.name):  # a new month is no drift
            continue
        if profile := kept.get("columns", {}).get(encoder.name):
            marks, before = traits(encoder, column, profile), np.array(profile["shares"])
            change = np.abs(np.average(list(marks.values()), 1, weights) - before)
        elif marks := _unlikely_cells(encoder, column):
            bound = _TAIL_BEYOND_TWO_DEVIATIONS if isinstance(encoder, Number) else 0.0
            before = np.full(len(marks), bound)
            change = np.average(list(marks.values()), 1, weights) - before
        else:
            continue
        cells, share = list(marks)[change.argmax()], float(before[change.argmax()])
        recent = _share(bootstrap, marks[cells])
        margin = NOTICEABLE + np.sqrt(share * (1 - share) / profiled)  # training was a sample too
        has_fallen = bool(profile) and recent.high < share - margin
        drifted = bool(recent.low > share + margin or has_fallen)
        found[encoder.name] = change.max(), Shift(cells, share, recent, drifted)
    ranked = sorted(found, key=lambda name: (not found[name][1].drifted, -found[name][0]))
    return {name: found[name][1] for name in ranked}


def _unlikely_cells(encoder: Encoder, column: pd.Series) -> dict[str, Array]:
    """For a model that kept no more than its levels, or a mean and a deviation."""
    if isinstance(encoder, Category):
        return {"not among the levels that it learned": encoder.places(column) < 0}
    if not (isinstance(encoder, Number) and encoder.scale):
        return {}
    values, reach = encoder.values(column), 2 * encoder.scale
    low, high = encoder.centre - reach, encoder.centre + reach
    return {f"below {low:.4g}": values < low, f"above {high:.4g}": values > high}


def _share(bootstrap: Bootstrap, marks: Array) -> Estimate:
    def share(total: Any) -> Any:
        # With one unseen row each way, so that three rows out of three are no certainty.
        whole = total(np.ones(len(marks)))
        row = whole[0] / len(marks)
        return (total(1.0 * marks) + row) / (whole + 2 * row)

    found = bootstrap.statistic(share, (0, 1)).estimate()
    exact = (found.value * (len(marks) + 2) - 1) / len(marks)
    slack = 1 / (len(marks) + 2)
    ends = np.clip([found.low - slack, found.high + slack], 0, 1).tolist()
    return Estimate(float(np.clip(round(exact, 12), 0, 1)), *ends)
