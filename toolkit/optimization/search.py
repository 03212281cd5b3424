"""One search of a user's function, from its settings to its result, whoever makes the trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.errors import ToolkitError
from toolkit.optimization.result import OptimizeResult, summarise
from toolkit.registry.catalogue import configure
from toolkit.registry.plugin import format_options
from toolkit.search.optimizer import Optimizer
from toolkit.search.problem import Plan, SearchOver
from toolkit.search.space import Params
from toolkit.search.trial_log import Header, TrialLog, fingerprint, steady_repr
from toolkit.search.trial_problem import NoSuccessError, TrialProblem
from toolkit.search.trials import Evaluator, Runner, Trial

_LIMITS = ("evaluations", "seconds", "stall", "generations")  # these may change on resuming
_FEWEST_BATCHES = 12  # more workers than this allows would leave the search too few steps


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


def with_budget(optimizer: str | Optimizer, **limits: float | None) -> Optimizer:
    """Configure an optimizer with those limits that are given."""
    given = {key: value for key, value in limits.items() if value is not None}
    chosen: Optimizer = configure("optimizer", optimizer, **given)
    return chosen


class FunctionSearch:
    """Joins an optimizer, a `TrialProblem` and a trial log. Close it, to free the log."""

    def __init__(self, evaluator: Evaluator, run: Runner, settings: Settings, plan: Plan) -> None:
        self._settings, self._run = settings, run
        self._advance: Callable[[], None] = lambda: None
        self._stop_reason = "interrupted"
        self._log: TrialLog | None = None
        space, optimizer = evaluator.space, settings.optimizer
        self.problem = problem = TrialProblem(space, run, settings.maximize, self._on_trial)
        problem.initial = None if settings.start is None else space.genes(settings.start)
        problem.budget = optimizer.budget(problem)
        if (optimizer.seconds is not None or optimizer.stall) and not evaluator.vectorized:
            problem.largest_batch = plan.workers  # these limits are checked between batches
        if plan.evaluations is None and problem.budget < math.inf:
            most_workers = max(4, int(problem.budget / _FEWEST_BATCHES))
            plan = Plan(int(problem.budget), min(plan.workers, most_workers))
        problem.plan = plan
        if settings.checkpoint is not None:
            self._fingerprint = fingerprint(evaluator.function, *evaluator.constraints)
            header = Header(self._identity(evaluator), self._fingerprint, plan)
            self._log = TrialLog(Path(settings.checkpoint), header)
            problem.plan = self._log.header.plan
            problem.restore(self._log.trials)
        self._search = optimizer.new_search(problem, settings.seed)

    def _identity(self, evaluator: Evaluator) -> dict[str, str]:
        space, optimizer, initial = evaluator.space, self._settings.optimizer, self.problem.initial
        options = {key: each for key, each in optimizer.options().items() if key not in _LIMITS}
        parts = {f"the parameter {name}": each for name, each in space.declared.items()} | {
            "the order of the parameters": list(space.parameters),
            "the start": None if initial is None else space.decode(initial[np.newaxis])[0].tolist(),
            "the number of constraints": len(evaluator.constraints),
            "the optimizer": f"{optimizer.name}:{format_options(options)}",
            "maximize": np.asarray(self._settings.maximize).tolist(),
            "the seed": self._settings.seed,
        }
        return {key: steady_repr(each) for key, each in parts.items()}

    def _on_trial(self, trial: Trial) -> None:
        if self._log:
            self._log.append(trial)
        self._advance()

    def run(self, advance: Callable[[], None] = lambda: None) -> None:
        """Search to the end, calling `advance` after each new trial."""
        self._advance = advance
        if self._log and self._log.header.fingerprint != self._fingerprint:
            self._refuse_another_function(self._log)
        try:
            stop_reason = self._drive()
            self.problem.refuse_unless_one_succeeded()
        except NoSuccessError:
            if self._log:  # so that the function is tried afresh once it is mended
                self._log.clear()
            raise
        self.problem.measure_noise()
        self._stop_reason = stop_reason

    def _drive(self) -> str:
        try:
            if self._settings.optimizer.finds_fronts or self.problem.initial is not None:
                self.problem.find_goals(np.random.default_rng(self._settings.seed).spawn(1)[0])
        except SearchOver as over:
            return str(over)
        self._settings.optimizer.drive(self._search)
        return self._search.stop_reason

    def _refuse_another_function(self, log: TrialLog) -> None:
        """Try edited code on the best point so far, since an edit may change no value."""
        if all(trial.error for trial in log.trials):
            return
        best = self.problem.best()
        (now,) = self._run([max(self.problem.trials) + 1], best.genes[np.newaxis])
        known = [best, *(each for each in self.problem.repeats_of(best) if not each.error)]
        before = np.array([each.values + each.constraints for each in known])
        after, noise = now.values + now.constraints, 10 * np.ptp(before, axis=0)
        if len(after) != before.shape[1] or not np.allclose(after, before[0], 1e-9, noise):
            raise ToolkitError(
                f"Cannot resume {log.folder} with another problem: the function or a constraint "
                f"has changed. Trial {best.number} gave {before[0].tolist()}, and now gives "
                f"{now.error or list(after)}."
            )

    def result(self) -> OptimizeResult:
        """Sum up the trials so far."""
        is_spent = len(self.problem.trials) >= self.problem.budget
        reason = "evaluations" if is_spent else self._stop_reason
        return summarise(self.problem, self._search.trace(), reason)

    def close(self) -> None:
        if self._log:
            self._log.close()
