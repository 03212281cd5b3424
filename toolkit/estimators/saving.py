"""Fitted estimators as files of JSON and arrays."""

import datetime
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from toolkit.core.search import Result
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.classifier import SkillClassifier
from toolkit.estimators.regressor import EnsembleRegressor
from toolkit.files.archive import UnstorableError, read_archive, write_archive
from toolkit.files.versions import versions
from toolkit.registry.catalogue import catalogue, configure
from toolkit.registry.plugin import Plugin, name_of

_FORMAT = "toolkit-model"
_ESTIMATORS = {cls.__name__: cls for cls in (SkillClassifier, EnsembleRegressor)}
_PLAIN_ATTRIBUTES = (
    "n_features_in_",
    "encoding_",
    "state_",
    "event_",
    "threshold_",
    "has_probabilities_",
)


def save(estimator: Estimator, path: str | PathLike[str]) -> None:
    """Write a fitted estimator, atomically, in a form that needs no pickle."""
    if type(estimator) not in _ESTIMATORS.values():
        raise ToolkitError(
            f"toolkit.save takes a {' or '.join(_ESTIMATORS)}. "
            f"Use pickle for a {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    try:
        write_archive(Path(path), _FORMAT, to_document(estimator))
    except UnstorableError as error:
        raise ToolkitError(
            f"{error} The model {estimator.model_.name!r} holds one, so use pickle for it."
        ) from error


def load(path: str | PathLike[str]) -> Any:
    """Read an estimator that `save` or `toolkit fit` wrote. No code in the file is run."""
    document = read_archive(Path(path), _FORMAT)
    try:
        return from_document(document)
    except ToolkitError as error:
        raise ToolkitError(f"Cannot load {path}. {error}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ToolkitError(f"{path} is a damaged model file: {error!r}.") from error


def to_document(estimator: Estimator) -> dict[str, Any]:
    fitted, model = vars(estimator), estimator.model_
    installed = catalogue.entries("model")
    document = {
        "estimator": type(estimator).__name__,
        "parameters": {k: _recorded(k, v) for k, v in estimator.get_params(deep=False).items()},
        "model": {"name": model.name, "options": model.options()},
        "plugins": {
            name: _origin(installed.get(name)) for name in model.relies_on(estimator.state_)
        },
        "fitted": {key: fitted[key] for key in _PLAIN_ATTRIBUTES if key in fitted},
        "result": vars(estimator.result_),
        "provenance": fitted.get("provenance_", {"versions": versions(), "saved": _today()}),
    }
    for key in ("classes_", "feature_names_in_"):
        if key in fitted:
            document[key] = {"values": fitted[key].tolist(), "dtype": fitted[key].dtype.str}
    return document


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


def _origin(entry: Any) -> str:
    if entry is None:
        return "an object that was never registered"
    return str(entry.origin if entry.installed else Path(entry.origin).name)


def _recorded(key: str, value: Any) -> Any:
    """A parameter as text. Splitters and generators matter only to a refit, and are left out."""
    if isinstance(value, Plugin):
        return value.spec
    if key in ("cv", "random_state") and not isinstance(value, int | np.integer):
        return None
    return name_of(value) if callable(value) else value


def from_document(document: dict[str, Any]) -> Any:
    for name, origin in document["plugins"].items():
        if name not in catalogue.entries("model"):
            raise ToolkitError(
                f"It needs the model plugin {name!r}, from {origin}. Install that package, "
                "pass its file with --plugin, or call toolkit.register."
            )
    estimator = _ESTIMATORS[document["estimator"]](**document["parameters"])
    model = document["model"]
    estimator.model_ = configure("model", model["name"], **model["options"])
    estimator.result_ = Result(**document["result"])
    estimator.provenance_ = document["provenance"]
    fitted = document["fitted"]
    estimator.__dict__.update({key: fitted[key] for key in _PLAIN_ATTRIBUTES if key in fitted})
    for key in ("classes_", "feature_names_in_"):
        if key in document:
            setattr(estimator, key, np.array(document[key]["values"], document[key]["dtype"]))
    return estimator
