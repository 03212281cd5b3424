"""The one container: a zip of versioned JSON and NumPy arrays. Reading it runs no code."""

import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.errors import ToolkitError
from toolkit.files.atomic import atomic_write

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
            with archive.open(_undated(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _undated(name: str) -> zipfile.ZipInfo:
    """Without a date, equal content gives equal bytes."""
    info = zipfile.ZipInfo(name)
    info.compress_type = zipfile.ZIP_DEFLATED
    return info


def _with_array(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    if list(node) != [_ARRAY] or not isinstance(node[_ARRAY], str):
        return node
    with archive.open(node[_ARRAY]) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
