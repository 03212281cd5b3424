"""`Schema`: each column's type and role, and the rules that find its bounds and missing codes."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from toolkit.core.arrays import UNBOUNDED, Array, Bounds
from toolkit.core.errors import ToolkitError
from toolkit.core.text import as_number, counted, printable
from toolkit.data.files.contents import ReadOptions
from toolkit.data.forecast_column import ForecastColumn

Role = Literal[
    "predictor",
    "member",
    "target",
    "time",
    "start",
    "lead",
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
FORECAST_LEAD = "forecast lead"
"""The category that is made of each row's lead, in a table that has several."""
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
    """Of that window: "mean", "max", or a rule such as ">=1" for the share that passes it.
    Without a window, the cell method of its periods."""
    stated_unit: str | None = None
    """As a grid's attributes give it. For a time that a lead spells, that of the lead."""
    level: str | None = None
    """Of a grid's variable, such as "850 hPa", if it states only one."""
    hours: float = 0.0
    """The length of the periods that its values are of, if they state one."""
    covers: str | None = None
    """Of a valid time: the "day", "month" or span after which its observation is known."""
    direction: int = 0
    """1 if a forecast may only rise with it, and -1 if it may only fall."""
    period: Bounds = (0.0, 0.0)
    """Of a time: the first and last of all the training rows, in days since 1970."""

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


@dataclass(frozen=True, eq=False)
class PastErrors:
    """A baseline's errors, in order of station and then of time."""

    stations: np.ndarray
    """Each error's station as text, and after a tab any lead."""
    seconds: np.ndarray
    errors: np.ndarray
    forecasts: np.ndarray
    largest: float
    """The size of the largest error in training. A later one counts as no larger."""
    constant: float
    """What stands in for a baseline that is not in the observations' units."""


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
    baseline : ForecastColumn or None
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
    baseline: ForecastColumn | None = None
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
        by_name = dict(self._by_name)
        for column in columns:
            earlier = by_name[column.name].roles if column.name in by_name else ()
            roles = tuple(dict.fromkeys([*earlier, *column.roles]))
            by_name[column.name] = replace(column, roles=roles)
        return replace(self, columns=tuple(by_name.values()))

    def predicting_from(self, names: Collection[str]) -> Self:
        """Make these the only predictors, in this order."""
        sources = {self[name].source for name in names}
        others = [
            replace(
                column,
                roles=tuple(role for role in column.roles if role not in ("predictor", "member")),
            )
            for column in self.columns
            if column.name not in names
        ]
        kept = [column for column in others if column.roles or column.name in sources]
        return replace(self, columns=(*(self[name] for name in names), *kept))

    def to_frame(self) -> pd.DataFrame:
        """Tabulate it, with a row for each column and only the headings that apply."""
        rows = pd.DataFrame(map(_describe, self.columns), [printable(c.name) for c in self])
        return rows.loc[:, (rows != "").any()].rename_axis("column")

    def __repr__(self) -> str:
        return str(self.to_frame().to_string(justify="left"))

    def _repr_html_(self) -> str:
        return str(self.to_frame().to_html())


def _describe(column: Column) -> Mapping[str, str]:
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


GivenBounds = str | Sequence[float | None] | None
"""Text such as "0,10", "0," or "none", or a pair with None for an open end."""

_NATURAL_FLOORS, _NATURAL_CEILINGS = (0.0,), (1.0, 100.0)
_LEAST_SHARE, _FEWEST_ROWS = 0.02, 5
_CROWDED = 0.25  # of the interquartile range


def find_bounds(values: Array, given: GivenBounds = None) -> Bounds:
    """Take the bounds that are given, or else the ends that values pile up at or crowd against."""
    if given is None:
        ceilings = [-ceiling for ceiling in _NATURAL_CEILINGS]
        return _floor(values, _NATURAL_FLOORS) + 0.0, -_floor(-values, ceilings) + 0.0
    low, high = _parse_bounds(given)
    if values.min() < low or values.max() > high:
        raise ToolkitError(
            f"The target runs from {values.min():g} to {values.max():g}, which is outside the "
            f"bounds {given!r}."
        )
    return low, high


