"""From files and data sets to one `Grid` of named columns. Nothing but coordinates is read."""

import difflib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import NetCDF4DataStore

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import listed
from toolkit.data.clocks import UTC, names_zones, refuse_finer_times, zones_in
from toolkit.data.files.descriptions import note_descriptions
from toolkit.data.files.table import Table
from toolkit.data.grids.conventions import (
    QUANTILE,
    File,
    decode,
    hectopascals_in,
    is_depth,
    open_file,
    units_of,
    with_like_levels,
)
from toolkit.data.grids.geometry import Geometry, shared_space, space_dims
from toolkit.data.grids.grib import FAULT, HOURS
from toolkit.data.grids.grid import MAX_CELLS, MAX_FIELDS, MAX_VALUES, Grid, refuse_beyond
from toolkit.data.grids.series import Series, has_leads, references, split_sources
from toolkit.data.grids.variables import FileArray, Variable
from toolkit.data.identity import (
    ABSENT,
    BEGIN,
    EARTH_KM,
    END,
    LEAD,
    MEMBER,
    PLACE,
    START,
    TIMES,
    VALID,
    Identity,
    InUse,
    Joined,
    join,
    levels_differ,
    names_within,
    note_idle,
    note_observed_too,
    on_sphere,
    refuse_repeats,
    spread,
    terms_of,
    units_within,
)
from toolkit.data.stations import DAYS, table_as_dataset
from toolkit.data.units import SHARES, conversion, note_bare_units

_DAY = pd.Timedelta(days=1)
_PARTS_OF_DATES = {"year", "season", "month", "week", "dayofyear", "doy", "day", "hour"}


@dataclass(frozen=True, eq=False)
class _Source:
    """One variable of one source, before it is split into columns."""

    name: str
    pieces: Series
    part: str
    """The part that it plays: "observed", "forecast", "optional" or "other"."""

    @property
    def units(self) -> str | None:
        """The first that its files state, which holds too for those that state none."""
        return next(filter(None, (units_of(piece.array) for piece in self.pieces)), None)

    @property
    def levels(self) -> dict[str, str]:
        """Those of its files that have only one, each with such a file's name."""
        return {piece.level: piece.file.name for piece in self.pieces if piece.level}


def read_grid(sources: Sequence[object], units: Mapping[str, str], in_use: InUse) -> Grid:
    """Join the variables that are in use, of files, data sets and tables of stations."""
    stores: list[NetCDF4DataStore] = []
    try:
        files = []
        for number, source in enumerate(sources, 1):
            name = "the data set" if len(sources) == 1 else f"data set {number}"
            if isinstance(source, xr.DataArray):
                source = source.to_dataset(name=source.name or f"variable_{number}")
            if isinstance(source, Table):
                files.append(File(source.name, table_as_dataset(source, in_use)))
            elif isinstance(source, xr.Dataset):
                files.append(File(name, source))
            else:
                files += open_file(str(source), Path(str(source)).absolute(), stores)
        decoded = [decode(file, units_within(file.name, units, in_use)) for file in files]
        grid = _join(decoded, units, in_use)
        tables = [source for source in sources if isinstance(source, Table)]
        notes = [*grid.notes, *note_descriptions(tables, in_use)]
        unread = {name for table in tables for name in table.columns} - {*grid.columns}
        return replace(grid, files=stores, notes=notes, unused={*grid.unused, *unread})
    finally:
        for store in stores:
            store.close()


