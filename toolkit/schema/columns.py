"""`Schema`, and the `Column` that it has for each of a table's columns in use."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import pandas as pd

from toolkit.schema.baseline import Baseline, PastErrors
from toolkit.schema.bounds import UNBOUNDED, Bounds, in_words
from toolkit.schema.codes import written
from toolkit.tables import ReadOptions
from toolkit.text import printable

Role = Literal[
    "predictor",
    "member",
    "target",
    "time",
    "station",
    "groups",
    "weights",
    "coordinate",
    "baseline",
    "recent",
]
ColumnType = Literal["number", "category", "time", "duration"]
OWN_OFFSETS = "own offsets"
"""The zone of times whose offset from UTC varies, so that each must state its own."""
_MOST_SHOWN = 6


@dataclass(frozen=True)
class Column:
    """How one column is read, and what it is for."""

    name: str
    type: ColumnType = "number"
    roles: tuple[Role, ...] = ("predictor",)
    """Empty for a column that only the lags are made from."""
    categories: tuple[str, ...] = ()
    ordered: bool = False
    """Whether `categories` run from least to most."""
    zone: str | None = None
    """Of times that state one. A later time that does not is taken to be in it."""
    date_order: str | None = None
    parts: dict[str, str] = field(default_factory=dict)
    """For a time that several columns spell, the column of each part."""
    range: Bounds = UNBOUNDED
    """The least and the most in training."""
    missing: tuple[float, ...] = ()
    """The numbers that mean missing."""
    plausible: Bounds = UNBOUNDED
    """Beyond these limits a customary code, such as -999, is missing although training had none."""
    outliers: tuple[float, ...] = ()
    doubtful: tuple[float, ...] = ()
    """Those of the outliers that may be missing codes."""
    bounds: Bounds = UNBOUNDED
    """The least and the most that a target can be."""
    source: str | None = None
    """For a lag: the column whose value `lag` earlier it holds, or the change since."""
    lag: str | None = None
    is_change: bool = False
    window: int = 0
    """On a grid: the cells along each side of the square in which `source` is summarised."""
    statistic: str | None = None
    """Of that window: "mean", "max", or a rule such as ">=1" for the share that passes it."""
    stated_unit: str | None = None
    """As a grid's attributes give it."""
    direction: int = 0
    """1 if a forecast may only rise with it, and -1 if it may only fall."""

    @property
    def unit(self) -> str | None:
        """What it is counted in, where that is known."""
        return "hours" if self.type == "duration" else self.stated_unit

    @property
    def is_numeric(self) -> bool:
        return self.type in ("number", "duration")

    @property
    def made_from(self) -> list[str]:
        """The columns of a table that give it."""
        if "recent" in self.roles:
            return []
        return list(self.parts.values()) or [self.source or self.name]


@dataclass(frozen=True, repr=False)
class Schema:
    """What each column of a table is and means. It prints as a table.

    A fit decides this once, and keeps it as the model's `schema_`. Every later table is read by
    it, so nothing is inferred again.

    Attributes
    ----------
    columns : tuple of Column
        Each one's role, type, categories, time zone, unit, missing codes and bounds.
        ``schema["name"]`` gives one.
    options : ReadOptions
        What was said about the training file, and how it was saved.
    lead : str or None
        How far ahead the target lies.
    step : float
        With a lead, lags or a delay, the usual seconds from one of a station's rows to the next.
    baseline : Baseline or None
        How the forecast that the model starts from is read.
    delay : str or None
        How old an observation must be to count among the recent errors.
    past_errors : PastErrors or None
        With a delay, the last errors of training, from which a later table carries on.
    shuffled : bool
        Whether the rows were declared independent.
    spacing : float
        With windows, the step from one row of the grid's cells to the next.
    skips_empty_rows : bool
        Whether `toolkit.predict` leaves a row without any predictor unanswered.
    """

    columns: tuple[Column, ...]
    options: ReadOptions = field(default_factory=ReadOptions)
    lead: str | None = None
    step: float = 0.0
    shuffled: bool = False
    skips_empty_rows: bool = True
    spacing: float = 0.0
    baseline: Baseline | None = None
    delay: str | None = None
    past_errors: PastErrors | None = field(default=None, compare=False)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def with_role(self, role: Role) -> Column | None:
        """Find the column that has a role, such as "target"."""
        return next((column for column in self.columns if role in column.roles), None)

    @cached_property
    def predictors(self) -> list[Column]:
        """In the order in which a model gets them. An ensemble's members are among them."""
        return [column for column in self.columns if "predictor" in column.roles]

    @property
    def members(self) -> list[str]:
        return [column.name for column in self.columns if "member" in column.roles]

    @property
    def recent(self) -> list[str]:
        """The predictors that are made from recent errors."""
        return [column.name for column in self.predictors if "recent" in column.roles]

    @property
    def lags(self) -> list[str]:
        return list(dict.fromkeys(column.lag for column in self.columns if column.lag))

    @property
    def follows_rows(self) -> bool:
        """Whether a row's forecast, or its outcome, is made from other rows."""
        return bool(self.lead or self.lags or self.delay)

    def including(self, *columns: Column) -> Self:
        """Add columns. One that it has already keeps its place, and gains the new roles."""
        found = dict(self._by_name)
        for column in columns:
            earlier = found[column.name].roles if column.name in found else ()
            roles = tuple(dict.fromkeys([*earlier, *column.roles]))
            found[column.name] = replace(column, roles=roles)
        return replace(self, columns=tuple(found.values()))

    def predicting_from(self, names: Collection[str]) -> Self:
        """Make these the only predictors, in this order."""
        sources = {self[name].source for name in names}
        others = [
            replace(each, roles=tuple(r for r in each.roles if r not in ("predictor", "member")))
            for each in self.columns
            if each.name not in names
        ]
        kept = [each for each in others if each.roles or each.name in sources]
        return replace(self, columns=(*(self[name] for name in names), *kept))

    def to_frame(self) -> pd.DataFrame:
        """Tabulate it, with a row for each column and only the headings that apply."""
        rows = pd.DataFrame(map(_described, self.columns), [printable(c.name) for c in self])
        return rows.loc[:, (rows != "").any()].rename_axis("column")

    def __repr__(self) -> str:
        return str(self.to_frame().to_string(justify="left"))

    def _repr_html_(self) -> str:
        return str(self.to_frame().to_html())


def _described(column: Column) -> Mapping[str, str]:
    shown = (" < " if column.ordered else ", ").join(column.categories[:_MOST_SHOWN])
    if more := len(column.categories[_MOST_SHOWN:]):
        shown += f" and {more:,} more"
    if column.range != UNBOUNDED:
        shown = "{:.6g} to {:.6g}".format(*column.range)
    cells = {
        "role": ", ".join(column.roles) or "source",
        "type": column.type,
        "values": shown,
        "from": ", ".join(column.made_from) if column.parts or column.source else "",
        "zone": column.zone or "",
        "unit": column.unit or "",
        "missing codes": ", ".join(map(written, column.missing[:_MOST_SHOWN])),
        "bounds": in_words(column.bounds),
        "direction": ("", "increasing", "decreasing")[column.direction],
    }
    return {key: printable(text) for key, text in cells.items()}
