"""Where work runs: in this process, in local workers, or on a Dask cluster."""

import gc
import io
import math
import os
import secrets
import shutil
import signal
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Generic, TypeVar

import cloudpickle
import numpy as np
import psutil
from joblib.externals.loky import ProcessPoolExecutor

from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.plugin import describe
from toolkit.core.threads import job_count, thread_count

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_LEAST_BYTES_TO_SHARE = 2**20


@dataclass(frozen=True)
class Aborted:
    """Stands for the outcome of a call that never returned."""

    reason: str


@dataclass(frozen=True)
class Executor:
    """The choice of where a function is called. `optimize` describes each field."""

    n_jobs: int | None = None
    cluster: str | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        job_count(self.n_jobs)  # a mistake in it must not wait for the first call
        timeout = self.timeout
        if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
            raise ToolkitError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        if self.cluster and timeout:
            raise ToolkitError(
                "A Python function cannot be stopped on a cluster: leave out timeout."
            )

    @property
    def in_this_process(self) -> bool:
        return not self.cluster and not self.timeout and job_count(self.n_jobs or 1) == 1

    def start(self, function: Callable[[Item], Outcome]) -> "Pool[Item, Outcome]":
        """Give workers that will call `function`. Close the pool, to stop them."""
        if self.in_this_process:
            return Pool(function)
        if self.cluster:
            return _ClusterPool(function, self.cluster)
        return _ProcessPool(function, job_count(self.n_jobs or 1), self.timeout or math.inf)


class Pool(Generic[Item, Outcome]):
    """Workers that call one function. In this class, the only worker is the caller itself.

    To keep them all busy, submit `workers` items, and then one after each `next_finished`.
    """

    workers = 1

    def __init__(self, function: Callable[[Item], Outcome]) -> None:
        self._function = function
        self._waiting: deque[Item] = deque()

    def submit(self, item: Item) -> None:
        """Queue a call, for the first worker that is free."""
        self._waiting.append(item)

    def next_finished(self) -> tuple[Item, Outcome | Aborted]:
        """Wait for any submitted call to end. What the function raised is raised here."""
        item = self._waiting.popleft()
        return item, self._function(item)

    def map(self, items: Iterable[Item]) -> Iterator[tuple[Item, Outcome | Aborted]]:
        """Yield each item with its outcome, as they finish."""
        submitted = list(items)
        for item in submitted:
            self.submit(item)
        for _ in submitted:
            yield self.next_finished()

    def close(self) -> None:
        """Stop the workers, whatever they are doing."""


