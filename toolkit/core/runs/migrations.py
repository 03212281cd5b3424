"""Each function turns a run folder of one format version into the next. None may ever change."""

import copyreg
import pickle
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

from toolkit.core.models.folds import TimeBlocks
from toolkit.core.runs.archive import Format
from toolkit.data.datasets import Dataset

Manifest = dict[str, Any]
_HOLDS_OUT_FOLDS = ("fit", "compare")
_MODULES = {Dataset: "toolkit.core.dataset", TimeBlocks: "toolkit.core.folds"}


def repeat_options(manifest: Manifest) -> Manifest:
    """In version 1 an event and a baseline were single, and requirements had no confidence."""
    settings, is_built_in = manifest["settings"], manifest["command"] in _HOLDS_OUT_FOLDS
    repeated = ["event"] if "predictors" in settings else []  # or it is a recipe's own option
    if is_built_in:
        repeated.append("baseline")
        if settings.get("require"):
            settings.setdefault("confidence", "none")
    for key in settings.keys() & repeated:
        if not isinstance(settings[key], list):
            settings[key] = [] if settings[key] is None else [settings[key]]
    return manifest


def repeat_by(manifest: Manifest) -> Manifest:
    """Up to version 2 the scores were stratified by one column at most."""
    settings = manifest["settings"]
    if manifest["command"] in _HOLDS_OUT_FOLDS and not isinstance(settings.get("by", []), list):
        settings["by"] = [] if settings["by"] is None else [settings["by"]]
    return manifest


def name_outputs(command: str, outcome: Any) -> Any:
    """Version 1 stored a fold's predictions alone, and NaN if no rule met the requirements."""
    if command not in _HOLDS_OUT_FOLDS or not isinstance(outcome, np.ndarray):
        return outcome
    if np.isnan(outcome).any():
        raise OutdatedError
    return {"outputs": {"prediction": outcome}, "met": True}


def name_parts(command: str, outcome: Any) -> Any:
    """Version 2 stored the final model bare, and None for a forward fold that was not fitted."""
    if command not in _HOLDS_OUT_FOLDS:
        return outcome
    if outcome is None:
        return {}
    if "estimator" in outcome:
        return {"model": {"version": 1} | outcome}
    if "outputs" not in outcome or "permuted" in outcome:  # an interrupted upgrade got this far
        return outcome
    return {"permuted": outcome.pop("probed", None), **outcome}


class OutdatedError(Exception):
    """A unit has no equivalent in the next version, and must be done again."""


class _HasherUpToVersion2(NumpyHasher):
    """A run knows its data by the hash of a pickle, which named other modules and fewer fields."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Dataset):
            unused = {"schema", "crossed", *(() if value.classes else ("classes", "ordered"))}
            unused.add("places")
        elif isinstance(value, TimeBlocks):
            unused = set() if value.gap else {"gap"}
        else:
            return NotImplemented
        state = {key: field for key, field in vars(value).items() if key not in unused}
        return copyreg.__newobj__, (type(value),), state  # type: ignore[attr-defined]

    def save(self, value: object) -> None:
        if isinstance(value, type) and value in _MODULES and id(value) not in self.memo:
            self.write(pickle.GLOBAL + f"{_MODULES[value]}\n{value.__name__}\n".encode())
            self.memoize(value)
        else:
            super().save(value)


def digest_up_to_version_2(shared: object) -> str:
    return str(_HasherUpToVersion2().hash(shared))


_STEPS = ((repeat_options, name_outputs), (repeat_by, name_parts))
"""For each new version, what happens to the manifest and to each unit."""
FORMAT = Format("toolkit-run", [of_manifest for of_manifest, _ in _STEPS])


def migrated_unit(command: str, outcome: Any, version: int) -> Any:
    for _, of_unit in _STEPS[version - 1 :]:
        outcome = of_unit(command, outcome)
    return outcome
