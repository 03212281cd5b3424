"""An outside program as a function: each call runs it, without a shell, in a folder of its own."""

import json
import math
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.runs.executor import kill_descendants, kill_group
from toolkit.optimization.trials import Returned, as_values, trial_number

Output = TypeVar("Output")

_NAME = r"[^\W\d][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})(?::([^{{}}]*))?\}}")
"""`{name}` or `{name:format}`, or `{{name}}` for the braces themselves."""
_LONG_EXPONENT = re.compile(r"(?<=[\d.])(?=[-+]\d{3}$)")  # where Fortran leaves out the E
_TAIL_BYTES, _MOST_QUOTED = 2**20, 300


def fill(text: str, params: Mapping[str, object]) -> str:
    """Put parameters in their places. Other braces, as in JSON or `${HOME}`, are left alone."""

    def replacement(match: re.Match[str]) -> str:
        escaped, name, style = match.groups()
        if name not in params:
            return escaped or match[0]
        return _as_text(params[name], style or "")

    return _PLACEHOLDER.sub(replacement, text)


def _as_text(value: object, style: str) -> str:
    if isinstance(value, list):
        return ",".join(_as_text(item, style) for item in value)
    if isinstance(value, float) and not style and 1e-20 < abs(value) < 1:
        return np.format_float_positional(value)  # argparse takes -1e-05 for an option
    return str(value).lower() if isinstance(value, bool) else format(value, style)


def placeholders(text: str) -> dict[str, bool]:
    """Find the names in braces, and for each whether it can only be meant as a parameter."""
    is_parameter: dict[str, bool] = {}
    for match in _PLACEHOLDER.finditer(text):
        if name := match[2]:
            is_plain = match[3] is None and not text.endswith("$", 0, match.start())
            is_parameter[name] = is_parameter.get(name, False) or is_plain
    return is_parameter


@dataclass(frozen=True)
class Program(Generic[Output]):
    """A command whose output is read by `read`. A call that fails raises a `ToolkitError`."""

    command: tuple[str, ...]
    read: Callable[[Path], Output]
    trials: Path
    """Where each trial's folder is made. A failed trial's is kept."""
    output: str = "stdout.txt"
    templates: tuple[tuple[str, str], ...] = ()
    """The name of each input file, and its text with placeholders."""
    files: tuple[tuple[str, Path], ...] = ()
    """The name and the source of each file or folder that is copied in."""
    timeout: float | None = None
    keep: bool = False

    def __call__(self, params: Mapping[str, object]) -> Output:
        number = trial_number.get()
        folder = self.trials / (str(number) if number >= 0 else "recheck")
        self._prepare(folder, params)
        try:
            self._run([fill(word, params) for word in self.command], folder)
            if not (folder / self.output).is_file():
                raise ToolkitError(f"The program did not write {self.output}.")
            output = self.read(folder / self.output)
        except ToolkitError as error:
            raise ToolkitError(f"{error} See {self.trials.name}/{folder.name}.") from None
        if not self.keep:
            shutil.rmtree(folder, ignore_errors=True)
        return output

    def _prepare(self, folder: Path, params: Mapping[str, object]) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted trial left
        try:
            for name in ["stdout.txt", *dict(self.files), *dict(self.templates)]:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            for name, source in self.files:
                if source.is_dir():
                    shutil.copytree(source, folder / name, dirs_exist_ok=True)
                else:
                    shutil.copy(source, folder / name)
            for name, text in self.templates:
                (folder / name).write_bytes(fill(text, params).encode(errors="surrogateescape"))
            (folder / self.output).unlink(missing_ok=True)  # a copied one would pass for new
        except OSError as error:
            raise ResourceError(f"Cannot fill {folder}: {error.strerror or error}.") from error

    def _run(self, command: list[str], folder: Path) -> None:
        errors = folder / "stderr.txt"
        with (
            (folder / "stdout.txt").open("wb") as out,
            errors.open("wb") as err,
            _process_group() as group,
        ):
            try:
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    process_group=group,
                )
            except OSError as error:
                raise ToolkitError(f"Cannot run {command[0]}: {error.strerror}.") from None
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                raise ToolkitError(f"Timeout after {self.timeout:g} s.") from None
            finally:
                if process.returncode is None:
                    kill_descendants(process.pid)
                    process.kill()
                    process.wait()
        if status:
            line = last_line(errors)[-_MOST_QUOTED:]
            reason = f": {line}" if line else ""
            raise ToolkitError(f"The program ended with status {status}{reason.rstrip('.')}.")


@contextmanager
def _process_group() -> Iterator[int | None]:
    """Give a group whose processes all end with the block, or with this process if it is killed.

    Its leader waits on a pipe from this process, which the system closes however this one ends.
    """
    if os.name != "posix":
        yield None
        return
    command = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as leader:
        try:
            yield leader.pid
        finally:
            kill_group(leader.pid)


def last_line(path: Path) -> str:
    """Read the last line that is not blank."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode("utf-8-sig", errors="replace").strip().splitlines()
    return lines[-1].strip() if lines else ""


def read_values(goals: int, path: Path) -> Returned:
    """Read a file's last line: a number for each goal, or a JSON object that has their "value"."""
    line = last_line(path)
    try:
        if line.startswith("{"):
            outputs = json.loads(line)
            values = as_values(outputs["value"])
        else:
            outputs = values = tuple(map(_fortran_number, line.split()))
    except (ValueError, KeyError):
        values = ()
    if len(values) != goals or not all(map(math.isfinite, values)):
        wanted = "a finite number" if goals == 1 else f"{goals} finite numbers"
        if line.startswith("{"):
            wanted = f'a JSON object whose "value" is {wanted}'
        quoted = line[-_MOST_QUOTED:]
        raise ToolkitError(f"The last line of output must be {wanted}, and is {quoted!r}.")
    returned: Returned = outputs
    return returned


def _fortran_number(word: str) -> float:
    """Read a number, which may be written as 1.5D-3 or 0.15-100."""
    return float(_LONG_EXPONENT.sub("e", word.lower().replace("d", "e")))