class _ProcessPool(Pool[Item, Outcome]):
    """Each process is managed apart, so that one can hang or die and spare the others."""

    def __init__(self, function: Callable[[Item], Outcome], workers: int, timeout: float) -> None:
        super().__init__(function)
        self.workers, self._timeout = workers, timeout
        self._arrays = tempfile.TemporaryDirectory(prefix="toolkit-", ignore_cleanup_errors=True)
        self._packed = _pack(function, Path(self._arrays.name))
        self._processes: dict[ProcessPoolExecutor, int] = {}
        """Each with its process id, or 0 until that is known."""
        self._running: dict[ProcessPoolExecutor, tuple[Item, Future[Outcome], float]] = {}

    def next_finished(self) -> tuple[Item, Outcome | Aborted]:
        while True:
            self._hand_out_items()
            futures = [future for _, future, _ in self._running.values()]
            first_deadline = min(deadline for _, _, deadline in self._running.values())
            wait(futures, min(first_deadline - time.monotonic(), 1), FIRST_COMPLETED)
            for process, (item, future, deadline) in self._running.items():
                if future.done() or time.monotonic() >= deadline:
                    del self._running[process]
                    return item, self._outcome(future, process)

    def _hand_out_items(self) -> None:
        while self._waiting and len(self._running) < self.workers:
            self._start_missing_processes()
            process = next(process for process in self._processes if process not in self._running)
            try:
                future = process.submit(_call_loaded, self._waiting[0])
            except BrokenExecutor:  # it died while idle
                self._kill(process)
                continue
            deadline = time.monotonic() + self._timeout
            self._running[process] = self._waiting.popleft(), future, deadline

    def _start_missing_processes(self) -> None:
        """Wait until they have loaded the function, so that no timeout pays for that."""
        threads = str(max(1, thread_count() // self.workers))
        # One BLAS thread, as in the parent: its sums vary with the count.
        env = {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        parent = (os.getpid(), self._arrays.name)
        new = [
            ProcessPoolExecutor(1, initializer=_serve_parent, initargs=parent, env=env)
            for _ in range(self.workers - len(self._processes))
        ]
        self._processes |= dict.fromkeys(new, 0)
        try:
            loading = {process: process.submit(_load, self._packed) for process in new}
            self._processes |= {process: pid.result() for process, pid in loading.items()}
        except Exception as error:
            raise ResourceError(f"A worker process could not start: {describe(error)}") from error

    def _outcome(self, future: Future[Outcome], process: ProcessPoolExecutor) -> Outcome | Aborted:
        if future.done() and not isinstance(future.exception(), BrokenExecutor):
            return future.result()
        reason = "Its process died." if future.done() else f"Timeout after {self._timeout:g} s."
        self._kill(process)
        return Aborted(reason)

    def _kill(self, process: ProcessPoolExecutor) -> None:
        if pid := self._processes.pop(process):
            kill_descendants(pid)
        process.shutdown(kill_workers=True)
        kill_group(pid)

    def close(self) -> None:
        for process in list(self._processes):
            self._kill(process)
        self._arrays.cleanup()


class _ClusterPool(Pool[Item, Outcome]):
    """Dask reruns the calls of a worker that is lost."""

    def __init__(self, function: Callable[[Item], Outcome], address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise ToolkitError(
                "A cluster needs Dask: pip install 'skill-toolkit[dask]'."
            ) from error
        packed = _pack(function, None)
        try:
            self._client = distributed.Client(address, timeout=10)
            self._client.wait_for_workers(1, timeout=60)
        except (OSError, ValueError) as error:
            raise ToolkitError(f"Found no Dask scheduler with workers at {address}.") from error
        self.workers = sum(self._client.nthreads().values())
        # As a task it stays with the scheduler, where scattered data would die with a worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._packed = self._client.submit(bytes, packed)
        self._running: dict[distributed.Future, Item] = {}
        self._finished = distributed.as_completed(loop=self._client.loop)

    def submit(self, item: Item) -> None:
        # Items travel as bytes, because Dask would take a tuple or a list apart.
        pickled = cloudpickle.dumps(item)
        future = self._client.submit(_call_packed, self._packed, pickled, pure=False)
        self._running[future] = item
        self._finished.add(future)

    def next_finished(self) -> tuple[Item, Outcome | Aborted]:
        from distributed import KilledWorker

        future = next(self._finished)
        item = self._running.pop(future)
        try:
            return item, cloudpickle.loads(future.result())
        except KilledWorker:
            return item, Aborted("Its process died.")
        except (CancelledError, OSError) as error:
            raise ResourceError(f"The cluster lost its work: {error!r}.") from error

    def close(self) -> None:
        self._client.close()


class _SharingPickler(cloudpickle.Pickler):
    """Puts each large array in a file, which all the workers map into memory."""

    folder: Path | None = None

    def reducer_override(self, value: object) -> object:
        is_array = type(value) in (np.ndarray, np.memmap)  # other subclasses hold more than data
        if self.folder and is_array:
            array = np.asarray(value)
            if array.nbytes >= _LEAST_BYTES_TO_SHARE and not array.dtype.hasobject:
                path = self.folder / f"{secrets.token_hex(8)}.npy"
                np.save(path, array)
                return _map_array, (path,)
        return super().reducer_override(value)


def _map_array(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="c"))  # a worker that writes gets its own pages


def _pack(function: object, array_folder: Path | None) -> bytes:
    """Pickle a function, with the plugins that a worker could not find for itself."""
    stream = io.BytesIO()
    pickler = _SharingPickler(stream)
    pickler.folder = array_folder
    try:
        pickler.dump((function, catalogue.pack()))
    except OSError as error:
        raise ResourceError(f"Cannot write to {array_folder}: {describe(error)}") from error
    except Exception as error:
        raise ToolkitError(
            f"The function cannot be sent to another process ({describe(error)}). Open files and "
            "connections inside it."
        ) from error
    return stream.getvalue()


# The rest runs in the workers.


@lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Callable[[object], object]:
    function, plugins = cloudpickle.loads(packed)
    catalogue.adopt(plugins)
    return function


def _call_packed(packed: bytes, item: bytes) -> bytes:
    return bytes(cloudpickle.dumps(_unpack(packed)(cloudpickle.loads(item))))


_loaded: list[Callable[[object], object]] = []


def _load(packed: bytes) -> int:
    _loaded.append(_unpack(packed))
    return os.getpid()


def _call_loaded(item: object) -> object:
    return _loaded[0](item)


def _serve_parent(parent: int, array_folder: str) -> None:
    """Leave Ctrl-C to the parent, and never outlive it, even if it is killed."""

    def leave_when_orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        kill_descendants(os.getpid())
        shutil.rmtree(array_folder, ignore_errors=True)
        kill_group(os.getpid())
        os._exit(1)

    if os.name == "posix":  # so that what a call starts can be found, once its launcher has gone
        os.setpgid(0, 0)
    gc.set_threshold(1_000_000)  # imports make half a million objects that never die
    os.dup2(2, 1)  # the parent's standard output may be a JSON document
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_when_orphaned, daemon=True).start()


def kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                kill_group(child.pid)
                child.kill()


def kill_group(leader: int) -> None:
    """Kill the group that a process leads or led, if there is one."""
    if leader and os.name == "posix":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)
