"""Ending the processes that a Python function starts. Those that detach themselves are spared."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_SECONDS_BETWEEN_LOOKS = 0.25
# The system closes the pipe however this process ends. SIGTERM lets a helper clean up.
_GUARD = "trap '' HUP INT TERM; read _; kill -s TERM \"$@\""


@contextmanager
def ending_children_if_killed() -> Iterator[None]:
    """If this process is killed within the block, end those that it has started since.

    It cannot move them to a group of their own, so a thread lists them for a waiting shell.
    """
    if os.name != "posix":
        yield
        return
    is_over = threading.Event()
    spared = set(psutil.Process().children())
    watcher = threading.Thread(target=_keep_guard, args=(spared, is_over), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()


def _keep_guard(spared: set[psutil.Process], is_over: threading.Event) -> None:
    guard: subprocess.Popen[bytes] | None = None
    guarded: set[int] = set()
    while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
        with suppress(psutil.Error, OSError):  # one ended meanwhile, so look again
            children = set(psutil.Process().children()) - spared
            started = {
                process.pid
                for child in children
                if not (guard and child.pid == guard.pid)
                for process in (child, *child.children(recursive=True))
                if os.getsid(process.pid) == os.getsid(0)
            }
            if started != guarded:  # a new pipe too, since a fork holds the old one open
                previous, guard = guard, _start_guard(started)
                _dismiss(previous)
                guarded = started
    _dismiss(guard)


def _start_guard(pids: set[int]) -> subprocess.Popen[bytes] | None:
    if not pids:
        return None
    command, quiet = ["/bin/sh", "-c", _GUARD, "sh", *map(str, pids)], subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)


def _dismiss(guard: subprocess.Popen[bytes] | None) -> None:
    if guard:
        with guard:
            guard.kill()


def end_abandoned_processes() -> None:
    """In a worker, which leads a group: kill what a function has left running and let go of.

    A process that it still holds, such as an engine that serves every trial, goes on.
    """
    if os.name != "posix":
        return
    members = set()
    for pid in psutil.pids():
        with suppress(OSError):
            if pid != os.getpid() and os.getpgid(pid) == os.getpid():
                members.add(pid)
    if not members:
        return
    # `subprocess` lists here each running process whose `Popen` has been dropped.
    dropped = {process.pid for process in vars(subprocess)["_active"]}
    for pid in members:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            lineage = {pid, *(parent.pid for parent in process.parents())}
            if os.getpid() not in lineage or lineage & dropped:
                process.kill()
