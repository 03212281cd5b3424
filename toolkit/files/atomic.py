"""Writes that leave either the old file or the whole new one."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from toolkit.errors import ResourceError, ToolkitError

PARTIAL_SUFFIX = ".partial"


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


def check_output(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work, an output that is an input or that cannot be written."""
    if path.is_dir():
        raise ToolkitError(f"Cannot write {path}: it is a folder.")
    if is_stream(path):
        return
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise ToolkitError(f"{path} is an input of this command. Write to another file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ToolkitError(f"Cannot write {path}: {error.strerror}.") from error
