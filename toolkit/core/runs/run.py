"""Runs: units of work that are done in memory, or kept in a folder so that they resume."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import joblib

from toolkit.core.arrays import State
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.runs.archive import Checkpoint, versions
from toolkit.core.runs.executor import Aborted, Executor, Outcome
from toolkit.core.runs.folder import RunFolder, read_manifest
from toolkit.core.runs.migrations import Manifest, is_of_another_release
from toolkit.core.threads import job_count, using_threads

Shared = TypeVar("Shared")
Unit = TypeVar("Unit")

_PATHS = ("file", "more_files", "output")  # where things lie may change; what the data is may not


@dataclass(kw_only=True)
class PlainRun:
    """Does its units in this process, on `jobs` threads, and neither prints nor stores."""

    jobs: int | None = None
    notes: list[str] = field(default_factory=list, init=False)

    def say(self, *notes: str) -> None:
        """Keep notes for the user."""
        self.notes += notes

    def map(
        self,
        work: Callable[[Shared, Unit], Outcome],
        shared: Shared,
        units: Sequence[Unit],
        *,
        one_at_a_time: bool = False,
    ) -> list[Outcome]:
        """Give `work(shared, unit)` for each unit."""
        with using_threads(self.jobs):
            return [work(shared, unit) for unit in units]


@dataclass
class ResumableRun(PlainRun):
    """Does its units in workers, and keeps each in a folder as it finishes."""

    command: str
    settings: State
    out: Path | None = None
    resume: Path | None = None
    cluster: str | None = None
    plugin_files: Sequence[Path] = ()
    folder: RunFolder | None = field(default=None, init=False)
    _stages: int = field(default=0, init=False)

    def map(
        self,
        work: Callable[[Shared, Unit], Outcome],
        shared: Shared,
        units: Sequence[Unit],
        *,
        one_at_a_time: bool = False,
    ) -> list[Outcome]:
        """Give `work(shared, unit)` for each unit, in parallel, skipping those already stored.

        `shared` is the data. Outcomes are arrays, numbers, text, and lists and dicts of these.
        """
        folder = self.open(shared)
        self._stages += 1
        names = [f"{self._stages}-{number}" for number in range(len(units))]
        jobs = [
            _Job(name, unit, None if self.cluster else folder.checkpoint_stem(name))
            for name, unit in zip(names, units, strict=True)
            if not folder.has(name)
        ]
        if jobs:
            cores = job_count(self.jobs)
            workers = 1 if one_at_a_time else min(cores, len(jobs))
            perform = partial(_perform, work, shared, 1 if self.cluster else cores // workers)
            with (
                self._progress(len(units), len(units) - len(jobs)) as advance,
                closing(Executor(workers, self.cluster).start(perform)) as pool,
            ):
                for job, outcome in pool.map(jobs):
                    if isinstance(outcome, Aborted):
                        raise ResourceError("A worker process died, perhaps for lack of memory.")
                    folder.store(job.name, outcome)
                    advance()
        return [folder.read(name) for name in names]  # so a resumed run sees just the same

    def open(self, shared: object = None) -> RunFolder:
        """Open the run folder for work, which a command may also store there itself."""
        folder = self.folder or self._take_folder(shared)
        folder.make_room_for_units()
        return folder

    def _progress(self, total: int, done: int) -> AbstractContextManager[Callable[[], None]]:
        """Give the function to call as each unit finishes."""
        return nullcontext(lambda: None)

    def _take_folder(self, shared: object) -> RunFolder:
        data_digest = None if shared is None else joblib.hash(shared)
        plugins = [hashlib.sha256(path.read_bytes()).hexdigest() for path in self.plugin_files]
        identity = {"data": data_digest, "plugin files": plugins, "library versions": versions()}
        manifest = {"command": self.command, "settings": self.settings, "identity": identity}
        if self.resume:
            earlier = read_manifest(self.resume)
            _refuse_changes(earlier, manifest, self.resume)
            self.folder = RunFolder(self.resume, resume=True)
            if is_of_another_release(earlier):
                self._upgrade(self.folder, earlier, manifest)
            return self.folder
        if self.out:
            self.folder = RunFolder(self.out, resume=False)
        else:
            self.folder = RunFolder.under(Path("runs"), self.command)
        self.folder.write_manifest(manifest)
        return self.folder

    def _upgrade(self, folder: RunFolder, earlier: Manifest, now: Manifest) -> None:
        """The manifest goes last, so that an interrupted upgrade is simply made again."""
        outputs = [manifest["settings"].get("output") for manifest in (earlier, now)]
        copy = folder.supersede([Path(name) for name in outputs if isinstance(name, str)])
        folder.write_manifest(now)
        self.say(
            "Another version began this run, so all but the trials of a search is done again. "
            f"What it left is in {copy}."
        )


class _Job(NamedTuple):
    name: str
    unit: object
    checkpoint_stem: Path | None
    """None on a cluster, whose workers may not see the folder."""


def _perform(work: Callable[..., object], shared: object, threads: int, job: _Job) -> object:
    if job.checkpoint_stem and "checkpoint" in inspect.signature(work).parameters:
        work = partial(work, checkpoint=Checkpoint(job.checkpoint_stem))
    # On a thread of its own, so that Ctrl-C never waits for compiled code to return.
    thread = ThreadPoolExecutor(1)
    try:
        return thread.submit(using_threads(threads)(work), shared, job.unit).result()
    finally:
        thread.shutdown(wait=False)


def _refuse_changes(earlier: Manifest, now: Manifest, path: Path) -> None:
    if earlier["command"] != now["command"]:
        raise ToolkitError(f"Cannot resume {path}: it is a run of {earlier['command']}.")
    for key, value in now["settings"].items():
        before = earlier["settings"].get(key, value)  # the option may be newer than the run
        if key not in _PATHS and before != value:
            raise ToolkitError(
                f"Cannot resume {path} with other settings: {key} was {before!r}, not {value!r}."
            )
    changed = [
        key for key, value in now["identity"].items() if earlier["identity"].get(key) != value
    ]
    if is_of_another_release(earlier):  # no unit is reused, and its data has another digest
        changed = [key for key in changed if key != "library versions"]
        if _file_name(earlier) == _file_name(now):
            changed = [key for key in changed if key != "data"]
    if changed:
        raise ToolkitError(f"Cannot resume {path}: it was started with other {changed[0]}.")


def _file_name(manifest: Manifest) -> str:
    return Path(manifest["settings"].get("file") or "").name
