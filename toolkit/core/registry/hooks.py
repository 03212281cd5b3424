"""The hooks through which every plugin arrives, built-ins included."""

from collections.abc import Iterable

import pluggy

PROJECT = "toolkit"
HOOK_OF_KIND = {
    "target": "toolkit_targets",
    "fitness": "toolkit_fitness",
    "model": "toolkit_models",
    "optimizer": "toolkit_optimizers",
    "dataset": "toolkit_datasets",
    "recipe": "toolkit_recipes",
}

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def toolkit_targets() -> Iterable[object] | None:
    """Yield `Target` objects."""


@hookspec
def toolkit_fitness() -> Iterable[object] | None:
    """Yield `TableScore` and `ErrorScore` objects."""


@hookspec
def toolkit_models() -> Iterable[object] | None:
    """Yield `ParametricModel` and `Learner` objects."""


@hookspec
def toolkit_optimizers() -> Iterable[object] | None:
    """Yield `Optimizer` objects."""


@hookspec
def toolkit_datasets() -> Iterable[object] | None:
    """Yield `DataSource` objects."""


@hookspec
def toolkit_recipes() -> Iterable[object] | None:
    """Yield click commands."""
