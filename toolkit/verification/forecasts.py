"""A forecast as it is asked for, and as it is scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from toolkit.cases.selection import find_all
from toolkit.core.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.tables import Table
from toolkit.text import caseless
from toolkit.verification.cuts import SIGN, Cut

_COLUMN_AND_RULE = re.compile(rf"(.*?\S)\s*((?:{SIGN})[^<>=≥≤]+)")


@dataclass(frozen=True)
class Request:
    """A column of forecasts, with what the user has said about it."""

    name: str
    """As it is shown, which for a rule is the whole rule."""
    column: str
    cut: Cut | None = None
    is_probability: bool | None = None
    """None leaves it to the column's values."""
    is_baseline: bool = False
    spare_cut: Cut | None = None
    """`--baseline-threshold`, for whichever baseline turns out to need one."""
    more_columns: tuple[str, ...] = ()
    """The rest, for a forecast that is a list of columns."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, *self.more_columns

    def written_with(self, rule: str) -> str:
        """The option that would cut this column by `rule`."""
        if self.is_baseline:
            return f"--baseline {self.column + rule!r}"
        return f"--threshold {rule!r}"


def requests(
    table: Table,
    forecast: str | None,
    threshold: str | float | None,
    baselines: Sequence[str],
    baseline_threshold: str | float | None,
    probability: Sequence[str],
    quantity: Sequence[str],
) -> list[Request]:
    """The forecast, if there is one, and then the baselines. The parameters are the options."""
    asked = [] if forecast is None else [_request(table, forecast, "--forecast")]
    if threshold is not None:
        if asked[0].cut:
            raise ToolkitError(f"{forecast!r} is already a rule: leave out --threshold.")
        asked = [replace(asked[0], cut=Cut.parse(threshold, "--threshold"))]
    spare = None
    if baseline_threshold is not None:
        spare = Cut.parse(baseline_threshold, "--baseline-threshold")
    rivals = [_request(table, text, "--baseline") for text in baselines]
    if spare and all(each.cut for each in rivals):
        raise ToolkitError("--baseline-threshold needs a --baseline that has no rule of its own.")
    asked += [replace(each, is_baseline=True, spare_cut=spare) for each in dict.fromkeys(rivals)]

    declared = {table.find(name): False for name in quantity}
    for name in map(table.find, probability):
        if not declared.setdefault(name, True):
            raise ToolkitError(f"{name!r} cannot be both a --probability and a --quantity.")
    if stray := set(declared) - {name for each in asked for name in each.columns}:
        raise ToolkitError(f"{min(stray)!r} is neither the forecast nor a baseline.")
    return [replace(each, is_probability=declared.get(each.column)) for each in asked]


def _request(table: Table, text: str, option: str) -> Request:
    rule = _COLUMN_AND_RULE.fullmatch(text)
    if rule is None or caseless(text) in map(caseless, table.columns):
        first, *rest = find_all(table, [text]) or [table.find(text)]
        return Request(",".join([first, *rest]), first, more_columns=tuple(rest))
    return Request(text, table.find(rule[1]), Cut.parse(rule[2], f"The rule in {option}"))


@dataclass(frozen=True, eq=False)
class Forecast:
    """Every array has the cases along its first axis."""

    name: str
    scored: Array
    """What the fitness reads: 1 or 0 for an event, a class's place, or the numbers themselves."""
    values: Array | None = None
    """The scale that was cut to give `scored`."""
    probabilities: Array | None = None
    direction: int = 1
    """-1 if it is low `values` that forecast the event."""
    is_fitted: bool = False
    """True if something about it was chosen on the rows that now score it."""
    notes: Sequence[str] = ()
    results: dict[str, Any] = field(default_factory=dict)
    """How it was cut, for `--json`."""

    def take(self, rows: Array) -> "Forecast":
        by_row = ("scored", "values", "probabilities")
        present = {key: getattr(self, key) for key in by_row if getattr(self, key) is not None}
        return replace(self, **{key: array[rows] for key, array in present.items()})
