"""Content hashes of values, files and folders."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from runexp.errors import InputError, unreadable


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def digest_path(path: Path) -> str:
    """Hash a file's bytes, or a folder's file names and contents, without hidden files."""
    try:
        if not path.is_dir():
            stat = path.stat()
            return _digest_file(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        entries = (entry for entry in path.iterdir() if not entry.name.startswith("."))
        return digest({entry.name: digest_path(entry) for entry in entries})
    except OSError as error:
        raise InputError(unreadable(path, error)) from error


@lru_cache(4096)
def _digest_file(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def list_files(folder: Path) -> list[str]:
    """The relative paths of all files under `folder` that are not hidden."""
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("[!.]*") if f.is_file())


def digest_files(folder: Path, *, but: tuple[str, ...] = ()) -> dict[str, str]:
    """Hash each file of `list_files`, except those whose path starts with a prefix in `but`."""
    return {n: digest_path(folder / n) for n in list_files(folder) if not n.startswith(but)}


def changed_files(folder: Path, digests: Mapping[str, str]) -> list[str]:
    """The files in `digests`, from `digest_files`, that are now missing or changed."""
    files = ((name, folder / name) for name in digests)
    return [
        name for name, file in files if not file.is_file() or digest_path(file) != digests[name]
    ]
