"""Parsing JSON by line or as a stream, with size limits and line numbers in errors."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from runexp.errors import InputError
from runexp.io.source import MAX_LINE_CHARACTERS, Source

MAX_JSON_DEPTH = 64

_PIECE = 1 << 16
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"the JSON nests too deeply, past {MAX_JSON_DEPTH} levels. Simplify the record."
_TOO_LONG = "a number has too many digits. Put it in quotes."
# By default, Python refuses to convert a larger integer to or from a string.
_MAX_INTEGER = 10**4300 - 1


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"an object has the key {show(key)} twice. Merge the two values.")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def show(value: Any) -> str:
    """Quote a value for a message, cut to 80 characters."""
    shown = json.dumps(value, ensure_ascii=False, default=str)
    return shown if len(shown) <= 80 else f"{shown[:77]}..."


def _check(value: Any, text: str) -> None:
    """Refuse a value, parsed from `text`, that nests too deeply or has a lone surrogate."""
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
    """Raises JSONDecodeError for invalid JSON, and InputError for JSON that breaks a limit."""
    try:
        value = _DECODER.decode(text.strip(" \t\r\n\ufeff"))
    except (json.JSONDecodeError, InputError):
        raise
    except RecursionError as error:
        raise InputError(_TOO_DEEP) from error
    except ValueError as error:
        raise InputError(_TOO_LONG) from error
    _check(value, text)
    return value


def json_lines(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield the number and the parsed value of each non-blank line."""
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
    """Yield the first line and the value of each item of a top-level array, or top-level object.

    Only one item is in memory at a time, so an array may be a single line of any length.
    """
    import json_stream

    # The line that the parser is on, and the first line and size so far of the current record.
    line = first = size = 0
    # The tokenizer wraps an exception from its input, so the original is kept here.
    read_errors: list[InputError] = []

    def chunks() -> Iterator[str]:
        nonlocal line, size
        try:
            for number, piece in source.pieces(_PIECE):
                if size > MAX_LINE_CHARACTERS:
                    raise source.error(
                        first or line,
                        f"the record is longer than {MAX_LINE_CHARACTERS:,} characters. "
                        "Make the file an array of smaller records.",
                    )
                # Files that were concatenated may each start with a byte order mark.
                piece = piece.removeprefix("\ufeff") if number > line else piece
                line, size = number, size + len(piece)
                yield piece or " "
        except InputError as error:
            read_errors.append(error)
            raise

    try:
        for top in json_stream.load_many(chunks(), tokenizer=_checked_tokens):
            for item in top if _is_array(top) else [top]:
                first, size = line, 0
                yield first, _built(item)
                first = size = 0
    except InputError as error:
        raise source.error(first, str(error)) from error
    except (ValueError, OSError) as error:
        cause = re.sub(r" at index \d+", "", str(error))
        advice = "Mend it, and check that the file was not cut short."
        invalid = source.error(line, f"this is not valid JSON ({cause}). {advice}")
        raise (read_errors or [invalid])[0] from error


def _checked_tokens(file: Any) -> Iterator[tuple[int, Any]]:
    """json-stream's tokens. Its parser alone would accept a missing or a leading comma."""
    from json_stream.select_tokenizer import default_tokenizer
    from json_stream.tokenizer import TokenType

    depth, after_value = 0, False
    for kind, token in default_tokenizer(file, buffering=_PIECE):
        mark = token if kind == TokenType.OPERATOR else None
        closes = mark in ("]", "}")
        if depth and not closes and after_value != (mark in (",", ":")):
            raise ValueError("Expecting ',' delimiter" if after_value else "Expecting value")
        depth, after_value = depth + (mark in ("[", "{")) - closes, closes or mark is None
        yield kind, token


def _is_array(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _built(value: Any, depth: int = 1) -> Any:
    """Read one of json-stream's lazy values into plain lists and dicts."""
    if isinstance(value, int) and abs(value) > _MAX_INTEGER:
        raise InputError(_TOO_LONG)
    if isinstance(value, str | int | float | None):
        return value
    if depth > MAX_JSON_DEPTH:
        raise InputError(_TOO_DEEP)
    if _is_array(value):
        return [_built(item, depth + 1) for item in value]
    return _without_repeats([(key, _built(item, depth + 1)) for key, item in value.items()])
