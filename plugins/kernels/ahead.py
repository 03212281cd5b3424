"""Compiles the committee's later kernels on a second core, while its first fit compiles the rest.

Numba compiles one function at a time in a process, so this takes another. They meet in Numba's
cache: a kernel that is not there by the time that it is needed is simply compiled twice.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from toolkit import thread_count

from . import trees
from .compiling import on_first_compiling
from .growing import Growth, grow
from .warping import warp

_PROGRAM = f"import gc; gc.disable(); import {__name__} as ahead; ahead.use_later_kernels()"


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The second process starts only if the block has to compile, and ends with the block."""
    with ExitStack() as block:

        def start() -> None:
            command, nowhere = [sys.executable, "-P", "-c", _PROGRAM], subprocess.DEVNULL
            process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
            block.enter_context(process)
            block.callback(process.kill)

        if thread_count() > 1 and sys.executable and not hasattr(sys, "frozen"):
            block.enter_context(on_first_compiling(start))
        yield


def use_later_kernels() -> None:
    """About half of the committee's compiling, in the order in which a fit comes to it."""
    bins, rows, forces = np.eye(2, dtype=np.uint8), np.arange(2, dtype=np.uint32), np.ones((2, 2))
    tree = grow(bins, rows, forces, Growth(1, 1, 1.0, 1.0, False), np.random.default_rng(0))
    trees.predict(trees.pack([tree]), np.eye(2), separately=False)
    warp([np.eye(2)] * 2, np.eye(2))
