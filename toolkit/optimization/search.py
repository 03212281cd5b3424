"""The search of a user's function: the driver that spends a budget of trials, and resumes."""

import hashlib
import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import RelayedError, ToolkitError
from toolkit.core.registry.catalogue import configure
from toolkit.core.registry.plugin import format_options
from toolkit.core.runs.archive import versions
from toolkit.core.search.driver import Progress, Search, Trials
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan, SearchOver
from toolkit.optimization import noise
from toolkit.optimization.earlier import EarlierTrials, read_earlier
from toolkit.optimization.problems import TrialProblem
from toolkit.optimization.result import OptimizeResult, summarise
from toolkit.optimization.space import Params
from toolkit.optimization.trial_log import Header, TrialLog, point_keys
from toolkit.optimization.trials import NOT_FINITE, Evaluator, Trial
from toolkit.optimization.workers import Workers

_LIMITS = ("evaluations", "seconds", "stall", "stop_at", "generations")  # may change on resuming
_FEWEST_BATCHES = 12  # more workers than this allows would leave the search too few steps
_MOST_EXCEPTIONS, _MOST_FAILURES = 25, 100  # in a row
_FEWEST_TO_RETRY = 5
_MARGIN = 3  # standard deviations of a noisy constraint
_TRIALS_FOR_A_SPARE, _TRIES_FOR_A_SPARE = 500, 1000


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
    trials: EarlierTrials = None
    asynchronous: bool = False

    def __post_init__(self) -> None:
        self.optimizer.check_offers(frozenset(), "a plain function")
        if np.asarray(self.maximize).dtype != bool or np.ndim(self.maximize) > 1:
            raise ToolkitError(f"maximize is true, false or a list of them, not {self.maximize!r}.")

    def check_goals(self, trial: Trial) -> None:
        """Refuse a trial whose count of values does not suit the settings."""
        goals = len(trial.values)
        if goals and np.ndim(self.maximize) and (entries := np.size(self.maximize)) != goals:
            raise ToolkitError(f"maximize has {entries} entries, for {goals} goals.")
        self.optimizer.check_goals(goals)


def with_budget(
    optimizer: str | Optimizer, callback: object = None, **limits: float | None
) -> Optimizer:
    """Configure an optimizer with the callback and those limits that are given."""
    given = {key: value for key, value in limits.items() if value is not None}
    chosen: Optimizer = configure("optimizer", optimizer, **given)
    return chosen.watched(callback)


def open_log(evaluator: Evaluator, settings: Settings, plan: Plan) -> tuple[TrialLog, Plan]:
    """Gather the earlier trials and those of any checkpoint, and settle what to plan for."""
    earlier = read_earlier(settings.trials, evaluator)
    log = TrialLog(earlier)
    if log.first_success:
        settings.check_goals(log.first_success)
    budget = settings.optimizer.budget(TrialProblem(evaluator.space, settings.maximize, log))
    if plan.evaluations is None and budget < math.inf:
        most_workers = max(4, int(budget / _FEWEST_BATCHES))
        plan = Plan(int(budget), min(plan.workers, most_workers))
    if settings.checkpoint is not None:
        digest = hashlib.sha256()
        for trial in earlier:
            digest.update(np.append(trial.genes, trial.values + trial.constraints).tobytes())
        conditions = {
            "versions": versions(),
            "earlier": digest.hexdigest()[:16],
            "asynchronous": settings.asynchronous,
        }
        header = Header(_identity(evaluator, settings), conditions, plan)
        plan = log.resume_from(Path(settings.checkpoint), header)
    return log, plan


def _identity(evaluator: Evaluator, settings: Settings) -> dict[str, str]:
    """Describe what a resumed search must share with the first."""
    space, optimizer, start = evaluator.space, settings.optimizer, settings.start
    options = {key: value for key, value in optimizer.options().items() if key not in _LIMITS}
    parts = {f"the parameter {name}": declared for name, declared in space.declared.items()} | {
        "the order of the parameters": list(space.parameters),
        "the start": None if start is None else space.decode(space.genes(start)[None])[0].tolist(),
        "the number of constraints": len(evaluator.constraints),
        "the optimizer": f"{optimizer.name}:{format_options(options)}",
        "maximize": np.asarray(settings.maximize).tolist(),
        "the seed": settings.seed,
    }
    # Memory addresses differ between processes.
    return {key: re.sub(r" at 0x[0-9a-fA-F]+", "", repr(part)) for key, part in parts.items()}


