"""What the data cannot tell: each parameter's sensitivity, and the sets that fit about as well."""

from collections.abc import Callable
from itertools import count
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import stats

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.search.space import Choice, Parameter, Space
from toolkit.search.trial_log import TrialLog
from toolkit.search.trials import Runner, Trial

_FEWEST_POINTS = 8  # in Sobol's sample, each of which costs a run for each parameter, and two more
_SHARE_FOR_SOBOL = 2 / 3
_MOST_RUNS_BY_DEFAULT = 2_000
_RESAMPLES = 200
_NEAR_A_BOUND = 1e-3  # of the range


def budget(given: int | None, space: Space, searched: int) -> int:
    """Count the runs to spend: by default, as many as the search made."""
    fewest = round(_FEWEST_POINTS * (len(space.parameters) + 2) / _SHARE_FOR_SOBOL)
    if given is None:
        return max(min(searched, _MOST_RUNS_BY_DEFAULT), fewest)
    if not isinstance(given, Integral) or (given and given < fewest):
        raise ToolkitError(f"diagnostic_runs must be 0, or at least {fewest}, and not {given!r}.")
    return given


class Explorer:
    """Makes trials around a finished search. Those in the log are not run again."""

    def __init__(
        self, space: Space, run: Runner, log: TrialLog | None, advance: Callable[[], None]
    ) -> None:
        self.trials: list[Trial] = []
        self._space, self._run, self._log, self._advance = space, run, log, advance
        known = log.trials if log else []
        self._known = {trial.genes.tobytes(): trial for trial in known}
        self._numbers = count(1 + max((trial.number for trial in known), default=-1))

    def _try(self, population: Array) -> list[Trial]:
        points = self._space.snap(population.clip(self._space.lower, self._space.upper))
        if new := {key: row for row in points if (key := row.tobytes()) not in self._known}:
            for trial in self._run([next(self._numbers) for _ in new], np.array([*new.values()])):
                self._known[trial.genes.tobytes()] = trial
                if self._log:
                    self._log.append(trial)
                self._advance()
        found = [self._known[row.tobytes()] for row in points]
        self.trials += found
        return found

    def sensitivity(self, runs: int, sign: float, rng: np.random.Generator) -> pd.DataFrame:
        """Estimate Sobol's indices for the rank of the first score, with a share of the runs.

        Ranks, because a few absurd runs would otherwise hold all the variance.
        """
        space, size = self._space, len(self._space.parameters)
        points = 2 ** int(np.log2(_SHARE_FOR_SOBOL * runs / (size + 2) + 1e-9))
        a, b = np.hsplit(stats.qmc.Sobol(2 * size, rng=rng).random(points), 2)
        mixed = [np.where(np.arange(size) == place, b, a) for place in range(size)]
        trials = self._try(space.lower + np.vstack([a, b, *mixed]) * (space.upper - space.lower))
        costs = [np.inf if trial.error else sign * trial.values[0] for trial in trials]
        ranks = stats.rankdata(costs).reshape(size + 2, 1, points)

        def indices(columns: Array) -> Array:
            f = ranks[..., columns].repeat(2, axis=1)  # SciPy fails on one output of one parameter
            found = stats.sobol_indices(func={"f_A": f[0], "f_B": f[1], "f_AB": f[2:]}, n=points)
            return np.reshape([found.total_order[0], found.first_order[0]], (2, size)).clip(0, 1)

        total, first_order = indices(np.arange(points))
        drawn = [indices(each)[0] for each in rng.integers(points, size=(_RESAMPLES, points))]
        low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
        columns = {"total": total, "low": low, "high": high, "first_order": first_order}
        return pd.DataFrame(columns, pd.Index(list(space.parameters), name="parameter"))

    def widen(
        self, good: Array, is_good: Callable[[Trial], bool], runs: int, rng: np.random.Generator
    ) -> Array:
        """Add to the `good` points, by pushing each parameter beyond its least and greatest.

        A search crowds around its best point, so its own trials would understate the spread.
        """
        width = self._space.upper - self._space.lower
        directions = np.vstack([np.eye(len(width)), -np.eye(len(width))])
        reach = np.full(len(directions), 0.1)
        for turn, done in enumerate(range(0, runs, len(directions))):
            edges = good[(good @ directions.T).argmax(axis=0)]
            if turn % 2:  # onwards from the opposite edge, where parameters make up for each other
                steps = (edges - np.roll(edges, len(width), axis=0)) * rng.uniform(
                    0, 0.7, (len(edges), 1)
                )
            else:
                steps = directions * width * reach[:, np.newaxis]
            trials = self._try((edges + steps)[: runs - done])
            passed = np.array(list(map(is_good, trials)))
            if not turn % 2:
                reach[: len(passed)] *= np.where(passed, 3, 1 / 3)
            good = np.vstack([good, np.array([trial.genes for trial in trials])[passed]])
        return good


def parameter_frame(space: Space, best: Array, good: Array | None) -> pd.DataFrame:
    """Tabulate each parameter's value, any bound that it is on, and its range in `good` points."""
    rows = []
    for place, parameter in enumerate(space.parameters.values()):
        (value,) = parameter.decode(best[[place]]).tolist()
        rows.append({"value": value, "bound": _bound(parameter, best[place])})
        if good is not None:
            others = parameter.decode(np.unique(good[:, place])).tolist()
            ends = {"least": others[0], "most": others[-1]}
            rows[-1] |= {"options": others} if isinstance(parameter, Choice) else ends
    return pd.DataFrame(rows, pd.Index(list(space.parameters), name="parameter"))


def _bound(parameter: Parameter, gene: float) -> str:
    if isinstance(parameter, Choice):
        return ""
    near = _NEAR_A_BOUND * np.ptp(parameter.gene_bounds)
    ends = {"lower": parameter.low, "upper": parameter.high}
    return next((side for side, end in ends.items() if abs(parameter.gene(end) - gene) < near), "")