def _join(files: list[File], units: Mapping[str, str], in_use: InUse) -> Grid:
    first, *others = names = list(dict.fromkeys(file.name for file in files))
    name = " and ".join(names) if len(others) < 2 else f"{first} and {len(others)} more"
    found = {
        key
        for file in files
        for key in units
        if {key, *names_within(file.name, [key]).values()} & {*file.dataset.variables}
    }
    if stray := set(units) - found:
        raise ToolkitError(f"--units names {min(stray)!r}, which is not in {name}.")
    notes: list[str] = []
    files = with_like_levels(files, notes)
    sources = _sources_in_use(name, files, in_use, notes)
    used = {piece.file.name for source in sources for piece in source.pieces}
    dated = (file.name for file in files if {START, VALID} & {*file.roles.values()})
    notes += note_idle([file for file in dict.fromkeys(dated) if file not in used])
    _refuse_mixed_messages(sources)
    _refuse_unclear_time(sources)
    _refuse_unlike_clocks(sources)
    _refuse_unequal_counts(sources)
    _check_levels(sources)
    notes += _note_unlike_values(sources)
    layers = [_layers(source, sources, in_use.terms) for source in sources]
    _refuse_days_beside_hours(sources, [identity for identity, _ in layers])
    joined = join([identity for identity, _ in layers], "field")
    leader, keys = sources[joined.leader], joined.keys
    needed = [
        [piece.space for piece in s.pieces] for s in (leader, *sources) if s.part != "optional"
    ]
    optional = [piece.space for s in sources if s.part == "optional" for piece in s.pieces]
    spaces = [space for files in needed for space in files]
    if in_use.observed is None and len(leader.pieces[0].space.dims) == 2:
        needed += [lists] if (lists := _station_lists(files)) else []
    elif any(len(space.dims) == 1 and not space.degrees for space in spaces):
        optional += _station_lists(files) if any(len(s.dims) == 2 for s in spaces) else []
    space, cells = shared_space(needed, optional, notes)
    count = sum(len(columns) for _, columns in layers)
    refuse_beyond(name, len(keys) * space.size * count, MAX_VALUES, "values")

    rising = sorted(keys.columns, key=lambda key: key not in TIMES)
    order = (keys.sort_values(rising) if rising else keys).index
    variables, families, ensembles = {}, defaultdict[str, list[str]](list), []
    for source, (_, columns), positions in zip(sources, layers, joined.positions, strict=True):
        fields = pd.DataFrame({"field": range(len(order)), "case": positions[order]})
        unit, conversions = _conversions(source, sources, columns, in_use, notes)
        for column, (family, is_member, held) in columns.items():
            where = fields.merge(held, on="case")[["field", "piece", "position"]].to_numpy().T
            variables[column] = Variable(source.pieces, where, cells, unit, conversions)
            if column != family and column != in_use.observed:
                families[family].append(column)
                if is_member and len(families[family]) == 2:
                    ensembles.append(family)
    start = leader.pieces[0].coordinates.get(START)
    if LEAD in keys and any(VALID in side.keys and LEAD not in side.keys for side, _ in layers):
        given = "" if start is None else f", which is {start.name!r} plus the lead"
        notes.append(f"Forecasts meet the other variables at their valid time{given}.")
    known = {str(key) for file in files for key in file.dataset}
    known |= {term for term in terms_of(in_use.dropped) if term.rpartition(".")[2] in known}
    return Grid(
        name=name,
        fields=keys.loc[order].drop(columns=[BEGIN, END], errors="ignore").reset_index(drop=True),
        variables=variables,
        leader=variables[next(iter(layers[joined.leader][1]))],
        space=space,
        families=dict(families),
        ensembles=ensembles,
        unused=known - {source.name for source in sources},
        notes=list(dict.fromkeys([*notes, *joined.notes])),
        time_to_end=_time_to_end(sources, [identity for identity, _ in layers], joined),
    )


def _time_to_end(
    sources: list[_Source], identities: Sequence[Identity], joined: Joined
) -> pd.Timedelta:
    """Measure it by the periods of any variable, as all that meet have the same."""
    for identity, positions in zip(identities, joined.positions, strict=True):
        if END in identity.keys and VALID in joined.keys and (met := positions != ABSENT).any():
            periods = identity.keys.iloc[positions[met]]
            longest = (periods[END] - periods[BEGIN]).max()
            rest = (periods[END] - joined.keys[VALID].to_numpy()[met]).max()
            # February has ended three days sooner.
            return rest * (1 - 3 * _DAY / longest) if longest > 28 * _DAY else rest
    written = (source.pieces[0].file.dataset.attrs.get(DAYS) for source in sources)
    return _DAY * max((28 if days[1] == "month" else 1 for days in written if days), default=0)


