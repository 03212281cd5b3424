"""Writes figures on several cores. A fresh process would spend longer importing than drawing."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence


def side_by_side(chores: Sequence[Callable[[], None]]) -> None:
    """The first here, and on Linux each other in a fork of this process.

    A fork has no other thread, so a chore must run no plugin's code, which might wait for one.
    A chore that did not end well there is done here, where its error can be reported.
    """
    forks = [_forked(chore) for chore in chores[1:]]
    try:
        chores[0]()
    finally:
        is_done = [fork is not None and os.waitpid(fork, 0)[1] == 0 for fork in forks]
    for chore, done in zip(chores[1:], is_done, strict=True):
        if not done:
            chore()


def _forked(chore: Callable[[], None]) -> int | None:
    if sys.platform != "linux":
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads
            fork = os.fork()
    except OSError:
        return None
    if not fork:
        try:
            chore()
            os._exit(0)
        finally:
            os._exit(1)
    return fork
