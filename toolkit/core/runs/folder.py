"""A run's folder: its lock, what it was started with, and its finished units."""

import json
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from toolkit.core.errors import ToolkitError
from toolkit.core.runs.archive import PARTIAL_SUFFIX, Format, atomic_write
from toolkit.core.runs.migrations import FORMAT, OutdatedError, migrated_unit

_MANIFEST = "run.json"
_LOCK = ".lock"
_SUPERSEDED = "superseded"
_UNIT = Format("toolkit-unit")


def read_manifest(path: Path) -> dict[str, Any]:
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
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        for attempt in count(1):
            path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir(parents=True)
            except OSError as error:
                if path.exists():
                    continue
                raise ToolkitError(f"Cannot make the folder {path}: {error.strerror}.") from error
            break
        folder = cls(path, resume=False)
        folder._made = True
        return folder

    def _refuse_unless_empty(self) -> None:
        names = [each.name for each in self.path.iterdir()]
        if any(name != _LOCK and not name.endswith(PARTIAL_SUFFIX) for name in names):
            raise ToolkitError(
                f"{self.path} is not empty, and is never written over. Choose another --out, or "
                "continue the run there with --resume."
            )

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        with atomic_write(self.path / _MANIFEST) as file:
            file.write(json.dumps({"version": FORMAT.version} | manifest, indent=1).encode())

    def migrate_units(self, command: str, version: int) -> int:
        """Bring the units of an older format up to date. Returns how many must be done again."""
        for checkpoint in self.path.glob("units/*.checkpoint*"):
            checkpoint.unlink()  # its search starts again
        outdated = 0
        for unit in [path.stem for path in self.path.glob("units/*.zip")]:
            outcome = self.read(unit)
            try:
                if (migrated := migrated_unit(command, outcome, version)) is not outcome:
                    self.store(unit, migrated)
            except OutdatedError:
                self._unit_path(unit).unlink()
                outdated += 1
        return outdated

    def set_work_aside(self) -> Path:
        """Move the units and the report into a folder within, so that none is reused or lost."""
        aside = self.path / _SUPERSEDED
        try:
            aside.mkdir(exist_ok=True)
            shutil.copy(self.path / _MANIFEST, aside)
            for name in ("units", "results.json", "report.html"):
                with suppress(FileNotFoundError):
                    (self.path / name).replace(aside / name)
        except OSError as error:
            raise ToolkitError(f"Cannot write to {self.path}: {error.strerror}.") from error
        return aside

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
