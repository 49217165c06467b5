"""The cache folder, sizes on disk, and the relative paths in a manifest or a `--set`."""

import os
from pathlib import Path


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("RUNEXP_CACHE") or user_cache_dir("runexp")).expanduser()


def size_of(*paths: Path) -> int:
    """The bytes in these files and folders. One that is missing has none."""
    files = (file for path in paths for file in (path, *path.rglob("*")))
    return sum(file.stat().st_size for file in files if file.is_file())


class Written(str):
    """A string from a manifest or a flag. It remembers the folder that it is relative to."""

    __slots__ = ("base",)
    base: Path

    @classmethod
    def within(cls, base: Path, text: str) -> "Written":
        written = cls(text)
        written.base = base
        return written


def locate(value: str | Path) -> Path:
    """Resolve `value` against its base folder, or else the current one."""
    base = value.base if isinstance(value, Written) else Path.cwd()
    try:
        return (base / Path(value).expanduser()).resolve()
    except RuntimeError as error:
        raise ValueError(f'"{value}" starts with ~ but names no home folder') from error


def locate_or_name(value: str | Path) -> str | Path:
    """Resolve `value` as a path if it looks like one or exists, and otherwise keep it as a name."""
    path = locate(value)
    is_path = path.exists() or isinstance(value, Path) or value.startswith((".", "/", "~"))
    return path if is_path or Path(value).is_absolute() else str(value)
