"""`Study`: the search of `optimize`, for trials that the user makes."""

import math
import numbers
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Literal

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan
from toolkit.optimization.earlier import EarlierTrials, numbered
from toolkit.optimization.feasibility import nearest_feasible
from toolkit.optimization.result import OptimizeResult
from toolkit.optimization.search import FunctionSearch, Settings, open_log, with_budget
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trial_log import TrialLog
from toolkit.optimization.trials import Evaluator, Returned, Trial, as_constraints, finished_trial
from toolkit.optimization.workers import Workers

_PLANNED = 100  # experiments by hand are few
_BATCHES_TO_WAIT = 3  # for an open trial, before the search goes on without it
_ROUNDING = 1e-9  # by which a point on a constraint's edge may cross it on another computer
# Distances between points, as shares of a parameter's range.
_SAME = 1e-6  # what a trip through a text file may cost
_FINEST_DIAL, _USUAL_DIAL, _COARSEST_DIAL, _FARTHEST_ALTERED = 1e-3, 1e-2, 0.05, 0.25


class Study:
    """Suggest parameters, and learn from values that are measured outside Python.

    Parameters
    ----------
    bounds, optimizer, seed, start, trials, maximize, constraints
        As for `optimize`. No suggestion breaks one of the `constraints`.
    evaluations : int, optional
        How many trials to make. Without it, the study plans for 100 and never ends.
    batch : int, default=1
        How many trials you will ask for before telling their values.
    checkpoint : str or Path, optional
        A folder in which each trial is kept, so that the same call goes on in a later process.

    Examples
    --------
    >>> import toolkit
    >>> study = toolkit.Study({"x": (-5, 5)}, evaluations=40)
    >>> while not study.finished:
    ...     params = study.ask()
    ...     study.tell(params, (params["x"] - 1) ** 2)
    >>> round(study.result.params["x"], 3)
    1.0
    """

    def __init__(
        self,
        bounds: Bounds,
        optimizer: str | Optimizer = "auto",
        seed: int = 0,
        *,
        evaluations: int | None = None,
        start: Params | None = None,
        trials: EarlierTrials = None,
        maximize: bool | Sequence[bool] = False,
        constraints: object = (),
        batch: int = 1,
        checkpoint: str | Path | None = None,
    ) -> None:
        if not isinstance(batch, int) or batch < 1:
            raise ToolkitError(f"batch must be a whole number of at least 1, not {batch!r}.")
        chosen = with_budget(optimizer, evaluations=evaluations)
        plan = Plan(chosen.evaluations or _PLANNED, batch)
        if chosen.evaluations is None:
            chosen = with_budget(chosen, evaluations=sys.maxsize)
        self._space = Space(bounds)
        evaluator = Evaluator(float, self._space, as_constraints(constraints))
        self._settings = Settings(chosen, seed, start, maximize, checkpoint, trials, True)
        folder = None if checkpoint is None else Path(checkpoint).resolve()
        earlier = _OPEN.get(folder) if folder else None  # a notebook's cell may be run again
        with ExitStack() as if_refused:
            if earlier and not earlier.is_closed and (file := earlier.search.log.file):
                file.lock.release()
                if_refused.callback(file.lock.acquire)
            self._log, plan = open_log(evaluator, self._settings, plan)
            if_refused.callback(self._log.close)
            _refuse_other_constraints(evaluator, self._log, folder)
            self._relay = _Relay(evaluator, self._log, self._settings, plan)
            if_refused.pop_all()
        if earlier:
            earlier.close()
        self._unclaimed = list(self._log.open)
        """The trials that were open before this object was made."""
        if folder:
            _OPEN[folder] = self._relay
        weakref.finalize(self, self._relay.close)

    @property
    def finished(self) -> bool:
        """Whether the budget is spent, or the optimizer has nothing more to try."""
        relay = self._relay
        if not self._open_trials():
            relay.advance()
        is_spent = len(self._log) >= relay.search.limits.evaluations
        return is_spent or (relay.is_over and not self._log.open)

    @property
    def open(self) -> list[Params]:
        """The parameters that were asked for and have no value yet, even by an earlier process."""
        return [self._space.point(trial.genes) for trial in self._open_trials()]

    @property
    def result(self) -> OptimizeResult:
        """What has been found so far."""
        if not self._log.finished:
            raise ToolkitError("There is no result until a value has been told.")
        if not (self._open_trials() or self._relay.is_closed):
            self._relay.advance()
        self._relay.search.refuse_unless_one_succeeded()
        return self._relay.search.result()

    def ask(self) -> Params:
        """Suggest the next parameters to try.

        Returns
        -------
        dict or ndarray
            A new point. Once the budget has room for none, one that an earlier process left open.
        """
        relay, log = self._relay, self._log
        relay.refuse_if_closed()
        if len(log) + len(self._open_trials()) < relay.search.limits.evaluations:
            relay.advance()
            if not relay.queue and self._has_waited_too_long():
                relay.reset(is_restart=True)
                relay.advance()
            if relay.queue or (not relay.is_over and relay.search.start_spare()):
                log.write(relay.queue[0])
                return self._space.point(relay.queue.popleft().genes)
        while self._unclaimed:
            if trial := log.open.get(self._unclaimed.pop(0)):
                return self._space.point(trial.genes)
        if len(log.number_at) >= self._space.size:
            raise ToolkitError("The study has no more trials to suggest: it has covered the space.")
        advice = "Tell the values of those in `open`, or raise" if log.open else "Raise"
        raise ToolkitError(f"The study has no more trials to suggest. {advice} `evaluations`.")

    def tell(
        self, params: Params, value: Returned, *, trial: int | Literal["new"] | None = None
    ) -> None:
        """Record the outcome of a trial. If it is refused, nothing is recorded.

        Parameters
        ----------
        params : dict or ndarray
            The settings that were really used. Rounded or altered ones close the nearest open
            trial, those of a finished trial correct it, and others are a trial of your own.
        value : float, tuple of float, or dict
            As the function of `optimize` returns it. NaN if the trial failed.
        trial : int or "new", optional
            The number of the trial to correct or close, or "new" for a trial of your own. It is
            needed only where the settings could mean either, and the error then gives the numbers.
        """
        relay, log, space = self._relay, self._log, self._space
        relay.refuse_if_closed()
        genes = space.genes(params)
        if space.is_named and (
            lacking := [name for name in space.parameters if name not in params]
        ):
            raise ToolkitError(f"These parameters lack {lacking[0]!r}.")
        if isinstance(params, Mapping):
            _refuse_other_fixed_values(space, params)
        meant = self._trial_meant(genes) if trial is None else self._trial_named(trial, genes)
        is_correction = meant is not None and meant.number in log.finished
        if meant and (is_correction or _distance(space, meant.genes, genes) <= _SAME):
            genes = meant.genes
        if meant and is_correction and not isinstance(value, Mapping):
            value = _with_value(meant, value)
        told = finished_trial(0, genes, value, relay.evaluator.excesses_at(genes))
        goals = value["value"] if isinstance(value, Mapping) else value
        if any(isinstance(goal, bool | np.bool_) for goal in np.asarray(goals, object).flat):
            raise ToolkitError(f"Tell the number that was measured, or NaN, and not {goals!r}.")
        self._settings.check_goals(told)
        if not meant:
            self._add_own(told)
            return
        told = told._replace(number=meant.number, is_repeat=meant.is_repeat, asked=meant.asked)
        if genes is not meant.genes:
            told = told._replace(is_repeat=False, asked=_points(meant)[-1])
        if is_correction:
            self._correct(told)
        else:
            log.add(told._replace(seen=meant.seen))

    def _add_own(self, trial: Trial) -> None:
        """Keep it, and if that makes another point the best, go on from there."""
        log, relay = self._log, self._relay
        log.check(trial._replace(number=sys.maxsize))
        best = log.first_success and relay.search.problem.best_in_log().number
        log.add(trial._replace(number=log.new_number()))
        moves_best = log.first_success and relay.search.problem.best_in_log().number != best
        if moves_best or log.proposals.keys() <= {queued.number for queued in relay.queue}:
            relay.reset(is_restart=True)

    def _correct(self, trial: Trial) -> None:
        """Replace a value. If a suggestion rested on the old one, the search starts again."""
        log, relay = self._log, self._relay
        log.add(trial)
        relay.reset()
        if log.finish_order.index(trial.number) < max(log.proposals.values(), default=0):
            relay.reset(is_restart=True)

    def _trial_meant(self, genes: Array) -> Trial | None:
        """Find the open trial that settings stand for, or the finished one that they correct."""
        space, running = self._space, self._open_trials()

        def distance(trial: Trial) -> float:
            return _distance(space, trial.genes, genes)

        nearest = min(running, key=distance, default=None)
        offset = distance(nearest) if nearest else np.inf
        if offset <= _SAME:
            return nearest
        made = [trial for trial in reversed(self._log.finished.values()) if trial.number >= 0]
        previous = min(made, key=distance, default=None)
        moves = [_distance(space, t.genes, t.asked) for t in made if t.asked is not None]
        rounding = max(_USUAL_DIAL, 2 * max(moves, default=0))
        if previous and distance(previous) <= _SAME:
            # Two suggestions may be rounded to the same settings.
            is_round = previous.asked is not None or previous.seen is None
            if is_round and offset <= rounding:
                return nearest
            is_within_reach = previous.asked is not None and offset <= _COARSEST_DIAL
            if nearest and is_within_reach and _differ_by_rounding(space, nearest.genes, genes):
                raise self._ambiguity(previous, nearest)
            if len(twins := [trial for trial in made if distance(trial) <= _SAME]) > 1:
                options = " or ".join(
                    f"trial={t.number} (now {t.values[0] if t.values else 'failed'})" for t in twins
                )
                raise ToolkitError(
                    f"Several trials had these settings. To correct one, give {options}. "
                    'For another experiment of your own, give trial="new".'
                )
            return previous
        if offset > rounding and (similar := self._similar_trial(genes, offset / 2)):
            raise self._ambiguity(similar, nearest)
        return nearest if len(running) == 1 or offset <= _FARTHEST_ALTERED else None

    def _trial_named(self, name: int | str, genes: Array) -> Trial | None:
        """Find the trial that the user means, or None for a new one."""
        if name == "new":
            return None
        trials = {trial.number: trial for trial in [*self._log.in_order(), *self._open_trials()]}
        if isinstance(name, bool | str) or name not in trials or name < 0:
            raise ToolkitError(f'trial is "new" or the number of one of this study, not {name!r}.')
        trial = trials[name]
        if name in self._log.finished and self._gap(trial, genes) > _COARSEST_DIAL:
            raise ToolkitError(
                f"Trial {name} had other settings: {self._space.point(trial.genes)}."
            )
        return trial

    def _gap(self, trial: Trial, genes: Array) -> float:
        """Give the distance from where a trial was made or asked for, whichever is nearer."""
        return min(_distance(self._space, point, genes) for point in _points(trial))

    def _similar_trial(self, genes: Array, within: float) -> Trial | None:
        """Find the nearest finished trial for which these settings could stand."""
        for trial in sorted(self._log.finished.values(), key=lambda t: self._gap(t, genes)):
            gap = self._gap(trial, genes)
            if gap > min(within, _COARSEST_DIAL):
                break
            if gap < _USUAL_DIAL or any(
                _differ_by_rounding(self._space, point, genes) for point in _points(trial)
            ):
                return trial
        return None

    def _ambiguity(self, finished: Trial, running: Trial | None) -> ToolkitError:
        remedy = "edit it in `trials`" if finished.number < 0 else f"give trial={finished.number}"
        message = (
            f"These settings may be those of trial {finished.number}, which has finished: "
            f"{self._space.point(finished.genes)}. To correct its value, {remedy}. "
            'For another experiment of your own, give trial="new".'
        )
        if running:
            message += (
                f" To close the open trial at {self._space.point(running.genes)}, "
                f"give trial={running.number}."
            )
        return ToolkitError(message)

    def _has_waited_too_long(self) -> bool:
        """Tell whether the optimizer is held up by a trial that many later ones have overtaken."""
        log = self._log
        most = _BATCHES_TO_WAIT * self._relay.search.problem.plan.workers
        latest = log.finish_order[log.inherited :][-most:]
        return len(latest) == most and not any(
            n in log.proposals or n in log.repeats for n in latest
        )

    def _open_trials(self) -> list[Trial]:
        unasked = {trial.number for trial in self._relay.queue}
        return [trial for number, trial in self._log.open.items() if number not in unasked]


