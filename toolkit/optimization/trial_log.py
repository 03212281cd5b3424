"""The one record of a search: its open, finished and failed trials, and the file that keeps them.

A search depends only on its seed and on what it learns. So it resumes by running again from the
start, with the log answering for the function. Where that cannot give the same path, as after an
upgrade or a corrected value, the log marks a restart: a new search that knows all trials so far.
"""

import base64
import json
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import count, dropwhile
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.runs.archive import Format
from toolkit.core.search.problem import Plan
from toolkit.optimization.trials import MistakeError, Trial, check_count_of_values

# Version 1 had finished trials alone, and a fingerprint of the function in place of conditions.
_FORMAT = Format("toolkit-trials", [lambda header: header | {"conditions": {}}])
ROUNDING = 1e-9  # sums over several threads may differ by this share, which is not noise
_MOST_GENES_AS_TEXT = 50  # more are written as bytes, which takes a fiftieth of the time
_MOST_BYTES_HELD = 2**27
_OF_ONE_RELEASE = ("the optimizer", "the number of constraints")


def point_keys(points: Array) -> list[bytes]:
    """Give the key by which a log knows each row of genes."""
    return list(map(np.ndarray.tobytes, points))


def agree(first: Trial, second: Trial) -> bool:
    """Tell whether two successes gave the same values and constraints, but for rounding."""
    before, after = first.values + first.constraints, second.values + second.constraints
    return len(before) == len(after) and np.allclose(after, before, ROUNDING, 0)


class Header(NamedTuple):
    problem: dict[str, str]
    """What a resumed search must share with the first, as text by name."""
    conditions: dict[str, Any]
    """What else its path depends on. If these differ, it restarts."""
    plan: Plan


