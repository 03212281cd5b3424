"""Earlier trials: a table of points and values, made before the search that it is to steer."""

import json
import math
import re
import warnings
from collections.abc import Container, Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import counted
from toolkit.optimization.space import Choice, Real, Space
from toolkit.optimization.trials import Evaluator, Trial, finished_trial

if TYPE_CHECKING:
    from pandas import DataFrame

EarlierTrials: TypeAlias = "DataFrame | str | Path | Sequence[Mapping[str, object]] | None"
_NUMBERED = re.compile(r"(value|constraint)_\d+")
_NOT_OUTPUTS = {"trial", "value", "violation", "front", "status", "reason"}
_SUCCESSES = {"", "ok", "repeat", "infeasible", "done", "complete", "completed", "success"}
_HOW_TO_WRITE = "write numbers as in 1234.5, and leave a failed trial's value and constraints empty"


def read_earlier(source: EarlierTrials, evaluator: Evaluator) -> list[Trial]:
    """Make a trial of each row that lies within the space. They are numbered up to -1."""
    if source is None:
        return []
    space = evaluator.space
    rows = _read_rows(source, space)
    if not rows:
        return []
    names = list(rows[0])
    columns = {
        name: f"param_{name}" if f"param_{name}" in names else name for name in space.declared
    }
    others = [name for name in names if name not in columns.values()]
    goals = ["value"] if "value" in others else numbered("value", others)
    lacking = [name for name in space.parameters if columns[name] not in names]
    if lacking or not goals:
        raise ToolkitError(
            f"The earlier trials have no column {(lacking or ['value'])[0]!r}. They need one for "
            f"each parameter, and value. They have: {', '.join(map(str, names))}."
        )
    limits = numbered("constraint", others)
    if unread := [k for k in others if _NUMBERED.fullmatch(str(k)) and k not in goals + limits]:
        raise ToolkitError(
            f"The earlier trials' column {unread[0]!r} would not be read. Number goals and "
            "constraints from 0, with no gap."
        )
    statuses = [k for k in others if str(k).lower() == "status"]
    outputs = [k for k in others if k not in _NOT_OUTPUTS and not _NUMBERED.fullmatch(str(k))]
    trials = []
    for place, row in enumerate(rows, 1):
        try:
            genes = _genes({name: row[k] for name, k in columns.items() if k in row}, space)
            if genes is None:
                continue
            numbers = {k: math.nan if row[k] is None else row[k] for k in goals + limits}
            returned = {name: row[name] for name in outputs}
            returned["value"] = [numbers[goal] for goal in goals]
            returned["constraints"] = row.get("constraints", [numbers[k] for k in limits])
            trial = finished_trial(0, genes, returned, evaluator.excesses_at(genes))
            trials.append(_with_status(trial, row[statuses[0]]) if statuses else trial)
        except ToolkitError as error:
            raise ToolkitError(f"In row {place} of the earlier trials: {error}") from None
    if outside := len(rows) - len(trials):
        left_out = counted(outside, "earlier trial")
        warnings.warn(f"Left out, as outside the space: {left_out} of {len(rows)}.", stacklevel=4)
    return [trial._replace(number=number) for number, trial in enumerate(trials, -len(trials))]


def _with_status(trial: Trial, cell: object) -> Trial:
    """Mark a repeat or a failure, whose value may be a stand-in such as -999."""
    status = "" if cell is None else str(cell).strip().lower()
    if trial.error or status in _SUCCESSES:
        return trial._replace(is_repeat=status == "repeat")
    if status == "failed":
        return trial._replace(values=(), error="Its status is failed.")
    raise ToolkitError(
        f"It has a value, and the status {cell!r}. Write ok if the value counts, or failed if not."
    )


def _read_rows(source: EarlierTrials, space: Space) -> list[dict[str, Any]]:
    import pandas as pd  # slow to import, and most searches have no use for it

    if isinstance(source, str | Path):
        from toolkit.data.files.sources import read_cells

        def is_numeric(name: str) -> bool:
            is_real = isinstance(space.declared.get(name.removeprefix("param_")), Real)
            return is_real or name == "value" or bool(_NUMBERED.fullmatch(name))

        cells = read_cells(source, is_numeric, _HOW_TO_WRITE)
        for name in cells.columns:
            if name.removeprefix("param_") not in space.declared:
                cells[name] = _read_outputs(cells[name].to_numpy(object))
        source = cells
    try:
        frame = pd.DataFrame(source).astype(object)
    except (TypeError, ValueError) as error:
        raise ToolkitError(f"trials must be a data frame or a file, not {source!r}.") from error
    return list(frame.where(frame.notna(), None).to_dict("records"))


def _read_outputs(cells: Array) -> Array:
    """Read a column that has only numbers, or true and false. A code such as 007 stays text."""
    try:
        outputs = [json.loads(c.lower() or "null") if isinstance(c, str) else c for c in cells]
    except ValueError:
        return cells
    are_numbers = all(isinstance(output, int | float | None) for output in outputs)
    return np.array(outputs, object) if are_numbers else cells


def numbered(stem: str, names: Container[str]) -> list[str]:
    """List stem_0, stem_1 and so on, for as long as they are among the names."""
    return list(takewhile(names.__contains__, (f"{stem}_{place}" for place in count())))


def _genes(cells: dict[str, Any], space: Space) -> Array | None:
    """Encode a row, or give None if it is beyond a range, or has another option or fixed value."""
    params: dict[str, object] = {}
    for name, cell in cells.items():
        declared = space.declared[name]
        if isinstance(declared, Real):
            if not isinstance(cell, int | float):
                raise ToolkitError(f"{name} must be a number, not {cell!r}.")
            if not declared.low <= cell <= declared.high:
                return None
            params[name] = cell
        elif name in space.parameters and not isinstance(declared, Choice):
            params[name] = cell
        else:
            options = declared.options if isinstance(declared, Choice) else [declared]
            matches = [option for option in options if _is_written_as(option, cell)]
            if not matches:
                return None
            params[name] = next((m for m in matches if type(m) is type(cell)), matches[0])
    return space.genes(params)


def _is_written_as(option: Any, cell: Any) -> bool:
    """Tell whether a cell holds an option, or its text in a file."""
    if option is None or (isinstance(option, float) and math.isnan(option)):
        return cell is None or (isinstance(cell, str) and cell in ("", str(option)))
    if isinstance(option, int | float) and isinstance(cell, str):
        try:
            return option == float(cell)
        except ValueError:
            return str(option).lower() == cell.lower()
    return option is cell or str(option) == str(cell) or np.array_equal([option], [cell])