def in_words(bounds: Bounds) -> str:
    """Say what the bounds are, as in "at least 0". There may be nothing to say."""
    ends = zip(("at least", "at most"), bounds, strict=True)
    return " and ".join(f"{words} {end:.10g}" for words, end in ends if math.isfinite(end))


def _floor(values: Array, natural: Sequence[float]) -> float:
    lowest = float(values.min())
    above = values[values > lowest]
    if not len(above):
        return -math.inf
    at_lowest, at_next = len(values) - len(above), int(np.sum(above == above.min()))
    if at_lowest >= max(_LEAST_SHARE * len(values), _FEWEST_ROWS, 2 * at_next):
        return lowest
    near, lower, upper = np.quantile(values, [_LEAST_SHARE, 0.25, 0.75])
    crowded = [end for end in natural if end <= lowest and near - end <= _CROWDED * (upper - lower)]
    return max(crowded, default=-math.inf)


def _parse_bounds(given: str | Sequence[float | None]) -> Bounds:
    ends = given.split(",") if isinstance(given, str) else [*np.ravel(np.array(given, object))]
    texts = [str(end).strip().lower() for end in ends]
    if texts == ["none"]:
        return UNBOUNDED
    if len(texts) == 2:
        low, high = (
            open_end if text in ("", "none") else as_number(text)
            for text, open_end in zip(texts, UNBOUNDED, strict=True)
        )
        if low < high:
            return low, high
    raise ToolkitError(f"--bounds takes LOW,HIGH, as in '0,100' or '0,', or none: not {given!r}.")


# Numbers that stand for a missing value, such as -9999, as against outliers that were measured.
#
# A value is suspect if a wide gap parts it from the rest of its column, and it looks chosen: it
# repeats, or it is a customary code. It is a missing code if no measurement could be there.
# Otherwise it is in doubt, as 9999 is among visibilities.

_NINES = [
    float("9" * nines + ending)
    for nines in range(2, 11)
    for ending in ("", ".9", ".99", ".999", ".9999", "0", "00", "000")
    if nines > 2 or not ending.startswith("0")
]
_OTHER_RUNS = [7777, 8888, 7777.7, 8888.8, 77777, 88888, 9997, 9998, 99997, 99998]
_ENDS_OF_A_TYPE = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 1e9, 1e10, 1e12]
_OF_EITHER_SIGN = np.array([*_NINES, *_OTHER_RUNS, *_ENDS_OF_A_TYPE])
_ONLY_NEGATIVE = np.array([9, 9.9, 9.99, 9.999, 777, 888, 990, *range(994, 999), 5555, 6666, 9900])
CUSTOMARY = np.unique(np.concatenate([_OF_EITHER_SIGN, -_OF_EITHER_SIGN, -_ONLY_NEGATIVE]))

_MOST_AT_AN_END, _NEAREST = 4, 10
_WIDE_GAP = 30  # times the usual step between the nearest values
_REPEATED, _FEWEST_OTHERS = 3, 8
# How far a value lies beyond the others, in units of their range.
_IN_DOUBT, _OUTLYING, _IMPOSSIBLE, _ABSURD = 0.75, 5, 10, 1e4
_SMALLEST_CODE = -10  # -9 may be a real frost


@dataclass(frozen=True)
class Isolated:
    """The values that lie apart from the rest of a column."""

    codes: tuple[float, ...] = ()
    doubtful: tuple[float, ...] = ()
    """They may be codes, or the top of a scale."""
    outliers: tuple[float, ...] = ()
    """Every one that is no code, the doubtful included."""


