"""The search of a user's function: the driver that spends a budget of trials, and resumes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import RelayedError, ToolkitError
from toolkit.core.registry.catalogue import configure
from toolkit.core.registry.plugin import format_options
from toolkit.core.search.driver import Search
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan, SearchOver
from toolkit.optimization.problems import TrialProblem
from toolkit.optimization.result import OptimizeResult, summarise
from toolkit.optimization.space import Params
from toolkit.optimization.trial_log import (
    Header,
    TrialFile,
    TrialLog,
    fingerprint,
    point_keys,
    steady_repr,
)
from toolkit.optimization.trials import NOT_FINITE, Evaluator, Trial, TrialMaker

_LIMITS = ("evaluations", "seconds", "stall", "stop_at", "generations")  # may change on resuming
_FEWEST_BATCHES = 12  # more workers than this allows would leave the search too few steps
_MOST_EXCEPTIONS, _MOST_FAILURES = 25, 100  # before the first success
_MOST_REPEATS = 30


class NoSuccessError(RelayedError):
    """Every trial failed."""


@dataclass(frozen=True)
class Settings:
    """What `optimize` and `Study` share. `optimize` describes each."""

    optimizer: Optimizer
    seed: int = 0
    start: Params | None = None
    maximize: bool | Sequence[bool] = False
    checkpoint: str | Path | None = None

    def __post_init__(self) -> None:
        self.optimizer.check_offers(frozenset(), "a plain function")
        if np.asarray(self.maximize).dtype != bool or np.ndim(self.maximize) > 1:
            raise ToolkitError(f"maximize is true, false or a list of them, not {self.maximize!r}.")


def with_budget(
    optimizer: str | Optimizer, callback: object = None, **limits: float | None
) -> Optimizer:
    """Configure an optimizer with the callback and those limits that are given."""
    given = {key: value for key, value in limits.items() if value is not None}
    chosen: Optimizer = configure("optimizer", optimizer, **given)
    return chosen.watched(callback)


class FunctionSearch(Search):
    """A search whose evaluations are trials. Close it, to free the log's file.

    Every trial in the log counts against the limit, whoever made it: the optimizer, an earlier
    run, the user of a `Study`, or the measuring of noise.
    """

    problem: TrialProblem

    def __init__(
        self, evaluator: Evaluator, make_trials: TrialMaker, settings: Settings, plan: Plan
    ) -> None:
        self._settings, self._make_trials = settings, make_trials
        self._advance: Callable[[], None] = lambda: None
        self._searched: set[bytes] = set()
        """The points that the optimizer has asked for."""
        self._failures = 0
        self._is_finished = False
        self.log = TrialLog(make_trials, self._on_trial)

        optimizer = settings.optimizer
        problem = TrialProblem(evaluator.space, settings.maximize, self.log, self._answer)
        if settings.start is not None:
            problem.initial = evaluator.space.genes(settings.start)
        if (optimizer.seconds is not None or optimizer.stall) and not evaluator.vectorized:
            problem.batch = plan.workers  # these limits are checked between batches
        budget = optimizer.budget(problem)
        if plan.evaluations is None and budget < math.inf:
            most_workers = max(4, int(budget / _FEWEST_BATCHES))
            plan = Plan(int(budget), min(plan.workers, most_workers))
        if settings.checkpoint is not None:
            self._fingerprint = fingerprint(evaluator.function, *evaluator.constraints)
            header = Header(_identity(evaluator, settings, problem), self._fingerprint, plan)
            file = TrialFile(Path(settings.checkpoint), header)
            self.log.resume_from(file)
            plan = file.header.plan
        problem.plan = plan
        rng = np.random.default_rng(settings.seed)
        super().__init__(problem, optimizer.limits(problem), rng, None, optimizer.check_goals)

    @property
    def trials_left(self) -> float:
        return self.limits.evaluations - len(self.log)

    def run(self, advance: Callable[[], None] = lambda: None) -> None:
        """Search to the end, calling `advance` after each new trial."""
        self._advance = advance
        file = self.log.file
        if file and file.header.fingerprint != self._fingerprint:
            self._refuse_another_function(file.folder)
        try:
            self._drive()
            self.refuse_unless_one_succeeded()
        except NoSuccessError:
            if file:  # so that the function is tried afresh once it is mended
                file.clear()
            raise
        self._measure_noise()
        self._is_finished = True

    def best_trial(self) -> Trial:
        """Find the best trial on the first goal, or the least violation if none is feasible."""
        sign = float(self.problem.signs.flat[0])
        successes = (trial for trial in self.log.by_point.values() if not trial.error)
        return min(successes, key=lambda t: (t.violation, sign * t.values[0], t.number))

    def result(self) -> OptimizeResult:
        """Sum up the trials so far."""
        reason = self.stop_reason if self._is_finished else "interrupted"
        if self.trials_left <= 0:
            reason = "evaluations"
        return summarise(self.problem, self.best_trial(), self._searched, self.trace(), reason)

    def close(self) -> None:
        self.log.close()

    def _drive(self) -> None:
        try:
            if self._settings.optimizer.finds_fronts or self.problem.initial is not None:
                self._find_goals()
        except SearchOver as over:
            self.stop_reason = str(over)
        else:
            self._settings.optimizer.drive(self)

    def _find_goals(self) -> None:
        """Try the start, and then random points until one shows how many goals there are."""
        problem, rng = self.problem, np.random.default_rng(self._settings.seed).spawn(1)[0]
        share = rng.uniform(0.4, 0.6, len(problem.lower))
        genes = problem.lower + share * (problem.upper - problem.lower)
        if problem.initial is not None:
            genes = problem.initial
        for _ in range(_MOST_FAILURES):
            point = problem.snap(genes[np.newaxis])
            (trial,) = self._trials_at(point, point_keys(point))
            if trial.values:
                problem.initial = trial.genes
                return
            genes = rng.uniform(problem.lower, problem.upper)

    def _batch_size(self) -> int:
        return int(max(1, min(super()._batch_size(), self._room())))

    def _costs_and_count(self, batch: Array) -> tuple[Array, int]:
        searched_before = len(self._searched)
        costs = self.problem.costs(batch)
        return costs, len(self._searched) - searched_before

    def _answer(self, points: Array) -> list[Trial]:
        """Give the trials at the points that the optimizer asks for."""
        if len(self._searched) >= self.problem.space.size:
            raise SearchOver("exhausted")
        keys = point_keys(points)
        trials = self._trials_at(points, keys)
        self._searched.update(keys)
        return trials

    def _trials_at(self, points: Array, keys: list[bytes]) -> list[Trial]:
        new_rows = self.log.untried(keys)
        if new_rows:
            self._check_noise_if_due()
            if len(new_rows) > self._room():
                raise SearchOver("evaluations")
            self.log.make(points[new_rows])
        trials = self.log.at(keys)
        self.problem.count_goals(trials)
        if new_rows:
            self._check_noise_if_due()
        return trials

    def _on_trial(self, trial: Trial) -> None:
        """Give up if the function looks broken."""
        self._advance()
        # A function may be NaN in most of its space, or fail wherever a constraint is broken.
        if not self.log.has_success and not trial.violation:
            self._failures += 1
            allowed = _MOST_FAILURES if trial.error == NOT_FINITE else _MOST_EXCEPTIONS
            if self._failures >= allowed:
                self.refuse_unless_one_succeeded()

    def refuse_unless_one_succeeded(self) -> None:
        if self.log.has_success:
            return
        first = self.log.in_order()[0]
        (params,) = self.problem.space.params(first.genes[np.newaxis])
        error = NoSuccessError(
            f"All {len(self.log)} trials failed. The first, at {params}: {first.error}"
        )
        for line in first.traceback.splitlines():
            error.add_note(line)
        raise error

    def _refuse_another_function(self, folder: Path) -> None:
        """Try edited code on the best point so far, since an edit may change no value."""
        if not self.log.has_success:
            return
        best = self.best_trial()
        (now,) = self._make_trials([max(self.log.by_number) + 1], best.genes[np.newaxis])
        known = [best, *(trial for trial in self.log.repeats_of(best) if not trial.error)]
        before = np.array([trial.values + trial.constraints for trial in known])
        after, noise = now.values + now.constraints, 10 * np.ptp(before, axis=0)
        if len(after) != before.shape[1] or not np.allclose(after, before[0], 1e-9, noise):
            raise ToolkitError(
                f"Cannot resume {folder} with another problem: the function or a constraint "
                f"has changed. Trial {best.number} gave {before[0].tolist()}, and now gives "
                f"{now.error or list(after)}."
            )

    # The best of many noisy values is too good to be true. So the last trials of the budget are
    # kept back, until a repeat of the best point has shown that there is no noise.

    @property
    def _reserve(self) -> int:
        return _repeats_to_afford(self.limits.evaluations)

    def _room(self) -> float:
        """Count the trials that the optimizer may still have."""
        if self._was_checked() and not self.log.is_noisy:
            return self.trials_left
        return self.trials_left - self._reserve

    def _was_checked(self) -> bool:
        cannot_check = self.problem.goals > 1 or not self.log.has_success
        return cannot_check or self.log.last_repeat >= self.limits.evaluations - self._reserve

    def _check_noise_if_due(self) -> None:
        if self._room() <= 0 and not self._was_checked():
            self._repeat_best(1)

    def _measure_noise(self) -> None:
        """After the search, evaluate the best point afresh: once, or many times if it is noisy."""
        wanted = _repeats_to_afford(len(self.log))
        if self.problem.goals > 1 or not (wanted or self.log.repeats):
            return
        if not self._was_checked() and not self.log.repeats_of(self.best_trial()):
            self._repeat_best(1)
        if self.log.is_noisy:
            missing = wanted - len(self.log.repeats_of(self.best_trial()))
            self._repeat_best(self.trials_left if self.trials_left <= self._reserve else missing)

    def _repeat_best(self, times: float) -> None:
        times = min(times, self.trials_left)
        if times > 0:
            self.log.make(np.tile(self.best_trial().genes, (int(times), 1)), is_repeat=True)


def _repeats_to_afford(trials: float) -> int:
    return 0 if trials < 10 else max(2, int(min(trials / 10, _MOST_REPEATS)))


def _identity(evaluator: Evaluator, settings: Settings, problem: TrialProblem) -> dict[str, str]:
    """Describe what a resumed search must share with the first."""
    space, optimizer, initial = evaluator.space, settings.optimizer, problem.initial
    options = {key: value for key, value in optimizer.options().items() if key not in _LIMITS}
    parts = {f"the parameter {name}": declared for name, declared in space.declared.items()} | {
        "the order of the parameters": list(space.parameters),
        "the start": None if initial is None else space.decode(initial[np.newaxis])[0].tolist(),
        "the number of constraints": len(evaluator.constraints),
        "the optimizer": f"{optimizer.name}:{format_options(options)}",
        "maximize": np.asarray(settings.maximize).tolist(),
        "the seed": settings.seed,
    }
    return {key: steady_repr(part) for key, part in parts.items()}
