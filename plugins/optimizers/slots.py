"""Options that put an operator in a slot of a DEAP toolbox, as in `mate=cxBlend,mate.alpha=0.5`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from deap import base, tools
from deap.base import Toolbox

from toolkit import Array, Optimizer, Problem, SeededGlobals, ToolkitError

Selector = Callable[..., list[int]]
Variation = Callable[..., tuple[list[float], ...]]
StockOperator = Callable[..., object]
_PREFIX = {"select": "sel", "mate": "cx", "mutate": "mut"}
_LEADING_ARGUMENTS = {"select": 2, "mate": 2, "mutate": 1}
_BOUNDS = ("low", "up")
_UNSUITABLE = {
    "is for individuals with a `strategy`": (
        "cxESBlend",
        "cxESTwoPoint",
        "cxESTwoPoints",
        "mutESLogNormal",
    ),
    "is for individuals of varying length": ("cxMessyOnePoint", "selDoubleTournament"),
    "needs the crowding distances that selNSGA2 assigns": ("selTournamentDCD",),
}
_NEED_ORDERS = ("cxOrdered", "cxPartialyMatched", "cxUniformPartialyMatched")
_KEEP_ORDERS = (*_NEED_ORDERS, "mutInversion", "mutShuffleIndexes")
_FOR_ORDERS = {"mate": tools.cxOrdered, "mutate": tools.mutInversion}
_NEED_TWO_GENES = ("cxOnePoint", "cxTwoPoint", "cxTwoPoints", "mutShuffleIndexes")

Operator = StockOperator | str
SLOTS = ("select", "mate", "mutate")
_DOTTED = tuple(f"{slot}." for slot in SLOTS)


# Adapters that let DEAP's stock operators fill an optimizer's slots.


class _RankFitness(base.Fitness):
    weights = (1.0,)


class _Place(int):
    """A member's place in the ranking, with the `fitness` that DEAP's selectors read."""

    fitness: _RankFitness


def _stock_operator(slot: str, name: str) -> StockOperator:
    """Find the function of `deap.tools` that a spec names for a slot."""
    functions = dict(inspect.getmembers(tools, inspect.isfunction))
    names = [function for function in functions if function.startswith(_PREFIX[slot])]
    if name not in names:
        suitable = ", ".join(candidate for candidate in names if not _why_unsuitable(candidate))
        raise ToolkitError(f"DEAP has no {slot} operator {name!r}. Choose from: {suitable}.")
    operator: StockOperator = functions[name]
    return operator


def stock_name(operator: StockOperator) -> str:
    """Give the name of one of DEAP's operators, even in a `partial`, and "" for any other."""
    function = getattr(operator, "func", operator)
    name = getattr(function, "__name__", "")
    return name if getattr(tools, name, None) is function else ""


def _why_unsuitable(name: str) -> str:
    return next((reason for reason, names in _UNSUITABLE.items() if name in names), "")


def bind_arguments(
    slot: str, operator: StockOperator, arguments: dict[str, object]
) -> tuple[partial, list[str]]:
    """Bind an operator's arguments, and list those that the genes' bounds must still fill."""
    if reason := _why_unsuitable(stock_name(operator)):
        raise ToolkitError(
            f"DEAP's {stock_name(operator)} {reason}, so it cannot work here, where an individual "
            f"is a fixed number of real genes. Choose another {slot} operator."
        )
    parameters = list(inspect.signature(operator).parameters.values())[_LEADING_ARGUMENTS[slot] :]
    names = [parameter.name for parameter in parameters]
    for key in arguments:
        if key not in names:
            listed = ", ".join(f"{slot}.{name}" for name in names) or "none"
            raise ToolkitError(f"There is no option {slot}.{key}. The operator takes: {listed}.")
    from_bounds = [name for name in _BOUNDS if name in names and name not in arguments]
    required = [
        parameter.name
        for parameter in parameters
        if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
    ]
    missing = [name for name in required if name not in [*arguments, *from_bounds]]
    if missing:
        needed = ", ".join(f"{slot}.{name}=..." for name in missing)
        raise ToolkitError(f"The {slot} operator needs more options: add {needed} to the spec.")
    return partial(operator, **arguments), from_bounds


def with_bounds(operator: StockOperator, names: list[str], lower: Array, upper: Array) -> partial:
    """Fill the arguments `names` from the genes' bounds. The caller clips the children."""
    if stock_name(operator) in _NEED_ORDERS:
        raise ToolkitError(
            f"DEAP's {stock_name(operator)} is for permutations. It needs a Permutation parameter, "
            "and an optimizer that does not code it in bits."
        )
    if len(lower) == 1 and stock_name(operator) in _NEED_TWO_GENES:
        raise ToolkitError(f"DEAP's {stock_name(operator)} needs at least two genes.")
    if stock_name(operator) == "mutUniformInt":
        lower, upper = np.floor(lower).astype(int), np.ceil(upper).astype(int)
    # DEAP divides by each gene's range, which is zero for a fixed gene.
    bounds = {"low": lower.tolist(), "up": (upper + (upper == lower)).tolist()}
    return partial(operator, **{name: bounds[name] for name in names})


