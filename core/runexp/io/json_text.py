"""Parsing JSON from files: by line or as a stream, within limits, and with places for errors."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from runexp.errors import InputError
from runexp.io.source import MAX_LINE_CHARACTERS, Source

MAX_JSON_DEPTH = 64

_PIECE = 1 << 16
_SPACE = re.compile(r"[ \t\n\ufeff]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"the JSON nests too deeply, past {MAX_JSON_DEPTH} levels. Simplify the record."


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"an object has the key {show(key)} twice. Merge the two values.")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def show(value: Any) -> str:
    """A value as a message quotes it."""
    shown = json.dumps(value, ensure_ascii=False, default=str)
    return shown if len(shown) <= 80 else f"{shown[:77]}..."


def check_json(value: Any, text: str) -> None:
    """Refuse a value, parsed from `text`, that is too deep or holds half of a character."""
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        level = [value]
        for _ in range(MAX_JSON_DEPTH):
            level = [
                child
                for parent in level
                for child in (parent.values() if isinstance(parent, dict) else parent)
                if isinstance(child, dict | list)
            ]
        if level:
            raise InputError(_TOO_DEEP)
    if _SURROGATE.search(text):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise InputError(
                "a \\u escape gives half of a character. Restore or remove that half."
            ) from error


def parse_json(text: str) -> Any:
    """Raises JSONDecodeError for what is not JSON, and InputError for JSON that is refused."""
    text = text.strip(" \t\r\n\ufeff")
    value, end = _decode(text, 0)
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def json_lines(source: Source) -> Iterator[tuple[int, Any]]:
    """The number and the value of each line that is not blank."""
    for number, line in source.lines():
        if not line.strip():
            continue
        try:
            value = parse_json(line)
        except json.JSONDecodeError as error:
            raise source.error(
                number,
                f"this is not valid JSON ({error.msg}: column {error.colno}). Each line must be "
                "one whole object; check that the file was not cut short.",
            ) from error
        except InputError as error:
            raise source.error(number, str(error)) from error
        yield number, value


def json_values(source: Source) -> Iterator[tuple[int, Any]]:
    """The first line and the value of each item of the file's arrays, or of each object in it.

    Only one item is in memory at a time, so an array may be a single line of any length.
    """
    cursor = _Cursor(source)
    while cursor.peek():
        if not cursor.skip("["):
            yield cursor.value()
        elif not cursor.skip("]"):
            yield cursor.value()
            while cursor.skip(","):
                yield cursor.value()
            if not cursor.skip("]"):
                raise cursor.invalid(cursor.line, "Expecting ',' or ']'")


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (json.JSONDecodeError, InputError):
        raise
    except RecursionError as error:
        raise InputError(_TOO_DEEP) from error
    except ValueError as error:
        raise InputError("a number has too many digits. Put it in quotes.") from error
    check_json(value, text[start:end])
    return value, end


class _Cursor:
    def __init__(self, source: Source) -> None:
        self.line = 1
        self._source = source
        self._pieces = source.pieces(_PIECE)
        self._text, self._at = "", 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        line = self.line
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                fault = line + self._text.count("\n", self._at, error.pos)
                # The parser cites the start of an unfinished string, escape or constant.
                unfinished = "Unterminated" in error.msg or error.pos > len(self._text) - 16
                if unfinished and len(self._text) - self._at > MAX_LINE_CHARACTERS:
                    raise self._source.error(
                        line,
                        f"the record is longer than {MAX_LINE_CHARACTERS:,} characters. "
                        "Make the file an array of smaller records.",
                    ) from error
                if not (unfinished and self._fill()):
                    raise self.invalid(fault, error.msg) from error
            except InputError as error:
                raise self._source.error(line, str(error)) from error
            else:
                self._advance(end)
                return line, value

    def invalid(self, line: int, cause: str) -> InputError:
        return self._source.error(
            line,
            f"this is not valid JSON ({cause}). Mend it, and check that the file was not cut "
            "short.",
        )

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        """Double what is held, so that the retries on a long record take linear time in all."""
        held = self._text[self._at :]
        more, size = [], 0
        for _, piece in self._pieces:
            more.append(piece)
            size += len(piece)
            if size >= max(_PIECE, min(len(held), MAX_LINE_CHARACTERS - len(held))):
                break
        self._text, self._at = held + "".join(more), 0
        return bool(more)
