"""Fitted estimators as files of JSON and arrays."""

import datetime
from collections.abc import Callable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.thresholds import Curve
from toolkit.core.models.training import Point
from toolkit.core.registry.catalogue import Entry, catalogue, configure
from toolkit.core.registry.plugin import Plugin, name_of
from toolkit.core.runs.archive import Format, UnstorableError, checked_fields, restored
from toolkit.core.search.driver import Result
from toolkit.data.schema import Schema
from toolkit.forecasting.features import ENCODERS
from toolkit.forecasting.forecaster import FittedClassifier, FittedModel, FittedRegressor
from toolkit.forecasting.migrations import MIGRATIONS

if TYPE_CHECKING:
    from toolkit.forecasting.estimators import EnsembleRegressor, Estimator, SkillClassifier


Maker = Callable[[str, dict[str, Any]], Any]
"""From an estimator's name and parameters to the object that is given its fitted parts."""

ModelSource = FittedModel | str | PathLike[str]
"""A fitted estimator, or the path of a saved one."""

FORMAT = Format("toolkit-model", MIGRATIONS)
FORMAT_SUFFIXES = frozenset(
    {
        *(".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".toml"),
        *(".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".parquet", ".pq", ".feather", ".arrow"),
        *(".orc", ".avro", ".db", ".sqlite", ".dta", ".sav", ".rds", ".mat", ".npy", ".npz"),
        *(".nc", ".nc4", ".cdf", ".h5", ".hdf", ".hdf5", ".zarr", ".grib", ".grib2", ".grb"),
        *(".grb2", ".geojson", ".shp", ".tif", ".tiff", ".png", ".jpg", ".svg", ".pdf"),
        *(".html", ".htm", ".md", ".docx", ".py", ".c", ".pkl", ".pickle", ".joblib", ".onnx"),
        *(".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".7z", ".tar", ".tgz"),
    }
)
"""The endings that promise a format. A name with any other promises nothing."""
_FITTED = {"SkillClassifier": FittedClassifier, "EnsembleRegressor": FittedRegressor}
_PLAIN_ATTRIBUTES: dict[str, Any] = {
    "n_features_in_": int,
    "state_": dict,
    "has_probabilities_": bool,
    "chance_": float | None,
}


def _estimators() -> dict[str, Any]:
    from toolkit.forecasting.estimators import ESTIMATORS

    return {cls.__name__: cls for cls in ESTIMATORS}


def as_estimator(name: str, parameters: dict[str, Any]) -> Any:
    return _estimators()[name](**parameters)


def as_fitted_model(name: str, parameters: dict[str, Any]) -> Any:
    """It cannot be fitted again, and is ready in half the time."""
    model = _FITTED[name]()
    vars(model).update(parameters)
    return model


def save(estimator: "Estimator", path: str | PathLike[str]) -> None:
    """Write a fitted estimator, atomically, in a form that needs no pickle.

    Parameters
    ----------
    estimator : SkillClassifier or EnsembleRegressor
    path : str or path
    """
    if type(estimator) not in _estimators().values():
        raise ToolkitError(
            f"toolkit.save takes a {' or '.join(_FITTED)}. "
            f"Use pickle for a {type(estimator).__name__}."
        )
    estimator.check_fitted()
    check_model_name(Path(path))
    try:
        FORMAT.write(Path(path), to_document(estimator))
    except UnstorableError as error:
        raise ToolkitError(
            f"{error} The model {estimator.model_.name!r} holds one, so use pickle for it."
        ) from error


def load(path: str | PathLike[str]) -> "SkillClassifier | EnsembleRegressor":
    """Read an estimator that `save` or `toolkit fit` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    SkillClassifier or EnsembleRegressor
    """
    return read(path, as_estimator)


def read_forecaster(path: str | PathLike[str]) -> Any:
    return read(path, as_estimator)


def check_model_name(path: Path) -> None:
    """Refuse to give a model a name that promises another format. Its file is a zip archive."""
    if path.suffix.lower() in FORMAT_SUFFIXES - {".zip"}:
        raise ToolkitError(
            f"Cannot write {path}: a saved model is no {path.suffix} file. End its name in .model."
        )


def read(path: str | PathLike[str], make: Maker) -> Any:
    document = FORMAT.read(Path(path))
    try:
        return from_document(document, make)
    except ToolkitError as error:
        raise ToolkitError(f"Cannot load {path}. {error}") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ToolkitError(f"{path} is a damaged model file: {error!r}.") from error


def as_forecaster(model: ModelSource) -> FittedModel:
    """A fitted estimator, given one or the path of one."""
    if isinstance(model, str | PathLike):
        return load(model)
    if not isinstance(model, FittedModel):
        raise ToolkitError(f"Give a fitted model or its file, not a {type(model).__name__}.")
    model.check_fitted()
    return model


def to_document(estimator: Any) -> dict[str, Any]:
    fitted, model = vars(estimator), estimator.model_
    installed, target = catalogue.entries("model"), estimator.target_.name
    document = {
        "estimator": type(estimator).__name__,
        "parameters": {k: _recorded(k, v) for k, v in estimator.get_params(deep=False).items()},
        "model": {"name": model.name, "options": model.options(), "layout": len(model.migrations)},
        "target": {"name": target, "origin": _origin(catalogue.entries("target").get(target))},
        "plugins": {
            name: _origin(installed.get(name))
            for name in estimator.forecaster.relies_on(estimator.state_)
        },
        "fitted": {
            **{key: fitted[key] for key in _PLAIN_ATTRIBUTES if key in fitted},
            "encoding_": [encoder.stored() for encoder in estimator.encoding_],
            "target_": asdict(estimator.target_),
            "schema_": asdict(estimator.schema_),
            "decision_": estimator.decision_.stored(),
            "curve_": estimator.curve_ and vars(estimator.curve_),
        },
        "front": [
            vars(each)
            | {"decision": each.decision.stored(), "curve": each.curve and vars(each.curve)}
            for each in estimator.points_
        ],
        "result": estimator.result_.stored(),
        "provenance": {"saved": _today()} | estimator.provenance_,
    }
    for key in ("order_", "feature_names_in_"):
        if key in fitted:
            document[key] = {"values": fitted[key].tolist(), "dtype": fitted[key].dtype.str}
    return document


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


def _origin(entry: Entry | None) -> str:
    if entry is None:
        return "an object that was never registered"
    return str(entry.origin if entry.installed else Path(entry.origin).name)


def _recorded(key: str, value: Any) -> Any:
    """A parameter as text. Splitters and generators matter only to a refit, and are left out."""
    if isinstance(value, Plugin):
        return value.spec
    if key in ("fitness", "order", "ensemble", "bounds") and np.ndim(value):
        return [_recorded(key, each) for each in value]
    if key in ("cv", "random_state") and not isinstance(value, int | np.integer):
        return None
    return name_of(value) if callable(value) else value


def from_document(document: dict[str, Any], make: Maker = as_estimator) -> Any:
    for name, origin in document["plugins"].items():
        if name not in catalogue.entries("model"):
            raise _lacking("model", name, origin)
    estimator = make(document["estimator"], document["parameters"])
    model = document["model"]
    estimator.model_ = configure("model", model["name"], **model["options"])
    estimator.result_ = Result(**document["result"])
    estimator.provenance_ = _checked("provenance", document["provenance"], dict)
    fitted = document["fitted"]
    for key in fitted.keys() & _PLAIN_ATTRIBUTES.keys():
        setattr(estimator, key, _checked(key, fitted[key], _PLAIN_ATTRIBUTES[key]))
    if model["layout"] > len(estimator.model_.migrations):
        raise ToolkitError(f"It needs a newer version of the model plugin {model['name']!r}.")
    estimator.target_ = checked_fields(type(_target_plugin(document["target"])), fitted["target_"])
    estimator.schema_ = checked_fields(Schema, fitted["schema_"])
    decisions = estimator.target_.decisions
    front = [
        each | {"decision": restored(decisions, each["decision"]), "curve": _curve(each["curve"])}
        for each in document["front"]
    ]
    for migration in estimator.model_.migrations[model["layout"] :]:
        migrated = estimator.forecaster.migrated
        estimator.state_ = migrated(estimator.state_, migration)
        front = [each | {"state": migrated(each["state"], migration)} for each in front]
    estimator.points_ = [Point(**each) for each in front]
    estimator.encoding_ = [restored(ENCODERS, each) for each in fitted["encoding_"]]
    estimator.decision_ = restored(decisions, fitted["decision_"])
    estimator.curve_ = _curve(fitted["curve_"])
    for key in ("order_", "feature_names_in_"):
        if key in document:
            values = _checked(key, document[key]["values"], list)
            setattr(estimator, key, np.array(values, document[key]["dtype"]))
    estimator.check_fitted_parts()
    return estimator


def _target_plugin(stored: dict[str, str]) -> object:
    if stored["name"] not in catalogue.entries("target"):
        raise _lacking("target", stored["name"], stored["origin"])
    return configure("target", stored["name"])


def _lacking(kind: str, name: str, origin: str) -> ToolkitError:
    return ToolkitError(
        f"It needs the {kind} plugin {name!r}, from {origin}. Install that package, pass its file "
        "with --plugin, or call toolkit.register."
    )


def _curve(stored: dict[str, Any] | None) -> Curve | None:
    return Curve(**stored) if stored else None


def _checked(key: str, value: Any, wanted: Any) -> Any:
    if not isinstance(value, wanted):
        raise TypeError(f"{key} has the wrong type")
    return value
