"""The protocols of a file-format plugin, and format detection."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Protocol, runtime_checkable

from runexp.errors import InputError
from runexp.io.options import setting
from runexp.io.source import Source
from runexp.io.tables import Columns, Table
from runexp.records import Example


class Claim(Enum):
    """How strongly a file's content points to a format, from the strongest."""

    # A binary signature, or a strict grammar that other files do not fit by chance, such as JSON.
    GRAMMAR = auto()
    # A header that names the text column.
    HEADER = auto()
    # Regular columns, one of which holds only tags.
    COLUMNS = auto()
    # The file starts like this format but does not parse. `read` will report the error.
    DAMAGED = auto()
    # The layout fits, but nothing in the file confirms it.
    SHAPE = auto()
    # The fallback, for files that no other format claims.
    REST = auto()


class Format(Protocol):
    """A reader of one file format: a module, or any object, with these functions.

    Optional attributes: `BINARY = True` to be asked before the bytes are decoded, `FOLDERS = True`
    to be asked about folders, and `EXTENSIONS`, as in `(".csv",)`, to break ties. With
    `DOCUMENTS = True`, a file is one text, and those with its `EXTENSIONS` are read from a folder.
    """

    def claim(self, source: Source) -> Claim | None:
        """Parse the start of the file. The format with the strongest claim reads it."""

    def read(self, source: Source) -> Iterator[Example]:
        """Stream the records, each with its `line`, or raise `source.error(...)`.

        A record whose id is empty is given its position.
        """


@runtime_checkable
class Writer(Protocol):
    """A format that can also be written.

    It receives relations only if it sets `WRITES_RELATIONS = True`. Unless it sets
    `WRITES_UNKNOWN = True`, the user is warned that `unknown` and `partial` are lost, and likewise
    for links and `WRITES_LINKS`. An optional `write_config(examples, like)` returns the suffix and
    text of a second file.
    """

    def write(self, examples: Iterable[Example], scheme: str) -> Iterator[str]:
        """Stream the file's text. A span that the format cannot hold raises InputError."""


@runtime_checkable
class TableWriter(Protocol):
    """A table format that can be written. It is chosen by its `EXTENSIONS`.

    An optional `read_table(source)` returns the file's rows as a Table, or None if it does not have
    one text on each row.
    """

    def write_table(self, table: Table, columns: Columns, path: Path, suffix: str) -> None:
        """Write the table and the new columns to `path`. The file's name will end in `suffix`."""


def detect_format(source: Source, formats: Mapping[str, Format]) -> str:
    """The name of the file's format. A tie or no match raises InputError."""
    for name, format in formats.items():
        if not hasattr(format, "claim"):
            raise InputError(
                f'the format plugin "{name}" has no `claim(source)`, and `detect` is not called. '
                "Add one that returns runexp.api.formats.Claim.GRAMMAR for its files, and None for "
                f"others. Until then, name each file's format with {setting('format')}."
            )
    if source.path.is_dir():
        names = folder_formats(source, formats)
        if not names:
            raise source.error(
                None,
                "this is a folder, and holds neither documents, BRAT's .ann files nor the parts "
                "of one Parquet table. Name a file in it.",
            )
    else:
        names = _strongest(source, _having(formats, "BINARY")) or _text_formats(source, formats)
    suffixes = {suffix.lower() for suffix in source.path.suffixes}
    named = [name for name in names if suffixes & set(getattr(formats[name], "EXTENSIONS", ()))]
    if len(names) == 1 or len(named) == 1:
        return (named or names)[0]
    if names:
        cause = f"the content fits {' and '.join(names)} equally. Set {setting('format')}."
    else:
        cause = (
            f"the content is in none of the known formats ({', '.join(sorted(formats))}). Set "
            f"{setting('format')} to read it as one of them, or to learn which line does not fit."
        )
    is_text = "encoding" in source.findings
    raise source.error(next(n for n, s in source.lines() if s.strip()) if is_text else None, cause)


def folder_formats(source: Source, formats: Mapping[str, Format]) -> list[str]:
    """The formats that read this folder as one set of records."""
    return _strongest(source, _having(formats, "FOLDERS"))


def _text_formats(source: Source, formats: Mapping[str, Format]) -> list[str]:
    if not source.head:
        raise source.error(None, "the file is empty. Give one that has records.")
    binary = _having(formats, "BINARY")
    return _strongest(source, {name: f for name, f in formats.items() if name not in binary})


def _strongest(source: Source, formats: Mapping[str, Format]) -> list[str]:
    """The names of the formats that tie for the strongest claim."""
    claims = {name: formats[name].claim(source) for name in sorted(formats)}
    best = next((claim for claim in Claim if claim in claims.values()), None)
    return [name for name in claims if best and claims[name] is best]


def _having(formats: Mapping[str, Format], flag: str) -> dict[str, Format]:
    return {name: format for name, format in formats.items() if getattr(format, flag, False)}
