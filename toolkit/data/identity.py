"""What identifies a value, in a table or a grid alike, and the join of variables by that.

A variable's keys are a frame with a row for each of its rows or fields. Its columns are those of
the roles below that the variable has, and any others, such as a level. Times are naive, in UTC.
Work the keys out from the variable's own coordinates, `complete` them, set members side by side
with `spread`, and then `join` the variables that are in use.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import counted, listed, split_rule

START, LEAD, VALID, PLACE, MEMBER = "start", "lead", "valid", "place", "member"
BEGIN, END = "period start", "period end"
"""Of the valid period, where it has a length. `VALID` is then only a stamp, anywhere in it."""
TIMES = (START, LEAD, VALID)
NAMES = {
    MEMBER: [
        "realization",
        "member",
        "members",
        "ensemble_member",
        "ensemble",
        "ens",
        "number",
        "member_id",
    ],
    START: ["forecast_reference_time", "init", "init_time", "start", "start_time", "reftime"],
    LEAD: ["forecast_period", "lead", "lead_time", "leadtime", "step", "prediction_timedelta"],
    VALID: ["time", "valid_time", "date", "times", "xtime"],
    PLACE: ["platform_id", "station_id", "wmo_id", "station", "stations", "site", "station_name"],
    "latitude": ["latitude", "lat", "xlat", "nav_lat"],
    "longitude": ["longitude", "lon", "long", "lng", "xlong", "nav_lon"],
}
"""Each role's CF standard name, and then the names that are customary for it."""
LEVELS = {"level", "lev", "plev", "pressure_level", "isobaricinhpa"}
FORECAST_MONTH = "forecastMonth"
"""The lead of ECMWF's and C3S's seasonal forecasts, in which the month of the start is 1."""
MAX_MEMBERS = 1_000
ABSENT = -1
"""The position of a value that a variable lacks."""
EARTH_KM = 6_371
LIKE_PERIODS = 1.4
"""The ratio of the longest to the shortest. Months and dekads vary by less."""

_MUCH_NEARER = 3
_MONTHS_IN = {"month": 1, "season": 3, "year": 12}
_DAYS_A_MONTH = 30
_DAY, _MONTH = pd.Timedelta(days=1), pd.Timedelta(days=28)
_SUMMARY = re.compile(
    r"(?i)(ens(emble)?|ge)?[\W_]*(mean|avg|average|median|spr(ead)?|sd|std(dev)?|m(in|ax)(imum)?)"
)
_WORDS = {START: "start times", LEAD: "leads", VALID: "valid times", BEGIN: "periods"}


@dataclass(frozen=True)
class InUse:
    """The columns that a command reads, as the user or a saved model names them."""

    observed: str | None = None
    forecasts: Sequence[str] = ()
    """Those that are scored against the observed. Each may be a list, a pattern or a rule."""
    others: Sequence[str] = ()
    takes_rest: bool = False
    """Whether all the rest is read too, but for the `dropped`."""
    dropped: Sequence[str] = ()
    optional: Sequence[str] = ()
    """Those that may be absent, wholly or at some times."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Those in which a model learned its columns."""
    time: str | None = None
    station: str | None = None
    delay: str | None = None
    is_learned: bool = False
    """Whether a model reads them, so that only `units` says what to convert to."""

    @property
    def terms(self) -> list[str]:
        return terms_of([self.observed or "", *self.forecasts, *self.others])


def terms_of(texts: Iterable[str]) -> list[str]:
    """Take the names and patterns out of lists, rules and quantiles such as 'low@0.1'."""
    parts = [part for text in texts for part in text.split(",")]
    return [split_rule(part)[0].partition("@")[0].strip() for part in parts if part.strip()]


EVERYTHING = InUse(takes_rest=True)


@dataclass(frozen=True, eq=False)
class Identity:
    """The keys of one variable of one source."""

    variable: str
    source: str
    keys: pd.DataFrame
    is_observed: bool = False
    """An observation is of its valid time, whatever run it came with."""
    is_optional: bool = False
    """Whether a case stays when this variable lacks it."""
    has_days: bool = False
    """Whether its times are written as dates, and not as midnights."""
    statistic: str | None = None
    """What it says that its values are of their periods, such as the mean."""

    def __str__(self) -> str:
        return f"{self.variable!r} in {self.source}"


