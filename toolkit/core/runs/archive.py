"""How anything is stored: atomic writes, and one versioned container of JSON and arrays."""

import json
import os
import platform
import secrets
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from functools import cache
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, ClassVar, Literal, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from toolkit.core.arrays import State
from toolkit.core.errors import ResourceError, ToolkitError

PARTIAL_SUFFIX = ".partial"
_MOST_DEFLATED = 2**22  # bytes
MOST_BYTES = 8 * 2**30
_DOCUMENT = "document.json"
_ARRAY = "$array"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete and on the disk."""
    try:
        if is_stream(path):
            with path.open("wb") as stream:
                yield stream
        else:
            yield from _replace(path.resolve())
    except OSError as error:
        raise ResourceError(f"Cannot write {path}: {error.strerror or error}.") from error


def _replace(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)  # a private file stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


class UnstorableError(ToolkitError):
    """The content holds an object that only pickle could store."""


Migration = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Format:
    """One kind of stored thing. Its version counts its migrations, so neither can be forgotten."""

    name: str
    migrations: Sequence[Migration] = ()
    """The first turns the content of version 1 into that of version 2, and so on."""

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def migrated(self, content: dict[str, Any], version: int, path: Path) -> dict[str, Any]:
        self.refuse_newer(version, path)
        for migration in self.migrations[version - 1 :]:
            content = migration(content)
        return content

    def refuse_newer(self, version: int, path: Path) -> None:
        if version > self.version:
            raise ToolkitError(
                f"{path} has format version {version}, from a newer toolkit. "
                f"This one reads up to version {self.version}: upgrade it."
            )

    def write(self, path: Path, content: dict[str, Any]) -> None:
        _write(path, {"format": self.name, "version": self.version, "content": content})

    def read(self, path: Path) -> dict[str, Any]:
        try:
            with zipfile.ZipFile(path) as archive:
                return self._read(archive, path)
        except ToolkitError:
            raise
        except OSError as error:
            raise ToolkitError(f"Cannot read {path}: {error.strerror or error}.") from error
        except _DAMAGE as error:
            what = self.name.replace("-", " ")
            raise ToolkitError(
                f"{path} is not a {what} file, or is truncated or damaged."
            ) from error

    def _read(self, archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise ToolkitError(f"{path} unpacks to over {MOST_BYTES >> 30} GiB, the limit.")
        text = archive.read(_DOCUMENT)
        header = json.loads(text)
        if header["format"] != self.name or header["version"] < 1:
            raise ValueError(header["format"])
        self.refuse_newer(header["version"], path)
        document = json.loads(text, object_hook=lambda node: _with_array(node, archive))
        return self.migrated(document["content"], header["version"], path)


def _write(path: Path, document: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise UnstorableError(
                f"Cannot store a {type(value).__name__} object: only arrays, numbers and text."
            )
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {_ARRAY: name}

    text = json.dumps(document, default=set_aside, indent=1)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_undated(_DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(_undated(name, array.nbytes), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _undated(name: str, size: int = 0) -> zipfile.ZipInfo:
    """Without a date, equal content gives equal bytes. Rows of forecasts are slow to deflate."""
    info = zipfile.ZipInfo(name)
    info.compress_type = zipfile.ZIP_DEFLATED if size < _MOST_DEFLATED else zipfile.ZIP_STORED
    return info


def _with_array(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    if list(node) != [_ARRAY] or not isinstance(node[_ARRAY], str):
        return node
    with archive.open(node[_ARRAY]) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


Stored = TypeVar("Stored")


class Tagged:
    """A dataclass of a family, which is stored beside a tag that names its class."""

    kind: ClassVar[str]

    def stored(self) -> State:
        return {"kind": self.kind, **vars(self)}


Member = TypeVar("Member", bound=Tagged)


def restored(family: Iterable[type[Member]], state: State) -> Member:
    """Rebuild whichever of `family` was stored."""
    cls = {member.kind: member for member in family}[state["kind"]]
    return checked_fields(cls, {key: value for key, value in state.items() if key != "kind"})


def checked_fields(cls: type[Stored], state: State) -> Stored:
    """Build a dataclass from JSON. A field of the wrong type raises `TypeError`."""
    wanted = get_type_hints(cls)
    return cls(**{key: checked_value(key, value, wanted[key]) for key, value in state.items()})


def checked_value(key: str, value: Any, wanted: Any) -> Any:
    """Give a value from JSON as the type that is `wanted`, or raise `TypeError`."""
    origin, inner = get_origin(wanted) or wanted, get_args(wanted)
    if origin in (tuple, list) and isinstance(value, tuple | list):
        if origin is tuple and ... not in inner and len(value) != len(inner):
            raise TypeError(f"{key} has the wrong length")
        return origin(checked_value(key, item, inner[0]) for item in value)
    if origin is dict and isinstance(value, dict):
        return {name: checked_value(key, item, inner[1]) for name, item in value.items()}
    if origin is UnionType and isinstance(value, dict):  # a dataclass or None
        return checked_value(key, value, inner[0])
    if isinstance(wanted, type) and is_dataclass(wanted) and isinstance(value, dict):
        return checked_fields(wanted, value)
    if origin is Any:
        return value
    if origin is Literal:
        fits = value in inner
    elif origin is UnionType:
        fits = isinstance(value, wanted)
    else:
        fits = isinstance(value, Real if origin is float else origin)
    if not fits:
        raise TypeError(f"{key} has the wrong type")
    return value


_PACKAGES = ("skill-toolkit", "numpy", "scipy", "scikit-learn", "deap", "numba", "pandas")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


INTERVAL_SECONDS = 2.0
_FORMAT = Format("toolkit-checkpoint")


class Checkpoint:
    """The file in which a long search keeps its state.

    Parameters
    ----------
    path : Path
    interval : float
        The least number of seconds between two writes.
    """

    def __init__(self, path: Path, interval: float = INTERVAL_SECONDS) -> None:
        self._path = path
        self._interval = interval
        self._written = time.monotonic()

    def part(self, name: object) -> "Checkpoint":
        """One of its own for each of several searches."""
        return Checkpoint(self._path.with_name(f"{self._path.name}.{name}"), self._interval)

    def is_due(self) -> bool:
        return time.monotonic() - self._written >= self._interval

    def write(self, state: State) -> None:
        _FORMAT.write(self._path, state)
        self._written = time.monotonic()

    def read(self) -> State | None:
        return _FORMAT.read(self._path) if self._path.exists() else None
