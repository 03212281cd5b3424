"""The one stored format: a zip of versioned JSON and NumPy arrays. Reading it runs no code."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.errors import ToolkitError
from toolkit.files.atomic import atomic_write

VERSION = 1
MOST_BYTES = 8 * 2**30
_DOCUMENT = "document.json"
_ARRAY = "$array"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError)


class UnstorableError(ToolkitError):
    """The content holds an object that only pickle could store."""


def write_archive(path: Path, format_name: str, content: dict[str, Any]) -> None:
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

    document = {"format": format_name, "version": VERSION, "content": content}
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


def read_archive(path: Path, format_name: str) -> dict[str, Any]:
    what = format_name.replace("-", " ")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ToolkitError(f"{path} unpacks to over {MOST_BYTES >> 30} GiB, the limit.")
            text = archive.read(_DOCUMENT)
            _check_header(json.loads(text), path, format_name)
            document = json.loads(text, object_hook=lambda node: _with_array(node, archive))
            content: dict[str, Any] = document["content"]
            return content
    except ToolkitError:
        raise
    except OSError as error:
        raise ToolkitError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise ToolkitError(f"{path} is not a {what} file, or is truncated or damaged.") from error


def _check_header(document: dict[str, Any], path: Path, format_name: str) -> None:
    if document["format"] != format_name:
        raise ValueError(document["format"])
    if document["version"] > VERSION:
        raise ToolkitError(
            f"{path} has format version {document['version']}, from a newer toolkit. "
            f"This one reads up to version {VERSION}: upgrade it."
        )


def _with_array(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    if list(node) != [_ARRAY] or not isinstance(node[_ARRAY], str):
        return node
    with archive.open(node[_ARRAY]) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
