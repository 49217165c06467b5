"""Content hashes of values, files and plugins' source."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from runexp.api.registry import Plugin
from runexp.errors import InputError


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def digest_path(path: Path) -> str:
    """Of a file's bytes, or of a folder's files and their names in it, hidden ones aside."""
    try:
        if not path.is_dir():
            stat = path.stat()
            return _digest_file(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        entries = (entry for entry in path.iterdir() if not entry.name.startswith("."))
        return digest({entry.name: digest_path(entry) for entry in entries})
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


@lru_cache(1024)
def _digest_file(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def digest_source(plugin: Plugin) -> str:
    """Of the modules that a spec names, and all that they import from their own package."""
    modules = {plugin.module}
    for field in fields(plugin.spec):
        value = getattr(plugin.spec, field.name)
        if isinstance(value, str) and field.name not in ("name", "summary"):
            modules.update(_modules_of(value))
        elif callable(value):
            modules.add(getattr(value, "__module__", plugin.module))
    own = plugin.module.partition(".")[0]
    seen: dict[str, str] = {}
    pending = [module for module in modules if module.partition(".")[0] != "runexp"]
    while pending:
        module = pending.pop()
        file = None if module in seen else _find(module)
        if file is None:
            continue
        source = file.read_bytes()
        seen[module] = hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        pending += [name for name in _imports(source, package) if name.partition(".")[0] == own]
    return digest(sorted(seen.values()))


def _modules_of(reference: str) -> list[str]:
    """Without a colon, any of the dots could be where the module's name ends."""
    if ":" in reference:
        return [reference.partition(":")[0]]
    return [reference[:at] for at, character in enumerate(reference) if character == "."]


def _find(module: str) -> Path | None:
    """The module's source, without importing it: that might import torch."""
    top, *rest = module.split(".")
    spec = sys.modules[top].__spec__ if top in sys.modules else find_spec(top)
    if spec is None:
        return None
    files: Iterable[Path] = [Path(spec.origin)] if spec.origin and not rest else []
    if rest:
        bases = [Path(root, *rest) for root in spec.submodule_search_locations or ()]
        files = [file for base in bases for file in (base.with_suffix(".py"), base / "__init__.py")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _imports(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, (base, node.module)))
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
