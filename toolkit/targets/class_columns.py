"""Which classes a column has, and what a user's forecasts say about them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.models.model import Gains
from toolkit.core.text import as_number, caseless, listed
from toolkit.data.forecast_column import ForecastColumn, Form
from toolkit.data.forecasts import Forecast, Issued
from toolkit.data.outcomes import Label, Outcomes, label_key, split_labels

MOST_CLASSES = 50
FEW_CODES = 12
"""More whole numbers than this are a count or a measurement."""
RARE = 5


@dataclass(frozen=True)
class Labels:
    labels: tuple[Label, ...] = (0, 1, 2)
    ordered: bool = True
    cuts: tuple[float, ...] = ()
    """Where a number is cut. Its classes are then numbered from 0."""

    def __post_init__(self) -> None:
        if len(self.labels) > MOST_CLASSES:
            raise ToolkitError(
                f"The target has {len(self.labels):,} classes, and the limit is {MOST_CLASSES}. "
                "A number needs an error score, or cuts."
            )

    @classmethod
    def of(cls, column: Outcomes, forecasts: Sequence[Outcomes]) -> Self:
        """Take the column's labels, and any that a forecast in the same terms adds."""
        labels = {label_key(label): label for label in column.labels()}
        for forecast in forecasts:
            if (forecast.words is None) != (column.words is None):
                continue
            forecast_labels = {label_key(label): label for label in forecast.labels()}
            is_whole = not any(isinstance(label, float) for label in forecast_labels.values())
            if is_whole and 2 * len(forecast_labels.keys() & labels.keys()) > len(forecast_labels):
                labels = forecast_labels | labels
        return cls(tuple(sorted(labels.values())), column.column.is_numeric)

    @classmethod
    def given(cls, column: Outcomes, given: str | Sequence[object]) -> Self:
        """Read what `--classes` says. Numbers are cuts, unless the column holds nothing else."""
        parts = split_labels(given)
        keys, numbers = list(map(label_key, parts)), list(map(as_number, parts))
        if not parts or "" in parts or len(set(keys)) < len(keys):
            raise ToolkitError(f"--classes must list each cut or label once, not {given!r}.")
        present = {label_key(label): label for label in column.labels()}
        if column.words is None and not np.isfinite(numbers).all():
            raise ToolkitError(
                f"Column {column.name!r} holds numbers, so --classes must be numbers too, as in "
                "'1,2'."
            )
        if column.words is None and not (len(keys) > 1 and present.keys() <= set(keys)):
            if numbers != sorted(numbers):
                raise ToolkitError(f"The cuts in --classes must rise, and {given!r} does not.")
            return cls(tuple(range(len(keys) + 1)), True, tuple(numbers))
        unseen: Sequence[Label] = parts
        if not column.words:
            unseen = [int(number) if number.is_integer() else number for number in numbers]
        classes = cls(
            tuple(present.get(key, label) for key, label in zip(keys, unseen, strict=True))
        )
        classes.places(column)
        return classes

    @property
    def names(self) -> list[str]:
        """What tables and figures call each class."""
        if not self.cuts:
            return list(map(str, self.labels))
        first, *_, last = ends = [f"{cut:.10g}" for cut in (self.cuts[0], *self.cuts)]
        between = [f"{low} to under {high}" for low, high in pairwise(ends[1:])]
        spans = [f"under {first}", *between, f"{last} or more"]
        return [f"{number} ({span})" for number, span in enumerate(spans)]

    def cut(self, values: Array) -> Array:
        """Give each number's class. A value at a cut belongs to the class above."""
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.cuts, values, side="right"))

    def places(self, column: Outcomes) -> Array:
        """Give each row's place among the labels, which must include the column's own."""
        known, labels = list(map(label_key, self.labels)), column.labels()
        codes = np.unique(column.values[~np.isnan(column.values)])
        if column.words is not None:
            labels = [labels[int(code)] for code in codes]
        if strays := [label for label in labels if label_key(label) not in known]:
            advice = "List every class with --classes"
            if column.words is None:
                advice += ", or give it cuts for a number"
            raise ToolkitError(
                f"Column {column.name!r} holds {listed(strays, 4)}, and the classes are "
                f"{listed(self.labels)}. {advice}."
            )
        places = np.array([*(known.index(label_key(label)) for label in labels), np.nan])
        return np.asarray(places[np.searchsorted(codes, column.values)])


_LEAST_PROBABILITY = 1e-3
_ROUNDING = 0.051  # of a row's total, since probabilities are issued in round numbers