class TrialLog:
    """Trials by number and by point. Close it, to free its file."""

    def __init__(self, earlier: Sequence[Trial] = ()) -> None:
        self.file: TrialFile | None = None
        self.open: dict[int, Trial] = {}
        self.finished: dict[int, Trial] = {}
        """With those that failed."""
        self.finish_order: list[int] = []
        self.number_at: dict[bytes, int] = {}
        """The first trial that was made at each point, or asked for there."""
        self.repeats: dict[int, None] = {}
        """Open or finished."""
        self._revisits: dict[bytes, set[int]] = {}
        """The trials at each point that has a repeat or several. Some may have moved, or gone."""
        self.proposals: dict[int, int] = {}
        """Since the last restart, each trial's `seen` where it has one."""
        self.first_success: Trial | None = None
        self._arrays: dict[int, dict[str, Array]] = {}
        self._bytes_held = 0
        self._numbers = count()
        for trial in earlier:
            self.check(trial)
            self._keep(trial)
        self.earlier = self.inherited = len(earlier)
        """`inherited` counts the trials that had finished before the search last started."""

    def __len__(self) -> int:
        """Count the finished trials that used the budget."""
        return len(self.finished) - self.earlier

    def resume_from(self, folder: Path, header: Header) -> Plan:
        """Take in a folder's trials, and write new ones to it. Give the plan to go on with."""
        self.file = TrialFile(folder, header)
        stored = None
        try:
            for event in self.file.events():
                if isinstance(event, Header):
                    stored = event
                    self._mark_restart()
                elif isinstance(event, Trial):
                    self._keep(event)
                else:
                    self._forget(event)
            if not (len(self) or self.open):
                stored = None
                self.file.clear()
            if stored:
                _refuse_changes(stored, header, folder)
        except BaseException:
            self.close()
            raise
        if stored and stored.conditions == header.conditions:
            self.file.header = stored
        else:
            self._mark_restart()
            self.file.owes_header = True  # a log that gains no trial is left as it is
        return self.file.header.plan

    def restart(self) -> None:
        """Note that a new search takes over, and knows all the trials so far."""
        self._mark_restart()
        if self.file:
            self.file.owes_header = True
            self.file.write()

    def _mark_restart(self) -> None:
        self.inherited, self.proposals = len(self.finish_order), {}
        self.open = {number: trial._replace(seen=None) for number, trial in self.open.items()}

    def new_number(self) -> int:
        while (number := next(self._numbers)) in self.finished or number in self.open:
            pass
        return number

    def begin(
        self, key: bytes, is_repeat: bool, asked: Array | None = None, seen: int | None = None
    ) -> Trial:
        """Open a trial at a point, in memory. Its genes share their bytes with the key."""
        trial = Trial(
            self.new_number(), np.frombuffer(key), (), (), "", "", None, is_repeat, asked, seen
        )
        if is_repeat or asked is not None or seen is not None:
            self._keep(trial)
        else:  # the usual case, which matters to a cheap function
            self.number_at[key], self.open[trial.number] = trial.number, trial
        return trial

    def write(self, trial: Trial) -> None:
        if self.file:
            self.file.append(trial)

    def finish(self, outcome: Trial) -> Trial:
        """Close the open trial that has this outcome."""
        opened = self.open[outcome.number]
        # The point and its origin are the open trial's. `_replace` takes three times as long.
        return self.add(Trial._make(opened[:2] + outcome[2:7] + opened[7:]))

    def add(self, trial: Trial) -> Trial:
        """Keep a finished trial in place of any of its number, or refuse it and change nothing."""
        self.check(trial)
        if trial.outputs:
            trial = self._put_arrays_aside(trial)
        if self.file:
            self.file.append(trial)
        self._keep(trial)
        return trial

    def check(self, trial: Trial) -> None:
        """Refuse a trial that has more or fewer values or constraints than the others."""
        other = self.first_success
        if other and other.number == trial.number:
            other = next((t for t in self.successes() if t.number != trial.number), None)
        if not (other and trial.values):
            return
        check_count_of_values(len(trial.values), len(other.values))
        if len(trial.constraints) != len(other.constraints):
            raise _other_constraints(other, trial)

    def _keep(self, trial: Trial) -> None:
        number, key = trial.number, trial.genes.tobytes()
        if self.number_at.setdefault(key, number) != number or trial.is_repeat:
            self._revisits.setdefault(key, {self.number_at[key]}).add(number)
        if trial.asked is not None:
            self.number_at.setdefault(trial.asked.tobytes(), number)
        if trial.is_repeat:
            self.repeats[number] = None
        elif self.repeats:
            self.repeats.pop(number, None)
        if trial.seen is not None and number not in self.finished:
            self.proposals.setdefault(number, trial.seen)
        if not (trial.values or trial.error):
            self.open[number] = trial
            return
        self.open.pop(number, None)
        is_correction = number in self.finished
        self.finished[number] = trial
        if is_correction:
            self.first_success = next(self.successes(), None)
            return
        self.finish_order.append(number)
        if trial.values and not self.first_success:
            self.first_success = trial

    def withdraw(self, numbers: Collection[int]) -> None:
        """Take failed trials back, so that their points and their budget are free again."""
        if self.file:
            self.file.write({"withdrawn": list(numbers)})
        self._forget(numbers)

    def cancel(self, queue: deque[Trial]) -> None:
        """Take out and forget the open trials that were never started."""
        self._forget([queue.pop().number for _ in range(len(queue))])

    def _forget(self, numbers: Collection[int]) -> None:
        if not (gone := set(numbers)):
            return
        for by_number in (self.open, self.finished, self.repeats, self.proposals):
            for number in gone:
                by_number.pop(number, None)
        self.inherited -= len(gone.intersection(self.finish_order[: self.inherited]))
        self.finish_order = [number for number in self.finish_order if number not in gone]
        self.number_at = {k: number for k, number in self.number_at.items() if number not in gone}
        self._numbers = count()

    def in_order(self) -> list[Trial]:
        return [self.finished[number] for number in sorted(self.finished)]

    def successes(self) -> Iterator[Trial]:
        return (trial for trial in self.finished.values() if trial.values)

    def _trials_at(self, key: bytes) -> list[Trial]:
        numbers = sorted(self._revisits.get(key, ()))
        trials = (self.finished.get(number) or self.open.get(number) for number in numbers)
        return [trial for trial in trials if trial and trial.genes.tobytes() == key]

    def repeats_at(self, genes: Array) -> list[Trial]:
        return [trial for trial in self._trials_at(genes.tobytes()) if trial.is_repeat]

    def fresh_at(self, genes: Array) -> list[Trial]:
        """List the successes at a point from its first repeat on, so those that chose nothing."""
        trials = dropwhile(lambda trial: not trial.is_repeat, self._trials_at(genes.tobytes()))
        return [trial for trial in trials if trial.values]

    def shows_noise(self, trial: Trial) -> bool:
        """Tell whether it is a success that differs from the first at its point."""
        if not trial.values or (key := trial.genes.tobytes()) not in self._revisits:
            return False
        return not agree(next(other for other in self._trials_at(key) if other.values), trial)

    @property
    def is_noisy(self) -> bool:
        return any(self.shows_noise(t) for key in self._revisits for t in self._trials_at(key))

    # Arrays among a trial's outputs are no part of the log. The latest are held in memory, and
    # with a file all are kept beside it.

    def _put_arrays_aside(self, trial: Trial) -> Trial:
        outputs = trial.outputs or {}
        arrays = {name: array for name, array in outputs.items() if isinstance(array, np.ndarray)}
        if not arrays:
            return trial
        if self.file:
            self.file.write_arrays(trial.number, arrays)
        self._arrays[trial.number] = arrays
        self._bytes_held += sum(array.nbytes for array in arrays.values())
        while self._bytes_held > _MOST_BYTES_HELD and len(self._arrays) > 1:
            oldest = self._arrays.pop(next(iter(self._arrays)))
            self._bytes_held -= sum(array.nbytes for array in oldest.values())
        return trial._replace(outputs={k: v for k, v in outputs.items() if k not in arrays})

    def array(self, number: int, name: str) -> Array | None:
        if number in self._arrays or not self.file:
            return self._arrays.get(number, {}).get(name)
        return self.file.read_array(number, name)

    def close(self) -> None:
        if self.file:
            self.file.close()


