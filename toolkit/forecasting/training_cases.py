"""The data that a recipe trains on: a file's cases, or a registered data set."""

from dataclasses import replace
from pathlib import Path

from toolkit.core.errors import ToolkitError
from toolkit.data.cases import read_observations
from toolkit.data.datasets import Dataset, load_dataset
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import names_dataset, read_table
from toolkit.data.selection import Selection
from toolkit.data.training_data import measurements_only
from toolkit.forecasting.cross_validation import with_predictors
from toolkit.forecasting.folds import target_of
from toolkit.targets.classes import Categories
from toolkit.targets.event import Event
from toolkit.targets.target import Number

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
    kinds = [usual.name, Categories.name] if classes else [usual.name]
    looks_like_a_file = selection.target or Path(source).suffix or Path(source).is_file()
    if looks_like_a_file and not names_dataset(source):
        table = read_table(source, reading)
        selection, notes = measurements_only(table, selection)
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


def _summary(data: Dataset) -> str:
    rate = f", {data.y.sum():,.0f} events ({data.y.mean():.1%})" if data.is_event else ""
    label = " (simulated)" if data.simulated else ""
    return f"{data.name}{label}: {len(data.y):,} rows{rate}. {' '.join(data.description.split())}"
