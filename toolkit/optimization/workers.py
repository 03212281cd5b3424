"""Who makes a search's trials: this process or a pool. A `Study` puts its user in their place."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.runs.executor import Aborted, Executor, Pool
from toolkit.optimization.processes import end_abandoned_processes, ending_children_if_killed
from toolkit.optimization.trials import Evaluator, Trial

_Share = tuple[Sequence[int], Array]
"""The numbers and genes of the trials that one worker makes in one call."""


class Workers:
    """Makes the open trials that are put in its `queue`. In this class, the caller makes them."""

    count = 1
    fills_itself = False
    """True if it asks the search for spare points when it wants them."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.queue: deque[Trial] = deque()

    @property
    def is_free(self) -> bool:
        """Whether another trial would start at once."""
        return not self.queue

    def adjusted(self, points: Array) -> Array:
        """Give the points at which trials would really be made."""
        return points

    def wait(self) -> Iterable[Trial]:
        """Work until some trials have finished, and give them."""
        return self.evaluator(*self._take(len(self.queue)))

    def call(self, genes: Array) -> Trial:
        """Call the function outside the queue and the budget, under the number -1."""
        return next(self.evaluator([-1], genes[np.newaxis]))

    def _take(self, size: int) -> _Share:
        trials = [self.queue.popleft() for _ in range(size)]
        return [trial.number for trial in trials], np.array([trial.genes for trial in trials])


class _PoolWorkers(Workers):
    def __init__(self, evaluator: Evaluator, pool: Pool[_Share, list[Trial]]) -> None:
        super().__init__(evaluator)
        self._pool, self.count = pool, pool.workers
        self._running = 0
        self._finished: list[Trial] = []

    @property
    def is_free(self) -> bool:
        return len(self.queue) + self._running < self.count

    def wait(self) -> Iterable[Trial]:
        while self.queue and (free := self.count - self._running) > 0:
            self._submit(
                self._take(-(-len(self.queue) // free) if self.evaluator.vectorized else 1)
            )
        finished, self._finished = self._finished, []
        return finished or self._next_finished()

    def call(self, genes: Array) -> Trial:
        self._submit(([-1], genes[np.newaxis]))
        while (finished := self._next_finished())[0].number != -1:
            self._finished += finished
        return finished[0]

    def _submit(self, share: _Share) -> None:
        self._pool.submit(share)
        self._running += 1

    def _next_finished(self) -> list[Trial]:
        share, outcome = self._pool.next_finished()
        self._running -= 1
        if isinstance(outcome, Aborted):
            return [Trial(*point, error=outcome.reason) for point in zip(*share, strict=True)]
        return outcome


def _make_share(evaluator: Evaluator, share: _Share) -> list[Trial]:
    return list(evaluator(*share))


def _make_share_and_clean_up(evaluator: Evaluator, share: _Share) -> list[Trial]:
    trials = _make_share(evaluator, share)
    end_abandoned_processes()
    return trials


@contextmanager
def start_workers(evaluator: Evaluator, executor: Executor) -> Iterator[Workers]:
    """Give the workers that an executor describes, and stop them afterwards."""
    if executor.in_this_process:  # where a whole population is decoded at once
        with ending_children_if_killed():
            yield Workers(evaluator)
        return
    make_share = _make_share if executor.cluster else _make_share_and_clean_up
    with closing(executor.start(partial(make_share, evaluator))) as pool:
        yield _PoolWorkers(evaluator, pool)
