"""What decides a step's model. Names, paths and the number of processes do not."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from runexp.api.components import Component, StepReference
from runexp.api.registry import Plugin, installed
from runexp.api.specs import resolve
from runexp.digests import digest, digest_path
from runexp.errors import InputError
from runexp.steps.base import Step
from runexp.steps.splits import Dataset

# Where installed libraries lie, whose source is not followed.
_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def ingredients(step: Step, dataset: Dataset, outputs: Mapping[str, str]) -> dict[str, Any]:
    """`outputs` tells apart the models of each step that this one needs."""
    settings, settled = step.settings, step.settled(dataset)
    parts = [part for _, part in step.components()]
    parts += [value for value in settled.values() if isinstance(value, Component)]
    plugins: dict[str, str | int] = {}
    helpers: dict[str, str] = {}
    for part in parts:
        key, (sources, others) = f"{part.spec.kind} {part.name}", source_files(part.plugin)
        plugins[key] = _digest_sources(sources) if part.spec.version is None else part.spec.version
        helpers |= {key: _digest_sources(others)} if others else {}
    read, later = (
        step.reads(dataset),
        {"helpers": helpers, "settled": _plain(settled)},
    )
    return {
        "core": {step.kind: step.version},
        "settings": {k: v for k, v in _plain(settings).items() if k not in settings.incidental},
        "data": {name: split.digest for name, split in dataset.splits.items() if name in read},
        "upstream": [outputs[name] for name, _ in step.uses],
        "plugins": plugins,
        "revisions": [resolve(p.spec.revision)(p.options) for p in parts if p.spec.revision],
        # These came after release 1, and so are left out while they say nothing.
        **{name: part for name, part in later.items() if part},
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return {"name": value.name, **_plain(value.options)}
    if isinstance(value, BaseModel | dict):
        former = getattr(value, "former_values", {}).items()
        return {str(pair[0]): _plain(pair[1]) for pair in dict(value).items() if pair not in former}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, Path):
        return {"content": digest_path(value)}
    if isinstance(value, StepReference):
        return "(a step)"
    return value if isinstance(value, str | int | float | None) else str(value)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """In plain words, why two sets of ingredients give different fingerprints."""

    def changed(part: str) -> str:
        before, after = old.get(part, {}), new.get(part, {})
        return ", ".join(key for key in before | after if before.get(key) != after.get(key))

    wording = {
        "settings": f"its settings changed ({changed('settings')})",
        "data": f"its data changed ({changed('data')})",
        "settled": f"a key that it leaves out is now chosen otherwise ({changed('settled')})",
        "upstream": "a step that it needs has another result",
        "plugins": f"plugin code changed ({changed('plugins')})",
        "helpers": f"code that a plugin imports changed ({changed('helpers')})",
        "revisions": "its model has another revision",
        "core": "this version of runexp computes it differently",
    }
    return [words for part, words in wording.items() if old.get(part) != new.get(part)]


def source_files(plugin: Plugin) -> tuple[list[Path], list[Path]]:
    """The code of a plugin that has no version, and the helper modules that it imports.

    Its code is the modules that its spec names, and all that they import from its own package.
    A helper is any other module that they reach, outside runexp and the installed libraries.
    """
    if plugin.spec.version is not None:
        return [], []
    named = {plugin.module}
    for field in fields(plugin.spec):
        value = getattr(plugin.spec, field.name)
        if isinstance(value, str) and field.name not in ("name", "summary"):
            named.update(_modules_of(value))
        elif callable(value):
            named.add(getattr(value, "__module__", plugin.module))
    package, beside = _top(plugin.module), Path(plugin.package).parent
    versioned = {_top(other.module) for other in installed().plugins if other.spec.version}
    found: dict[bool, dict[str, Path]] = {True: {}, False: {}}
    pending = [(module, True) for module in named]
    while pending:
        module, own = pending.pop()
        if _top(module) == "runexp" or module in found[own] or module in found[True]:
            continue
        file = None if _top(module) in versioned and not own else _find(module, beside)
        if file and (own or not any(map(file.is_relative_to, _LIBRARIES))):
            found[own][module] = file
            home = module if file.stem == "__init__" else module.rpartition(".")[0]
            imported = _imports(file.read_bytes(), home, file)
            pending += [(name, own and _top(name) == package) for name in imported]
            # Importing a module also runs its package.
            pending += [(home, False)] if home and not own else []
    return [*found[True].values()], [
        f for name, f in found[False].items() if name not in found[True]
    ]


def _digest_sources(files: list[Path]) -> str:
    sources = (file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return digest(sorted(hashlib.sha256(source).hexdigest() for source in sources))


def _top(module: str) -> str:
    return module.partition(".")[0]


def _modules_of(reference: str) -> list[str]:
    """Without a colon, any of the dots could be where the module's name ends."""
    if ":" in reference:
        return [reference.partition(":")[0]]
    return [reference[:at] for at, character in enumerate(reference) if character == "."]


def _find(module: str, beside: Path) -> Path | None:
    """The module's source, without importing it: that might import torch."""
    top, *rest = module.split(".")
    spec = sys.modules[top].__spec__ if top in sys.modules else find_spec(top) if top else None
    if spec is None and beside.is_absolute():
        # A local file may put its folder, or one in it, on the path when its factory is called.
        spec = PathFinder.find_spec(top, list(map(str, [beside, *sorted(beside.glob("*/"))])))
    if spec is None:
        return None
    files = [Path(spec.origin)] if spec.origin and not rest else []
    if rest:
        bases = [Path(root, *rest) for root in spec.submodule_search_locations or ()]
        files = [file for base in bases for file in (base.with_suffix(".py"), base / "__init__.py")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


@lru_cache(256)
def _imports(source: bytes, package: str, file: Path) -> list[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno}: {error.msg}. Mend that file.") from error
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, (base, node.module)))
            modules += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return modules
