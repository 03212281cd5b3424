"""The conformance kit: what the toolkit assumes of each kind of plugin, as checks."""

import random
from typing import Any

import click
import numpy as np

from toolkit.registry.catalogue import catalogue, configure
from toolkit.registry.plugin import describe
from toolkit.testing import fitness, models, optimizers, others, targets
from toolkit.testing.expecting import ConformanceError
from toolkit.threads import using_threads

__all__ = ["ConformanceError", "check", "faults"]

_CHECKS: dict[str, Any] = {
    "fitness": fitness.CHECKS,
    "model": models.CHECKS,
    "optimizer": optimizers.CHECKS,
    "target": targets.CHECKS,
    "dataset": others.DATASET_CHECKS,
    "recipe": others.RECIPE_CHECKS,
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