def _sources_in_use(name: str, files: list[File], in_use: InUse, notes: list[str]) -> list[_Source]:
    arrays = {
        file: {
            str(key): a
            for key, a in file.dataset.data_vars.items()
            if a.ndim and a.size and a.dtype.kind in "biuf"
        }
        for file in files
    }
    variables = list(dict.fromkeys(key for held in arrays.values() for key in held))
    if not variables:
        raise ToolkitError(f"{name} has no variable of numbers.")
    coordinates = {str(key).lower() for file in files for key in file.dataset.coords}
    terms = {
        "optional": terms_of(in_use.optional),
        "other": terms_of(in_use.others),
        "observed": terms_of([in_use.observed or ""]),
        "forecast": terms_of(in_use.forecasts),
    }
    terms = {
        part: [t for t in texts if t.lower() not in coordinates] for part, texts in terms.items()
    }
    parts = {pair: part for part in terms for pair in references(terms[part], variables)}
    has_needed = bool(set(parts.values()) - {"optional"})
    for term in [*terms["observed"], *terms["forecast"], *([] if has_needed else terms["other"])]:
        if not references([term], variables):
            near = difflib.get_close_matches(term, variables)
            advice = f"Did you mean {listed(near)}?" if near else f"It has {listed(variables, 12)}."
            raise ToolkitError(f"{name} has no column {term!r}. {advice}")
    takes_rest = in_use.takes_rest or not has_needed
    named = {variable for _, variable in parts}
    dropped = {variable for variable in variables if variable in terms_of(in_use.dropped)}
    by_variable = defaultdict(list)
    for file, held in arrays.items():
        rest = [key for key in held if takes_rest and key not in dropped]
        used = {key: array for key, array in held.items() if key in named or key in rest}
        for piece in _pieces(file, used, named, notes):
            by_variable[str(piece.array.name)].append(piece)
    sources = []
    for variable, pieces in by_variable.items():
        claimed = [*parts, *references(terms_of(in_use.dropped), variables)]
        asked = [source for source, key in claimed if source and key == variable]
        split = split_sources(pieces, asked)
        if (
            in_use.is_learned
            and ("", variable) in parts
            and (rivals := split.keys() - {"", *asked})
        ):
            files_of = (split[source][0].file.name for source in ("", min(rivals)))
            raise ToolkitError(
                f"{' and '.join(files_of)} both have {variable!r}, and the model reads one. Leave "
                "out the other, or name its file as in training."
            )
        for source, series in split.items():
            column = f"{source}.{variable}" if source else variable
            if source:
                notes.append(f"{variable!r} in {series[0].file.name} is called {column!r}.")
            is_rest = takes_rest and column not in terms_of(in_use.dropped)
            if part := parts.get((source, variable), "other" if is_rest else None):
                sources.append(_Source(column, series, part))
    if not sources:
        raise ToolkitError(" ".join([f"{name} has no source {[*parts][-1][0]!r}.", *notes]))
    chosen = {f"{source}.{variable}" if source else variable for source, variable in parts}
    if late := [s.name for s in _observed_too(sources) if s.name not in chosen]:
        notes.append(note_observed_too(late))
    return [source for source in sources if source.name not in late]


def _observed_too(sources: list[_Source]) -> list[_Source]:
    """Find the variables that lack the forecasts' leads, or else lie in the observations' files."""
    timed = [s for s in sources if s.part != "observed" and {*TIMES} & {*s.pieces[0].coordinates}]
    leadless = [source for source in timed if not any(map(has_leads, source.pieces))]
    files = {piece.file.name for s in sources if s.part == "observed" for piece in s.pieces}
    if not files or len(leadless) < len(timed):
        return leadless if files else []
    beside = [s for s in timed if {piece.file.name for piece in s.pieces} <= files]
    are_apart = len(beside) < len(timed) and not any(s.part == "forecast" for s in beside)
    return beside if are_apart else []


def _pieces(
    file: File, arrays: Mapping[str, xr.DataArray], named: Collection[str], notes: list[str]
) -> list[FileArray]:
    """A variable that lacks some of another's space is the same all along that."""
    own = {key: space_dims(file, array) for key, array in arrays.items()}
    widest = sorted(own, key=lambda key: -len(own[key]))
    hosts = {key: next(k for k in widest if {*own[key]} <= {*own[k]}) for key in own}
    usual = [hosts[key] for key in own if key in named] or [
        host for host, _ in Counter(hosts.values()).most_common(1)
    ]
    if strays := [key for key in own if hosts[key] not in usual]:
        notes.append(f"Left out {listed(strays)}, on other cells than the rest of {file.name}.")
    spaces = {}
    for host in dict.fromkeys(usual):
        cells = math.prod(arrays[host].sizes.get(dim, 1) for dim in own[host])
        refuse_beyond(file.name, cells, MAX_CELLS, "cells in a field")
        spaces[host] = Geometry.of(file, arrays[host], own[host])
    # The stations' identifier is no predictor.
    strays += {space.names.get(PLACE, "") for space in spaces.values()} - {*named}
    pieces = [FileArray(file, arrays[key], spaces[hosts[key]]) for key in own if key not in strays]
    for piece in pieces:
        refuse_beyond(file.name, math.prod(piece.sizes.values()), MAX_FIELDS, "fields")
    return pieces


