"""What several trials at one point say: its mean, its error, and whether a function has changed.

A function is noisy once two successes at one point differ. A point's value is then a mean, and a
limit, be it a constraint or `stop_at`, is met only by the far end of the mean's 95% interval.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
from scipy.special import stdtrit

from toolkit.core.arrays import Array
from toolkit.optimization.trial_log import ROUNDING, agree
from toolkit.optimization.trials import Trial

REACH = 1.96  # standard errors to either end of the interval
_MOST_REPEATS, _REPEATS_IF_COARSE = 30, 10
_TRIALS_TO_JUDGE, _COARSE_DIGITS = 50, 4
_MOST_RECHECKS, _MOST_FAILED_RECHECKS = 8, 3


def repeats_to_afford(trials: float, earlier: int) -> int:
    """Count the trials of a budget that are kept back to measure the best point."""
    return 0 if trials + earlier < 10 else max(2, int(min(trials / 10, _MOST_REPEATS)))


def repeats_to_notice(trials: Iterable[Trial]) -> int:
    """Count the equal repeats that rule noise out. Counts and rounded values repeat by chance."""
    successes = (trial for trial in trials if trial.values and not trial.is_repeat)
    for column in outcomes(list(islice(successes, _TRIALS_TO_JUDGE))).T.tolist():
        is_rounded = all(x % 1 == 0 or float(f"{x:.{_COARSE_DIGITS}g}") == x for x in column)
        if is_rounded or len(set(column)) < len(column) / 1.5:
            return _REPEATS_IF_COARSE
    return 1


def outcomes(successes: Sequence[Trial]) -> Array:
    """Give each a row of its values and then its constraints."""
    return np.array([trial.values + trial.constraints for trial in successes])


def by_point(trials: Iterable[Trial]) -> dict[bytes, list[Trial]]:
    """Group the successes."""
    groups: dict[bytes, list[Trial]] = {}
    for trial in trials:
        if trial.values:
            groups.setdefault(trial.genes.tobytes(), []).append(trial)
    return groups


def deviation(group: Sequence[Trial]) -> Array:
    """Give each outcome's standard deviation at one point: 0 if it varies by rounding alone."""
    rows = outcomes(group)
    varies = ~np.isclose(rows, rows[0], ROUNDING, 0).all(axis=0)
    finite = np.where(varies, rows, 0).clip(-1e150, 1e150)
    return np.asarray(finite.std(axis=0, ddof=min(1, len(rows) - 1)))


def mean_of(group: Sequence[Trial]) -> Trial:
    """Give a point's first trial, with the mean of each value and constraint."""
    first = group[0]
    if len(group) == 1:
        return first
    rows, goals = outcomes(group), len(first.values)
    means = np.where(np.all(rows == rows[0], axis=0), rows[0], rows.mean(axis=0)).tolist()
    return first._replace(values=tuple(means[:goals]), constraints=tuple(means[goals:]))


def averaged(trials: Iterable[Trial]) -> list[Trial]:
    """Give the mean at each point. Repeats are left out, as they must have no say in a choice."""
    return list(map(mean_of, by_point(t for t in trials if not t.is_repeat).values()))


class Noise:
    """The scatter of a function's outcomes, from trials of which two or more share a point."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        groups = [group for group in by_point(trials).values() if len(group) > 1]
        self._freedom = sum(len(group) - 1 for group in groups)
        squares = sum((len(group) - 1) * deviation(group) ** 2 for group in groups)
        self._pooled: Array = np.sqrt(np.divide(squares, self._freedom))

    def errors(self, group: Sequence[Trial]) -> Array:
        """Give the standard errors of a point's means, widened as Student's t is.

        An outcome that did not vary there, in one trial or by chance, takes the pooled deviation.
        """
        own = deviation(group)
        freedom = np.where(own > 0, len(group) - 1, self._freedom)
        widening = stdtrit(freedom, 0.975) / REACH
        return np.asarray(widening * np.where(own > 0, own, self._pooled) / np.sqrt(len(group)))

    def cautious_mean(self, group: Sequence[Trial]) -> Trial:
        """Give a point's mean values, with each constraint at the far end of its interval."""
        mean = mean_of(group)
        goals = len(mean.values)
        if not self._pooled[goals:].any():
            return mean
        constraints = mean.constraints + REACH * self.errors(group)[goals:]
        return mean._replace(constraints=tuple(constraints.tolist()))


def contradiction(
    known: Sequence[Trial], call: Callable[[], Trial], is_coarse: bool
) -> Trial | None:
    """Call the function again where it gave `known`. If it has changed, give the last call.

    The first known trial is the luckiest of a search, and may lie several deviations from the mean.
    So a difference is put down to noise while it is within a generous multiple of the spread.
    """
    before, fresh, failures = outcomes(known), [], 0
    while True:
        trial = call()
        if trial.error:
            failures += 1
            if failures == _MOST_FAILED_RECHECKS:
                return trial
            continue
        if any(agree(earlier, trial) for earlier in known):
            return None
        fresh.append(trial)
        after = outcomes(fresh)
        if after.shape[1] != before.shape[1]:
            return trial
        spread = np.maximum(deviation(known), deviation(fresh))
        allowed = (4 + len(fresh)) * spread + ROUNDING * np.abs(before[0])
        if (np.abs(after.mean(axis=0) - before.mean(axis=0)) <= allowed).all():
            return None
        is_steady = len(fresh) > 1 and not is_coarse and all(agree(t, trial) for t in fresh)
        if is_steady or len(fresh) == _MOST_RECHECKS:
            return trial
