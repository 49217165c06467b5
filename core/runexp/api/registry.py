"""Finding plugins, and describing those that were found."""

import hashlib
import importlib.util
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy
from pydantic_core import to_jsonable_python

from runexp.api import specs as hooks
from runexp.api.specs import KINDS, Spec, resolve
from runexp.errors import InputError, suggest
from runexp.io.formats import Format


@dataclass(frozen=True)
class Plugin:
    """A spec, and where it came from."""

    spec: Spec
    # The distribution that installed it, or the path of its local file.
    package: str
    # The module whose hook returned it.
    module: str


class Registry:
    """The installed plugins, and those of some local files."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.plugins: list[Plugin] = []
        self.files: list[PluginFile] = []
        # Why each broken entry point, as "package:name", gave no plugins.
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
            answers = self._manager.subset_hook_caller("runexp_plugins", others)()
            specs = [spec for answer in answers for spec in answer]
            if not specs or not all(isinstance(spec, Spec) for spec in specs):
                raise TypeError("it needs a @hookimpl function runexp_plugins that returns specs")
        except Exception as error:  # Anyone's code runs here; `failures` is shown to the user.
            self.failures[key] = f"{type(error).__name__}: {error}"
            if self._manager.has_plugin(key):
                self._manager.unregister(name=key)
            return
        home = getattr(module, "__name__", type(module).__module__)
        self.plugins += [Plugin(spec, package, home) for spec in specs]

    def names(self, kind: str) -> list[str]:
        return sorted({plugin.spec.name for plugin in self.plugins if plugin.spec.kind == kind})

    def get(self, kind: str, name: str) -> Plugin:
        found = [p for p in self.plugins if (p.spec.kind, p.spec.name) == (kind, name)]
        found = [plugin for plugin in found if not plugin.spec.gives_way] or found
        if len(found) == 1:
            return found[0]
        if found:
            packages = " and ".join(sorted(plugin.package for plugin in found))
            raise InputError(
                f'the {kind} "{name}" is provided by both {packages}. Remove or rename one.'
            )
        message = f'there is no {kind} named "{name}". {suggest(name, self.names(kind))}'
        for other in KINDS:
            if name in self.names(other):
                message += f' "{name}" is a plugin of the kind "{other}".'
        for key, cause in self.failures.items():
            message += f" It may belong to {key}, which failed to load ({cause})."
        raise InputError(message)

    def faults(self) -> list[str]:
        """Each package that failed to load, and each name that two plugins claim."""
        faults = [f"{key} failed to load ({cause})." for key, cause in self.failures.items()]
        for kind, name in sorted({(p.spec.kind, p.spec.name) for p in self.plugins}):
            try:
                self.get(kind, name)
            except InputError as clash:
                faults.append(str(clash))
        return faults

    def formats(self) -> dict[str, Format]:
        names = self.names("format")
        return {name: resolve(self.get("format", name).spec.factory) for name in names}


@cache
def installed() -> Registry:
    return Registry()


@dataclass(frozen=True)
class PluginFile:
    """A local file of plugins, as it was when it was read."""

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


def catalogue(registry: Registry, name: str | None = None) -> list[dict[str, Any]]:
    """An entry for each plugin, or for each of that name."""
    plugins = sorted(registry.plugins, key=lambda p: (KINDS.index(p.spec.kind), p.spec.name))
    wanted = [plugin for plugin in plugins if name in (None, plugin.spec.name)]
    if name is not None and not wanted:
        advice = suggest(name, {plugin.spec.name for plugin in plugins})
        raise InputError(f'there is no plugin named "{name}". {advice}')
    return list(map(_entry, wanted))


def _entry(plugin: Plugin) -> dict[str, Any]:
    spec = plugin.spec
    options = {
        key: {
            "required": field.is_required(),
            "default": None
            if field.is_required()
            else to_jsonable_python(field.get_default(call_default_factory=True), fallback=str),
            "description": field.description or "",
        }
        for key, field in spec.options.model_fields.items()
    }
    traits = ("scores", "default_loss", "accepts")
    return {
        "kind": spec.kind,
        "name": spec.name,
        "package": plugin.package,
        "summary": spec.summary,
        **{trait: getattr(spec, trait) for trait in traits if hasattr(spec, trait)},
        "options": options,
    }
