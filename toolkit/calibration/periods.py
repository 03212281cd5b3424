"""A record's division into warm-up, calibration and test."""

from typing import NamedTuple

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import counted
from toolkit.data.timeline import Timeline


class Periods(NamedTuple):
    """The rows that have an observation and follow the warm-up, on each side of the split."""

    warm_up: int
    """How many rows it has."""
    test_start: int
    earlier: Array
    later: Array

    @property
    def both(self) -> Array:
        return np.concatenate([self.earlier, self.later])


def divide(timeline: Timeline, observed: Array, warm_up: object, test_from: object) -> Periods:
    """Split the `observed` rows. By default, the later half of them is the test."""
    skipped, last = timeline.warm_up_rows(warm_up), timeline.text(observed[-1])
    scored = observed[observed >= skipped]
    if len(scored) < 2:
        raise ToolkitError(
            f"The warm-up of {counted(skipped, 'row')} leaves too little to score, as the last "
            f"observation is at {last}. Shorten warm_up."
        )
    split = scored[len(scored) // 2] if test_from is None else timeline.rows_before(test_from)
    if split > scored[-1]:
        raise ToolkitError(
            f"The test period, from {test_from}, has no observations: the last is at {last}. Give "
            "an earlier test_from."
        )
    if split <= scored[0]:
        raise ToolkitError(
            f"The calibration period, before {test_from}, has no observations: the first after "
            f"the warm-up is at {timeline.text(scored[0])}. Give a later test_from."
        )
    return Periods(skipped, int(split), scored[scored < split], scored[scored >= split])
