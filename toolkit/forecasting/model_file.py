"""Forecasters as files of JSON and arrays."""

import datetime
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.thresholds import Curve
from toolkit.core.models.training import Point
from toolkit.core.registry.catalogue import Entry, catalogue, configure
from toolkit.core.registry.plugin import Plugin, name_of
from toolkit.core.runs.archive import (
    Format,
    UnstorableError,
    checked_fields,
    checked_value,
    restored,
)
from toolkit.core.search.driver import Result
from toolkit.data.schema import Schema
from toolkit.forecasting.encoders import feature_names
from toolkit.forecasting.features import ENCODERS
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.method import CLASSIFIER_PARAMETERS, REGRESSOR_PARAMETERS, Method
from toolkit.forecasting.migrations import MIGRATIONS
from toolkit.targets.target import Target

if TYPE_CHECKING:
    from toolkit.forecasting.estimators import EnsembleRegressor, SkillClassifier


@runtime_checkable
class HoldsForecaster(Protocol):
    """A fitted estimator, or what `fit` returns."""

    def to_forecaster(self) -> Forecaster: ...


ModelSource = Forecaster | HoldsForecaster | str | PathLike[str]
"""A fitted model, or the path of a saved one."""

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
        *(".tab", ".psv", ".model"),
    }
)
"""The endings that promise a format. A name with any other promises nothing."""
_PARAMETERS = {"SkillClassifier": CLASSIFIER_PARAMETERS, "EnsembleRegressor": REGRESSOR_PARAMETERS}


def save(estimator: Forecaster | HoldsForecaster, path: str | PathLike[str]) -> None:
    """Write a fitted model, atomically, in a form that needs no pickle.

    Parameters
    ----------
    estimator : SkillClassifier, EnsembleRegressor, Forecaster, or what `fit` returns
    path : str or path
        Its ending, such as .model, must not be that of another format.
    """
    name = type(estimator).__name__
    # A pipeline or a subclass may do what its forecaster does not.
    is_other_estimator = hasattr(estimator, "get_params") and name not in _PARAMETERS
    if is_other_estimator or not isinstance(estimator, Forecaster | HoldsForecaster):
        raise ToolkitError(
            "toolkit.save takes a SkillClassifier, an EnsembleRegressor or what toolkit.fit "
            f"returns. Use pickle for a {name}."
        )
    forecaster = as_forecaster(estimator)
    check_model_name(Path(path))
    try:
        FORMAT.write(Path(path), to_document(forecaster))
    except UnstorableError as error:
        raise ToolkitError(
            f"{error} The model {forecaster.model.name!r} holds one, so use pickle for it."
        ) from error


def load(path: str | PathLike[str]) -> "SkillClassifier | EnsembleRegressor":
    """Read a model that `save` or `toolkit fit` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    SkillClassifier or EnsembleRegressor
    """
    from toolkit.forecasting.estimators import as_estimator  # a command spares itself this import

    return as_estimator(read_forecaster(path))


def read_forecaster(path: str | PathLike[str]) -> Forecaster:
    """Read a model file of any format version."""
    document = FORMAT.read(Path(path))
    try:
        return from_document(document)
    except ToolkitError as error:
        raise ToolkitError(f"Cannot load {path}. {error}") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ToolkitError(f"{path} is a damaged model file: {error!r}.") from error


def as_forecaster(model: ModelSource) -> Forecaster:
    """Give the forecaster of a fitted model or of its file."""
    if isinstance(model, Forecaster):
        return model
    if isinstance(model, HoldsForecaster):
        return model.to_forecaster()
    if isinstance(model, str | PathLike):
        return read_forecaster(model)
    raise ToolkitError(f"Give a fitted model or its file, not a {type(model).__name__}.")


def check_model_name(path: Path) -> None:
    """Refuse to give a model a name that promises another format. Its file is a zip archive."""
    if path.suffix.lower() in FORMAT_SUFFIXES - {".model", ".zip"}:
        raise ToolkitError(
            f"Cannot write {path}: a saved model is no {path.suffix} file. End its name in .model."
        )


def to_document(forecaster: Forecaster) -> dict[str, Any]:
    """Turn a forecaster into the content of its file."""
    model, target, method = forecaster.model, forecaster.target, forecaster.method
    estimator = "EnsembleRegressor" if forecaster.labels is None else "SkillClassifier"
    models, targets = catalogue.entries("model"), catalogue.entries("target")
    document: dict[str, Any] = {
        "estimator": estimator,
        "parameters": {
            name: _stored_parameter(name, getattr(method, name))
            for name in sorted(_PARAMETERS[estimator])
        },
        "model": {"name": model.name, "options": model.options(), "layout": len(model.migrations)},
        "target": {"name": target.name, "origin": _origin(targets.get(target.name))},
        "plugins": {
            name: _origin(models.get(name))
            for name in forecaster.adapted_model.relies_on(forecaster.state)
        },
        "fitted": {
            "n_features_in_": len(forecaster.schema.predictors),
            "state_": forecaster.state,
            "chance_": forecaster.chance,
            "encoding_": [encoder.stored() for encoder in forecaster.encoding],
            "target_": asdict(target),
            "schema_": asdict(forecaster.schema),
            "decision_": forecaster.decision.stored(),
            "curve_": forecaster.curve and vars(forecaster.curve),
        },
        "front": [_stored_point(point) for point in forecaster.points],
        "result": forecaster.result.stored(),
        "provenance": {"saved": _today()} | forecaster.provenance,
    }
    if forecaster.labels is not None:
        document["fitted"]["has_probabilities_"] = forecaster.has_probabilities
        document["order_"] = _stored_texts(forecaster.labels)
    if forecaster.input_names is not None:
        document["feature_names_in_"] = _stored_texts(forecaster.input_names)
    return document


