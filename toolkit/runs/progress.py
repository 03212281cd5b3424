"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from toolkit.text import printable

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(label: str, total: int, done: int) -> Iterator[Callable[[], None]]:
    """Yields the function to call as each unit finishes."""
    console = Console(stderr=True, markup=False)
    label = printable(label)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(
        *columns,
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
        speed_estimate_period=3600,
    )
    task = bar.add_task(escape(label), total=total, completed=done)
    started, logged, new = time.monotonic(), -float("inf"), 0

    def advance() -> None:
        nonlocal logged, new
        bar.advance(task)
        new, now = new + 1, time.monotonic()
        left = total - done - new
        if bar.disable and (now - logged >= _SECONDS_BETWEEN_LINES or not left):
            seconds, logged = (now - started) / new * left, now
            console.print(f"{label}: {done + new} of {total}, about {seconds:.0f} s left")

    bar.start()
    try:
        yield advance
    finally:
        if not bar.disable:
            bar.stop()
