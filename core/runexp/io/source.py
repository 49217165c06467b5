"""`Source`: an input file, with its decompression, decoding, errors and notes."""

import codecs
import gzip
import io
import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from runexp.errors import InputError
from runexp.io.options import ReadOptions, setting
from runexp.logs import log

MAX_LINE_CHARACTERS = 16_000_000
HEAD_CHARACTERS = 65_536
# A compressed file may grow to this many times its size, or to MIN_GROWTH_BYTES if that is more.
MAX_GROWTH = 100
MIN_GROWTH_BYTES = 64_000_000
MAX_NOTES = 20

# chardet takes U+0001 and U+0002, which separate the fields of some formats, for binary data.
_SEPARATORS_AS_TABS = bytes.maketrans(b"\x01\x02", b"\t\t")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|[\r\n])|[^\r\n]+")
# Files that are called Big5 are nearly always in Microsoft's superset of it.
_CODECS = {"big5": "cp950"}

# Strict decoding fails on a whole buffer, with no line number. So undecodable bytes become a lone
# surrogate, which valid text never contains, and are reported with their line.
_UNDECODED = "\udcff"
codecs.register_error(
    "runexp.mark", lambda error: (_UNDECODED, cast(UnicodeDecodeError, error).end)
)


class Source:
    """A file or folder to read, and the notes made while reading it. gzip is decompressed.

    `copy.copy` gives a Source with separate notes, for looking ahead without counting twice.
    """

    def __init__(self, path: Path, options: ReadOptions | None = None) -> None:
        self.path = path
        self.options = options or ReadOptions()
        # How the file was read, for `inspect`: its format, encoding, scheme and so on.
        self.findings: dict[str, str] = {}
        self.notes: Counter[str] = Counter()
        # For each kind of note, where it first arose and its logging level.
        self._first: dict[str, tuple[str, int]] = {}
        self._line_prefix = "line "

    def __copy__(self) -> "Source":
        clone = Source(self.path, self.options)
        # Keep the cached properties, such as the encoding.
        vars(clone).update({k: v for k, v in vars(self).items() if k not in vars(clone)})
        return clone

    def member(self, path: Path) -> "Source":
        """A Source for a file in this folder, which shares its notes and findings."""
        member = Source(path, self.options)
        member.findings, member.notes, member._first = self.findings, self.notes, self._first
        member._line_prefix = f"{path.name}:"
        return member

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the decompressed bytes, for a binary format."""
        self._require_file()
        try:
            with gzip.open(self.path) if self._is_gzip else self.path.open("rb") as file:
                yield cast(BinaryIO, file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.error(
                None, f"the gzip data is damaged or cut short ({error}). Fetch the file again."
            ) from error
        except OSError as error:
            raise self.error(None, f"cannot be read ({error.strerror or error}).") from error

    def check_growth(self, unpacked: int) -> None:
        """Refuse a decompression bomb, given the number of bytes unpacked so far."""
        limit = max(MAX_GROWTH * self.path.stat().st_size, MIN_GROWTH_BYTES)
        if unpacked > limit:
            raise self.error(
                None,
                f"it unpacks to over {limit:,} bytes, the limit for a compressed file of its "
                "size. If you trust it, unpack it or save it as plain text, and give that.",
            )

    @cached_property
    def _is_gzip(self) -> bool:
        """Also decompresses the file once, to refuse damage or a bomb before any record."""
        with self.path.open("rb") as file:
            if file.read(3) != b"\x1f\x8b\x08":
                return False
        with gzip.open(self.path) as unpacked:
            while unpacked.read(1 << 22):
                self.check_growth(unpacked.tell())
        self.findings["compression"] = "gzip"
        return True

    @cached_property
    def encoding(self) -> str:
        name = self.options.encoding or self._detect_encoding()
        self.findings["encoding"] = name
        return name

    def _detect_encoding(self) -> str:
        import chardet

        with self.open() as file:
            # End the sample at a line end, so as not to cut a multi-byte character.
            sample = file.read(chardet.DEFAULT_MAX_BYTES) + file.readline(MAX_LINE_CHARACTERS)
            found = chardet.detect(
                (sample + file.read(1)).translate(_SEPARATORS_AS_TABS),
                max_bytes=len(sample) or 1,
                exclude_encodings=["hz", "utf-7"],
                no_match_encoding=None,
            )
        # chardet names an encoding even at a confidence of 0%, as for UTF-8 with a damaged byte.
        if found["encoding"] is None or found["confidence"] < 0.01:
            raise self.error(
                None,
                f"the encoding cannot be told from the content ({found['mime_type']}). If it is "
                f"text, set {setting('encoding', 'utf-8')} or another. Unpack an archive, and "
                "save an .xls workbook as .xlsx.",
            )
        name = found["encoding"].lower()
        if name in ("ascii", "utf-8", "utf-8-sig"):
            return "utf-8"
        self.note(
            f"read as {name}. If the text looks wrong, set {setting('encoding')}",
            warn=not name.startswith("utf"),
        )
        return name

    def lines(self, *, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Each line's number, from 1, and its text. Every call starts over."""
        number = 1
        with self._text(keep_ends) as file:
            # Read a block at a time for speed, and complete its last line.
            while block := file.read(HEAD_CHARACTERS) + file.readline(MAX_LINE_CHARACTERS + 2):
                lines = _LINE.findall(block) if keep_ends else block.removesuffix("\n").split("\n")
                is_valid = _UNDECODED not in block and len(block) <= MAX_LINE_CHARACTERS
                numbered = enumerate(lines, number)
                yield from numbered if is_valid else starmap(self._checked, numbered)
                number += len(lines)

    def _checked(self, number: int, line: str) -> tuple[int, str]:
        if _UNDECODED in line:
            raise self._undecodable(number)
        if len(line.rstrip("\r\n")) > MAX_LINE_CHARACTERS:
            raise self.error(
                number,
                f"the line is longer than {MAX_LINE_CHARACTERS:,} characters. "
                "Give each record a line of its own.",
            )
        return number, line

    def text(self) -> str:
        """The whole text, with its own line ends."""
        with self._text(keep_ends=True) as file:
            text = file.read(MAX_LINE_CHARACTERS + 1)
        if (at := text.find(_UNDECODED)) >= 0:
            raise self._undecodable(len(_LINE.findall(text, 0, at + 1)))
        if len(text) > MAX_LINE_CHARACTERS:
            raise self.error(
                None, f"the text is longer than {MAX_LINE_CHARACTERS:,} characters. Divide it."
            )
        return text

    def pieces(self, size: int, *, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Lines, cut at `size` characters. They end in \\n, or as in the file with `keep_ends`."""
        number = 1
        with self._text(keep_ends) as file:
            while piece := file.readline(size):
                if _UNDECODED in piece:
                    raise self._undecodable(number)
                yield number, piece
                number += piece[-1] in "\r\n"

    @contextmanager
    def _text(self, keep_ends: bool) -> Iterator[TextIO]:
        """Text mode ends lines at \\n, \\r\\n and \\r only, unlike `str.splitlines`."""
        codec = _CODECS.get(self.encoding.lower(), self.encoding)
        newline = "" if keep_ends else None
        try:
            with self.open() as raw, io.TextIOWrapper(raw, codec, "runexp.mark", newline) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError as error:
            raise self._undecodable(1) from error

    @cached_property
    def head(self) -> tuple[str, ...]:
        """The first lines, without leading blank ones, for detecting the format.

        They total about HEAD_CHARACTERS. A longer line is truncated.
        """
        head: list[str] = []
        size = 0
        for _, piece in self.pieces(HEAD_CHARACTERS):
            if head or piece.strip():
                head.append(piece.removesuffix("\n"))
                size += len(piece)
            if size >= HEAD_CHARACTERS:
                break
        return tuple(head)

    def error(self, line: int | None, message: str) -> InputError:
        """Make an error that cites a line, or the whole file if `line` is None."""
        return InputError(f"{self.path}:{line}: {message}" if line else f"{self.path}: {message}")

    @contextmanager
    def error_context(self, line: int, prefix: str = "") -> Iterator[None]:
        """Add the file, the line and `prefix` to an InputError that is raised in the block."""
        try:
            yield
        except InputError as error:
            raise self.error(line, f"{prefix}{error}") from error

    def note(self, kind: str, line: int | None = None, *, warn: bool = False) -> None:
        """Count a repair at a line, or record a fact about the whole file.

        Each `kind` is reported once with its count, so word it as a plural: "comments skipped".
        """
        self.notes[kind] += 1
        if kind not in self._first:
            place = f"{self._line_prefix}{line}" if line else ""
            self._first[kind] = place, logging.WARNING if warn else logging.INFO

    def report(self) -> Iterator[tuple[int, str]]:
        """Yield the logging level and the message of each kind of note, up to MAX_NOTES."""
        ranked = sorted(self.notes, key=lambda kind: -self._first[kind][1])
        shown, hidden = set(ranked[:MAX_NOTES]), ranked[MAX_NOTES:]
        for kind in filter(shown.__contains__, self.notes):
            place, level = self._first[kind]
            # A count goes with the first sentence, and any advice comes after it.
            finding, stop, advice = kind.partition(". ")
            counted = f"{finding}: {self.notes[kind]:,}, first at {place}{stop}{advice}"
            yield level, counted if place else kind
        if hidden:
            yield self._first[hidden[0]][1], f"{len(hidden):,} more kinds of note are not shown"

    def log_notes(self) -> None:
        for level, note in self.report():
            log.log(level, "%s: %s.", self.path, note)

    def _undecodable(self, line: int) -> InputError:
        return self.error(
            line,
            f"this line is not {self.encoding.upper()} text. Mend it if the file was damaged or "
            f"joined from others, or set {setting('encoding')}.",
        )

    def _require_file(self) -> None:
        if self.path.is_dir():
            raise self.error(None, "this is a folder. Name a file in it.")
        if not self.path.exists():
            raise self.error(None, "there is no such file. Check the path.")
        if not self.path.is_file():
            raise self.error(None, "a pipe or device cannot be read twice. Save it to a file.")
