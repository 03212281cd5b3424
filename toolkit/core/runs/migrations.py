"""Each migration turns a run's manifest of one format version into the next. None may change."""

from toolkit.core.arrays import State
from toolkit.core.runs.archive import Format, versions

Manifest = State
_HOLDS_OUT_FOLDS = ("fit", "compare")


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


def repeat_optimizer(manifest: Manifest) -> Manifest:
    """Up to version 3 hail-ga had one optimizer. Units and the data's digest changed too."""
    if manifest["command"] == "hail-ga":
        manifest["settings"]["optimizer"] = [manifest["settings"]["optimizer"]]
    return manifest


FORMAT = Format("toolkit-run", [repeat_options, repeat_by, repeat_optimizer])


def is_of_another_release(manifest: Manifest) -> bool:
    """Tell whether the folder's units must be worked out again."""
    release = manifest["identity"].get("library versions", {}).get("skill-toolkit")
    return bool(manifest["version"] < FORMAT.version or release != versions()["skill-toolkit"])
