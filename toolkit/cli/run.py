"""One run of a command: units of work that survive interruption, and the report at the end."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import joblib

from toolkit.core.errors import ToolkitError
from toolkit.core.runs import executor as workers
from toolkit.core.runs.archive import versions
from toolkit.core.runs.folder import RunFolder, read_manifest
from toolkit.core.runs.migrations import FORMAT, digest_up_to_version_2
from toolkit.core.runs.progress import progress
from toolkit.core.threads import thread_count
from toolkit.reports import files as publishing
from toolkit.reports import terminal
from toolkit.reports.report import Report

Shared = TypeVar("Shared")
Unit = TypeVar("Unit")
Outcome = TypeVar("Outcome")


@dataclass
class Run:
    """One run of a command: its folder, its workers and its output. `run_options` makes it.

    Attributes
    ----------
    command : str
    settings : dict
        Every option that shapes the numbers.
    seed : int
    """

    command: str
    settings: dict[str, Any]
    seed: int = 0
    jobs: int | None = None
    as_json: bool = False
    out: Path | None = None
    resume: Path | None = None
    cluster: str | None = None
    plugin_files: Sequence[Path] = ()
    folder: RunFolder | None = field(default=None, init=False)
    _notes: list[str] = field(default_factory=list, init=False)
    _stages: int = field(default=0, init=False)

    def say(self, *notes: str) -> None:
        """Tell the user now, and keep it for the top of the report."""
        self._notes += notes
        terminal.say(*notes, aside=self.as_json)

    def map(
        self,
        work: Callable[[Shared, Unit], Outcome],
        shared: Shared,
        units: Sequence[Unit],
        *,
        one_at_a_time: bool = False,
    ) -> list[Outcome]:
        """`work(shared, unit)` for each unit, in parallel, skipping those already stored.

        `shared` is the data. Outcomes are arrays, numbers, text, and lists and dicts of these.
        """
        folder = self.folder or self._open(shared)
        folder.make_room_for_units()
        self._stages += 1
        names = [f"{self._stages}-{number}" for number in range(len(units))]
        jobs = [
            workers.Job(name, work, unit, folder.checkpoint_stem(name))
            for name, unit in zip(names, units, strict=True)
            if not folder.has(name)
        ]
        cores = self.jobs or thread_count()
        if self.cluster and jobs:
            finished = workers.on_cluster(jobs, shared, self.cluster)
        elif one_at_a_time or min(cores, len(jobs)) <= 1:
            finished = workers.in_this_process(jobs, shared, cores)
        else:
            finished = workers.in_local_workers(jobs, shared, cores)
        with progress(self.command, len(units), len(units) - len(jobs)) as tick, closing(finished):
            for name, outcome in finished:
                folder.store(name, outcome)
                tick()
        return [folder.read(name) for name in names]  # so a resumed run sees just the same

    def open(self) -> RunFolder:
        """Open the run folder, for a command that stores its work there itself."""
        folder = self.folder or self._open(None)
        folder.make_room_for_units()
        return folder

    def publish(self, report: Report) -> None:
        """Write the run folder's files, and print the report or its JSON."""
        folder = self.folder or self._open(None)
        results = report.results | {
            "notes": self._notes,
            "summary": report.summary,
            "conclusions": report.conclusions,
            "settings": self.settings,
            "seed": self.seed,
            "versions": versions(),
        }
        publishing.write(folder.path, report, results)
        if self.as_json:
            print(publishing.strict_json(results))
        else:
            terminal.show(report)
        terminal.say(f"The report is {folder.path / 'report.html'}", aside=True)

    def _open(self, shared: object) -> RunFolder:
        data_digest = None if shared is None else joblib.hash(shared)
        plugins = [hashlib.sha256(path.read_bytes()).hexdigest() for path in self.plugin_files]
        identity = {"data": data_digest, "plugin files": plugins, "library versions": versions()}
        manifest = {"command": self.command, "settings": self.settings, "identity": identity}
        if self.resume:
            earlier = read_manifest(self.resume)
            if earlier["identity"].get("data") == digest_up_to_version_2(shared):
                earlier["identity"]["data"] = data_digest
            _refuse_changes(earlier, manifest, self.resume)
            self.folder = RunFolder(self.resume, resume=True)
            if _is_of_another_release(earlier):
                self._upgrade(self.folder, earlier, manifest)
            return self.folder
        self.folder = (
            RunFolder(self.out, resume=False)
            if self.out
            else RunFolder.under(Path("runs"), self.command)
        )
        self.folder.write_manifest(manifest)
        return self.folder

    def _upgrade(self, folder: RunFolder, earlier: dict[str, Any], now: dict[str, Any]) -> None:
        """The manifest goes last, so that an interrupted upgrade is simply made again."""
        if earlier["identity"].get("data") != now["identity"]["data"]:
            self.say(
                "An earlier version began this run, and its rows or folds are not today's, so all "
                f"its work is done again. What it left is in {folder.set_work_aside()}."
            )
        else:
            outdated = folder.migrate_units(self.command, earlier["version"])
            redone = f", but for {outdated} that it left unscored" if outdated else ""
            self.say(f"An earlier version began this run. Its finished units are reused{redone}.")
        folder.write_manifest(now)


_OWN_PACKAGE = "skill-toolkit"
_PATHS = ("file", "more_files", "output")  # where things lie may change; what the data is may not


def _refuse_changes(earlier: dict[str, Any], now: dict[str, Any], path: Path) -> None:
    if earlier["command"] != now["command"]:
        raise ToolkitError(f"Cannot resume {path}: it is a run of {earlier['command']}.")
    for key, value in now["settings"].items():
        before = earlier["settings"].get(key, value)  # the option may be newer than the run
        if key not in _PATHS and before != value:
            raise ToolkitError(
                f"Cannot resume {path} with other settings: {key} was {before!r}, not {value!r}."
            )
    expected = _identity_today(earlier, now)
    for key, value in now["identity"].items():
        if expected.get(key) != value:
            raise ToolkitError(f"Cannot resume {path}: it was started with other {key}.")


def _is_of_another_release(manifest: dict[str, Any]) -> bool:
    release = manifest["identity"].get("library versions", {}).get(_OWN_PACKAGE)
    return bool(manifest["version"] < FORMAT.version or release != versions()[_OWN_PACKAGE])


def _identity_today(earlier: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Another release of the toolkit is allowed, and may split the same file otherwise."""
    identity = dict(earlier["identity"])
    if _is_of_another_release(earlier):
        own = {_OWN_PACKAGE: versions()[_OWN_PACKAGE]}
        identity["library versions"] = identity.get("library versions", {}) | own
        names = {Path(each["settings"].get("file") or "").name for each in (earlier, now)}
        if len(names) == 1:
            identity["data"] = now["identity"]["data"]
    return identity
