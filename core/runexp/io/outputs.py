"""The guard that keeps every command from overwriting someone's work.

A command may replace a file that it wrote itself and that nobody has changed since. It knows such
a file by a receipt in the user's cache: the command's name and the digest of what it wrote.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from runexp.atomic import is_stream, naming_errors, write_text
from runexp.digests import digest, digest_path
from runexp.errors import InputError
from runexp.logs import log
from runexp.paths import cache_folder


@contextmanager
def guard_output(
    path: Path | None,
    command: str,
    inputs: Iterable[Path] = (),
    *,
    overwrite: bool | None,
    folder: bool = False,
) -> Iterator[None]:
    """Wrap the work that writes `path`, and refuse before it starts if the file must be kept.

    `overwrite=True` allows replacing any file except `inputs` and files inside them. Pass None for
    a file that the user did not name, which no flag can overwrite. With `folder`, `path` is a
    folder to write files into, and the caller checks that none of those is an input.
    """
    if path is not None and path.exists() and path.is_dir() != folder:
        found, wanted = ("not a folder", "folder") if folder else ("a folder", "file")
        raise InputError(f"{path}: this is {found}. Name the {wanted} to write.")
    if path is None or (is_stream(path) and not folder):
        yield
        return
    receipt = cache_folder() / "written" / digest(os.fsdecode(path.resolve()))
    if path.exists():
        refuse_inputs(path, inputs)
        is_ours = os.access(receipt, os.R_OK) and receipt.read_text() == _receipt(path, command)
        has_content = any(path.glob("[!.]*")) if folder else path.stat().st_size
        if has_content and not (is_ours or overwrite):
            flag = " To replace it, give --overwrite (overwrite=True in Python)."
            raise InputError(
                f"{path} exists, and this command did not write it or it has been changed since. "
                f"It may hold your work, so name another output, or move it."
                f"{'' if overwrite is None else flag}"
            )
    before = _version(path)
    with naming_errors(path):
        yield
    if folder or _version(path) != before:
        try:
            write_text(receipt, [_receipt(path, command)])
        except OSError as error:
            note = "%s cannot be written (%s), so replacing %s will take --overwrite."
            log.info(note, receipt.parent, error.strerror, path)


def refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of `inputs`, or lies inside one."""
    parents = path.resolve().parents
    for source in filter(Path.exists, inputs):
        if (path.exists() and source.samefile(path)) or source.resolve() in parents:
            raise InputError(
                f"{path} is the input too, or data that the model learnt from, and would be lost. "
                "Name another output."
            )


def _receipt(path: Path, command: str) -> str:
    return f"{command} {digest_path(path)}"


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
