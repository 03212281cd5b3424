"""One run of a command: units of work that survive interruption, and the report at the end."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib

from toolkit.core.threads import thread_count
from toolkit.errors import ToolkitError
from toolkit.files.versions import versions
from toolkit.reports import publishing, terminal
from toolkit.reports.report import Report
from toolkit.runs import workers
from toolkit.runs.folder import RunFolder, read_manifest
from toolkit.runs.progress import progress

LARGE_TABLE_ROWS = 200_000
"""Above this, units should run one at a time on all cores, with one copy of their rows."""


@dataclass
class Run:
    command: str
    settings: dict[str, Any]
    """Every option that shapes the numbers."""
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
        work: Callable[[Any, Any], Any],
        shared: Any,
        units: Sequence[Any],
        *,
        one_at_a_time: bool = False,
    ) -> list[Any]:
        """`work(shared, unit)` for each unit, in parallel, skipping those already stored.

        `shared` is the data. Outcomes are arrays, numbers, text, and lists and dicts of these.
        """
        folder = self.folder or self._open(joblib.hash(shared))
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

    def publish(self, report: Report) -> None:
        """Write the run folder's files, and print the report or its JSON."""
        folder = self.folder or self._open(None)
        results = report.results | {
            "notes": self._notes,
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

    def _open(self, data_digest: str | None) -> RunFolder:
        plugins = [hashlib.sha256(path.read_bytes()).hexdigest() for path in self.plugin_files]
        identity = {"data": data_digest, "plugin files": plugins, "library versions": versions()}
        manifest = {"command": self.command, "settings": self.settings, "identity": identity}
        if self.resume:
            _refuse_changes(read_manifest(self.resume), manifest, self.resume)
            self.folder = RunFolder(self.resume, resume=True)
            return self.folder
        self.folder = (
            RunFolder(self.out, resume=False)
            if self.out
            else RunFolder.under(Path("runs"), self.command)
        )
        self.folder.write_manifest(manifest)
        return self.folder


_PATHS = ("file", "output")  # where things lie may change; what the data is may not


def _refuse_changes(earlier: dict[str, Any], now: dict[str, Any], path: Path) -> None:
    if earlier["command"] != now["command"]:
        raise ToolkitError(f"Cannot resume {path}: it is a run of {earlier['command']}.")
    for key, value in now["settings"].items():
        before = earlier["settings"].get(key, value)  # the option may be newer than the run
        if key == "confidence" and now["settings"].get("require"):
            before = earlier["settings"].get(key, "none")
        if key not in _PATHS and _as_list(before) != _as_list(value):
            raise ToolkitError(
                f"Cannot resume {path} with other settings: {key} was {before!r}, not {value!r}."
            )
    for key, value in now["identity"].items():
        if earlier["identity"].get(key) != value:
            raise ToolkitError(f"Cannot resume {path}: it was started with other {key}.")


def _as_list(setting: Any) -> list[Any]:
    """An option may have become repeatable since the run began."""
    if isinstance(setting, list):
        return setting
    return [] if setting is None else [setting]
