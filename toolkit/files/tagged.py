"""Small fitted objects that are stored as their fields, and checked as they are read back."""

from collections.abc import Iterable
from dataclasses import is_dataclass
from numbers import Real
from types import UnionType
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin, get_type_hints

from toolkit.arrays import State

Stored = TypeVar("Stored")


class Tagged:
    """A dataclass of a family, which is stored beside a tag that names its class."""

    kind: ClassVar[str]

    def stored(self) -> State:
        return {"kind": self.kind, **vars(self)}


Member = TypeVar("Member", bound=Tagged)


def restored(family: Iterable[type[Member]], state: State) -> Member:
    """Rebuild whichever of `family` was stored."""
    cls = {each.kind: each for each in family}[state["kind"]]
    return checked_fields(cls, {key: value for key, value in state.items() if key != "kind"})


def checked_fields(cls: type[Stored], state: State) -> Stored:
    """Build a dataclass from JSON. A field of the wrong type raises `TypeError`."""
    wanted = get_type_hints(cls)
    return cls(**{key: _checked(key, value, wanted[key]) for key, value in state.items()})


def _checked(key: str, value: Any, wanted: Any) -> object:
    origin, inner = get_origin(wanted) or wanted, get_args(wanted)
    if origin in (tuple, list) and isinstance(value, tuple | list):
        if origin is tuple and ... not in inner and len(value) != len(inner):
            raise TypeError(f"{key} has the wrong length")
        return origin(_checked(key, each, inner[0]) for each in value)
    if origin is dict and isinstance(value, dict):
        return {name: _checked(key, each, inner[1]) for name, each in value.items()}
    if origin is UnionType and isinstance(value, dict):  # a dataclass or None
        return _checked(key, value, inner[0])
    if isinstance(wanted, type) and is_dataclass(wanted) and isinstance(value, dict):
        return checked_fields(wanted, value)
    if origin is Literal or origin is Any:
        fits = origin is Any or value in inner
    else:
        fits = isinstance(value, wanted if origin is UnionType else _ABSTRACT.get(origin, origin))
    if not fits:
        raise TypeError(f"{key} has the wrong type")
    return value


_ABSTRACT = {float: Real}
