"""Pools that call one function on batch after batch of items, in local workers or on a cluster."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor

from toolkit.errors import ResourceError, ToolkitError
from toolkit.registry.catalogue import catalogue
from toolkit.registry.plugin import describe
from toolkit.runs.workers import connect, serve_parent
from toolkit.threads import thread_count

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Aborted:
    """Stands for the outcome of a call that never returned."""

    reason: str


def _packed(function: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps((function, catalogue.pack())))
    except Exception as error:
        raise ToolkitError(
            f"The function cannot be sent to another process ({describe(error)}). Open files and "
            "connections inside it."
        ) from error


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Callable[[object], object]:
    function, plugins = cloudpickle.loads(packed)
    catalogue.adopt(plugins)
    return function


def _call_packed(packed: bytes, item: bytes) -> bytes:
    return bytes(cloudpickle.dumps(_unpacked(packed)(cloudpickle.loads(item))))


_loaded: list[Callable[[object], object]] = []


def _load(packed: bytes) -> None:
    os.dup2(2, 1)  # the parent's standard output may be a JSON document
    _loaded.append(_unpacked(packed))


def _call_loaded(item: object) -> object:
    return _loaded[0](item)


class LocalPool(Generic[Item, Outcome]):
    """Each worker has an executor of its own, so that one can hang or die and spare the others."""

    def __init__(
        self, function: Callable[[Item], Outcome], workers: int, timeout: float | None
    ) -> None:
        self.workers, self._timeout, self._function = (
            workers,
            timeout or math.inf,
            _packed(function),
        )
        self._executors: list[ProcessPoolExecutor] = []

    def _fill(self) -> None:
        """Start the missing workers, and wait for them, so that no time limit pays for that."""
        threads = str(max(1, thread_count() // self.workers))
        # One BLAS thread, as in the parent: its sums vary with the count.
        env = {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        options = {"initializer": serve_parent, "initargs": (os.getpid(),), "env": env}
        new = [
            ProcessPoolExecutor(1, **options) for _ in range(self.workers - len(self._executors))
        ]
        self._executors += new
        try:
            for loading in [executor.submit(_load, self._function) for executor in new]:
                loading.result()
        except Exception as error:
            raise ResourceError(f"A worker process could not start: {describe(error)}") from error

    def map(self, items: Iterable[Item]) -> Iterator[tuple[Item, Outcome | Aborted]]:
        """Yield each item with its outcome, as they finish."""
        waiting = deque(items)
        running: dict[Future[Outcome], tuple[Item, ProcessPoolExecutor, float]] = {}
        while waiting or running:
            self._fill()
            busy = [executor for _, executor, _ in running.values()]
            for executor in [each for each in self._executors if each not in busy][: len(waiting)]:
                item, deadline = waiting.popleft(), time.monotonic() + self._timeout
                running[executor.submit(_call_loaded, item)] = item, executor, deadline
            seconds = min(deadline for *_, deadline in running.values()) - time.monotonic()
            wait(running, min(seconds, 1), FIRST_COMPLETED)
            for future, (item, executor, deadline) in list(running.items()):
                if future.done() or time.monotonic() >= deadline:
                    del running[future]
                    yield item, self._outcome(future, executor)

    def _outcome(self, future: Future[Outcome], executor: ProcessPoolExecutor) -> Outcome | Aborted:
        if future.done() and not isinstance(future.exception(), BrokenExecutor):
            return future.result()
        reason = "Its process died." if future.done() else f"Timeout after {self._timeout:g} s."
        self._executors.remove(executor)
        executor.shutdown(kill_workers=True)
        return Aborted(reason)

    def close(self) -> None:
        for executor in self._executors:
            executor.shutdown(kill_workers=True)


class ClusterPool(Generic[Item, Outcome]):
    """Dask reruns the calls of a worker that is lost."""

    def __init__(self, function: Callable[[Item], Outcome], address: str) -> None:
        packed = _packed(function)
        self._client = connect(address)
        self.workers: int = sum(self._client.nthreads().values())
        self._function = self._client.submit(bytes, packed)  # sent once, and kept there

    def map(self, items: Iterable[Item]) -> Iterator[tuple[Item, Outcome | Aborted]]:
        """Yield each item with its outcome, as they finish."""
        import distributed

        # Items travel as bytes, because Dask would take a tuple or a list apart.
        running = {
            self._client.submit(
                _call_packed, self._function, cloudpickle.dumps(item), pure=False
            ): item
            for item in items
        }
        for future in distributed.as_completed(running):
            try:
                yield running[future], cloudpickle.loads(future.result())
            except distributed.KilledWorker:
                yield running[future], Aborted("Its process died.")
            except (CancelledError, OSError) as error:
                raise ResourceError(f"The cluster lost its work: {error!r}.") from error

    def close(self) -> None:
        self._client.close()
