"""What the user has said about a table's columns."""

from collections.abc import Iterable
from dataclasses import dataclass

from toolkit.errors import ToolkitError
from toolkit.tables import Table, fold


@dataclass(frozen=True)
class Selection:
    """Each field is the command-line option of its name."""

    target: str | None = None
    event: str | None = None
    predictors: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    shuffle: bool = False

    def __post_init__(self) -> None:
        if self.time and self.shuffle:
            raise ToolkitError("--time and --shuffle contradict each other. Give one of them.")


def find_all(table: Table, lists: Iterable[str]) -> list[str]:
    """The columns in comma-separated lists. A name that itself has a comma is taken whole."""
    known = set(map(fold, table.columns))
    names = [
        name for text in lists for name in ([text] if fold(text) in known else text.split(","))
    ]
    return list(dict.fromkeys(table.find(name) for name in names if name.strip()))


def listed(names: Iterable[object], most: int = 8) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + f" and {len(quoted) - most:,} more" * (len(quoted) > most)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
