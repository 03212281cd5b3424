"""What a command has to show, apart from how it is shown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from toolkit.evaluation.intervals import Estimate
from toolkit.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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

    @property
    def columns(self) -> list[str]:
        return list({column: None for row in self.rows for column in row})

    def texts(self) -> list[list[str]]:
        return [[cell_text(row.get(c), self.digits) for c in self.columns] for row in self.rows]

    def holds_text(self, column: str) -> bool:
        return any(isinstance(row.get(column), str) for row in self.rows)


@dataclass(frozen=True)
class Chart:
    """A figure, saved as `name`.png and `name`.pdf. `draw` gets an empty one of `size` inches."""

    name: str
    title: str
    draw: Callable[["Figure"], None]
    note: str = ""
    size: tuple[float, float] = (7.0, 4.5)


@dataclass(frozen=True)
class Report:
    title: str
    parts: Sequence[Sheet | Chart]
    conclusions: Sequence[str] = ()
    results: dict[str, Any] = field(default_factory=dict)
    """For `results.json` and `--json`."""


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
