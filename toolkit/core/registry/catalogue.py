"""The plugins that this process knows, and the entry points and files that they come from."""

import dataclasses
import hashlib
import inspect
import multiprocessing
import sys
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeGuard

import click
import cloudpickle
import pluggy

from toolkit.core.errors import PluginError, PluginWarning, ToolkitError
from toolkit.core.registry import hooks
from toolkit.core.registry.hooks import HOOK_OF_KIND
from toolkit.core.registry.plugin import Plugin, blame, describe, parse_spec

REGISTERED = "toolkit.register"
Packed = dict[tuple[str, str], bytes]
"""Pickled entries, by kind and name."""

_included: ContextVar[Packed | None] = ContextVar("included_plugins", default=None)


@dataclasses.dataclass(frozen=True)
class Entry:
    """A plugin, and where it came from. One that is `carried` came from a worker's parent."""

    kind: str
    name: str
    plugin: Any
    origin: str
    installed: bool = False
    carried: bool = False


class _Provider:
    """A module or object with hooks. Each has a manager, so that a failure has a known owner."""

    def __init__(self, namespace: object, origin: str) -> None:
        self.origin, self._manager = origin, pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self._manager.register(namespace)
        try:
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            known = ", ".join(HOOK_OF_KIND.values())
            raise PluginError(f"{origin}: {error}. The hooks are {known}.") from error
        self.has_hooks = bool(self._manager.get_hookcallers(namespace))

    def entries(self, kinds: Iterable[str] = HOOK_OF_KIND) -> Iterator[Entry]:
        for kind in kinds:
            for plugins in getattr(self._manager.hook, HOOK_OF_KIND[kind])():
                yield from (_entry(plugin, self.origin, kind) for plugin in plugins)


