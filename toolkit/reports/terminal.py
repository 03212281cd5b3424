"""Reports in the terminal. Nothing here is read as markup."""

import io
from collections.abc import Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolkit.core.text import printable
from toolkit.reports.report import Report, Sheet

_WIDTH_IN_A_PIPE = 200


def say(*lines: str, aside: bool = False) -> None:
    """Print lines, to standard error if they are an aside."""
    for line in lines:
        click.echo(printable(line), err=aside)


def show(report: Report) -> None:
    _print_report(_standard_output(), report)


def show_sheet(sheet: Sheet) -> None:
    _print_sheet(_standard_output(), sheet)


def plain(report: Report, notes: Sequence[str]) -> str:
    """What a command would print, as text."""
    text = io.StringIO()
    console = Console(file=text, width=_WIDTH_IN_A_PIPE, color_system=None, force_jupyter=False)
    _print_lines(console, notes)
    _print_report(console, report)
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


def _standard_output() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    return console


def _print_report(console: Console, report: Report) -> None:
    for part in report.parts:
        if isinstance(part, Sheet) and part.shown:
            _print_sheet(console, part)
    _print_lines(console, ["", *report.conclusions])


def _print_lines(console: Console, lines: Sequence[str]) -> None:
    for line in lines:
        console.print(Text(printable(line)), soft_wrap=True)


def _print_sheet(console: Console, sheet: Sheet) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in sheet.columns:
        justify = "left" if sheet.holds_text(column) else "right"
        table.add_column(Text(printable(column)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for number, row in enumerate(sheet.texts(), 1):
        style = "bold" if number <= sheet.leading else None
        table.add_row(*map(Text, row), style=style, end_section=number == sheet.leading)
    console.print(Text(f"\n{printable(sheet.title)}", style="bold"), table)
    if sheet.note:
        console.print(Text(printable(sheet.note), style="dim"), width=min(console.width, 100))