def _refuse_other_constraints(evaluator: Evaluator, log: TrialLog, folder: Path | None) -> None:
    """Refuse constraints by which a kept trial would be feasible and was not, or the reverse."""
    if not evaluator.constraints:
        return
    for trial in log.successes():
        if trial.number < 0:
            continue
        now = np.array(evaluator.excesses_at(trial.genes))
        before = np.array(trial.constraints[: len(now)])
        if np.all(before <= _ROUNDING) != np.all(now <= _ROUNDING):
            raise ToolkitError(
                f"Cannot resume {folder} with another problem: a constraint has changed. At trial "
                f"{trial.number} they gave {before.tolist()}, and now give {now.tolist()}. Open it "
                "with the old ones, and give its `result.trials` as `trials` in a new folder."
            )


def _refuse_other_fixed_values(space: Space, params: Mapping[str, object]) -> None:
    """A trial has no room for another fixed number or text, so it would be misreported."""
    for name, told in params.items():
        fixed = space.declared[name]
        if not isinstance(fixed, str | numbers.Real) or str(told) == str(fixed):
            continue
        if isinstance(fixed, numbers.Real) and isinstance(told, numbers.Real):
            roundings = [float(fixed), *(round(float(fixed), places) for places in range(16))]
            if any(math.isclose(told, rounded, rel_tol=_SAME) for rounded in roundings):
                continue
        raise ToolkitError(
            f"{name} is fixed at {fixed!r} in this study, and these settings have {told!r}. "
            "To vary it, give it a range in a new study, with the results so far as `trials`."
        )


