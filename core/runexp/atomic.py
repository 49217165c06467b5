"""Atomic file writes."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any


def sibling(path: Path) -> Path:
    """An unused hidden name beside `path`, so that a rename onto `path` stays on one disk."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Add `path` to an OSError that names no file, such as "File too large"."""
    try:
        yield
    except OSError as error:
        if error.errno:
            error.filename = error.filename or str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    # For a symlink, replace its target and keep the link.
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = sibling(path)
    try:
        with naming_errors(path):
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        if path.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def destination(path: Path) -> AbstractContextManager[Path]:
    """Like `replacing`, but a pipe or a device is written in place. Open it in append mode."""
    return nullcontext(path) if is_stream(path) else replacing(path)


def write_text(path: Path, chunks: Iterable[str]) -> None:
    """Stream `chunks` to `path` as UTF-8, with line ends as given."""
    with destination(path) as target, target.open("a", encoding="utf-8", newline="") as out:
        out.writelines(chunks)


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or a name like /dev/stdout, which a rename would destroy."""
    if not path.is_file():
        return path.exists()
    standard = (Path("/dev/fd", descriptor) for descriptor in "12")
    return path.is_symlink() and any(fd.exists() and fd.samefile(path) for fd in standard)


def write_json(path: Path, value: Any) -> None:
    write_text(path, [json.dumps(value, ensure_ascii=False, indent=2), "\n"])


def apply_umask(file: Path) -> None:
    """Give `file` the default permissions. Libraries that use a temporary file leave 0600."""
    # Python can read the umask only by changing it, which is not thread-safe.
    probe = sibling(file)
    probe.touch()
    try:
        shutil.copymode(probe, file)
    finally:
        probe.unlink()
