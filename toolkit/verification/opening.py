"""From a function's keywords to the cases, and to the kind of target that they have."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from importlib import import_module
from typing import Any

import pandas as pd

from toolkit.cases.assembly import Cases
from toolkit.cases.events import Outcomes
from toolkit.cases.observations import Kinds
from toolkit.cases.selection import Selection
from toolkit.errors import ToolkitError
from toolkit.metrics.fitness import Fitness, as_fitness
from toolkit.metrics.objective import Objective
from toolkit.metrics.requirements import parse_constraints
from toolkit.tables import ReadOptions, Table, read_table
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


def parsed_options(options: dict[str, Any]) -> tuple[Selection, ReadOptions]:
    """`options` are the fields of `Selection` and `ReadOptions`."""
    known = [each.name for bundle in (Selection, ReadOptions) for each in fields(bundle)]
    if unknown := [key for key in options if key not in known]:
        raise ToolkitError(f"There is no option {unknown[0]!r}.")
    return _bundled(Selection, options), _bundled(ReadOptions, options)


def open_table(source: Any, options: dict[str, Any]) -> tuple[Table, Selection]:
    selection, reading = parsed_options(options)
    if selection.event is None and selection.classes is None:
        selection = replace(selection, classes=_declared_order(source, selection.target))
    return read_table(source, reading), selection


def _declared_order(source: Any, target: str | None) -> list[str] | None:
    """The words of a data frame's ordered categorical, which need no `classes`."""
    dtype = source.dtypes.get(target) if isinstance(source, pd.DataFrame) else None
    if not (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered):
        return None
    labels = list(map(str, dtype.categories))
    return labels if len(labels) > 2 and dtype.categories.dtype.kind == "O" else None


def _bundled(bundle: Any, options: dict[str, Any]) -> Any:
    given = {each.name: each for each in fields(bundle) if options.get(each.name) is not None}
    return bundle(
        **{
            name: several(options[name]) if field.default == () else options[name]
            for name, field in given.items()
        }
    )


def open_kind(
    read: Callable[[Table, Selection, Kinds, Sequence[str | Outcomes]], Cases],
    table: Table,
    selection: Selection,
    asked: Sequence[Request],
    fitness: Any,
    require: Texts,
) -> Kind:
    """Without a `fitness`, the observations decide what kind of target they are."""
    score = None if fitness is None else as_fitness(fitness)
    needed = (Kind if score is None else _kind_of(score)).needed
    columns = [column for request in asked for column in needed(table, request)]
    kinds = None if score is None else _kind_of(score).observations
    cases = read(table, selection, kinds, columns)
    if score is None or score.target.name in (kinds or ()):
        target = cases.observations.target
        score = target.score(score or target.default_fitness)
    kind = _kind_of(score)
    for request in asked:
        if request.more_columns and not kind.reads_several_columns:
            raise ToolkitError(
                f"{request.name!r} is several columns, which is for the probabilities of three or "
                "more classes, or for a range. Give one column, name the classes with --classes, "
                "or give --fitness crps."
            )
    # Not `Objective.of`: a score that cannot be optimised alone can still be verified.
    constraints = parse_constraints(several(require), score.target)
    return kind(table, selection, cases, Objective(score, constraints))


def _kind_of(fitness: Fitness) -> type[Kind]:
    kind: type[Kind] = import_module(f"toolkit.verification.kinds.{fitness.target.name}").KIND
    return kind
