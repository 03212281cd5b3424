"""How a training table was read, so that a model reads new tables in the same way."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.ahead import Ahead
from toolkit.cases.codes import (
    Extent,
    code_shaped,
    find_codes,
    find_new_codes,
    note_codes,
    uncoded_columns,
    without_codes,
    written,
)
from toolkit.cases.history import History
from toolkit.cases.predictors import Predictors, as_frame, note_gaps
from toolkit.cases.selection import listed
from toolkit.cases.times import read_timeline
from toolkit.errors import ToolkitError
from toolkit.preprocessing.calendars import Calendar
from toolkit.preprocessing.encoding import Category, Encoder, Raw
from toolkit.preprocessing.ensembles import member_names
from toolkit.tables import ReadOptions, Source, Table, read_new_rows
from toolkit.tables.contents import as_number
from toolkit.text import caseless


@dataclass(frozen=True)
class Reading:
    """What a model keeps, as JSON, in `provenance_["reading"]`."""

    missing: list[str] = field(default_factory=list)
    read_as: dict[str, float] = field(default_factory=dict)
    codes: dict[str, list[float]] = field(default_factory=dict)
    """For each column, the numbers that meant missing."""
    numbers: dict[str, list[float]] = field(default_factory=dict)
    """For each column, the numbers that look like codes and were not."""
    never_coded: list[str] = field(default_factory=list)
    """The columns that `--not-missing` named."""
    saved_as: dict[str, Any] = field(default_factory=dict)
    """Options that describe the one file, and settle only what a new one leaves in doubt."""
    date_orders: dict[str, str] = field(default_factory=dict)
    """For each column of dates such as 03/04/2024, "dmy" or "mdy"."""
    spelled: dict[str, dict[str, str]] = field(default_factory=dict)
    """For a date that several columns spell, the column of each part."""
    ahead: dict[str, Any] | None = None
    """The fields of `Ahead`, for a model with a lead or lags."""

    def columns_of(self, name: str) -> list[str]:
        """The columns of a table that a predictor is made from."""
        return list(self.spelled[name].values()) if name in self.spelled else [name]

    def times(self, table: Table, name: str) -> Array:
        columns = self.spelled.get(name, {"date": name})
        return read_timeline(table, columns, self.date_orders.get(name)).times

    def options(self, given: ReadOptions) -> ReadOptions:
        """The options given now, and those from training that they do not contradict."""
        overridden = {*given.replacements(), *map(str.lower, given.missing)}
        read_as = [f"{word}={n!r}" for word, n in self.read_as.items() if word not in overridden]
        kept = list(map(as_number, given.not_missing))
        missing = [word for word in self.missing if as_number(word) not in np.array(kept)]
        return replace(
            given, missing=(*missing, *given.missing), read_as=(*read_as, *given.read_as)
        )


def record_reading(table: Table, predictors: Predictors) -> dict[str, Any]:
    told, (sep, decimal) = table.options, table.dialect
    kept = [number for number in map(as_number, told.not_missing) if np.isfinite(number)]
    real = {
        name: sorted({*kept, *code_shaped(predictors.frame[name].to_numpy())})
        for name in predictors.codes
        if name in predictors.frame
    }
    dates = [name for name in predictors.frame.select_dtypes("datetime") if name in table.columns]
    reading = Reading(
        missing=list(told.missing),
        read_as=told.replacements(),
        codes={name: list(codes) for name, codes in predictors.codes.items() if codes},
        numbers={name: numbers for name, numbers in real.items() if numbers},
        never_coded=uncoded_columns(table),
        saved_as={"sep": sep, "decimal": decimal}
        | {key: getattr(told, key) for key in ("encoding", "sheet", "header")},
        date_orders={name: order for name in dates if (order := table.date_order(name))},
        spelled=predictors.spelled,
        ahead=asdict(predictors.history.ahead) if predictors.history else None,
    )
    return asdict(reading)


def read_predictors(
    estimator: Any, source: Source, options: ReadOptions | None = None
) -> tuple[Table, Predictors]:
    """Every row of a new table, and the columns that a fitted model reads, found by name."""
    stored = getattr(estimator, "provenance_", {}).get("reading")
    members = member_names(estimator.encoding_)
    reading = _checked(stored or {})
    ahead = Ahead(**reading.ahead) if reading.ahead else None
    used = _of_columns([encoder for encoder in estimator.encoding_ if _is_used(encoder)], ahead)
    names = [name for encoder in used for name in reading.columns_of(encoder.name)]
    names = [name for name in names if name not in members]
    names += ahead.keys if ahead else []
    earlier = ReadOptions(**reading.saved_as)
    table = read_new_rows(
        source, reading.options(options or ReadOptions()), earlier, names, members
    )
    columns, codes, notes = {}, {}, []
    for encoder in used:
        name = encoder.name
        if name in members and not table.has(name):
            columns[name] = np.full(len(table), np.nan)
            continue
        if isinstance(encoder, Calendar):
            columns[name] = reading.times(table, name)
            continue
        if isinstance(encoder, Category):
            columns[name] = _labels(table, encoder)
            if unseen := encoder.unseen(pd.Series(columns[name])):
                notes.append(f"The model has not learned {listed(unseen)} in {name!r}.")
            continue
        assert isinstance(encoder, Raw)
        # A model that has no record of its reading was given float32 numbers as they are stored.
        values = _numbers(table, name, as_written=bool(stored))
        found = _codes(values, encoder, reading)
        columns[name], codes[name] = without_codes(table, name, values, found)
        if not stored and not np.isfinite(encoder.low):
            notes += _note_possible_codes(name, values)
    frame = as_frame(table, columns, np.arange(len(table)))
    notes = [*table.notes, *note_codes(codes), *note_gaps(frame, members), *notes]
    history = History.read(table, ahead) if ahead else None
    if history:
        frame = as_frame(table, columns | history.lagged_columns(columns), np.arange(len(table)))
    frame = frame.reindex(columns=[encoder.name for encoder in estimator.encoding_])
    return table, Predictors(frame, codes, notes, history=history)


def _of_columns(encoders: list[Encoder], ahead: Ahead | None) -> list[Encoder]:
    """An encoder for each column that must be read. A lag's stands in for its column's."""
    lagged = ahead.lagged if ahead else {}
    found = {each.name: each for each in encoders if each.name not in lagged}
    for each in encoders:
        if lag := lagged.get(each.name):
            stand_in = Raw(lag.column) if lag.is_change else replace(each, name=lag.column)
            found.setdefault(lag.column, stand_in)
    return list(found.values())


def _is_used(encoder: Encoder) -> bool:
    """A new table need not have a date from which nothing was taken."""
    return bool(encoder.features) or not isinstance(encoder, Calendar | Category)


def _checked(stored: Mapping[str, Any]) -> Reading:
    try:
        reading = Reading(**stored)
        reading.options(ReadOptions(**reading.saved_as))
        for numbers in (*reading.codes.values(), *reading.numbers.values()):
            list(map(float, numbers))
        list(
            map(str.lower, [*reading.missing, *reading.never_coded, *reading.date_orders.values()])
        )
        list(
            map(str.lower, [name for date in reading.spelled for name in reading.columns_of(date)])
        )
        if reading.ahead:
            ahead = Ahead(**reading.ahead)
            list(map(str.lower, [ahead.target, *ahead.keys, *ahead.lagged]))
            float(ahead.step)
    except (AttributeError, TypeError, ValueError) as error:
        raise ToolkitError(f"The model's record of its table is damaged: {error}.") from error
    return reading


def _labels(table: Table, encoder: Category) -> pd.Categorical:
    labels = pd.Categorical(table.labels(encoder.name))
    # The reader takes single quotes off, and a model may have learned its levels with them on.
    quoted = {level[1:-1]: level for level in encoder.levels if level[:1] == level[-1:] == "'"}
    if not quoted:
        return labels
    return pd.Categorical(labels.map(lambda each: quoted.get(caseless(each), each), "ignore"))


def _numbers(table: Table, name: str, as_written: bool) -> Array:
    if table.kind(name) == "category":
        words = pd.Series(table.labels(name), dtype="str").str.lower()
        if words.dropna().isin(["true", "false"]).all():  # a data frame's booleans are numbers
            return np.asarray(words.map({"true": 1.0, "false": 0.0}), dtype=np.float64)
    return table.numbers(name, as_written)


def _codes(values: Array, encoder: Raw, reading: Reading) -> list[float]:
    if encoder.name in reading.never_coded:
        return []
    real = reading.numbers.get(encoder.name, [])
    new = find_new_codes(values, Extent(encoder.low, encoder.high))
    return [*reading.codes.get(encoder.name, []), *(code for code in new if code not in real)]


def _note_possible_codes(name: str, values: Array) -> list[str]:
    return [
        f"{name!r} holds {code}, read as a number. If it means missing, give --missing {code}."
        for code in map(written, find_codes(values))
    ]
