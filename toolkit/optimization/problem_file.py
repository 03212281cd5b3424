"""Problem files: TOML that names parameters, and the program or the function that takes them."""

import os
import shutil
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Any, NamedTuple, get_args, get_origin

from toolkit.core.errors import ToolkitError
from toolkit.core.registry.catalogue import import_file
from toolkit.core.registry.plugin import describe
from toolkit.optimization.programs import Output, Program, fill, placeholders
from toolkit.optimization.space import Choice, Integer, Permutation, Real, Space
from toolkit.optimization.trials import Function


class Key(NamedTuple):
    kind: type | UnionType | GenericAlias
    wanted: str


NUMBER, FLAG = Key(int | float, "a number"), Key(bool, "true or false")
TEXT, TEXTS = Key(str, "text in quotes"), Key(list[str], 'a list of texts, as in ["a", "b"]')
_PROGRAM_KEYS = {
    "command": TEXTS,
    "templates": Key(dict[str, str], 'a table such as { "input.txt" = "input.tpl" }'),
    "files": TEXTS,
    "output": TEXT,
    "keep": FLAG,
}
_SEARCH_KEYS = {
    "parameters": Key(dict, "a table"),
    "function": TEXT,
    "constraints": TEXTS,
    "optimizer": TEXT,
    "evaluations": Key(int, "a whole number"),
    "seconds": NUMBER,
    "timeout": NUMBER,
    "stop_at": NUMBER,
}
_RANGE_KEYS = {"low": NUMBER, "high": NUMBER, "integer": FLAG, "log": FLAG, "start": NUMBER}
_CHOICE_KEYS = {"choices": Key(list, "a list"), "start": Key(object, "a choice")}
_ORDER_KEYS = {"permutation": Key(list, "a list"), "start": Key(list, "a list")}