def import_file(path: Path) -> ModuleType:
    """Run a plugin file as a module that can travel to workers, which cannot import it."""
    code = path.read_bytes()
    module = ModuleType(f"toolkit_file_{path.stem}_{hashlib.sha256(code).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(code, str(path), "exec"), module.__dict__)
    cloudpickle.register_pickle_by_value(module)
    return module


class Catalogue:
    """Asks the installed packages for one kind of plugin when that kind is first needed."""

    def __init__(self) -> None:
        self.skipped: list[str] = []
        self._lock = threading.RLock()
        self._kinds: dict[str, dict[str, Entry]] = {}
        self._file_origin: str | None = None

    def entries(self, kind: str) -> dict[str, Entry]:
        if kind not in HOOK_OF_KIND:
            raise ToolkitError(f"No kind of plugin is called {kind!r}: {', '.join(HOOK_OF_KIND)}.")
        with self._lock:
            if kind not in self._kinds:
                by_name: dict[str, Entry] = {}
                for entry in self._installed(kind):
                    _add(by_name, entry)
                self._kinds[kind] = by_name
            return self._kinds[kind]

    def _installed(self, kind: str) -> Iterator[Entry]:
        for provider in list(self._providers):
            try:
                offered = list(provider.entries([kind]))
            except Exception as error:
                self._providers.remove(provider)
                self._skip(provider.origin, error)
            else:
                yield from (dataclasses.replace(entry, installed=True) for entry in offered)

    @cached_property
    def _providers(self) -> list[_Provider]:
        """Each entry point that imports. pluggy's own loader stops at the first failure."""
        providers = []
        for point in entry_points(group=hooks.PROJECT):
            origin = point.dist.name if point.dist else point.module
            try:
                providers.append(_Provider(point.load(), origin))
            except (Exception, SystemExit) as error:
                self._skip(f"{point.name} from {origin}", error)
        return providers

    def _skip(self, what: str, error: BaseException) -> None:
        self.skipped.append(what)
        warning = PluginWarning(f"Skipped the plugin {what}: {describe(error)}")
        warning.__cause__ = error
        if multiprocessing.parent_process() is None:  # a worker's parent has warned already
            warnings.warn(warning, stacklevel=2)

    def find(self, kind: str, name: str) -> Entry:
        included = _included.get() or {}
        if packed := included.get((kind, name)) or included.get((kind, name.lower())):
            return cloudpickle.loads(packed)
        entries = self.entries(kind)
        if entry := entries.get(name) or entries.get(name.lower()):
            return entry
        raise ToolkitError(f"No {kind} is called {name!r}. Choose from: {', '.join(entries)}.")

    def register(self, plugin: Any, replace: bool) -> None:
        origin = self._file_origin or REGISTERED
        if isinstance(plugin, Plugin | click.Command) or _is_plugin_class(plugin):
            offered = [_entry(plugin, origin)]
        else:
            if inspect.isfunction(plugin):
                plugin = SimpleNamespace(**{plugin.__name__: plugin})
            provider = _Provider(plugin, origin)
            if not provider.has_hooks:
                raise PluginError(
                    "toolkit.register takes a plugin, a click command, or something with "
                    "@toolkit.hookimpl functions. Wrap a score as TableScore(name, function)."
                )
            offered = list(provider.entries())
        for entry in offered:
            _add(self.entries(entry.kind), entry, replace)

    def load_file(self, path: Path) -> None:
        """Add the plugins of a file, which has hooks or calls `toolkit.register`."""
        for entry in self._local():
            if entry.origin == str(path):  # from an earlier load of this file
                del self._kinds[entry.kind][entry.name]
        self._file_origin = str(path)
        try:
            offered = list(_Provider(import_file(path), str(path)).entries())
        except NameTakenError:
            raise
        except (Exception, SystemExit) as error:
            self._skip(str(path), error)
            return
        finally:
            self._file_origin = None
        for entry in offered:
            _add(self.entries(entry.kind), entry)
        if not any(entry.origin == str(path) for entry in self._local()):
            self._skip(str(path), PluginError("it offers nothing; is @toolkit.hookimpl missing?"))

    def _local(self) -> list[Entry]:
        entries = (entry for kind in self._kinds.values() for entry in kind.values())
        return [entry for entry in entries if not entry.installed]

    def pack(self, names: Collection[str] | None = None) -> Packed:
        """The plugins that another process cannot find for itself: all, or those with `names`."""
        packed = {}
        for entry in self._local():
            # A plugin that cannot travel must not stop work that never uses it.
            with suppress(Exception):
                if entry.kind != "recipe" and (names is None or entry.name in names):
                    packed[entry.kind, entry.name] = cloudpickle.dumps(entry)
        return packed

    @contextmanager
    def including(self, packed: Packed) -> Iterator[None]:
        """Within the block, and nowhere else, these plugins are found first."""
        token = _included.set((_included.get() or {}) | packed)
        try:
            yield
        finally:
            _included.reset(token)

    def adopt(self, packed: Packed) -> None:
        """For a worker: take on its parent's plugins. Those that were registered here stay."""
        for entry in map(cloudpickle.loads, packed.values()):
            known = self.entries(entry.kind)
            if entry.name not in known or known[entry.name].carried or known[entry.name].installed:
                known[entry.name] = dataclasses.replace(entry, carried=True)


class NameTakenError(PluginError):
    """Two plugins of one kind have one name."""


def _add(entries: dict[str, Entry], entry: Entry, replace: bool = False) -> None:
    owner = entries.get(entry.name)
    if owner and not (replace or owner.carried):
        remedy = ", or pass replace=True" if entry.origin == REGISTERED else ""
        raise NameTakenError(
            f"Two {entry.kind} plugins are called {entry.name!r}: one from {owner.origin} and "
            f"one from {entry.origin}. Rename one{remedy}."
        )
    entries[entry.name] = entry


def _is_plugin_class(candidate: object) -> TypeGuard[type[Plugin]]:
    return isinstance(candidate, type) and issubclass(candidate, Plugin)


def _entry(plugin: Any, origin: str, hook_kind: str | None = None) -> Entry:
    plugin = plugin() if _is_plugin_class(plugin) else plugin
    kind = "recipe" if isinstance(plugin, click.Command) else getattr(plugin, "kind", None)
    if kind is None or kind != (hook_kind or kind):
        raise PluginError(f"{origin} offers {plugin!r} as a {hook_kind}, and it is not one.")
    name = getattr(plugin, "name", None)
    if not isinstance(name, str) or not name or any(mark in name for mark in ":,=+<> "):
        raise PluginError(f"{type(plugin).__name__} needs a name without spaces or any of :,=+<>")
    body = vars(type(plugin))
    if kind != "recipe" and body.get("__annotations__") and "__dataclass_fields__" not in body:
        raise PluginError(f"{type(plugin).__name__} has options: add @dataclass(frozen=True).")
    return Entry(kind, name, plugin, origin)


catalogue = Catalogue()


def register(plugin: object, *, replace: bool = False) -> None:
    """Add plugins for this process, without installing a package.

    Parameters
    ----------
    plugin
        A plugin, a click command, or a module or function with hooks.
    replace : bool
        Whether it may take a name that is in use.
    """
    catalogue.register(plugin, replace)


def configure(kind: str, spec: object, /, **options: object) -> Any:
    """Make the plugin that a spec names.

    Parameters
    ----------
    kind : str
        Such as "fitness", "model" or "optimizer".
    spec : str or plugin
        Such as "mlp:hidden=4".
    **options
        More of the plugin's own options, which `toolkit plugins` lists.

    Returns
    -------
    Plugin
    """
    if isinstance(spec, str):
        name, listed = parse_spec(spec)
        plugin, options = catalogue.find(kind, name).plugin, listed | options
    else:
        plugin = spec() if _is_plugin_class(spec) else spec
        if not isinstance(plugin, Plugin) or plugin.kind != kind:
            raise ToolkitError(f"The {kind} must be a name or a plugin of that kind, not {spec!r}.")
    if not options:
        return plugin
    with blame(kind, plugin.name):
        return plugin.configured(**options)
