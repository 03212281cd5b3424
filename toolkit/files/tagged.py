"""Small fitted objects that are stored as their fields, beside a tag that names their class."""

from dataclasses import fields
from numbers import Real
from typing import Any, ClassVar, Self, get_origin

from toolkit.arrays import State


class Tagged:
    """The base of a family of dataclasses. The family declares `kinds`, and each member `kind`."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type]]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.kinds[cls.kind] = cls

    def stored(self) -> State:
        return {"kind": self.kind, **vars(self)}

    @classmethod
    def restored(cls, state: State) -> Self:
        given = {key: value for key, value in state.items() if key != "kind"}
        found: Any = cls.kinds[state["kind"]](**given)
        for field in fields(found):
            wanted: Any = Real if field.type is float else get_origin(field.type) or field.type
            if not isinstance(getattr(found, field.name), wanted):
                raise TypeError(f"{field.name} has the wrong type")
        restored: Self = found
        return restored
