"""What the user has said about a table's columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from typing import Any, TypeVar

from toolkit.core.errors import ToolkitError
from toolkit.core.text import listed, matching
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.table import Table
from toolkit.data.schema import GivenBounds


@dataclass(frozen=True)
class Selection:
    """Which columns of a table play which part. Each is the command-line option of its name.

    Parameters
    ----------
    target : str, optional
    event : str or list of str, optional
        One label or rule, or several that together are the event.
    classes : str or list, optional
        Cuts of a number, or labels from least to most.
    predictors, drop : list of str
        The only columns to predict from, or those to leave out.
    ensemble : list of str
        Names or patterns of the predictors that are one ensemble's members.
    weights : str, optional
        A column of case weights.
    groups : str, optional
        A column whose rows of one value share a fold.
    time, station : str, optional
        The columns of the rows' time, and of a place that returns in new data.
    shuffle : bool
        Treat the rows as independent, whatever their dates.
    lead : str or timedelta, optional
        Forecast the target's value this much later, as in "3h".
    lags : list of str
        Add each predictor's value this much earlier, and its change since.
    delay : str, optional
        Add each station's recent errors, from observations at least this old. The held-out score
        is then a backtest.
    window : list of int
        Sizes of neighbourhoods on a grid, in cells.
    bounds : str or (float, float), optional
        The least and the most to forecast.
    increasing, decreasing : list of str
        Predictors with which the forecast may only rise, or only fall.
    """

    target: str | None = None
    event: str | Sequence[str] | None = None
    predictors: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    shuffle: bool = False
    window: tuple[str, ...] = ()
    classes: str | Sequence[object] | None = None
    ensemble: tuple[str, ...] = ()
    station: str | None = None
    lead: str | None = None
    lags: tuple[str, ...] = ()
    bounds: GivenBounds = None
    delay: str | None = None
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.event, str | None):
            given = self.event if isinstance(self.event, Iterable) else [self.event]
            object.__setattr__(self, "event", tuple(map(str, given)) or None)
        if not isinstance(self.classes, str | None):
            listing = self.classes if isinstance(self.classes, Iterable) else [self.classes]
            object.__setattr__(self, "classes", tuple(listing))
        if self.lead is not None:
            object.__setattr__(self, "lead", str(self.lead))
        if self.event is not None and self.classes is not None:
            raise ToolkitError("--event and --classes contradict each other. Give one of them.")
        if self.shuffle and (self.lead is not None or self.lags):
            raise ToolkitError("--lead and --lags follow rows in time: leave out --shuffle.")
        if self.delay is not None and (self.lead is not None or self.groups or self.shuffle):
            raise ToolkitError(
                "--delay is for rows that stand at the time that they forecast, and scores them "
                "forward in time: leave out --lead, --groups and --shuffle."
            )
        if self.time and self.shuffle:
            raise ToolkitError("--time and --shuffle contradict each other. Give one of them.")


Texts = str | Sequence[str] | None
"""An option that may be repeated."""
Bundle = TypeVar("Bundle", Selection, ReadOptions)


def several(given: object) -> tuple[str, ...]:
    """Turn one value or many into what the command line would pass."""
    if given is None:
        return ()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (str(given),)


def parsed_options(options: Mapping[str, object]) -> tuple[Selection, ReadOptions]:
    """Sort a function's keywords into those about columns and those about the file."""
    known = [each.name for bundle in (Selection, ReadOptions) for each in fields(bundle)]
    if unknown := [key for key in options if key not in known]:
        raise ToolkitError(f"There is no option {unknown[0]!r}.")
    return _bundled(Selection, options), _bundled(ReadOptions, options)


def _bundled(bundle: type[Bundle], options: Mapping[str, object]) -> Bundle:
    given: dict[str, Any] = {
        each.name: several(options[each.name]) if each.default == () else options[each.name]
        for each in fields(bundle)
        if options.get(each.name) is not None
    }
    return bundle(**given)


def find_all(table: Table, lists: Iterable[str]) -> list[str]:
    """Find the columns in comma-separated lists. A name that itself has a comma is taken whole."""
    names = [name for text in lists for name in ([text] if table.has(text) else text.split(","))]
    return list(dict.fromkeys(e for name in names if name.strip() for e in _columns(table, name)))


def _columns(table: Table, name: str) -> list[str]:
    """On a grid, one variable is a column for each of its members, quantiles or levels."""
    families = table.grid.families if table.grid and not table.has(name) else {}
    return families.get(name.strip()) or [table.find(name)]


def find_matching(table: Table, lists: Iterable[str], but: Collection[str] = ()) -> list[str]:
    """As `find_all`, with patterns such as 'P*', which match columns of numbers not in `but`."""
    found = []
    for text in lists:
        for part in [text] if table.has(text) else text.split(","):
            if table.has(part) or not set(part) & set("*?["):
                found += find_all(table, [part])
                continue
            matches = matching(part, [name for name in table.columns if name not in but])
            numbers = [name for name in matches if table.kind(name) not in ("date", "category")]
            if not numbers:
                raise ToolkitError(f"{table.name} has no column of numbers like {part!r}.")
            found += numbers
    return list(dict.fromkeys(found))


def with_roles(table: Table, selection: Selection) -> list[str]:
    """List the columns that no pattern means: 'rain*' is the forecasts, not the rain that fell."""
    roles = [selection.target, selection.weights, selection.groups, selection.time]
    return find_all(table, filter(None, roles))


def ensemble_members(table: Table, selection: Selection) -> list[str]:
    """List the columns that `--ensemble` names, but for those that are dropped or empty."""
    named = find_matching(table, selection.ensemble, with_roles(table, selection))
    if selection.target and (target := table.find(selection.target)) in named:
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
