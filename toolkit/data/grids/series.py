"""Which files make one variable, what it is called, and whether a command uses it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from toolkit.core.errors import ToolkitError
from toolkit.core.text import matching
from toolkit.data.grids.variables import FileArray
from toolkit.data.identity import LEAD, PLACE, VALID, place_labels

Series = list[FileArray]
"""The files of one variable of one source."""


def references(terms: Iterable[str], variables: Collection[str]) -> list[tuple[str, str]]:
    """Give the source, or "", and the variable of each column, such as `mean_gfs.t_850`."""
    pairs = []
    for term in terms:
        named = [("", name) for name in matching(term, list(variables))]
        # Of two names that differ only in case, the one that is spelled as asked comes first.
        for name in sorted(variables, key=lambda name: (-len(name), name not in term)):
            form = rf"(?:mean_)?(?:(.+)\.)?{re.escape(name)}(_.+|\*)?"
            if not named and (match := re.fullmatch(form, term, re.IGNORECASE)):
                named = [(match[1] or "", name)]
        pairs += named
    return pairs


def split_sources(pieces: Series, named: Collection[str]) -> dict[str, Series]:
    """Tell apart the variables of one name, such as two models' rain and the observed.

    The sources that are `named` take their files. Of the others the first has no name.
    """
    sources = {name: files for name in named if (files := _files_of(name, pieces))}
    for files in sources.values():
        if files[0].coordinates and _overlap(files):
            raise _overlap_error(files)
    forecasts = {_family(piece) for piece in pieces if has_leads(piece)}
    kinds = defaultdict(list)
    for piece in pieces:
        is_repeat = not piece.coordinates and piece is not pieces[0]
        if is_repeat and piece.array.variable.equals(pieces[0].array.variable):
            continue  # a constant field, in each day's file
        if not any(piece in files for files in sources.values()):
            kinds[frozenset(piece.keys), _family(piece) in forecasts].append(piece)
    for files in (files for alike in kinds.values() for files in _without_overlap(alike)):
        name = _name(files, pieces) if "" in sources else ""
        sources[name + "+" * sum(key.rstrip("+") == name for key in sources)] = files
    return sources


def _stem(piece: FileArray) -> str:
    return Path(piece.file.name).stem.replace("data set ", "set")


def _folder(piece: FileArray) -> Path:
    return Path(piece.file.name).parent


def _family(piece: FileArray) -> str:
    """A file's path without its numbers, which it shares with those of other days or leads."""
    return re.sub(r"\d+", "", piece.file.name)


def has_leads(piece: FileArray) -> bool:
    return LEAD in piece.keys and bool(piece.keys[LEAD].astype(bool).any())


def _files_of(source: str, pieces: Series) -> Series:
    """A source is named after its file, its folder, or a word in its files' names."""
    if exact := [piece for piece in pieces if _stem(piece) == source]:
        family = [piece for piece in pieces if _family(piece) == _family(exact[0])]
        return family if len(family) < len(pieces) and not _overlap(family) else exact
    ending = r"(?!\d)" if source[-1].isdigit() else r"(?![^\W\d_])"
    word = re.compile(rf"(?<![^\W\d_]){re.escape(source)}{ending}")
    in_folder = [piece for piece in pieces if _folder(piece).name == source]
    return in_folder or [piece for piece in pieces if word.search(_stem(piece))]


def _name(files: Series, pieces: Series) -> str:
    stem = _stem(files[0])
    words = [*re.findall(r"[^\W\d_]+", stem), *re.findall(r"[^\W_]+", stem)]
    names = [stem] if len(files) == 1 else words
    fitting = (name for name in [*names, _folder(files[0]).name] if name)
    return next((name for name in fitting if _files_of(name, pieces) == files), stem)


def _stations(piece: FileArray) -> frozenset[object]:
    """Give a file's stations, by their identifiers or else by where they are."""
    space = piece.space
    if space.is_known_by_place:
        return frozenset(zip(*(axis.astype(float).round(3) for axis in space.degrees), strict=True))
    names = space.axis(PLACE)
    return frozenset([] if names is None else place_labels(names.ravel()))


def _overlap(pieces: Series) -> bool:
    """Tell whether two files have a value of one identity."""
    if len(pieces) < 2:
        return False
    places = [_stations(piece) for piece in pieces]
    # A file that names no stations, such as a grid, may cover any of them.
    are_apart = all(places) and sum(map(len, set(places))) == len(frozenset().union(*places))
    keys = [
        piece.keys.dropna().assign(_stations=hash(stations) if are_apart else 0).drop_duplicates()
        for piece, stations in zip(pieces, places, strict=True)
    ]
    return bool(pd.concat(keys).duplicated().any())


def _without_overlap(pieces: Series) -> Sequence[Series]:
    """Files of the same times are of several sources, which their words or folders tell apart."""
    groupings: list[Callable[[FileArray], Hashable]] = [lambda piece: None, _family, _folder]
    if len({*map(_folder, pieces)}) == 2:
        groupings.insert(1, _folder)
    if all(piece.keys.equals(pieces[0].keys) for piece in pieces):
        groupings.append(id)
    for grouping in groupings:
        groups = defaultdict(list)
        for piece in pieces:
            groups[grouping(piece)].append(piece)
        first, *others = groups.values()
        if not any(map(_overlap, groups.values())) and all(_are_rivals(first, o) for o in others):
            return [first, *others]
    raise _overlap_error(pieces)


def _are_rivals(*sources: Series) -> bool:
    """Two sources cover much the same times, unlike two parts of a record that meet at an end."""
    ours, theirs = ({t for piece in s for t in piece.keys.get(VALID, ())} for s in sources)
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))


def _overlap_error(pieces: Series) -> ToolkitError:
    name = pieces[0].array.name
    return ToolkitError(
        f"Several files have {name!r} at the same times. Give each time once, each run its "
        "start, or each member its number. If they hold different things, name each set by a word "
        f"of its files' names or by a folder of its own, as in 'gfs.{name}'."
    )