@dataclass(frozen=True, eq=False)
class Joined:
    """The cases that several variables share, in the order of the leader's."""

    keys: pd.DataFrame
    positions: list[Array]
    """For each variable, each case's position among its keys, or `ABSENT`."""
    leader: int
    """The variable with the most leads, as its rows are the forecasts."""
    notes: list[str]


def complete(
    keys: pd.DataFrame, unit: str | None = None, width: float = 0, first: int = 0
) -> pd.DataFrame:
    """Add the third of start, lead and valid time, where two are given.

    Parameters
    ----------
    keys : DataFrame
    unit : str, optional
        Of leads that are plain numbers, such as "hours". A lead in months, seasons or years stays
        a number, and covers that part of the calendar.
    width : float
        The length of the period around each lead, in `unit`.
    first : int
        The lead that the start's own month has.
    """
    keys, unit, months = keys.copy(), (unit or "").lower(), months_in(unit)
    if unit and not months and LEAD in keys and keys[LEAD].dtype.kind in "iuf":
        try:
            keys[LEAD] = keys[LEAD].astype(float) * pd.Timedelta(f"1{unit}").as_unit("ns")
        except (OverflowError, pd.errors.OutOfBoundsTimedelta) as error:
            raise ToolkitError(
                f"A lead of {keys[LEAD].abs().max():g} is too long to be in {unit}. Write the "
                "leads with their unit, as in 24h, and not as HHMMSS."
            ) from error
    if LEAD in keys and keys[LEAD].dtype.kind == "m":
        keys[LEAD] = keys[LEAD].dt.round("s").dt.as_unit("us")
    given = {role for role in TIMES if role in keys and keys[role].dtype.kind in "mM"}
    if months and LEAD in keys and given == {START}:
        return keys.assign(**_in_months(keys[START], keys[LEAD] - first, months, width))
    if given == {START, LEAD}:
        keys[VALID] = keys[START] + keys[LEAD]
    elif given == {LEAD, VALID} and START not in keys:
        keys[START] = keys[VALID] - keys[LEAD]
    elif given == {START, VALID} and LEAD not in keys:
        keys[LEAD] = (keys[VALID] - keys[START]).dt.round("s")
    if width and unit and not months and len(given) > 1:
        half = width / 2 * pd.Timedelta(f"1{unit}").as_unit("us")
        keys[BEGIN], keys[END] = keys[VALID] - half, keys[VALID] + half
    return keys


def first_lead(name: object) -> int:
    return int(str(name).lower() == FORECAST_MONTH.lower())


def months_in(unit: str | None) -> int | None:
    """Give the months in a unit of the calendar, which has no fixed length."""
    return _MONTHS_IN.get((unit or "").lower().removesuffix("s"))


def _in_months(starts: pd.Series, leads: pd.Series, months: int, width: float) -> dict[str, Array]:
    times, lengths = starts.to_numpy(), leads.to_numpy(float)
    first = lengths - width / 2 if width else np.floor(lengths)
    origins = times.astype("datetime64[Y]" if months == 12 else "datetime64[M]").astype(times.dtype)
    return {
        VALID: _months_later(times, lengths * months),
        BEGIN: _months_later(origins, first * months),
        END: _months_later(origins, (first + (width or 1)) * months),
    }


def _months_later(times: Array, months: Array) -> Array:
    firsts = times.astype("datetime64[M]")
    shifted = firsts + np.floor(months).astype("timedelta64[M]")
    days = np.round(months % 1 * _DAYS_A_MONTH).astype("timedelta64[D]")
    return np.asarray(shifted + (times - firsts) + days)


def names_within(file: str, names: Iterable[str]) -> dict[str, str]:
    """Give `rain` for `gfs.rain` if the file's name or folder says gfs.

    Of several sources that it says, the last counts: `gfs_mos.csv` is of `mos`, and not of `gfs`.
    """
    path, claims = Path(file), {}
    for name in names:
        source, _, column = name.rpartition(".")
        word = re.search(rf"(?<![^\W\d_]){re.escape(source)}(?![^\W\d_])", path.stem)
        if source and (word or source == path.parent.name):
            claims[name] = word.end() if word else 0, len(source), column
    last = {claim[-1]: name for name, claim in sorted(claims.items(), key=lambda item: item[1])}
    return {name: column for column, name in last.items()}


def units_within(file: str, units: Mapping[str, str], in_use: InUse) -> dict[str, str]:
    """Add the units that were given for one source, by the names that they have in its file."""
    scored = names_within(file, in_use.terms)
    own = names_within(file, [name for name in units if name in scored or name not in in_use.terms])
    return {**units, **{column: units[name] for name, column in own.items()}}


