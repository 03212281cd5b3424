"""How an option is declared: once, as a field of a frozen class.

A function's keywords, their part of its docstring and the command's flags are all made from such
fields. `forecasting/options.py` makes the first two, and `cli/options.py` the third.
"""

import inspect
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from toolkit.core.errors import ToolkitError, with_keywords

Texts = str | Sequence[str] | None
"""An option that may be repeated."""
Part = TypeVar("Part", bound="Options")
_LEAST_WHOLE_NUMBER = {"COUNT": 0, "FOLDS": 2, "LINE": 0, "NUMBER": 0, "SEED": 0}
"""By an option's metavar."""


def option(
    default: object,
    help: str,
    metavar: str | None = None,
    *,
    repeats: bool = False,
    in_command: bool = True,
) -> Any:
    """Declare a field of an `Options` class.

    Parameters
    ----------
    default : object
        False makes it a switch.
    help : str
        For both kinds of user. As in messages, another option is written as its flag.
    metavar : str, optional
        What the value is called in `--help`. A word such as COUNT also says how it is parsed.
    repeats : bool
        Whether the command takes it more than once.
    in_command : bool
        False for one that only Python can give.
    """
    about = {"help": help, "metavar": metavar, "repeats": repeats, "in_command": in_command}
    return field(default=default, metadata=about)


def texts_option(help: str, metavar: str) -> Any:
    """Declare a field that is given one value or many, and holds them as a tuple of texts."""
    return option((), help, metavar, repeats=True)


def several(given: object) -> tuple[str, ...]:
    """Turn one value or many into what the command line would pass."""
    if given is None:
        return ()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (str(given),)


@dataclass(frozen=True)
class Options:
    """A group of options. A function's whole set inherits from the groups that it uses."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            _check_number(declared, value)
            if declared.default == () and declared.metadata["repeats"]:
                if isinstance(value, Mapping):
                    value = _as_pairs(declared, value)
                object.__setattr__(self, declared.name, several(value))
            elif value is None and (declared.default is False or declared.default == ()):
                object.__setattr__(self, declared.name, declared.default)
            elif declared.default is False and isinstance(value, str):
                raise ToolkitError(f"{declared.name}= is True or False, not {value!r}.")
            elif declared.metadata["metavar"] == "SEED" and value is None:
                raise ToolkitError(f"{declared.name}= is a whole number, not None.")
            elif declared.metadata["metavar"] == "NUMBERS" and isinstance(value, Real):
                object.__setattr__(self, declared.name, (value,))
            elif declared.metadata["metavar"] == "COLUMN" and isinstance(value, Real):
                object.__setattr__(self, declared.name, str(value))  # as a frame's names are read
            elif declared.metadata["metavar"] == "COLUMN" and declared.type == str | None:
                object.__setattr__(self, declared.name, _as_names(declared.name, value))

    def part(self, group: type[Part]) -> Part:
        """Give the options of one group alone. Any that this set lacks keep their defaults."""
        names = [declared.name for declared in fields(group) if hasattr(self, declared.name)]
        return group(**{name: getattr(self, name) for name in names})


def _check_number(declared: Field[Any], value: object) -> None:
    """Refuse a text or a number from Python that the command's flag would not give."""
    if not isinstance(value, str | Real):
        return
    name, metavar = declared.name, declared.metadata["metavar"]
    whole = int(value) if isinstance(value, Integral) else None
    least = _LEAST_WHOLE_NUMBER.get(metavar)
    if least is not None and (whole is None or whole < least):
        raise ToolkitError(f"{name}= is a whole number of at least {least}, not {value!r}.")
    if metavar == "CORES" and not whole:
        raise ToolkitError(f"{name}= is a number of cores, or -1 for all, not {value!r}.")
    if metavar in ("LEVEL", "SECONDS") and isinstance(value, str):
        raise ToolkitError(f"{name}= is a number or None, not {value!r}.")
    if metavar == "NUMBERS" and isinstance(value, str):
        raise ToolkitError(f"{name}= is a number or a list of numbers, not {value!r}.")


def _as_names(keyword: str, given: object) -> str | None:
    """Write a list of columns as the command line would. A column's own values are refused."""
    if isinstance(given, str | None):
        return given
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return ",".join(given) or None
    raise ToolkitError(f"{keyword}= names a column. Put its values in the table.")


def _as_pairs(declared: Field[Any], given: Mapping[object, object]) -> tuple[str, ...]:
    """Turn a dict into texts such as 'T=0'. Any other option would silently read only its keys."""
    if "=" not in (declared.metadata["metavar"] or ""):
        raise ToolkitError(f"{declared.name}= takes no dict. Give the values themselves.")
    return tuple(f"{key}={value}" for key, value in given.items())


def parameter_entries(declarations: Iterable[Field[Any]]) -> str:
    """Write options as the entries of a docstring's Parameters section."""
    lines = []
    for declared in declarations:
        lines.append(declared.name)
        description = with_keywords(declared.metadata["help"])
        lines += textwrap.wrap(description, 92, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def documented(group: type[Part]) -> type[Part]:
    """Add a Parameters section to the docstring of a public group."""
    entries = parameter_entries(fields(group))
    group.__doc__ = f"{inspect.getdoc(group)}\n\nParameters\n----------\n{entries}\n"
    return group
