"""Which rows stay together in folds and resamples: as declared, or as the data shows.

The data is put to one test. Line the rows up, by a column that repeats or as the file has them.
They depend on each other if neighbours' outcomes are more alike than those of rows further apart.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import scipy

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.models.folds import (
    DEFAULT_FOLDS,
    FEWEST_BLOCKS,
    MOST_BLOCKS,
    Splitter,
    TimeBlocks,
    blocks_of_time,
    independent_units,
    time_blocks,
)
from toolkit.core.text import counted, listed
from toolkit.core.threads import using_threads
from toolkit.data.clocks import known_until
from toolkit.data.columns import describe, orders_rows, read_column
from toolkit.data.datasets import Dataset, Doubt
from toolkit.data.files.table import Table
from toolkit.data.identity import on_sphere
from toolkit.data.lags import History
from toolkit.data.schema import Schema
from toolkit.data.selection import Selection
from toolkit.data.times import naive_times

_FEWEST_ROWS, ROWS_TESTED = 60, 100_000
_FAR = 1 / 20  # of the rows
_NOTICEABLE, _STANDARD_ERRORS = 0.1, 4.5
_FEWEST_LEVELS = 20
_YEARS = 1800, 2200
_BLOCK_LENGTH = 5  # times the distance over which outcomes go together
_REGIONS = 2, 3  # bands of latitude, and parts of each
_ONE_PATTERN = 0.25  # of the variance: with more between regions, patterns span several
_NEARLY_ALL = 0.9
_ROUNDING, _CONSTANT, _ALIKE = 1e-12, 0.01, 0.5  # shares of a variance that lie within groups


@dataclass(frozen=True, eq=False)
class Dependence:
    """Groups of rows that were found to go together."""

    groups: Array
    columns: tuple[str, ...] = ()
    """Those that the groups follow. None at all means the order of the file."""


@dataclass(frozen=True)
class _Likeness:
    share: float
    """Of the outcome's variance, that neighbours have in common and distant rows do not."""
    reach: int
    """In rows."""


@using_threads(None)  # BLAS's threads cost more than they save on these sums
def find_dependence(
    columns: pd.DataFrame, y: Array, stations: Array | None = None, groups: Array | None = None
) -> Dependence | None:
    """Find groups among rows that have no known time, or None if they are independent.

    `columns` should include identifiers. What the rows of one of the `stations` share is skill,
    and what those of one of the declared `groups` share is accounted for.
    """
    if len(y) < _FEWEST_ROWS:
        return None
    recurring = [codes for codes in (stations, groups) if codes is not None]
    if (order := _in_time(columns, stations)) is None:
        return _as_lined_up(columns, y, recurring)
    found = _as_lined_up(columns.iloc[order], y[order], [codes[order] for codes in recurring])
    return found and replace(found, groups=found.groups[np.argsort(order)])


def _as_lined_up(
    columns: pd.DataFrame, y: Array, recurring: Collection[Array]
) -> Dependence | None:
    head = columns.iloc[:ROWS_TESTED]
    outcomes = _standardised(y[:ROWS_TESTED], [codes[:ROWS_TESTED] for codes in recurring])
    errors = outcomes
    likenesses: dict[tuple[str, ...], _Likeness] = {}
    for names in _keys(head):
        codes, is_text = _codes(head, names), _is_text(head[names[0]])
        likeness = _within(codes, outcomes) if is_text else _along(codes, outcomes)
        if len(names) == 1 and _are_years(head[names[0]]):  # which never return, however they lie
            if likeness := likeness or _within(codes, _less_trend(codes, outcomes)):
                likenesses[names] = likeness
        elif likeness and _may_pass(codes, outcomes, is_text, head.drop(columns=list(names))):
            likenesses[names] = likeness
        elif is_text and 2 * codes.max() < len(codes):
            errors = _less_means(errors, codes)
    best = max(likenesses, key=lambda names: likenesses[names].share, default=None)
    in_order = None if _is_sorted(y[:ROWS_TESTED]) else _in_file_order(head, errors)
    if best:
        codes = _codes(columns, best)
        size = len(head) / (_codes(head, best).max() + 1)
        if in_order and _take_turns(codes):  # which alone makes rows alike at every turn
            in_order = _in_file_order(head, _less_means(errors, codes[:ROWS_TESTED]))
        if not in_order or in_order.reach <= 2 * max(size, likenesses[best].reach):
            count = _block_count(len(head), likenesses[best].reach)
            lasts = not _is_text(head[best[0]]) and _persists(codes[:ROWS_TESTED], outcomes)
            is_whole = likenesses[best].reach <= 2 * size and not lasts
            return Dependence(codes if is_whole else time_blocks(codes, count), best)
    if in_order:
        return Dependence(_blocks_of_neighbours(columns, _block_count(len(y), in_order.reach)))
    return None


