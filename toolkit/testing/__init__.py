"""The conformance kit: what the toolkit assumes of each kind of plugin, as checks."""

import random
from collections.abc import Callable, Sequence

import click
import numpy as np

from toolkit.core.registry.catalogue import catalogue, configure
from toolkit.core.registry.plugin import describe
from toolkit.core.threads import using_threads
from toolkit.testing import checks
from toolkit.testing.checks import ConformanceError

__all__ = ["ConformanceError", "check", "faults"]

_CHECKS: dict[str, Sequence[Callable[..., None]]] = {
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
    if failures := faults(plugin, kind):
        raise ConformanceError("\n".join(failures))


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
    failures, before = [], _global_generators()
    for check_one in _CHECKS[str(kind)]:
        try:
            with using_threads(None):
                check_one(plugin)
        except Exception as error:
            cause = (
                str(error) if isinstance(error, ValueError | AssertionError) else describe(error)
            )
            failures.append(f"{check_one.__name__.replace('_', ' ')}: {cause}")
    if _global_generators() != before:
        failures.append(
            "global generators: it used random or numpy.random; use the rng it is given, or in an "
            "optimizer call search.toolbox() first"
        )
    return failures


def _global_generators() -> str:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    return repr((random.getstate(), np.asarray(key).tolist(), position))
