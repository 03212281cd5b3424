"""Where work runs: in this process, in local workers, or on a Dask cluster."""

import inspect
import math
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import cloudpickle
import joblib
import psutil
from joblib.externals.loky import ProcessPoolExecutor

from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.garbage import collect_garbage_seldom
from toolkit.core.registry.catalogue import Packed, catalogue
from toolkit.core.registry.plugin import describe
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.threads import thread_count, using_threads

if TYPE_CHECKING:
    from distributed import Client


Finished = Generator[tuple[str, object], None, None]
_CLUSTER_ATTEMPTS = 3


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[..., object]
    unit: object
    checkpoint_stem: Path | None


def _perform(job: Job, shared: object, threads: int, plugins: Packed) -> tuple[str, object]:
    catalogue.adopt(plugins)
    passed = {}
    if job.checkpoint_stem and "checkpoint" in inspect.signature(job.work).parameters:
        passed["checkpoint"] = Checkpoint(job.checkpoint_stem)
    with using_threads(threads):
        return job.name, job.work(shared, job.unit, **passed)


def in_this_process(jobs: Sequence[Job], shared: object, cores: int) -> Finished:
    # On a thread of their own, so that Ctrl-C never waits for compiled code to return.
    executor = ThreadPoolExecutor(1)
    try:
        for job in jobs:
            yield executor.submit(_perform, job, shared, cores, {}).result()
    finally:
        executor.shutdown(wait=False)


def in_local_workers(jobs: Sequence[Job], shared: object, cores: int) -> Finished:
    """Run jobs in processes, into whose memory joblib maps the large arrays in `shared`."""
    workers = min(cores, len(jobs))
    options = {"initializer": serve_parent, "initargs": (os.getpid(),)}
    try:
        yield from _in_parallel(jobs, shared, cores // workers, n_jobs=workers, **options)
    except BrokenExecutor as error:
        raise ResourceError("A worker process died, perhaps for lack of memory.") from error


def serve_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it, even if it is killed."""

    def leave_when_orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        kill_descendants(os.getpid())
        os._exit(1)

    collect_garbage_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_when_orphaned, daemon=True).start()


def kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def _in_parallel(jobs: Sequence[Job], shared: object, threads: int, **options: object) -> Finished:
    plugins = catalogue.pack()
    parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1, **options)
    calls = (joblib.delayed(_perform)(job, shared, threads, plugins) for job in jobs)
    with warnings.catch_warnings(), closing(parallel(calls)) as finished:
        warnings.filterwarnings("ignore", module="joblib")  # on tasks that Ctrl-C left undone
        yield from finished


def connect(address: str) -> "Client":
    """Connect to a Dask scheduler, and wait until it has a worker."""
    try:
        import distributed
    except ImportError as error:
        raise ToolkitError("--cluster needs Dask: pip install 'skill-toolkit[dask]'.") from error
    try:
        client = distributed.Client(address, timeout=10)
        client.wait_for_workers(1, timeout=60)
    except (OSError, ValueError) as error:
        raise ToolkitError(f"Found no Dask scheduler with workers at {address}.") from error
    return client


def on_cluster(jobs: Sequence[Job], shared: object, address: str) -> Finished:
    client = connect(address)
    from distributed import KilledWorker

    waiting = {job.name: job for job in jobs}
    # Dask reruns a dead worker's tasks, unless the only copy of the data died with it.
    lost = (CancelledError, KilledWorker, OSError)
    with client:
        for attempt in range(1, _CLUSTER_ATTEMPTS + 1):
            try:
                parcel = _Parcel(shared)
                with joblib.parallel_config(backend="dask", scatter=[parcel]):
                    for name, outcome in _in_parallel(_opened(waiting), parcel, 1, n_jobs=-1):
                        del waiting[name]
                        yield name, outcome
                return
            except lost as error:
                if attempt == _CLUSTER_ATTEMPTS:
                    raise ResourceError(f"The cluster lost its work: {error!r}.") from error


@dataclass(eq=False)
class _Parcel:
    """The shared data as one object: Dask would take a tuple or a list apart."""

    shared: object


def _opened(waiting: dict[str, Job]) -> list[Job]:
    """Make jobs that unwrap the parcel. They keep no checkpoints, as the folder is not there."""
    return [Job(job.name, _open, (job.work, job.unit), None) for job in waiting.values()]


def _open(parcel: _Parcel, call: tuple[Callable[..., object], object]) -> object:
    work, unit = call
    return work(parcel.shared, unit)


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
