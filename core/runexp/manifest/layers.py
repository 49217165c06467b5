"""Reading a manifest, and laying tables over each other: parents, defaults and `--set`."""

import codecs
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from runexp.errors import InputError, suggest
from runexp.paths import Written, locate
from runexp.records import SPLITS

Table = dict[str, Any]
# As a value, this removes an inherited key.
UNSET = ""
MOST_NESTING = 32
# What messages call a manifest that is in no file.
IN_MEMORY = Path("<manifest>")
_TOO_DEEP = (
    f"tables and lists are nested over {MOST_NESTING} deep, and no key needs that. Flatten them."
)


def read_manifest(path: Path, children: tuple[Path, ...] = ()) -> Table:
    """The manifest's table, merged over those of the manifests that it extends."""
    if path.resolve() in children:
        chain = " -> ".join(file.name for file in (*children, path))
        raise InputError(f"{children[0]}: `extends` goes in a circle ({chain}). Remove one.")
    try:
        table = _anchor(tomllib.loads(_decode(path)), path.resolve().parent)
    except tomllib.TOMLDecodeError as error:
        raise InputError(_explain(path, error)) from error
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    return _over_parents(table, path, children)


def adopt_manifest(manifest: Mapping[str, Any], path: Path) -> Table:
    """As `read_manifest`, for a dict that stands for the file `path`."""
    try:
        table = {"name": "manifest"} | _anchor(manifest, path.resolve().parent)
        return _over_parents(table, path, ())
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None


def _over_parents(table: Table, path: Path, children: tuple[Path, ...]) -> Table:
    if children:
        # A parent's name would make a child replace the parent's results.
        table.pop("name", None)
    parent = table.pop("extends", None)
    if parent is None:
        return table
    if not isinstance(parent, str) or not locate(parent).is_file():
        raise InputError(
            f"{path}: extends is {parent!r}, which is not a file. "
            "Give the path of a manifest, relative to this one."
        )
    return merge(read_manifest(locate(parent), (*children, path.resolve())), table)


def _decode(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        nearby = [str(file) for file in path.parent.glob("*.toml")]
        remedy = suggest(str(path), nearby) if nearby else "`runexp init` writes some manifests."
        raise InputError(f"{path}: cannot read it ({error.strerror}). {remedy}") from error
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub(r"\r\n?", "\n", raw.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: TOML must be UTF-8, and this is not. Save it so."
        ) from error


def _anchor(value: Any, base: Path, depth: int = 0) -> Any:
    if depth > MOST_NESTING:
        raise RecursionError
    if isinstance(value, Mapping):
        return {key: _anchor(item, base, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_anchor(item, base, depth + 1) for item in value]
    if isinstance(value, str | Path) and not isinstance(value, Written):
        return Written.within(base, str(value))
    return value


def _explain(path: Path, error: tomllib.TOMLDecodeError) -> str:
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    if place is None:
        return f"{path}: this is not valid TOML: {error}."
    line, hint = _decode(path).split("\n")[int(place[1]) - 1], ""
    character = line[int(place[2]) - 1 :][:1]
    if not character.isascii():
        name = unicodedata.name(character, "an invisible character").lower()
        hint = f" There stands U+{ord(character):04X} ({name}). Type it again in ASCII."
    elif "\\" in line:
        hint = " Write a Windows path with / or in 'single quotes'."
    return f"{path}:{place[1]}: this is not valid TOML: {error}.{hint}"


def parse_overrides(overrides: Mapping[str, Any] | Iterable[str]) -> list[Table]:
    """A table for each `KEY=VALUE`. A value is TOML if it parses as such, and otherwise text."""
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_pair, overrides)
    tables = []
    try:
        for key, value in pairs:
            table = _anchor(UNSET if value is None else value, Path.cwd(), key.count("."))
            for part in reversed(key.split(".")):
                table = {part.strip().strip("\"'"): table}
            tables.append(table)
    except RecursionError:
        raise InputError(f"--set: {_TOO_DEEP}") from None
    return tables


def _pair(assignment: str) -> tuple[str, Any]:
    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not equals or not key:
        raise InputError(f"--set {assignment}: give KEY=VALUE, such as defaults.epochs=2.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.lstrip().startswith(("[", "{")):
            raise InputError(
                f"--set {assignment}: this is not valid TOML ({error}). "
                f'Quote the strings in it, and the whole for the shell: \'{key}=["a", "b"]\'.'
            ) from error
        return key, text


def merge(under: Any, over: Any, path: tuple[str, ...] = ()) -> Any:
    """Tables merge key by key, unless they name different plugins. Other values replace."""
    if not isinstance(over, dict):
        return over
    if isinstance(under, list):
        return _merge_items(under, over, path)
    if isinstance(under, str) and under != UNSET and path[-1:] != ("data",):
        under = {"name": under}
    if not isinstance(under, dict):
        return over
    plugin = over.get("name") if path else None
    if isinstance(plugin, str) and plugin != under.get("name", plugin):
        return over
    if path[-1:] == ("data",) and "corpus" in over:
        stale = SPLITS if over["corpus"] == under.get("corpus") else (*SPLITS, "size")
        under = {key: value for key, value in under.items() if key not in stale}
    return under | {key: merge(under.get(key), item, (*path, key)) for key, item in over.items()}


def _merge_items(items: list[Any], over: Table, path: tuple[str, ...]) -> list[Any]:
    """Change items of a list by position or plugin name, as in `strategies.fgm.epsilon`."""
    names = [item.get("name") if isinstance(item, dict) else item for item in items]
    places = {name: index for index, name in enumerate(names) if isinstance(name, str)}
    places |= {str(index): index for index in range(len(items))}
    merged = list(items)
    for key, item in over.items():
        if key not in places:
            raise InputError(
                f'{".".join(path)} is a list, and has no item "{key}". {suggest(key, places)}'
            )
        merged[places[key]] = merge(items[places[key]], item, (*path, key))
    return merged


def without_unset(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_unset(item) for key, item in value.items() if item != UNSET}
    if isinstance(value, list):
        return [without_unset(item) for item in value if item != UNSET]
    return value
