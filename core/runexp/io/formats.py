"""What a file-format plugin provides, and how a file finds its format."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Protocol, runtime_checkable

from runexp.io.options import setting
from runexp.io.source import Source
from runexp.io.tables import Columns, Table
from runexp.records import Example


class Claim(Enum):
    """What a format found when it parsed a file. A claim goes before those below it."""

    # A binary signature, or a grammar that nothing else parses by chance, such as JSON.
    GRAMMAR = auto()
    # A header that names the text's column.
    HEADER = auto()
    # Regular columns, one of which is tags throughout.
    COLUMNS = auto()
    # It starts as a file of this format, and does not parse. Reading will cite the fault.
    DAMAGED = auto()
    # The shape fits, but nothing in the file confirms it.
    SHAPE = auto()
    # What no other format wants.
    REST = auto()


class Format(Protocol):
    """Reads one family of files. A module with these names will do.

    In place of `detect`, or beside it, it may have `claim(source)`, which parses the content and
    gives a Claim or None. Such a format may also set `BINARY = True` to be asked before the bytes
    are decoded, `FOLDERS = True` to be asked about folders, and `EXTENSIONS`, as in `(".csv",)`,
    to win a tie.
    """

    def detect(self, source: Source) -> float:
        """From 0 to 1, how surely the content is in this format.

        A format with no `claim` gets the text files where this exceeds the `detect` of the format
        that claims them, which is 0 if it has none.
        """

    def read(self, source: Source) -> Iterator[Example]:
        """Stream the records, each with its `line`, or raise `source.error(...)`.

        A record whose id is empty is given its position.
        """


@runtime_checkable
class Writer(Protocol):
    """What a format adds if it can also be written.

    It is given spans that have a subject only if it sets `WRITES_RELATIONS = True`. It may also
    have `write_config(examples, like)`, which gives the suffix and the text of a second file.
    """

    def write(self, examples: Iterable[Example], scheme: str) -> Iterator[str]:
        """Stream the file's text. A span that the format cannot hold raises InputError."""


@runtime_checkable
class TableWriter(Protocol):
    """What a format of tables adds if it can be written. Its `EXTENSIONS` then choose it.

    It may also have `read_table(source)`, which gives the file's own rows as a Table, or None if
    they are not a text each.
    """

    def write_table(self, table: Table, columns: Columns, path: Path, suffix: str) -> None:
        """Write the table and the new columns to `path`. The file's name will end in `suffix`."""


def detect_format(source: Source, formats: Mapping[str, Format]) -> str:
    """The name of the one format that the content is in."""
    if source.path.is_dir():
        names = folder_formats(source, formats)
        if not names:
            raise source.error(
                None,
                "this is a folder, and holds neither BRAT's .ann files nor the parts of one "
                "Parquet table. Name a file in it.",
            )
    else:
        names = _claimants(source, formats, "BINARY") or _text_formats(source, formats)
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
    return _claimants(source, formats, "FOLDERS")


def _text_formats(source: Source, formats: Mapping[str, Format]) -> list[str]:
    if not source.head:
        raise source.error(None, "the file is empty. Give one that has records.")
    claimants = _claimants(source, {n: f for n, f in formats.items() if not _has(f, "BINARY")})
    bids = {name: f.detect(source) for name, f in formats.items() if not _has(f, "claim")}
    if max(bids.values(), default=0) <= 0:
        return claimants
    bids |= {n: formats[n].detect(source) for n in claimants if _has(formats[n], "detect")}
    return sorted(name for name in bids if bids[name] == max(bids.values()))


def _claimants(source: Source, formats: Mapping[str, Format], having: str = "claim") -> list[str]:
    """Those with the strongest claim."""
    claims = {
        name: claim(source)
        for name, format in sorted(formats.items())
        if _has(format, having) and (claim := getattr(format, "claim", None))
    }
    best = next((claim for claim in Claim if claim in claims.values()), None)
    return [name for name in claims if best and claims[name] is best]


def _has(format: Format, attribute: str) -> bool:
    return bool(getattr(format, attribute, False))
