"""The cases split by a column or a part of their time, and those that share a climatology."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.models.folds import TimeBlocks
from toolkit.core.text import caseless, listed, words
from toolkit.data.cases import Cases
from toolkit.data.columns import describe, read_column
from toolkit.data.datasets import Dataset
from toolkit.data.files.table import Table
from toolkit.data.options import Texts, several
from toolkit.data.outcomes import Label

MISSING = "(missing)"
FEWEST_FOR_A_CLIMATOLOGY = 10
_MOST_STRATA = 1_000
_FEWEST_BLOCKS = 10
_FEWEST_FIELDS = 5  # for a cell's climatology, which leaves out the field that it forecasts
_SEASONS = ["DJF", "MAM", "JJA", "SON"]
_PARTS_OF_TIME: dict[str, tuple[Callable[[pd.DatetimeIndex], Array], Callable[[int], Label]]] = {
    "month": (lambda times: times.month, int),
    "season": (lambda times: times.month % 12 // 3, _SEASONS.__getitem__),
    "year": (lambda times: times.year, int),
}

_COORDINATES = ({"lon", "long", "lng", "longitude"}, {"lat", "latitude"})
_MOST_DRIFT = 0.1  # of the network's extent: a ship may move, and a month has no one place


@dataclass(frozen=True, eq=False)
class Strata:
    name: str
    labels: list[Label]
    codes: Array
    """Each case's place in `labels`."""
    times: Array | None
    """Each case's time, if a stratum may be cut into blocks of its own."""
    are_stations: bool = False
    places: Mapping[Label, Array] = field(default_factory=dict)
    """Each stratum's longitude and latitude, where they have them."""

    def take(self, rows: Array) -> "Strata":
        times = None if self.times is None else self.times[rows]
        return replace(self, codes=self.codes[rows], times=times)

    def split(self, data: Dataset) -> dict[Label, tuple[Array, Dataset]]:
        """Each stratum's rows, and their data with the groups or blocks of time to resample."""
        strata = {}
        for code, rows in sorted(pd.Series(self.codes).groupby(self.codes).indices.items()):
            part = data.take(rows)
            if part.weights is not None and not part.weights.any():
                continue
            # A month may lie within one or two of the whole table's blocks.
            if self.times is not None and len(np.unique(np.asarray(part.groups))) < _FEWEST_BLOCKS:
                part = replace(part, groups=np.unique(self.times[rows], return_inverse=True)[1])
            strata[self.labels[code]] = rows, part
        return strata


def read_strata(cases: Cases, by: Texts) -> Strata | None:
    """Split the cases by one column or by two, of which either may be a part of the time."""
    given = []
    for text in several(by):
        given += [text] if cases.table.has(text) else text.split(",")
    if not given:
        return None
    if len(given) > 2:
        raise ToolkitError(f"--by takes one or two columns, or month, season or year, not {by!r}.")
    divisions = [_division(cases, text.strip()) for text in given]
    names, division_labels, division_codes = zip(*divisions, strict=True)
    pairs, codes = np.unique(division_codes, axis=1, return_inverse=True)
    labels: list[Label] = [division_labels[0][code] for code in pairs[0]]
    if len(names) == 2:
        seconds = [division_labels[1][code] for code in pairs[1]]
        labels = [f"{first}, {second}" for first, second in zip(labels, seconds, strict=True)]
    if len(labels) > _MOST_STRATA:
        raise ToolkitError(
            f"--by {listed(names)} has {len(labels):,} values, and {_MOST_STRATA:,} is the most. "
            "Give a column of stations or classes, or month, season or year."
        )
    is_blocked = isinstance(cases.data.cv, TimeBlocks) and not cases.selection.groups
    station, places = cases.schema.with_role("station"), station_places(cases, labels, codes)
    are_stations = bool(places) or bool(station and station.name in names)
    times = cases.times if is_blocked else None
    return Strata(" and ".join(names), labels, codes, times, are_stations, places)


def station_places(cases: Cases, labels: Sequence[Label], codes: Array) -> dict[Label, Array]:
    """Give each stratum's longitude and latitude, if the table has them and strata are places."""
    table, columns = cases.table, []
    for spellings in _COORDINATES:
        names = [
            name
            for name in table.distinct_columns
            if spellings & set(words(name)) and table.kind(name) == "number"
        ]
        if not names:
            return {}
        columns.append(read_column(table, describe(table, names[0]))[0][cases.rows])
    coordinates = pd.DataFrame(np.column_stack(columns))
    by_stratum = coordinates.groupby(codes)
    if not by_stratum.std(ddof=0).median().sum() < _MOST_DRIFT * coordinates.std().sum():
        return {}
    return {labels[code]: row.to_numpy() for code, row in by_stratum.median().dropna().iterrows()}


def _division(cases: Cases, by: str) -> tuple[str, list[Label], Array]:
    """Give its name, its labels and each case's. A column comes before a part of the time."""
    table = cases.table
    if caseless(by) in _PARTS_OF_TIME and caseless(by) not in map(caseless, table.columns):
        if cases.times is None:
            raise ToolkitError(
                f"--by {by} needs dates, and {table.name} has no column of them. Name one with "
                "--time, or give --by a column."
            )
        name = caseless(by)
        number, label = _PARTS_OF_TIME[name]
        codes, distinct = pd.factorize(number(pd.DatetimeIndex(cases.times)), sort=True)
        labels = [label(int(part)) for part in distinct]
    else:
        name = table.find(by)
        labels, codes = _of_column(table, name, cases.rows)
    return name, [*labels, MISSING], np.where(codes < 0, len(labels), codes)


def climates(cases: Cases, strata: Strata | None) -> Array:
    """Number the cases by station and stratum, as each of those has a climatology of its own.

    Where rows are too few for one, they share that of a coarser division.
    """
    numbers = cases.data.places.cells if cases.data.places else np.zeros(len(cases.rows), int)
    fewest = _FEWEST_FIELDS if cases.data.places else FEWEST_FOR_A_CLIMATOLOGY
    for codes in (cases.stations, strata and strata.codes):
        if codes is not None:
            finer = pd.MultiIndex.from_arrays([numbers, codes]).factorize()[0]
            is_enough = np.bincount(finer)[finer] >= fewest
            numbers = np.where(is_enough, numbers.max() + 1 + finer, numbers)
    return numbers


def _of_column(table: Table, name: str, rows: Array) -> tuple[list[Label], Array]:
    if table.kind(name) == "duration":
        codes, hours = pd.factorize(table.hours(name)[rows], sort=True)
        return [f"{length:g}h" for length in hours], codes
    return _sort_labels(table.labels(name)[rows])


def _sort_labels(texts: Array) -> tuple[list[Label], Array]:
    """Numbers in their order, unless they are codes such as 01001. Text by its first spelling."""
    codes, spellings = pd.factorize(texts)
    spelled = pd.Series(spellings, dtype="str")
    numbers = pd.to_numeric(spelled, errors="coerce")
    if numbers.notna().all() and not spelled.str.match(r"0\d").any():
        labels = keys = numbers.convert_dtypes()
    else:
        labels, keys = spelled, spelled.map(caseless)
    places = pd.factorize(keys, sort=True)[0]
    return labels.groupby(places).first().tolist(), np.append(places, -1)[codes]