class TrialFile:
    """Lines of JSON, to which one search at a time appends.

    A line is a header, which starts a search; a trial, which replaces any earlier line of its
    number; or a list of trials that were withdrawn.
    """

    def __init__(self, folder: Path, header: Header) -> None:
        self.folder, self.header = folder, header
        self.owes_header = False
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.lock = FileLock(folder / ".trials.lock", timeout=0, thread_local=False)
            self.lock.acquire()
            self._file = (folder / "trials.jsonl").open("ab", buffering=0)
        except Timeout as error:
            raise ToolkitError(f"Another search is already running in {folder}.") from error
        except OSError as error:
            raise ToolkitError(f"Cannot write to the folder {folder}: {error.strerror}.") from error

    def events(self) -> Iterator[Header | Trial | list[int]]:
        """Read the lines, and cut off an unfinished last one."""
        length = 0
        with (self.folder / "trials.jsonl").open("rb") as lines:
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                event = self._parse(line, is_first=not length)
                length += len(line)
                yield event
        self._file.truncate(length)

    def _parse(self, line: bytes, is_first: bool) -> Header | Trial | list[int]:
        try:
            fields = json.loads(line)
            if is_first or "format" in fields:
                fields = _FORMAT.migrated(fields, fields["version"], self.folder)
                return Header(fields["problem"], fields["conditions"], Plan(*fields["plan"]))
            if "withdrawn" in fields:
                return list(fields["withdrawn"])
            for name in fields.keys() & {"genes", "asked"}:
                fields[name] = _read_genes(fields[name])
            for name in fields.keys() & {"values", "constraints"}:
                fields[name] = tuple(fields[name])
            return Trial(**fields)
        except ToolkitError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise ToolkitError(f"{self._file.name} is not a trial log, or is damaged.") from error

    def append(self, trial: Trial) -> None:
        fields: dict[str, object] = {}
        for name, value in zip(trial._fields, trial, strict=True):
            if isinstance(value, np.ndarray):
                fields[name] = _stored_genes(value)
            elif value or type(value) is int:
                fields[name] = value
        self.write(fields)

    def write(self, *lines: dict[str, object]) -> None:
        if self.owes_header:
            header = {"format": _FORMAT.name, "version": _FORMAT.version, **self.header._asdict()}
            lines = (header, *lines)
        text = "".join(f"{_ENCODER.encode(line)}\n" for line in lines).encode()
        written = 0
        try:
            while written < len(text):  # a disk that is nearly full takes a part
                written += self._file.write(text[written:])
        except OSError as error:
            if written:  # a study may be told again, once there is room
                self._file.truncate(self._file.tell() - written)
            raise ResourceError(f"Cannot write {self._file.name}: {error.strerror}.") from error
        self.owes_header = False

    def clear(self) -> None:
        self._file.truncate(0)
        self.owes_header = True

    def write_arrays(self, number: int, arrays: dict[str, Array]) -> None:
        path = self.folder / "arrays" / f"{number}.npz"
        # The prefix keeps a user's names apart from the keywords of `savez`.
        plain: dict[str, Any] = {f"_{k}": v for k, v in arrays.items() if not v.dtype.hasobject}
        try:
            path.parent.mkdir(exist_ok=True)
            np.savez(path, **plain)
        except OSError as error:
            raise ResourceError(f"Cannot write {path}: {error.strerror}.") from error

    def read_array(self, number: int, name: str) -> Array | None:
        try:
            with np.load(self.folder / "arrays" / f"{number}.npz") as arrays:
                return np.asarray(arrays[f"_{name}"])
        except (OSError, KeyError, ValueError, EOFError, BadZipFile):
            return None

    def close(self) -> None:
        self._file.close()
        self.lock.release()