def _distance(space: Space, first: Array, second: Array) -> float:
    """Give the largest difference in a gene, as a share of its range. Another option is 1."""
    offsets = np.abs(first - second) / np.maximum(space.upper - space.lower, 1e-300)
    return float(np.where(space.unordered, offsets > 0, offsets).max())


def _with_value(trial: Trial, value: Returned) -> Returned:
    """Put a new value beside the constraints and other outputs that were told with the old one."""
    outputs = dict(trial.outputs or {})
    excesses = [outputs.pop(name) for name in numbered("constraint", outputs)]
    return outputs | {"value": value, "constraints": excesses} if outputs or excesses else value


def _points(trial: Trial) -> list[Array]:
    return [trial.genes] if trial.asked is None else [trial.genes, trial.asked]


def _differ_by_rounding(space: Space, first: Array, second: Array) -> bool:
    """Tell whether each number of one is the other's, to more or fewer decimal places."""
    pair = space.params(np.array([first, second]))
    values = [params.values() if isinstance(params, dict) else params for params in pair]
    return all(
        any(
            math.isclose(round(one, places), other) or math.isclose(round(other, places), one)
            for places in range(-15, 16)
        )
        for one, other in zip(*values, strict=True)
        if isinstance(one, float) and one != other and not math.isnan(one)
    )