def place_labels(identifiers: Array | pd.Series) -> Array:
    """Spell stations' identifiers one way, so that 3772, 3772.0 and "03772 " are one station."""
    codes, distinct = pd.factorize(identifiers)
    texts = [
        name.decode(errors="replace") if isinstance(name, bytes) else name for name in distinct
    ]
    labels = pd.Series(texts, dtype="str").str.strip().str.casefold()
    labels = labels.str.replace(r"^0*(\d+?)(\.0)?$", r"\1", regex=True)
    return np.array([*labels, None], object)[codes]


def levels_differ(levels: Collection[str]) -> bool:
    """A level without its unit agrees with the same number in any."""
    return len({s for s in levels if not any(o.startswith(f"{s} ") for o in levels)}) > 1


def refuse_misplaced(first: pd.DataFrame, second: pd.DataFrame, sources: str) -> None:
    """Refuse identifiers that the coordinates contradict, as when each file numbers its own rows.

    Each frame has a latitude and a longitude for each identifier. A forecast may state those of a
    station's cell, so a station is misplaced only if each side has a much nearer one in the other.
    """
    sides = [side.astype(float).dropna() for side in (first, second)]
    shared = sides[0].index.intersection(sides[1].index)
    if len(shared) < 2:
        return
    ours, theirs = (on_sphere(side.loc[shared].to_numpy().T) for side in sides)
    apart = np.linalg.norm(ours - theirs, axis=1)
    nearest = [
        scipy.spatial.KDTree(on_sphere(side.to_numpy().T)).query(points)[0]
        for side, points in zip(sides, (theirs, ours), strict=True)
    ]
    misplaced = shared[apart > _MUCH_NEARER * np.maximum(*nearest) + 1 / EARTH_KM]
    if len(misplaced) > 1:  # one alone is a slip, or has moved
        raise ToolkitError(
            f"In {sources}, the stations {listed(misplaced)} lie where others do in the other "
            "file. If the identifiers are wrong, remove them, and stations meet by latitude and "
            "longitude. If they are right, remove the coordinates from one file."
        )


def on_sphere(degrees: Array) -> Array:
    """Turn a row of latitudes and one of longitudes into points on the unit sphere."""
    lat, lon = np.radians(degrees)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def spread(keys: pd.DataFrame, by: Sequence[str]) -> tuple[pd.DataFrame, Array]:
    """Set members or levels side by side.

    Returns
    -------
    cases : DataFrame
        The distinct keys, without the columns `by`.
    numbers : array
        For each row of `keys`, its row of `cases`. A case need not have every member.
    """
    if MEMBER in by and (count := keys[MEMBER].nunique()) > MAX_MEMBERS:
        raise ToolkitError(
            f"The ensemble has {count:,} members, and the limit is {MAX_MEMBERS:,}. Use some of "
            "them, or their quantiles."
        )
    members = map(str, keys[MEMBER].unique()) if MEMBER in by else ()
    if summaries := list(filter(_SUMMARY.fullmatch, members)):
        raise ToolkitError(
            f"The members include {listed(summaries)}. A summary of an ensemble is no member: "
            "leave it out, or give it a column of its own."
        )
    shared = keys.drop(columns=list(by))
    if not len(shared.columns):
        return pd.DataFrame(index=range(1)), np.zeros(len(keys), int)
    numbers = shared.groupby(list(shared), sort=False, dropna=False).ngroup().to_numpy()
    if MEMBER in by and {START, VALID} <= {*keys} and _is_lagged(keys, numbers):
        raise ToolkitError(
            "Each member has a start of its own, so none would be scored with another. For a "
            "lagged ensemble, give all the newest start and its lead. For single runs, leave out "
            "the members' labels."
        )
    return shared.drop_duplicates(ignore_index=True), numbers


def _is_lagged(keys: pd.DataFrame, cases: Array) -> bool:
    """Tell whether each case has one member, though each valid time has several."""
    if keys[MEMBER].is_unique or keys[MEMBER].groupby(cases).nunique().max() > 1:
        return False
    others = keys.columns.difference([START, LEAD, MEMBER])
    return bool(keys.groupby(list(others))[MEMBER].nunique().mean() > 1)