class FunctionSearch(Search):
    """A search whose evaluations are the trials of a log.

    Every trial counts against the limit, whoever made it: the optimizer, an earlier run, a spare
    worker, the user of a `Study`, or the measuring of noise.

    The log may be ahead of the optimizer, as it is on resuming. The optimizer learns of each trial
    at the step at which it first did, and so takes the same path again.
    """

    problem: TrialProblem

    def __init__(self, log: TrialLog, workers: Workers, settings: Settings, plan: Plan) -> None:
        self.log, self._workers, self._settings = log, workers, settings
        self._advance: Callable[[], None] = lambda: None
        self._known: dict[int, Trial] = {}
        self._requested: dict[int, None] = {}
        """The trials that the optimizer has asked for, and not yet learned of."""
        self._to_replay = deque(log.proposals)
        self._knows_noise = self._is_checked = self._is_finished = False
        self._failures, self._patience = 0, 1
        self._means: dict[int, Trial] = {}
        """What stands for the replicates at a point, if the search began with some."""
        self._promising: Trial | None = None
        """The best of the latest trials, if it reached `stop_at` and is still to be confirmed."""

        optimizer, space = settings.optimizer, workers.evaluator.space
        problem = TrialProblem(space, settings.maximize, log, self._answer)
        problem.plan = plan
        if settings.start is not None:
            problem.initial = space.genes(settings.start)
        is_watched = optimizer.seconds is not None or optimizer.stop_at is not None
        if (optimizer.stall or is_watched) and not (
            workers.evaluator.vectorized or settings.asynchronous
        ):
            problem.batch = plan.workers  # these limits are checked between batches
        seed = [settings.seed, log.inherited] if log.inherited else settings.seed
        rng = np.random.default_rng(seed)
        super().__init__(problem, optimizer.limits(problem), rng, None, optimizer.check_goals)
        budget = self.limits.evaluations
        self._reserve = int(min(noise.repeats_to_afford(budget, log.earlier), budget / 2))

    @property
    def trials_left(self) -> float:
        """How many more may be started."""
        return self.limits.evaluations - len(self.log) - len(self.log.open)

    def run(self, advance: Callable[[], None] = lambda: None) -> None:
        """Search to the end, calling `advance` after each new trial."""
        self._advance = advance
        try:
            try:
                self._start()
            except SearchOver as over:
                self.stop_reason = str(over)
            else:
                self._settings.optimizer.drive(self)
            if self.stop_reason != "failures":
                self._conclude()
        except SearchOver as over:
            self.stop_reason = str(over)
        self._is_finished = True

    def result(self) -> OptimizeResult:
        """Sum up the trials so far."""
        reason = self.stop_reason if self._is_finished else "interrupted"
        is_spent = len(self.log) >= self.limits.evaluations
        if is_spent and reason not in ("failures", "callback", "stop_at"):
            reason = "evaluations"
        return summarise(self.problem, self.trace(), reason, self._settings.optimizer.spec)

    def _start(self) -> None:
        """Try the start, and points until one shows the goals. Then go on from the best known."""
        problem, rng = self.problem, np.random.default_rng(self._settings.seed).spawn(1)[0]
        self._await([trial.number for trial in self._workers.queue])  # those that were cut short
        inherited = self._learn(self.log.finish_order[: self.log.inherited])
        if self._knows_noise:
            means = {mean.genes.tobytes(): mean for mean in noise.averaged(inherited)}
            self._means = {t.number: means.get(t.genes.tobytes(), t) for t in inherited}
        self._take_in([self._means.get(trial.number, trial) for trial in inherited])
        if self._settings.asynchronous:
            self._take_in(self._learn())
        if problem.initial is not None:
            self._try(problem.initial)
        if self._settings.optimizer.finds_fronts or problem.initial is not None:
            shares = rng.uniform(0.4, 0.6, len(problem.lower))
            for _ in range(_MOST_FAILURES):
                if any(trial.values for trial in self._known.values()):
                    break
                self._try(problem.lower + shares * (problem.upper - problem.lower))
                shares = rng.random(len(problem.lower))
        known = noise.averaged(self._known.values())
        if best := problem.best(known):
            problem.initial, problem.earlier = np.array(best.genes), known

    def _try(self, genes: Array) -> None:
        self._answer(self.problem.snap(genes[np.newaxis]))
        self._take_in(self._learn())

    def _conclude(self) -> None:
        if self.stop_reason in ("time", "stop_at", "callback"):
            self.log.cancel(self._workers.queue)
        if not self._workers.fills_itself:  # a user who asks now is given the repeats
            self._await(list(self.log.open))
        wants_no_more = self.stop_reason == "callback" and not self.log.is_noisy
        if not (wants_no_more or self.stop_reason == "stop_at"):  # which has been confirmed
            self._measure_noise()
        self._await(list(self.log.open))

    # What an optimizer calls.

    def submit(self, genes: Array) -> None:
        self.report()
        self._stop_at_a_limit()
        points = self.problem.snap(np.array(genes, dtype=np.float64, ndmin=2))
        numbers = self._request(points)
        self._idle = self._idle + 1 if self._known.keys() >= set(numbers) else 0
        if self._settings.asynchronous:
            while not self._next_to_replay() and not self._workers.is_free:
                self._collect()
            self._take_in(self._learn())
        elif len(self._requested) >= self.problem.plan.workers or self._idle:
            self.wait()

    def wait(self) -> None:
        self._await(list(self._requested), may_fill=True)
        self._take_in(self._learn())

    def trials(self) -> Trials:
        known, unknown = list(self._known.values()), list(self._requested)
        if self._settings.asynchronous:
            log = self.log
            if not self._knows_noise:  # the driver's own repeats would tell it nothing new
                known = [trial for trial in known if not trial.is_repeat or trial.seen is not None]
            started = [*log.open, *log.finish_order[len(self._known) :]]
            upcoming = self._next_to_replay()
            if upcoming:  # only those that had been started by then
                started = [number for number in started if number < upcoming.number]
            unknown = sorted({*unknown, *started})
        return self._view(known, map(self._trial, unknown), self._knows_noise)

    def check_noise(self) -> bool:
        self.wait()
        best = self.problem.best(self._known.values())
        needed = min(self._reserve, noise.repeats_to_notice(self._known.values()))
        for times in range(1, needed + 1):
            if self._knows_noise or not best:
                break
            seen = len(self._known) if self._settings.asynchronous else None
            self._requested |= {t.number: None for t in self._repeat(best.genes, times, seen)}
            self.wait()
        return self._knows_noise

    def outputs(self, population: Array, name: str) -> list[Array | None]:
        points = self.problem.snap(np.array(population, dtype=np.float64, ndmin=2))
        return [self._output(trial, name) for trial in self.problem.trials_at(points)]

    def _output(self, trial: Trial, name: str) -> Array | None:
        if trial.error:
            return None
        repeats = self.log.repeats_at(trial.genes)
        for holder in (trial, *repeats):
            if (array := self.log.array(holder.number, name)) is not None:
                return array
        if self._room() <= 0:
            raise SearchOver("evaluations")
        return self.log.array(self._repeat(trial.genes, len(repeats) + 1)[-1].number, name)

    def _progress(self) -> Progress:
        progress, latest = super()._progress(), next(reversed(self._known))
        (params,) = self.problem.space.params(self.problem.snap(progress.params[np.newaxis]))
        repeats = sum(0 <= number <= latest for number in self.log.repeats)
        return replace(progress, params=params, evaluations=self.evaluations + repeats)

    def _batch_size(self) -> int:
        # A first generation must leave the reserve too, though no success has yet called for it.
        room = self._room() if self.log.first_success else self.trials_left - self._reserve
        return int(max(1, min(super()._batch_size(), room)))

    def _costs_and_count(self, batch: Array) -> tuple[Array, int]:
        was_waiting = bool(self._requested)
        costs = self.problem.costs(batch)
        learned = self._learn()
        if was_waiting or self._settings.asynchronous:  # not all of them are of this batch
            self._consider_trials(learned)
        return costs, _count(learned)

    # From points to trials.

    def _trial(self, number: int) -> Trial:
        return self.log.finished.get(number) or self.log.open[number]

    def _answer(self, points: Array) -> list[Trial]:
        """Give the finished trial at each point that the optimizer asks for."""
        numbers = self._request(points)
        self._await(
            numbers if self._settings.asynchronous else list(self._requested), may_fill=True
        )
        return [self._means.get(number) or self.log.finished[number] for number in numbers]

    def _request(self, points: Array) -> list[int]:
        """Find the trial at each point, and start one where there is none."""
        log, keys = self.log, point_keys(points)
        new = {key: row for row, key in enumerate(keys) if key not in log.number_at}
        if new:
            self._check_noise_if_due(len(new))
            new = {key: row for key, row in new.items() if key not in log.number_at}
            if len(new) > max(0, self._room()):
                raise SearchOver("evaluations")
            seen = len(self._known) if self._settings.asynchronous else None
            if self._begin(list(new), points[list(new.values())], seen):
                self._to_replay.clear()
        numbers = [log.number_at[key] for key in keys]
        unknown = [number for number in numbers if number not in self._known]
        if not unknown and len(log.number_at) >= self.problem.space.size:
            raise SearchOver("exhausted")
        self._requested |= dict.fromkeys(unknown)
        return numbers

    def _begin(self, keys: list[bytes], points: Array, seen: int | None = None) -> int:
        """Queue a trial for each new point, unless it is adjusted to a known one. Count them."""
        log, adjusted = self.log, self._workers.adjusted(points)
        actual_keys = keys if adjusted is points else point_keys(adjusted)
        queued = 0
        for key, actual in zip(keys, actual_keys, strict=True):
            if actual in log.number_at:
                log.number_at[key] = log.number_at[actual]
            else:
                asked = None if actual == key else np.frombuffer(key)
                self._queue(log.begin(actual, False, asked, seen))
                queued += 1
        return queued

    def _queue(self, trial: Trial) -> None:
        self._workers.queue.append(trial)
        if self._settings.asynchronous and not self._workers.fills_itself:
            self.log.write(trial)

    def _await(self, numbers: list[int], may_fill: bool = False) -> None:
        """Wait for some trials. An asynchronous search goes on with others, up to its limits."""
        workers = self._workers
        is_filled = may_fill and self._settings.asynchronous and not workers.fills_itself
        for number in numbers:
            while number in self.log.open:
                while is_filled and workers.is_free and self._room() > 0 and self.start_spare():
                    pass
                self._collect()
                if is_filled:
                    self._take_in(self._learn())
                    if self._has_reached_stop_at():
                        raise SearchOver("stop_at")
                    if time.monotonic() >= self.limits.deadline:
                        raise SearchOver("time")

    def _collect(self) -> None:
        for outcome in self._workers.wait():
            if outcome.values and not self.log.first_success:
                self._settings.check_goals(outcome)
            trial = self.log.finish(outcome)
            self._advance()
            if trial.values:
                self._failures = 0
            elif not trial.violation:  # a function may fail wherever a constraint is broken
                self._count_failure(trial)

    def start_spare(self) -> bool:
        """Queue a trial that the optimizer has not asked for, if a new point can be found."""
        log, problem = self.log, self.problem
        if self._room() <= 0 < self.trials_left and log.is_noisy:  # the rest is for measuring
            self._queue(log.begin(problem.best_in_log().genes.tobytes(), True))
            return True
        rng = np.random.default_rng([self._settings.seed, len(log), len(log.open)])
        numbers = log.finish_order[-_TRIALS_FOR_A_SPARE:]
        view = self._view([log.finished[n] for n in numbers], log.open.values(), log.is_noisy)
        for attempt in range(_TRIES_FOR_A_SPARE):
            if self.spare and not attempt:
                genes = self.spare(view, rng)
            else:
                genes = problem.vary(view, rng, is_random=attempt > _TRIES_FOR_A_SPARE / 10)
            point = problem.snap(np.clip(np.atleast_2d(genes), problem.lower, problem.upper))
            keys = point_keys(point)
            if keys[0] not in log.number_at and self._begin(keys, point):
                return True
            if len(log.number_at) >= problem.space.size:
                break
        return False

    # What the optimizer knows.

    def _next_to_replay(self) -> Trial | None:
        """Give the next trial that the optimizer asked for, when it came this way before."""
        upcoming = self._to_replay
        while upcoming and (upcoming[0] in self._requested or upcoming[0] in self._known):
            upcoming.popleft()
        return self._trial(upcoming[0]) if upcoming else None

    def _learn(self, numbers: Iterable[int] | None = None) -> list[Trial]:
        """Let the optimizer know of more trials: by default, all that it may by now."""
        log = self.log
        if numbers is None and self._settings.asynchronous:
            upcoming = self._next_to_replay()
            end = log.proposals[upcoming.number] if upcoming else None
            numbers = log.finish_order[len(self._known) : end]
        elif numbers is None:
            numbers = list(self._requested)
        learned = [log.finished[number] for number in numbers]
        for trial in learned:
            self._known[trial.number] = trial
            self._requested.pop(trial.number, None)
            self._knows_noise = self._knows_noise or log.shows_noise(trial)
        if self.limits.stop_at is not None:
            best = self.problem.best(filter(None, [*learned, self._promising]))
            self._promising = best if best and self._reaches_stop_at(best) else None
        return learned

    def _take_in(self, learned: list[Trial]) -> None:
        self.evaluations += _count(learned)
        self._consider_trials(learned)

    def _consider_trials(self, learned: list[Trial]) -> None:
        # Until one succeeds, it is not known how many costs a trial has.
        if trials := [trial for trial in learned if trial.values and not trial.is_repeat]:
            self._idle = 0
            self._consider(np.array([t.genes for t in trials]), self.problem.costs_of(trials))

    def _view(self, finished: list[Trial], running: Iterable[Trial], is_noisy: bool) -> Trials:
        problem, width = self.problem, len(self.problem.lower)
        genes = np.reshape([trial.genes for trial in finished], (-1, width))
        open_genes = np.reshape([trial.genes for trial in running], (-1, width))
        costs = problem.costs_of(finished)
        return Trials(genes, costs, *problem.split(finished), open_genes, is_noisy)

    # Failures.

    def resume(self, recheck: bool) -> None:
        """Make sure that the function is the log's, and queue what was cut short or failed."""
        log = self.log
        if recheck and log.file:
            self._refuse_another_function(log.file.folder)
        latest_first = (log.finished[number] for number in reversed(log.finish_order))
        closing = takewhile(lambda trial: trial.number >= 0 and trial.error, latest_first)
        failures = [trial.number for trial in closing if not trial.violation]
        if len(failures) >= _FEWEST_TO_RETRY or (failures and not log.first_success):
            log.withdraw(failures)
            self._to_replay = deque(log.proposals)
        self._workers.queue.extend(log.open.values())

    def _count_failure(self, trial: Trial) -> None:
        """Stop after many in a row, unless the function still works at the best point."""
        self._failures += 1
        allowed = _MOST_FAILURES if trial.error == NOT_FINITE else _MOST_EXCEPTIONS
        if self._failures < allowed * self._patience:
            return
        self.refuse_unless_one_succeeded()
        if self._workers.call(self.problem.best_in_log().genes).error:
            raise SearchOver("failures")
        self._failures, self._patience = 0, 2 * self._patience

    def refuse_unless_one_succeeded(self) -> None:
        if self.log.first_success:
            return
        trials = self.log.in_order()
        if not trials:
            raise ToolkitError("There is no result until a trial has finished.")
        first = next((trial for trial in trials if trial.number >= 0), trials[0])
        params, count = self.problem.space.point(first.genes), len(trials)
        error = NoSuccessError(f"All {count} trials failed. The first, at {params}: {first.error}")
        for line in first.traceback.splitlines():
            error.add_note(line)
        raise error

    def _refuse_another_function(self, folder: Path) -> None:
        made = [trial for trial in self.log.successes() if trial.number >= 0]
        best = self.problem.best(made)
        if not best:
            return
        known, is_coarse = [best, *self.log.fresh_at(best.genes)], noise.repeats_to_notice(made) > 1
        now = noise.contradiction(known, lambda: self._workers.call(best.genes), is_coarse)
        if not now:
            return
        params = self.problem.space.point(best.genes)
        gave = f"Trial {best.number} gave {list(best.values + best.constraints)}"
        if now.error:
            raise RelayedError(f"Cannot resume {folder} yet. {gave}, and now fails: {now.error}")
        raise RelayedError(
            f"Cannot resume {folder} with another problem: the function or a constraint has "
            f"changed. {gave}, and now gives {list(now.values + now.constraints)}. To go on from "
            f"the old points, search in a new folder with that trial as the `start`: {params}. "
            "If the old values still hold, turn `recheck` off."
        )

    # The best of many noisy values is too good to be true. So the last trials of the budget are
    # kept back, until repeats of the best point have shown that there is no noise.

    def _room(self) -> float:
        """Count the trials that the optimizer may still have."""
        can_measure = self.problem.goals == 1 and self.log.first_success
        return self.trials_left - (self._reserve if can_measure else 0)

    def _check_noise_if_due(self, wanted: int) -> None:
        if self._is_checked or self.problem.goals > 1 or not self.log.first_success:
            return
        if self._room() <= 0:
            self._check_noise(self._reserve)
        elif self._settings.asynchronous and self.problem.plan.workers > 1:
            # Early, so that no worker waits for the answer.
            is_due = self._reserve and self.trials_left <= self.limits.evaluations / 2
            if is_due and not self.log.repeats:
                self._queue(self.log.begin(self.problem.best_in_log().genes.tobytes(), True))
                if self._room() < wanted:  # the batch needs all the rest
                    self._reserve -= 1

    def _check_noise(self, most: int) -> None:
        log = self.log
        self._await(list(log.repeats if self._settings.asynchronous else log.open))
        needed = noise.repeats_to_notice(log.in_order())
        while len(log.repeats) < most and self.trials_left > 0 and not log.is_noisy:
            if sum(not log.finished[number].error for number in log.repeats) >= needed:
                break
            genes = self.problem.best_in_log().genes
            self._repeat(genes, len(log.repeats_at(genes)) + 1)
        self._is_checked = True
        if not log.is_noisy:
            self._reserve = 0

    def _measure_noise(self) -> None:
        """After the search, evaluate the chosen point afresh if the function is noisy."""
        log = self.log
        if self.problem.goals > 1 or not log.first_success:
            return
        steps = _count([*log.finished.values(), *log.open.values()])
        is_done = self._room() <= 0 or self.stop_reason == "exhausted"
        wanted = self._reserve if is_done else noise.repeats_to_afford(steps, log.earlier)
        if not self._is_checked:
            self._check_noise(wanted)
        if not (wanted and log.is_noisy):
            return
        genes = self._choose_under_noise(wanted)
        made = [repeat.number for repeat in log.repeats_at(genes)]
        if self._room() <= 0:
            wanted = len(made) + int(self.trials_left)
        elif max(log.repeats, default=None) not in made:  # the last repeat marks the choice
            wanted = max(wanted, len(made) + 1)
        self._repeat(genes, wanted)

    def _choose_under_noise(self, repeats: int) -> Array:
        """Take the best that is safely within a noisy constraint, or the optimizer's choice."""
        problem, best = self.problem, self.problem.best_in_log()
        if best.constraints:
            fresh = [t for t in self._repeat(best.genes, max(1, repeats // 3)) if t.values]
            spread = noise.deviation([best, *fresh])[1:]
            if spread.any():
                return problem.best_in_log(_MARGIN * spread).genes
        if self.recommended is not None:
            point = np.clip(np.atleast_2d(self.recommended), problem.lower, problem.upper)
            (genes,) = self._workers.adjusted(problem.snap(point))
            if any(trial.values and not trial.violation for trial in self._repeat(genes, 1)):
                return np.asarray(genes)
        return best.genes

    def _reaches_stop_at(self, trial: Trial, margin: float = 0) -> bool:
        sign, stop_at = float(self.problem.signs.flat[0]), self.limits.stop_at
        if stop_at is None or trial.violation:
            return False
        return sign * (trial.values[0] - stop_at) + margin <= 0

    def _has_reached_stop_at(self) -> bool:
        """Repeat a trial that reached it, until the repeats agree, fall short, or confirm it."""
        log, trial, self._promising = self.log, self._promising, None
        if not trial:
            return False
        most = max(2, noise.repeats_to_afford(self.limits.evaluations, log.earlier))
        needed = min(most, noise.repeats_to_notice(self._known.values()))
        for times in sorted({needed, most, *(2**k for k in range(most.bit_length()))}):
            if log.is_noisy and times - len(log.repeats_at(trial.genes)) > max(0, self._room()):
                return False
            fresh = [repeat for repeat in self._repeat(trial.genes, times) if repeat.values]
            if not log.is_noisy and (len(fresh) >= needed or self.trials_left <= 0):
                return True
            if fresh and not self._reaches_stop_at(noise.mean_of(fresh)):
                return False
        if not (fresh and log.is_noisy):
            return bool(fresh)
        scatter = noise.Noise(log.successes())
        margin = noise.REACH * scatter.errors(fresh)[0]
        return self._reaches_stop_at(scatter.cautious_mean(fresh), margin)

    def _repeat(self, genes: Array, times: int, seen: int | None = None) -> list[Trial]:
        """Give a point's first repeats. Those that are lacking are made, while the budget lasts."""
        lacking = int(max(0, min(times - len(self.log.repeats_at(genes)), self.trials_left)))
        for _ in range(lacking):
            self._queue(self.log.begin(genes.tobytes(), True, seen=seen))
        self._workers.queue.rotate(lacking)  # ahead of trials that they may make needless
        numbers = [repeat.number for repeat in self.log.repeats_at(genes)[:times]]
        self._await(numbers)
        return [self.log.finished[number] for number in numbers]


def _count(learned: Iterable[Trial]) -> int:
    """Count the trials that are steps of this search."""
    return sum(trial.number >= 0 and not trial.is_repeat for trial in learned)
