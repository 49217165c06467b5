"""JSON lines: runexp's predictions, and the exports of other tools."""

import re
from collections.abc import Iterable, Iterator

from runexp.api import Example
from runexp.api.formats import Source, json_lines, native_lines
from runexp_plugins.formats.records import read_records

WRITES_RELATIONS = True

_STRING = r'"(?:[^"\\]|\\.)*+"'
# The start of an object, or of spaCy's [text, annotations].
_RECORD = re.compile(rf"\s*(\{{\s*({_STRING}\s*:|\}}\s*$)|\[\s*{_STRING}\s*,\s*[\[{{])")


def detect(source: Source) -> float:
    first, *rest = (line for line in source.head if line.strip())
    if not _RECORD.match(first):
        # A damaged first line is for the reader to cite, unless it opens an array.
        sound = sum(_RECORD.match(line) is not None for line in rest)
        return 0.5 if sound and 2 * sound >= len(rest) else 0.0
    # An object that spans lines is for the json format.
    whole = not rest or first.rstrip().endswith(("}", "]")) or _RECORD.match(rest[0])
    return 0.9 if whole and not first.rstrip().endswith("[") else 0.5


def read(source: Source) -> Iterator[Example]:
    return read_records(source, json_lines)


def write(examples: Iterable[Example], scheme: str) -> Iterator[str]:
    return native_lines(examples)