def _in_time(columns: pd.DataFrame, stations: Array | None) -> Array | None:
    """Reorder a file that runs through the years, or any count, for one station after another."""
    for _, column in columns.select_dtypes("number").items():
        steps = np.diff(column)
        if (abs(steps) == 1).mean() > 0.75 and (steps < 0).any() and not column.is_unique:
            are_years = _YEARS[0] <= column.min() and column.max() <= _YEARS[1]
            if are_years or (stations is not None and np.diff(stations)[steps < 0].all()):
                return np.argsort(column.to_numpy(), kind="stable")
    return None


def _share_their_times(times: Array, y: Array, groups: Array) -> bool:
    """Tell whether neighbours in time have like outcomes although they are in different groups."""
    order = np.argsort(times, kind="stable")
    is_pair = groups[order][1:] != groups[order][:-1]
    # Stations' normals may differ by far more than the weather that they share.
    readings = (_standardised(values, [])[order] for values in (y, _less_means(1.0 * y, groups)))
    return is_pair.mean() > _NOTICEABLE and any(
        _is_clear(float((each[1:] * each[:-1])[is_pair].mean()), is_pair.sum()) for each in readings
    )


def _standardised(y: Array, recurring: Collection[Array]) -> Array:
    """The outcomes' ranks with a variance of 1, less what recurs."""
    ranks = pd.Series(y).rank().to_numpy()
    outcomes = (ranks - ranks.mean()) / (ranks.std() or 1.0)
    for codes in recurring:
        outcomes = _less_means(outcomes, codes)
    return np.asarray(outcomes)


def _less_means(values: Array, codes: Array) -> Array:
    return np.asarray(values - pd.Series(values).groupby(codes).transform("mean").to_numpy())