def _stored_genes(genes: Array) -> object:
    if len(genes) <= _MOST_GENES_AS_TEXT:
        return genes.tolist()
    return base64.b64encode(genes.astype("<f8").tobytes()).decode()


def _read_genes(stored: str | list[float]) -> Array:
    genes = np.frombuffer(base64.b64decode(stored), "<f8") if isinstance(stored, str) else stored
    return np.frombuffer(np.asarray(genes, np.float64).tobytes())


def _as_json(output: Any) -> object:
    return output.tolist() if isinstance(output, np.ndarray | np.generic) else str(output)


_ENCODER = json.JSONEncoder(skipkeys=True, default=_as_json)


def _other_constraints(first: Trial, later: Trial) -> MistakeError:
    """Say which kind differs in number: those that come with the value, or `constraints=`."""
    kind, advice = "with the value", "Give every one each time."
    before, after = first.measured_constraints, later.measured_constraints
    if before == after:
        kind = "from `constraints=`"
        before, after = len(first.constraints) - before, len(later.constraints) - after
    elif first.number < 0:
        advice = "Earlier trials need a column for each: constraint_0, constraint_1 and so on."
    return MistakeError(
        f"There must always be as many constraints {kind}: there were {before}, "
        f"and then {after}. {advice}"
    )


def _refuse_changes(earlier: Header, now: Header, folder: Path) -> None:
    is_upgrade = earlier.conditions.get("versions") != now.conditions.get("versions")
    for key in earlier.problem | now.problem:
        before, after = earlier.problem.get(key, "absent"), now.problem.get(key, "absent")
        if before != after and not (is_upgrade and key in _OF_ONE_RELEASE):
            raise ToolkitError(
                f"Cannot resume {folder} with another problem: {key} was {before}, and is now "
                f"{after}. Undo that, or use a new folder, with the best point so far as the "
                "`start`. `optimize` and `Study` also take the old `trials`."
            )
