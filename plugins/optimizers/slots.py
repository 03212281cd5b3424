"""Options that put an operator in a slot of a DEAP toolbox, as in `mate=cxBlend,mate.alpha=0.5`."""

import inspect
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

from deap.base import Toolbox

from toolkit import Optimizer, ToolkitError

from . import stock

Operator = stock.StockOperator | str
SLOTS = ("select", "mate", "mutate")
_DOTTED = tuple(f"{slot}." for slot in SLOTS)


@dataclass(frozen=True, kw_only=True)
class Slotted(Optimizer):
    """A subclass has a field for each of `SLOTS`."""

    slot_options: tuple[tuple[str, object], ...] = field(default=(), repr=False)
    """Arguments for the operators, under keys such as `mate.alpha`."""

    def options(self) -> dict[str, object]:
        return super().options() | dict(self.slot_options)

    def configured(self, **options: Any) -> Self:
        dotted = {key: value for key, value in options.items() if key.startswith(_DOTTED)}
        slots = {key: value for key, value in options.items() if key in SLOTS}
        plain = {key: value for key, value in options.items() if key not in dotted | slots}
        kept = {key: value for key, value in self.slot_options if key.split(".")[0] not in slots}
        changed = replace(self, **slots, slot_options=tuple((kept | dotted).items()))
        return super(Slotted, changed).configured(**plain)

    def operator(self, slot: str) -> stock.StockOperator:
        """Find the slot's function. Its name may be the default's, or that of one of DEAP's."""
        operator = getattr(self, slot)
        if not callable(operator):
            own = getattr(type(self), slot)
            is_own = operator == getattr(own, "__name__", None)
            operator = own if is_own else stock.stock_operator(slot, operator)
        return operator

    def arguments(self, slot: str) -> dict[str, object]:
        prefix = f"{slot}."
        return {k.removeprefix(prefix): v for k, v in self.slot_options if k.startswith(prefix)}


@dataclass(frozen=True, kw_only=True)
class ArraySlotted(Slotted):
    """Its toolbox's operators take a whole population as an array, and a generator."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.toolbox  # noqa: B018  (a wrong operator is refused now, not in the first generation)

    @cached_property
    def toolbox(self) -> Toolbox:
        toolbox = Toolbox()
        for slot in SLOTS:
            toolbox.register(slot, self._for_arrays(slot))
        return toolbox

    def _for_arrays(self, slot: str) -> stock.StockOperator:
        operator, given = self.operator(slot), self.arguments(slot)
        accepted = inspect.signature(operator).parameters
        if "rng" not in accepted:
            return stock.adapt(slot, operator, given)
        if unknown := given.keys() - accepted.keys():
            raise ToolkitError(f"{self.name}: its {slot} operator has no option {unknown.pop()!r}.")
        rate = {"rate": self.options()["mutation"]} if "rate" in accepted else {}
        return partial(operator, **rate | given)
