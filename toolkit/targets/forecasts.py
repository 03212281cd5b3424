"""A forecast as it is asked for, and as it is scored."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.metrics.layouts import Layout
from toolkit.metrics.quantiles import checked_levels
from toolkit.rules import Comparison, split_rule
from toolkit.schema.baseline import Baseline
from toolkit.schema.outcomes import Outcomes
from toolkit.schema.selection import Selection, Texts, find_matching, several, with_roles
from toolkit.tables import Table

Outputs = Mapping[str, Array]
"""What a model gives for each row, by name. "prediction" is always among them."""

_COLUMN_AND_LEVEL = re.compile(r"(.+)@\s*(\d*\.?\d+)\s*")


@dataclass(frozen=True)
class Request:
    """A column of forecasts, with what the user has said about it."""

    name: str
    """As it is shown, which for a rule is the whole rule."""
    column: str
    cut: Comparison | None = None
    is_probability: bool | None = None
    """None leaves it to the column's values."""
    is_baseline: bool = False
    spare_cut: Comparison | None = None
    """`--baseline-threshold`, for whichever baseline turns out to need one."""
    more_columns: tuple[str, ...] = ()
    """The rest, for a forecast that is a list of columns."""
    levels: tuple[float, ...] = ()
    """For quantiles that were written as 'low@0.1,high@0.9'."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, *self.more_columns

    @property
    def key(self) -> str:
        """What its column is called once any members have been reduced to one."""
        return self.name if self.more_columns else self.column

    def written_with(self, rule: str) -> str:
        """The option that would cut this column by `rule`."""
        if self.is_baseline:
            return f"--baseline {self.column + rule!r}"
        return f"--threshold {rule!r}"

    def refuse_event_options(self, reason: str) -> None:
        if self.cut or self.spare_cut or self.is_probability:
            raise ToolkitError(
                f"Thresholds and probabilities are for events, and {reason}. Name the event, as in "
                "--event '>=2'."
            )


def requests(
    table: Table,
    selection: Selection,
    forecast: str | None,
    threshold: str | float | None,
    baselines: Texts,
    baseline_threshold: str | float | None,
    probability: Texts,
    quantity: Texts,
) -> list[Request]:
    """The forecast, if there is one, and then the baselines. The parameters are the options."""
    taken = with_roles(table, selection)
    asked = [] if forecast is None else [_request(table, forecast, "--forecast", taken)]
    if threshold is not None:
        if asked[0].cut:
            raise ToolkitError(f"{forecast!r} is already a rule: leave out --threshold.")
        asked = [replace(asked[0], cut=Comparison.parse(threshold, "--threshold"))]
    spare = None
    if baseline_threshold is not None:
        spare = Comparison.parse(baseline_threshold, "--baseline-threshold")
    rivals = [_request(table, text, "--baseline", taken) for text in several(baselines)]
    if spare and all(each.cut for each in rivals):
        raise ToolkitError("--baseline-threshold needs a --baseline that has no rule of its own.")
    asked += [replace(each, is_baseline=True, spare_cut=spare) for each in dict.fromkeys(rivals)]

    declared = {table.find(name): False for name in several(quantity)}
    for name in map(table.find, several(probability)):
        if not declared.setdefault(name, True):
            raise ToolkitError(f"{name!r} cannot be both a --probability and a --quantity.")
    if stray := set(declared) - {name for each in asked for name in each.columns}:
        raise ToolkitError(f"{min(stray)!r} is neither the forecast nor a baseline.")
    return [replace(each, is_probability=declared.get(each.column)) for each in asked]


def _request(table: Table, text: str, option: str, taken: Sequence[str]) -> Request:
    if table.has(text):
        return Request(table.find(text), table.find(text))
    column, comparisons = split_rule(text)
    if len(comparisons) == 1:
        return Request(text, table.find(column), comparisons[0])
    if set(text) & set("<>≥≤"):
        raise ToolkitError(f"A rule in {option} is a column and a number, unlike {text!r}.")
    parts = text.split(",")
    stated = [match for match in map(_COLUMN_AND_LEVEL.fullmatch, parts) if match]
    if len(stated) == len(parts):
        first, *rest = (table.find(match[1]) for match in stated)
        levels = checked_levels([float(match[2]) for match in stated])
        return Request(text, first, more_columns=tuple(rest), levels=tuple(levels.tolist()))
    first, *rest = find_matching(table, [text], taken) or [table.find(text)]
    name = ",".join([first, *rest]) if len(rest) < len(parts) else text
    return Request(name, first, more_columns=tuple(rest))


@dataclass(frozen=True, eq=False)
class Forecast:
    """One forecast of every case. Its arrays have the cases along their first axis.

    Parameters
    ----------
    name : str
    scored : array
        What the fitness reads: 1 or 0 for an event, a class's place, or the numbers themselves.
    values : array, optional
        The scale that was cut to give `scored`.
    probabilities : array, optional
    """

    name: str
    scored: Array
    values: Array | None = None
    probabilities: Array | None = None
    direction: int = 1
    """-1 if it is low `values` that forecast the event."""
    is_fitted: bool = False
    """True if something about it was chosen on the rows that now score it."""
    notes: Sequence[str] = ()
    results: dict[str, object] = field(default_factory=dict)
    """How it was cut, for `--json`."""
    layout: Layout | None = None
    """For a distribution, what the columns of `scored` are."""
    reading: Baseline | None = None
    """For a user's forecast, how its columns were read."""
    reread: Callable[[Sequence[Outcomes]], "Forecast"] | None = None
    """Reads other rows of the same columns just as these were read, and infers nothing."""

    def take(self, rows: Array) -> "Forecast":
        by_row = ("scored", "values", "probabilities")
        present = {key: getattr(self, key) for key in by_row if getattr(self, key) is not None}
        return replace(self, **{key: array[rows] for key, array in present.items()})