def refuse_repeats(identity: Identity, noun: str = "row") -> None:
    """Refuse a variable that has two values with one identity."""
    keys = identity.keys.dropna()
    if len(keys.columns) and (is_repeat := keys.duplicated()).any():
        repeat = keys[is_repeat].iloc[0].drop([BEGIN, END], errors="ignore")
        raise ToolkitError(
            f"{identity.source}: {identity.variable!r} has two {noun}s at "
            f"{listed(map(str, repeat))}."
        )


def note_idle(files: Sequence[str]) -> list[str]:
    """A part of a record whose column is spelled another way would be lost in silence."""
    return [f"None of the columns in use comes from {listed(files)}."] if files else []


def note_observed_too(names: Sequence[str]) -> str:
    return (
        f"Left out {listed(names)}, which came with the observations or has no lead. To use what "
        "is known when a forecast is made, list it in --predictors."
    )


def join(identities: Sequence[Identity], noun: str = "row") -> Joined:
    """Pair variables by the keys that they share. A `noun` is what messages call a case."""
    order = sorted(range(len(identities)), key=lambda k: _richness(identities[k]), reverse=True)
    leader, notes = identities[order[0]], list[str]()
    keys = leader.keys.reset_index(drop=True).dropna()
    positions = {order[0]: keys.index.to_numpy()}
    for number in order[1:]:
        other = identities[number]
        refuse_repeats(other, noun)
        theirs = other.keys.reset_index(drop=True).dropna()
        if _is_of_valid_time(other):
            theirs = theirs.drop(columns=[START, LEAD], errors="ignore")
        keys = keys.reset_index(drop=True)
        pairs = _pair(keys, theirs, leader, other, noun, notes)
        ours, matched = pairs["ours"].to_numpy(), pairs["theirs"].fillna(ABSENT).to_numpy(int)
        gained = [key for key in theirs if key not in keys and not other.is_optional]
        if not other.is_observed and PLACE not in gained and pairs["ours"].duplicated().any():
            own = [key.removesuffix(" value") for key in theirs if key not in keys]
            raise ToolkitError(
                f"Each {noun} of {leader} would meet several of {other}, which differ in "
                f"{listed(own)}. Give both that column or, if it is the start, call it 'issued'."
            )
        keys = keys.iloc[ours].assign(**{key: theirs[key][matched].to_numpy() for key in gained})
        positions = {k: rows[ours] for k, rows in positions.items()} | {number: matched}
    where = "with no match in time" + " and place" * (PLACE in keys)
    where += ", or a blank one" * any(side.keys.isna().any(axis=None) for side in identities)
    for number, rows in positions.items():
        side = identities[number]
        is_forecast = not side.is_observed and {*TIMES} & {*side.keys}
        unmatched = len(side.keys) - len(np.unique(rows[rows != ABSENT]))
        if unmatched and (side is leader or is_forecast):
            notes.append(f"Left out {counted(unmatched, noun)} of {side.variable!r} {where}.")
    in_order = [positions[number] for number in range(len(identities))]
    return Joined(keys.reset_index(drop=True), in_order, order[0], notes)


def _is_once_a_time(keys: pd.DataFrame) -> bool:
    timeless = keys.drop(columns=[START, LEAD], errors="ignore").dropna()
    return VALID in keys and not timeless.duplicated().any()


def _count_leads(keys: pd.DataFrame) -> int:
    return int(keys[LEAD].drop_duplicates().astype(bool).sum()) if LEAD in keys else 0


def _is_of_valid_time(identity: Identity) -> bool:
    """Tell an observation or an analysis, which meets every forecast of its time."""
    is_analysis = identity.is_observed or not _count_leads(identity.keys)
    return is_analysis and _is_once_a_time(identity.keys)


def _richness(identity: Identity) -> tuple[bool, int, int, bool]:
    keys = identity.keys
    if _is_of_valid_time(identity):
        keys = keys.drop(columns=[START, LEAD], errors="ignore")
    count = len(keys.columns.difference([BEGIN, END]))
    return not identity.is_optional, _count_leads(keys), count, not identity.is_observed


