"""A user's function as a problem to search."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.search.problem import (
    Problem,
    SearchOver,
)
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trials import NOT_FINITE, Function, Runner, Trial, as_values


class FunctionProblem(Problem):
    """A function to minimise, for a DEAP loop of your own.

    Parameters
    ----------
    function : callable
        It returns a number, or a tuple of one for each goal.
    bounds : list or dict
        As for `optimize`.
    """

    def __init__(self, function: Function, bounds: Bounds) -> None:
        self._function, self._space = function, Space(bounds)
        self.lower, self.upper = self._space.lower, self._space.upper
        self._goals = 0

    @property
    def goals(self) -> int:
        if not self._goals:  # only a call can tell
            self._values(*self._space.params((self.lower + self.upper)[np.newaxis] / 2))
        return self._goals

    def evaluate(self, population: Array) -> Array:
        rows = list(map(self._values, self._space.params(np.asarray(population))))
        return np.array(rows) if self._goals > 1 else np.ravel(rows)

    def _values(self, params: Params) -> tuple[float, ...]:
        values = as_values(self._function(params))
        check_count_of_values(len(values), self._goals)
        self._goals = len(values)
        return values


def check_count_of_values(count: int, earlier: int) -> None:
    if earlier and count != earlier:
        raise ToolkitError(
            f"The function must always return as many values: it gave {earlier}, and then "
            f"{count}. Where it is undefined, return NaN for each."
        )


_INFEASIBLE = 1e100
"""The least cost of a trial that breaks a constraint. The cost grows with the violation."""
_MOST_EXCEPTIONS, _MOST_FAILURES = 25, 100  # before the first success
_MOST_REPEATS = 30
_ROUNDING = 1e-9  # sums over several threads may differ by this share, which is not noise


class NoSuccessError(ToolkitError):
    """Every trial failed."""


class TrialProblem(Problem):
    """`run` makes new trials, and `on_trial` is given each as it finishes."""

    budget = math.inf
    """The most trials. It is kept here, as trials also come from a log and from measuring noise."""
    largest_batch = 100_000

    def __init__(
        self,
        space: Space,
        run: Runner,
        maximize: bool | Sequence[bool],
        on_trial: Callable[[Trial], None],
    ) -> None:
        self.space, self.lower, self.upper = space, space.lower, space.upper
        self.signs = np.where(maximize, -1.0, 1.0)
        self.trials: dict[int, Trial] = {}
        self.numbers = (number for number in count() if number not in self.trials)
        self.searched: set[bytes] = set()
        """The points that the optimizer has asked for."""
        self.is_noisy = False
        self._run, self._on_trial = run, on_trial
        self._at: dict[bytes, Trial] = {}
        self._repeats: list[Trial] = []
        self._goals = self._failures = 0
        self._has_success = False
        self._last_check = -1

    def restore(self, trials: Iterable[Trial]) -> None:
        """Take in an earlier run's trials, which will answer in place of the function."""
        for trial in sorted(trials, key=lambda trial: trial.number):
            self._keep(trial)

    @property
    def levels(self) -> Array:
        return self.space.levels

    @property
    def unordered(self) -> Array:
        return self.space.unordered

    def snap(self, population: Array) -> Array:
        return self.space.snap(population)

    @property
    def goals(self) -> int:
        return self._goals or self.signs.size

    @property
    def batch(self) -> int:  # type: ignore[override]
        return int(max(1, min(self.largest_batch, self._room())))

    def value(self, cost: Array) -> Array:
        signs = self.signs if np.shape(cost)[-1:] == self.signs.shape else self.signs.flat[0]
        return np.where(cost < _INFEASIBLE, cost * signs, np.nan)

    def evaluate(self, population: Array) -> Array:
        population = self.snap(population)
        keys = list(map(np.ndarray.tobytes, population))
        if len(self.searched) >= self.space.size:
            raise SearchOver("exhausted")
        trials = self._trials_at(population, keys)
        self.cache_hits += len(keys) + len(self.searched)
        self.searched.update(keys)
        self.cache_hits -= len(self.searched)
        return self._costs(trials)

    def constrained(self, population: Array, costs: Array) -> tuple[Array, Array]:
        trials = [self._at[row.tobytes()] for row in self.snap(population)]
        if not any(trial.constraints for trial in trials) or any(each.error for each in trials):
            return super().constrained(population, costs)
        objectives = self.signs * [trial.values[0] for trial in trials]
        return objectives, np.array([trial.constraints for trial in trials])

    def find_goals(self, rng: np.random.Generator) -> None:
        """Try the start, and then random points until one shows how many goals there are."""
        share = rng.uniform(0.4, 0.6, len(self.lower))
        genes = self.lower + share * (self.upper - self.lower)
        genes = genes if self.initial is None else self.initial
        for _ in range(_MOST_FAILURES):
            (trial,) = self._trials_at(point := self.snap(genes[np.newaxis]), [point.tobytes()])
            if self._goals:
                self.initial = trial.genes
                return
            genes = rng.uniform(self.lower, self.upper)

    def _trials_at(self, population: Array, keys: list[bytes]) -> list[Trial]:
        if new := {key: row for row, key in enumerate(keys) if key not in self._at}:
            self._check_noise_if_due()
            if self._room() <= 0:
                raise SearchOver("evaluations")
            self._make_trials(population[list(new.values())])
        trials = [self._at[key] for key in keys]
        for size in {len(trial.values) for trial in trials} - {0, self._goals}:
            check_count_of_values(size, self._goals)
            self._goals = size
            if self.signs.ndim and self.signs.size != size:
                raise ToolkitError(f"maximize has {self.signs.size} entries, for {size} goals.")
        if new:
            self._check_noise_if_due()
        return trials

    def _costs(self, trials: Sequence[Trial]) -> Array:
        undefined = (math.nan,) * self.goals
        costs = np.array([trial.values or undefined for trial in trials]) * self.signs
        for row, trial in enumerate(trials):
            if trial.constraints and trial.violation:
                costs[row] = _INFEASIBLE * (1 + trial.violation)
        return costs if self.goals > 1 else costs[:, 0]

    def _make_trials(self, population: Array, is_repeat: bool = False) -> None:
        numbers = list(islice(self.numbers, len(population)))
        for trial in self._run(numbers, population):
            self.add(trial._replace(is_repeat=True) if is_repeat else trial)

    def add(self, trial: Trial) -> None:
        """Take in a new trial, and give up if the function looks broken."""
        self._keep(trial)
        self._on_trial(trial)
        # A function may be NaN in most of its space, or fail wherever a constraint is broken.
        if not self._has_success and not trial.violation:
            self._failures += 1
            if self._failures >= (
                _MOST_FAILURES if trial.error == NOT_FINITE else _MOST_EXCEPTIONS
            ):
                self.refuse_unless_one_succeeded()

    def _keep(self, trial: Trial) -> None:
        self.trials[trial.number] = trial
        self._has_success = self._has_success or not trial.error
        first = self._at.setdefault(trial.genes.tobytes(), trial)
        if trial.is_repeat:
            self._repeats.append(trial)
            self._last_check = max(self._last_check, trial.number)
            if trial.values and not np.allclose(trial.values, first.values, _ROUNDING, 0):
                self.is_noisy = True

    def refuse_unless_one_succeeded(self) -> None:
        if not self._has_success:
            first = self.trials[min(self.trials)]
            (params,) = self.space.params(first.genes[np.newaxis])
            error = NoSuccessError(
                f"All {len(self.trials)} trials failed. The first, at {params}: {first.error}"
            )
            for line in first.traceback.splitlines():
                error.add_note(line)
            raise error

    def best(self) -> Trial:
        """Find the best trial on the first goal, or the least violation if none is feasible."""
        sign = float(self.signs.flat[0])
        successes = (trial for trial in self._at.values() if not trial.error)
        return min(successes, key=lambda t: (t.violation, sign * t.values[0], t.number))

    def repeats_of(self, trial: Trial) -> list[Trial]:
        return [each for each in self._repeats if np.array_equal(each.genes, trial.genes)]

    # The best of many noisy values is too good to be true. So the last trials of the budget are
    # kept back, until a repeat of the best point has shown that there is no noise.

    @property
    def _reserve(self) -> int:
        return _repeats_to_afford(self.budget)

    def _room(self) -> float:
        is_free = self._was_checked() and not self.is_noisy
        return self.budget - len(self.trials) - (0 if is_free else self._reserve)

    def _was_checked(self) -> bool:
        cannot_check = self.goals > 1 or not self._has_success
        return cannot_check or self._last_check >= self.budget - self._reserve

    def _check_noise_if_due(self) -> None:
        if self._room() <= 0 and not self._was_checked():
            self._repeat_best(1)

    def measure_noise(self) -> None:
        """After the search, evaluate the best point afresh: once, or many times if it is noisy."""
        wanted = _repeats_to_afford(len(self.trials))
        if self.goals > 1 or not (wanted or self._repeats):
            return
        if not self._was_checked() and not self.repeats_of(self.best()):
            self._repeat_best(1)
        if self.is_noisy:
            left = self.budget - len(self.trials)
            missing = wanted - len(self.repeats_of(self.best()))
            self._repeat_best(left if left <= self._reserve else missing)

    def _repeat_best(self, times: float) -> None:
        if (times := min(times, self.budget - len(self.trials))) > 0:
            self._make_trials(np.tile(self.best().genes, (int(times), 1)), is_repeat=True)


def _repeats_to_afford(trials: float) -> int:
    return 0 if trials < 10 else max(2, int(min(trials / 10, _MOST_REPEATS)))
