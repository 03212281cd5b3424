"""A recipe's data: a registered data set, or a user's file."""

from dataclasses import replace
from pathlib import Path

from toolkit.cases.predictors import with_predictors
from toolkit.cases.reading import read_observations
from toolkit.errors import ToolkitError
from toolkit.model_selection.dataset import Dataset, load_dataset
from toolkit.registry.catalogue import catalogue
from toolkit.schema.selection import Selection
from toolkit.schema.times import from_parts
from toolkit.tables import ReadOptions, Table, read_table
from toolkit.targets.base import Target
from toolkit.targets.binary.target import Event
from toolkit.targets.continuous import Number
from toolkit.targets.multiclass.labels import Labels
from toolkit.targets.multiclass.target import Categories
from toolkit.text import listed

_PLURALS = {Event.name: "events", Categories.name: "classes", Number.name: "numbers"}


def open_data(
    source: str,
    selection: Selection,
    reading: ReadOptions,
    *,
    events: bool,
    seed: int,
    classes: bool = False,
) -> tuple[Dataset, list[str]]:
    """Open a registered data set or, given a target, a file.

    Parameters
    ----------
    source : str
        A data set's name or a file's path.
    selection, reading : Selection, ReadOptions
        As `table_options` passes them.
    events : bool
        Whether the target must be an event, and not a number.
    seed : int
        For a simulated data set.
    classes : bool
        Whether three or more classes will do too.

    Returns
    -------
    data : Dataset
    notes : list of str
        What to tell the user about it.
    """
    usual = Event() if events else Number()
    kinds = [usual.name, *([Categories.name] if classes else [])]
    looks_like_a_file = selection.target or Path(source).suffix or Path(source).is_file()
    if source not in catalogue.entries("dataset") and looks_like_a_file:
        table = read_table(source, reading)
        selection, notes = _measurements_only(table, selection)
        kind = Categories() if classes and selection.classes is not None else usual
        cases = with_predictors(read_observations(table, selection, kind.default_fitness))
        data, target, notes = cases.data, cases.target, cases.notes + notes
        if isinstance(target, Categories):
            data = replace(data, classes=target.class_labels, ordered=target.ordered)
    else:
        data = load_dataset(source, seed)
        if selection != Selection() and not selection.target:
            raise ToolkitError(
                f"Options that choose columns are for files, and {source} is built in."
            )
        target, notes = target_of(data), [_summary(data)]
    if target.name not in kinds:
        needed = " or ".join(_PLURALS[kind] for kind in kinds)
        advice = " Name the event with --event." if events and data.classes else ""
        raise ToolkitError(
            f"This needs a target of {needed}, and {source} has {_PLURALS[target.name]}.{advice}"
        )
    return data, notes


def target_of(data: Dataset) -> Target:
    """Give a data set's kind of target, whose `score` binds a score to any classes.

    Parameters
    ----------
    data : Dataset

    Returns
    -------
    Target
    """
    if data.classes:
        return Categories(Labels(tuple(data.classes), data.ordered))
    return Event() if data.is_event else Number()


def _summary(data: Dataset) -> str:
    rate = f", {data.y.sum():,.0f} events ({data.y.mean():.1%})" if data.is_event else ""
    label = " (simulated)" if data.simulated else ""
    return f"{data.name}{label}: {len(data.y):,} rows{rate}. {' '.join(data.description.split())}"


def _measurements_only(table: Table, selection: Selection) -> tuple[Selection, list[str]]:
    """A recipe follows its paper, which learns from no date or identifier unless told to."""
    if selection.predictors or selection.lead is not None or selection.lags:
        return selection, []
    names = [n for n in table.distinct_columns if table.kind(n) in ("date", "identifier")]
    if time := from_parts(table):
        names.append(time.parts["year"])  # which takes the whole date out
    notes = [f"Left out as dates or identifiers: {listed(names)}."] if names else []
    return replace(selection, drop=(*selection.drop, *names)), notes