def _stored_point(point: Point) -> dict[str, Any]:
    curve = point.curve and vars(point.curve)
    return vars(point) | {"decision": point.decision.stored(), "curve": curve}


def _stored_texts(array: Array) -> dict[str, Any]:
    """An array that may hold Python objects goes into the JSON, as no .npy file can take it."""
    return {"values": array.tolist(), "dtype": array.dtype.str}


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


def _origin(entry: Entry | None) -> str:
    if entry is None:
        return "an object that was never registered"
    return str(entry.origin if entry.installed else Path(entry.origin).name)


def _stored_parameter(key: str, value: Any) -> Any:
    """A parameter as text. Splitters and generators matter only to a refit, and are left out."""
    if isinstance(value, Plugin):
        return value.spec
    if key in ("fitness", "order", "ensemble", "bounds") and np.ndim(value):
        return [_stored_parameter(key, part) for part in value]
    if key in ("cv", "random_state") and not isinstance(value, int | np.integer):
        return None
    return name_of(value) if callable(value) else value


def from_document(document: dict[str, Any]) -> Forecaster:
    """Make a forecaster from the content of a file, which may be damaged in any way."""
    for name, origin in document["plugins"].items():
        if name not in catalogue.entries("model"):
            raise _lacking("model", name, origin)
    fitted, layout = document["fitted"], document["model"]["layout"]
    model = configure("model", document["model"]["name"], **document["model"]["options"])
    if layout > len(model.migrations):
        raise ToolkitError(f"It needs a newer version of the model plugin {model.name!r}.")
    target = checked_fields(type(_target_plugin(document["target"])), fitted["target_"])
    has_classes = "order" in _PARAMETERS[document["estimator"]]
    names = document.get("feature_names_in_")
    forecaster = Forecaster(
        method=Method(**document["parameters"], plugins={}),
        schema=checked_fields(Schema, fitted["schema_"]),
        target=target,
        model=model,
        encoding=[restored(ENCODERS, encoder) for encoder in fitted["encoding_"]],
        state=checked_value("state", fitted["state_"], dict[str, Any]),
        decision=restored(target.decisions, fitted["decision_"]),
        result=Result(**document["result"]),
        provenance=checked_value("provenance", document["provenance"], dict[str, Any]),
        points=[_point(point, target) for point in document["front"]],
        curve=_curve(fitted["curve_"]),
        chance=checked_value("chance", fitted["chance_"], float | None),
        labels=_texts(document["order_"]) if has_classes else None,
        has_probabilities=has_classes
        and checked_value("probabilities", fitted["has_probabilities_"], bool),
        input_names=None if names is None else _texts(names),
    )
    for migration in model.migrations[layout:]:
        migrate = forecaster.adapted_model.migrated
        points = [replace(p, state=migrate(p.state, migration)) for p in forecaster.points]
        forecaster = replace(forecaster, state=migrate(forecaster.state, migration), points=points)
    _check_parts_agree(forecaster, fitted["n_features_in_"])
    return forecaster


def _check_parts_agree(forecaster: Forecaster, predictor_count: int) -> None:
    schema, labels = forecaster.schema, forecaster.labels
    names = [column.name for column in schema.predictors]
    encoded = {name for encoder in forecaster.encoding for name in encoder.columns}
    if predictor_count != len(names) or not encoded <= set(names):
        raise ValueError("its columns disagree")
    if not all((column.source or column.name) in schema for column in schema):
        raise ValueError("a lag has no source")
    for state in [forecaster.state, *(point.state for point in forecaster.points)]:
        forecaster.adapted_model.check_state(state, feature_names(forecaster.encoding))
    one_for_each_class = (len(forecaster.target.class_names),)
    if labels is not None and not labels.shape == np.unique(labels).shape == one_for_each_class:
        raise ValueError("its labels disagree")


def _point(stored: dict[str, Any], target: Target) -> Point:
    decision = restored(target.decisions, stored["decision"])
    return replace(Point(**stored), decision=decision, curve=_curve(stored["curve"]))


def _texts(stored: dict[str, Any]) -> Array:
    return np.array(checked_value("values", stored["values"], list[Any]), stored["dtype"])


def _target_plugin(stored: dict[str, str]) -> Target:
    if stored["name"] not in catalogue.entries("target"):
        raise _lacking("target", stored["name"], stored["origin"])
    target: Target = configure("target", stored["name"])
    return target


def _lacking(kind: str, name: str, origin: str) -> ToolkitError:
    return ToolkitError(
        f"It needs the {kind} plugin {name!r}, from {origin}. Install that package, pass its file "
        "with --plugin, or call toolkit.register."
    )


def _curve(stored: dict[str, Any] | None) -> Curve | None:
    return Curve(**stored) if stored else None
