"""A matrix of costs as a score. It is kept as text, so a saved model needs no other file."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from toolkit import CategoryScore, CategoryTable, ToolkitError, Value, place_of


def cost(t: CategoryTable, matrix: Any = None, labels: Any = None) -> Value:
    """The mean cost of a case, from a matrix with forecasts in rows and observations in columns."""
    if matrix is None:
        return t.mean(1 - np.eye(t.size))
    costs = _from_text(matrix)
    if len(costs) != t.size:
        raise ToolkitError(
            f"The cost matrix is for {len(costs)} classes, and there are {list(t.labels)}."
        )
    if labels is not None:
        places = [place_of(unquote(label), t.labels) for label in labels.split("|")]
        costs[np.ix_(places, places)] = costs.copy()
    return t.mean(costs)


@dataclass(frozen=True)
class CostScore(CategoryScore):
    def configured(self, **options: object) -> Self:
        """`matrix` is a file, an array, a data frame, or text such as 0/1/4|1/0/1|2/1/0."""
        self.check_keys(options)
        given = options.get("matrix")
        if isinstance(given, str | PathLike) and "|" not in str(given):
            given = _read(given)
        if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
            labels = list(given.columns)
            if not isinstance(given.index, pd.RangeIndex):
                given = given.iloc[np.argsort([place_of(row, labels) for row in given.index])]
            options["labels"] = "|".join(quote(str(label), safe="") for label in labels)
        if given is not None:
            rows = _from_text(given) if isinstance(given, str) else _checked(given)
            options["matrix"] = "|".join("/".join(map(_written, row)) for row in rows)
        changed = super().configured(**options)
        is_by_position = "matrix" in changed.arguments and "labels" not in changed.arguments
        return replace(changed, ordered=is_by_position)


def _read(path: Any) -> pd.DataFrame:
    from toolkit.experiment import ReadOptions, read_table  # slow, and seldom needed

    cells = read_table(path, ReadOptions(header=0)).cells()
    rows, columns = cells.shape
    corner = pd.to_numeric(cells.iloc[:1, 0], errors="coerce").isna().all()
    if rows == columns and not corner:
        return pd.DataFrame(cells.to_numpy())
    body, labels = cells.to_numpy()[1:], cells.to_numpy()[0]
    if rows == columns:
        return pd.DataFrame(body[:, 1:], body[:, 0], labels[1:])
    return pd.DataFrame(body, columns=labels)


def _from_text(text: str) -> Any:
    return _checked([row.split("/") for row in text.split("|")])


def _checked(matrix: Any) -> Any:
    try:
        costs = np.array(np.char.replace(np.array(matrix, dtype=str), ",", "."), dtype=np.float64)
    except ValueError as error:
        raise ToolkitError(f"The cost matrix must be a square of numbers: {error}.") from error
    if costs.ndim != 2 or len(costs) != costs.shape[1] or not np.isfinite(costs).all():
        raise ToolkitError(f"The cost matrix must be a square of numbers, not {costs.tolist()}.")
    return costs


def _written(number: float) -> str:
    return np.format_float_positional(number, trim="-")
