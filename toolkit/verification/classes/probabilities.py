"""Scores of class probabilities: the ranked probability score, and Brier's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from toolkit.arrays import Array
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.intervals import Bootstrap, Estimate, Resampled
from toolkit.reports.report import cell_text
from toolkit.targets.multiclass import Categories

HEADLINE = ("rps", "rps_skill")


def scores(
    bootstrap: Bootstrap, target: Categories, y: Array, chances: Array
) -> dict[str, Resampled]:
    """Both are Brier scores of several events: the RPS's mean over cuts, and a sum over classes."""
    happened, found = np.eye(target.count)[target.classes(y)], {}
    if target.ordered:
        seen, said = (each.cumsum(axis=1)[:, :-1] for each in (happened, chances))
        found["rps"], found["rps_skill"] = _with_skill(bootstrap, seen, said, target.count - 1, 1)
    found["brier"], found["brier_skill"] = _with_skill(bootstrap, happened, chances, 1, 2)
    return found


def _with_skill(
    bootstrap: Bootstrap, happened: Array, chances: Array, divisor: int, worst: float
) -> tuple[Resampled, Resampled]:
    ones, squares = np.ones(len(happened)), ((chances - happened) ** 2).sum(axis=1)

    def skill(total: Any) -> Any:
        counts = total(happened)
        by_climatology = (counts * (1 - counts / total(ones)[:, np.newaxis])).sum(axis=1)
        return 1 - total(squares) / by_climatology

    score = bootstrap.statistic(lambda total: total(squares) / total(ones) / divisor, (0, worst))
    return score, bootstrap.statistic(skill, (-np.inf, 1))


def of_climatology(target: Categories, data: Dataset) -> dict[str, float]:
    """The scores of always giving the classes' rates as their probabilities."""
    counts = np.bincount(target.classes(data.y), data.weights, target.count)
    rates = counts / counts.sum()
    up_to = rates.cumsum()[:-1]
    return {
        "rps": float(np.mean(up_to * (1 - up_to))),
        "rps_skill": 0.0,
        "brier": float(np.sum(rates * (1 - rates))),
        "brier_skill": 0.0,
    }


def remark(found: Mapping[str, Estimate]) -> str:
    key, name = ("rps", "ranked probability") if "rps" in found else ("brier", "Brier")
    score, skill = cell_text(found[key]), cell_text(found[f"{key}_skill"])
    return f"Its probabilities have a {name} score of {score}, and a skill of {skill}."
