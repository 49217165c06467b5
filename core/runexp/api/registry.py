"""Plugin discovery and lookup, and the listing for `runexp plugins`."""

import hashlib
import importlib.util
import sys
from collections.abc import Container, Iterable
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy
from pydantic_core import to_jsonable_python

from runexp.api import specs as hooks
from runexp.api.specs import KINDS, Spec, field_help, resolve
from runexp.errors import InputError, suggest
from runexp.logs import log

if TYPE_CHECKING:
    from runexp.io.formats import Format


@dataclass(frozen=True)
class Plugin:
    """A spec, and where it came from."""

    spec: Spec
    # The distribution that installed it, or the path of its local file.
    package: str
    # The module whose hook returned it.
    module: str

    @property
    def is_built_in(self) -> bool:
        return self.package == hooks.PROJECT


class Registry:
    """The installed plugins, plus any that are defined in `files`."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.plugins: list[Plugin] = []
        self.files: list[PluginFile] = []
        # The error of each entry point that failed to load, keyed by "package:name".
        self.failures: dict[str, str] = {}
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        # pluggy's own loader stops at the first broken import, and lets a package displace
        # another that uses the same entry-point name.
        for point in entry_points(group=hooks.PROJECT):
            package = point.dist.name if point.dist else point.module
            self._add(package, f"{package}:{point.name}", point.load)
        for file in files:
            self._add(str(file), str(file), partial(self._import, file))

    def _import(self, path: Path) -> ModuleType:
        module = (file := PluginFile(path.resolve(), path.read_bytes())).load()
        self.files.append(file)
        return module

    def _add(self, package: str, key: str, load: Any) -> None:
        try:
            module = load()
            others = self._manager.get_plugins()
            if module in others:
                return
            self._manager.register(module, key)
            self._manager.check_pending()
            results = self._manager.subset_hook_caller("runexp_plugins", others)()
            specs = [spec for result in results for spec in result]
            if not specs or not all(isinstance(spec, Spec) for spec in specs):
                raise TypeError("it needs a @hookimpl function runexp_plugins that returns specs")
        except Exception as error:  # Plugin code can raise anything. Users see `failures`.
            self.failures[key] = f"{type(error).__name__}: {error}"
            if self._manager.has_plugin(key):
                self._manager.unregister(name=key)
            return
        module_name = getattr(module, "__name__", type(module).__module__)
        self.plugins += [Plugin(spec, package, module_name) for spec in specs]

    def names(self, kind: str) -> list[str]:
        return sorted({plugin.spec.name for plugin in self.plugins if plugin.spec.kind == kind})

    def get(self, kind: str, name: str) -> Plugin:
        """An outside plugin overrides a built-in one, so adding a built-in breaks no plugin."""
        found = [p for p in self.plugins if (p.spec.kind, p.spec.name) == (kind, name)]
        outside = [plugin for plugin in found if not plugin.is_built_in]
        if len(outside) > 1:
            packages = " and ".join(sorted(plugin.package for plugin in outside))
            raise InputError(
                f'the {kind} "{name}" is provided by both {packages}. Remove or rename one.'
            )
        if outside and len(found) > 1:
            _note_override(kind, name, outside[0].package)
        if found:
            return (outside or found)[0]
        message = f'there is no {kind} named "{name}". {suggest(name, self.names(kind))}'
        for other in KINDS:
            if name in self.names(other):
                message += f' "{name}" is a plugin of the kind "{other}".'
        for key, cause in self.failures.items():
            message += f" It may belong to {key}, which failed to load ({cause})."
        raise InputError(message)

    def without_overrides(self, names: Container[tuple[str, str]]) -> "Registry":
        """A copy in which each (kind, name) of `names` can only be the built-in plugin."""
        narrowed = copy(self)
        narrowed.plugins = [
            p for p in self.plugins if p.is_built_in or (p.spec.kind, p.spec.name) not in names
        ]
        return narrowed

    def faults(self) -> list[str]:
        """A message for each package that failed to load, and for each name collision."""
        faults = [f"{key} failed to load ({cause})." for key, cause in self.failures.items()]
        for kind, name in sorted({(p.spec.kind, p.spec.name) for p in self.plugins}):
            try:
                self.get(kind, name)
            except InputError as clash:
                faults.append(str(clash))
        return faults

    def formats(self) -> dict[str, "Format"]:
        names = self.names("format")
        return {name: resolve(self.get("format", name).spec.factory) for name in names}


@cache  # Once in a process, though a command looks a plugin up many times.
def _note_override(kind: str, name: str, package: str) -> None:
    log.info('The %s "%s" from %s is used in place of the built-in one.', kind, name, package)


@cache
def installed() -> Registry:
    return Registry()


@dataclass(frozen=True)
class PluginFile:
    """A local plugin file, with a snapshot of its source."""

    path: Path
    source: bytes

    def load(self) -> ModuleType:
        name = f"runexp_local_{hashlib.sha256(bytes(self.path) + self.source).hexdigest()[:16]}"
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, self.path)
            if spec is None:
                raise ImportError("a file of plugins must end in .py")
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                # Compiled from the bytes that were hashed: cached bytecode can miss a quick edit.
                exec(compile(self.source, str(self.path), "exec"), module.__dict__)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def catalogue(registry: Registry, name: str | None = None) -> list[Plugin]:
    """All plugins, or those with that name, sorted by kind and name."""
    plugins = sorted(registry.plugins, key=lambda p: (KINDS.index(p.spec.kind), p.spec.name))
    wanted = [plugin for plugin in plugins if name in (None, plugin.spec.name)]
    if name is not None and not wanted:
        advice = suggest(name, {plugin.spec.name for plugin in plugins})
        raise InputError(f'there is no plugin named "{name}". {advice}')
    return wanted


def describe_plugin(plugin: Plugin) -> dict[str, Any]:
    """Its entry in `runexp plugins --json`."""
    spec, descriptions = plugin.spec, field_help(plugin.spec.options)
    options = {
        key: {
            "required": field.is_required(),
            "default": None
            if field.is_required()
            else to_jsonable_python(field.get_default(call_default_factory=True), fallback=str),
            "description": descriptions[key],
        }
        for key, field in spec.options.model_fields.items()
    }
    metadata = ("scores", "default_loss", "accepts")
    return {
        "kind": spec.kind,
        "name": spec.name,
        "package": plugin.package,
        "summary": spec.summary,
        **{key: getattr(spec, key) for key in metadata if hasattr(spec, key)},
        "options": options,
    }
