"""Where a user's function is called: in this process, in local workers or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.runs.pools import Aborted, ClusterPool, Item, LocalPool, Outcome
from toolkit.search.trials import Evaluator, Runner, Trial
from toolkit.threads import thread_count

_Task = tuple[Sequence[int], Array]
_Pool = LocalPool[Item, Outcome] | ClusterPool[Item, Outcome]


@dataclass(frozen=True)
class Workers:
    """`optimize` describes each field."""

    n_jobs: int | None
    cluster: str | None
    timeout: float | None

    def __post_init__(self) -> None:
        jobs, timeout = self.n_jobs, self.timeout
        if jobs is not None and (not isinstance(jobs, Integral) or jobs == 0):
            raise ToolkitError(f"n_jobs must be None or a whole number other than 0, not {jobs!r}.")
        if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
            raise ToolkitError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        if self.cluster and timeout:
            raise ToolkitError(
                "A Python function cannot be stopped on a cluster: leave out timeout."
            )

    def pool(self, call: Callable[[Item], Outcome]) -> _Pool[Item, Outcome] | None:
        """Start the workers, or give None if this process will do."""
        if self.cluster:
            return ClusterPool(call, self.cluster)
        jobs = self.n_jobs or 1
        count = jobs if jobs > 0 else max(1, thread_count() + 1 + jobs)
        return LocalPool(call, count, self.timeout) if count > 1 or self.timeout else None

    @contextmanager
    def runner(self, evaluator: Evaluator) -> Iterator[tuple[Runner, int]]:
        """Give what makes the trials, and how many it makes at once."""
        if pool := self.pool(evaluator.listed):
            with closing(pool):
                yield partial(_in_pool, pool, evaluator.vectorized), pool.workers
        else:
            yield evaluator, 1


def _in_pool(
    pool: _Pool[_Task, list[Trial]], vectorized: bool, numbers: Sequence[int], population: Array
) -> Iterator[Trial]:
    shares = min(pool.workers, len(numbers)) if vectorized else len(numbers)
    rows = np.array_split(np.arange(len(numbers)), shares)
    for task, outcome in pool.map(([numbers[i] for i in each], population[each]) for each in rows):
        if isinstance(outcome, Aborted):
            yield from (Trial(*pair, error=outcome.reason) for pair in zip(*task, strict=True))
        else:
            yield from outcome
