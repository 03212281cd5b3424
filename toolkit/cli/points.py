"""The options that move a saved model to another operating point."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from toolkit.cli import methods
from toolkit.errors import ToolkitError
from toolkit.estimators.saving import Maker, as_estimator, read
from toolkit.reports.terminal import say

_OPTIONS = (
    click.option("--threshold", type=float, help="Warn where the output reaches this."),
    click.option("--require", multiple=True, help="Move to the best threshold that keeps this."),
    click.option("--fitness", metavar="SPEC", help="The score to move for.  [default: its own]"),
    methods.confidence_option,
)


def point_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes `point`, for `load_at`."""

    @functools.wraps(command)
    def gather(**given: Any) -> Any:
        point = {key: given.pop(key) for key in ("threshold", "require", "fitness", "confidence")}
        return command(**given, point=point)

    return functools.reduce(lambda f, add: add(f), reversed(_OPTIONS), gather)


def load_at(path: Path, point: dict[str, Any], make: Maker = as_estimator) -> Any:
    model, require = read(path, make), list(point["require"]) or None
    if point["threshold"] is None and not (require or point["fitness"]):
        return model
    if not hasattr(model, "threshold_"):
        raise ToolkitError(f"{path} is no yes/no forecast, and has no threshold to move.")
    confidence = None if point["confidence"] == "none" else point["confidence"]
    moved = model.at(**point | {"require": require, "confidence": confidence})
    say(_described(moved, model.threshold_), aside=True)
    return moved


def _described(moved: Any, before: float) -> str:
    said = f"The threshold is {moved.threshold_:.6g}, where the saved one is {before:.6g}."
    return said if moved.chance_ is None else f"{said} {moved.describe_chance()}"
