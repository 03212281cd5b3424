"""Scores of class probabilities: the ranked probability score, and Brier's."""

from collections.abc import Iterator, Mapping

import numpy as np

from toolkit.arrays import Array
from toolkit.model_selection.intervals import Estimate, Resampled
from toolkit.reports.report import cell_text
from toolkit.targets.multiclass.labels import Labels
from toolkit.targets.sample import Sample

HEADLINE = ("rps", "rps_skill")


def base_rates(sample: Sample, count: int) -> Array:
    """Give each row the classes' rates at its own station or stratum."""
    return np.column_stack([sample.means(sample.y == place) for place in range(count)])


def scores(sample: Sample, classes: Labels, chances: Array) -> dict[str, Resampled]:
    usual = dict(_losses(sample, classes, base_rates(sample, len(classes.labels))))
    found: dict[str, Resampled] = {}
    for name, losses in _losses(sample, classes, chances):
        found[name] = sample.bootstrap.mean(losses, (0, 1 if name == "rps" else 2))
        found[f"{name}_skill"] = sample.bootstrap.skill(losses, usual[name])
    return found


def of_climatology(sample: Sample, classes: Labels) -> dict[str, float]:
    """Score the base rates as probabilities."""
    found: dict[str, float] = {}
    for name, losses in _losses(sample, classes, base_rates(sample, len(classes.labels))):
        found |= {name: float(np.average(losses, weights=sample.weights)), f"{name}_skill": 0.0}
    return found


def remark(found: Mapping[str, Estimate]) -> str:
    key, name = ("rps", "ranked probability") if "rps" in found else ("brier", "Brier")
    score, skill = cell_text(found[key]), cell_text(found[f"{key}_skill"])
    return f"Its probabilities have a {name} score of {score}, and a skill of {skill}."


def _losses(sample: Sample, classes: Labels, chances: Array) -> Iterator[tuple[str, Array]]:
    """Both are Brier scores of several events: a mean over the cuts, and a sum over the classes."""
    errors = chances - np.eye(len(classes.labels))[sample.y.astype(np.intp)]
    if classes.ordered:
        yield "rps", (errors.cumsum(axis=1)[:, :-1] ** 2).mean(axis=1)
    yield "brier", (errors**2).sum(axis=1)