def find_isolated(values: Array, count_cases: Callable[[Array], int] = np.sum) -> Isolated:
    """Judge the values at each end of a column by the others.

    `count_cases` says how many cases the marked rows are, as several may be copies of one.
    """
    distinct, counts = _ends(values)
    if len(distinct) < 3:  # there is nothing to judge by
        return Isolated(tuple(distinct[is_customary(distinct) & (distinct <= -999)].tolist()))
    first = _count_apart(distinct)
    last = len(distinct) - _count_apart(-distinct[first:][::-1])
    low, high = distinct[first], distinct[last - 1]
    # A fixed field, such as a climatology, recurs at every time, or nearly every one.
    copies = counts.min() if counts.max() < 2 * counts.min() else np.gcd.reduce(counts)
    codes, doubtful, outliers = [], [], []
    for place in [*range(first), *range(last, len(distinct))]:
        value, count = float(distinct[place]), counts[place]
        beyond = max(low - value, value - high) / (high - low)
        is_usual = is_customary(value) and (value > 0 or value < _SMALLEST_CODE or low == 0)
        often = _REPEATED * (copies if value > 0 else 1)
        repeats = count >= often and last - first >= _FEWEST_OTHERS and value != 0
        looks_chosen = is_usual or (repeats and count_cases(values == value) >= _REPEATED)
        if value < 0:
            is_impossible = is_usual or low >= 0 or beyond > 1
        else:
            is_impossible = beyond > _IMPOSSIBLE and 2 * count < len(values)
        if (looks_chosen and is_impossible) or beyond > _ABSURD:
            codes.append(value)
        elif (looks_chosen and beyond > _IN_DOUBT) or beyond > _IMPOSSIBLE**2:
            doubtful.append(value)
        elif beyond > _OUTLYING and last - first >= _FEWEST_OTHERS and value != 0:
            outliers.append(value)
    return Isolated(tuple(codes), tuple(doubtful), tuple(sorted(doubtful + outliers)))


def _ends(values: Array) -> tuple[Array, Array]:
    """The distinct values with their counts, less the middle ones if they are many."""
    sample, enough = np.unique(values[:: len(values) // 2_000 + 1]), _MOST_AT_AN_END + _NEAREST
    sample = sample[~np.isnan(sample)]
    if len(sample) > 2 * enough:
        return np.unique(
            values[(values <= sample[enough]) | (values >= sample[-enough])], return_counts=True
        )
    return np.unique(values[~np.isnan(values)], return_counts=True)


def _count_apart(rising: Array) -> int:
    """How many of the lowest values a wide gap parts from the rest."""
    steps = np.diff(rising)
    for count in range(min(_MOST_AT_AN_END, len(rising) - 2), 0, -1):
        usual = np.quantile(steps[count : count + _NEAREST], 0.5, method="lower")
        # Less of a gap will do below a column that stops at zero.
        if steps[count - 1] > (5 if rising[count] == 0 else _WIDE_GAP) * usual:
            return count
    return 0


def is_customary(values: Array | float) -> Array:
    """Mark the numbers that files commonly use as codes, as float32 may have rounded them."""
    return np.isin(values, CUSTOMARY) | np.isin(values, CUSTOMARY.astype(np.float32))


def plausible_limits(low: float, high: float) -> Bounds:
    """Give the limits beyond which a customary code is one, in a column with this range."""
    width = high - low or max(abs(high), 1.0)
    least = _SMALLEST_CODE if low >= 0 else min(low - width, _SMALLEST_CODE)
    return float(least), high + _IMPOSSIBLE * width


def possible_limits(low: float, high: float) -> Bounds:
    """Give the limits beyond which any number is a fill value, such as 1e20."""
    reach = _ABSURD * (high - low) or np.inf
    return low - reach, high + reach


def note_codes(codes: Mapping[str, Mapping[float, int]]) -> list[str]:
    """Write a line for each code, given how often it occurs in each column."""
    places: dict[float, list[str]] = {}
    for name, counts in codes.items():
        for code, count in counts.items():
            places.setdefault(code, []).append(f"{name!r} ({counted(count, 'cell')})")
    notes = []
    for code, where in places.items():
        shown = ", ".join(where[:8])
        if len(where) > 8:
            shown += f" and {len(where) - 8:,} more"
        notes.append(
            f"{written(code)} stands far apart, and was read as missing in {shown}. "
            f"--not-missing {written(code)} keeps it as a number."
        )
    return notes


def written(number: float) -> str:
    """Write a number as the user would type it in an option."""
    if abs(number) >= 1e15:
        return f"{number:.3g}"
    was_float32 = number % 1 and number == np.float32(number)
    return np.format_float_positional(np.float32(number) if was_float32 else number, trim="-")
