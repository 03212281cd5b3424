"""One run of a command: the core's resumable run, which also speaks and publishes its report."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field

from toolkit.core.runs.archive import versions
from toolkit.core.runs.run import ResumableRun
from toolkit.reports import files, terminal
from toolkit.reports.progress import progress, waiting
from toolkit.reports.report import Report


@dataclass(kw_only=True)
class Run(ResumableRun):
    """One run of a command: its folder, its workers and its output. `run_options` makes it.

    Attributes
    ----------
    command : str
    settings : dict
        Every option that shapes the numbers.
    seed : int
    """

    seed: int = 0
    as_json: bool = False
    is_verbose: bool = False
    with_pdf: bool = False
    _unsaid: list[str] = field(default_factory=list, init=False)
    _waiting: ExitStack = field(default_factory=ExitStack, init=False)

    def begin(self) -> None:
        """Show that the command is at work, until its report is printed."""
        self._waiting.enter_context(waiting(self.command))

    def say(self, *notes: str) -> None:
        """Tell the user, above the progress bar and then after the answer, and in the report."""
        super().say(*notes)
        if self.as_json:
            terminal.say(*notes, aside=True)
        else:
            self._unsaid += notes

    def publish(self, report: Report) -> None:
        """Write the run folder's files, and print the report or its JSON."""
        folder = self.folder or self._take_folder(None)
        results = report.results | {
            "notes": self.notes,
            "summary": report.summary,
            "conclusions": report.conclusions,
            "settings": self.settings,
            "seed": self.seed,
            "versions": versions(),
        }
        files.write(folder.path, report, results, self.with_pdf)
        self._waiting.close()
        if self.as_json:
            print(files.strict_json(results))
        else:
            terminal.show(report, self._unsaid, self.is_verbose)
            self._unsaid = []
        terminal.say(f"The report is {folder.path / 'report.html'}", aside=True)

    def close(self) -> None:
        """Give any notes that no report has, as after an error, and let go of the folder."""
        self._waiting.close()
        terminal.say(*self._unsaid)
        if self.folder:
            self.folder.close()

    def _progress(self, total: int, done: int) -> AbstractContextManager[Callable[[], None]]:
        return progress(self.command, total, done, notes=terminal.without_repeats(self._unsaid))
