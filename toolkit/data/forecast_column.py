"""The one specification of an existing forecast, by which any rows of it are read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import Comparison, listed

Form = Literal["quantity", "probability", "classes", "index", "undeclared"]

_FRACTION = re.compile(r"(?:.*[^\d.])?(0\.\d+)(?:_\d+)?")
_PERCENT = re.compile(
    r"(?:.*[\W_])?(?:q|quantile|pct|percentile)[ _]?(\d{1,3}|\d\d?[._p]5|\d\d?\.\d+)", re.I
)
_PERCENT_SIGN = re.compile(r"(?:.*[^\d.])?(\d\d?(?:\.\d+)?) ?%")
_P_NUMBER = re.compile(r"(?:.*[\W_])?p_?(\d\d?(?:\.\d+)?)", re.I)
HOW_TO_GIVE_LEVELS = "Give each column's level, as in 'low@0.1,high@0.9'."


@dataclass(frozen=True)
class ForecastColumn:
    """How the column, or the list of columns, of an existing forecast is read.

    It starts as what the user declared. A target's `read_forecasts` settles the rest from the rows
    at hand, and its `apply` then reads any other rows alike. A model stores its baseline's.
    """

    name: str
    """As it is shown, which for a rule is the whole rule."""
    columns: tuple[str, ...]
    form: Form = "undeclared"
    """Whether it holds values like those observed, probabilities, labels, or any other number."""
    levels: tuple[float, ...] = ()
    """Of columns that are quantiles."""
    rule: str | None = None
    """Where it forecasts the event, as in ">=1"."""
    direction: int = 1
    """-1 if it is low values that forecast the event."""
    whole: float = 1.0
    """100 for percentages."""
    classes: dict[str, float] = field(default_factory=dict)
    """The number of the class that each of its labels forecasts."""

    @property
    def first(self) -> str:
        return self.columns[0]

    @property
    def is_list(self) -> bool:
        return len(self.columns) > 1

    @property
    def key(self) -> str:
        """What its column is called once any members have been reduced to one."""
        return self.name if self.is_list else self.first

    @property
    def cut(self) -> Comparison | None:
        """The rule, if it is a comparison."""
        return Comparison.find(self.rule) if self.rule else None

    def with_cut(self, cut: Comparison) -> Self:
        return replace(self, rule=f"{cut.sign or ''}{cut.limit / self.whole!r}")

    @property
    def is_ensemble(self) -> bool:
        return self.is_list and self.form == "quantity" and not self.levels

    def is_lacking(self, numbers: Array) -> Array:
        """Mark the rows that have no forecast. Of an ensemble, one member will do."""
        missing = np.isnan(numbers)
        return np.asarray(missing.all(axis=1) if self.is_ensemble else missing.any(axis=1))


def levels_of(column: ForecastColumn) -> tuple[float, ...]:
    """Give each column's level, as declared or as its name says. Members have none."""
    if column.levels or not column.is_list:
        return column.levels
    names = column.columns
    levels = {name: level for name in names if (level := level_in(name))} | _per_mille(names)
    # P10, P50 and P90 are percentiles, and P1 to P50 are members, as are q1, q2 and q3.
    numbers = [float(match[1]) for match in map(_P_NUMBER.fullmatch, names) if match]
    is_symmetric = sorted(numbers) == sorted(100 - number for number in numbers)
    if len(numbers) == len(names) and is_symmetric:
        levels = {name: round(number / 100, 9) for name, number in zip(names, numbers, strict=True)}
    percents = sorted(round(100 * level, 6) for level in levels.values())
    are_numbered = len(levels) not in (1, 99) and percents == list(range(1, len(levels) + 1))
    if not levels or (are_numbered and not any(map(_FRACTION.fullmatch, levels))):
        return ()
    if "prediction" in names:
        levels["prediction"] = 0.5  # what `predict` writes beside the quantiles
    if unknown := [name for name in names if name not in levels]:
        raise ToolkitError(
            f"{column.name!r} mixes quantiles with {listed(unknown)}. {HOW_TO_GIVE_LEVELS}"
        )
    return tuple(levels[name] for name in names)


def level_in(name: str) -> float | None:
    """Give the level of the quantile that a column is named after, as q90 is."""
    if match := _PERCENT_SIGN.fullmatch(name):
        return round(float(match[1]) / 100, 9)
    if match := _FRACTION.fullmatch(name):
        return float(match[1])
    if match := _PERCENT.fullmatch(name):
        percent = float(match[1].replace("_", ".").replace("p", "."))
        return round(percent / 100, 9)
    return None


def _per_mille(names: Sequence[str]) -> dict[str, float]:
    """Beside q975, q025 is 2.5% and no 25%."""
    numbers = {}
    for name in names:
        match = _PERCENT.fullmatch(name)
        if match and len(match[1]) == 3 and match[1].isdigit():
            numbers[name] = int(match[1])
    are_numbered = set(np.diff(sorted(numbers.values()))) == {1}
    if are_numbered or max(numbers.values(), default=0) <= 100:
        return {}
    return {name: number / 1000 for name, number in numbers.items()}
