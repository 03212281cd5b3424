"""The trial log: a line of JSON for each finished trial, from which a search resumes.

A search depends only on its seed and on the values that it is told. So it resumes by running again
from the start, with the log answering for the function.
"""

import inspect
import json
import re
from collections.abc import Iterator
from functools import partial
from numbers import Number
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from filelock import FileLock, Timeout

from toolkit.errors import ResourceError, ToolkitError
from toolkit.files.archive import Format
from toolkit.search.problem import Plan
from toolkit.search.trials import Trial

_FORMAT = Format("toolkit-trials")


class Header(NamedTuple):
    problem: dict[str, str]
    """What a resumed search must share with the first, as text by name."""
    fingerprint: str
    plan: Plan


class TrialLog:
    """Held by one search at a time. `header` is that of the search that began the log."""

    def __init__(self, folder: Path, header: Header) -> None:
        self.folder, self.header = folder, header
        self.trials: list[Trial] = []
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(folder / ".trials.lock", thread_local=False)
            self._lock.acquire(timeout=0)
            self._file = (folder / "trials.jsonl").open("a+b", buffering=0)
        except Timeout as error:
            raise ToolkitError(f"Another search is already running in {folder}.") from error
        except OSError as error:
            raise ToolkitError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
        try:
            self._read()
            _refuse_changes(self.header.problem, header.problem, folder)
        except BaseException:
            self.close()
            raise

    def _read(self) -> None:
        self._file.seek(0)
        content = self._file.read()
        *lines, unfinished = content.split(b"\n")
        try:
            if len(lines) < 2:  # no trial is lost by starting afresh
                self.clear()
                return
            first, *rest = map(json.loads, lines)
            _FORMAT.refuse_newer(first["version"], self.folder)
            self.header = Header(first["problem"], first["fingerprint"], Plan(*first["plan"]))
            self.trials = [_trial(**fields) for fields in rest]
        except ToolkitError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise ToolkitError(f"{self._file.name} is not a trial log, or is damaged.") from error
        self._file.truncate(len(content) - len(unfinished))

    def append(self, trial: Trial) -> None:
        fields = trial._asdict() | {"genes": trial.genes.tolist()}
        self._write({key: value for key, value in fields.items() if value or key == "number"})

    def clear(self) -> None:
        self._file.truncate(0)
        self._write({"format": _FORMAT.name, "version": _FORMAT.version, **self.header._asdict()})

    def _write(self, fields: dict[str, object]) -> None:
        line = json.dumps(fields).encode() + b"\n"
        try:
            while line:  # a disk that is nearly full takes a part
                line = line[self._file.write(line) :]
        except OSError as error:
            raise ResourceError(f"Cannot write {self._file.name}: {error.strerror}.") from error

    def close(self) -> None:
        self._file.close()
        self._lock.release()


def _trial(number: int, genes: list[float], **fields: object) -> Trial:
    typed = {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
    return Trial(number, np.array(genes))._replace(**typed)  # type: ignore[arg-type]


def _refuse_changes(earlier: dict[str, str], now: dict[str, str], folder: Path) -> None:
    for key in earlier | now:
        if earlier.get(key) != now.get(key):
            raise ToolkitError(
                f"Cannot resume {folder} with another problem: {key} was "
                f"{earlier.get(key, 'absent')}, and is now {now.get(key, 'absent')}."
            )


def steady_repr(value: object) -> str:
    """Give a `repr` without memory addresses, which differ between processes."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def fingerprint(*functions: object) -> str:
    """Hash functions' code, and the numbers, text and tables that it refers to."""
    return str(joblib.hash([joblib.hash(part) for part in _parts(functions, set())]))


def _parts(value: object, seen: set[int]) -> Iterator[object]:
    if isinstance(value, Number | str) or hasattr(type(value), "__array__"):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _parts(each, seen)
    elif callable(value) and not inspect.isclass(value) and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, partial):
            yield from _parts((value.func, *value.args, *value.keywords.values()), seen)
        elif inspect.isfunction(value):
            code = value.__code__
            yield code.co_code, code.co_names, re.sub(r"<code .*?>", "", repr(code.co_consts))
            # Only the user's own module is followed, and not the libraries that it calls.
            scope = inspect.getclosurevars(value)
            used = [*scope.nonlocals.values(), *scope.globals.values()]
            own = [v for v in used if not inspect.isfunction(v) or v.__module__ == value.__module__]
            yield from _parts((*own, *(value.__defaults__ or ())), seen)
        else:
            owner = getattr(value, "__self__", value)
            method = getattr(value, "__func__", type(value).__call__)
            fields = tuple(getattr(owner, "__dict__", {}).values())
            yield from _parts((method, *fields) if inspect.isfunction(method) else (), seen)
