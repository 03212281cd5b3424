"""Columns that are named together, as an ensemble's members are."""

import re
from collections.abc import Collection, Iterable
from itertools import groupby

from toolkit.cases.selection import Selection, find_all, listed
from toolkit.errors import ToolkitError
from toolkit.tables import Table
from toolkit.text import caseless, matching


def find_matching(table: Table, lists: Iterable[str], but: Collection[str] = ()) -> list[str]:
    """As `find_all`, with patterns such as 'P*', which match columns of numbers not in `but`."""
    known, found = set(map(caseless, table.columns)), []
    for text in lists:
        for part in [text] if caseless(text) in known else text.split(","):
            if caseless(part) in known or not set(part) & set("*?["):
                found += find_all(table, [part])
                continue
            matches = matching(part, [name for name in table.columns if name not in but])
            numbers = [name for name in matches if table.kind(name) not in ("date", "category")]
            if not numbers:
                raise ToolkitError(f"{table.name} has no column of numbers like {part!r}.")
            found += numbers
    return list(dict.fromkeys(found))


def with_roles(table: Table, selection: Selection) -> list[str]:
    """The columns that no pattern means: 'rain*' is the forecasts, and not the rain that fell."""
    roles = [selection.target, selection.weights, selection.groups, selection.time]
    return [table.find(name) for name in roles if name]


def ensemble_members(table: Table, selection: Selection) -> list[str]:
    """The columns that `--ensemble` names, but for those that are dropped or empty."""
    named = find_matching(table, selection.ensemble, with_roles(table, selection))
    if named and (target := table.find(selection.target or "")) in named:
        raise ToolkitError(f"The target {target!r} cannot also be a member of the ensemble.")
    dropped = find_all(table, selection.drop)
    members = [name for name in named if name not in dropped and table.kind(name) != "empty"]
    if selection.ensemble and len(members) < 2:
        given = ",".join(selection.ensemble)
        raise ToolkitError(f"An ensemble needs two members or more, and {given!r} gives fewer.")
    return members


def in_brief(members: Iterable[str]) -> str:
    """Numbered runs are shortened, as in 'CTR', 'P1' to 'P50', so that a stray column shows."""
    runs = [list(run) for _, run in groupby(members, lambda name: re.sub(r"\d+", "", name))]
    return ", ".join(f"{run[0]!r} to {run[-1]!r}" if len(run) > 3 else listed(run) for run in runs)
