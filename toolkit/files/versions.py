"""The versions that a stored result or model records."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = ("skill-toolkit", "numpy", "scipy", "scikit-learn", "deap", "numba", "pandas")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