def _station_lists(files: list[File]) -> list[Geometry]:
    """A list of stations beside a grid says where they are, even if it has no variable in use."""
    spaces = []
    for file in files:
        for name in [name for name in file.dataset.coords if file.roles[name] == "latitude"][:1]:
            dims = space_dims(file, file.dataset[name])
            if len(dims) == 1:
                spaces.append(Geometry.of(file, file.dataset[name], dims))
    return [space for space in spaces if space.degrees]


def _layers(
    source: _Source, sources: list[_Source], terms: Collection[str]
) -> tuple[Identity, dict[str, tuple[str, bool, pd.DataFrame]]]:
    """Members become columns, and so do the levels of a dimension that some variables lack.

    Each column has its family, whether it is a member, and where the files hold its cases.
    """
    first = source.pieces[0]
    for piece in source.pieces:
        refuse_repeats(Identity(source.name, piece.file.name, piece.keys), "field")
    keys = pd.concat([piece.keys for piece in source.pieces], keys=range(len(source.pieces)))
    held = keys.index.to_frame(index=False, name=["piece", "position"])
    has_members = MEMBER in keys and keys[MEMBER].nunique() > 1
    timed = [s.pieces[0] for s in sources if 0 < len(s.pieces[0].sizes) < s.pieces[0].array.ndim]
    labels, spent = {}, []
    for dim in (key for key in first.coordinates if key not in (*TIMES, MEMBER, PLACE)):
        values, ending = keys[dim].to_numpy(), "" if has_members else "_"
        starts = tuple(f"{source.name}_{label}_" for label in set(_labels(values)))
        is_asked = any(f"{term}{ending}".startswith(starts) for term in terms)
        is_quantile = first.file.roles[dim] == QUANTILE
        if is_quantile and not is_asked and (dim.startswith("percentile") or values.max() > 1):
            values = values / 100
        if is_asked or is_quantile or any(dim not in piece.sizes for piece in timed):
            spent.append(dim)
            if is_asked or is_quantile or len(starts) > 1:
                labels[dim] = _labels(values)
            level = first.coordinates[dim]
            is_level = first.file.roles[dim] == "z" or hectopascals_in(level) or is_depth(level)
            is_ensemble = len(starts) > 1 and source.part == "forecast" and source.name in terms
            if is_ensemble and dim.lower() in _PARTS_OF_DATES and not {START, VALID} & {*keys}:
                raise ToolkitError(
                    f"{source.name!r} in {first.file.name} has a field for each {dim!r}, but no "
                    "dates by which to match them. Give it the valid times or, if the fields are "
                    "an ensemble, call that dimension 'member'."
                )
            if is_ensemble and is_level:
                raise ToolkitError(
                    f"{source.name!r} in {first.file.name} has several levels, which are no "
                    f"ensemble. Name one, as in '{source.name}_{labels[dim][0]}'."
                )
    if has_members:
        labels[MEMBER] = _labels(keys[MEMBER].to_numpy())
    cases, held["case"] = spread(keys, [*spent, *keys.columns.intersection([MEMBER])])
    columns = {}
    groups = held.groupby(list(labels.values()), sort=False) if labels else [((), held)]
    for parts, rows in groups:
        family = "_".join([source.name, *parts[:-1]]) if has_members else source.name
        columns["_".join([source.name, *parts])] = family, has_members, rows
    is_observed, is_optional = source.part in ("observed", "optional"), source.part == "optional"
    name, has_days = next(iter(columns)), DAYS in first.file.dataset.attrs
    about = is_observed, is_optional, has_days, first.statistic
    return Identity(name, first.file.name, cases, *about), columns