def varies_orders(operator: StockOperator, problem: Problem) -> bool:
    """Tell whether one of DEAP's operators is to vary the permutations, or else the other genes."""
    name = stock_name(operator)
    if name in _KEEP_ORDERS:
        return bool(problem.permutations)
    in_orders = sum(places.stop - places.start for places in problem.permutations)
    if name and in_orders == len(problem.lower):
        suitable = ", ".join(other for other in _KEEP_ORDERS if other[:2] == name[:2])
        raise ToolkitError(f"DEAP's {name} would break a permutation. Choose from: {suitable}.")
    return False


def _vary_orders(operator: Variation, parents: Sequence[Array], rng: np.random.Generator) -> Array:
    """Give every family's first child, and then every family's second."""
    if parents[0].shape[1] == 1 or not len(parents[0]):
        return np.concatenate(parents)
    families = zip(*(orders.astype(int).tolist() for orders in parents), strict=True)
    with SeededGlobals(rng):
        children = [operator(*family) for family in families]
    return np.concatenate(np.swapaxes(children, 0, 1))


def _adapt(
    slot: str, operator: StockOperator, arguments: dict[str, object]
) -> Callable[..., Array]:
    """Make an operator on single individuals take a whole population and a generator."""
    operator, from_bounds = bind_arguments(slot, operator, arguments)
    if slot == "select":
        return partial(_select, operator)
    return partial(_vary, operator, from_bounds)


def _select(operator: Selector, costs: Array, count: int, rng: np.random.Generator) -> Array:
    with SeededGlobals(rng):
        return selected_places(operator, costs, count)


def selected_places(operator: Selector, costs: Array, count: int) -> Array:
    """Select `count` places among `costs`, which are in ascending order."""
    if stock_name(operator) == "selNSGA3":
        raise ToolkitError("DEAP's selNSGA3 needs several goals, and eaMuPlusLambda to run it.")
    # Ranks stand in for costs: DEAP's selectors go wrong on values that are zero or undefined.
    places = [_Place(place) for place in range(len(costs))]
    for place, rank in zip(places, len(costs) - np.searchsorted(costs, costs), strict=True):
        place.fitness = _RankFitness((float(rank),))
    return np.resize(np.array(operator(places, count), dtype=int), count)


def _vary(
    operator: Variation,
    from_bounds: list[str],
    *populations: Array,
    lower: Array,
    upper: Array,
    rng: np.random.Generator,
) -> Array:
    operator = with_bounds(operator, from_bounds, lower, upper)
    # Lists, because operators that swap slices lose genes on NumPy's views.
    families = zip(*(population.tolist() for population in populations), strict=True)
    with SeededGlobals(rng):
        varied = [child for family in families for child in operator(*family)]
    clipped = np.clip(np.array(varied, dtype=np.float64), lower, upper)
    dtype = populations[0].dtype
    return np.asarray(clipped if dtype.kind == "f" else clipped.round(), dtype=dtype)


# Options that put an operator in a slot of a DEAP toolbox, as in `mate=cxBlend,mate.alpha=0.5`.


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

    def operator(self, slot: str) -> StockOperator:
        """Find the slot's function. Its name may be the default's, or that of one of DEAP's."""
        operator = getattr(self, slot)
        if not callable(operator):
            default = getattr(type(self), slot)
            is_default = operator == getattr(default, "__name__", None)
            operator = default if is_default else _stock_operator(slot, operator)
        return operator

    def arguments(self, slot: str) -> dict[str, object]:
        prefix = f"{slot}."
        options = self.slot_options
        return {key.removeprefix(prefix): value for key, value in options if key.startswith(prefix)}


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

    def vary(self, slot: str, problem: Problem, *parents: Array, rng: np.random.Generator) -> Array:
        """Mate or mutate. Permutations get the slot's operator if it suits them, or the usual."""
        within = {"lower": problem.lower, "upper": problem.upper, "rng": rng}
        on_genes, on_orders = getattr(self.toolbox, slot), _FOR_ORDERS[slot]
        if not problem.permutations:
            return np.asarray(on_genes(*parents, **within))
        operator, default = self.operator(slot), getattr(type(self), slot)
        if operator is not default and not stock_name(operator):  # the user's own gets all genes
            return problem.snap(np.asarray(on_genes(*parents, **within)))
        is_named = varies_orders(operator, problem)
        if is_named:
            on_genes = getattr(self.configured(**{slot: default}).toolbox, slot)
            on_orders = partial(operator, **self.arguments(slot))
        children = np.asarray(on_genes(*map(np.copy, parents), **within))
        for places in problem.permutations:
            orders = [population[:, places] for population in parents]
            if slot == "mate" or is_named:
                children[:, places] = _vary_orders(on_orders, orders, rng)
            else:  # only the orders that were hit, so that the rate of mutation holds
                is_hit = (children[:, places] != orders[0]).any(axis=1)
                children[is_hit, places] = _vary_orders(on_orders, [orders[0][is_hit]], rng)
        return children

    def _for_arrays(self, slot: str) -> StockOperator:
        operator, given = self.operator(slot), self.arguments(slot)
        accepted = inspect.signature(operator).parameters
        if "rng" not in accepted:
            return _adapt(slot, operator, given)
        if unknown := given.keys() - accepted.keys():
            raise ToolkitError(f"{self.name}: its {slot} operator has no option {unknown.pop()!r}.")
        if "rate" in accepted:
            given.setdefault("rate", self.options()["mutation"])
        return partial(operator, **given)
