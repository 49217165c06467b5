"""The source files of a plugin that has no version number, for its fingerprint."""

import ast
import hashlib
import site
import sys
import sysconfig
from dataclasses import fields
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from runexp.api.registry import Plugin, installed
from runexp.digests import digest
from runexp.errors import InputError

# Where installed libraries lie, whose source is not followed.
_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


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
        module, is_plugin_code = pending.pop()
        if _top(module) == "runexp" or module in found[is_plugin_code] or module in found[True]:
            continue
        file = None if _top(module) in versioned and not is_plugin_code else _find(module, beside)
        if file and (is_plugin_code or not any(map(file.is_relative_to, _LIBRARIES))):
            found[is_plugin_code][module] = file
            home = module if file.stem == "__init__" else module.rpartition(".")[0]
            imported = _imports(file.read_bytes(), home, file)
            pending += [(name, is_plugin_code and _top(name) == package) for name in imported]
            # Importing a module also runs its package.
            pending += [(home, False)] if home and not is_plugin_code else []
    return [*found[True].values()], [
        f for name, f in found[False].items() if name not in found[True]
    ]


def digest_sources(files: list[Path]) -> str:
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
