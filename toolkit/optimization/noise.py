"""What repeats of a point say: whether a function is noisy, and whether it has been changed."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from toolkit.core.arrays import Array
from toolkit.optimization.trial_log import agree
from toolkit.optimization.trials import Trial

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


def constraint_spread(repeats: Sequence[Trial]) -> Array:
    """Give each constraint's standard deviation over the trials of one point."""
    constraints = np.array([trial.constraints for trial in repeats])
    if len(repeats) < 2:
        return np.zeros(constraints.shape[1])
    return np.asarray(np.nan_to_num((constraints - constraints[0]).std(axis=0, ddof=1)))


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
        spread = np.maximum(_deviation(before), _deviation(after))
        allowed = (4 + len(fresh)) * spread + 1e-9 * np.abs(before[0])
        if (np.abs(after.mean(axis=0) - before.mean(axis=0)) <= allowed).all():
            return None
        is_steady = len(fresh) > 1 and not is_coarse and all(agree(t, trial) for t in fresh)
        if is_steady or len(fresh) == _MOST_RECHECKS:
            return trial


def _deviation(rows: Array) -> Array:
    return np.asarray(rows.std(axis=0, ddof=min(1, len(rows) - 1)))
