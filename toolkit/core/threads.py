"""One thread pool for kernels that release the GIL, kept to this process's share of the cores."""

import os
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from toolkit.core.errors import ToolkitError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@cache
def _process_share() -> int:
    # joblib tells each of its workers its share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores: int = joblib.cpu_count()
    return min(int(share), cores) if share.isdigit() and int(share) else cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_process_share() - 1, 1), thread_name_prefix="toolkit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count() -> int:
    """Say how many threads the caller may keep busy.

    Returns
    -------
    int
    """
    return _limit.get() or _process_share()


def job_count(n_jobs: int | None) -> int:
    """Read `n_jobs`: None or -1 is one for each core, and -2 one fewer."""
    if n_jobs is None:
        return thread_count()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ToolkitError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return n_jobs if n_jobs > 0 else max(1, thread_count() + 1 + n_jobs)


def spans(length: int, size: int = 65_536) -> list[slice]:
    """Cut rows into slices, so that sums over them are the same for any number of threads.

    Parameters
    ----------
    length : int
        How many rows.
    size : int
        The most in one slice.

    Returns
    -------
    list of slice
    """
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def thread_map(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Call a function on each item, on the caller's share of the cores.

    Parameters
    ----------
    function : callable
        It should release the GIL. Calls of `thread_map` within it use one thread.
    items : iterable

    Returns
    -------
    list
        In the order of `items`.
    """
    listed = list(items)
    if len(listed) == 1:
        return [function(listed[0])]
    outcomes: list[Any] = [None] * len(listed)
    waiting = iter(range(len(listed)))

    def work() -> None:
        _limit.set(1)
        try:
            for index in waiting:
                outcomes[index] = function(listed[index])
        finally:
            for _ in waiting:  # after a failure or Ctrl-C, nobody starts another item
                pass

    # Every thread gets the caller's context, so that no result depends on which one ran an item.
    helpers = min(thread_count(), len(listed)) - 1
    futures = [_pool().submit(copy_context().run, work) for _ in range(helpers)]
    copy_context().run(work)
    for future in futures:
        if not future.cancel():
            future.result()
    return outcomes


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs: its sums vary with its thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limits = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limits.enter_context(_blas().limit(limits=1, user_api="blas"))
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limits.close()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController()


_serial_blas = _SerialBlas()


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Run a block on at most `n_jobs` threads: None or -1 for all, -2 for all but one."""
    token = _limit.set(min(job_count(n_jobs), thread_count()))
    try:
        with _serial_blas:
            yield
    finally:
        _limit.reset(token)


class SeededGlobals:
    """A block in which `random` and `numpy.random`, from which DEAP draws, are seeded by `rng`.

    They are restored afterwards, and only one thread has them at a time.
    """

    _lock = threading.RLock()

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def __enter__(self) -> "SeededGlobals":
        seed = int(self._rng.integers(2**63))
        self._lock.acquire()
        self._states = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        return self

    def __exit__(self, *exception: object) -> None:
        random.setstate(self._states[0])
        np.random.set_state(self._states[1])  # noqa: NPY002
        self._lock.release()

    def outside(self, function: Callable[..., Outcome], *arguments: object) -> Outcome:
        """Call a user's function, which may draw numbers or start a search, with its own state."""
        self.__exit__()
        try:
            return function(*arguments)
        finally:
            self.__enter__()
