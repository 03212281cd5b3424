"""Checks on kinds of target."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from toolkit.estimators.saving import load, save
from toolkit.targets.base import Target
from toolkit.testing.expecting import expect, task_of
from toolkit.verification.verifying import verify
from toolkit.workflows.fitting import fit


def _table(target: Target) -> pd.DataFrame:
    """Numbers are from about 20 to 80, which most quantities can be."""
    task = task_of(target.trained_as)
    y = task.y if target.has_decision else 50 + 10 * task.y
    return pd.DataFrame(task.X, columns=task.names).assign(y=y)


def has_a_score_of_its_own(target: Target) -> None:
    score = target.score(target.default_fitness)
    expect(score.target == target.name, f"{score.name} selects the target {score.target!r}")


def goes_from_fit_to_verify(target: Target) -> None:
    table = _table(target)
    fitted = fit(table, target="y", fitness=target.default_fitness, folds=2)
    score = fitted.model.objective().fitness
    own, usual = fitted.scores.loc[score.spec], fitted.no_skill.loc[score.spec, "climatology"]
    expect(np.isfinite(own).all(), "its held-out score has no interval")
    expect(score.merit(own["value"]) > score.merit(usual), "a model does not beat climatology")
    with tempfile.TemporaryDirectory() as folder:
        save(fitted.model, Path(folder, "model"))
        loaded = load(Path(folder, "model"))
    expect(loaded.target_ == fitted.model.target_, "its fields change when it is saved")
    alike = np.array_equal(loaded.predict(table), fitted.model.predict(table))
    expect(alike, "a model predicts differently once loaded")
    again = verify(table, model=loaded).scores.loc[score.spec, "value"]
    expect(score.merit(again) > score.merit(usual), "verify does not find that model's skill")


CHECKS = (has_a_score_of_its_own, goes_from_fit_to_verify)
