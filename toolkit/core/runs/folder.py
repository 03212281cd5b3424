"""A run's folder: its lock, what it was started with, and its finished units."""

import json
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.runs.archive import PARTIAL_SUFFIX, Format, atomic_write
from toolkit.core.runs.migrations import FORMAT, Manifest

_MANIFEST = "run.json"
_LOCK = ".lock"
_SUPERSEDED = "superseded"
_UNIT = Format("toolkit-unit")


def read_manifest(path: Path) -> Manifest:
    """In today's form, with the `version` that the folder still has."""
    try:
        stored = json.loads((path / _MANIFEST).read_bytes())
        manifest = {key: stored[key] for key in ("command", "settings", "identity")}
        version = max(stored.get("version", 1), 1)
        return FORMAT.migrated(manifest, version, path) | {"version": version}
    except ToolkitError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ToolkitError(
            f"{path} is not a run folder: it has no readable {_MANIFEST}."
        ) from error


def _unused(path: Path) -> Path:
    """Give `path`, or if that is taken, the first of `path-2`, `path-3` and so on that is free."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in count(2))
    return next(free for free in chain([path], numbered) if not os.path.lexists(free))


class RunFolder:
    """Held by one process at a time. The system frees the lock if that process is killed."""

    def __init__(self, path: Path, resume: bool) -> None:
        self.path = path
        self._made = not path.exists()
        try:
            path.mkdir(parents=True, exist_ok=True)
            if not resume and not (path / _LOCK).exists():
                self._refuse_unless_empty()
            self._lock = FileLock(path / _LOCK, thread_local=False)
            self._lock.acquire(timeout=0)
        except Timeout as error:
            raise ToolkitError(f"Another process is already running in {path}.") from error
        except OSError as error:
            raise ToolkitError(f"Cannot write to the folder {path}: {error.strerror}.") from error
        if not resume:
            self._refuse_unless_empty()
        for leftover in path.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink(missing_ok=True)

    @classmethod
    def under(cls, parent: Path, name: str) -> "RunFolder":
        """A new folder, named for the command and the time."""
        while True:
            path = _unused(parent / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
            try:
                path.mkdir(parents=True)
                break
            except OSError as error:
                if not path.exists():  # or else another process has just taken the name
                    raise ToolkitError(
                        f"Cannot make the folder {path}: {error.strerror}."
                    ) from error
        folder = cls(path, resume=False)
        folder._made = True
        return folder

    def _refuse_unless_empty(self) -> None:
        names = [entry.name for entry in self.path.iterdir()]
        if any(name != _LOCK and not name.endswith(PARTIAL_SUFFIX) for name in names):
            raise ToolkitError(
                f"{self.path} is not empty, and is never written over. Choose another --out, or "
                "continue the run there with --resume."
            )

    def write_manifest(self, manifest: Manifest) -> None:
        with atomic_write(self.path / _MANIFEST) as file:
            file.write(json.dumps({"version": FORMAT.version} | manifest, indent=1).encode())

    def supersede(self, outputs: Iterable[Path]) -> Path:
        """Copy the folder and `outputs` into a new folder within, and drop the stored results.

        Trial logs stay, since a function's values are the same for any release.
        """
        copy = _unused(self.path / _SUPERSEDED)
        skipped = shutil.ignore_patterns(f"{_SUPERSEDED}*", "*.lock")
        try:
            shutil.copytree(self.path, copy, symlinks=True, ignore=skipped)
            for output in {path.resolve() for path in outputs if path.is_file()}:
                shutil.copy(output, _unused(copy / output.name))
            for pattern in ("units/*.zip", "units/*.checkpoint*", "results.json", "report.html"):
                for path in self.path.glob(pattern):
                    path.unlink()
        except OSError as error:
            raise ResourceError(f"Cannot write {copy}: {error.strerror or error}.") from error
        return copy

    def make_room_for_units(self) -> None:
        try:
            (self.path / "units").mkdir(exist_ok=True)
        except OSError as error:
            raise ToolkitError(f"Cannot write to {self.path}: {error.strerror}.") from error

    def checkpoint_stem(self, unit: str) -> Path:
        return (self.path / "units" / f"{unit}.checkpoint").absolute()

    def _unit_path(self, unit: str) -> Path:
        return self.path / "units" / f"{unit}.zip"

    def has(self, unit: str) -> bool:
        return self._unit_path(unit).exists()

    def read(self, unit: str) -> Any:
        return _UNIT.read(self._unit_path(unit))["outcome"]

    def store(self, unit: str, outcome: object) -> None:
        _UNIT.write(self._unit_path(unit), {"outcome": outcome})
        for checkpoint in self.path.glob(f"units/{unit}.checkpoint.*"):
            checkpoint.unlink()

    @property
    def has_units(self) -> bool:
        """Whether the work began, finished or not."""
        return (self.path / "units").exists()

    @property
    def holds_work(self) -> bool:
        return any(self.path.glob("units/*"))

    def discard(self) -> None:
        """Undo a start that came to nothing, so that the same --out can be tried again."""
        shutil.rmtree(self.path / "units", ignore_errors=True)
        self.close()
        with suppress(OSError):
            for name in (_MANIFEST, _LOCK):
                (self.path / name).unlink(missing_ok=True)
            if self._made:
                self.path.rmdir()

    def close(self) -> None:
        self._lock.release()
