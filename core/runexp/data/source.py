"""A file that is being read."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from runexp.errors import InputError

log = logging.getLogger("runexp")

MAX_LINE_CHARACTERS = 16_000_000
HEAD_CHARACTERS = 65_536

# What the `surrogateescape` handler leaves of a byte that it cannot decode.
_UNDECODED = re.compile("[\udc80-\udcff]")


class ReadOptions(BaseModel):
    """Overrides for what is otherwise detected from a file's content."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    format: str | None = None
    """The name of the format plugin that reads the files. By default it is detected."""


class Source:
    """Lines of decoded text, with their place for messages."""

    def __init__(self, path: Path, options: ReadOptions | None = None) -> None:
        self.path = path
        self.options = options or ReadOptions()
        self.notes: Counter[str] = Counter()
        self._first: dict[str, tuple[int, int]] = {}

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number, from 1, and its text without the line end. Every call starts over."""
        try:
            self._require_file()
            # Text mode ends lines at \n, \r\n and \r only, unlike `str.splitlines`. Strict
            # decoding would fail a whole buffer at a time, with no line to cite.
            with self.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                number = 0
                while line := file.readline(MAX_LINE_CHARACTERS + 1):
                    number += 1
                    line = line.removesuffix("\n")
                    if _UNDECODED.search(line):
                        raise self.error(number, "this is not UTF-8 text. Save the file as UTF-8.")
                    if len(line) > MAX_LINE_CHARACTERS:
                        raise self.error(
                            number,
                            f"the line is longer than {MAX_LINE_CHARACTERS:,} characters. "
                            "Give each record a line of its own.",
                        )
                    yield number, line
        except OSError as error:
            raise self.error(None, f"cannot be read ({error.strerror}).") from error

    @cached_property
    def head(self) -> tuple[str, ...]:
        """Whole lines from the first that is not blank, enough to tell the format by."""
        head: list[str] = []
        size = 0
        for _, line in self.lines():
            if head or line.strip():
                head.append(line)
                size += len(line) + 1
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

    def log_notes(self) -> None:
        for kind, times in self.notes.items():
            line, level = self._first[kind]
            tally = f": {times:,}, first at line {line}" if line else ""
            log.log(level, "%s: %s%s.", self.path, kind, tally)

    def _place(self, line: int | None) -> str:
        return f"{self.path}:{line}" if line else str(self.path)

    def _require_file(self) -> None:
        if self.path.is_dir():
            raise self.error(None, "this is a folder. Name a file in it.")
        if not self.path.exists():
            raise self.error(None, "there is no such file. Check the path.")
        if not self.path.is_file():
            raise self.error(None, "a pipe or device cannot be read twice. Save it to a file.")
