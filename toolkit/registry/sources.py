"""Where plugins come from: entry points and files, read through pluggy."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import pluggy

from toolkit.errors import PluginError
from toolkit.registry import hooks


@dataclass(frozen=True)
class Source:
    """A module or object with hook implementations."""

    origin: str
    manager: pluggy.PluginManager

    @classmethod
    def of(cls, namespace: object, origin: str) -> "Source":
        # One manager a source: a hook call then speaks for that source alone, so a failure or a
        # name has a known owner.
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        manager.register(namespace)
        try:
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            known = ", ".join(hooks.HOOK_OF_KIND.values())
            raise PluginError(f"{origin}: {error}. The hooks are {known}.") from error
        return cls(origin, manager)

    @property
    def is_empty(self) -> bool:
        return not any(self._hook(kind).get_hookimpls() for kind in hooks.HOOK_OF_KIND)

    def plugins(self, kind: str) -> list[Any]:
        return [plugin for offered in self._hook(kind)() for plugin in offered]

    def _hook(self, kind: str) -> pluggy.HookCaller:
        hook: pluggy.HookCaller = getattr(self.manager.hook, hooks.HOOK_OF_KIND[kind])
        return hook


def installed_sources(skip: Callable[[str, BaseException], None]) -> Iterator[Source]:
    """Each `toolkit` entry point that imports. pluggy's own loader stops at the first failure."""
    for point in entry_points(group=hooks.PROJECT):
        origin = point.dist.name if point.dist else point.module
        try:
            yield Source.of(point.load(), origin)
        except (Exception, SystemExit) as error:
            skip(f"{point.name} from {origin}", error)


def import_file(path: Path) -> ModuleType:
    """Run a plugin file as a module that can travel to workers, which cannot import it."""
    code = path.read_bytes()
    module = ModuleType(f"toolkit_file_{path.stem}_{hashlib.sha256(code).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(code, str(path), "exec"), module.__dict__)
    cloudpickle.register_pickle_by_value(module)
    return module
