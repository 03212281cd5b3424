"""From a function's keywords to the cases, and to the kind of target that they have."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from importlib import import_module
from typing import Any

from toolkit.cases.assembly import Cases
from toolkit.cases.selection import Selection
from toolkit.core.constraints import parse_constraints
from toolkit.core.fitness import Fitness, as_fitness
from toolkit.core.objective import Objective
from toolkit.errors import ToolkitError
from toolkit.tables import ReadOptions, Table, read_table
from toolkit.targets.events import EVENT
from toolkit.targets.numbers import NUMBER
from toolkit.verification.forecasts import Request
from toolkit.verification.kinds.kind import Kind

Texts = str | Sequence[str] | None
"""An option that may be repeated."""


def several(given: Any) -> tuple[str, ...]:
    """One value or many, as the command line would pass them."""
    if given is None:
        return ()
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if is_many else [given]))


def open_table(source: Any, options: dict[str, Any]) -> tuple[Table, Selection]:
    """`options` are the fields of `Selection` and `ReadOptions`."""
    known = [each.name for bundle in (Selection, ReadOptions) for each in fields(bundle)]
    if unknown := [key for key in options if key not in known]:
        raise ToolkitError(f"There is no option {unknown[0]!r}.")
    selection, reading = _bundled(Selection, options), _bundled(ReadOptions, options)
    return read_table(source, reading), selection


def _bundled(bundle: Any, options: dict[str, Any]) -> Any:
    given = {each.name: each for each in fields(bundle) if options.get(each.name) is not None}
    return bundle(
        **{
            name: several(options[name]) if field.default == () else options[name]
            for name, field in given.items()
        }
    )


def open_kind(
    read: Callable[[Table, Selection, bool | None, Sequence[str]], Cases],
    table: Table,
    selection: Selection,
    asked: Sequence[Request],
    fitness: Any,
    require: Texts,
) -> Kind:
    """Without a `fitness`, the observations decide what kind of target they are."""
    columns = [request.column for request in asked]
    if fitness is None:
        cases = read(table, selection, None, columns)
        score = as_fitness((EVENT if cases.event else NUMBER).default_fitness)
    else:
        score = as_fitness(fitness)
        cases = read(table, selection, _kind_of(score).reads_events, columns)
    # Not `Objective.of`: a score that cannot be optimised alone can still be verified.
    constraints = parse_constraints(several(require), score.target)
    return _kind_of(score)(table, selection, cases, Objective(score, constraints))


def _kind_of(fitness: Fitness) -> type[Kind]:
    kind: type[Kind] = import_module(f"toolkit.verification.kinds.{fitness.target.name}").KIND
    return kind
