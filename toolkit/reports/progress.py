"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from toolkit.core.text import printable

QUIET_SECONDS = 3
_SECONDS_BETWEEN_LINES = 15
_SECONDS_TO_ESTIMATE, _UNITS_TO_ESTIMATE = 5, 3

_display: ContextVar[Live | None] = ContextVar("display", default=None)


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
    bar = Progress(_label_column(), BarColumn(), TextColumn("{task.fields[pace]}"), console=console)
    task = bar.add_task(label, total=None if total == math.inf else total, completed=done)
    bar.update(task, pace=pace.describe(time.monotonic()))

    due, is_logged = time.monotonic() + (delay or _SECONDS_BETWEEN_LINES), False

    def advance() -> None:
        nonlocal due, is_logged
        now = time.monotonic()
        pace.advance(now)
        if console.is_terminal:
            bar.update(task, completed=pace.done, pace=pace.describe(now))
        elif now >= due or (is_logged and pace.done == total):
            console.print(f"{label}: {pace.describe(now)}")
            due, is_logged = now + _SECONDS_BETWEEN_LINES, True

    with _on_terminal(console, Group(*(Text(printable(note)) for note in notes), bar), delay):
        yield advance


def waiting(label: str) -> AbstractContextManager[None]:
    """Show the time that work has taken, if it lasts, where it has no units to count."""
    console = Console(stderr=True)
    bar = Progress(_label_column(), BarColumn(), TimeElapsedColumn(), console=console)
    bar.add_task(printable(label), total=None)
    return _on_terminal(console, bar, QUIET_SECONDS)


def _label_column() -> TextColumn:
    return TextColumn("{task.description}", markup=False)


@contextmanager
def _on_terminal(console: Console, bar: RenderableType, delay: float) -> Iterator[None]:
    """Show a bar after a delay. While it lasts, it takes the place of any that is around it."""
    if not console.is_terminal or delay == math.inf:
        yield
        return
    outer = _display.get()
    live = outer or Live(console=console, transient=True, redirect_stdout=False)
    before, token = live.get_renderable(), _display.set(live)
    live.update(bar, refresh=live.is_started)
    timer = threading.Timer(delay, live.start, [True])
    timer.start()
    try:
        if not delay:
            timer.join()
        yield
    finally:
        timer.cancel()
        timer.join()
        _display.reset(token)
        live.update(before)
        if not outer:
            live.stop()
