"""What the user has said about a table's columns, and the columns that those words name."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from toolkit.core.errors import ToolkitError
from toolkit.core.text import listed, matching
from toolkit.data.files.table import Table
from toolkit.data.options import Options, documented, option, several, texts_option
from toolkit.data.schema import GivenBounds


@dataclass(frozen=True)
class OutcomeOptions(Options):
    """What counts as having happened, and how much each case counts."""

    event: str | Sequence[str] | None = option(
        None,
        "The label that is the event, or a rule such as '>=2'. Several make one event.",
        repeats=True,
    )
    classes: str | Sequence[object] | None = option(
        None,
        "Cuts of a number, as in '1,2', or labels from least to most, as in 'snow,mix,rain'.",
        "LIST",
    )
    weights: str | None = option(None, "A column of case weights.", "COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.event, str | None):
            object.__setattr__(self, "event", several(self.event) or None)
        if not isinstance(self.classes, str | None):
            classes = self.classes if isinstance(self.classes, Iterable) else [self.classes]
            object.__setattr__(self, "classes", tuple(classes))
        if self.event is not None and self.classes is not None:
            raise ToolkitError("--event and --classes contradict each other. Give one of them.")


@dataclass(frozen=True)
class RowOptions(OutcomeOptions):
    """Adds where and when each row is, and so which rows belong together."""

    groups: str | None = option(
        None, "Rows with one value in this column are kept together.", "COLUMN"
    )
    time: str | None = option(
        None, "Keep neighbours in this column of times together. By default, the dates.", "COLUMN"
    )
    station: str | None = option(
        None, "The column of each row's place, which returns in new data.", "COLUMN"
    )
    lead: str | None = option(None, "The forecast is of this much later, as in '3h'.", "SPAN")
    shuffle: bool = option(False, "Treat rows as independent, whatever their dates.")
    window: tuple[str, ...] = texts_option(
        "Neighbourhoods on a grid, in cells a side, as in '9,25'. An event is also scored by its "
        "fractions in them, and a model gets each predictor's statistics in them.",
        "CELLS",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lead is not None:
            object.__setattr__(self, "lead", str(self.lead))


@dataclass(frozen=True)
class _TargetOption(Options):
    """A class of its own, so that `target` is the first field of a `Selection`."""

    target: str | None = option(
        None, "The column to predict. A registered data set knows its own.", "COLUMN"
    )


@documented
@dataclass(frozen=True)
class Selection(RowOptions, _TargetOption):
    """Which columns of a table play which part. Each is the command-line option of its name."""

    predictors: tuple[str, ...] = texts_option("Use only these columns.", "COLUMN")
    drop: tuple[str, ...] = texts_option("Leave these columns out.", "COLUMN")
    ensemble: tuple[str, ...] = texts_option(
        "Predictors that are one ensemble's members: names, or a pattern such as 'P*'.", "COLUMNS"
    )
    bounds: GivenBounds = option(
        None,
        "The least and the most to forecast, as in '0,100' or '0,', or 'none'. By default they "
        "are found from the observations.",
        "LOW,HIGH",
    )
    lags: tuple[str, ...] = texts_option(
        "Add the values this much earlier, and the changes since, as in '1h,2h'.", "SPANS"
    )
    delay: str | None = option(
        None,
        "Add each station's recent errors, from observations at least this old, as in '1d'. The "
        "held-out score is then a backtest.",
        "SPAN",
    )
    increasing: tuple[str, ...] = texts_option("More of these never lowers the forecast.", "COLUMN")
    decreasing: tuple[str, ...] = texts_option("More of these never raises the forecast.", "COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffle and (self.lead is not None or self.lags):
            raise ToolkitError("--lead and --lags follow rows in time: leave out --shuffle.")
        if self.delay is not None and (self.lead is not None or self.groups or self.shuffle):
            raise ToolkitError(
                "--delay is for rows that stand at the time that they forecast, and scores them "
                "forward in time: leave out --lead, --groups and --shuffle."
            )
        if self.time and self.shuffle:
            raise ToolkitError("--time and --shuffle contradict each other. Give one of them.")


def find_all(table: Table, lists: Iterable[str]) -> list[str]:
    """Find the columns in comma-separated lists. A name that itself has a comma is taken whole."""
    names = [name for name in _split(table, lists) if name.strip()]
    return list(dict.fromkeys(column for name in names for column in _columns(table, name)))


def _split(table: Table, lists: Iterable[str]) -> list[str]:
    names = []
    for text in lists:
        names += [text] if table.has(text) else text.split(",")
    return names


def _columns(table: Table, name: str) -> list[str]:
    """One variable may be a column for each of its members, quantiles or levels."""
    families = table.grid.families if table.grid else table.families
    if table.has(name):
        return [table.find(name)]
    return families.get(name.strip()) or [table.find(name)]


def find_matching(table: Table, lists: Iterable[str], but: Collection[str] = ()) -> list[str]:
    """As `find_all`, with patterns such as 'P*', which match columns of numbers not in `but`."""
    columns = []
    for part in _split(table, lists):
        if table.has(part) or not set(part) & set("*?["):
            columns += find_all(table, [part])
            continue
        matches = matching(part, [name for name in table.columns if name not in but])
        numbers = [name for name in matches if table.kind(name) not in ("date", "category")]
        if not numbers:
            raise ToolkitError(f"{table.name} has no column of numbers like {part!r}.")
        columns += numbers
    return list(dict.fromkeys(columns))


def with_roles(table: Table, selection: Selection) -> list[str]:
    """List the columns that no pattern means: 'rain*' is the forecasts, not the rain that fell."""
    roles = [selection.target, selection.weights, selection.groups, selection.time]
    return find_all(table, filter(None, roles))


def ensemble_members(table: Table, selection: Selection) -> list[str]:
    """List the columns that `--ensemble` names, but for those that are dropped or empty.

    By default, they are those of the first ensemble that came in long form and may predict.
    """
    named = find_matching(table, selection.ensemble, with_roles(table, selection))
    if not named and table.families:
        offered = set(find_all(table, selection.predictors) or table.columns)
        offered -= set(find_all(table, selection.drop))
        named = next((names for names in table.families.values() if offered & {*names}), [])
    target = selection.target and table.find(selection.target)
    if target in named:
        raise ToolkitError(f"The target {target!r} cannot also be a member of the ensemble.")
    dropped = find_all(table, selection.drop)
    members = [name for name in named if name not in dropped and table.kind(name) != "empty"]
    if selection.ensemble and len(members) < 2:
        given = ",".join(selection.ensemble)
        raise ToolkitError(f"An ensemble needs two members or more, and {given!r} gives fewer.")
    return members


def in_brief(members: Iterable[str]) -> str:
    """Shorten numbered runs, as in 'CTR', 'P1' to 'P50', so that a stray column shows."""
    runs = [list(run) for _, run in groupby(members, lambda name: re.sub(r"\d+", "", name))]
    return ", ".join(f"{run[0]!r} to {run[-1]!r}" if len(run) > 3 else listed(run) for run in runs)
