"""Where units of work run: in this process, in local workers, or on a Dask cluster."""

import inspect
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
import psutil

from toolkit.errors import ResourceError, ToolkitError
from toolkit.garbage import collect_garbage_seldom
from toolkit.registry.catalogue import Packed, catalogue
from toolkit.search.checkpoints import Checkpoint
from toolkit.threads import using_threads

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
