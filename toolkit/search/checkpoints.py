"""Where a long search keeps its state, so that a rerun can pick it up."""

import time
from pathlib import Path

from toolkit.arrays import State
from toolkit.files.archive import Format

INTERVAL_SECONDS = 2.0
_FORMAT = Format("toolkit-checkpoint")


class Checkpoint:
    """The file in which a long search keeps its state.

    Parameters
    ----------
    path : Path
    interval : float
        The least number of seconds between two writes.
    """

    def __init__(self, path: Path, interval: float = INTERVAL_SECONDS) -> None:
        self._path = path
        self._interval = interval
        self._written = time.monotonic()

    def part(self, name: object) -> "Checkpoint":
        """One of its own for each of several searches."""
        return Checkpoint(self._path.with_name(f"{self._path.name}.{name}"), self._interval)

    def is_due(self) -> bool:
        return time.monotonic() - self._written >= self._interval

    def write(self, state: State) -> None:
        _FORMAT.write(self._path, state)
        self._written = time.monotonic()

    def read(self) -> State | None:
        return _FORMAT.read(self._path) if self._path.exists() else None