def _labels(values: Array) -> Array:
    return np.array([f"{value:g}" if values.dtype.kind == "f" else str(value) for value in values])


def _conversions(
    source: _Source,
    sources: list[_Source],
    columns: Collection[str],
    in_use: InUse,
    notes: list[str],
) -> tuple[str | None, list[tuple[float, float]]]:
    """Bring all files to one unit: that of the model, of the observations, or of the first."""
    first, unit = source.pieces[0], source.units
    wanted = [in_use.units.get(name) for name in (*columns, f"mean_{source.name}")]
    if source.part == "forecast" and unit not in SHARES:
        observed = [other for other in sources if other.part == "observed"]
        wanted += [in_use.units.get(s.name) if in_use.is_learned else s.units for s in observed]
    unit = next((new for new in wanted if unit and new and conversion(unit, new)), unit)
    if source.units and (bare := [p.file.name for p in source.pieces if not units_of(p.array)]):
        notes.append(note_bare_units(source.name, bare, source.units))
    conversions = []
    for piece in source.pieces:
        stated = units_of(piece.array) or source.units
        if not (scale := conversion(stated, unit) if stated and unit else (1, 0)):
            raise ToolkitError(
                f"{source.name!r} is in {unit!r} in {first.file.name}, and in {stated!r} in "
                f"{piece.file.name}. Convert one of them."
            )
        if scale != (1, 0):
            notes.append(f"Converted {source.name!r} from {stated!r} to {unit!r}.")
        conversions.append((scale[0], 0 if first.is_change else scale[1]))
    return unit, conversions


def _check_levels(sources: list[_Source]) -> None:
    """A level that is no dimension is no key, so the join cannot see that two differ."""
    for source in sources:
        first = source.pieces[0]
        dims = first.coordinates.keys() - {*TIMES, MEMBER, PLACE}
        is_key = any(first.coordinates[dim].size == 1 for dim in dims)
        if levels_differ(files := source.levels) and not is_key:
            levels = " and ".join(f"at {level} in {file}" for level, file in files.items())
            raise ToolkitError(f"{source.name!r} is {levels}. Give the files of one level.")


def _note_unlike_values(sources: list[_Source]) -> list[str]:
    """Say where the scored variables differ in what is no key: a level, a statistic or a point."""
    sources = [source for source in sources if source.part in ("observed", "forecast")]
    scored = [(s.name, p) for s in sources for p in s.pieces]
    heights = {s.name: {p.height for p in s.pieces} for s in sources}
    stated = {
        "heights": {f"at {h}": n for n, hs in heights.items() for h in hs if h and len(hs) == 1},
        "levels": {
            f"at {n}": s.name for s in sources if not levels_differ(s.levels) for n in s.levels
        },
        "cell methods": {f"a {p.statistic}": name for name, p in scored if p.statistic},
    }
    notes = [
        f"The {what} differ: {' and '.join(f'{name!r} is {said}' for said, name in found.items())}."
        for what, found in stated.items()
        if levels_differ(found)
    ]
    labels = defaultdict[str, dict[str, str]](dict)
    for source in sources:
        for key, label in source.pieces[0].descriptions.items():
            labels[key][label] = f"{key!r} is {label!r} for {source.name!r}"
    if unlike := [said for found in labels.values() if len(found) > 1 for said in found.values()]:
        notes.append(f"Values are paired whatever these say: {'; '.join(unlike)}.")
    lost = [p.file.name for _, p in scored if p.has_lost_bounds]
    if lost and len({s.pieces[0].file for s in sources}) > 1:
        notes.append(
            f"The time bounds of {lost[0]} are missing, or no 'bounds' attribute names them. Its "
            "stamps are taken as they are, so check that they mark the same periods as the others'."
        )
    if not all(p.space.dims for _, p in scored) and (at := [p.point for _, p in scored if p.point]):
        points = on_sphere(np.array(at, float).T)
        if (apart := EARTH_KM * np.arccos((points @ points[0]).clip(-1, 1).min())) > 1:
            notes.append(f"The forecasts and observations are of places {apart:,.0f} km apart.")
    return notes


