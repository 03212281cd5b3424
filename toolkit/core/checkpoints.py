"""Where a long search keeps its state, when the code around it has asked for that."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from toolkit.core.arrays import State
from toolkit.files.archive import read_archive, write_archive

INTERVAL_SECONDS = 2.0
_FORMAT = "toolkit-checkpoint"

_upcoming: ContextVar["Iterator[Checkpoint] | None"] = ContextVar("checkpoints", default=None)


class Checkpoint:
    def __init__(self, path: Path, interval: float) -> None:
        self._path = path
        self._interval = interval
        self._written = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._written >= self._interval

    def write(self, state: State) -> None:
        write_archive(self._path, _FORMAT, state)
        self._written = time.monotonic()

    def read(self) -> State | None:
        return read_archive(self._path, _FORMAT) if self._path.exists() else None


@contextmanager
def checkpointing(stem: Path, interval: float = INTERVAL_SECONDS) -> Iterator[None]:
    """Give each search in the block a file. A rerun starts the same searches in the same order."""
    paths = (stem.with_name(f"{stem.name}.{number}") for number in itertools.count())
    token = _upcoming.set(Checkpoint(path, interval) for path in paths)
    try:
        yield
    finally:
        _upcoming.reset(token)


def next_checkpoint() -> Checkpoint | None:
    upcoming = _upcoming.get()
    return None if upcoming is None else next(upcoming)
