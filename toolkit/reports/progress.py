"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from toolkit.core.text import printable

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_BARS = 15, 0.1
_SECONDS_TO_ESTIMATE, _UNITS_TO_ESTIMATE = 5, 3


class Pace:
    """Counts units of work, and estimates the time that is left.

    The clock starts when the first unit ends, since that one also pays for starting workers and
    for compiling.
    """

    def __init__(self, total: float, done: int) -> None:
        self.total, self.done = total, done
        self._first_unit, self._first_time = done + 1, math.inf

    def advance(self, now: float) -> None:
        self.done += 1
        self._first_time = min(self._first_time, now)

    def describe(self, now: float) -> str:
        if self.total == math.inf:
            return f"{self.done} done"
        count = f"{self.done} of {self.total}"
        units, seconds = self.done - self._first_unit, now - self._first_time
        if units < _UNITS_TO_ESTIMATE or seconds < _SECONDS_TO_ESTIMATE or self.done >= self.total:
            return count
        return f"{count}, about {seconds / units * (self.total - self.done):.0f} s left"


@contextmanager
def progress(
    label: str, total: float, done: int, delay: float = 0, notes: Sequence[str] = ()
) -> Iterator[Callable[[], None]]:
    """Yield the function to call as each unit finishes. Nothing shows for `delay` seconds.

    A terminal has the `notes` above the bar. Both then go, so that the answer comes first.
    """
    console, pace = Console(stderr=True, markup=False), Pace(total, done)
    label = printable(label)
    before = TextColumn("{task.fields[label]}", markup=False)
    after = TextColumn("{task.description}", markup=False)
    bar = Progress(before, BarColumn(), after, console=console)
    above = (Text(printable(note)) for note in notes)
    live = Live(Group(*above, bar), console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None if total == math.inf else total, label=label)
    if not console.is_terminal:
        delay = delay or _SECONDS_BETWEEN_LINES
    due, is_shown = time.monotonic() + delay, False

    def show(now: float) -> None:
        nonlocal due, is_shown
        if console.is_terminal:
            bar.update(task, completed=pace.done, description=pace.describe(now))
            live.start(refresh=True)
        else:
            console.print(f"{label}: {pace.describe(now)}")
        wait = _SECONDS_BETWEEN_BARS if console.is_terminal else _SECONDS_BETWEEN_LINES
        due, is_shown = now + wait, True

    def advance() -> None:
        now = time.monotonic()
        pace.advance(now)
        if now >= due or (is_shown and pace.done == total):
            show(now)

    if not delay:
        show(due)
    try:
        yield advance
    finally:
        live.stop()