def _refuse_mixed_messages(sources: list[_Source]) -> None:
    for source in sources:
        for piece in source.pieces:
            if fault := piece.array.attrs.get(FAULT):
                raise ToolkitError(
                    f"{source.name!r} in {piece.file.name} has {fault}. Leave it out, or first "
                    "write what you need to a file of its own, with wgrib2, grib_copy or CDO."
                )
        hours = {n for piece in source.pieces for n in piece.array.attrs.get(HOURS, ())}
        is_sum = source.pieces[0].array.attrs.get("GRIB_stepType") == "accum"
        if len(hours) > 1 and (is_sum or source.part in ("observed", "forecast")):
            raise ToolkitError(
                f"{source.name!r} in {source.pieces[0].file.name} is of periods of {min(hours):g} "
                f"to {max(hours):g} h, as when they run from each forecast's start. Keep those of "
                "one length, take the differences of sums (cdo deltat), or leave it out."
            )


def _refuse_unequal_counts(sources: list[_Source]) -> None:
    """Records without times are paired by position, which needs as many on each side."""
    counts = {}
    for piece in (source.pieces[0] for source in sources):
        time = piece.coordinates.get(VALID)
        if time is not None and time.name not in piece.array.coords:
            counts[time.size] = piece.file.name
    if len(counts) > 1:
        sizes = " and ".join(f"{file} has {count}" for count, file in counts.items())
        raise ToolkitError(f"The fields have no times by which to match them, and {sizes}.")


def _refuse_days_beside_hours(sources: list[_Source], identities: list[Identity]) -> None:
    for file in (source.pieces[0].file for source in sources):
        if days := file.dataset.attrs.get(DAYS):
            for source, identity in zip(sources, identities, strict=True):
                daily = f"{days[0]!r} in {file.name}"
                refuse_finer_times(identity.keys, days[1], daily, repr(source.name))


def _clock(time: xr.DataArray) -> str:
    """Give a time's units and any attribute such as `time_zone`, unless an offset settles it."""
    units = time.encoding.get("units", "")
    zones = [str(zone) for key, zone in time.attrs.items() if names_zones(str(key))]
    return "" if re.search(r":.*[-+]\d", units) else " ".join([units, *zones])


def _refuse_unlike_clocks(sources: Sequence[_Source]) -> None:
    """A zone's letters after the reference time are ignored in decoding, unlike an offset."""
    clocks = {
        frozenset(zones_in(_clock(time)) - {UTC}): (piece.file.name, time)
        for source in sources
        for piece in source.pieces
        if (time := piece.coordinates.get(START, piece.coordinates.get(VALID))) is not None
    }
    if len(clocks) > 1:
        file, time = clocks[max(clocks, key=len)]
        raise ToolkitError(
            f"{file} counts {_clock(time)!r}, which may not be the other files' clock. "
            f"Give its offset, as in --units '{Path(file).stem}.{time.name}=hours since "
            "2024-01-01 00:00 -06:00'."
        )


def _refuse_unclear_time(sources: list[_Source]) -> None:
    """Ask which time a coordinate is, where that decides which fields are paired."""
    pieces = [source.pieces[0] for source in sources]
    roles = defaultdict[tuple[File, Hashable], set[str]](set)
    for piece in pieces:
        for role in piece.coordinates.keys() & {START, VALID}:
            roles[piece.file, piece.coordinates[role].name].add(role)
    timed = [piece for piece in pieces if VALID in piece.keys]
    unclear = [key for key, meanings in roles.items() if len(meanings) > 1]
    if not all(piece.is_time_unclear for piece in timed):
        doubtful = [p for p in timed if p.is_time_unclear and START not in p.file.roles.values()]
        unclear += [(piece.file, piece.coordinates[VALID].name) for piece in doubtful]
    for file, name in unclear:
        raise ToolkitError(
            f"{file.name}: {name!r} may be when each forecast starts, or when it is valid. Rename "
            "it to 'valid_time' for the second. For the first, give the forecasts a dimension of "
            "their own, 'init'."
        )
    for piece in pieces:
        keys = piece.keys
        if timed and VALID not in keys and START in keys and LEAD in keys:
            lead, start = (piece.coordinates[role].name for role in (LEAD, START))
            cause = f"{lead!r} has no unit. Give --units {lead}=hours, or days, months or years"
            if keys[START].dtype.kind != "M":
                cause = f"{start!r} has no dates. Give --units '{start}=days since DATE'"
            raise ToolkitError(f"{piece.file.name}: the valid times are unknown, as {cause}.")