def _keys(columns: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    """The columns that repeat or count, and any set that looks like the parts of a date."""
    parts: dict[str, str] = {}
    for name, column in columns.items():
        distinct = np.unique(column.dropna()) if not _is_text(column) else column.dropna().unique()
        if 2 * len(distinct) <= len(column) or (not _is_text(column) and _is_even(distinct)):
            yield (name,)
        if column.dtype.kind == "f" and len(distinct) and not (distinct % 1).any():
            low, high = distinct[0], distinct[-1]
            if low >= _YEARS[0] and high <= _YEARS[1]:
                parts.setdefault("year", name)
            elif low >= 1 and (high <= 12 or 28 <= high <= 366):
                parts.setdefault("month" if high <= 12 else "day", name)
    if "day" in parts and len(parts) > 1:
        yield tuple(parts[part] for part in ("year", "month", "day") if part in parts)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "fiuM"


def _are_years(column: pd.Series) -> bool:
    """Whether there are enough to hold out, as numbers or as winters such as 2019/20."""
    distinct = pd.Series(column.dropna().unique())
    if len(distinct) < DEFAULT_FOLDS or column.dtype.kind == "M":
        return False
    if _is_text(column):
        return bool(distinct.astype(str).str.fullmatch(r"(18|19|20)\d\d[-/](\d\d){1,2}").all())
    return bool(distinct.between(*_YEARS).all() and not (distinct % 1).any())


def _is_even(distinct: Array) -> bool:
    """Whether the values are mostly one step apart, as times are."""
    steps = np.diff(distinct).astype(float)
    return len(steps) > 1 and np.isclose(steps, np.median(steps), rtol=0.05).mean() > 0.75


def _codes(columns: pd.DataFrame, names: tuple[str, ...]) -> Array:
    """Each row's rank among the distinct values. A missing value is one more."""
    if len(names) == 1 and columns[names[0]].dtype.kind == "f":  # sorting is quicker than hashing
        return np.unique(columns[names[0]].to_numpy(float), return_inverse=True)[1]
    grouped = columns.groupby(list(names), dropna=False, observed=True)
    return np.asarray(grouped.ngroup())


def _within(codes: Array, outcomes: Array) -> _Likeness | None:
    """Text has no order, so this is the correlation among rows of one value."""
    rows, sizes = len(codes), np.bincount(codes)
    if not (1 < len(sizes) < rows and outcomes.var()):
        return None
    share = 1 - _unexplained(outcomes, codes) * (rows - 1) / (rows - len(sizes))
    pairs = rows * (rows / len(sizes) - 1) / 2
    return _Likeness(share, rows // len(sizes)) if _is_clear(share, pairs) else None


def _along(codes: Array, outcomes: Array) -> _Likeness | None:
    """Along a number, a rise or a fall is its effect and no dependence."""
    order = np.argsort(codes + np.random.default_rng(0).random(len(codes)))  # ties at random
    return _likeness(_less_trend(codes, outcomes)[order], 1)


def _persists(codes: Array, outcomes: Array) -> bool:
    """Whether each value is like the next, as days are, by a one-sided test at 5%."""
    means = pd.Series(outcomes).groupby(codes).mean().to_numpy()
    least = max(_NOTICEABLE, 1.645 / math.sqrt(len(means)))
    return bool(means[1:] @ means[:-1] > least * (means @ means))


def _in_file_order(columns: pd.DataFrame, errors: Array) -> _Likeness | None:
    """Where stations take turns, a row's neighbour in time lies several rows on."""
    for _, column in columns.select_dtypes("number").items():
        steps = np.sign(np.diff(column.dropna()))
        if np.count_nonzero(steps) and abs(steps.sum()) >= 0.8 * np.count_nonzero(steps):
            errors = _less_trend(pd.factorize(column.fillna(0), sort=True)[0], errors)
    return _likeness(errors, max(int(_FAR * len(errors) / 3), 1))


def _less_trend(codes: Array, values: Array) -> Array:
    counts = np.bincount(codes)
    means = np.bincount(codes, values) / counts
    fits = [
        scipy.optimize.isotonic_regression(means, weights=counts, increasing=rises).x
        for rises in (True, False)
    ]
    return np.asarray(values - min(fits, key=lambda fit: counts @ (fit - means) ** 2)[codes])


def _likeness(values: Array, longest_lag: int) -> _Likeness | None:
    """From the autocovariance at each lag, less that at a multiple of it which lies far off."""
    rows, values = len(values), values - values.mean()
    if longest_lag == 1 and not _is_clear((values[1:] * values[:-1]).mean(), rows):
        return None  # as for most columns, which are spared the transforms
    spectrum = np.abs(np.fft.rfft(values, 2 * rows)) ** 2
    covariances = np.fft.irfft(spectrum)[:rows] / np.arange(rows, 0, -1)
    lags = np.arange(1, longest_lag + 1)
    far = np.maximum(int(_FAR * rows) // lags, 3) * lags
    shares = covariances[lags] - np.maximum(covariances[far], 0)
    lag, share = lags[shares.argmax()], float(shares.max())
    if not _is_clear(share, rows):
        return None
    faded = covariances[lag : rows // 2 : lag] < 0.2 * covariances[lag]
    return _Likeness(share, int(lag * (faded.argmax() + 1 if faded.any() else len(faded))))


def _is_clear(share: float, pairs: float) -> bool:
    return share > max(_NOTICEABLE, _STANDARD_ERRORS / math.sqrt(pairs))


def _may_pass(codes: Array, outcomes: Array, is_text: bool, others: pd.DataFrame) -> bool:
    """Whether a column's values may pass, as storms do, and not recur, as stations do."""
    levels, rows, unexplained = codes.max() + 1, len(codes), _unexplained(outcomes, codes)
    if levels >= FEWEST_BLOCKS and (unexplained < _CONSTANT or _come_in_runs(codes)):
        return True
    if is_text and _take_turns(codes):
        return False
    if is_text and levels >= DEFAULT_FOLDS and _are_near_copies(others, codes):
        return True
    return bool(levels >= _FEWEST_LEVELS and (levels**2 > rows or (is_text and unexplained < 0.5)))


def _unexplained(values: Array, codes: Array) -> float:
    """The share of the variance that lies within the groups."""
    return float(np.nanvar(_less_means(values, codes)) / np.nanvar(values))


def _waits(codes: Array) -> pd.Series:
    """How many rows pass until each value comes again."""
    return pd.Series(np.arange(len(codes))).groupby(codes).diff().dropna()


def _take_turns(codes: Array) -> bool:
    """Whether the values come round again and again, from the top of the file to its end."""
    waits = _waits(codes)
    return bool(waits.std() < waits.mean() / 2 and waits.mean() > (codes.max() + 1) / 2)


def _come_in_runs(codes: Array) -> bool:
    return bool((_waits(codes) == 1).mean() > _NEARLY_ALL)


def _are_near_copies(columns: pd.DataFrame, codes: Array) -> bool:
    """Whether a group's rows are alike in nearly every measurement, as reports of one storm are."""
    numbers = (column.to_numpy(float) for _, column in columns.select_dtypes("number").items())
    shares = [_unexplained(values, codes) for values in numbers if pd.Series(values).std() > 0]
    varying = [share for share in shares if share > _ROUNDING]  # a district has one latitude too
    return bool(shares and np.quantile(varying or shares, 0.75) < _ALIKE)


def _is_sorted(y: Array) -> bool:
    """Whether the table is sorted by its outcome, in any order of the classes."""
    steps = np.diff(y)
    runs_one_way = (steps >= 0).all() or (steps <= 0).all()
    return bool(runs_one_way or np.count_nonzero(steps) < len(np.unique(y)) < FEWEST_BLOCKS)


def is_tally(y: Array, forecast: Array) -> bool:
    """Tell whether the rows only spell out a table of counts, one cell after another."""
    cells = _codes(pd.DataFrame({"y": y, "forecast": forecast}), ("y", "forecast"))
    return bool(np.count_nonzero(np.diff(cells)) == cells.max() < min(len(y) / 2, MOST_BLOCKS))


def _block_count(rows: int, reach: int) -> int:
    return int(np.clip(rows // (_BLOCK_LENGTH * reach), FEWEST_BLOCKS, MOST_BLOCKS))


def _blocks_of_neighbours(columns: pd.DataFrame, count: int) -> Array:
    """About `count` blocks of like size, which end where the rows change most."""
    jumps = np.zeros(len(columns) - 1)
    for _, column in columns.select_dtypes("number").items():
        jumps += np.nan_to_num(np.minimum(np.abs(np.diff(column)) / (column.std() or 1.0), 1))
    edges = np.linspace(0, len(jumps), 2 * count + 1).astype(int)[1::2]
    cuts = [start + jumps[start:end].argmax() for start, end in pairwise(edges)]
    return np.searchsorted(cuts, np.arange(len(columns)))


_OVERRIDE = "--shuffle overrides this."


def declared_groups(
    table: Table, selection: Selection, schema: Schema, rows: Array, history: History | None
) -> tuple[Array | None, Splitter | None, list[str]]:
    """Group some rows by `--groups` and by their time. Also give the splitter, and notes."""
    groups, notes, time = None, [], schema.with_role("time")
    if selection.groups:
        name = table.find(selection.groups)
        if table.kind(name) == "date":
            values = table.times(name)
        else:  # names may mix numbers and words, and may be too long for a float
            values = pd.Series(table.labels(name), dtype="str").str.casefold().to_numpy(object)
        groups = _ranks(table, [name], values, rows, "group")
        notes.append(f"Rows are kept together in {groups.max() + 1:,} groups by {name!r}.")
    dataset = table.dataset
    has_splitter = dataset and dataset.cv is not None and not orders_rows(selection)
    if dataset and has_splitter and selection.groups == dataset.roles.get("groups"):
        # Its splitter needs the groups' own values, which may be times.
        groups = None if dataset.groups is None else np.asarray(dataset.groups)[rows]
        return groups, dataset.splitter_for(rows), notes
    if not time or selection.shuffle or (history and selection.groups):
        return groups, None, notes
    if schema.delay:
        return *_known_before(table, schema, rows), notes
    if schema.with_role("start") and groups is None:
        blocks, cv = _known_before(table, schema, rows)
    elif history:
        blocks, cv = _in_seconds(history, rows)
    else:
        moments = read_column(table, time)[0]
        if groups is not None and not selection.time and pd.isna(moments[rows]).any():
            return groups, None, notes
        times = _ranks(table, time.made_from, moments, rows, "time (--shuffle ignores time)")
        if groups is not None:
            times = _episodes(times, groups)
            if times.max() + 1 < (DEFAULT_FOLDS if selection.time else FEWEST_BLOCKS):
                return groups, None, notes  # they overlap, which `with_shared_times` deals with
        blocks, cv = blocks_of_time(times), TimeBlocks()
    count = len(np.unique(independent_units(rows, blocks, cv)))
    note = f"Neighbours in time are kept together, in {counted(count, 'block')} of time by "
    note += f"{listed(time.made_from)}."
    if not (selection.time or history):
        note += f" {_OVERRIDE}"
    return blocks, cv, [*notes, note]


def with_shared_times(
    data: Dataset,
    times: Array,
    history: History | None,
    rows: Array,
    is_declared: bool,
    is_sparing: bool,
) -> tuple[Dataset, list[str]]:
    """Hold times out too, where the declared groups overlap in time.

    That costs folds some training rows. So if it `is_sparing`, or the times are few, the time must
    be declared, or the groups must share their outcomes.
    """
    assert data.groups is not None
    if pd.isna(times).any():
        return data, []
    by_day = times.dtype.kind == "M" and not is_declared
    blocks, cv = blocks_of_time(times.astype("datetime64[D]") if by_day else times), TimeBlocks()
    is_free = not is_sparing and blocks.max() + 1 >= FEWEST_BLOCKS
    if not (is_declared or is_free or _share_their_times(times, data.y, data.groups)):
        return data, []
    firsts = _firsts(blocks, data.groups)
    if not blocks.any() or (_lies_within(blocks, data.groups) and not history):
        return data, []
    note = "The groups overlap in time, so blocks of time are held out as well."
    if not (history or is_declared):
        note += f" {_OVERRIDE}"
        if (firsts == blocks).mean() > _NEARLY_ALL:  # as for storms
            return replace(data, groups=firsts, cv=cv), [note]
    if history:
        blocks, cv = _in_seconds(history, rows)
    return replace(data, groups=blocks, cv=cv, crossed=data.groups), [note]


def with_found_groups(
    data: Dataset,
    columns: pd.DataFrame,
    stations: Array | None,
    listed_predictors: Collection[str],
    errors: Collection[Array] = (),
) -> tuple[Dataset, list[str]]:
    """Group rows that have no time as the outcomes and any `errors` show. Also give notes."""
    declared, seen, notes = data.groups, set(), []
    found = (find_dependence(columns, values, stations, declared) for values in (data.y, *errors))
    for dependence in chain(found, _sharing_errors(columns, errors, stations)):
        if dependence and dependence.columns not in seen:
            seen.add(dependence.columns)
            data, added = _with_dependence(data, dependence, listed_predictors)
            notes += added
            if data.crossed is not None:  # intervals span two groupings at most
                break
    return data, notes


def _sharing_errors(
    columns: pd.DataFrame, errors: Collection[Array], stations: Array | None
) -> Iterator[Dependence]:
    """Storms take turns in a file sorted by gauge, and a run of rows may span declared groups."""
    if len(columns) < _FEWEST_ROWS:
        return
    ranks = [_standardised(each, [] if stations is None else [stations]) for each in errors]
    for name in columns:
        if ranks and _is_text(columns[name]):
            codes = _codes(columns, (name,))
            is_many = codes.max() + 1 >= FEWEST_BLOCKS
            may_pass = is_many and (_take_turns(codes) or _come_in_runs(codes))
            if may_pass and any(_within(codes, each) for each in ranks):
                yield Dependence(codes, (name,))


def _regions(places: pd.DataFrame, series: Collection[Array]) -> tuple[Array, float] | None:
    """Part one map's points, if nearest neighbours are alike in any of the series.

    Also give the greatest share of a variance that lies between the regions.
    """
    head = places[:ROWS_TESTED].dropna()
    if len(head) < _FEWEST_ROWS or head.duplicated().mean() > 0.5:
        return None  # where places return, they are stations
    head = head.drop_duplicates()
    points, rows = on_sphere(head.to_numpy().T), head.index.to_numpy()
    nearest = scipy.spatial.KDTree(points).query(points, [2])[1][:, 0]
    ranks = [_standardised(values[rows], []) for values in series]
    if not any(_is_clear((each * each[nearest]).mean(), len(rows)) for each in ranks):
        return None
    regions = pd.Series(0, places.index)
    for name, parts in zip(places, _REGIONS, strict=True):
        shares = places[name].groupby(regions).rank(pct=True, na_option="bottom")
        regions = regions * parts + np.ceil(shares * parts).astype(int)
    codes = pd.factorize(regions)[0]
    return codes, max(1 - _unexplained(each, codes[rows]) for each in ranks if each.any())


def with_regions(
    data: Dataset, places: pd.DataFrame, errors: Collection[Array]
) -> tuple[Dataset, list[str]]:
    """Resample the points of one map by region, if the errors of nearby points are alike."""
    if data.crossed is not None or not (found := _regions(places, errors)):
        return data, []
    (regions, share), note = found, f"Errors are alike at nearby {listed(list(places))}"
    if share > _ONE_PATTERN:
        note += f" over much of the map, which is therefore one case. {_OVERRIDE}"
        return replace(data, groups=np.zeros_like(regions)), [note]
    note += f", so rows are kept together in {regions.max() + 1} regions. {_OVERRIDE}"
    return replace(data, groups=regions, crossed=data.groups), [note]


def with_new_regions(data: Dataset, places: pd.DataFrame) -> Dataset:
    """A model may fill the gaps of one map and know nothing of another, so score it for both."""
    if data.groups is not None or data.doubt or not (found := _regions(places, [data.y])):
        return data
    return replace(data, groups=found[0], doubt=Doubt(None, found[0], known_leads=False))


def _with_dependence(
    data: Dataset, dependence: Dependence, listed_predictors: Collection[str]
) -> tuple[Dataset, list[str]]:
    if doubt := _doubt(data, dependence, listed_predictors):
        return replace(data, groups=None if doubt.known_leads else doubt.groups, doubt=doubt), []
    count, names = dependence.groups.max() + 1, listed(dependence.columns)
    what = f"Rows that are alike in {names}" if names else "Neighbouring rows"
    note = f"{what} have like outcomes, so they are kept together, in {count:,} groups."
    if len(dependence.columns) == 1:
        note += f" If its values return in new rows, as stations do, give --station {names}."
    if data.groups is None:
        return replace(data, groups=dependence.groups), [f"{note} {_OVERRIDE}"]
    if _lies_within(dependence.groups, data.groups):
        return data, []
    if _lies_within(data.groups, dependence.groups):
        groups, crossed = _firsts(dependence.groups, data.groups), None
    else:
        groups, crossed = dependence.groups, data.groups
    return replace(data, groups=groups, crossed=crossed), [f"{note} {_OVERRIDE}"]


def _lies_within(inner: Array, outer: Array) -> bool:
    """Whether nearly all of each inner group is in one outer group."""
    pairs = pd.DataFrame({"inner": inner, "outer": outer}).value_counts()
    return bool(pairs.groupby("inner").max().sum() > _NEARLY_ALL * len(inner))


def _doubt(
    data: Dataset, dependence: Dependence, listed_predictors: Collection[str]
) -> Doubt | None:
    """Rows that are near copies, or have one outcome, are one case: that leaves no doubt."""
    predictors = pd.DataFrame(data.X)
    if data.groups is not None or len(dependence.columns) != 1:
        return None
    (name,) = dependence.columns
    if name not in predictors or not _is_text(predictors[name]):
        return None
    codes = _codes(predictors, dependence.columns)
    if name in listed_predictors:
        return Doubt(name, codes, known_leads=True)
    if _are_years(predictors[name]):
        return None
    if _unexplained(1.0 * data.y, codes) < _CONSTANT or _are_near_copies(predictors, codes):
        return None
    return Doubt(name, codes, known_leads=not _come_in_runs(codes))


def other_columns(table: Table, taken: Collection[str], rows: Array) -> dict[str, object]:
    """Read the columns that are not used. A storm's name still tells which rows are one storm."""
    columns: dict[str, object] = {}
    for name in table.distinct_columns:
        with suppress(ToolkitError):
            if name not in taken and table.kind(name) in ("number", "category", "identifier"):
                columns[name] = read_column(table, describe(table, name))[0][rows]
    return columns


def _firsts(values: Array, groups: Array) -> Array:
    return np.asarray(pd.Series(values).groupby(groups).transform("min"))


def _known_before(table: Table, schema: Schema, rows: Array) -> tuple[Array, TimeBlocks]:
    """Valid times, and a gap that keeps out whatever a held-out row could not yet have known."""
    time = schema.with_role("time")
    assert time
    moments = naive_times(table, time)
    _ranks(table, time.made_from, moments, rows, "time")
    waits = (moments - known_until(table, schema))[rows] / np.timedelta64(1, "s")
    gap = max(int(np.nanmax(waits, initial=0)) - 1, 0)  # as a row that old is known
    return moments[rows].astype("datetime64[s]").astype(np.int64), TimeBlocks(gap=gap)


def _in_seconds(history: History, rows: Array) -> tuple[Array, TimeBlocks]:
    """Times from which a gap as long as the lead can be measured."""
    return history.times[rows].astype("datetime64[s]").astype(np.int64), TimeBlocks(gap=history.gap)


def _ranks(table: Table, names: list[str], values: Array, rows: Array, role: str) -> Array:
    """From 0, for rows that must all have a value."""
    ranks: Array = pd.factorize(values[rows], sort=True)[0]
    if (ranks < 0).any():
        row = table.row_number(rows[ranks.argmin()])
        raise ToolkitError(
            f"{table.name}, row {row}, column {listed(names)}: the row has no {role}."
        )
    return ranks


def _episodes(times: Array, groups: Array) -> Array:
    """Ranks of the stretches of time that no group straddles."""
    extent = pd.Series(times).groupby(groups).agg(["min", "max"]).sort_values("min")
    begins = extent["min"] > extent["max"].cummax().shift(fill_value=-1)
    return np.asarray((begins.cumsum() - 1).sort_index().to_numpy()[groups])