def _pair(
    ours: pd.DataFrame,
    theirs: pd.DataFrame,
    first: Identity,
    second: Identity,
    noun: str,
    notes: list[str],
) -> pd.DataFrame:
    """Give the labels of the rows that match, in the columns "ours" and "theirs"."""
    shared = [key for key in ours if key in theirs]
    _refuse_unmatchable(ours, theirs, first, second, noun)
    if VALID in shared and _is_once_a_time(theirs) and _is_once_a_time(ours):
        if LEAD in shared and set(ours[LEAD]).isdisjoint(theirs[LEAD]):
            notes.append(f"{first} and {second} have different leads, and meet by valid time.")
        shared = [key for key in shared if key not in (START, LEAD)]
    if BEGIN in shared:  # a lead, like a stamp, may be anywhere in the period
        shared = [key for key in shared if key != VALID and (key != LEAD or START not in shared)]
    elif VALID in shared:
        times = {first: ours[VALID], second: theirs[VALID]}
        if BEGIN in ours:
            ours = ours.assign(**{VALID: _stamps_within(ours, times[second], first, second, notes)})
        elif BEGIN in theirs:
            stamps = _stamps_within(theirs, times[first], second, first, notes)
            theirs = theirs.assign(**{VALID: stamps})
        elif second.is_observed:
            notes += _note_days_beside_midnights(ours, first, second)
        if first.is_observed or second.is_observed:
            notes += _note_finer_times(times)
    left, right = ours[shared].assign(ours=ours.index), theirs[shared].assign(theirs=theirs.index)
    if not shared:
        return left.merge(right, how="cross")
    pairs = left.merge(right, "left" if second.is_optional else "inner", shared)
    if pairs.empty:
        key = next((key for key in shared if not ours[key].isin(theirs[key]).any()), shared[0])
        spans = (f"from {side[key].min()} to {side[key].max()}" for side in (ours, theirs))
        raise ToolkitError(
            f"{first} and {second} have no {noun} in common: their {_WORDS.get(key, key + 's')} "
            f"run {', and '.join(spans)}."
        )
    return pairs


def _note_days_beside_midnights(keys: pd.DataFrame, run: Identity, observed: Identity) -> list[str]:
    """A run stamps a day's sum at its end, where a date means the day that begins then."""
    if not _count_leads(keys) or run.has_days or keys[VALID].dtype.kind != "M":
        return []
    is_summary = run.statistic not in (None, "point")
    if not (observed.has_days or is_summary) or not pd.DatetimeIndex(keys[VALID]).is_normalized:
        return []
    problem = (
        f"{run} states no periods, and each of its midnights meets the date that begins then in "
        f"{observed.source}. If it is of the day that ends then, give it time bounds, or stamp the "
        "observations at their ends too, as in 2024-01-02 00:00."
    )
    if is_summary and observed.has_days:
        raise ToolkitError(problem)
    return [problem]


def _note_finer_times(times: Mapping[Identity, pd.Series]) -> list[str]:
    """Without bounds, a sum or a mean looks like the value at one moment."""
    # A day that only a model's calendar has is kept a microsecond from a real one.
    times = {side: t.dt.round("s") if t.dtype.kind == "M" else t for side, t in times.items()}
    steps = {side: t.drop_duplicates().sort_values().diff().min() for side, t in times.items()}
    if not all(isinstance(step, pd.Timedelta) for step in steps.values()):
        return []
    fine, coarse = sorted(steps, key=steps.__getitem__)
    is_summary = coarse.statistic not in (None, "point")
    if BEGIN in fine.keys:  # periods may overlap
        steps[fine] = max(steps[fine], (fine.keys[END] - fine.keys[BEGIN]).max())
    if BEGIN in coarse.keys or steps[coarse] < 2 * steps[fine]:
        return []
    often = f"every {_in_words(steps[coarse])}, and {fine} a value every {_in_words(steps[fine])}"
    if is_summary:
        raise ToolkitError(
            f"{coarse} has a {coarse.statistic} {often}. Take the second's {coarse.statistic} "
            "likewise first or, if their periods are equal, give both time bounds."
        )
    return [
        f"{coarse} has a value {often}. Only equal times meet, so if the first is a mean or a "
        "sum, average or sum the second likewise."
    ]


