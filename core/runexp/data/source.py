"""A file that is being read."""

import codecs
import logging
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import cast

from runexp.data.encoding import codec_of, detect_encodings
from runexp.data.options import ReadOptions, setting
from runexp.errors import InputError

log = logging.getLogger("runexp")

MAX_LINE_CHARACTERS = 16_000_000
HEAD_CHARACTERS = 65_536

# Strict decoding would fail a whole buffer at a time, with no line to cite. So bytes that do not
# decode leave half of a surrogate pair, which no sound text holds.
_UNDECODED = "\udcff"
codecs.register_error(
    "runexp.mark", lambda error: (_UNDECODED, cast(UnicodeDecodeError, error).end)
)


class Source:
    """Lines of decoded text, with their place for messages."""

    def __init__(self, path: Path, options: ReadOptions | None = None) -> None:
        self.path = path
        self.options = options or ReadOptions()
        # How the file was read, for `inspect`: its format, encoding, scheme and so on.
        self.findings: dict[str, str] = {}
        self.notes: Counter[str] = Counter()
        self._first: dict[str, tuple[int, int]] = {}

    @cached_property
    def encoding(self) -> str:
        self._require_file()
        if self.options.encoding:
            return self.options.encoding
        try:
            encoding, *rivals = detect_encodings(self.path)
        except InputError as error:
            raise self.error(None, str(error)) from error
        if rivals:
            self.note(
                f"read as {encoding}, though {' or '.join(rivals)} gives text as plausible. "
                f"If the text looks wrong, set {setting('encoding', rivals[0])}",
                warn=True,
            )
        elif encoding != "utf-8":
            self.note(f"read as {encoding}")
        return encoding

    def lines(self, *, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Each line's number, from 1, and its text. Every call starts over."""
        for number, piece in self.pieces(MAX_LINE_CHARACTERS + 2, keep_ends=keep_ends):
            line = piece.rstrip("\r\n")
            if len(line) > MAX_LINE_CHARACTERS:
                raise self.error(
                    number,
                    f"the line is longer than {MAX_LINE_CHARACTERS:,} characters. "
                    "Give each record a line of its own.",
                )
            yield number, piece if keep_ends else line

    def pieces(self, size: int, *, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Lines, cut at `size` characters. They end in \\n, or as in the file with `keep_ends`."""
        number = 1
        try:
            # Text mode ends lines at \n, \r\n and \r only, unlike `str.splitlines`.
            with self.path.open(
                encoding=codec_of(self.encoding),
                errors="runexp.mark",
                newline="" if keep_ends else None,
            ) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                while piece := file.readline(size):
                    if _UNDECODED in piece:
                        raise self._undecodable(number)
                    yield number, piece
                    number += piece[-1] in "\r\n"
        except OSError as error:
            raise self.error(None, f"cannot be read ({error.strerror}).") from error
        except UnicodeError as error:
            raise self._undecodable(number) from error

    @cached_property
    def head(self) -> tuple[str, ...]:
        """Lines from the first that is not blank, enough to tell the format by.

        A line longer than HEAD_CHARACTERS is cut, and is the last.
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
        """The error to raise about a line, or with None about the whole file."""
        return InputError(f"{self._place(line)}: {message}")

    def note(self, kind: str, line: int | None = None, *, warn: bool = False) -> None:
        """Count a repair at a line, or with no line record a finding about the whole file.

        Each `kind` is reported once, so a repair's reads as a plural: "comments skipped".
        """
        self.notes[kind] += 1
        self._first.setdefault(kind, (line or 0, logging.WARNING if warn else logging.INFO))

    def report(self) -> Iterator[tuple[int, str]]:
        """The logging level and the wording of each kind of note."""
        for kind, times in self.notes.items():
            line, level = self._first[kind]
            yield level, f"{kind}: {times:,}, first at line {line}" if line else kind

    def log_notes(self) -> None:
        for level, note in self.report():
            log.log(level, "%s: %s.", self.path, note)

    def _undecodable(self, line: int) -> InputError:
        return self.error(
            line,
            f"this line is not {self.encoding.upper()} text. Mend it if the file was damaged or "
            f"joined from others, or set {setting('encoding')}.",
        )

    def _place(self, line: int | None) -> str:
        return f"{self.path}:{line}" if line else str(self.path)

    def _require_file(self) -> None:
        if self.path.is_dir():
            raise self.error(None, "this is a folder. Name a file in it.")
        if not self.path.exists():
            raise self.error(None, "there is no such file. Check the path.")
        if not self.path.is_file():
            raise self.error(None, "a pipe or device cannot be read twice. Save it to a file.")
