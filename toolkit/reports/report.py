"""What a command has to show, apart from how it is shown."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from toolkit.model_selection.intervals import Estimate
from toolkit.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True)
class PlusMinus:
    value: float
    margin: float


@dataclass(frozen=True)
class Sheet:
    """A table, saved as `name`.csv. Cells are text, numbers, `Estimate` or `PlusMinus`."""

    name: str
    title: str
    rows: Sequence[dict[str, Any]]
    note: str = ""
    digits: int = 3
    shown: bool = True
    """False for detail that belongs only in the CSV file."""
    leading: int = 0
    """How many of the first rows matter most, and are set apart from the rest."""

    @cached_property
    def columns(self) -> list[str]:
        return list({column: None for row in self.rows for column in row})

    def texts(self) -> list[list[str]]:
        return [[cell_text(row.get(c), self.digits) for c in self.columns] for row in self.rows]

    def holds_text(self, column: str) -> bool:
        return column in self._text_columns

    @cached_property
    def _text_columns(self) -> set[str]:
        return {key for row in self.rows for key, cell in row.items() if isinstance(cell, str)}


@dataclass(frozen=True)
class Chart:
    """A figure, saved as `name`.png and `name`.pdf. `draw` gets an empty one of `size` inches."""

    name: str
    title: str
    draw: Callable[["Figure"], None]
    note: str = ""
    size: tuple[float, float] = (7.0, 4.5)


@dataclass(frozen=True)
class Section:
    """What one step adds to a report. Sections add up."""

    parts: Sequence[Sheet | Chart] = ()
    conclusions: Sequence[str] = ()
    results: dict[str, Any] = field(default_factory=dict)
    listings: Mapping[str, "DataFrame"] = field(default_factory=dict)
    summary: Sequence[str] = ()

    def __add__(self, other: "Section") -> "Section":
        return Section(
            [*self.parts, *other.parts],
            [*self.conclusions, *other.conclusions],
            self.results | other.results,
            {**self.listings, **other.listings},
            [*self.summary, *other.summary],
        )

    def titled(self, title: str) -> "Report":
        return Report(title, **vars(self))


@dataclass(frozen=True)
class Report:
    title: str
    parts: Sequence[Sheet | Chart]
    conclusions: Sequence[str] = ()
    results: dict[str, Any] = field(default_factory=dict)
    """For `results.json` and `--json`."""
    listings: Mapping[str, "DataFrame"] = field(default_factory=dict)
    """Tables too long to show, each saved as its key and .csv."""
    summary: Sequence[str] = ()
    """A few plain sentences, which open the page."""


def cell_text(cell: Any, digits: int = 3) -> str:
    if not isinstance(cell, float | PlusMinus | Estimate):
        return "" if cell is None else printable(str(cell))
    numbers = [cell] if isinstance(cell, float) else list(vars(cell).values())
    largest = max((abs(number) for number in numbers if not math.isnan(number)), default=0.0)
    # A score in tiny units must not round to nothing. A percentage, with its few digits, may.
    tiny = digits > 2 and 0 < largest < 10.0 ** (1 - digits)
    style = "z.2g" if tiny else "z.4g" if largest >= 1e9 else f"z.{digits}f"
    texts = ["undefined" if math.isnan(number) else format(number, style) for number in numbers]
    if len(texts) == 1 or math.isnan(numbers[-1]):
        return texts[0]
    return ("{} ± {}" if isinstance(cell, PlusMinus) else "{} ({} to {})").format(*texts)
