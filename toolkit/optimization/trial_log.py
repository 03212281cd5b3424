"""The log of a search's trials, and the file from which it resumes.

A search depends only on its seed and on the values that it is told. So it resumes by running
again from the start, with the log answering for the function.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from numbers import Number
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import joblib
import numpy as np
from filelock import FileLock, Timeout

from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.runs.archive import Format
from toolkit.core.search.problem import Plan
from toolkit.optimization.trials import Trial, TrialMaker

_FORMAT = Format("toolkit-trials")
_ROUNDING = 1e-9  # sums over several threads may differ by this share, which is not noise


def point_keys(points: Array) -> list[bytes]:
    """Give the key by which a log knows each row of genes."""
    return list(map(np.ndarray.tobytes, points))


class TrialLog:
    """Finished trials, by number and by point. `on_trial` is given each new one."""

    def __init__(self, make_trials: TrialMaker, on_trial: Callable[[Trial], None]) -> None:
        self._make_trials, self._on_trial = make_trials, on_trial
        self.file: TrialFile | None = None
        self.by_number: dict[int, Trial] = {}
        self.by_point: dict[bytes, Trial] = {}
        """The first trial at each point."""
        self.unused_numbers = (number for number in count() if number not in self.by_number)
        self.has_success = False
        self.repeats: list[Trial] = []
        self.last_repeat = -1
        self.is_noisy = False
        """Whether a repeat differed from the first trial at its point."""

    def __len__(self) -> int:
        return len(self.by_number)

    def resume_from(self, file: "TrialFile") -> None:
        """Take in a file's trials, and write new ones to it."""
        self.file = file
        for trial in sorted(file.trials, key=lambda trial: trial.number):
            self._keep(trial)

    def in_order(self) -> list[Trial]:
        return [self.by_number[number] for number in sorted(self.by_number)]

    def at(self, keys: Sequence[bytes]) -> list[Trial]:
        return [self.by_point[key] for key in keys]

    def untried(self, keys: Sequence[bytes]) -> list[int]:
        """List a row for each distinct point that has no trial."""
        rows = {key: row for row, key in enumerate(keys) if key not in self.by_point}
        return list(rows.values())

    def repeats_of(self, trial: Trial) -> list[Trial]:
        return [repeat for repeat in self.repeats if np.array_equal(repeat.genes, trial.genes)]

    def make(self, points: Array, is_repeat: bool = False) -> None:
        """Make a trial at each point, and add each as it finishes."""
        numbers = list(islice(self.unused_numbers, len(points)))
        for trial in self._make_trials(numbers, points):
            self.add(trial._replace(is_repeat=True) if is_repeat else trial)

    def add(self, trial: Trial) -> None:
        self._keep(trial)
        if self.file:
            self.file.append(trial)
        self._on_trial(trial)

    def _keep(self, trial: Trial) -> None:
        self.by_number[trial.number] = trial
        self.has_success = self.has_success or not trial.error
        first = self.by_point.setdefault(trial.genes.tobytes(), trial)
        if trial.is_repeat:
            self.repeats.append(trial)
            self.last_repeat = max(self.last_repeat, trial.number)
            if trial.values and not np.allclose(trial.values, first.values, _ROUNDING, 0):
                self.is_noisy = True

    def close(self) -> None:
        if self.file:
            self.file.close()


class Header(NamedTuple):
    problem: dict[str, str]
    """What a resumed search must share with the first, as text by name."""
    fingerprint: str
    plan: Plan


class TrialFile:
    """A line of JSON for each trial, after the `header` of the search that began the file.

    It is held by one search at a time.
    """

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
    typed = {
        key: tuple(field) if isinstance(field, list) else field for key, field in fields.items()
    }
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
        for element in value:
            yield from _parts(element, seen)
    elif callable(value) and not inspect.isclass(value) and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, partial):
            yield from _parts((value.func, *value.args, *value.keywords.values()), seen)
        elif inspect.isfunction(value):
            yield from _code_parts(value.__code__)
            # Only the user's own module is followed, and not the libraries that it calls.
            scope = inspect.getclosurevars(value)
            used = [*scope.nonlocals.values(), *scope.globals.values()]
            followed = [
                part
                for part in used
                if not inspect.isfunction(part) or part.__module__ == value.__module__
            ]
            yield from _parts((*followed, *(value.__defaults__ or ())), seen)
        else:
            owner = getattr(value, "__self__", value)
            method = getattr(value, "__func__", type(value).__call__)
            fields = tuple(getattr(owner, "__dict__", {}).values())
            yield from _parts((method, *fields) if inspect.isfunction(method) else (), seen)


def _code_parts(code: CodeType) -> Iterator[object]:
    """Give what the code does, with its lambdas and comprehensions, but not where it lies."""
    constants = re.sub(r"<code object .*?, line \d+>", "", repr(code.co_consts))
    yield code.co_code, code.co_names, constants
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_parts(constant)
