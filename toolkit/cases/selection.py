"""What the user has said about a table's columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from toolkit.errors import ToolkitError
from toolkit.tables import Table
from toolkit.text import caseless


@dataclass(frozen=True)
class Selection:
    """Each field is the command-line option of its name."""

    target: str | None = None
    event: str | Sequence[str] | None = None
    """One label or rule, or several that together are the event."""
    predictors: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    shuffle: bool = False
    classes: str | Sequence[Any] | None = None
    """Cuts of a number, or labels from least to most: a list, or text with commas."""
    ensemble: tuple[str, ...] = ()
    """Names or patterns of the predictors that are one ensemble's members."""
    station: str | None = None
    lead: str | None = None
    """A length of time, such as "3h". A timedelta will do too."""
    lags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.event, str | None):
            given = self.event if isinstance(self.event, Iterable) else [self.event]
            object.__setattr__(self, "event", tuple(map(str, given)) or None)
        if not isinstance(self.classes, str | None):
            given = self.classes if isinstance(self.classes, Iterable) else [self.classes]
            object.__setattr__(self, "classes", tuple(given))
        if self.lead is not None:
            object.__setattr__(self, "lead", str(self.lead))
        if self.event is not None and self.classes is not None:
            raise ToolkitError("--event and --classes contradict each other. Give one of them.")
        if self.shuffle and (self.lead is not None or self.lags):
            raise ToolkitError("--lead and --lags follow rows in time: leave out --shuffle.")
        if self.time and self.shuffle:
            raise ToolkitError("--time and --shuffle contradict each other. Give one of them.")


def find_all(table: Table, lists: Iterable[str]) -> list[str]:
    """The columns in comma-separated lists. A name that itself has a comma is taken whole."""
    known = set(map(caseless, table.columns))
    names = [
        name for text in lists for name in ([text] if caseless(text) in known else text.split(","))
    ]
    return list(dict.fromkeys(table.find(name) for name in names if name.strip()))


def listed(names: Iterable[object], most: int = 8) -> str:
    quoted = [repr(name) for name in names]
    shown = ", ".join(quoted[:most])
    return f"{shown} and {len(quoted) - most:,} more" if len(quoted) > most else shown


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
