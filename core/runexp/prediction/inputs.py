"""The input of `predict` and `redact`: documents, a table or records."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from runexp.errors import InputError
from runexp.io.documents import PLAIN, Documents, document_format, holds_documents
from runexp.io.files import read_source
from runexp.io.formats import Format, detect_format
from runexp.io.memory import Arguments
from runexp.io.native import KEYS
from runexp.io.options import NO_FIELD, ReadOptions
from runexp.io.source import Source
from runexp.io.tables import Table, table_of

STDIO = Path("-")

_T = TypeVar("_T")


@contextmanager
def real_files(file: Any, output: Path) -> Iterator[tuple[list[Path], Path]]:
    """Yield the paths to read and the path to write.

    Data in memory, stdin and stdout go through files, as format detection needs several passes.
    """
    with Arguments() as arguments, ExitStack() as stack:
        is_several = isinstance(file, list | tuple) and all(isinstance(f, Path) for f in file)
        paths = list(file) if is_several and file else [arguments.file(file, "file")]
        target = output
        if STDIO in paths and paths[1:]:
            raise InputError("standard input cannot be one of several inputs. Save it to a file.")
        if STDIO in (*paths, output):
            folder = Path(stack.enter_context(TemporaryDirectory()))
            target = folder / "standard output" if output == STDIO else target
        if STDIO in paths:
            paths = [folder / "standard input"]
            with paths[0].open("wb") as saved:
                shutil.copyfileobj(sys.stdin.buffer, saved)
        yield paths, target
        if output == STDIO:
            with target.open("rb") as written:
                shutil.copyfileobj(written, sys.stdout.buffer)
            sys.stdout.buffer.flush()


def find_documents(
    paths: Sequence[Path], formats: Mapping[str, Format], options: ReadOptions, *, by_lines: bool
) -> Documents | None:
    """None if the input is records. With `by_lines`, so is one plain text file by default."""
    source = Source(paths[0], options)
    if paths[1:]:
        found = True
    elif source.path.is_dir():
        found = holds_documents(source, formats)
    else:
        name = document_format(source, formats)
        found = name is not None and not (by_lines and name == PLAIN and not options.format)
    return Documents(paths, formats, options) if found else None


def read_table(source: Source, formats: Mapping[str, Format]) -> Table:
    """The file's rows if it is a table, and otherwise a row for each record."""
    reader = formats.get(source.options.format or detect_format(source, formats))
    if table := getattr(reader, "read_table", lambda source: None)(source):
        return table
    unread = dict.fromkeys(["spans_field", "class_field"], NO_FIELD)
    source.options = source.options.model_copy(update=unread)
    # Later passes read a copy of the source, so that each note is logged once.
    first = [source]
    return table_of(
        lambda: read_source(first.pop() if first else copy(source), formats),
        without=KEYS - {"id", "text", "document"},
    )


@contextmanager
def progress(items: Iterable[_T], total: int | None) -> Iterator[Iterable[_T]]:
    """Yield the items, with a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield items
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    parts = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    with Progress(*parts, console=console, transient=True, redirect_stdout=False) as bar:
        yield bar.track(items, total)
