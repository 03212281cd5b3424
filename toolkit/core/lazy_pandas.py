"""Stands for pandas, which is slow to import, until one of its names is used."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # which imports and inspection ask of any module
        raise AttributeError(name)
    return getattr(import_module("pandas"), name)