def read_column(
    classes: Labels, declared: ForecastColumn, cells: Outcomes, observed: Outcomes
) -> Forecast:
    """Settle whether one column names the classes, or is a number to be cut into them."""
    if declared.form == "probability":
        raise ToolkitError(
            f"Probabilities of {len(classes.labels)} classes need a column for each, listed as in "
            "--forecast 'p0,p1,p2'."
        )
    form, notes = _form_of(classes, declared, cells, observed)
    column = ForecastColumn(declared.name, declared.columns, form)
    return Forecast(
        column.name, forecast_classes(classes, column, cells), notes=notes, column=column
    )


def _form_of(
    classes: Labels, declared: ForecastColumn, cells: Outcomes, observed: Outcomes
) -> tuple[Form, list[str]]:
    name, values = cells.name, cells.values
    if not classes.cuts or cells.words is not None:
        return "classes", []
    are_codes = np.isin(values, classes.labels).all()
    if declared.form == "quantity" or not are_codes or np.array_equal(classes.cut(values), values):
        return "quantity", [f"{name!r} is cut as the observations are."]
    observed_labels = observed.labels()
    if len(observed_labels) <= FEW_CODES and set(cells.labels()) <= set(observed_labels):
        raise ToolkitError(
            f"{name!r} may hold the classes' numbers, or values of {observed.name!r}. Give "
            f"--quantity {name!r} for the second. For the first, number the observations alike."
        )
    note = f"{name!r} is read as the classes' numbers. To cut it, give --quantity {name!r}."
    return "classes", [note]


def forecast_classes(classes: Labels, column: ForecastColumn, cells: Outcomes) -> Array:
    """Give the place of the class that each row forecasts."""
    if column.form == "quantity":
        return classes.cut(cells.values)
    if classes.cuts and cells.words is None:  # the classes' own numbers
        return cells.values
    return classes.places(cells)


def in_class_order(classes: Labels, declared: ForecastColumn) -> ForecastColumn:
    """Settle a list of columns as the classes' probabilities."""
    names = [declared.columns[place] for place in _class_order(classes, declared.columns)]
    return ForecastColumn(declared.name, tuple(names), "probability")


def issued_classes(classes: Labels, baseline: ForecastColumn, numbers: Array) -> Issued:
    """Its values are probabilities, which are 0 or 1 if it names a class."""
    if baseline.form == "probability":
        chances = numbers.clip(1e-12) / numbers.clip(1e-12).sum(axis=1, keepdims=True)
        logs = np.log(np.maximum(chances, _LEAST_PROBABILITY)).T
        features = {f"log probability {place}": column for place, column in enumerate(logs)}
        return Issued(features, chances, probabilities=chances)
    certain, values = np.eye(len(classes.labels)), numbers[:, 0]
    chances = certain[(values if baseline.form == "classes" else classes.cut(values)).astype(int)]
    features = {"baseline": values} | {
        f"class {place}": column for place, column in enumerate(chances.T)
    }
    return Issued(features, chances, Gains(certain))


def read_probabilities(classes: Labels, columns: Sequence[Outcomes], row_numbers: Array) -> Array:
    """Rows by classes, as fractions that add up to 1."""
    names, count = [column.name for column in columns], len(classes.labels)
    if len(columns) != count:
        raise ToolkitError(
            f"{listed(names)} are {len(columns)} columns of probabilities, and there are {count} "
            f"classes: {listed(classes.names)}."
        )
    chances = np.column_stack([columns[place].values for place in _class_order(classes, names)])
    totals = chances.sum(axis=1)
    whole = 100 if np.median(totals) > 10 else 1
    if (bad := (np.abs(totals / whole - 1) > _ROUNDING) | (chances < -1e-9).any(axis=1)).any():
        held = ", ".join(f"{chance:g}" for chance in chances[bad.argmax()])
        raise ToolkitError(
            f"Row {row_numbers[bad.argmax()]} has {held} in {listed(names)}. The classes' "
            f"probabilities must be zero or more, and add up to {whole}."
        )
    return np.asarray(chances.clip(0) / totals[:, np.newaxis])


def _class_order(classes: Labels, names: Sequence[str]) -> list[int]:
    """Columns that are named after the classes may come in any order."""
    labels = [_words(str(label)) for label in classes.labels]
    named = [
        max((label for label in labels if label in _words(name)), key=len, default="")
        for name in names
    ]
    if sorted(named) == sorted(set(labels)):
        return [named.index(label) for label in labels]
    if not classes.ordered:
        raise ToolkitError(
            f"Which of {listed(names)} belongs to which class? List the classes in the same order "
            "with --classes, or put each label in its column's name."
        )
    return list(range(len(names)))


def _words(text: str) -> str:
    """Between spaces, so that one is found in another only as whole words."""
    words = re.findall(r"[^\W_]+", caseless(text))
    return f" {' '.join(words)} "
