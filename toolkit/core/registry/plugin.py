"""What all plugins share: a name, options, and the spec text that sets them."""

import dataclasses
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Self, Union, get_args, get_origin

from click.exceptions import Abort, ClickException, Exit

from toolkit.core.errors import PluginError, ToolkitError

_ALREADY_CLEAR = (ToolkitError, MemoryError, BrokenPipeError, ClickException, Abort, Exit)
_WORDS = {"none": None, "true": True, "false": False}
_ACCEPTED: dict[type, tuple[type, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "true or false"),
    str: (str, "a name"),
    NoneType: (NoneType, "none"),
}


@dataclasses.dataclass(frozen=True)
class Within:
    """An option's range, from `low` to `high` inclusive: `Annotated[int, Within(1, 64)]`."""

    low: float
    high: float = math.inf


@dataclasses.dataclass(frozen=True)
class _Options:
    """Makes every plugin a dataclass, without making `name` one of its options."""


class Plugin(_Options):
    """A frozen dataclass whose fields are its options, and whose docstring describes it."""

    kind: ClassVar[str]
    name: str

    def __post_init__(self) -> None:
        for key, (types, limits) in self._declarations().items():
            if limits and (value := getattr(self, key)) is not None:
                self.check_type(key, value, *types)
                low, high = limits.low, limits.high
                if not (low <= value <= high and math.isfinite(value)):
                    wanted = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                    raise ToolkitError(f"{self.name}: {key} must be {wanted}, not {value}.")

    @classmethod
    @cache
    def _declarations(cls) -> dict[str, tuple[list[type], Within | None]]:
        """Each field's types and range. One that a subclass declares again keeps its range."""
        types, limits = {}, {}
        for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
            for field in dataclasses.fields(base):
                parts = _flatten(field.type, base.__module__)
                types[field.name] = [part for part in parts if not isinstance(part, Within)]
                for part in parts:
                    if isinstance(part, Within):
                        limits[field.name] = part
        return {key: (types[key], limits.get(key)) for key in types}

    @property
    def summary(self) -> str:
        return first_line(type(self).__doc__)

    def options(self) -> dict[str, Any]:
        """Every option with its current value."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.repr}

    def configured(self, **options: object) -> Self:
        """A copy with some options changed."""
        self.check_keys(options)
        # Before the copy is made, so that no subclass's `__post_init__` meets a wrong type.
        for key, (types, _) in self._declarations().items():
            if key in options:
                self.check_type(key, options[key], *types)
        return dataclasses.replace(self, **options)

    @property
    def spec(self) -> str:
        """The name, with the options that differ from the class's defaults."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        changed = {
            key: value
            for key, value in self.options().items()
            if key not in defaults or value != defaults[key]
        }
        return f"{self.name}:{format_options(changed)}" if changed else self.name

    def check_keys(self, options: Mapping[str, Any]) -> None:
        known = self.options()
        for key in options:
            if key not in known:
                choices = f"Its options are: {', '.join(known)}." if known else "It takes none."
                raise ToolkitError(f"The {self.kind} {self.name} has no option {key!r}. {choices}")

    def check_type(self, key: str, value: object, *types: type) -> None:
        if not all(isinstance(kind, type) and kind in _ACCEPTED for kind in types):
            return
        flag_for_number = isinstance(value, bool) and bool not in types
        if flag_for_number or not any(isinstance(value, _ACCEPTED[kind][0]) for kind in types):
            wanted = " or ".join(_ACCEPTED[kind][1] for kind in types)
            raise ToolkitError(f"{self.name}: {key} must be {wanted}, not {value!r}.")


def _flatten(annotation: Any, module: str) -> list[Any]:
    if isinstance(annotation, str):  # as `from __future__ import annotations` leaves it
        with suppress(Exception):  # it may name what is imported only for checkers
            annotation = eval(annotation, vars(sys.modules[module]))
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return [part for argument in get_args(annotation) for part in _flatten(argument, module)]
    return [annotation]


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `name:key=value,key=value` into the name and its options."""
    name, _, listed = spec.partition(":")
    options: dict[str, Any] = {}
    for item in filter(str.strip, listed.split(",")):
        key, equals, text = (part.strip() for part in item.partition("="))
        if not (key and equals and text):
            raise ToolkitError(f"In {spec!r}, write {item.strip()!r} as key=value.")
        if key in options:
            raise ToolkitError(f"{spec!r} sets {key} twice.")
        options[key] = text if key == "class" else _parse_value(text)  # "none" is a label too
    return name.strip(), options


def split_specs(texts: Iterable[str]) -> list[str]:
    """The distinct specs in texts such as `linear,mlp:hidden=2,limit=5`."""
    parts = (part.strip() for text in texts for part in re.split(r",(?!\s*[\w.]+\s*=)", text))
    return list(dict.fromkeys(filter(None, parts)))


def _parse_value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)


def format_options(options: Mapping[str, Any], separator: str = ",") -> str:
    return separator.join(f"{key}={format_value(value)}" for key, value in options.items())


def format_value(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return name_of(value) if callable(value) else str(value)


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)  # looks through functools.partial
    return getattr(function, "__name__", type(function).__name__)


def first_line(docstring: str | None) -> str:
    return inspect.cleandoc(docstring or "").partition("\n")[0]


class blame:
    """Report an exception from a plugin's code under the plugin's name.

    It wraps every step of a search, so it is a class: a generator is slower to enter.
    """

    def __init__(self, kind: str, name: str) -> None:
        self._kind, self._name = kind, name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, _ALREADY_CLEAR):
            failed = f"The {self._kind} {self._name!r} failed"
            raise PluginError(f"{failed}: {describe(error)}") from error


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
