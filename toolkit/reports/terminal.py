"""Reports in the terminal. Nothing here is read as markup."""

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolkit.reports.report import Report, Sheet
from toolkit.text import printable

_WIDTH_IN_A_PIPE = 200


def say(*lines: str, aside: bool = False) -> None:
    """Print lines, to standard error if they are an aside."""
    for line in lines:
        click.echo(printable(line), err=aside)


def show(report: Report) -> None:
    for part in report.parts:
        if isinstance(part, Sheet) and part.shown:
            show_sheet(part)
    say("", *report.conclusions)


def show_sheet(sheet: Sheet) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in sheet.columns:
        justify = "left" if sheet.holds_text(column) else "right"
        table.add_column(Text(printable(column)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in sheet.texts():
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    console.print(Text(f"\n{printable(sheet.title)}", style="bold"), table)
    if sheet.note:
        console.print(Text(printable(sheet.note), style="dim"), width=min(console.width, 100))