class _Abandoned(BaseException):
    """Ends the thread of a search that is no longer in use."""


class _Relay(Workers):
    """Stands for a study's user, who takes trials from the queue and puts their values in the log.

    Optimizers keep their own loop, so the search has a thread. It runs only while the caller waits
    for a suggestion, and so chooses each from all that has been told by then.
    """

    fills_itself = True
    search: FunctionSearch

    def __init__(self, evaluator: Evaluator, log: TrialLog, settings: Settings, plan: Plan) -> None:
        super().__init__(evaluator)
        self._log, self._settings, self._plan = log, settings, plan
        self._thread: threading.Thread | None = None
        self._resumed: SimpleQueue[bool] = SimpleQueue()
        self._paused: SimpleQueue[BaseException | None] = SimpleQueue()
        self.is_closed = False
        self.reset()

    def adjusted(self, points: Array) -> Array:
        return np.reshape([self._adjusted(genes) for genes in points], points.shape)

    def _adjusted(self, genes: Array) -> Array:
        """Meet the constraints. A step that is too fine for the user's dials is not taken."""
        space = self.evaluator.space
        for trial in self._log.finished.values():
            if trial.asked is not None:
                dial = min(_distance(space, trial.asked, trial.genes) / 2, _FINEST_DIAL)
                if min(_distance(space, at, genes) for at in (trial.asked, trial.genes)) < dial:
                    return trial.genes
        return nearest_feasible(self.evaluator, genes) if self.evaluator.constraints else genes

    def wait(self) -> Iterable[Trial]:
        self._paused.put(None)
        if not self._resumed.get():
            raise _Abandoned
        return ()

    def advance(self) -> None:
        """Let the search run until it has a suggestion, needs a value, or is over."""
        self.refuse_if_closed()
        if self.queue or self.is_over:
            return
        if self._thread:
            self._resumed.put(True)
        else:
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
        try:
            failure = self._paused.get()
        except KeyboardInterrupt as interruption:  # the thread must be at rest before it is ended
            failure = self._paused.get() or interruption
        if failure:
            self.reset()
            raise failure

    def _run(self) -> None:
        failure = None
        try:
            with suppress(_Abandoned):
                self.search.run()
        except BaseException as error:
            failure = error
        self.is_over = True
        self._paused.put(failure)

    def reset(self, is_restart: bool = False) -> None:
        """Drop the search and its unasked suggestions. The next replays the log, or restarts."""
        if self._thread and not self.is_over:
            self._resumed.put(False)
            self._paused.get()
        self._thread, self.is_over = None, False
        self._log.cancel(self.queue)
        if is_restart:
            self._log.restart()
        self.search = FunctionSearch(self._log, self, self._settings, self._plan)

    def refuse_if_closed(self) -> None:
        if self.is_closed:
            raise ToolkitError("This study's folder has been opened again. Use the newer Study.")

    def close(self) -> None:
        self.is_closed = True
        self._resumed.put(False)
        self._log.close()


_OPEN: weakref.WeakValueDictionary[Path, _Relay] = weakref.WeakValueDictionary()
