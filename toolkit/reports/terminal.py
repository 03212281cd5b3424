"""Reports in the terminal: the answer, the leading tables, then the notes. Nothing is markup."""

import io
import re
import textwrap
from collections.abc import Iterable, Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolkit.core.text import printable
from toolkit.reports.report import Report, Sheet

WIDTH = 100
_WIDTH_IN_A_PIPE = 200  # so that a wide table is not folded
_SCREEN = 37  # lines, before those that say where the files are
_TABLE_FRAME = 4  # lines above the rows: a gap, the title, the header and its rule
_FEWEST_ROWS, _MOST_ALIKE = 6, 3
_NAME_OR_NUMBERS = re.compile(r"'[^']*'|-?\d[-+\d.,e ]*")


def say(*lines: str, aside: bool = False) -> None:
    """Print lines, to standard error if they are an aside."""
    for line in lines:
        click.echo(printable(line), err=aside)


def show(report: Report, notes: Sequence[str], verbose: bool) -> None:
    """Print one screen of a report, or else all of it."""
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    if verbose:
        _print_all(console, report, notes)
    else:
        _print_screen(console, report, notes)


def plain(report: Report, notes: Sequence[str]) -> str:
    """What a command would print with `--verbose`, as text."""
    text = io.StringIO()
    console = Console(file=text, width=_WIDTH_IN_A_PIPE, color_system=None, force_jupyter=False)
    _print_all(console, report, notes)
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


def without_repeats(sentences: Iterable[str]) -> list[str]:
    """Of many sentences that differ only in names and numbers, give the first and a count."""
    by_wording: dict[str, list[str]] = {}
    for sentence in dict.fromkeys(sentences):
        by_wording.setdefault(_NAME_OR_NUMBERS.sub("", sentence), []).append(sentence)
    kept = []
    for alike in by_wording.values():
        if len(alike) > _MOST_ALIKE:
            kept.append(f"{alike[0]} The report has {len(alike) - 1:,} more like this.")
        else:
            kept += alike
    return kept


def _print_all(console: Console, report: Report, notes: Sequence[str]) -> None:
    _print_lines(console, [*report.opening, *report.remarks])
    for part in report.parts:
        if isinstance(part, Sheet) and (rows := part.texts()):
            _print_sheet(console, part, rows)
    _print_lines(console, ["", *notes])


def _print_screen(console: Console, report: Report, notes: Sequence[str]) -> None:
    """The sentences come whole. The tables get, in turn, the room that is left."""
    opening, notes = without_repeats(report.opening), without_repeats(notes)
    _print_lines(console, opening)
    room, is_first = _SCREEN - _height([*opening, *notes]), True
    for part in report.parts:
        if not (isinstance(part, Sheet) and (rows := part.texts(part.leading))):
            continue
        frame = _TABLE_FRAME + _height([part.note])
        if not is_first and room - frame < min(len(rows), _FEWEST_ROWS):
            continue
        count = max(room - frame, _FEWEST_ROWS)
        _print_sheet(console, part, rows[:count], left_out=len(rows[count:]))
        room, is_first = room - frame - len(rows), False
    _print_lines(console, ["", *notes])


def _height(sentences: Iterable[str]) -> int:
    return sum(len(textwrap.wrap(sentence, WIDTH)) for sentence in sentences)


def _print_lines(console: Console, lines: Sequence[str]) -> None:
    for line in lines:
        console.print(Text(printable(line)), soft_wrap=True)


def _print_sheet(console: Console, sheet: Sheet, rows: list[list[str]], left_out: int = 0) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in sheet.columns:
        justify = "left" if sheet.holds_text(column) else "right"
        table.add_column(Text(printable(column)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(Text(f"\n{printable(sheet.title)}", style="bold"), table)
    if left_out:
        console.print(Text(f"The report has {left_out:,} more."))
    if sheet.note:
        console.print(Text(printable(sheet.note), style="dim"), width=min(console.width, WIDTH))
