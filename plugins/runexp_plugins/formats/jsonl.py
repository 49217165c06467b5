"""JSON lines: runexp's predictions, and the exports of other tools."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from runexp.api import Example, InputError
from runexp.api.formats import Claim, Source, json_lines, native_lines
from runexp_plugins.formats.records import read_records

EXTENSIONS = (".jsonl", ".ndjson")
WRITES_RELATIONS = WRITES_LINKS = WRITES_UNKNOWN = True

_STRING = r'"(?:[^"\\]|\\.)*+"'
# The start of an object, or of spaCy's [text, annotations].
_RECORD = re.compile(rf"\s*(\{{\s*({_STRING}\s*:|\}}\s*$)|\[\s*{_STRING}\s*,\s*[\[{{])")
_TOKENS = re.compile(rf"\s*\[\s*{_STRING}(\s*,\s*{_STRING})*+\s*\]\s*$")


def claim(source: Source) -> Claim | None:
    first, *rest = (line for line in source.head if line.strip())
    if _RECORD.match(first) or (rest and _TOKENS.match(first)):
        try:
            next(json_lines(source))
        except InputError:
            # A multi-line object belongs to the json format. `read` reports any other error.
            return Claim.DAMAGED if not rest or _RECORD.match(rest[0]) else None
        return Claim.GRAMMAR
    valid = sum(_RECORD.match(line) is not None for line in rest)
    is_array = first.lstrip().startswith("[")
    return Claim.DAMAGED if valid and 2 * valid >= len(rest) and not is_array else None


def read(source: Source) -> Iterator[Example]:
    return read_records(source, _values)


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    for line, value in json_lines(source):
        is_tokens = isinstance(value, list) and value and all(isinstance(v, str) for v in value)
        yield line, {"tokens": value} if is_tokens else value


def write(examples: Iterable[Example], scheme: str) -> Iterator[str]:
    return native_lines(examples)