class ProblemFile:
    """A checked file. A command passes the keys that it takes besides the shared ones."""

    def __init__(self, path: Path, command_keys: Mapping[str, Key]) -> None:
        self.path, self._folder = path, path.absolute().parent
        try:
            self.entries: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise ToolkitError(f"Cannot read {path}: {error.strerror}.") from error
        except ValueError as error:
            raise ToolkitError(f"{path} is not valid TOML in UTF-8: {error}.") from error
        self._check(self.entries, _PROGRAM_KEYS | _SEARCH_KEYS | dict(command_keys))
        if ("command" in self.entries) == ("function" in self.entries):
            raise self._mistake("command", "Give either it or function.")
        if "function" in self.entries and (idle := sorted(self.entries.keys() & _PROGRAM_KEYS)):
            raise self._mistake(idle[0], "It is for a command, and not for a function.")
        for key in self.entries.keys() & {"evaluations", "seconds", "timeout"}:
            if not self.entries[key] > 0:
                raise self._mistake(key, "It must be above 0.")

        declared = self.entries.get("parameters", {})
        self.bounds = {name: self._parameter(name, entry) for name, entry in declared.items()}
        tables = {name: entry for name, entry in declared.items() if isinstance(entry, dict)}
        self.start = {name: entry["start"] for name, entry in tables.items() if "start" in entry}
        with self.blaming("parameters"):
            space = Space(self.bounds)
            self._example = space.point(space.genes(self.start))
        self._searched = list(space.parameters)

    def _mistake(self, key: str, message: str) -> ToolkitError:
        return ToolkitError(f"{self.path}, {key}: {message}")

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Report an error within the block as a mistake under a key."""
        try:
            yield
        except OSError as error:
            raise self._mistake(key, f"Cannot read {error.filename}: {error.strerror}.") from error
        except Exception as error:
            message = str(error) if isinstance(error, ToolkitError) else describe(error)
            raise self._mistake(key, message) from error

    def _check(
        self, table: Mapping[str, object], keys: Mapping[str, Key], prefix: str = ""
    ) -> None:
        for key, value in table.items():
            if key not in keys:
                raise self._mistake(prefix + key, f"No such key. Choose from: {', '.join(keys)}.")
            if not _is_of(value, keys[key].kind):
                raise self._mistake(prefix + key, f"It must be {keys[key].wanted}, not {value!r}.")

    def _parameter(self, name: str, entry: object) -> object:
        key = f"parameters.{name}"
        if isinstance(entry, list):
            raise self._mistake(
                key, "Write { low = 0, high = 1 }, { choices = [...] } or { permutation = [...] }."
            )
        if not isinstance(entry, dict):
            if name in _PROGRAM_KEYS | _SEARCH_KEYS or name == "maximize":
                raise self._mistake(key, "Move this setting above [parameters], or rename it.")
            return entry
        if "permutation" in entry:
            self._check(entry, _ORDER_KEYS, f"{key}.")
            with self.blaming(key):
                return Permutation(entry["permutation"])
        self._check(entry, _CHOICE_KEYS if "choices" in entry else _RANGE_KEYS, f"{key}.")
        with self.blaming(key):
            if "choices" in entry:
                return Choice(entry["choices"])
            if missing := [end for end in ("low", "high") if end not in entry]:
                raise ToolkitError(f"It needs {' and '.join(missing)}, or choices.")
            kind = Integer if entry.get("integer") else Real
            return kind(entry["low"], entry["high"], entry.get("log", False))

    def function(self, key: str, name: str) -> Function:
        """Import "model.py:loss" from beside the file, or "package.module:loss"."""
        with self.blaming(key):
            module, _, attribute = name.rpartition(":")
            if not module:
                raise ToolkitError(f'Write it as "model.py:loss", not {name!r}.')
            if str(self._folder) not in sys.path:
                sys.path.insert(0, str(self._folder))
            is_file = module.endswith(".py")
            home = import_file(self._folder / module) if is_file else import_module(module)
            function = getattr(home, attribute, None)
            if not callable(function):
                raise ToolkitError(f"{module} has no function {attribute!r}.")
            checked: Function = function
            return checked

    def program(self, read: Callable[[Path], Output], trials: Path) -> Program[Output]:
        """Make the command a function, whose value is what `read` makes of its output."""
        command, output = self.entries["command"], self.entries.get("output", "stdout.txt")
        with self.blaming("templates"):
            templates = {
                _inside(name): (self._folder / source).read_bytes().decode(errors="surrogateescape")
                for name, source in self.entries.get("templates", {}).items()
            }
        with self.blaming("output"):
            _inside(output)
        with self.blaming("files"):
            files = {_inside(name): self._folder / name for name in self.entries.get("files", [])}
            for source in files.values():
                source.stat()
                if trials.resolve().is_relative_to(source.resolve()):
                    raise ToolkitError(
                        f"{source} holds the run folder, and cannot be copied there."
                    )
        with self.blaming("command"):
            command = [self._executable(command), *command[1:]]
        # Not Path.is_file, which raises for a word that is too long to be a name.
        named = {w: self._folder / w for w in command if os.path.isfile(self._folder / w)}  # noqa: PTH113
        # A file beside this one is copied, since the program may also write to it.
        files |= {word: source for word, source in named.items() if _is_inside(word)}
        command = [word if word in files else str(named.get(word, word)) for word in command]
        texts = {f"templates.{name}": text for name, text in templates.items()}
        self._check_placeholders({"command": "\n".join(command)} | texts)
        return Program(
            tuple(command),
            read,
            trials.absolute(),
            output,
            tuple(templates.items()),
            tuple(files.items()),
            self.entries.get("timeout"),
            self.entries.get("keep", False),
        )

    def _executable(self, command: list[str]) -> str:
        name = command[0] if command else ""
        if path := shutil.which(name if Path(name).name == name else self._folder / name):
            return str(Path(path).absolute())
        raise ToolkitError(
            f"{name!r} is not a program that can be run. Give each word apart, and one that is "
            'beside this file as "./name".'
        )

    def _check_placeholders(self, texts: Mapping[str, str]) -> None:
        used: set[str] = set()
        for key, text in texts.items():
            with self.blaming(key):
                for name, is_plain in placeholders(text).items():
                    if is_plain and name not in self.bounds:
                        raise ToolkitError(
                            f"{{{name}}} is not a parameter. For the braces, write {{{{{name}}}}}."
                        )
                    used.add(name)
                fill(text, self._example)  # a format may not suit its value
        for name in self._searched:
            if name not in used:
                raise self._mistake(f"parameters.{name}", f"No command or template has {{{name}}}.")


def _is_of(value: Any, kind: Any) -> bool:
    if get_origin(kind) is UnionType:
        return any(_is_of(value, member) for member in get_args(kind))
    if container := get_origin(kind):
        items = value.values() if isinstance(value, dict) else value
        return type(value) is container and all(_is_of(v, get_args(kind)[-1]) for v in items)
    return kind is object or type(value) is kind


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _inside(name: str) -> str:
    if not _is_inside(name):
        raise ToolkitError(f"{name!r} would lie outside the trial's own folder.")
    return name
