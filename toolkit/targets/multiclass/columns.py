"""What a user's columns say about the classes: a label, a number to cut, or probabilities."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.models.decision import Gains
from toolkit.models.from_baseline import Issued
from toolkit.schema.baseline import Baseline, Form
from toolkit.schema.outcomes import Outcomes
from toolkit.targets.forecasts import Forecast, Request
from toolkit.targets.multiclass.labels import FEW_CODES, Labels
from toolkit.text import caseless, listed

_LEAST_PROBABILITY = 1e-3
_ROUNDING = 0.051  # of a row's total, since probabilities are issued in round numbers


def read_column(
    classes: Labels, request: Request, column: Outcomes, observed: Outcomes
) -> Forecast:
    name = column.name
    if request.is_probability:
        raise ToolkitError(
            f"Probabilities of {len(classes.labels)} classes need a column for each, listed as in "
            "--forecast 'p0,p1,p2'."
        )
    if not classes.cuts or column.words is not None:
        return _read(request, "classes", column, classes.places)
    cut = classes.cut(column.values)
    are_codes = np.isin(column.values, classes.labels).all()
    if request.is_probability is False or not are_codes or np.array_equal(cut, column.values):
        note = f"{name!r} is cut as the observations are."
        return _read(request, "quantity", column, lambda each: classes.cut(each.values), note)
    if len(seen := observed.labels()) <= FEW_CODES and set(column.labels()) <= set(seen):
        raise ToolkitError(
            f"{name!r} may hold the classes' numbers, or values of {observed.name!r}. Give "
            f"--quantity {name!r} for the second. For the first, number the observations alike."
        )
    note = f"{name!r} is read as the classes' numbers. To cut it, give --quantity {name!r}."
    return _read(request, "classes", column, lambda each: each.values, note)


def _read(
    request: Request, form: Form, column: Outcomes, places: Callable[[Outcomes], Array], *notes: str
) -> Forecast:
    def read(columns: Sequence[Outcomes]) -> Forecast:
        return Forecast(request.name, places(columns[0]), notes=notes, reread=read)

    return replace(read([column]), reading=Baseline(request.name, request.columns, form))


def reading_of_probabilities(classes: Labels, request: Request) -> Baseline:
    ordered = [request.columns[place] for place in _class_order(classes, request.columns)]
    return Baseline(request.name, tuple(ordered), "probability")


def issued(classes: Labels, baseline: Baseline, numbers: Array) -> Issued:
    """Its values are probabilities, which are 0 or 1 if it names a class."""
    if baseline.form == "probability":
        chances = numbers.clip(1e-12) / numbers.clip(1e-12).sum(axis=1, keepdims=True)
        logs = np.log(np.maximum(chances, _LEAST_PROBABILITY)).T
        features = {f"log probability {k}": each for k, each in enumerate(logs)}
        return Issued(features, chances, is_probability=True)
    certain, values = np.eye(len(classes.labels)), numbers[:, 0]
    chances = certain[(values if baseline.form == "classes" else classes.cut(values)).astype(int)]
    features = {"baseline": values} | {f"class {k}": each for k, each in enumerate(chances.T)}
    return Issued(features, chances, Gains(certain))


def read_probabilities(classes: Labels, columns: Sequence[Outcomes], row_numbers: Array) -> Array:
    """Rows by classes, as fractions that add up to 1."""
    names, count = [column.name for column in columns], len(classes.labels)
    if len(columns) != count:
        raise ToolkitError(
            f"{listed(names)} are {len(columns)} columns of probabilities, and there are {count} "
            f"classes: {listed(classes.names)}."
        )
    if text := [column.name for column in columns if column.words is not None]:
        raise ToolkitError(f"Column {text[0]!r} holds text, so it is no probability.")
    chances = np.column_stack([columns[place].values for place in _class_order(classes, names)])
    totals = chances.sum(axis=1)
    whole = 100 if np.median(totals) > 10 else 1
    if (bad := (np.abs(totals / whole - 1) > _ROUNDING) | (chances < -1e-9).any(axis=1)).any():
        held = ", ".join(f"{each:g}" for each in chances[bad.argmax()])
        raise ToolkitError(
            f"Row {row_numbers[bad.argmax()]} has {held} in {listed(names)}. The classes' "
            f"probabilities must be zero or more, and add up to {whole}."
        )
    return np.asarray(chances.clip(0) / totals[:, np.newaxis])


def _class_order(classes: Labels, names: Sequence[str]) -> list[int]:
    """Columns that are named after the classes may come in any order."""
    labels = [_words(str(label)) for label in classes.labels]
    named = [
        max((each for each in labels if each in _words(name)), key=len, default="")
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
