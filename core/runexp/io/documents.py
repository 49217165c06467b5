"""Documents: files that each hold one text, such as .txt, .docx and .pdf, and folders of them.

A document's example has the file's name as its id. Its `extra` may have `pages`, the offset at
which each page starts, and `problem`, which says why some or all of the file was not read.
"""

import os
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from runexp.errors import InputError, RunError, count, some, unreadable
from runexp.io.formats import Claim, Format, folder_formats
from runexp.io.options import ReadOptions
from runexp.io.source import Source
from runexp.logs import log
from runexp.records import Example

# The format that reads a plain text file as one document.
PLAIN = "document"
# A folder is told from one of token files or the like by this many of its .txt files.
SAMPLE_FILES = 9


def are_documents(examples: Iterable[Example]) -> bool:
    """Whether most of the texts have several lines."""
    return sum(1 if "\n" in example.text.strip() else -1 for example in examples) > 0


def page_of(document: Example, offset: int) -> int | None:
    """The number of the page, from 1, if the document has pages."""
    return bisect(document.extra.get("pages", ()), offset) or None


def document_format(source: Source, formats: Mapping[str, Format]) -> str | None:
    """The format that can read this file as one document, or None if it holds records."""
    readers = _readers(formats)
    if source.options.format:
        return source.options.format if source.options.format in readers.values() else None
    binary = {name: f for name, f in formats.items() if getattr(f, "BINARY", False)}
    if claimed := [name for name, format in binary.items() if format.claim(source)]:
        return claimed[0] if claimed[0] in readers.values() else None
    if source.options.model_dump(exclude_defaults=True, exclude={"encoding"}):
        return None
    # Prose can have the shape of a table, or start like a damaged file of records.
    is_named = readers.get(source.path.suffix.lower()) == PLAIN
    weak = {None, Claim.REST, *((Claim.SHAPE, Claim.DAMAGED) if is_named else ())}
    others = (f for name, f in formats.items() if name not in binary and hasattr(f, "claim"))
    return None if source.head and any(f.claim(source) not in weak for f in others) else PLAIN


def holds_documents(source: Source, formats: Mapping[str, Format]) -> bool:
    """Whether to read this folder as documents, as opposed to BRAT or a corpus's splits."""
    readers = _readers(formats)
    if source.options.format:
        return source.options.format in readers.values()
    if folder_formats(source, formats):
        return False
    files = (path for path in map(Path, _walk(source.path)) if path.suffix.lower() in readers)
    sample = [Source(path) for path in islice(files, SAMPLE_FILES)]
    return 2 * sum(_holds_records(file, formats) for file in sample) < len(sample)


def _holds_records(source: Source, formats: Mapping[str, Format]) -> bool:
    try:
        return document_format(source, formats) is None
    except InputError:
        # `Documents` reports the error when it comes to this file.
        return False


def _readers(formats: Mapping[str, Format]) -> dict[str, str]:
    """The format for each extension of a document."""
    named = ((name, f) for name, f in formats.items() if getattr(f, "DOCUMENTS", False))
    return {suffix: name for name, f in named for suffix in getattr(f, "EXTENSIONS", ())}


def _walk(folder: Path) -> Iterator[str]:
    """Its files at any depth and its links to folders, without hidden and Office's lock files."""
    try:
        with os.scandir(folder) as found:
            entries = sorted((e.path, e.is_dir(follow_symlinks=False)) for e in found)
    except OSError as error:
        raise InputError(unreadable(folder, error)) from error
    for path, is_folder in entries:
        if not path.rpartition(os.sep)[2].startswith((".", "~$")):
            yield from _walk(Path(path)) if is_folder else [path]


class DocumentFile(NamedTuple):
    """A document's path, its name below the folder that all were found in, and its format."""

    path: str
    name: str
    format: str


class Documents:
    """The documents among some files and folders. Iterating reads them, one at a time.

    A file that cannot be read is logged, and gives an empty text with a `problem`. If it is the
    only input, its InputError is raised instead.
    """

    def __init__(
        self, paths: Sequence[Path], formats: Mapping[str, Format], options: ReadOptions
    ) -> None:
        self._formats, self._options = formats, options
        self.is_single = len(paths) == 1 and not paths[0].is_dir()
        self.incomplete: list[str] = []
        self.files = [self._only(paths[0])] if self.is_single else self._find(paths)

    def _only(self, path: Path) -> DocumentFile:
        format = document_format(Source(path, self._options), self._formats)
        return DocumentFile(str(path), _printable(path.name), format or PLAIN)

    def _find(self, paths: Sequence[Path]) -> list[DocumentFile]:
        for path in (path for path in paths if not path.exists()):
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
        root = os.path.commonpath([(p if p.is_dir() else p.parent).absolute() for p in paths])
        readers, files, others = _readers(self._formats), {}, defaultdict(list)
        for file in (file for p in paths for file in (_walk(p) if p.is_dir() else [str(p)])):
            name = _printable(os.path.relpath(file, root).replace(os.sep, "/"))
            if (suffix := Path(file).suffix.lower()) in readers:
                files[os.path.relpath(file, root)] = DocumentFile(file, name, readers[suffix])
            else:
                others[suffix].append(name)
        kinds = ", ".join(sorted(readers))
        if not files:
            raise InputError(
                f"{some(map(str, paths))}: there is no document here ({kinds}). "
                "Give any other kind of file by itself."
            )
        for names in others.values():
            log.warning("not read, as only %s files are documents: %s.", kinds, some(names))
        return list(files.values())

    def paths(self) -> Iterator[Path]:
        return (Path(file.path) for file in self.files)

    def __iter__(self) -> Iterator[Example]:
        for file in self.files:
            source = Source(Path(file.path), self._options)
            try:
                [document] = self._formats[file.format].read(source)
            except InputError as error:
                if self.is_single:
                    raise
                log.warning("%s", error)
                problem = str(error).removeprefix(str(source.path)).lstrip(": ")
                problem = f"line {problem}" if problem[:1].isdigit() else problem
                document = Example("", "", extra={"problem": problem})
            else:
                source.log_notes()
            if "problem" in document.extra:
                self.incomplete.append(file.name)
            yield replace(document, id=file.name)

    def require_complete(self, output: str | Path) -> None:
        """Call this after the output is written, so that the exit status shows what it lacks."""
        if self.incomplete:
            raise RunError(
                f"{len(self.incomplete):,} of {count(len(self.files), 'document')} could not be "
                f"read, wholly or in part: {some(self.incomplete)}. The rest is in {output}."
            )


def is_unread(document: Example) -> bool:
    return "problem" in document.extra and not document.text


def _printable(name: str) -> str:
    """Escape the bytes of a file's name that are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
