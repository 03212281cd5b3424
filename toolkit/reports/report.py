"""What a command has to show, apart from how it is shown."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from toolkit.core.errors import for_caller
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True)
class PlusMinus:
    """A table cell that is shown as "value ± margin".

    Parameters
    ----------
    value, margin : float
    """

    value: float
    margin: float


@dataclass(frozen=True)
class Sheet:
    """A table of a report.

    Parameters
    ----------
    name : str
        It is saved under this name, as CSV.
    title, note : str
    rows : sequence of dict
        Cells are text, numbers, `Estimate` or `PlusMinus`.
    digits : int
    shown : bool
        False for detail that belongs only in the CSV file.
    leading : int, optional
        How many of the first rows matter most. The page sets them apart, and the terminal leaves
        the rest to `--verbose`. By default they all do.
    stated : collection of int
        The places of rows whose figures the report gives elsewhere. Only the CSV file has them.
    """

    name: str
    title: str
    rows: Sequence[Mapping[str, object]]
    note: str = ""
    digits: int = 3
    shown: bool = True
    leading: int | None = None
    stated: Collection[int] = ()

    @cached_property
    def columns(self) -> list[str]:
        """Those that have something to show."""
        filled = {key for row in self._rows() for key, cell in row.items() if cell_text(cell)}
        return list({column: None for row in self.rows for column in row if column in filled})

    def _rows(self, stop: int | None = None) -> list[Mapping[str, object]]:
        rows = self.rows[:stop] if self.shown else []
        return [row for place, row in enumerate(rows) if place not in self.stated]

    def texts(self, stop: int | None = None) -> list[list[str]]:
        """Write the cells that are shown, of the rows before `stop`."""
        return [
            [cell_text(row.get(column), self.digits) for column in self.columns]
            for row in self._rows(stop)
        ]

    def holds_text(self, column: str) -> bool:
        return column in self._text_columns

    @cached_property
    def _text_columns(self) -> set[str]:
        return {key for row in self.rows for key, cell in row.items() if isinstance(cell, str)}


@dataclass(frozen=True)
class Chart:
    """A figure of a report.

    Parameters
    ----------
    name : str
        It is saved under this name, as PNG and, if asked, as PDF.
    title : str
    draw : callable
        It gets an empty Matplotlib figure.
    note : str
    size : (float, float)
        In inches.
    """

    name: str
    title: str
    draw: Callable[["Figure"], None]
    note: str = ""
    size: tuple[float, float] = (7.0, 4.5)


@dataclass(frozen=True)
class Section:
    """What one step adds to a report. Sections add up.

    `conclusions` are the answer, and what the user must check. `remarks` are the background, which
    the terminal leaves to `--verbose`.
    """

    parts: Sequence[Sheet | Chart] = ()
    conclusions: Sequence[str] = ()
    results: dict[str, Any] = field(default_factory=dict)
    listings: Mapping[str, "DataFrame"] = field(default_factory=dict)
    remarks: Sequence[str] = ()

    def __add__(self, other: "Section") -> "Section":
        return Section(
            [*self.parts, *other.parts],
            [*self.conclusions, *other.conclusions],
            self.results | other.results,
            {**self.listings, **other.listings},
            [*self.remarks, *other.remarks],
        )

    def titled(self, title: str) -> "Report":
        """Make it a report, which names options as the caller gives them."""
        return Report(
            title,
            [replace(part, note=for_caller(part.note)) for part in self.parts],
            list(map(for_caller, [*self.conclusions, *self.remarks])),
            self.results,
            self.listings,
            list(map(for_caller, self.conclusions)),
        )


@dataclass(frozen=True)
class Report:
    """What a command or recipe found, for the terminal and the run folder.

    Parameters
    ----------
    title : str
    parts : sequence of Sheet or Chart
    conclusions : sequence of str
    results : dict
        For `results.json` and `--json`.
    listings : dict of data frame
        Tables too long to show, each saved as a CSV file under its key.
    summary : sequence of str
        The sentences that come first, if not all the conclusions should.
    """

    title: str
    parts: Sequence[Sheet | Chart]
    conclusions: Sequence[str] = ()
    results: dict[str, Any] = field(default_factory=dict)
    listings: Mapping[str, "DataFrame"] = field(default_factory=dict)
    summary: Sequence[str] = ()

    @property
    def opening(self) -> Sequence[str]:
        return self.summary or self.conclusions

    @property
    def remarks(self) -> list[str]:
        return [sentence for sentence in self.conclusions if sentence not in self.opening]


def in_detail(parts: Sequence[Sheet | Chart]) -> list[Sheet | Chart]:
    """Leave these tables to the page and to `--verbose`."""
    return [replace(part, leading=0) if isinstance(part, Sheet) else part for part in parts]


def cell_text(cell: object, digits: int = 3) -> str:
    """Write a value as a report's table shows it.

    Parameters
    ----------
    cell : text, number, Estimate or PlusMinus
    digits : int
        Decimal places.

    Returns
    -------
    str
    """
    if not isinstance(cell, float | PlusMinus | Estimate):
        return "" if cell is None else printable(str(cell))
    numbers = [cell] if isinstance(cell, float) else list(vars(cell).values())
    largest = max((abs(number) for number in numbers if not math.isnan(number)), default=0.0)
    # A score in tiny units must not round to nothing. A percentage, with its few digits, may.
    tiny = digits > 2 and 0 < largest < 10.0 ** (1 - digits)
    places = 1 - math.floor(math.log10(largest)) if tiny else digits
    if largest >= 1e9:
        style = "z.4g"
    elif tiny and places > 6:
        style = "z.2g"
    else:
        style = f"z.{places}f"
    texts = ["undefined" if math.isnan(number) else format(number, style) for number in numbers]
    if len(texts) == 1 or math.isnan(numbers[-1]):
        return texts[0]
    return ("{} ± {}" if isinstance(cell, PlusMinus) else "{} ({} to {})").format(*texts)