def _refuse_unmatchable(
    ours: pd.DataFrame, theirs: pd.DataFrame, first: Identity, second: Identity, noun: str
) -> None:
    shared = [key for key in ours if key in theirs]
    for key in shared:
        if key in TIMES and (ours[key].dtype.kind in "mM") != (theirs[key].dtype.kind in "mM"):
            plain = second if ours[key].dtype.kind in "mM" else first
            form = "a unit, such as hours" if key == LEAD else "dates"
            raise ToolkitError(
                f"Only one of {first} and {second} states the units of its {_WORDS[key]}. Those "
                f"of {plain} need {form}."
            )
    are_timed = all(set(side) & {*TIMES} for side in (ours, theirs))
    is_unmatched = not shared or (are_timed and not set(shared) & {*TIMES})
    own = set(theirs) & {*TIMES}
    is_undated = VALID in ours and (own == {START} or (not own and ours[VALID].nunique() > 1))
    lacks_valid = second.is_observed and is_undated
    if lacks_valid or (is_unmatched and len(theirs) > 1 and (len(ours) > 1 or are_timed)):
        raise ToolkitError(
            f"{first} and {second} share no time by which to match their {noun}s. Each needs its "
            "valid time, or its start and its lead. A forecast_reference_time is a start."
        )
    if BEGIN in shared:
        lengths = [(side[END] - side[BEGIN]).drop_duplicates() for side in (ours, theirs)]
        if not lengths[0].isin(lengths[1]).any():
            spans = " and of ".join(_in_words(length.iloc[0]) for length in lengths)
            raise ToolkitError(
                f"{first} and {second} cover periods of {spans}. Sum or average the shorter over "
                "the longer periods first."
            )


def _in_words(length: pd.Timedelta) -> str:
    return f"{length / _DAY:g} days" if length > 2 * _DAY else f"{length / _DAY * 24:g} h"


def _stamps_within(
    periods: pd.DataFrame, times: pd.Series, first: Identity, second: Identity, notes: list[str]
) -> pd.Series:
    """Give each period the stamp that a variable without periods has for it."""
    # A date names the day or month that it begins. An hour may begin a period or end one.
    is_dated = (periods[[BEGIN, END]].apply(lambda ends: ends == ends.dt.normalize())).all(axis=1)
    if second.has_days:
        periods = periods.assign(**{VALID: periods[VALID].mask(is_dated, periods[BEGIN])})
    stamps = np.unique(times)
    begin, end = (np.searchsorted(stamps, periods[key]) for key in (BEGIN, END))
    is_shared = periods[VALID].isin(stamps)
    lengths = periods[END] - periods[BEGIN]
    met = lengths[is_shared | (end > begin)]
    if met.max() > LIKE_PERIODS * met.min():
        raise ToolkitError(
            f"{first} covers periods of {_in_words(met.min())} to {_in_words(met.max())}, and "
            f"{second} states none. Give it time bounds or, if the sums run from each forecast's "
            "start, take their differences first (cdo deltat)."
        )
    if (end - begin > 1).any():
        raise ToolkitError(
            f"A period of {first} covers {(end - begin).max()} times of {second}. Sum or average "
            "those over the same periods first or, if they are of such periods, state their bounds."
        )
    only = f"Only {first} states its periods, of {_in_words(lengths.max())}"
    if second.has_days and LIKE_PERIODS * lengths.max() < _DAY:
        raise ToolkitError(
            f"{only}, and {second} has whole days. Sum or average the first by day or, if the "
            "dates are midnights, write 00:00 after each."
        )
    are_ends = is_shared.any() and (periods[VALID] == periods[END]).all()
    if are_ends and (lengths.min() < _MONTH or first.source == second.source):
        notes.append(f"{only}. The times of {second} are taken as their ends, like its own.")
        return periods[VALID]
    within = periods[VALID].mask(
        (end > begin) & ~is_shared, stamps[np.minimum(begin, len(stamps) - 1)]
    )
    if are_ends or ((within == periods[BEGIN]) & (within != periods[VALID]) & ~is_dated).any():
        raise ToolkitError(
            f"{only}, and the times of {second} may be their beginnings or their ends. Give it "
            "time bounds."
        )
    if (periods[BEGIN][within.isin(stamps)].groupby(within).nunique() > 1).any():
        raise ToolkitError(
            f"{only}, and several of them hold one time of {second}. Give it time bounds, or "
            "'start_time' and 'end_time'."
        )
    is_next_date = (within == within.dt.normalize()) & (within - periods[BEGIN] >= lengths / 2)
    is_offset_day = ~is_dated & (LIKE_PERIODS * lengths > _DAY)
    if (is_offset_day & is_next_date & ~is_shared & (within != periods[VALID])).any():
        raise ToolkitError(
            f"{only}, which begin after midnight, so a date of {second} may be that of their "
            "beginning or of their end. Give it time bounds, or 'start_time' and 'end_time'."
        )
    notes.append(f"{only}. Each meets the time of {second} that it begins at or holds.")
    return within
