"""The conformance kit: what the toolkit assumes of each kind of plugin, as checks."""

import random
from typing import Any

import click
import numpy as np

from toolkit.core.registry.catalogue import catalogue, configure
from toolkit.core.registry.plugin import describe
from toolkit.core.threads import using_threads
from toolkit.testing import checks
from toolkit.testing.checks import ConformanceError

__all__ = ["ConformanceError", "check", "faults"]

_CHECKS: dict[str, Any] = {
    "fitness": checks.FITNESS_CHECKS,
    "model": checks.MODEL_CHECKS,
    "optimizer": checks.OPTIMIZER_CHECKS,
    "target": checks.TARGET_CHECKS,
    "dataset": checks.DATASET_CHECKS,
    "recipe": checks.RECIPE_CHECKS,
}


def check(plugin: object, kind: str | None = None) -> None:
    """Check that a plugin does what the toolkit assumes of it.

    Parameters
    ----------
    plugin : plugin or str
    kind : str, optional
        Needed with a spec.

    Raises
    ------
    ConformanceError
        It lists every fault.
    """
    if found := faults(plugin, kind):
        raise ConformanceError("\n".join(found))


def faults(plugin: object, kind: str | None = None) -> list[str]:
    """List the checks that a plugin fails.

    Parameters
    ----------
    plugin, kind
        As for `check`.

    Returns
    -------
    list of str
    """
    if isinstance(plugin, str) and kind == "recipe":
        plugin = catalogue.find(kind, plugin).plugin
    if isinstance(plugin, click.Command):
        kind = "recipe"
    else:
        kind = kind or getattr(plugin, "kind", None)
        plugin = configure(str(kind), plugin)
    found, before = [], _global_generators()
    for each in _CHECKS[str(kind)]:
        try:
            with using_threads(None):
                each(plugin)
        except Exception as error:
            cause = (
                str(error) if isinstance(error, ValueError | AssertionError) else describe(error)
            )
            found.append(f"{each.__name__.replace('_', ' ')}: {cause}")
    if _global_generators() != before:
        found.append("global generators: it used random or numpy.random; use the rng it is given")
    return found


def _global_generators() -> str:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    return repr((random.getstate(), np.asarray(key).tolist(), position))
