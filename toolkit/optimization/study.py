"""`Study`: the search of `optimize`, for trials that the user makes."""

import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import numpy as np
from numpy.typing import ArrayLike

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan
from toolkit.optimization.result import OptimizeResult
from toolkit.optimization.search import FunctionSearch, Settings, with_budget
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trials import Evaluator, Trial, answer, as_constraints, as_values

_PLANNED = 100  # experiments by hand are few
_TOLERANCE = 1e-6  # of a parameter's range: what a trip through a text file may cost


class Study:
    """Suggest parameters, and learn from values that are measured outside Python.

    Parameters
    ----------
    bounds, optimizer, seed, start, maximize, constraints
        As for `optimize`.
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
        self._space, self._seed = Space(bounds), seed
        self._evaluator = Evaluator(float, self._space, as_constraints(constraints))
        self._asked: dict[int, Array] = {}
        self._relay = _Relay()
        if checkpoint is not None:  # a notebook's cell may be run again
            if earlier := _OPEN.get(Path(checkpoint).resolve()):
                earlier.abandon()
            _OPEN[Path(checkpoint).resolve()] = self._relay
        settings = Settings(chosen, seed, start, maximize, checkpoint)
        self._search = FunctionSearch(self._evaluator, self._relay, settings, plan)
        self._relay.start(self._search)
        weakref.finalize(self, self._relay.told.put, None)

    @property
    def finished(self) -> bool:
        """Whether the budget is spent, or the optimizer has nothing more to try."""
        return not self._relay.pending or self._search.trials_left <= 0

    @property
    def result(self) -> OptimizeResult:
        """What has been found so far."""
        if not self._search.log:
            raise ToolkitError("There is no result until a value has been told.")
        self._search.refuse_unless_one_succeeded()
        return self._search.result()

    def ask(self) -> Params:
        """Suggest the next parameters to try.

        Returns
        -------
        dict or ndarray
            If the optimizer cannot go on before it is told earlier values, a random point.
        """
        if self.finished or len(self._asked) >= self._search.trials_left:
            raise ToolkitError("The study has no more trials to suggest. Raise `evaluations`.")
        pending, space = self._relay.pending, self._space
        number = next((number for number in pending if number not in self._asked), None)
        if number is None:
            number = next(self._search.log.unused_numbers)
            rng = np.random.default_rng([self._seed, number])
            self._asked[number] = space.snap(rng.uniform([space.lower], [space.upper]))[0]
        else:
            self._asked[number] = pending[number]
        return space.params(self._asked[number][np.newaxis])[0]

    def tell(self, params: Params, value: ArrayLike) -> None:
        """Record the outcome of a trial.

        Parameters
        ----------
        params : dict or ndarray
            As `ask` gave them. While no trial is open, a point of your own is also kept.
        value : float or tuple of float
            NaN if the trial failed.
        """
        if self.finished:
            raise ToolkitError("The study has finished. Raise `evaluations` to go on.")
        number, genes = self._trial_at(params)
        (exact,) = self._space.params(genes[np.newaxis])
        trial = self._evaluator.trial(number, genes, exact, partial(answer, as_values(value)))
        self._asked.pop(number, None)
        if number in self._relay.pending:
            self._relay.tell(trial)
        else:
            self._search.log.add(trial)

    def _trial_at(self, params: Params) -> tuple[int, Array]:
        space, genes = self._space, self._space.genes(params)
        if space.is_named:
            for name in space.parameters:
                if name not in params:
                    raise ToolkitError(f"These parameters lack {name!r}.")
        tolerance = _TOLERANCE * (space.upper - space.lower)
        for known in (self._asked, self._relay.pending):
            offsets = {number: np.abs(point - genes) for number, point in known.items()}
            if near := [number for number in known if (offsets[number] <= tolerance).all()]:
                number = min(near, key=lambda number: offsets[number].sum())
                return number, known[number]
        if self._asked:
            raise ToolkitError(
                f"No open trial has {params}. Tell them as `ask` gave them, unrounded."
            )
        return next(self._search.log.unused_numbers), genes


class _Abandoned(BaseException):
    """Ends the thread of a study that is no longer in use."""


class _Relay:
    """A `TrialMaker` that waits to be told each trial.

    Optimizers keep their own loop, so the search has a thread. It and the caller take turns, and
    never run at once.
    """

    def __init__(self) -> None:
        self.pending: dict[int, Array] = {}
        self.told: SimpleQueue[Trial | None] = SimpleQueue()
        self._paused: SimpleQueue[BaseException | None] = SimpleQueue()

    def __call__(self, numbers: Sequence[int], population: Array) -> Iterator[Trial]:
        self.pending = dict(zip(numbers, population, strict=True))
        while self.pending:
            self._paused.put(None)
            trial = self.told.get()
            if trial is None:
                raise _Abandoned
            del self.pending[trial.number]
            yield trial

    def start(self, search: FunctionSearch) -> None:
        def run() -> None:
            failure = None
            try:
                with closing(search), suppress(_Abandoned):
                    search.run()
            except BaseException as error:
                failure = error
            self.pending = {}
            self._paused.put(failure)

        threading.Thread(target=run, daemon=True).start()
        self._wait()

    def tell(self, trial: Trial | None) -> None:
        self.told.put(trial)
        self._wait()

    def abandon(self) -> None:
        if self.pending:
            self.tell(None)

    def _wait(self) -> None:
        if failure := self._paused.get():
            raise failure


_OPEN: weakref.WeakValueDictionary[Path, _Relay] = weakref.WeakValueDictionary()
