"""Which of a model's inputs no longer lie as they did in training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.profiles import PROFILED_ROWS, categories_of, traits
from toolkit.model_selection.intervals import Bootstrap, Estimate, Total
from toolkit.preprocessing.cautions import is_cyclic

NOTICEABLE = 0.1


@dataclass(frozen=True)
class Shift:
    """Of all that may be true of a column's cells, that whose share of the rows changed most."""

    cells: str
    training: float
    recent: Estimate
    drifted: bool


def shifts(
    model: FittedModel, frame: pd.DataFrame, bootstrap: Bootstrap, weights: Array | None
) -> dict[str, Shift]:
    """By column, greatest first. A shift is a drift if it is clearly more than `NOTICEABLE`."""
    found, kept, categories = {}, model.provenance_, categories_of(model.encoding_)
    profiled, read = min(kept.get("rows", PROFILED_ROWS), PROFILED_ROWS), set(model.columns_read)
    for name, profile in kept["columns"].items():
        if name not in read or is_cyclic(model.schema_[name]):  # a new month is no drift
            continue
        marks, before = traits(name, categories.get(name), frame, profile), profile["shares"]
        change = np.average(list(marks.values()), 1, weights) - before
        can_fall = not profile.get("are_ceilings")
        change = np.abs(change) if can_fall else np.where(np.less(before, 1), change, -np.inf)
        cells, share = list(marks)[change.argmax()], before[change.argmax()]
        recent = _share(bootstrap, marks[cells])
        margin = NOTICEABLE + np.sqrt(share * (1 - share) / profiled)  # training was a sample too
        drifted = recent.low > share + margin or (can_fall and recent.high < share - margin)
        found[name] = change.max(), Shift(cells, share, recent, bool(drifted))
    ranked = sorted(found, key=lambda name: (not found[name][1].drifted, -found[name][0]))
    return {name: found[name][1] for name in ranked}


def _share(bootstrap: Bootstrap, marks: Array) -> Estimate:
    def share(total: Total) -> Array:
        # With one unseen row each way, so that three rows out of three are no certainty.
        whole = total(np.ones(len(marks)))
        row = whole[0] / len(marks)
        return np.asarray((total(1.0 * marks) + row) / (whole + 2 * row))

    found = bootstrap.statistic(share, (0, 1)).estimate()
    exact = (found.value * (len(marks) + 2) - 1) / len(marks)
    slack = 1 / (len(marks) + 2)
    ends = np.clip([found.low - slack, found.high + slack], 0, 1).tolist()
    return Estimate(float(np.clip(round(exact, 12), 0, 1)), *ends)
